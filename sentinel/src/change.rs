//! The changes that Raft commits, and what each does to the topology.
//!
//! A change may commit long after it was proposed, or twice. Each therefore names the state that it
//! acted on, and does nothing once that state has passed.

use seawall_wire::address::Name;
use seawall_wire::peer::{Proposal, Registration};
use seawall_wire::slot::{SLOT_COUNT, Slot};
use seawall_wire::topology::{Incarnation, Member, Process, Shard, ShardId, Succession, Topology};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Change {
    Register(Registration),
    /// Creates the shards from groups of empty nodes, each led by its first.
    Form(Vec<Vec<Process>>),
    /// Gives a spare to a shard that is short of members.
    Assign {
        spare: Process,
        shard: ShardId,
    },
    Shard {
        id: ShardId,
        version: u64,
        change: ShardChange,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ShardChange {
    Proposed {
        by: Incarnation,
        proposal: Proposal,
    },
    Promote(Process),
    /// Forgets members that an operator has declared stopped.
    Abandon(Vec<Process>),
    Restart(Process),
}

impl Change {
    /// Returns whether it took effect. If not, the topology is as it was.
    pub fn apply(&self, topology: &mut Topology) -> bool {
        let applied = match self {
            Self::Register(registration) => register(topology, registration),
            Self::Form(groups) => form(topology, groups),
            Self::Assign { spare, shard } => assign(topology, spare, *shard),
            Self::Shard { id, version, change } => change_shard(topology, *id, *version, change),
        };
        topology.version += u64::from(applied.is_some());
        applied.is_some()
    }
}

/// Whether a shard's primary and eligible replicas have all been superseded or abandoned.
pub fn is_lost(topology: &Topology, shard: &Shard) -> bool {
    shard.copies().all(|copy| topology.current(copy).is_none())
}

/// How many more members a shard should have.
pub fn vacancies(topology: &Topology, shard: ShardId) -> usize {
    (1 + usize::from(topology.settings.replicas)).saturating_sub(topology.members_of(shard).count())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn register(topology: &mut Topology, registration: &Registration) -> Option<()> {
    let Registration { name, boot, replaces, address, zone } = registration.clone();
    let earlier = topology.members.get(&name);
    require(earlier.map(|member| member.incarnation) == replaces)?;
    // The version that this change makes is used once, and later starts get higher ones.
    let incarnation = topology.version + 1;
    let (serial, shard) = earlier.map_or((incarnation, None), |member| (member.serial, member.shard));
    topology.members.insert(name, Member { serial, incarnation, boot, address, zone, shard });
    Some(())
}

fn form(topology: &mut Topology, groups: &[Vec<Process>]) -> Option<()> {
    require(topology.shards.is_empty())?;
    require(groups.iter().flatten().all(|process| topology.current(process).is_some()))?;
    let boundary = |index: usize| (index * SLOT_COUNT + groups.len() / 2) / groups.len();
    for (index, group) in groups.iter().enumerate() {
        for process in group {
            set_shard(topology, &process.name, index as ShardId);
        }
        let mut eligible = group[1..].to_vec();
        eligible.sort();
        topology.shards.push(Shard {
            slots: vec![boundary(index) as Slot..=(boundary(index + 1) - 1) as Slot],
            version: 1,
            epoch: 1,
            succession: Succession::Formation,
            primary: group[0].clone(),
            eligible,
            restarts: 0,
        });
    }
    Some(())
}

fn assign(topology: &mut Topology, spare: &Process, shard: ShardId) -> Option<()> {
    topology.shard(shard)?;
    require(topology.current(spare)?.shard.is_none() && vacancies(topology, shard) > 0)?;
    set_shard(topology, &spare.name, shard);
    Some(())
}

fn set_shard(topology: &mut Topology, name: &Name, shard: ShardId) {
    topology.members.get_mut(name).expect("the caller found the member").shard = Some(shard);
}

fn change_shard(topology: &mut Topology, id: ShardId, version: u64, change: &ShardChange) -> Option<()> {
    let mut shard = topology.shard(id).filter(|shard| shard.version == version)?.clone();
    match change {
        ShardChange::Proposed { by, proposal } => {
            require(shard.primary.incarnation == *by && topology.current(&shard.primary).is_some())?;
            carry_out(topology, id, &mut shard, proposal)?;
        }
        ShardChange::Promote(replica) => {
            require(shard.eligible.contains(replica) && topology.current(replica).is_some())?;
            succeed(&mut shard, replica.clone(), Succession::Promotion);
        }
        ShardChange::Abandon(stopped) => {
            require(stopped.iter().all(|process| topology.current(process).is_some()))?;
            topology.members.retain(|name, _| stopped.iter().all(|process| process.name != *name));
        }
        ShardChange::Restart(member) => {
            require(is_lost(topology, &shard) && topology.current(member)?.shard == Some(id))?;
            shard.eligible.clear();
            shard.restarts += 1;
            succeed(&mut shard, member.clone(), Succession::Restart);
        }
    }
    shard.version += 1;
    shard.eligible.sort();
    topology.shards[usize::from(id)] = shard;
    Some(())
}

fn carry_out(topology: &Topology, id: ShardId, shard: &mut Shard, proposal: &Proposal) -> Option<()> {
    // Whoever has been superseded since the primary proposed is left out.
    let mut replicas = topology
        .members_of(id)
        .map(|(name, member)| Process { name: name.clone(), incarnation: member.incarnation })
        .filter(|process| *process != shard.primary);
    match proposal {
        Proposal::Eligible(set) => {
            shard.eligible = replicas.filter(|replica| set.contains(&replica.incarnation)).collect();
        }
        Proposal::HandOver(to) => {
            let successor = replicas.find(|replica| replica.incarnation == *to && shard.is_eligible(*to))?;
            shard.eligible.push(shard.primary.clone());
            succeed(shard, successor, Succession::HandOver);
        }
    }
    Some(())
}

fn succeed(shard: &mut Shard, successor: Process, succession: Succession) {
    shard.eligible.retain(|replica| *replica != successor);
    shard.primary = successor;
    shard.succession = succession;
    shard.epoch += 1;
}
