//! Which processes can talk to each other.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// Rises when any message changes its encoding or meaning. Releases that share it mix freely.
pub const PROTOCOL_VERSION: u16 = 1;

/// The peer speaks this version of the protocol, which is not ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, thiserror::Error)]
#[error(
    "it speaks peer protocol {0}, and this Seawall {release} speaks {PROTOCOL_VERSION}; \
     run releases with the same protocol",
    release = Release::current()
)]
pub struct OtherProtocol(pub u16);

impl OtherProtocol {
    pub fn behind(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl From<OtherProtocol> for io::Error {
    fn from(other: OtherProtocol) -> Self {
        Self::new(io::ErrorKind::Unsupported, other)
    }
}

/// A process's version of Seawall, by which an operator follows an upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Release([u16; 3]);

impl Release {
    pub fn current() -> Self {
        let parts = [
            env!("CARGO_PKG_VERSION_MAJOR"),
            env!("CARGO_PKG_VERSION_MINOR"),
            env!("CARGO_PKG_VERSION_PATCH"),
        ];
        Self(parts.map(|part| part.parse().expect("Cargo's versions are numbers")))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.0;
        write!(f, "{major}.{minor}.{patch}")
    }
}
