//! A key pattern with placeholders, such as `item:<id>`.

use serde::{Deserialize, Serialize};

use crate::resp::parse_int;

const MAX_TEXT_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Template {
    head: String,
    pub parts: Vec<Placeholder>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Placeholder {
    pub name: String,
    pub kind: Kind,
    /// The fixed text that follows it.
    then: String,
}

/// An integer or a UUID has one spelling, so that a row has one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Int,
    Text,
    Uuid,
}

const KINDS: [(&str, Kind); 3] = [("int", Kind::Int), ("text", Kind::Text), ("uuid", Kind::Uuid)];

impl Kind {
    fn admits(self, part: &str) -> bool {
        let is_in_place = |(at, byte): (usize, u8)| match at {
            8 | 13 | 18 | 23 => byte == b'-',
            _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
        };
        match self {
            Self::Int => parse_int(part.as_bytes()).is_some(),
            Self::Text => (1..=MAX_TEXT_BYTES).contains(&part.len()) && !part.contains('\0'),
            Self::Uuid => part.len() == 36 && part.bytes().enumerate().all(is_in_place),
        }
    }
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.contains(['*', '?', '[', '\\']) {
            return Err("with an origin it has placeholders, such as item:<id>, and none of * ? [ \\".into());
        }
        let mut pieces = text.split('<');
        let mut template = Self { head: pieces.next().unwrap_or_default().into(), parts: Vec::new() };
        for piece in pieces {
            let (inside, then) = piece.split_once('>').ok_or("a < lacks its >")?;
            let (name, kind) = inside.split_once(':').unwrap_or((inside, "int"));
            let (name, kind) = (name.trim(), KINDS.iter().find(|it| it.0.eq_ignore_ascii_case(kind.trim())));
            let kind = kind.ok_or("a placeholder's type is int, text or uuid")?.1;
            if name.is_empty() || name_len(name) != name.len() || name == "value" {
                return Err(format!("<{inside}> needs a column's name, and not `value`"));
            }
            if template.parts.iter().any(|earlier| earlier.name == name || earlier.then.is_empty()) {
                return Err("placeholders need different names, and fixed text between them".into());
            }
            template.parts.push(Placeholder { name: name.into(), kind, then: then.into() });
        }
        Ok(template)
    }

    /// What [`Template::parse`] reads as this.
    pub fn text(&self) -> String {
        self.spell(|_, part| match KINDS[1..].iter().find(|it| it.1 == part.kind) {
            Some((kind, _)) => format!("<{}:{kind}>", part.name),
            None => format!("<{}>", part.name),
        })
    }

    /// A pattern for `KEYS` that matches all of its keys.
    pub fn glob(&self) -> String {
        self.spell(|_, _| "*".into())
    }

    /// The key for one value of each placeholder, unless they are of the wrong types.
    pub fn key(&self, values: &[impl AsRef<[u8]>]) -> Option<Vec<u8>> {
        let texts: Option<Vec<_>> = values.iter().map(|it| str::from_utf8(it.as_ref()).ok()).collect();
        let texts = texts.filter(|texts| texts.len() == self.parts.len())?;
        let key = self.spell(|index, _| texts[index].into()).into_bytes();
        self.fits(&key).then_some(key)
    }

    pub fn fits(&self, key: &[u8]) -> bool {
        self.walk(key, |_| {}).is_some()
    }

    /// Each placeholder's value. One ends where the text after it first appears.
    pub fn values<'k>(&self, key: &'k [u8]) -> Option<Vec<&'k str>> {
        let mut values = Vec::new();
        self.walk(key, |value| values.push(value)).map(|()| values)
    }

    fn walk<'k>(&self, key: &'k [u8], mut found: impl FnMut(&'k str)) -> Option<()> {
        let mut rest = str::from_utf8(key).ok()?.strip_prefix(&self.head)?;
        for (index, part) in self.parts.iter().enumerate() {
            let value;
            (value, rest) = match index + 1 == self.parts.len() {
                true => (rest.strip_suffix(&part.then)?, ""),
                false => rest.split_once(&part.then)?,
            };
            part.kind.admits(value).then(|| found(value))?;
        }
        rest.is_empty().then_some(())
    }

    fn spell(&self, value: impl Fn(usize, &Placeholder) -> String) -> String {
        let parts = self.parts.iter().enumerate();
        parts.fold(self.head.clone(), |text, (index, part)| text + &value(index, part) + &part.then)
    }
}

/// The length of the name that `text` starts with.
pub fn name_len(text: &str) -> usize {
    let is_in_name =
        |(at, it): &(usize, u8)| it.is_ascii_alphabetic() || *it == b'_' || *at > 0 && it.is_ascii_digit();
    text.bytes().enumerate().take_while(is_in_name).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_fits_only_with_parts_of_the_right_types_in_their_one_spelling() {
        let template = Template::parse("cart:{<user>}:<sku:text>").unwrap();
        assert_eq!((&*template.glob(), &*template.text()), ("cart:{*}:*", "cart:{<user>}:<sku:text>"));
        assert_eq!(template.values("cart:{-7}:é:'".as_bytes()).unwrap(), ["-7", "é:'"]);
        assert_eq!(template.key(&["7", "a"]).unwrap(), b"cart:{7}:a");
        for key in [&b"cart:{07}:a"[..], b"cart:{1 OR 1}:a", b"cart:{7}:", b"cart:{7}:\xff", b"cart:{7}:\0"] {
            assert!(!template.fits(key), "{}", key.escape_ascii());
        }
        for text in ["a:<id", "a:<>", "a:<x><y>", "a:<x>:<x>", "a:<x:float>", "a:*:<x>", "a:<value>"] {
            assert!(Template::parse(text).is_err(), "{text}");
        }
    }
}
