//! The scripts and function libraries that a cluster keeps.
//!
//! They are versioned apart from the topology, so that neither is sent again when the other changes.
//! Sentinels announce only the version, and a node that is behind asks for what it lacks.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{Incarnation, Topology};

pub const MAX_SCRIPTS: usize = 10_000;
/// All of them must fit into one peer message, with room to spare.
pub const MAX_SCRIPT_BYTES: usize = 8 << 20;
/// How long either side gives an [`Inquiry`] and its answer.
pub const EXCHANGE_LIMIT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ScriptId {
    /// The SHA-1 of its body, in lower-case hex.
    Script(String),
    Library(String),
}

impl ScriptId {
    pub fn name(&self) -> &str {
        let (Self::Script(name) | Self::Library(name)) = self;
        name
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Code {
    pub body: Bytes,
    /// What a library registers, so that a node can list it and find its functions without running it.
    pub functions: Vec<FunctionInfo>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FunctionInfo {
    pub name: String,
    pub description: Option<Bytes>,
    pub flags: u8,
}

impl Code {
    /// What it counts towards [`MAX_SCRIPT_BYTES`].
    pub fn bytes(&self) -> usize {
        let described = |function: &FunctionInfo| function.description.as_ref().map_or(0, Bytes::len);
        let functions = self.functions.iter().map(|function| function.name.len() + described(function) + 8);
        self.body.len() + functions.sum::<usize>()
    }
}

/// Stores a script or library, or with no code removes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// Rises with each edit of one process, so that one that commits twice takes effect once.
    pub number: u64,
    pub id: ScriptId,
    pub code: Option<Code>,
}

/// What a node asks of a sentinel. The answer is an `Option<Update>`: none from a sentinel that
/// cannot commit the edits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inquiry {
    pub from: Incarnation,
    pub known_version: u64,
    /// In ascending order.
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Update {
    pub version: u64,
    /// The number of the asking node's last edit that has committed.
    pub last_edit: u64,
    pub changed: Vec<(ScriptId, Code)>,
    /// All that there is, if anything has been removed since the version that the node knew.
    pub remaining: Option<Vec<ScriptId>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scripts {
    version: u64,
    last_removal: u64,
    /// Each with the version that stored it.
    stored: BTreeMap<ScriptId, (u64, Code)>,
    bytes: usize,
    last_edits: BTreeMap<Incarnation, u64>,
}

impl Scripts {
    /// A node that knew any lower version is sent all of them again.
    pub fn restored(version: u64, scripts: &[(ScriptId, Code)]) -> Self {
        let mut restored = Self { version, last_removal: version, ..Self::default() };
        for (id, code) in scripts.iter().cloned() {
            restored.edit(&Edit { number: 0, id, code: Some(code) });
        }
        restored
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns false if the process is no member. Code for which there is no room is left out.
    pub fn apply(&mut self, topology: &Topology, from: Incarnation, edits: &[Edit]) -> bool {
        let is_member = |process| topology.members.values().any(|member| member.incarnation == process);
        if !is_member(from) {
            return false;
        }
        self.last_edits.retain(|process, _| is_member(*process));
        for edit in edits {
            let last = self.last_edits.entry(from).or_default();
            if edit.number > *last {
                *last = edit.number;
                self.edit(edit);
            }
        }
        true
    }

    pub fn update_for(&self, node: Incarnation, known_version: u64) -> Update {
        let changed = self.stored.iter().filter(|(_, (version, _))| *version > known_version);
        Update {
            version: self.version,
            last_edit: self.last_edits.get(&node).copied().unwrap_or(0),
            changed: changed.map(|(id, (_, code))| (id.clone(), code.clone())).collect(),
            remaining: (self.last_removal > known_version).then(|| self.stored.keys().cloned().collect()),
        }
    }

    fn edit(&mut self, Edit { id, code, .. }: &Edit) {
        let old = self.stored.get(id).map(|(_, code)| code);
        let bytes = self.bytes - old.map_or(0, Code::bytes) + code.as_ref().map_or(0, Code::bytes);
        let has_room = bytes <= MAX_SCRIPT_BYTES && (old.is_some() || self.stored.len() < MAX_SCRIPTS);
        if old == code.as_ref() || !has_room {
            return;
        }
        (self.version, self.bytes) = (self.version + 1, bytes);
        if let Some(code) = code {
            self.stored.insert(id.clone(), (self.version, code.clone()));
        } else {
            self.stored.remove(id);
            self.last_removal = self.version;
        }
    }
}
