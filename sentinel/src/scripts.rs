//! The sentinel's side of a node's inquiry about scripts.

use std::io;

use openraft::AsyncRuntime;
use seawall_wire::io::Platform;
use seawall_wire::peer::Link;
use seawall_wire::topology::scripts::{EXCHANGE_LIMIT, Inquiry, Update};

use crate::raft::Command;
use crate::sentinel::Core;

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn serve_scripts(&self, link: &mut Link<P::Stream>) -> io::Result<()> {
        let exchange = async {
            let update = self.answer_inquiry(link.receive().await?).await;
            link.send(&update).await
        };
        self.platform.timeout(EXCHANGE_LIMIT, exchange).await?
    }

    /// Any sentinel tells what it has, and only the leader takes edits.
    async fn answer_inquiry(&self, Inquiry { from, known_version, edits }: Inquiry) -> Option<Update> {
        if !edits.is_empty() && !self.raft.client_write(Command::Scripts(from, edits)).await.ok()?.data {
            return None;
        }
        Some(self.applied.scripts.borrow().update_for(from, known_version))
    }
}
