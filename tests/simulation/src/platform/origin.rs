//! A model of an origin: one table with row locks and a log, which every node reaches with some delay.
//!
//! It is slow at each point where a real one can be, and a commit that has been sent may take effect
//! although its sender hears of a failure.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use seawall_origin::{Blame, Changes, Fault, Feed, Following, Later, Limits, Origin, Origins, Row, Session};
use seawall_wire::io::Platform;
use seawall_wire::resp::parse_int;
use seawall_wire::topology::binding::{Binding, Content};

use super::{Machine, Simulated};
use crate::ms;

/// Each row is a number under its key's name.
#[derive(Default)]
pub struct Table {
    pub rows: BTreeMap<String, i64>,
    pub is_down: bool,
    /// The next commit takes effect, and its sender hears of a failure.
    pub loses_an_answer: bool,
    /// Each commit that has made a row smaller.
    pub setbacks: usize,
    /// The next write from this machine takes this long to arrive.
    pub delay: Option<(Machine, Duration)>,
    /// The changed keys. Those before `log_start` can no longer be read.
    log: Vec<String>,
    log_start: usize,
    /// Each row's transaction, and when that is ended for being idle.
    locks: BTreeMap<String, (u64, Duration)>,
    transactions: u64,
}

impl Table {
    pub fn increment(&mut self, key: &str) {
        self.set(key, self.rows.get(key).map_or(1, |value| value + 1));
    }

    fn set(&mut self, key: &str, value: i64) {
        self.setbacks += usize::from(self.rows.insert(key.into(), value) > Some(value));
        self.log.push(key.into());
    }

    pub fn purge_log(&mut self) {
        self.log_start = self.log.len();
    }
}

#[derive(Clone)]
pub struct Model {
    pub table: Arc<Mutex<Table>>,
    pub platform: Simulated,
    pub machine: Machine,
}

struct Transaction {
    model: Model,
    id: u64,
    rows: Vec<(String, i64)>,
}

struct Reader {
    model: Model,
    read: usize,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a model origin")
    }
}

impl Model {
    /// One way between the node and the database.
    async fn travel(&self) -> Result<(), Fault> {
        self.platform.sleep(ms(1 + self.platform.random() % 8)).await;
        if self.table.lock().is_down { Err(Fault::down("it is down")) } else { Ok(()) }
    }

    fn now(&self) -> Duration {
        self.platform.0.world.now()
    }
}

fn name(key: &[u8]) -> String {
    String::from_utf8_lossy(key).into()
}

impl Origins for Model {
    fn find(&self, _: &str) -> Result<Rc<dyn Origin>, Fault> {
        Ok(Rc::new(self.clone()))
    }
}

impl Origin for Model {
    fn limits(&self) -> Limits {
        Limits::default()
    }

    fn connect(&self) -> Later<'_, Box<dyn Session>> {
        Box::pin(async {
            self.travel().await?;
            Ok(Box::new(Transaction { model: self.clone(), id: 0, rows: Vec::new() }) as _)
        })
    }

    fn follow<'a>(&'a self, following: &'a Following) -> Later<'a, Box<dyn Feed>> {
        Box::pin(async {
            self.travel().await?;
            let end = self.table.lock().log.len();
            let read =
                following.position.as_ref().map_or(end, |text| text.parse().expect("it wrote that itself"));
            Ok(Box::new(Reader { model: self.clone(), read }) as _)
        })
    }

    fn forget<'a>(&'a self, _: &'a str) -> Later<'a, ()> {
        Box::pin(self.travel())
    }
}

impl Transaction {
    /// Returns whether it still had all its locks.
    fn end(&mut self) -> bool {
        let (table, now) = (&mut *self.model.table.lock(), self.model.now());
        let is_held =
            |(key, _): &(String, i64)| table.locks.get(key).is_some_and(|it| it.0 == self.id && now < it.1);
        let is_whole = self.rows.iter().all(is_held);
        table.locks.retain(|_, (holder, _)| *holder != self.id);
        is_whole
    }

    fn try_lock(&mut self, idle_limit: Duration) -> bool {
        let (table, now) = (&mut *self.model.table.lock(), self.model.now());
        if self.rows.iter().any(|(key, _)| table.locks.get(key).is_some_and(|(_, until)| now < *until)) {
            return false;
        }
        table.transactions += 1;
        self.id = table.transactions;
        table.locks.extend(self.rows.iter().map(|(key, _)| (key.clone(), (self.id, now + idle_limit))));
        true
    }
}

impl Session for Transaction {
    fn check<'a>(&'a mut self, _: &'a Binding) -> Later<'a, ()> {
        Box::pin(self.model.travel())
    }

    fn read<'a>(&'a mut self, _: &'a Binding, key: &'a [u8]) -> Later<'a, Content> {
        Box::pin(async {
            self.model.travel().await?;
            let row = self.model.table.lock().rows.get(&name(key)).map(i64::to_string);
            self.model.travel().await?;
            Ok(row.map_or(Content::Missing, |text| Content::String(text.into())))
        })
    }

    fn stage<'a>(&'a mut self, binding: &'a Binding, rows: &'a [Row]) -> Later<'a, ()> {
        Box::pin(async {
            let delay = self.model.table.lock().delay.take_if(|(from, _)| *from == self.model.machine);
            self.model.platform.sleep(delay.map_or(Duration::ZERO, |(_, span)| span)).await;
            let number = |(key, content): &Row| match content {
                Content::String(text) => Some((name(key), parse_int(text)?)),
                _ => None,
            };
            let numbers = rows.iter().map(number).collect::<Option<_>>();
            self.rows = numbers.ok_or_else(|| Fault::new(Blame::Row, "it is not a number"))?;
            while self.model.travel().await.map(|()| !self.try_lock(binding.timeout()))? {}
            self.model.travel().await
        })
    }

    fn commit(&mut self) -> Later<'_, ()> {
        Box::pin(async {
            self.model.travel().await?;
            self.end().then_some(()).ok_or_else(|| Fault::down("the transaction was idle for too long"))?;
            for (key, value) in &self.rows {
                self.model.table.lock().set(key, *value);
            }
            if std::mem::take(&mut self.model.table.lock().loses_an_answer) {
                return Err(Fault::down("the connection broke"));
            }
            self.model.travel().await
        })
    }

    fn roll_back(&mut self) -> Later<'_, ()> {
        Box::pin(async { self.model.travel().await.map(|()| _ = self.end()) })
    }

    fn list<'a>(&'a mut self, _: &'a Binding, _: usize) -> Later<'a, Vec<Vec<u8>>> {
        Box::pin(async { Ok(self.model.table.lock().rows.keys().map(|key| key.clone().into()).collect()) })
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        self.end();
    }
}

impl Feed for Reader {
    fn next(&mut self) -> Later<'_, Changes> {
        Box::pin(async {
            self.model.travel().await?;
            let table = self.model.table.lock();
            if self.read < table.log_start {
                return Err(Fault::new(Blame::Row, "that part of the log is gone"));
            }
            let unread = &table.log[std::mem::replace(&mut self.read, table.log.len())..];
            Ok(Changes { keys: unread.iter().map(|key| key.clone().into()).collect(), patterns: Vec::new() })
        })
    }

    fn advance(&mut self) -> Later<'_, String> {
        Box::pin(async { Ok(self.read.to_string()) })
    }
}
