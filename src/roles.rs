//! Runs a role on this machine, from its flags until it is told to stop.

use seawall_node::Node;
use seawall_router::Router;
use seawall_sentinel::observe::Console;
use seawall_sentinel::{Sentinel, TokioRuntime};
use seawall_wire::io::Os;

use crate::http::{HttpPort, Site};
use crate::process::stop_signal;
use crate::{allocator, cli, machine, rules};

pub async fn node(flags: cli::Node) -> anyhow::Result<()> {
    let cli::Role { port, name, network } = flags.role;
    let bind = network.socket(port);
    anyhow::ensure!(
        flags.rules.is_none() || flags.join.is_empty(),
        "--rules is for a standalone node; give a cluster its rules with `seawall rules apply`"
    );
    let rules = flags.rules.as_deref().map(rules::read).transpose()?;
    let users = flags.accounts.users()?;
    anyhow::ensure!(
        users.is_none() || flags.join.is_empty(),
        "--requirepass and --aclfile are for a standalone node; give a cluster its users with `seawall users apply`"
    );
    rules::check(rules.as_deref().unwrap_or_default(), true).await?;
    // A standalone server sends nobody anywhere, so any address will do.
    let is_unannounced = flags.join.is_empty() && network.announce.is_none();
    let config = seawall_node::Config {
        bind,
        announce: if is_unannounced { bind.into() } else { network.announced(port)? },
        name,
        zone: flags.zone,
        join: flags.join,
        threads: flags.threads.unwrap_or_else(machine::cores).into(),
        maxmemory: flags.maxmemory.map_or_else(machine::memory_for_data, Ok)?,
        maxmemory_policy: flags.maxmemory_policy,
        keeping: flags.durability.keeping(flags.dir.is_some())?,
        dir: flags.dir,
        rules: rules.unwrap_or_default(),
        users,
        origins: Some(std::sync::Arc::new(seawall_origin::Environment)),
        hot_reads: flags.hot.hot_key_reads,
    };
    match config.join.is_empty() {
        true => network.exposure.check_users(network.bind, config.users.as_ref())?,
        false => network.exposure.check_secret(network.bind)?,
    }
    let (stop, http) = (stop_signal()?, HttpPort::open(&network).await?);
    let node = Node::start(Os, config).await?;
    let observer = node.observer();
    allocator::keep_to_a_limit(move || observer.wants_memory_returned());
    http.serve(|| Site::Node(node.observer()));
    Ok(node.run(stop).await?)
}

pub async fn sentinel(flags: cli::Sentinel) -> anyhow::Result<()> {
    let cli::Role { port, name, network } = flags.role;
    let config = seawall_sentinel::Config {
        bind: network.socket(port),
        announce: network.announced(port)?,
        name,
        dir: flags.dir,
        peers: flags.peers,
        settings: flags.shape.settings(),
    };
    network.exposure.check_secret(network.bind)?;
    let (stop, http) = (stop_signal()?, HttpPort::open(&network).await?);
    let sentinel = Sentinel::<_, TokioRuntime>::start(Os, config).await?;
    http.serve(|| Site::Sentinel(sentinel.observer(), Console::start(&Os, sentinel.observer())));
    Ok(sentinel.run(stop).await?)
}

pub async fn router(flags: cli::Router) -> anyhow::Result<()> {
    let cli::Role { port, name, network } = flags.role;
    let config = seawall_router::Config {
        bind: network.socket(port),
        redirect_port: flags.redirect_port,
        announce: network.announced(port)?,
        name,
        join: flags.sentinels.join,
        hot_reads: flags.hot.hot_key_reads,
        threads: flags.threads.unwrap_or_else(machine::cores).into(),
    };
    network.exposure.check_secret(network.bind)?;
    let (stop, http) = (stop_signal()?, HttpPort::open(&network).await?);
    let router = Router::start(Os, config).await?;
    tracing::info!(address = %network.socket(port), "router started");
    http.serve(|| Site::Router(router.observer()));
    router.run(stop).await;
    Ok(())
}
