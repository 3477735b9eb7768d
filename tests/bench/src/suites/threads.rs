//! How the store scales, without the kernel's share: two threads against one, by the wall clock.
//!
//! Each thread parses, prefetches and executes as a node's worker does. The log is on, and the first
//! thread cuts it.

use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use seawall_store::{Authority, Clock, Config, KeyRef, Store};
use seawall_wire::answers::Mode;
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::resp::{Protocol, Reply, Requests};
use seawall_wire::time::Mono;

use crate::Options;
use crate::load::Script;
use crate::report::{Better, Report, medians};
use crate::servers::Cores;
use crate::workloads::Dataset;

const CUT_INTERVAL: Duration = Duration::from_millis(1);

pub fn run(options: &Options, datasets: &[Dataset]) -> anyhow::Result<()> {
    Cores::Both.pin(std::process::id())?;
    let mut report = Report::new("thousand operations per second", Better::Higher);
    for dataset in datasets.iter().filter(|dataset| !dataset.rows(options).is_empty()) {
        let (store, origin) = (
            &Store::new(Config {
                lanes: 2,
                seed: [1, 2, 3, 4],
                mode: Mode::Standalone,
                memory_limit: 1 << 32,
            }),
            Instant::now(),
        );
        store.lanes().start(1);
        for script in Script::fills(&dataset.fill, dataset.keys) {
            Worker::new(store, 0, origin).run(script.batches())?;
        }
        for row in dataset.rows(options) {
            let scripts = [0, 1].map(|seed| Script::random(&row, dataset.keys, seed));
            let rate = |threads| rate(store, origin, &scripts[..threads], options.round_time());
            let rates = medians(options.rounds, |_| Ok(vec![rate(1)?, rate(2)?]))?;
            report.row(&row.name, &["one", "two"].into_iter().zip(rates).collect::<Vec<_>>(), true);
        }
    }
    report.finish()
}

/// Runs each script on a thread of its own.
fn rate(store: &Store, origin: Instant, scripts: &[Script], time: Duration) -> anyhow::Result<f64> {
    let start = Instant::now();
    let operations = std::thread::scope(|scope| {
        let threads = scripts.iter().enumerate().map(|(lane, script)| {
            let batches = script.batches().cycle().take_while(move |_| start.elapsed() < time);
            scope.spawn(move || Worker::new(store, lane, origin).run(batches))
        });
        let threads: Vec<_> = threads.collect();
        threads
            .into_iter()
            .map(|thread| thread.join().expect("the store does not panic"))
            .sum::<anyhow::Result<usize>>()
    })?;
    Ok(operations as f64 / start.elapsed().as_secs_f64() / 1000.0)
}

struct Worker<'a> {
    store: &'a Store,
    lane: usize,
    origin: Instant,
    requests: Requests,
    /// Each request's command, and where its keys end.
    prepared: Vec<(&'static Spec, usize)>,
    keys: Vec<KeyRef>,
    reply: Reply,
}

impl<'a> Worker<'a> {
    fn new(store: &'a Store, lane: usize, origin: Instant) -> Self {
        let (requests, prepared, keys) = Default::default();
        let reply = Reply::new(Protocol::Resp2);
        Self { store, lane, origin, requests, prepared, keys, reply }
    }

    fn run<'b>(mut self, batches: impl Iterator<Item = (&'b [u8], usize)>) -> anyhow::Result<usize> {
        let (mut operations, mut next_cut) = (0, Duration::ZERO);
        for (bytes, count) in batches {
            let now = self.origin.elapsed();
            self.requests.buffer().extend_from_slice(bytes);
            self.prepare(count)?;
            self.execute(now)?;
            operations += self.prepared.len();
            if self.lane == 0 && now >= next_cut {
                drop(self.store.lanes().cut());
                next_cut = now + CUT_INTERVAL;
            }
        }
        Ok(operations)
    }

    fn prepare(&mut self, count: usize) -> anyhow::Result<()> {
        self.prepared.clear();
        self.keys.clear();
        for request in 0..self.requests.next_batch(count)? {
            let args = self.requests.get(request);
            let spec = command::resolve(args).map_err(|error| anyhow!("{error:?}"))?;
            self.store.locate(0, spec, args, &mut self.keys);
            self.prepared.push((spec, self.keys.len()));
        }
        let will_write = self.prepared.iter().any(|(spec, _)| spec.is(Flags::WRITE));
        self.store.prefetch(&self.keys, usize::MAX, will_write);
        Ok(())
    }

    fn execute(&mut self, now: Duration) -> anyhow::Result<()> {
        let mut db = self.store.open(self.lane);
        db.act_as(Authority::Primary(1), Clock { mono: Mono(now.as_nanos() as u64), ..Clock::default() });
        let mut first_key = 0;
        for (request, &(spec, end)) in self.prepared.iter().enumerate() {
            let Command::Data(command) = spec.command else { bail!("only data commands run in the store") };
            db.execute(command, self.requests.get(request), &self.keys[first_key..end], &mut self.reply)
                .map_err(|error| anyhow!("{error:?}"))?;
            first_key = end;
        }
        self.reply.out.truncate(0);
        Ok(())
    }
}
