//! What one slot's lock guards.

use parking_lot::Mutex;

use crate::interests::Interests;
use crate::memory::Items;

pub struct SlotData {
    pub items: Items,
    /// The stamp of the slot's latest effect.
    pub stamp: u64,
    pub interests: Interests,
    pub keys_with_deadline: u32,
    /// When any of its keys was last used, in seconds on the shard's clock, or `u32::MAX` if unknown.
    pub used_at: u32,
}

impl SlotData {
    pub fn new(items: Items) -> Self {
        Self { items, stamp: 0, interests: Interests::default(), keys_with_deadline: 0, used_at: u32::MAX }
    }
}

#[repr(align(64))]
pub struct SlotLock(pub Mutex<SlotData>);

const _: () =
    assert!(size_of::<SlotLock>() == 64, "one prefetch should bring the lock and the table's address");
