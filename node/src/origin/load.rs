//! Read-through.

use std::cell::Cell;
use std::rc::Rc;

use seawall_origin::Blame;
use seawall_store::Fetch;

use super::host::Scope;
use super::{Engine, error_reply};

impl Engine {
    pub(super) async fn load(self: Rc<Self>, load: Fetch) {
        let (Fetch { key, binding, .. }, counters) = (&load, self.counters());
        let loaded =
            self.call(binding, &Cell::new(true), async |session| session.read(binding, key).await).await;
        if loaded.is_ok() { &counters.loads } else { &counters.load_failures }.add(1);
        // A node that has lost the key has redirected its readers.
        let _ = self
            .turn(Scope::Key(key), |db| match &loaded {
                Ok(content) => db.fill(&load, content),
                Err(fault) => {
                    let is_stale =
                        db.fail(&load, &error_reply(binding, fault), fault.blame == Blame::Database);
                    counters.stale_served.add(is_stale.into());
                }
            })
            .await;
    }
}
