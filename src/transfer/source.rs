//! A live Redis, Valkey or Redis Cluster. No message may hold its URL, which may hold a password.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::ops::RangeInclusive;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use percent_encoding::percent_decode_str;
use seawall_wire::address::Address;
use seawall_wire::slot::{Slot, key_slot};

use crate::client::{Connection, PATIENCE, Value};

const PASSWORD_VARIABLE: &str = "SEAWALL_SOURCE_PASSWORD";

pub struct Source {
    pub address: Address,
    /// The words after `AUTH`.
    credentials: Vec<Vec<u8>>,
}

/// A primary. A standalone one has no slots, and every key.
#[derive(Clone)]
pub struct Shard {
    pub address: Address,
    pub slots: Vec<RangeInclusive<Slot>>,
}

impl Shard {
    pub fn has(&self, key: &[u8]) -> bool {
        let slot = key_slot(key);
        self.slots.is_empty() || self.slots.iter().any(|range| range.contains(&slot))
    }
}

impl Source {
    /// `None` if it is no URL.
    pub fn parse(given: &Path) -> anyhow::Result<Option<Self>> {
        let given = given.to_string_lossy();
        let Some((scheme, rest)) = given.trim().split_once("://") else { return Ok(None) };
        ensure!(
            ["redis", "valkey"].contains(&&*scheme.to_lowercase()),
            "the source's URL must start with redis://"
        );
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let (place, database) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(
            matches!(database, "" | "0"),
            "every database is copied, so the source's URL must end after its port"
        );
        let has_port = place.contains(':') && !place.ends_with(']');
        let address = if has_port { place.parse() } else { format!("{place}:6379").parse() };
        let (user, password) = login.split_once(':').unwrap_or(("", login));
        let [user, mut password] = [user, password].map(|text| Vec::from_iter(percent_decode_str(text)));
        if password.is_empty() {
            password = std::env::var_os(PASSWORD_VARIABLE).unwrap_or_default().into_encoded_bytes();
        }
        let credentials = match (user.is_empty(), password.is_empty()) {
            (true, true) => vec![],
            (true, false) => vec![password],
            (false, _) => vec![user, password],
        };
        Ok(Some(Self { address: address.context("the source's URL is malformed")?, credentials }))
    }

    pub fn log_in(&self, connection: &mut Connection<impl Read + Write>) -> anyhow::Result<()> {
        if self.credentials.is_empty() {
            return match connection.call(&[b"PING"])? {
                Value::Error(text) if text.starts_with("NOAUTH") => {
                    bail!("it needs a password, in the URL or in {PASSWORD_VARIABLE}")
                }
                _ => Ok(()),
            };
        }
        let words: Vec<_> =
            [&b"AUTH"[..]].into_iter().chain(self.credentials.iter().map(Vec::as_slice)).collect();
        // Its own words could quote the password.
        ensure!(connection.call(&words)? == Value::Ok, "it refused the user or the password");
        Ok(())
    }

    pub fn connect(&self, address: &Address) -> anyhow::Result<Connection> {
        let mut connection = Connection::to_anyone(address, PATIENCE)?;
        self.log_in(&mut connection).map(|()| connection)
    }

    /// The primaries, as one node sees them.
    pub fn shards(&self, asked: &Address) -> anyhow::Result<Vec<Shard>> {
        let mut connection = self.connect(asked)?;
        let is_seawall = connection.info("server", "seawall_version")?.is_some();
        ensure!(!is_seawall, "it is a Seawall; use `seawall export` and import the file");
        if connection.info("cluster", "cluster_enabled")?.as_deref() != Some("1") {
            return Ok(vec![Shard { address: asked.clone(), slots: Vec::new() }]);
        }
        let shards = shards(&mut connection, asked)?;
        ensure!(!shards.is_empty(), "its cluster has no slots");
        Ok(shards)
    }
}

pub fn shards(connection: &mut Connection, asked: &Address) -> anyhow::Result<Vec<Shard>> {
    let Value::List(rows) = connection.call(&[b"CLUSTER", b"SLOTS"])?.checked()? else {
        bail!("it has no map")
    };
    let mut shards = BTreeMap::<_, Vec<_>>::new();
    for row in &rows {
        let Value::List(row) = row else { bail!("its map is malformed") };
        let [Value::Int(first), Value::Int(last), Value::List(primary), ..] = &row[..] else {
            bail!("its map is malformed")
        };
        let [host, Value::Int(port), ..] = &primary[..] else { bail!("its map is malformed") };
        let host = match host {
            Value::Text(host) if !host.is_empty() => String::from_utf8_lossy(host).into_owned(),
            _ => asked.host.clone(),
        };
        shards
            .entry(Address { host, port: u16::try_from(*port)? })
            .or_default()
            .push(Slot::try_from(*first)?..=Slot::try_from(*last)?);
    }
    Ok(shards.into_iter().map(|(address, slots)| Shard { address, slots }).collect())
}
