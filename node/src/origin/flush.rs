//! Write-behind: each rule's dirty keys go to the database in batches, one batch at a time.
//!
//! The marks in the store are the truth, and the queues here only say what to look at next.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_origin::{Blame, Row};
use seawall_store::Walk;
use seawall_wire::time::Mono;
use seawall_wire::topology::Epoch;
use seawall_wire::topology::binding::{Binding, Writing};
use tokio::sync::Notify;

use super::Engine;
use super::host::{Denied, Scope};
use super::write::Unwritten;

const INTERVAL: Duration = Duration::from_millis(100);
const BATCH_KEYS: usize = 200;
const BATCH_BYTES: usize = 4 << 20;
/// So that busy keys coalesce, one that was flushed a moment ago rests for this long, unless a batch
/// has fewer keys than the number below.
const REST: Duration = Duration::from_secs(1);
const RESTING_BATCH_KEYS: usize = 50;
const SEARCH_INTERVAL: Duration = Duration::from_secs(1);

pub struct Backlog {
    /// It outlives its rule for as long as it has keys.
    binding: RefCell<Arc<Binding>>,
    queue: RefCell<Queue>,
    has_grown: Notify,
}

#[derive(Default)]
struct Queue {
    /// Those below, and those of the batch that is under way.
    members: BTreeSet<Vec<u8>>,
    due: VecDeque<Vec<u8>>,
    resting: VecDeque<(Mono, Vec<u8>)>,
    /// The keys that were flushed in this and in the last period of [`REST`].
    flushed: [BTreeSet<Vec<u8>>; 2],
    period_end: Mono,
}

impl Queue {
    fn add(&mut self, key: Vec<u8>, now: Mono) {
        if !self.members.insert(key.clone()) {
            return;
        }
        if self.flushed.iter().any(|keys| keys.contains(&key)) {
            self.resting.push_back((now + REST, key));
        } else {
            self.due.push_back(key);
        }
    }

    /// Whether a batch need not wait for its time.
    fn is_urgent(&mut self, now: Mono) -> bool {
        while let Some((_, key)) = self.resting.pop_front_if(|(until, _)| *until <= now) {
            self.due.push_back(key);
        }
        self.due.len() >= BATCH_KEYS
    }

    fn next(&mut self, may_be_resting: bool) -> Option<Vec<u8>> {
        self.due.pop_front().or_else(|| Some(self.resting.pop_front_if(|_| may_be_resting)?.1))
    }

    fn on_flushed(&mut self, key: &[u8], is_still_dirty: bool, now: Mono) {
        if now >= self.period_end {
            (self.flushed, self.period_end) =
                ([BTreeSet::new(), std::mem::take(&mut self.flushed[0])], now + REST);
        }
        self.flushed[0].insert(key.into());
        self.members.remove(key);
        if is_still_dirty {
            self.add(key.into(), now);
        }
    }
}

impl Engine {
    pub(super) fn flush_soon(self: &Rc<Self>, key: Vec<u8>, binding: Arc<Binding>) {
        let mut backlogs = self.backlogs.borrow_mut();
        let backlog = backlogs.entry(binding.template.text()).or_insert_with(|| {
            let backlog = Backlog {
                binding: binding.clone().into(),
                queue: RefCell::default(),
                has_grown: Notify::new(),
            };
            let backlog = Rc::new(backlog);
            self.spawn(|it| it.keep_flushing(backlog.clone()));
            backlog
        });
        backlog.binding.replace(binding);
        backlog.queue.borrow_mut().add(key, self.host.now());
        backlog.has_grown.notify_one();
    }

    /// Finds the marks that have come through a log: at a failover, in a migration, or from the disk.
    pub(super) async fn find_dirty_keys(self: Rc<Self>) {
        let (mut maps, mut searched) = (self.host.maps(), None);
        loop {
            let (view, store) = (self.view(), self.host.store());
            let standing = view.gate.lease().map(|lease| (lease.epoch, view.topology_version));
            let queued: usize =
                self.backlogs.borrow().values().map(|it| it.queue.borrow().members.len()).sum();
            let is_wanted = standing.is_some() && store.dirty_keys() > 0;
            if is_wanted && (standing != searched || store.dirty_keys() > queued as i64) {
                searched = self.search().await.ok().and(standing);
            }
            tokio::select! { biased; _ = maps.changed() => {}, () = self.host.sleep(SEARCH_INTERVAL) => {} }
        }
    }

