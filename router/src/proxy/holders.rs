//! The commands that wait for the holder of a fill lease or a lock.
//!
//! They block only now and then. So a read is first tried on the shared link, in a form that never
//! waits, and takes a link of its own only if that was in vain.

use std::time::Duration;

use seawall_wire::command::patience::FillOptions;
use seawall_wire::command::table::{CacheCommand, LimitCommand, StringCommand};
use seawall_wire::command::{Command, DataCommand, Spec};
use seawall_wire::resp::Args;
use seawall_wire::topology::Topology;
use seawall_wire::topology::rules::Rulebook;

use super::blocking::Timeout;
use super::merge::{elements, is_error, is_null, text};
use super::origins::Origins;

const GET: Command = Command::Data(DataCommand::String(StringCommand::Get));
const FILL: Command = Command::Data(DataCommand::Cache(CacheCommand::Get));
const LOCK: Command = Command::Data(DataCommand::Limit(LimitCommand::Acquire));

/// The rules, if any of them makes a plain `GET` wait.
#[derive(Default)]
pub struct Flights(Option<Rulebook>, pub Origins);

impl Flights {
    pub fn of(topology: &Topology) -> Self {
        let has_any = topology.rules.iter().any(|rule| rule.terms.single_flight_ms.is_some());
        Self(has_any.then(|| Rulebook::new(topology.rules.clone())), Origins::of(topology))
    }

    /// `None` unless the request is such a `GET`.
    #[inline]
    pub fn timeout<'a>(&self, spec: &Spec, args: impl FnOnce() -> Args<'a>) -> Option<Timeout> {
        let rules = self.0.as_ref().filter(|_| spec.command == GET)?;
        Some(Timeout::Implied(Duration::from_millis(rules.find(&args()[1])?.terms.single_flight_ms?.into())))
    }
}

pub fn waits_for_holder(spec: &Spec) -> bool {
    matches!(spec.command, FILL | LOCK)
}

/// `None` if it does not wait, or is malformed.
pub fn timeout(spec: &Spec, args: Args<'_>) -> Option<Timeout> {
    let first_option = if spec.command == LOCK { 5 } else { 2 };
    match (first_option..args.len() - 1).step_by(2).rfind(|&at| args.is(at, "wait")) {
        Some(at) => (args.int(at + 1).ok()? > 0).then_some(Timeout::Millis(at + 1)),
        None if spec.command == LOCK => None,
        None => Some(Timeout::Implied(Duration::from_millis(FillOptions::parse(args).ok()?.wait_ms as u64))),
    }
}

/// The form of a read that never waits.
pub fn probe<'a>(spec: &Spec, args: Args<'a>) -> Option<Vec<&'a [u8]>> {
    match spec.command {
        FILL => Some(args.iter().chain([&b"WAIT"[..], b"0"]).collect()),
        GET => Some(vec![b"MGET", args.at(1)]),
        _ => None,
    }
}

/// The read's reply, if its probe's gives one.
pub fn settled<'a>(spec: &Spec, probed: &'a [u8]) -> Option<&'a [u8]> {
    let reply = if spec.command == GET && !is_error(probed) { elements(probed).next()? } else { probed };
    (!is_in_vain(spec, reply)).then_some(reply)
}

/// Whether a reply says that the wait has run out.
pub fn is_in_vain(spec: &Spec, reply: &[u8]) -> bool {
    is_null(reply) || spec.command == FILL && elements(reply).next().map(text) == Some(b"busy")
}
