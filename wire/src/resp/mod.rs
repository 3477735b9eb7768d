//! Redis's client protocol, versions 2 and 3.

mod args;
mod double;
mod inline;
mod reply;
mod request;
mod scan;

pub use args::{Args, OwnedArgs, parse_int};
pub use double::{DoubleText, format_double};
pub use inline::split as split_inline;
pub use reply::{Protocol, Reply};
pub use request::{MAX_BULK_BYTES, ProtocolError, Requests};
pub use scan::{MalformedReply, ReplyScanner, first_line};
