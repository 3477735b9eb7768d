//! Half a shard's slots moving to a new shard, and a first replica copying it, while a client keeps it busy.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use seawall_wire::slot::SLOT_COUNT;

use crate::Options;
use crate::load::{self, Follower};
use crate::report::{Better, Report, medians};
use crate::servers::{Cluster, Cores, Process, await_replica, peer, valkey_cluster, wait_until};
use crate::workloads::Transfer;

/// Valkey's default.
const NODE_TIMEOUT_MS: u64 = 15_000;
/// The client writes no more keys than this, so that it adds little to a data set of other keys.
const MAX_CLIENT_KEYS: u64 = 2_000_000;
const SAMPLE_PAUSE: Duration = Duration::from_millis(5);

pub fn run(options: &Options, transfers: &[Transfer]) -> anyhow::Result<()> {
    Cores::Both.pin(std::process::id())?;
    let mut report = Report::new("milliseconds, and the source's peak memory in percent", Better::Lower);
    for transfer in transfers.iter().filter(|transfer| options.wants(&transfer.name)) {
        let round = |_| Ok([valkey(options, transfer)?, seawall(options, transfer)?].concat());
        let figures: Vec<_> = medians(options.rounds, round)?.collect();
        report.row(&transfer.name, &[("valkey", figures[0]), ("seawall", figures[3])], false);
        report.row("  longest wait", &[("valkey", figures[1]), ("seawall", figures[4])], false);
        // Valkey's would need its forked child's too.
        report.row("  peak memory", &[("seawall", figures[5])], false);
    }
    report.finish()
}

fn valkey(options: &Options, transfer: &Transfer) -> anyhow::Result<[f64; 3]> {
    let Some(replicas) = transfer.replicas else {
        let [primary, replica] = [(); 2].map(|()| peer(&options.valkey, "", Cores::Both));
        let (primary, replica) = (primary?, replica?);
        return measure(&primary, transfer, || {
            replica.call(&format!("REPLICAOF 127.0.0.1 {}", primary.port))?;
            await_replica(&primary, "settled")
        });
    };
    let nodes = valkey_cluster(options, [2, 1], replicas, NODE_TIMEOUT_MS)?;
    let (source, target) = (&nodes[0], &nodes[1]);
    let id = target.call("CLUSTER MYID")?;
    let (id, first, last) = (id.lines().last().unwrap_or_default(), SLOT_COUNT / 2, SLOT_COUNT - 1);
    measure(source, transfer, || {
        let reply = source.call(&format!("CLUSTER MIGRATESLOTS SLOTSRANGE {first} {last} NODE {id}"))?;
        ensure!(reply == "+OK", "Valkey refused the migration: {reply}");
        wait_until("Valkey has moved the slots", || {
            let state = source.call("CLUSTER GETSLOTMIGRATIONS")?;
            ensure!(!state.contains("failed"), "Valkey's migration failed: {state}");
            Ok(state.contains("success"))
        })
    })
}

fn seawall(options: &Options, transfer: &Transfer) -> anyhow::Result<[f64; 3]> {
    let replicas = transfer.replicas.unwrap_or(0);
    let mut cluster = Cluster::start(options, 1, replicas, "", Cores::Both)?;
    cluster.add_spares(1 + replicas, Cores::Both)?;
    let source = cluster.nodes.iter().find(|node| node.call("DEL absent").is_ok_and(|reply| reply == ":0"));
    let goal = if transfer.replicas.is_some() { "--shards 2" } else { "--shards 1 --replicas 1" };
    let figures = measure(source.context("no node takes writes")?, transfer, || {
        cluster.order(&format!("resize {goal}"))
    })?;
    let logs = cluster.sentinels.iter().map(Process::output).collect::<anyhow::Result<String>>()?;
    for trouble in ["promoted", "undone", "no longer eligible"] {
        ensure!(!logs.contains(trouble), "it did not go smoothly:\n{logs}");
    }
    Ok(figures)
}

/// Returns the time of `work`, the client's longest wait, and the source's peak memory.
fn measure(
    source: &Process,
    transfer: &Transfer,
    work: impl FnOnce() -> anyhow::Result<()> + Send,
) -> anyhow::Result<[f64; 3]> {
    load::fill(source.port, &transfer.fill, transfer.keys)?;
    std::thread::sleep(Duration::from_secs(1));
    let (mut client, steady) =
        (Follower::new(source.port, transfer.keys.min(MAX_CLIENT_KEYS)), source.resident_bytes()?);
    let (start, mut longest, mut peak, mut sampled_at) =
        (Instant::now(), Duration::ZERO, steady, Instant::now());
    std::thread::scope(|scope| {
        let work = scope.spawn(|| work().map(|()| start.elapsed()));
        while !work.is_finished() {
            longest = longest.max(client.batch()?);
            if sampled_at.elapsed() > SAMPLE_PAUSE {
                (peak, sampled_at) = (peak.max(source.resident_bytes()?), Instant::now());
            }
        }
        let took = work.join().expect("the work does not panic")?;
        Ok([took.as_secs_f64() * 1000.0, longest.as_secs_f64() * 1000.0, 100.0 * peak / steady])
    })
}
