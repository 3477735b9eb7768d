//! A connection that carries peer messages.
//!
//! The dialling side opens with [`MAGIC`], the protocol version (2 bytes) and a [`Hello`]; the other
//! side answers with a [`Verdict`], once both have proved the cluster secret if there is one.
//! Each message is a 4-byte length and that many bytes of
//! [`codec`]. Numbers are little-endian. A link has no timeouts of its own once it is open.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};

use super::{Hello, OtherProtocol, PROTOCOL_VERSION, Verdict, codec};
use crate::address::Address;
use crate::io::{Dialer, Platform, check_not_alert};
use crate::secret::{Challenge, Side, Token};

/// No RESP request starts with its first byte, which is how a port tells peers from clients.
pub const MAGIC: [u8; 4] = *b"\xf5SWL";

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(1);
/// For each message of a peer that is not yet known to be one.
const MAX_HANDSHAKE_BYTES: usize = 4 << 10;
const MIN_READ_BYTES: usize = 4 << 10;
const MAX_READ_BYTES: usize = 1 << 20;

pub struct Link<S> {
    pub reader: LinkReader<S>,
    pub writer: LinkWriter<S>,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Link<S> {
    /// `already_read` is what was taken from the stream before it was known to be a peer's.
    pub fn new(stream: S, already_read: &[u8]) -> Self {
        let (reading, writing) = tokio::io::split(stream);
        Self {
            reader: LinkReader { stream: reading, buffer: already_read.into() },
            writer: LinkWriter { stream: writing, buffer: Vec::new() },
        }
    }

    /// Connects and shakes hands. A refusal is a `PermissionDenied` error with the peer's reason,
    /// or else an [`OtherProtocol`].
    pub async fn dial<P>(dialer: &Dialer<P>, to: &Address, hello: &Hello) -> io::Result<Self>
    where
        P: Platform<Stream = S>,
    {
        let stream = match hello.cluster {
            Some(_) => dialer.connect(to).await?,
            None => dialer.connect_afresh(to).await?,
        };
        let mut link = Self::new(stream, &[]);
        link.writer.buffer.extend(MAGIC.into_iter().chain(PROTOCOL_VERSION.to_le_bytes()));
        dialer.platform().timeout(HANDSHAKE_LIMIT, link.introduce(dialer.platform(), hello)).await??;
        Ok(link)
    }

    /// Reads the dialling side's opening. The caller goes on to [`Link::admit`] or [`Link::refuse`] it.
    pub async fn hello(&mut self, platform: &impl Platform) -> io::Result<Hello> {
        let opening = async {
            let head = self.reader.receive_bytes(MAGIC.len() + 2).await?;
            if head[..MAGIC.len()] != MAGIC {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "not a Seawall peer"));
            }
            match (&head[MAGIC.len()..]).get_u16_le() {
                PROTOCOL_VERSION => {
                    let hello = self.reader.receive_at_most(MAX_HANDSHAKE_BYTES).await?;
                    self.challenge(platform, &hello).await.map(|()| hello)
                }
                other => {
                    self.send(&Verdict::Speaks(OtherProtocol(PROTOCOL_VERSION))).await?;
                    Err(OtherProtocol(other).into())
                }
            }
        };
        platform.timeout(HANDSHAKE_LIMIT, opening).await?
    }

    async fn challenge(&mut self, platform: &impl Platform, hello: &Hello) -> io::Result<()> {
        let Some(secret) = platform.cluster_secret() else { return Ok(()) };
        let listener = Token::draw(platform);
        self.send(&Verdict::Challenge(listener)).await?;
        let (dialler, proof): (Token, Token) = self.reader.receive_at_most(MAX_HANDSHAKE_BYTES).await?;
        let (challenge, subject) = (Challenge { dialler, listener }, subject(hello));
        if proof != secret.proof(Side::Dialler, &challenge, &subject) {
            return Err(self.refuse("it has another cluster secret".into()).await);
        }
        self.send(&Verdict::Proof(secret.proof(Side::Listener, &challenge, &subject))).await
    }

    /// The dialling side of the handshake, after the protocol's version.
    async fn introduce(&mut self, platform: &impl Platform, hello: &Hello) -> io::Result<()> {
        self.send(hello).await?;
        match (self.verdict().await?, platform.cluster_secret()) {
            (Verdict::Admitted, None) => return Ok(()),
            (Verdict::Challenge(listener), Some(secret)) => {
                let (challenge, subject) =
                    (Challenge { dialler: Token::draw(platform), listener }, subject(hello));
                self.send(&(challenge.dialler, secret.proof(Side::Dialler, &challenge, &subject))).await?;
                let proof =
                    if let Verdict::Proof(proof) = self.verdict().await? { Some(proof) } else { None };
                secret.check_listener(&challenge, &subject, proof)?;
            }
            (_, None) => return Err(refusal("it needs the cluster secret; give --cluster-secret-file")),
            (_, Some(_)) => return Err(refusal("it has no cluster secret, and this process has one")),
        }
        (self.verdict().await? == Verdict::Admitted).then_some(()).ok_or(io::ErrorKind::InvalidData.into())
    }

    /// A refusal is an error.
    async fn verdict(&mut self) -> io::Result<Verdict> {
        match self.reader.receive_at_most(MAX_HANDSHAKE_BYTES).await? {
            Verdict::Refused(reason) => Err(refusal(&reason.escape_debug().to_string())),
            Verdict::Speaks(other) => Err(other.into()),
            verdict => Ok(verdict),
        }
    }

    pub async fn admit(&mut self) -> io::Result<()> {
        self.send(&Verdict::Admitted).await
    }

    /// Tells the dialling side why, and returns the same reason as an error.
    pub async fn refuse(&mut self, reason: String) -> io::Error {
        let _ = self.send(&Verdict::Refused(reason.clone())).await;
        refusal(&reason)
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.writer.send(message).await
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.reader.receive().await
    }

    /// The stream and the bytes read ahead, for moving a link to another thread.
    pub fn into_parts(self) -> (S, Bytes) {
        (self.reader.stream.unsplit(self.writer.stream), self.reader.buffer.freeze())
    }
}

