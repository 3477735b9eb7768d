//! One slot's items: a table and the arena that its cells come from.
//!
//! Contract: every cell in the table came from `self.arena` and holds a written item, and cells
//! never leave this module. Borrowing the table therefore borrows the items: `&self` reads them
//! and `&mut self` changes them.

use std::sync::Arc;

use super::arena::{Arena, Cell, Closed};
use super::item::{Item, NewItem};
use super::prefetch;
use crate::clock::Deadline;
use crate::collections::pack::same;
use crate::key::{KeyHasher, KeyMark};
use crate::table::{Entries, Place, Remains, Spot, Table, position};
use crate::usage::Usage;
use crate::value::{NewValue, Object, Value};

pub struct Items {
    table: Table<Cell>,
    arena: Arc<Arena>,
}

/// Lets a table look at the cells of the arena that it is bound to.
struct Cells<'a>(&'a Arena, &'a KeyHasher);

impl Cells<'_> {
    #[inline]
    fn item<'a>(&self, cell: &'a Cell) -> Item<'a> {
        // SAFETY: only tables of this module see a `Cells`, each with its own arena.
        unsafe { Item::at(self.0.address(cell)) }
    }
}

impl Entries<Cell> for Cells<'_> {
    #[inline]
    fn hash(&self, cell: &Cell) -> u64 {
        self.1.hash(self.item(cell).key())
    }

    #[inline]
    fn prefetch(&self, cell: &Cell) {
        // Its key may reach into the next line.
        let start = self.0.address(cell);
        [0, 28].into_iter().for_each(|offset| prefetch::read(start.wrapping_add(offset)));
    }

    #[inline]
    fn due(&self, cell: &Cell) -> Deadline {
        self.item(cell).due()
    }
}

impl Items {
    pub fn new(arena: Arc<Arena>) -> Self {
        Self { table: Table::default(), arena }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline]
    pub fn prefetch_bucket(&self, hash: u64) {
        self.table.segment_at(position(hash)).1.prefetch_bucket(hash);
    }

    /// Starts loading up to `bytes` of the item that probably has this hash, looking `distance` buckets
    /// past its home. Returns whether to look one further.
    #[inline(always)]
    pub fn prefetch_item(&self, hash: u64, distance: usize, bytes: usize, load: impl Fn(*const u8)) -> bool {
        let found = self.table.segment_at(position(hash)).1.peek(hash, distance);
        if let Ok(cell) = found {
            let (start, size) = self.arena.extent(cell);
            // The count of loads depends on the size alone, which makes it predictable.
            let (last, mut offset) = (size.min(bytes).saturating_sub(1), 0);
            while offset < last {
                load(start.wrapping_add(offset));
                offset += 64;
            }
            load(start.wrapping_add(last));
        }
        found.is_err_and(|has_overflowed| has_overflowed)
    }

