//! A node's name: the one given, else the one in its directory, else its announced address.

use std::io;
use std::path::Path;

use seawall_wire::address::Name;
use seawall_wire::io::{File, Platform};

use crate::{Config, StartError};

const FILE_NAME: &str = "node-name";
/// The file holds these two words, the second being its format version, and then the name.
const HEADING: &str = "seawall-node-name 1";
const MAX_FILE_BYTES: u64 = 1024;

/// Also returns the open file, whose lock keeps a second process out of the directory.
pub fn choose<P: Platform>(platform: &P, config: &Config) -> Result<(Name, Option<P::File>), StartError> {
    let Some(dir) = &config.dir else {
        return Ok((config.name.clone().unwrap_or_else(|| Name::from(&config.announce)), None));
    };
    let path = dir.join(FILE_NAME);
    let (name, file) =
        keep(platform, &path, config.name.clone()).map_err(|cause| StartError::Dir { path, cause })?;
    Ok((name, Some(file)))
}

fn keep<P: Platform>(platform: &P, path: &Path, given: Option<Name>) -> io::Result<(Name, P::File)> {
    let file = platform.open(path)?;
    let stored = read(&file)?;
    // An address would not do here: another node may have it after this one has moved.
    let generated = || format!("node-{:012x}", platform.random() >> 16).parse().expect("it is plain text");
    let name = given.or(stored.clone()).unwrap_or_else(generated);
    if stored.as_ref() != Some(&name) {
        file.resize(0)?;
        file.write_at(0, format!("{HEADING}\n{name}\n").as_bytes())?;
        file.sync()?;
    }
    Ok((name, file))
}

fn read(file: &impl File) -> io::Result<Option<Name>> {
    let mut bytes = vec![0; file.size()?.min(MAX_FILE_BYTES) as usize];
    file.read_at(0, &mut bytes)?;
    if bytes.is_empty() {
        return Ok(None);
    }
    let text = String::from_utf8_lossy(&bytes);
    let name = text
        .trim_start_matches('\u{feff}')
        .strip_prefix(HEADING)
        .filter(|rest| rest.starts_with(['\r', '\n']));
    let problem = format!("expected the line `{HEADING}` and then a name; delete the file to get a new name");
    name.and_then(|name| name.trim().parse().ok())
        .map(Some)
        .ok_or(io::Error::new(io::ErrorKind::InvalidData, problem))
}

#[cfg(test)]
mod tests {
    use seawall_wire::io::Os;

    use super::*;

    #[test]
    fn a_name_is_kept_until_another_is_given_and_a_strange_file_is_left_alone() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(FILE_NAME);
        let name = |given: Option<&str>| {
            keep(&Os, &path, given.map(|name| name.parse().unwrap())).map(|(name, _)| name.to_string())
        };
        assert_eq!(name(None).unwrap(), name(None).unwrap());
        assert_eq!(name(Some("a")).unwrap(), "a");
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "seawall-node-name 1\na\n");
        std::fs::write(&path, "\u{feff}seawall-node-name 1\r\nb\r\n").unwrap();
        assert_eq!(name(None).unwrap(), "b");
        std::fs::write(&path, "seawall-node-name 12\nb\n").unwrap();
        assert_eq!(name(Some("a")).unwrap_err().kind(), io::ErrorKind::InvalidData);
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "seawall-node-name 12\nb\n");
    }
}
