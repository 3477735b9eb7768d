//! Blocking commands, each on a link of its client's own.
//!
//! One that is known not to have run is sent again, with the time that it has left. A long wait is
//! made of rounds, because a link that may be silent forever has no timeout.

use std::time::Duration;

use seawall_wire::command::table::{DataCommand, ListCommand, SortedSetCommand};
use seawall_wire::command::{Command, Find, Flags, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, parse_int};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use super::call::{Call, Outcome, Retry, Step};
use super::lane::{Holder, Part, has_not_run};
use super::merge::{Combine, elements, is_error, text};
use super::{Dialect, Intake, LaneId, Shards, holders};

/// A client goes to the back of its key's queue after each round, so they are long.
pub(super) const MAX_ROUND: Duration = Duration::from_secs(60);
/// A refusal after this long in a node's queue starts a new spell of retries.
const SETTLED: Duration = Duration::from_secs(1);
/// Longer timeouts are left to the node, which refuses those that overflow.
const MAX_MILLIS: f64 = 1e15;
const STALLED: Outcome = Ok(Step::Stalled(Intake::SetAside));

/// Which word is a request's timeout.
#[derive(Clone, Copy, Debug)]
pub enum Timeout {
    Seconds(usize),
    Millis(usize),
    /// None is, and the node waits this long.
    Implied(Duration),
    /// The same, for an origin.
    Origin(Duration),
}

impl Timeout {
    /// `None` for a form of the command that does not block.
    pub fn find(spec: &Spec, args: Args<'_>) -> Option<Self> {
        use DataCommand::{List, SortedSet, Stream};
        let at = match spec.command {
            _ if holders::waits_for_holder(spec) => return holders::timeout(spec, args),
            Command::Data(Stream(_)) => {
                let options = args.first(spec.keys[0].find.positions(args).next()? - 1);
                let at = Find::After { keyword: "block", from: 1 }.positions(options).next()?;
                return Some(Self::Millis(at));
            }
            Command::Data(List(ListCommand::BLMPop) | SortedSet(SortedSetCommand::BZMPop)) => 1,
            _ => args.len() - 1,
        };
        Some(Self::Seconds(at))
    }

    fn deadline(self, args: Args<'_>, now: Mono) -> Option<Mono> {
        let millis = match self {
            Self::Implied(span) | Self::Origin(span) => return Some(now + span),
            Self::Millis(at) => parse_int(&args[at])? as f64,
            Self::Seconds(at) => (str::from_utf8(&args[at]).ok()?.parse::<f64>().ok()? * 1000.0).ceil(),
        };
        (0.0..MAX_MILLIS)
            .contains(&millis)
            .then(|| if millis == 0.0 { Mono::NEVER } else { now + Duration::from_millis(millis as u64) })
    }

    /// Makes a request wait for `span` if it can, and returns how long it will.
    fn set(self, words: &mut [Vec<u8>], span: Duration) -> Duration {
        let millis = span.as_micros().div_ceil(1000).max(1);
        match self {
            Self::Seconds(at) => words[at] = format!("{}.{:03}", millis / 1000, millis % 1000).into(),
            Self::Millis(at) => words[at] = millis.to_string().into(),
            Self::Implied(whole) | Self::Origin(whole) => return whole,
        }
        span
    }
}

#[derive(Debug)]
pub struct Blocked {
    words: Vec<Vec<u8>>,
    slot: Slot,
    pub timeout: Timeout,
    /// `None` if the timeout is not valid, which the node is left to say.
    deadline: Option<Mono>,
    stage: Stage,
    retry: Retry,
    /// Set by `CLIENT UNBLOCK`: whether it is to time out, and not to fail.
    times_out: Option<bool>,
}

#[derive(Debug)]
enum Stage {
    /// It asks which ids these words, each a `$`, stand for, so that a repeat misses no entry.
    Resolving(Vec<usize>),
    /// It tries a form that does not wait.
    Probing,
    Due,
    Asked {
        lane: LaneId,
        at: Mono,
    },
}

impl Blocked {
    /// For a request that is known to have to wait.
    pub fn due(words: Vec<Vec<u8>>, slot: Slot, timeout: Timeout, call: &Call<'_>) -> Self {
        let (deadline, retry) = (timeout.deadline(call.args, call.now), Retry::new(call.now));
        Self { words, slot, timeout, deadline, stage: Stage::Due, retry, times_out: None }
    }

    pub fn lane(&self) -> Option<LaneId> {
        if let Stage::Asked { lane, .. } = self.stage { Some(lane) } else { None }
    }

    pub fn interrupt(&mut self, times_out: bool) {
        self.times_out = Some(times_out);
    }

    pub fn step(
        state: &mut Option<Box<Self>>,
        spec: &Spec,
        timeout: Timeout,
        call: &mut Call<'_>,
    ) -> Outcome {
        let mut blocked = match state.take() {
            Some(blocked) => blocked,
            None if call.is_idle() => Box::new(Self::start(spec, timeout, call)?),
            None => return Ok(Step::Stalled(Intake::Wait)),
        };
        let step = blocked.advance(spec, timeout, call)?;
        *state = (!matches!(step, Step::Answered)).then_some(blocked);
        Ok(step)
    }

