//! The command line's RESP connections, to Seawall and to Redis. All are made by [`dial`].

use core::fmt::NumBuffer;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, bail};
use seawall_wire::address::Address;
use seawall_wire::io::{Os, check_not_alert};
use seawall_wire::resp::parse_int;
use seawall_wire::secret::PeerLogin;
use seawall_wire::vitals::legible;

/// For a connection to be made, and for a short answer.
pub const PATIENCE: Duration = Duration::from_secs(5);
pub const BUFFER_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_DEPTH: usize = 8;

static CREDENTIALS: OnceLock<Option<[String; 2]>> = OnceLock::new();

/// The user and the password for every connection to a Seawall.
pub fn use_credentials(credentials: Option<[String; 2]>) {
    CREDENTIALS.get_or_init(|| credentials);
}

pub trait Duplex: Read + Write + Send {}

impl<S: Read + Write + Send> Duplex for S {}

pub type Stream = Box<dyn Duplex>;

/// A read or write fails once it has waited for `patience`.
pub fn dial(address: &Address, patience: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::NotFound.into());
    for socket in (address.host.as_str(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&socket, PATIENCE));
    }
    let stream = outcome?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(patience))?;
    stream.set_write_timeout(Some(patience))?;
    Ok(stream)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Ok,
    Null,
    Int(i64),
    Text(Vec<u8>),
    Error(String),
    List(Vec<Value>),
}

impl Value {
    pub fn checked(self) -> anyhow::Result<Self> {
        match self {
            Self::Error(text) if text.starts_with("NOAUTH") => {
                bail!("it needs credentials; give --password-file or --cluster-secret-file")
            }
            Self::Error(text) => bail!("it answered {text}"),
            value => Ok(value),
        }
    }

    /// Its strings and numbers, however they are nested.
    pub fn leaves(self) -> Vec<Vec<u8>> {
        match self {
            Self::Text(text) => vec![text],
            Self::Int(number) => vec![number.to_string().into()],
            Self::List(values) => values.into_iter().flat_map(Self::leaves).collect(),
            Self::Ok | Self::Null | Self::Error(_) => Vec::new(),
        }
    }
}

#[inline]
pub fn encode(words: &[&[u8]], out: &mut Vec<u8>) {
    let head = |kind: u8, len: usize, out: &mut Vec<u8>| {
        out.push(kind);
        out.extend_from_slice(len.format_into(&mut NumBuffer::new()).as_bytes());
        out.extend_from_slice(b"\r\n");
    };
    head(b'*', words.len(), out);
    for word in words {
        head(b'$', word.len(), out);
        out.extend_from_slice(word);
        out.extend_from_slice(b"\r\n");
    }
}

pub struct Connection<S = Stream> {
    pub input: BufReader<S>,
    /// The bytes of all the lines and strings that have been read.
    pub received: u64,
}

impl Connection {
    /// Connects to a Seawall, with TLS if the process has certificates, and logs in.
    pub fn open(address: &Address, patience: Duration) -> anyhow::Result<Self> {
        let mut stream = Self::to_anyone(address, patience)?.input.into_inner();
        if let Some(certificates) = Os::certificates() {
            stream = Box::new(rustls::StreamOwned::new(certificates.dial(&address.host)?, stream));
        }
        let mut connection = Self::over(stream);
        connection.log_in().with_context(|| format!("cannot log in to {address}"))?;
        Ok(connection)
    }

    /// Without TLS or credentials.
    pub fn to_anyone(address: &Address, patience: Duration) -> anyhow::Result<Self> {
        Ok(Self::over(Box::new(
            dial(address, patience).with_context(|| format!("cannot connect to {address}"))?,
        )))
    }

