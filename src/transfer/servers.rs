//! The Seawall servers behind an address: one if it is standalone or a proxy port, or else the primaries.

use std::time::Duration;

use anyhow::{Context, ensure};
use seawall_wire::address::Address;
use seawall_wire::answers::ClusterMap;
use seawall_wire::database::{Database, home};
use seawall_wire::peer::codec;
use seawall_wire::slot::key_slot;
use seawall_wire::topology::overview::Overview;

use crate::client::{Connection, PATIENCE};

/// How long a server may take over one batch.
pub const WORK_LIMIT: Duration = Duration::from_secs(60);

pub struct Servers {
    pub addresses: Vec<Address>,
    pub overview: Overview,
    /// `None` if one server takes every key.
    map: Option<ClusterMap>,
}

impl Servers {
    pub fn find(address: &Address) -> anyhow::Result<Self> {
        Self::ask(address, true).with_context(|| format!("cannot use {address}"))
    }

    fn ask(address: &Address, may_refer: bool) -> anyhow::Result<Self> {
        let mut connection = Connection::open(address, PATIENCE)?;
        ensure!(
            connection.info("server", "seawall_version")?.is_some(),
            "it is not a Seawall node or router"
        );
        let role = connection.info("server", "seawall_role")?;
        ensure!(role.as_deref() != Some("sentinel"), "it is a sentinel; give a node or a router");
        let is_router = role.as_deref() == Some("router");
        if is_router && may_refer && connection.info("cluster", "cluster_enabled")?.as_deref() == Some("1") {
            let first = super::source::shards(&mut connection, address)?.into_iter().next();
            return Self::ask(&first.context("the cluster has not formed yet")?.address, false);
        }
        let overview = overview(&mut connection)?;
        if is_router || !overview.is_clustered {
            return Ok(Self { addresses: vec![address.clone()], overview, map: None });
        }
        let topology = overview.topology.clone().filter(|topology| !topology.shards.is_empty());
        let map = ClusterMap::new(topology.context("the cluster has not formed yet")?, None);
        let addresses = map.topology().shards().map(|(id, _)| Some(map.primary(id)?.address.clone()));
        let addresses = addresses.collect::<Option<_>>().context("a shard has no primary")?;
        Ok(Self { addresses, overview, map: Some(map) })
    }

    /// An index of [`Servers::addresses`].
    #[inline]
    pub fn owner(&self, database: Database, key: &[u8]) -> usize {
        let Some(map) = &self.map else { return 0 };
        let place = home(database, map.topology().settings.is_unsharded).unwrap_or_else(|| key_slot(key));
        map.owner(place).unwrap_or(0).into()
    }

    pub fn is_sharded(&self, database: Database) -> bool {
        self.overview.topology.as_ref().is_some_and(|it| home(database, it.settings.is_unsharded).is_none())
    }

    /// Whether a server has any part of a database.
    pub fn holds(&self, server: usize, database: Database) -> bool {
        self.is_sharded(database) || self.owner(database, b"") == server
    }
}

pub fn overview(connection: &mut Connection) -> anyhow::Result<Overview> {
    let bytes = connection.call(&[b"BACKUP.HEAD"])?.checked()?.leaves().concat();
    codec::decode(&bytes).context("it runs another version of Seawall")
}
