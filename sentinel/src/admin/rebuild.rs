//! Gives a new group the cluster of one that is lost, from the copies that its nodes keep.
//!
//! Only nodes act on a committed change. So if every node that runs has been asked, whatever the
//! lost group committed beyond their newest copy has had no effect, and counts as never proposed.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use openraft::AsyncRuntime;
use seawall_wire::address::{Address, Name};
use seawall_wire::io::{Dialer, Platform};
use seawall_wire::peer::{Hello, Link, Purpose};
use seawall_wire::topology::group::{Replicated, Testimony};
use seawall_wire::topology::scripts::EXCHANGE_LIMIT;
use seawall_wire::topology::{ClusterId, Topology};

use super::{Request, Response, ask};
use crate::raft::Command;
use crate::sentinel::Core;

/// Each answer can hold all the scripts.
const ASKED_AT_ONCE: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot ask the node at {0} ({1}); name one that has kept running")]
    Unreachable(Address, io::Error),
    #[error("the node at {0} knows no cluster with shards; name one that has kept running")]
    Ignorant(Address),
    #[error("the cluster has no node {0}; take it out of --without")]
    NoSuchNode(Name),
    #[error(
        "no answer from {0}, which may know of a later failover; \
         make sure that the process is stopped, and then add --without {0}"
    )]
    Silent(String),
    #[error("the sentinel at {0} still holds cluster {1}; if its group is lost, stop it and empty its --dir")]
    StillHeld(Address, ClusterId),
    #[error(
        "these sentinels already hold cluster {0}; a rebuild needs ones that started on empty directories"
    )]
    Taken(ClusterId),
}

pub struct Gathered {
    pub copy: Replicated,
    /// The members that run, be it as a later process.
    pub answered: BTreeSet<Name>,
}

/// Asks the node at `from`, and then all that any of them knows of. Only those in `without` may be silent.
pub async fn gather<P: Platform>(
    dialer: &Dialer<P>,
    from: &Address,
    without: &[Name],
) -> Result<Gathered, Error> {
    let first = hear(dialer, from).await.map_err(|error| Error::Unreachable(from.clone(), error))?;
    let copy = first.copy.filter(|copy| !copy.topology.shards.is_empty());
    let mut copy = copy.ok_or_else(|| Error::Ignorant(from.clone()))?;
    // Before the nodes, whose copies could otherwise go on changing.
    check_lost(dialer, &copy.topology).await?;
    let mut found = BTreeMap::new();
    loop {
        let known = copy.topology.clone();
        let new = known.members.values().map(|it| &it.address).filter(|it| !found.contains_key(*it));
        let new: Vec<_> = new.collect();
        let asking = stream::iter(new).map(async |address| (address.clone(), hear(dialer, address).await));
        let mut answers = asking.buffered(ASKED_AT_ONCE);
        while let Some((address, testimony)) = answers.next().await {
            found.insert(address, testimony.as_ref().ok().map(|testimony| testimony.name.clone()));
            let theirs = testimony.ok().and_then(|testimony| testimony.copy);
            theirs
                .filter(|it| it.topology.cluster == known.cluster)
                .into_iter()
                .for_each(|it| copy.merge(it));
        }
        if copy.topology.version == known.version {
            break;
        }
        check_lost(dialer, &copy.topology).await?;
    }
    let members = &copy.topology.members;
    if let Some(unknown) = without.iter().find(|name| !members.contains_key(name)) {
        return Err(Error::NoSuchNode(unknown.clone()));
    }
    let answered: BTreeSet<_> =
        found.into_values().flatten().filter(|name| members.contains_key(name)).collect();
    if members.keys().any(|name| !answered.contains(name) && !without.contains(name)) {
        let silent: Vec<_> =
            members.keys().filter(|name| !answered.contains(name)).map(Name::as_str).collect();
        return Err(Error::Silent(silent.join(",")));
    }
    Ok(Gathered { copy, answered })
}

/// Whether the group with this topology may take over another cluster.
pub fn check_vacant(own: &Topology) -> Result<(), Error> {
    if own.is_vacant() { Ok(()) } else { Err(Error::Taken(own.cluster)) }
}

async fn check_lost<P: Platform>(dialer: &Dialer<P>, topology: &Topology) -> Result<(), Error> {
    let addresses = &topology.sentinels.addresses;
    let answers = join_all(addresses.iter().map(|address| ask(dialer, address.clone(), &Request::Status)));
    for (address, answer) in addresses.iter().zip(answers.await) {
        if let Ok(super::Answer::Done(Response::Status(status)) | super::Answer::NotLeader(status)) = answer
            && status.topology.is_some_and(|theirs| theirs.cluster == topology.cluster)
        {
            return Err(Error::StillHeld(address.clone(), topology.cluster));
        }
    }
    Ok(())
}

async fn hear<P: Platform>(dialer: &Dialer<P>, node: &Address) -> io::Result<Testimony> {
    let hello = Hello { cluster: None, purpose: Purpose::Rebuild };
    let exchange = async { Link::dial(dialer, node, &hello).await?.receive().await };
    dialer.platform().timeout(EXCHANGE_LIMIT, exchange).await?
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub(super) async fn restore(&self, copy: Replicated) -> Result<Response, String> {
        self.topology().map_or(Ok(()), |own| check_vacant(&own)).map_err(|refusal| refusal.to_string())?;
        self.write(Command::Restore(copy)).await
    }
}
