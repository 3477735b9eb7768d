//! One node: the shipped [`Agent`], and a stand-in for the log and the threads that obey it.

use std::sync::Arc;

use seawall_node::failover::{Agent, Duty, Identity};
use seawall_wire::address::Address;
use seawall_wire::peer::Pairing;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Position, Topology};

/// A set of writes, one bit for each.
pub type Writes = u8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub epoch: Epoch,
    pub writes: Writes,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub agent: Agent,
    pub log: Vec<Frame>,
    /// Executed, and not yet cut into a frame.
    pub open: Writes,
    /// Whether the last frame was cut at the present time.
    pub has_just_cut: bool,
}

impl Node {
    pub fn new(index: usize, boot: u64) -> Self {
        let name = index.to_string();
        let address = Address { host: name.clone(), port: 1 };
        let identity = Identity { name: name.parse().unwrap(), boot, address, zone: None };
        Self { agent: Agent::new(identity), log: Vec::new(), open: 0, has_just_cut: false }
    }

    pub fn leads(&self) -> Option<Epoch> {
        if let Duty::Lead { epoch, .. } = self.agent.duty() { Some(epoch) } else { None }
    }

    pub fn follows(&self) -> Option<Pairing> {
        if let Duty::Follow { pairing, .. } = self.agent.duty() { Some(pairing) } else { None }
    }

    /// The epoch in which it passes the lease check.
    pub fn leased(&self, now: Mono) -> Option<Epoch> {
        self.agent.gate().lease().filter(|lease| now < lease.held_until).map(|lease| lease.epoch)
    }

    pub fn writes(&self) -> Writes {
        self.log.iter().fold(self.open, |all, frame| all | frame.writes)
    }

    pub fn learn(&mut self, now: Mono, topology: Arc<Topology>) {
        let led = self.leads();
        self.agent.on_topology(now, topology);
        if let Some(epoch) = led.filter(|_| self.leads() != led && self.open != 0) {
            self.cut(epoch);
        }
    }

    /// Does at once what the agent asks of replication, which makes it serve as early as it can.
    pub fn obey(&mut self, now: Mono) {
        let Some(epoch) = self.leads() else { return };
        let _ = self.agent.on_log_opened(now, epoch);
        if let Some(attempt) = self.agent.freeze() {
            if self.open != 0 {
                self.cut(epoch);
            }
            self.agent.on_frozen(now, epoch, attempt);
        }
    }

    pub fn cut(&mut self, epoch: Epoch) {
        self.log.push(Frame { epoch, writes: std::mem::take(&mut self.open) });
        self.has_just_cut = true;
        self.report_position();
    }

    pub fn report_position(&mut self) {
        let epoch = self.log.last().map_or(0, |frame| frame.epoch);
        self.agent.on_position(Some(Position { epoch, offset: self.log.len() as u64 }));
    }
}
