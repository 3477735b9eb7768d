//! The rows of the command table.

/// Declares a family's enum and its `ROWS`. Each row is:
/// variant, name, arity, `[keys]`, `[flags]`, ACL category, and optionally a fan-out.
macro_rules! commands {
    (
        $(#[$doc:meta])* $family:ident => |$member:ident| $command:expr;
        $($variant:ident $name:literal $arity:literal [$($key:expr),*] [$($flag:ident)*] $category:literal $($fanout:expr)?;)*
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $family { $($variant),* }

        pub(super) static ROWS: &[$crate::command::Spec] = {
            #[allow(unused_imports, reason = "each family uses some of them")]
            use $crate::command::{keys::*, table::*, Fanout::{Cursor, Keys, Shards}, Fanout, Flags, Merge::*, Spec};
            &[$(Spec {
                id: 0,
                command: { let $member = $family::$variant; $command },
                name: $name,
                arity: $arity,
                keys: &[$($key),*],
                flags: Flags::empty()$(.union(Flags::$flag))*,
                category: $category,
                fanout: [$($fanout,)? Fanout::None][0],
            }),*]
        };
    };
}

mod cluster;
mod keyspace;
mod server;
mod session;
mod string;

pub use cluster::ClusterCommand;
pub use keyspace::KeyspaceCommand;
pub use server::ServerCommand;
pub use session::SessionCommand;
pub use string::StringCommand;

use super::Spec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Data(DataCommand),
    Session(SessionCommand),
    Server(ServerCommand),
    Cluster(ClusterCommand),
}

/// The commands that the store executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataCommand {
    Keyspace(KeyspaceCommand),
    String(StringCommand),
}

pub(super) fn rows() -> impl Iterator<Item = &'static Spec> {
    [string::ROWS, keyspace::ROWS, session::ROWS, server::ROWS, cluster::ROWS].into_iter().flatten()
}
