//! `CLUSTER SLOT-STATS`.

use std::cmp::Reverse;

use seawall_store::PlaceStats;
use seawall_wire::answers::ClusterMap;
use seawall_wire::database::PLACES;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply, parse_int};
use seawall_wire::slot::{SLOT_COUNT, Slot};

use super::run::Run;

type Metric = fn(&PlaceStats) -> u64;

const METRICS: [(&str, Metric); 3] =
    [("key-count", |it| it.keys), ("memory-bytes", |it| it.bytes), ("cpu-usec", |it| it.cpu_micros)];
const DEFAULT_LIMIT: usize = 16;

/// `CLUSTER SLOT-STATS SLOTSRANGE first last | ORDERBY metric [LIMIT count] [ASC | DESC]`, for the
/// slots of the node's shard. A range may include pseudo-slots.
pub fn slot_stats(
    args: Args<'_>,
    map: &ClusterMap,
    run: &Run<'_, '_>,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    let shard = run.view.gate.shard.and_then(|id| map.topology().shard(id));
    let rows = |first, last| -> Vec<_> {
        let places = shard.iter().flat_map(|shard| shard.places()).filter(|it| (first..=last).contains(it));
        places.map(|place| (place, run.db.stats_of(place))).collect()
    };
    let rows = if args.is(2, "slotsrange") && args.len() == 5 {
        let (first, last) = (place(&args[3])?, place(&args[4])?);
        if first > last {
            return Err(
                format!("ERR Start slot number {first} is greater than end slot number {last}").into()
            );
        }
        rows(first, last)
    } else if args.is(2, "orderby") {
        let (metric, limit, is_ascending) = order(args.from(3))?;
        let mut rows = rows(0, SLOT_COUNT as Slot - 1);
        if is_ascending {
            rows.sort_by_key(|(_, stats)| metric(stats));
        } else {
            rows.sort_by_key(|(_, stats)| Reverse(metric(stats)));
        }
        rows.truncate(limit);
        rows
    } else {
        return Err(CommandError::SYNTAX);
    };
    reply.array(rows.len());
    for (place, stats) in rows {
        reply.array(2);
        reply.int(place.into());
        reply.map(METRICS.len());
        METRICS.iter().for_each(|(name, metric)| reply.field(name).int(metric(&stats) as i64));
    }
    Ok(())
}

fn place(word: &[u8]) -> Result<Slot, CommandError> {
    let place = parse_int(word).filter(|place| (0..PLACES as i64).contains(place));
    Ok(place.ok_or(CommandError::new("ERR Invalid or out of range slot"))? as Slot)
}

fn order(words: Args<'_>) -> Result<(Metric, usize, bool), CommandError> {
    let metric = METRICS.iter().find(|(name, _)| words.is(0, name));
    let (_, metric) = metric.ok_or(CommandError::new("ERR Unrecognized sort metric for ORDERBY."))?;
    let (mut options, mut limit, mut is_ascending) = (words.from(1), DEFAULT_LIMIT, false);
    while !options.is_empty() {
        if options.is(0, "limit") && options.len() > 1 {
            let count = parse_int(&options[1]).filter(|count| (1..=SLOT_COUNT as i64).contains(count));
            let refusal =
                CommandError::new("ERR Limit has to lie in between 1 and 16384 (maximum number of slots).");
            (limit, options) = (count.ok_or(refusal)? as usize, options.from(2));
        } else if options.is(0, "asc") || options.is(0, "desc") {
            (is_ascending, options) = (options.is(0, "asc"), options.from(1));
        } else {
            return Err(CommandError::SYNTAX);
        }
    }
    Ok((*metric, limit, is_ascending))
}
