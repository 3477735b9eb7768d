//! What ACL checks and TLS cost.

use std::process::Command;

use anyhow::{Context, ensure};

use super::tolls::{TURNS_PER_ROUND, rate};
use crate::Options;
use crate::load::{self, Script};
use crate::report::{Better, Report, medians};
use crate::servers::{self, Cores, Process, free_ports};
use crate::workloads::Dataset;

const UNRESTRICTED: &str = "~* +@all";
/// The keys match only the last pattern.
const RESTRICTED: &str = "resetkeys ~cart:* ~user:* ~key:* -@dangerous +acl";
const TLS_KEYS: u64 = 100_000;
const REQUESTS_PER_KEY: u64 = 20;

/// One process serves both sides, in many short turns, and the figure is the median of the turns' ratios.
pub fn acls(options: &Options, datasets: &[Dataset]) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let node = &servers::seawall(options, "node --threads 1", Cores::Measured)?;
    println!("thousand operations per second of the server's CPU, and the share that a restricted user gets");
    for dataset in datasets {
        load::fill(node.port, &dataset.fill, dataset.keys)?;
        for row in dataset.rows(options).iter().filter(|row| !row.name.starts_with("cache.")) {
            let script = Script::random(row, dataset.keys, 0);
            let with = |rules| {
                ensure!(node.call(&format!("ACL SETUSER default {rules}"))? == "+OK", "cannot set the user");
                rate(options, node, &script)
            };
            let turn = |_| {
                let (restricted, free) = (with(RESTRICTED)?, with(UNRESTRICTED)?);
                Ok(vec![free, 100.0 * restricted / free])
            };
            let figures: Vec<_> = medians(options.rounds * TURNS_PER_ROUND, turn)?.collect();
            println!("{:16}  seawall {:7.1}  restricted {:5.1}%", row.name, figures[0], figures[1]);
        }
    }
    Ok(())
}

/// The load comes from `valkey-benchmark`, which speaks TLS.
pub fn tls(options: &Options) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let dir = tempfile::tempdir()?;
    let [cert, key] = ["cert", "key"].map(|name| dir.path().join(name).display().to_string());
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench";
    run(&mut Command::new("openssl"), &format!("{new} -out {cert} -keyout {key}"))?;
    let port = free_ports(1);
    let flags =
        format!("--tls-port {port} --tls-auth-clients no --tls-cert-file {cert} --tls-key-file {key}");
    let valkey = servers::peer(&options.valkey, &flags, Cores::Measured)?;
    let flags = format!("node --threads 1 --tls-cert {cert} --tls-key {key}");
    let seawall = servers::seawall(options, &flags, Cores::Measured)?;

    let keys = options.keys.map_or(TLS_KEYS, |keys| keys.min(TLS_KEYS));
    let requests = keys * REQUESTS_PER_KEY;
    let rate = |(server, port): (&Process, u16), load: &str| {
        let before = server.exact_cpu_seconds()?;
        let flags =
            format!("--tls --insecure -h 127.0.0.1 -p {port} -c 50 -d 100 -r {keys} -n {requests} -q {load}");
        run(&mut Command::new(&options.valkey_benchmark), &flags)?;
        anyhow::Ok(requests as f64 / (server.exact_cpu_seconds()? - before) / 1000.0)
    };
    let sides = [(&valkey, port), (&seawall, seawall.port)];
    sides.into_iter().try_for_each(|side| rate(side, "-t set -P 64").map(drop))?;
    let mut report =
        Report::new("thousand operations per second of the server's CPU, over TLS", Better::Higher);
    for (name, load) in [("get 100 B x16", "-t get -P 16"), ("get 100 B x64", "-t get -P 64")] {
        if options.wants(name) {
            let rates =
                medians(options.rounds, |_| sides.into_iter().map(|side| rate(side, load)).collect())?;
            report.row(name, &["valkey", "seawall"].into_iter().zip(rates).collect::<Vec<_>>(), true);
        }
    }
    report.finish()
}

fn run(command: &mut Command, words: &str) -> anyhow::Result<()> {
    let output =
        command.args(words.split(' ')).output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
