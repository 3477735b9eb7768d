//! Numbered databases.
//!
//! In a cluster each lives whole on one shard, and has a *pseudo-slot* above the hash slots by which
//! it is routed and moved. Database 0 is the hash slots themselves, so its pseudo-slot is used only
//! in an unsharded cluster, and never moves.

use crate::error::CommandError;
use crate::resp::parse_int;
use crate::slot::{SLOT_COUNT, Slot};

/// Below [`DATABASES`].
pub type Database = u8;

pub const DATABASES: usize = 16;

/// The hash slots and the pseudo-slots.
pub const PLACES: usize = SLOT_COUNT + DATABASES;

#[inline]
pub fn database_slot(database: Database) -> Slot {
    SLOT_COUNT as Slot + Slot::from(database)
}

/// The pseudo-slot by which all of a database's commands are routed in a cluster, unless it is sharded.
#[inline]
pub fn home(database: Database, is_unsharded: bool) -> Option<Slot> {
    (database > 0 || is_unsharded).then(|| database_slot(database))
}

/// `None` for a hash slot.
#[inline]
pub fn database_at(slot: Slot) -> Option<Database> {
    slot.checked_sub(SLOT_COUNT as Slot).map(|database| database as Database)
}

pub fn parse_database(word: &[u8]) -> Result<Database, CommandError> {
    let number = i32::try_from(parse_int(word).ok_or(CommandError::NOT_INTEGER)?)
        .map_err(|_| CommandError::out_of_range(i32::MIN.into(), i32::MAX.into()))?;
    (0..DATABASES as i32)
        .contains(&number)
        .then_some(number as Database)
        .ok_or(CommandError::NO_SUCH_DATABASE)
}
