//! Binds a handler to each data row of the command table.
//!
//! A handler runs with its keys' slots locked. It checks everything first and then changes and
//! replies, so an error never leaves half a write or half a reply.

mod counter;
mod expire;
mod keyspace;
mod lcs;
mod set;
mod string;

use expire::TimeForm;
use seawall_wire::command::DataCommand;
use seawall_wire::command::table::{KeyspaceCommand, StringCommand};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use crate::db::{Call, Db};

type Outcome = Result<(), CommandError>;

#[inline]
pub(crate) fn run(command: DataCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    match command {
        DataCommand::String(command) => run_string(command, db, call, reply),
        DataCommand::Keyspace(command) => run_keyspace(command, db, call, reply),
    }
}

#[inline]
fn run_string(command: StringCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use StringCommand as C;
    match command {
        C::Get => string::get(db, call, reply),
        C::MGet => string::get_many(db, call, reply),
        C::GetRange | C::Substr => string::get_range(db, call, reply),
        C::StrLen => string::length(db, call, reply),
        C::GetDel => string::get_and_delete(db, call, reply),
        C::Append => string::append(db, call, reply),
        C::SetRange => string::set_range(db, call, reply),
        C::Lcs => lcs::lcs(db, call, reply),
        C::Set => set::set(db, call, reply),
        C::SetNx | C::MSetNx => set::set_all_if_none_exists(db, call, reply),
        C::SetEx => set::set_expiring(db, call, reply, "setex", TimeForm::SECONDS),
        C::PSetEx => set::set_expiring(db, call, reply, "psetex", TimeForm::MILLIS),
        C::MSet => set::set_all(db, call, reply),
        C::GetSet => set::get_and_set(db, call, reply),
        C::GetEx => set::get_and_expire(db, call, reply),
        C::Incr => counter::add(db, call, reply, 1),
        C::Decr => counter::add(db, call, reply, -1),
        C::IncrBy => counter::add(db, call, reply, call.int(2)?),
        C::DecrBy => counter::subtract(db, call, reply),
        C::IncrByFloat => counter::add_float(db, call, reply),
    }
}

fn run_keyspace(command: KeyspaceCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use KeyspaceCommand as C;
    match command {
        C::Del | C::Unlink => keyspace::delete(db, call, reply),
        C::Exists | C::Touch => keyspace::count_existing(db, call, reply),
        C::Type => keyspace::type_of(db, call, reply),
        C::Scan => keyspace::scan(db, call, reply),
        C::DbSize => keyspace::size(db, reply),
        C::FlushAll | C::FlushDb => keyspace::flush(db, call, reply),
        C::Expire => expire::expire(db, call, reply, "expire", TimeForm::SECONDS),
        C::PExpire => expire::expire(db, call, reply, "pexpire", TimeForm::MILLIS),
        C::ExpireAt => expire::expire(db, call, reply, "expireat", TimeForm::UNIX_SECONDS),
        C::PExpireAt => expire::expire(db, call, reply, "pexpireat", TimeForm::UNIX_MILLIS),
        C::Persist => expire::persist(db, call, reply),
        C::Ttl => expire::report(db, call, reply, TimeForm::SECONDS),
        C::PTtl => expire::report(db, call, reply, TimeForm::MILLIS),
        C::ExpireTime => expire::report(db, call, reply, TimeForm::UNIX_SECONDS),
        C::PExpireTime => expire::report(db, call, reply, TimeForm::UNIX_MILLIS),
    }
}
