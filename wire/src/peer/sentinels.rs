//! A node's or router's links to the sentinels.
//!
//! There is one link to each sentinel. Any of them may bring a newer topology, and a new leader is
//! heard as soon as it is elected.

use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::{FromSentinel, Hello, Link, Probe, Purpose, ToSentinel};
use crate::address::Address;
use crate::io::{Dialer, Platform};
use crate::topology::Topology;

/// A sentinel sends something on each link at least this often.
pub const SENTINEL_HEARTBEAT: Duration = Duration::from_millis(300);
/// Either end drops a link that has been silent for this long.
pub const SENTINEL_SILENCE_LIMIT: Duration = Duration::from_secs(1);

const REDIAL_PAUSE: Duration = Duration::from_millis(100);

pub trait Subscriber: 'static {
    const PURPOSE: Purpose;

    fn topology(&self) -> Option<Arc<Topology>>;
    /// Called only with a topology of the same cluster that is newer than [`Subscriber::topology`].
    fn on_topology(&self, topology: Arc<Topology>);
    fn on_scripts(&self, _version: u64) {}
    fn on_probe(&self, _probe: &Probe) -> ToSentinel {
        ToSentinel::Alive
    }
}

/// Keeps a link to each of `sentinels`, on the calling thread, for as long as that runs.
pub fn subscribe<P: Platform>(dialer: &Dialer<P>, sentinels: &[Address], subscriber: &Rc<impl Subscriber>) {
    for sentinel in sentinels {
        let (dialer, sentinel, subscriber) = (dialer.clone(), sentinel.clone(), Rc::clone(subscriber));
        dialer.platform().clone().spawn(async move {
            let mut last_failure = None;
            loop {
                let Err(error) = listen(&dialer, &sentinel, &*subscriber, &mut last_failure).await;
                if last_failure.replace(error.kind()) != Some(error.kind()) {
                    tracing::warn!(%sentinel, %error, "no link to a sentinel; retrying");
                }
                dialer.platform().sleep(REDIAL_PAUSE).await;
            }
        });
    }
}

async fn listen<P: Platform, S: Subscriber>(
    dialer: &Dialer<P>,
    sentinel: &Address,
    subscriber: &S,
    last_failure: &mut Option<io::ErrorKind>,
) -> io::Result<std::convert::Infallible> {
    let hello = Hello { cluster: subscriber.topology().map(|known| known.cluster), purpose: S::PURPOSE };
    let mut link = Link::dial(dialer, sentinel, &hello).await?;
    // A probe counts only from a sentinel that has shown which cluster it belongs to.
    let mut vouched = false;
    loop {
        let exchange = async {
            let answer = match link.receive().await? {
                FromSentinel::Topology(topology) => {
                    adopt(subscriber, topology)?;
                    (vouched, *last_failure) = (true, None);
                    ToSentinel::Alive
                }
                FromSentinel::Probe(probe) if vouched => subscriber.on_probe(&probe),
                FromSentinel::Scripts(version) if vouched => {
                    subscriber.on_scripts(version);
                    ToSentinel::Alive
                }
                FromSentinel::Probe(_) | FromSentinel::Scripts(_) | FromSentinel::Alive => ToSentinel::Alive,
            };
            link.send(&answer).await
        };
        dialer.platform().timeout(SENTINEL_SILENCE_LIMIT, exchange).await??;
    }
}

fn adopt(subscriber: &impl Subscriber, offered: Arc<Topology>) -> io::Result<()> {
    match subscriber.topology() {
        Some(known) if known.cluster != offered.cluster => {
            let reason = format!("it belongs to cluster {}, not to {}", offered.cluster, known.cluster);
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
        }
        Some(known) if known.version >= offered.version => {}
        _ => subscriber.on_topology(offered),
    }
    Ok(())
}
