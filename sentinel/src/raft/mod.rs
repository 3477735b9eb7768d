//! Binds openraft to Seawall's types, disk and links.

pub mod disk;
pub mod log;
pub mod network;
pub mod rpc;
pub mod state;

use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use openraft::{AsyncRuntime, RaftTypeConfig, SnapshotPolicy, impls};
use seawall_wire::address::{Address, Name};
use seawall_wire::topology::group::Replicated;
pub use seawall_wire::topology::group::SentinelId;
use seawall_wire::topology::scripts::Edit;
use seawall_wire::topology::{ClusterId, Incarnation, Settings};
use serde::{Deserialize, Serialize};

use crate::change::Change;

/// What the group records of each sentinel. The group's id is here so that the very first log entry
/// binds a sentinel to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seat {
    pub name: Name,
    pub cluster: ClusterId,
    pub address: Address,
    pub admission: Admission,
}

/// How a sentinel came into the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Admission {
    /// It answered at an address that the group knew.
    Found,
    /// An operator added it. Once it votes, the other one is removed.
    Added { replaces: Option<SentinelId> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    /// Does nothing if there is a topology already.
    Create(ClusterId, Settings),
    Change(Change),
    Scripts(Incarnation, Vec<Edit>),
    /// Takes over another cluster, unless the group's own has formed.
    Restore(Replicated),
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

type LeaderId = impls::leader_id_adv::LeaderId<u64, SentinelId>;
pub type Vote = impls::Vote<LeaderId>;
pub type LogId = openraft::LogId<LeaderId>;
pub type Membership = impls::Membership<SentinelId, Seat>;
pub type Entry = impls::Entry<LeaderId, impls::EntryPayload<Command, Membership>>;
pub type SnapshotMeta = openraft::SnapshotMeta<LeaderId, Membership>;
pub type Raft<R> = openraft::Raft<Types<R>, state::StateMachine>;

pub fn cluster_of(membership: &Membership) -> Option<ClusterId> {
    membership.nodes().next().map(|(_, seat)| seat.cluster)
}

/// A follower campaigns after the maximum election timeout and then a random one: 400 to 500 ms
/// after the last heartbeat. Pre-vote keeps a follower that merely stalled from deposing the leader.
pub fn config() -> openraft::Config {
    openraft::Config {
        cluster_name: "seawall".into(),
        heartbeat_interval: 100,
        election_timeout_min: 150,
        election_timeout_max: 250,
        enable_pre_vote: Some(true),
        backoff: Some("100ms 100ms 100ms".into()),
        snapshot_policy: SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 64,
        // Otherwise a follower whose directory was restored from a backup would stop the leader.
        allow_log_reversion: Some(true),
        ..openraft::Config::default()
    }
}

/// openraft's type parameters, on the runtime `R`.
#[derive(Debug)]
pub struct Types<R>(PhantomData<fn() -> R>);

impl<R: AsyncRuntime> RaftTypeConfig for Types<R> {
    type D = Command;
    /// Whether the command took effect.
    type R = bool;
    type NodeId = SentinelId;
    type Node = Seat;
    type Term = u64;
    type LeaderId = LeaderId;
    type Vote = Vote;
    type Membership = Membership;
    type MembershipEdit = impls::ChangeMembers<SentinelId, Seat>;
    type Payload = impls::EntryPayload<Command, Membership>;
    type Entry = Entry;
    type AsyncRuntime = R;
    type Responder<T: Send + 'static> = impls::ProgressResponder<Self, T>;
    type Batch<T: Send + 'static> = impls::InlineBatch<T>;
    type ErrorSource = impls::BoxedErrorSource;
}

// Deriving these would demand them of `R`.
impl<R> Clone for Types<R> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R> Copy for Types<R> {}

impl<R> Default for Types<R> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<R> PartialEq for Types<R> {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl<R> Eq for Types<R> {}

impl<R> PartialOrd for Types<R> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<R> Ord for Types<R> {
    fn cmp(&self, _: &Self) -> Ordering {
        Ordering::Equal
    }
}

#[cfg(test)]
mod tests;
