//! Commands with holes for keys, numbers and values.

use rand::RngExt;
use rand::rngs::SmallRng;
use serde::Deserialize;

const KEY_DIGITS: usize = 12;

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct Template {
    words: Vec<Vec<Piece>>,
}

#[derive(Clone)]
enum Piece {
    Text(String),
    Key,
    Number,
    Value(usize),
}

impl TryFrom<String> for Template {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let piece = |(index, text): (usize, &str)| match text {
            _ if index % 2 == 0 => Ok(Piece::Text(text.into())),
            "tag" => Ok(Piece::Text("{t}".into())),
            "key" => Ok(Piece::Key),
            "number" => Ok(Piece::Number),
            _ => text
                .parse()
                .map(Piece::Value)
                .map_err(|_| format!("{{{text}}} is not key, tag, number or a size")),
        };
        let words =
            text.split_whitespace().map(|word| word.split(['{', '}']).enumerate().map(piece).collect());
        Ok(Self { words: words.collect::<Result<_, _>>()? })
    }
}

impl Template {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        text.to_owned().try_into().map_err(anyhow::Error::msg)
    }

    /// Another command on the same key, with one more word.
    pub fn on_its_key(&self, command: &str, word: String) -> Self {
        Self {
            words: vec![vec![Piece::Text(command.into())], self.words[1].clone(), vec![Piece::Text(word)]],
        }
    }

    /// Appends one request.
    pub fn render(
        &self,
        random: &mut SmallRng,
        mut key: impl FnMut(&mut SmallRng) -> u64,
        out: &mut Vec<u8>,
    ) {
        let mut digits = itoa::Buffer::new();
        out.extend(header(b'*', self.words.len()));
        for pieces in &self.words {
            let start = out.len();
            for piece in pieces {
                match piece {
                    Piece::Text(text) => out.extend(text.as_bytes()),
                    Piece::Key => {
                        let number = digits.format(key(random));
                        out.resize(out.len() + KEY_DIGITS.saturating_sub(number.len()), b'0');
                        out.extend(number.as_bytes());
                    }
                    Piece::Number => out.extend(digits.format(random.random_range(0..1000)).as_bytes()),
                    // Letters, so that no server can store the value as a number.
                    Piece::Value(len) => {
                        let letters = random.random::<u64>().to_le_bytes().map(|byte| b'a' + byte % 26);
                        out.extend(letters.iter().cycle().take(*len));
                    }
                }
            }
            let header = header(b'$', out.len() - start);
            out.splice(start..start, header);
            out.extend(b"\r\n");
        }
    }
}

fn header(kind: u8, count: usize) -> Vec<u8> {
    [&[kind], itoa::Buffer::new().format(count).as_bytes(), b"\r\n"].concat()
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
    }
}
