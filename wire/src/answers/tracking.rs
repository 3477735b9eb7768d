//! The options of `CLIENT TRACKING`, and the commands that change or show them.

use bytes::Bytes;

use crate::error::CommandError;
use crate::resp::{Args, Reply};

const MAX_PREFIXES: usize = 1024;
const MAX_PREFIX_BYTES: usize = 64 << 10;
const INVALIDATIONS: &str = "__redis__:invalidate";

#[derive(Clone, Debug, Default)]
pub struct TrackingMode {
    /// The id of the client that gets the invalidations.
    pub redirect: Option<u64>,
    /// Empty unless it is in broadcast mode.
    pub prefixes: Vec<Bytes>,
    pub no_loop: bool,
    opt_in: bool,
    opt_out: bool,
    /// `CLIENT CACHING` has turned the rule around for the next command or transaction.
    pub is_excepted: bool,
}

impl TrackingMode {
    /// The mode after a `CLIENT TRACKING`, or `None` for off.
    pub fn parse(
        args: Args<'_>,
        old: Option<&Self>,
        has_client: impl Fn(u64) -> bool,
    ) -> Result<Option<Self>, CommandError> {
        let (mut mode, mut prefixes, mut is_broadcast, mut words) =
            (Self::default(), Vec::new(), false, args.from(3));
        while !words.is_empty() {
            let takes_word = words.len() > 1 && (words.is(0, "redirect") || words.is(0, "prefix"));
            match () {
                () if takes_word && words.is(0, "prefix") => prefixes.push(words.at(1)),
                () if takes_word && mode.redirect.is_some() => {
                    return Err(CommandError::new("ERR A client can only redirect to a single other client"));
                }
                () if takes_word && has_client(words.int(1)? as u64) => {
                    mode.redirect = Some(words.int(1)? as u64)
                }
                () if takes_word => {
                    return Err(CommandError::new("ERR The client ID you want redirect to does not exist"));
                }
                () if words.is(0, "bcast") => is_broadcast = true,
                () if words.is(0, "optin") => mode.opt_in = true,
                () if words.is(0, "optout") => mode.opt_out = true,
                () if words.is(0, "noloop") => mode.no_loop = true,
                () => return Err(CommandError::SYNTAX),
            }
            words = words.from(1 + usize::from(takes_word));
        }
        match () {
            () if args.is(2, "on") => mode.succeed(old, is_broadcast, &prefixes).map(Some),
            () if args.is(2, "off") => Ok(None),
            () => Err(CommandError::SYNTAX),
        }
    }

    pub fn is_broadcast(&self) -> bool {
        !self.prefixes.is_empty()
    }

    /// Whether the keys that the next command reads are to be remembered.
    pub fn remembers(&self) -> bool {
        !self.is_broadcast() && self.opt_in == self.is_excepted
    }

    /// As `CLIENT GETREDIR` gives it.
    pub fn redirect_of(mode: Option<&Self>) -> i64 {
        mode.map_or(-1, |mode| mode.redirect.unwrap_or(0) as i64)
    }

    /// `CLIENT CACHING`.
    pub fn set_caching(mode: Option<&mut Self>, args: Args<'_>) -> Result<(), CommandError> {
        let mode = mode.ok_or(CommandError::new(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled",
        ))?;
        let (is_valid, word, name) = match () {
            () if args.is(2, "yes") => (mode.opt_in, "YES", "OPTIN"),
            () if args.is(2, "no") => (mode.opt_out, "NO", "OPTOUT"),
            () => return Err(CommandError::SYNTAX),
        };
        if !is_valid {
            return Err(format!(
                "ERR CLIENT CACHING {word} is only valid when tracking is enabled in {name} mode."
            )
            .into());
        }
        mode.is_excepted = true;
        Ok(())
    }

    /// `CLIENT TRACKINGINFO`.
    pub fn describe(mode: Option<&Self>, is_redirect_broken: bool, reply: &mut Reply) {
        let flags = mode.map_or(vec!["off"], |it| {
            let flags = [
                ("on", true),
                ("bcast", it.is_broadcast()),
                ("optin", it.opt_in),
                ("caching-yes", it.opt_in && it.is_excepted),
                ("optout", it.opt_out),
                ("caching-no", it.opt_out && it.is_excepted),
                ("noloop", it.no_loop),
                ("broken_redirect", is_redirect_broken),
            ];
            flags.into_iter().filter_map(|(name, is_set)| is_set.then_some(name)).collect()
        });
        reply.map(3);
        reply.field("flags").set(flags.len());
        flags.iter().for_each(|flag| reply.bulk(flag));
        reply.field("redirect").int(Self::redirect_of(mode));
        reply.field("prefixes").bulks(mode.map_or(&[][..], |it| &it.prefixes));
    }

    fn succeed(
        mut self,
        old: Option<&Self>,
        is_broadcast: bool,
        prefixes: &[&[u8]],
    ) -> Result<Self, CommandError> {
        let Self { opt_in, opt_out, .. } = self;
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
        self.prefixes = old.map_or(Vec::new(), |old| old.prefixes.clone());
        check_prefixes(&self.prefixes, prefixes)?;
        self.prefixes.extend(prefixes.iter().copied().map(Bytes::copy_from_slice));
        self.prefixes.extend((is_broadcast && prefixes.is_empty()).then(Bytes::new));
        self.prefixes.sort_unstable();
        self.prefixes.dedup();
        Ok(self)
    }
}

/// Starts an invalidation, for its keys to follow.
pub fn invalidation(reply: &mut Reply) -> &mut Reply {
    if reply.is_resp3() {
        reply.push(2);
        reply.field("invalidate")
    } else {
        reply.push(3);
        reply.field("message").field(INVALIDATIONS)
    }
}

/// Tells a client that the one which it redirects to is gone. RESP2 has no way to say it.
pub fn redirect_broken(id: u64, reply: &mut Reply) {
    if reply.is_resp3() {
        reply.push(2);
        reply.field("tracking-redir-broken").int(id as i64);
    }
}

fn check_prefixes(old: &[Bytes], new: &[&[u8]]) -> Result<(), CommandError> {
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
