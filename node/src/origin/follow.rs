//! Follows each origin's log, on the primary that has slot 0. Its lease makes it the only follower, and
//! the position is a note in that slot, so whoever has the slot next goes on from there.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_origin::{Blame, Changes, Fault, Following};
use seawall_wire::topology::binding::Binding;

use super::Engine;
use super::host::{Denied, Scope};
use super::invalidate::Peers;

const HOME: Scope<'static> = Scope::Slot(0);
/// A new slot in PostgreSQL waits for the transactions that are open.
const OPEN_LIMIT: Duration = Duration::from_secs(60);
const SILENCE_LIMIT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(250);
const RECHECK: Duration = Duration::from_millis(50);

type Followed = BTreeMap<String, Vec<Arc<Binding>>>;

impl From<Denied> for Fault {
    fn from(_: Denied) -> Self {
        Self::down("the node's role is in doubt")
    }
}

/// Counts as a follower until it is dropped.
struct Counted<'a>(&'a Engine);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        let followers = &self.0.counters().followers;
        followers.set(followers.get() as usize - 1);
    }
}

impl Engine {
    pub(super) async fn keep_followers(self: Rc<Self>) {
        let (mut running, mut maps) =
            (BTreeMap::<String, (_, tokio::task::JoinHandle<()>)>::new(), self.host.maps());
        loop {
            let (view, mut followed) = (self.view(), Followed::new());
            for binding in self.bindings().into_iter().filter(|binding| binding.table.is_some()) {
                followed.entry(binding.origin.clone()).or_default().push(binding);
            }
            let epoch = view.gate.lease().filter(|_| HOME.is_ours(&view)).map(|lease| lease.epoch);
            let wanted = |origin: &String| epoch.zip(followed.get(origin).cloned());
            for (origin, (_, task)) in
                running.extract_if(.., |origin, (terms, _)| wanted(origin).as_ref() != Some(terms))
            {
                task.abort();
                if !followed.contains_key(&origin) {
                    self.spawn(|it| it.forget(origin));
                }
            }
            for (origin, terms) in followed.keys().filter_map(|origin| Some((origin, wanted(origin)?))) {
                running.entry(origin.clone()).or_insert_with(|| {
                    let following = self.clone().keep_following(origin.clone(), terms.1.clone());
                    (terms, self.host.spawn(Box::pin(following)))
                });
            }
            let recheck = async { self.host.sleep(RECHECK).await };
            tokio::select! { biased; _ = maps.changed() => {}, () = recheck, if !followed.is_empty() => {} }
        }
    }

    fn follower(&self, origin: &str) -> String {
        let cluster = self.view().map.map(|map| map.topology().cluster.0);
        format!("seawall_{origin}_{:016x}", self.host.standalone_id().or(cluster).unwrap_or(0))
    }

    async fn forget(self: Rc<Self>, origin: String) {
        let forgotten = async {
            let ((), need) = self.turn(HOME, |db| db.set_position(&origin, None)).await?;
            self.confirm(need).await?;
            self.origins.find(&origin)?.forget(&self.follower(&origin)).await
        };
        if let Err(fault) = self.within(OPEN_LIMIT, forgotten).await {
            tracing::warn!(origin, %fault, slot = self.follower(&origin), "cannot drop a replication slot");
        }
    }

    async fn keep_following(self: Rc<Self>, origin: String, bindings: Vec<Arc<Binding>>) {
        let is_failing = Cell::new(false);
        loop {
            let Err(fault) = self.follow(&origin, &bindings, &is_failing).await;
            if fault.blame == Blame::Row {
                tracing::warn!(origin, %fault, "the place in an origin's log is lost, so its keys are dropped");
                if let Ok(((), need)) = self.turn(HOME, |db| db.set_position(&origin, None)).await {
                    let _ = self.confirm(need).await;
                }
            } else if !is_failing.replace(true) {
                tracing::warn!(origin, %fault, "cannot follow an origin's log, so its keys may be stale meanwhile");
            }
            self.host.sleep(RETRY_PAUSE).await;
        }
    }

    async fn follow(
        &self,
        origin: &str,
        bindings: &[Arc<Binding>],
        is_failing: &Cell<bool>,
    ) -> Result<!, Fault> {
        // The note has a line for each rule that it covers, and then the position.
        let line = |it: &Arc<Binding>| format!("{:?} {:?}\n", it.template.text(), it.table);
        let (saved, need) = self.turn(HOME, |db| db.position(origin)).await?;
        self.confirm(need).await?;
        let saved = String::from_utf8_lossy(&saved.unwrap_or_default()).into_owned();
        let following = Following {
            follower: self.follower(origin),
            is_lasting: self.host.standalone_id().is_none(),
            position: saved.lines().last().map(String::from),
            bindings: bindings.into(),
        };
        let database = self.origins.find(origin)?;
        let (mut feed, mut peers) =
            (self.within(OPEN_LIMIT, database.follow(&following)).await?, Peers::new());
        let uncovered = bindings.iter().filter(|it| !saved.split_inclusive('\n').any(|old| old == line(it)));
        let patterns = uncovered.map(|binding| binding.template.glob()).collect();
        self.invalidate(Changes { keys: Vec::new(), patterns }, &mut peers).await;
        tracing::info!(origin, has_resumed = following.position.is_some(), "following an origin's log");
        is_failing.set(false);
        self.counters().followers.add(1);
        let (_counted, lines) = (Counted(self), String::from_iter(bindings.iter().map(line)));
        loop {
            let note = lines.clone() + &self.within(SILENCE_LIMIT, feed.advance()).await?;
            let is_new =
                |db: &mut seawall_store::Db<'_>| db.position(origin).as_deref() != Some(note.as_bytes());
            self.turn(HOME, |db| is_new(db).then(|| db.set_position(origin, Some(note.as_bytes())))).await?;
            self.invalidate(self.within(SILENCE_LIMIT, feed.next()).await?, &mut peers).await;
        }
    }
}
