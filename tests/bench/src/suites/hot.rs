//! One key takes most of the reads through a router, before three shards with two replicas each.

use std::time::{Duration, Instant};

use anyhow::ensure;

use crate::Options;
use crate::load::{self, Script};
use crate::servers::{Cluster, Cores, Process};
use crate::workloads::Dataset;

const WARM_UP: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(20);

pub fn run(options: &Options, datasets: &[Dataset]) -> anyhow::Result<()> {
    Cores::Both.pin(std::process::id())?;
    for dataset in datasets {
        for row in dataset.rows(options) {
            let cluster = Cluster::start(options, 3, 2, "", Cores::Both)?;
            let (router, script) = (cluster.router(Cores::Both)?, &Script::random(&row, dataset.keys, 0));
            load::fill(router.port, &dataset.fill, dataset.keys)?;
            let counts = || cluster.nodes.iter().map(gets).collect::<anyhow::Result<Vec<_>>>();
            let began = Instant::now();
            let split_after = std::thread::scope(|scope| {
                let load = scope.spawn(|| load::repeat(router.port, script, WARM_UP));
                while !router.call("MEMORY HOTKEYS")?.contains("127.0.0.1") {
                    ensure!(!load.is_finished(), "the key was not split within {WARM_UP:?}");
                    std::thread::sleep(POLL);
                }
                Ok(began.elapsed())
            })?;
            let before = counts()?;
            let replies = load::repeat(router.port, script, options.round_time())?.without_errors()?.replies;
            let most = counts()?.iter().zip(before).map(|(after, before)| after - before).max().unwrap_or(0);
            let weights = &row.run.weights;
            let reads = replies as f64 * weights[0] as f64 / weights.iter().sum::<usize>() as f64;
            let share = 100.0 * most as f64 / reads;
            println!(
                "{}: split after {split_after:.0?}; the busiest node served {share:.1}% of {reads:.0} reads",
                row.name
            );
        }
    }
    Ok(())
}

fn gets(node: &Process) -> anyhow::Result<u64> {
    let info = node.call("INFO commandstats")?;
    let calls = info.split_once("cmdstat_get:calls=").and_then(|(_, rest)| rest.split_once(','));
    Ok(calls.map_or(Ok(0), |(calls, _)| calls.parse())?)
}
