//! Applications whose keys have an origin, and the invariants for those keys.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Client, Workload};
use crate::history::Value;

#[derive(Default)]
pub struct Bound {
    pub counters: RefCell<BTreeMap<String, Increments>>,
    /// The rows that are changed in the database and read from the cache.
    pub read_rows: RefCell<Vec<String>>,
}

#[derive(Default)]
pub struct Increments {
    /// The reply to each that was acknowledged.
    pub replies: Vec<i64>,
    pub sent: i64,
}

impl Increments {
    /// No acknowledged increment is lost or shares its number, and none is made up.
    pub fn check(&self, stored: i64) -> Result<(), String> {
        let mut replies = self.replies.clone();
        replies.sort_unstable();
        if let Some(pair) = replies.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("two increments were answered with {}", pair[0]));
        }
        let (highest, sent) = (replies.last().copied().unwrap_or(0), self.sent);
        let violation =
            || format!("the database has {stored}, after {highest} was acknowledged and {sent} were sent");
        (highest..=sent).contains(&stored).then_some(()).ok_or_else(violation)
    }
}

impl Workload {
    pub async fn count(self: Rc<Self>, mut client: Client, key: String) {
        while self.is_running.get() {
            self.bound.counters.borrow_mut().entry(key.clone()).or_default().sent += 1;
            if let Some(Value::Int(reply)) = self.call(&mut client, format!("INCR {key}")).await {
                self.bound.counters.borrow_mut().entry(key.clone()).or_default().replies.push(reply);
            }
            client.dawdle(20).await;
        }
    }

    pub async fn read_rows(self: Rc<Self>, mut client: Client) {
        let keys = self.bound.read_rows.borrow().clone();
        for key in keys.iter().cycle().take_while(|_| self.is_running.get()) {
            self.call(&mut client, format!("GET {key}")).await;
        }
    }
}
