//! Binds a handler to each data row of the command table.
//!
//! A handler runs with its keys' slots locked. It checks everything first and then changes and
//! replies, so an error never leaves half a write or half a reply.

mod assign;
mod bitmap;
mod cache;
mod combination;
mod compare;
mod counter;
mod expire;
mod field_expiry;
mod filter;
mod geo;
mod hash;
mod hyperloglog;
mod keyspace;
mod lcs;
mod list;
mod listing;
mod lock;
mod object;
mod pop;
mod scan;
mod set;
mod sort;
mod sorted_set;
mod stream;
mod string;
mod throttle;
mod transfer;
mod words;

pub(crate) use cache::{Lease, answer_busy, get_in_single_flight};
use expire::TimeForm;
pub(crate) use field_expiry::{MAX_UNIX_MS as MAX_FIELD_DEADLINE, expire_fields};
pub(crate) use lock::is_lock;
use seawall_wire::command::DataCommand;
use seawall_wire::command::table::{
    HashCommand, KeyspaceCommand, LimitCommand, SetCommand, SortedSetCommand, StringCommand,
};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;

use crate::db::{Call, Db};

type Outcome = Result<(), CommandError>;

#[inline]
pub(crate) fn run(command: DataCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    match command {
        DataCommand::String(command) => run_string(command, db, call, reply),
        DataCommand::Keyspace(command) => run_keyspace(command, db, call, reply),
        DataCommand::Hash(command) => hash::run(command, db, call, reply),
        DataCommand::List(command) => list::run(command, db, call, reply),
        DataCommand::Set(command) => set::run(command, db, call, reply),
        DataCommand::SortedSet(command) => sorted_set::run(command, db, call, reply),
        DataCommand::Stream(command) => stream::run(command, db, call, reply),
        DataCommand::Bitmap(command) => bitmap::run(command, db, call, reply),
        DataCommand::HyperLogLog(command) => hyperloglog::run(command, db, call, reply),
        DataCommand::Geo(command) => geo::run(command, db, call, reply),
        DataCommand::Cache(command) => cache::run(command, db, call, reply),
        DataCommand::Limit(LimitCommand::Acquire) => lock::acquire(db, call, reply),
        DataCommand::Limit(LimitCommand::Renew) => lock::renew(db, call, reply),
        DataCommand::Limit(LimitCommand::Release) => lock::release(db, call, reply),
        DataCommand::Limit(LimitCommand::Throttle) => throttle::throttle(db, call, reply),
        DataCommand::Bloom(command) => filter::bloom::run(command, db, call, reply),
        DataCommand::Cuckoo(command) => filter::cuckoo::run(command, db, call, reply),
    }
}

/// The word of a request that is looked up inside its key, if one is.
#[inline]
pub fn member_word(command: DataCommand, words: usize) -> Option<usize> {
    use {HashCommand as H, SetCommand as S, SortedSetCommand as Z};
    match command {
        DataCommand::Hash(H::HGet | H::HMGet | H::HExists | H::HSet | H::HSetNx | H::HDel | H::HIncrBy)
        | DataCommand::Set(S::SIsMember | S::SAdd | S::SRem)
        | DataCommand::SortedSet(Z::ZScore | Z::ZRank | Z::ZRevRank | Z::ZRem) => Some(2),
        DataCommand::SortedSet(Z::ZAdd | Z::ZIncrBy) => Some(words - 1),
        _ => None,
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
        C::Digest => compare::digest(db, call, reply),
        C::DelEx => compare::delete_if(db, call, reply),
        C::DelIfEq => compare::delete_if_equal(db, call, reply),
        C::Lcs => lcs::lcs(db, call, reply),
        C::Set => assign::set(db, call, reply),
        C::SetNx | C::MSetNx => assign::set_all_if_none_exists(db, call, reply),
        C::SetEx => assign::set_expiring(db, call, reply, "setex", TimeForm::SECONDS),
        C::PSetEx => assign::set_expiring(db, call, reply, "psetex", TimeForm::MILLIS),
        C::MSet => assign::set_all(db, call, reply),
        C::MSetEx => assign::set_all_expiring(db, call, reply),
        C::GetSet => assign::get_and_set(db, call, reply),
        C::GetEx => assign::get_and_expire(db, call, reply),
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
        C::Rename => keyspace::rename(db, call, reply, true),
        C::RenameNx => keyspace::rename(db, call, reply, false),
        C::Copy => keyspace::copy(db, call, reply),
        C::Move => keyspace::move_key(db, call, reply),
        C::Dump => transfer::dump(db, call, reply),
        C::Restore => transfer::restore(db, call, reply),
        C::BackupLoad => transfer::load(db, call, reply),
        C::BackupRead => transfer::read(db, call, reply),
        C::BackupScan => transfer::scan(db, call, reply),
        C::DbSize => keyspace::size(db, reply),
        C::FlushAll => keyspace::flush(db, call, reply, true),
        C::FlushDb => keyspace::flush(db, call, reply, false),
        C::SwapDb => keyspace::swap(db, call, reply),
        C::Sort => sort::sort(db, call, reply, true),
        C::SortRo => sort::sort(db, call, reply, false),
        C::Scan => scan::scan(db, call, reply),
        C::Keys => scan::keys(db, call, reply),
        C::RandomKey => scan::random_key(db, reply),
        C::ObjectEncoding => object::describe(db, call, reply, object::encoding),
        C::ObjectRefCount => object::describe(db, call, reply, object::reference_count),
        C::ObjectIdleTime => object::idle_time(db, call, reply),
        C::ObjectFreq => object::frequency(db, call, reply),
        C::MemoryBigKeys => object::big_keys(db, call, reply),
        C::MemoryUsage => object::memory_usage(db, call, reply),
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
