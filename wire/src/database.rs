//! Numbered databases.

use crate::error::CommandError;
use crate::resp::parse_int;

/// Below [`DATABASES`].
pub type Database = u8;

pub const DATABASES: usize = 16;

pub fn parse_database(word: &[u8]) -> Result<Database, CommandError> {
    let number = i32::try_from(parse_int(word).ok_or(CommandError::NOT_INTEGER)?)
        .map_err(|_| CommandError::out_of_range(i32::MIN.into(), i32::MAX.into()))?;
    (0..DATABASES as i32)
        .contains(&number)
        .then_some(number as Database)
        .ok_or(CommandError::NO_SUCH_DATABASE)
}
