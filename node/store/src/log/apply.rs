//! Applies a frame's effects on a replica.

use std::collections::BTreeMap;
use std::sync::Arc;

use seawall_wire::command::{self, Command, Flags};
use seawall_wire::resp::{OwnedArgs, Reply, parse_int};
use seawall_wire::slot::Slot;

use super::effect::{Head, Kind, Malformed, Origin, Received};
use super::relay::{self, Relay, Relayed};
use crate::clock::Deadline;
use crate::collections::{Pack, SortedSet};
use crate::commands::{self, MAX_FIELD_DEADLINE};
use crate::db::{Call, Db};
use crate::key::{Key, KeyMark, KeyRef};
use crate::memory::NewItem;
use crate::notes::Note;
use crate::space::{STORE_SLOTS, Space};
use crate::store::Store;
use crate::usage::Usage;
use crate::value::{NewValue, Object, Type};

/// How many effects are prefetched together.
const WINDOW: usize = 32;
/// Work is counted in bytes copied. Other things count as what they cost in time.
const STEP_WORK: usize = 1 << 20;
const EFFECT_WORK: usize = 1 << 10;
const WORK_PER_PACKED_BYTE: usize = 16;

/// One worker's part in applying the log. Each worker reads every frame whole and applies the
/// effects of its own slots, so they need not wait for each other.
pub struct Applier {
    worker: usize,
    workers: usize,
    /// The values whose last piece has not come yet, which in a copy stream may take many frames.
    staged: BTreeMap<(Slot, Vec<u8>), Staged>,
    relayed: Relayed,
    /// It applies another shard's log, and its changes go into this shard's.
    is_importing: bool,
    /// What to add to each deadline, if the log is that of a shard with another clock.
    pub clock_lead_ms: i64,
    words: OwnedArgs,
    reply: Reply,
}

struct Staged {
    object: Object,
    deadline: Option<Deadline>,
    usage: Usage,
    /// What has happened to the value since it was frozen.
    patches: Vec<Vec<u8>>,
    relay: Option<Relay>,
}

/// What is left of a frame.
pub struct Frame<'f> {
    runs: Vec<&'f [u8]>,
    /// The run that the last effect came from.
    current: usize,
}

impl<'f> Frame<'f> {
    pub fn new(runs: impl IntoIterator<Item = &'f [u8]>) -> Self {
        Self { runs: runs.into_iter().collect(), current: 0 }
    }

    /// The next effect in stamp order. With `is_enough`, only if that belongs to the last one's record.
    #[inline]
    fn next(&mut self, is_enough: bool) -> Result<Option<Received<'f>>, Malformed> {
        let next = |run: &&[u8]| Received::peek(run);
        if !self.runs.get(self.current).and_then(next).is_some_and(|origin| origin.joined) {
            let unfinished = self.runs.iter().enumerate().filter(|(_, run)| !run.is_empty());
            match unfinished.min_by_key(|(_, run)| next(run).map(|origin| origin.stamp)) {
                Some((earliest, _)) if !is_enough => self.current = earliest,
                _ => return Ok(None),
            }
        }
        Received::take(&mut self.runs[self.current]).map(Some)
    }
}

impl Applier {
    pub fn new(worker: usize, workers: usize) -> Self {
        Self {
            worker,
            workers,
            staged: BTreeMap::new(),
            relayed: Relayed::default(),
            is_importing: false,
            clock_lead_ms: 0,
            words: OwnedArgs::default(),
            reply: Reply::default(),
        }
    }

    pub fn importing() -> Self {
        Self { is_importing: true, ..Self::new(0, 1) }
    }

    pub fn abandon_imports(&mut self, store: &Store) {
        self.relayed.abandon(store);
    }

    /// Empties this worker's slots.
    pub fn drop_everything(&mut self, store: &Store) {
        self.abandon_imports(store);
        std::mem::take(&mut self.staged).into_values().for_each(|staged| store.litter.discard(staged.object));
        store.open(self.worker).drop_slots((0..STORE_SLOTS as Slot).skip(self.worker).step_by(self.workers));
    }

    /// Applies a bounded number of effects. Returns false when the frame is done.
    pub fn step(&mut self, frame: &mut Frame<'_>, store: &Store) -> Result<bool, Malformed> {
        self.step_in(store.open(self.worker), frame)
    }

