//! The time from a fault until every shard that it struck takes a write again.
//!
//! Each round has a new cluster of three shards. The probe asks the struck primaries' replicas
//! directly, so the figure holds no client's retry policy.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Context;
use rustix::process::Signal;

use crate::Options;
use crate::report::{Better, Report, medians};
use crate::servers::{Cluster, Cores, Process, await_replica, valkey_cluster};
use crate::workloads::Fault;

const SHARDS: usize = 3;
const PROBE_PAUSE: Duration = Duration::from_millis(2);
const GIVE_UP: Duration = Duration::from_secs(10);

pub fn run(options: &Options, faults: &[Fault]) -> anyhow::Result<()> {
    let unit = format!("milliseconds until writes resume (never: not within {GIVE_UP:?})");
    let mut report = Report::new(&unit, Better::Lower);
    for fault in faults.iter().filter(|fault| options.wants(&fault.name)) {
        let times = medians(options.rounds, |round| {
            // The rounds strike at different points between two heartbeats.
            let calm = Duration::from_millis(1000 + fault.timeout_ms * round / options.rounds);
            let mut times = Vec::new();
            // Valkey has no sentinels to lose.
            if !fault.leader {
                times.push(outage(
                    &valkey_cluster(options, [SHARDS; 2], 1, fault.timeout_ms)?,
                    None,
                    fault,
                    calm,
                )?);
            }
            let flags = format!("--failover-timeout {}ms", fault.timeout_ms);
            let cluster = Cluster::start(options, SHARDS, 1, &flags, Cores::Both)?;
            times.push(outage(
                &cluster.nodes,
                fault.leader.then(|| cluster.leader()).transpose()?,
                fault,
                calm,
            )?);
            Ok(times)
        })?;
        let names = ["valkey", "seawall"].into_iter().skip(fault.leader.into());
        report.row(&fault.name, &names.zip(times).collect::<Vec<_>>(), false);
    }
    report.finish()
}

struct Shard<'a> {
    primary: &'a Process,
    replica: &'a Process,
    /// A key that the shard owns.
    key: String,
}

fn shards(nodes: &[Process]) -> anyhow::Result<Vec<Shard<'_>>> {
    let mut shards = Vec::new();
    for replica in nodes {
        let role = replica.call("ROLE")?;
        let is_its_primary =
            |node: &&Process| role.contains("slave") && role.contains(&format!(":{}\r", node.port));
        if let Some(primary) = nodes.iter().find(is_its_primary) {
            let key = (0..100).map(|number| format!("probe:{number}")).find(|key| takes_write(primary, key));
            let key = key.context("a primary takes no writes")?;
            await_replica(primary, &key)?;
            shards.push(Shard { primary, replica, key });
        }
    }
    Ok(shards)
}

fn takes_write(node: &Process, key: &str) -> bool {
    node.call(&format!("SET {key} 1")).is_ok_and(|reply| reply == "+OK")
}

fn outage(nodes: &[Process], leader: Option<&Process>, fault: &Fault, calm: Duration) -> anyhow::Result<f64> {
    let shards = shards(nodes)?;
    let struck = shards.get(..fault.primaries).context("too few shards have a replica")?;
    sleep(calm);
    let start = Instant::now();
    for victim in struck.iter().map(|shard| shard.primary).chain(leader) {
        victim.signal(if fault.pause { Signal::STOP } else { Signal::KILL })?;
    }
    for Shard { replica, key, .. } in struck {
        while !takes_write(replica, key) {
            if start.elapsed() > GIVE_UP {
                return Ok(f64::INFINITY);
            }
            sleep(PROBE_PAUSE);
        }
    }
    Ok(start.elapsed().as_secs_f64() * 1000.0)
}
