//! The effect log: how writes reach replicas.
//!
//! A worker appends each write's effects to its own lane, under the locks of the slots written.
//! [`Lanes::cut`] closes the open *frame* and takes one *run* from each lane. Frames are numbered,
//! and are the unit that replicas receive and acknowledge.
//!
//! Within a frame, effects are ordered by *stamp*. A stamp exceeds the last one of its lane, the
//! last one of its slot, and the clock at the start of its batch. Writes to one slot therefore keep
//! their order without a counter that all cores would fight over.
//!
//! A [`Copier`] adds a run of its own, with a `Put` for each key, and so turns the log into a full copy.

mod apply;
mod copy;
mod effect;
mod lanes;
mod relay;

pub use apply::{Applier, Frame};
pub use copy::{Copier, within};
pub use effect::Malformed;
pub(crate) use effect::{Effect, Origin, Words};
pub(crate) use lanes::Journal;
pub use lanes::{Lanes, Run};
