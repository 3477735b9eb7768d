//! The `CLUSTER` commands on a node.

use seawall_wire::answers::{ClusterMap, Mode, slot_argument};
use seawall_wire::command::table::ClusterCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::key_slot;

use super::run::Run;
use super::slot_stats::slot_stats;
use crate::shared::Shared;

pub fn execute<P: Platform>(
    command: ClusterCommand,
    args: Args<'_>,
    shared: &Shared<P>,
    run: &Run<'_, '_>,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    // Routers and `rebalance` ask these of an unsharded cluster too.
    let is_for_peers = matches!(command, ClusterCommand::MyId | ClusterCommand::SlotStats);
    if !(run.view.mode == Mode::Cluster || is_for_peers && shared.is_clustered()) {
        return Err(CommandError::CLUSTER_DISABLED);
    }
    let map = run.view.map.as_deref().ok_or(CommandError::CLUSTER_DOWN);
    match command {
        ClusterCommand::Slots => map?.cluster_slots(reply),
        ClusterCommand::Shards => map?.cluster_shards(reply),
        ClusterCommand::Nodes => map?.cluster_nodes(reply),
        ClusterCommand::Info => ClusterMap::cluster_info(map.ok(), reply),
        ClusterCommand::KeySlot => reply.int(key_slot(&args[2]).into()),
        ClusterCommand::MyId => {
            let map = map?;
            reply.bulk(map.topology().node_id(map.myself().ok_or(CommandError::CLUSTER_DOWN)?));
        }
        ClusterCommand::SlotStats => slot_stats(args, map?, run, reply)?,
        ClusterCommand::CountKeysInSlot => reply.count(run.db.count_keys_in(slot_argument(&args[2])?)),
        ClusterCommand::GetKeysInSlot => {
            args.int(2)?;
            let (slot, limit) = slot_argument(&args[2])
                .ok()
                .zip(usize::try_from(args.int(3)?).ok())
                .ok_or(CommandError::new("ERR Invalid slot or number of keys"))?;
            reply.bulks(run.db.keys_in(slot, limit));
        }
    }
    Ok(())
}