    /// The item that probably has this hash.
    #[inline]
    pub fn guess(&self, hash: u64) -> Option<Item<'_>> {
        self.table.segment_at(position(hash)).1.peek(hash, 0).ok().map(|cell| self.item(cell))
    }

    #[inline]
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<Place> {
        self.table.find(hash, |cell| self.item(cell).key() == key)
    }

    /// Finds an item to read. `read` gives its new usage, or `None` to treat it as absent.
    #[inline(always)]
    pub fn read(
        &mut self,
        hash: u64,
        key: &[u8],
        read: impl FnOnce(Item<'_>) -> Option<Usage>,
    ) -> Option<Item<'_>> {
        let (_, item) = self.table.find_map(
            hash,
            #[inline(always)]
            |cell| self.item_with_key(cell, key),
        )?;
        let usage = read(item)?;
        if usage != item.usage() {
            // SAFETY: `&mut self` has every item to itself, and `read` cannot keep one.
            unsafe { item.set_usage(usage) };
        }
        Some(item)
    }

    /// Like [`Items::find`], with when the item is next due.
    #[inline(always)]
    pub fn find_with_due(&self, hash: u64, key: &[u8]) -> Option<(Place, Deadline)> {
        self.table.find_map(
            hash,
            #[inline(always)]
            |cell| self.item_with_key(cell, key).map(Item::due),
        )
    }

    #[inline(always)]
    fn item_with_key<'a>(&'a self, cell: &'a Cell, key: &[u8]) -> Option<Item<'a>> {
        let item = self.item(cell);
        same(item.key(), key).then_some(item)
    }

    #[inline(always)]
    pub fn get(&self, place: Place) -> Item<'_> {
        self.item(self.table.get(place))
    }

    #[inline]
    pub fn object_mut(&mut self, place: Place) -> Option<&mut Object> {
        // SAFETY: `&mut self` has every item to itself for as long as the result lives.
        unsafe { self.get(place).object_mut() }
    }

    /// The bytes of a value that lies in its cell.
    #[inline]
    pub fn bytes_mut(&mut self, place: Place) -> Option<&mut [u8]> {
        // SAFETY: `&mut self` has every item to itself for as long as the result lives.
        unsafe { self.get(place).bytes_mut() }
    }

    /// Leaves the item's cache line clean if nothing changes.
    #[inline]
    pub fn update_usage(&mut self, place: Place, change: impl FnOnce(Usage) -> Usage) {
        let item = self.get(place);
        let usage = change(item.usage());
        if usage != item.usage() {
            // SAFETY: `&mut self` has every item to itself.
            unsafe { item.set_usage(usage) };
        }
    }

    /// Gives new usages to the items of some buckets from `spot` on, within one segment, and returns
    /// where to go on. It may pass over the buckets in which nothing has a deadline.
    pub fn update_usages(
        &mut self,
        spot: Spot,
        buckets: usize,
        only_with_deadlines: bool,
        mut change: impl FnMut(Item<'_>) -> Usage,
    ) -> Option<Spot> {
        let (cells, next) = self.table.stretch(spot, buckets, only_with_deadlines);
        cells.clone().for_each(|cell| prefetch::write(self.arena.address(cell)));
        for item in cells.map(|cell| self.item(cell)) {
            let usage = change(item);
            if usage != item.usage() {
                // SAFETY: `&mut self` has every item to itself, and `change` cannot keep one.
                unsafe { item.set_usage(usage) };
            }
        }
        next
    }

    /// Moves one segment's items out of closed pages, and returns the next segment's number, if any.
    /// Adds to `work`, which counts buckets looked at.
    pub fn relocate(&mut self, segment: usize, closed: &Closed, work: &mut usize) -> Option<usize> {
        let (segments, arena) = (self.table.segments_mut(), &*self.arena);
        let next = Some(segment + 1).filter(|&next| next < segments.len());
        let buckets = &mut segments.get_mut(segment)?.buckets;
        *work += 1 + buckets.len();
        let cells = buckets.iter_mut().flat_map(|bucket| bucket.entries.iter_mut().flatten());
        let moving: Vec<_> = cells.filter(|cell| closed.holds(cell)).collect();
        moving.iter().for_each(|cell| prefetch::write(arena.address(cell)));
        for cell in moving {
            // SAFETY: by the contract. The new cell is of the same size, and takes over the item's box.
            unsafe {
                let size = Item::at(arena.address(cell)).cell_size();
                let new = arena.allocate(size);
                arena.address(&new).copy_from_nonoverlapping(arena.address(cell), size);
                arena.free(std::mem::replace(cell, new));
                *work += 4 + size / 128;
            }
        }
        next
    }

    /// The item whose key has this hash, apart from the bits that a [`KeyMark`] leaves out.
    pub fn find_marked(&self, mark: KeyMark, hasher: &KeyHasher) -> Option<Item<'_>> {
        let is_marked = |cell: &Cell| KeyMark::new(mark.slot(), hasher.hash(self.item(cell).key())) == mark;
        self.table.find(mark.hash(), is_marked).map(|place| self.get(place))
    }

    #[inline]
    pub fn note_due(&mut self, place: Place, due: Deadline) -> bool {
        self.table.note_due(place, due)
    }

    /// One step of [`Table::sweep`].
    pub fn sweep(
        &mut self,
        from: usize,
        horizon: Deadline,
        earliest: &mut Deadline,
        hasher: &KeyHasher,
        mut visit: impl FnMut(Item<'_>) -> bool,
    ) -> Option<usize> {
        let cells = Cells(&self.arena, hasher);
        self.table.sweep(from, horizon, earliest, &cells, |cell| visit(cells.item(cell)))
    }

    /// `None` if there are no items.
    pub fn pick(&self, random: &mut fastrand::Rng) -> Option<Item<'_>> {
        let (segments, first) = (self.table.segments(), self.table.segment_at(random.u32(..)).0);
        let mut from_there = segments[first..].iter().chain(segments);
        from_there.find_map(|segment| segment.pick(random)).map(|cell| self.item(cell))
    }

    /// Adds an item whose key is not there.
    pub fn insert(&mut self, hash: u64, item: NewItem<'_>, hasher: &KeyHasher) -> Place {
        let cell = store(&self.arena, item);
        self.table.insert(hash, cell, &Cells(&self.arena, hasher))
    }

    /// Like [`Items::replace`], but only if that changes nothing that the item counts for.
    #[inline(always)]
    pub fn replace_alike<'a>(&mut self, place: Place, item: NewItem<'a>) -> Result<(), NewItem<'a>> {
        let address = self.arena.address(self.table.get(place));
        // SAFETY: by the contract, and `item` cannot borrow from `self`. Alike items have cells of
        // one size, and no box.
        unsafe {
            if !item.is_like(Item::at(address)) {
                return Err(item);
            }
            item.write(address);
        }
        Ok(())
    }

    /// Overwrites the item at `place` with one of the same key.
    #[inline]
    pub fn replace(&mut self, place: Place, item: NewItem<'_>) {
        let cell = self.table.get_mut(place);
        let address = self.arena.address(cell);
        // SAFETY: by the contract, and `item` cannot borrow from `self`. The old item is not read
        // after its box is dropped, and a cell is reused only for an item of its own size.
        unsafe {
            let old = Item::at(address);
            if old.cell_size() != item.cell_size() {
                return release(&self.arena, std::mem::replace(cell, store(&self.arena, item)));
            }
            old.drop_box();
            item.write(address);
        }
    }

    pub fn set_deadline(&mut self, place: Place, deadline: Option<Deadline>) {
        let cell = self.table.get_mut(place);
        // SAFETY: by the contract. The old cell is read only until the new one is written, and its
        // box is dropped once.
        unsafe {
            let old = Item::at(self.arena.address(cell));
            if deadline.is_some_and(|deadline| old.replace_deadline(deadline)) {
                return;
            }
            let value = match old.value() {
                Value::String(bytes) => NewValue::String(bytes),
                Value::Packed(kind, bytes) => NewValue::Packed(kind, bytes),
                Value::Object(_) => NewValue::Object(std::mem::take(old.object_mut().expect("it is boxed"))),
            };
            let moved = store(&self.arena, NewItem::new(old.key(), value, deadline, old.usage()));
            release(&self.arena, std::mem::replace(cell, moved));
        }
    }

    pub fn remove(&mut self, hash: u64, place: Place, hasher: &KeyHasher) {
        let cell = self.table.remove(hash, place, &Cells(&self.arena, hasher));
        // SAFETY: it has just left the table.
        unsafe { release(&self.arena, cell) }
    }

    /// One step of [`Table::scan`].
    pub fn scan<'a>(
        &'a self,
        cursor: u32,
        wanted: usize,
        hasher: &KeyHasher,
        mut visit: impl FnMut(Item<'a>),
    ) -> Option<u32> {
        self.table.scan(cursor, wanted, &Cells(&self.arena, hasher), |cell| visit(self.item(cell)))
    }

    /// Removes every item at once, and leaves freeing them for later.
    pub fn take_all(&mut self) -> Dropped {
        Dropped { remains: std::mem::take(&mut self.table).into_remains(), arena: Arc::clone(&self.arena) }
    }

    #[inline]
    fn item<'a>(&'a self, cell: &'a Cell) -> Item<'a> {
        // SAFETY: by the contract; callers pass cells of `self.table`.
        unsafe { Item::at(self.arena.address(cell)) }
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        if self.len() > 0 {
            drop(self.take_all());
        }
    }
}

