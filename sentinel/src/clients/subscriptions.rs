//! One client's subscriptions to a sentinel's events.

use std::collections::BTreeSet;

use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::resp::{Args, Reply};

const MAX_SUBSCRIPTIONS: usize = 128;
const MAX_NAME_BYTES: usize = 128;

const TOO_MANY: CommandError =
    CommandError::new("ERR a client of a sentinel can have 128 subscriptions, of 128 bytes each");

#[derive(Default)]
pub struct Subscriptions {
    channels: BTreeSet<Vec<u8>>,
    patterns: BTreeSet<Vec<u8>>,
}

impl Subscriptions {
    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn add(&mut self, command: &str, names: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        if self.count() + names.len() > MAX_SUBSCRIPTIONS || names.iter().any(|it| it.len() > MAX_NAME_BYTES)
        {
            return Err(TOO_MANY);
        }
        for name in names.iter() {
            self.set_of(command).insert(name.to_vec());
            self.confirm(command, Some(name), reply);
        }
        Ok(())
    }

    /// Without names it removes all of the command's kind.
    pub fn remove(&mut self, command: &str, names: Args<'_>, reply: &mut Reply) {
        let names: Vec<_> = match names.len() {
            0 => self.set_of(command).iter().cloned().collect(),
            _ => names.iter().map(<[u8]>::to_vec).collect(),
        };
        if names.is_empty() {
            self.confirm(command, None, reply);
        }
        for name in names {
            self.set_of(command).remove(&name);
            self.confirm(command, Some(&name), reply);
        }
    }

    pub fn publish(&self, channel: &str, message: &str, reply: &mut Reply) {
        let (channel, message) = (channel.as_bytes(), message.as_bytes());
        let mut push = |words: &[&[u8]]| {
            reply.push(words.len());
            words.iter().for_each(|word| reply.bulk(word));
        };
        if self.channels.contains(channel) {
            push(&[b"message", channel, message]);
        }
        for pattern in self.patterns.iter().filter(|pattern| glob::matches(pattern, channel)) {
            push(&[b"pmessage", pattern, channel, message]);
        }
    }

    fn count(&self) -> usize {
        self.channels.len() + self.patterns.len()
    }

    fn set_of(&mut self, command: &str) -> &mut BTreeSet<Vec<u8>> {
        if command.starts_with('p') { &mut self.patterns } else { &mut self.channels }
    }

    fn confirm(&self, command: &str, name: Option<&[u8]>, reply: &mut Reply) {
        reply.push(3);
        reply.bulk(command);
        reply.bulk_or_null(name);
        reply.count(self.count());
    }
}
