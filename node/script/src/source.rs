//! The text of a script or library, and what its first line says.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use seawall_wire::error::CommandError;
use seawall_wire::resp::{OwnedArgs, split_inline};
use seawall_wire::topology::scripts::{Code, ScriptId};

pub const MAX_SOURCE_BYTES: usize = 1 << 20;
const MAX_NAME_BYTES: usize = 256;
pub const BAD_NAME: &str = "ERR Library names can only contain letters, numbers, or underscores(_) and must \
                            be at least one character long";

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ScriptFlags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl ScriptFlags {
    /// As scripts spell them.
    pub fn names(self) -> impl Iterator<Item = String> {
        self.iter_names().map(|(name, _)| name.to_lowercase().replace('_', "-"))
    }

    pub(crate) fn named(name: &[u8]) -> Option<Self> {
        Self::all().iter().find(|flag| flag.names().any(|own| own.as_bytes() == name))
    }
}

/// Shared by the catalog and by the engines that have compiled it.
#[derive(Debug)]
pub struct Source {
    pub id: ScriptId,
    pub code: Code,
    is_dropped: AtomicBool,
    was_used: AtomicBool,
}

impl Source {
    pub(crate) fn new(id: ScriptId, code: Code) -> Self {
        Self { id, code, is_dropped: false.into(), was_used: false.into() }
    }

    pub(crate) fn script(body: &[u8]) -> Self {
        Self::new(
            ScriptId::Script(sha1(body)),
            Code { body: Bytes::copy_from_slice(body), functions: Vec::new() },
        )
    }

    /// Tells the engines that the catalog no longer has it.
    pub(crate) fn mark_dropped(&self) {
        self.is_dropped.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_dropped(&self) -> bool {
        self.is_dropped.load(Relaxed)
    }

    /// It reads first, so that workers that share a hot script do not fight over the cache line.
    #[inline]
    pub(crate) fn mark_used(&self) {
        if !self.was_used.load(Relaxed) {
            self.was_used.store(true, Relaxed);
        }
    }

    pub(crate) fn take_used(&self) -> bool {
        self.was_used.swap(false, Relaxed)
    }
}

pub fn sha1(bytes: &[u8]) -> String {
    sha1_smol::Sha1::from(bytes).digest().to_string()
}

pub fn check_size(body: &[u8]) -> Result<(), CommandError> {
    let is_small = body.len() <= MAX_SOURCE_BYTES;
    is_small.then_some(()).ok_or(CommandError::new("ERR a script or library cannot exceed 1 MiB"))
}

pub fn valid_name(name: &[u8]) -> Result<String, CommandError> {
    if name.is_empty() || !name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_') {
        return Err(CommandError::new(BAD_NAME));
    }
    if name.len() > MAX_NAME_BYTES {
        return Err(
            format!("ERR the name of a library or function cannot exceed {MAX_NAME_BYTES} bytes").into()
        );
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}

/// The Lua in a body. It keeps a shebang's line break, so that line numbers stay right.
pub fn without_shebang(body: &[u8]) -> &[u8] {
    &body[shebang_end(body).unwrap_or(0)..]
}

fn shebang_end(body: &[u8]) -> Option<usize> {
    body.starts_with(b"#!").then(|| memchr::memchr(b'\n', body)).flatten()
}

fn words(line: &[u8]) -> Option<OwnedArgs> {
    let (mut line, mut words) = (line.to_vec(), Vec::new());
    split_inline(&mut line, |word| words.push(word))?;
    Some(words.into_iter().map(|word| &line[word]).collect())
}

/// `None` for a script without a shebang.
pub fn script_flags(body: &[u8]) -> Result<Option<ScriptFlags>, CommandError> {
    if !body.starts_with(b"#!") {
        return Ok(None);
    }
    let end = shebang_end(body).ok_or(CommandError::new("ERR Invalid script shebang"))?;
    let words = words(&body[..end]).ok_or(CommandError::new("ERR Invalid engine in script shebang"))?;
    let (words, mut flags) = (words.args(), ScriptFlags::empty());
    if words[0] != *b"#!lua" {
        return Err(CommandError::quoting("ERR Unexpected engine in script shebang: ", &words[0], ""));
    }
    for option in words.from(1).iter() {
        let names = option.strip_prefix(b"flags=");
        let names =
            names.ok_or_else(|| CommandError::quoting("ERR Unknown lua shebang option: ", option, ""))?;
        for name in names.split(|byte| *byte == b',').filter(|_| !names.is_empty()) {
            flags |= ScriptFlags::named(name)
                .ok_or_else(|| CommandError::quoting("ERR Unexpected flag in script shebang: ", name, ""))?;
        }
    }
    Ok(Some(flags))
}

pub fn library_name(body: &[u8]) -> Result<String, CommandError> {
    if !body.starts_with(b"#!") {
        return Err(CommandError::new("ERR Missing library metadata"));
    }
    let words = shebang_end(body).and_then(|end| words(&body[..end]));
    let words = words.ok_or(CommandError::new("ERR Invalid library metadata"))?;
    let (words, mut name) = (words.args(), None);
    for option in words.from(1).iter() {
        let Some((_, value)) =
            option.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name="))
        else {
            return Err(CommandError::quoting("ERR Invalid metadata value given: ", option, ""));
        };
        if name.replace(value).is_some() {
            return Err(CommandError::new(
                "ERR Invalid metadata value, name argument was given multiple times",
            ));
        }
    }
    let name = valid_name(name.ok_or(CommandError::new("ERR Library name was not given"))?)?;
    if !words.is(0, "#!lua") {
        return Err(CommandError::quoting("ERR Engine '", &words[0][2..], "' not found"));
    }
    Ok(name)
}
