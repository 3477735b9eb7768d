//! What the store tells an observer of all keys.

use seawall_wire::database::Database;

bitflags::bitflags! {
    /// The kinds of keyspace events.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Class: u16 {
        const GENERIC = 1;
        const STRING = 1 << 1;
        const LIST = 1 << 2;
        const SET = 1 << 3;
        const HASH = 1 << 4;
        const SORTED_SET = 1 << 5;
        const STREAM = 1 << 6;
        const EXPIRED = 1 << 7;
        const EVICTED = 1 << 8;
        const MISS = 1 << 9;
        const NEW = 1 << 10;
        /// Asks for [`Observer::on_change`].
        const CHANGED = 1 << 11;
    }
}

/// Called under the key's slot lock, so one key's calls come in order. It must not use the store.
pub trait Observer: Send + Sync {
    /// A keyspace event, by Redis's name. Only a primary has them.
    fn on_event(&self, class: Class, event: &str, database: Database, key: &[u8]);
    /// A key has changed, or with `None` a database or slot was flushed. `client` is 0 if no client did it.
    fn on_change(&self, key: Option<&[u8]>, client: u64);
}
