//! Connects to addresses without depending on DNS being up.
//!
//! A host is dialled at its last known IP addresses while a lookup refreshes them, so a resolver
//! that hangs cannot slow a failover. The handshake, not the address, says who answered.
//! A process that does not yet know its cluster cannot tell, so it waits for the lookup.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Platform;
use crate::address::Address;

const CONNECT_LIMIT: Duration = Duration::from_millis(500);
const FIRST_LOOKUP_LIMIT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Lookup {
    running: bool,
    has_failed: bool,
    found: Vec<IpAddr>,
}

#[derive(Clone)]
pub struct Dialer<P> {
    platform: P,
    hosts: Arc<Mutex<BTreeMap<String, watch::Sender<Lookup>>>>,
}

impl<P: Platform> Dialer<P> {
    pub fn new(platform: P) -> Self {
        Self { platform, hosts: Arc::default() }
    }

    pub fn platform(&self) -> &P {
        &self.platform
    }

    /// Looks up, ahead of need, a host that may have to be dialled in a hurry.
    pub fn prepare(&self, to: &Address) {
        if to.host.parse::<IpAddr>().is_err() {
            self.look_up(&to.host);
        }
    }

    pub async fn connect(&self, to: &Address) -> io::Result<P::Stream> {
        self.connect_any(to, true).await
    }

    /// Never dials an address that the host may have left to a stranger.
    pub async fn connect_afresh(&self, to: &Address) -> io::Result<P::Stream> {
        self.connect_any(to, false).await
    }

    async fn connect_any(&self, to: &Address, may_be_stale: bool) -> io::Result<P::Stream> {
        let mut failure = io::Error::new(io::ErrorKind::NotFound, "the host name does not resolve");
        for ip in self.candidates(&to.host, may_be_stale).await? {
            let attempt = self.platform.connect(SocketAddr::new(ip, to.port));
            match self.platform.timeout(CONNECT_LIMIT, attempt).await.unwrap_or_else(|late| Err(late.into()))
            {
                Ok(stream) => return self.platform.secure(stream, &to.host),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    async fn candidates(&self, host: &str, may_be_stale: bool) -> io::Result<Vec<IpAddr>> {
        if let Ok(ip) = host.parse() {
            return Ok(vec![ip]);
        }
        let mut lookup = self.look_up(host);
        let usable = async {
            let _ =
                lookup.wait_for(|lookup| !lookup.running || (may_be_stale && !lookup.found.is_empty())).await;
        };
        self.platform.timeout(FIRST_LOOKUP_LIMIT, usable).await?;
        let lookup = lookup.borrow();
        Ok(if may_be_stale || !lookup.has_failed { lookup.found.clone() } else { Vec::new() })
    }

    /// At most one lookup runs for each host, because a hung one holds a thread.
    fn look_up(&self, host: &str) -> watch::Receiver<Lookup> {
        let lookup = self.hosts.lock().entry(host.to_owned()).or_default().clone();
        let progress = lookup.subscribe();
        if lookup.send_if_modified(|lookup| !std::mem::replace(&mut lookup.running, true)) {
            let (platform, host) = (self.platform.clone(), host.to_owned());
            self.platform.spawn(async move {
                let answer = platform.resolve(&host).await;
                lookup.send_modify(|lookup| {
                    (lookup.running, lookup.has_failed) = (false, answer.is_err());
                    if let Ok(found) = answer {
                        lookup.found = found;
                    }
                });
            });
        }
        progress
    }
}
