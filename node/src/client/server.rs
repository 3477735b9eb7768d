//! `INFO`, `ROLE`, `CONFIG GET` and `WAIT` on a node.

use std::time::Duration;

use seawall_wire::answers::config_get;
use seawall_wire::command::table::ServerCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, parse_int};
use seawall_wire::time::Mono;

use super::execute::has_waited_out;
use super::held::Wait;
use super::{Client, info};
use crate::accept::MAX_CLIENTS;
use crate::failover::{Access, Need};

impl<P: Platform> Client<P> {
    /// `None` if the command is held.
    pub(super) fn execute_server(
        &mut self,
        command: ServerCommand,
        now: Mono,
    ) -> Option<Result<(), CommandError>> {
        let (shared, args) = (&*self.worker.shared, self.requests.get(self.batch.next));
        match command {
            ServerCommand::Info => info::info(args, shared, &self.worker.view(), &mut self.reply),
            ServerCommand::Role => info::role(&self.worker.view(), now, &mut self.reply),
            ServerCommand::ConfigGet => {
                let own = [
                    ("bind", shared.config.bind.ip().to_string()),
                    ("cluster-enabled", if shared.is_clustered() { "yes" } else { "no" }.to_owned()),
                    ("maxclients", MAX_CLIENTS.to_string()),
                    ("maxmemory", shared.config.maxmemory.to_string()),
                    ("port", shared.config.bind.port().to_string()),
                ];
                config_get(args, &own.each_ref().map(|(name, value)| (*name, &value[..])), &mut self.reply);
            }
            ServerCommand::Wait | ServerCommand::WaitAof => {
                return match parse_wait(args, command == ServerCommand::WaitAof, now) {
                    Ok((wait, deadline)) => self.wait(wait, deadline, now),
                    Err(error) => Some(Err(error)),
                };
            }
        }
        Some(Ok(()))
    }

    /// Waits for the whole log as it stands, which holds this connection's writes.
    fn wait(&mut self, wait: Wait, deadline: Mono, now: Mono) -> Option<Result<(), CommandError>> {
        let shared = &*self.worker.shared;
        // Under the lane, the open frame belongs to the epoch in the view.
        let _lane = shared.store.open(self.worker.index);
        let lease = match &self.worker.view().gate.access {
            Access::Primary(lease) if lease.accepting => lease.clone(),
            Access::Primary(_) => {
                return has_waited_out(&mut self.held_since, now).then_some(Err(CommandError::CLUSTER_DOWN));
            }
            _ if wait.is_for_disk => return Some(Err(WAITAOF_ON_REPLICA)),
            _ => return Some(Err(WAIT_ON_REPLICA)),
        };
        // A write from an earlier epoch may have been lost, and then no replica has it.
        let wrote_in = if wait.replicas > 0 { self.wrote_in.take() } else { self.wrote_in };
        let has_nothing_to_wait_for = wait.replicas == 0 && wrote_in.is_none();
        let frame = if has_nothing_to_wait_for { 0 } else { shared.store.lanes().open_frame() };
        let need = Need { epoch: wrote_in.unwrap_or(lease.epoch), wrote: false, frame };
        self.held.wait(&self.reply.out, need, deadline, wait);
        self.worker.cut_now();
        Some(Ok(()))
    }
}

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
    let deadline = match parse_int(&args[args.len() - 1]) {
        None => return Err(CommandError::new("ERR timeout is not an integer or out of range")),
        Some(..0) => return Err(CommandError::new("ERR timeout is negative")),
        Some(0) => Mono::NEVER,
        Some(millis) => now + Duration::from_millis(millis as u64),
    };
    if local == 1 {
        return Err(CommandError::new(
            "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
        ));
    }
    Ok((Wait { replicas, is_for_disk }, deadline))
}
