//! What the router says about itself and about the map.

use seawall_wire::answers::{ClusterMap, Info, Mode, config_get};
use seawall_wire::command::Spec;
use seawall_wire::command::table::ClusterCommand;
use seawall_wire::database::DATABASES;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::key_slot;
use seawall_wire::time::Mono;

use crate::process::{MAX_CLIENTS, Process};

pub struct Local<'a> {
    pub process: &'a Process,
    pub map: Option<&'a ClusterMap>,
    pub mode: Mode,
}

/// By database, the keys and those with a TTL, summed over the shards.
pub type Keyspace = [[i64; 2]; DATABASES];

impl Local<'_> {
    pub fn info(&self, args: Args<'_>, keyspace: Keyspace, now: Mono, reply: &mut Reply) {
        let (process, mut info) = (self.process, Info::new(args));
        if info.section("Server") {
            info.identity(self.mode, self.port(), process.boot, now.since(process.started))
                .field("seawall_role", "router")
                .field("seawall_name", &process.name);
        }
        if info.section("Clients") {
            info.field("connected_clients", process.connected()).field("maxclients", MAX_CLIENTS);
        }
        if info.section("Memory") {
            info.field("maxmemory", 0).field("maxmemory_policy", "noeviction");
        }
        if info.section("Persistence") {
            info.field("loading", 0).field("aof_enabled", 0);
        }
        if info.section("Stats") {
            info.field("total_connections_received", process.accepted());
        }
        if info.section("Replication") {
            info.field("role", "master").field("connected_slaves", 0).field("master_repl_offset", 0);
        }
        if info.section("Cluster") {
            info.field("cluster_enabled", u8::from(self.mode == Mode::Cluster));
        }
        if info.section("Keyspace") {
            for (database, [keys, expires]) in
                keyspace.into_iter().enumerate().filter(|(_, [keys, _])| *keys > 0)
            {
                info.field(
                    format_args!("db{database}"),
                    format_args!("keys={keys},expires={expires},avg_ttl=0"),
                );
            }
        }
        info.finish(reply);
    }

    pub fn role(&self, reply: &mut Reply) {
        reply.array(3);
        reply.bulk("master");
        reply.int(0);
        reply.array(0);
    }

    /// The router's own settings take the place of those of a node.
    pub fn config<'a>(
        &self,
        args: Args<'_>,
        of_node: impl Iterator<Item = (&'a str, &'a str)>,
        reply: &mut Reply,
    ) {
        let (port, max_clients) = (self.port().to_string(), MAX_CLIENTS.to_string());
        let databases = DATABASES.to_string();
        let is_cluster = if self.mode == Mode::Cluster { "yes" } else { "no" };
        let own = [
            ("cluster-enabled", is_cluster),
            ("databases", &databases),
            ("maxclients", &max_clients),
            ("port", &port),
        ];
        let mut settings = own.to_vec();
        for (name, value) in of_node.filter(|(name, _)| own.iter().all(|(taken, _)| taken != name)) {
            settings.push((name, value));
        }
        config_get(args, &settings, reply);
    }

    pub fn cluster(
        &self,
        command: ClusterCommand,
        spec: &Spec,
        args: Args<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        use ClusterCommand as C;
        let shown = if self.mode == Mode::Standalone { Some(&self.process.sole_owner) } else { self.map };
        let map = shown.ok_or(CommandError::CLUSTER_DOWN);
        match command {
            C::Slots => map?.cluster_slots(reply),
            C::Shards => map?.cluster_shards(reply),
            C::Nodes => map?.cluster_nodes(reply),
            C::Info => ClusterMap::cluster_info(shown, reply),
            C::KeySlot => reply.int(key_slot(&args[2]).into()),
            C::MyId if let Some((map, myself)) = shown.and_then(|map| Some((map, map.myself()?))) => {
                reply.bulk(map.topology().node_id(myself));
            }
            C::MyId => reply.bulk(format!("{:040x}", self.process.boot)),
            C::CountKeysInSlot | C::GetKeysInSlot | C::SlotStats if self.mode == Mode::Standalone => {
                return Err(needs_its_own_connection(spec));
            }
            C::CountKeysInSlot | C::GetKeysInSlot | C::SlotStats => return Err(needs_a_node(spec)),
        }
        Ok(())
    }

    fn port(&self) -> u16 {
        self.process.redirect_port.filter(|_| self.mode == Mode::Cluster).unwrap_or(self.process.proxy_port)
    }
}

/// The redirect port's answer to a command about data that names no key to redirect by.
pub fn needs_a_node(spec: &Spec) -> CommandError {
    format!("ERR the redirect port holds no data; send '{}' to a node from CLUSTER SLOTS", spec.name).into()
}

/// For a command that concerns one node, or a connection to one.
pub fn needs_its_own_connection(spec: &Spec) -> CommandError {
    format!("ERR the router does not carry '{}'; send it to a node", spec.name).into()
}
