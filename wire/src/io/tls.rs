//! A TLS connection that is used as a plain socket is.
//!
//! The roles never flush, and take what a write has accepted as sent. So whatever the socket cannot
//! take at once is left to a task of its own, as the kernel would see to it.

use std::future::poll_fn;
use std::io::{self, BufRead, IoSlice, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::Connection;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::TcpStream;

/// How long the last bytes of a closed connection wait for a peer that does not read.
const LINGER: Duration = Duration::from_secs(10);

/// Names the cause if these, the first bytes of an answer, are what a TLS port says to plain text.
pub fn check_not_alert(bytes: &[u8]) -> io::Result<()> {
    match bytes {
        [0x15, 3, 1..=3, 0, ..] => {
            Err(io::Error::new(io::ErrorKind::InvalidData, "it speaks TLS; give --tls-ca"))
        }
        _ => Ok(()),
    }
}

/// It shakes hands at its first read or write.
pub struct TlsStream(Arc<Mutex<State>>);

struct State {
    socket: TcpStream,
    session: Connection,
    has_flusher: bool,
    /// Who waits for the flusher.
    writer: Option<Waker>,
}

impl TlsStream {
    pub(super) fn new(socket: TcpStream, session: Connection) -> Self {
        Self(Arc::new(Mutex::new(State { socket, session, has_flusher: false, writer: None })))
    }

    /// Fails if the peer has left bytes unread.
    pub(super) fn into_parts(self) -> io::Result<(TcpStream, Connection)> {
        let state = Arc::into_inner(self.0).ok_or(io::ErrorKind::WouldBlock)?.into_inner();
        Ok((state.socket, state.session))
    }

    pub(super) fn poll_read(&self, cx: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (state, before) = (&mut *self.0.lock(), into.filled().len());
        while into.remaining() > 0 {
            let mut reader = state.session.reader();
            match reader.fill_buf() {
                Ok(bytes @ [_, ..]) => {
                    let len = bytes.len().min(into.remaining());
                    into.put_slice(&bytes[..len]);
                    reader.consume(len);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock && into.filled().len() == before => {
                    ready!(self.poll_receive(state, cx))?;
                }
                // Many clients close without notice. Requests and messages show by themselves if they are cut.
                _ => break,
            }
        }
        Poll::Ready(Ok(()))
    }

    pub(super) fn poll_write(&self, cx: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        let state = &mut *self.0.lock();
        while state.session.is_handshaking() {
            self.send(state)?;
            if ready!(self.poll_receive(state, cx))? == 0 {
                return Poll::Ready(Err(io::Error::new(
                    io::ErrorKind::UnexpectedEof,
                    "it closed during the TLS handshake",
                )));
            }
        }
        ready!(self.poll_sent(state, cx))?;
        let accepted = state.session.writer().write_vectored(slices)?;
        Poll::Ready(self.send(state).map(|()| accepted))
    }

    pub(super) fn poll_flush(&self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_sent(&mut self.0.lock(), cx)
    }

    fn poll_sent(&self, state: &mut State, cx: &Context<'_>) -> Poll<io::Result<()>> {
        self.send(state)?;
        if state.session.wants_write() {
            state.writer = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(Ok(()))
    }

    /// Tells the peer that nothing more will come.
    pub(super) fn end(&self) {
        let state = &mut *self.0.lock();
        state.session.send_close_notify();
        let _ = state.flush();
    }

    fn poll_receive(&self, state: &mut State, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        if state.session.is_handshaking() {
            self.send(state)?;
        }
        let len = match state.session.read_tls(&mut Polled(&mut state.socket, cx)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Poll::Pending,
            len => len?,
        };
        let processed = state.session.process_new_packets();
        // After an error, this is the alert that tells the peer why.
        let sent = self.send(state);
        processed.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, format!("TLS: {error}")))?;
        Poll::Ready(sent.map(|()| len))
    }

    fn send(&self, state: &mut State) -> io::Result<()> {
        if !state.flush()? && !std::mem::replace(&mut state.has_flusher, true) {
            tokio::spawn(keep_flushing(self.0.clone()));
        }
        Ok(())
    }
}

/// It alone polls the socket for room, since a socket wakes only its latest poller.
async fn keep_flushing(shared: Arc<Mutex<State>>) {
    let poll = |cx: &mut Context<'_>| {
        let state = &mut *shared.lock();
        while let Ok(false) = state.flush() {
            if ready!(state.socket.poll_write_ready(cx)).is_err() {
                break;
            }
        }
        state.has_flusher = false;
        state.writer.take().into_iter().for_each(Waker::wake);
        Poll::Ready(())
    };
    while tokio::time::timeout(LINGER, poll_fn(poll)).await.is_err() && Arc::strong_count(&shared) > 1 {}
}

impl State {
    /// Returns whether the socket has taken everything.
    fn flush(&mut self) -> io::Result<bool> {
        while self.session.wants_write() {
            match self.session.write_tls(&mut Eager(&self.socket)) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                written => written?,
            };
        }
        Ok(true)
    }
}

struct Polled<'a, 'c>(&'a mut TcpStream, &'a mut Context<'c>);

impl Read for Polled<'_, '_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let mut into = ReadBuf::new(into);
        match Pin::new(&mut *self.0).poll_read(self.1, &mut into) {
            Poll::Ready(outcome) => outcome.map(|()| into.filled().len()),
            Poll::Pending => Err(io::ErrorKind::WouldBlock.into()),
        }
    }
}

struct Eager<'a>(&'a TcpStream);

impl Write for Eager<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_write(bytes)
    }

    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.try_write_vectored(slices)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
