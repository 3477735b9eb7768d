//! Lua's patterns. Its own matcher cannot be interrupted, though a pattern can take years, and it
//! recurses without limit.

use std::ops::Range;

use mlua::{MultiValue, Result, Value};

use crate::MAX_DEPTH;
use crate::native::Call;

const MAX_CAPTURES: usize = 32;

#[derive(Clone, Copy)]
enum Capture {
    Open(usize),
    Position(usize),
    Closed(usize, usize),
}

pub struct Matcher<'a> {
    call: &'a Call<'a>,
    text: &'a [u8],
    captures: Vec<Capture>,
}

impl<'a> Matcher<'a> {
    pub fn new(call: &'a Call<'a>, text: &'a [u8]) -> Self {
        Self { call, text, captures: Vec::new() }
    }

    /// Where a match that starts exactly at `at` ends.
    pub fn match_at(&mut self, at: usize, pattern: &[u8]) -> Result<Option<usize>> {
        self.captures.clear();
        self.rest(at, pattern, 0)
    }

    /// The first match from `from` on.
    pub fn search(&mut self, from: usize, pattern: &[u8]) -> Result<Option<Range<usize>>> {
        for start in from..=self.text.len() {
            if let Some(end) = self.match_at(start, pattern)? {
                return Ok(Some(start..end));
            }
        }
        Ok(None)
    }

    /// Without captures in the pattern, the first is the `whole` match.
    pub fn capture(&self, index: usize, whole: Range<usize>) -> Result<Value> {
        match self.captures.get(index) {
            Some(Capture::Closed(start, end)) => self.call.string(&self.text[*start..*end]),
            Some(Capture::Position(at)) => Ok(Value::Integer(*at as i64 + 1)),
            Some(Capture::Open(_)) => Err(self.call.error("unfinished capture")),
            None if index == 0 => self.call.string(&self.text[whole]),
            None => Err(self.call.error("invalid capture index")),
        }
    }

    /// With `whole`, that stands in when the pattern has no captures.
    pub fn captures(&self, whole: Option<Range<usize>>) -> Result<MultiValue> {
        let count = self.captures.len().max(whole.is_some().into());
        (0..count).map(|index| self.capture(index, whole.clone().unwrap_or_default())).collect()
    }

