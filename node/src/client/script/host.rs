//! Runs a script's commands, and decides how long it may go on.

use std::rc::Rc;
use std::time::Duration;

use seawall_script::{Engine, Host, Progress, Script, ScriptFlags, Verdict};
use seawall_store::KeyRef;
use seawall_wire::acl::Login;
use seawall_wire::command::table::PubSubCommand;
use seawall_wire::command::{self, Command, Flags, Spec};
use seawall_wire::database::Database;
use seawall_wire::error::{CommandError, ONE_SLOT_REMEDIES};
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::slot::Slot;
use seawall_wire::time::Mono;

use crate::client::connection::Connection;
use crate::client::dispatch::Request;
use crate::client::route::Route;
use crate::client::run::{OUT_OF_MEMORY, Run};

/// A script that takes longer than this becomes the node's slow script, and goes on in short slices.
const FIRST_SLICE: Duration = Duration::from_millis(10);
const LATER_SLICE: Duration = Duration::from_millis(1);
const CALLS_PER_CHECK: u32 = 16;
const MAX_IDLE_KEYS: usize = 1024;

const OTHER_SLOT: CommandError =
    CommandError::new("ERR Script attempted to access keys that do not hash to the same slot");
const NEEDS_EVERY_SLOT: CommandError = CommandError::new(
    "ERR a script that has written can call this command only if it names it in quotes, or has the \
     allow-cross-slot-keys flag",
);

/// One call of a script, over all of its slices.
pub struct Execution {
    pub script: Rc<Script>,
    pub started: Mono,
    /// The flags of its commands that used data, if there were any.
    pub touched: Option<Flags>,
    /// It was stopped to start again with every lane.
    pub wants_every_lane: bool,
    /// The only hash slot that it may use.
    slot: Option<Slot>,
    database: Database,
    is_read_only: bool,
    has_paused: bool,
    has_written: bool,
    /// It has written or published, so it can neither pause nor start again.
    has_effects: bool,
}

impl Execution {
    #[inline]
    pub fn new(
        script: Rc<Script>,
        slot: Option<Slot>,
        is_read_only: bool,
        database: Database,
        run: &Run<'_, '_>,
    ) -> Self {
        Self {
            script,
            started: run.now,
            touched: None,
            wants_every_lane: false,
            slot,
            database,
            is_read_only,
            has_paused: false,
            has_written: false,
            has_effects: false,
        }
    }
}

struct Slice<'a, 's, 'r, P: Platform> {
    connection: &'a mut Connection<P>,
    run: &'a mut Run<'s, 'r>,
    execution: &'a mut Execution,
    /// Set unless its user may do everything.
    login: Option<Login>,
    is_in_transaction: bool,
    /// The time of its first check. In a long batch, the run began well before the slice did.
    began: Option<Mono>,
    elapsed: Duration,
    calls: u32,
}

impl<P: Platform> Connection<P> {
    /// Runs a script as one atomic step, until it ends or pauses.
    #[inline]
    pub fn run_slice(
        &mut self,
        run: &mut Run<'_, '_>,
        execution: &mut Execution,
        step: impl FnOnce(&mut Engine, &mut dyn Host) -> Progress,
    ) -> Progress {
        let (worker, from, selected) = (self.worker.clone(), self.reply.out.len(), self.session.database);
        let (is_in_transaction, touched_before) =
            (std::mem::replace(&mut run.is_nested, true), run.touched.take());
        if !is_in_transaction {
            run.db.begin_atomic(execution.slot.map(|slot| (selected, slot)));
        }
        self.select(run, execution.database);

        let mut slice = Slice {
            login: self.session.login.for_scripts(&worker.shared.guard),
            connection: self,
            run,
            execution,
            is_in_transaction,
            began: None,
            elapsed: Duration::ZERO,
            calls: 0,
        };
        let progress = step(&mut worker.engine.borrow_mut(), &mut slice);

        execution.has_paused = matches!(progress, Progress::Paused);
        execution.database = self.session.database;
        self.select(run, selected);
        if !is_in_transaction {
            run.db.end_atomic();
        }
        run.is_nested = is_in_transaction;
        // Its commands replied into the script, and it is the script's own reply that must be held.
        if let Some((_, flags)) = std::mem::replace(&mut run.touched, touched_before) {
            *execution.touched.get_or_insert(flags) |= flags;
        }
        if let (Progress::Done(_), Some(flags)) = (&progress, execution.touched) {
            run.touch(from, flags);
        }
        progress
    }

    #[inline]
    fn select(&mut self, run: &mut Run<'_, '_>, database: Database) {
        if std::mem::replace(&mut self.session.database, database) != database {
            run.select(database);
        }
    }

    /// The error for a script that has run for too long.
    pub fn check_time_limit(&self, elapsed: Duration) -> Result<(), CommandError> {
        let limit = self.worker.shared.settings.script_millis.get();
        if elapsed.as_millis() < limit as u128 {
            return Ok(());
        }
        Err(format!(
            "ERR Script stopped after script-time-limit ({limit} ms); any writes that it made remain"
        )
        .into())
    }
}

