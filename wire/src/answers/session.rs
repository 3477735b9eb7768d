//! A client's connection settings, and the commands that need nothing else.

use std::net::SocketAddr;
use std::time::Duration;

use super::describe;
use crate::REDIS_VERSION;
use crate::acl::{self, Context, Guard, Login};
use crate::command::table::{AclCommand, SessionCommand};
use crate::database::{Database, parse_database};
use crate::error::CommandError;
use crate::resp::{Args, Protocol, Reply, parse_int};

const MAX_LABEL_BYTES: usize = 1024;
/// One short name can ask for kilobytes.
const MAX_DESCRIBED: usize = 1024;

/// How a port presents itself to clients.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    #[default]
    Standalone,
    Cluster,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Standalone => "standalone",
            Self::Cluster => "cluster",
        }
    }
}

impl AsRef<str> for Mode {
    fn as_ref(&self) -> &str {
        self.as_str()
    }
}

/// What a session needs to know of the server that it is connected to.
#[derive(Clone, Copy, Debug)]
pub struct Server<'a> {
    pub guard: &'a Guard,
    pub mode: Mode,
    pub is_replica: bool,
    /// Whether there are databases other than 0.
    pub has_databases: bool,
    pub unix_time: Duration,
}

#[derive(Debug, Default)]
pub struct Session {
    pub id: u64,
    pub address: Option<SocketAddr>,
    pub login: Login,
    pub database: Database,
    pub name: String,
    pub library_name: String,
    pub library_version: String,
    /// The client accepts reads from a replica.
    pub read_only: bool,
    /// It is a router's link, which follows redirects whatever the cluster looks like to others.
    pub is_router: bool,
    /// It is a router's link for one client, which may wait for an origin.
    pub is_private: bool,
    /// Its library raises an exception if `ASK` names a node that is not in its map, such as a new shard's.
    pub needs_moved: bool,
    /// It is connected to a sentinel, which has a mode of its own.
    pub is_on_sentinel: bool,
    /// `ASKING` has come since the last redirect.
    pub is_asking: bool,
    /// The connection is to close once its replies are sent.
    pub quitting: bool,
}

impl Session {
    pub fn new(id: u64) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn context(&self, within: &'static str, unix_time: Duration) -> Context {
        Context { within, client: self.id, address: self.address, unix_time }
    }

    pub fn execute_acl(
        &self,
        command: AclCommand,
        args: Args<'_>,
        server: Server<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        acl::execute(command, args, (&self.login, server.guard), server.unix_time, reply)
    }

    pub fn execute(
        &mut self,
        command: SessionCommand,
        args: Args<'_>,
        server: Server<'_>,
        reply: &mut Reply,
    ) -> Result<(), CommandError> {
        use SessionCommand as C;
        match command {
            C::Ping => match args.len() {
                1 => reply.status("PONG"),
                2 => reply.bulk(&args[1]),
                _ => return Err(CommandError::arity("ping")),
            },
            C::Echo => reply.bulk(&args[1]),
            C::Hello => self.hello(args, server, reply)?,
            C::Auth => {
                self.authenticate(args.from(1), server)?;
                reply.ok();
            }
            C::PeerAuth => self.login.prove(args, server.guard, reply)?,
            C::Quit => {
                self.quitting = true;
                reply.ok();
            }
            C::Reset => {
                (self.name, self.read_only, reply.protocol) = (String::new(), false, Protocol::Resp2);
                (self.database, self.login) = (0, Login::default());
                self.login.renew(server.guard);
                reply.status("RESET");
            }
            C::Select => {
                self.database = select(&args[1], server)?;
                reply.ok();
            }
            C::ReadOnly | C::ReadWrite | C::Asking if server.mode == Mode::Standalone => {
                return Err(CommandError::CLUSTER_DISABLED);
            }
            C::ReadOnly | C::ReadWrite => {
                self.read_only = command == C::ReadOnly;
                reply.ok();
            }
            C::Asking => {
                self.is_asking = true;
                reply.ok();
            }
            C::Time => {
                let (seconds, micros) = (server.unix_time.as_secs(), server.unix_time.subsec_micros());
                reply.bulks([seconds.to_string(), micros.to_string()]);
            }
            C::ClientId => reply.int(self.id as i64),
            C::ClientGetName => reply.bulk_or_null(Some(&self.name).filter(|name| !name.is_empty())),
            C::ClientSetName => {
                self.name = label("Client names", &args[2])?;
                reply.ok();
            }
            C::ClientSetInfo => {
                self.set_info(args)?;
                reply.ok();
            }
            C::ClientCapa => {
                self.is_router |= (2..args.len()).any(|at| args.is(at, "router"));
                self.is_private |= (2..args.len()).any(|at| args.is(at, "private"));
                reply.ok();
            }
            C::CommandInfo if args.len() > 2 + MAX_DESCRIBED => {
                return Err(format!("ERR COMMAND INFO takes at most {MAX_DESCRIBED} names").into());
            }
            C::Command | C::CommandInfo => describe::info(args.from(2), reply),
            C::CommandCount => reply.count(describe::top_level().count()),
            C::CommandDocs => describe::docs(args.from(2), reply),
            C::CommandList => describe::list(args.from(2), reply)?,
            C::CommandGetKeys | C::CommandGetKeysAndFlags => {
                describe::keys(args.from(2), command == C::CommandGetKeysAndFlags, reply)?;
            }
            C::Acl
            | C::PubSub
            | C::Slowlog
            | C::Latency
            | C::Client
            | C::Config
            | C::Cluster
            | C::Script
            | C::Function
            | C::Object
            | C::XGroup
            | C::XInfo
            | C::Memory => {
                unreachable!("their arity asks for a subcommand")
            }
            C::AclHelp
            | C::ClientHelp
            | C::PubSubHelp
            | C::SlowlogHelp
            | C::LatencyHelp
            | C::CommandHelp
            | C::ConfigHelp
            | C::ClusterHelp
            | C::ScriptHelp
            | C::FunctionHelp
            | C::ObjectHelp
            | C::XGroupHelp
            | C::XInfoHelp
            | C::MemoryHelp => describe::help(&args[0], reply),
        }
        Ok(())
    }

