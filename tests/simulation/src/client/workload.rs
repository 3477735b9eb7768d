//! Clients that keep every shard busy, follow redirects, and record each attempt.
//!
//! A client stays with a server for as long as it answers, so a deposed primary keeps its clients.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use seawall_wire::io::Platform;
use seawall_wire::slot::key_slot;
use seawall_wire::topology::{Shard, ShardId};

use super::{Connection, PORT, within};
use crate::history::{Command, Operation, Outcome, Value};
use crate::ms;
use crate::platform::{Machine, Simulated};

const REFUSALS: [&str; 3] = ["MOVED", "ASK", "CLUSTERDOWN"];
const WAIT: &str = "WAIT 1 200";

/// Hash tags for three of a shard's slots.
#[derive(Clone)]
pub struct Keys([u32; 3]);

impl Keys {
    pub fn of(shard: &Shard) -> Self {
        let is_owned = |tag: &u32| {
            let slot = key_slot(tag.to_string().as_bytes());
            shard.slots.iter().any(|range| range.contains(&slot))
        };
        let mut tags = (0..).filter(is_owned);
        Self(std::array::from_fn(|_| tags.next().expect("a shard has slots")))
    }

    pub fn key(&self, name: &str, slot: usize) -> String {
        format!("{name}{{{}}}", self.0[slot])
    }

    pub fn hot(&self) -> String {
        self.key("hot", 2)
    }

    /// The reads that show the checkers how each key ended.
    fn last_words(&self) -> Vec<(String, Command)> {
        let lists = (0..3).map(|slot| self.key("list", slot)).chain([self.hot()]);
        let lists = lists.map(|list| (list, Command::ReadList));
        lists.chain(["a", "b"].map(|name| (self.key(name, 0), Command::SetNxGet))).collect()
    }

    fn any_command(&self, rng: &mut SmallRng, confirming: bool) -> (String, Command) {
        let list = self.key("list", rng.random_range(0..3));
        let [register, other] =
            if rng.random() { ["a", "b"] } else { ["b", "a"] }.map(|name| self.key(name, 0));
        match rng.random_range(0..if confirming { 200 } else { 100 }) {
            0..52 => (list, Command::Append),
            52..88 => (list, Command::ReadList),
            88..98 => (self.key("count", 1), Command::Incr),
            98 => (self.key("large", 2), Command::SetLarge { repeats: rng.random_range(20_000..40_000) }),
            99 => (self.key("large", 2), Command::ReadLarge),
            100..112 => (register, Command::Set),
            112..122 => (register, Command::SetNx),
            122..138 => (register, Command::SetNxGet),
            138..144 => (register, Command::MSetNx { other }),
            144..152 => (register, Command::Del),
            152..166 => (register, Command::GetDel),
            166..171 => (register, Command::ExpireLater),
            171..175 => (register, Command::ExpireNow),
            _ => (self.key("lock", 1), Command::Lock { ttl: ms(rng.random_range(200..2000)) }),
        }
    }
}

fn words(id: usize, key: &str, command: &Command) -> String {
    match command {
        Command::Append => format!("APPEND {key} {id},"),
        Command::ReadList | Command::ReadLarge => format!("GET {key}"),
        Command::Set => format!("SET {key} {id}"),
        Command::SetNx => format!("SET {key} {id} NX"),
        Command::SetNxGet => format!("SET {key} {id} NX GET"),
        Command::MSetNx { other } => format!("MSETNX {key} {id} {other} {id}"),
        Command::Del => format!("DEL {key}"),
        Command::GetDel => format!("GETDEL {key}"),
        Command::ExpireLater => format!("EXPIRE {key} 600"),
        Command::ExpireNow => format!("EXPIRE {key} 0"),
        Command::Lock { ttl } => format!("SET {key} {id} NX PX {}", ttl.as_millis()),
        Command::Incr => format!("INCR {key}"),
        Command::SetLarge { repeats } => format!("SET {key} {}", format!("{id},").repeat(*repeats)),
    }
}

/// What the clients share.
#[derive(Default)]
pub struct Workload {
    /// Indexed by id. An operation is here, with an unknown outcome, from before it is sent.
    pub operations: RefCell<Vec<Operation>>,
    pub nodes: RefCell<Vec<Machine>>,
    pub is_running: Cell<bool>,
    pub bound: super::bound::Bound,
    pub guarded: super::guarded::Guarded,
}

