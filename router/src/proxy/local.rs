//! What the router says about itself and about the map.

use seawall_wire::answers::{ClusterMap, Info, Mode, config_get};
use seawall_wire::command::Spec;
use seawall_wire::command::table::ClusterCommand;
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

impl Local<'_> {
    pub fn info(&self, args: Args<'_>, now: Mono, reply: &mut Reply) {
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
        info.finish(reply);
    }

    pub fn role(&self, reply: &mut Reply) {
        reply.array(3);
        reply.bulk("master");
        reply.int(0);
        reply.array(0);
    }

    pub fn config(&self, args: Args<'_>, reply: &mut Reply) {
        let (port, max_clients) = (self.port().to_string(), MAX_CLIENTS.to_string());
        let is_cluster = if self.mode == Mode::Cluster { "yes" } else { "no" };
        config_get(
            args,
            &[("cluster-enabled", is_cluster), ("maxclients", &max_clients), ("port", &port)],
            reply,
        );
    }

    pub fn cluster(
        &self,
        command: ClusterCommand,
        spec: &Spec,
        args: Args<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        use ClusterCommand as C;
        if self.mode == Mode::Standalone {
            return Err(CommandError::CLUSTER_DISABLED);
        }
        let map = self.map.ok_or(CommandError::CLUSTER_DOWN);
        match command {
            C::Slots => map?.cluster_slots(reply),
            C::Shards => map?.cluster_shards(reply),
            C::Nodes => map?.cluster_nodes(reply),
            C::Info => ClusterMap::cluster_info(self.map, reply),
            C::KeySlot => reply.int(key_slot(&args[2]).into()),
            C::MyId => reply.bulk(format!("{:040x}", self.process.boot)),
            C::CountKeysInSlot | C::GetKeysInSlot => return Err(needs_a_node(spec)),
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

/// The proxy's links to the nodes are shared, so none can keep a client's state or wait for it.
pub fn needs_its_own_connection(spec: &Spec) -> CommandError {
    format!("ERR the router does not carry '{}'; use a cluster client, which talks to the nodes", spec.name)
        .into()
}
