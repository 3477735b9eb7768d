//! One client's connection: read what has arrived, execute it in batches, answer with one write.

mod access;
mod admin;
mod attend;
mod batch;
mod clients;
mod cluster;
mod config;
mod connection;
mod dispatch;
mod execute;
mod gathering;
mod held;
mod hot;
mod info;
mod modes;
mod pubsub;
mod pushes;
mod route;
mod run;
mod save;
mod script;
mod server;
mod slot_stats;
mod suspended;
mod timing;
mod tracking;
mod transaction;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

pub use access::announce_changes;
use batch::Batch;
use bytes::Buf;
use connection::Connection;
pub use gathering::Gathering;
use held::Released;
pub use info::describe;
pub use route::owns;
use seawall_wire::arrears::Clog;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Requests;
use seawall_wire::time::Mono;
use seawall_wire::unfinished::Unfinished;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::accept::NewClient;
use crate::worker::Worker;

/// How long a command, or a reply, is held while the node is unsure of its role.
const HOLD_LIMIT: Duration = Duration::from_secs(5);
/// How often a held connection looks again, for the conditions that time alone changes.
const HOLD_RECHECK: Duration = Duration::from_millis(25);
const BATCHES_PER_TURN: usize = 8;
const MAX_EARLY_INPUT_BYTES: usize = 1 << 30;

struct Client<P: Platform> {
    requests: Requests,
    batch: Batch,
    /// What has arrived in the middle of a batch, whose requests still lie in the other buffer.
    early_input: Vec<u8>,
    has_input_ended: bool,
    clog: Option<Clog>,
    unfinished: Unfinished,
    connection: Connection<P>,
}

/// What a connection that has stopped executing waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pause {
    Input,
    Output,
    /// Other connections get their turn.
    Turn,
    /// Its batch has joined a [`Gathering`].
    Gathering,
    /// The next command is held.
    Role,
    /// A blocking command waits, and looks again by this time.
    Blocked(Mono),
    /// It closes once its replies are out.
    End,
}

