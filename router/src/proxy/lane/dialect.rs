//! The state that a lane's link is put into before it carries a part.

use std::rc::Rc;

use seawall_wire::database::Database;
use seawall_wire::resp::{Protocol, Reply};

use crate::proxy::ClientId;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    pub protocol: Protocol,
    pub database: Database,
    pub no_touch: bool,
    /// The restricted user whose scripts the link carries.
    pub scripts_as: Option<Rc<str>>,
    /// Its commands may wait for an origin.
    pub is_private: bool,
    /// Set if the link is one tracking client's.
    pub tracker: Option<Rc<Tracker>>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Tracker {
    pub client: ClientId,
    pub request: Vec<Vec<u8>>,
}

impl Dialect {
    pub fn plain(protocol: Protocol) -> Self {
        Self { protocol, ..Self::default() }
    }

    /// Writes the requests that set a link up, and returns how many they are. The last asks for its id.
    pub fn write(&self, out: &mut Reply) -> usize {
        let database = self.database.to_string();
        let requests = [
            // The node then takes every `SELECT`, and answers `MOVED` to each command for a database that it lacks.
            (true, &["CLIENT", "CAPA", "ROUTER"][..]),
            (self.is_private, &["CLIENT", "CAPA", "PRIVATE"]),
            (self.protocol == Protocol::Resp3, &["HELLO", "3"]),
            (self.database != 0, &["SELECT", &database]),
            (self.no_touch, &["CLIENT", "NO-TOUCH", "ON"]),
        ];
        let mut count = 0;
        for (_, words) in requests.iter().filter(|(is_needed, _)| *is_needed) {
            out.bulks(*words);
            count += 1;
        }
        self.tracker.iter().for_each(|tracker| out.bulks(&tracker.request));
        out.bulks(["CLIENT", "ID"]);
        count + usize::from(self.tracker.is_some()) + 1
    }
}
