//! `seawall import redis://...`: a replica of each of the source's primaries.
//!
//! An offset is acknowledged only once the target has applied it, so the source's `WAIT` tells that.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use seawall_wire::address::Address;
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::resp::parse_int;

use super::load::{Loader, watching_evictions};
use super::source::{Shard, Source};
use super::target::Target;
use super::{Job, replay};
use crate::cli::Import;
use crate::client::{self, Connection, PATIENCE, Value};

const TICK: Duration = Duration::from_millis(100);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// Redis's own, for a primary that pings every ten seconds.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
const MARK_BYTES: usize = 40;
const COPYING: i64 = -1;

/// How far one follower has come.
struct Standing {
    address: Mutex<Address>,
    applied: AtomicI64,
    /// It ends once it has applied this much.
    goal: AtomicI64,
    is_broken: AtomicBool,
}

impl Standing {
    fn address(&self) -> std::sync::MutexGuard<'_, Address> {
        self.address.lock().expect("a panic aborts")
    }

    fn has_arrived(&self) -> bool {
        self.applied.load(Relaxed) >= self.goal.load(Relaxed)
    }
}

/// A link to a primary, which keeps itself alive while it is read.
struct Link<'a> {
    stream: TcpStream,
    standing: &'a Standing,
    /// `None` during the handshake.
    beat_at: Option<Instant>,
}

impl Link<'_> {
    fn beat(&mut self) -> io::Result<()> {
        self.beat_at = Some(Instant::now());
        let mut bytes = Vec::new();
        match self.standing.applied.load(Relaxed) {
            COPYING => bytes.push(b'\n'),
            offset => client::encode(&[b"REPLCONF", b"ACK", offset.to_string().as_bytes()], &mut bytes),
        }
        self.stream.write_all(&bytes)
    }
}

impl Read for Link<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let began = Instant::now();
        while began.elapsed() < SILENCE_LIMIT {
            if self.standing.has_arrived() {
                return Err(io::Error::other("stopped"));
            }
            if self.beat_at.is_some_and(|at| at.elapsed() >= HEARTBEAT) {
                // A broken link shows in the read.
                let _ = self.beat();
            }
            match self.stream.read(buffer) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {}
                outcome @ Ok(1..) => return outcome,
                outcome => {
                    self.standing.is_broken.store(true, Relaxed);
                    return outcome;
                }
            }
        }
        self.standing.is_broken.store(true, Relaxed);
        Err(io::ErrorKind::WouldBlock.into())
    }
}

impl Write for Link<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.stream.write(bytes).inspect_err(|_| self.standing.is_broken.store(true, Relaxed))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}

pub fn run(source: &Source, flags: &Import, job: &Job) -> anyhow::Result<()> {
    let shards = source.shards(&source.address).with_context(|| format!("cannot copy {}", source.address))?;
    let mut target = Target::connect(&flags.to, job)?;
    for database in (0..DATABASES as Database).filter(|_| flags.follow) {
        for mut holder in target.holders(database)? {
            let is_empty = holder.call(&[b"DBSIZE"])?.checked()? == Value::Int(0);
            ensure!(
                is_empty,
                "--follow makes the target a mirror, which would cost it its own keys; empty it first"
            );
        }
    }
    let standing = |shard: &Shard| Standing {
        address: shard.address.clone().into(),
        applied: COPYING.into(),
        goal: i64::MAX.into(),
        is_broken: false.into(),
    };
    let standings: Vec<_> = shards.iter().map(standing).collect();
    let running = AtomicUsize::new(shards.len());
    let copy = |index: usize| {
        let (shard, standing) = (&shards[index], &standings[index]);
        let loader = Loader::new(Target::connect(&flags.to, job)?, flags.replace || flags.follow);
        let follower = Follower {
            source,
            shards: &shards,
            shard,
            standing,
            loader,
            history: None,
            database: 0,
            has_code: index == 0,
        };
        follower.run(flags.follow).with_context(|| format!("cannot copy {}", standing.address()))
    };
    watching_evictions(Loader::new(target, false), |_| {
        thread::scope(|scope| {
            scope.spawn(|| watch(source, &standings, &running, job));
            job.each(&Vec::from_iter(0..shards.len()), |index| {
                let outcome = copy(*index);
                running.fetch_sub(1, Relaxed);
                outcome
            })
        })
    })
}

