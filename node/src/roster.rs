//! The node's clients, as other connections and threads see and reach them.

use std::collections::{BTreeMap, VecDeque};
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use bytes::Bytes;
use parking_lot::Mutex;
use seawall_wire::acl::DEFAULT_USER;
use seawall_wire::database::Database;
use seawall_wire::resp::Protocol;
use seawall_wire::time::Mono;
use tokio::task::AbortHandle;

use crate::pubsub::Message;

/// A client with more than this waiting for it is disconnected.
pub const MAX_MAIL_BYTES: usize = 32 << 20;
const PUSH_OVERHEAD_BYTES: usize = 128;

/// Something for a client that is not a reply. Its own task writes it, between two replies.
#[derive(Clone, Debug)]
pub enum Push {
    /// With the pattern that matched, if any.
    Message(Arc<Message>, Option<Bytes>),
    Invalidate {
        key: Bytes,
        is_broadcast: bool,
    },
    InvalidateAll,
    RedirectBroken(u64),
    /// A line of `MONITOR`.
    Seen(Bytes),
    /// A sharded channel may now belong to another shard.
    NewMap,
    /// Its user may have changed.
    NewUsers,
}

impl Push {
    fn weight(&self) -> usize {
        PUSH_OVERHEAD_BYTES
            + match self {
                Self::Message(message, pattern) => message.len() + pattern.as_ref().map_or(0, Bytes::len),
                Self::Invalidate { key: bytes, .. } | Self::Seen(bytes) => bytes.len(),
                Self::InvalidateAll | Self::RedirectBroken(_) | Self::NewMap | Self::NewUsers => 0,
            }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Blocking {
    #[default]
    No,
    Waiting,
    /// `CLIENT UNBLOCK` has asked for this ending.
    TimeOut,
    Fail,
}

/// What a connection copies to its card whenever a command changes it.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub name: Box<str>,
    /// `None` until it logs in.
    pub user: Option<Box<str>>,
    pub library_name: Box<str>,
    pub library_version: Box<str>,
    pub database: Database,
    pub protocol: Protocol,
    /// The letters of `CLIENT LIST`, but for those of transactions and blocking.
    pub flags: Box<str>,
    /// By the kind of channel.
    pub subscriptions: [usize; 3],
    /// Set while it is tracking: where its invalidations go, or 0 for itself.
    pub redirect: Option<u64>,
}

impl Profile {
    pub fn user(&self) -> &str {
        self.user.as_deref().unwrap_or(DEFAULT_USER)
    }
}

#[derive(Default)]
struct Mailbox {
    pushes: VecDeque<Push>,
    bytes: usize,
    is_closed: bool,
}

/// The fields that every batch touches come first, to share a cache line.
#[repr(C)]
pub struct Card {
    has_mail: AtomicBool,
    pub last_active: AtomicU64,
    /// The id of a command's row; `usize::MAX` before the first.
    pub last_command: AtomicUsize,
    /// The commands in its open transaction; -1 without one.
    pub queued: AtomicIsize,
    pub watched: AtomicUsize,
    pub id: u64,
    pub address: SocketAddr,
    pub connected_at: Mono,
    pub profile: Mutex<Profile>,
    pub blocking: Mutex<Blocking>,
    mailbox: Mutex<Mailbox>,
    /// Both are set once, before the card is on the roster, so that waiting for input costs nothing more.
    pub task: OnceLock<AbortHandle>,
    pub waker: OnceLock<Waker>,
}

impl Card {
    pub fn new(id: u64, address: SocketAddr, now: Mono) -> Self {
        Self {
            has_mail: false.into(),
            last_active: now.0.into(),
            last_command: usize::MAX.into(),
            queued: (-1).into(),
            watched: 0.into(),
            id,
            address,
            connected_at: now,
            profile: Mutex::default(),
            blocking: Mutex::default(),
            mailbox: Mutex::default(),
            task: OnceLock::new(),
            waker: OnceLock::new(),
        }
    }

    /// Never waits for the client. Returns false if it has gone, or goes now for being too slow.
    pub fn post(&self, push: Push) -> bool {
        let mut mailbox = self.mailbox.lock();
        if mailbox.is_closed {
            return false;
        }
        if matches!((&push, mailbox.pushes.back()), (Push::InvalidateAll, Some(Push::InvalidateAll))) {
            return true;
        }
        mailbox.bytes += push.weight();
        mailbox.pushes.push_back(push);
        let (is_full, had_mail) = (mailbox.bytes > MAX_MAIL_BYTES, self.has_mail.swap(true, Relaxed));
        drop(mailbox);
        if is_full {
            self.close();
        } else if !had_mail {
            self.wake();
        }
        !is_full
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(Relaxed)
    }

    /// The oldest pushes, of about `room` bytes.
    pub fn take_mail(&self, room: usize) -> Vec<Push> {
        let (mut mailbox, mut taken) = (self.mailbox.lock(), Vec::new());
        let floor = mailbox.bytes.saturating_sub(room);
        while mailbox.bytes > floor
            && let Some(push) = mailbox.pushes.pop_front()
        {
            mailbox.bytes -= push.weight();
            taken.push(push);
        }
        if mailbox.pushes.is_empty() {
            mailbox.pushes = VecDeque::new();
            self.has_mail.store(false, Relaxed);
        }
        taken
    }

    /// How many pushes wait, and their bytes.
    pub fn mail_size(&self) -> (usize, usize) {
        let mailbox = self.mailbox.lock();
        (mailbox.pushes.len(), mailbox.bytes)
    }

    /// Whether it was closed for being too slow.
    pub fn has_overflowed(&self) -> bool {
        self.mailbox.lock().bytes > MAX_MAIL_BYTES
    }

    /// Returns false unless a blocking command was waiting.
    pub fn unblock(&self, how: Blocking) -> bool {
        let mut blocking = self.blocking.lock();
        let was_waiting = *blocking == Blocking::Waiting;
        if was_waiting {
            *blocking = how;
            self.wake();
        }
        was_waiting
    }

    /// Ends the connection wherever it waits, without its unsent replies.
    fn close(&self) {
        self.mailbox.lock().is_closed = true;
        self.task.get().inspect(|task| task.abort());
    }

    fn wake(&self) {
        self.waker.get().inspect(|waker| waker.wake_by_ref());
    }
}

#[derive(Default)]
pub struct Roster(Mutex<BTreeMap<u64, Arc<Card>>>);

impl Roster {
    pub fn add(&self, card: &Arc<Card>) {
        self.0.lock().insert(card.id, card.clone());
    }

    /// Takes a client off the roster, and ends its connection unless that is ending already.
    pub fn dismiss(&self, card: &Card) {
        self.0.lock().remove(&card.id);
        card.close();
        // Its card may outlive it, as the target of a redirect.
        drop(std::mem::take(&mut card.mailbox.lock().pushes));
    }

    pub fn get(&self, id: u64) -> Option<Arc<Card>> {
        self.0.lock().get(&id).cloned()
    }

    /// In the order of their ids.
    pub fn all(&self) -> Vec<Arc<Card>> {
        self.0.lock().values().cloned().collect()
    }
}
