//! `CLIENT TRACKING`. The nodes track, on links of the client's own, and the router passes on what they push.
//!
//! An invalidation waits for the replies that are in flight, so it never overtakes the one that it
//! invalidates. When such a link ends, the client is told to drop everything.

use std::rc::Rc;
use std::time::Duration;

use seawall_wire::answers::{TrackingMode, invalidation, redirect_broken};
use seawall_wire::command::Merge;
use seawall_wire::error::CommandError;
use seawall_wire::time::Mono;

use super::call::{Outcome, Step};
use super::lane::{Part, Tracker};
use super::merge::{Combine, elements, is_null};
use super::subscriber::MAX_UNREAD_BYTES;
use super::{ClientId, Intake, LaneId, Proxy};
use crate::roster::Letter;

/// For each worker.
const MAX_TRACKERS: usize = 2048;
/// With more waiting, they become one invalidation of everything.
const MAX_WAITING: usize = 100_000;
/// A quiet link is asked for a sign of life this often.
const HEARTBEAT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Tracking {
    pub mode: TrackingMode,
    pub tracker: Rc<Tracker>,
    pub is_redirect_broken: bool,
    /// The keys of each invalidation that waits, or `None` for all.
    waiting: Vec<Option<Vec<u8>>>,
}

impl Tracking {
    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn invalidate_all(&mut self) {
        self.waiting = vec![None];
    }
}

/// What a node is told. The router itself redirects, and picks the reads that opt in or out.
fn request(mode: &TrackingMode) -> Vec<Vec<u8>> {
    let options = [
        ("CLIENT", true),
        ("TRACKING", true),
        ("ON", true),
        ("NOLOOP", mode.no_loop),
        ("BCAST", mode.is_broadcast()),
    ];
    let options = options.into_iter().filter(|(_, is_set)| *is_set).map(|(word, _)| word.into());
    // An empty prefix covers the others, and a node would refuse them beside it.
    let prefixes = mode.prefixes.iter().take_while(|prefix| !prefix.is_empty());
    options.chain(prefixes.flat_map(|prefix| [b"PREFIX".into(), prefix.to_vec()])).collect()
}

impl Proxy {
    pub(super) fn set_tracking(&mut self, id: ClientId, now: Mono) -> Outcome {
        let client = self.clients.get(id);
        if !client.is_idle() {
            return Ok(Step::Stalled(Intake::Wait));
        }
        let (args, old) = (client.requests.get(client.batch.start), client.modes.tracking.as_ref());
        let mode = TrackingMode::parse(args, old.map(|old| &old.mode), |id| self.process.roster.has(id))?;
        if mode.is_none() {
            self.trackers.remove(&id);
        } else if self.trackers.len() < MAX_TRACKERS {
            self.trackers.insert(id);
        } else if old.is_none() {
            return Err(CommandError::new("ERR too many clients of this router are tracking keys"));
        }
        client.modes.has_read_aside = false;
        client.modes.tracking = mode.map(|mode| {
            let (tracker, waiting) = (Rc::new(Tracker { client: id, request: request(&mode) }), Vec::new());
            Box::new(Tracking { mode, tracker, is_redirect_broken: false, waiting })
        });
        self.rehome(id);
        self.show(id);
        let client = self.clients.get(id);
        let lanes = client.broadcast_lanes(&self.shards);
        if lanes.is_empty() {
            self.scratch.ok();
            return Ok(Step::Answered);
        }
        // Any command that says `OK` shows that a link has been set up.
        let first = client.order.reserve(lanes.len(), Combine::Merged { how: Merge::AllOk, is_write: false });
        for (offset, lane) in (0..).zip(lanes) {
            let part = Part::new(id, first.wrapping_add(offset), now);
            client.bytes_in_flight += self.shards.lanes[lane].push(part, |out| out.bulks(["READWRITE"]));
        }
        client.group = client.home;
        Ok(Step::Forwarded)
    }

    /// Takes what a tracking client's link has been pushed.
    #[cold]
    pub(super) fn on_invalidations(&mut self, id: LaneId) {
        let lane = &mut self.shards.lanes[id];
        let (pushes, client) =
            (std::mem::take(&mut lane.pushes), lane.dialect.tracker.as_ref().map(|it| it.client));
        let Some(client) = client.and_then(|client| self.clients.all.get_mut(client)) else { return };
        let is_current = self.shards.lanes_of(client.home).contains(&id);
        let Some(tracking) = client.modes.tracking.as_mut().filter(|_| is_current) else { return };
        let keys = pushes.iter().filter_map(|push| elements(push).nth(1));
        tracking.waiting.extend(keys.map(|keys| (!is_null(keys)).then(|| keys.to_vec())));
        if tracking.waiting.len() > MAX_WAITING {
            tracking.invalidate_all();
        }
        client.signal.raise();
    }

    /// Notices the links that have ended, probes the quiet ones, and keeps those of broadcasts open.
    pub(super) fn tend_trackers(&mut self, now: Mono) {
        for &id in &self.trackers {
            let client = self.clients.get(id);
            let needed = client.broadcast_lanes(&self.shards);
            for id in self.shards.lanes_of(client.home).to_vec() {
                let lane = &mut self.shards.lanes[id];
                if std::mem::take(&mut lane.has_lost_link) {
                    client.modes.tracking.iter_mut().for_each(|tracking| tracking.invalidate_all());
                    client.signal.raise();
                }
                if lane.has_idled(HEARTBEAT, now) || lane.is_down() && lane.is_empty() && needed.contains(&id)
                {
                    lane.push(Part::unheeded(now), |out| out.bulks(["PING"]));
                }
            }
        }
    }

    /// Passes on the invalidations that wait, unless an earlier read is still in flight.
    #[cold]
    pub(super) fn release_invalidations(&mut self, id: ClientId) {
        let client = self.clients.get(id);
        let may_release = client.order.len() == 0 || client.wait.is_some() || client.modes.waits_aside();
        let Some(tracking) = client.modes.tracking.as_mut().filter(|_| may_release) else { return };
        let waiting = std::mem::take(&mut tracking.waiting);
        let Some(target) = tracking.mode.redirect else {
            return waiting.iter().for_each(|keys| self.invalidate(id, keys.as_deref()));
        };
        if !waiting.into_iter().all(|keys| self.process.roster.post(target, Letter::Invalidate(keys))) {
            tracking.is_redirect_broken = true;
            redirect_broken(target, &mut client.reply);
            client.flush();
        }
    }

    pub(super) fn invalidate(&mut self, id: ClientId, keys: Option<&[u8]>) {
        let client = self.clients.get(id);
        // In RESP2 anyone but a subscriber would take it for a reply.
        if client.is_gone() || !client.reply.is_resp3() && client.modes.subscriber.is_none() {
            return;
        }
        match keys {
            Some(keys) => invalidation(&mut client.reply).out.push(keys),
            None => invalidation(&mut client.reply).null(),
        }
        client.flush();
        if client.reply.out.len() > MAX_UNREAD_BYTES {
            tracing::warn!(
                client = client.session.id,
                "dropped a client that reads its invalidations too slowly"
            );
            self.hang_up(id);
        }
    }
}
