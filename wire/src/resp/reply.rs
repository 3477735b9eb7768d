//! Writes replies in the protocol version that a connection chose.

use core::fmt::NumBuffer;

use crate::error::CommandError;
use crate::output::Output;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protocol {
    #[default]
    Resp2 = 2,
    Resp3 = 3,
}

/// A connection's output. An aggregate is its header followed by that many values.
#[derive(Debug, Default)]
pub struct Reply {
    pub out: Output,
    pub protocol: Protocol,
}

impl Reply {
    pub fn new(protocol: Protocol) -> Self {
        Self { out: Output::default(), protocol }
    }

    #[inline]
    pub fn is_resp3(&self) -> bool {
        self.protocol == Protocol::Resp3
    }

    #[inline]
    pub fn ok(&mut self) {
        self.out.push(b"+OK\r\n");
    }

    pub fn status(&mut self, text: impl AsRef<[u8]>) {
        self.line(b'+', text.as_ref());
    }

    pub fn error(&mut self, error: &CommandError) {
        self.line(b'-', error.as_bytes());
    }

    #[inline]
    pub fn int(&mut self, number: i64) {
        self.number_line(b':', number);
    }

    /// RESP2 has 1 and 0 in their place.
    pub fn boolean(&mut self, value: bool) {
        if self.is_resp3() {
            self.out.push(if value { b"#t\r\n" } else { b"#f\r\n" })
        } else {
            self.int(value.into())
        }
    }

    /// A length or a count, as an integer.
    #[inline]
    pub fn count(&mut self, count: usize) {
        self.int(count as i64);
    }

    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.bulk_with(bytes.len(), |out| out.push(bytes));
    }

    /// A bulk string whose `len` bytes `body` pushes.
    #[inline(always)]
    pub fn bulk_with(&mut self, len: usize, body: impl FnOnce(&mut Output)) {
        self.number_line(b'$', len as i64);
        body(&mut self.out);
        self.out.push(b"\r\n");
    }

    pub fn bulk_or_null(&mut self, bytes: Option<impl AsRef<[u8]>>) {
        match bytes {
            Some(bytes) => self.bulk(bytes),
            None => self.null(),
        }
    }

    /// Text for people, such as `INFO`'s.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if !self.is_resp3() {
            return self.bulk(text);
        }
        self.number_line(b'=', text.len() as i64 + 4);
        [b"txt:", text, b"\r\n"].iter().for_each(|part| self.out.push(part));
    }

    #[inline]
    pub fn null(&mut self) {
        if self.is_resp3() { self.out.push(b"_\r\n") } else { self.out.push(b"$-1\r\n") }
    }

    /// RESP2 has a null of its own for a missing array.
    #[inline]
    pub fn null_array(&mut self) {
        if self.is_resp3() { self.null() } else { self.out.push(b"*-1\r\n") }
    }

    pub fn double(&mut self, number: f64) {
        let text = super::format_double(number);
        if self.is_resp3() { self.line(b',', &text) } else { self.bulk(text) }
    }

    /// Starts an array of `len` pairs, which RESP2 flattens.
    #[inline]
    pub fn pairs(&mut self, len: usize) {
        self.array(if self.is_resp3() { len } else { 2 * len });
    }

    /// Starts one of the [`Reply::pairs`].
    #[inline]
    pub fn pair(&mut self) {
        if self.is_resp3() {
            self.array(2);
        }
    }

    #[inline]
    pub fn array(&mut self, len: usize) {
        self.number_line(b'*', len as i64);
    }

    #[inline]
    pub fn map(&mut self, pairs: usize) {
        if self.is_resp3() { self.number_line(b'%', pairs as i64) } else { self.array(2 * pairs) }
    }

    #[inline]
    pub fn set(&mut self, len: usize) {
        self.number_line(if self.is_resp3() { b'~' } else { b'*' }, len as i64);
    }

    /// Starts something that is not the reply to a request.
    pub fn push(&mut self, len: usize) {
        self.number_line(if self.is_resp3() { b'>' } else { b'*' }, len as i64);
    }

    /// An array of bulk strings, which is also the form of a request.
    pub fn bulks<W: AsRef<[u8]>>(&mut self, words: impl IntoIterator<Item = W, IntoIter: ExactSizeIterator>) {
        let words = words.into_iter();
        self.array(words.len());
        words.for_each(|word| self.bulk(word));
    }

    /// Writes the key of a map entry, for the value to follow.
    pub fn field(&mut self, name: &str) -> &mut Self {
        self.bulk(name);
        self
    }

    #[inline(always)]
    fn number_line(&mut self, kind: u8, number: i64) {
        match number {
            0..10 => self.out.push(&[kind, b'0' + number as u8, b'\r', b'\n']),
            10..100 => {
                self.out.push(&[kind, b'0' + number as u8 / 10, b'0' + number as u8 % 10, b'\r', b'\n'])
            }
            100..1000 => {
                let digit = |power: i64| b'0' + (number / power % 10) as u8;
                self.out.push(&[kind, digit(100), digit(10), digit(1), b'\r', b'\n'])
            }
            _ => self.long_number_line(kind, number),
        }
    }

    fn long_number_line(&mut self, kind: u8, number: i64) {
        self.out.push(&[kind]);
        self.out.push(number.format_into(&mut NumBuffer::new()).as_bytes());
        self.out.push(b"\r\n");
    }

    /// A line break in `text` would end the reply early and start a forged one.
    fn line(&mut self, kind: u8, text: &[u8]) {
        self.out.push(&[kind]);
        for &byte in text {
            self.out.push(&[if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }]);
        }
        self.out.push(b"\r\n");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(protocol: Protocol) -> String {
        let mut reply = Reply::new(protocol);
        reply.map(1);
        reply.field("k").null();
        reply.verbatim("hi");
        reply.int(-120);
        reply.error(&CommandError::quoting("ERR ", b"a\r\n+OK", ""));
        String::from_utf8(reply.out.take_pieces().concat()).unwrap()
    }

    #[test]
    fn each_protocol_gets_its_own_types_and_errors_stay_on_one_line() {
        assert_eq!(written(Protocol::Resp2), "*2\r\n$1\r\nk\r\n$-1\r\n$2\r\nhi\r\n:-120\r\n-ERR a  +OK\r\n");
        assert_eq!(
            written(Protocol::Resp3),
            "%1\r\n$1\r\nk\r\n_\r\n=6\r\ntxt:hi\r\n:-120\r\n-ERR a  +OK\r\n"
        );
    }
}
