//! Those who hear of what happens to keys: subscribers to keyspace events, and tracking clients.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use seawall_store::Store;
use seawall_store::events::{Class, Observer};
use seawall_wire::database::Database;

use crate::pubsub::{Channels, Kind, Message};
use crate::tracking::Tracking;

/// The value of `notify-keyspace-events` is a [`Class`] and these bits.
const BY_KEY: i64 = 1 << 16;
const BY_EVENT: i64 = 1 << 17;
/// Accepted, as Redis's `A` includes it.
const MODULE: i64 = 1 << 18;

const fn bit(class: Class) -> i64 {
    class.bits() as i64
}

/// In the order in which Redis prints them.
const LETTERS: [(u8, i64); 14] = [
    (b'g', bit(Class::GENERIC)),
    (b'$', bit(Class::STRING)),
    (b'l', bit(Class::LIST)),
    (b's', bit(Class::SET)),
    (b'h', bit(Class::HASH)),
    (b'z', bit(Class::SORTED_SET)),
    (b'x', bit(Class::EXPIRED)),
    (b'e', bit(Class::EVICTED)),
    (b't', bit(Class::STREAM)),
    (b'd', MODULE),
    (b'n', bit(Class::NEW)),
    (b'K', BY_KEY),
    (b'E', BY_EVENT),
    (b'm', bit(Class::MISS)),
];
/// `A` stands for this many of the first letters.
const LETTERS_IN_ALL: usize = 10;

pub fn parse_events(text: &[u8]) -> Option<i64> {
    let bits = |wanted: u8| match wanted {
        b'A' => Some(LETTERS[..LETTERS_IN_ALL].iter().map(|(_, bit)| bit).sum()),
        _ => LETTERS.iter().find(|(letter, _)| *letter == wanted).map(|(_, bit)| *bit),
    };
    text.iter().try_fold(0, |events, &letter| Some(events | bits(letter)?))
}

pub fn show_events(events: i64) -> String {
    let has_all = LETTERS[..LETTERS_IN_ALL].iter().all(|(_, bit)| events & bit != 0);
    let named =
        LETTERS.iter().skip(if has_all { LETTERS_IN_ALL } else { 0 }).filter(|(_, bit)| events & bit != 0);
    has_all.then_some('A').into_iter().chain(named.map(|(letter, _)| char::from(*letter))).collect()
}

#[derive(Default)]
pub struct Audience {
    pub channels: Channels,
    pub tracking: Tracking,
    pub events: AtomicI64,
    /// Keeps an older set of classes from replacing a newer one.
    subscribing: Mutex<()>,
}

impl Audience {
    /// Asks the store for what is now wanted, so that what nobody wants costs nothing.
    pub fn subscribe_to(self: &Arc<Self>, store: &Store) {
        let (_turn, events) = (self.subscribing.lock(), self.events.load(Relaxed));
        let mut classes =
            Class::from_bits_truncate(if events & (BY_KEY | BY_EVENT) == 0 { 0 } else { events as u16 });
        classes.set(Class::CHANGED, self.tracking.clients() > 0);
        store.observe(self, classes);
    }
}

impl Observer for Audience {
    fn on_event(&self, _: Class, event: &str, database: Database, key: &[u8]) {
        if self.channels.count(Kind::Plain) + self.channels.count(Kind::Pattern) == 0 {
            return;
        }
        let (events, event) = (self.events.load(Relaxed), event.as_bytes());
        for (bit, family, name, payload) in
            [(BY_KEY, "keyspace", key, event), (BY_EVENT, "keyevent", event, key)]
        {
            if events & bit != 0 {
                let channel = [format!("__{family}@{database}__:").as_bytes(), name].concat();
                self.channels.deliver(&Message::new(false, &channel, payload));
            }
        }
    }

    fn on_change(&self, key: Option<&[u8]>, client: u64) {
        match key {
            Some(key) => self.tracking.broadcast(key, client),
            None => self.tracking.invalidate_all(),
        }
    }
}
