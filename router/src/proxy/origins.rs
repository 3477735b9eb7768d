//! The commands whose keys have an origin, and which may have to wait for a database.
//!
//! On a shared link a node never waits for one: it starts the load, and answers `UNLOADED` without
//! running the command. That part is then sent again on a link of its client's own.

use std::time::Duration;

use seawall_wire::command::{Command, Fanout, Flags, Merge, Spec};
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;
use seawall_wire::slot::{Slot, key_slot};
use seawall_wire::time::Mono;
use seawall_wire::topology::Topology;
use seawall_wire::topology::binding::{UNLOADED, Use};
use seawall_wire::topology::rules::Rulebook;

use super::blocking::{Blocked, Timeout};
use super::call::{Call, Outcome, Step};
use super::lane::Part;
use super::merge::{Combine, elements, is_error};
use super::{ClientId, Intake, Proxy};

/// The rules, if any of them has an origin.
#[derive(Default)]
pub struct Origins(Option<Rulebook>);

impl Origins {
    pub fn of(topology: &Topology) -> Self {
        Self(Some(Rulebook::new(topology.rules.clone())).filter(Rulebook::has_bindings))
    }

    /// How long a node may keep the request waiting for an origin, if at all.
    #[inline]
    pub fn patience<'a>(
        &self,
        spec: &Spec,
        database: Database,
        args: impl FnOnce() -> Args<'a>,
    ) -> Option<Duration> {
        let (rules, Command::Data(command), 0) = (self.0.as_ref()?, spec.command, database) else {
            return None;
        };
        let (args, mut longest) = (args(), None);
        spec.for_each_key(args, |at| {
            let binding = rules.find(&args[at]).and_then(|rule| rule.binding.as_ref());
            longest = longest.max(binding.map(|binding| binding.patience()));
        });
        longest.filter(|_| Use::of(command, args).may_wait())
    }
}

/// A request that has been sent on the shared links, in one piece for each slot.
#[derive(Debug)]
pub struct Loading {
    patience: Duration,
    pieces: Vec<Piece>,
    /// Empty until all have come.
    replies: Vec<Vec<u8>>,
    /// The pieces before this one have their last replies.
    settled: usize,
}

#[derive(Debug)]
struct Piece {
    slot: Slot,
    words: Vec<Vec<u8>>,
    /// Its keys' numbers in the request.
    ranks: Vec<usize>,
}

impl Proxy {
    #[cold]
    pub(super) fn load(
        &mut self,
        id: ClientId,
        spec: &Spec,
        patience: Option<Duration>,
        now: Mono,
    ) -> Outcome {
        let (mut call, modes) = self.call(id, now);
        let mut loading = match modes.loading.take() {
            Some(loading) => loading,
            None if call.is_idle() => Loading::start(spec, patience.unwrap_or_default(), &mut call)?.into(),
            None => return Ok(Step::Stalled(Intake::Wait)),
        };
        let step = loading.advance(spec, &mut modes.blocked, &mut call)?;
        modes.has_read_aside |= modes.blocked.is_some() && spec.is(Flags::READONLY);
        modes.loading = (!matches!(step, Step::Answered)).then_some(loading);
        Ok(step)
    }
}

impl Loading {
    fn start(spec: &Spec, patience: Duration, call: &mut Call<'_>) -> Result<Self, CommandError> {
        let words = Vec::from_iter(call.args.iter().map(<[u8]>::to_vec));
        let pieces = match call.common_slot(spec) {
            Some(slot) => vec![Piece { slot, words, ranks: Vec::new() }],
            None => split(spec, words)?,
        };
        for Piece { slot, words, .. } in &pieces {
            let part =
                Part { slot: Some(*slot), is_write: spec.is(Flags::WRITE), ..call.part(Combine::Kept) };
            call.send(call.shards.carrier(*slot, call.group), part, |out| out.bulks(words));
        }
        Ok(Self { patience, pieces, replies: Vec::new(), settled: 0 })
    }

    fn advance(&mut self, spec: &Spec, blocked: &mut Option<Box<Blocked>>, call: &mut Call<'_>) -> Outcome {
        if self.replies.is_empty() {
            let Some(replies) = call.replies() else { return Ok(Step::Stalled(Intake::SetAside)) };
            self.replies = replies;
        }
        while let Some(reply) = self.replies.get_mut(self.settled) {
            if is_error(reply) && reply[1..].starts_with(UNLOADED.as_bytes()) {
                let (Piece { slot, words, .. }, timeout) =
                    (&mut self.pieces[self.settled], Timeout::Origin(self.patience));
                blocked
                    .get_or_insert_with(|| Blocked::due(std::mem::take(words), *slot, timeout, call).into());
                match Blocked::step(blocked, spec, timeout, call)? {
                    Step::Answered => *reply = call.reply.out.take_pieces().concat(),
                    step => return Ok(step),
                }
            }
            self.settled += 1;
        }
        if self.pieces.len() == 1
            || spec.fanout != Fanout::Keys(Merge::Join)
            || self.replies.iter().any(|it| is_error(it))
        {
            return call
                .answer(self.replies.iter().find(|reply| is_error(reply)).unwrap_or(&self.replies[0]));
        }
        let ranked = self
            .pieces
            .iter()
            .zip(&self.replies)
            .flat_map(|(piece, reply)| piece.ranks.iter().zip(elements(reply)));
        let mut ranked = Vec::from_iter(ranked);
        ranked.sort_unstable_by_key(|(rank, _)| **rank);
        call.reply.array(ranked.len());
        ranked.into_iter().for_each(|(_, element)| call.reply.out.push(element));
        Ok(Step::Answered)
    }
}

/// For `MGET` and `MSET`.
fn split(spec: &Spec, words: Vec<Vec<u8>>) -> Result<Vec<Piece>, CommandError> {
    let step = if spec.is(Flags::WRITE) { 2 } else { 1 };
    if !(words.len() - 1).is_multiple_of(step) {
        return Err(CommandError::arity(spec.name));
    }
    let mut pieces = std::collections::BTreeMap::new();
    for (rank, own) in words[1..].chunks(step).enumerate() {
        let slot = key_slot(&own[0]);
        let piece =
            pieces.entry(slot).or_insert_with(|| Piece { slot, words: words[..1].into(), ranks: Vec::new() });
        piece.words.extend_from_slice(own);
        piece.ranks.push(rank);
    }
    Ok(pieces.into_values().collect())
}
