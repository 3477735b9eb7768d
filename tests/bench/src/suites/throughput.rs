//! Operations for each second of a server's CPU, which the load generator's own speed does not cap.

use anyhow::{Context, ensure};

use crate::Options;
use crate::load::{self, Script};
use crate::report::{Better, Report, medians};
use crate::servers::{Contender, Cores, await_replica, cpu_seconds};
use crate::workloads::Dataset;

/// Servers that differ by more in their share of null replies are not doing the same work.
const NULL_SHARE_SLACK: f64 = 0.05;

pub fn run(
    options: &Options,
    datasets: &[Dataset],
    start: fn(&Options) -> anyhow::Result<Vec<Contender>>,
) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let mut report = Report::new("thousand operations per second of the server's CPU", Better::Higher);
    for dataset in datasets.iter().filter(|dataset| !dataset.rows(options).is_empty()) {
        let contenders = start(options)?;
        for contender in &contenders {
            load::fill(contender.measured.port, &dataset.fill, dataset.keys).context(contender.name)?;
        }
        for row in dataset.rows(options) {
            let rates = medians(options.rounds, |seed| {
                round(options, &contenders, &Script::random(&row, dataset.keys, seed))
                    .context(row.name.clone())
            })?;
            let figures: Vec<_> = contenders.iter().map(|contender| contender.name).zip(rates).collect();
            // Without pipelining, the kernel does most of the work.
            report.row(&row.name, &figures, row.depth > 1);
        }
    }
    report.finish()
}

fn round(options: &Options, contenders: &[Contender], script: &Script) -> anyhow::Result<Vec<f64>> {
    let (mut rates, mut null_shares) = (Vec::new(), Vec::new());
    for Contender { name, measured, has_replica, .. } in contenders {
        // Sending the log is part of the work, however late it is done.
        let settled_cpu = || {
            if *has_replica {
                await_replica(measured, "settled").context(*name)?;
            }
            cpu_seconds(measured.pid())
        };
        let before = settled_cpu()?;
        let outcome = load::repeat(measured.port, script, options.round_time());
        let outcome = outcome.and_then(load::Outcome::without_errors).context(*name)?;
        rates.push(outcome.replies as f64 / (settled_cpu()? - before) / 1000.0);
        null_shares.push(outcome.nulls as f64 / outcome.replies as f64);
    }
    let agree = null_shares.iter().all(|share| (share - null_shares[0]).abs() <= NULL_SHARE_SLACK);
    ensure!(agree, "the servers disagree on the share of null replies: {null_shares:?}");
    Ok(rates)
}