    fn rest(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Result<Option<usize>> {
        if depth > MAX_DEPTH {
            return Err(self.call.error("pattern too complex"));
        }
        let text = self.text;
        loop {
            self.call.link.work(1)?;
            let (end, after) = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == text.len()).then_some(at)),
                [b'(', b')', after @ ..] => return self.open(Capture::Position(at), at, after, depth),
                [b'(', after @ ..] => return self.open(Capture::Open(at), at, after, depth),
                [b')', after @ ..] => return self.close(at, after, depth),
                [b'%', b'b', opening, closing, after @ ..] => (self.balanced(at, *opening, *closing)?, after),
                [b'%', b'b', ..] => return Err(self.call.error("unbalanced pattern")),
                [b'%', b'f', set @ ..] if set.starts_with(b"[") => {
                    let (set, after) = self.split_class(set)?;
                    let has = |at: usize| is_in(text.get(at).copied().unwrap_or(0), set);
                    ((!has(at.wrapping_sub(1)) && has(at)).then_some(at), after)
                }
                [b'%', b'f', ..] => return Err(self.call.error("missing '[' after '%f' in pattern")),
                [b'%', digit @ b'0'..=b'9', after @ ..] => (self.repeated(at, *digit)?, after),
                _ => {
                    let (class, after) = self.split_class(pattern)?;
                    let next = text.get(at).filter(|byte| is_in(**byte, class)).map(|_| at + 1);
                    match after {
                        [b'?', after @ ..] => {
                            match next.map(|next| self.rest(next, after, depth + 1)).transpose()? {
                                Some(Some(end)) => return Ok(Some(end)),
                                _ => (Some(at), after),
                            }
                        }
                        [b'*', after @ ..] => return self.longest(at, 0, class, after, depth),
                        [b'+', after @ ..] => return self.longest(at, 1, class, after, depth),
                        [b'-', after @ ..] => return self.shortest(at, class, after, depth),
                        _ => (next, after),
                    }
                }
            };
            let Some(end) = end else { return Ok(None) };
            (at, pattern) = (end, after);
        }
    }

    fn longest(
        &mut self,
        at: usize,
        least: usize,
        class: &[u8],
        after: &[u8],
        depth: usize,
    ) -> Result<Option<usize>> {
        let mut most = 0;
        while self.text.get(at + most).is_some_and(|byte| is_in(*byte, class)) {
            self.call.link.work(class.len())?;
            most += 1;
        }
        (least..=most).rev().find_map(|len| self.rest(at + len, after, depth + 1).transpose()).transpose()
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], after: &[u8], depth: usize) -> Result<Option<usize>> {
        loop {
            let end = self.rest(at, after, depth + 1)?;
            if end.is_some() || !self.text.get(at).is_some_and(|byte| is_in(*byte, class)) {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, after: &[u8], depth: usize) -> Result<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            return Err(self.call.error("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, after, depth + 1)?;
        self.captures.pop_if(|_| end.is_none());
        Ok(end)
    }

    fn close(&mut self, at: usize, after: &[u8], depth: usize) -> Result<Option<usize>> {
        let mut captures = self.captures.iter().enumerate().rev();
        let Some((index, &Capture::Open(start))) =
            captures.find(|(_, capture)| matches!(capture, Capture::Open(_)))
        else {
            return Err(self.call.error("invalid pattern capture"));
        };
        self.captures[index] = Capture::Closed(start, at);
        let end = self.rest(at, after, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    fn balanced(&self, at: usize, opening: u8, closing: u8) -> Result<Option<usize>> {
        if self.text.get(at) != Some(&opening) {
            return Ok(None);
        }
        let mut unclosed = 1;
        let len = self.text[at + 1..].iter().position(|&byte| {
            unclosed += if byte == closing { -1 } else { i64::from(byte == opening) };
            unclosed == 0
        });
        self.call.link.work(len.unwrap_or(self.text.len() - at))?;
        Ok(len.map(|len| at + len + 2))
    }

    fn repeated(&self, at: usize, digit: u8) -> Result<Option<usize>> {
        match self.captures.get(usize::from(digit.wrapping_sub(b'1'))) {
            Some(&Capture::Closed(start, end)) => {
                self.call.link.work((end - start) / 16)?;
                Ok(self.text[at..].starts_with(&self.text[start..end]).then_some(at + end - start))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(self.call.error("invalid capture index")),
        }
    }

    /// Splits off what matches one byte: a byte, `.`, an escape or a set.
    fn split_class<'p>(&self, pattern: &'p [u8]) -> Result<(&'p [u8], &'p [u8])> {
        let len = match pattern {
            [b'%'] => return Err(self.call.error("malformed pattern (ends with '%')")),
            [b'%', ..] => 2,
            [b'[', rest @ ..] => {
                // The first member may be a `]`.
                let mut at = 1 + usize::from(rest.starts_with(b"^"));
                loop {
                    at += if pattern.get(at) == Some(&b'%') { 2 } else { 1 };
                    match pattern.get(at) {
                        Some(b']') => break self.call.link.work(at).map(|()| at + 1)?,
                        Some(_) => {}
                        None => return Err(self.call.error("malformed pattern (missing ']')")),
                    }
                }
            }
            _ => 1,
        };
        Ok(pattern.split_at(len))
    }
}

#[inline]
fn is_in(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_of_kind(byte, *letter),
        [b'[', b'^', members @ .., b']'] => !is_member(byte, members),
        [b'[', members @ .., b']'] => is_member(byte, members),
        _ => class[0] == byte,
    }
}

fn is_member(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let (is_found, rest) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_of_kind(byte, *letter), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [one, rest @ ..] => (*one == byte, rest),
        };
        if is_found {
            return true;
        }
        members = rest;
    }
}

fn is_of_kind(byte: u8, letter: u8) -> bool {
    let is_of_kind = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => byte.is_ascii_whitespace() || byte == 0x0b,
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_of_kind == letter.is_ascii_lowercase()
}
