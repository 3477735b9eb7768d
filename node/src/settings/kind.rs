//! How a setting's number is written.

use seawall_wire::resp::parse_int;

use crate::audience::{parse_events, show_events};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    /// From the first to the second.
    Int(i64, i64),
    /// A size such as `100`, `2k` or `1gb`.
    Bytes,
    /// One of these words, kept as its index.
    Choice(&'static [&'static str]),
    /// The letters of `notify-keyspace-events`.
    Events,
}

pub const COUNT: Kind = Kind::Int(0, i64::MAX);
pub const FLAG: Kind = Kind::Choice(NO_OR_YES);
const NO_OR_YES: &[&str] = &["no", "yes"];

const UNITS: [(&str, i64); 8] = [
    ("", 1),
    ("b", 1),
    ("k", 1000),
    ("kb", 1 << 10),
    ("m", 1_000_000),
    ("mb", 1 << 20),
    ("g", 1_000_000_000),
    ("gb", 1 << 30),
];

impl Kind {
    /// The error is Redis's reason.
    pub fn parse(self, text: &[u8]) -> Result<i64, String> {
        match self {
            Self::Int(min, max) => match parse_int(text) {
                Some(number) if (min..=max).contains(&number) => Ok(number),
                Some(_) => Err(format!("argument must be between {min} and {max} inclusive")),
                None => Err("argument couldn't be parsed into an integer".into()),
            },
            Self::Events => parse_events(text)
                .ok_or_else(|| "Invalid event class character. Use 'Ag$lshzxeKEtmdn'.".into()),
            Self::Bytes => parse_bytes(text).ok_or_else(|| "argument must be a memory value".into()),
            Self::Choice(words) => {
                match words.iter().position(|word| text.eq_ignore_ascii_case(word.as_bytes())) {
                    Some(index) => Ok(index as i64),
                    None if words == NO_OR_YES => Err("argument must be 'yes' or 'no'".into()),
                    None => Err(format!("argument(s) must be one of the following: {}", words.join(", "))),
                }
            }
        }
    }

    pub fn show(self, value: i64) -> String {
        match self {
            Self::Int(..) | Self::Bytes => value.to_string(),
            Self::Events => show_events(value),
            Self::Choice(words) => words[value as usize].into(),
        }
    }
}

fn parse_bytes(text: &[u8]) -> Option<i64> {
    let (digits, unit) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let (_, scale) = UNITS.iter().find(|(name, _)| unit.eq_ignore_ascii_case(name.as_bytes()))?;
    str::from_utf8(digits).ok()?.parse::<i64>().ok()?.checked_mul(*scale)
}
