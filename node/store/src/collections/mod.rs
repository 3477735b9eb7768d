//! Hashes, sets, sorted sets, lists and streams.
//!
//! A small collection is a [`pack`] in its key's cell. A large one is built from a [`dict`], a
//! [`tree`] or both, whose parts are copied only when a shared one is written. Commands see either
//! form through a [`View`] or an [`Edit`], and their outcome never depends on the form.

mod builder;
pub mod dict;
mod hash;
mod list;
mod members;
pub mod pack;
pub mod score;
mod sequence;
mod set;
mod sorted_set;
pub mod stream;
pub mod tree;

pub use builder::Builder;
pub use hash::Hash;
pub use list::{End, List};
pub use members::{Detail, Member, Members};
pub use pack::Pack;
use seawall_wire::error::CommandError;
pub use sequence::Sequence;
pub use set::Set;
pub use sorted_set::{Scored, SortedSet};

use crate::key::KeyHasher;
use crate::log::Malformed;
use crate::memory::{MAX_PACK_BYTES, NewItem};
use crate::value::{Object, Type, Value};

/// About how much of a large value travels in one piece.
pub const PIECE_BYTES: usize = 32 << 10;

/// Removing more elements than this at once leaves a [`Chore`].
const MAX_REMOVED_AT_ONCE: usize = 2048;

/// A value that can be sent in pieces.
pub trait Pieces {
    /// Appends the piece at `cursor`, which starts at 0, and returns the next cursor.
    fn write_piece(&self, cursor: u64, out: &mut Vec<u8>) -> Option<u64>;
    /// Takes the next piece.
    fn absorb(&mut self, piece: &[u8]) -> Result<(), Malformed>;
}

/// The large form of a type that also has a packed one.
pub trait Collection: Clone + Send + 'static {
    const TYPE: Type;
    /// Beyond this many elements, searching a pack is slower than the large form.
    const MAX_PACKED_ELEMENTS: usize;

    fn from_pack(pack: Pack<'_>, hasher: KeyHasher) -> Self;
    fn is_empty(&self) -> bool;
    fn of(object: &Object) -> Option<&Self>;
    fn of_mut(object: &mut Object) -> Option<&mut Self>;
    fn into_object(self) -> Object;
}

/// Declares how a [`Collection`] lies in an [`Object`].
macro_rules! stored_as {
    ($variant:ident) => {
        const TYPE: $crate::value::Type = $crate::value::Type::$variant;

        #[inline]
        fn of(object: &$crate::value::Object) -> Option<&Self> {
            if let $crate::value::Object::$variant(large) = object { Some(large) } else { None }
        }

        #[inline]
        fn of_mut(object: &mut $crate::value::Object) -> Option<&mut Self> {
            if let $crate::value::Object::$variant(large) = object { Some(large) } else { None }
        }

        fn into_object(self) -> $crate::value::Object {
            $crate::value::Object::$variant(self)
        }
    };
}
use stored_as;

/// A collection to read. An absent key is an empty one.
#[derive(Debug)]
pub enum View<'a, C> {
    Packed(Pack<'a>),
    Large(&'a C),
}

impl<C> Clone for View<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for View<'_, C> {}

impl<'a, C: Collection> View<'a, C> {
    pub const EMPTY: Self = Self::Packed(Pack(&[]));

    #[inline]
    pub fn of(value: Option<Value<'a>>) -> Result<Self, CommandError> {
        value.map_or(Ok(Self::EMPTY), Value::view)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        match self {
            Self::Packed(pack) => pack.0.is_empty(),
            Self::Large(large) => large.is_empty(),
        }
    }
}

/// A collection to change. It outgrows its pack by itself.
pub struct Edit<'a, C> {
    form: Form<'a, C>,
    hasher: &'a KeyHasher,
    salt: u64,
    is_changed: bool,
    /// Only a pack that is longer than this can have too many elements.
    sound_len: usize,
    pub chores: Vec<Chore>,
}

/// What a large removal leaves to be done in steps.
pub enum Chore {
    Free(Object),
    /// See [`SortedSet::prune`].
    Prune,
}

enum Form<'a, C> {
    Packed(&'a mut Vec<u8>),
    Grown(C),
    Stored(&'a mut C),
}

enum Parts<'a, C> {
    Packed(&'a mut Vec<u8>),
    Large(&'a mut C),
}

impl<'a, C: Collection> Edit<'a, C> {
    /// `salt` must be new each time. It gives the large form an order of its own.
    #[inline]
    pub fn packed(pack: &'a mut Vec<u8>, hasher: &'a KeyHasher, salt: u64) -> Self {
        Self {
            sound_len: pack.len().max(C::MAX_PACKED_ELEMENTS),
            form: Form::Packed(pack),
            hasher,
            salt,
            is_changed: false,
            chores: Vec::new(),
        }
    }

    #[inline]
    pub fn stored(large: &'a mut C, hasher: &'a KeyHasher, salt: u64) -> Self {
        Self { sound_len: 0, form: Form::Stored(large), hasher, salt, is_changed: false, chores: Vec::new() }
    }

    #[inline]
    pub fn view(&self) -> View<'_, C> {
        match &self.form {
            Form::Packed(pack) => View::Packed(Pack(pack)),
            Form::Grown(large) => View::Large(large),
            Form::Stored(large) => View::Large(large),
        }
    }

    #[inline]
    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    /// Ends the edit. Returns the large form if the value no longer fits in its pack under `key`.
    #[inline]
    pub fn into_grown(mut self, key: &[u8]) -> Option<Object> {
        if let Form::Packed(pack) = &self.form
            && (!NewItem::fits_packed(key, pack.len())
                || pack.len() > self.sound_len && Pack(pack).count() > C::MAX_PACKED_ELEMENTS)
        {
            self.large();
        }
        if let Form::Grown(large) = self.form { Some(large.into_object()) } else { None }
    }

    /// The form in which to add up to `growth` bytes.
    #[inline]
    fn parts(&mut self, growth: usize) -> Parts<'_, C> {
        if matches!(&self.form, Form::Packed(pack) if pack.len() + growth > MAX_PACK_BYTES) {
            self.large();
        }
        match &mut self.form {
            Form::Packed(pack) => Parts::Packed(pack),
            Form::Grown(large) => Parts::Large(large),
            Form::Stored(large) => Parts::Large(large),
        }
    }

    fn large(&mut self) -> &mut C {
        if let Form::Packed(pack) = &self.form {
            self.form = Form::Grown(C::from_pack(Pack(pack), self.hasher.derive(self.salt)));
        }
        match &mut self.form {
            Form::Packed(_) => unreachable!("it has just grown"),
            Form::Grown(large) => large,
            Form::Stored(large) => large,
        }
    }

    #[inline]
    fn note(&mut self, is_changed: bool) -> bool {
        self.is_changed |= is_changed;
        is_changed
    }
}
