//! `seawall warm`: has the primaries load a rule's keys, as a client's reads would.
//!
//! So each goes under a fill lease, within the origin's limits, and no key that is cached is replaced.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use seawall_wire::address::Address;
use seawall_wire::answers::ClusterMap;
use seawall_wire::database::home;
use seawall_wire::io::{Os, Platform};
use seawall_wire::slot::key_slot;
use seawall_wire::topology::binding::{Binding, Shape};

use crate::cli::Warm;
use crate::client::{self, Connection, PATIENCE};
use crate::cluster::Admin;
use crate::process::print;
use crate::rules;

const MAX_KEYS: usize = 10_000_000;
const LIST_LIMIT: Duration = Duration::from_secs(600);
const LOADS_AT_ONCE: usize = 16;
/// It gives up after this many rounds in a row that load nothing, which is enough to ride out a failover.
const FUTILE_ROUNDS: u32 = 10;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

struct Warming<'a> {
    flags: &'a Warm,
    binding: &'a Binding,
    map: Option<ClusterMap>,
    bar: ProgressBar,
    /// The keys that are left, and when the next may start.
    queue: Mutex<(Vec<Vec<u8>>, Instant)>,
}

pub async fn run(flags: Warm) -> anyhow::Result<()> {
    let map = map(&flags).await?;
    let rules = match (&map, &flags.rules) {
        (Some(map), _) => map.topology().rules.clone(),
        (None, path) => rules::read(path.as_deref().context("--node needs --rules, with that node's file")?)?,
    };
    let mut bindings = rules.iter().filter_map(|rule| rule.binding.as_deref());
    let binding = bindings.find(|binding| binding.template.text() == flags.rule).with_context(|| {
        format!("no rule with an origin has the pattern {:?}; see `seawall rules show`", flags.rule)
    })?;
    ensure!(
        binding.warm.is_some(),
        "the rule needs a query that lists its keys, such as warm = \"SELECT id FROM items\""
    );
    let mut session = rules::connect(binding).await?;
    let mut keys =
        Os.timeout(LIST_LIMIT, session.list(binding, MAX_KEYS)).await?.context("cannot list the keys")?;
    drop(session);

    keys.reverse();
    let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} keys, {eta} left")?;
    let (bar, began) = (ProgressBar::new(keys.len() as u64).with_style(style), Instant::now());
    let mut warming = Warming { flags: &flags, binding, map, bar, queue: (keys, began).into() };
    let (mut futile, mut loaded) = (0, 0);
    while let Err(error) = warming.round() {
        futile =
            if std::mem::replace(&mut loaded, warming.bar.position()) == loaded { futile + 1 } else { 0 };
        if futile == FUTILE_ROUNDS {
            warming.bar.finish_and_clear();
            return Err(error.context(format!("stopped after {loaded} keys")));
        }
        Os.sleep(RETRY_PAUSE).await;
        warming.map = self::map(&flags).await?;
    }
    warming.bar.finish_and_clear();
    Ok(print(&format!("warmed {} keys in {:.1} s", warming.bar.position(), began.elapsed().as_secs_f64()))?)
}

/// `None` for a standalone node.
async fn map(flags: &Warm) -> anyhow::Result<Option<ClusterMap>> {
    if flags.node.is_some() {
        return Ok(None);
    }
    let topology = Admin::new(flags.join.clone()).status().await?.topology;
    Ok(Some(ClusterMap::new(topology.context("the cluster has not formed yet")?, None)))
}

impl Warming<'_> {
    /// Ends once each thread has run out of keys, or has failed.
    fn round(&self) -> anyhow::Result<()> {
        thread::scope(|scope| {
            let threads = [(); LOADS_AT_ONCE].map(|()| scope.spawn(|| self.load_in_turn()));
            threads.into_iter().try_for_each(|thread| thread.join().expect("a panic ends the process"))
        })
    }

    fn load_in_turn(&self) -> anyhow::Result<()> {
        let (mut links, queue) = (BTreeMap::new(), || self.queue.lock().expect("a panic ends the process"));
        loop {
            let (key, at) = {
                let (keys, next_at) = &mut *queue();
                // Time that was lost is not made up for with a burst.
                let at = Instant::now().max(*next_at);
                *next_at = at + Duration::from_secs(1) / self.flags.rate;
                (keys.pop(), at)
            };
            let Some(key) = key else { return Ok(()) };
            thread::sleep(at.saturating_duration_since(Instant::now()));
            let loaded =
                self.load(&key, &mut links).with_context(|| format!("cannot load {}", client::quoted(&key)));
            loaded.inspect_err(|_| queue().0.push(key))?;
            self.bar.inc(1);
        }
    }

    fn load(&self, key: &[u8], links: &mut BTreeMap<String, Connection>) -> anyhow::Result<()> {
        let node = self.primary(key).context("its shard has no primary")?;
        let link = match links.entry(node.to_string()) {
            Entry::Occupied(link) => link.into_mut(),
            Entry::Vacant(place) => {
                place.insert(Connection::open(&node, self.binding.patience() + PATIENCE)?)
            }
        };
        let read = if self.binding.shape == Shape::Hash { &b"HLEN"[..] } else { b"STRLEN" };
        link.call(&[read, key])?.checked().map(drop)
    }

    fn primary(&self, key: &[u8]) -> Option<Address> {
        let Some(map) = &self.map else { return self.flags.node.clone() };
        let place = home(0, map.topology().settings.is_unsharded).unwrap_or(key_slot(key));
        Some(map.primary(map.owner(place)?)?.address.clone())
    }
}
