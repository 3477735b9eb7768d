//! What a connection's commands read and change: all of it but its socket and its input.

use std::rc::Rc;
use std::sync::Arc;

use seawall_store::Progress;
use seawall_wire::answers::Session;
use seawall_wire::command::Flags;
use seawall_wire::io::Platform;
use seawall_wire::resp::Reply;
use seawall_wire::time::Mono;
use seawall_wire::topology::Epoch;

use super::HOLD_LIMIT;
use super::held::{Held, Released};
use super::modes::Modes;
use super::suspended::Suspended;
use super::transaction::Transaction;
use crate::failover::{Need, Release};
use crate::hot::Awaited;
use crate::roster::Card;
use crate::worker::Worker;

/// With this much unsent, a connection executes nothing more. It still reads, because a client may
/// write a whole pipeline before it reads a reply.
const OUTPUT_PAUSE_BYTES: usize = 1 << 20;
/// The same while the clients that do not read hold too much between them.
const SCANT_OUTPUT_BYTES: usize = 16 << 10;
const MAX_HOLDS: usize = 1024;

pub struct Connection<P: Platform> {
    pub worker: Rc<Worker<P>>,
    pub session: Session,
    pub reply: Reply,
    pub held: Held,
    /// The recalls of read leases that bar its output and its further commands.
    pub awaited: Option<Awaited>,
    /// Since when commands have been held, rather than executed.
    pub held_since: Option<Mono>,
    /// The epoch of its first write since its last `WAIT`.
    pub wrote_in: Option<Epoch>,
    pub transaction: Transaction,
    pub suspended: Option<Box<Suspended>>,
    /// How far the next command has come, if it is being run again and again.
    pub progress: Option<Progress>,
    /// What its steps have taken.
    pub progress_nanos: u64,
    pub card: Arc<Card>,
    pub modes: Option<Box<Modes>>,
    /// A command with any of these flags takes the quick path. With none, every command is attended.
    pub unattended: Flags,
    /// The present command comes from its script.
    pub is_in_script: bool,
    /// It has sent a command while the node was a primary.
    pub has_met_primary: bool,
    pub no_evict: bool,
    pub no_touch: bool,
}

impl<P: Platform> Connection<P> {
    pub fn new(worker: Rc<Worker<P>>, card: Arc<Card>) -> Self {
        worker.shared.roster.add(&card);
        Self {
            worker,
            session: Session { address: Some(card.address), ..Session::new(card.id) },
            reply: Reply::default(),
            held: Held::default(),
            awaited: None,
            held_since: None,
            wrote_in: None,
            transaction: Transaction::default(),
            suspended: None,
            progress: None,
            progress_nanos: 0,
            card,
            modes: None,
            unattended: Flags::empty(),
            is_in_script: false,
            has_met_primary: false,
            no_evict: false,
            no_touch: false,
        }
    }

    #[inline]
    pub fn is_backed_up(&self) -> bool {
        let unsent = self.reply.out.len();
        unsent > SCANT_OUTPUT_BYTES
            && (unsent > OUTPUT_PAUSE_BYTES || self.worker.shared.arrears.is_over_budget())
            || self.held.len() > MAX_HOLDS
    }

    /// Holds the replies from `from` on, unless the lease already covers them.
    #[inline]
    pub fn gate_replies(&mut self, mut need: Need, from: usize, now: Mono) {
        let view = self.worker.view();
        if need.wrote && view.gate.storage.is_awaited {
            need.frame = self.worker.shared.store.lanes().open_frame();
        }
        if need.wrote {
            self.wrote_in.get_or_insert(need.epoch);
        }
        if view.gate.release(need, now) != Release::Now {
            self.held.hold(from, need, now + HOLD_LIMIT);
            if need.frame > 0 {
                self.worker.cut_now();
            }
        }
    }

    pub fn release(&mut self, has_input_ended: bool) -> Released {
        self.awaits_recalls();
        let (now, view) = (self.worker.shared.platform.now(), self.worker.view());
        if has_input_ended {
            self.held.cut_waits_short(now + HOLD_LIMIT);
        }
        self.held.release(&view.gate, now, &mut self.reply.out)
    }

    /// The limit covers all of a pipeline's commands together.
    pub fn has_waited_out(&mut self, now: Mono) -> bool {
        now.since(*self.held_since.get_or_insert(now)) >= HOLD_LIMIT
    }
}

impl<P: Platform> Drop for Connection<P> {
    fn drop(&mut self) {
        self.leave_modes();
        self.worker.shared.roster.dismiss(&self.card);
        if self.card.has_overflowed() {
            tracing::warn!(client = %self.card.address, "closing a client that reads its messages too slowly");
            self.worker.stats().overflows.add(1);
        }
        self.abandon_suspended();
        if self.transaction.is_watching() {
            self.transaction.unwatch(&mut self.worker.shared.store.open(self.worker.index));
        }
    }
}
