//! `SCRIPT` and `FUNCTION`.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use seawall_script::{Name, Policy, ScriptFlags, Source, dump, library_name};
use seawall_wire::command::Flags;
use seawall_wire::command::table::ScriptCommand;
use seawall_wire::error::CommandError;
use seawall_wire::glob;
use seawall_wire::io::Platform;
use seawall_wire::output::Output;
use seawall_wire::peer::codec;
use seawall_wire::resp::{Args, Reply};
use seawall_wire::time::Mono;
use seawall_wire::topology::Topology;
use seawall_wire::topology::overview::Overview;

use crate::client::Pause;
use crate::client::connection::Connection;
use crate::client::dispatch::{Outcome, Request};
use crate::client::run::{Halt, Run};
use crate::client::suspended::Suspended;

/// How long a reply waits for the sentinels to commit its change. The change stands either way.
const COMMIT_PATIENCE: Duration = Duration::from_secs(1);

/// A reply that waits for the sentinels.
pub struct Registering {
    reply: Output,
    edit: u64,
    deadline: Mono,
}

impl<P: Platform> Connection<P> {
    pub fn manage_scripts(
        &mut self,
        run: &mut Run<'_, '_>,
        command: ScriptCommand,
        Request { spec, args, .. }: Request<'_>,
    ) -> Result<Outcome, Halt> {
        use ScriptCommand as C;
        if spec.is(Flags::WRITE) && !run.is_nested {
            self.admit(run, spec.flags, &[])?;
        }
        let worker = self.worker.clone();
        let catalog = &worker.shared.scripts.catalog;
        let mut answer = Reply::new(self.reply.protocol);
        let changed = match command {
            C::ScriptLoad => return Ok(self.load_script(run, args.at(2))),
            C::ScriptKill | C::FunctionKill => return Ok(self.kill_script(command == C::FunctionKill)),
            C::FunctionList => return Ok(self.list_libraries(args)),
            C::ScriptExists | C::FunctionDump | C::FunctionStats => {
                self.describe_scripts(command, args, run.now);
                return Ok(Ok(()));
            }
            C::BackupHead => {
                let (shared, topology) =
                    (&worker.shared, run.view.map.as_ref().map(|map| map.topology().clone()));
                // The users stay behind, since their hashes would tell of their passwords.
                let topology =
                    topology.map(|it| Topology { users: Default::default(), ..Topology::clone(&it) }.into());
                let rules =
                    run.view.map.as_ref().map_or(&shared.config.rules, |map| &map.topology().rules).clone();
                let (is_clustered, scripts) = (shared.is_clustered(), catalog.lock().contents().1);
                self.reply.bulk(codec::encode(&Overview { is_clustered, topology, rules, scripts }));
                return Ok(Ok(()));
            }
            C::ScriptFlush => check_flush(args).map(|()| catalog.lock().flush_scripts()),
            C::FunctionFlush => check_flush(args).map(|()| catalog.lock().flush_libraries()),
            C::FunctionDelete => catalog.lock().delete_library(&args[2]),
            C::FunctionRestore => self.restore_libraries(args),
            C::FunctionLoad => self.load_library(args).map(|name| answer.bulk(name)),
            C::Eval | C::EvalRo | C::EvalSha | C::EvalShaRo | C::FCall | C::FCallRo => {
                unreachable!("these run a script")
            }
        };
        if answer.out.is_empty() {
            answer.ok();
        }
        if spec.is(Flags::WRITE) && !worker.shared.is_clustered() && changed.is_ok() {
            worker.shared.disk.have_libraries_changed.store(true, Relaxed);
            worker.shared.cut_soon.notify_one();
            run.touch(self.reply.out.len(), Flags::WRITE);
        }
        let edit = catalog.lock().last_pending();
        Ok(changed.map(|()| self.reply_when_committed(run, answer.out, edit)))
    }

    /// Returns `None` once it has replied.
    pub(in crate::client) fn resume_registering(&mut self, registering: &mut Registering) -> Option<Pause> {
        let shared = &*self.worker.shared;
        if shared.scripts.awaits(registering.edit) && shared.platform.now() < registering.deadline {
            return Some(Pause::Role);
        }
        self.reply.out.append(&mut registering.reply);
        None
    }

    fn reply_when_committed(&mut self, run: &Run<'_, '_>, mut reply: Output, edit: Option<u64>) {
        edit.inspect(|_| self.worker.shared.scripts.sync_soon());
        match edit.filter(|_| !run.is_nested) {
            Some(edit) => {
                let registering = Registering { reply, edit, deadline: run.now + COMMIT_PATIENCE };
                self.suspended = Some(Box::new(Suspended::Registering(registering)));
            }
            None => self.reply.out.append(&mut reply),
        }
    }

    fn load_script(&mut self, run: &Run<'_, '_>, body: &[u8]) -> Outcome {
        let catalog = &self.worker.shared.scripts.catalog;
        let script = self.worker.engine.borrow_mut().find(catalog, Name::Body(body))?;
        let edit = catalog.lock().load_script(&script.source)?;
        let mut answer = Reply::default();
        answer.bulk(&script.name);
        self.reply_when_committed(run, answer.out, edit);
        Ok(())
    }

