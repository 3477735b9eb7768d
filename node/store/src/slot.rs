//! What one hash slot's lock guards.

use parking_lot::Mutex;

use crate::clock::Deadline;
use crate::memory::Items;

pub struct SlotData {
    pub items: Items,
    /// The stamp of the slot's latest effect.
    pub stamp: u64,
    /// No key of the slot has an earlier deadline.
    pub due: Deadline,
    pub keys_with_deadline: u32,
}

#[repr(align(64))]
pub struct SlotLock(pub Mutex<SlotData>);

const _: () =
    assert!(size_of::<SlotLock>() == 64, "one prefetch should bring the lock and the table's address");
