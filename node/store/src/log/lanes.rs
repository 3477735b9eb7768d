//! The workers' buffers of effects, and cutting them into frames.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use seawall_wire::output::Output;
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use super::effect::{Effect, Origin};
use crate::db::RulesCopy;
use crate::key::KeyMark;
use crate::tally::LaneTally;

/// One lane's effects in one frame, in stamp order. Large values are shared with the store.
pub type Run = Vec<Bytes>;

#[repr(align(128))]
struct Lane {
    buffers: Mutex<Buffers>,
    tally: LaneTally,
}

struct Buffers {
    /// By the parity of the frame: while one is being cut, the next is already open.
    runs: [Output; 2],
    stamp: u64,
    tools: Tools,
}

/// What a lane keeps from one batch to the next for its holder.
pub struct Tools {
    pub scratch: Vec<u8>,
    pub random: fastrand::Rng,
    /// New keys that the evictor has not yet been told of.
    pub admitted: Vec<KeyMark>,
    pub rules: RulesCopy,
    pub jitter_phase: u64,
}

#[repr(align(128))]
pub struct Lanes {
    lanes: Box<[Lane]>,
    open_frame: AtomicU64,
    logging: AtomicBool,
}

impl Lanes {
    pub(crate) fn new(count: usize, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let lane = |_| {
            let tools = Tools {
                scratch: Vec::new(),
                random: random.fork(),
                admitted: Vec::new(),
                rules: RulesCopy::default(),
                jitter_phase: random.u64(..),
            };
            let buffers = Buffers { runs: Default::default(), stamp: 0, tools };
            Lane { buffers: buffers.into(), tally: LaneTally::default() }
        };
        let lanes = (0..count).map(lane).collect();
        Self { lanes, open_frame: AtomicU64::new(1), logging: AtomicBool::new(false) }
    }

    /// Starts logging a primary's writes into frame `open_frame`. Nobody may be writing, and the
    /// last frame must have been cut.
    pub fn start(&self, open_frame: u64) {
        self.open_frame.store(open_frame, SeqCst);
        self.logging.store(true, SeqCst);
    }

    /// It applies to the batches that begin afterwards. Returns whether it was logging before.
    pub fn set_logging(&self, is_logging: bool) -> bool {
        self.logging.swap(is_logging, SeqCst)
    }

    /// Every write that has been seen is in this frame or an earlier one.
    #[inline]
    pub fn open_frame(&self) -> u64 {
        self.open_frame.load(SeqCst)
    }

    /// Closes the open frame and returns its runs. Only one thread may cut.
    ///
    /// It takes each lane in turn, so every batch that began before the call has ended by its return.
    pub fn cut(&self) -> Vec<Run> {
        let parity = self.open_frame.fetch_add(1, SeqCst) as usize % 2;
        let runs = self.lanes.iter().map(|lane| lane.buffers.lock().runs[parity].take_pieces());
        runs.filter(|run| !run.is_empty()).collect()
    }

    /// Waits for the batches that have begun to end.
    pub fn fence(&self) {
        self.lanes.iter().for_each(|lane| drop(lane.buffers.lock()));
    }

    pub(crate) fn tallies(&self) -> impl Iterator<Item = &LaneTally> {
        self.lanes.iter().map(|lane| &lane.tally)
    }

    /// Takes all lanes, in order.
    #[inline]
    pub(crate) fn exclusive_journal(&self, lane: usize) -> Journal<'_> {
        let mut others: Vec<_> = self.lanes[..lane].iter().map(|lane| lane.buffers.lock()).collect();
        let journal = self.journal(lane);
        others.extend(self.lanes[lane + 1..].iter().map(|lane| lane.buffers.lock()));
        Journal { others: Some(others), ..journal }
    }

    #[inline]
    pub(crate) fn journal(&self, lane: usize) -> Journal<'_> {
        let Lane { buffers, tally } = &self.lanes[lane];
        let buffers = buffers.lock();
        Journal {
            lanes: self,
            buffers,
            others: None,
            tally,
            logging: false,
            parity: 0,
            last_slot: None,
            started_a_run: false,
        }
    }
}

/// A lane, held for one batch.
pub struct Journal<'s> {
    lanes: &'s Lanes,
    buffers: MutexGuard<'s, Buffers>,
    others: Option<Vec<MutexGuard<'s, Buffers>>>,
    tally: &'s LaneTally,
    logging: bool,
    parity: usize,
    last_slot: Option<Slot>,
    started_a_run: bool,
}

impl<'s> Journal<'s> {
    #[inline]
    pub fn begin_batch(&mut self, is_primary: bool, now: Mono) {
        self.logging = is_primary && self.lanes.logging.load(Relaxed);
        self.buffers.stamp = self.buffers.stamp.max(now.0);
    }

    /// Call it with the record's slots locked. Their locks then order the frames of one slot's
    /// records, and all of a record's effects go into one frame.
    #[inline]
    pub fn begin_record(&mut self) {
        self.parity = self.lanes.open_frame() as usize % 2;
        self.last_slot = None;
    }

    #[inline]
    pub fn record(&mut self, slot: Slot, slot_stamp: &mut u64, key: &[u8], effect: Effect<'_>) {
        if !self.logging {
            return;
        }
        let Buffers { runs, stamp, .. } = &mut *self.buffers;
        let joined = self.last_slot.replace(slot) == Some(slot);
        let run = &mut runs[self.parity];
        self.started_a_run |= run.is_empty();
        let origin =
            |may_join| Origin { stamp: next_stamp(stamp, slot_stamp), slot, joined: joined && may_join };
        effect.encode(origin, key, run);
    }

    #[inline]
    pub fn is_logging(&self) -> bool {
        self.logging
    }

    #[inline]
    pub fn started_a_run(&self) -> bool {
        self.started_a_run
    }

    #[inline]
    pub fn uncut_bytes(&self) -> usize {
        self.buffers.runs.iter().map(Output::len).sum()
    }

    #[inline]
    pub fn tally(&self) -> &'s LaneTally {
        self.tally
    }

    #[inline]
    pub fn tools(&mut self) -> &mut Tools {
        &mut self.buffers.tools
    }

    #[inline]
    pub fn is_exclusive(&self) -> bool {
        self.others.is_some()
    }
}

#[inline]
pub(super) fn next_stamp(of_run: &mut u64, of_slot: &mut u64) -> u64 {
    *of_run = (*of_run).max(*of_slot) + 1;
    *of_slot = *of_run;
    *of_run
}
