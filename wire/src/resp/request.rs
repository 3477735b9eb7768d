//! A connection's input, parsed into batches of requests.
//!
//! Parsing allocates nothing per request, and looks at each byte at most twice however the bytes are cut
//! into reads. Memory follows the bytes that have arrived, never a length that they declare.

use bytes::Bytes;

use super::args::{Args, Span, parse_int};
use super::inline;
use crate::error::CommandError;
use crate::spare::Spare;

pub const MAX_BULK_BYTES: usize = 512 << 20;
const MAX_REQUEST_BYTES: usize = 1 << 30;
/// For an inline command, and for a line that declares a length.
const MAX_LINE_BYTES: usize = 64 << 10;

const MIN_BUFFER_BYTES: usize = 2 << 10;
/// The buffer doubles up to this size while reads fill it, and returns to it after a large request.
const FULL_BUFFER_BYTES: usize = 128 << 10;
/// A request that is larger than this gets a buffer of its own,
const LARGE_REQUEST_BYTES: usize = 64 << 10;
/// with this much room after its long word,
const SLACK_BYTES: usize = 256;
/// but with no more than this many times the bytes that have arrived.
const MAX_FORESIGHT: usize = 64;
const MAX_IDLE_SPANS: usize = 4 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolError {
    #[error("invalid multibulk length")]
    ArgumentCount,
    #[error("invalid bulk length")]
    BulkLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
    #[error("too big mbulk count string")]
    LongCountLine,
    #[error("too big bulk count string")]
    LongLengthLine,
    #[error("too big inline request")]
    LongInline,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("request is larger than 1 GiB")]
    LongRequest,
    #[error("this port speaks Redis's protocol, not HTTP")]
    Http,
}

impl From<ProtocolError> for CommandError {
    fn from(error: ProtocolError) -> Self {
        format!("ERR Protocol error: {error}").into()
    }
}

#[derive(Clone, Copy, Debug)]
struct Request {
    words: Span,
    /// Empty for an inline command, whose bytes have been rewritten.
    raw: Span,
}

/// Read into [`Requests::buffer`], call [`Requests::next_batch`], and serve its requests in order.
#[derive(Debug, Default)]
pub struct Requests {
    bytes: Vec<u8>,
    /// In place of `bytes`, for a batch that is one large request.
    frozen: Option<Bytes>,
    spans: Vec<Span>,
    batch: Vec<Request>,
    /// Where the request that is being parsed starts, in `bytes` and in `spans`.
    start: usize,
    first_span: usize,
    parsed: usize,
    words_due: usize,
    /// How long that request will be at the end of the last word that had to be waited for.
    awaited: usize,
    /// The last read filled the buffer, so more is likely waiting.
    crowded: bool,
    /// The last request was large. If the next is too, only its start should land in a buffer that is not its own.
    expects_large: bool,
}

