//! What Seawall uses while nobody talks to it.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::Options;
use crate::servers::{Cores, Process, cpu_seconds, free_ports, seawall, wait_until};

const DEFAULT_TIME: Duration = Duration::from_secs(10);
/// The router's two, three sentinels and six nodes.
const UP_PORTS: u16 = 11;

pub fn run(options: &Options) -> anyhow::Result<()> {
    let node = seawall(options, "node", Cores::Both)?;
    let port = free_ports(UP_PORTS);
    let up = Process::start(&options.binary, &format!("up --port {port}"), port, Cores::Both)?;
    wait_until("`up` is ready", || Ok(up.output()?.lines().any(|line| line == "ready")))?;
    let output = up.output()?;
    let children = output.lines().filter_map(|line| line.rsplit_once(" pid ")?.1.parse().ok());
    let pids: Vec<u32> = children.chain([up.pid()]).collect();
    let cpu = || pids.iter().copied().map(cpu_seconds).sum::<anyhow::Result<f64>>();

    let (time, before) = (options.time.unwrap_or(DEFAULT_TIME), cpu()?);
    sleep(time);
    let share = (cpu()? - before) / time.as_secs_f64();
    println!("a standalone node: {:.1} MB resident", node.resident_bytes()? / 1e6);
    println!("`up`, all {} processes: {:.1}% of one core", pids.len(), 100.0 * share);
    // Asked to stop, it removes its temporary directory.
    up.signal(Signal::TERM)?;
    up.wait()
}
