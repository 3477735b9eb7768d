//! Tells the log, in plain words, what a committed change did.

use seawall_wire::peer::Proposal;
use seawall_wire::topology::group::Replicated;
use seawall_wire::topology::{Migration, Move, Process, Shard, ShardId, Topology};
use tracing::{info, warn};

use crate::change::{Change, ShardChange};

pub fn creation(topology: &Topology) {
    let settings = topology.settings;
    info!(
        shards = settings.shards,
        replicas = settings.replicas,
        failover_timeout = ?settings.failover_timeout,
        "created cluster {}; it forms once {} nodes have joined",
        topology.cluster,
        settings.nodes()
    );
}

pub fn restoration(copy: &Replicated) {
    let (nodes, scripts) = (copy.topology.members.len(), copy.scripts.len());
    warn!(nodes, scripts, "took over cluster {} from its nodes", copy.topology.cluster);
}

pub fn change(change: &Change, before: &Topology, after: &Topology) {
    match change {
        Change::Register(node) if node.replaces.is_some() => {
            info!("node {} has started again, at {}", node.name, node.address);
        }
        Change::Register(node) => info!("node {} has joined, at {}", node.name, node.address),
        Change::Form(_) => {
            for (id, shard) in after.shards() {
                info!(
                    "formed shard {id}: primary {}, replicas {}",
                    shard.primary.name,
                    names(&shard.eligible)
                );
            }
        }
        Change::Assign { spare, shard } => info!("shard {shard} takes the spare {} as a replica", spare.name),
        Change::Shard { id, change, .. } => {
            let index = usize::from(*id);
            shard_change(*id, change, before, &before.shards[index], &after.shards[index]);
        }
        Change::Resize { shards, replicas, .. } => {
            info!(shards, replicas, "an operator has resized the cluster")
        }
        Change::Rebalance { moves, .. } => info!(moves = moves.len(), "an operator rebalances the cluster"),
        Change::Users { users, .. } => {
            info!(users = users.iter().len(), "an operator has replaced the users")
        }
        Change::Rules { rules, .. } => info!(rules = rules.len(), "an operator has replaced the rules"),
        Change::Drain(node) => info!("an operator drains node {}", node.name),
        Change::FailOver { id, .. } => info!("shard {id}: an operator asks for a hand-over"),
        Change::RemoveSentinel(_) => {}
        Change::Forget(spare) => info!("forgot the spare {}, which has long been silent", spare.name),
        Change::AddShard { id, group } => info!("added shard {id}: {}", names(group)),
        Change::RemoveShard { .. } => info!("removed shard {}; its nodes are spares", after.shards.len()),
        Change::Migrate { .. } | Change::Migration { .. } => {}
    }
    if let Some(Migration { of: of @ Move { source, target, .. }, is_committed: false, .. }) =
        &before.migration
    {
        let cargo = of.cargo();
        match &after.migration {
            None => warn!("the move of {cargo} from shard {source} to {target} was undone"),
            Some(now) if now.is_committed => {
                info!("{cargo} moved from shard {source} to {target}")
            }
            Some(_) => {}
        }
    }
}

fn shard_change(id: ShardId, change: &ShardChange, before: &Topology, old: &Shard, new: &Shard) {
    let (former, primary, epoch) = (&old.primary.name, &new.primary.name, new.epoch);
    match change {
        ShardChange::Proposed { proposal: Proposal::Eligible(_), .. } => {
            for replica in new.eligible.iter().filter(|replica| !old.eligible.contains(replica)) {
                info!("shard {id}: replica {} has caught up and is eligible", replica.name);
            }
            for replica in old.eligible.iter().filter(|replica| !new.eligible.contains(replica)) {
                info!("shard {id}: replica {} stopped keeping up and is no longer eligible", replica.name);
            }
        }
        ShardChange::Proposed { proposal: Proposal::HandOver(_), .. } => {
            info!(epoch, "shard {id}: {former} handed over to {primary}");
        }
        ShardChange::Promote(_) if before.current(&old.primary).is_none() => {
            info!(epoch, "shard {id}: promoted {primary}, because the primary {former} was restarted");
        }
        ShardChange::Promote(_) => {
            let timeout = before.settings.failover_timeout;
            info!(
                epoch,
                "shard {id}: promoted {primary}, because {former} was not seen serving for {timeout:?}"
            );
        }
        ShardChange::Release(replica) => info!("shard {id}: {} has left, and is a spare", replica.name),
        ShardChange::Abandon(stopped) => warn!("shard {id}: an operator abandoned {}", names(stopped)),
        ShardChange::Restart(_) => warn!(
            epoch,
            "shard {id} lost its primary and every eligible replica, and restarts from what {primary} holds; \
             writes may have been lost"
        ),
    }
}

fn names(processes: &[Process]) -> String {
    let names: Vec<_> = processes.iter().map(|process| process.name.as_str()).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
