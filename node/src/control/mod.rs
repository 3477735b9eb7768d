//! The control thread: links to the sentinels, lease links, and the agent's ticks.

mod lease_link;
mod watchdog;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use seawall_wire::database::database_slot;
use seawall_wire::io::Platform;
use seawall_wire::peer::{self, Memory, Probe, Purpose, Subscriber, ToSentinel};
use seawall_wire::topology::Topology;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::sync::watch;
use watchdog::Watchdog;

use crate::accept::NewLink;
use crate::shared::Shared;

pub async fn run<P: Platform>(shared: Arc<Shared<P>>, mut new_links: UnboundedReceiver<NewLink<P>>) {
    let platform = &shared.platform;
    let _ = shared.view.subscribe().wait_for(|view| !view.gate.storage.is_loading).await;
    peer::subscribe(&shared.dialer, &shared.config.join, &Rc::new(Member(shared.clone())));
    platform.spawn(tick(shared.clone()));
    platform.spawn(lease_link::keep_promising(shared.clone()));
    let mut askers = BTreeMap::new();
    while let Some(link) = new_links.recv().await {
        shared.inspect(|agent| askers.retain(|_, (pairing, _)| agent.leads(*pairing)));
        let pairing = link.pairing;
        askers.insert(
            pairing.replica,
            (pairing, platform.spawn_scoped(lease_link::keep_asking(shared.clone(), link))),
        );
    }
}

async fn tick<P: Platform>(shared: Arc<Shared<P>>) {
    let mut watchdog = Watchdog::default();
    loop {
        shared.platform.sleep(shared.tick()).await;
        let is_wedged = watchdog.is_wedged(shared.stats.heartbeats());
        shared.step(|agent, now| agent.on_tick(now, is_wedged));
        shared.ask_now.send_replace(());
    }
}

struct Member<P: Platform>(Arc<Shared<P>>);

impl<P: Platform> Subscriber for Member<P> {
    const PURPOSE: Purpose = Purpose::Member;

    fn topology(&self) -> Option<Arc<Topology>> {
        self.0.inspect(|agent| agent.topology().cloned())
    }

    fn on_topology(&self, topology: Arc<Topology>) {
        let shard = topology.members.get(&self.0.identity.name).and_then(|me| me.shard);
        for (_, member) in shard.iter().flat_map(|shard| topology.members_of(*shard)) {
            self.0.dialer.prepare(&member.address);
        }
        let is_moving = topology.migration.is_some() || !topology.moves.is_empty();
        self.0.step(|agent, now| agent.on_topology(now, topology));
        self.0.news.send_if_modified(|()| is_moving);
    }

    fn news(&self) -> watch::Receiver<()> {
        self.0.news.subscribe()
    }

    fn on_scripts(&self, version: u64) {
        self.0.scripts.on_announcement(version);
    }

    fn on_probe(&self, probe: &Probe) -> ToSentinel {
        let (mut answer, is_handing_over) =
            self.0.step(|agent, now| (agent.on_probe(now, probe), agent.freeze().is_some()));
        if is_handing_over {
            // The replicas should hold commands too, rather than send them back here.
            self.0.ask_now.send_replace(());
        }
        if let ToSentinel::Report(report) = &mut answer {
            let store = &self.0.store;
            let bytes_in =
                |database| if database == 0 { 0 } else { store.bytes_in(database_slot(database as u8)) };
            report.memory = Memory {
                data_bytes: store.totals().bytes.max(0) as u64,
                database_bytes: std::array::from_fn(bytes_in),
                capacity_bytes: store.capacity_bytes(),
            };
        }
        answer
    }
}
