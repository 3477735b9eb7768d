//! The commands that inspect or steer the node as a whole.

use seawall_wire::command::table::AdminCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::Args;

use super::config;
use super::connection::Connection;
use super::execute::Outcome;

impl<P: Platform> Connection<P> {
    pub fn call_admin(&mut self, command: AdminCommand, args: Args<'_>) -> Outcome {
        use AdminCommand as C;
        let (shared, reply) = (&*self.worker.shared, &mut self.reply);
        match command {
            C::ConfigSet => {
                config::set(shared, args)?;
                reply.ok();
            }
            C::ConfigResetStat => {
                shared.stats.reset(shared.store.totals());
                reply.ok();
            }
            C::ConfigRewrite => {
                return Err(CommandError::new(
                    "ERR Seawall never writes its config file; edit the file instead",
                ));
            }
        }
        Ok(())
    }
}
