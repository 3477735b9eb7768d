//! Finds the keys with the most load, from a sample of the requests.
//!
//! Each bucket of the sketch holds a majority vote among the keys that hash to it, so a sample costs
//! one bucket, and a key with over 1/256 of the load wins its own. Each window has another hash.

use std::cell::Cell;
use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{HotKey, LARGE_REPLY_BYTES, MAX_KEY_BYTES, MAX_SPLIT_KEYS};
use crate::command::{Flags, Spec};
use crate::database::Database;
use crate::resp::Args;
use crate::time::Mono;

/// Rates are measured over this long.
pub const WINDOW: Duration = Duration::from_millis(250);
const BUCKETS: usize = 256;
/// Fewer samples of a key in a window may be chance.
const MIN_SAMPLES: u32 = 4;
/// The mean number of requests between samples, at most: under light load, and under any.
const MAX_USUAL_INTERVAL: u32 = 64;
const MAX_INTERVAL: u32 = 1024;
/// A busy thread takes about this many samples in a window, which still shows a key with 1% of its load.
const SAMPLES_PER_WINDOW: u32 = 512;
/// A key at the threshold is sampled at least about this often in a second.
const SAMPLES_AT_THRESHOLD: u32 = 32;
const MAX_KEYS_PER_SAMPLE: usize = 16;

/// Picks one thread's samples: every large reply, and the others at random intervals.
#[derive(Debug)]
pub struct Sampler {
    left: Cell<u32>,
    usual_interval: u32,
    interval: Cell<u32>,
    /// Since when it has counted requests, and how many.
    counted: Cell<(Mono, u32)>,
    noise: Cell<u32>,
}

impl Sampler {
    pub fn new(hot_reads: u32) -> Self {
        let interval = match hot_reads {
            0 => MAX_USUAL_INTERVAL,
            _ => hot_reads.div_ceil(SAMPLES_AT_THRESHOLD).min(MAX_USUAL_INTERVAL),
        };
        Self {
            left: interval.into(),
            usual_interval: interval,
            interval: interval.into(),
            counted: Cell::default(),
            noise: 1.into(),
        }
    }

    /// Counts a request. After true, [`Sampler::take`] must be called.
    #[inline(always)]
    pub fn is_due(&self, reply_bytes: usize) -> bool {
        self.left.set(self.left.get() - 1);
        (self.left.get() == 0) | (reply_bytes >= LARGE_REPLY_BYTES)
    }

    /// How many requests the one that was just counted stands for, which may be none.
    pub fn take(&self, reply_bytes: usize, now: Mono) -> u32 {
        let weight = if self.left.get() == 0 { self.start_interval(now) } else { 0 };
        if reply_bytes >= LARGE_REPLY_BYTES { 1 } else { weight }
    }

    /// Returns the mean length of the one that has ended.
    fn start_interval(&self, now: Mono) -> u32 {
        let (ended, (since, requests)) = (self.interval.get(), self.counted.get());
        let (span, requests) = (now.since(since), requests.saturating_add(ended));
        self.counted.set(if span < WINDOW { (since, requests) } else { (now, 0) });
        if span >= WINDOW {
            let per_window = (f64::from(requests) / span.div_duration_f64(WINDOW)) as u32;
            self.interval.set((per_window / SAMPLES_PER_WINDOW).clamp(self.usual_interval, MAX_INTERVAL));
        }
        // A fixed interval could keep step with a client's pattern.
        self.noise.update(|noise| noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
        self.left.set(1 + (self.noise.get() >> 16) % (2 * self.interval.get() - 1));
        ended
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    pub database: Database,
    pub spec: &'a Spec,
    pub args: Args<'a>,
    pub reply_bytes: usize,
    /// How many requests it stands for.
    pub weight: u32,
    /// It was answered under a read lease.
    pub is_from_copy: bool,
}

/// For each second. Bytes are those of the replies to reads, and of the requests of writes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub reads: u64,
    pub read_bytes: u64,
    pub writes: u64,
    pub written_bytes: u64,
}

impl Rates {
    /// In small reads.
    pub fn read_load(&self) -> u64 {
        self.reads.saturating_add(self.read_bytes / LARGE_REPLY_BYTES as u64)
    }

    pub fn load(&self) -> u64 {
        let write_load = self.writes.saturating_add(self.written_bytes / LARGE_REPLY_BYTES as u64);
        self.read_load().saturating_add(write_load)
    }

    pub fn has_large_replies(&self) -> bool {
        self.read_bytes / self.reads.max(1) >= LARGE_REPLY_BYTES as u64
    }

    fn per_second(self, span: Duration) -> Self {
        let [reads, read_bytes, writes, written_bytes] =
            [self.reads, self.read_bytes, self.writes, self.written_bytes]
                .map(|count| (count as f64 / span.as_secs_f64()) as u64);
        Self { reads, read_bytes, writes, written_bytes }
    }
}

impl AddAssign for Rates {
    fn add_assign(&mut self, other: Self) {
        self.reads = self.reads.saturating_add(other.reads);
        self.read_bytes = self.read_bytes.saturating_add(other.read_bytes);
        self.writes = self.writes.saturating_add(other.writes);
        self.written_bytes = self.written_bytes.saturating_add(other.written_bytes);
    }
}

#[derive(Clone, Debug, Default)]
pub struct Heat {
    pub key: HotKey,
    pub direct: Rates,
    /// What this process has answered under a read lease.
    pub from_copy: Rates,
}

impl Heat {
    pub fn total(&self) -> Rates {
        let mut total = self.direct;
        total += self.from_copy;
        total
    }
}

#[derive(Clone, Debug, Default)]
struct Bucket {
    /// Counts since its key took the bucket.
    heat: Heat,
    lead: u64,
    samples: u32,
}

#[derive(Debug)]
pub struct Sketch {
    buckets: Vec<Bucket>,
    began: Mono,
    hottest: Vec<Heat>,
}

impl Sketch {
    pub fn new(now: Mono) -> Self {
        Self { buckets: vec![Bucket::default(); BUCKETS], began: now, hottest: Vec::new() }
    }

