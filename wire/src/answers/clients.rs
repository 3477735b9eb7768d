//! The words of the `CLIENT` subcommands that pick, pause or silence clients.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::Duration;

use crate::acl::Users;
use crate::address::Address;
use crate::error::CommandError;
use crate::resp::{Args, Reply, parse_int};

/// What `CLIENT LIST` and `CLIENT KILL` pick by.
#[derive(Clone, Copy, Debug)]
pub struct Traits<'a> {
    pub user: &'a str,
    pub id: u64,
    pub address: SocketAddr,
    pub age: Duration,
    pub is_subscriber: bool,
}

type Filter<'a> = Box<dyn Fn(Traits<'_>) -> bool + 'a>;

pub struct Selection<'a>(Vec<Filter<'a>>);

impl<'a> Selection<'a> {
    pub fn to_list(args: Args<'a>) -> Result<Self, CommandError> {
        match args.len() {
            2 => Ok(Self(Vec::new())),
            4 if args.is(2, "type") => Ok(Self(vec![of_type(&args[3])?])),
            4.. if args.is(2, "id") => {
                let ids: Option<BTreeSet<_>> = args.from(3).iter().map(parse_int).collect();
                let ids = ids.ok_or(CommandError::new("ERR Invalid client ID"))?;
                Ok(Self(vec![Box::new(move |client| ids.contains(&(client.id as i64)))]))
            }
            _ => Err(CommandError::SYNTAX),
        }
    }

    pub fn to_kill(
        args: Args<'a>,
        own_id: u64,
        server: &Address,
        users: &Users,
    ) -> Result<Self, CommandError> {
        if args.len() == 3 {
            return Ok(Self(vec![at_address(args.at(2))]));
        }
        let (mut filters, mut skips_me) = (Vec::<Filter>::new(), true);
        for at in (2..args.len()).step_by(2) {
            let value = args.get(at + 1).ok_or(CommandError::SYNTAX)?;
            match &args[at].to_ascii_lowercase()[..] {
                b"id" => {
                    let id = parse_int(value)
                        .filter(|id| *id > 0)
                        .ok_or(CommandError::new("ERR client-id should be greater than 0"))?;
                    filters.push(Box::new(move |client| client.id == id as u64));
                }
                b"maxage" => match parse_int(value)
                    .ok_or(CommandError::new("ERR maxage is not an integer or out of range"))?
                {
                    ..=0 => return Err(CommandError::new("ERR maxage should be greater than 0")),
                    age => {
                        filters.push(Box::new(move |client| client.age >= Duration::from_secs(age as u64)))
                    }
                },
                b"type" => filters.push(of_type(value)?),
                b"addr" => filters.push(at_address(value)),
                b"laddr" => {
                    let is_here = server.to_string().as_bytes() == value;
                    filters.push(Box::new(move |_| is_here));
                }
                b"user" if users.get(value).is_some() => {
                    filters.push(Box::new(move |client| client.user.as_bytes() == value))
                }
                b"user" => return Err(CommandError::quoting("ERR No such user '", value, "'")),
                b"skipme" => skips_me = either(args, at + 1, ["yes", "no"]).ok_or(CommandError::SYNTAX)?,
                _ => return Err(CommandError::SYNTAX),
            }
        }
        filters.push(Box::new(move |client| !(skips_me && client.id == own_id)));
        Ok(Self(filters))
    }

    pub fn has(&self, client: Traits<'_>) -> bool {
        self.0.iter().all(|filter| filter(client))
    }
}

/// The reply to a `CLIENT KILL` that has ended `count` clients.
pub fn report_killed(args: Args<'_>, count: usize, reply: &mut Reply) -> Result<(), CommandError> {
    match (args.len(), count) {
        (3, 0) => return Err(CommandError::new("ERR No such client")),
        (3, _) => reply.ok(),
        _ => reply.count(count),
    }
    Ok(())
}

/// How long `CLIENT PAUSE` lasts, and whether it is for reads too.
pub fn parse_pause(args: Args<'_>) -> Result<(Duration, bool), CommandError> {
    let is_for_all = last_option(args, ["all", "write"], "ERR CLIENT PAUSE mode must be WRITE or ALL")?;
    Ok((parse_millis(&args[2])?, is_for_all))
}

/// Whom `CLIENT UNBLOCK` is for, and whether that gets a timeout and not an error.
pub fn parse_unblock(args: Args<'_>) -> Result<(u64, bool), CommandError> {
    let times_out =
        last_option(args, ["timeout", "error"], "ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")?;
    Ok((args.int(2)? as u64, times_out))
}

/// `ON` or `OFF`.
pub fn parse_switch(args: Args<'_>) -> Result<bool, CommandError> {
    either(args, 2, ["on", "off"]).ok_or(CommandError::SYNTAX)
}

pub fn parse_millis(timeout: &[u8]) -> Result<Duration, CommandError> {
    match parse_int(timeout) {
        None => Err(CommandError::new("ERR timeout is not an integer or out of range")),
        Some(..0) => Err(CommandError::new("ERR timeout is negative")),
        Some(millis) => Ok(Duration::from_millis(millis as u64)),
    }
}

/// `CLIENT REPLY`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Replies {
    #[default]
    On,
    Off,
    SkipNext,
    Skipping,
}

impl Replies {
    pub fn changed_by(self, args: Args<'_>) -> Result<Self, CommandError> {
        match () {
            () if args.is(2, "on") => Ok(Self::On),
            () if !args.is(2, "off") && !args.is(2, "skip") => Err(CommandError::SYNTAX),
            () if args.is(2, "off") || self == Self::Off => Ok(Self::Off),
            () => Ok(Self::SkipNext),
        }
    }

    pub fn after_a_request(self) -> Self {
        match self {
            Self::SkipNext => Self::Skipping,
            Self::Skipping => Self::On,
            lasting => lasting,
        }
    }
}

fn last_option(args: Args<'_>, choices: [&str; 2], error: &'static str) -> Result<bool, CommandError> {
    if args.len() > 4 {
        return Err(CommandError::subcommand_syntax(args));
    }
    either(args, 3, choices).ok_or(CommandError::new(error))
}

/// Whether a word is the first of two choices, as it is taken to be if it is missing.
fn either(args: Args<'_>, at: usize, [first, second]: [&str; 2]) -> Option<bool> {
    (at >= args.len() || args.is(at, first)).then_some(true).or(args.is(at, second).then_some(false))
}

fn at_address(address: &[u8]) -> Filter<'_> {
    Box::new(move |client| client.address.to_string().as_bytes() == address)
}

/// The links between nodes are not clients, so none is a replica or a master.
fn of_type(name: &[u8]) -> Result<Filter<'static>, CommandError> {
    let wants_subscribers = match &name.to_ascii_lowercase()[..] {
        b"normal" => Some(false),
        b"pubsub" => Some(true),
        b"master" | b"replica" | b"slave" => None,
        _ => return Err(CommandError::quoting("ERR Unknown client type '", name, "'")),
    };
    Ok(Box::new(move |client| wants_subscribers == Some(client.is_subscriber)))
}
