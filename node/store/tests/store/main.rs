//! The store through its public interface, with no socket and no real clock.

mod blocking;
mod damage;
mod fills;
mod filters;
mod limits;
mod lists;
mod memory;
mod replication;
mod rules;
mod steps;
mod storing;
mod streams;
mod transcripts;

use seawall_store::{Authority, Clock, Config, Db, KeyRef, Progress, Store, Suspension, Sweep};
use seawall_wire::answers::Mode;
use seawall_wire::command::{self, Command, DataCommand};
use seawall_wire::resp::{OwnedArgs, Reply};
use seawall_wire::time::Mono;

/// A store with two lanes, and its time.
struct Bench {
    store: Store,
    authority: Authority,
    now_ms: i64,
    sweep: Sweep,
}

impl Bench {
    fn new(authority: Authority, seed: u64) -> Self {
        Self::with(authority, seed, 1 << 32)
    }

    fn started_with(memory_limit: u64) -> Self {
        Self::with(Authority::Primary(1), 1, memory_limit)
    }

    fn with(authority: Authority, seed: u64, memory_limit: u64) -> Self {
        let store = Store::new(Config { lanes: 2, seed: [seed, 2, 3, 4], mode: Mode::Cluster, memory_limit });
        store.lanes().start(1);
        Self { store, authority, now_ms: 1_000_000, sweep: Sweep::new(0, 1) }
    }

    fn primary() -> Self {
        Self::new(Authority::Primary(1), 1)
    }

    fn clock(&self) -> Clock {
        Clock { mono: Mono(self.now_ms as u64), shard_ms: self.now_ms, wall_lead_ms: 0 }
    }

    fn open(&self, lane: usize) -> Db<'_> {
        let mut db = self.store.open_exclusive(lane);
        db.act_as(self.authority, self.clock());
        db
    }

    /// Runs a command whose words are separated by spaces, and leaves it unfinished if it is suspended.
    fn start(&self, lane: usize, line: &str) -> (Reply, Option<Suspension>) {
        self.call(lane, &line.split(' ').collect())
    }

    fn call(&self, lane: usize, request: &OwnedArgs) -> (Reply, Option<Suspension>) {
        self.call_on(self.open(lane), request)
    }

    fn call_on(&self, mut db: Db<'_>, request: &OwnedArgs) -> (Reply, Option<Suspension>) {
        let ((command, keys), mut reply) = (self.locate(request), Reply::default());
        db.execute(command, request.args(), &keys, &mut reply).unwrap_or_else(|error| reply.error(&error));
        (reply, db.suspension())
    }

    fn locate(&self, request: &OwnedArgs) -> (DataCommand, Vec<KeyRef>) {
        let (spec, mut keys) = (command::resolve(request.args()).unwrap(), Vec::new());
        let Command::Data(command) = spec.command else { panic!("{} is not for the store", spec.name) };
        self.store.locate(0, spec, request.args(), &mut keys);
        (command, keys)
    }

    /// Runs a command that may have to be run again, as a node does.
    fn go_on(&self, line: &str, progress: Option<Progress>) -> (Reply, Option<Suspension>) {
        let mut db = self.open(0);
        db.allow_again(true);
        db.go_on_from(progress);
        self.call_on(db, &line.split(' ').collect())
    }

    /// Runs a command in steps, and `between` before each but the first. Returns its reply, and how often that was.
    fn in_steps(&self, line: &str, mut between: impl FnMut(usize)) -> (String, usize) {
        let ((mut reply, mut suspension), mut count) = (self.go_on(line, None), 0);
        while let Some(unfinished) = suspension.take() {
            between(count);
            count += 1;
            match unfinished {
                Suspension::Again(progress) => {
                    assert!(reply.out.is_empty());
                    (reply, suspension) = self.go_on(line, Some(progress));
                }
                Suspension::Steps(mut steps) => {
                    suspension = steps(&mut self.open(0), &mut reply).then_some(Suspension::Steps(steps));
                }
                Suspension::Blocked(..) => panic!("{line} blocks"),
            }
        }
        (readable(&reply.out.take_pieces().concat()), count)
    }

    /// Runs a command in one step, as a transaction does.
    fn atomically(&self, line: &str) -> String {
        let mut db = self.open(0);
        db.begin_atomic([]);
        let (mut reply, None) = self.call_on(db, &line.split(' ').collect()) else {
            panic!("{line} went in steps")
        };
        readable(&reply.out.take_pieces().concat())
    }

    fn run_on(&self, lane: usize, line: &str) -> String {
        let (mut reply, mut suspension) = self.start(lane, line);
        while let Some(Suspension::Steps(steps)) = &mut suspension
            && steps(&mut self.open(lane), &mut reply)
        {}
        readable(&reply.out.take_pieces().concat())
    }

    fn run(&self, line: &str) -> String {
        self.run_on(0, line)
    }

    /// Returns how many steps a whole round of expiry took.
    fn expire(&mut self) -> usize {
        let mut db = self.store.open(0);
        db.act_as(self.authority, self.clock());
        std::iter::repeat_with(|| self.sweep.step(&mut db)).take_while(|has_more| *has_more).count() + 1
    }
}

/// A reply's values with spaces between, without the lengths.
fn readable(reply: &[u8]) -> String {
    let text = String::from_utf8_lossy(reply);
    let values = text.split_terminator("\r\n").filter_map(|line| match line.split_at_checked(1) {
        Some(("$" | "*", "-1")) => Some("nil"),
        Some(("$" | "*", _)) => None,
        Some((":" | "+", value)) => Some(value),
        _ => Some(line),
    });
    values.collect::<Vec<_>>().join(" ")
}

fn numbered(prefix: &str, numbers: std::ops::Range<usize>) -> String {
    numbers.map(|number| format!("{prefix}{number}")).collect::<Vec<_>>().join(" ")
}
