//! Applications that keep a database behind the cache, and that take locks. Each pauses at random
//! between any two steps.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use super::{Client, Workload};
use crate::history::{Hold, Sighting, Value};
use crate::ms;

const LOCK_TTL: Duration = ms(900);

#[derive(Default)]
pub struct Guarded {
    /// Each row's version.
    database: RefCell<BTreeMap<String, u64>>,
    pub invalidations: RefCell<Vec<Sighting>>,
    pub hits: RefCell<Vec<Sighting>>,
    pub holds: RefCell<Vec<Hold>>,
}

/// How a reader fills the cache.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    Leased,
    /// With `GET` and `SET`.
    Plain,
}

impl Workload {
    /// Updates the row, and deletes its key until that is acknowledged.
    pub async fn update(self: Rc<Self>, mut client: Client, key: String) {
        while self.is_running.get() {
            let version =
                *self.guarded.database.borrow_mut().entry(key.clone()).and_modify(|it| *it += 1).or_insert(1);
            client.dawdle(30).await;
            while self.is_running.get() && self.call(&mut client, format!("DEL {key}")).await.is_none() {}
            if self.is_running.get() {
                self.guarded.invalidations.borrow_mut().push(Sighting {
                    key: key.clone(),
                    version,
                    at: client.now(),
                });
            }
            client.dawdle(500).await;
        }
    }

    /// Reads through the cache. Every third version of the row is a missing one.
    pub async fn read_through(self: Rc<Self>, mut client: Client, key: String, filling: Filling) {
        while self.is_running.get() {
            client.dawdle(100).await;
            let (at, is_plain) = (client.now(), filling == Filling::Plain);
            let get =
                if is_plain { format!("GET {key}") } else { format!("CACHE.GET {key} LEASE 800 WAIT 300") };
            let (seen, token) = match self.call(&mut client, get).await {
                Some(Value::Array(reply)) if reply[0].text() == Some("absent") => {
                    // A marker does not say which version it stands for, so it counts as the newest that it can be.
                    (Some(self.version_of(&key) / 3 * 3), None)
                }
                Some(Value::Array(reply)) => {
                    (version(&reply[1]), reply.into_iter().nth(2).filter(|it| *it != Value::Null))
                }
                Some(Value::Null) => (None, Some(Value::Null)),
                reply => (reply.as_ref().and_then(version), None),
            };
            self.guarded.hits.borrow_mut().extend(seen.map(|version| Sighting {
                key: key.clone(),
                version,
                at,
            }));
            let Some(token) = token else { continue };
            let loaded = self.version_of(&key);
            client.dawdle(400).await;
            let set = match loaded % 3 {
                _ if is_plain => format!("SET {key} {loaded} EX 600"),
                0 => format!("CACHE.ABSENT {key} {token} EX 600"),
                1 => format!("CACHE.SET {key} {token} {loaded} EX 600"),
                _ => format!("CACHE.SET {key} {token} {loaded} PX 50 STALE 600"),
            };
            self.call(&mut client, set).await;
        }
    }

    /// Takes the lock, renews it a few times, and releases it or lets it run out.
    pub async fn take_turns(self: Rc<Self>, mut client: Client, key: String, name: usize) {
        let lifetime = format!("PX {}", LOCK_TTL.as_millis());
        for turn in (0..).take_while(|_| self.is_running.get()) {
            client.dawdle(200).await;
            let (called, mine) = (client.now(), format!("{key} {name}-{turn}"));
            let Some(Value::Int(token)) =
                self.call(&mut client, format!("LOCK.ACQUIRE {mine} {lifetime} WAIT 700")).await
            else {
                continue;
            };
            let (key, granted) = (key.clone(), client.now());
            let mut hold =
                Hold { key, token, called, granted, renewed: called, ttl: LOCK_TTL, released: None };
            for _ in 0..turn % 3 {
                let asked = client.now();
                if self.call(&mut client, format!("LOCK.RENEW {mine} {lifetime}")).await
                    == Some(Value::Int(1))
                {
                    hold.renewed = asked;
                }
                client.dawdle(150).await;
            }
            if turn % 5 != 4 {
                hold.released = Some(client.now());
                self.call(&mut client, format!("LOCK.RELEASE {mine}")).await;
            }
            self.guarded.holds.borrow_mut().push(hold);
        }
    }

    fn version_of(&self, key: &str) -> u64 {
        self.guarded.database.borrow().get(key).copied().unwrap_or(0)
    }
}

fn version(value: &Value) -> Option<u64> {
    Some(value.text()?.parse().expect("a row is its version"))
}
