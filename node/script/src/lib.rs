//! Lua scripts and functions. No sockets, no clock, no async: a [`Host`] runs a script's commands
//! and decides how long it may go on.
//!
//! A node has one [`Catalog`] of sources, and each of its workers an [`Engine`] that compiles and runs them.

mod catalog;
mod convert;
pub mod dump;
mod engine;
mod library;
mod link;
mod native;
mod source;
mod vm;

pub use catalog::{Catalog, Policy};
pub use engine::{Engine, Name, Script};
pub use source::{ScriptFlags, Source, library_name};
pub use vm::{Host, Progress, Verdict};

/// What one script may allocate, and the size of anything that is built from its values.
const MAX_MEMORY_BYTES: usize = 256 << 20;
/// How deep replies, JSON, MessagePack and patterns may nest.
const MAX_DEPTH: usize = 1000;
