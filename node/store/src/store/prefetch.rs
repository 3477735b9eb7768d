//! Loads what a batch's keys will need into the processor's cache, so that their misses overlap.
//!
//! Each stage is a tight loop of its own. A prefetch holds up later instructions until its address is
//! translated, so spreading them among the commands makes each wait in full.

use smallvec::SmallVec;

use super::Store;
use crate::key::KeyRef;
use crate::memory::prefetch;
use crate::value::Value;

/// From there on the processor sees by itself what is being read.
const MAX_ITEM_BYTES: usize = 512;

impl Store {
    /// Loads the slots, the buckets and then the items of some keys, with up to `item_bytes` of each.
    #[inline]
    pub fn prefetch(&self, keys: &[KeyRef], item_bytes: usize, will_write: bool) {
        if keys.len() < 2 {
            return;
        }
        keys.iter().for_each(|key| prefetch::write(&self.slots[usize::from(key.likely_slot)]));
        // Waiting for a busy slot would cost more than its miss.
        for key in keys {
            self.try_lock(key.likely_slot).inspect(|slot| slot.items.prefetch_bucket(key.hash));
        }
        let bytes = item_bytes.min(MAX_ITEM_BYTES);
        if will_write {
            self.prefetch_items(keys, bytes, prefetch::write);
        } else {
            self.prefetch_items(keys, bytes, prefetch::read);
        }
    }

    /// The few keys that may have overflowed their home bucket get a second sweep.
    #[inline]
    fn prefetch_items(&self, keys: &[KeyRef], bytes: usize, load: impl Fn(*const u8) + Copy) {
        let mut further = SmallVec::<&KeyRef, 32>::new();
        for key in keys {
            if self
                .try_lock(key.likely_slot)
                .is_some_and(|slot| slot.items.prefetch_item(key.hash, 0, bytes, load))
            {
                further.push(key);
            }
        }
        for key in further {
            self.try_lock(key.likely_slot).map(|slot| slot.items.prefetch_item(key.hash, 1, bytes, load));
        }
    }

    /// Loads parts of large collections, for requests given as their key and one member. Returns whether
    /// there were any.
    pub fn prefetch_members<'a>(&self, requests: impl Iterator<Item = (KeyRef, &'a [u8])> + Clone) -> bool {
        for has_bucket in [false, true] {
            let mut requests = requests.clone().peekable();
            let mut has_found_any = false;
            while let Some(&(key, _)) = requests.peek() {
                let slot = self.try_lock(key.likely_slot);
                let dict = slot.as_ref().and_then(|slot| match slot.items.guess(key.hash)?.value() {
                    Value::Object(object) => object.dict(),
                    _ => None,
                });
                has_found_any |= dict.is_some();
                while let Some((_, member)) = requests.next_if(|(next, _)| next.hash == key.hash) {
                    dict.inspect(|dict| dict.prefetch(member, has_bucket));
                }
            }
            if !has_found_any {
                return false;
            }
        }
        true
    }
}
