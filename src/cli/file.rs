//! Reads a config file into the text that each of its flags would have been given.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use toml::{Table, Value};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// Where a key is first set, as the start of a message.
pub fn line_of(text: &str, key: &str) -> String {
    let sets_it = |line: &str| {
        let written = line.split('=').next().unwrap_or_default();
        plain_key(
            written.trim_matches(|letter: char| letter.is_whitespace() || "\u{feff}\"'[]".contains(letter)),
        ) == plain_key(key)
    };
    text.lines().position(sets_it).map_or(String::new(), |index| format!("line {}: ", index + 1))
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    read_at_most(path, MAX_FILE_BYTES)
}

pub fn read_at_most(path: &Path, limit: u64) -> anyhow::Result<String> {
    let text = io::read_to_string(File::open(path)?.take(limit + 1))?;
    ensure!(text.len() as u64 <= limit, "a config file may hold at most {limit} bytes");
    Ok(text)
}

/// An error shows `example` as what the file should look like.
pub fn parse_toml(text: &str, example: &str) -> anyhow::Result<Table> {
    text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = 1 + before.matches('\n').count();
        // A no-break space or a curly quote, pasted from a web page, looks like what belongs there.
        let blamed = error.span().and_then(|span| text.get(span)).unwrap_or_default();
        let cause = match blamed.chars().find(|letter| !letter.is_ascii()) {
            Some(odd) => format!("the character U+{:04X} (`{odd}`) is out of place", u32::from(odd)),
            None => error.message().into(),
        };
        anyhow!("line {line}: {cause}; write TOML, such as {example}")
    })
}

/// A key may be in any letter case, and have `_` for `-`.
pub fn plain_key(key: &str) -> String {
    key.to_lowercase().replace('_', "-")
}

pub fn parse(text: &str) -> anyhow::Result<BTreeMap<String, String>> {
    let table = parse_toml(text, "port = 7000 or maxmemory = \"4gb\"")?;
    let mut values = BTreeMap::new();
    for (key, value) in table.iter().filter(|(_, value)| !value.as_array().is_some_and(Vec::is_empty)) {
        let flag = plain_key(key);
        let text = flag_text(value).with_context(|| format!("`{key}`"))?;
        ensure!(values.insert(flag, text).is_none(), "`{key}` is set twice; keep one");
    }
    Ok(values)
}

fn flag_text(value: &Value) -> anyhow::Result<String> {
    Ok(match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Boolean(switch) => switch.to_string(),
        Value::Array(items) => items.iter().map(flag_text).collect::<Result<Vec<_>, _>>()?.join(","),
        Value::Table(_) => bail!("the file has no sections; put every key at the top level"),
        _ => bail!("expected a string, a whole number, true, false or a list"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_saved_on_windows_with_other_spellings_reads_like_a_clean_one() {
        let clean = parse("http-port = 80\njoin = \"a:1,b:2\"\n").unwrap();
        assert_eq!(clean["join"], "a:1,b:2");
        assert_eq!(parse("\u{feff}HTTP_Port='80'\r\n\r\n  join = ['a:1', 'b:2'] # two\r\n").unwrap(), clean);
    }

    #[test]
    fn an_empty_list_sets_nothing() {
        assert_eq!(parse("join = []").unwrap(), BTreeMap::new());
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("port = 1\nmaxmemory = 4gb\n", "line 2: "),
            ("port =\u{a0}1", "line 1: the character U+00A0"),
            ("port\u{a0}= 1", "line 1: the character U+00A0"),
            ("name = \u{201c}a\u{201d}", "line 1: the character U+201C"),
            ("[node]\nport = 1\n", "`node`: the file has no sections"),
            ("port = 1.5", "`port`: expected a string"),
            ("http-port = 1\nhttp_port = 2", "`http_port` is set twice"),
        ] {
            let message = format!("{:#}", parse(text).unwrap_err());
            assert!(message.starts_with(cause), "{message}");
        }
    }
}
