//! The hit ratio of the store's default rule at a capacity counted in keys, beside exact LRU and S3-FIFO.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::path::Path;
use std::process::Command as Program;

use anyhow::{Context, anyhow, bail, ensure};
use rand::SeedableRng;
use rand::rngs::SmallRng;
use seawall_store::{Authority, Clock, Config, Room, Store};
use seawall_wire::answers::Mode;
use seawall_wire::command::{self, Command};
use seawall_wire::resp::{OwnedArgs, Reply};

use crate::Options;
use crate::load::Zipf;
use crate::workloads::Trace;

const MAX_READS: usize = 1_000_000;
/// In points of hit ratio.
const ALLOWED_GAP_TO_S3_FIFO: f64 = 0.5;

pub fn run(options: &Options, traces: &[Trace]) -> anyhow::Result<()> {
    println!("percent of reads that hit");
    let mut shortfalls = Vec::new();
    for Trace { name, capacities } in traces.iter().filter(|trace| options.wants(&trace.name)) {
        let reads = match &options.traces {
            _ if name == "zipf" => zipf(),
            Some(dir) => read(&dir.join(format!("{name}.trace.xz")))?,
            None => continue,
        };
        for &capacity in capacities {
            let hits = [lru(&reads, capacity), s3_fifo(&reads, capacity), seawall(&reads, capacity)?];
            let [lru, s3_fifo, ours] = hits.map(|hits| 100.0 * hits as f64 / reads.len() as f64);
            let row = format!("{name}, {capacity} keys");
            println!("{row:26}  lru {lru:.2}  s3-fifo {s3_fifo:.2}  seawall {ours:.2}");
            shortfalls.extend((ours < lru.max(s3_fifo - ALLOWED_GAP_TO_S3_FIFO)).then_some(row));
        }
    }
    ensure!(shortfalls.is_empty(), "below LRU, or more than half a point below S3-FIFO: {shortfalls:?}");
    Ok(())
}

fn zipf() -> Vec<u32> {
    let (zipf, mut random) = (Zipf::new(10_000, 1.2), SmallRng::seed_from_u64(0));
    (0..100_000).map(|_| zipf.draw(&mut random) as u32).collect()
}

/// Key numbers of four bytes, big-endian.
fn read(path: &Path) -> anyhow::Result<Vec<u32>> {
    let output = Program::new("xz").arg("-dc").arg(path).output().context("cannot run xz")?;
    ensure!(output.status.success(), "cannot read {}", path.display());
    Ok(output.stdout.as_chunks().0.iter().take(MAX_READS).map(|key| u32::from_be_bytes(*key)).collect())
}

fn lru(reads: &[u32], capacity: usize) -> usize {
    let (mut times, mut by_time, mut hits) = (HashMap::new(), BTreeMap::new(), 0);
    for (time, &key) in reads.iter().enumerate() {
        hits += usize::from(times.insert(key, time).and_then(|last| by_time.remove(&last)).is_some());
        by_time.insert(time, key);
        if by_time.len() > capacity {
            by_time.pop_first().map(|(_, oldest)| times.remove(&oldest));
        }
    }
    hits
}

/// A tenth is the small queue, which a key leaves for the main one if it was read again.
fn s3_fifo(reads: &[u32], capacity: usize) -> usize {
    let (mut small, mut main) = (VecDeque::new(), VecDeque::new());
    let (mut uses, mut ghosts, mut evictions, mut hits) =
        (HashMap::<u32, u8>::new(), HashMap::<u32, usize>::new(), 0, 0);
    for &key in reads {
        if let Some(count) = uses.get_mut(&key) {
            (*count, hits) = (3.min(*count + 1), hits + 1);
            continue;
        }
        let is_ghost = ghosts.remove(&key).is_some_and(|since| evictions - since <= capacity * 9 / 10);
        while uses.len() >= capacity {
            let is_from_small = small.len() >= capacity / 10 || main.is_empty();
            let oldest =
                if is_from_small { &mut small } else { &mut main }.pop_front().expect("the cache is full");
            if let Some(count @ 1..) = uses.remove(&oldest) {
                uses.insert(oldest, if is_from_small { 0 } else { count - 1 });
                main.push_back(oldest);
            } else if is_from_small {
                ghosts.insert(oldest, evictions);
                evictions += 1;
            }
        }
        uses.insert(key, 0);
        if is_ghost { &mut main } else { &mut small }.push_back(key);
    }
    hits
}

/// Reads each key and fills it on a miss.
fn seawall(reads: &[u32], capacity: usize) -> anyhow::Result<usize> {
    let store = Store::new(Config { lanes: 1, seed: [1, 2, 3, 4], mode: Mode::Standalone, memory_limit: 0 });
    let (mut reply, mut keys) = (Reply::default(), Vec::new());
    let mut run = |words: &[&[u8]]| {
        let (request, mut db) = (words.iter().collect::<OwnedArgs>(), store.open(0));
        db.act_as(Authority::Primary(1), Clock::default());
        while words.len() > 2 && !db.has_room() {
            ensure!(db.make_room() != Room::Exhausted, "nothing can be evicted");
        }
        let spec = command::resolve(request.args()).map_err(|error| anyhow!("{error:?}"))?;
        let Command::Data(command) = spec.command else { bail!("only data commands run in the store") };
        keys.clear();
        reply.out.truncate(0);
        store.locate(0, spec, request.args(), &mut keys);
        db.execute(command, request.args(), &keys, &mut reply).map_err(|error| anyhow!("{error:?}"))?;
        Ok(reply.out.len() != "$-1\r\n".len())
    };
    for (index, key) in reads.iter().map(|key| key.to_be_bytes()).enumerate() {
        if !run(&[b"get", &key])? {
            run(&[b"set", &key, b"value", b"ex", b"60"])?;
        }
        if index == 0 {
            // A write may take the store one key over its limit.
            store.set_memory_limit(store.used_bytes() * (capacity as u64 - 1));
        }
    }
    Ok(store.totals().hits as usize)
}
