//! What the sentinels' leader spends on each node, and how it fails over as the cluster grows.
//!
//! The sentinels are real. The nodes are stand-ins in this process, which answer the leader's probes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use seawall_wire::address::{Address, Name};
use seawall_wire::io::{Dialer, Os, Platform};
use seawall_wire::peer::{
    FromSentinel, Hello, Link, Probe, Purpose, Registration, Report, Stance, ToSentinel, codec,
};
use seawall_wire::topology::{Incarnation, Position, Topology};

use crate::Options;
use crate::servers::{Cluster, Cores, cpu_seconds};

/// Each shard has one replica.
const SHARDS: [usize; 4] = [3, 100, 250, 500];
const DEFAULT_TIME: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Default)]
struct Nodes {
    /// The last message, so that one core need not decode a topology once for each node.
    decoded: RefCell<Option<(Vec<u8>, FromSentinel)>>,
    newest: RefCell<Option<Arc<Topology>>>,
    /// How many nodes have the newest topology.
    informed: Cell<usize>,
    silenced: Cell<Option<Incarnation>>,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    for shards in SHARDS {
        let count = 2 * shards;
        let row = format!("{count} nodes");
        if !options.wants(&row) {
            continue;
        }
        let cluster = Cluster::without_nodes(options, shards, 1, "", Cores::Other)?;
        let leader = cluster.leader()?;
        Cores::Measured.pin(leader.pid())?;
        Cores::Other.pin(std::process::id())?;
        let address = format!("127.0.0.1:{}", leader.port).parse()?;
        match Os::block_on(measure(address, leader.pid(), count, options.time.unwrap_or(DEFAULT_TIME))) {
            Ok((share, failover)) => println!(
                "{row:>10}: {:5.1}% of a core, {:4.0} us a second for each node; all know of a failover after {failover:.0?}",
                100.0 * share,
                1e6 * share / count as f64
            ),
            Err(error) => println!("{row:>10}: {error}"),
        }
    }
    Ok(())
}

async fn measure(leader: Address, pid: u32, count: usize, time: Duration) -> anyhow::Result<(f64, Duration)> {
    let (nodes, mut tasks) = (Rc::<Nodes>::default(), Vec::new());
    for index in 0..count {
        let (nodes, leader, name) = (nodes.clone(), leader.clone(), format!("node-{index}").parse()?);
        tasks.push(Os.spawn_scoped(async move {
            while nodes.stand_in(&leader, &name).await.is_err() {
                Os.sleep(Duration::from_millis(100)).await;
            }
        }));
        Os.sleep(Duration::from_millis(1)).await;
    }
    let formed = nodes.until_all_know(count, |topology| !topology.shards.is_empty()).await?;
    let before = cpu_seconds(pid)?;
    Os.sleep(time).await;
    let share = (cpu_seconds(pid)? - before) / time.as_secs_f64();

    let began = Instant::now();
    nodes.silenced.set(Some(formed.shards[0].primary.incarnation));
    let after = nodes.until_all_know(count, |topology| topology.shards[0].epoch > 1).await?;
    ensure!(after.version == formed.version + 1, "the topology changed for another reason");
    Ok((share, began.elapsed()))
}

impl Nodes {
    async fn until_all_know(
        &self,
        count: usize,
        holds: impl Fn(&Topology) -> bool,
    ) -> anyhow::Result<Arc<Topology>> {
        let began = Instant::now();
        loop {
            let newest = self.newest.borrow().clone();
            if let Some(newest) = newest.filter(|newest| holds(newest) && self.informed.get() >= count) {
                return Ok(newest);
            }
            ensure!(began.elapsed() < PATIENCE, "a change did not reach every node in {PATIENCE:?}");
            Os.sleep(Duration::from_millis(1)).await;
        }
    }

    async fn stand_in(&self, leader: &Address, name: &Name) -> anyhow::Result<()> {
        let hello = Hello { cluster: None, purpose: Purpose::Member };
        let (mut link, mut known) = (Link::dial(&Dialer::new(Os), leader, &hello).await?, None);
        loop {
            let len = u32::from_le_bytes(link.reader.receive_bytes(4).await?[..].try_into()?);
            let answer = match (self.decode(&link.reader.receive_bytes(len as usize).await?)?, &known) {
                (FromSentinel::Topology(topology), _) => {
                    self.note(known.insert(topology));
                    ToSentinel::Alive
                }
                (FromSentinel::Probe(probe), Some(topology)) => self.answer(name, topology, &probe)?,
                _ => ToSentinel::Alive,
            };
            link.send(&answer).await?;
        }
    }

    fn decode(&self, bytes: &[u8]) -> anyhow::Result<FromSentinel> {
        let mut decoded = self.decoded.borrow_mut();
        if let Some((_, message)) = decoded.as_ref().filter(|(last, _)| last == bytes) {
            return Ok(message.clone());
        }
        let message: FromSentinel = codec::decode(bytes)?;
        if matches!(message, FromSentinel::Topology(_)) {
            *decoded = Some((bytes.to_vec(), message.clone()));
        }
        Ok(message)
    }

    fn note(&self, topology: &Arc<Topology>) {
        let mut newest = self.newest.borrow_mut();
        if newest.as_ref().is_none_or(|newest| newest.version < topology.version) {
            *newest = Some(topology.clone());
            self.informed.set(0);
        }
        let is_newest = newest.as_ref().is_some_and(|newest| newest.version == topology.version);
        self.informed.set(self.informed.get() + usize::from(is_newest));
    }

    fn answer(&self, name: &Name, topology: &Topology, probe: &Probe) -> anyhow::Result<ToSentinel> {
        let Some(me) = topology.members.get(name) else {
            let (name, address) = (name.clone(), format!("{name}.invalid:6379").parse()?);
            return Ok(ToSentinel::Register(Registration {
                has_disk: false,
                name,
                boot: 1,
                replaces: None,
                address,
                zone: None,
            }));
        };
        let (shard, silenced) = (me.shard.and_then(|id| topology.shard(id)), self.silenced.get());
        let stance = match shard.map(|shard| shard.primary.incarnation) {
            _ if Some(me.incarnation) == silenced => return Ok(ToSentinel::Alive),
            None => Stance::Abstaining,
            Some(primary) if primary == me.incarnation => Stance::Serving,
            primary if primary == silenced => Stance::Offering,
            Some(_) => Stance::Trusting,
        };
        Ok(ToSentinel::Report(Report {
            nonce: probe.nonce,
            from: me.incarnation,
            topology_version: topology.version,
            shard_version: shard.map_or(0, |shard| shard.version),
            position: Some(Position::default()),
            stance,
            proposal: None,
            import: None,
            memory: Default::default(),
            release: Default::default(),
        }))
    }
}
