//! A collection that is being computed, and belongs to no key yet.

use super::{Collection, Edit, Form, Members, Pack, View};
use crate::db::Db;
use crate::key::KeyHasher;
use crate::litter::Litter;
use crate::owned::Owned;
use crate::value::NewValue;

/// If it is dropped unfinished, it is freed in steps.
pub struct Builder<'s, C: Collection> {
    pack: Vec<u8>,
    large: Option<C>,
    hasher: &'s KeyHasher,
    salt: u64,
    litter: &'s Litter,
}

impl<'s, C: Collection> Builder<'s, C> {
    pub fn new(db: &mut Db<'s>) -> Self {
        let store = db.context.store;
        Self::with(&store.hasher, db.random().u64(..), &store.litter)
    }

    pub fn with(hasher: &'s KeyHasher, salt: u64, litter: &'s Litter) -> Self {
        Self { pack: Vec::new(), large: None, hasher, salt, litter }
    }

    #[inline]
    pub fn edit(&mut self, fill: impl FnOnce(&mut Edit<'_, C>)) {
        let mut edit = match &mut self.large {
            Some(large) => Edit::stored(large, self.hasher, self.salt),
            None => Edit::packed(&mut self.pack, self.hasher, self.salt),
        };
        fill(&mut edit);
        if let Form::Grown(large) = edit.form {
            self.large = Some(large);
        }
    }

    pub fn view(&self) -> View<'_, C> {
        self.large.as_ref().map_or(View::Packed(Pack(&self.pack)), View::Large)
    }

    /// What to store under `key`, unless it is empty.
    pub fn take(&mut self, key: &[u8]) -> Option<NewValue<'_>> {
        if self.view().is_empty() {
            return None;
        }
        let large = self.large.take().map(C::into_object);
        let large = large.or_else(|| {
            Edit::<C> { sound_len: 0, ..Edit::packed(&mut self.pack, self.hasher, self.salt) }.into_grown(key)
        });
        Some(large.map_or(NewValue::Packed(C::TYPE, &self.pack), NewValue::Object))
    }

    /// The same, for any key.
    pub fn finish(mut self) -> Option<Owned> {
        if let NewValue::Object(large) = self.take(&[])? {
            return Some(Owned::Object(large));
        }
        Some(Owned::Packed(C::TYPE, std::mem::take(&mut self.pack)))
    }
}

impl<C: Members> Builder<'_, C> {
    /// Like [`Builder::edit`]. Returns how many other members had to be moved.
    #[inline]
    pub fn add(&mut self, fill: impl FnOnce(&mut Edit<'_, C>)) -> usize {
        let moved = |this: &Self| this.large.as_ref().map_or(0, |large| large.dict().moved());
        let before = moved(self);
        self.edit(fill);
        moved(self) - before
    }
}

impl<C: Collection> Drop for Builder<'_, C> {
    fn drop(&mut self) {
        if let Some(large) = self.large.take() {
            self.litter.discard(large.into_object());
        }
    }
}
