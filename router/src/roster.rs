//! The clients of all threads, for `CLIENT LIST` and `CLIENT INFO`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::net::SocketAddr;

use parking_lot::Mutex;
use seawall_wire::address::Address;
use seawall_wire::answers::Session;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Protocol, parse_int};
use seawall_wire::time::Mono;

/// What the router does not keep for each client, and client libraries expect.
const FIXED_FIELDS: &str = "multi=-1 watch=0 qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll=0 \
                            omem=0 tot-mem=0 events=r cmd=NULL user=default redir=-1";

#[derive(Clone, Debug)]
struct Card {
    address: SocketAddr,
    since: Mono,
    /// Its name, and its library's name and version.
    labels: [String; 3],
    protocol: Protocol,
    subscriptions: [usize; 3],
}

#[derive(Debug, Default)]
pub struct Roster(Mutex<BTreeMap<u64, Card>>);

impl Roster {
    pub fn add(&self, id: u64, address: SocketAddr, since: Mono) {
        let (labels, protocol, subscriptions) = Default::default();
        self.0.lock().insert(id, Card { address, since, labels, protocol, subscriptions });
    }

    pub fn remove(&self, id: u64) {
        self.0.lock().remove(&id);
    }

    pub fn update(&self, session: &Session, protocol: Protocol, subscriptions: [usize; 3]) {
        if let Some(card) = self.0.lock().get_mut(&session.id) {
            card.labels = [&session.name, &session.library_name, &session.library_version].map(String::clone);
            (card.protocol, card.subscriptions) = (protocol, subscriptions);
        }
    }

    /// The ids that a `CLIENT LIST` asks for.
    pub fn select(&self, args: Args<'_>) -> Result<Vec<u64>, CommandError> {
        let having = |is_wanted: fn(&Card) -> bool| {
            Ok(self.0.lock().iter().filter(|(_, card)| is_wanted(card)).map(|(id, _)| *id).collect())
        };
        match args.len() {
            2 => having(|_| true),
            4 if args.is(2, "type") => match &args[3].to_ascii_lowercase()[..] {
                b"normal" => having(|card| card.subscriptions == [0; 3]),
                b"pubsub" => having(|card| card.subscriptions != [0; 3]),
                b"master" | b"replica" | b"slave" => Ok(Vec::new()),
                _ => Err(CommandError::quoting("ERR Unknown client type '", &args[3], "'")),
            },
            4.. if args.is(2, "id") => {
                let ids: Option<_> = args.from(3).iter().map(|word| Some(parse_int(word)? as u64)).collect();
                ids.ok_or(CommandError::new("ERR Invalid client ID"))
            }
            _ => Err(CommandError::SYNTAX),
        }
    }

    pub fn describe(&self, ids: &[u64], router: &Address, now: Mono) -> String {
        let mut text = String::new();
        for (id, card) in ids.iter().filter_map(|id| Some((id, self.0.lock().get(id)?.clone()))) {
            let Card { address, labels: [name, library, version], subscriptions: [sub, psub, ssub], .. } =
                card;
            let flags = if sub + psub + ssub > 0 { "P" } else { "N" };
            let (age, resp) = (now.since(card.since).as_secs(), card.protocol as u8);
            let _ = writeln!(
                text,
                "id={id} addr={address} laddr={router} fd=-1 name={name} age={age} idle=0 flags={flags} db=0 \
                 sub={sub} psub={psub} ssub={ssub} {FIXED_FIELDS} resp={resp} lib-name={library} lib-ver={version}"
            );
        }
        text
    }
}
