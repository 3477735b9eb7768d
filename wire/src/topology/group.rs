//! The sentinel group, as far as the other roles need to know it, and what they keep for its rebuilding.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::scripts::{Code, ScriptId};
use super::{ClusterId, Topology};
use crate::address::{Address, Name};

/// Random, and kept on disk with the log. A sentinel that lost its votes is thus a stranger.
pub type SentinelId = u64;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Group {
    /// The id of the cluster that the group founded. It differs once the group has taken over another.
    pub id: ClusterId,
    /// What its members announce. Nodes and routers keep a link to each.
    pub addresses: Vec<Address>,
    /// The latest sentinels that an operator has removed, which may still run at a `--peers` address.
    pub removed: Vec<SentinelId>,
}

impl Topology {
    /// Whether its sentinels have neither formed shards nor taken over a cluster, and so may take one over.
    pub fn is_vacant(&self) -> bool {
        self.shards.is_empty() && self.cluster == self.sentinels.id
    }
}

/// A node's copy of all that the sentinels hold. A new group is rebuilt from the newest of each part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replicated {
    pub topology: Arc<Topology>,
    pub scripts_version: u64,
    pub scripts: Vec<(ScriptId, Code)>,
}

impl Replicated {
    pub fn merge(&mut self, Self { topology, scripts_version, scripts }: Self) {
        if topology.version > self.topology.version {
            self.topology = topology;
        }
        if scripts_version > self.scripts_version {
            (self.scripts_version, self.scripts) = (scripts_version, scripts);
        }
    }
}

/// A node's answer on a link for [`crate::peer::Purpose::Rebuild`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Testimony {
    pub name: Name,
    /// `None` if it has never heard from a sentinel.
    pub copy: Option<Replicated>,
}