impl Workload {
    /// One client's life. Without `confirming` it never waits for a replica, which is the only way
    /// to keep writing to a primary whose replica has stalled.
    pub async fn run(self: Rc<Self>, mut client: Client, confirming: bool) {
        let patience = ms(client.rng.random_range(700..1600));
        while self.is_running.get() {
            let count = if client.rng.random_bool(0.25) { client.rng.random_range(2..=5) } else { 1 };
            let batch = (0..count).map(|_| client.keys.any_command(&mut client.rng, confirming)).collect();
            let waits = confirming && client.rng.random_bool(0.3);
            self.attempt(&mut client, batch, waits, patience).await;
            client.platform.sleep(ms(client.rng.random_range(1..100))).await;
        }
    }

    /// Reads the hot key, and now and then adds to it. A client of a node sends `ASKING` first, and
    /// wanders, so that it asks any holder.
    pub async fn crowd(self: Rc<Self>, mut client: Client) {
        while self.is_running.get() {
            client.is_asking = self.nodes.borrow().contains(&client.server);
            let mut batch = vec![(client.keys.hot(), Command::ReadList); client.rng.random_range(1..=2)];
            if client.rng.random_bool(0.04) {
                batch.insert(client.rng.random_range(0..=1), (client.keys.hot(), Command::Append));
            }
            self.attempt(&mut client, batch, false, ms(1000)).await;
            if client.is_asking && client.rng.random_bool(0.3) {
                client.connection = None;
                client.move_on(None, &self.nodes.borrow());
            }
            client.platform.sleep(ms(client.rng.random_range(1..40))).await;
        }
    }

    /// Has a router keep the hot key's replies out of its copy, and so spread its reads over nodes.
    pub async fn vary(self: Rc<Self>, client: Client) {
        let Client { platform, keys, server, mut connection, .. } = client;
        for round in (0..).step_by(3).take_while(|_| self.is_running.get()) {
            let reads: Vec<_> = (round..round + 3).map(|at| format!("GETBIT {} {at}", keys.hot())).collect();
            let talk = async {
                let mut open = match connection.take() {
                    Some(open) => open,
                    None => Connection::open(&platform, server, PORT).await?,
                };
                open.send(&reads).await?;
                for _ in &reads {
                    open.receive().await?;
                }
                Ok(open)
            };
            connection = within(&platform, ms(1000), talk).await.ok();
            platform.sleep(ms(30)).await;
        }
    }

    /// Reads how those of the keys ended that `owner` has now.
    pub async fn conclude(self: Rc<Self>, mut client: Client, owner: Shard) -> bool {
        let mut batch = client.keys.last_words();
        batch.retain(|(key, _)| owner.slots.iter().any(|range| range.contains(&key_slot(key.as_bytes()))));
        batch.is_empty() || self.attempt(&mut client, batch, false, ms(1000)).await
    }

    /// Sends a command that is not on the record of operations. `None` stands for any failure.
    pub(super) async fn call(&self, client: &mut Client, command: String) -> Option<Value> {
        let (platform, server, open) = (client.platform.clone(), client.server, client.connection.take());
        let talk = async {
            let mut connection =
                if let Some(open) = open { open } else { Connection::open(&platform, server, PORT).await? };
            connection.send(&[command]).await?;
            Ok((connection.receive().await?, connection))
        };
        match within(&platform, ms(1500), talk).await {
            Ok((Value::Error(error), _)) => client.move_on(Some(&error), &self.nodes.borrow()),
            Err(_) => client.move_on(None, &self.nodes.borrow()),
            Ok((reply, connection)) => {
                client.connection = Some(connection);
                return Some(reply);
            }
        }
        client.dawdle(50).await;
        None
    }

