//! The messages thread: carries published messages between nodes, apart from the control traffic.
//!
//! A node dials another when it has a message for it, and sends one numbered batch at a time. A batch
//! that is not acknowledged is sent once more on a new link, and then dropped. The receiver takes only
//! rising numbers, so a message arrives at most once, and never ahead of its publisher's earlier ones.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use seawall_wire::address::Name;
use seawall_wire::io::Platform;
use seawall_wire::output::Output;
use seawall_wire::peer::{Hello, Link, Purpose};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedReceiver;

use super::Message;
use crate::accept::ParkedLink;
use crate::shared::Shared;

/// The sender closes a link that it has not used for this long.
const IDLE_LIMIT: Duration = Duration::from_secs(30);
/// How long a batch may take: two failover timeouts, and the time that it would need at 1 MB a second.
const PATIENCE: u32 = 2;
const PATIENCE_PER_BYTE: Duration = Duration::from_micros(1);

/// The channels and payloads follow it as they are. The receiver answers with the number.
#[derive(Serialize, Deserialize)]
struct BatchHead {
    from: Name,
    boot: u64,
    number: u64,
    /// Whether each message is sharded, and the lengths of its channel and its payload.
    messages: Vec<(bool, u32, u32)>,
}

struct Relay<P: Platform> {
    shared: Arc<Shared<P>>,
    last_number: Cell<u64>,
    /// The boot and number of each node's latest batch.
    received: RefCell<BTreeMap<Name, (u64, u64)>>,
}

pub async fn run<P: Platform>(shared: Arc<Shared<P>>, mut new_links: UnboundedReceiver<ParkedLink<P>>) {
    let relay =
        Rc::new(Relay { shared: shared.clone(), last_number: 0.into(), received: RefCell::default() });
    let (platform, mut maps) = (&shared.platform, shared.new_map.subscribe());
    loop {
        tokio::select! {
            biased;
            _ = maps.changed() => {
                let view = shared.view.borrow().clone();
                shared.audience.channels.warn_of_new_map(|channel| view.has_lost(channel));
            }
            () = shared.outbox.opened.notified() => {
                for (name, filled) in shared.outbox.claim() {
                    platform.spawn(relay.clone().keep_sending(name, filled));
                }
            }
            Some(link) = new_links.recv() => {
                let relay = relay.clone();
                platform.spawn(async move {
                    let Err(error) = relay.keep_receiving(link).await;
                    tracing::debug!(%error, "a link for messages ended");
                });
            }
        }
    }
}

impl<P: Platform> Relay<P> {
    async fn keep_sending(self: Rc<Self>, to: Name, filled: Arc<Notify>) {
        let Shared { platform, outbox, identity, .. } = &*self.shared;
        let mut link = None;
        loop {
            let batch = outbox.take_batch(&to);
            if batch.is_empty() {
                if platform.timeout(IDLE_LIMIT, filled.notified()).await.is_err() && outbox.close(&to) {
                    return;
                }
                continue;
            }
            self.last_number.update(|number| number + 1);
            let head = BatchHead {
                from: identity.name.clone(),
                boot: identity.boot,
                number: self.last_number.get(),
                messages: batch
                    .iter()
                    .map(|it| (it.is_sharded, it.channel.len() as u32, it.payload.len() as u32))
                    .collect(),
            };
            if self.send(&to, &mut link, &head, &batch).await.is_err() {
                // Those that come later may have been published after the fault ended.
                let waiting = outbox.report(&to, false);
                if let Err(error) = self.send(&to, &mut link, &head, &batch).await {
                    tracing::debug!(%to, %error, "dropping messages for a node that does not answer");
                    outbox.give_up(&to, batch.len(), waiting);
                    platform.sleep(self.shared.tick()).await;
                    continue;
                }
            }
            outbox.report(&to, true);
        }
    }

    /// Leaves a link in `kept` only if it has worked.
    async fn send(
        &self,
        to: &Name,
        kept: &mut Option<Link<P::Stream>>,
        head: &BatchHead,
        batch: &[Arc<Message>],
    ) -> io::Result<()> {
        let mut link = match kept.take() {
            Some(link) => link,
            None => self.dial(to).await?,
        };
        let mut bytes = Output::default();
        batch.iter().flat_map(|it| [&it.channel, &it.payload]).for_each(|part| bytes.push_shared(part));
        let exchange = async {
            link.writer.send_with_bytes(head, bytes).await?;
            link.receive::<u64>().await
        };
        self.shared.platform.timeout(self.patience(head), exchange).await??;
        *kept = Some(link);
        Ok(())
    }

    async fn dial(&self, to: &Name) -> io::Result<Link<P::Stream>> {
        let map = self.shared.view.borrow().map.clone();
        let topology = map.as_ref().ok_or(io::ErrorKind::NotFound)?.topology();
        let member = topology.members.get(to).ok_or(io::ErrorKind::NotFound)?;
        let hello =
            Hello { cluster: Some(topology.cluster), purpose: Purpose::Messages { boot: member.boot } };
        Link::dial(&self.shared.dialer, &member.address, &hello).await
    }

    async fn keep_receiving(&self, link: ParkedLink<P>) -> io::Result<!> {
        let platform = &self.shared.platform;
        let mut link = link.open(platform)?;
        loop {
            let head: BatchHead = platform.timeout(2 * IDLE_LIMIT, link.receive()).await??;
            let exchange = async {
                let mut batch = Vec::new();
                for &(is_sharded, channel, payload) in &head.messages {
                    let bytes = link.reader.receive_bytes(channel as usize + payload as usize).await?;
                    let (channel, payload) = bytes.split_at(channel as usize);
                    batch.push(Message::new(is_sharded, channel, payload));
                }
                if self.is_new(&head) {
                    batch.iter().for_each(|message| _ = self.shared.audience.channels.deliver(message));
                }
                link.send(&head.number).await
            };
            platform.timeout(self.patience(&head), exchange).await??;
        }
    }

    fn is_new(&self, head: &BatchHead) -> bool {
        let mut received = self.received.borrow_mut();
        let is_new =
            received.get(&head.from).is_none_or(|&(boot, number)| boot != head.boot || number < head.number);
        if is_new {
            received.insert(head.from.clone(), (head.boot, head.number));
        }
        is_new
    }

    fn patience(&self, head: &BatchHead) -> Duration {
        let bytes = head
            .messages
            .iter()
            .flat_map(|&(_, channel, payload)| [channel, payload])
            .fold(0, u32::saturating_add);
        self.shared.timeout() * PATIENCE + PATIENCE_PER_BYTE * bytes
    }
}