impl Requests {
    /// The buffer to append input to, with spare capacity. It ends the present batch.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.end_batch();
        // Moving what is left costs no more than serving what goes.
        if self.start > 0 && self.start >= self.bytes.len() / 2 {
            self.discard_served();
        }
        let (len, capacity) = (self.bytes.len(), self.bytes.capacity());
        if self.awaited > LARGE_REQUEST_BYTES {
            self.make_room_for_a_long_word();
        } else if self.expects_large && len == 0 {
            if capacity != MIN_BUFFER_BYTES {
                self.bytes = Vec::with_capacity(MIN_BUFFER_BYTES);
            }
        } else if capacity - len < MIN_BUFFER_BYTES / 2 || (self.crowded && capacity < FULL_BUFFER_BYTES) {
            self.bytes.reserve_exact((2 * capacity).max(MIN_BUFFER_BYTES) - len);
        }
        self.crowded = false;
        &mut self.bytes
    }

    /// Call it before [`Requests::buffer`], and [`Requests::return_buffer`] if there was nothing to read.
    #[inline]
    pub fn borrow_buffer(&mut self, spare: &Spare) {
        if !self.expects_large {
            spare.lend(&mut self.bytes);
        }
    }

    #[inline]
    pub fn return_buffer(&mut self, spare: &Spare) {
        match self.bytes.len() {
            0 if self.bytes.capacity() <= FULL_BUFFER_BYTES => spare.reclaim(&mut self.bytes),
            1..MIN_BUFFER_BYTES => self.bytes.shrink_to(2 * MIN_BUFFER_BYTES),
            _ => {}
        }
    }

    /// The present batch's bytes, if it is one large request in memory of its own, which may be kept.
    #[inline]
    pub fn shared(&self) -> Option<&Bytes> {
        self.frozen.as_ref()
    }

    /// The bytes that have arrived and are in no batch yet.
    #[inline]
    pub fn waiting_bytes(&self) -> usize {
        self.bytes.len() - self.start
    }

    /// Whether so much waits to be served that reading should pause.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.waiting_bytes() > MAX_REQUEST_BYTES + MAX_LINE_BYTES
    }

    /// Ends the present batch and parses the next, of at most `limit` requests. An empty batch needs
    /// more input. An error comes only after the requests before it have had their batch.
    #[inline]
    pub fn next_batch(&mut self, limit: usize) -> Result<usize, ProtocolError> {
        self.end_batch();
        self.crowded |= self.bytes.len() == self.bytes.capacity();
        while self.batch.len() < limit && self.parsed < self.bytes.len() {
            if self.words_due == 0 && self.parse_usual(limit) {
                continue;
            }
            match self.parse_request() {
                Ok(true) => {
                    let is_large = self.start == 0 && self.parsed > LARGE_REQUEST_BYTES;
                    (self.start, self.first_span, self.awaited) = (self.parsed, self.spans.len(), 0);
                    if is_large && self.freeze() {
                        break;
                    }
                }
                Ok(false) => break,
                Err(error) if self.batch.is_empty() => return Err(error),
                Err(_) => break,
            }
        }
        if let Some(last) = self.batch.last() {
            self.expects_large = last.raw.range().len() > LARGE_REQUEST_BYTES;
        }
        Ok(self.batch.len())
    }

    /// Request `index` of the present batch. It has at least one word.
    #[inline]
    pub fn get(&self, index: usize) -> Args<'_> {
        Args { bytes: self.batch_bytes(), spans: &self.spans[self.batch[index].words.range()] }
    }

    /// The request as it arrived, unless it was an inline command.
    #[inline]
    pub fn raw(&self, index: usize) -> Option<&[u8]> {
        Some(&self.batch_bytes()[self.batch[index].raw.range()]).filter(|raw| !raw.is_empty())
    }

    #[inline]
    fn batch_bytes(&self) -> &[u8] {
        self.frozen.as_deref().unwrap_or(&self.bytes)
    }

    #[cold]
    fn make_room_for_a_long_word(&mut self) {
        let (arrived, capacity) = (self.waiting_bytes(), self.bytes.capacity());
        let wanted = (self.awaited + SLACK_BYTES).min((MAX_FORESIGHT * arrived).max(MIN_BUFFER_BYTES));
        let is_worth_a_move = wanted > self.awaited || wanted >= 2 * capacity;
        if self.bytes.len() < capacity && (capacity >= self.start + self.awaited || !is_worth_a_move) {
            return;
        }
        // Growing by less than half would make a request of many long words quadratic.
        let mut own = Vec::with_capacity(wanted.max(arrived + arrived / 2));
        if self.start > 0 {
            self.discard_served();
        }
        own.extend_from_slice(&self.bytes);
        self.bytes = own;
    }

    /// Gives the buffer to the request that has just ended, unless too much of it is not that request's.
    #[cold]
    fn freeze(&mut self) -> bool {
        let is_snug = self.bytes.capacity() - self.parsed <= self.parsed / 16;
        if is_snug {
            let rest = self.bytes.split_off(self.parsed);
            self.frozen = Some(std::mem::replace(&mut self.bytes, rest).into());
            (self.start, self.parsed) = (0, 0);
        }
        is_snug
    }

    #[inline]
    fn end_batch(&mut self) {
        self.frozen = None;
        self.batch.clear();
        if self.first_span > 0 {
            self.spans.drain(..std::mem::take(&mut self.first_span));
            self.spans.shrink_to(MAX_IDLE_SPANS);
        }
    }

    #[inline]
    fn discard_served(&mut self) {
        let served = std::mem::take(&mut self.start);
        self.bytes.drain(..served);
        self.parsed -= served;
        for span in &mut self.spans {
            *span = Span { start: span.start - served as u32, end: span.end - served as u32 };
        }
        if !(FULL_BUFFER_BYTES / 2..=16 * FULL_BUFFER_BYTES).contains(&served) {
            self.bytes.shrink_to(FULL_BUFFER_BYTES);
        }
    }

    /// Takes the requests that are whole and have only short counts and lengths, as nearly all do.
    /// Returns whether there was any.
    #[inline(never)]
    fn parse_usual(&mut self, limit: usize) -> bool {
        let Self { bytes, spans, batch, .. } = self;
        let (mut start, mut first_span) = (self.parsed, self.first_span);
        let usual = |start: usize, spans: &mut Vec<Span>| {
            let (count, mut at) = short_number_line(bytes, start, b'*').filter(|(count, _)| *count > 0)?;
            for _ in 0..count {
                let (len, word) = short_number_line(bytes, at, b'$')?;
                spans.push(Span::new(word..word + len));
                at = word + len + 2;
            }
            (at <= bytes.len()).then_some(at)
        };
        while batch.len() < limit
            && let Some(end) = usual(start, spans)
        {
            batch.push(Request { words: Span::new(first_span..spans.len()), raw: Span::new(start..end) });
            (start, first_span) = (end, spans.len());
        }
        spans.truncate(first_span);
        let has_any = start > self.parsed;
        if has_any {
            (self.parsed, self.start, self.first_span) = (start, start, first_span);
        }
        has_any
    }

    /// Returns whether a request ended. Stops where the same error would be found again.
    fn parse_request(&mut self) -> Result<bool, ProtocolError> {
        let bytes = &self.bytes[..];
        if self.words_due == 0 {
            if bytes[self.parsed] != b'*' {
                return self.parse_inline();
            }
            let (invalid, long) = (ProtocolError::ArgumentCount, ProtocolError::LongCountLine);
            let Some((count, next)) = number_line(bytes, self.parsed, invalid, long)? else {
                return Ok(false);
            };
            if count > i64::from(i32::MAX) {
                return Err(invalid);
            }
            self.parsed = next;
            if count <= 0 {
                return Ok(true);
            }
            self.words_due = count as usize;
        }
        while self.words_due > 0 {
            match bytes.get(self.parsed) {
                Some(b'$') => {}
                Some(&other) => return Err(ProtocolError::NotBulk(other)),
                None => return Ok(false),
            }
            let (invalid, long) = (ProtocolError::BulkLength, ProtocolError::LongLengthLine);
            let Some((len, start)) = number_line(bytes, self.parsed, invalid, long)? else {
                return Ok(false);
            };
            if !(0..=MAX_BULK_BYTES as i64).contains(&len) {
                return Err(invalid);
            }
            let end = start + len as usize;
            if end - self.start > MAX_REQUEST_BYTES {
                return Err(ProtocolError::LongRequest);
            }
            if bytes.len() < end + 2 {
                self.awaited = end + 2 - self.start;
                return Ok(false);
            }
            self.spans.push(Span::new(start..end));
            self.parsed = end + 2;
            self.words_due -= 1;
        }
        let words = Span::new(self.first_span..self.spans.len());
        self.batch.push(Request { words, raw: Span::new(self.start..self.parsed) });
        Ok(true)
    }

    fn parse_inline(&mut self) -> Result<bool, ProtocolError> {
        let (start, end) = (self.start, self.bytes.len().min(self.start + MAX_LINE_BYTES + 1));
        let Some(len) = memchr::memchr(b'\n', &self.bytes[start..end]) else {
            return if end - start > MAX_LINE_BYTES { Err(ProtocolError::LongInline) } else { Ok(false) };
        };
        let (line, spans) = (&mut self.bytes[start..start + len], &mut self.spans);
        if is_http(line) {
            return Err(ProtocolError::Http);
        }
        if inline::split(line, |word| spans.push(Span::new(start + word.start..start + word.end))).is_none() {
            // The line is half rewritten. Leave it as one that fails in the same way.
            line.fill(b' ');
            line[0] = b'"';
            spans.truncate(self.first_span);
            return Err(ProtocolError::UnbalancedQuotes);
        }
        self.parsed = start + len + 1;
        if spans.len() > self.first_span {
            self.batch.push(Request { words: Span::new(self.first_span..spans.len()), raw: Span::new(0..0) });
        }
        Ok(true)
    }
}

