//! One epoch of following a primary.

use std::time::Duration;

use seawall_wire::address::Address;
use seawall_wire::peer::Pairing;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Shard, Topology};

use super::gate::Access;
use super::messages::Ask;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Replica {
    pub pairing: Pairing,
    /// `None` once the primary has been superseded.
    pub primary_address: Option<Address>,
    pub is_eligible: bool,
    /// Its copy is complete and a prefix of this primary's log. Only then does it promise.
    pub is_attached: bool,
    is_readable: bool,
    last_ask: Ask,
    heard_until: Mono,
}

impl Replica {
    /// A new primary gets the benefit of the doubt, as if it had just asked.
    pub fn new(now: Mono, timeout: Duration, pairing: Pairing) -> Self {
        Self {
            pairing,
            primary_address: None,
            is_eligible: false,
            is_attached: false,
            is_readable: false,
            last_ask: Ask { asked_at: Mono::PAST, healthy: true, handing_over: false, relied_on: true },
            heard_until: now + timeout / 2,
        }
    }

    pub fn on_topology(&mut self, topology: &Topology, shard: &Shard, has_copy: bool) {
        self.primary_address = topology.current(&shard.primary).map(|primary| primary.address.clone());
        self.is_eligible = shard.is_eligible(self.pairing.replica);
        // Topologies can be skipped, so it may be added again without having seen its removal.
        self.is_readable |= self.is_eligible && has_copy;
    }

    pub fn on_ask(&mut self, now: Mono, timeout: Duration, ask: Ask) {
        (self.last_ask, self.heard_until) = (Ask { asked_at: Mono::PAST, ..ask }, now + timeout / 2);
    }

    pub fn on_copy_dropped(&mut self) {
        (self.is_attached, self.is_readable) = (false, false);
    }

    pub fn trusts_primary(&self, now: Mono) -> bool {
        now < self.trusted_until()
    }

    /// Whether it could stop now without stalling its primary.
    pub fn is_dispensable(&self, now: Mono, has_resigned: bool) -> bool {
        if now < self.heard_until { !self.last_ask.relied_on } else { has_resigned || !self.is_eligible }
    }

    pub fn access(&self) -> Access {
        let trusted_until = if self.last_ask.handing_over { Mono::PAST } else { self.trusted_until() };
        Access::Replica { readable: self.is_readable, trusted_until }
    }

    fn trusted_until(&self) -> Mono {
        if self.last_ask.healthy && self.primary_address.is_some() { self.heard_until } else { Mono::PAST }
    }
}
