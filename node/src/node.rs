//! Starts a node's threads, and stops it.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use seawall_origin::Origins;
use seawall_store::Policy;
use seawall_wire::acl::{Guard, Users};
use seawall_wire::address::{Address, Name};
use seawall_wire::io::{ListenError, Platform, Port, ScopedTask};
use seawall_wire::topology::rules::Rule;
use seawall_wire::topology::{ClusterId, Epoch, ShardId};
use tokio::sync::mpsc::unbounded_channel;

use crate::accept::{self, Inboxes};
use crate::failover::{Access, Ending, Identity};
use crate::persistence::{self, Keeping};
use crate::shared::Shared;
use crate::{client, control, hot, metrics, name, origin, pubsub, replication, scripts, worker};

#[derive(Clone, Debug)]
pub struct Config {
    pub bind: SocketAddr,
    pub announce: Address,
    pub name: Option<Name>,
    pub zone: Option<Name>,
    /// The sentinels. Without any, the node is a standalone server.
    pub join: Vec<Address>,
    pub threads: usize,
    /// In bytes; 0 is no limit.
    pub maxmemory: u64,
    pub maxmemory_policy: Policy,
    pub dir: Option<PathBuf>,
    /// What of the data goes into `dir`.
    pub keeping: Keeping,
    /// For a standalone node. They must have been checked.
    pub rules: Vec<Rule>,
    /// For a standalone node. Without any, anyone may do everything.
    pub users: Option<Users>,
    /// The databases that rules can name.
    pub origins: Option<Arc<dyn Origins>>,
    /// The load at which a key is split; 0 is never.
    pub hot_reads: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot use {}: {cause}", path.display())]
    Dir { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(
        "the cluster no longer knows this process as {0}: a later start took the name, or its shard was abandoned"
    )]
    Superseded(Name),
    #[error(
        "--dir holds keys of cluster {0}, and the sentinels are another cluster's; check --join, or give another --dir"
    )]
    Stranger(ClusterId),
    #[error("{0}")]
    Disk(String),
}

pub struct Node<P: Platform> {
    shared: Arc<Shared<P>>,
    _accepting: ScopedTask,
    _directory_lock: Option<P::File>,
}

impl<P: Platform> Node<P> {
    pub async fn start(platform: P, config: Config) -> Result<Self, StartError> {
        let port = Port::open(&platform, config.bind, "--port").await?;
        let (name, directory_lock) = name::choose(&platform, &config)?;
        tracing::info!(%name, address = %config.announce, threads = config.threads, "node started");
        let identity = Identity {
            name,
            boot: platform.random(),
            address: config.announce.clone(),
            zone: config.zone.clone(),
        };
        let shared = Arc::new(Shared::new(platform.clone(), config, identity));
        shared.apply_settings();
        platform.spawn(client::announce_changes(shared.clone()));

        let (clients, appliers) =
            (0..shared.config.threads).map(|index| worker::spawn(&shared, index)).unzip();
        let ((lease_links, for_control), (log_links, for_replication)) =
            (unbounded_channel(), unbounded_channel());
        let (message_links, for_relay) = unbounded_channel();
        let (read_links, for_lending) = unbounded_channel();
        let appliers = replication::Appliers::new(appliers);
        let ((to_writer, for_writer), has_disk) =
            (unbounded_channel(), shared.config.keeping != Keeping::Nothing);
        if has_disk {
            let shared = shared.clone();
            platform.spawn_thread("disk", move || persistence::writer::run(shared, for_writer));
        }
        if has_disk || shared.is_clustered() {
            let (shared, appliers) = (shared.clone(), appliers.clone());
            platform.spawn_thread("replication", move || {
                replication::run(shared, for_replication, appliers, to_writer)
            });
        }
        if shared.is_clustered() {
            let [one, third, lender] = [(); 3].map(|()| shared.clone());
            platform.spawn(scripts::sync::run(shared.clone()));
            platform.spawn_thread("control", move || control::run(one, for_control));
            platform.spawn_thread("messages", move || pubsub::relay::run(third, for_relay));
            platform.spawn_thread("read-leases", move || hot::run(lender, for_lending, appliers));
        }
        let (follower_links, for_origins) = unbounded_channel();
        origin::start(&shared, for_origins);
        let accepting = accept::run(
            shared.clone(),
            port,
            Inboxes { clients, lease_links, log_links, message_links, read_links, follower_links },
        );
        Ok(Self { shared, _accepting: platform.spawn_scoped(accepting), _directory_lock: directory_lock })
    }

