//! Makes one reply of the replies to a part that is a whole transaction.

use std::borrow::Cow;

#[derive(Debug, Default)]
pub struct Unit {
    seen: u32,
    first_error: Option<Vec<u8>>,
}

impl Unit {
    /// `None` for the `preludes` replies before that of `EXEC`. If the node has refused a command,
    /// that error stands for the `EXECABORT` that follows, since it says whether to repeat the part.
    #[cold]
    pub fn take<'a>(&mut self, preludes: u32, reply: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if self.seen == preludes {
            let cause = std::mem::take(self).first_error.filter(|_| reply.starts_with(b"-EXECABORT"));
            return Some(cause.map_or(reply.into(), Cow::Owned));
        }
        self.seen += 1;
        if reply[0] == b'-' {
            self.first_error.get_or_insert_with(|| reply.to_vec());
        }
        None
    }
}
