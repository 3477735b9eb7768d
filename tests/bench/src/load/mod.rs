//! A closed-loop load generator: one thread, many connections, one batch in flight on each.

mod following;
mod script;
mod template;

use std::io::{ErrorKind, Read, Write};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{bail, ensure};
pub use following::Follower;
use mio::net::TcpStream;
use mio::{Events, Interest, Poll, Token};
pub use script::{Script, Zipf};
use seawall_wire::resp::ReplyScanner;
pub use template::Template;

const CONNECTIONS: usize = 50;
const READ_BYTES: usize = 256 << 10;
const SILENCE_LIMIT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Outcome {
    pub replies: u64,
    pub nulls: u64,
    pub errors: u64,
    pub first_error: Option<String>,
}

impl Outcome {
    pub fn without_errors(self) -> anyhow::Result<Self> {
        match &self.first_error {
            Some(error) => bail!("{} of {} replies were errors, such as {error}", self.errors, self.replies),
            None => Ok(self),
        }
    }

    fn count(&mut self, reply: &[u8]) {
        self.replies += 1;
        self.nulls += u64::from(reply.starts_with(b"$-1"));
        if reply[0] == b'-' {
            self.errors += 1;
            self.first_error.get_or_insert_with(|| String::from_utf8_lossy(reply).trim_end().into());
        }
    }
}

/// Writes every key of a data set.
pub fn fill(port: u16, templates: &[Template], keys: u64) -> anyhow::Result<()> {
    Script::fills(templates, keys).try_for_each(|script| once(port, &script, CONNECTIONS))
}

pub fn once(port: u16, script: &Script, connections: usize) -> anyhow::Result<()> {
    send(port, script.batches(), connections)?.without_errors().map(drop)
}

/// Gives the keys of a fill one deadline, and returns when that is.
pub fn expire_together(port: u16, templates: &[Template], keys: u64) -> anyhow::Result<Instant> {
    let lifetime = Duration::from_micros(3 * keys);
    let (deadline, unix) = (Instant::now() + lifetime, SystemTime::UNIX_EPOCH.elapsed()? + lifetime);
    let expire = |template: &Template| template.on_its_key("PEXPIREAT", unix.as_millis().to_string());
    fill(port, &templates.iter().map(expire).collect::<Vec<_>>(), keys)?;
    ensure!(Instant::now() < deadline, "the keys expired before all had their deadline");
    Ok(deadline)
}

/// Sends the script round and round for `time`.
pub fn repeat(port: u16, script: &Script, time: Duration) -> anyhow::Result<Outcome> {
    let end = Instant::now() + time;
    send(port, script.batches().cycle().take_while(|_| Instant::now() < end), CONNECTIONS)
}

fn send<'a>(
    port: u16,
    batches: impl Iterator<Item = (&'a [u8], usize)>,
    count: usize,
) -> anyhow::Result<Outcome> {
    let (mut poll, mut events) = (Poll::new()?, Events::with_capacity(count));
    let mut connections = Vec::new();
    for token in (0..count).map(Token) {
        let mut connection = Connection::open(port)?;
        poll.registry().register(&mut connection.stream, token, Interest::READABLE | Interest::WRITABLE)?;
        connections.push(connection);
    }
    let (mut batches, mut outcome, mut buffer) = (batches.fuse(), Outcome::default(), vec![0; READ_BYTES]);
    let mut is_over = false;
    while !is_over || connections.iter().any(|connection| connection.due > 0) {
        poll.poll(&mut events, Some(SILENCE_LIMIT))?;
        ensure!(!events.is_empty(), "the server on port {port} was silent for {SILENCE_LIMIT:?}");
        for event in &events {
            let connection = &mut connections[event.token().0];
            if event.is_readable() {
                connection.receive(&mut buffer, &mut outcome)?;
            }
            if connection.due == 0 {
                match batches.next() {
                    Some(batch) => (connection.unsent, connection.due) = batch,
                    None => is_over = true,
                }
            }
            connection.flush()?;
        }
    }
    Ok(outcome)
}

struct Connection<'a> {
    stream: TcpStream,
    unsent: &'a [u8],
    /// Replies still to come.
    due: usize,
    /// What has arrived of them.
    received: Vec<u8>,
    scanner: ReplyScanner,
}

impl Connection<'_> {
    fn open(port: u16) -> anyhow::Result<Self> {
        let stream = std::net::TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        stream.set_nodelay(true)?;
        stream.set_nonblocking(true)?;
        let stream = TcpStream::from_std(stream);
        Ok(Self { stream, unsent: &[], due: 0, received: Vec::new(), scanner: ReplyScanner::default() })
    }

    fn flush(&mut self) -> anyhow::Result<()> {
        while !self.unsent.is_empty() {
            match self.stream.write(self.unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                sent => self.unsent = &self.unsent[sent?..],
            }
        }
        Ok(())
    }

    fn receive(&mut self, buffer: &mut [u8], outcome: &mut Outcome) -> anyhow::Result<()> {
        let mut len = buffer.len();
        // A short read has emptied the socket, which saves the read that would only say so.
        while len == buffer.len() {
            len = match self.stream.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                read => read?,
            };
            ensure!(len > 0, "the server closed a connection");
            self.received.extend_from_slice(&buffer[..len]);
        }
        let mut start = 0;
        while let Some(len) = self.scanner.scan(&self.received[start..])? {
            ensure!(self.due > 0, "the server sent more replies than it was sent requests");
            outcome.count(&self.received[start..start + len]);
            start += len;
            self.due -= 1;
        }
        self.received.drain(..start);
        Ok(())
    }
}