    /// The same, on a lane that has just been opened. Its clock stands at zero, so no key counts as expired.
    pub fn step_in(&mut self, mut db: Db<'_>, frame: &mut Frame<'_>) -> Result<bool, Malformed> {
        let store = db.context.store;
        let (mut effects, mut keys, mut work) = (Vec::with_capacity(WINDOW), Vec::with_capacity(WINDOW), 0);
        while work < STEP_WORK {
            while let Some(mut effect) = frame.next(effects.len() >= WINDOW || work >= STEP_WORK)? {
                let Head { origin: Origin { slot, .. }, kind, value_type, .. } = effect.head;
                if self.workers == 1
                    || usize::from(slot) % self.workers == self.worker
                    || kind == Kind::Unstage
                {
                    let is_copied = kind == Kind::Put || (kind == Kind::Open && value_type == Type::String);
                    work +=
                        EFFECT_WORK + effect.body.len() * if is_copied { 1 } else { WORK_PER_PACKED_BYTE };
                    keys.push(crate::KeyRef::new(Space::of(slot), slot, store.hasher.hash(effect.key), 1));
                    effect.head.deadline =
                        effect.head.deadline.map(|at| at.saturating_add(self.clock_lead_ms));
                    effects.push(effect);
                }
            }
            if effects.is_empty() {
                return Ok(false);
            }
            store.prefetch(&keys, usize::MAX, true);
            for (effect, key) in effects.drain(..).zip(keys.drain(..)) {
                self.apply(&mut db, &effect, key)?;
            }
            db.unlock();
        }
        Ok(true)
    }

    /// Leaves the slot locked, for an effect that is joined to this one.
    #[inline]
    fn apply(&mut self, db: &mut Db<'_>, effect: &Received<'_>, located: KeyRef) -> Result<(), Malformed> {
        let Received { head, body, .. } = *effect;
        let key = Key { bytes: effect.key, hash: located.hash, slot: located.slot };
        if !(head.origin.joined && db.holds(key.slot)) {
            db.unlock();
            db.lock([key.slot]);
        }
        if !self.staged.is_empty()
            && !matches!(head.kind, Kind::Note | Kind::Retire)
            && self.apply_to_staged(db, effect, located)?
        {
            return Ok(());
        }
        match head.kind {
            Kind::Put if head.value_type == Type::String => {
                db.entry(key).put_used(NewValue::String(body), head.deadline, head.usage);
            }
            Kind::Put
                if Type::PACKED.contains(&head.value_type) && NewItem::fits_packed(key.bytes, body.len()) =>
            {
                match head.value_type {
                    _ if body.is_empty() => return Err(Malformed),
                    Type::SortedSet => SortedSet::check_pack(body)?,
                    Type::Hash => _ = Pack::checked(body, 2)?,
                    _ => _ = Pack::checked(body, 1)?,
                }
                db.entry(key).put_used(NewValue::Packed(head.value_type, body), head.deadline, head.usage);
            }
            Kind::Put => return Err(Malformed),
            Kind::Open => {
                let hasher = db.context.store.hasher.derive(db.random().u64(..));
                let object = Object::unpacked(head.value_type, Pack::default(), hasher);
                let relay = self.is_importing.then(|| Relay::begin(db, key, head.value_type));
                let staged =
                    Staged { object, deadline: head.deadline, usage: head.usage, patches: Vec::new(), relay };
                self.absorb(db, staged, effect, located)?;
            }
            Kind::Spaces => db.context.store.spaces.restore(body).ok_or(Malformed)?,
            Kind::Clone => {
                if Arc::strong_count(&db.context.store.copiers) > 1 {
                    db.context.store.cloned.lock().push(KeyMark::new(key.slot, key.hash));
                }
                let (source, mut bytes) = (Key { bytes: body, hash: db.key(body).hash, ..key }, Vec::new());
                let found = db
                    .entry(source)
                    .into_item()
                    .map(|item| (item.value().detach(&mut bytes), item.deadline(), item.usage()));
                found
                    .into_iter()
                    .for_each(|(value, deadline, usage)| db.entry(key).put_used(value, deadline, usage));
            }
            Kind::Deadline => db.entry(key).set_deadline(head.deadline),
            Kind::Used => db.entry(key).set_count(head.usage.count()),
            Kind::Note => {
                let note =
                    *Note::ALL.get(usize::from(head.usage.0)).filter(|it| it.is_logged()).ok_or(Malformed)?;
                match head.deadline {
                    Some(deadline) => db.entry(key).set_note(note, body, deadline),
                    None => db.entry(key).drop_note(note),
                }
            }
            Kind::Retire => db.entry(key).retire(head.deadline.ok_or(Malformed)?, |_| {}),
            Kind::Delete => _ = db.entry(key).delete(),
            Kind::DropSlot => {
                db.unlock();
                db.drop_slots([key.slot]);
            }
            Kind::Patch if db.entry(key).exists() => self.patch(db, body, (key.bytes, located))?,
            Kind::Patch | Kind::Piece => {}
            Kind::Stage | Kind::Fill | Kind::Install | Kind::Unstage => {
                self.relayed.apply(db, effect, key)?
            }
        }
        Ok(())
    }

