//! Finds where each reply ends, without decoding it.

use super::args::parse_int;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the reply is not RESP")]
pub struct MalformedReply;

/// Remembers how far it got in an unfinished reply, so a long one is not scanned again as it arrives.
#[derive(Debug, Default)]
pub struct ReplyScanner {
    scanned: usize,
    /// The values still to come after the one at `scanned`, nested ones included.
    values_after: usize,
}

impl ReplyScanner {
    /// The length of the reply that `bytes` starts with. After `None`, call again with the same
    /// bytes and more.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8]) -> Result<Option<usize>, MalformedReply> {
        loop {
            let Some((kind, text, rest)) = first_line(&bytes[self.scanned..]) else { return Ok(None) };
            let size = || match parse_int(text) {
                Some(-1) => Ok(None),
                number => number.and_then(|size| u32::try_from(size).ok()).map(Some).ok_or(MalformedReply),
            };
            let (body, nested) = match kind {
                b'$' | b'=' | b'!' => (size()?.map_or(0, |len| len as usize + 2), 0),
                b'+' | b'-' | b':' | b'_' | b',' | b'#' | b'(' => (0, 0),
                b'*' | b'~' | b'>' => (0, size()?.unwrap_or(0) as usize),
                b'%' => (0, 2 * size()?.unwrap_or(0) as usize),
                // An attribute comes before the value that it describes.
                b'|' => (0, 2 * size()?.unwrap_or(0) as usize + 1),
                _ => return Err(MalformedReply),
            };
            if rest.len() < body {
                return Ok(None);
            }
            self.scanned = bytes.len() - rest.len() + body;
            match (self.values_after + nested).checked_sub(1) {
                Some(values) => self.values_after = values,
                None => return Ok(Some(std::mem::take(&mut self.scanned))),
            }
        }
    }
}

/// A value's type byte, the text after it, and what follows the line. `None` if the line is unfinished.
#[inline(always)]
pub fn first_line(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (&kind, rest) = bytes.split_first()?;
    // Most lines are a few bytes long, which a plain loop searches faster than `memchr` starts.
    let len = rest.iter().position(|&byte| byte == b'\r')?;
    Some((kind, &rest[..len], rest.get(len + 2..)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_ends_at_its_last_byte_however_it_arrives() {
        let mut scanner = ReplyScanner::default();
        for reply in [
            "+OK\r\n",
            "$-1\r\n",
            "*-1\r\n",
            "*0\r\n",
            "$0\r\n\r\n",
            "$6\r\n\r\n+a\r\n\r\n",
            "*3\r\n:1\r\n*2\r\n_\r\n-ERR no\r\n=5\r\ntxt:a\r\n",
            "%2\r\n+a\r\n,1.5\r\n#t\r\n~1\r\n(12\r\n",
            "|1\r\n+ttl\r\n:3\r\n>1\r\n!1\r\nE\r\n",
        ] {
            let followed = format!("{reply}+NEXT\r\n");
            assert_eq!(scanner.scan(followed.as_bytes()), Ok(Some(reply.len())), "{reply:?}");
            for arrived in 0..reply.len() {
                assert_eq!(scanner.scan(&reply.as_bytes()[..arrived]), Ok(None), "{reply:?}");
            }
            assert_eq!(scanner.scan(reply.as_bytes()), Ok(Some(reply.len())), "{reply:?}");
        }
    }

    #[test]
    fn other_protocols_are_malformed() {
        for bytes in ["HTTP/1.1 400 Bad Request\r\n", "$x\r\n", "*-2\r\n", "%99999999999\r\n"] {
            assert_eq!(ReplyScanner::default().scan(bytes.as_bytes()), Err(MalformedReply), "{bytes:?}");
        }
    }
}
