//! `INFO`, `ROLE`, `CONFIG GET` and `WAIT` on a node.

use seawall_wire::answers::clients::parse_millis;
use seawall_wire::command::table::ServerCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;
use seawall_wire::time::Mono;

use super::connection::Connection;
use super::dispatch::Outcome;
use super::held::Wait;
use super::run::{Halt, Run};
use super::{config, info};
use crate::failover::{Access, Need, Release};

impl<P: Platform> Connection<P> {
    pub fn call_server(
        &mut self,
        run: &Run<'_, '_>,
        command: ServerCommand,
        args: Args<'_>,
    ) -> Result<Outcome, Halt> {
        let shared = &*self.worker.shared;
        match command {
            ServerCommand::Info => info::info(args, shared, run.view, &mut self.reply),
            ServerCommand::Role => info::role(run.view, run.now, &mut self.reply),
            ServerCommand::ConfigGet => config::get(shared, args, &mut self.reply),
            ServerCommand::Wait | ServerCommand::WaitAof => {
                return match parse_wait(args, command == ServerCommand::WaitAof, run.now) {
                    Ok((wait, _)) if wait.for_disk == Some(true) && !shared.config.keeping.has_log() => {
                        Ok(Err(NO_LOG))
                    }
                    Ok((wait, deadline)) => {
                        self.wait(run, Wait { is_silent: self.is_silent(), ..wait }, deadline)
                    }
                    Err(error) => Ok(Err(error)),
                };
            }
        }
        Ok(Ok(()))
    }

    /// Waits for the whole log as it stands, which holds this connection's writes.
    fn wait(&mut self, run: &Run<'_, '_>, wait: Wait, deadline: Mono) -> Result<Outcome, Halt> {
        // Holds are kept in the order of their replies, and a run's own comes when it ends.
        if run.touched.is_some() && !run.is_nested {
            return Err(Halt::Apart);
        }
        let lease = match &run.view.gate.access {
            Access::Primary(lease) if lease.accepting || run.is_nested => lease,
            Access::Primary(_) if self.has_waited_out(run.now) => return Ok(Err(CommandError::CLUSTER_DOWN)),
            Access::Primary(_) => return Err(Halt::Held),
            _ if wait.for_disk.is_some() => return Ok(Err(WAITAOF_ON_REPLICA)),
            _ => return Ok(Err(WAIT_ON_REPLICA)),
        };
        // Under the lane, the open frame belongs to the epoch in the view.
        let open_frame = self.worker.shared.store.lanes().open_frame();
        if run.is_nested {
            // No replica has the open frame yet.
            let need = Need { epoch: lease.epoch, wrote: false, frame: open_frame };
            self.reply
                .out
                .push(wait.reply(&run.view.gate, need, Release::Later, true).unwrap_or_default().as_bytes());
            return Ok(Ok(()));
        }
        // A write from an earlier epoch may have been lost, and then no replica has it.
        let wrote_in = if wait.replicas > 0 { self.wrote_in.take() } else { self.wrote_in };
        let frame = if wait.replicas == 0 && wrote_in.is_none() { 0 } else { open_frame };
        let need = Need { epoch: wrote_in.unwrap_or(lease.epoch), wrote: false, frame };
        self.held.wait(&self.reply.out, need, deadline, wait);
        if wait.for_disk == Some(true) {
            self.worker.shared.disk.sync_soon();
        }
        self.worker.cut_now();
        Ok(Ok(()))
    }
}

const NO_LOG: CommandError =
    CommandError::new("ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.");
const WAIT_ON_REPLICA: CommandError = CommandError::new(
    "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica is \
     configured to be writable (which is not the default) writes to replicas are just local and are not propagated.",
);
const WAITAOF_ON_REPLICA: CommandError = CommandError::new(
    "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are just local \
     and are not propagated.",
);

/// `WAIT replicas timeout`, or `WAITAOF local replicas timeout`.
fn parse_wait(args: Args<'_>, is_for_disk: bool, now: Mono) -> Result<(Wait, Mono), CommandError> {
    let local = if is_for_disk { args.int(1)? } else { 0 };
    if !(0..=1).contains(&local) {
        return Err(CommandError::new("ERR value is out of range, value must between 0 and 1"));
    }
    let replicas = args.int(args.len() - 2)?.max(0) as usize;
    let timeout = parse_millis(&args[args.len() - 1])?;
    let deadline = if timeout.is_zero() { Mono::NEVER } else { now + timeout };
    Ok((Wait { replicas, for_disk: is_for_disk.then_some(local == 1), is_silent: false }, deadline))
}
