//! Commands on keys of any type, and on databases as a whole.

use seawall_wire::answers::Mode;
use seawall_wire::database::{Database, parse_database};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Reply;
use seawall_wire::slot::Slot;

use super::Outcome;
use crate::db::{Call, Db};
use crate::events::Class;
use crate::key::Key;
use crate::space::STORE_SLOTS;

const SAME_OBJECT: CommandError = CommandError::new("ERR source and destination objects are the same");

pub fn delete(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.count(call.keys().filter(|key| db.entry(*key).delete_and_announce()).count());
    Ok(())
}

pub fn count_existing(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.count(call.keys().filter(|key| db.read(*key).is_some()).count());
    Ok(())
}

pub fn type_of(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    reply.status(db.read(call.key(0)).map_or("none", |item| item.value().kind().name()));
    Ok(())
}

pub fn size(db: &mut Db<'_>, reply: &mut Reply) -> Outcome {
    reply.int(db.context.store.keys_of(db.database()).all.max(0));
    Ok(())
}

/// `FLUSHALL [SYNC | ASYNC]`. Either way the keys go at once and their memory in the background.
pub fn flush(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, is_of_all: bool) -> Outcome {
    if !(call.len() == 1 || call.len() == 2 && (call.is(1, "sync") || call.is(1, "async"))) {
        return Err(CommandError::SYNTAX);
    }
    if (is_of_all || db.database() == 0) && db.context.store.dirty_keys() > 0 {
        return Err(CommandError::new(
            "ERR some writes have not reached their origin yet, and a flush would lose them",
        ));
    }
    db.context.store.foreign.note_flush();
    db.drop_slots(if is_of_all { 0..STORE_SLOTS as Slot } else { db.space().slots() });
    reply.ok();
    Ok(())
}

pub fn swap(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if db.context.store.mode == Mode::Cluster {
        return Err(CommandError::new("ERR SWAPDB is not allowed in cluster mode"));
    }
    for (word, error) in [(1, "ERR invalid first DB index"), (2, "ERR invalid second DB index")] {
        super::words::int_in(&call[word], i64::from(i32::MIN)..=i32::MAX.into(), error)?;
    }
    let (one, other) = (parse_database(&call[1])?, parse_database(&call[2])?);
    if one.min(other) == 0 && db.context.store.rules.book().has_bindings() {
        return Err(CommandError::new("ERR database 0 cannot be swapped while a rule has an origin"));
    }
    if one != other {
        db.swap(one, other);
    }
    reply.ok();
    Ok(())
}

/// `RENAME key new`, or `RENAMENX` if it must not overwrite.
pub fn rename(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, overwrites: bool) -> Outcome {
    let (from, to) = (call.key(0), call.key(1));
    if !db.entry(from).exists() {
        return Err(CommandError::NO_SUCH_KEY);
    }
    let is_moved = from.bytes != to.bytes && transfer(db, from, to, overwrites);
    if is_moved {
        finish_move(db, [(from, "rename_from"), (to, "rename_to")]);
    }
    if overwrites {
        reply.ok()
    } else {
        reply.int(is_moved.into())
    }
    Ok(())
}

/// `MOVE key database`
pub fn move_key(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if db.is_sharded() {
        return Err(CommandError::new("ERR MOVE is not allowed in cluster mode"));
    }
    let (from, to) = (call.key(0), reach(db, call, 0, parse_database(&call[2])?)?);
    let is_moved = transfer(db, from, to, false);
    if is_moved {
        finish_move(db, [(from, "move_from"), (to, "move_to")]);
    }
    reply.int(is_moved.into());
    Ok(())
}

/// `COPY key new [DB database] [REPLACE]`
pub fn copy(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut options, mut database, mut overwrites) = (call.from(3), db.database(), false);
    while !options.is_empty() {
        if options.is(0, "replace") {
            (overwrites, options) = (true, options.from(1));
        } else if options.is(0, "db") && options.len() > 1 {
            (database, options) = (parse_database(&options[1])?, options.from(2));
        } else {
            return Err(CommandError::SYNTAX);
        }
    }
    if db.is_sharded() && database != 0 {
        return Err(CommandError::new("ERR Copying to another database is not allowed in cluster mode"));
    }
    let to = reach(db, call, 1, database)?;
    let is_copied = transfer(db, call.key(0), to, overwrites);
    if is_copied {
        db.entry(to).announce(Class::GENERIC, "copy_to");
    }
    reply.int(is_copied.into());
    Ok(())
}

/// The request's `index`th key in a database, locked. It must not be the first key itself.
fn reach<'a>(
    db: &mut Db<'_>,
    call: &Call<'a>,
    index: usize,
    database: Database,
) -> Result<Key<'a>, CommandError> {
    db.check_within_reach(database)?;
    let key = Call { space: db.context.store.spaces.get(database), ..*call }.key(index);
    if database == db.database() && key.bytes == call.key(0).bytes {
        return Err(SAME_OBJECT);
    }
    db.reach(key.slot);
    Ok(key)
}

/// Copies a key with its deadline. A large value shares its memory until one of the two changes.
fn transfer(db: &mut Db<'_>, from: Key<'_>, to: Key<'_>, overwrites: bool) -> bool {
    let mut bytes = Vec::new();
    let found = db
        .entry(from)
        .into_item()
        .map(|item| (item.value().detach(&mut bytes), item.deadline(), item.usage()));
    let mut target = db.entry(to);
    let allowed = found.filter(|_| overwrites || !target.exists());
    allowed.map(|(value, deadline, usage)| target.put_copy_of(from, value, deadline, usage)).is_some()
}

fn finish_move(db: &mut Db<'_>, events: [(Key<'_>, &str); 2]) {
    db.entry(events[0].0).delete();
    events.into_iter().for_each(|(key, event)| db.entry(key).announce(Class::GENERIC, event));
}
