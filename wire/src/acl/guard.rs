//! What a process's connections share: the users in force, the cluster secret, and the log of refusals.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::log::Log;
use super::user::hash;
use super::{User, Users};
use crate::error::CommandError;
use crate::io::Platform;
use crate::secret::{Secret, Token};
use crate::topology::Topology;

#[derive(Debug)]
pub struct Guard {
    users: watch::Sender<Arc<Users>>,
    /// Rises just after the users change.
    edition: AtomicU64,
    is_standalone: bool,
    /// With a random number, from which tokens are drawn.
    pub(super) secret: Option<(Secret, Token)>,
    draws: AtomicU64,
    pub(super) log: Mutex<Log>,
}

impl Guard {
    pub fn standalone(users: Users) -> Self {
        Self {
            users: watch::Sender::new(users.into()),
            // No new login is current.
            edition: 1.into(),
            is_standalone: true,
            secret: None,
            draws: 0.into(),
            log: Mutex::default(),
        }
    }

    /// A cluster with a secret lets no client in until its users are known. One without has no users.
    pub fn clustered(platform: &impl Platform) -> Self {
        let secret = platform.cluster_secret().map(|secret| (secret.clone(), Token::draw(platform)));
        let users = if secret.is_some() { Users::default() } else { Users::open() };
        Self { is_standalone: false, secret, ..Self::standalone(users) }
    }

    pub fn adopt(&self, topology: &Topology) {
        if !topology.users.is_empty() {
            self.replace(|users| *users = topology.users.clone());
        }
    }

    /// Changes a standalone node's users, unless `change` fails.
    pub(super) fn edit<T>(
        &self,
        change: impl FnOnce(&mut Users) -> Result<T, String>,
    ) -> Result<T, CommandError> {
        if !self.is_standalone {
            return Err(CommandError::new(
                "ERR users are set once for the whole cluster, with `seawall users apply`",
            ));
        }
        let outcome = self.replace(|users| {
            let mut edited = Users::clone(users);
            change(&mut edited).inspect(|_| *users = edited.into())
        });
        outcome.map_err(|cause| format!("ERR {cause}").into())
    }

    fn replace<T>(&self, change: impl FnOnce(&mut Arc<Users>) -> T) -> T {
        let mut outcome = None;
        self.users.send_if_modified(|users| {
            let before = users.clone();
            outcome = Some(change(users));
            let has_changed = *users != before;
            // Whoever sees this and then asks for the users waits for the lock that is held here.
            self.edition.fetch_add(has_changed.into(), Release);
            has_changed
        });
        outcome.expect("the change has run")
    }

    pub fn users(&self) -> Arc<Users> {
        self.users.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Arc<Users>> {
        self.users.subscribe()
    }

    #[inline]
    pub fn edition(&self) -> u64 {
        self.edition.load(Acquire)
    }

    /// The user whose password this is.
    pub fn identify(&self, name: &[u8], password: &[u8]) -> Option<Arc<User>> {
        let given = hash(password);
        self.users().get(name).filter(|user| user.accepts(&given)).cloned()
    }

    /// A token that nobody can foresee, if there is a secret.
    pub(super) fn draw(&self) -> Option<Token> {
        let (secret, seed) = self.secret.as_ref()?;
        Some(secret.derive(seed, self.draws.fetch_add(1, Relaxed)))
    }
}
