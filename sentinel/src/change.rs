//! The changes that Raft commits, and what each does to the topology.
//!
//! A change may commit long after it was proposed, or twice. Each therefore names the state that it
//! acted on, and does nothing once that state has passed.

use seawall_wire::acl::Users;
use seawall_wire::address::Name;
use seawall_wire::database::{DATABASES, database_at, database_slot};
use seawall_wire::peer::{Proposal, Registration};
use seawall_wire::slot::Slot;
use seawall_wire::topology::group::SentinelId;
use seawall_wire::topology::rules::Rule;
use seawall_wire::topology::{
    Epoch, Incarnation, Member, Migration, MigrationId, Move, Process, Shard, ShardId, Succession, Topology,
};
use serde::{Deserialize, Serialize};

use crate::plan;

/// How many removed sentinels are remembered.
const MAX_REMOVED: usize = 64;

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
    /// An operator's goal, checked against this version of the topology.
    Resize {
        version: u64,
        shards: u16,
        replicas: u16,
    },
    Rebalance {
        version: u64,
        moves: Vec<Move>,
    },
    Drain(Process),
    /// Notes that an operator asks the primary of this epoch to hand over.
    FailOver {
        id: ShardId,
        epoch: Epoch,
    },
    /// Has a sentinel leave the group for good.
    RemoveSentinel(SentinelId),
    /// Forgets a spare that has long been silent.
    Forget(Process),
    /// Makes a shard without slots from a group of empty nodes.
    AddShard {
        id: ShardId,
        group: Vec<Process>,
    },
    /// Turns the last shard, which has no slots, into spares.
    RemoveShard {
        version: u64,
    },
    Migrate {
        version: u64,
        of: Move,
    },
    Migration {
        id: MigrationId,
        change: MigrationChange,
    },
    /// Replaces this edition of the rules.
    Rules {
        edition: u64,
        rules: Vec<Rule>,
    },
    /// Replaces this edition of the users.
    Users {
        edition: u64,
        users: Users,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum MigrationChange {
    Commit,
    Abort,
    /// Every live node has seen the commit.
    Finish,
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
    /// Turns a replica into a spare.
    Release(Process),
}

impl Change {
    /// Returns whether it took effect. If not, the topology is as it was.
    pub fn apply(&self, topology: &mut Topology) -> bool {
        let applied = match self {
            Self::Register(registration) => register(topology, registration),
            Self::Form(groups) => form(topology, groups),
            Self::Assign { spare, shard } => assign(topology, spare, *shard),
            Self::Shard { id, version, change } => change_shard(topology, *id, *version, change),
            Self::Resize { version, shards, replicas } => {
                require(*version == topology.version).map(|()| resize(topology, *shards, *replicas))
            }
            Self::Rebalance { version, moves } => {
                require(*version == topology.version && plan::can_carry_out(topology, moves))
                    .map(|()| topology.moves.clone_from(moves))
            }
            Self::Drain(node) => drain(topology, node),
            Self::FailOver { id, epoch } => fail_over(topology, *id, *epoch),
            Self::RemoveSentinel(id) => remove_sentinel(topology, *id),
            Self::Forget(spare) => {
                require(is_spare(topology, spare)).map(|()| _ = topology.members.remove(&spare.name))
            }
            Self::AddShard { id, group } => add_shard(topology, *id, group),
            Self::RemoveShard { version } => remove_shard(topology, *version),
            Self::Migrate { version, of } => migrate(topology, *version, of),
            Self::Migration { id, change } => change_migration(topology, *id, *change),
            Self::Rules { edition, rules } => require(*edition == topology.rules_edition)
                .map(|()| (topology.rules_edition, topology.rules) = (edition + 1, rules.clone())),
            Self::Users { edition, users } => require(*edition == topology.users_edition)
                .map(|()| (topology.users_edition, topology.users) = (edition + 1, users.clone().into())),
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
    let staying = topology.members_of(shard).filter(|(_, member)| !member.is_draining).count();
    // A shard that is to go only needs somebody to give its slots away.
    let replicas = if shard < topology.settings.shards { topology.settings.replicas } else { 0 };
    (1 + usize::from(replicas)).saturating_sub(staying)
}

fn is_spare(topology: &Topology, process: &Process) -> bool {
    topology.current(process).is_some_and(|member| member.shard.is_none())
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

fn register(topology: &mut Topology, registration: &Registration) -> Option<()> {
    let Registration { name, boot, replaces, address, zone, has_disk } = registration.clone();
    let earlier = topology.members.get(&name);
    require(earlier.map(|member| member.incarnation) == replaces)?;
    // The version that this change makes is used once, and later starts get higher ones.
    let incarnation = topology.version + 1;
    let (serial, shard) = earlier.map_or((incarnation, None), |member| (member.serial, member.shard));
    let is_draining = shard.is_some() && earlier.is_some_and(|member| member.is_draining);
    topology
        .members
        .insert(name, Member { serial, incarnation, boot, address, zone, shard, is_draining, has_disk });
    Some(())
}

fn form(topology: &mut Topology, groups: &[Vec<Process>]) -> Option<()> {
    require(topology.shards.is_empty())?;
    require(groups.iter().flatten().all(|process| topology.current(process).is_some()))?;
    for (index, group) in groups.iter().enumerate() {
        push_shard(topology, group, 1);
        let databases = (1..DATABASES).filter(|database| database % groups.len() == index);
        let slots = plan::share(topology.settings, index, groups.len()).into_iter().flatten();
        settle(
            &mut topology.shards[index],
            slots.chain(databases.map(|it| database_slot(it as u8))).collect(),
        );
    }
    Some(())
}

fn resize(topology: &mut Topology, shards: u16, replicas: u16) {
    if shards != topology.settings.shards {
        // The new plan starts from who owns what now.
        topology.migration.take_if(|migration| !migration.is_committed);
    }
    topology.moves = plan::for_resize(topology, shards);
    (topology.settings.shards, topology.settings.replicas) = (shards, replicas);
}

fn push_shard(topology: &mut Topology, group: &[Process], epoch: Epoch) {
    for process in group {
        set_shard(topology, &process.name, topology.shards.len() as ShardId);
    }
    let (primary, mut eligible) = (group[0].clone(), group[1..].to_vec());
    eligible.sort();
    let (slots, databases, succession) = (Vec::new(), Vec::new(), Succession::Formation);
    topology.shards.push(Shard {
        slots,
        databases,
        version: epoch,
        epoch,
        succession,
        primary,
        eligible,
        restarts: 0,
        is_stale: false,
    });
}

fn add_shard(topology: &mut Topology, id: ShardId, group: &[Process]) -> Option<()> {
    require(usize::from(id) == topology.shards.len() && id < topology.settings.shards)?;
    require(group.iter().all(|process| is_spare(topology, process)))?;
    // No epoch or version of an earlier shard with this id can have been higher.
    push_shard(topology, group, topology.version + 1);
    Some(())
}

fn remove_shard(topology: &mut Topology, version: u64) -> Option<()> {
    require(version == topology.version && topology.migration.is_none())?;
    topology.shards.pop_if(|last| last.places().next().is_none())?;
    let members = topology.members_of(topology.shards.len() as ShardId);
    for name in members.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        release(topology, &name);
    }
    Some(())
}

/// It becomes a new incarnation, so nothing that it said or was given in its shard applies any more.
fn release(topology: &mut Topology, name: &Name) {
    topology.version += 1;
    let member = topology.members.get_mut(name).expect("the caller found the member");
    (member.shard, member.incarnation) = (None, topology.version);
}

fn drain(topology: &mut Topology, node: &Process) -> Option<()> {
    topology.current(node)?;
    topology.members.get_mut(&node.name)?.is_draining = true;
    Some(())
}

fn fail_over(topology: &mut Topology, id: ShardId, epoch: Epoch) -> Option<()> {
    let primary = topology.shard(id).filter(|shard| shard.epoch == epoch)?.primary.name.clone();
    topology.failed_over.insert(id, (epoch, primary));
    Some(())
}

fn remove_sentinel(topology: &mut Topology, id: SentinelId) -> Option<()> {
    let removed = &mut topology.sentinels.removed;
    removed.retain(|earlier| *earlier != id);
    removed.push(id);
    removed.drain(..removed.len().saturating_sub(MAX_REMOVED));
    Some(())
}

fn migrate(topology: &mut Topology, version: u64, of: &Move) -> Option<()> {
    require(version == topology.version && topology.migration.is_none())?;
    let epochs = [topology.shard(of.source)?.epoch, topology.shard(of.target)?.epoch];
    topology.migration = Some(Migration { id: version + 1, of: of.clone(), epochs, is_committed: false });
    Some(())
}

fn change_migration(topology: &mut Topology, id: MigrationId, change: MigrationChange) -> Option<()> {
    let migration = topology.migration.as_mut().filter(|migration| migration.id == id)?;
    require(migration.is_committed == (change == MigrationChange::Finish))?;
    if change != MigrationChange::Commit {
        topology.migration = None;
        return Some(());
    }
    migration.is_committed = true;
    let Move { slots, source, target } = &migration.of;
    let [source, target] = topology.shards.get_disjoint_mut([*source, *target].map(usize::from)).ok()?;
    settle(source, source.places().filter(|place| !slots.contains(place)).collect());
    settle(target, target.places().chain(slots.clone()).collect());
    let rest = |planned: &Move| {
        let left: Vec<_> = planned.slots.clone().filter(|place| !slots.contains(place)).collect();
        plan::runs(&left).map(|slots| Move { slots, ..*planned }).collect::<Vec<_>>()
    };
    topology.moves = topology.moves.iter().flat_map(rest).collect();
    Some(())
}

/// Makes these hash slots and pseudo-slots all that a shard owns.
fn settle(shard: &mut Shard, mut places: Vec<Slot>) {
    places.sort_unstable();
    shard.databases = places.iter().copied().filter_map(database_at).collect();
    shard.slots = plan::runs(&places[..places.len() - shard.databases.len()]).collect();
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
            let is_stale = !shard.copies().any(|copy| copy.name == member.name);
            shard.eligible.clear();
            succeed(&mut shard, member.clone(), Succession::Restart);
            (shard.restarts, shard.is_stale) = (shard.restarts + 1, is_stale);
        }
        // Like a superseded process it is never promoted, and the primary then has it removed.
        ShardChange::Release(replica) => {
            require(*replica != shard.primary && topology.current(&shard.primary).is_some())?;
            require(topology.current(replica)?.shard == Some(id))?;
            release(topology, &replica.name);
        }
    }
    // A successor knows nothing of its predecessor's part in a migration.
    topology.migration.take_if(|Migration { of, epochs, is_committed, .. }| {
        let mut parties = [of.source, of.target].into_iter().zip(*epochs);
        !*is_committed && parties.any(|(party, epoch)| party == id && epoch != shard.epoch)
    });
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
    (shard.succession, shard.is_stale) = (succession, false);
    shard.epoch += 1;
}
