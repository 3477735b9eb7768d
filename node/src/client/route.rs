//! Decides whether a command runs here, is redirected, or is held.
//!
//! While ownership is in doubt a command is held rather than refused, because popular clients pass
//! `TRYAGAIN`, `CLUSTERDOWN` and `LOADING` on to the application.

use seawall_store::KeyRef;
use seawall_wire::error::CommandError;
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use crate::failover::Access;
use crate::shared::View;

pub enum Route {
    Run,
    Refuse(CommandError),
    Hold,
}

/// What holds for every command of one batch.
pub struct Router<'a> {
    view: &'a View,
    now: Mono,
    is_clustered: bool,
    /// Whether the node, as a primary, may run reads and writes.
    admits: [bool; 2],
}

impl<'a> Router<'a> {
    #[inline]
    pub fn new(view: &'a View, now: Mono, is_clustered: bool, is_log_full: bool) -> Self {
        let admits = |is_write| view.gate.lease().is_some_and(|lease| lease.admits(now, is_write));
        let admits = [admits(false), admits(true) && !view.is_throttled && !is_log_full];
        Self { view, now, is_clustered, admits }
    }

    /// Whether commands that run do so on a primary.
    #[inline]
    pub fn is_primary(&self) -> bool {
        self.admits[0]
    }

    #[inline]
    pub fn route(&self, keys: &[KeyRef], is_write: bool, accepts_replica_reads: bool) -> Route {
        if !self.is_clustered {
            return Route::Run;
        }
        let slot = keys.first().map(|key| key.slot);
        if keys.iter().any(|key| Some(key.slot) != slot) {
            return Route::Refuse(CommandError::CROSS_SLOT);
        }
        // A flush concerns the held slots too.
        if self.view.gate.held.as_ref().is_some_and(|held| slot.map_or(is_write, |slot| held.contains(&slot)))
        {
            return Route::Hold;
        }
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
            (_, None) if is_write => Route::Refuse(CommandError::READ_ONLY),
            (_, None) => Route::Run,
            (_, Some(slot)) => self.moved(slot).map_or(Route::Hold, Route::Refuse),
        }
    }

    /// The answer to a command that has been held for too long.
    pub fn give_up(&self, keys: &[KeyRef]) -> CommandError {
        keys.first().and_then(|key| self.moved(key.slot)).unwrap_or(CommandError::CLUSTER_DOWN)
    }

    /// `None` unless the slot's committed owner is another node.
    fn moved(&self, slot: Slot) -> Option<CommandError> {
        let map = self.view.map.as_ref()?;
        let owner = map.primary(map.owner(slot)?)?;
        // Until every live node has the new map, a client that reloaded its own might be sent back.
        let has_just_left = map.topology().migration.as_ref().is_some_and(|migration| {
            Some(migration.of.source) == self.view.gate.shard
                && migration.is_committed
                && migration.of.slots.contains(&slot)
        });
        let redirect = if has_just_left { CommandError::ask } else { CommandError::moved };
        (Some(owner) != map.myself()).then(|| redirect(slot, &owner.address))
    }
}
