//! `WAIT` and `WAITAOF`: asks the shards that a client wrote to, and answers with the least count.
//!
//! A node's count covers its whole log, so any link may ask once the client's writes are answered.
//! It says nothing of writes to an earlier primary, so the node is also asked for its epoch, and a
//! write that a failover may have lost counts as having reached no replica.
//!
//! A long wait is made of short rounds, because a link that may be silent forever has no timeout.

use std::time::Duration;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply, parse_int};
use seawall_wire::time::Mono;
use seawall_wire::topology::{Epoch, ShardId};

use super::ClientId;
use super::lane::{Dialect, Part};
use super::merge::{Combine, is_error};
use super::order::Order;
use super::shards::Shards;
use super::split::write_with;

const MAX_ROUND: Duration = Duration::from_secs(1);

/// By shard, the epoch of a client's oldest write that is not known to be on every replica, or 0.
#[derive(Debug, Default)]
pub struct Writes {
    oldest: Vec<Epoch>,
    /// The client has been told of a loss. That stands until it writes again.
    loss_is_reported: bool,
}

impl Writes {
    #[inline]
    pub fn record(&mut self, shard: ShardId, epoch: Epoch) {
        if std::mem::take(&mut self.loss_is_reported) {
            self.oldest.clear();
        }
        let shard = usize::from(shard);
        if self.oldest.len() <= shard {
            self.oldest.resize(shard + 1, 0);
        }
        if self.oldest[shard] == 0 {
            self.oldest[shard] = epoch;
        }
    }

    fn oldest(&self, shard: ShardId) -> Option<Epoch> {
        self.oldest.get(usize::from(shard)).copied().filter(|&epoch| epoch > 0)
    }
}

#[derive(Debug)]
pub struct Wait {
    shards: Vec<ShardId>,
    /// `None` if the timeout is not valid, which the nodes are left to say.
    deadline: Option<Mono>,
}

impl Wait {
    /// The request's last word is its timeout, and those before it are the counts that it wants.
    pub fn new(args: Args<'_>, writes: &Writes, shards: &Shards, now: Mono) -> Self {
        let deadline = match args.int(args.len() - 1) {
            Ok(0) => Some(Mono::NEVER),
            Ok(millis @ 1..) => Some(now + Duration::from_millis(millis as u64)),
            _ => None,
        };
        let asks_all = (0..shards.count()).all(|shard| writes.oldest(shard).is_none());
        let is_asked = |shard: &ShardId| asks_all || writes.oldest(*shard).is_some();
        Self { shards: (0..shards.count()).filter(is_asked).collect(), deadline }
    }

    /// Starts a round, and returns the bytes that it queued.
    pub fn ask(
        &self,
        args: Args<'_>,
        client: ClientId,
        order: &mut Order,
        shards: &mut Shards,
        now: Mono,
    ) -> Result<usize, CommandError> {
        let lanes = self.shards.iter().map(|&shard| shards.private_lane(shard, Dialect::default()));
        let lanes = lanes.collect::<Result<Vec<_>, _>>()?;
        let last = args.len() - 1;
        let timeout = self.deadline.map_or(args[last].to_vec(), |deadline| {
            deadline.since(now).min(MAX_ROUND).as_micros().div_ceil(1000).max(1).to_string().into_bytes()
        });
        let first = order.reserve(2 * lanes.len(), Combine::Kept);
        let part = |index: usize| Part::new(client, first.wrapping_add(index as u32), now);
        let mut queued = 0;
        for (index, lane) in lanes.into_iter().enumerate() {
            let lane = &mut shards.lanes[lane];
            queued += lane.push(part(2 * index), |out| write_with(args, last, &timeout, out));
            queued += lane.push(part(2 * index + 1), |out| out.bulks(["CLUSTER", "INFO"]));
        }
        Ok(queued)
    }

    /// Takes a round's replies. Returns whether the wait is over, and `out` has its reply.
    pub fn conclude(
        &self,
        args: Args<'_>,
        replies: &[Vec<u8>],
        writes: &mut Writes,
        shards: &Shards,
        now: Mono,
        out: &mut Reply,
    ) -> bool {
        if let Some(error) = replies.iter().find(|reply| is_error(reply)) {
            out.out.push(error);
            return true;
        }
        let (mut least, mut is_lost) = (vec![i64::MAX; args.len() - 2], false);
        for (&shard, pair) in self.shards.iter().zip(replies.chunks(2)) {
            let epoch =
                numbers(&pair[1], b"cluster_my_epoch:").next().map_or(Epoch::MAX, |epoch| epoch as Epoch);
            is_lost |= writes.oldest(shard).is_some_and(|then| !shards.is_unbroken(shard, then, epoch));
            let mut counts = numbers(&pair[0], b":");
            least.iter_mut().for_each(|least| *least = counts.next().unwrap_or(0).min(*least));
        }
        let is_met =
            least.iter().zip(1..).all(|(&count, word)| args.int(word).is_ok_and(|wanted| count >= wanted));
        let replicas = shards.map().map_or(0, |map| map.topology().settings.replicas);
        if is_lost {
            least.fill(0);
            writes.loss_is_reported = true;
        } else if !is_met && self.deadline.is_some_and(|deadline| now < deadline) {
            return false;
        } else if least.last().is_some_and(|&count| count >= replicas.max(1).into()) {
            writes.oldest.clear();
        }
        if least.len() > 1 {
            out.array(least.len());
        }
        least.into_iter().for_each(|count| out.int(count));
        true
    }
}

/// The numbers on those lines of a reply that start with `prefix`.
fn numbers<'a>(reply: &'a [u8], prefix: &'a [u8]) -> impl Iterator<Item = i64> {
    reply
        .split(|&byte| byte == b'\n')
        .filter_map(move |line| parse_int(line.trim_ascii_end().strip_prefix(prefix)?))
}