    /// Returns whether that is all there is to the effect.
    #[cold]
    fn apply_to_staged(
        &mut self,
        db: &mut Db<'_>,
        effect: &Received<'_>,
        key: KeyRef,
    ) -> Result<bool, Malformed> {
        let (litter, name) = (&db.context.store.litter, (key.slot, effect.key.to_vec()));
        if effect.head.kind == Kind::DropSlot {
            let of_slot =
                self.staged.extract_if((key.slot, Vec::new())..(key.slot + 1, Vec::new()), |_, _| true);
            of_slot.for_each(|(_, staged)| litter.discard(staged.object));
        }
        if matches!(effect.head.kind, Kind::Stage | Kind::Fill | Kind::Unstage | Kind::Spaces) {
            return Ok(false);
        }
        let Some(mut staged) = self.staged.remove(&name) else { return Ok(false) };
        match effect.head.kind {
            Kind::Piece => return self.absorb(db, staged, effect, key).map(|()| true),
            Kind::Patch => staged.patches.push(effect.body.to_vec()),
            Kind::Used => staged.usage = effect.head.usage,
            Kind::Deadline => staged.deadline = effect.head.deadline,
            _ => {
                litter.discard(staged.object);
                return Ok(false);
            }
        }
        self.staged.insert(name, staged);
        Ok(true)
    }

    fn absorb(
        &mut self,
        db: &mut Db<'_>,
        mut staged: Staged,
        piece: &Received<'_>,
        located: KeyRef,
    ) -> Result<(), Malformed> {
        let key = Key { bytes: piece.key, hash: located.hash, slot: located.slot };
        relay::absorb(&mut staged.object, piece.body, self.clock_lead_ms)?;
        staged.relay.iter().for_each(|relay| relay.pass_on(db, key, piece.body, self.clock_lead_ms));
        if !piece.head.is_last {
            self.staged.insert((located.slot, piece.key.to_vec()), staged);
            return Ok(());
        }
        staged.object.check_whole()?;
        match staged.relay {
            Some(relay) => relay.install(db, key, staged.object, staged.deadline, staged.usage),
            None => db.entry(key).put_used(NewValue::Object(staged.object), staged.deadline, staged.usage),
        }
        staged.patches.iter().try_for_each(|words| self.patch(db, words, (key.bytes, located)))
    }

    fn patch(
        &mut self,
        db: &mut Db<'_>,
        words: &[u8],
        (name, mut key): (&[u8], KeyRef),
    ) -> Result<(), Malformed> {
        self.words.clear();
        let sets_deadlines =
            self.clock_lead_ms != 0 && matches!(Pack(words).next(), Some(b"hpexpireat" | b"backup.load"));
        for (index, word) in Pack(words).enumerate() {
            if sets_deadlines && index == 2 {
                let at = parse_int(word).ok_or(Malformed)?.saturating_add(self.clock_lead_ms);
                self.words.push(at.clamp(0, MAX_FIELD_DEADLINE).to_string().as_bytes());
            } else {
                self.words.push(word);
            }
        }
        let args = self.words.args();
        let spec = (!args.is_empty()).then(|| command::resolve(args).ok()).flatten().ok_or(Malformed)?;
        let Command::Data(command) = spec.command else { return Err(Malformed) };
        let mut keys = 0;
        spec.for_each_key(args, |word| (key.word, keys) = (word as u32, keys + 1));
        if keys != 1 || spec.is(Flags::ROAMING) || args[key.word as usize] != *name {
            return Err(Malformed);
        }
        self.reply.out.truncate(0);
        let call = Call { args, keys: &[key], space: Space::of(key.slot) };
        commands::run(command, db, &call, &mut self.reply).map_err(|_| Malformed)
    }
}
