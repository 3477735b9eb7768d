//! Commands with holes for keys, numbers and values.

use core::fmt::NumBuffer;

use rand::RngExt;
use rand::rngs::SmallRng;
use serde::Deserialize;

const KEY_DIGITS: usize = 12;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    requests: Vec<Vec<Word>>,
}

type Word = Vec<Piece>;

#[derive(Clone)]
enum Piece {
    Text(String),
    Key { digits: usize, divisor: u64, modulus: u64 },
    Number,
    Value(usize),
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let piece = |(index, text): (usize, &str)| match text {
            _ if index % 2 == 0 => Ok(Piece::Text(text.into())),
            "tag" => Ok(Piece::Text("{t}".into())),
            "key" => Ok(Piece::Key { digits: KEY_DIGITS, divisor: 1, modulus: u64::MAX }),
            _ if let Some((sign, amount)) =
                text.strip_prefix("key").and_then(|rest| rest.split_at_checked(1)) =>
            {
                match (sign, amount.parse::<u64>()) {
                    (":", Ok(digits)) => {
                        Ok(Piece::Key { digits: digits as usize, divisor: 1, modulus: u64::MAX })
                    }
                    ("/", Ok(divisor @ 1..)) => Ok(Piece::Key { digits: 1, divisor, modulus: u64::MAX }),
                    ("%", Ok(modulus @ 1..)) => Ok(Piece::Key { digits: 1, divisor: 1, modulus }),
                    _ => Err(format!("{{{text}}} is not key:DIGITS, key/N or key%N")),
                }
            }
            "number" => Ok(Piece::Number),
            _ => text
                .parse()
                .map(Piece::Value)
                .map_err(|_| format!("{{{text}}} is not key, tag, number or a size")),
        };
        let word = |word: &str| word.split(['{', '}']).enumerate().map(piece).collect::<Result<Word, _>>();
        let requests = text.split(" ; ").map(|request| request.split_whitespace().map(word).collect());
        Ok(Self { requests: requests.collect::<Result<_, _>>()? })
    }
}

impl Template {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        text.to_owned().try_into().map_err(anyhow::Error::msg)
    }

    /// Another command on the same key, with one more word.
    pub fn on_its_key(&self, command: &str, word: String) -> Self {
        let key = self.requests[0][1].clone();
        Self { requests: vec![vec![vec![Piece::Text(command.into())], key, vec![Piece::Text(word)]]] }
    }

    /// Appends its requests, and returns how many those are.
    pub fn render(
        &self,
        random: &mut SmallRng,
        mut key: impl FnMut(&mut SmallRng) -> u64,
        out: &mut Vec<u8>,
    ) -> usize {
        for words in &self.requests {
            insert_header(out, out.len(), b'*', words.len());
            for pieces in words {
                let start = out.len();
                pieces.iter().for_each(|piece| piece.render(random, &mut key, out));
                insert_header(out, start, b'$', out.len() - start);
                out.extend(b"\r\n");
            }
        }
        self.requests.len()
    }
}

impl Piece {
    fn render(&self, random: &mut SmallRng, mut key: impl FnMut(&mut SmallRng) -> u64, out: &mut Vec<u8>) {
        let mut text = NumBuffer::new();
        match self {
            Self::Text(text) => out.extend(text.as_bytes()),
            Self::Key { digits, divisor, modulus } => {
                let number = (key(random) / divisor % modulus).format_into(&mut text);
                out.resize(out.len() + digits.saturating_sub(number.len()), b'0');
                out.extend(number.as_bytes());
            }
            Self::Number => out.extend(random.random_range(0..1000_u64).format_into(&mut text).as_bytes()),
            // Letters, so that no server can store the value as a number.
            Self::Value(len) => {
                let (letters, end) =
                    (random.random::<u64>().to_le_bytes().map(|byte| b'a' + byte % 26), out.len() + len);
                (0..len.div_ceil(letters.len())).for_each(|_| out.extend_from_slice(&letters));
                out.truncate(end);
            }
        }
    }
}

fn insert_header(out: &mut Vec<u8>, at: usize, kind: u8, count: usize) {
    let end = out.len();
    out.push(kind);
    out.extend_from_slice(count.format_into(&mut NumBuffer::new()).as_bytes());
    out.extend_from_slice(b"\r\n");
    let len = out.len() - end;
    out[at..].rotate_right(len);
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn a_template_becomes_a_request() {
        let mut out = Vec::new();
        let template = Template::try_from("SET key:{key} {20}".to_owned()).unwrap();
        template.render(&mut SmallRng::seed_from_u64(0), |_| 42, &mut out);
        let value = out.strip_prefix(b"*3\r\n$3\r\nSET\r\n$16\r\nkey:000000000042\r\n$20\r\n").unwrap();
        assert!(value[..20].iter().all(u8::is_ascii_lowercase) && &value[20..] == b"\r\n");
        assert!(Template::try_from("GET {kye}".to_owned()).is_err());

        out.clear();
        let template = Template::parse("A {key:3} ; {key/10}:{key%10}").unwrap();
        assert_eq!(template.render(&mut SmallRng::seed_from_u64(0), |_| 42, &mut out), 2);
        assert_eq!(out, b"*2\r\n$1\r\nA\r\n$3\r\n042\r\n*1\r\n$3\r\n4:2\r\n");
    }
}
