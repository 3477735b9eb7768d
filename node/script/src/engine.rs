//! One worker's compiled scripts, and the Lua state that runs them.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use ahash::RandomState;
use bytes::Bytes;
use mlua::RegistryKey;
use parking_lot::Mutex;
use seawall_wire::command::{self, Flags};
use seawall_wire::error::CommandError;
use seawall_wire::resp::Args;
use seawall_wire::topology::scripts::{Code, ScriptId};

use crate::catalog::Catalog;
use crate::source::{self, ScriptFlags, Source};
use crate::vm::{Host, Progress, Vm};

const NO_SCRIPT: CommandError = CommandError::new("NOSCRIPT No matching script. Please use EVAL.");
const NO_FUNCTION: CommandError = CommandError::new("ERR Function not found");

/// How a request names what it wants to run.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    Body(&'a [u8]),
    Digest(&'a [u8]),
    Function(&'a [u8]),
}

/// A compiled script or function.
pub struct Script {
    /// A script's digest, or a function's name.
    pub name: String,
    /// `None` for a script without a shebang.
    pub flags: Option<ScriptFlags>,
    /// Its text names a command that touches slots other than those of its keys.
    pub may_roam: bool,
    pub source: Arc<Source>,
    pub(crate) compiled: RegistryKey,
}

impl Script {
    pub fn is_function(&self) -> bool {
        matches!(self.source.id, ScriptId::Library(_))
    }
}

type Index = HashMap<Bytes, Rc<Script>, RandomState>;

pub struct Engine {
    /// By each kind of [`Name`]. Digests and functions are in lower case.
    indexes: [Index; 3],
    /// Made for the first script, so that a node that runs none does not pay for it.
    vm: Option<Vm>,
    seed: u64,
}

impl Engine {
    pub fn new(seed: u64) -> Self {
        let index = |_| Index::with_hasher(RandomState::with_seeds(seed, !seed, seed.reverse_bits(), 0));
        Self { indexes: [(); 3].map(index), vm: None, seed }
    }

    /// A body that is new is added to the catalog.
    #[inline]
    pub fn find(&mut self, catalog: &Mutex<Catalog>, name: Name<'_>) -> Result<Rc<Script>, CommandError> {
        let script = match self.compiled(name) {
            Some(script) => script.clone(),
            None => self.compile(catalog, name)?,
        };
        script.source.mark_used();
        Ok(script)
    }

    /// Runs a library's own code, to learn what it registers.
    pub fn read_library(&mut self, body: &[u8]) -> Result<Source, CommandError> {
        source::check_size(body)?;
        let id = ScriptId::Library(source::library_name(body)?);
        let functions = self.vm().load_library(source::without_shebang(body));
        self.tidy();
        let functions = functions?.into_iter().map(|(info, _)| info).collect();
        let code = Code { body: Bytes::copy_from_slice(body), functions };
        if code.bytes() > 2 * source::MAX_SOURCE_BYTES {
            return Err(CommandError::new(
                "ERR a library with its functions' descriptions cannot exceed 2 MiB",
            ));
        }
        Ok(Source::new(id, code))
    }

    /// Runs the script that was last found. While it is paused, it can only be resumed, stopped
    /// or abandoned.
    #[inline]
    pub fn start(
        &mut self,
        script: &Rc<Script>,
        keys: Args<'_>,
        argv: Args<'_>,
        host: &mut dyn Host,
    ) -> Progress {
        let progress = self.vm().start(script, keys, argv, host);
        self.tidy();
        progress
    }

    pub fn resume(&mut self, host: &mut dyn Host) -> Progress {
        let progress = self.vm().resume(host);
        self.tidy();
        progress
    }

    /// Ends the script that is paused with `error`, which then also says where it stood.
    pub fn stop(&mut self, error: CommandError, host: &mut dyn Host) -> Progress {
        self.vm().stop(error);
        self.resume(host)
    }

    pub fn abandon(&mut self) {
        self.vm.iter_mut().for_each(Vm::abandon);
        self.tidy();
    }

    #[inline]
    fn vm(&mut self) -> &mut Vm {
        self.vm.get_or_insert_with(|| {
            self.seed = self.indexes[0].hasher().hash_one(self.seed);
            Vm::new(self.seed)
        })
    }

    /// A state that has grown too large is replaced, and its scripts are compiled again when needed.
    #[inline]
    fn tidy(&mut self) {
        if self.vm.as_ref().is_some_and(Vm::is_spent) {
            self.indexes.iter_mut().for_each(Index::clear);
            self.vm = None;
        }
    }

    #[inline]
    fn compiled(&self, name: Name<'_>) -> Option<&Rc<Script>> {
        let in_any_case = |index: usize, name: &[u8]| {
            self.indexes[index].get(name).or_else(|| self.indexes[index].get(&name.to_ascii_lowercase()[..]))
        };
        let script = match name {
            Name::Body(body) => self.indexes[0].get(body),
            Name::Digest(digest) => in_any_case(1, digest),
            Name::Function(function) => in_any_case(2, function),
        };
        script.filter(|script| !script.source.is_dropped())
    }

    #[cold]
    fn compile(&mut self, catalog: &Mutex<Catalog>, name: Name<'_>) -> Result<Rc<Script>, CommandError> {
        match name {
            Name::Body(body) => self.compile_script(body, || catalog.lock().remember(Source::script(body))),
            Name::Digest(digest) => {
                let source = catalog.lock().script(digest).cloned().ok_or(NO_SCRIPT)?;
                self.compile_script(&source.code.body, || source.clone())
            }
            Name::Function(function) => {
                let library = catalog.lock().library_of(function).cloned().ok_or(NO_FUNCTION)?;
                self.compile_library(&library)?;
                self.indexes[2].get(&function.to_ascii_lowercase()[..]).cloned().ok_or(NO_FUNCTION)
            }
        }
    }

    fn compile_script(
        &mut self,
        body: &[u8],
        source: impl FnOnce() -> Arc<Source>,
    ) -> Result<Rc<Script>, CommandError> {
        source::check_size(body)?;
        let flags = source::script_flags(body)?;
        let compiled = self.vm().compile_script(source::without_shebang(body))?;
        let source = source();
        let name = source.id.name().to_owned();
        let script = Rc::new(Script { name, flags, may_roam: may_roam(body), source, compiled });
        self.forget_dropped();
        self.indexes[0].insert(script.source.code.body.clone(), script.clone());
        self.indexes[1].insert(script.name.clone().into(), script.clone());
        Ok(script)
    }

    fn compile_library(&mut self, source: &Arc<Source>) -> Result<(), CommandError> {
        self.forget_dropped();
        let may_roam = may_roam(&source.code.body);
        for (info, compiled) in self.vm().load_library(source::without_shebang(&source.code.body))? {
            let (key, flags) = (info.name.to_ascii_lowercase(), ScriptFlags::from_bits_truncate(info.flags));
            let script =
                Script { name: info.name, flags: Some(flags), may_roam, source: source.clone(), compiled };
            self.indexes[2].insert(key.into(), Rc::new(script));
        }
        Ok(())
    }

    fn forget_dropped(&mut self) {
        self.indexes.iter_mut().for_each(|index| index.retain(|_, script| !script.source.is_dropped()));
    }
}

fn may_roam(body: &[u8]) -> bool {
    let mut quoted = body.split(|byte| matches!(byte, b'"' | b'\''));
    quoted.any(|text| command::by_name(text).is_some_and(|spec| spec.is(Flags::ROAMING)))
}