    fn log_in(&mut self) -> anyhow::Result<()> {
        let mut exchange = |words: Vec<String>| {
            let words: Vec<_> = words.iter().map(String::as_bytes).collect();
            anyhow::Ok(self.call(&words)?.checked()?.leaves().concat())
        };
        if let Some(Some([user, password])) = CREDENTIALS.get().cloned() {
            exchange(vec!["AUTH".into(), user, password])?;
        } else if let Some((mut login, first)) = PeerLogin::start(&Os, None) {
            let second = login.prove(&exchange(first)?)?;
            login.finish(&exchange(second)?)?;
        }
        Ok(())
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn over(stream: S) -> Self {
        Self { input: BufReader::with_capacity(BUFFER_BYTES, stream), received: 0 }
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let stream = self.input.get_mut();
        stream.write_all(bytes).and_then(|()| stream.flush()).map_err(explained)
    }

    pub fn send(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let mut bytes = Vec::new();
        encode(words, &mut bytes);
        self.write(&bytes)
    }

    pub fn call(&mut self, words: &[&[u8]]) -> io::Result<Value> {
        self.send(words).and_then(|()| self.read())
    }

    /// One field of `INFO`.
    pub fn info(&mut self, section: &str, field: &str) -> anyhow::Result<Option<String>> {
        let text = self.call(&[b"INFO", section.as_bytes()])?.checked()?.leaves().concat();
        let value = |line: &str| Some(line.strip_prefix(field)?.strip_prefix(':')?.to_owned());
        Ok(String::from_utf8_lossy(&text).lines().find_map(value))
    }

    #[inline]
    pub fn read(&mut self) -> io::Result<Value> {
        if self.input.buffer().starts_with(b"+OK\r\n") {
            self.input.consume(5);
            self.received += 5;
            return Ok(Value::Ok);
        }
        self.nested(MAX_DEPTH)
    }

    /// The next line that is not empty, without its end.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.is_empty() {
            let len =
                (&mut self.input).take(MAX_LINE_BYTES).read_until(b'\n', &mut line).map_err(explained)?;
            self.received += len as u64;
            if line.pop() != Some(b'\n') {
                check_not_alert(&line)?;
                return Err(if len as u64 == MAX_LINE_BYTES { not_resp() } else { closed() });
            }
            line.pop_if(|byte| *byte == b'\r');
        }
        Ok(line)
    }

    fn nested(&mut self, depth: usize) -> io::Result<Value> {
        let line = self.line()?;
        Ok(match (line[0], parse_int(&line[1..])) {
            _ if line == b"+OK" => Value::Ok,
            (b'+', _) => Value::Text(line[1..].to_vec()),
            (b'-', _) => Value::Error(String::from_utf8_lossy(&line[1..]).replace(char::is_control, "?")),
            (b':', Some(number)) => Value::Int(number),
            (b'$' | b'*', Some(-1)) => Value::Null,
            (b'$', Some(len @ 0..)) => {
                let (len, mut text) =
                    (len as u64, Vec::with_capacity((len as usize).min(4 * BUFFER_BYTES) + 2));
                if (&mut self.input).take(len + 2).read_to_end(&mut text).map_err(explained)? as u64
                    != len + 2
                {
                    return Err(closed());
                }
                self.received += len + 2;
                text.truncate(len as usize);
                Value::Text(text)
            }
            (b'*', Some(len @ 0..)) if depth > 0 => {
                Value::List((0..len).map(|_| self.nested(depth - 1)).collect::<Result<_, _>>()?)
            }
            _ => return Err(not_resp()),
        })
    }
}

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "it closed the connection")
}

fn not_resp() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it does not speak Redis's protocol")
}

fn explained(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => io::Error::new(io::ErrorKind::TimedOut, "it does not answer"),
        _ => error,
    }
}

/// The strings and numbers in the reply to one command, whose words are separated by spaces.
pub fn ask(node: &Address, command: &str) -> anyhow::Result<Vec<Vec<u8>>> {
    let words: Vec<_> = command.split(' ').map(str::as_bytes).collect();
    Ok(Connection::open(node, PATIENCE)?.call(&words)?.checked()?.leaves())
}

/// A key as it is shown to people.
pub fn quoted(key: &[u8]) -> String {
    format!("\"{}\"", legible(key))
}
