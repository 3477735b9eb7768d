//! What `CACHE.GET`, and rules for other keys, cost a node beside plain commands without rules.
//!
//! The differences are a few percent. So one process serves all sides, in many short turns, and a
//! figure is the median of the turns' ratios.

use std::time::Duration;

use anyhow::Context;

use crate::Options;
use crate::load::{self, Script};
use crate::report::medians;
use crate::servers::{self, Cluster, Cores, Process};
use crate::workloads::Dataset;

pub const TURNS_PER_ROUND: u64 = 7;
const TURN: Duration = Duration::from_millis(200);
const RULES: usize = 100;

pub fn run(options: &Options, datasets: &[Dataset]) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let cluster = Cluster::start(options, 1, 0, "", Cores::Other)?;
    let (node, valkey) = (&cluster.nodes[0], &servers::peer(&options.valkey, "", Cores::Measured)?);
    Cores::Measured.pin(node.pid())?;
    // The patterns start as the keys do, which makes them harder to tell apart.
    let rule = |number| format!("[[rule]]\npattern = 'key:part{number}:*'\nttl-jitter = '10%'\n");
    let rules: String = (0..RULES).map(rule).collect();
    println!("thousand operations per second of the server's CPU, and the share of them that is left");
    for dataset in datasets {
        [node, valkey].iter().try_for_each(|server| load::fill(server.port, &dataset.fill, dataset.keys))?;
        let rows = dataset.rows(options);
        for row in rows.iter().filter(|row| !row.name.starts_with("cache.")) {
            let plain = Script::random(row, dataset.keys, 0);
            let leased = rows.iter().find(|other| other.name == format!("cache.{}", row.name));
            let leased = leased.map(|row| Script::random(row, dataset.keys, 0));
            let turn = |_| {
                cluster.apply_rules(&rules)?;
                let ruled = rate(options, node, &plain)?;
                cluster.apply_rules("# no rules")?;
                let own = rate(options, node, &plain)?;
                let leased = leased.as_ref().map_or(Ok(f64::NAN), |script| rate(options, node, script))?;
                Ok(vec![rate(options, valkey, &plain)?, own, 100.0 * ruled / own, 100.0 * leased / own])
            };
            let figures: Vec<_> =
                medians(options.rounds * TURNS_PER_ROUND, turn).context(row.name.clone())?.collect();
            print!(
                "{:16}  valkey {:7.1}  seawall {:7.1}  with {RULES} rules {:5.1}%",
                row.name, figures[0], figures[1], figures[2]
            );
            println!("{}", leased.map_or(String::new(), |_| format!("  as CACHE.GET {:5.1}%", figures[3])));
        }
    }
    Ok(())
}

pub fn rate(options: &Options, server: &Process, script: &Script) -> anyhow::Result<f64> {
    let before = server.exact_cpu_seconds()?;
    let outcome = load::repeat(server.port, script, options.time.unwrap_or(TURN))?.without_errors()?;
    Ok(outcome.replies as f64 / (server.exact_cpu_seconds()? - before) / 1000.0)
}
