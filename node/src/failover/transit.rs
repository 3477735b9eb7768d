//! A primary's part in one migration, from its start until the topology shows its commit or abort.
//!
//! A timeout decides nothing here either. Once the source has ended the stream, or the target has
//! confirmed it, the commit may come at any time, so both hold commands until they know.

use std::ops::RangeInclusive;
use std::time::Duration;

use seawall_wire::address::Address;
use seawall_wire::peer::{Import, Pairing};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::{Incarnation, MigrationId, Topology};

/// The source starts to hold commands only within this many ticks of a probe, so not while there
/// is no leader to commit.
const PROBE_AGE_TICKS: u32 = 2;

/// The link over which the slots go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Passage {
    pub id: MigrationId,
    pub slots: RangeInclusive<Slot>,
    pub pairing: Pairing,
    pub source: Address,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transit {
    pub passage: Passage,
    pub is_source: bool,
    stage: Stage,
    tick: Duration,
    may_hold_until: Mono,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Copying,
    Holding,
    Ended(Import),
}

impl Transit {
    /// The part that `me` has in a topology, given the one that it had before.
    pub fn next(before: Option<Self>, topology: &Topology, me: Incarnation) -> Option<Self> {
        let migration = topology.migration.as_ref().filter(|migration| !migration.is_committed)?;
        if let Some(same) = before.filter(|before| before.passage.id == migration.id) {
            return Some(same);
        }
        let (source, target) = (topology.shard(migration.of.source)?, topology.shard(migration.of.target)?);
        let (primary, replica) = (source.primary.incarnation, target.primary.incarnation);
        let passage = Passage {
            id: migration.id,
            slots: migration.of.slots.clone(),
            pairing: Pairing { epoch: source.epoch, primary, replica },
            source: topology.current(&source.primary)?.address.clone(),
        };
        [primary, replica].contains(&me).then(|| Self {
            passage,
            is_source: me == primary,
            stage: Stage::Copying,
            tick: topology.settings.tick(),
            may_hold_until: Mono::PAST,
        })
    }

    /// Returns what to report.
    pub fn on_probe(&mut self, now: Mono) -> Option<(MigrationId, Import)> {
        self.may_hold_until = now + self.tick * PROBE_AGE_TICKS;
        if let Stage::Ended(import) = self.stage { Some((self.passage.id, import)) } else { None }
    }

    /// Starts to hold commands for the slots. Returns false if it is not the time for that.
    pub fn hold(&mut self, now: Mono) -> bool {
        let may_hold = self.stage == Stage::Copying && (!self.is_source || now < self.may_hold_until);
        if may_hold {
            self.stage = Stage::Holding;
        }
        may_hold
    }

    /// Takes back a hold, for a source that has not ended the stream.
    pub fn resume(&mut self) {
        self.stage = Stage::Copying;
    }

    pub fn on_import_ended(&mut self, import: Import) {
        self.stage = Stage::Ended(import);
    }

    pub fn held(&self) -> Option<RangeInclusive<Slot>> {
        matches!(self.stage, Stage::Holding | Stage::Ended(Import::Confirmed))
            .then(|| self.passage.slots.clone())
    }
}
