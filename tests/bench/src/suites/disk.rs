//! Saving, loading, and writing with a log.

use std::time::{Duration, Instant};

use anyhow::ensure;
use tempfile::TempDir;

use super::while_sampling;
use crate::report::{Better, Report, medians};
use crate::servers::{Contender, Cores, Process, peer, seawall, wait_until};
use crate::workloads::Footprint;
use crate::{Options, load};

pub fn run(options: &Options, datasets: &[Footprint]) -> anyhow::Result<()> {
    Cores::Both.pin(std::process::id())?;
    let mut report = Report::new("milliseconds, and peak memory in percent of the steady", Better::Lower);
    for dataset in datasets.iter().filter(|dataset| options.wants(&dataset.name)) {
        let valkey = |dir: &str| peer(&options.valkey, &format!("--dir {dir}"), Cores::Both);
        let ours =
            |dir: &str| seawall(options, &format!("node --snapshot-every 1d --dir {dir}"), Cores::Both);
        let figures: Vec<_> =
            medians(options.rounds, |_| Ok([round(dataset, valkey)?, round(dataset, ours)?].concat()))?
                .collect();
        for (index, step) in [(0, "save"), (2, "load")] {
            let name = format!("{step} {}", dataset.name);
            report.row(&name, &[("valkey", figures[index]), ("seawall", figures[4 + index])], true);
            report.row("  peak memory", &[("seawall", figures[5 + index])], false);
        }
    }
    report.finish()
}

/// The time and the peak memory of a save, and then of a start until every key is there.
fn round(dataset: &Footprint, start: impl Fn(&str) -> anyhow::Result<Process>) -> anyhow::Result<[f64; 4]> {
    let dir = TempDir::new()?;
    let server = start(&dir.path().to_string_lossy())?;
    load::fill(server.port, &dataset.fill, dataset.keys)?;
    std::thread::sleep(Duration::from_secs(1));
    let (steady, count, began) = (server.resident_bytes()?, server.call("DBSIZE")?, Instant::now());
    let save = || {
        let reply = server.call("SAVE")?;
        ensure!(reply == "+OK", "SAVE gave {reply}");
        Ok(())
    };
    let save_peak = while_sampling(|| server.resident_bytes(), save)?;
    let save_time = began.elapsed();
    drop(server);

    let began = Instant::now();
    let server = start(&dir.path().to_string_lossy())?;
    let load = || wait_until("it has loaded", || Ok(server.call("DBSIZE")? == count));
    let load_peak = while_sampling(|| server.resident_bytes(), load)?;
    let millis = |time: Duration| time.as_secs_f64() * 1000.0;
    Ok([millis(save_time), 100.0 * save_peak / steady, millis(began.elapsed()), 100.0 * load_peak / steady])
}

/// The CPU of the child in which Valkey rewrites its log is not counted. Seawall's rewriting is.
pub fn logging(options: &Options) -> anyhow::Result<Vec<Contender>> {
    let valkey = peer(&options.valkey, "--appendonly yes --appendfsync everysec", Cores::Measured)?;
    let ours = seawall(options, "node --threads 1 --dir data --appendfsync everysec", Cores::Measured)?;
    Ok(vec![Contender::new("valkey", valkey, vec![]), Contender::new("seawall", ours, vec![])])
}