    /// Returns whether every command was answered.
    async fn attempt(
        &self,
        client: &mut Client,
        batch: Vec<(String, Command)>,
        waits: bool,
        patience: Duration,
    ) -> bool {
        let (platform, server) = (client.platform.clone(), client.server);
        let connection = match client.connection.take() {
            Some(connection) => Ok(connection),
            None => Connection::open(&platform, server, PORT).await,
        };
        let Ok(mut connection) = connection else {
            client.move_on(None, &self.nodes.borrow());
            return false;
        };
        let first = self.operations.borrow().len();
        let ids = first..first + batch.len();
        let mut commands: Vec<_> =
            batch.into_iter().map(|(key, command)| self.open(client, key, command)).collect();
        let is_asking = client.is_asking;
        if is_asking {
            commands = commands.into_iter().flat_map(|command| ["ASKING".into(), command]).collect();
        }
        commands.extend(waits.then(|| WAIT.to_owned()));
        let (world, opened_at) = (&platform.0.world, connection.opened_at);
        let close = |id: usize, outcome| {
            let operation = &mut self.operations.borrow_mut()[id];
            (operation.outcome, operation.ended) = (outcome, world.now());
            operation.clear_path = world.clear_from(platform.0.machine, server) < opened_at;
        };
        let (mut unanswered, mut error) = (ids.clone(), None);
        let talk = async {
            connection.send(&commands).await?;
            for id in ids.clone() {
                if is_asking {
                    connection.receive().await?;
                }
                let reply = connection.receive().await?;
                if let Value::Error(text) = &reply {
                    error = Some(text.clone());
                }
                close(id, outcome(reply));
                unanswered.next();
            }
            if waits && matches!(connection.receive().await?, Value::Int(1..)) {
                self.operations.borrow_mut()[ids.clone()]
                    .iter_mut()
                    .for_each(|write| write.waited = Some(world.now()));
            }
            io::Result::Ok(())
        };
        if let Err(failure) = within(&platform, patience, talk).await {
            unanswered.for_each(|id| close(id, Outcome::Unknown(failure.kind().to_string())));
            error = Some(failure.to_string());
        }
        match &error {
            Some(error) => client.move_on(Some(error), &self.nodes.borrow()),
            None => client.connection = Some(connection),
        }
        error.is_none()
    }

    /// Records a call, and returns its words.
    fn open(&self, client: &Client, key: String, command: Command) -> String {
        let mut operations = self.operations.borrow_mut();
        let (id, called) = (operations.len(), client.platform.0.world.now());
        let words = words(id, &key, &command);
        operations.push(Operation {
            id,
            shard: client.shard,
            key,
            command,
            server: client.server,
            clear_path: false,
            called,
            ended: crate::FOREVER,
            outcome: Outcome::Unknown("in flight".into()),
            waited: None,
        });
        words
    }
}

fn outcome(reply: Value) -> Outcome {
    match reply {
        Value::Error(text) if REFUSALS.iter().any(|code| text.starts_with(code)) => Outcome::Refused(text),
        Value::Error(text) => Outcome::Unknown(text),
        reply => Outcome::Replied(reply),
    }
}

pub struct Client {
    platform: Simulated,
    rng: SmallRng,
    shard: ShardId,
    keys: Keys,
    server: Machine,
    connection: Option<Connection>,
    is_asking: bool,
}

impl Client {
    /// A client of one shard. One whose `server` is a router stays with it.
    pub fn new(platform: &Simulated, shard: ShardId, keys: Keys, server: Machine) -> Self {
        let rng = SmallRng::seed_from_u64(platform.random());
        Self { platform: platform.clone(), rng, shard, keys, server, connection: None, is_asking: false }
    }

    pub(super) fn now(&self) -> Duration {
        self.platform.0.world.now()
    }

    pub(super) async fn dawdle(&mut self, max_millis: u64) {
        self.platform.sleep(ms(self.rng.random_range(1..max_millis))).await;
    }

    fn move_on(&mut self, error: Option<&str>, nodes: &[Machine]) {
        if !nodes.contains(&self.server) {
            return;
        }
        let world = &self.platform.0.world;
        let redirected = error.and_then(|error| {
            let (host, _port) = error
                .strip_prefix("MOVED ")
                .or(error.strip_prefix("ASK "))?
                .split_once(' ')?
                .1
                .rsplit_once(':')?;
            // A client cannot tell that an address has gone to another cluster, so it is spared that.
            world.owner(world.resolve(host)?).filter(|owner| nodes.contains(owner))
        });
        self.server =
            redirected.or_else(|| nodes.choose(&mut self.rng).copied()).expect("a cluster has nodes");
    }
}
