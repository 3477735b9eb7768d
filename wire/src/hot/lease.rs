//! Read leases: what a key's primary, the *lender*, and a *holder* say, and the holder's end of their link.
//!
//! A holder counts a lease from the moment that it asked, and the lender from the later moment at
//! which it granted. So the holder has always stopped answering by the time that the lender thinks so.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::{HotKey, Rates};
use crate::address::Name;
use crate::io::Platform;
use crate::peer::Link;
use crate::time::Mono;
use crate::topology::{Position, Settings};

/// One state of a key, as its lender numbers them.
pub type Version = u64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToLender {
    /// Each is answered with a grant or a refusal.
    Ask(Ask),
    /// Nothing is answered from this version any more.
    Return(Version),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ask {
    pub wish: Wish,
    pub has: Option<Version>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Wish {
    pub key: HotKey,
    /// What the holder answers from its copy.
    pub served: Rates,
    /// The load that a router would spread over nodes.
    pub to_spread: u64,
    /// From a node of another shard.
    pub wants_value: bool,
    /// It answers reads already, if its lease is renewed.
    pub is_ready: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ToHolder {
    /// To a node, which then asks until it is refused.
    Offer(HotKey),
    Grant(Grant),
    Refusal(HotKey),
    Recall(Version),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub key: HotKey,
    pub version: Version,
    pub span: Duration,
    /// The log has this version by here.
    pub position: Position,
    /// As the effect that puts it, for a holder that wants it and has another version.
    pub value: Option<Bytes>,
    /// The nodes that answer reads of the key.
    pub nodes: Vec<Name>,
}

/// A holder's right to answer from one version. Any thread may ask whether it stands.
#[derive(Debug)]
pub struct ReadLease {
    version: Version,
    /// When it arrived. A read that was sent later sees this version or a newer one.
    pub since: Mono,
    until: AtomicU64,
    is_void: AtomicBool,
}

impl ReadLease {
    pub fn new(version: Version, since: Mono, until: Mono) -> Self {
        Self { version, since, until: until.0.into(), is_void: false.into() }
    }

    /// Read `now` after the request has arrived.
    #[inline]
    pub fn covers(&self, now: Mono) -> bool {
        !self.is_void() && now.0 < self.until.load(SeqCst)
    }

    #[inline]
    pub fn is_void(&self) -> bool {
        self.is_void.load(SeqCst)
    }

    pub fn void(&self) {
        self.is_void.store(true, SeqCst);
    }
}

/// What a router or a node does with its leases from one lender.
pub trait Holder {
    /// The keys to ask for. A lease on any other is given back.
    fn wishes(&mut self) -> Vec<Wish>;
    fn on_offer(&mut self, _key: HotKey) {}
    fn on_refusal(&mut self, _key: &HotKey) {}
    /// With `is_new` the lease replaces any earlier one, which is void.
    fn on_grant(&mut self, grant: Grant, lease: &Arc<ReadLease>, is_new: bool);
}

#[derive(Debug, Default)]
struct Held {
    lease: Option<Arc<ReadLease>>,
    /// The one question that is open: its time, and the version that it named.
    asked: Option<(Mono, Option<Version>)>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.lease.iter().for_each(|lease| lease.void());
    }
}

#[derive(Debug, Default)]
struct Leases(BTreeMap<HotKey, Held>);

impl Leases {
    fn ask(&mut self, holder: &mut impl Holder, now: Mono, out: &mut Vec<ToLender>) {
        let wishes = holder.wishes();
        let is_unwanted = |key: &HotKey, held: &mut Held| {
            held.asked.is_none() && wishes.iter().all(|wish| wish.key != *key)
        };
        for (_, held) in self.0.extract_if(.., is_unwanted) {
            out.extend(held.lease.as_ref().map(|lease| ToLender::Return(lease.version)));
        }
        for wish in wishes {
            let held = self.0.entry(wish.key.clone()).or_default();
            if held.asked.is_none() {
                let has = held.lease.as_ref().filter(|lease| !lease.is_void()).map(|lease| lease.version);
                held.asked = Some((now, has));
                out.push(ToLender::Ask(Ask { wish, has }));
            }
        }
    }

    fn hear(&mut self, message: ToHolder, holder: &mut impl Holder, now: Mono, out: &mut Vec<ToLender>) {
        match message {
            ToHolder::Offer(key) => holder.on_offer(key),
            ToHolder::Refusal(key) => {
                self.0.get_mut(&key).into_iter().for_each(|held| held.asked = None);
                holder.on_refusal(&key);
            }
            ToHolder::Recall(version) => {
                let leases = self.0.values().filter_map(|held| held.lease.as_ref());
                leases.filter(|lease| lease.version == version).for_each(|lease| lease.void());
                out.push(ToLender::Return(version));
            }
            ToHolder::Grant(grant) => {
                let Some(held) = self.0.get_mut(&grant.key) else { return };
                let Some((asked_at, had)) = held.asked.take() else { return };
                let (until, is_new) =
                    (asked_at + Settings::less_drift(grant.span), had != Some(grant.version));
                if is_new {
                    let lease = Arc::new(ReadLease::new(grant.version, now, until));
                    held.lease.replace(lease).inspect(|old| old.void());
                }
                if let Some(lease) = &held.lease {
                    lease.until.fetch_max(until.0, SeqCst);
                    holder.on_grant(grant, lease, is_new);
                }
            }
        }
    }
}

/// Keeps the holder's leases until the link fails or has been silent for twice the failover
/// `timeout`. They are void once this ends or is dropped.
pub async fn hold<P: Platform>(
    platform: &P,
    mut link: Link<P::Stream>,
    timeout: Duration,
    holder: &mut impl Holder,
) -> io::Result<!> {
    let (mut leases, mut out) = (Leases::default(), Vec::new());
    let (mut heard_at, mut next_tick) = (platform.now(), Mono::PAST);
    loop {
        let now = platform.now();
        if now.since(heard_at) > 2 * timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if now >= next_tick {
            next_tick = now + timeout / Settings::TICKS_PER_TIMEOUT;
            leases.ask(holder, now, &mut out);
        }
        for message in out.drain(..) {
            platform.timeout(timeout, link.send(&message)).await??;
        }
        if let Ok(message) = platform.timeout(next_tick.since(now), link.receive()).await {
            heard_at = platform.now();
            leases.hear(message?, holder, heard_at, &mut out);
        }
    }
}
