//! Carries Raft's calls to the other sentinels.
//!
//! openraft's tasks only queue their calls. The sentinel's own task owns the links and makes them,
//! each call on a link of its own, so that a heartbeat never waits behind an append.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::{AsyncRuntime, RaftNetworkFactory, RaftNetworkV2};
use seawall_wire::io::Platform;
use seawall_wire::peer::Link;
use seawall_wire::time::Mono;
use tokio::sync::{mpsc, oneshot};

use super::rpc::{Call, IDLE_LIMIT, Reply, Request};
use super::state::{Content, Snapshot, State};
use super::{Seat, SentinelId, Types, Vote};
use crate::sentinel::Core;

const MAX_CALLS: usize = 256;
const MAX_IDLE_LINKS_PER_PEER: usize = 3;

pub struct Outgoing<R: AsyncRuntime> {
    to: SentinelId,
    request: Request<R>,
    reply: oneshot::Sender<io::Result<Reply<R>>>,
}

pub struct Network<R: AsyncRuntime>(mpsc::Sender<Outgoing<R>>);

impl<R: AsyncRuntime> Network<R> {
    /// The calls come out of the receiver, for [`Core::carry_calls`].
    pub fn new() -> (Self, mpsc::Receiver<Outgoing<R>>) {
        let (calls, queue) = mpsc::channel(MAX_CALLS);
        (Self(calls), queue)
    }
}

impl<R: AsyncRuntime> RaftNetworkFactory<Types<R>> for Network<R> {
    type Network = Peer<R>;

    async fn new_client(&mut self, id: SentinelId, _: &Seat) -> Peer<R> {
        Peer { id, calls: self.0.clone() }
    }
}

pub struct Peer<R: AsyncRuntime> {
    id: SentinelId,
    calls: mpsc::Sender<Outgoing<R>>,
}

type Outcome<T, R> = Result<T, RPCError<Types<R>>>;

impl<R: AsyncRuntime> Peer<R> {
    async fn call(&self, request: Request<R>) -> Result<Reply<R>, Unreachable<Types<R>>> {
        let (reply, outcome) = oneshot::channel();
        self.calls.try_send(Outgoing { to: self.id, request, reply }).map_err(Unreachable::from_string)?;
        outcome.await.map_err(Unreachable::from_string)?.map_err(Unreachable::from_string)
    }

    async fn ask_for_vote(&self, request: Request<R>) -> Outcome<VoteResponse<Types<R>>, R> {
        match self.call(request).await? {
            Reply::Vote(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }
}

fn mismatch<R: AsyncRuntime>() -> Unreachable<Types<R>> {
    Unreachable::from_string("the reply is not of the request's kind")
}

impl<R: AsyncRuntime> RaftNetworkV2<Types<R>> for Peer<R> {
    type SnapshotData = Content;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types<R>>,
        _: RPCOption,
    ) -> Outcome<AppendResult<Types<R>>, R> {
        match self.call(Request::Append(request)).await? {
            Reply::Appended(through) => Ok(Ok(through)),
            Reply::Conflict(log_id) => Ok(Err(AppendError::Conflict { log_id, hint: None })),
            Reply::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote))),
            _ => Err(mismatch().into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types<R>>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types<R>>, R> {
        self.ask_for_vote(Request::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types<R>>,
        _: RPCOption,
    ) -> Outcome<VoteResponse<Types<R>>, R> {
        self.ask_for_vote(Request::PreVote(request)).await
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot<R>,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types<R>>, StreamingError<Types<R>>> {
        let state = State { meta: snapshot.meta, content: snapshot.snapshot };
        match self.call(Request::Snapshot(vote, state)).await? {
            Reply::Snapshot(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types<R>>,
        _: RPCOption,
    ) -> Outcome<TransferLeaderResponse<Types<R>>, R> {
        match self.call(Request::Transfer(request)).await? {
            Reply::Transfer(response) => Ok(response),
            _ => Err(mismatch().into()),
        }
    }
}

/// The idle links to each sentinel, with the time of their last use.
type Pool<S> = RefCell<BTreeMap<SentinelId, Vec<(Mono, Link<S>)>>>;

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn carry_calls(&self, mut queue: mpsc::Receiver<Outgoing<R>>) -> ! {
        let pool = Pool::default();
        let mut calls = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(()) = calls.next() => {}
                Some(call) = queue.recv(), if calls.len() < MAX_CALLS => calls.push(self.carry(&pool, call)),
                else => std::future::pending().await,
            }
        }
    }

    async fn carry(&self, pool: &Pool<P::Stream>, Outgoing { to, request, reply }: Outgoing<R>) {
        let limit = request.limit();
        let call = Call::Raft { cluster: self.cluster(), to, request };
        let outcome = self.platform.timeout(limit, self.exchange(pool, to, &call)).await;
        let outcome = outcome.unwrap_or_else(|late| Err(late.into()));
        if outcome.is_err() {
            pool.borrow_mut().remove(&to);
        }
        let _ = reply.send(outcome);
    }

    async fn exchange(&self, pool: &Pool<P::Stream>, to: SentinelId, call: &Call<R>) -> io::Result<Reply<R>> {
        let mut idle = pool.borrow_mut().get_mut(&to).and_then(Vec::pop);
        idle.take_if(|(used_at, _)| self.platform.now() > *used_at + IDLE_LIMIT / 2);
        loop {
            let reused = idle.is_some();
            let mut link = match idle.take() {
                Some((_, link)) => link,
                None => {
                    let address = self.roster.address_of(to).ok_or(io::ErrorKind::NotFound)?;
                    self.dial_sentinel(&address).await?
                }
            };
            let answer = async {
                link.send(call).await?;
                link.receive::<Result<Reply<R>, String>>().await
            };
            match answer.await {
                Ok(answer) => {
                    let mut pool = pool.borrow_mut();
                    let links = pool.entry(to).or_default();
                    if links.len() < MAX_IDLE_LINKS_PER_PEER {
                        links.push((self.platform.now(), link));
                    }
                    return answer.map_err(io::Error::other);
                }
                // The peer may have restarted since, which must not cost a round of an election.
                Err(_) if reused => {}
                Err(error) => return Err(error),
            }
        }
    }
}
