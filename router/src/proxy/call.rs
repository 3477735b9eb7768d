//! A request that the router sees through itself, in several steps, while its client's later
//! requests wait. It starts once the earlier ones are answered, so it may use any link.

use seawall_wire::answers::clients::Replies;
use seawall_wire::command::Spec;
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Protocol, Reply};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;
use seawall_wire::topology::ShardId;

use super::blocking::Blocked;
use super::forward::is_within_a_database;
use super::lane::Part;
use super::merge::Combine;
use super::order::Order;
use super::origins::Loading;
use super::split::Splitter;
use super::subscriber::Subscriber;
use super::tracking::Tracking;
use super::transaction::Transaction;
use super::{ClientId, Dialect, GroupId, Intake, LaneId, Proxy, Shards};
use crate::process::Process;

pub enum Step {
    Forwarded,
    /// The reply is in the scratch buffer.
    Answered,
    /// The request is to be looked at again when the client is next signalled.
    Stalled(Intake),
    /// The same, and at the next tick at the latest.
    Later(Intake),
}

pub type Outcome = Result<Step, CommandError>;

/// What a client has beyond plain requests.
#[derive(Debug, Default)]
pub struct Modes {
    pub transaction: Transaction,
    pub blocked: Option<Box<Blocked>>,
    pub loading: Option<Box<Loading>>,
    pub subscriber: Option<Box<Subscriber>>,
    pub is_gathering: bool,
    pub tracking: Option<Box<Tracking>>,
    /// Its request has read keys on a link that tracks none.
    pub has_read_aside: bool,
    pub replies: Replies,
    pub no_touch: bool,
}

impl Modes {
    /// Whether a blocking command is at a node, on a link of its own.
    pub fn waits_aside(&self) -> bool {
        self.blocked.as_ref().is_some_and(|blocked| blocked.lane().is_some())
    }
}

pub struct Call<'a> {
    pub id: ClientId,
    pub args: Args<'a>,
    pub now: Mono,
    pub group: GroupId,
    pub database: Database,
    pub shards: &'a mut Shards,
    pub process: &'a Process,
    pub reply: &'a mut Reply,
    splitter: &'a mut Splitter,
    order: &'a mut Order,
    bytes_in_flight: &'a mut usize,
}

impl Proxy {
    pub(super) fn call(&mut self, id: ClientId, now: Mono) -> (Call<'_>, &mut Modes) {
        let client = self.clients.get(id);
        let call = Call {
            id,
            args: client.requests.get(client.batch.start),
            now,
            group: client.group,
            database: client.session.database,
            shards: &mut self.shards,
            process: &self.process,
            reply: &mut self.scratch,
            splitter: &mut self.splitter,
            order: &mut client.order,
            bytes_in_flight: &mut client.bytes_in_flight,
        };
        (call, &mut client.modes)
    }
}

impl Call<'_> {
    pub fn is_idle(&self) -> bool {
        *self.bytes_in_flight == 0
    }

    pub fn protocol(&self) -> Protocol {
        self.reply.protocol
    }

    /// For a private lane.
    pub fn dialect(&self) -> Dialect {
        Dialect { tracker: None, ..self.shards.dialect(self.group).clone() }
    }

    pub fn common_slot(&mut self, spec: &Spec) -> Option<Slot> {
        self.home()
            .filter(|_| is_within_a_database(spec))
            .or_else(|| self.splitter.common_slot(spec, self.args))
    }

    /// The selected database's pseudo-slot, unless it is sharded.
    pub fn home(&self) -> Option<Slot> {
        self.shards.home(self.database)
    }

    pub fn shared_lane(&self, shard: ShardId) -> LaneId {
        self.shards.shared(shard, self.group)
    }

    /// A read of the whole shard, whose reply takes the client's next place.
    pub fn part(&mut self, combine: Combine) -> Part {
        Part::new(self.id, self.order.reserve(1, combine), self.now)
    }

    pub fn send(&mut self, lane: LaneId, part: Part, write: impl FnOnce(&mut Reply)) {
        *self.bytes_in_flight += self.shards.lanes[lane].push(part, write);
    }

    /// The replies to its [`Combine::Kept`] parts, once it has them all.
    pub fn replies(&mut self) -> Option<Vec<Vec<u8>>> {
        self.order.take_kept()
    }

    pub fn answer(&mut self, reply: &[u8]) -> Outcome {
        self.reply.out.push(reply);
        Ok(Step::Answered)
    }

    pub fn ok(&mut self) -> Outcome {
        self.reply.ok();
        Ok(Step::Answered)
    }
}

/// Paces a request that nodes refuse because the router's map is behind theirs.
#[derive(Clone, Copy, Debug)]
pub struct Retry {
    since: Mono,
    pub due: Mono,
}

impl Retry {
    pub fn new(now: Mono) -> Self {
        Self { since: now, due: now }
    }

    pub fn postpone(&mut self, now: Mono) -> Result<(), CommandError> {
        self.due = now + super::TICK;
        if now.since(self.since) < super::HOLD_LIMIT { Ok(()) } else { Err(CommandError::CLUSTER_DOWN) }
    }
}
