//! One client that keeps a batch in flight, follows redirects, and times each batch.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use seawall_wire::resp::ReplyScanner;
use seawall_wire::slot::{SLOT_COUNT, Slot, key_slot};

use super::SILENCE_LIMIT;

const DEPTH: usize = 32;
const VALUE_BYTES: usize = 100;

/// Half its commands are `SET`s, and half `GET`s.
pub struct Follower {
    keys: u64,
    random: SmallRng,
    /// The port of each slot's owner.
    owners: Vec<u16>,
    streams: BTreeMap<u16, TcpStream>,
}

impl Follower {
    pub fn new(port: u16, keys: u64) -> Self {
        Self {
            keys,
            random: SmallRng::seed_from_u64(0),
            owners: vec![port; SLOT_COUNT],
            streams: BTreeMap::new(),
        }
    }

    /// Returns how long it took until every command had its answer.
    pub fn batch(&mut self) -> anyhow::Result<Duration> {
        let mut waiting = BTreeMap::<u16, Vec<(Slot, String)>>::new();
        for index in 0..DEPTH {
            let key = format!("key:{:012}", self.random.random_range(0..self.keys));
            let slot = key_slot(key.as_bytes());
            let command = match index % 2 {
                0 => format!("SET {key} {}\r\n", "v".repeat(VALUE_BYTES)),
                _ => format!("GET {key}\r\n"),
            };
            waiting.entry(self.owners[usize::from(slot)]).or_default().push((slot, command));
        }
        let start = Instant::now();
        while let Some((port, commands)) = waiting.pop_first() {
            let replies = self.exchange(port, &commands)?;
            for ((slot, command), reply) in commands.into_iter().zip(replies) {
                let Some(error) = reply else { continue };
                let to: u16 =
                    error.rsplit(':').next().and_then(|port| port.parse().ok()).context(error.clone())?;
                let redirected = waiting.entry(to).or_default();
                match error.split(' ').next() {
                    Some("-MOVED") => self.owners[usize::from(slot)] = to,
                    Some("-ASK") => redirected.push((slot, "ASKING\r\n".into())),
                    _ => bail!("the server answered {error}"),
                }
                redirected.extend((!command.starts_with("ASKING")).then_some((slot, command)));
            }
            ensure!(start.elapsed() < SILENCE_LIMIT, "a command is redirected for ever");
        }
        Ok(start.elapsed())
    }

    /// Returns each command's error, if it has one.
    fn exchange(&mut self, port: u16, commands: &[(Slot, String)]) -> anyhow::Result<Vec<Option<String>>> {
        let stream = match self.streams.entry(port) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(new) => new.insert(TcpStream::connect((Ipv4Addr::LOCALHOST, port))?),
        };
        stream.set_read_timeout(Some(SILENCE_LIMIT))?;
        stream.write_all(commands.iter().map(|(_, command)| &command[..]).collect::<String>().as_bytes())?;
        let (mut input, mut errors, mut scanner) = (Vec::new(), Vec::new(), ReplyScanner::default());
        let mut buffer = [0; 8 << 10];
        while errors.len() < commands.len() {
            if let Some(len) = scanner.scan(&input)? {
                errors.push(
                    (input[0] == b'-').then(|| String::from_utf8_lossy(&input[..len]).trim_end().into()),
                );
                input.drain(..len);
            } else {
                let len = stream.read(&mut buffer)?;
                ensure!(len > 0, "the server on port {port} closed the connection");
                input.extend(&buffer[..len]);
            }
        }
        Ok(errors)
    }
}
