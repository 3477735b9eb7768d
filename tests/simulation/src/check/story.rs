//! Writes the histories, good and bad, that the checkers are tested on. Times are milliseconds.

use std::time::Duration;

use seawall_wire::topology::Succession;

use super::Promise;
use crate::history::{Command, History, Operation, Outcome, Reign, Value};
use crate::ms;
use crate::platform::Machine;

/// One key of one shard, with a failover timeout of 500 ms.
#[derive(Clone)]
pub struct Story(pub History);

impl Story {
    pub fn new() -> Self {
        let history = History { failover_timeout: ms(500), tick: ms(1), faulted: true, ..History::default() };
        Self(history).then(Succession::Formation, 0)
    }

    /// Another node takes over at `at`, 10 ms after the last one's lease ended.
    pub fn then(mut self, succession: Succession, at: u64) -> Self {
        if let Some(last) = self.0.reigns.last_mut() {
            last.to = ms(at - 10);
        }
        let epoch = self.0.reigns.len() as u64 + 1;
        let (node, to) = (Machine(epoch as u8), Duration::from_secs(60));
        self.0.reigns.push(Reign { shard: 0, epoch, node, from: ms(at), to });
        self.0.successions.insert((0, epoch), succession);
        self
    }

    /// An operation that takes 5 ms. Ids count from 0.
    pub fn outcome(mut self, at: u64, command: Command, outcome: Outcome) -> Self {
        self.0.operations.push(Operation {
            id: self.0.operations.len(),
            shard: 0,
            key: "key".into(),
            command,
            server: Machine(self.0.reigns.len() as u8),
            clear_path: true,
            called: ms(at),
            ended: ms(at + 5),
            outcome,
            waited: None,
        });
        self
    }

    pub fn int(self, at: u64, command: Command, reply: i64) -> Self {
        self.outcome(at, command, Outcome::Replied(Value::Int(reply)))
    }

    pub fn text(self, at: u64, command: Command, reply: &str) -> Self {
        self.outcome(at, command, Outcome::Replied(Value::Text(reply.into())))
    }

    pub fn null(self, at: u64, command: Command) -> Self {
        self.outcome(at, command, Outcome::Replied(Value::Null))
    }

    pub fn unknown(self, at: u64, command: Command) -> Self {
        self.outcome(at, command, Outcome::Unknown("timed out".into()))
    }

    pub fn append(self, at: u64) -> Self {
        self.int(at, Command::Append, 1)
    }

    pub fn read(self, at: u64, list: &str) -> Self {
        self.text(at, Command::ReadList, list)
    }

    pub fn waited(mut self) -> Self {
        let write = self.0.operations.last_mut().expect("WAIT follows a write");
        write.waited = Some(write.ended);
        self
    }

    pub fn broken(&self) -> Option<Promise> {
        super::all(&self.0).err().map(|violation| violation.promise)
    }
}