/// Shows the lag. At a signal, it has the followers end at the offsets that their primaries have then.
fn watch(source: &Source, standings: &[Standing], running: &AtomicUsize, job: &Job) {
    let (mut links, mut shown, mut shown_at) =
        (Vec::from_iter(standings.iter().map(|_| None)), String::new(), Instant::now());
    while running.load(Relaxed) > 0 {
        sleep(TICK);
        let is_stopping = job.is_stopping.load(Relaxed);
        if !is_stopping && shown_at.elapsed() < HEARTBEAT {
            continue;
        }
        let mut lag = Some(0);
        for (standing, link) in standings.iter().zip(&mut links) {
            let (address, is_following) =
                (standing.address().clone(), standing.applied.load(Relaxed) != COPYING);
            *link = link
                .take()
                .filter(|(to, _)| *to == address)
                .or_else(|| Some((address.clone(), source.connect(&address).ok()?)));
            let offset = link.as_mut().and_then(|(_, link): &mut (_, Connection)| {
                link.info("replication", "master_repl_offset").ok()??.parse::<i64>().ok()
            });
            link.take_if(|_| offset.is_none());
            let offset = offset.filter(|_| is_following && !standing.is_broken.load(Relaxed));
            lag = lag.zip(offset).map(|(sum, offset)| sum + (offset - standing.applied.load(Relaxed)).max(0));
            if is_stopping {
                standing.goal.store(offset.unwrap_or(COPYING), Relaxed);
            }
        }
        if is_stopping {
            return;
        }
        let line =
            lag.map_or("copying or connecting".into(), |bytes| format!("following, {bytes} bytes behind"));
        if job.bar.is_hidden() && line != shown {
            job.tell(&line);
        }
        job.bar.set_message(line.clone());
        (shown, shown_at) = (line, Instant::now());
    }
}

struct Follower<'a> {
    source: &'a Source,
    shards: &'a [Shard],
    shard: &'a Shard,
    standing: &'a Standing,
    loader: Loader<'a>,
    /// The source's replication ID.
    history: Option<String>,
    database: u64,
    /// Every shard has the same functions, so one carries them.
    has_code: bool,
}

impl<'a> Follower<'a> {
    fn run(mut self, follows: bool) -> anyhow::Result<()> {
        let (job, standing) = (self.loader.target.job, self.standing);
        loop {
            let outcome = self.connect().and_then(|mut link| {
                self.synchronise(&mut link)?;
                if follows { self.follow(&mut link) } else { Ok(()) }
            });
            let Err(error) = self.loader.finish(outcome) else { return Ok(()) };
            let is_broken = standing.is_broken.load(Relaxed);
            if standing.has_arrived() || is_broken && job.is_stopping.load(Relaxed) {
                ensure!(standing.applied.load(Relaxed) != COPYING, "stopped before the copy was whole");
                if is_broken || standing.goal.load(Relaxed) == COPYING {
                    job.lose(format_args!(
                        "any writes that {} took after the link to it broke",
                        standing.address()
                    ));
                }
                return Ok(());
            }
            if !(is_broken && follows && self.history.is_some()) {
                return Err(error);
            }
            job.tell(format_args!(
                "the link to {} is broken, and is tried again: {error:#}",
                standing.address()
            ));
            sleep(HEARTBEAT);
            self.find_primary();
        }
    }

    /// A cluster may have failed over.
    fn find_primary(&self) {
        let known = self.shards.iter().map(|shard| &shard.address).chain([&self.source.address]);
        let now = known.filter(|_| !self.shard.slots.is_empty()).find_map(|it| self.source.shards(it).ok());
        if let Some(shard) = now.into_iter().flatten().find(|shard| shard.slots == self.shard.slots) {
            *self.standing.address() = shard.address;
        }
    }

