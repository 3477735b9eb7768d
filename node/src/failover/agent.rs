//! One process's life in a cluster, from registering to stopping, across epochs and roles.

use std::sync::Arc;
use std::time::Duration;

use seawall_wire::address::{Address, Name};
use seawall_wire::peer::{Memory, Pairing, Probe, Registration, Release, Report, Stance, ToSentinel};
use seawall_wire::time::Mono;
use seawall_wire::topology::{
    ClusterId, Epoch, Incarnation, MigrationId, Position, Shard, ShardId, Succession, Topology,
};

use super::gate::{Access, Gate};
use super::messages::{Ask, Intent, Promise};
use super::peer::Ack;
use super::primary::Primary;
use super::replica::Replica;
use super::transit::{Passage, Transit};

/// How long a stopping node tries to hand over or resign.
pub const STOP_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub name: Name,
    /// Drawn at random when the process starts.
    pub boot: u64,
    pub address: Address,
    pub zone: Option<Name>,
}

/// The shard that a copy is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub cluster: ClusterId,
    pub shard: ShardId,
}

/// What became of the copy that a node may have on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Kept {
    NoDisk,
    /// It has been loaded, and the node has yet to learn whether it still belongs to that shard.
    Unclaimed {
        origin: Origin,
        has_keys: bool,
    },
    /// It does not, and takes no role until it is empty.
    Obsolete,
    Current,
}

