//! The commands that inspect or steer the node as a whole.

use std::sync::atomic::Ordering::Relaxed;

use seawall_store::Tally;
use seawall_wire::command::table::AdminCommand;
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, parse_int};

use super::config;
use super::connection::Connection;
use super::dispatch::Outcome;
use super::run::Run;
use crate::persistence::Keeping;

const DEFAULT_SLOWLOG_COUNT: i64 = 10;

impl<P: Platform> Connection<P> {
    pub fn call_admin(&mut self, run: &mut Run<'_, '_>, command: AdminCommand, args: Args<'_>) -> Outcome {
        use AdminCommand as C;
        let (shared, reply) = (&*self.worker.shared, &mut self.reply);
        match command {
            C::ConfigSet => {
                config::set(shared, args)?;
                shared.apply_settings();
                reply.ok();
                run.db.renew_observed();
                self.choose_path();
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
            C::SlowlogGet if args.len() > 3 => return Err(CommandError::subcommand_syntax(args)),
            C::SlowlogGet => {
                let count =
                    args.get(2).map_or(Some(DEFAULT_SLOWLOG_COUNT), parse_int).filter(|count| *count >= -1);
                let count =
                    count.ok_or(CommandError::new("ERR count should be greater than or equal to -1"))?;
                shared.slowlog.lock().write(count.try_into().unwrap_or(usize::MAX), reply);
            }
            C::SlowlogLen => reply.count(shared.slowlog.lock().len()),
            C::SlowlogReset => {
                shared.slowlog.lock().truncate(0);
                reply.ok();
            }
            C::LatencyLatest => shared.latency.lock().latest(reply),
            C::LatencyHistory => shared.latency.lock().history(&args[2], reply),
            C::LatencyReset => reply.count(shared.latency.lock().reset(args.from(2))),
            C::LatencyGraph => {
                reply.verbatim(
                    shared.latency.lock().graph(&args[2], shared.platform.unix_time().as_secs() as i64)?,
                );
            }
            C::LatencyDoctor => reply.verbatim(shared.latency.lock().report()),
            // As Redis answers with `latency-tracking no`.
            C::LatencyHistogram => reply.map(0),
            C::MemoryStats => {
                let Tally { bytes, keys, .. } = shared.store.totals();
                reply.map(3);
                reply.field("keys.count").int(keys);
                reply.field("keys.bytes-per-key").int(bytes.checked_div(keys).unwrap_or(0));
                reply.field("dataset.bytes").int(bytes);
            }
            C::MemoryHotKeys => shared.hot.list(run.now, reply),
            // As Redis answers on an allocator other than jemalloc.
            C::MemoryPurge => reply.ok(),
            C::MemoryMallocStats => reply.bulk("Stats not supported for the current allocator"),
            C::Save | C::BgSave | C::BgRewriteAof => self.save(run, command, args)?,
            C::LastSave => reply.int(shared.disk.status.borrow().saved_at as i64),
            C::Monitor if run.is_nested => {
                return Err(CommandError::new("ERR MONITOR isn't allowed for DENY BLOCKING client"));
            }
            C::Monitor => {
                shared.oversight.set_monitor(&self.card, true);
                if !std::mem::replace(&mut self.modes_mut().is_monitor, true) {
                    self.reply.ok();
                }
                self.show_profile();
            }
            C::Shutdown => {
                check_shutdown(args.from(1), shared.config.keeping != Keeping::Nothing)?;
                shared
                    .disk
                    .skips_last_snapshot
                    .store((1..args.len()).any(|at| args.is(at, "nosave")), Relaxed);
                tracing::info!(client = %self.card.address, "a client has sent SHUTDOWN");
                shared.shutdown.notify_one();
                self.session.quitting = true;
            }
        }
        Ok(())
    }
}

fn check_shutdown(options: Args<'_>, has_disk: bool) -> Outcome {
    let count = |name| (0..options.len()).filter(|&at| options.is(at, name)).count();
    let counts @ [save, no_save, _, force, abort] = ["save", "nosave", "now", "force", "abort"].map(count);
    if counts.iter().sum::<usize>() < options.len()
        || save.min(no_save) > 0
        || (1..options.len()).contains(&abort)
    {
        Err(CommandError::SYNTAX)
    } else if abort > 0 {
        Err(CommandError::new("ERR No shutdown in progress."))
    } else if save > 0 && force == 0 && !has_disk {
        Err(CommandError::new(
            "ERR Errors trying to SHUTDOWN. The node keeps no data on disk, so it cannot SAVE.",
        ))
    } else {
        Ok(())
    }
}
