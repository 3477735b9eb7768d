//! The sentinel's port: nodes, routers, other sentinels, the command line and Redis clients.

use std::cell::RefCell;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::AsyncRuntime;
use seawall_wire::io::{Platform, Port};
use seawall_wire::peer::{
    FromSentinel, Link, LinkReader, LinkWriter, MAGIC, Purpose, SENTINEL_HEARTBEAT, SENTINEL_SILENCE_LIMIT,
    frame,
};
use seawall_wire::topology::Topology;
use tokio::io::AsyncReadExt;
use tokio::sync::Semaphore;

use crate::sentinel::Core;

/// The two smaller limits leave room for the links between sentinels.
const MAX_CONNECTIONS: usize = 8192;
const MAX_SUBSCRIBERS: usize = 4096;
const MAX_CLIENTS: usize = 3072;

/// How long a new connection may take to show what it is.
const OPENING_LIMIT: Duration = Duration::from_secs(10);

/// The latest topology as a message, by its version, so that it is encoded once and not for each link.
#[derive(Default)]
pub struct Announcement(RefCell<(u64, Rc<[u8]>)>);

impl Announcement {
    fn of(&self, topology: Arc<Topology>) -> Rc<[u8]> {
        let (version, bytes) = &mut *self.0.borrow_mut();
        if std::mem::replace(version, topology.version) != topology.version {
            let mut message = Vec::new();
            frame(&FromSentinel::Topology(topology), &mut message);
            *bytes = message.into();
        }
        Rc::clone(bytes)
    }
}

struct Room {
    subscribers: Semaphore,
    clients: Semaphore,
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn accept_links(&self, port: Port<P>) -> ! {
        let room =
            Room { subscribers: Semaphore::new(MAX_SUBSCRIBERS), clients: Semaphore::new(MAX_CLIENTS) };
        let mut connections = FuturesUnordered::new();
        let mut accepting = std::pin::pin!(port.accept());
        loop {
            tokio::select! {
                biased;
                (stream, from) = &mut accepting => {
                    accepting.set(port.accept());
                    if connections.len() < MAX_CONNECTIONS {
                        let serving = self.serve(stream, from, &room);
                        connections.push(async move { (from, serving.await) });
                    }
                }
                Some((from, outcome)) = connections.next() => {
                    if let Err(error) = outcome {
                        tracing::debug!(%from, %error, "a connection ended");
                    }
                }
            }
        }
    }

    async fn serve(&self, mut stream: P::Stream, from: SocketAddr, room: &Room) -> io::Result<()> {
        let first = self.platform.timeout(OPENING_LIMIT, stream.read_u8()).await??;
        if first != MAGIC[0] {
            let place = room.clients.try_acquire();
            return self.serve_client(stream, from, first, place.is_ok()).await;
        }
        let mut link = Link::new(stream, &[first]);
        let hello = link.hello(&self.platform).await;
        let hello = hello.inspect_err(|error| self.mismatches.note(self.platform.now(), from.ip(), error))?;
        let belongs = match hello.purpose {
            Purpose::Sentinel => self.check_cluster(hello.cluster),
            _ => self.check_subscriber(hello.cluster),
        };
        if let Err(reason) = belongs {
            return Err(link.refuse(reason).await);
        }
        match hello.purpose {
            Purpose::Member | Purpose::Watcher => {
                let Ok(_place) = room.subscribers.try_acquire() else {
                    let reason = format!("this sentinel already serves {MAX_SUBSCRIBERS} nodes and routers");
                    return Err(link.refuse(reason).await);
                };
                link.admit().await?;
                let is_member = hello.purpose == Purpose::Member;
                tokio::select! {
                    biased;
                    ended = self.inform(&mut link.writer, is_member) => ended,
                    ended = self.take_answers(&mut link.reader, is_member) => ended,
                }
            }
            Purpose::Sentinel => {
                link.admit().await?;
                self.serve_sentinel(&mut link).await
            }
            Purpose::Admin => {
                link.admit().await?;
                self.serve_admin(&mut link).await
            }
            Purpose::Scripts => {
                link.admit().await?;
                self.serve_scripts(&mut link).await
            }
            Purpose::Rebuild
            | Purpose::Vitals { .. }
            | Purpose::Lease(_)
            | Purpose::Borrow { .. }
            | Purpose::Lend { .. }
            | Purpose::Invalidate { .. }
            | Purpose::Log(_)
            | Purpose::Messages { .. }
            | Purpose::Import(..) => Err(link.refuse("this is a sentinel, not a node".into()).await),
        }
    }

    /// Nothing queues up for a slow subscriber: it gets the latest topology and the latest probe.
    async fn inform(&self, writer: &mut LinkWriter<P::Stream>, is_member: bool) -> io::Result<()> {
        let (mut topologies, mut probes) =
            (self.applied.topology.subscribe(), self.leadership.probes.subscribe());
        let mut scripts = self.applied.scripts.subscribe();
        topologies.mark_changed();
        if scripts.borrow().version() > 0 {
            scripts.mark_changed();
        }
        writer.send(&FromSentinel::Identity(self.identity.id)).await?;
        loop {
            let message = tokio::select! {
                biased;
                _ = topologies.changed() => topologies.borrow_and_update().clone().map(FromSentinel::Topology),
                _ = probes.changed(), if is_member => probes.borrow_and_update().clone().map(FromSentinel::Probe),
                _ = scripts.changed(), if is_member => Some(FromSentinel::Scripts(scripts.borrow_and_update().version())),
                () = self.platform.sleep(SENTINEL_HEARTBEAT) => None,
            };
            let sending = async {
                match message.unwrap_or(FromSentinel::Alive) {
                    FromSentinel::Topology(it) => writer.send_bytes(&self.announcement.of(it)[..]).await,
                    message => writer.send(&message).await,
                }
            };
            self.platform.timeout(SENTINEL_SILENCE_LIMIT, sending).await??;
        }
    }

    async fn take_answers(&self, reader: &mut LinkReader<P::Stream>, is_member: bool) -> io::Result<()> {
        loop {
            let answer = self.platform.timeout(SENTINEL_SILENCE_LIMIT, reader.receive()).await??;
            if is_member {
                self.on_answer(answer);
            }
        }
    }
}
