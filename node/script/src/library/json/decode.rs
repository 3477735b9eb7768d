//! `cjson.decode`.

use mlua::{Error, Result, Table, Value};

use super::{ARRAY_MARK, JsonSettings, Setting};
use crate::MAX_DEPTH;
use crate::native::Call;

enum Token {
    Punctuation(u8),
    Scalar(Value),
    End,
    Bad(&'static str),
}

pub fn decode(call: &Call<'_>, settings: JsonSettings) -> Result<Value> {
    let text = call.bytes(1)?;
    if matches!(text[..], [0, _, ..] | [_, 0, ..]) {
        return Err(call.error("JSON parser does not support UTF-16 or UTF-32"));
    }
    let mut decoder = Decoder { call, settings, text: &text, at: 0, token_at: 0, unescaped: Vec::new() };
    let first = decoder.token()?;
    let value = decoder.value(first, 0)?;
    match decoder.token()? {
        Token::End => Ok(value),
        other => Err(decoder.expected("the end", &other)),
    }
}

struct Decoder<'a> {
    call: &'a Call<'a>,
    settings: JsonSettings,
    text: &'a [u8],
    at: usize,
    /// Where the last token starts, or where it went wrong.
    token_at: usize,
    unescaped: Vec<u8>,
}

impl Decoder<'_> {
    fn value(&mut self, first: Token, depth: usize) -> Result<Value> {
        let is_array = match first {
            Token::Scalar(value) => return Ok(value),
            Token::Punctuation(opening @ (b'[' | b'{')) => opening == b'[',
            other => return Err(self.expected("value", &other)),
        };
        let depth = depth + 1;
        if depth > self.settings.get(Setting::DecodeDepth).min(MAX_DEPTH) {
            let at = self.at;
            return Err(self
                .call
                .error(format!("Found too many nested data structures ({depth}) at character {at}")));
        }
        let table = self.call.lua.create_table()?;
        if is_array && self.settings.get(Setting::MarkArrays) == 1 {
            table.set_metatable(Some(self.call.lua.create_table_from([(ARRAY_MARK, true)])?))?;
        }
        let (closing, next) =
            if is_array { (b']', "comma or array end") } else { (b'}', "comma or object end") };
        for index in 1.. {
            match self.token()? {
                Token::Punctuation(mark) if mark == closing && index == 1 => break,
                first if is_array => table.raw_seti(index, self.value(first, depth)?)?,
                key => self.member(&table, key, depth)?,
            }
            match self.token()? {
                Token::Punctuation(mark) if mark == closing => break,
                Token::Punctuation(b',') => {}
                other => return Err(self.expected(next, &other)),
            }
        }
        Ok(Value::Table(table))
    }

    fn member(&mut self, table: &Table, key: Token, depth: usize) -> Result<()> {
        let Token::Scalar(Value::String(key)) = key else {
            return Err(self.expected("object key string", &key));
        };
        match self.token()? {
            Token::Punctuation(b':') => {}
            other => return Err(self.expected("colon", &other)),
        }
        let first = self.token()?;
        table.raw_set(key, self.value(first, depth)?)
    }

    fn token(&mut self) -> Result<Token> {
        self.call.link.work(16)?;
        self.at += self.text[self.at..].iter().take_while(|byte| b" \t\n\r".contains(byte)).count();
        self.token_at = self.at;
        let rest = &self.text[self.at..];
        let (token, len) = match rest {
            [] | [0, ..] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b',' | b':'), ..] => (Token::Punctuation(*mark), 1),
            [b'"', ..] => return self.string(),
            _ if rest.starts_with(b"true") => (Token::Scalar(Value::Boolean(true)), 4),
            _ if rest.starts_with(b"false") => (Token::Scalar(Value::Boolean(false)), 5),
            _ if rest.starts_with(b"null") => (Token::Scalar(Value::NULL), 4),
            _ => {
                let (is_plain, is_invalid) = (matches!(rest[0], b'-' | b'0'..=b'9'), is_invalid_number(rest));
                let is_allowed =
                    if is_invalid { self.settings.get(Setting::DecodeInvalid) == 1 } else { is_plain };
                match leading_number(rest).filter(|_| is_allowed) {
                    Some((number, len)) => (Token::Scalar(Value::Number(number)), len),
                    None if is_plain || is_allowed => (Token::Bad("invalid number"), 0),
                    None => (Token::Bad("invalid token"), 0),
                }
            }
        };
        self.at += len;
        Ok(token)
    }

    fn string(&mut self) -> Result<Token> {
        self.unescaped.clear();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let plain = memchr::memchr3(b'"', b'\\', 0, rest).unwrap_or(rest.len());
            self.unescaped.extend(&rest[..plain]);
            self.at += plain;
            let problem = match &rest[plain..] {
                [b'"', ..] => {
                    self.at += 1;
                    return self.call.string(&self.unescaped).map(Token::Scalar);
                }
                escape @ [b'\\', b'u', ..] => match unicode_escape(escape) {
                    Some((encoded, len)) => {
                        self.unescaped.extend(encoded.encode_utf8(&mut [0; 4]).as_bytes());
                        self.at += len;
                        continue;
                    }
                    None => "invalid unicode escape code",
                },
                [b'\\', letter, ..] if let Some(index) = memchr::memchr(*letter, b"\"\\/bfnrt") => {
                    self.unescaped.push(b"\"\\/\x08\x0c\n\r\t"[index]);
                    self.at += 2;
                    continue;
                }
                [b'\\', ..] => "invalid escape code",
                _ => "unexpected end of string",
            };
            self.token_at = self.at;
            return Ok(Token::Bad(problem));
        }
    }

    fn expected(&self, wanted: &str, found: &Token) -> Error {
        let found = match found {
            Token::Punctuation(b'{') => "T_OBJ_BEGIN",
            Token::Punctuation(b'}') => "T_OBJ_END",
            Token::Punctuation(b'[') => "T_ARR_BEGIN",
            Token::Punctuation(b']') => "T_ARR_END",
            Token::Punctuation(b':') => "T_COLON",
            Token::Punctuation(_) => "T_COMMA",
            Token::Scalar(Value::String(_)) => "T_STRING",
            Token::Scalar(Value::Number(_)) => "T_NUMBER",
            Token::Scalar(Value::Boolean(_)) => "T_BOOLEAN",
            Token::Scalar(_) => "T_NULL",
            Token::End => "T_END",
            Token::Bad(problem) => problem,
        };
        self.call.error(format!("Expected {wanted} but found {found} at character {}", self.token_at + 1))
    }
}