/// A web page can make a browser send a request whose headers or body would pass for inline commands.
fn is_http(line: &[u8]) -> bool {
    let mut words = line.trim_ascii().split(|&byte| byte == b' ');
    let (first, target, last) = (words.next().unwrap_or_default(), words.next(), words.next_back());
    let is_request = target.is_some_and(|target| target.starts_with(b"/") || first == b"OPTIONS")
        && last.is_some_and(|last| last.starts_with(b"HTTP/"));
    is_request || first.eq_ignore_ascii_case(b"POST") || first.eq_ignore_ascii_case(b"Host:")
}

/// Like [`number_line`], for a line of this `kind` with up to three digits, and some bytes after it.
#[inline(always)]
fn short_number_line(bytes: &[u8], at: usize, kind: u8) -> Option<(usize, usize)> {
    let digit = |byte: u8| usize::from(byte - b'0');
    match *bytes.get(at..at + 6)?.first_chunk::<6>().filter(|line| line[0] == kind)? {
        [_, a @ b'0'..=b'9', b'\r', ..] => Some((digit(a), at + 4)),
        [_, a @ b'1'..=b'9', b @ b'0'..=b'9', b'\r', ..] => Some((digit(a) * 10 + digit(b), at + 5)),
        [_, a @ b'1'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', b'\r', _] => {
            Some((digit(a) * 100 + digit(b) * 10 + digit(c), at + 6))
        }
        _ => None,
    }
}

