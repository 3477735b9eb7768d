//! How a key, its deadline and its value lie in a cell.
//!
//! ```text
//! | header: 4 | deadline: 0 or 8 | key | value |
//! header, from the lowest bit: key length 12, value length 12, has deadline 1, is boxed 1, spare 6
//! ```
//!
//! A boxed item's value is the pointer of a `Box<Boxed>` that the item owns. An item is boxed when
//! it would not fit in a cell; a key that is too long moves into the box as well.

use std::slice;

use super::arena::{MAX_CELL_BYTES, cell_size};
use crate::clock::Deadline;
use crate::value::{NewValue, Object, Value};

const HEADER_BYTES: usize = 4;
const DEADLINE_BYTES: usize = 8;
const MAX_INLINE_KEY_BYTES: usize = 1024;
/// What a key costs in its table, on average.
const TABLE_ENTRY_BYTES: usize = 7;

#[derive(Clone, Copy)]
struct Header(u32);

impl Header {
    const HAS_DEADLINE: u32 = 1 << 24;
    const IS_BOXED: u32 = 1 << 25;

    #[inline]
    fn key_start(self) -> usize {
        HEADER_BYTES + if self.0 & Self::HAS_DEADLINE != 0 { DEADLINE_BYTES } else { 0 }
    }

    #[inline]
    fn value_start(self) -> usize {
        self.key_start() + (self.0 & 0xfff) as usize
    }

    #[inline]
    fn len(self) -> usize {
        self.value_start() + (self.0 >> 12 & 0xfff) as usize
    }

    #[inline]
    fn is_boxed(self) -> bool {
        self.0 & Self::IS_BOXED != 0
    }
}

struct Boxed {
    long_key: Option<Box<[u8]>>,
    object: Object,
}

/// An item that is about to be written.
pub struct NewItem<'a> {
    header: Header,
    deadline: Deadline,
    key: &'a [u8],
    value: Result<&'a [u8], Box<Boxed>>,
}

impl<'a> NewItem<'a> {
    #[inline]
    pub fn new(key: &'a [u8], value: NewValue<'a>, deadline: Option<Deadline>) -> Self {
        let (key, value) = match value {
            NewValue::String(bytes) if Self::fits(key, bytes.len()) => (key, Ok(bytes)),
            _ => Self::boxed(key, value),
        };
        let (value_len, boxed) =
            value.as_ref().map_or((size_of::<usize>(), Header::IS_BOXED), |bytes| (bytes.len(), 0));
        let has_deadline = if deadline.is_some() { Header::HAS_DEADLINE } else { 0 };
        let header = Header(key.len() as u32 | (value_len as u32) << 12 | has_deadline | boxed);
        Self { header, deadline: deadline.unwrap_or_default(), key, value }
    }

    /// Whether a value of this length stays in its cell, with or without a deadline.
    #[inline]
    pub fn fits(key: &[u8], value_len: usize) -> bool {
        key.len() <= MAX_INLINE_KEY_BYTES
            && HEADER_BYTES + DEADLINE_BYTES + key.len() + value_len <= MAX_CELL_BYTES
    }

    fn boxed(key: &'a [u8], value: NewValue<'a>) -> (&'a [u8], Result<&'a [u8], Box<Boxed>>) {
        let (key, long_key) =
            if key.len() <= MAX_INLINE_KEY_BYTES { (key, None) } else { (&[][..], Some(key.into())) };
        (key, Err(Box::new(Boxed { long_key, object: value.into_object() })))
    }

    #[inline]
    pub(super) fn cell_size(&self) -> usize {
        cell_size(self.header.len())
    }

    /// # Safety
    /// `cell` is aligned to 4 and has `self.cell_size()` bytes that nothing else refers to.
    #[inline]
    pub(super) unsafe fn write(self, cell: *mut u8) {
        // SAFETY: the header's offsets, made from these very lengths, lie within `header.len()`.
        unsafe {
            cell.cast::<u32>().write(self.header.0);
            if self.header.0 & Header::HAS_DEADLINE != 0 {
                cell.add(HEADER_BYTES).cast::<Deadline>().write_unaligned(self.deadline);
            }
            cell.add(self.header.key_start()).copy_from_nonoverlapping(self.key.as_ptr(), self.key.len());
            let value = cell.add(self.header.value_start());
            match self.value {
                Ok(bytes) => value.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
                Err(boxed) => value.cast::<*mut Boxed>().write_unaligned(Box::into_raw(boxed)),
            }
        }
    }
}

