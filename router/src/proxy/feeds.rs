//! A subscriber's own links to the shards, and what it is subscribed to on each.
//!
//! A channel is served by the shard that its name hashes to, where the router also publishes.
//! Patterns and keyspace channels are served by every shard. A link that ends is made again, and
//! told all of its names.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use seawall_wire::answers::ClusterMap;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Protocol, Reply};
use seawall_wire::slot::key_slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::ShardId;

use super::lane::{Dialect, Holder, Lane, Part};
use super::{ClientId, LaneId, Shards};

/// A quiet link is asked for a sign of life this often.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    Pattern,
    Sharded,
}

/// By kind.
pub type Names = [BTreeSet<Bytes>; 3];

impl Kind {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Pattern, Self::Sharded];

    pub fn verb(self, is_joining: bool) -> String {
        [["", "p", "s"][self as usize], if is_joining { "subscribe" } else { "unsubscribe" }].concat()
    }

    pub fn is_served_by(self, shard: ShardId, name: &[u8], map: Option<&ClusterMap>) -> bool {
        let is_keyspace = name.starts_with(b"__keyspace@") || name.starts_with(b"__keyevent@");
        self == Self::Pattern
            || self == Self::Plain && is_keyspace
            || map.and_then(|map| map.owner(key_slot(name))) == Some(shard)
    }
}

#[derive(Debug, Default)]
struct Feed {
    lane: Option<LaneId>,
    names: Names,
}

/// By shard.
#[derive(Debug, Default)]
pub struct Feeds(Vec<Feed>);

impl Feeds {
    pub fn lanes(&self) -> impl Iterator<Item = LaneId> {
        self.0.iter().filter_map(|feed| feed.lane)
    }

    /// Takes the lanes that these names need.
    pub fn prepare(
        &mut self,
        client: ClientId,
        kind: Kind,
        names: &[Bytes],
        shards: &mut Shards,
    ) -> Result<(), CommandError> {
        for (shard, feed) in self.each(shards) {
            if names.iter().any(|name| kind.is_served_by(shard, name, shards.map())) {
                let (lane, is_new) = feed.hold(client, shard, shards)?;
                // Earlier names have been waiting for a lane, and only a new link is told them all.
                if is_new && feed.names.iter().any(|names| !names.is_empty()) {
                    shards.lanes[lane].close(&mut |_| {});
                }
            }
        }
        Ok(())
    }

    /// Subscribes each of `names` where it belongs if it is `wanted`, and nowhere else. Returns the
    /// lanes that have a change to pass on.
    pub fn place(
        &mut self,
        kind: Kind,
        names: &[Bytes],
        wanted: &Names,
        shards: &mut Shards,
        now: Mono,
    ) -> Vec<LaneId> {
        let mut changed = Vec::new();
        for (shard, feed) in self.each(shards) {
            let (placed, mut changes) = (&mut feed.names[kind as usize], Vec::new());
            for name in names {
                let belongs =
                    wanted[kind as usize].contains(name) && kind.is_served_by(shard, name, shards.map());
                if if belongs { placed.insert(name.clone()) } else { placed.remove(name) } {
                    changes.push((kind, belongs, name));
                }
            }
            let Some(id) = feed.lane.filter(|_| !changes.is_empty()) else { continue };
            match &mut shards.lanes[id] {
                lane if lane.is_open() => tell(lane, changes, now),
                lane => lane.close(&mut |_| {}),
            }
            changed.push(id);
        }
        changed
    }

    /// Starts the links that are missing, probes the quiet ones, and gives back those that serve nothing.
    pub fn mend(&mut self, client: ClientId, shards: &mut Shards, now: Mono) {
        for (shard, feed) in self.each(shards) {
            if feed.names.iter().all(BTreeSet::is_empty) {
                if let Some(lane) = feed.lane.take_if(|lane| shards.lanes[*lane].is_empty()) {
                    shards.lanes[lane].holder = None;
                }
            } else if let Ok((lane, is_new)) = feed.hold(client, shard, shards) {
                let lane = &mut shards.lanes[lane];
                if is_new || !lane.is_open() && lane.is_empty() {
                    let kinds = Kind::ALL.into_iter().zip(&feed.names);
                    let all =
                        kinds.flat_map(|(kind, names)| names.iter().map(move |name| (kind, true, name)));
                    tell(lane, all, now);
                } else if lane.has_idled(HEARTBEAT, now) {
                    tell(lane, [], now);
                }
            }
        }
    }

    fn each(&mut self, shards: &mut Shards) -> impl Iterator<Item = (ShardId, &mut Feed)> + use<'_> {
        for removed in self.0.iter().skip(shards.count().into()).filter_map(|feed| feed.lane) {
            shards.lanes[removed].close(&mut |_| {});
            shards.lanes[removed].holder = None;
        }
        self.0.resize_with(shards.count().into(), Feed::default);
        (0..).zip(&mut self.0)
    }
}

impl Feed {
    /// Its lane, and whether that was taken just now.
    fn hold(
        &mut self,
        client: ClientId,
        shard: ShardId,
        shards: &mut Shards,
    ) -> Result<(LaneId, bool), CommandError> {
        if let Some(lane) = self.lane {
            return Ok((lane, false));
        }
        // In RESP3 a message cannot be taken for a reply.
        let lane = shards.hold(shard, Dialect::plain(Protocol::Resp3), Holder::Subscriber(client))?;
        Ok((*self.lane.insert(lane), true))
    }
}

/// The answer to the `PING` shows that the node has made the changes.
fn tell<'a>(lane: &mut Lane, changes: impl IntoIterator<Item = (Kind, bool, &'a Bytes)>, now: Mono) {
    lane.push(Part::unheeded(now), |out: &mut Reply| {
        for (kind, is_joining, name) in changes {
            out.bulks([kind.verb(is_joining).as_bytes(), name]);
        }
        out.bulks(["PING"]);
    });
}
