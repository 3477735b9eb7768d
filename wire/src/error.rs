//! Error replies. Clients match on their text, so it follows Redis byte for byte.

use std::borrow::Cow;
use std::fmt;

use crate::address::Address;
use crate::resp::Args;
use crate::slot::Slot;

/// How much of a client's own words an error repeats.
const MAX_QUOTED_BYTES: usize = 128;

/// How to let a transaction or script use several keys.
pub const ONE_SLOT_REMEDIES: &str = "give its keys the same hash tag, as in {cart:7}:items and {cart:7}:total, \
                                     or use a numbered database, as in redis://host/1";

/// The text of an error reply, starting with its code. A text that several commands use is a
/// constant or constructor here; one that a single command uses stands in that command.
#[derive(Clone, PartialEq, Eq)]
pub struct CommandError(Cow<'static, [u8]>);

impl CommandError {
    pub const SYNTAX: Self = Self::new("ERR syntax error");
    pub const NOT_INTEGER: Self = Self::new("ERR value is not an integer or out of range");
    pub const NOT_FLOAT: Self = Self::new("ERR value is not a valid float");
    pub const OVERFLOW: Self = Self::new("ERR increment or decrement would overflow");
    pub const NOT_POSITIVE: Self = Self::new("ERR value is out of range, must be positive");
    pub const NO_SUCH_KEY: Self = Self::new("ERR no such key");
    pub const NO_SUCH_DATABASE: Self = Self::new("ERR DB index is out of range");
    pub const BAD_PAYLOAD: Self = Self::new("ERR DUMP payload version or checksum are wrong");
    pub const INVALID_CURSOR: Self = Self::new("ERR invalid cursor");
    pub const WRONG_TYPE: Self =
        Self::new("WRONGTYPE Operation against a key holding the wrong kind of value");
    pub const CROSS_SLOT: Self = Self::new("CROSSSLOT Keys in request don't hash to the same slot");
    pub const CLUSTER_DOWN: Self = Self::new("CLUSTERDOWN The cluster is down");
    pub const CLUSTER_DISABLED: Self = Self::new("ERR This instance has cluster support disabled");
    pub const READ_ONLY: Self = Self::new("READONLY You can't write against a read only replica.");
    pub const UNBLOCKED: Self = Self::new("UNBLOCKED client unblocked via CLIENT UNBLOCK");
    pub const TOO_MANY_CLIENTS: Self = Self::new("ERR max number of clients reached");

    pub const fn new(text: &'static str) -> Self {
        Self(Cow::Borrowed(text.as_bytes()))
    }

    /// `before`, the start of something that the client sent, and `after`.
    #[cold]
    pub fn quoting(before: &str, word: &[u8], after: &str) -> Self {
        Self::from([before.as_bytes(), clip(word, MAX_QUOTED_BYTES), after.as_bytes()].concat())
    }

    #[cold]
    pub fn arity(command: &str) -> Self {
        format!("ERR wrong number of arguments for '{command}' command").into()
    }

    /// For a subcommand with more words than it takes, where its arity sets no limit.
    #[cold]
    pub fn subcommand_syntax(args: Args<'_>) -> Self {
        let advice = format!("'. Try {} HELP.", String::from_utf8_lossy(&args[0]).to_uppercase());
        Self::quoting("ERR unknown subcommand or wrong number of arguments for '", &args[1], &advice)
    }

    #[cold]
    pub fn out_of_range(min: i64, max: i64) -> Self {
        format!("ERR value is out of range, value must between {min} and {max}").into()
    }

    #[cold]
    pub fn invalid_expire_time(command: &str) -> Self {
        format!("ERR invalid expire time in '{command}' command").into()
    }

    #[cold]
    pub fn moved(slot: Slot, to: &Address) -> Self {
        // Redis puts no brackets around an IPv6 address here.
        format!("MOVED {slot} {}:{}", to.host, to.port).into()
    }

    #[cold]
    pub fn ask(slot: Slot, to: &Address) -> Self {
        format!("ASK {slot} {}:{}", to.host, to.port).into()
    }

    #[cold]
    pub fn unknown_command(args: Args<'_>) -> Self {
        let mut quoted = Vec::new();
        for arg in args.iter().skip(1) {
            let Some(room @ 1..) = MAX_QUOTED_BYTES.checked_sub(quoted.len()) else { break };
            quoted.extend([b"'", clip(arg, room), b"' "].concat());
        }
        let mut text = Self::quoting("ERR unknown command '", &args[0], "'").0.into_owned();
        if args.len() > 1 {
            text.extend([b", with args beginning with: ", &quoted[..]].concat());
        }
        text.into()
    }

    pub fn is_arity(&self) -> bool {
        self.0.starts_with(b"ERR wrong number of arguments")
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Redis prints these as C strings, so they also end at a zero byte.
fn clip(word: &[u8], limit: usize) -> &[u8] {
    let word = &word[..word.len().min(limit)];
    &word[..memchr::memchr(0, word).unwrap_or(word.len())]
}

impl From<Vec<u8>> for CommandError {
    fn from(text: Vec<u8>) -> Self {
        Self(Cow::Owned(text))
    }
}

impl From<String> for CommandError {
    fn from(text: String) -> Self {
        text.into_bytes().into()
    }
}

impl fmt::Debug for CommandError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.0.escape_ascii())
    }
}
