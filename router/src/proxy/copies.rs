//! A worker's hot keys: it answers small reads from earlier replies, and spreads the others over nodes.
//!
//! A reply may be kept if its request was sent after the lease arrived. Had the key changed before
//! the request ran, the primary would have held the reply until the lease was void.
//!
//! A client's commands on a key keep their order, because all that it has in flight go one way.

use std::collections::BTreeMap;
use std::sync::Arc;

use seawall_wire::address::{Address, Name};
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::hot::{HotKey, LARGE_REPLY_BYTES, Sample, Sampler, copyable_key};
use seawall_wire::resp::{Args, Protocol, Reply, Requests};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use super::call::Step;
use super::detours::Detour;
use super::lane::Part;
use super::merge::{Combine, is_error};
use super::{ClientId, Intake, LaneId, Proxy, holders};
use crate::hot::{Split, Splits};

/// For each worker and key, with an allowance for each reply's bookkeeping.
const MAX_KEPT_BYTES: usize = 256 << 10;
const REPLY_OVERHEAD_BYTES: usize = 128;

#[derive(Debug)]
struct Copy {
    key: HotKey,
    slot: Slot,
    split: Split,
    /// By protocol and request.
    replies: [BTreeMap<Vec<u8>, Vec<u8>>; 2],
    kept_bytes: usize,
    has_probed: [bool; 2],
    turn: usize,
}

#[derive(Debug)]
pub struct Copies {
    all: Vec<Copy>,
    /// Rises whenever the keys change.
    generation: u64,
    /// For the reads that no lane sees.
    sampler: Sampler,
    sampled: Requests,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    Primary,
    Node(Detour),
}

/// Which way a client's commands on hot keys have gone since it was last idle.
#[derive(Debug, Default)]
pub struct Ways {
    /// In any other generation, any key may have a command on its way to the primary.
    generation: u64,
    taken: Vec<(usize, Way)>,
}

impl Ways {
    fn has_detour(&self) -> bool {
        self.taken.iter().any(|(_, way)| *way != Way::Primary)
    }

    fn of(&self, index: usize) -> Option<Way> {
        self.taken.iter().find(|(taken, _)| *taken == index).map(|(_, way)| *way)
    }

    fn take(&mut self, index: usize, way: Way) {
        if self.of(index).is_none() {
            self.taken.push((index, way));
        }
    }
}

impl Copy {
    fn is(&self, database: u8, name: &[u8]) -> bool {
        (self.key.database, &self.key.name[..]) == (database, name)
    }

    fn replies(&mut self, protocol: Protocol) -> &mut BTreeMap<Vec<u8>, Vec<u8>> {
        &mut self.replies[usize::from(protocol == Protocol::Resp3)]
    }

    /// The primary takes its turn as `None`.
    fn next_node(&mut self) -> Option<&Name> {
        self.turn = self.turn.wrapping_add(1);
        self.split.nodes.get(self.turn % (self.split.nodes.len() + 1))
    }
}

impl Copies {
    pub fn new(hot_reads: u32) -> Self {
        Self {
            all: Vec::new(),
            generation: 0,
            sampler: Sampler::new(hot_reads),
            sampled: Requests::default(),
        }
    }

    /// Whether a client's request has to pass [`Proxy::steer`].
    #[inline]
    pub fn concern(&self, ways: &Ways) -> bool {
        !(self.all.is_empty() & ways.taken.is_empty())
    }

    pub fn adopt(&mut self, splits: &Splits) {
        self.generation += u64::from(!self.all.iter().map(|copy| &copy.key).eq(splits.keys()));
        let mut old = std::mem::take(&mut self.all);
        for (key, split) in splits {
            let address = |split: &Split| split.lease.as_ref().map(Arc::as_ptr);
            let same = old.extract_if(.., |it| it.key == *key && address(&it.split) == address(split)).next();
            let (replies, kept_bytes, has_probed, turn) =
                same.map(|it| (it.replies, it.kept_bytes, it.has_probed, it.turn)).unwrap_or_default();
            self.all.push(Copy {
                key: key.clone(),
                slot: key.slot(),
                split: split.clone(),
                replies,
                kept_bytes,
                has_probed,
                turn,
            });
        }
    }
}

