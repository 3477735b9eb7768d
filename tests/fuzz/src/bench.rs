//! A store for the targets to run commands and logs on.

use std::collections::BTreeSet;

use seawall_rdb::Kind;
use seawall_rdb::record::records;
use seawall_store::log::{Applier, Frame, Malformed};
use seawall_store::{Authority, Clock, Config, Db, Store, Suspension};
use seawall_wire::answers::Mode;
use seawall_wire::command::{self, Command};
use seawall_wire::resp::{Args, OwnedArgs, Reply, ReplyScanner, first_line, parse_int};
use seawall_wire::time::Mono;
use seawall_wire::topology::rules::{Rule, Terms};

/// A reply that comes in steps can be very long.
const MAX_STEPS: usize = 16;

/// A key, its deadline, the rank of an element if that matters, and the element.
type Fact = (Vec<u8>, Option<i64>, usize, Vec<u8>);

pub struct Bench {
    pub store: Store,
    authority: Authority,
    pub now_ms: i64,
}

impl Bench {
    pub fn primary() -> Self {
        let mut bench = Self::replica();
        let terms = Terms { compress_from: Some(512), redelete_ms: Some(50), ..Terms::default() };
        bench.store.rules.set(&[Rule::new("ruled*", terms)]);
        bench.promote();
        bench
    }

    pub fn promote(&mut self) {
        self.authority = Authority::Primary(1);
        self.store.lanes().start(1);
    }

    pub fn replica() -> Self {
        let config = Config { lanes: 1, seed: [1, 2, 3, 4], mode: Mode::Standalone, memory_limit: 16 << 20 };
        let store = Store::new(config).with_stable_slots();
        Self { store, authority: Authority::Replica, now_ms: 1_000_000 }
    }

    fn open(&self) -> Db<'_> {
        let mut db = self.store.open_exclusive(0);
        db.act_as(self.authority, Clock { mono: Mono(1), shard_ms: self.now_ms, wall_lead_ms: 0 });
        db
    }

    /// Returns the reply to a data command, if it ends. It must be exactly one.
    pub fn run(&self, args: Args<'_>) -> Option<Vec<u8>> {
        let spec = command::resolve(args).ok()?;
        let Command::Data(command) = spec.command else { return None };
        let (mut keys, mut reply, mut db) = (Vec::new(), Reply::default(), self.open());
        self.store.locate(0, spec, args, &mut keys);
        db.execute(command, args, &keys, &mut reply).unwrap_or_else(|error| reply.error(&error));
        match db.suspension() {
            None => {}
            Some(Suspension::Again(_)) => unreachable!("it was not allowed to run again"),
            Some(Suspension::Steps(mut steps)) => _ = (0..MAX_STEPS).find(|_| !steps(&mut db, &mut reply))?,
            Some(Suspension::Blocked(waiter, _)) => {
                db.unblock(&waiter);
                waiter.give_up(&mut reply);
            }
        }
        let bytes = reply.out.take_pieces().concat();
        assert_eq!(ReplyScanner::default().scan(&bytes), Ok(Some(bytes.len())), "{}", spec.name);
        Some(bytes)
    }

    pub fn call(&self, words: &[&[u8]]) -> Vec<u8> {
        self.run(OwnedArgs::from_iter(words).args()).unwrap_or_default()
    }

    /// What has been logged since the last call.
    pub fn log(&self) -> Vec<u8> {
        self.store.lanes().cut().concat().concat()
    }

    pub fn apply<'f>(&self, runs: impl IntoIterator<Item = &'f [u8]>) -> Result<(), Malformed> {
        let (mut applier, mut frame) = (Applier::new(0, 1), Frame::new(runs));
        while applier.step(&mut frame, &self.store)? {}
        Ok(())
    }

    /// The first keys of database 0 that are not huge, as a backup's records.
    pub fn backup(&self) -> Vec<u8> {
        let (mut cursor, mut backup) = (b"0".to_vec(), Vec::new());
        for _ in 0..MAX_STEPS {
            let [next, page] = strings(&self.call(&[b"backup.scan", &cursor]));
            backup.extend(page);
            if next == b"0" {
                break;
            }
            cursor = next;
        }
        backup
    }

    /// Those keys, in a form that two stores can be compared by.
    pub fn contents(&self) -> BTreeSet<Fact> {
        let mut contents = BTreeSet::new();
        for record in records(&self.backup()).map(Result::unwrap) {
            let is_ordered = !matches!(record.head.kind, Kind::Set | Kind::Hash | Kind::ExpiringHash);
            for (rank, element) in record.elements.enumerate() {
                let (rank, mut bytes) = (if is_ordered { rank } else { 0 }, Vec::new());
                element.unwrap().encode(&mut bytes);
                contents.insert((record.key.to_vec(), record.head.deadline, rank, bytes));
            }
        }
        contents
    }
}

/// The first bulk strings of a reply.
pub fn strings<const N: usize>(mut reply: &[u8]) -> [Vec<u8>; N] {
    let mut next = || loop {
        let (kind, text, rest) = first_line(reply)?;
        reply = rest;
        if kind == b'$' {
            let len = usize::try_from(parse_int(text)?).ok()?;
            reply = &rest[len + 2..];
            return Some(rest[..len].to_vec());
        }
    };
    std::array::from_fn(|_| next().unwrap_or_default())
}