/// The character that `\uXXXX`, or a surrogate pair of them, stands for, and their length.
fn unicode_escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |sum, digit| Some(sum * 16 + char::from(*digit).to_digit(16)? as u16))
    };
    let decoded = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?.ok()?;
    Some((decoded, 6 * decoded.len_utf16()))
}

fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether it starts with a number that C reads and JSON forbids.
fn is_invalid_number(text: &[u8]) -> bool {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    text.starts_with(b"+")
        || matches!(digits, [b'0', b'x' | b'X' | b'0'..=b'9', ..])
        || ["inf", "nan"].iter().any(|word| starts_with_word(digits, word))
}

/// The number that `text` starts with, and its length.
fn leading_number(text: &[u8]) -> Option<(f64, usize)> {
    let run = |from: usize, is_digit: fn(&u8) -> bool| {
        from + text[from..].iter().take_while(|byte| is_digit(byte)).count()
    };
    let after_sign = |at: usize| at + usize::from(matches!(text.get(at), Some(b'+' | b'-')));
    let start = after_sign(0);
    if let [b'0', b'x' | b'X', digit, ..] = &text[start..]
        && digit.is_ascii_hexdigit()
    {
        let end = run(start + 2, u8::is_ascii_hexdigit);
        let digits = text[start + 2..end].iter().filter_map(|digit| char::from(*digit).to_digit(16));
        let magnitude = digits.fold(0.0, |sum, digit| sum * 16.0 + f64::from(digit));
        return Some((if text[0] == b'-' { -magnitude } else { magnitude }, end));
    }
    let mut end = run(start, u8::is_ascii_digit);
    if text.get(end) == Some(&b'.') {
        end = run(end + 1, u8::is_ascii_digit);
    }
    if matches!(text.get(end), Some(b'e' | b'E'))
        && text.get(after_sign(end + 1)).is_some_and(u8::is_ascii_digit)
    {
        end = run(after_sign(end + 1), u8::is_ascii_digit);
    }
    if let Some(word) = ["infinity", "inf", "nan"].iter().find(|word| starts_with_word(&text[start..], word))
    {
        end = start + word.len();
    }
    Some((str::from_utf8(&text[..end]).ok()?.parse().ok()?, end))
}
