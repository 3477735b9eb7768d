//! One client's connection: read what has arrived, execute it in batches, answer with one write.

mod batch;
mod cluster;
mod execute;
mod held;
mod info;
mod route;
mod server;

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use batch::Batch;
use bytes::Buf;
use held::{Held, Released};
use seawall_wire::answers::Session;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Reply, Requests};
use seawall_wire::time::Mono;
use seawall_wire::topology::Epoch;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::accept::NewClient;
use crate::worker::Worker;

/// How long a command, or a reply, is held while the node is unsure of its role.
const HOLD_LIMIT: Duration = Duration::from_secs(5);
/// How often a held connection looks again, for the conditions that time alone changes.
const HOLD_RECHECK: Duration = Duration::from_millis(25);
/// With this much unsent, a connection executes nothing more. It still reads, because a client may
/// write a whole pipeline before it reads a reply.
const OUTPUT_PAUSE_BYTES: usize = 1 << 20;
const MAX_HOLDS: usize = 1024;
const BATCHES_PER_TURN: usize = 8;

struct Client<P: Platform> {
    worker: Rc<Worker<P>>,
    session: Session,
    requests: Requests,
    batch: Batch,
    reply: Reply,
    held: Held,
    /// Since when commands have been held, rather than executed.
    held_since: Option<Mono>,
    /// The epoch of its first write since its last `WAIT`.
    wrote_in: Option<Epoch>,
}

/// What a connection that has stopped executing waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pause {
    Input,
    Output,
    /// Other connections get their turn.
    Turn,
    /// The next command is held.
    Role,
    /// It closes once its replies are out.
    End,
}

pub async fn serve<P: Platform>(worker: Rc<Worker<P>>, new: NewClient<P>) {
    let NewClient { stream, first_byte, id, seat: _seat } = new;
    let Ok(mut stream) = worker.shared.platform.unpark(stream) else { return };
    let mut client = Client {
        worker,
        session: Session::new(id),
        requests: Requests::default(),
        batch: Batch::default(),
        reply: Reply::default(),
        held: Held::default(),
        held_since: None,
        wrote_in: None,
    };
    client.requests.buffer().push(first_byte);
    if let Err(error) = client.converse(&mut stream).await {
        tracing::trace!(id, %error, "a client's connection ended");
    }
}

impl<P: Platform> Client<P> {
    async fn converse(&mut self, stream: &mut P::Stream) -> io::Result<()> {
        let worker = self.worker.clone();
        let mut has_input_ended = false;
        loop {
            let mut pause = self.work();
            if has_input_ended && pause == Pause::Input {
                pause = Pause::End;
            }
            if !self.held.is_empty() && self.release(has_input_ended) == Released::Never {
                (pause, self.session.quitting) = (Pause::End, true);
            }
            if pause == Pause::End && self.held.is_empty() {
                return stream.write_all_buf(&mut self.reply.out).await;
            }
            let is_waiting = pause == Pause::Role || !self.held.is_empty();
            let nap = self.held.next_deadline();
            let transfer = poll_fn(|cx| self.poll_transfer(cx, stream, pause, &mut has_input_ended));
            if pause == Pause::Turn {
                transfer.await?;
                tokio::task::yield_now().await;
            } else if is_waiting {
                let platform = &worker.shared.platform;
                let nap = nap.since(platform.now()).min(HOLD_RECHECK);
                // Boxed, so that the many connections that never wait stay small.
                let waiting = async {
                    tokio::select! { biased; moved = transfer => moved, () = worker.view_changed() => Ok(()) }
                };
                Box::pin(platform.timeout(nap, waiting)).await.unwrap_or(Ok(()))?;
            } else {
                transfer.await?;
            }
        }
    }

    #[inline]
    fn work(&mut self) -> Pause {
        for _ in 0..BATCHES_PER_TURN {
            if self.session.quitting {
                return Pause::End;
            }
            if self.batch.is_done() {
                if self.is_backed_up() {
                    return Pause::Output;
                }
                match self.batch.prepare(&mut self.requests, &self.worker) {
                    Ok(true) => {}
                    Ok(false) => {
                        self.held_since = None;
                        return Pause::Input;
                    }
                    Err(error) => {
                        self.reply.error(&error.into());
                        self.session.quitting = true;
                    }
                }
            }
            if !self.execute() {
                return Pause::Role;
            }
        }
        Pause::Turn
    }

    #[inline]
    fn is_backed_up(&self) -> bool {
        self.reply.out.len() > OUTPUT_PAUSE_BYTES || self.held.len() > MAX_HOLDS
    }

    fn release(&mut self, has_input_ended: bool) -> Released {
        let (now, view) = (self.worker.shared.platform.now(), self.worker.view());
        if has_input_ended {
            self.held.cut_waits_short(now + HOLD_LIMIT);
        }
        self.held.release(&view.gate, now, &mut self.reply.out)
    }

    /// Sends what may be sent and reads what may be read. Ready when there is something to execute.
    #[inline]
    fn poll_transfer<S: AsyncRead + AsyncWrite + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
        pause: Pause,
        has_input_ended: &mut bool,
    ) -> Poll<io::Result<()>> {
        let out = &mut self.reply.out;
        while let sendable @ 1.. = self.held.sendable(out) {
            let sent = match out.chunk().get(..sendable) {
                Some(whole) => {
                    Pin::new(&mut *stream).poll_write(cx, whole)?.map(|sent| (out.advance(sent), sent).1)
                }
                None => pin!(stream.write_buf(&mut out.take(sendable))).poll(cx)?,
            };
            match sent {
                Poll::Ready(0) => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                Poll::Ready(sent) => self.held.on_sent(sent),
                Poll::Pending => break,
            }
        }
        match pause {
            Pause::Turn => Poll::Ready(Ok(())),
            Pause::Output if !self.is_backed_up() => Poll::Ready(Ok(())),
            Pause::Input | Pause::Output if !*has_input_ended && !self.requests.is_full() => {
                pin!(stream.read_buf(self.requests.buffer()))
                    .poll(cx)
                    .map_ok(|read| *has_input_ended = read == 0)
            }
            _ => Poll::Pending,
        }
    }
}
