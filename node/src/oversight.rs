//! What an operator has asked of every command on the node: to be watched, paused or timed.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use seawall_wire::command::Command;
use seawall_wire::command::Spec;
use seawall_wire::command::table::{AclCommand, AdminCommand, SessionCommand};
use seawall_wire::resp::Args;
use seawall_wire::time::Mono;

use crate::roster::{Card, Push};

const MONITORED: u8 = 1;
const PAUSED: u8 = 1 << 1;
const TIMED: u8 = 1 << 2;
/// A batch of brief commands can take this long, so under a lower threshold each one is timed.
const LONGEST_BRIEF_BATCH: Duration = Duration::from_micros(200);

#[derive(Default)]
pub struct Oversight {
    /// While any bit is set, every command takes the slower path.
    reasons: AtomicU8,
    slow_nanos: AtomicU64,
    monitors: RwLock<BTreeMap<u64, Arc<Card>>>,
    /// Until when writes are paused, and until when all commands are.
    pause: Mutex<[Mono; 2]>,
}

impl Oversight {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.reasons.load(Relaxed) != 0
    }

    /// Whether `SLOWLOG` or `LATENCY` wants to hear of something that took this long.
    #[inline]
    pub fn is_slow(&self, nanos: u64) -> bool {
        nanos >= self.slow_nanos.load(Relaxed)
    }

    pub fn set_slow(&self, threshold: Duration) {
        self.slow_nanos.store(threshold.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
        self.set(TIMED, threshold < LONGEST_BRIEF_BATCH);
    }

    /// A pause is never shortened by another.
    pub fn pause(&self, until: Mono, is_for_all: bool) {
        let mut pause = self.pause.lock();
        pause[..=usize::from(is_for_all)].iter_mut().for_each(|end| *end = until.max(*end));
        self.set(PAUSED, true);
    }

    pub fn unpause(&self) {
        *self.pause.lock() = [Mono::PAST; 2];
    }

    pub fn is_paused(&self, now: Mono, is_write: bool) -> bool {
        if self.reasons.load(Relaxed) & PAUSED == 0 {
            return false;
        }
        let pause = self.pause.lock();
        self.set(PAUSED, now < pause[0]);
        now < pause[usize::from(!is_write)]
    }

    pub fn set_monitor(&self, card: &Arc<Card>, is_monitor: bool) {
        let mut monitors = self.monitors.write();
        if is_monitor {
            monitors.insert(card.id, card.clone());
        } else {
            monitors.remove(&card.id);
        }
        self.set(MONITORED, !monitors.is_empty());
    }

    pub fn is_monitored(&self) -> bool {
        self.reasons.load(Relaxed) & MONITORED != 0
    }

    /// `source` is the database and the client.
    pub fn show<'a>(&self, time: Duration, source: &str, words: impl Iterator<Item = &'a [u8]>) {
        let mut line = format!("+{}.{:06} [{source}]", time.as_secs(), time.subsec_micros()).into_bytes();
        for word in words {
            line.extend(b" \"");
            for &byte in word {
                match byte {
                    b'\'' => line.push(byte),
                    7 => line.extend(b"\\a"),
                    8 => line.extend(b"\\b"),
                    _ => _ = write!(line, "{}", byte.escape_ascii()),
                }
            }
            line.push(b'"');
        }
        line.extend(b"\r\n");
        let line = Bytes::from(line);
        self.monitors.read().values().for_each(|card| _ = card.post(Push::Seen(line.clone())));
    }

    fn set(&self, reason: u8, applies: bool) {
        if applies {
            self.reasons.fetch_or(reason, Relaxed);
        } else {
            self.reasons.fetch_and(!reason, Relaxed);
        }
    }
}

/// A request's words without its credentials.
pub fn redacted<'a>(spec: &Spec, args: Args<'a>) -> impl ExactSizeIterator<Item = &'a [u8]> + use<'a> {
    let secret = match spec.command {
        Command::Session(SessionCommand::Auth | SessionCommand::PeerAuth) => 1..args.len(),
        Command::Acl(AclCommand::SetUser | AclCommand::DryRun) => 2..args.len(),
        // Tools that are made for Redis send these, though they are refused.
        Command::Admin(AdminCommand::ConfigSet)
            if (2..args.len()).any(|at| args.is(at, "requirepass") || args.is(at, "masterauth")) =>
        {
            2..args.len()
        }
        Command::Session(SessionCommand::Hello) => {
            let at = (1..args.len()).find(|&at| args.is(at, "auth"));
            at.map_or(0..0, |at| at + 1..args.len())
        }
        _ => 0..0,
    };
    args.iter().enumerate().map(move |(at, word)| if secret.contains(&at) { b"(redacted)" } else { word })
}