    pub fn observer(&self) -> Observer<P> {
        Observer(self.shared.clone())
    }

    /// Serves until `stop` or `SHUTDOWN`, then hands over or resigns. The threads run until the process ends.
    pub async fn run(self, stop: impl Future<Output = ()>) -> Result<(), RunError> {
        let (shared, mut statuses) = (&self.shared, self.shared.disk.status.subscribe());
        let mut disk_ending =
            async || statuses.wait_for(|status| status.ending.is_some()).await.ok()?.ending.clone();
        let outcome = tokio::select! {
            biased;
            outcome = self.serve(stop) => outcome,
            Some(Err(cause)) = disk_ending() => return Err(RunError::Disk(cause)),
        };
        if shared.config.keeping != Keeping::Nothing {
            shared.disk.closing.send_replace(true);
            disk_ending().await.transpose().map_err(RunError::Disk)?;
        }
        outcome
    }

    async fn serve(&self, stop: impl Future<Output = ()>) -> Result<(), RunError> {
        let shared = &self.shared;
        let stop = async {
            tokio::select! { biased; () = stop => {}, () = shared.shutdown.notified() => {} }
            origin::drain(shared).await;
        };
        if !shared.is_clustered() {
            stop.await;
            return Ok(());
        }
        let mut orders = shared.orders.subscribe();
        let stopping = async {
            stop.await;
            tracing::info!("stopping");
            shared.step(|agent, now| agent.on_stop(now));
            std::future::pending().await
        };
        let ending = async { orders.wait_for(|orders| orders.ending.is_some()).await.ok()?.ending };
        let ending = tokio::select! { ending = ending => ending, never = stopping => never };
        match ending {
            Some(Ending::Superseded) => return Err(RunError::Superseded(shared.identity.name.clone())),
            Some(Ending::Stranger(cluster)) => return Err(RunError::Stranger(cluster)),
            Some(Ending::Stopped) | None => {}
        }
        // Clients and routers that have not yet seen the new map still get their `MOVED`.
        shared.platform.sleep(shared.timeout() / 2).await;
        Ok(())
    }
}

#[derive(Clone)]
pub struct Observer<P: Platform>(Arc<Shared<P>>);

impl<P: Platform> Observer<P> {
    pub fn guard(&self) -> &Guard {
        &self.0.guard
    }

    /// A primary that serves, a replica that has caught up, or a spare that has joined.
    pub fn is_ready(&self) -> bool {
        let view = self.0.view.borrow().clone();
        match &view.gate.access {
            Access::Primary(lease) => {
                lease.admits(self.0.platform.now(), false) && !view.gate.storage.is_loading
            }
            Access::Replica { readable, .. } => *readable,
            Access::Spare => {
                view.map.is_some_and(|map| map.myself().is_some_and(|me| me.boot == self.0.identity.boot))
            }
        }
    }

    pub fn wants_memory_returned(&self) -> bool {
        self.0.store.wants_memory_returned()
    }

    pub fn metrics(&self) -> String {
        metrics::render(&self.0, self.is_ready())
    }

    /// The shard for which a command would pass the lease check now.
    pub fn leased_shard(&self) -> Option<(ShardId, Epoch)> {
        let (now, view) = (self.0.platform.now(), self.0.view.borrow());
        view.gate.shard.zip(view.gate.lease().filter(|lease| now < lease.held_until).map(|lease| lease.epoch))
    }
}