pub async fn serve<P: Platform>(worker: Rc<Worker<P>>, new: NewClient<P>) {
    let NewClient { stream, first_byte, card, seat: _seat } = new;
    let (id, waker) = (card.id, poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
    card.waker.get_or_init(|| waker);
    let Ok(mut stream) = worker.shared.platform.unpark(stream) else { return };
    worker.shared.platform.share_system_calls(&mut stream);
    let mut client = Client {
        requests: Requests::default(),
        batch: Batch::default(),
        early_input: Vec::new(),
        has_input_ended: false,
        clog: None,
        unfinished: Unfinished::default(),
        connection: Connection::new(worker, card),
    };
    client.requests.buffer().push(first_byte);
    if let Err(error) = client.converse(&mut stream).await {
        tracing::trace!(id, %error, "a client's connection ended");
    }
}

impl<P: Platform> Client<P> {
    async fn converse(&mut self, stream: &mut P::Stream) -> io::Result<()> {
        loop {
            let mut pause = self.work();
            let connection = &mut self.connection;
            if pause == Pause::Gathering
                && let Some(places) = self.batch.gathered.take()
            {
                connection.reply.out.return_buffer(&connection.worker.spare_output);
                connection.worker.gathering.load(places, &connection.worker.shared.store).await;
                continue;
            }
            if self.has_input_ended && matches!(pause, Pause::Input | Pause::Blocked(_)) {
                connection.abandon_suspended();
                (pause, connection.session.quitting) = (Pause::End, true);
            }
            if !connection.held.is_empty() && connection.release(self.has_input_ended) == Released::Never {
                connection.abandon_suspended();
                (pause, connection.session.quitting) = (Pause::End, true);
            }
            if pause == Pause::End && connection.held.is_empty() {
                return poll_fn(|cx| match self.poll_transfer(cx, stream, pause)? {
                    _ if self.connection.reply.out.is_empty() => Pin::new(&mut *stream).poll_flush(cx),
                    _ => Poll::Pending,
                })
                .await;
            }
            if pause == Pause::Turn {
                poll_fn(|cx| self.poll_transfer(cx, stream, pause)).await?;
                tokio::task::yield_now().await;
            } else if matches!(pause, Pause::Role | Pause::Blocked(_)) || !connection.held.is_empty() {
                // Boxed, so that the many connections that never wait stay small.
                Box::pin(self.wait(stream, pause)).await?;
            } else {
                poll_fn(|cx| self.poll_transfer(cx, stream, pause)).await?;
            }
        }
    }

    /// Transfers until there is something to execute, or what the connection waits for may have come.
    async fn wait(&mut self, stream: &mut P::Stream, pause: Pause) -> io::Result<()> {
        let (worker, held) = (self.connection.worker.clone(), &self.connection.held);
        let (now, is_held) = (worker.shared.platform.now(), pause == Pause::Role || !held.is_empty());
        let mut until = if is_held { held.next_deadline().min(now + HOLD_RECHECK) } else { Mono::NEVER };
        if let Pause::Blocked(deadline) = pause {
            until = until.min(deadline);
        }
        let woken = self.connection.woken();
        tokio::select! {
            biased;
            moved = poll_fn(|cx| self.poll_transfer(cx, stream, pause)) => return moved,
            () = woken => {}
            () = async { worker.view_changed().await }, if is_held => {}
            () = async { worker.shared.platform.sleep(until.since(now)).await }, if until != Mono::NEVER => {}
        }
        Ok(())
    }

    #[inline]
    fn work(&mut self) -> Pause {
        let connection = &mut self.connection;
        connection.reply.out.borrow_buffer(&connection.worker.spare_output);
        for _ in 0..BATCHES_PER_TURN {
            connection.renew_login();
            if connection.session.quitting {
                return Pause::End;
            }
            if let Some(pause) = connection.resume() {
                return pause;
            }
            if connection.is_backed_up() {
                return Pause::Output;
            }
            if self.batch.is_done() {
                if !self.early_input.is_empty() {
                    self.requests.buffer().append(&mut std::mem::take(&mut self.early_input));
                }
                let prepared =
                    self.batch.prepare(&mut self.requests, connection.session.database, &connection.worker);
                let checked = prepared.map_err(CommandError::from).and_then(|has_any| {
                    let unfinished = || if has_any { 0 } else { self.requests.waiting_bytes() };
                    connection
                        .session
                        .login
                        .check_buffers(|| unfinished() + connection.reply.out.len())
                        .map(|()| has_any)
                });
                match checked {
                    Ok(true) if self.batch.gathered.is_some() => return Pause::Gathering,
                    Ok(true) => {}
                    Ok(false) => {
                        connection.held_since = None;
                        return Pause::Input;
                    }
                    Err(error) => {
                        connection.reply.error(&error);
                        connection.session.quitting = true;
                    }
                }
            }
            if let Some(pause) = connection.execute(&mut self.batch, &self.requests) {
                return pause;
            }
        }
        Pause::Turn
    }

    /// Sends what may be sent and reads what may be read. Ready when there is something to execute.
    #[inline]
    fn poll_transfer<S: AsyncRead + AsyncWrite + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
        pause: Pause,
    ) -> Poll<io::Result<()>> {
        let (out, held) = (&mut self.connection.reply.out, &mut self.connection.held);
        let mut may_read = true;
        while let sendable @ 1.. = held.sendable(out) {
            let sent = match out.chunk().get(..sendable) {
                Some(whole) => {
                    Pin::new(&mut *stream).poll_write(cx, whole)?.map(|sent| (out.advance(sent), sent).1)
                }
                None => pin!(stream.write_buf(&mut out.take(sendable))).poll(cx)?,
            };
            match sent {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Poll::Ready(sent) => {
                    held.on_sent(sent);
                    self.clog = None;
                }
                Poll::Pending => {
                    let (shared, input) = (&self.connection.worker.shared, self.requests.waiting_bytes());
                    let bytes = out.held_bytes() + input + self.early_input.len();
                    may_read = Clog::poll(&mut self.clog, (&shared.arrears, &shared.platform), bytes, cx)?;
                    break;
                }
            }
        }
        out.return_buffer(&self.connection.worker.spare_output);
        // What it writes is sent at the next poll, after the input has had its turn.
        if self.connection.deliver() {
            if self.connection.session.quitting {
                return Poll::Ready(Ok(()));
            }
            cx.waker().wake_by_ref();
        }
        if pause != Pause::End && self.is_refused_room(cx, pause)? {
            return Poll::Ready(Ok(()));
        }
        let read = match pause {
            Pause::Turn => return Poll::Ready(Ok(())),
            Pause::Output if !self.connection.is_backed_up() => return Poll::Ready(Ok(())),
            Pause::Role | Pause::End => return Poll::Pending,
            _ if self.has_input_ended || !may_read || self.requests.is_full() => return Poll::Pending,
            _ if self.batch.is_done() && self.early_input.is_empty() => {
                let spare = &self.connection.worker.spare_input;
                self.requests.borrow_buffer(spare);
                let read = pin!(stream.read_buf(self.requests.buffer())).poll(cx);
                if read.is_pending() {
                    self.requests.return_buffer(spare);
                }
                read
            }
            _ if self.early_input.len() < MAX_EARLY_INPUT_BYTES => {
                pin!(stream.read_buf(&mut self.early_input)).poll(cx)
            }
            _ => return Poll::Pending,
        };
        read.map_ok(|read| self.has_input_ended = read == 0)
    }

    /// Counts its unfinished requests, unless its clog does. A router has counted its own clients'.
    #[inline]
    fn is_refused_room(&mut self, cx: &mut Context<'_>, pause: Pause) -> io::Result<bool> {
        let (connection, input) =
            (&mut self.connection, self.requests.waiting_bytes() + self.early_input.len());
        let bytes = connection.transaction.queued_bytes() + if self.clog.is_some() { 0 } else { input };
        let (shared, bytes) =
            (&connection.worker.shared, if connection.session.login.is_peer() { 0 } else { bytes });
        let Err(error) = self.unfinished.poll((&shared.arrears, &shared.platform), bytes, cx) else {
            return Ok(false);
        };
        // It would be taken for the reply to an earlier request.
        if pause != Pause::Input {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        connection.reply.error(&error);
        (self.requests, connection.session.quitting) = (Requests::default(), true);
        Ok(true)
    }
}
