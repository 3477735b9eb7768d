//! What one sentinel asks of another, and how it is answered.

use std::io;
use std::time::Duration;

use openraft::AsyncRuntime;
use openraft::raft::{
    AppendEntriesRequest, AppendError, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use seawall_wire::io::Platform;
use seawall_wire::peer::Link;
use seawall_wire::topology::ClusterId;
use serde::{Deserialize, Serialize};

use super::state::State;
use super::{LogId, SentinelId, Types, Vote};
use crate::sentinel::Core;

/// The answering side closes a link that has been idle for this long.
pub const IDLE_LIMIT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Call<R: AsyncRuntime> {
    /// Answered with a [`crate::group::Card`].
    Introduce,
    /// Answered with a `Result<Reply, String>`. Every call names its addressee, because the process
    /// at an address may be replaced, and may join a cluster while the link is open.
    Raft { cluster: Option<ClusterId>, to: SentinelId, request: Request<R> },
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Request<R: AsyncRuntime> {
    Append(AppendEntriesRequest<Types<R>>),
    PreVote(VoteRequest<Types<R>>),
    Vote(VoteRequest<Types<R>>),
    Snapshot(Vote, State),
    Transfer(TransferLeaderRequest<Types<R>>),
}

impl<R: AsyncRuntime> Request<R> {
    /// How long the caller waits. Entries have to reach the other side's disk, and heartbeats do not.
    pub fn limit(&self) -> Duration {
        match self {
            Self::Snapshot(..) => Duration::from_secs(3),
            Self::Append(append) if !append.entries.is_empty() => Duration::from_secs(1),
            _ => Duration::from_millis(500),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub enum Reply<R: AsyncRuntime> {
    Appended(Option<LogId>),
    Conflict(LogId),
    HigherVote(Vote),
    Vote(VoteResponse<Types<R>>),
    Snapshot(SnapshotResponse<Types<R>>),
    Transfer(TransferLeaderResponse<Types<R>>),
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn serve_sentinel(&self, link: &mut Link<P::Stream>) -> io::Result<()> {
        loop {
            let exchange = async {
                match link.receive::<Call<R>>().await? {
                    Call::Introduce => link.send(&self.card()).await,
                    Call::Raft { cluster, to, request } => {
                        link.send(&self.answer_raft(cluster, to, request).await).await
                    }
                }
            };
            self.platform.timeout(IDLE_LIMIT, exchange).await??;
        }
    }

    async fn answer_raft(
        &self,
        cluster: Option<ClusterId>,
        to: SentinelId,
        request: Request<R>,
    ) -> Result<Reply<R>, String> {
        self.check_cluster(cluster)?;
        if to != self.identity.id {
            return Err("another sentinel is at this address now".into());
        }
        let raft = &self.raft;
        Ok(match request {
            Request::Append(append) => match raft.append_entries(append).await.map_err(text)? {
                Ok(through) => Reply::Appended(through),
                Err(AppendError::Conflict { log_id, .. }) => Reply::Conflict(log_id),
                Err(AppendError::HigherVote(vote)) => Reply::HigherVote(vote),
            },
            Request::PreVote(vote) => Reply::Vote(raft.pre_vote(vote).await.map_err(text)?),
            Request::Vote(vote) => Reply::Vote(raft.vote(vote).await.map_err(text)?),
            Request::Snapshot(vote, state) => Reply::Snapshot(
                raft.install_full_snapshot(vote, state.into_snapshot::<R>()).await.map_err(text)?,
            ),
            Request::Transfer(order) => {
                Reply::Transfer(raft.handle_transfer_leader(order).await.map_err(text)?)
            }
        })
    }
}

fn text(error: impl ToString) -> String {
    error.to_string()
}