    fn start(spec: &Spec, timeout: Timeout, call: &mut Call<'_>) -> Result<Self, CommandError> {
        let (args, slot) = (call.args, call.common_slot(spec).ok_or(CommandError::CROSS_SLOT)?);
        let (keys, mut unresolved) = (spec.keys[0].find.positions(args), Vec::new());
        let count = keys.len();
        for key in keys.filter(|key| spec.is(Flags::READONLY) && args.is(key + count, "$")) {
            let part = Part { slot: Some(slot), ..call.part(Combine::Kept) };
            let newest: [&[u8]; 6] = [b"XREVRANGE", args.at(key), b"+", b"-", b"COUNT", b"1"];
            call.send(call.shards.carrier(slot, call.group), part, |out| out.bulks(newest));
            unresolved.push(key + count);
        }
        let probe = holders::probe(spec, args);
        if let Some(words) = &probe {
            let part = Part { slot: Some(slot), ..call.part(Combine::Kept) };
            call.send(call.shards.carrier(slot, call.group), part, |out| out.bulks(words));
        }
        Ok(Self {
            timeout,
            words: args.iter().map(<[u8]>::to_vec).collect(),
            slot,
            deadline: timeout.deadline(args, call.now),
            stage: if probe.is_some() { Stage::Probing } else { Stage::Resolving(unresolved) },
            retry: Retry::new(call.now),
            times_out: None,
        })
    }

    /// Only the node can end the wait without the risk of losing what it has just popped.
    fn pass_on_interruption(&self, call: &mut Call<'_>) -> Outcome {
        let Some((times_out, lane)) = self.times_out.zip(self.lane()) else { return STALLED };
        let lane = &call.shards.lanes[lane];
        let (shard, id) = (lane.shard(), lane.is_open().then(|| lane.link_id.to_string()));
        let shared = call.shards.shared_lane(shard, Shards::plain_group(call.protocol()));
        if let Some(id) = id {
            let words = ["CLIENT", "UNBLOCK", &id, if times_out { "TIMEOUT" } else { "ERROR" }];
            shared.push(Part::unheeded(call.now), |out| out.bulks(words));
        }
        Ok(Step::Later(Intake::SetAside))
    }

    fn advance(&mut self, spec: &Spec, timeout: Timeout, call: &mut Call<'_>) -> Outcome {
        let Some(replies) = call.replies() else { return self.pass_on_interruption(call) };
        match std::mem::replace(&mut self.stage, Stage::Due) {
            Stage::Resolving(unresolved) => {
                for (at, newest) in unresolved.into_iter().zip(&replies).filter(|(_, it)| !is_error(it)) {
                    let id = elements(newest).next().and_then(|entry| elements(entry).next());
                    self.words[at] = id.map_or(&b"0-0"[..], text).to_vec();
                }
            }
            Stage::Probing if let Some(reply) = holders::settled(spec, &replies[0]) => {
                return call.answer(reply);
            }
            Stage::Probing | Stage::Due => {}
            Stage::Asked { lane, at } => {
                let lane = &mut call.shards.lanes[lane];
                (lane.holder, lane.quiet_until) = (None, Mono::PAST);
                if self.times_out.is_some() {
                    // A late `CLIENT UNBLOCK` must not reach the lane's next user.
                    lane.close(&mut |_| {});
                }
                if call.now.since(at) >= SETTLED {
                    self.retry = Retry::new(call.now);
                }
                if has_not_run(&replies[0]) {
                    self.retry.postpone(call.now)?;
                } else if !holders::is_in_vain(spec, &replies[0])
                    || self.deadline.is_none_or(|end| end <= at + MAX_ROUND)
                {
                    return call.answer(&replies[0]);
                }
            }
        }
        if let Some(times_out) = self.times_out {
            times_out.then(|| call.reply.null_array()).ok_or(CommandError::UNBLOCKED)?;
            return Ok(Step::Answered);
        }
        if call.now < self.retry.due {
            return Ok(Step::Later(Intake::SetAside));
        }
        let dialect = Dialect { is_private: matches!(timeout, Timeout::Origin(_)), ..call.dialect() };
        let lane = call.shards.hold(call.shards.owner(self.slot), dialect, Holder::Caller)?;
        let round = self.deadline.map(|deadline| deadline.since(call.now).min(MAX_ROUND));
        let round = round.map(|round| timeout.set(&mut self.words, round));
        call.shards.lanes[lane].quiet_until = round.map_or(Mono::NEVER, |round| call.now + round);
        let part =
            Part { slot: Some(self.slot), is_write: spec.is(Flags::WRITE), ..call.part(Combine::Kept) };
        call.send(lane, part, |out| out.bulks(&self.words));
        self.stage = Stage::Asked { lane, at: call.now };
        STALLED
    }
}