    fn hello(&mut self, args: Args<'_>, server: Server<'_>, reply: &mut Reply) -> Result<(), CommandError> {
        let protocol = match args.get(1).map(parse_int) {
            None => reply.protocol,
            Some(Some(2)) => Protocol::Resp2,
            Some(Some(3)) => Protocol::Resp3,
            Some(Some(_)) => return Err(CommandError::new("NOPROTO unsupported protocol version")),
            Some(None) => {
                return Err(CommandError::new("ERR Protocol version is not an integer or out of range"));
            }
        };
        let (mut options, mut name, mut credentials) = (args.from(2), None, None);
        while !options.is_empty() {
            if options.is(0, "auth") && options.len() >= 3 {
                credentials = Some(options.from(1).first(2));
                options = options.from(3);
            } else if options.is(0, "setname") && options.len() >= 2 {
                name = Some(label("Client names", &options[1])?);
                options = options.from(2);
            } else {
                return Err(CommandError::quoting("ERR Syntax error in HELLO option '", &options[0], "'"));
            }
        }
        credentials.map_or(Ok(()), |words| self.authenticate(words, server))?;
        if self.login.is_stranger() {
            return Err(CommandError::new(
                "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
                 HELLO <proto> AUTH <user> <pass> option can be used to authenticate the client and \
                 select the RESP protocol version at the same time",
            ));
        }
        if let Some(name) = name {
            self.name = name;
        }
        reply.protocol = protocol;
        reply.map(7);
        reply.field("server").bulk("redis");
        reply.field("version").bulk(REDIS_VERSION);
        reply.field("proto").int(protocol as i64);
        reply.field("id").int(self.id as i64);
        reply.field("mode").bulk(if self.is_on_sentinel { "sentinel" } else { server.mode.as_str() });
        reply.field("role").bulk(if server.is_replica { "replica" } else { "master" });
        reply.field("modules").array(0);
        Ok(())
    }

    fn authenticate(&mut self, words: Args<'_>, server: Server<'_>) -> Result<(), CommandError> {
        self.login.authenticate(words, server.guard, self.context("toplevel", server.unix_time))
    }

    fn set_info(&mut self, args: Args<'_>) -> Result<(), CommandError> {
        let field = if args.is(2, "lib-name") {
            &mut self.library_name
        } else if args.is(2, "lib-ver") {
            &mut self.library_version
        } else {
            return Err(CommandError::quoting("ERR Unrecognized option '", &args[2], "'"));
        };
        *field = label(&String::from_utf8_lossy(&args[2]), &args[3])?;
        self.needs_moved = self.library_name.starts_with("redis-py");
        Ok(())
    }
}

/// The database that `SELECT` asks for.
pub fn select(word: &[u8], server: Server<'_>) -> Result<Database, CommandError> {
    match parse_database(word) {
        Ok(0) => Ok(0),
        Err(error) if error != CommandError::NO_SUCH_DATABASE => Err(error),
        database if server.has_databases => database,
        _ if server.mode == Mode::Cluster => {
            Err(CommandError::new("ERR SELECT is not allowed in cluster mode"))
        }
        _ => Err(CommandError::NO_SUCH_DATABASE),
    }
}

fn label(what: &str, text: &[u8]) -> Result<String, CommandError> {
    if !text.iter().all(u8::is_ascii_graphic) {
        return Err(format!("ERR {what} cannot contain spaces, newlines or special characters.").into());
    }
    if text.len() > MAX_LABEL_BYTES {
        return Err(format!("ERR {what} cannot be longer than {MAX_LABEL_BYTES} bytes.").into());
    }
    Ok(String::from_utf8_lossy(text).into_owned())
}
