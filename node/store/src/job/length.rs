//! Whether a job needs steps.

use super::pace::STEP_WORK;
use crate::collections::{List, Pack, SortedSet, View};
use crate::value::{Object, Value};

/// The most work that is done under the sources' locks.
pub const MAX_WORK_AT_ONCE: usize = 2 * STEP_WORK;
/// So few stay in the caches, and take far less than their counted work.
const MAX_ELEMENTS_AT_ONCE: usize = 4096;
const BYTES_PER_ELEMENT: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Short,
    Long,
    /// It may end early, so it is tried at once first.
    Unknown,
}

impl Length {
    #[inline]
    pub fn of_work(work: usize) -> Self {
        if work <= MAX_WORK_AT_ONCE { Self::Short } else { Self::Long }
    }

    #[inline]
    pub fn of_elements(count: usize) -> Self {
        if count <= MAX_ELEMENTS_AT_ONCE { Self::Short } else { Self::Long }
    }

    #[inline]
    pub fn unless_it_ends_early(self, may_end_early: bool) -> Self {
        if self == Self::Long && may_end_early { Self::Unknown } else { self }
    }
}

/// How many elements a list, set or sorted set has. Long ones count as several.
#[inline]
pub fn elements_in(value: Option<Value<'_>>) -> usize {
    let object = match value {
        Some(Value::Object(object)) => object,
        Some(Value::Packed(_, pack)) => return Pack(pack).count(),
        _ => return 0,
    };
    let len = match object {
        Object::List(list) => View::<List>::Large(list).len(),
        Object::Set(set) => set.0.len(),
        Object::SortedSet(set) => View::<SortedSet>::Large(set).len(),
        _ => 0,
    };
    len.max(object.footprint() / BYTES_PER_ELEMENT)
}
