//! The messages that wait to go to other nodes: one bounded queue for each, in the order of publishing.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use seawall_wire::address::Name;
use tokio::sync::Notify;

use super::Message;

/// With this much queued for a node that answers, publishers are held.
const CROWDED_BYTES: usize = 8 << 20;
/// With this much queued for a node, further messages for it are dropped.
const MAX_QUEUED_BYTES: usize = 64 << 20;
const BATCH_BYTES: usize = 1 << 20;
const MESSAGE_OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub struct Outbox {
    queues: Mutex<BTreeMap<Name, Queue>>,
    /// There is a queue that no task serves yet.
    pub opened: Notify,
    pub dropped: AtomicU64,
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<Arc<Message>>,
    bytes: usize,
    /// Wakes the task that serves it, once there is one.
    filled: Option<Arc<Notify>>,
    is_unreachable: bool,
}

fn weight(message: &Message) -> usize {
    message.len() + MESSAGE_OVERHEAD_BYTES
}

impl Outbox {
    pub fn send<'a>(&self, message: &Arc<Message>, nodes: impl Iterator<Item = &'a Name>) {
        let mut queues = self.queues.lock();
        for name in nodes {
            let queue = match queues.get_mut(name) {
                Some(queue) => queue,
                None => queues.entry(name.clone()).or_default(),
            };
            if queue.bytes > MAX_QUEUED_BYTES {
                self.dropped.fetch_add(1, Relaxed);
                continue;
            }
            if queue.messages.is_empty() {
                queue.filled.as_deref().unwrap_or(&self.opened).notify_one();
            }
            queue.bytes += weight(message);
            queue.messages.push_back(message.clone());
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.queues.lock().values().any(|queue| queue.bytes > CROWDED_BYTES && !queue.is_unreachable)
    }

    /// The queues that no task serves yet, each with what will wake that task.
    pub fn claim(&self) -> Vec<(Name, Arc<Notify>)> {
        let mut queues = self.queues.lock();
        let unserved = queues.iter_mut().filter(|(_, queue)| queue.filled.is_none());
        unserved.map(|(name, queue)| (name.clone(), queue.filled.insert(Arc::default()).clone())).collect()
    }

    pub fn take_batch(&self, name: &Name) -> Vec<Arc<Message>> {
        self.with(name, |queue| {
            let floor = queue.bytes.saturating_sub(BATCH_BYTES);
            std::iter::from_fn(|| if queue.bytes > floor { queue.pop() } else { None }).collect()
        })
    }

    /// Notes whether the node answered, and returns how many messages wait for it.
    pub fn report(&self, name: &Name, has_answered: bool) -> usize {
        self.with(name, |queue| {
            queue.is_unreachable = !has_answered;
            queue.messages.len()
        })
    }

    /// Gives up on a batch of `taken` messages, and on the oldest `waiting` that follow it.
    pub fn give_up(&self, name: &Name, taken: usize, waiting: usize) {
        self.with(name, |queue| (0..waiting).for_each(|_| drop(queue.pop())));
        self.dropped.fetch_add((taken + waiting) as u64, Relaxed);
    }

    /// Returns false if the queue is in use, and so still needs its task.
    pub fn close(&self, name: &Name) -> bool {
        let mut queues = self.queues.lock();
        queues[name].messages.is_empty() && queues.remove(name).is_some()
    }

    fn with<T>(&self, name: &Name, change: impl FnOnce(&mut Queue) -> T) -> T {
        change(self.queues.lock().get_mut(name).expect("only its own task closes a queue"))
    }
}

impl Queue {
    fn pop(&mut self) -> Option<Arc<Message>> {
        self.messages.pop_front().inspect(|message| self.bytes -= weight(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_holds_publishers_only_while_its_node_answers_and_never_passes_the_limit() {
        let (outbox, node): (_, Name) = (Outbox::default(), "a".parse().unwrap());
        let message = Message::new(false, b"news", &vec![0; 1 << 20]);
        let send = |count| (0..count).for_each(|_| outbox.send(&message, [&node].into_iter()));
        send(7);
        assert!(!outbox.is_crowded());
        send(93);
        assert!(outbox.is_crowded());
        assert_eq!((outbox.report(&node, false), outbox.dropped.load(Relaxed)), (64, 36));
        assert!(!outbox.is_crowded());
    }
}
