//! What the workers may do, and when a reply may leave.

use std::ops::RangeInclusive;

use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, Incarnation, Position, ShardId};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gate {
    pub shard: Option<ShardId>,
    pub access: Access,
    /// An epoch that this node handed over with everything confirmed, and on how many replicas.
    pub sealed: Option<(Epoch, usize)>,
    /// Slots whose migration may commit at any moment.
    pub held: Option<RangeInclusive<Slot>>,
    pub storage: Storage,
}

/// How far the log is on disk.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Storage {
    pub has_log: bool,
    pub stored: Position,
    /// The same for each replica that keeps a log.
    pub on_replicas: SmallVec<Position, 2>,
    /// `appendfsync always`: every write is confirmed, and waits for the disk.
    pub is_awaited: bool,
    pub is_broken: bool,
    pub is_loading: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Spare,
    Replica {
        /// Its copy has caught up at some point, so clients may ask to read it.
        readable: bool,
        /// Until then it redirects to its primary. Afterwards the owner is in doubt.
        trusted_until: Mono,
    },
    Primary(Lease),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    pub epoch: Epoch,
    /// False while taking or handing over.
    pub accepting: bool,
    /// No replica takes over before this.
    pub held_until: Mono,
    /// From then on some eligible replica may lack a write that is older than T.
    pub fresh_until: Mono,
    /// Every replica that could be promoted has the log up to this frame.
    pub confirmed: u64,
    /// The frame that each eligible replica has acknowledged.
    pub acknowledged: SmallVec<(Incarnation, u64), 2>,
}

impl Lease {
    /// The lease of a node that nobody can replace.
    pub fn unconditional(epoch: Epoch) -> Self {
        let (held_until, fresh_until) = (Mono::NEVER, Mono::NEVER);
        Self {
            epoch,
            accepting: true,
            held_until,
            fresh_until,
            confirmed: u64::MAX,
            acknowledged: SmallVec::new(),
        }
    }

    /// The check before executing.
    #[inline]
    pub fn admits(&self, now: Mono, is_write: bool) -> bool {
        self.accepting && self.covers(now, is_write)
    }

    #[inline]
    fn covers(&self, now: Mono, is_write: bool) -> bool {
        now < self.held_until && (!is_write || now < self.fresh_until)
    }
}

/// What must hold before the replies to some executed commands may leave.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Need {
    pub epoch: Epoch,
    pub wrote: bool,
    /// The frame that must be confirmed; 0 for none.
    pub frame: u64,
}

impl Need {
    #[inline]
    pub fn is_met_by(self, position: Position) -> bool {
        self.frame == 0 || position >= Position { epoch: self.epoch, offset: self.frame }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    Now,
    Later,
    /// The node was deposed first, so the outcome is unknown.
    Never,
}

impl Gate {
    #[inline]
    pub fn lease(&self) -> Option<&Lease> {
        if let Access::Primary(lease) = &self.access { Some(lease) } else { None }
    }

    /// The check after executing, since a process can be paused anywhere. Read `now` after the
    /// commands ran. A lease that lapsed and was renewed in the same epoch had no successor meanwhile.
    #[inline]
    pub fn release(&self, need: Need, now: Mono) -> Release {
        match self.lease().filter(|lease| lease.epoch == need.epoch) {
            Some(lease)
                if lease.covers(now, need.wrote)
                    && lease.confirmed >= need.frame
                    && (!self.storage.is_awaited || need.is_met_by(self.storage.stored)) =>
            {
                Release::Now
            }
            _ if self.sealed.is_some_and(|(epoch, _)| epoch == need.epoch) => Release::Now,
            Some(_) => Release::Later,
            None => Release::Never,
        }
    }

    /// How many eligible replicas are known to have the frame.
    pub fn copies(&self, need: Need) -> usize {
        match (self.sealed, self.lease()) {
            (Some((epoch, replicas)), _) if epoch == need.epoch => replicas,
            (_, Some(lease)) if lease.epoch == need.epoch => {
                lease.acknowledged.iter().filter(|(_, frame)| *frame >= need.frame).count()
            }
            _ => 0,
        }
    }
}
