//! The cluster secret, which both ends of a link prove that they have without sending it.
//!
//! Each end draws a token. Each then sends an HMAC-SHA256 of its side, both tokens and what the link
//! is for. The side that dialled goes first, so a stranger who dials learns nothing to guess from.

use std::{fmt, io};

use ring::hmac;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::io::Platform;

pub const MIN_SECRET_BYTES: usize = 16;

#[derive(Clone)]
pub struct Secret(hmac::Key);

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Dialler,
    Listener,
}

/// A random number or a proof. Two are compared in constant time.
#[derive(Clone, Copy, Debug, Eq, Serialize, Deserialize)]
pub struct Token([u8; 32]);

#[derive(Clone, Copy, Debug)]
pub struct Challenge {
    pub dialler: Token,
    pub listener: Token,
}

impl Secret {
    /// `None` if it is too short.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= MIN_SECRET_BYTES).then(|| Self(hmac::Key::new(hmac::HMAC_SHA256, bytes)))
    }

    pub fn proof(&self, side: Side, challenge: &Challenge, subject: &[u8]) -> Token {
        self.sign(&[&[side as u8], &challenge.dialler.0, &challenge.listener.0, subject])
    }

    /// Checks the proof of the side that was dialled.
    pub fn check_listener(
        &self,
        challenge: &Challenge,
        subject: &[u8],
        given: Option<Token>,
    ) -> io::Result<()> {
        if given == Some(self.proof(Side::Listener, challenge, subject)) {
            return Ok(());
        }
        Err(io::Error::new(io::ErrorKind::PermissionDenied, "it has not proved the cluster secret"))
    }

    /// One of a series of tokens, none of which is a proof.
    pub(crate) fn derive(&self, seed: &Token, number: u64) -> Token {
        self.sign(&[&[u8::MAX], &seed.0, &number.to_le_bytes()])
    }

    fn sign(&self, parts: &[&[u8]]) -> Token {
        Token(hmac::sign(&self.0, &parts.concat()).as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("(redacted)")
    }
}

impl Challenge {
    /// What `PEER.AUTH` proves. No peer link has the same subject.
    pub fn subject_of_login(scripts_as: Option<&[u8]>) -> Vec<u8> {
        [b"login ", scripts_as.unwrap_or_default()].concat()
    }
}

impl Token {
    pub fn draw(platform: &impl Platform) -> Self {
        let words = [(); 4].map(|()| platform.random().to_le_bytes());
        Self(words.as_flattened().try_into().expect("four words have 32 bytes"))
    }

    pub fn to_hex(self) -> String {
        hex(&self.0)
    }

    pub fn from_hex(text: &[u8]) -> Option<Self> {
        let byte = |pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok();
        text.get(..64)
            .filter(|_| text.len() == 64)?
            .chunks(2)
            .map(byte)
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
            .map(Self)
    }
}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        self.0.ct_eq(&other.0).into()
    }
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The dialling side of `PEER.AUTH`, by which a router or a command logs in on a RESP connection.
pub struct PeerLogin<'a> {
    secret: &'a Secret,
    challenge: Challenge,
    scripts_as: Option<&'a str>,
}

impl<'a> PeerLogin<'a> {
    /// Also returns the first request. `None` if the process has no secret.
    pub fn start(platform: &'a impl Platform, scripts_as: Option<&'a str>) -> Option<(Self, Vec<String>)> {
        let (secret, own) = (platform.cluster_secret()?, Token::draw(platform));
        let login = Self { secret, challenge: Challenge { dialler: own, listener: own }, scripts_as };
        Some((login, vec!["PEER.AUTH".into(), "CHALLENGE".into(), own.to_hex()]))
    }

    /// The second request, from the answer to the first.
    pub fn prove(&mut self, answer: &[u8]) -> io::Result<Vec<String>> {
        self.challenge.listener = Token::from_hex(answer).ok_or(io::ErrorKind::InvalidData)?;
        let proof = self.secret.proof(Side::Dialler, &self.challenge, &self.subject()).to_hex();
        Ok(["PEER.AUTH", "PROOF", &proof].into_iter().chain(self.scripts_as).map(Into::into).collect())
    }

    pub fn finish(self, answer: &[u8]) -> io::Result<()> {
        self.secret.check_listener(&self.challenge, &self.subject(), Token::from_hex(answer))
    }

    fn subject(&self) -> Vec<u8> {
        Challenge::subject_of_login(self.scripts_as.map(str::as_bytes))
    }
}
