//! The scripts and libraries that a node knows.
//!
//! A change takes effect here at once. In a cluster it also stays pending until the sentinels have
//! committed it, and meanwhile outweighs whatever they say about the same script.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use seawall_wire::error::CommandError;
use seawall_wire::topology::Incarnation;
use seawall_wire::topology::scripts::{Code, Edit, Inquiry, MAX_SCRIPT_BYTES, MAX_SCRIPTS, ScriptId, Update};

use crate::source::{MAX_SOURCE_BYTES, Source};

/// For the scripts that only `EVAL` has brought, which have [`MAX_SCRIPT_BYTES`] of their own.
const MAX_EVALUATED: usize = 500;
const MAX_PENDING: usize = 2 * MAX_SCRIPTS;

const FULL: CommandError = CommandError::new(
    "ERR loaded scripts and libraries cannot exceed 10000 or 8 MiB; run SCRIPT FLUSH or FUNCTION DELETE",
);
const BACKED_UP: CommandError =
    CommandError::new("ERR too many changes to scripts are waiting for the sentinels to return");

/// What becomes of the libraries that are there when others are added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Append,
    Replace,
    Flush,
}

#[derive(Debug, Default)]
pub struct Catalog {
    loaded: BTreeMap<ScriptId, Arc<Source>>,
    loaded_bytes: usize,
    /// The library of each function, by its name in lower case.
    functions: BTreeMap<String, Arc<Source>>,
    /// The next to be evicted comes first.
    evaluated: VecDeque<Arc<Source>>,
    /// The libraries that the sentinels have changed, and no client of this node. Cluster clients
    /// send a change to each primary in turn, so one repeat of it is no error.
    overheard: BTreeSet<ScriptId>,
    is_clustered: bool,
    /// Each with the number of its edit.
    pending: BTreeMap<ScriptId, u64>,
    edits: u64,
    version: u64,
}

impl Catalog {
    pub fn new(is_clustered: bool) -> Self {
        Self { is_clustered, ..Self::default() }
    }

    pub fn script(&self, digest: &[u8]) -> Option<&Arc<Source>> {
        let id = ScriptId::Script(
            str::from_utf8(digest.get(..40).filter(|_| digest.len() == 40)?).ok()?.to_ascii_lowercase(),
        );
        self.loaded.get(&id).or_else(|| self.evaluated.iter().find(|source| source.id == id))
    }

    pub fn libraries(&self) -> impl Iterator<Item = &Arc<Source>> + Clone {
        self.loaded.range(ScriptId::Library(String::new())..).map(|(_, source)| source)
    }

    pub(crate) fn library_of(&self, function: &[u8]) -> Option<&Arc<Source>> {
        self.functions.get(&str::from_utf8(function).ok()?.to_ascii_lowercase())
    }

    /// Keeps a script for `EVALSHA`, in place of one that has not been used lately.
    pub(crate) fn remember(&mut self, source: Source) -> Arc<Source> {
        if let Some(known) = self.script(source.id.name().as_bytes()) {
            return known.clone();
        }
        let mut bytes =
            self.evaluated.iter().map(|kept| kept.code.bytes()).sum::<usize>() + source.code.bytes();
        let mut second_chances = self.evaluated.len();
        while (self.evaluated.len() >= MAX_EVALUATED || bytes > MAX_SCRIPT_BYTES)
            && let Some(oldest) = self.evaluated.pop_front()
        {
            if oldest.take_used() && second_chances > 0 {
                second_chances -= 1;
                self.evaluated.push_back(oldest);
            } else {
                bytes -= oldest.code.bytes();
                oldest.mark_dropped();
            }
        }
        let source = Arc::new(source);
        self.evaluated.push_back(source.clone());
        source
    }

    /// Returns the edit that the sentinels have yet to commit for it.
    pub fn load_script(&mut self, source: &Source) -> Result<Option<u64>, CommandError> {
        if !self.loaded.contains_key(&source.id) {
            self.check_room(self.loaded.len() + 1, self.loaded_bytes + source.code.bytes())?;
            self.edit(source.id.clone(), Some(Source::new(source.id.clone(), source.code.clone())));
        }
        Ok(self.pending.get(&source.id).copied())
    }

    pub fn flush_scripts(&mut self) {
        self.evaluated.drain(..).for_each(|source| source.mark_dropped());
        self.remove_all(|id| matches!(id, ScriptId::Script(_)));
    }

    pub fn flush_libraries(&mut self) {
        self.overheard.clear();
        self.remove_all(|id| matches!(id, ScriptId::Library(_)));
    }

    pub fn delete_library(&mut self, name: &[u8]) -> Result<(), CommandError> {
        let id = ScriptId::Library(String::from_utf8_lossy(name).into_owned());
        match (self.overheard.remove(&id), self.loaded.contains_key(&id)) {
            (_, true) => self.edit(id, None),
            (true, false) => {}
            (false, false) => return Err(CommandError::new("ERR Library not found")),
        }
        Ok(())
    }

    /// Whether adding this library would be adding it twice.
    pub fn has_library(&self, name: &str, body: &[u8]) -> bool {
        let id = ScriptId::Library(name.to_owned());
        self.loaded.get(&id).is_some_and(|known| known.code.body != body || !self.overheard.contains(&id))
    }