impl<P: Platform> Host for Slice<'_, '_, '_, P> {
    #[inline]
    fn call(&mut self, args: Args<'_>, reply: &mut Reply) -> Verdict {
        let mut keys = self.connection.worker.script_keys.take();
        std::mem::swap(&mut self.connection.reply, reply);
        self.connection.is_in_script = true;
        let outcome = self.execute(args, &mut keys);
        self.connection.is_in_script = false;
        std::mem::swap(&mut self.connection.reply, reply);
        keys.clear();
        keys.shrink_to(MAX_IDLE_KEYS);
        self.connection.worker.script_keys.set(keys);
        self.calls += 1;
        match outcome {
            Err(error) if self.execution.wants_every_lane => return Verdict::Stop(error),
            Err(error) => reply.error(&error),
            Ok(()) => {}
        }
        if self.calls.is_multiple_of(CALLS_PER_CHECK) { self.check() } else { Verdict::Go }
    }

    fn permits(&self, args: Args<'_>) -> bool {
        self.login
            .as_ref()
            .is_none_or(|login| command::resolve(args).is_ok_and(|spec| login.permits(spec, args)))
    }

    fn check(&mut self) -> Verdict {
        let (now, execution) = (self.connection.worker.shared.platform.now(), &mut *self.execution);
        let is_first_slice = !execution.has_paused;
        if self.began.is_none() && is_first_slice {
            execution.started = now;
        }
        self.elapsed = now.since(execution.started);
        if let Err(error) = self.connection.check_time_limit(self.elapsed) {
            return Verdict::Stop(error);
        }
        let is_due = now.since(*self.began.get_or_insert(now))
            >= if is_first_slice { FIRST_SLICE } else { LATER_SLICE };
        // Letting go of the lane would let the log carry half of the script's writes.
        if !is_due || execution.has_effects || self.is_in_transaction {
            return Verdict::Go;
        }
        execution.wants_every_lane = !self.run.db.is_exclusive();
        if execution.wants_every_lane { Verdict::Stop(NEEDS_EVERY_SLOT) } else { Verdict::Pause }
    }

    fn elapsed(&self) -> Duration {
        self.elapsed
    }

    #[inline]
    fn reply(&mut self) -> &mut Reply {
        &mut self.connection.reply
    }
}

impl<P: Platform> Slice<'_, '_, '_, P> {
    #[inline]
    fn execute(&mut self, args: Args<'_>, keys: &mut Vec<KeyRef>) -> Result<(), CommandError> {
        let spec = command::resolve(args).map_err(|error| match error.is_arity() {
            true => CommandError::new("ERR Wrong number of args calling Redis command from script"),
            false => CommandError::new("ERR Unknown Redis command called from script"),
        })?;
        self.connection.worker.shared.store.locate(self.connection.session.database, spec, args, keys);
        self.admit(Request { spec, args, keys })
            .inspect_err(|_| self.connection.worker.stats().commands[spec.id].rejected.add(1))?;
        self.execution.has_written |= spec.is(Flags::WRITE);
        self.execution.has_effects |= has_effects(spec);
        let Ok(outcome) = self.connection.call(self.run, Request { spec, args, keys }) else {
            unreachable!("nothing halts in a nested run")
        };
        outcome
    }

    #[inline]
    fn admit(&mut self, request: Request<'_>) -> Result<(), CommandError> {
        let Request { spec, args, keys } = request;
        let (execution, flags) = (&*self.execution, self.execution.script.flags);
        if spec.is(Flags::NOSCRIPT) {
            return Err(CommandError::new("ERR This Redis command is not allowed from script"));
        }
        if let Some(login) = self.login.as_ref().filter(|login| !login.permits(spec, args)) {
            let refusal = self.connection.refusal(login, request);
            let cause = refusal.as_bytes().strip_prefix(b"NOPERM ").unwrap_or(b"its user is not known here");
            return Err([b"ERR ACL failure in script: ", cause].concat().into());
        }
        if execution.is_read_only && has_effects(spec) {
            return Err(CommandError::new("ERR Write commands are not allowed from read-only scripts."));
        }
        // Once a script has written, it is better finished than left half done.
        if self.run.is_full && spec.is(Flags::DENYOOM) && flags.is_none() && !execution.has_written {
            return Err(OUT_OF_MEMORY);
        }
        if spec.uses_data() {
            self.route(spec, keys)?;
        }
        if let Some(key) = keys.first().filter(|_| self.run.db.is_sharded()) {
            if flags.is_some_and(|flags| !flags.contains(ScriptFlags::ALLOW_CROSS_SLOT_KEYS)) {
                self.execution.slot.get_or_insert(key.slot);
            }
            if self.execution.slot.is_some_and(|slot| slot != key.slot) {
                return Err(self.with_remedies(OTHER_SLOT));
            }
        }
        if !self.run.db.can_run(spec, keys) {
            self.execution.wants_every_lane = !self.execution.has_effects;
            return Err(NEEDS_EVERY_SLOT);
        }
        Ok(())
    }

    /// A router's client may not know that there are slots.
    fn with_remedies(&self, error: CommandError) -> CommandError {
        if !self.connection.session.is_router {
            return error;
        }
        [error.as_bytes(), b": ", ONE_SLOT_REMEDIES.as_bytes()].concat().into()
    }

    #[inline]
    fn route(&self, spec: &Spec, keys: &[KeyRef]) -> Result<(), CommandError> {
        let is_write = spec.is(Flags::WRITE);
        match self.connection.route(self.run, spec.flags, keys) {
            Route::Run => Ok(()),
            _ if is_write && self.run.view.gate.lease().is_none() => Err(CommandError::READ_ONLY),
            Route::Refuse(error) if error == CommandError::CROSS_SLOT => {
                let name = spec.name;
                Err(format!(
                    "ERR Command '{name}' in script attempted to access keys that don't hash to the same slot"
                )
                .into())
            }
            Route::Refuse(_) => Err(self.with_remedies(CommandError::new(
                "ERR Script attempted to access a non local key in a cluster node",
            ))),
            Route::Hold => {
                Err(CommandError::new("ERR Script attempted to execute a command while the cluster is down"))
            }
        }
    }
}

#[inline]
fn has_effects(spec: &Spec) -> bool {
    spec.is(Flags::WRITE)
        || matches!(spec.command, Command::PubSub(PubSubCommand::Publish | PubSubCommand::SPublish))
}
