//! Saturates both cores with a whole cluster and its load, and counts the failovers that this causes.

use std::time::Duration;

use anyhow::ensure;

use crate::Options;
use crate::load::{self, Outcome, Script};
use crate::servers::{Cluster, Cores};
use crate::workloads::Dataset;

const DEFAULT_TIME: Duration = Duration::from_secs(600);

pub fn run(options: &Options, datasets: &[Dataset]) -> anyhow::Result<()> {
    Cores::Both.pin(std::process::id())?;
    let time = options.time.unwrap_or(DEFAULT_TIME);
    for dataset in datasets {
        for row in dataset.rows(options) {
            let cluster = Cluster::start(options, 3, 1, "", Cores::Both)?;
            let routers = [cluster.router(Cores::Both)?, cluster.router(Cores::Both)?];
            let epochs = cluster.epochs()?;
            load::fill(routers[0].port, &dataset.fill, dataset.keys)?;
            let script = &Script::random(&row, dataset.keys, 0);
            let outcomes = std::thread::scope(|scope| {
                let loads = routers
                    .each_ref()
                    .map(|router| scope.spawn(move || load::repeat(router.port, script, time)));
                loads.map(|load| load.join().expect("the load does not panic"))
            });
            let outcomes = outcomes.into_iter().collect::<anyhow::Result<Vec<_>>>()?;
            let failovers = cluster.epochs()? - epochs;
            let replies: u64 = outcomes.iter().map(|outcome| outcome.replies).sum();
            let errors: u64 = outcomes.iter().map(|outcome| outcome.errors).sum();
            println!(
                "{}: {replies} operations in {time:?}, {errors} errors, {failovers} failovers",
                row.name
            );
            ensure!(failovers == 0, "load alone caused a failover");
            outcomes.into_iter().try_for_each(|outcome| Outcome::without_errors(outcome).map(drop))?;
        }
    }
    Ok(())
}