    fn connect(&self) -> anyhow::Result<Connection<Link<'a>>> {
        let address = self.standing.address().clone();
        let stream = client::dial(&address, PATIENCE);
        self.standing.is_broken.store(stream.is_err(), Relaxed);
        let stream = stream?;
        stream.set_read_timeout(Some(TICK))?;
        let mut link = Connection::over(Link { stream, standing: self.standing, beat_at: None });
        self.source.log_in(&mut link)?;
        // Old servers refuse this, and send a snapshot with a length.
        link.call(&[b"REPLCONF", b"capa", b"eof", b"capa", b"psync2"])?;
        link.call(&[b"REPLCONF", b"version", b"9.1.0"])?;
        Ok(link)
    }

    fn synchronise(&mut self, link: &mut Connection<Link<'_>>) -> anyhow::Result<()> {
        let (job, applied) = (self.loader.target.job, self.standing.applied.load(Relaxed));
        let (id, next) =
            self.history.as_deref().filter(|_| applied != COPYING).map_or(("?", -1), |id| (id, applied + 1));
        let reply = link.call(&[b"PSYNC", id.as_bytes(), next.to_string().as_bytes()])?;
        if matches!(&reply, Value::Error(text) if text.starts_with("LOADING") || text.starts_with("NOMASTERLINK"))
        {
            self.standing.is_broken.store(true, Relaxed);
        }
        let reply = String::from_utf8(reply.checked().context("it takes no replica")?.leaves().concat())?;
        link.input.get_mut().beat_at = Some(Instant::now());
        let (id, offset) = match reply.split(' ').collect::<Vec<_>>()[..] {
            ["FULLRESYNC", id, offset] => (id, offset.parse::<i64>()?),
            ["CONTINUE", ref id @ ..] if applied != COPYING => {
                self.history = id.first().map(|id| id.to_string()).or(self.history.take());
                job.tell(format_args!("resumed {} at offset {applied}", self.standing.address()));
                return Ok(());
            }
            _ => bail!("it answered PSYNC with {reply:?}"),
        };
        self.standing.applied.store(COPYING, Relaxed);
        if let Some(old) = self.history.replace(id.into()) {
            // A source that has restarted empty must not empty the target.
            ensure!(old == id, "it has restarted or been replaced, so the target is left as it is");
            job.tell(format_args!(
                "{} no longer has the missed writes, so it is copied again",
                self.standing.address()
            ));
            replay::clear(&mut self.loader.target, self.shard, 0..DATABASES as Database)?;
        }
        let line = link.line()?;
        if let Some(mark) = line.strip_prefix(b"$EOF:") {
            self.database = self.loader.rdb(&mut link.input, self.has_code)?;
            let mut end = [0; MARK_BYTES];
            link.input.read_exact(&mut end)?;
            ensure!(end == mark, "its snapshot does not end where it should");
        } else {
            let len = line
                .strip_prefix(b"$")
                .and_then(parse_int)
                .with_context(|| format!("it sent {}", line.escape_ascii()))?;
            job.bar.inc_length(len as u64);
            self.database = self.loader.rdb((&mut link.input).take(len as u64), self.has_code)?;
        }
        self.loader.target.flush()?;
        self.standing.applied.store(offset, Relaxed);
        Ok(())
    }

    /// Only an error ends it.
    fn follow(&mut self, link: &mut Connection<Link<'_>>) -> anyhow::Result<()> {
        let (start, base) = (link.received, self.standing.applied.load(Relaxed));
        let (mut offset, mut settled_at) = (base, Instant::now());
        link.input.get_mut().beat()?;
        loop {
            let command = link.read();
            let mut is_asked = false;
            if let Ok(Value::List(words)) = &command {
                let words: Vec<&[u8]> = words
                    .iter()
                    .filter_map(|it| if let Value::Text(word) = it { Some(&word[..]) } else { None })
                    .collect();
                is_asked = words.first().is_some_and(|name| name.eq_ignore_ascii_case(b"replconf"));
                replay::apply(&mut self.loader, self.shard, &mut self.database, &words)?;
            }
            if command.is_ok() {
                offset = base + (link.received - start) as i64;
            }
            if is_asked || command.is_err() || link.input.buffer().is_empty() || settled_at.elapsed() > TICK {
                // If the target has failed, resuming would skip what it missed.
                self.loader.target.flush().inspect_err(|_| self.history = None)?;
                self.standing.applied.store(offset, Relaxed);
                settled_at = Instant::now();
            }
            command?;
            if is_asked {
                let _ = link.input.get_mut().beat();
            }
        }
    }
}
