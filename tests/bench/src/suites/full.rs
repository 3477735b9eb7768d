//! Servers that are at their memory limit and evict.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::ensure;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use seawall_wire::resp::ReplyScanner;

use super::while_sampling;
use crate::Options;
use crate::load::{self, Template, Zipf};
use crate::report::{Better, Report};
use crate::servers::{self, Contender, Cores};

const MEBIBYTE: f64 = (1 << 20) as f64;
const CHURN_LIMIT: u64 = 256 << 20;
/// Each is written until twice the limit has gone in.
const CHURN_VALUE_BYTES: [u64; 5] = [50, 500, 5_000, 500, 50];
const PIPELINE: usize = 256;

/// The peers evict by LRU, as most caches are set to.
pub fn start(options: &Options, limit: u64) -> anyhow::Result<Vec<Contender>> {
    let contenders = servers::standalone(options)?;
    for Contender { name, measured, .. } in &contenders {
        let policy = if *name == "seawall" { "" } else { " maxmemory-policy allkeys-lru" };
        ensure!(
            measured.call(&format!("CONFIG SET maxmemory {limit}{policy}"))? == "+OK",
            "cannot limit {name}"
        );
    }
    Ok(contenders)
}

/// The peak of resident memory while values grow and shrink.
pub fn churn(options: &Options) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let node =
        servers::seawall(options, &format!("node --threads 1 --maxmemory {CHURN_LIMIT}"), Cores::Measured)?;
    let write = || {
        CHURN_VALUE_BYTES.iter().enumerate().try_for_each(|(phase, bytes)| {
            let template = Template::parse(&format!("SET {phase}:{{key}} {{{bytes}}} EX 3600"))?;
            load::fill(node.port, &[template], 2 * CHURN_LIMIT / (14 + bytes))
        })
    };
    let peak = while_sampling(|| node.resident_bytes(), write)?;
    println!("peak resident memory: {:.3} times maxmemory", peak / CHURN_LIMIT as f64);
    Ok(())
}

/// Misses when Seawall is limited to the memory that Valkey really takes.
pub fn misses(options: &Options) -> anyhow::Result<()> {
    Cores::Other.pin(std::process::id())?;
    let mut report =
        Report::new("percent of reads that miss; Zipf 0.9 over 4M keys with 100 B values", Better::Lower);
    let zipf = Zipf::new(4_000_000, 0.9);
    for policy in ["allkeys-lru", "allkeys-lfu"] {
        let valkey = servers::peer(
            &options.valkey,
            &format!("--maxmemory 96mb --maxmemory-policy {policy}"),
            Cores::Measured,
        )?;
        let (theirs, resident) = (read_through(valkey.port, &zipf)?, valkey.resident_bytes()?);
        let seawall =
            servers::seawall(options, &format!("node --threads 1 --maxmemory {resident}"), Cores::Measured)?;
        let ours = read_through(seawall.port, &zipf)?;
        let name = format!(
            "{policy}, {:.0} and {:.0} MiB",
            resident / MEBIBYTE,
            seawall.resident_bytes()? / MEBIBYTE
        );
        report.row(&name, &[("valkey", theirs), ("seawall", ours)], true);
    }
    report.finish()
}

/// Fills what it misses. Returns the share of misses in the second half, in percent.
fn read_through(port: u16, zipf: &Zipf) -> anyhow::Result<f64> {
    const BATCHES: usize = 40_000;
    let (mut stream, mut random) =
        (TcpStream::connect((Ipv4Addr::LOCALHOST, port))?, SmallRng::seed_from_u64(0));
    let (value, mut misses) = ("v".repeat(100), 0);
    for batch in 0..BATCHES {
        let keys: Vec<_> = (0..PIPELINE).map(|_| zipf.draw(&mut random)).collect();
        let nulls = pipeline(&mut stream, keys.iter().map(|key| format!("GET key:{key:012}\r\n")).collect())?;
        let missed = keys.iter().zip(nulls).filter(|(_, is_null)| *is_null);
        let fills: Vec<_> = missed.map(|(key, _)| format!("SET key:{key:012} {value} EX 3600\r\n")).collect();
        misses += if batch >= BATCHES / 2 { fills.len() } else { 0 };
        pipeline(&mut stream, fills)?;
    }
    Ok(100.0 * misses as f64 / (BATCHES / 2 * PIPELINE) as f64)
}

/// Whether each reply is null.
fn pipeline(stream: &mut TcpStream, commands: Vec<String>) -> anyhow::Result<Vec<bool>> {
    stream.write_all(commands.concat().as_bytes())?;
    let (mut nulls, mut bytes, mut start, mut buffer) = (Vec::new(), Vec::new(), 0, [0; 64 << 10]);
    while nulls.len() < commands.len() {
        if let Some(len) = ReplyScanner::default().scan(&bytes[start..])? {
            ensure!(bytes[start] != b'-', "a command failed: {}", bytes[start..][..len].escape_ascii());
            nulls.push(bytes[start..].starts_with(b"$-1"));
            start += len;
        } else {
            let len = stream.read(&mut buffer)?;
            ensure!(len > 0, "the server closed the connection");
            bytes.extend_from_slice(&buffer[..len]);
        }
    }
    Ok(nulls)
}
