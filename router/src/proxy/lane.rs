//! The queue of parts for one shard, and the state of the link that carries them.
//!
//! A part stays queued, bytes and all, until it is answered, so that it can be sent again. Two
//! invariants govern that. A write that may have run is never sent again. And no part is sent again
//! if a later write of its client to its slot may have run, since they would swap places.
//!
//! So once a node refuses a part, the link sends nothing new until it has *drained*: only with
//! every sent part answered is it known what may be repeated.

mod dialect;
mod exchange;
mod held;
mod unit;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Buf;
use seawall_wire::address::Address;
use seawall_wire::error::CommandError;
use seawall_wire::hot::Sampler;
use seawall_wire::resp::{MalformedReply, Reply, ReplyScanner};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, ShardId};

pub use self::dialect::{Dialect, Tracker};
use self::exchange::Exchange;
pub use self::held::{Holder, has_not_run};
use self::unit::Unit;
use super::order::Place;
use super::{ClientId, HOLD_LIMIT, Signal};

/// A link that owes replies is dropped after this long without a byte.
pub(super) const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// The same for a link to a primary that has handed over, which the shard's other requests wait behind.
pub(super) const HANDED_OVER_SILENCE_LIMIT: Duration = Duration::from_secs(2);
/// A node says `CLUSTERDOWN` after holding a request itself, and would hold it as long again.
const CLUSTER_DOWN_RETRY_LIMIT: Duration = Duration::from_secs(1);
const REDIAL_PAUSE: Duration = Duration::from_millis(20);
const MAX_IDLE_PARTS: usize = 16 << 10;

/// Its code is `ERR`, because clients repeat a command that got `CLUSTERDOWN` or `TRYAGAIN`.
const OUTCOME_UNKNOWN: CommandError =
    CommandError::new("ERR outcome unknown: the link to the primary was lost after the command was sent");
const OVERTAKEN: CommandError =
    CommandError::new("CLUSTERDOWN The command was not repeated, because a later write may have run");

/// How a node that is not the slot's primary refuses a command without running it.
const REFUSALS: [&[u8]; 5] = [
    b"-ASK ",
    b"-MOVED ",
    b"-READONLY You can't write",
    b"-ERR WAIT cannot be used with replica",
    b"-ERR WAITAOF cannot be used with replica",
];

/// A shard's primary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub address: Address,
    pub node_id: String,
    pub epoch: Epoch,
}

#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    pub client: u32,
    pub place: Place,
}

#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub ticket: Ticket,
    /// `None` if it concerns the whole shard.
    pub slot: Option<Slot>,
    pub is_write: bool,
    /// Its reply may serve as a copy.
    pub is_wanted: bool,
    /// How many replies come before the one that answers it.
    pub preludes: u32,
    pub since: Mono,
}

impl Part {
    /// A read of the whole shard.
    #[inline]
    pub fn new(client: ClientId, place: Place, since: Mono) -> Self {
        Self {
            ticket: Ticket { client: client as u32, place },
            slot: None,
            is_write: false,
            is_wanted: false,
            preludes: 0,
            since,
        }
    }

    /// One whose reply is for no client.
    pub fn unheeded(since: Mono) -> Self {
        Self::new(i32::MAX as ClientId, 0, since)
    }
}

pub struct Answer<'a> {
    pub ticket: Ticket,
    pub reply: &'a [u8],
    pub request_bytes: usize,
    /// Where it ran, if it is a write that a node answered.
    pub written: Option<(ShardId, Epoch)>,
}

