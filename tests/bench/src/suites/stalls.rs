//! The longest that one client waits while another makes the server do something large.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::ensure;

use super::while_sampling;
use crate::report::{Better, Report};
use crate::servers::{self, Cores, Process};
use crate::workloads::Stall;
use crate::{Options, load};

/// For what the server goes on doing after it has replied.
const AFTERMATH: Duration = Duration::from_secs(2);

pub fn run(options: &Options, stalls: &[Stall]) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let mut report = Report::new("longest wait of another client, in milliseconds", Better::Lower);
    for stall in stalls.iter().filter(|stall| options.wants(&stall.name)) {
        let mut contenders = servers::standalone(options)?;
        contenders.retain(|one| one.name == "valkey");
        contenders.push(servers::only_shard(options)?);
        let figures = contenders.into_iter().map(|one| Ok((one.name, longest_wait(&one.measured, stall)?)));
        report.row(&stall.name, &figures.collect::<anyhow::Result<Vec<_>>>()?, stall.keys > 0);
    }
    report.finish()
}

fn longest_wait(server: &Process, stall: &Stall) -> anyhow::Result<f64> {
    ensure!(
        stall.setup.is_empty() || server.call(&stall.setup)? == "+OK",
        "the server refused {}",
        stall.setup
    );
    load::fill(server.port, &stall.fill, stall.keys)?;
    let (mut probe, mut reply) = (TcpStream::connect((Ipv4Addr::LOCALHOST, server.port))?, [0; 5]);
    let round_trip = || {
        let start = Instant::now();
        probe.write_all(b"GET {t}absent\r\n")?;
        probe.read_exact(&mut reply)?;
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    };
    let deadline =
        stall.expire.then(|| load::expire_together(server.port, &stall.fill, stall.keys)).transpose()?;
    let writes: Vec<_> = load::Script::fills(&stall.write, stall.keys).collect();
    while_sampling(round_trip, || {
        std::thread::sleep(
            deadline.map_or(Duration::ZERO, |deadline| deadline.saturating_duration_since(Instant::now())),
        );
        writes.iter().try_for_each(|script| load::once(server.port, script, 1))?;
        ensure!(!server.call(&stall.command)?.starts_with('-'), "the server refused {}", stall.command);
        std::thread::sleep(AFTERMATH);
        Ok(())
    })
}