    async fn search(self: &Rc<Self>) -> Result<(), Denied> {
        let mut walk = Walk::default();
        while !walk.is_done() {
            for key in self.turn(Scope::Shard, |db| db.find_some_dirty(&mut walk)).await?.0 {
                if self.backlogs.borrow().values().any(|it| it.queue.borrow().members.contains(&key)) {
                    continue;
                }
                let binding = self.turn(Scope::Key(&key), |db| db.binding(&key)).await?.0;
                match binding.filter(|it| it.writing() == Some(Writing::Behind)) {
                    Some(binding) => self.flush_soon(key, binding),
                    None => self.orphan(&key).await?,
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn orphan(&self, key: &[u8]) -> Result<(), Denied> {
        if let Some(content) = self.turn(Scope::Key(key), |db| db.dirty_content(key)).await?.0 {
            self.set_aside(&(key.into(), content), "its rule no longer has write-behind").await;
        }
        Ok(())
    }

    async fn keep_flushing(self: Rc<Self>, backlog: Rc<Backlog>) {
        let (mut due_at, mut is_failing) = (Mono::NEVER, false);
        loop {
            let (now, is_empty) = (self.host.now(), backlog.queue.borrow().members.is_empty());
            due_at = if is_empty { Mono::NEVER } else { due_at.min(now + INTERVAL) };
            let is_urgent = backlog.queue.borrow_mut().is_urgent(now) || self.host.store().is_draining();
            if is_empty {
                backlog.has_grown.notified().await;
            } else if now < due_at && (is_failing || !is_urgent) {
                let pause = self.host.sleep(due_at.since(now));
                tokio::select! { biased; () = backlog.has_grown.notified() => {}, () = pause => {} }
            } else {
                is_failing = !self.flush(&backlog, is_failing).await;
                due_at = if is_failing { self.host.now() } else { now } + INTERVAL;
            }
        }
    }

    /// Returns false if some of the batch is left for later.
    async fn flush(&self, backlog: &Backlog, is_failing: bool) -> bool {
        let (mut rows, mut left, mut need, mut bytes) = (Vec::new(), Vec::new(), None, 0);
        let known = backlog.binding.borrow().clone();
        let is_successor =
            |it: &Arc<Binding>| it.template == known.template && it.writing() == Some(Writing::Behind);
        let binding = self.bindings().into_iter().find(is_successor).unwrap_or(known);
        while rows.len() + left.len() < BATCH_KEYS && bytes < BATCH_BYTES {
            let has_room = rows.len() + left.len() < RESTING_BATCH_KEYS || self.host.store().is_draining();
            let Some(key) = backlog.queue.borrow_mut().next(has_room) else { break };
            match self.try_turn(Scope::Key(&key), |db| db.dirty_content(&key)) {
                Ok((Some(content), latest))
                    if need.is_none_or(|it: crate::failover::Need| it.epoch == latest.epoch) =>
                {
                    (bytes, need) = (bytes + content.bytes(), Some(latest));
                    rows.push((key, content));
                }
                Ok((None, _)) | Err(Denied::ForGood) => _ = backlog.queue.borrow_mut().members.remove(&key),
                Ok(_) | Err(Denied::ForNow) => left.push(key),
            }
        }
        // In one order, so that two writers cannot deadlock.
        rows.sort_by(|one, other| one.0.cmp(&other.0));
        let mut unwritten = vec![&rows[..]];
        // A value that a successor lacks would leave the cache behind the database. But the replicas
        // of a stopping node may be stopping too, and the database is then the only place left.
        if let Some(need) = need
            && (self.host.store().is_draining() || self.confirm(need).await.is_ok())
            && let Err(fault) = self.write_parts(backlog, &binding, need.epoch, &mut unwritten).await
            && !is_failing
        {
            tracing::warn!(pattern = binding.template.text(), %fault, "a flush has failed, and will be repeated");
        }
        left.extend(unwritten.into_iter().flatten().map(|(key, _)| key.clone()));
        let is_whole = left.is_empty();
        backlog.queue.borrow_mut().due.extend(left);
        is_whole
    }

    /// Halves a part that the database rejects, until the rows to blame stand alone.
    async fn write_parts(
        &self,
        backlog: &Backlog,
        binding: &Binding,
        epoch: Epoch,
        parts: &mut Vec<&[Row]>,
    ) -> Result<(), seawall_origin::Fault> {
        while let Some(rows) = parts.pop() {
            let written = self.write(binding, rows, epoch, |db, key| db.is_dirty(key)).await;
            match (written, rows) {
                (Ok(()), _) => {
                    for (key, content) in rows {
                        let ended =
                            self.try_turn(Scope::Key(key), |db| db.end_flush(key, content, Ok(binding)));
                        backlog.queue.borrow_mut().on_flushed(
                            key,
                            !matches!(ended, Ok((false, _))),
                            self.host.now(),
                        );
                    }
                }
                (Err(Unwritten::Certainly(fault)), [row]) if fault.blame == Blame::Row => {
                    let is_still_dirty = !self.set_aside(row, &fault.text).await;
                    backlog.queue.borrow_mut().on_flushed(&row.0, is_still_dirty, self.host.now());
                }
                (Err(Unwritten::Certainly(fault)), _) if fault.blame == Blame::Row => {
                    parts.extend(<[_; 2]>::from(rows.split_at(rows.len() / 2)));
                }
                (Err(Unwritten::Certainly(fault) | Unwritten::Perhaps(fault)), _) => {
                    parts.push(rows);
                    return Err(fault);
                }
            }
        }
        Ok(())
    }

    /// Returns false if the key has a newer value, which gets its own chance.
    async fn set_aside(&self, (key, content): &Row, reason: &str) -> bool {
        let ended = self.turn(Scope::Key(key), |db| db.end_flush(key, content, Err(reason))).await;
        let is_set_aside = matches!(ended, Ok((false, _)));
        if is_set_aside {
            self.counters().rows_rejected.add(1);
            tracing::warn!(key = %key.escape_ascii(), reason, "a write was set aside; see ORIGIN.REJECTED");
        }
        is_set_aside
    }
}