/// What replication should be doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Duty {
    #[default]
    Idle,
    /// The node has left its shard, and is no use as a spare until it is empty.
    Forget,
    Follow {
        pairing: Pairing,
        primary: Address,
    },
    Lead {
        epoch: Epoch,
        is_stale: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    Superseded,
    /// Its disk holds keys of this cluster, and the sentinels are another's.
    Stranger(ClusterId),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Role {
    Spare,
    Replica(Replica),
    Primary(Primary),
    Superseded,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Agent {
    identity: Identity,
    topology: Option<Arc<Topology>>,
    incarnation: Option<Incarnation>,
    role: Role,
    /// The end of its copy's log; `None` while the copy is incomplete.
    position: Option<Position>,
    /// It may not serve before this, whatever it is appointed to.
    promised_until: Mono,
    /// The shard version at which it last offered itself, and so may yet be promoted.
    offered_at: Option<u64>,
    has_resigned: bool,
    sealed: Option<(Epoch, usize)>,
    transit: Option<Transit>,
    kept: Kept,
    is_wedged: bool,
    stop_by: Option<Mono>,
}

impl Agent {
    pub fn new(identity: Identity) -> Self {
        Self {
            identity,
            topology: None,
            incarnation: None,
            role: Role::Spare,
            position: Some(Position::default()),
            promised_until: Mono::PAST,
            offered_at: None,
            has_resigned: false,
            sealed: None,
            transit: None,
            kept: Kept::NoDisk,
            is_wedged: false,
            stop_by: None,
        }
    }

    /// The node has a disk, on which it may have found a copy. This comes before any topology.
    pub fn on_loaded(&mut self, copy: Option<(Origin, Position)>, has_keys: bool) {
        self.kept = copy.map_or(Kept::Current, |(origin, _)| Kept::Unclaimed { origin, has_keys });
        self.position = Some(copy.map_or(Position::default(), |(_, position)| position));
    }

    /// Takes a topology that is newer than the last.
    pub fn on_topology(&mut self, now: Mono, topology: Arc<Topology>) {
        self.sealed = self.seal();
        // It was a spare of sentinels that have since taken over another cluster, and registers again.
        if self.topology.replace(topology.clone()).is_some_and(|before| before.cluster != topology.cluster) {
            self.incarnation = None;
        }
        let Some(me) = topology.members.get(&self.identity.name).filter(|me| me.boot == self.identity.boot)
        else {
            if self.incarnation.is_some() {
                self.role = Role::Superseded;
            }
            return;
        };
        if self.incarnation.replace(me.incarnation).is_some_and(|before| before != me.incarnation) {
            (self.role, self.position, self.offered_at) = (Role::Spare, None, None);
        }
        // Only now is the topology sure to be newer than the copy.
        if let Kept::Unclaimed { origin, .. } = self.kept {
            self.kept = if Some(origin) == self.origin() { Kept::Current } else { Kept::Obsolete };
        }
        if self.kept == Kept::Obsolete {
            self.position = self.position.filter(|position| *position == Position::default());
            return;
        }
        self.transit = Transit::next(self.transit.take(), &topology, me.incarnation);
        let Some((id, shard)) = me.shard.and_then(|id| Some((id, topology.shard(id)?))) else { return };
        let timeout = topology.settings.failover_timeout;
        if self.epoch() != Some(shard.epoch) {
            let (epoch, primary, replica) = (shard.epoch, shard.primary.incarnation, me.incarnation);
            let not_before =
                if shard.succession == Succession::HandOver { Mono::PAST } else { self.promised_until };
            self.role = if primary == replica {
                Role::Primary(Primary::new(epoch, timeout, not_before))
            } else {
                Role::Replica(Replica::new(now, timeout, Pairing { epoch, primary, replica }))
            };
        }
        match &mut self.role {
            Role::Primary(primary) => primary.on_topology(&topology, id, shard),
            Role::Replica(replica) => replica.on_topology(&topology, shard, self.position.is_some()),
            Role::Spare | Role::Superseded => {}
        }
        // A hand-over that came to nothing vouches for no later reply.
        self.sealed = self.sealed.filter(|(epoch, _)| *epoch != shard.epoch);
    }

    pub fn on_probe(&mut self, now: Mono, probe: &Probe) -> ToSentinel {
        let Some(topology) = self.topology.clone() else { return ToSentinel::Alive };
        if self.foreign_cluster().is_some() {
            return ToSentinel::Alive;
        }
        let Some(from) = self.incarnation else {
            let Identity { name, boot, address, zone } = self.identity.clone();
            let replaces = topology.members.get(&name).map(|earlier| earlier.incarnation);
            let has_disk = self.kept != Kept::NoDisk;
            return ToSentinel::Register(Registration { name, boot, replaces, address, zone, has_disk });
        };
        let shard_version = self.shard().map_or(0, |(_, shard)| shard.version);
        let own = self.shard().map(|(id, shard)| (id, shard.epoch));
        let asked = probe.hand_overs.iter().find(|(id, epoch, _)| Some((*id, *epoch)) == own);
        let (mut stance, mut proposal) = (Stance::Abstaining, None);
        match &mut self.role {
            _ if self.is_wedged => {}
            Role::Primary(primary) => {
                proposal = primary.on_probe(
                    now,
                    asked.is_some() || self.stop_by.is_some(),
                    asked.and_then(|(.., successor)| *successor),
                );
                if primary.is_serving(now) {
                    stance = Stance::Serving;
                }
            }
            Role::Replica(replica)
                if replica.is_eligible && self.position.is_some() && !self.has_resigned =>
            {
                stance = if replica.trusts_primary(now) { Stance::Trusting } else { Stance::Offering };
            }
            _ => {}
        }
        if stance == Stance::Offering {
            self.offered_at = Some(shard_version);
        }
        let (nonce, topology_version, position) = (probe.nonce, topology.version, self.position);
        ToSentinel::Report(Report {
            nonce,
            from,
            topology_version,
            shard_version,
            position,
            stance,
            proposal,
            import: self.transit.as_mut().and_then(|transit| transit.on_probe(now)),
            memory: Memory::default(),
            release: Release::current(),
        })
    }

    /// A node whose workers are wedged neither asks nor promises, so that it is replaced.
    pub fn on_tick(&mut self, now: Mono, is_wedged: bool) {
        self.is_wedged = is_wedged;
        if let (Kept::Obsolete, Some(_), Some(topology)) = (self.kept, self.position, self.topology.clone()) {
            self.kept = Kept::Current;
            self.on_topology(now, topology);
        }
        if let Role::Primary(primary) = &mut self.role
            && !is_wedged
        {
            primary.on_tick(now);
        }
    }

    pub fn on_stop(&mut self, now: Mono) {
        self.stop_by.get_or_insert(now + STOP_PATIENCE);
    }

    /// What to send on a lease link now.
    pub fn ask(&self, now: Mono, pairing: Pairing) -> Option<Ask> {
        self.leading(pairing).filter(|_| !self.is_wedged)?.ask(now, pairing.replica)
    }

    pub fn on_ask(&mut self, now: Mono, pairing: Pairing, ask: Ask) -> Option<Promise> {
        let (timeout, version) = (self.topology.as_ref()?.settings.failover_timeout, self.shard()?.1.version);
        let is_wedged = self.is_wedged;
        let replica = self.following(pairing)?;
        replica.on_ask(now, timeout, ask);
        if !replica.is_attached || is_wedged {
            return None;
        }
        self.promised_until = now + timeout;
        self.has_resigned |= self.stop_by.is_some() && self.offered_at != Some(version);
        let intent = match self.stop_by {
            None => Intent::Stay,
            Some(_) if self.has_resigned => Intent::Resign,
            Some(_) => Intent::Leave,
        };
        Some(Promise { asked_at: ask.asked_at, intent })
    }

    pub fn on_promise(&mut self, now: Mono, pairing: Pairing, promise: Promise) {
        if let Some(primary) = self.primary(pairing.epoch) {
            primary.on_promise(now, pairing.replica, promise);
        }
    }

    /// The primary has found this replica's complete copy to be a prefix of its log.
    pub fn on_attached(&mut self, pairing: Pairing) {
        if let Some(replica) = self.following(pairing) {
            replica.is_attached = true;
        }
    }

    /// The copy's log has a new end: a frame was received or cut, or the copy was dropped.
    pub fn on_position(&mut self, position: Option<Position>) {
        self.position = position;
        match (&mut self.role, position) {
            (Role::Replica(replica), None) => replica.on_copy_dropped(),
            (Role::Primary(primary), Some(end)) if end.epoch == primary.epoch => primary.on_cut(end.offset),
            _ => {}
        }
    }

    /// Everything received has been applied. Starts serving, or says how long to wait first.
    pub fn on_log_opened(&mut self, now: Mono, epoch: Epoch) -> Result<(), Duration> {
        let log_end = self.position.unwrap_or_default().offset;
        self.primary(epoch).map_or(Ok(()), |primary| primary.on_log_opened(now, log_end))
    }

    pub fn on_ack(&mut self, now: Mono, pairing: Pairing, ack: Ack) {
        if let Some(primary) = self.primary(pairing.epoch) {
            primary.on_ack(now, pairing.replica, ack);
        }
    }

    /// A replica cannot resume. Returns whether it may drop its copy and start over.
    pub fn on_diverged(&mut self, pairing: Pairing) -> bool {
        self.primary(pairing.epoch).is_some_and(|primary| primary.on_diverged(pairing.replica))
    }

    /// The log has stopped at the last position given, as [`Agent::freeze`] asked.
    pub fn on_frozen(&mut self, now: Mono, epoch: Epoch, attempt: u64) {
        if let Some(primary) = self.primary(epoch) {
            primary.on_frozen(now, attempt);
        }
    }

    /// The migration that this node is the source of, or with false the target.
    pub fn passage(&self, as_source: bool) -> Option<&Passage> {
        self.transit.as_ref().filter(|transit| transit.is_source == as_source).map(|transit| &transit.passage)
    }

    /// Its part in a migration, unless that has ended.
    pub fn transit(&mut self, id: MigrationId) -> Option<&mut Transit> {
        self.transit.as_mut().filter(|transit| transit.passage.id == id)
    }

    /// Whether anybody reads this primary's log, or is expected to.
    pub fn needs_log(&self) -> bool {
        self.kept != Kept::NoDisk
            || self.topology.as_ref().is_some_and(|topology| topology.settings.replicas > 0)
            || matches!(&self.role, Role::Primary(primary) if !primary.is_alone())
            || self.passage(true).is_some()
    }

    pub fn gate(&self) -> Gate {
        let access = match &self.role {
            Role::Primary(primary) => Access::Primary(primary.lease()),
            Role::Replica(replica) => replica.access(),
            Role::Spare | Role::Superseded => return Gate::default(),
        };
        let held = self.transit.as_ref().and_then(Transit::held);
        Gate { shard: self.shard().map(|(id, _)| id), access, sealed: self.seal(), held, ..Gate::default() }
    }

    pub fn duty(&self) -> Duty {
        match &self.role {
            Role::Primary(primary) => {
                let is_stale = self.shard().is_some_and(|(_, shard)| shard.is_stale);
                Duty::Lead { epoch: primary.epoch, is_stale }
            }
            Role::Replica(Replica { pairing, primary_address: Some(primary), .. }) => {
                Duty::Follow { pairing: *pairing, primary: primary.clone() }
            }
            Role::Spare if matches!(self.kept, Kept::Unclaimed { .. }) => Duty::Idle,
            Role::Spare if self.position != Some(Position::default()) => Duty::Forget,
            _ => Duty::Idle,
        }
    }

    /// Set while a hand-over needs the log to stop: the number of that attempt.
    pub fn freeze(&self) -> Option<u64> {
        if let Role::Primary(primary) = &self.role { primary.freeze() } else { None }
    }

    /// Every other member has the log up to this frame.
    pub fn log_floor(&self) -> u64 {
        if let Role::Primary(primary) = &self.role { primary.log_floor() } else { 0 }
    }

    /// Whether this node is the pairing's primary, and the replica one of its shard's members.
    pub fn leads(&self, pairing: Pairing) -> bool {
        self.leading(pairing).is_some()
    }

    pub fn ending(&self, now: Mono) -> Option<Ending> {
        if let Some(cluster) = self.foreign_cluster() {
            return Some(Ending::Stranger(cluster));
        }
        let is_free = match &self.role {
            Role::Superseded => return Some(Ending::Superseded),
            Role::Spare => true,
            Role::Primary(primary) => {
                primary.is_alone() || self.kept != Kept::NoDisk && primary.is_deserted()
            }
            Role::Replica(replica) => replica.is_dispensable(now, self.has_resigned),
        };
        (self.stop_by? <= now || is_free).then_some(Ending::Stopped)
    }

    pub fn topology(&self) -> Option<&Arc<Topology>> {
        self.topology.as_ref()
    }

    pub fn position(&self) -> Option<Position> {
        self.position
    }

    pub fn origin(&self) -> Option<Origin> {
        self.incarnation?;
        Some(Origin { cluster: self.topology.as_ref()?.cluster, shard: self.shard()?.0 })
    }

    fn foreign_cluster(&self) -> Option<ClusterId> {
        let Kept::Unclaimed { origin, has_keys: true } = self.kept else { return None };
        (self.topology.as_ref()?.cluster != origin.cluster).then_some(origin.cluster)
    }

    fn shard(&self) -> Option<(ShardId, &Shard)> {
        let topology = self.topology.as_ref()?;
        let id = topology.members.get(&self.identity.name)?.shard?;
        Some((id, topology.shard(id)?))
    }

    fn epoch(&self) -> Option<Epoch> {
        match &self.role {
            Role::Primary(primary) => Some(primary.epoch),
            Role::Replica(replica) => Some(replica.pairing.epoch),
            Role::Spare | Role::Superseded => None,
        }
    }

    fn seal(&self) -> Option<(Epoch, usize)> {
        match &self.role {
            Role::Primary(primary) if primary.is_sealed() => {
                Some((primary.epoch, primary.lease().acknowledged.len()))
            }
            _ => self.sealed,
        }
    }

    fn leading(&self, pairing: Pairing) -> Option<&Primary> {
        let Role::Primary(primary) = &self.role else { return None };
        let is_mine = primary.epoch == pairing.epoch && self.incarnation == Some(pairing.primary);
        (is_mine && primary.knows(pairing.replica)).then_some(primary)
    }

    fn primary(&mut self, epoch: Epoch) -> Option<&mut Primary> {
        let Role::Primary(primary) = &mut self.role else { return None };
        (primary.epoch == epoch).then_some(primary)
    }

    fn following(&mut self, pairing: Pairing) -> Option<&mut Replica> {
        let Role::Replica(replica) = &mut self.role else { return None };
        (replica.pairing == pairing && replica.primary_address.is_some()).then_some(replica)
    }
}
