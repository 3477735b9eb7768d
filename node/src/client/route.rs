//! Decides whether a command runs here, is redirected, or is held.
//!
//! While ownership is in doubt a command is held rather than refused, because popular clients pass
//! `TRYAGAIN`, `CLUSTERDOWN` and `LOADING` on to the application.

use seawall_store::KeyRef;
use seawall_wire::address::Address;
use seawall_wire::answers::Mode;
use seawall_wire::command::Flags;
use seawall_wire::database::{Database, database_at};
use seawall_wire::error::CommandError;
use seawall_wire::hot::HotKey;
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use crate::failover::Access;
use crate::shared::View;

pub enum Route {
    Run,
    Refuse(CommandError),
    Hold,
}

/// What a replica does with a connection's commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnReplica {
    Redirect,
    /// It runs reads, as `READONLY` asks, and redirects writes.
    Read,
    /// In an unsharded cluster it runs reads and refuses writes, as a standalone replica does.
    ReadOrRefuse,
    /// It refuses reads too, if the client took the node for the primary. That makes it ask the sentinels.
    Refuse,
}

/// Whether a read of the key would run here as on its primary.
pub fn owns(view: &View, key: &HotKey, now: Mono) -> bool {
    let (gate, slot) = (&view.gate, view.home(key.database).unwrap_or(key.slot()));
    gate.lease().is_some_and(|lease| lease.admits(now, false))
        && gate.held.as_ref().is_none_or(|held| !held.contains(&slot))
        && view.map.as_ref().is_some_and(|map| map.owner(slot).is_some_and(|owner| Some(owner) == gate.shard))
}

/// What holds for every command of one batch.
pub struct Router<'a> {
    view: &'a View,
    now: Mono,
    is_clustered: bool,
    /// Whether the node, as a primary, may run reads and writes.
    admits: [bool; 2],
    /// The selected database's pseudo-slot, unless it is sharded.
    home: Option<Slot>,
    /// The client is never sent `ASK`.
    pub needs_moved: bool,
}

impl<'a> Router<'a> {
    #[inline]
    pub fn new(view: &'a View, now: Mono, is_clustered: bool, is_log_full: bool) -> Self {
        let lease = view.gate.lease().filter(|_| !view.gate.storage.is_loading);
        let admits = |is_write| lease.is_some_and(|lease| lease.admits(now, is_write));
        let admits = [admits(false), admits(true) && !view.is_throttled && !is_log_full];
        Self { view, now, is_clustered, admits, home: None, needs_moved: false }
    }

    #[inline]
    pub fn select(&mut self, database: Database) {
        self.home = self.view.home(database);
    }

    /// Whether commands that run do so on a primary.
    #[inline]
    pub fn is_primary(&self) -> bool {
        self.admits[0]
    }

    #[inline]
    pub fn route(&self, keys: &[KeyRef], flags: Flags, on_replica: OnReplica) -> Route {
        if !self.is_clustered {
            return if self.admits[usize::from(flags.contains(Flags::WRITE))] {
                Route::Run
            } else {
                Route::Hold
            };
        }
        let (is_write, slot) = (flags.contains(Flags::WRITE), self.place(keys, flags));
        let is_whole = slot.and_then(database_at).is_some();
        if !is_whole && keys.iter().any(|key| Some(key.slot) != slot) {
            return Route::Refuse(CommandError::CROSS_SLOT);
        }
        if let Some(held) = &self.view.gate.held {
            // A flush concerns the held slots too, and a script may select the held database.
            let may_reach = flags.contains(Flags::WRITE | Flags::NODE_WIDE)
                || flags.contains(Flags::ROAMING) && is_whole && database_at(*held.start()).is_some();
            if may_reach || slot.map_or(is_write, |slot| held.contains(&slot)) {
                return Route::Hold;
            }
        }
        // A sharded channel is served by all of its shard's nodes.
        let accepts_replica_reads =
            matches!(on_replica, OnReplica::Read | OnReplica::ReadOrRefuse) || is_about_channels(flags);
        let is_plain = on_replica == OnReplica::Refuse || on_replica == OnReplica::ReadOrRefuse && is_write;
        let owner = slot.map(|slot| self.view.map.as_ref()?.owner(slot));
        let is_ours = owner.is_none_or(|owner| owner.is_some() && owner == self.view.gate.shard);
        match (&self.view.gate.access, slot) {
            (Access::Primary(_), _) if is_ours && self.admits[usize::from(is_write)] => Route::Run,
            (Access::Primary(_), _) if is_ours => Route::Hold,
            (Access::Replica { readable: true, .. }, Some(_))
                if is_ours && !is_write && accepts_replica_reads =>
            {
                Route::Run
            }
            (Access::Replica { trusted_until, .. }, _)
                if is_ours && is_write | slot.is_some() && *trusted_until <= self.now =>
            {
                Route::Hold
            }
            (Access::Replica { .. }, _) if is_ours && is_plain => Route::Refuse(CommandError::READ_ONLY),
            _ if self.view.gate.storage.is_loading => Route::Hold,
            (_, None) if is_write => Route::Refuse(CommandError::READ_ONLY),
            (_, None) => Route::Run,
            (_, Some(slot)) => self.moved(slot).map_or(Route::Hold, Route::Refuse),
        }
    }

    /// The answer to a command that has been held for too long.
    pub fn give_up(&self, keys: &[KeyRef], flags: Flags) -> CommandError {
        if self.view.gate.storage.is_loading {
            return CommandError::new("LOADING Redis is loading the dataset in memory");
        } else if !self.is_clustered {
            return CommandError::new("ERR the disk has taken no writes for 5 s");
        }
        self.place(keys, flags).and_then(|slot| self.moved(slot)).unwrap_or(CommandError::CLUSTER_DOWN)
    }

    /// The answer to `SELECT`, if the database lives on another shard.
    pub fn elsewhere(&self, database: Database) -> Option<CommandError> {
        let home = self.view.home(database)?;
        let owner = self.view.map.as_ref()?.owner(home)?;
        (Some(owner) != self.view.gate.shard).then(|| self.redirect(home, CommandError::moved))?
    }

    #[inline]
    pub fn looks_standalone(&self) -> bool {
        self.view.mode == Mode::Standalone
    }

    /// The hash slot or pseudo-slot whose owner runs a command.
    #[inline]
    fn place(&self, keys: &[KeyRef], flags: Flags) -> Option<Slot> {
        let home = match keys {
            [] if flags.contains(Flags::NODE_WIDE) => None,
            _ if is_about_channels(flags) => self.view.home(0),
            _ => self.home,
        };
        home.or(keys.first().map(|key| key.slot))
    }

    /// `None` unless the slot's committed owner is another node.
    fn moved(&self, slot: Slot) -> Option<CommandError> {
        let map = self.view.map.as_ref()?;
        let has_just_left = !self.needs_moved
            && map.just_left(slot).is_some_and(|source| Some(source) == self.view.gate.shard);
        self.redirect(slot, if has_just_left { CommandError::ask } else { CommandError::moved })
    }

    fn redirect(&self, slot: Slot, error: fn(Slot, &Address) -> CommandError) -> Option<CommandError> {
        let map = self.view.map.as_ref()?;
        let owner = map.primary(map.owner(slot)?)?;
        (Some(owner) != map.myself()).then(|| error(map.shown_slot(slot), &owner.address))
    }
}

#[inline]
fn is_about_channels(flags: Flags) -> bool {
    flags & (Flags::PUBSUB | Flags::READONLY) == Flags::PUBSUB
}
