//! The addresses at which sentinels are looked for, and who was last found at each.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use seawall_wire::address::Address;
use tokio::sync::Notify;

use super::plan::{Card, Survey};
use crate::raft::SentinelId;

pub struct Roster {
    peers: Vec<Address>,
    /// `--peers` first, and then the members' other addresses.
    entries: RefCell<Vec<Rc<Entry>>>,
    pub(super) changed: Notify,
}

pub struct Entry {
    pub address: Address,
    /// The latest card from the address, and whether its owner still answers.
    pub found: RefCell<Option<(Card, bool)>>,
    pub is_wanted: Cell<bool>,
}

impl Entry {
    fn answering(&self) -> Option<Card> {
        self.found.borrow().clone().and_then(|(card, answers)| answers.then_some(card))
    }
}

impl Roster {
    pub fn new(peers: &[Address]) -> Self {
        Self { peers: peers.to_vec(), entries: RefCell::default(), changed: Notify::new() }
    }

    /// Takes the members' addresses, and returns the entries that are new.
    pub(super) fn follow(&self, members: &[&Address]) -> Vec<Rc<Entry>> {
        let mut entries = self.entries.borrow_mut();
        entries.retain(|entry| {
            entry.is_wanted.set(self.peers.contains(&entry.address) || members.contains(&&entry.address));
            entry.is_wanted.get()
        });
        let known = entries.len();
        for address in self.peers.iter().chain(members.iter().copied()).cloned() {
            if entries.iter().all(|entry| entry.address != address) {
                entries.push(Rc::new(Entry { address, found: RefCell::default(), is_wanted: true.into() }));
            }
        }
        entries[known..].to_vec()
    }

    /// Where a sentinel answers, or else where it last did.
    pub fn address_of(&self, id: SentinelId) -> Option<Address> {
        self.find(id).map(|(address, ..)| address)
    }

    /// A sentinel's latest card, and whether it still answers.
    pub fn card_of(&self, id: SentinelId) -> Option<(Card, bool)> {
        self.find(id).map(|(_, card, answers)| (card, answers))
    }

    pub(super) fn answering(&self) -> BTreeSet<SentinelId> {
        self.entries.borrow().iter().filter_map(|entry| entry.answering()).map(|card| card.id).collect()
    }

    pub(super) fn survey(&self, removed: Vec<SentinelId>) -> Survey {
        let entries = self.entries.borrow();
        let mut cards = entries.iter().map(|entry| entry.answering());
        let peers = self.peers.iter().map(|address| (address.clone(), cards.next().flatten())).collect();
        Survey { peers, elsewhere: cards.flatten().collect(), removed }
    }

    fn find(&self, id: SentinelId) -> Option<(Address, Card, bool)> {
        let entries = self.entries.borrow();
        let found = entries.iter().filter_map(|entry| {
            let (card, answers) = entry.found.borrow().clone()?;
            (card.id == id).then(|| (entry.address.clone(), card, answers))
        });
        found.max_by_key(|(.., answers)| *answers)
    }
}
