//! A value that belongs to no key: a frozen copy, or a result on its way to one.

use crate::collections::Pack;
use crate::key::KeyHasher;
use crate::memory::NewItem;
use crate::value::{NewValue, Object, Type, Value};

pub enum Owned {
    String(Vec<u8>),
    Packed(Type, Vec<u8>),
    Object(Object),
}

impl Owned {
    /// A large value shares its memory with the copy until either changes.
    pub fn copy_of(value: Value<'_>) -> Self {
        match value {
            Value::String(bytes) => Self::String(bytes.to_vec()),
            Value::Packed(kind, pack) => Self::Packed(kind, pack.to_vec()),
            Value::Object(object) => Self::Object(object.clone()),
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::String(bytes) => Value::String(bytes),
            Self::Packed(kind, pack) => Value::Packed(*kind, pack),
            Self::Object(object) => Value::Object(object),
        }
    }

    /// What to store under `key`. `hasher` is for a pack that does not fit beside it.
    pub fn take(&mut self, key: &[u8], hasher: impl FnOnce() -> KeyHasher) -> NewValue<'_> {
        match self {
            Self::String(bytes) => NewValue::String(bytes),
            Self::Packed(kind, pack) => match NewItem::fits_packed(key, pack.len()) {
                true => NewValue::Packed(*kind, pack),
                false => NewValue::Object(Object::unpacked(*kind, Pack(pack), hasher())),
            },
            Self::Object(object) => NewValue::Object(std::mem::take(object)),
        }
    }
}
