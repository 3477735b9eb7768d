//! A hot key's value on its way to a node of another shard.

use std::sync::Arc;

use bytes::Bytes;
use seawall_wire::output::Output;

use super::Db;
use crate::clock::Deadline;
use crate::interests::Listener;
use crate::log::{Effect, Origin};
use crate::memory::Item;
use crate::notes::Note;
use crate::value::Value;

/// A key as it stands, present or not.
pub struct Lent {
    /// When it may first change by itself.
    pub due: Deadline,
    /// What it takes beyond its cell.
    pub bytes: usize,
    /// A run of the log that makes another store's key the same.
    pub value: Option<Bytes>,
}

impl Db<'_> {
    /// Has `listener` hear of the key's next change, and counts a use of it, so that a key whose reads
    /// others answer is not evicted. The value is included if it takes less than `wanted_bytes`.
    pub fn lend(&mut self, key: &[u8], listener: &Arc<dyn Listener>, wanted_bytes: usize) -> Lent {
        let key = self.key(key);
        self.reach(key.slot);
        let mut entry = self.entry(key);
        entry.listen(listener);
        entry.touch();
        let bytes = match entry.item().map(Item::value) {
            Some(Value::Object(object)) => object.footprint(),
            _ => 0,
        };
        let value = (bytes < wanted_bytes).then(|| {
            let (mut out, origin) = (Output::default(), Origin { stamp: 0, slot: key.slot, joined: false });
            entry.item().map_or(Effect::Delete, Effect::Put).encode(|_| origin, key.bytes, &mut out);
            out.take_pieces().concat().into()
        });
        let (mut due, binding) = (entry.item().map_or(Deadline::MAX, Item::due), entry.binding());
        if let Some(binding) = binding {
            // A copy cannot load a key that is missing, and its reads refresh nothing.
            if !entry.exists() {
                due = entry.note(Note::Absent).map_or(0, Item::due);
            } else if entry.is_due_for_refresh(&binding) {
                let _ = self.load(key, &binding);
            }
        }
        self.unlock();
        Lent { due, bytes, value }
    }

    /// Deletes a copy.
    pub fn forget(&mut self, key: &[u8]) {
        self.with_entry(key, |mut entry| _ = entry.delete());
    }
}
