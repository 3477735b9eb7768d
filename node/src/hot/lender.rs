//! A primary's read leases, as a state machine: who may answer for which key, and until when.
//!
//! A *loan* is one version of a key, with its holders. When the key changes the loan becomes a
//! *recall*, which lasts until each holder has returned it or its time is up. No reply that may show
//! the change leaves before then, and the key is not lent again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use seawall_store::Listener;
use seawall_wire::address::Name;
use seawall_wire::hot::{Ask, Grant, HotKey, MAX_SPLIT_KEYS, Rates, ToHolder, Version, WINDOW};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use tokio::sync::mpsc::UnboundedSender;

/// A key that nobody has wanted for this long has cooled.
const COOLING: Duration = WINDOW.saturating_mul(4);
/// A key that changes this soon after it was lent is written often, and rests twice as long each time.
const SHORT_LOAN: Duration = Duration::from_millis(100);
const MIN_REST: Duration = Duration::from_millis(25);
const MAX_REST: Duration = Duration::from_secs(2);
const MAX_COSTLY_READS: usize = 8;

pub type LinkId = u64;

struct Peer {
    name: Name,
    is_node: bool,
    outbox: UnboundedSender<ToHolder>,
}

#[derive(Default)]
struct Entry {
    loan: Option<Loan>,
    wanted_at: Mono,
    rest: Duration,
    rests_until: Mono,
    is_too_large_to_send: bool,
    /// The nodes that should hold it.
    nodes: Vec<Name>,
    /// The load of large replies to clients that ask the primary itself.
    costly_load: u64,
    /// Those clients' requests by their digests, each with the size of its reply.
    costly_reads: Vec<(u64, usize)>,
    costly_at: Mono,
    turn: usize,
}

struct Loan {
    version: Version,
    since: Mono,
    listener: Arc<dyn Listener>,
    holdings: BTreeMap<LinkId, Holding>,
}

struct Holding {
    until: Mono,
    served: Rates,
    to_spread: u64,
    is_ready: bool,
}

struct Recall {
    ticket: u64,
    key: HotKey,
    slot: Slot,
    version: Version,
    owed: BTreeMap<LinkId, Mono>,
}

/// The recalls that a reply waits for: those up to a ticket, in one slot or in all.
#[derive(Clone, Copy, Debug)]
pub struct Awaited {
    slot: Option<Slot>,
    ticket: u64,
}

/// The load that a key has for nodes to share.
pub struct Demand<'a> {
    pub key: &'a HotKey,
    pub of_routers: u64,
    pub of_clients: u64,
    /// Its value can be sent to another shard.
    pub fits_elsewhere: bool,
}

#[derive(Default)]
pub struct Listed {
    pub rates: Rates,
    pub holders: Vec<Name>,
}

#[derive(Default)]
pub struct Lender {
    entries: BTreeMap<HotKey, Entry>,
    recalls: Vec<Recall>,
    peers: BTreeMap<LinkId, Peer>,
    /// For links, versions and tickets.
    last_number: u64,
    /// The latest time that it has been told.
    now: Mono,
}

impl Lender {
    pub fn on_link(&mut self, name: Name, is_node: bool, outbox: UnboundedSender<ToHolder>) -> LinkId {
        self.last_number += 1;
        self.peers.insert(self.last_number, Peer { name, is_node, outbox });
        self.last_number
    }

    /// Its leases stand until their time is up.
    pub fn on_link_lost(&mut self, link: LinkId) {
        self.peers.remove(&link);
    }

    /// Starts on an ask. Returns the key's version and the listener that must hear of its next change,
    /// unless the key is not to be lent to this holder now.
    pub fn open_loan(
        &mut self,
        link: LinkId,
        key: &HotKey,
        now: Mono,
        new_listener: impl FnOnce(Version) -> Arc<dyn Listener>,
    ) -> Option<(Version, Arc<dyn Listener>)> {
        if !self.peers.get(&link)?.is_node {
            self.want(key, now);
        }
        let (peer, entry) = (self.peers.get(&link)?, self.entries.get_mut(key)?);
        if peer.is_node && !entry.nodes.contains(&peer.name)
            || now < entry.rests_until
            || self.recalls.iter().any(|recall| recall.key == *key)
        {
            return None;
        }
        let loan = entry.loan.get_or_insert_with(|| {
            self.last_number += 1;
            let version = self.last_number;
            Loan { version, since: now, listener: new_listener(version), holdings: BTreeMap::new() }
        });
        Some((loan.version, loan.listener.clone()))
    }

