//! A logged-in connection, and its messages. Queries and replication share it.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{ChannelBinding, SCRAM_SHA_256, ScramSha256};
use postgres_protocol::message::frontend;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::address::Address;
use crate::rows::Cells;
use crate::{Blame, Fault, rows};

/// A longer message is cut to this, and the rest of it is skipped.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 16 << 10;

trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<S: AsyncRead + AsyncWrite + Unpin> Stream for S {}

pub struct Connection {
    stream: Box<dyn Stream>,
    input: BytesMut,
    unwanted: usize,
    pub output: BytesMut,
}

/// What is left of a message.
pub struct Body(pub Bytes);

pub fn tls(address: &Address) -> Result<TlsConnector, Fault> {
    let mut roots = RootCertStore::empty();
    let unfit =
        |cause: &dyn std::fmt::Display| Fault::statement(format_args!("cannot use sslrootcert: {cause}"));
    match &address.authority {
        Some(path) => {
            for certificate in CertificateDer::pem_file_iter(path).map_err(|it| unfit(&it))? {
                roots.add(certificate.map_err(|it| unfit(&it))?).map_err(|it| unfit(&it))?;
            }
        }
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    #[allow(deprecated, reason = "the other provider needs a C toolchain with cmake, and long to build")]
    let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    Ok(Arc::new(
        builder
            .with_safe_default_protocol_versions()
            .map_err(Fault::down)?
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
    .into())
}

impl Connection {
    pub async fn open(
        address: &Address,
        tls: Option<&TlsConnector>,
        settings: &[(&str, &str)],
    ) -> Result<Self, Fault> {
        let (mut socket, mut output) =
            (TcpStream::connect((&*address.host, address.port)).await?, BytesMut::new());
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match tls {
            Some(tls) => {
                frontend::ssl_request(&mut output);
                socket.write_all_buf(&mut output).await?;
                if socket.read_u8().await? != b'S' {
                    return Err(Fault::down("the server has no TLS; to do without, add ?sslmode=disable"));
                }
                let name = ServerName::try_from(address.host.clone()).map_err(Fault::down)?;
                Box::new(tls.connect(name, socket).await?)
            }
            None => Box::new(socket),
        };
        let usual = [
            ("user", &*address.user),
            ("database", &address.database),
            ("application_name", "seawall"),
            ("client_encoding", "UTF8"),
            ("DateStyle", "ISO"),
            ("TimeZone", "UTC"),
            ("bytea_output", "hex"),
        ];
        frontend::startup_message(usual.iter().chain(settings).copied(), &mut output)?;
        let mut connection = Self { stream, input: BytesMut::new(), unwanted: 0, output };
        connection.log_in(address).await?;
        connection.finish(|_, _| Ok(())).await?;
        Ok(connection)
    }

    async fn log_in(&mut self, address: &Address) -> Result<(), Fault> {
        let (password, mut scram) = (address.password.as_bytes(), None);
        loop {
            self.send().await?;
            let (tag, mut body) = self.receive().await?;
            if tag == b'E' {
                return Err(body.error());
            }
            match (body.u32()?, &mut scram) {
                (0, None) => return Ok(()),
                (3, None) if address.has_tls => frontend::password_message(password, &mut self.output)?,
                (5, None) => {
                    let hash = md5_hash(address.user.as_bytes(), password, body.u32()?.to_be_bytes());
                    frontend::password_message(hash.as_bytes(), &mut self.output)?;
                }
                (10, None) => {
                    let first =
                        scram.insert(ScramSha256::new(password, ChannelBinding::unsupported())).message();
                    frontend::sasl_initial_response(SCRAM_SHA_256, first, &mut self.output)?;
                }
                (11, Some(exchange)) => {
                    exchange.update(&body.0)?;
                    frontend::sasl_response(exchange.message(), &mut self.output)?;
                }
                (12, Some(exchange)) => {
                    exchange.finish(&body.0)?;
                    scram = None;
                }
                _ => return Err(Fault::down("the server must ask for SCRAM, MD5, or under TLS a password")),
            }
        }
    }

    pub async fn send(&mut self) -> io::Result<()> {
        self.stream.write_all_buf(&mut self.output).await?;
        self.stream.flush().await
    }

    /// It loses nothing if it is cancelled.
    pub async fn receive(&mut self) -> Result<(u8, Body), Fault> {
        loop {
            let skipped = self.unwanted.min(self.input.len());
            self.input.advance(skipped);
            self.unwanted -= skipped;
            if let Some(&[tag, a, b, c, d]) = self.input.first_chunk() {
                let len = (u32::from_be_bytes([a, b, c, d]) as usize).saturating_sub(4);
                let kept = len.min(MAX_MESSAGE_BYTES);
                if self.input.len() >= 5 + kept {
                    self.unwanted = len - kept;
                    return Ok((tag, Body(self.input.split_to(5 + kept).freeze().slice(5..))));
                }
            }
            self.input.reserve(READ_BYTES);
            if self.stream.read_buf(&mut self.input).await? == 0 {
                return Err(Fault::down("the server closed the connection"));
            }
        }
    }

    /// Sends what has been written, and reads until the server is ready again. Returns the first error.
    pub async fn finish(&mut self, mut hear: impl FnMut(u8, Body) -> Result<(), Fault>) -> Result<(), Fault> {
        self.send().await?;
        let mut outcome = Ok(());
        loop {
            let heard = match self.receive().await? {
                (b'Z', _) => return outcome,
                (b'E', body) => Err(body.error()),
                (tag, body) => hear(tag, body),
            };
            if heard.as_ref().is_err_and(|fault| fault.blame == Blame::Database) {
                return heard;
            }
            outcome = outcome.and(heard);
        }
    }

    /// Runs SQL of Seawall's own, and returns its rows with "" for NULL.
    pub async fn ask(&mut self, sql: &str) -> Result<Vec<Vec<String>>, Fault> {
        frontend::query(sql, &mut self.output)?;
        self.texts().await
    }

    pub async fn texts(&mut self) -> Result<Vec<Vec<String>>, Fault> {
        let mut rows = Vec::new();
        let text = |cell: Option<Vec<u8>>| String::from_utf8_lossy(&cell.unwrap_or_default()).into_owned();
        self.finish(|tag, body| {
            if tag == b'D' {
                rows.push(body.cells()?.into_iter().map(text).collect());
            }
            Ok(())
        })
        .await?;
        Ok(rows)
    }
}

impl Body {
    pub fn take(&mut self, len: usize) -> Result<Bytes, Fault> {
        (len <= self.0.len()).then(|| self.0.split_to(len)).ok_or_else(rows::too_large)
    }

    pub fn u8(&mut self) -> Result<u8, Fault> {
        Ok(self.take(1)?[0])
    }

    pub fn u16(&mut self) -> Result<u16, Fault> {
        Ok(self.take(2)?.get_u16())
    }

    pub fn u32(&mut self) -> Result<u32, Fault> {
        Ok(self.take(4)?.get_u32())
    }

    pub fn u64(&mut self) -> Result<u64, Fault> {
        Ok(self.take(8)?.get_u64())
    }

    pub fn text(&mut self) -> Result<String, Fault> {
        let len = self.0.iter().position(|&byte| byte == 0).unwrap_or(self.0.len());
        Ok(String::from_utf8_lossy(&self.take(len + 1)?[..len]).into())
    }

    pub fn cells(mut self) -> Result<Cells, Fault> {
        (0..self.u16()?)
            .map(|_| match self.u32()? {
                u32::MAX => Ok(None),
                len => Ok(Some(self.take(len as usize)?.into())),
            })
            .collect()
    }

    pub fn error(mut self) -> Fault {
        let (mut state, mut message, mut is_fatal) = (String::new(), String::new(), false);
        while let (Ok(field @ 1..), Ok(text)) = (self.u8(), self.text()) {
            match field {
                b'C' => state = text,
                b'M' => message = text,
                b'V' => is_fatal = text != "ERROR",
                _ => {}
            }
        }
        let blame = match state.get(..2).unwrap_or_default() {
            _ if is_fatal => Blame::Database,
            // A standby refuses writes, and a new connection may find the primary.
            _ if state == "25006" => Blame::Database,
            "08" | "53" | "57" | "58" => Blame::Database,
            "21" | "22" | "23" | "44" | "54" | "P0" => Blame::Row,
            _ => Blame::Statement,
        };
        Fault::new(blame, message)
    }
}
