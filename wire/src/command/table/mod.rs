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

mod acl;
mod admin;
mod bitmap;
mod bloom;
mod cache;
mod client;
mod cluster;
mod cuckoo;
mod geo;
mod hash;
mod hyperloglog;
mod keyspace;
mod limit;
mod list;
mod pubsub;
mod script;
mod server;
mod session;
mod set;
mod sorted_set;
mod stream;
mod string;
mod transaction;

pub use acl::AclCommand;
pub use admin::AdminCommand;
pub use bitmap::BitmapCommand;
pub use bloom::BloomCommand;
pub use cache::CacheCommand;
pub use client::ClientCommand;
pub use cluster::ClusterCommand;
pub use cuckoo::CuckooCommand;
pub use geo::GeoCommand;
pub use hash::HashCommand;
pub use hyperloglog::HyperLogLogCommand;
pub use keyspace::KeyspaceCommand;
pub use limit::LimitCommand;
pub use list::ListCommand;
pub use pubsub::PubSubCommand;
pub use script::ScriptCommand;
pub use server::ServerCommand;
pub use session::SessionCommand;
pub use set::SetCommand;
pub use sorted_set::SortedSetCommand;
pub use stream::StreamCommand;
pub use string::StringCommand;
pub use transaction::TransactionCommand;

use super::Spec;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Data(DataCommand),
    Session(SessionCommand),
    Server(ServerCommand),
    Acl(AclCommand),
    Admin(AdminCommand),
    Client(ClientCommand),
    PubSub(PubSubCommand),
    Script(ScriptCommand),
    Cluster(ClusterCommand),
    Transaction(TransactionCommand),
}

/// The commands that the store executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataCommand {
    Keyspace(KeyspaceCommand),
    String(StringCommand),
    Hash(HashCommand),
    List(ListCommand),
    Set(SetCommand),
    SortedSet(SortedSetCommand),
    Stream(StreamCommand),
    Bitmap(BitmapCommand),
    HyperLogLog(HyperLogLogCommand),
    Geo(GeoCommand),
    Cache(CacheCommand),
    Limit(LimitCommand),
    Bloom(BloomCommand),
    Cuckoo(CuckooCommand),
}

pub(super) fn rows() -> impl Iterator<Item = &'static Spec> {
    let data = [
        string::ROWS,
        keyspace::ROWS,
        hash::ROWS,
        list::ROWS,
        set::ROWS,
        sorted_set::ROWS,
        stream::ROWS,
        bitmap::ROWS,
        hyperloglog::ROWS,
        geo::ROWS,
        cache::ROWS,
        limit::ROWS,
        bloom::ROWS,
        cuckoo::ROWS,
    ];
    let node = [acl::ROWS, admin::ROWS, client::ROWS, pubsub::ROWS, script::ROWS];
    data.into_iter()
        .chain(node)
        .chain([session::ROWS, server::ROWS, cluster::ROWS, transaction::ROWS])
        .flatten()
}
