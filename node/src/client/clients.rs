//! The subcommands of `CLIENT` that need a node.

use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_wire::command;
use seawall_wire::command::table::ClientCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, parse_int};
use seawall_wire::time::Mono;

use super::connection::Connection;
use super::execute::Outcome;
use super::modes::Replies;
use super::run::Run;
use super::server::parse_millis;
use crate::roster::{Blocking, Card};

type Filter<'a> = Box<dyn Fn(&Card) -> bool + 'a>;

impl<P: Platform> Connection<P> {
    pub fn call_client(&mut self, run: &mut Run<'_, '_>, command: ClientCommand, args: Args<'_>) -> Outcome {
        use ClientCommand as C;
        let shared = &*self.worker.shared;
        match command {
            C::List => self.list(self.listed(args)?, run.now),
            C::Info => self.list(vec![self.card.clone()], run.now),
            C::Kill => self.kill(args, run.now)?,
            C::Pause | C::Unblock if args.len() > 4 => return Err(CommandError::subcommand_syntax(args)),
            C::Pause => {
                let mode = either(args, 3, ["all", "write"])
                    .ok_or(CommandError::new("ERR CLIENT PAUSE mode must be WRITE or ALL"))?;
                shared.oversight.pause(run.now + parse_millis(&args[2])?, mode);
                self.choose_path();
                self.reply.ok();
            }
            C::Unpause => {
                shared.oversight.unpause();
                self.reply.ok();
            }
            C::Unblock => {
                let times_out = either(args, 3, ["timeout", "error"])
                    .ok_or(CommandError::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"))?;
                let (card, how) = (
                    shared.roster.get(args.int(2)? as u64),
                    if times_out { Blocking::TimeOut } else { Blocking::Fail },
                );
                self.reply.int(card.is_some_and(|card| card.unblock(how)).into());
            }
            C::Reply => self.set_replies(args, run.is_nested)?,
            C::NoEvict | C::NoTouch => {
                let flag = if command == C::NoEvict { &mut self.no_evict } else { &mut self.no_touch };
                *flag = either(args, 2, ["on", "off"]).ok_or(CommandError::SYNTAX)?;
                run.db.count_reads(!self.no_touch);
                self.reply.ok();
            }
            C::Tracking => self.set_tracking(run, args)?,
            C::Caching => return self.set_caching(args),
            C::GetRedir => self.reply.int(self.redirect()),
            C::TrackingInfo => self.describe_tracking(),
        }
        self.show_profile();
        Ok(())
    }

    fn set_replies(&mut self, args: Args<'_>, is_nested: bool) -> Outcome {
        let replies = match () {
            () if args.is(2, "on") => Replies::On,
            () if !args.is(2, "off") && !args.is(2, "skip") => return Err(CommandError::SYNTAX),
            () if is_nested => {
                return Err(CommandError::new("ERR replies cannot be turned off inside a transaction"));
            }
            () if args.is(2, "off") || self.modes_mut().replies == Replies::Off => Replies::Off,
            () => Replies::SkipNext,
        };
        self.modes_mut().replies = replies;
        if replies == Replies::On {
            self.reply.ok();
        }
        Ok(())
    }

    fn listed(&self, args: Args<'_>) -> Result<Vec<Arc<Card>>, CommandError> {
        let roster = &self.worker.shared.roster;
        match args.len() {
            2 => Ok(roster.all()),
            4 if args.is(2, "type") => {
                let has_type = of_type(&args[3])?;
                Ok(roster.all().into_iter().filter(|card| has_type(card)).collect())
            }
            4.. if args.is(2, "id") => {
                let ids: Option<Vec<_>> = args.from(3).iter().map(parse_int).collect();
                let ids = ids.ok_or(CommandError::new("ERR Invalid client ID"))?;
                Ok(ids.into_iter().filter_map(|id| roster.get(id as u64)).collect())
            }
            _ => Err(CommandError::SYNTAX),
        }
    }

    /// The buffers of another thread's connection cannot be seen, and clients require their fields.
    fn list(&mut self, cards: Vec<Arc<Card>>, now: Mono) {
        let (mut text, config) = (String::new(), &self.worker.shared.config);
        for card in cards {
            let (profile, queued) = (card.profile.lock().clone(), card.queued.load(Relaxed));
            let mut flags = String::from(profile.flags);
            flags.extend((queued >= 0).then_some('x'));
            flags.extend((*card.blocking.lock() == Blocking::Waiting).then_some('b'));
            flags.extend(flags.is_empty().then_some('N'));
            let ([sub, psub, ssub], (pushes, push_bytes)) = (profile.subscriptions, card.mail_size());
            let _ = writeln!(
                text,
                "id={} addr={} laddr={} fd=-1 name={} age={} idle={} flags={flags} db={} sub={sub} psub={psub} ssub={ssub} \
                 multi={queued} watch={} qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 rbs=0 rbp=0 obl=0 oll={pushes} \
                 omem={push_bytes} tot-mem={push_bytes} events=r cmd={} user=default redir={} resp={} lib-name={} lib-ver={}",
                card.id,
                card.address,
                config.announce,
                profile.name,
                now.since(card.connected_at).as_secs(),
                now.since(Mono(card.last_active.load(Relaxed))).as_secs(),
                profile.database,
                card.watched.load(Relaxed),
                command::all().get(card.last_command.load(Relaxed)).map_or("NULL", |spec| spec.name),
                profile.redirect.map_or(-1, |id| id as i64),
                profile.protocol as u8,
                profile.library_name,
                profile.library_version,
            );
        }
        self.reply.verbatim(text);
    }

    fn kill(&mut self, args: Args<'_>, now: Mono) -> Outcome {
        let (shared, is_by_address) = (&*self.worker.shared, args.len() == 3);
        let (mut filters, mut skips_me) =
            (Vec::from_iter(is_by_address.then(|| at_address(args.at(2)))), !is_by_address);
        for at in (2..args.len()).step_by(2).filter(|_| !is_by_address) {
            let value = args.get(at + 1).ok_or(CommandError::SYNTAX)?;
            match &args[at].to_ascii_lowercase()[..] {
                b"id" => {
                    let id = parse_int(value)
                        .filter(|id| *id > 0)
                        .ok_or(CommandError::new("ERR client-id should be greater than 0"))?;
                    filters.push(Box::new(move |card| card.id == id as u64));
                }
                b"maxage" => match parse_int(value)
                    .ok_or(CommandError::new("ERR maxage is not an integer or out of range"))?
                {
                    ..=0 => return Err(CommandError::new("ERR maxage should be greater than 0")),
                    age => filters.push(Box::new(move |card| {
                        now.since(card.connected_at) >= Duration::from_secs(age as u64)
                    })),
                },
                b"type" => filters.push(of_type(value)?),
                b"addr" => filters.push(at_address(value)),
                b"laddr" => {
                    filters.push(Box::new(move |_| shared.config.announce.to_string().as_bytes() == value))
                }
                b"user" if value == b"default" => {}
                b"user" => return Err(CommandError::quoting("ERR No such user '", value, "'")),
                b"skipme" => skips_me = either(args, at + 1, ["yes", "no"]).ok_or(CommandError::SYNTAX)?,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        let mut victims = shared.roster.all();
        victims.retain(|card| {
            !(skips_me && card.id == self.card.id) && filters.iter().all(|filter| filter(card))
        });
        for card in &victims {
            if card.id == self.card.id {
                self.session.quitting = true;
            } else {
                shared.roster.dismiss(card);
            }
        }
        match victims.len() {
            0 if is_by_address => return Err(CommandError::new("ERR No such client")),
            _ if is_by_address => self.reply.ok(),
            count => self.reply.count(count),
        }
        Ok(())
    }
}

/// Whether a word is the first of two choices, as it is taken to be if it is missing.
fn either(args: Args<'_>, at: usize, [first, second]: [&str; 2]) -> Option<bool> {
    (at >= args.len() || args.is(at, first)).then_some(true).or(args.is(at, second).then_some(false))
}

fn at_address(address: &[u8]) -> Filter<'_> {
    Box::new(move |card| card.address.to_string().as_bytes() == address)
}

/// The links between nodes are not clients, so none is a replica or a master.
fn of_type(name: &[u8]) -> Result<Filter<'static>, CommandError> {
    let wants_subscribers = match &name.to_ascii_lowercase()[..] {
        b"normal" => Some(false),
        b"pubsub" => Some(true),
        b"master" | b"replica" | b"slave" => None,
        _ => return Err(CommandError::quoting("ERR Unknown client type '", name, "'")),
    };
    Ok(Box::new(move |card| wants_subscribers == Some(card.profile.lock().subscriptions != [0; 3])))
}
