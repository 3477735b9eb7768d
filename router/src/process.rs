//! What a router's threads share beside the map: its identity and its count of clients.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use seawall_wire::address::Name;
use seawall_wire::time::Mono;

use crate::Config;

/// Over both ports.
pub const MAX_CLIENTS: usize = 10_000;

#[derive(Debug)]
pub struct Process {
    pub name: Name,
    pub proxy_port: u16,
    pub redirect_port: Option<u16>,
    pub boot: u64,
    pub started: Mono,
    connected: AtomicUsize,
    accepted: AtomicU64,
}

impl Process {
    pub fn new(config: &Config, boot: u64, started: Mono) -> Self {
        Self {
            name: config.name.clone().unwrap_or_else(|| Name::from(&config.announce)),
            proxy_port: config.bind.port(),
            redirect_port: config.redirect_port,
            boot,
            started,
            connected: AtomicUsize::new(0),
            accepted: AtomicU64::new(0),
        }
    }

    pub fn take_seat(self: &Arc<Self>) -> Option<Seat> {
        self.connected
            .fetch_update(Relaxed, Relaxed, |taken| (taken < MAX_CLIENTS).then_some(taken + 1))
            .ok()?;
        Some(Seat { id: self.accepted.fetch_add(1, Relaxed) + 1, process: Arc::clone(self) })
    }

    pub fn connected(&self) -> usize {
        self.connected.load(Relaxed)
    }

    pub fn accepted(&self) -> u64 {
        self.accepted.load(Relaxed)
    }
}

/// A client's place under [`MAX_CLIENTS`], until it is dropped.
#[derive(Debug)]
pub struct Seat {
    pub id: u64,
    process: Arc<Process>,
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.process.connected.fetch_sub(1, Relaxed);
    }
}