/// Items that nobody can reach any more, under the same contract.
pub struct Dropped {
    remains: Remains<Cell>,
    arena: Arc<Arena>,
}

impl Dropped {
    /// Frees up to a few hundred items, and returns how many; `None` when none are left.
    /// Each is shown to `note`, and then its boxed value goes to `discard`.
    pub fn free_some(
        &mut self,
        mut note: impl FnMut(Item<'_>),
        mut discard: impl FnMut(Object),
    ) -> Option<usize> {
        let cells = self.remains.next_segment(|cell| prefetch::write(self.arena.address(cell)))?;
        // SAFETY: each has just left the table, and is looked at before it is released.
        let free = |cell| unsafe {
            let item = Item::at(self.arena.address(&cell));
            note(item);
            item.object_mut().into_iter().for_each(|object| discard(std::mem::take(object)));
            release(&self.arena, cell);
        };
        Some(cells.map(free).count())
    }
}

impl Drop for Dropped {
    fn drop(&mut self) {
        while self.free_some(|_| {}, drop).is_some() {}
    }
}

#[inline]
fn store(arena: &Arena, item: NewItem<'_>) -> Cell {
    let cell = arena.allocate(item.cell_size());
    // SAFETY: the cell is new, and of the item's size.
    unsafe { item.write(arena.address(&cell)) };
    cell
}

/// # Safety
/// `cell` came from `arena` and holds a written item that nothing borrows.
unsafe fn release(arena: &Arena, cell: Cell) {
    // SAFETY: the caller's promise; the cell is freed right after its box is dropped.
    unsafe {
        Item::at(arena.address(&cell)).drop_box();
        arena.free(cell);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::value::Type;

    type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<Deadline>)>;

    fn contents(items: &Items, hasher: &KeyHasher) -> Model {
        let (mut found, mut cursor) = (Model::new(), Some(0));
        while let Some(at) = cursor {
            cursor = items.scan(at, 50, hasher, |item| {
                let value = match item.value() {
                    Value::Packed(kind, bytes) if kind == Type::PACKED[bytes.len() % 4] => bytes.to_vec(),
                    other => other.string().unwrap().to_bytes().into_owned(),
                };
                assert!(found.insert(item.key().to_vec(), (value, item.deadline())).is_none());
            });
        }
        found
    }

    proptest! {
        #![proptest_config(crate::seeded(24))]
        #[test]
        fn two_slots_sharing_an_arena_behave_like_two_maps(
            steps in prop::collection::vec(
                (0..1000u32, 0..2usize, 0..900usize, prop_oneof![0..40usize, 1000..1010usize, 1990..2100usize, 7900..8200usize], any::<Option<i64>>()),
                0..6000,
            )
        ) {
            let pool = Arc::<crate::memory::Pool>::default();
            let (arena, hasher) = (Arc::new(Arena::new(pool.clone())), KeyHasher::new([5; 4]));
            let mut slots = [(); 2].map(|()| (Items::new(arena.clone()), Model::new()));
            for (mark, (action, slot, number, len, deadline)) in steps.into_iter().enumerate() {
                let (items, model) = &mut slots[slot];
                let key = number.to_string().repeat([0, 1, 1, 1, 1, 5, 85, 86][number % 8]).into_bytes();
                let (hash, value) = (hasher.hash(&key), vec![mark as u8; len]);
                let place = items.find(hash, &key);
                prop_assert_eq!(place.is_some(), model.contains_key(&key));
                let is_packed = action % 2 == 0 && NewItem::fits_packed(&key, len);
                let new = if is_packed { NewValue::Packed(Type::PACKED[len % 4], &value) } else { NewValue::String(&value) };
                let item = NewItem::new(&key, new, deadline, Usage(mark as u8));
                if let Some(place) = place {
                    items.update_usage(place, |_| Usage(action as u8));
                    prop_assert_eq!(items.get(place).usage(), Usage(action as u8));
                    if let Some(bytes) = items.bytes_mut(place) {
                        bytes.fill(action as u8);
                        model.get_mut(&key).unwrap().0.fill(action as u8);
                    }
                }
                match (action, place) {
                    (1..20, _) => {
                        let closed = arena.close_sparsest();
                        let mut next = Some(0);
                        while let Some(segment) = next {
                            next = items.relocate(segment, &closed, &mut 0);
                        }
                        (arena.reopen(closed), _ = pool.return_some())
                    }
                    (0, _) => (drop(items.take_all()), model.clear()),
                    (..300, Some(place)) => (items.remove(hash, place, &hasher), drop(model.remove(&key))),
                    (..600, Some(place)) => (items.set_deadline(place, deadline), model.get_mut(&key).unwrap().1 = deadline),
                    (_, Some(place)) => (items.replace(place, item), drop(model.insert(key, (value, deadline)))),
                    (_, None) => (_ = items.insert(hash, item, &hasher), drop(model.insert(key, (value, deadline)))),
                };
            }
            for (items, model) in &slots {
                prop_assert!(items.len() == model.len() && contents(items, &hasher) == *model);
            }
        }
    }

    #[test]
    fn pages_that_one_size_gave_up_serve_another() {
        let (arena, hasher) = (Arc::new(Arena::new(Arc::default())), KeyHasher::new([5; 4]));
        let mut items = Items::new(arena.clone());
        let mut pages_used = |value: &[u8]| {
            let addresses = (0..(8 << 20) / value.len()).map(|number| {
                let key = number.to_le_bytes();
                let place = items.insert(
                    hasher.hash(&key),
                    NewItem::new(&key, NewValue::String(value), None, Usage::default()),
                    &hasher,
                );
                arena.address(items.table.get(place)) as usize >> 15
            });
            let pages: std::collections::BTreeSet<_> = addresses.collect();
            items.take_all();
            pages
        };
        let (first, second) = (pages_used(&[1; 100]), pages_used(&[2; 1000]));
        assert!(second.difference(&first).count() < second.len() / 4);
    }
}
