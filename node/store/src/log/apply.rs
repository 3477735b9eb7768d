//! Applies a frame's effects on a replica.

use seawall_wire::command::{self, Command};
use seawall_wire::resp::Reply;
use seawall_wire::slot::{SLOT_COUNT, Slot};

use super::effect::{Kind, Malformed, Received};
use crate::commands;
use crate::db::{Call, Db};
use crate::key::{Key, KeyRef};
use crate::store::Store;
use crate::value::NewValue;

/// How many effects are prefetched together, and how many such windows make a step.
const WINDOW: usize = 32;
const WINDOWS_PER_STEP: usize = 32;
const STEP_BYTES: usize = 1 << 20;

/// One worker's share of one frame. Each worker reads the whole frame and applies the effects of
/// its own slots, so they need not wait for each other.
pub struct Applier<'f> {
    runs: Vec<&'f [u8]>,
    /// The run that the last effect came from.
    current: usize,
    worker: usize,
    workers: usize,
}

impl<'f> Applier<'f> {
    pub fn new(runs: impl IntoIterator<Item = &'f [u8]>, worker: usize, workers: usize) -> Self {
        Self { runs: runs.into_iter().collect(), current: 0, worker, workers }
    }

    /// The slots that a worker applies.
    pub fn slots(worker: usize, workers: usize) -> impl Iterator<Item = Slot> {
        (0..SLOT_COUNT as Slot).skip(worker).step_by(workers)
    }

    /// Applies a bounded number of effects. Returns false when the frame is done.
    pub fn step(&mut self, store: &Store) -> Result<bool, Malformed> {
        // Its clock stands at zero, so no key counts as expired.
        let mut db = store.open(self.worker);
        let (mut effects, mut keys) = (Vec::with_capacity(WINDOW), Vec::with_capacity(WINDOW));
        let mut applied_bytes = 0;
        for _ in 0..WINDOWS_PER_STEP {
            self.read_window(&mut effects)?;
            if effects.is_empty() {
                return Ok(false);
            }
            keys.clear();
            keys.extend(
                effects
                    .iter()
                    .map(|effect| store.announce(effect.origin.slot, store.hasher.hash(effect.key), 1)),
            );
            store.prefetch(&keys, effects[0].body.len(), true);
            for (effect, key) in effects.iter().zip(&keys) {
                apply(&mut db, effect, *key)?;
                applied_bytes += effect.body.len();
            }
            db.unlock();
            if applied_bytes > STEP_BYTES {
                break;
            }
        }
        Ok(true)
    }

    /// The next effects of this worker in stamp order, ending with a whole record.
    fn read_window(&mut self, effects: &mut Vec<Received<'f>>) -> Result<(), Malformed> {
        effects.clear();
        loop {
            let next = |run: &&[u8]| Received::peek(run);
            if !self.runs.get(self.current).and_then(next).is_some_and(|origin| origin.joined) {
                let unfinished = self.runs.iter().enumerate().filter(|(_, run)| !run.is_empty());
                match unfinished.min_by_key(|(_, run)| next(run).map(|origin| origin.stamp)) {
                    Some((earliest, _)) if effects.len() < WINDOW => self.current = earliest,
                    _ => return Ok(()),
                }
            }
            let effect = Received::take(&mut self.runs[self.current])?;
            if self.workers == 1 || usize::from(effect.origin.slot) % self.workers == self.worker {
                effects.push(effect);
            }
        }
    }
}

/// Leaves the slot locked, for an effect that is joined to this one.
fn apply(db: &mut Db<'_>, effect: &Received<'_>, located: KeyRef) -> Result<(), Malformed> {
    let key = Key { bytes: effect.key, hash: located.hash, slot: located.slot };
    if !(effect.origin.joined && db.holds(key.slot)) {
        db.unlock();
        db.lock([key.slot]);
    }
    match effect.kind {
        Kind::PutString => db.entry(key).put(NewValue::String(effect.body), effect.deadline),
        Kind::Deadline => db.entry(key).set_deadline(effect.deadline),
        Kind::Delete => _ = db.entry(key).delete(),
        Kind::DropSlot => {
            db.unlock();
            db.drop_slots([key.slot]);
        }
        Kind::Patch if db.entry(key).exists() => {
            let words = effect.words()?;
            let spec = command::resolve(words.args()).map_err(|_| Malformed)?;
            let Command::Data(command) = spec.command else { return Err(Malformed) };
            let call = Call { args: words.args(), keys: &[located] };
            commands::run(command, db, &call, &mut Reply::default()).map_err(|_| Malformed)?;
        }
        Kind::Patch => {}
    }
    Ok(())
}