/// The number after the type byte at `at`, and where the next line starts.
fn number_line(
    bytes: &[u8],
    at: usize,
    invalid: ProtocolError,
    long: ProtocolError,
) -> Result<Option<(i64, usize)>, ProtocolError> {
    let rest = &bytes[at + 1..];
    match memchr::memchr(b'\r', rest) {
        Some(len) if len + 1 < rest.len() => {
            Ok(Some((parse_int(&rest[..len]).ok_or(invalid)?, at + len + 3)))
        }
        None if rest.len() >= MAX_LINE_BYTES => Err(long),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each request's words joined by `|`, then the error if there is one.
    fn parse(input: &[u8], read_size: usize) -> Vec<String> {
        let (mut requests, mut seen) = (Requests::default(), Vec::new());
        for read in input.chunks(read_size) {
            requests.buffer().extend_from_slice(read);
            loop {
                match requests.next_batch(2) {
                    Ok(0) => break,
                    Ok(count) => seen.extend((0..count).map(|index| {
                        requests.get(index).iter().collect::<Vec<_>>().join(&b'|').escape_ascii().to_string()
                    })),
                    Err(error) => return [seen, vec![error.to_string()]].concat(),
                }
            }
        }
        seen
    }

    #[test]
    fn requests_are_the_same_however_the_input_is_cut() {
        let long = "v".repeat(3000);
        let input = format!(
            "*2\r\n$3\r\nGET\r\n$0\r\n\r\n*0\r\n*-1\r\n\r\nPING\r\n*2\r\n$4\r\nECHO\r\n$3000\r\n{long}\r\n \
             set \"a\\x41\\n\" 'it\\'s'\n*1\r\n$12\r\nab\r\ncdefghij\r\n"
        );
        for read_size in [1, 2, 3, 7, 100, 5000] {
            let echo = format!("ECHO|{long}");
            assert_eq!(
                parse(input.as_bytes(), read_size),
                ["GET|", "PING", &echo, "set|aA\\n|it\\'s", "ab\\r\\ncdefghij"]
            );
        }
    }

    #[test]
    fn an_error_follows_the_good_requests_before_it() {
        for (bad, error) in [
            ("*x\r\n", "invalid multibulk length"),
            ("*2147483648\r\n", "invalid multibulk length"),
            ("*1\r\n+OK\r\n", "expected '$', got '+'"),
            ("*1\r\n$-1\r\n", "invalid bulk length"),
            ("*1\r\n$536870913\r\n", "invalid bulk length"),
            ("get \"a\\\"\r\n", "unbalanced quotes in request"),
            ("get 'a'b\r\n", "unbalanced quotes in request"),
            ("PUT /x HTTP/1.1\r\nDEL a\r\n", "this port speaks Redis's protocol, not HTTP"),
            ("host: a\r\nDEL a\r\n", "this port speaks Redis's protocol, not HTTP"),
            (&"a".repeat(70_000), "too big inline request"),
            (&format!("*{}", "1".repeat(70_000)), "too big mbulk count string"),
            (&format!("*1\r\n${}", "1".repeat(70_000)), "too big bulk count string"),
        ] {
            assert_eq!(parse(format!("PING\r\n{bad}").as_bytes(), 100_000), ["PING", error]);
        }
    }

    #[test]
    fn a_large_request_ends_up_in_memory_of_its_own_however_it_arrives() {
        let value: Vec<u8> = (0..1_000_000).map(|at| (at % 251) as u8).collect();
        let large = [b"*4\r\n$3\r\nSET\r\n$1\r\nk\r\n$1000000\r\n", &value[..], b"\r\n$2\r\nNX\r\n"].concat();
        let input = [b"PING\r\n", &large[..], &large, b"PING\r\n"].concat();
        for read_size in [7, 1500, 65_536, usize::MAX] {
            let (mut requests, mut rest, mut seen) = (Requests::default(), &input[..], Vec::new());
            while !rest.is_empty() {
                let buffer = requests.buffer();
                let len = read_size.min(rest.len()).min(buffer.capacity() - buffer.len());
                buffer.extend(rest.split_off(..len).unwrap());
                while let count @ 1.. = requests.next_batch(8).unwrap() {
                    for index in 0..count {
                        assert!(requests.get(index).get(2).is_none_or(|word| word == value));
                        seen.push((
                            requests.get(index).len(),
                            requests.shared().is_some_and(|it| *it == large),
                        ));
                    }
                }
            }
            assert_eq!(seen, [(1, false), (4, true), (4, true), (1, false)], "{read_size}");
        }
    }

    #[test]
    fn a_large_request_behind_another_gets_its_own_memory_though_a_spare_buffer_would_hold_it() {
        let large = [b"*2\r\n$4\r\nECHO\r\n$70000\r\n", &[b'x'; 70_000][..], b"\r\n"].concat();
        let (mut requests, spare) = (Requests::default(), Spare::default());
        let are_shared = [(); 2].map(|()| {
            spare.reclaim(&mut Vec::with_capacity(FULL_BUFFER_BYTES));
            let mut rest = &large[..];
            while requests.next_batch(8).unwrap() == 0 {
                requests.borrow_buffer(&spare);
                let buffer = requests.buffer();
                buffer.extend(rest.split_off(..rest.len().min(buffer.capacity() - buffer.len())).unwrap());
            }
            requests.shared().is_some()
        });
        assert_eq!(are_shared, [false, true]);
    }

    #[test]
    fn a_declared_length_reserves_nothing() {
        let mut requests = Requests::default();
        requests.buffer().extend_from_slice(b"*2000000000\r\n$536870912\r\nabc");
        assert_eq!(requests.next_batch(1), Ok(0));
        assert!(requests.buffer().capacity() <= 2 * MIN_BUFFER_BYTES && requests.spans.capacity() == 0);
    }
}
