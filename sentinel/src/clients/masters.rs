//! The `SENTINEL` command. In an unsharded cluster, each database is one of Redis Sentinel's masters.

use openraft::AsyncRuntime;
use seawall_wire::address::Address;
use seawall_wire::database::{DATABASES, Database};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::topology::{Member, Shard, Topology};

use crate::sentinel::Core;

const SHARDED: CommandError = CommandError::new(
    "ERR this cluster is sharded; connect to a router, or create it with --unsharded for Sentinel clients",
);
const OUTSIDE: CommandError = CommandError::new("ERR this sentinel is not in a group; ask another");
const NO_SUCH_MASTER: CommandError = CommandError::new("ERR No such master with that name");

type Fields = Vec<(&'static str, String)>;

pub struct Master<'a> {
    pub name: String,
    topology: &'a Topology,
    shard: &'a Shard,
    primary: &'a Member,
}

/// Database 0 has the name that most clients and their examples assume.
pub fn masters(topology: &Topology) -> impl Iterator<Item = Master<'_>> {
    (0..DATABASES as Database).filter(|_| topology.settings.is_unsharded).filter_map(|database| {
        let shard =
            topology.shards.iter().find(|shard| database == 0 || shard.databases.contains(&database))?;
        let name = if database == 0 { "mymaster".into() } else { format!("db{database}") };
        Some(Master { name, topology, shard, primary: topology.members.get(&shard.primary.name)? })
    })
}

/// The messages for `+switch-master`. A master that had no address is said to come from its new one.
pub fn switches(before: &Topology, after: &Topology) -> Vec<String> {
    let earlier: Vec<_> = masters(before).collect();
    let switch = |master: Master<'_>| {
        let old = earlier.iter().find(|old| old.name == master.name).map(|old| &old.primary.address);
        let new = &master.primary.address;
        let from = old.unwrap_or(new);
        (old != Some(new))
            .then(|| format!("{} {} {} {} {}", master.name, from.host, from.port, new.host, new.port))
    };
    masters(after).filter_map(switch).collect()
}

impl Master<'_> {
    /// Its line in `INFO`.
    pub fn summary(&self) -> String {
        let (name, Address { host, port }) = (&self.name, &self.primary.address);
        let status = if self.is_down() { "odown" } else { "ok" };
        let (replicas, sentinels) = (self.replicas().count(), self.topology.sentinels.addresses.len());
        format!("name={name},status={status},address={host}:{port},slaves={replicas},sentinels={sentinels}")
    }

    /// Its primary has been restarted, and has no successor yet.
    fn is_down(&self) -> bool {
        self.topology.current(&self.shard.primary).is_none()
    }

    /// Only eligible ones, so that no client reads from one that is loading or has fallen behind.
    fn replicas(&self) -> impl Iterator<Item = &Member> {
        self.shard.eligible.iter().filter_map(|replica| self.topology.current(replica))
    }

    fn fields(&self) -> Fields {
        let flags = if self.is_down() { "s_down,o_down,master" } else { "master" };
        let (id, sentinels) = (self.topology.node_id(self.primary), self.topology.sentinels.addresses.len());
        let mut fields = instance(&self.name, &self.primary.address, id, flags);
        fields.extend([
            ("role-reported", "master".into()),
            ("down-after-milliseconds", self.topology.settings.failover_timeout.as_millis().to_string()),
            ("config-epoch", self.shard.epoch.to_string()),
            ("num-slaves", self.replicas().count().to_string()),
            ("num-other-sentinels", sentinels.saturating_sub(1).to_string()),
            ("quorum", (sentinels / 2 + 1).to_string()),
        ]);
        fields
    }

    fn replica_fields(&self, replica: &Member) -> Fields {
        let mut fields =
            instance(&replica.address, &replica.address, self.topology.node_id(replica), "slave");
        fields.extend([
            ("role-reported", "slave".into()),
            ("master-link-status", if self.is_down() { "err" } else { "ok" }.into()),
            ("master-link-down-time", "0".into()),
            ("master-host", self.primary.address.host.clone()),
            ("master-port", self.primary.address.port.to_string()),
            ("slave-priority", "100".into()),
        ]);
        fields
    }
}

fn instance(name: impl ToString, address: &Address, id: String, flags: &str) -> Fields {
    let (host, port) = (address.host.clone(), address.port.to_string());
    vec![("name", name.to_string()), ("ip", host), ("port", port), ("runid", id), ("flags", flags.into())]
}

fn describe(fields: Fields, reply: &mut Reply) {
    reply.map(fields.len());
    fields.into_iter().for_each(|(name, value)| reply.field(name).bulk(value));
}

fn list(instances: impl Iterator<Item = Fields>, reply: &mut Reply) {
    let instances: Vec<_> = instances.collect();
    reply.array(instances.len());
    instances.into_iter().for_each(|fields| describe(fields, reply));
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    /// Any member answers from what it has applied, since shards serve on without a majority.
    pub(super) fn answer_sentinel(&self, args: Args<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        let subcommand = args.get(1).ok_or_else(|| CommandError::arity("sentinel"))?.to_ascii_lowercase();
        let topology = self.topology().filter(|_| !self.is_removed(self.identity.id)).ok_or(OUTSIDE)?;
        if !topology.settings.is_unsharded {
            return Err(SHARDED);
        }
        let named = || masters(&topology).find(|it| it.name.as_bytes() == &args[2]).ok_or(NO_SUCH_MASTER);
        match (&subcommand[..], args.len()) {
            (b"myid", 2) => reply.bulk(format!("{:040x}", self.identity.id)),
            (b"masters", 2) => list(masters(&topology).map(|master| master.fields()), reply),
            (b"master", 3) => describe(named()?.fields(), reply),
            (b"get-master-addr-by-name", 3) => match named().map(|master| &master.primary.address) {
                Ok(Address { host, port }) => reply.bulks([host, &port.to_string()]),
                Err(_) => reply.null_array(),
            },
            (b"replicas" | b"slaves", 3) => {
                let master = named()?;
                list(master.replicas().map(|replica| master.replica_fields(replica)), reply);
            }
            (b"sentinels", 3) => {
                named()?;
                let others = self.sentinels(None).into_iter().filter(|other| other.id != self.identity.id);
                let others = others.map(|other| {
                    let flags = if other.reachable { "sentinel" } else { "s_down,sentinel" };
                    instance(other.name, &other.address, format!("{:040x}", other.id), flags)
                });
                list(others, reply);
            }
            _ => {
                let advice = "'. A Seawall sentinel has MASTERS, MYID, and with a name MASTER, REPLICAS, \
                              SENTINELS and GET-MASTER-ADDR-BY-NAME; use `seawall cluster` for changes";
                return Err(CommandError::quoting(
                    "ERR unknown subcommand or wrong number of arguments for '",
                    &args[1],
                    advice,
                ));
            }
        }
        Ok(())
    }
}