#[derive(Clone, Copy, Debug)]
struct Queued {
    part: Part,
    len: u32,
    /// While the link drains, a part that was answered stays, to be seen by those before it.
    has_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Link {
    Down {
        redial_at: Mono,
    },
    Dialling,
    Open,
    /// Sends up to byte `limit`, and has had replies for `answered` parts that stay queued.
    Draining {
        limit: usize,
        answered: usize,
        answered_bytes: usize,
        has_refused: bool,
    },
    /// Has drained, and tries the same node again at the next tick.
    Resting,
}

#[derive(Debug)]
pub struct Lane {
    pub signal: Signal,
    pub dialect: Dialect,
    /// Its link is closed when it has been idle for a while.
    pub(super) is_on_demand: bool,
    pub(super) exchanges: Vec<Exchange>,
    sampler: Sampler,
    /// The invalidations that have come and have not been taken.
    pub(super) pushes: Vec<Vec<u8>>,
    /// An open link has ended since this was last cleared.
    pub(super) has_lost_link: bool,
    /// What its node's `CLIENT ID` calls the link.
    pub(super) link_id: i64,
    pub(super) holder: Option<Holder>,
    /// A blocked command is not expected to be answered before this.
    pub(super) quiet_until: Mono,
    /// The last try to reach its target failed.
    pub(super) is_unreachable: bool,
    shard: ShardId,
    target: Option<Target>,
    link: Link,
    /// The link leads to an earlier target, and ends once it has drained.
    is_superseded: bool,
    link_epoch: Epoch,
    queue: VecDeque<Queued>,
    /// The queued parts' bytes. Nothing shared is pushed, so they are one chunk.
    requests: Reply,
    sent: usize,
    /// The parts of this drain that are to be repeated.
    repeated: Footprints,
    scanner: ReplyScanner,
    unit: Unit,
    last_progress: Mono,
}

impl Lane {
    pub(super) fn new(shard: ShardId, dialect: Dialect, target: Option<Target>, hot_reads: u32) -> Self {
        Self {
            signal: Signal::default(),
            dialect,
            is_on_demand: true,
            exchanges: Vec::new(),
            pushes: Vec::new(),
            has_lost_link: false,
            link_id: 0,
            sampler: Sampler::new(hot_reads),
            holder: None,
            quiet_until: Mono::PAST,
            is_unreachable: false,
            shard,
            target,
            link: Link::Down { redial_at: Mono::PAST },
            is_superseded: false,
            link_epoch: 0,
            queue: VecDeque::new(),
            requests: Reply::default(),
            sent: 0,
            repeated: Footprints::default(),
            scanner: ReplyScanner::default(),
            unit: Unit::default(),
            last_progress: Mono::PAST,
        }
    }

    /// Queues the request that `write` writes, and returns its size.
    #[inline]
    pub(super) fn push(&mut self, part: Part, write: impl FnOnce(&mut Reply)) -> usize {
        let before = self.requests.out.len();
        write(&mut self.requests);
        let len = self.requests.out.len() - before;
        self.queue.push_back(Queued { part, len: len as u32, has_run: false });
        self.signal.raise();
        len
    }