    /// Returns false if the key has changed since [`Lender::open_loan`], or cannot be sent as asked.
    pub fn grant(
        &mut self,
        link: LinkId,
        ask: &Ask,
        mut grant: Grant,
        is_too_large: bool,
        now: Mono,
    ) -> bool {
        let Some(entry) = self.entries.get_mut(&grant.key) else { return false };
        entry.is_too_large_to_send = is_too_large;
        let loan = entry.loan.as_mut().filter(|loan| loan.version == grant.version);
        let Some(loan) = loan.filter(|_| !(is_too_large && ask.wish.wants_value)) else { return false };
        let until = loan.holdings.get(&link).map_or(Mono::PAST, |old| old.until).max(now + grant.span);
        let is_ready = ask.wish.is_ready && ask.has == Some(grant.version);
        let holding = Holding { until, served: ask.wish.served, to_spread: ask.wish.to_spread, is_ready };
        loan.holdings.insert(link, holding);
        grant.nodes = entry.ready_nodes(&self.peers, now).cloned().collect();
        send(&self.peers, link, ToHolder::Grant(grant));
        true
    }

    pub fn is_lent(&self, key: &HotKey, version: Version) -> bool {
        self.entries
            .get(key)
            .and_then(|entry| entry.loan.as_ref())
            .is_some_and(|loan| loan.version == version)
    }

    pub fn refuse(&self, link: LinkId, key: HotKey) {
        send(&self.peers, link, ToHolder::Refusal(key));
    }

    pub fn on_return(&mut self, link: LinkId, version: Version) {
        let loans = self.entries.values_mut().filter_map(|entry| entry.loan.as_mut());
        loans.filter(|loan| loan.version == version).for_each(|loan| _ = loan.holdings.remove(&link));
        self.recalls.retain_mut(|recall| {
            if recall.version == version {
                recall.owed.remove(&link);
            }
            !recall.owed.is_empty()
        });
    }

    pub fn on_change(&mut self, key: &HotKey, version: Version) {
        let Some(entry) = self.entries.get_mut(key) else { return };
        let Some(loan) = entry.loan.take_if(|loan| loan.version == version) else { return };
        let was_short = self.now.since(loan.since) < SHORT_LOAN;
        entry.rest = if was_short { (2 * entry.rest).clamp(MIN_REST, MAX_REST) } else { Duration::ZERO };
        entry.rests_until = self.now + entry.rest;
        entry.costly_reads.clear();
        self.recall(key, &loan);
    }

    /// Ends every loan, or those of keys that have cooled. Returns the listeners to take back.
    pub fn end_loans(&mut self, is_for_all: bool, now: Mono) -> Vec<(HotKey, Arc<dyn Listener>)> {
        self.now = now;
        self.recalls.retain(|recall| recall.owed.values().any(|&until| now < until));
        let is_over = |_: &HotKey, entry: &mut Entry| is_for_all || now.since(entry.wanted_at) >= COOLING;
        let ended: Vec<_> = self.entries.extract_if(.., is_over).collect();
        let loans = ended.into_iter().filter_map(|(key, entry)| Some((key, entry.loan?)));
        loans.inspect(|(key, loan)| self.recall(key, loan)).map(|(key, loan)| (key, loan.listener)).collect()
    }

    /// Takes the keys that are hot with large replies, and offers each key to the nodes that `choose`
    /// names. Returns those of them that it has no link to.
    pub fn place(
        &mut self,
        costly: &BTreeMap<HotKey, u64>,
        choose: impl Fn(&Demand) -> Vec<Name>,
        now: Mono,
    ) -> Vec<Name> {
        costly.keys().for_each(|key| self.want(key, now));
        let mut unlinked = Vec::new();
        for (key, entry) in self.entries.iter_mut().filter(|(key, _)| key.database == 0) {
            // The load may all come through routers.
            let has_clients = now.since(entry.costly_at) < COOLING;
            entry.costly_load = costly.get(key).copied().filter(|_| has_clients).unwrap_or(0);
            let holdings = || entry.loan.iter().flat_map(|loan| &loan.holdings);
            let live = || holdings().filter(|(_, holding)| now < holding.until);
            let of_routers = live().fold(0, |sum, (_, holding)| holding.to_spread.saturating_add(sum));
            let fits_elsewhere = !entry.is_too_large_to_send;
            let nodes = choose(&Demand { key, of_routers, of_clients: entry.costly_load, fits_elsewhere });
            for name in nodes.iter().filter(|_| now >= entry.rests_until) {
                match self.peers.iter().find(|(_, peer)| peer.is_node && peer.name == *name) {
                    Some((link, _)) if live().any(|(holder, _)| holder == link) => {}
                    Some((link, _)) => send(&self.peers, *link, ToHolder::Offer(key.clone())),
                    None => unlinked.push(name.clone()),
                }
            }
            entry.nodes = nodes;
        }
        unlinked
    }

