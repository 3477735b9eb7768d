//! `SAVE` and its relatives.

use seawall_wire::command::table::AdminCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::Pause;
use super::connection::Connection;
use super::dispatch::Outcome;
use super::run::Run;
use super::suspended::Suspended;
use crate::persistence::Keeping;

const NO_DIRECTORY: CommandError =
    CommandError::new("ERR this node keeps no data on disk; start it with --dir");
const NO_COPY: CommandError = CommandError::new("ERR this node has no whole copy of a shard to save");

impl<P: Platform> Connection<P> {
    pub fn save(&mut self, run: &Run<'_, '_>, command: AdminCommand, args: Args<'_>) -> Outcome {
        let (shared, is_scheduled) = (&*self.worker.shared, args.len() == 2 && args.is(1, "schedule"));
        if args.len() > 1 && !is_scheduled {
            return Err(CommandError::SYNTAX);
        } else if shared.config.keeping == Keeping::Nothing {
            return Err(NO_DIRECTORY);
        } else if !self.has_copy() || run.view.gate.storage.is_loading {
            return Err(NO_COPY);
        }
        let status = match (command, shared.disk.is_saving()) {
            (AdminCommand::Save, _) => {
                self.suspended = Some(Box::new(Suspended::Saving(shared.disk.request_save())));
                return Ok(());
            }
            (AdminCommand::BgSave, false) => "Background saving started",
            (AdminCommand::BgSave, true) if is_scheduled => "Background saving scheduled",
            (AdminCommand::BgSave, true) => {
                return Err(CommandError::new("ERR Background save already in progress"));
            }
            (_, false) => "Background append only file rewriting started",
            (_, true) => "Background append only file rewriting scheduled",
        };
        shared.disk.request_save();
        self.reply.status(status);
        Ok(())
    }

    /// Returns `None` once it has replied.
    pub(super) fn resume_saving(&mut self, request: u64) -> Option<Pause> {
        let status = self.worker.shared.disk.status.borrow().clone();
        match status.save_error {
            _ if status.saves_served < request && self.has_copy() => return Some(Pause::Role),
            _ if status.saves_served < request => self.reply.error(&NO_COPY),
            Some(cause) => self.reply.error(&format!("ERR the snapshot has failed: {cause}").into()),
            None => self.reply.ok(),
        }
        None
    }

    fn has_copy(&self) -> bool {
        let shared = &*self.worker.shared;
        !shared.is_clustered() || shared.inspect(|agent| agent.origin().and(agent.position())).is_some()
    }
}
