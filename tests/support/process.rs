//! A `seawall` process that ends with its test, and shows its log if the test fails.

use std::fs;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessStatus, ProcessesToUpdate, System};
use tempfile::NamedTempFile;

use super::wait_until;

/// The binary with `args`, which are split at spaces, and with none of the developer's own settings.
pub fn seawall(args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_seawall"));
    let inherited = std::env::vars_os().filter(|(name, _)| !name.to_string_lossy().starts_with("SEAWALL_"));
    command.env_clear().envs(inherited).args(args.split_whitespace());
    command
}

pub struct Process {
    child: Child,
    description: String,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    pub fn start(args: &str) -> Self {
        Self::spawn(&mut seawall(args))
    }

    pub fn spawn(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let description = format!("{:?}", command.get_args().collect::<Vec<_>>());
        command.arg("--end-with-parent").stdin(Stdio::piped());
        let child =
            command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, description, stdout, stderr }
    }

    /// Runs a command to its end, and returns what it printed.
    #[track_caller]
    pub fn succeeds(mut self) -> String {
        assert!(self.ended().success());
        self.stdout()
    }

    /// Runs a command to its end, and returns the one line in which it says why it failed.
    #[track_caller]
    pub fn fails(mut self) -> String {
        assert!(matches!(self.ended().code(), Some(1 | 2)));
        let message = self.stderr();
        assert!(message.starts_with("error: ") && message.lines().count() == 1);
        message
    }

    #[track_caller]
    pub fn ended(&mut self) -> ExitStatus {
        wait_until(|| self.child.try_wait().unwrap(), Option::is_some).unwrap()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    pub fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- seawall {}\n{}{}", self.description, self.stdout(), self.stderr());
        }
    }
}

pub fn signal(pid: u32, which: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), which).unwrap();
}

/// An orphan that nobody has reaped yet does not count.
pub fn is_running(pid: u32) -> bool {
    inspect(pid, sysinfo::Process::status).is_some_and(|status| status != ProcessStatus::Zombie)
}

/// Resident and reserved bytes.
pub fn memory_of(pid: u32) -> (u64, u64) {
    inspect(pid, |process| (process.memory(), process.virtual_memory())).unwrap()
}

fn inspect<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> T) -> Option<T> {
    let (mut system, pid) = (System::new().unwrap(), sysinfo::Pid::from_u32(pid));
    system.refresh_processes(ProcessesToUpdate::Some(&[pid]), true);
    system.process(pid).map(read)
}
