//! The payload of `FUNCTION DUMP`, in Redis's format.

use seawall_rdb::payload::{Payload, seal};
use seawall_rdb::write::{LIBRARY_VERSION, library};
use seawall_wire::error::CommandError;
use seawall_wire::topology::scripts::{MAX_SCRIPT_BYTES, MAX_SCRIPTS};

pub fn write<'a>(libraries: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut payload = Vec::new();
    libraries.for_each(|body| library(body, &mut payload));
    seal(&mut payload, LIBRARY_VERSION);
    payload
}

pub fn read(payload: &[u8]) -> Result<Vec<Vec<u8>>, CommandError> {
    let mut payload = Payload::open(payload).ok_or(CommandError::BAD_PAYLOAD)?;
    let (mut libraries, mut bytes) = (Vec::new(), 0);
    while payload.has_more() {
        let body = payload.library().map_err(|_| CommandError::new("ERR Failed loading library payload"))?;
        let body = body.ok_or(CommandError::new("ERR given type is not a function"))?;
        bytes += body.len();
        libraries.push(body);
        if bytes > MAX_SCRIPT_BYTES || libraries.len() > MAX_SCRIPTS {
            return Err(CommandError::new("ERR the libraries in a payload cannot exceed 10000 or 8 MiB"));
        }
    }
    Ok(libraries)
}