impl Proxy {
    /// Serves a read of a split key, or makes a request wait for the client's reads on other nodes.
    /// `None` leaves it to go to its primary.
    #[inline(never)]
    pub(super) fn steer(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Option<Step> {
        let (client, copies) = (self.clients.get(id), &mut self.copies);
        if client.modes.blocked.is_some() || client.modes.loading.is_some() {
            return None;
        }
        if client.is_idle() {
            client.ways.generation = copies.generation;
            client.ways.taken.clear();
        }
        let (args, database) = (client.requests.get(client.batch.start), client.session.database);
        let (ways, is_known) = (&client.ways, client.ways.generation == copies.generation);
        if !is_known && ways.has_detour() {
            return Some(Step::Stalled(Intake::Wait));
        }
        let name = copyable_key(spec, args).filter(|_| client.may_read_copies());
        let Some(index) = name.and_then(|name| copies.all.iter().position(|it| it.is(database, name))) else {
            return self.note_primary(id, spec);
        };
        let (copy, protocol) = (&mut copies.all[index], client.reply.protocol);
        let way = if is_known { ways.of(index) } else { Some(Way::Primary) };
        let request = client.requests.raw(client.batch.start);
        let Some(request) = request.filter(|_| copy.split.lease.as_ref().is_some_and(|it| it.covers(now)))
        else {
            return self.note_primary(id, spec);
        };
        // A client that never pauses would otherwise never change its way.
        if way.is_some() && client.batch.start == 0 {
            return Some(Step::Stalled(Intake::Wait));
        }
        // A `GET` that may wait for another client's `SET` is copied in its form that never waits.
        let probe = self.flights.timeout(spec, || args).and_then(|_| holders::probe(spec, args)).map(encode);
        let kept = copy.replies(protocol).get(probe.as_deref().unwrap_or(request)).map(Vec::as_slice);
        let kept =
            if probe.is_some() { kept.map(|reply| holders::settled(spec, reply)) } else { kept.map(Some) };
        if let Some(reply) = kept.flatten().filter(|_| way.is_none()) {
            let place = client.order.reserve(1, Combine::Whole);
            client.order.fill(place, reply, &mut client.reply);
            if copies.sampler.is_due(0) {
                let (reply_bytes, weight) = (reply.len(), copies.sampler.take(0, now));
                let sample = Sample { database, spec, args, reply_bytes, weight, is_from_copy: true };
                self.process.sketch.lock().add(sample, now);
            }
            return Some(Step::Forwarded);
        }
        // A read that may wait for an origin goes its own way, unless its reply is at hand.
        let probe =
            probe.or_else(|| self.flights.1.patience(spec, database, || args).map(|_| request.to_vec()));
        if let Some(probe) = probe {
            if kept.is_none()
                && !std::mem::replace(&mut copy.has_probed[usize::from(protocol == Protocol::Resp3)], true)
            {
                let part = Part { slot: Some(copy.slot), is_wanted: true, ..Part::unheeded(now) };
                self.shards.slot_lane(copy.slot, client.group).push(part, |out| out.out.push(&probe));
            }
            return self.note_primary(id, spec);
        }
        let way = way.unwrap_or_else(|| {
            let detour = copy.next_node().and_then(|node| self.shards.detour(node, protocol, now));
            detour.map_or(Way::Primary, Way::Node)
        });
        let lane = match way {
            Way::Primary => self.shards.carrier(copy.slot, client.group),
            Way::Node(detour) if self.shards.is_passable(detour) => detour.lane,
            Way::Node(_) => return Some(Step::Stalled(Intake::Wait)),
        };
        client.ways.take(index, way);
        let part = Part {
            slot: Some(copy.slot),
            preludes: (way != Way::Primary).into(),
            is_wanted: copy.kept_bytes < MAX_KEPT_BYTES,
            ..Part::new(id, client.order.reserve(1, Combine::Whole), now)
        };
        client.bytes_in_flight += self.shards.lanes[lane].push(part, |out| {
            if way != Way::Primary {
                out.bulks(["ASKING"]);
            }
            out.out.push(request);
        });
        Some(Step::Forwarded)
    }

    /// Notes the hot keys that a request for the primaries reads, or may write.
    fn note_primary(&mut self, id: ClientId, spec: &Spec) -> Option<Step> {
        let client = self.clients.get(id);
        let (args, database) = (client.requests.get(client.batch.start), client.session.database);
        let is_open_ended =
            !matches!(spec.command, Command::Data(_)) || spec.keys.is_empty() || spec.is(Flags::ROAMING);
        for (index, copy) in self.copies.all.iter().enumerate() {
            if is_open_ended || names(spec, args).any(|name| copy.is(database, name)) {
                if client.ways.of(index).is_some_and(|way| way != Way::Primary) {
                    return Some(Step::Stalled(Intake::Wait));
                }
                client.ways.take(index, Way::Primary);
            }
        }
        None
    }

    /// Counts a read on the redirect port, and names the holder whose turn it is, unless it is the primary's.
    pub(super) fn holder_for(&mut self, id: ClientId, spec: &Spec, now: Mono) -> Option<&Address> {
        let (client, copies) = (self.clients.get(id), &mut self.copies);
        let args = client.requests.get(client.batch.start);
        let name = copyable_key(spec, args).filter(|_| self.flights.timeout(spec, || args).is_none())?;
        if copies.sampler.is_due(0) {
            let weight = copies.sampler.take(0, now);
            let sample = Sample { database: 0, spec, args, reply_bytes: 0, weight, is_from_copy: false };
            self.process.sketch.lock().add(sample, now);
        }
        let copy = copies.all.iter_mut().find(|copy| copy.is(0, name))?;
        copy.split.lease.as_ref().filter(|lease| lease.covers(now))?;
        Some(&self.shards.map()?.topology().members.get(copy.next_node()?)?.address)
    }

    /// Takes the exchanges that a lane has set aside, for the sketch and as copies.
    #[cold]
    pub(super) fn study(&mut self, lane: LaneId, now: Mono) {
        let (lane, Copies { all, sampled, .. }) = (&mut self.shards.lanes[lane], &mut self.copies);
        let (database, protocol) = (lane.dialect.database, lane.dialect.protocol);
        for exchange in lane.exchanges.drain(..) {
            sampled.buffer().extend(&exchange.request);
            let Ok(Some(last)) = sampled.next_batch(usize::MAX).map(|count| count.checked_sub(1)) else {
                continue;
            };
            let (args, reply_bytes, weight) = (sampled.get(last), exchange.reply_bytes, exchange.weight);
            let Ok(spec) = command::resolve(args) else { continue };
            let sample = Sample { database, spec, args, reply_bytes, weight, is_from_copy: false };
            self.process.sketch.lock().add(sample, now);
            if let Some((reply, request)) = exchange.reply.zip(sampled.raw(last))
                && let Some(copy) = all.iter_mut().find(|copy| copy.is(database, &args[1]))
                && copy.split.lease.as_ref().is_some_and(|lease| lease.since < exchange.since)
                && copy.kept_bytes < MAX_KEPT_BYTES
                && reply_bytes < LARGE_REPLY_BYTES
                && !is_error(&reply)
                && copy.replies(protocol).insert(request.to_vec(), reply).is_none()
            {
                copy.kept_bytes += request.len() + reply_bytes + REPLY_OVERHEAD_BYTES;
            }
        }
    }
}

fn encode(words: Vec<&[u8]>) -> Vec<u8> {
    let mut request = Reply::default();
    request.bulks(words);
    request.out.take_pieces().concat()
}

fn names<'a>(spec: &'a Spec, args: Args<'a>) -> impl Iterator<Item = &'a [u8]> {
    spec.keys.iter().flat_map(move |keys| keys.find.positions(args)).map(move |at| args.at(at))
}
