//! Pub/sub: who on this node listens to which channel, and the links that carry messages to other nodes.

mod outbox;
pub mod relay;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
pub use outbox::Outbox;
use parking_lot::RwLock;
use seawall_wire::glob;

use crate::roster::{Card, Push};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Pattern,
    Sharded,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Pattern, Self::Sharded];
}

#[derive(Debug)]
pub struct Message {
    pub is_sharded: bool,
    pub channel: Bytes,
    pub payload: Bytes,
}

impl Message {
    /// It copies, so that a message that waits keeps no larger buffer alive.
    pub fn new(is_sharded: bool, channel: &[u8], payload: &[u8]) -> Arc<Self> {
        let mut payload = Bytes::from([channel, payload].concat());
        Arc::new(Self { is_sharded, channel: payload.split_to(channel.len()), payload })
    }

    pub fn len(&self) -> usize {
        self.channel.len() + self.payload.len()
    }
}

/// Each channel or pattern with its subscribers, by their ids.
type Subscribers = BTreeMap<Bytes, BTreeMap<u64, Arc<Card>>>;

/// By kind.
#[derive(Default)]
pub struct Channels([RwLock<Subscribers>; 3]);

impl Channels {
    pub fn subscribe(&self, kind: Kind, name: Bytes, card: &Arc<Card>) {
        self.of(kind).write().entry(name).or_default().insert(card.id, card.clone());
    }

    /// Once it returns, nothing more is posted for this subscription.
    pub fn unsubscribe(&self, kind: Kind, name: &[u8], client: u64) {
        let mut channels = self.of(kind).write();
        if let Some(subscribers) = channels.get_mut(name) {
            subscribers.remove(&client);
            if subscribers.is_empty() {
                channels.remove(name);
            }
        }
    }

    /// Posts a message to this node's subscribers, and counts them.
    pub fn deliver(&self, message: &Arc<Message>) -> usize {
        let post = |subscribers: &BTreeMap<u64, Arc<Card>>, pattern: Option<&Bytes>| {
            subscribers
                .values()
                .filter(|card| card.post(Push::Message(message.clone(), pattern.cloned())))
                .count()
        };
        let kind = if message.is_sharded { Kind::Sharded } else { Kind::Plain };
        let mut count = self.of(kind).read().get(&message.channel).map_or(0, |named| post(named, None));
        if !message.is_sharded {
            for (pattern, subscribers) in &*self.of(Kind::Pattern).read() {
                if glob::matches(pattern, &message.channel) {
                    count += post(subscribers, Some(pattern));
                }
            }
        }
        count
    }

    /// Tells the subscribers of the sharded channels that `is_lost` picks to look at the map.
    pub fn warn_of_new_map(&self, is_lost: impl Fn(&[u8]) -> bool) {
        let channels = self.of(Kind::Sharded).read();
        let lost = channels.iter().filter(|(name, _)| is_lost(name));
        lost.flat_map(|(_, subscribers)| subscribers.values()).for_each(|card| _ = card.post(Push::NewMap));
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.of(kind).read().len()
    }

    pub fn names(&self, kind: Kind) -> Vec<Bytes> {
        self.of(kind).read().keys().cloned().collect()
    }

    pub fn subscribers(&self, kind: Kind, name: &[u8]) -> usize {
        self.of(kind).read().get(name).map_or(0, BTreeMap::len)
    }

    fn of(&self, kind: Kind) -> &RwLock<Subscribers> {
        &self.0[kind as usize]
    }
}
