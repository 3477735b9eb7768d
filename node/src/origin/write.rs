//! A transaction on an origin, and write-through.
//!
//! The database's row locks fence a deposed primary. A node commits only if it is still the rows'
//! primary *after* it has written them, so a successor's write of any of them waits for that commit.

use std::cell::Cell;
use std::rc::Rc;
use std::slice;
use std::sync::Arc;

use seawall_origin::{Blame, Fault, Row};
use seawall_store::{Commit, Db, Waiter};
use seawall_wire::topology::Epoch;
use seawall_wire::topology::binding::Binding;

use super::host::Scope;
use super::{Engine, error_reply};

pub enum Unwritten {
    Certainly(Fault),
    /// The commit was sent, and not answered.
    Perhaps(Fault),
}

fn deposed() -> Fault {
    Fault::down("the key's primary is changing")
}

impl Engine {
    /// `is_wanted` is asked about each row's key just before the commit.
    pub(super) async fn write(
        &self,
        binding: &Binding,
        rows: &[Row],
        epoch: Epoch,
        is_wanted: impl Fn(&mut Db<'_>, &[u8]) -> bool,
    ) -> Result<(), Unwritten> {
        let is_unsent = Cell::new(true);
        let written = self.call(binding, &is_unsent, async |session| {
            session.stage(binding, rows).await?;
            let is_ours = |(key, _): &Row| {
                let turn = self.try_turn(Scope::Key(key), |db| is_wanted(db, key));
                turn.is_ok_and(|(is_wanted, need)| is_wanted && need.epoch == epoch)
            };
            if !self.host.omits_fence() && !rows.iter().all(is_ours) {
                return session.roll_back().await.map(|()| false);
            }
            is_unsent.set(false);
            session.commit().await.map(|()| true)
        });
        let fault = match written.await {
            Ok(true) => {
                self.counters().commits.add(1);
                self.counters().rows_written.add(rows.len());
                return Ok(());
            }
            Ok(false) => deposed(),
            Err(fault) => fault,
        };
        self.counters().write_failures.add(usize::from(fault.blame != Blame::Row));
        let is_certain = is_unsent.get() || fault.blame != Blame::Database;
        Err(if is_certain { Unwritten::Certainly(fault) } else { Unwritten::Perhaps(fault) })
    }

    /// Until the outcome is known or can no longer change, the key's note keeps it from being loaded,
    /// here and on a successor.
    pub(super) async fn write_through(self: Rc<Self>, commit: Commit, waiter: Arc<Waiter>) {
        let (binding, scope) = (&commit.binding, Scope::Key(&commit.row.0));
        let written = async {
            let ((), need) = self.turn(scope, |_| ()).await.map_err(|_| Unwritten::Certainly(deposed()))?;
            self.confirm(need).await.map_err(|_| Unwritten::Certainly(deposed()))?;
            self.write(binding, slice::from_ref(&commit.row), need.epoch, |db, _| db.may_commit(&commit))
                .await
        };
        let written = written.await;
        if !matches!(written, Err(Unwritten::Perhaps(_))) {
            let _ = self.turn(scope, |db| db.end_commit(&commit, written.is_ok())).await;
        }
        let outcome = written.map_err(|unwritten| match unwritten {
            Unwritten::Certainly(fault) => error_reply(binding, format_args!("not written: {fault}")),
            Unwritten::Perhaps(fault) => {
                error_reply(binding, format_args!("may or may not be written: {fault}"))
            }
        });
        commit.answer(&waiter, outcome);
    }
}