    pub fn add(&mut self, sample: Sample<'_>, now: Mono) {
        self.turn(now);
        let Sample { spec, args, weight, .. } = sample;
        let positions = || spec.keys.iter().flat_map(|keys| keys.find.positions(args));
        let (weight, keys) = (u64::from(weight), positions().count().max(1) as u64);
        let counts = if !spec.is(Flags::WRITE | Flags::MAY_WRITE) {
            Rates { reads: weight, read_bytes: weight * sample.reply_bytes as u64 / keys, ..Rates::default() }
        } else {
            let bytes = args.iter().map(<[u8]>::len).sum::<usize>() as u64;
            Rates { writes: weight, written_bytes: weight * bytes / keys, ..Rates::default() }
        };
        let names = positions().take(MAX_KEYS_PER_SAMPLE).map(|at| args.at(at));
        names.filter(|name| name.len() <= MAX_KEY_BYTES).for_each(|name| self.vote(&sample, name, counts));
    }

    /// The keys of the last whole window, the hottest first.
    pub fn hottest(&mut self, now: Mono) -> &[Heat] {
        self.turn(now);
        &self.hottest
    }

    fn vote(&mut self, sample: &Sample<'_>, name: &[u8], counts: Rates) {
        let mut hasher = DefaultHasher::new();
        (self.began, sample.database, name).hash(&mut hasher);
        let Bucket { heat, lead, samples } = &mut self.buckets[hasher.finish() as usize % BUCKETS];
        if (heat.key.database, &heat.key.name[..]) != (sample.database, name) {
            if *lead >= counts.load() {
                return *lead -= counts.load();
            }
            name.clone_into(&mut heat.key.name);
            heat.key.database = sample.database;
            (heat.direct, heat.from_copy, *lead, *samples) = Default::default();
        }
        *(if sample.is_from_copy { &mut heat.from_copy } else { &mut heat.direct }) += counts;
        (*lead, *samples) = (*lead + counts.load(), *samples + 1);
    }

    fn turn(&mut self, now: Mono) {
        let span = now.since(self.began);
        if span < WINDOW {
            return;
        }
        self.hottest.clear();
        for Bucket { heat, lead, samples } in &mut self.buckets {
            if *samples >= MIN_SAMPLES {
                let (direct, from_copy) = (heat.direct.per_second(span), heat.from_copy.per_second(span));
                self.hottest.push(Heat { key: heat.key.clone(), direct, from_copy });
            }
            (heat.direct, heat.from_copy, *lead, *samples) = Default::default();
        }
        self.hottest.retain(|heat| heat.total().load() > 0);
        self.hottest.sort_by_key(|heat| Reverse(heat.total().load()));
        self.hottest.truncate(MAX_SPLIT_KEYS);
        self.began = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command;
    use crate::hot::DEFAULT_HOT_READS;
    use crate::resp::OwnedArgs;

    /// The keys of a window in which request `n` of 200,000 reads the key, with the size, that `pick` gives.
    fn hottest(pick: impl Fn(usize) -> (String, usize)) -> Vec<Heat> {
        let (sampler, mut sketch) = (Sampler::new(DEFAULT_HOT_READS), Sketch::new(Mono(0)));
        for (key, reply_bytes) in (0..200_000).map(pick).filter(|(_, bytes)| sampler.is_due(*bytes)) {
            let request: OwnedArgs = ["get", &key].into_iter().collect();
            let (args, weight) = (request.args(), sampler.take(reply_bytes, Mono(1)));
            let spec = command::resolve(args).unwrap();
            sketch.add(Sample { database: 0, spec, args, reply_bytes, weight, is_from_copy: false }, Mono(1));
        }
        let found = sketch.hottest(Mono(0) + WINDOW).to_vec();
        assert!(sketch.hottest(Mono(0) + 2 * WINDOW).is_empty(), "they cool");
        found
    }

    #[test]
    fn keys_are_found_by_count_and_by_bytes_among_many_cold_ones() {
        let found = hottest(|number| match number {
            _ if number % 8 == 0 => ("often".into(), 10),
            _ if number % 1000 == 1 => ("large".into(), 1 << 20),
            _ => (number.to_string(), 10),
        });
        let names: Vec<_> = found.iter().map(|heat| &heat.key.name[..]).collect();
        assert_eq!(names, [b"often", b"large"]);
        assert!(found[0].direct.reads.abs_diff(100_000) < 15_000, "{found:?}");
        assert_eq!((found[1].direct.reads, found[1].direct.has_large_replies()), (800, true));
    }

    #[test]
    fn a_busy_thread_samples_less_often_and_its_weights_still_add_up() {
        let sampler = Sampler::new(DEFAULT_HOT_READS);
        let times = (0..1_000_000).map(|micros| Mono(1000 * micros)).filter(|_| sampler.is_due(0));
        let weights: Vec<_> = times.map(|now| sampler.take(0, now)).collect();
        assert!(weights.iter().sum::<u32>().abs_diff(1_000_000) < 50_000);
        assert!(weights.last().is_some_and(|weight| (400..600).contains(weight)), "{:?}", weights.last());
    }

    #[test]
    fn even_load_has_no_hot_key() {
        assert!(hottest(|number| ((number % 50_000).to_string(), 10)).is_empty());
    }
}
