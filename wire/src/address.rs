//! Where a role can be reached, and what it is called.
//!
//! Both end up in `CLUSTER NODES`, `INFO` and logs, which are parsed by position, so neither can
//! hold a space, a comma or a control character.

use std::fmt;
use std::net::SocketAddr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MAX_TEXT_BYTES: usize = 253;

fn is_plain(text: &str) -> bool {
    (1..=MAX_TEXT_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-:[]".contains(&byte))
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ParseError {
    #[error("expected HOST:PORT, such as 127.0.0.1:7000 or [::1]:7000")]
    Address,
    #[error("expected 1 to {MAX_TEXT_BYTES} letters, digits or characters from ._-:[]")]
    Name,
}

/// A host name or IP address, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address {
    /// Without brackets, as Redis prints it in `MOVED` and `CLUSTER SLOTS`.
    pub host: String,
    pub port: u16,
}

impl FromStr for Address {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(ParseError::Address)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        match port.parse() {
            Ok(port @ 1..) if is_plain(host) => Ok(Self { host: host.to_owned(), port }),
            _ => Err(ParseError::Address),
        }
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { host: socket.ip().to_string(), port: socket.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// The name of a node, a sentinel or a zone. Peers are known by name, never by address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Name {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if is_plain(text) { Ok(Self(text.to_owned())) } else { Err(ParseError::Name) }
    }
}

impl From<&Address> for Name {
    fn from(address: &Address) -> Self {
        Self(address.to_string())
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

macro_rules! serialized_as_text {
    ($($kind:ty),*) => {$(
        impl TryFrom<String> for $kind {
            type Error = ParseError;

            fn try_from(text: String) -> Result<Self, ParseError> {
                text.parse()
            }
        }

        impl From<$kind> for String {
            fn from(value: $kind) -> Self {
                value.to_string()
            }
        }
    )*};
}
serialized_as_text!(Address, Name);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_print_as_they_were_typed() {
        for text in ["cache-0.cache:6379", "127.0.0.1:1", "[::1]:7000"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        assert_eq!("[::1]:7000".parse::<Address>().unwrap().host, "::1");
    }

    #[test]
    fn text_that_would_break_a_reply_is_refused() {
        for text in ["host", ":1", "host:0", "host:70000", "a b:1", "a,b:1", "a\r\nb:1"] {
            assert_eq!(text.parse::<Address>(), Err(ParseError::Address), "{text:?}");
        }
        for text in ["", "a b", "a\n"] {
            assert_eq!(text.parse::<Name>(), Err(ParseError::Name), "{text:?}");
        }
    }
}