    pub(super) fn shard(&self) -> ShardId {
        self.shard
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    /// Whom to connect to, if a link is wanted now. The answer is [`Lane::on_link_open`] or a loss.
    pub fn dial(&mut self, now: Mono) -> Option<Target> {
        let is_due = matches!(self.link, Link::Down { redial_at } if now >= redial_at);
        let target = self.target.as_ref().filter(|_| is_due && !self.queue.is_empty())?;
        (self.link, self.link_epoch) = (Link::Dialling, target.epoch);
        Some(target.clone())
    }

    /// Whether the lane has given up the link that was dialled last.
    #[inline]
    pub fn is_down(&self) -> bool {
        matches!(self.link, Link::Down { .. })
    }

    pub fn on_link_open(&mut self, id: i64) {
        (self.link, self.link_id, self.is_unreachable) = (Link::Open, id, false);
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        match self.link {
            Link::Open => &self.requests.out.chunk()[self.sent..],
            Link::Draining { limit, .. } => &self.requests.out.chunk()[self.sent..limit],
            Link::Down { .. } | Link::Dialling | Link::Resting => &[],
        }
    }

    #[inline]
    pub fn on_sent(&mut self, count: usize, now: Mono) {
        // Later parts fit into the socket's buffers whether or not the node is alive.
        if self.queue.front().is_some_and(|oldest| self.sent < oldest.len as usize) {
            self.last_progress = now;
        }
        self.sent += count;
    }

    pub(super) fn on_replies(
        &mut self,
        bytes: &[u8],
        now: Mono,
        deliver: &mut impl FnMut(Answer<'_>),
    ) -> Result<usize, MalformedReply> {
        let used = self.cut(bytes, now, |lane, reply| lane.on_reply(reply, now, deliver))?;
        if matches!(self.link, Link::Draining { limit, answered_bytes, .. } if answered_bytes == limit) {
            self.end_drain(now, deliver);
        }
        Ok(used)
    }

    /// Passes each whole reply to `take` while the link stands, and returns how many bytes they were.
    #[inline]
    fn cut(
        &mut self,
        bytes: &[u8],
        now: Mono,
        mut take: impl FnMut(&mut Self, &[u8]) -> Result<(), MalformedReply>,
    ) -> Result<usize, MalformedReply> {
        self.last_progress = now;
        let mut rest = bytes;
        while let Some(len) = self.scanner.scan(rest)? {
            let reply;
            (reply, rest) = rest.split_at(len);
            take(self, reply)?;
            if self.is_down() {
                return Ok(bytes.len());
            }
        }
        Ok(bytes.len() - rest.len())
    }

    #[inline]
    fn on_reply(
        &mut self,
        reply: &[u8],
        now: Mono,
        deliver: &mut impl FnMut(Answer<'_>),
    ) -> Result<(), MalformedReply> {
        if reply[0] == b'>' {
            self.pushes.push(reply.to_vec());
            return Ok(());
        }
        let (index, start) = self.answered();
        let Queued { part, len, .. } = *self.queue.get(index).ok_or(MalformedReply)?;
        let last;
        let reply = if part.preludes == 0 {
            reply
        } else {
            last = self.unit.take(part.preludes, reply);
            let Some(last) = &last else { return Ok(()) };
            last
        };
        if start + len as usize > self.sent {
            return Err(MalformedReply);
        }
        let (len, written) = (len as usize, part.is_write.then_some((self.shard, self.link_epoch)));
        let answer = Answer { ticket: part.ticket, reply, request_bytes: len, written };
        let is_refused = reply[0] == b'-' && self.is_refusal(reply, now.since(part.since));
        if is_refused {
            self.begin_drain();
        }
        match &mut self.link {
            Link::Draining { answered, answered_bytes, has_refused, .. } if is_refused || *has_refused => {
                (*answered, *answered_bytes, *has_refused) = (index + 1, start + len, true);
                // If a read has overtaken a refused part, its reply is dropped and it is repeated too.
                if is_refused || !part.is_write && self.repeated.overlap(&part) {
                    self.repeated.add(&part);
                } else {
                    self.queue[index].has_run = true;
                    deliver(answer);
                }
            }
            link => {
                if let Link::Draining { limit, .. } = link {
                    *limit -= len;
                }
                if self.sampler.is_due(reply.len()) | part.is_wanted {
                    self.set_aside(part, len, reply);
                }
                self.queue.pop_front();
                self.requests.out.advance(len);
                self.sent -= len;
                deliver(answer);
            }
        }
        Ok(())
    }

    #[cold]
    fn is_refusal(&self, error: &[u8], age: Duration) -> bool {
        REFUSALS.iter().any(|refusal| error.starts_with(refusal))
            || error.starts_with(b"-CLUSTERDOWN ") && (self.is_superseded || age < CLUSTER_DOWN_RETRY_LIMIT)
    }

    /// How many parts at the front of the queue have had replies, and their size.
    #[inline]
    fn answered(&self) -> (usize, usize) {
        match self.link {
            Link::Draining { answered, answered_bytes, .. } => (answered, answered_bytes),
            _ => (0, 0),
        }
    }

    #[cold]
    fn begin_drain(&mut self) {
        if self.link == Link::Open {
            // A part that is half sent is completed.
            let mut limit = 0;
            for queued in &self.queue {
                if limit >= self.sent {
                    break;
                }
                limit += queued.len as usize;
            }
            self.link = Link::Draining { limit, answered: 0, answered_bytes: 0, has_refused: false };
        }
    }

    fn end_drain(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        let next = if self.is_superseded { Link::Down { redial_at: now } } else { Link::Resting };
        self.restart(next, deliver);
    }

    /// With `is_planned` the old primary is alive, and will answer all that it was sent.
    pub(super) fn retarget(
        &mut self,
        target: Option<Target>,
        is_planned: bool,
        now: Mono,
        deliver: &mut impl FnMut(Answer<'_>),
    ) {
        if self.target == target {
            return;
        }
        (self.target, self.is_unreachable) = (target, false);
        if is_planned && self.sent > 0 && !matches!(self.holder, Some(Holder::Subscriber(_))) {
            self.quiet_until = self.quiet_until.min(now);
            self.begin_drain();
            self.is_superseded = true;
        } else {
            self.restart(Link::Down { redial_at: now }, deliver);
        }
    }

    /// Takes out the parts whose slots have gone to other shards, or returns `None` until the link
    /// has drained.
    pub(super) fn cede(
        &mut self,
        has_left: impl Fn(Slot) -> bool,
        deliver: &mut impl FnMut(Answer<'_>),
    ) -> Option<Vec<(Part, Vec<u8>)>> {
        if self.sent > 0 {
            self.begin_drain();
            return None;
        }
        let (mut bytes, mut ceded) = (std::mem::take(&mut self.requests), Vec::<(Queued, Vec<u8>)>::new());
        for queued in std::mem::take(&mut self.queue) {
            let (part, request) = (queued.part, &bytes.out.chunk()[..queued.len as usize]);
            if part.slot.is_some_and(&has_left) {
                ceded.push((queued, request.to_vec()));
            } else {
                self.push(part, |out| out.out.push(request));
            }
            if part.slot.is_none() && part.is_write {
                // The client's flush may already have run on the other shard.
                let earlier = ceded.extract_if(.., |(it, _)| it.part.ticket.client == part.ticket.client);
                earlier.for_each(|(overtaken, _)| fail(&overtaken, &OVERTAKEN, deliver));
            }
            bytes.out.advance(queued.len as usize);
        }
        if self.link == Link::Resting {
            self.link = Link::Open;
        }
        Some(ceded.into_iter().map(|(queued, request)| (queued.part, request)).collect())
    }

    pub(super) fn on_link_lost(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        self.is_unreachable = self.link == Link::Dialling;
        let redial_at = if self.is_superseded { now } else { now + REDIAL_PAUSE };
        self.restart(Link::Down { redial_at }, deliver);
    }

    /// Closes a link that has had nothing to do for `limit`.
    pub(super) fn close_if_idle(&mut self, limit: Duration, now: Mono) {
        if self.is_on_demand && self.holder.is_none() && self.has_idled(limit, now) {
            self.link = Link::Down { redial_at: now };
            self.signal.raise();
        }
    }

    /// Whether its link has owed a reply for `limit`, and brought nothing.
    pub(super) fn has_been_silent(&self, limit: Duration, now: Mono) -> bool {
        let oldest = self.queue.front().filter(|_| matches!(self.link, Link::Open | Link::Draining { .. }));
        oldest
            .is_some_and(|it| now.since(self.last_progress.max(it.part.since).max(self.quiet_until)) >= limit)
    }

    pub(super) fn has_slot_parts(&self) -> bool {
        self.queue.iter().any(|queued| queued.part.slot.is_some())
    }

    pub(super) fn tick(&mut self, now: Mono, deliver: &mut impl FnMut(Answer<'_>)) {
        if self.queue.is_empty() {
            return self.queue.shrink_to(MAX_IDLE_PARTS);
        }
        let limit = if self.is_superseded { HANDED_OVER_SILENCE_LIMIT } else { SILENCE_LIMIT };
        if matches!(self.link, Link::Open | Link::Draining { .. }) {
            if !self.has_been_silent(limit, now) {
                return;
            }
            tracing::warn!(shard = self.shard, "dropped a link to a node that does not answer");
            self.restart(Link::Down { redial_at: now }, deliver);
        }
        while let Some(late) = self.queue.pop_front_if(|queued| now.since(queued.part.since) >= HOLD_LIMIT) {
            self.requests.out.advance(late.len as usize);
            fail(&late, &CommandError::CLUSTER_DOWN, deliver);
        }
        if self.link == Link::Resting {
            self.link = Link::Open;
        }
        self.signal.raise();
    }

    /// Decides the fate of every part that was sent, and leaves queued those that are to be sent.
    #[cold]
    fn restart(&mut self, next: Link, deliver: &mut impl FnMut(Answer<'_>)) {
        if self.sent > 0 {
            let (answered, _) = self.answered();
            let bytes = std::mem::take(&mut self.requests);
            let (mut end, mut later_writes, mut kept) = (bytes.out.len(), Footprints::default(), Vec::new());
            for (index, queued) in std::mem::take(&mut self.queue).into_iter().enumerate().rev() {
                let range = end - queued.len as usize..end;
                end = range.start;
                if queued.has_run {
                    if queued.part.is_write {
                        later_writes.add(&queued.part);
                    }
                } else if queued.part.is_write && index >= answered && range.end <= self.sent {
                    later_writes.add(&queued.part);
                    fail(&queued, &OUTCOME_UNKNOWN, deliver);
                } else if later_writes.overlap(&queued.part) {
                    fail(&queued, &OVERTAKEN, deliver);
                } else {
                    kept.push((queued, range));
                }
            }
            for (queued, range) in kept.into_iter().rev() {
                self.queue.push_back(queued);
                self.requests.out.push(&bytes.out.chunk()[range]);
            }
        }
        let was_open = !matches!(self.link, Link::Down { .. } | Link::Dialling);
        self.has_lost_link |= was_open && matches!(next, Link::Down { .. });
        if self.holder.is_some() && was_open {
            self.give_up(deliver);
        }
        // With nothing to repeat there is no reason to rest.
        self.link = if next == Link::Resting && self.queue.is_empty() { Link::Open } else { next };
        (self.sent, self.is_superseded, self.scanner, self.unit, self.repeated) = Default::default();
        self.signal.raise();
    }
}

fn fail(queued: &Queued, error: &CommandError, deliver: &mut impl FnMut(Answer<'_>)) {
    let reply = &[b"-", error.as_bytes(), b"\r\n"].concat();
    deliver(Answer { ticket: queued.part.ticket, reply, request_bytes: queued.len as usize, written: None });
}

/// The clients and slots of some parts.
#[derive(Debug, Default)]
struct Footprints(BTreeSet<(u32, Option<Slot>)>);

impl Footprints {
    fn add(&mut self, part: &Part) {
        self.0.insert((part.ticket.client, part.slot));
    }

    fn overlap(&self, part: &Part) -> bool {
        let client = part.ticket.client;
        match part.slot {
            Some(_) => self.0.contains(&(client, part.slot)) || self.0.contains(&(client, None)),
            None => self.0.range((client, None)..(client + 1, None)).next().is_some(),
        }
    }
}
