//! A server's process: starting it, and what the kernel says it has used.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, ensure};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::{call, wait_until};

/// Below the range that Linux gives to outgoing connections, which could take a port before its server does.
static NEXT_PORT: AtomicU16 = AtomicU16::new(25_000);
/// The unit of CPU times in /proc, on every Linux that runs Seawall.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub enum Cores {
    /// For the one process whose CPU is counted.
    Measured,
    /// For the load and every other process.
    Other,
    Both,
}

impl Cores {
    fn list(self) -> &'static str {
        match self {
            Self::Measured => "0",
            Self::Other => "1",
            Self::Both => "0,1",
        }
    }

    /// Moves every thread of a process here.
    pub fn pin(self, pid: u32) -> anyhow::Result<()> {
        let mut taskset = Command::new("taskset");
        taskset.args(["--all-tasks", "--cpu-list", "--pid", self.list(), &pid.to_string()]);
        let status = taskset.stdout(Stdio::null()).status().context("cannot run taskset")?;
        ensure!(status.success(), "cannot move process {pid} to core {}", self.list());
        Ok(())
    }
}

/// The first of `count` consecutive free ports.
pub fn free_ports(count: u16) -> u16 {
    loop {
        let first = NEXT_PORT.fetch_add(count, Relaxed);
        if (first..first + count).all(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok()) {
            return first;
        }
    }
}

/// Runs in a directory of its own, and is killed when dropped.
pub struct Process {
    pub port: u16,
    child: Child,
    dir: TempDir,
}

impl Process {
    /// `arguments` is split at spaces. It returns once the process listens on `port`.
    pub fn start(program: &Path, arguments: &str, port: u16, cores: Cores) -> anyhow::Result<Self> {
        let dir = TempDir::new()?;
        let log = File::create(dir.path().join("output"))?;
        let program =
            if program.components().count() > 1 { std::path::absolute(program)? } else { program.into() };
        let mut command = Command::new("taskset");
        command.args(["--cpu-list", cores.list()]).arg(&program).args(arguments.split_whitespace());
        let child = command.current_dir(&dir).stdout(log.try_clone()?).stderr(log).spawn()?;
        let mut process = Self { port, child, dir };
        wait_until(&format!("{} listens", program.display()), || {
            let has_ended = process.child.try_wait()?.is_some();
            ensure!(!has_ended, "{} did not start (see --help):\n{}", program.display(), process.output()?);
            Ok(std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
        })?;
        Ok(process)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn output(&self) -> anyhow::Result<String> {
        Ok(fs::read_to_string(self.dir.path().join("output"))?)
    }

    pub fn call(&self, command: &str) -> anyhow::Result<String> {
        call(self.port, command)
    }

    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub fn wait(mut self) -> anyhow::Result<()> {
        wait_until("the process ends", || Ok(self.child.try_wait()?.is_some()))
    }

    /// To the nanosecond, for a process whose threads do not end.
    pub fn exact_cpu_seconds(&self) -> anyhow::Result<f64> {
        let seconds = |thread: std::io::Result<fs::DirEntry>| {
            let stat = fs::read_to_string(thread?.path().join("schedstat"))?;
            Ok(stat.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9)
        };
        fs::read_dir(proc_file(self.pid(), "task"))?.map(seconds).sum()
    }

    pub fn resident_bytes(&self) -> anyhow::Result<f64> {
        let status = fs::read_to_string(proc_file(self.pid(), "status"))?;
        let kibibytes = status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1);
        Ok(kibibytes.context("the process has ended")?.parse::<f64>()? * 1024.0)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// User and system time, of all threads.
pub fn cpu_seconds(pid: u32) -> anyhow::Result<f64> {
    let stat = fs::read_to_string(proc_file(pid, "stat"))?;
    let (_, after_name) = stat.rsplit_once(')').context("unknown format of /proc/PID/stat")?;
    let ticks = after_name.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

fn proc_file(pid: u32, name: &str) -> PathBuf {
    format!("/proc/{pid}/{name}").into()
}