    fn load_library(&mut self, args: Args<'_>) -> Result<String, CommandError> {
        let (options, body) = (args.first(args.len() - 1).from(2), args.at(args.len() - 1));
        if let Some(unknown) = options.iter().find(|option| !option.eq_ignore_ascii_case(b"replace")) {
            return Err([b"ERR Unknown option given: ", unknown].concat().into());
        }
        let (name, catalog) = (library_name(body)?, &self.worker.shared.scripts.catalog);
        if options.is_empty() && catalog.lock().has_library(&name, body) {
            return Err(format!("ERR Library '{name}' already exists").into());
        }
        let library = self.worker.engine.borrow_mut().read_library(body)?;
        let policy = if options.is_empty() { Policy::Append } else { Policy::Replace };
        catalog.lock().add_libraries(vec![library], policy).map(|()| name)
    }

    fn restore_libraries(&mut self, args: Args<'_>) -> Outcome {
        let policy = match args.len() {
            5.. => return Err(too_many_words(args)),
            _ if args.len() == 3 || args.is(3, "append") => Policy::Append,
            _ if args.is(3, "replace") => Policy::Replace,
            _ if args.is(3, "flush") => Policy::Flush,
            _ => {
                return Err(CommandError::new(
                    "ERR Wrong restore policy given, value should be either FLUSH, APPEND or REPLACE.",
                ));
            }
        };
        let mut engine = self.worker.engine.borrow_mut();
        let libraries =
            dump::read(&args[2])?.iter().map(|body| engine.read_library(body)).collect::<Result<_, _>>()?;
        self.worker.shared.scripts.catalog.lock().add_libraries(libraries, policy)
    }

    fn describe_scripts(&mut self, command: ScriptCommand, args: Args<'_>, now: Mono) {
        let (scripts, reply) = (&self.worker.shared.scripts, &mut self.reply);
        let catalog = scripts.catalog.lock();
        if command == ScriptCommand::ScriptExists {
            reply.array(args.len() - 2);
            return args.from(2).iter().for_each(|digest| reply.int(catalog.script(digest).is_some().into()));
        }
        if command == ScriptCommand::FunctionDump {
            return reply.bulk(dump::write(catalog.libraries().map(|library| &library.code.body[..])));
        }
        reply.map(2);
        reply.field("running_script");
        match scripts.slow.lock().as_ref().and_then(|slow| Some((slow.since, slow.function.as_ref()?))) {
            Some((since, (name, request))) => {
                reply.map(3);
                reply.field("name").bulk(name);
                reply.field("command").bulks(request.args().iter());
                reply.field("duration_ms").int(now.since(since).as_millis() as i64);
            }
            None => reply.null(),
        }
        reply.field("engines").map(1);
        reply.field("LUA").map(2);
        reply.field("libraries_count").count(catalog.libraries().count());
        reply
            .field("functions_count")
            .count(catalog.libraries().map(|library| library.code.functions.len()).sum());
    }

    fn list_libraries(&mut self, args: Args<'_>) -> Outcome {
        let (mut words, mut pattern, mut with_code) = (args.from(2).iter(), None, false);
        while let Some(word) = words.next() {
            if !with_code && word.eq_ignore_ascii_case(b"withcode") {
                with_code = true;
            } else if pattern.is_none() && word.eq_ignore_ascii_case(b"libraryname") {
                let given =
                    words.next().ok_or(CommandError::new("ERR library name argument was not given"))?;
                glob::check(given)?;
                pattern = Some(given.to_ascii_lowercase());
            } else {
                return Err(CommandError::quoting("ERR Unknown argument ", word, ""));
            }
        }
        let mut libraries: Vec<_> = self.worker.shared.scripts.catalog.lock().libraries().cloned().collect();
        if let Some(pattern) = pattern {
            libraries.retain(|library| glob::matches(&pattern, library.id.name().to_lowercase().as_bytes()));
        }
        self.reply.array(libraries.len());
        libraries.iter().for_each(|library| describe_library(library, with_code, &mut self.reply));
        Ok(())
    }
}

fn describe_library(Source { id, code, .. }: &Source, with_code: bool, reply: &mut Reply) {
    reply.map(3 + usize::from(with_code));
    reply.field("library_name").bulk(id.name());
    reply.field("engine").bulk("LUA");
    reply.field("functions").array(code.functions.len());
    for function in &code.functions {
        reply.map(3);
        reply.field("name").bulk(&function.name);
        reply.field("description").bulk_or_null(function.description.as_ref());
        let flags = ScriptFlags::from_bits_truncate(function.flags);
        reply.field("flags").set(flags.names().count());
        flags.names().for_each(|name| reply.status(name));
    }
    if with_code {
        reply.field("library_code").bulk(&code.body);
    }
}

fn check_flush(args: Args<'_>) -> Outcome {
    match args.len() {
        2 => Ok(()),
        3 if args.is(2, "sync") || args.is(2, "async") => Ok(()),
        _ if args.is(0, "script") => {
            Err(CommandError::new("ERR SCRIPT FLUSH only support SYNC|ASYNC option"))
        }
        3 => Err(CommandError::new("ERR FUNCTION FLUSH only supports SYNC|ASYNC option")),
        _ => Err(too_many_words(args)),
    }
}

fn too_many_words(args: Args<'_>) -> CommandError {
    let before = "ERR unknown subcommand or wrong number of arguments for '";
    CommandError::quoting(before, &args[1], "'. Try FUNCTION HELP.")
}