fn refusal(reason: &str) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason)
}

fn subject(hello: &Hello) -> Vec<u8> {
    [&b"link "[..], &codec::encode(hello)].concat()
}

pub struct LinkReader<S> {
    stream: ReadHalf<S>,
    buffer: BytesMut,
}

impl<S: AsyncRead> LinkReader<S> {
    /// Nothing is lost if the future is dropped.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive_at_most(codec::MAX_MESSAGE_BYTES).await
    }

    async fn receive_at_most<T: DeserializeOwned>(&mut self, limit: usize) -> io::Result<T> {
        self.fill(4).await?;
        let len = (&self.buffer[..]).get_u32_le() as usize;
        if len > limit {
            check_not_alert(&self.buffer)?;
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a peer message is over the size limit"));
        }
        self.fill(4 + len).await?;
        let message = codec::decode(&self.buffer[4..4 + len]);
        self.buffer.advance(4 + len);
        message
    }

    /// Reads bytes that follow a message as they are.
    pub async fn receive_bytes(&mut self, len: usize) -> io::Result<Bytes> {
        self.fill(len).await?;
        Ok(self.buffer.split_to(len).freeze())
    }

    async fn fill(&mut self, len: usize) -> io::Result<()> {
        while let Some(missing @ 1..) = len.checked_sub(self.buffer.len()) {
            if self.buffer.capacity() - self.buffer.len() < missing.min(MAX_READ_BYTES) {
                self.buffer.reserve(missing.clamp(MIN_READ_BYTES, MAX_READ_BYTES));
            }
            if self.stream.read_buf(&mut self.buffer).await? == 0 {
                return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the peer closed the link"));
            }
        }
        Ok(())
    }
}

pub struct LinkWriter<S> {
    stream: WriteHalf<S>,
    buffer: Vec<u8>,
}

impl<S: AsyncWrite> LinkWriter<S> {
    /// Dropping the future may leave half a message on the link, so drop the link with it.
    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.send_with_bytes(message, &[][..]).await
    }

    /// Sends more of the bytes that follow a message, or a message from [`frame`].
    pub async fn send_bytes(&mut self, mut bytes: impl Buf) -> io::Result<()> {
        self.stream.write_all_buf(&mut bytes).await
    }

    /// Sends a message and then `bytes` as they are.
    pub async fn send_with_bytes(&mut self, message: &impl Serialize, bytes: impl Buf) -> io::Result<()> {
        frame(message, &mut self.buffer);
        let sent = self.stream.write_all_buf(&mut Buf::chain(&self.buffer[..], bytes)).await;
        self.buffer.clear();
        sent
    }
}

/// Appends a message as it goes over a link, for [`LinkWriter::send_bytes`].
pub fn frame(message: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; 4]);
    codec::encode_into(message, out);
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_le_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::Os;

    #[tokio::test]
    async fn another_protocol_version_is_told_ours_in_bytes_that_never_change() {
        let (near, far) = tokio::io::duplex(256);
        let error = Link::new(near, b"\xf5SWL\x09\x00").hello(&Os).await.unwrap_err();
        let verdict = Link::new(far, &[]).reader.receive_bytes(6).await.unwrap();
        assert_eq!(verdict[..], [2, 0, 0, 0, 2, PROTOCOL_VERSION as u8]);
        assert_eq!(OtherProtocol::behind(&error), Some(OtherProtocol(9)));
    }

    #[tokio::test]
    async fn an_oversized_message_is_refused_before_its_bytes_arrive() {
        let (near, _far) = tokio::io::duplex(256);
        let error = Link::new(near, &[0xff; 4]).receive::<u8>().await.unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::InvalidData);
    }
}