    /// Adds all of them or none.
    pub fn add_libraries(&mut self, added: Vec<Source>, policy: Policy) -> Result<(), CommandError> {
        let mut ids = BTreeSet::new();
        for Source { id, code, .. } in &added {
            if !ids.insert(id.clone())
                || (policy == Policy::Append && self.has_library(id.name(), &code.body))
            {
                return Err(format!("ERR Library {} already exists", id.name()).into());
            }
        }
        let goes = |id: &ScriptId| {
            ids.contains(id) || (policy == Policy::Flush && matches!(id, ScriptId::Library(_)))
        };
        let mut owners = BTreeMap::new();
        for (id, name) in
            added.iter().flat_map(|new| new.code.functions.iter().map(|info| (&new.id, &info.name)))
        {
            if owners.insert(name.to_ascii_lowercase(), id).is_some_and(|other| other != id)
                || self.library_of(name.as_bytes()).is_some_and(|owner| !goes(&owner.id))
            {
                return Err(format!("ERR Function {name} already exists").into());
            }
        }
        let kept = self.loaded.values().map(|source| &**source).filter(|source| !goes(&source.id));
        let after = kept.chain(&added);
        self.check_room(after.clone().count(), after.map(|source| source.code.bytes()).sum())?;
        self.remove_all(|id| goes(id) && !ids.contains(id));
        for source in added {
            self.overheard.remove(&source.id);
            if self.loaded.get(&source.id).is_none_or(|known| known.code != source.code) {
                self.edit(source.id.clone(), Some(source));
            }
        }
        Ok(())
    }

    /// The newest edit that the sentinels have yet to commit.
    pub fn last_pending(&self) -> Option<u64> {
        self.pending.values().copied().max()
    }

    pub fn has_committed(&self, edit: u64) -> bool {
        self.pending.values().all(|pending| *pending > edit)
    }

    /// What to ask of the sentinels, who have announced a version. `None` if there is nothing.
    pub fn inquiry(&self, from: Incarnation, announced: u64) -> Option<Inquiry> {
        let edit = |(id, &number): (&ScriptId, &u64)| Edit {
            number,
            id: id.clone(),
            code: self.loaded.get(id).map(|source| source.code.clone()),
        };
        let mut edits: Vec<Edit> = self.pending.iter().map(edit).collect();
        edits.sort_by_key(|edit| edit.number);
        let mut bytes = 0;
        edits.retain(|edit| {
            let has_room = bytes < MAX_SOURCE_BYTES;
            bytes += edit.id.name().len() + edit.code.as_ref().map_or(0, |code| code.bytes());
            has_room
        });
        let inquiry = Inquiry { from, known_version: self.version, edits };
        (announced > self.version || !inquiry.edits.is_empty()).then_some(inquiry)
    }

    /// All that is loaded, and the version of the cluster's scripts that it includes.
    pub fn contents(&self) -> (u64, Vec<(ScriptId, Code)>) {
        (self.version, self.loaded.iter().map(|(id, source)| (id.clone(), source.code.clone())).collect())
    }

    pub fn on_update(&mut self, update: Update) {
        if update.version < self.version {
            return;
        }
        self.version = update.version;
        self.pending.retain(|_, number| *number > update.last_edit);
        let gone = update.remaining.iter().flat_map(|remaining| {
            self.loaded.keys().filter(|id| remaining.binary_search(id).is_err()).map(|id| (id.clone(), None))
        });
        let changes: Vec<_> =
            gone.chain(update.changed.into_iter().map(|(id, code)| (id, Some(code)))).collect();
        for (id, code) in changes {
            if self.pending.contains_key(&id)
                || self.loaded.get(&id).map(|known| &known.code) == code.as_ref()
            {
                continue;
            }
            if matches!(id, ScriptId::Library(_)) {
                if self.overheard.len() >= MAX_SCRIPTS {
                    self.overheard.pop_first();
                }
                self.overheard.insert(id.clone());
            }
            self.set(id.clone(), code.map(|code| Source::new(id, code)));
        }
    }

    fn check_room(&self, count: usize, bytes: usize) -> Result<(), CommandError> {
        match () {
            () if count > MAX_SCRIPTS || bytes > MAX_SCRIPT_BYTES => Err(FULL),
            () if self.pending.len() >= MAX_PENDING => Err(BACKED_UP),
            () => Ok(()),
        }
    }

    /// Each removal is an edit of its own, so a flush that commits late spares what was loaded since.
    fn remove_all(&mut self, goes: impl Fn(&ScriptId) -> bool) {
        let ids: Vec<ScriptId> = self.loaded.keys().filter(|id| goes(id)).cloned().collect();
        ids.into_iter().for_each(|id| self.edit(id, None));
    }

    fn edit(&mut self, id: ScriptId, source: Option<Source>) {
        if self.is_clustered {
            self.edits += 1;
            self.pending.insert(id.clone(), self.edits);
        }
        self.set(id, source);
    }

    fn set(&mut self, id: ScriptId, source: Option<Source>) {
        if let Some(old) = self.loaded.remove(&id) {
            old.mark_dropped();
            self.loaded_bytes -= old.code.bytes();
            for function in &old.code.functions {
                if self.library_of(function.name.as_bytes()).is_some_and(|owner| owner.id == id) {
                    self.functions.remove(&function.name.to_ascii_lowercase());
                }
            }
        }
        if let Some(new) = source.map(Arc::new) {
            self.loaded_bytes += new.code.bytes();
            let names = new.code.functions.iter().map(|function| function.name.to_ascii_lowercase());
            self.functions.extend(names.map(|name| (name, new.clone())));
            self.loaded.insert(id, new);
        }
    }
}
