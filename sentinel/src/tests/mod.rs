//! The failover rules, as far as the sentinels carry them out, on a leader without Raft or sockets.

mod changes;
mod placement;
mod reshaping;
mod spreading;
mod supervision;

use std::time::Duration;

use seawall_wire::peer::{Proposal, Registration, Report, Stance, ToSentinel};
use seawall_wire::time::Mono;
use seawall_wire::topology::{ClusterId, Position, Process, Settings, Shard, Topology};

use crate::change::{Change, ShardChange};
use crate::supervisor::Supervisor;

const T: Duration = Duration::from_millis(500);

struct Leader {
    topology: Topology,
    supervisor: Supervisor,
    now: Mono,
}

impl Leader {
    fn without_nodes(shards: u16, replicas: u16) -> Self {
        let topology = Topology::new(ClusterId(1), Settings::new(shards, replicas, T));
        Self { topology, supervisor: Supervisor::default(), now: Mono::PAST + T }
    }

    /// One shard, which `a` leads with `b` and `c` eligible. The leader has just begun to watch it.
    fn of_one_shard() -> Self {
        let mut leader = Self::without_nodes(1, 2);
        let group = ["a", "b", "c"].map(|name| leader.start(name));
        assert!(leader.commit(&Change::Form(vec![group.into()])));
        assert_eq!(leader.decide(), []);
        leader
    }

    fn registration(&self, name: &str) -> Registration {
        let (name, address) = (name.parse().unwrap(), "host:1".parse().unwrap());
        let replaces = self.topology.members.get(&name).map(|earlier| earlier.incarnation);
        Registration { name, boot: self.topology.version, replaces, address, zone: None, has_disk: false }
    }

    fn start(&mut self, name: &str) -> Process {
        assert!(self.commit(&Change::Register(self.registration(name))));
        self.process(name)
    }

    fn process(&self, name: &str) -> Process {
        let name = name.parse().unwrap();
        Process { incarnation: self.topology.members[&name].incarnation, name }
    }

    /// Also checks that a change which is turned down leaves no trace.
    fn commit(&mut self, change: &Change) -> bool {
        let before = self.topology.clone();
        let took_effect = change.apply(&mut self.topology);
        assert_eq!(took_effect, self.topology != before);
        took_effect
    }

    fn shard(&self) -> &Shard {
        &self.topology.shards[0]
    }

    /// The primary, then the eligible replicas.
    fn copies(&self) -> Vec<&str> {
        self.shard().copies().map(|copy| copy.name.as_str()).collect()
    }

    fn on_shard(&self, change: ShardChange) -> Change {
        Change::Shard { id: 0, version: self.shard().version, change }
    }

    fn proposed(&self, by: &str, proposal: Proposal) -> Change {
        self.on_shard(ShardChange::Proposed { by: self.process(by).incarnation, proposal })
    }

    fn eligible(&self, names: &[&str]) -> Proposal {
        Proposal::Eligible(names.iter().map(|name| self.process(name).incarnation).collect())
    }

    /// An instant answer from a node that knows the latest topology.
    fn report(&self, name: &str, stance: Stance, offset: u64) -> Report {
        Report {
            nonce: self.now,
            from: self.process(name).incarnation,
            topology_version: self.topology.version,
            shard_version: self.topology.shard(0).map_or(0, |shard| shard.version),
            position: Some(Position { epoch: offset.min(1), offset }),
            stance,
            proposal: None,
            import: None,
            memory: Default::default(),
            release: Default::default(),
        }
    }

    fn receive(&mut self, report: Report) -> Option<Change> {
        self.supervisor.on_answer(self.now, &self.topology, ToSentinel::Report(report))
    }

    fn hear(&mut self, name: &str, stance: Stance, offset: u64) {
        assert_eq!(self.receive(self.report(name, stance, offset)), None);
    }

    fn pass(&mut self, time: Duration) {
        self.now = self.now + time;
    }

    fn decide(&mut self) -> Vec<Change> {
        self.supervisor.decide(self.now, &self.topology)
    }

    /// Commits all that is due, and says whether there was anything.
    fn act(&mut self) -> bool {
        let changes = self.decide();
        assert!(changes.iter().all(|change| self.commit(change)));
        !changes.is_empty()
    }
}
