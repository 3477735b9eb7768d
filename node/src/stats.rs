//! Counters for `INFO`, and the threads' signs of life.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use seawall_wire::command;

/// A count that one thread raises and any may read.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get() + amount, Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Debug, Default)]
pub struct CommandStats {
    pub calls: Counter,
    /// Each batch's time goes to one of its commands, taken in turn.
    pub nanos: Counter,
    pub rejected: Counter,
    pub failed: Counter,
}

#[derive(Debug)]
#[repr(align(128))]
pub struct WorkerStats {
    pub heartbeat: Counter,
    /// By the id of the command's row.
    pub commands: Box<[CommandStats]>,
}

#[derive(Debug, Default)]
pub struct Stats {
    pub workers: Vec<WorkerStats>,
    pub replication_heartbeat: Counter,
    pub open_connections: AtomicUsize,
    pub connections_received: Counter,
    pub connections_refused: Counter,
    pub full_syncs: Counter,
    pub resumed_syncs: Counter,
}

impl Stats {
    pub fn new(workers: usize) -> Self {
        let worker = |_| WorkerStats {
            heartbeat: Counter::default(),
            commands: command::all().iter().map(|_| CommandStats::default()).collect(),
        };
        Self { workers: (0..workers).map(worker).collect(), ..Self::default() }
    }

    /// One number for each thread that must keep running. Each rises several times a second.
    pub fn heartbeats(&self) -> impl Iterator<Item = u64> {
        self.workers
            .iter()
            .map(|worker| &worker.heartbeat)
            .chain([&self.replication_heartbeat])
            .map(Counter::get)
    }

    /// One command's count over all workers.
    pub fn total(&self, command: usize, counter: impl Fn(&CommandStats) -> &Counter) -> u64 {
        self.workers.iter().map(|worker| counter(&worker.commands[command]).get()).sum()
    }
}
