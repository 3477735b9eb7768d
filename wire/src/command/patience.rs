//! How long `CACHE.GET` and `LOCK.ACQUIRE` ask to wait, which nodes and routers must read alike.

use crate::error::CommandError;
use crate::resp::{Args, parse_int};

const DEFAULT_LEASE_MS: i64 = 3_000;
const MAX_LEASE_MS: i64 = 3_600_000;
const MAX_WAIT_MS: i64 = 86_400_000;
const MAX_DEFAULT_WAIT_MS: i64 = 30_000;
/// A lease lasts through its last millisecond, and a default wait must outlast it.
const MARGIN_MS: i64 = 2;

/// The options of `CACHE.GET key [LEASE ms] [WAIT ms]`. Of two alike, the later counts.
#[derive(Clone, Copy, Debug)]
pub struct FillOptions {
    pub lease_ms: i64,
    pub wait_ms: i64,
}

impl FillOptions {
    #[inline]
    pub fn parse(request: Args<'_>) -> Result<Self, CommandError> {
        let (mut lease_ms, mut wait_ms) = (DEFAULT_LEASE_MS, None);
        for at in (2..request.len()).step_by(2) {
            match request.get(at + 1) {
                Some(word) if request.is(at, "wait") => wait_ms = Some(parse_wait(word)?),
                Some(word) if request.is(at, "lease") => {
                    lease_ms = parse_int(word)
                        .filter(|millis| (1..=MAX_LEASE_MS).contains(millis))
                        .ok_or(CommandError::new("ERR LEASE must be from 1 to 3600000 milliseconds"))?;
                }
                _ => return Err(CommandError::SYNTAX),
            }
        }
        Ok(Self { lease_ms, wait_ms: wait_ms.unwrap_or(lease_ms.min(MAX_DEFAULT_WAIT_MS) + MARGIN_MS) })
    }
}

pub fn parse_wait(word: &[u8]) -> Result<i64, CommandError> {
    parse_int(word)
        .filter(|millis| (0..=MAX_WAIT_MS).contains(millis))
        .ok_or(CommandError::new("ERR WAIT must be from 0 to 86400000 milliseconds"))
}
