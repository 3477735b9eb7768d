//! The clients of all threads, for the `CLIENT` subcommands that concern other clients.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;

use parking_lot::Mutex;
use seawall_wire::acl::DEFAULT_USER;
use seawall_wire::address::Address;
use seawall_wire::answers::clients::{Selection, Traits};
use seawall_wire::database::Database;
use seawall_wire::resp::Protocol;
use seawall_wire::time::Mono;
use tokio::sync::mpsc::UnboundedSender;

use crate::proxy::ClientId;

/// What the router does not keep for each client, and client libraries expect.
const FIXED_FIELDS: &str = "multi=-1 watch=0 qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 \
                            omem=0 tot-mem=0 events=r cmd=NULL";

/// What one client does to another, which may be on another thread.
#[derive(Debug)]
pub enum Letter {
    Kill,
    Unblock {
        times_out: bool,
    },
    /// With the keys as a node wrote them, or `None` for all.
    Invalidate(Option<Vec<u8>>),
}

/// A worker's letters, each with the client's place in that worker and its id.
pub type Mailbox = UnboundedSender<(ClientId, u64, Letter)>;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Its name, and its library's name and version.
    pub labels: [String; 3],
    /// `None` until its first request.
    pub user: Option<String>,
    pub database: Database,
    pub protocol: Protocol,
    pub subscriptions: [usize; 3],
    /// Set if it tracks keys.
    pub redirect: Option<u64>,
}

impl Profile {
    fn user(&self) -> &str {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }
}

#[derive(Clone, Debug)]
struct Card {
    address: SocketAddr,
    since: Mono,
    home: Option<(Mailbox, ClientId)>,
    profile: Profile,
    is_blocked: bool,
}

#[derive(Debug, Default)]
pub struct Roster(Mutex<BTreeMap<u64, Card>>);

impl Roster {
    pub fn add(&self, id: u64, address: SocketAddr, since: Mono) {
        self.0
            .lock()
            .insert(id, Card { address, since, home: None, profile: Profile::default(), is_blocked: false });
    }

    /// Returns the client's address.
    pub fn settle(&self, id: u64, mailbox: Mailbox, place: ClientId) -> Option<SocketAddr> {
        self.0.lock().get_mut(&id).map(|card| {
            card.home = Some((mailbox, place));
            card.address
        })
    }

    pub fn remove(&self, id: u64) {
        self.0.lock().remove(&id);
    }

    pub fn update(&self, id: u64, profile: Profile) {
        self.change(id, |card| card.profile = profile);
    }

    pub fn set_blocked(&self, id: u64, is_blocked: bool) {
        self.change(id, |card| card.is_blocked = is_blocked);
    }

    pub fn has(&self, id: u64) -> bool {
        self.0.lock().contains_key(&id)
    }

    pub fn is_blocked(&self, id: u64) -> bool {
        self.0.lock().get(&id).is_some_and(|card| card.is_blocked)
    }

    /// Returns whether there is such a client.
    pub fn post(&self, id: u64, letter: Letter) -> bool {
        let cards = self.0.lock();
        let home = cards.get(&id).and_then(|card| card.home.as_ref());
        home.is_some_and(|(mailbox, place)| mailbox.send((*place, id, letter)).is_ok())
    }

    pub fn select(&self, selection: &Selection<'_>, now: Mono) -> Vec<u64> {
        let is_selected = |&(&id, card): &(&u64, &Card)| {
            let (age, is_subscriber) = (now.since(card.since), card.profile.subscriptions != [0; 3]);
            selection.has(Traits { user: card.profile.user(), id, address: card.address, age, is_subscriber })
        };
        self.0.lock().iter().filter(is_selected).map(|(id, _)| *id).collect()
    }

    pub fn describe(&self, ids: &[u64], router: &Address, now: Mono) -> String {
        let mut text = String::new();
        for (id, card) in ids.iter().filter_map(|id| Some((id, self.0.lock().get(id)?.clone()))) {
            let user = card.profile.user().to_owned();
            let Profile {
                labels: [name, library, version], database, protocol, subscriptions, redirect, ..
            } = card.profile;
            let flags = [('P', subscriptions != [0; 3]), ('b', card.is_blocked), ('t', redirect.is_some())];
            let mut flags: String =
                flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag)).collect();
            flags.extend(flags.is_empty().then_some('N'));
            let (address, age, resp) = (card.address, now.since(card.since).as_secs(), protocol as u8);
            let ([sub, psub, ssub], redirect) = (subscriptions, redirect.map_or(-1, |id| id as i64));
            let _ = writeln!(
                text,
                "id={id} addr={address} laddr={router} fd=-1 name={name} age={age} idle=0 flags={flags} \
                 db={database} sub={sub} psub={psub} ssub={ssub} {FIXED_FIELDS} user={user} redir={redirect} \
                 resp={resp} lib-name={library} lib-ver={version}"
            );
        }
        text
    }

    fn change(&self, id: u64, change: impl FnOnce(&mut Card)) {
        self.0.lock().get_mut(&id).map(change);
    }
}
