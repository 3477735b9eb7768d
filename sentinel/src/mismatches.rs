//! Remembers who was turned away for speaking another protocol, for the log and for `cluster status`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;
use std::time::Duration;

use seawall_wire::peer::OtherProtocol;
use seawall_wire::time::Mono;

/// A refused process dials several times a second for as long as it runs.
const MEMORY: Duration = Duration::from_secs(5);
const MAX_REMEMBERED: usize = 64;

#[derive(Default)]
pub struct Mismatches(RefCell<BTreeMap<(IpAddr, OtherProtocol), Mono>>);

impl Mismatches {
    /// Takes any error of a handshake.
    pub fn note(&self, now: Mono, from: IpAddr, error: &io::Error) {
        let Some(other) = OtherProtocol::behind(error) else { return };
        let mut seen = self.0.borrow_mut();
        seen.retain(|_, at| now < *at + MEMORY);
        let has_room = seen.len() < MAX_REMEMBERED || seen.contains_key(&(from, other));
        if has_room && seen.insert((from, other), now).is_none() {
            tracing::warn!("refused a process at {from}: {other}");
        }
    }

    pub fn recent(&self, now: Mono) -> Vec<(IpAddr, OtherProtocol)> {
        self.0.borrow().iter().filter(|(_, at)| now < **at + MEMORY).map(|(who, _)| *who).collect()
    }
}
