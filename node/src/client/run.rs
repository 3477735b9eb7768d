//! One hold of a worker's lane, during which commands run, and the checks before and after it.

use seawall_store::{Authority, Db, KeyRef, Room};
use seawall_wire::command::Flags;
use seawall_wire::database::Database;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::time::Mono;

use super::connection::Connection;
use super::route::{OnReplica, Route, Router};
use crate::failover::Need;
use crate::replication::budget_bytes;
use crate::shared::View;

pub const OUT_OF_MEMORY: CommandError = CommandError::new(
    "OOM command not allowed when used memory > 'maxmemory'. Raise it, or change 'maxmemory-policy' to one that evicts these keys.",
);

const DISK_BROKEN: CommandError = CommandError::new(
    "MISCONF Errors writing to the AOF file. The disk under --dir is full or failing; the log says more.",
);

pub struct Run<'s, 'r> {
    pub db: Db<'s>,
    pub view: &'r View,
    pub router: Router<'r>,
    pub now: Mono,
    pub is_full: bool,
    /// It runs the commands of a transaction or script, which cannot wait.
    pub is_nested: bool,
    /// Where the first reply that depends on the data starts, and the flags of all such commands.
    pub touched: Option<(usize, Flags)>,
}

/// Why a command has not run.
pub enum Halt {
    /// It is counted as rejected, and spoils an open transaction.
    Refused(CommandError),
    /// The node is unsure of its role, or a command that goes in steps needs its keys left alone.
    Held,
    /// It must be the first of a run.
    Apart,
    NeedsEveryLane,
    /// Room is being made or it has done one of its steps, and other connections get their turn meanwhile.
    Later,
}

impl Run<'_, '_> {
    #[inline]
    pub fn select(&mut self, database: Database) {
        self.db.select(database);
        self.router.select(database);
    }

    /// Notes that the replies from `from` on depend on the data.
    #[inline]
    pub fn touch(&mut self, from: usize, flags: Flags) {
        self.touched.get_or_insert((from, flags)).1 |= flags;
    }
}

impl<P: Platform> Connection<P> {
    /// Takes the worker's lane, or every lane, for `work`. Afterwards its replies are held until the
    /// lease covers them. Also returns how long it took, in nanoseconds.
    #[inline]
    pub fn run<T>(
        &mut self,
        is_exclusive: bool,
        work: impl FnOnce(&mut Self, &mut Run<'_, '_>) -> T,
    ) -> (T, u64) {
        let worker = self.worker.clone();
        let (shared, store) = (&*worker.shared, &worker.shared.store);
        // The lane comes before the view, so whoever changes the view and then takes the lane is obeyed.
        let mut db = if is_exclusive { store.open_exclusive(worker.index) } else { store.open(worker.index) };
        let (view, now) = (worker.view(), shared.platform.now());
        let is_log_full = db.uncut_bytes() > budget_bytes(shared.config.maxmemory);
        let mut router = Router::new(&view, now, shared.is_clustered(), is_log_full);
        router.needs_moved = self.session.needs_moved;
        let epoch = view.gate.lease().map(|lease| lease.epoch);
        let authority = epoch.filter(|_| router.is_primary()).map_or(Authority::Replica, Authority::Primary);
        db.act_as(authority, shared.clock.read(now));
        db.act_in(view.topology_version);
        db.act_for(self.session.id);
        db.wait_for_origins(!self.session.is_router | self.session.is_private);
        db.count_reads(!self.no_touch);
        self.has_met_primary |= epoch.is_some();
        let mut run = Run { db, view: &view, router, now, is_full: false, is_nested: false, touched: None };
        run.select(self.session.database);

        let outcome = work(self, &mut run);

        let (touched, has_started_a_run) = (run.touched, run.db.started_a_run());
        let is_confirmed =
            run.db.wants_confirmation() || touched.is_some_and(|(_, flags)| flags.contains(Flags::CONFIRMED));
        let frame = if is_confirmed { store.lanes().open_frame() } else { 0 };
        drop(run);
        drop(view);
        if has_started_a_run {
            shared.cut_soon.notify_one();
        }
        if store.has_litter() {
            worker.upkeep_wanted.notify_one();
        }
        let after = shared.platform.now();
        if let Some((epoch, (from, flags))) = epoch.zip(touched) {
            self.gate_replies(Need { epoch, wrote: flags.contains(Flags::WRITE), frame }, from, after);
        }
        (outcome, after.0 - now.0)
    }

    #[inline]
    pub fn route(&self, run: &Run<'_, '_>, flags: Flags, keys: &[KeyRef]) -> Route {
        let on_replica = match run.router.looks_standalone() && !self.session.is_router {
            true if self.has_met_primary => OnReplica::Refuse,
            true => OnReplica::ReadOrRefuse,
            false if self.session.read_only => OnReplica::Read,
            false => OnReplica::Redirect,
        };
        run.router.route(keys, flags, on_replica)
    }

    /// Whether a command with these flags and keys belongs on this node, and has room.
    #[inline]
    pub fn admit(&mut self, run: &mut Run<'_, '_>, flags: Flags, keys: &[KeyRef]) -> Result<(), Halt> {
        let storage = &run.view.gate.storage;
        match self.route(run, flags, keys) {
            Route::Run
                if storage.is_broken
                    && flags.contains(if storage.is_awaited { Flags::WRITE } else { Flags::DENYOOM }) =>
            {
                Err(Halt::Refused(DISK_BROKEN))
            }
            Route::Run if flags.contains(Flags::DENYOOM) && !run.db.has_room() => {
                self.make_room(run)?;
                if run.is_full { Err(Halt::Refused(OUT_OF_MEMORY)) } else { Ok(()) }
            }
            Route::Run => {
                self.held_since = None;
                Ok(())
            }
            Route::Refuse(error) => Err(Halt::Refused(error)),
            Route::Hold if self.has_waited_out(run.now) => {
                Err(Halt::Refused(run.router.give_up(keys, flags)))
            }
            Route::Hold => Err(Halt::Held),
        }
    }

    /// Makes room for a write if there is none. Afterwards `run.is_full` says whether that has failed.
    pub fn make_room(&self, run: &mut Run<'_, '_>) -> Result<(), Halt> {
        run.is_full = false;
        if !run.db.has_room() {
            self.worker.measure_memory(run.now);
            match run.db.make_room() {
                Room::Enough => {}
                Room::Coming => return Err(Halt::Later),
                Room::Exhausted => run.is_full = true,
            }
        }
        Ok(())
    }
}
