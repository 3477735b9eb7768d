//! `CLIENT TRACKING` and its companions, and the reads of a tracking connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use seawall_store::Listener;
use seawall_wire::command::{Command, Flags, Spec};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::connection::Connection;
use super::execute::{Outcome, Request};
use super::run::{Halt, Run};
use crate::roster::Card;
use crate::tracking::Tracker;

const MAX_PREFIXES: usize = 1024;
const MAX_PREFIX_BYTES: usize = 64 << 10;

pub struct Tracked {
    pub tracker: Arc<Tracker>,
    opt_in: bool,
    opt_out: bool,
    /// `CLIENT CACHING` has turned the rule around for the next command or transaction.
    is_excepted: bool,
    /// How many keys the present command has had remembered.
    remembered: usize,
}

impl Tracked {
    /// 0 for none.
    pub fn redirect(&self) -> u64 {
        self.tracker.redirect.as_ref().map_or(0, |card| card.id)
    }

    fn is_broadcast(&self) -> bool {
        !self.tracker.prefixes.is_empty()
    }
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<Arc<Card>>,
    prefixes: Vec<&'a [u8]>,
    is_broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<P: Platform> Connection<P> {
    pub fn tracked(&self) -> Option<&Tracked> {
        self.modes.as_ref()?.tracked.as_ref()
    }

    /// Whether the keys of this command are to be remembered.
    pub(super) fn tracks(&self, spec: &Spec) -> bool {
        self.tracked().is_some_and(|it| !it.is_broadcast() && it.opt_in == it.is_excepted)
            && spec.is(Flags::READONLY)
            && matches!(spec.command, Command::Data(_))
    }

    pub(super) fn call_tracked(
        &mut self,
        run: &mut Run<'_, '_>,
        request: Request<'_>,
    ) -> Result<Outcome, Halt> {
        let (audience, database, id) = (self.worker.shared.audience.clone(), run.db.database(), self.card.id);
        let remember = || request.key_names().for_each(|key| audience.tracking.remember(database, key, id));
        // Before the read, so that no change is missed. After it too, since a change in between forgets a
        // key that the store goes on listening to.
        remember();
        let outcome = self.call_for(Some(&(audience.clone() as Arc<dyn Listener>)), run, request);
        remember();
        self.modes_mut().tracked.iter_mut().for_each(|tracked| tracked.remembered += request.keys.len());
        outcome
    }

    /// After a request, when the store's slots can be locked again.
    pub(super) fn conclude_tracking(&mut self, run: &mut Run<'_, '_>, command: Option<Command>) {
        let keeps_exception =
            self.transaction.queued().is_some() || matches!(command, Some(Command::Client(_)));
        let Some(tracked) = &mut self.modes_mut().tracked else { return };
        tracked.is_excepted &= keeps_exception;
        let (added, shared) = (std::mem::take(&mut tracked.remembered), &self.worker.shared);
        shared.audience.shed(&mut run.db, shared.settings.tracked_keys_limit(), 2 * added);
    }

    pub(super) fn set_tracking(&mut self, run: &mut Run<'_, '_>, args: Args<'_>) -> Outcome {
        let options = self.parse_tracking(args.from(3))?;
        if args.is(2, "on") {
            self.start_tracking(options)?;
            run.db.renew_observed();
        } else if args.is(2, "off") {
            self.stop_tracking();
        } else {
            return Err(CommandError::SYNTAX);
        }
        self.reply.ok();
        Ok(())
    }

    pub(super) fn stop_tracking(&mut self) {
        if let Some(tracked) = self.modes.as_mut().and_then(|modes| modes.tracked.take()) {
            let shared = &self.worker.shared;
            shared.audience.tracking.remove(&tracked.tracker);
            shared.audience.subscribe_to(&shared.store);
        }
    }

    pub(super) fn set_caching(&mut self, args: Args<'_>) -> Outcome {
        let Some(tracked) = self.modes.as_mut().and_then(|modes| modes.tracked.as_mut()) else {
            return Err(CommandError::new(
                "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
            ));
        };
        let (is_valid, word, mode) = match () {
            () if args.is(2, "yes") => (tracked.opt_in, "YES", "OPTIN"),
            () if args.is(2, "no") => (tracked.opt_out, "NO", "OPTOUT"),
            () => return Err(CommandError::SYNTAX),
        };
        if !is_valid {
            return Err(format!(
                "ERR CLIENT CACHING {word} is only valid when tracking is enabled in {mode} mode."
            )
            .into());
        }
        tracked.is_excepted = true;
        self.reply.ok();
        Ok(())
    }

    pub(super) fn redirect(&self) -> i64 {
        self.tracked().map_or(-1, |tracked| tracked.redirect() as i64)
    }

    pub(super) fn describe_tracking(&mut self) {
        let (redirect, tracked) =
            (self.redirect(), self.modes.as_ref().and_then(|modes| modes.tracked.as_ref()));
        let flags = tracked.map_or(vec!["off"], |it| {
            let flags = [
                ("on", true),
                ("bcast", it.is_broadcast()),
                ("optin", it.opt_in),
                ("caching-yes", it.opt_in && it.is_excepted),
                ("optout", it.opt_out),
                ("caching-no", it.opt_out && it.is_excepted),
                ("noloop", it.tracker.no_loop),
                ("broken_redirect", it.tracker.is_redirect_broken.load(Relaxed)),
            ];
            flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
        });
        let reply = &mut self.reply;
        reply.map(3);
        reply.field("flags").set(flags.len());
        flags.iter().for_each(|flag| reply.bulk(flag));
        reply.field("redirect").int(redirect);
        reply.field("prefixes").bulks(tracked.map_or(&[][..], |it| &it.tracker.prefixes));
    }

    fn parse_tracking<'a>(&self, mut words: Args<'a>) -> Result<Options<'a>, CommandError> {
        let mut options = Options::default();
        while !words.is_empty() {
            let takes_word = words.len() > 1 && (words.is(0, "redirect") || words.is(0, "prefix"));
            match () {
                () if takes_word && words.is(0, "prefix") => options.prefixes.push(words.at(1)),
                () if takes_word && options.redirect.is_some() => {
                    return Err(CommandError::new("ERR A client can only redirect to a single other client"));
                }
                () if takes_word => {
                    let missing = CommandError::new("ERR The client ID you want redirect to does not exist");
                    options.redirect =
                        Some(self.worker.shared.roster.get(words.int(1)? as u64).ok_or(missing)?);
                }
                () if words.is(0, "bcast") => options.is_broadcast = true,
                () if words.is(0, "optin") => options.opt_in = true,
                () if words.is(0, "optout") => options.opt_out = true,
                () if words.is(0, "noloop") => options.no_loop = true,
                () => return Err(CommandError::SYNTAX),
            }
            words = words.from(1 + usize::from(takes_word));
        }
        Ok(options)
    }

    fn start_tracking(&mut self, options: Options<'_>) -> Outcome {
        let (Options { redirect, prefixes, is_broadcast, opt_in, opt_out, no_loop }, old) =
            (options, self.tracked());
        let switching = |what: &str| {
            format!(
                "ERR You can't switch {what} before disabling tracking for this client, and then re-enabling it with a different mode."
            )
        };
        if !is_broadcast && !prefixes.is_empty() {
            return Err(CommandError::new("ERR PREFIX option requires BCAST mode to be enabled"));
        } else if old.is_some_and(|old| old.is_broadcast() != is_broadcast) {
            return Err(switching("BCAST mode on/off").into());
        } else if is_broadcast && (opt_in || opt_out) {
            return Err(CommandError::new("ERR OPTIN and OPTOUT are not compatible with BCAST"));
        } else if opt_in && opt_out {
            return Err(CommandError::new("ERR You can't specify both OPTIN mode and OPTOUT mode"));
        } else if old.is_some_and(|old| opt_in && old.opt_out || opt_out && old.opt_in) {
            return Err(switching("OPTIN/OPTOUT mode").into());
        }
        let mut all = old.map_or(Vec::new(), |old| old.tracker.prefixes.clone());
        check_prefixes(&all, &prefixes)?;
        all.extend(prefixes.iter().copied().map(Bytes::copy_from_slice));
        all.extend((is_broadcast && prefixes.is_empty()).then(Bytes::new));
        all.sort_unstable();
        all.dedup();

        let (card, shared) = (self.card.clone(), &self.worker.shared);
        let tracker =
            Arc::new(Tracker { card, redirect, no_loop, prefixes: all, is_redirect_broken: false.into() });
        shared.audience.tracking.add(&tracker);
        shared.audience.subscribe_to(&shared.store);
        self.modes_mut().tracked =
            Some(Tracked { tracker, opt_in, opt_out, is_excepted: false, remembered: 0 });
        Ok(())
    }
}

fn check_prefixes(old: &[Bytes], new: &[&[u8]]) -> Outcome {
    let all = || old.iter().map(|prefix| &prefix[..]).chain(new.iter().copied());
    if all().count() > MAX_PREFIXES || all().map(<[u8]>::len).sum::<usize>() > MAX_PREFIX_BYTES {
        return Err(CommandError::new("ERR a connection's prefixes cannot exceed 1024, or 64 KiB together"));
    }
    for (index, prefix) in new.iter().enumerate() {
        let existing = old.iter().map(|other| ("an existing", &other[..]));
        let mut others = existing.chain(new[index + 1..].iter().map(|other| ("another provided", *other)));
        if let Some((which, other)) =
            others.find(|(_, other)| other.starts_with(prefix) || prefix.starts_with(other))
        {
            let (prefix, other) = (String::from_utf8_lossy(prefix), String::from_utf8_lossy(other));
            return Err(format!(
                "ERR Prefix '{prefix}' overlaps with {which} prefix '{other}'. Prefixes for a single client must not overlap."
            )
            .into());
        }
    }
    Ok(())
}