    pub fn is_recalling(&self) -> bool {
        !self.recalls.is_empty()
    }

    /// What a reply that may show the keys of `slot`, or with `None` any key, has to wait for.
    pub fn awaited(&self, slot: Option<Slot>, now: Mono) -> Option<Awaited> {
        Some(Awaited { slot, ticket: self.last_number }).filter(|awaited| !self.is_over(*awaited, now))
    }

    pub fn is_over(&self, awaited: Awaited, now: Mono) -> bool {
        let concerns = |recall: &&Recall| {
            recall.ticket <= awaited.ticket && awaited.slot.is_none_or(|slot| slot == recall.slot)
        };
        self.recalls
            .iter()
            .filter(concerns)
            .flat_map(|recall| recall.owed.values())
            .all(|&until| until <= now)
    }

    /// A client's read has had a large reply.
    pub fn on_costly_read(&mut self, key: &HotKey, digest: u64, reply_bytes: usize, now: Mono) {
        let Some(Entry { costly_reads, costly_at, .. }) = self.entries.get_mut(key) else { return };
        *costly_at = now;
        if costly_reads.len() < MAX_COSTLY_READS && costly_reads.iter().all(|(known, _)| *known != digest) {
            costly_reads.push((digest, reply_bytes));
        }
    }

    pub fn is_redirecting(&self, now: Mono) -> bool {
        let is_shared = |entry: &Entry| entry.ready_nodes(&self.peers, now).next().is_some();
        self.entries.values().any(|entry| entry.costly_load > 0 && is_shared(entry))
    }

    /// The holder whose turn it is to answer a costly read, if not the primary's, and the reply's size.
    pub fn redirect(
        &mut self,
        key: &HotKey,
        digest: u64,
        is_fit: impl Fn(&Name) -> bool,
        now: Mono,
    ) -> Option<(Name, usize)> {
        let entry = self.entries.get_mut(key)?;
        let &(_, reply_bytes) = entry.costly_reads.iter().find(|(known, _)| *known == digest)?;
        entry.turn = entry.turn.wrapping_add(1);
        let fit = || entry.ready_nodes(&self.peers, now).filter(|name| is_fit(name));
        Some((fit().nth(entry.turn % (fit().count() + 1))?.clone(), reply_bytes))
    }

    /// The keys that have holders, with what those answer.
    pub fn listed(&self, now: Mono) -> BTreeMap<HotKey, Listed> {
        let mut all = BTreeMap::<_, Listed>::new();
        for (key, entry) in &self.entries {
            for (peer, holding) in entry.holders(&self.peers, now) {
                let listed = all.entry(key.clone()).or_default();
                listed.rates += holding.served;
                listed.holders.push(peer.name.clone());
            }
        }
        all
    }

    fn want(&mut self, key: &HotKey, now: Mono) {
        if self.entries.len() < MAX_SPLIT_KEYS || self.entries.contains_key(key) {
            self.entries.entry(key.clone()).or_default().wanted_at = now;
        }
    }

    fn recall(&mut self, key: &HotKey, loan: &Loan) {
        let live = loan.holdings.iter().filter(|(_, holding)| self.now < holding.until);
        let owed: BTreeMap<_, _> = live.map(|(link, holding)| (*link, holding.until)).collect();
        if !owed.is_empty() {
            owed.keys().for_each(|link| send(&self.peers, *link, ToHolder::Recall(loan.version)));
            self.last_number += 1;
            let (ticket, version) = (self.last_number, loan.version);
            self.recalls.push(Recall { ticket, key: key.clone(), slot: key.slot(), version, owed });
        }
    }
}

impl Entry {
    fn holders<'a>(
        &'a self,
        peers: &'a BTreeMap<LinkId, Peer>,
        now: Mono,
    ) -> impl Iterator<Item = (&'a Peer, &'a Holding)> {
        let holdings = self.loan.iter().flat_map(|loan| &loan.holdings);
        let ready = holdings.filter(move |(_, holding)| holding.is_ready && now < holding.until);
        ready.filter_map(|(link, holding)| Some((peers.get(link)?, holding)))
    }

    fn ready_nodes<'a>(
        &'a self,
        peers: &'a BTreeMap<LinkId, Peer>,
        now: Mono,
    ) -> impl Iterator<Item = &'a Name> {
        let nodes = self.holders(peers, now).filter(|(peer, _)| peer.is_node);
        nodes.map(|(peer, _)| &peer.name).filter(|name| self.nodes.contains(name))
    }
}

fn send(peers: &BTreeMap<LinkId, Peer>, link: LinkId, message: ToHolder) {
    if let Some(peer) = peers.get(&link) {
        let _ = peer.outbox.send(message);
    }
}