/// A stored item, borrowed from its table.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    header: Header,
    cell: *const u8,
    borrow: std::marker::PhantomData<&'a Boxed>,
}

impl<'a> Item<'a> {
    /// # Safety
    /// [`NewItem::write`] filled `cell`, and neither it nor its box changes during `'a`.
    #[inline]
    pub(super) unsafe fn at(cell: *const u8) -> Self {
        // SAFETY: the header was written, and cells are aligned to 4.
        Self { header: Header(unsafe { cell.cast::<u32>().read() }), cell, borrow: std::marker::PhantomData }
    }

    #[inline]
    pub fn key(self) -> &'a [u8] {
        let long_key = self.boxed().filter(|_| self.header.key_start() == self.header.value_start());
        match long_key.and_then(|boxed| boxed.long_key.as_deref()) {
            Some(key) => key,
            None => self.bytes(self.header.key_start(), self.header.value_start()),
        }
    }

    #[inline]
    pub fn deadline(self) -> Option<Deadline> {
        let bytes = self.bytes(HEADER_BYTES, self.header.key_start());
        Some(Deadline::from_ne_bytes(bytes.try_into().ok()?))
    }

    #[inline]
    pub fn value(self) -> Value<'a> {
        match self.boxed() {
            Some(boxed) => Value::Object(&boxed.object),
            None => Value::String(self.bytes(self.header.value_start(), self.header.len())),
        }
    }

    /// The memory that the item accounts for.
    #[inline]
    pub fn footprint(self) -> usize {
        let boxed = self.boxed().map_or(0, |boxed| {
            size_of::<Boxed>() + boxed.long_key.as_ref().map_or(0, |key| key.len()) + boxed.object.footprint()
        });
        TABLE_ENTRY_BYTES + self.cell_size() + boxed
    }

    #[inline]
    pub(super) fn cell_size(self) -> usize {
        cell_size(self.header.len())
    }

    /// # Safety
    /// The caller has the cell to itself during `'a`.
    pub(super) unsafe fn object_mut(self) -> Option<&'a mut Object> {
        // SAFETY: the item owns the box, and the caller the item.
        self.box_pointer().map(|boxed| unsafe { &mut (*boxed).object })
    }

    /// # Safety
    /// The caller has the cell to itself, and frees or overwrites it without reading it again.
    #[inline]
    pub(super) unsafe fn drop_box(self) {
        // SAFETY: the pointer came from `Box::into_raw`, and this is its last use.
        drop(self.box_pointer().map(|boxed| unsafe { Box::from_raw(boxed) }));
    }

    /// Returns false, and does nothing, if the item has no room for a deadline.
    ///
    /// # Safety
    /// The caller has the cell to itself.
    pub(super) unsafe fn replace_deadline(self, deadline: Deadline) -> bool {
        let has_room = self.header.0 & Header::HAS_DEADLINE != 0;
        if has_room {
            // SAFETY: the deadline's bytes follow the header.
            unsafe { self.cell.add(HEADER_BYTES).cast::<Deadline>().cast_mut().write_unaligned(deadline) };
        }
        has_room
    }

    #[inline]
    fn bytes(self, start: usize, end: usize) -> &'a [u8] {
        // SAFETY: callers pass the header's own offsets, and `at` vouches for the bytes below `header.len()`.
        unsafe { slice::from_raw_parts(self.cell.add(start), end - start) }
    }

    #[inline]
    fn box_pointer(self) -> Option<*mut Boxed> {
        // SAFETY: a boxed item's value is a pointer.
        let read =
            || unsafe { self.cell.add(self.header.value_start()).cast::<*mut Boxed>().read_unaligned() };
        self.header.is_boxed().then(read)
    }

    #[inline]
    fn boxed(self) -> Option<&'a Boxed> {
        // SAFETY: the item owns the box, which `at` says does not change during `'a`.
        self.box_pointer().map(|boxed| unsafe { &*boxed })
    }
}
