//! The subcommands of `ACL`.

use std::collections::BTreeSet;
use std::time::Duration;

use super::login::explain;
use super::rights::Rights;
use super::{DEFAULT_USER, Guard, Login, User};
use crate::answers::describe::categories;
use crate::command::table::AclCommand;
use crate::command::{self, Flags};
use crate::error::CommandError;
use crate::resp::{Args, Reply};
use crate::secret::hex;

const DEFAULT_LOG_COUNT: usize = 10;
const MAX_PASSWORD_BITS: i64 = 4096;

pub fn execute(
    command: AclCommand,
    args: Args<'_>,
    (login, guard): (&Login, &Guard),
    unix_time: Duration,
    reply: &mut Reply,
) -> Result<(), CommandError> {
    use AclCommand as C;
    let users = guard.users();
    match command {
        C::Cat | C::Log | C::GenPass if args.len() > 3 => return Err(CommandError::subcommand_syntax(args)),
        C::WhoAmI => reply.bulk(login.name()),
        C::Users => reply.bulks(users.iter().map(|user| &user.name)),
        C::List => reply.bulks(users.iter().map(|user| user.to_string())),
        C::GetUser => match users.get(&args[2]) {
            Some(user) => describe(user, reply),
            None => reply.null(),
        },
        C::Cat => list_category(args.get(2), reply)?,
        C::GenPass => {
            let bits = if args.len() > 2 { args.int(2)? } else { 256 };
            if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
                return Err(CommandError::new(
                    "ERR ACL GENPASS argument must be the number of bits for the output password, \
                     a positive number up to 4096",
                ));
            }
            // A password must not follow from a seed, so this does not go through the platform.
            let mut random = [0; MAX_PASSWORD_BITS as usize / 8];
            getrandom::fill(&mut random).expect("the system supplies random numbers");
            reply.bulk(&hex(&random)[..(bits as usize).div_ceil(4)]);
        }
        C::Log if args.is(2, "reset") => {
            guard.log.lock().clear();
            reply.ok();
        }
        C::Log => {
            let count = if args.len() > 2 { args.int(2)?.max(0) as usize } else { DEFAULT_LOG_COUNT };
            guard.log.lock().write(count, unix_time, reply);
        }
        C::DryRun => {
            let user = users
                .get(&args[2])
                .ok_or_else(|| CommandError::quoting("ERR User '", &args[2], "' not found"))?;
            let request = args.from(3);
            command::by_name(&request[0])
                .ok_or_else(|| CommandError::quoting("ERR Command '", &request[0], "' not found"))?;
            let spec = command::resolve(request)?;
            match user.check(spec, request) {
                Err(denial) if !spec.is(Flags::NO_AUTH) => reply.bulk(explain(user, denial, spec, request)),
                _ => reply.ok(),
            }
        }
        C::SetUser => {
            let words = texts(args.from(2))?;
            guard.edit(|users| users.edit(words[0], &words[1..]))?;
            reply.ok();
        }
        C::DelUser => {
            let names = texts(args.from(2))?;
            reply.count(guard.edit(|users| match names.contains(&DEFAULT_USER) {
                true => Err("The 'default' user cannot be removed".into()),
                false => Ok(names.iter().filter(|name| users.remove(name)).count()),
            })?);
        }
        C::Load | C::Save => {
            return Err(CommandError::new(
                "ERR a standalone node reads its --aclfile at the start and never writes it; \
                 a cluster gets its users from `seawall users apply`",
            ));
        }
    }
    Ok(())
}

fn texts(words: Args<'_>) -> Result<Vec<&str>, CommandError> {
    let texts: Result<_, _> = words.iter().map(str::from_utf8).collect();
    texts.or(Err(CommandError::new("ERR names and rules must be UTF-8")))
}

fn list_category(wanted: Option<&[u8]>, reply: &mut Reply) -> Result<(), CommandError> {
    let mut found = BTreeSet::new();
    for spec in command::all() {
        for category in categories(spec) {
            match wanted {
                None => _ = found.insert(category[1..].to_owned()),
                Some(name) if name.eq_ignore_ascii_case(&category.as_bytes()[1..]) => {
                    _ = found.insert(spec.name.into())
                }
                Some(_) => {}
            }
        }
    }
    if let Some(name) = wanted.filter(|_| found.is_empty()) {
        return Err(CommandError::quoting("ERR Unknown category '", name, "'"));
    }
    reply.bulks(found);
    Ok(())
}

fn describe(user: &User, reply: &mut Reply) {
    let fields = |rights: &Rights, reply: &mut Reply| {
        let [keys, channels, commands] = rights.describe();
        reply.field("commands").bulk(commands);
        reply.field("keys").bulk(keys);
        reply.field("channels").bulk(channels);
    };
    reply.map(6);
    reply.field("flags").set(user.flags().len());
    user.flags().into_iter().for_each(|flag| reply.bulk(flag));
    reply.field("passwords").bulks(&user.hashes);
    fields(&user.rights[0], reply);
    reply.field("selectors").array(user.rights.len() - 1);
    for rights in &user.rights[1..] {
        reply.map(3);
        fields(rights, reply);
    }
}
