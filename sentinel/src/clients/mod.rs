//! Redis clients on the sentinel's port: health checks, and those that speak Redis Sentinel's protocol.

mod masters;
mod subscriptions;

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use masters::masters;
use openraft::AsyncRuntime;
use seawall_wire::answers::{Info, Mode, Server, Session};
use seawall_wire::command;
use seawall_wire::command::table::{Command, SessionCommand};
use seawall_wire::error::CommandError;
use seawall_wire::io::Platform;
use seawall_wire::resp::{Args, Reply, Requests};
use subscriptions::Subscriptions;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::sentinel::Core;

/// Clients keep their connections in pools. One that subscribes may stay silent for ever.
const IDLE_LIMIT: Duration = Duration::from_secs(300);
const WRITE_LIMIT: Duration = Duration::from_secs(10);
const MAX_REQUEST_BYTES: usize = 64 << 10;
/// The probes share the thread, so a pipeline is answered in small parts.
const REQUESTS_PER_TURN: usize = 4;

const NOT_A_DATA_SERVER: CommandError = CommandError::new(
    "ERR this is a Seawall sentinel, which holds no data; connect to a router or a node, \
     or run `seawall cluster status`",
);
const TOO_LONG: CommandError = CommandError::new("ERR a request to a sentinel cannot exceed 64 KiB");

#[derive(Default)]
struct Client {
    session: Session,
    subscriptions: Subscriptions,
    reply: Reply,
}

impl<P: Platform, R: AsyncRuntime> Core<P, R> {
    pub async fn serve_client(
        &self,
        mut stream: P::Stream,
        from: SocketAddr,
        first: u8,
        has_room: bool,
    ) -> io::Result<()> {
        let session = Session {
            is_on_sentinel: true,
            address: Some(from),
            ..Session::new(self.platform.random() >> 32)
        };
        let mut client = Client { session, ..Client::default() };
        let (mut requests, mut unanswered_bytes) = (Requests::default(), 0);
        requests.buffer().push(first);
        let mut topologies = self.applied.topology.subscribe();
        let mut known = topologies.borrow_and_update().clone();
        let mut is_drained = true;
        while !client.session.quitting {
            let is_subscribed = !client.subscriptions.is_empty();
            tokio::select! {
                biased;
                Ok(()) = topologies.changed() => {
                    let before = std::mem::replace(&mut known, topologies.borrow_and_update().clone());
                    if let Some((before, after)) = before.as_deref().zip(known.as_deref()).filter(|_| is_subscribed) {
                        for switch in masters::switches(before, after) {
                            client.subscriptions.publish("+switch-master", &switch, &mut client.reply);
                        }
                    }
                }
                () = tokio::task::yield_now(), if !is_drained => {}
                read = async { stream.read_buf(requests.buffer()).await }, if is_drained => match read? {
                    0 => break,
                    read => unanswered_bytes += read,
                },
                () = self.platform.sleep(IDLE_LIMIT), if !is_subscribed => break,
            }
            let (login, guard) = (&mut client.session.login, self.observer.guard());
            if !login.is_current(guard) && !login.renew(guard) {
                break;
            }
            let batch = match () {
                () if !has_room => Err(CommandError::TOO_MANY_CLIENTS),
                () => requests.next_batch(REQUESTS_PER_TURN).map_err(CommandError::from),
            };
            match batch {
                Ok(0) if unanswered_bytes > MAX_REQUEST_BYTES => client.dismiss(&TOO_LONG),
                Ok(0) => is_drained = true,
                Ok(count) => {
                    (is_drained, unanswered_bytes) = (false, 0);
                    for index in 0..count {
                        if !client.session.quitting
                            && let Err(error) = self.execute(&mut client, requests.get(index))
                        {
                            client.reply.error(&error);
                        }
                    }
                }
                Err(error) => client.dismiss(&error),
            }
            self.platform.timeout(WRITE_LIMIT, stream.write_all_buf(&mut client.reply.out)).await??;
        }
        Ok(())
    }

    fn execute(&self, client: &mut Client, args: Args<'_>) -> Result<(), CommandError> {
        use SessionCommand as C;
        let Client { session, subscriptions, reply } = client;
        let (guard, unix_time) = (self.observer.guard(), self.platform.unix_time());
        let server =
            Server { guard, mode: Mode::Standalone, is_replica: false, has_databases: false, unix_time };
        // Its subcommands only tell where the primaries are, which any user may know.
        if args.is(0, "sentinel") {
            session.login.require()?;
            return self.answer_sentinel(args, reply);
        }
        let spec = command::resolve(args)?;
        if !session.login.permits(spec, args) {
            return Err(session.login.refusal(spec, args, guard, session.context("toplevel", unix_time)));
        }
        match (spec.name, spec.command) {
            (_, Command::Acl(command)) => session.execute_acl(command, args, server, reply)?,
            ("subscribe" | "psubscribe", _) => subscriptions.add(spec.name, args.from(1), reply)?,
            ("unsubscribe" | "punsubscribe", _) => subscriptions.remove(spec.name, args.from(1), reply),
            ("ping", _) if !subscriptions.is_empty() && !reply.is_resp3() => {
                reply.bulks([b"pong", args.get(1).unwrap_or_default()]);
            }
            ("info", _) => self.answer_info(args, reply),
            ("role", _) => {
                reply.array(2);
                reply.bulk("sentinel");
                let topology = self.topology();
                reply.bulks(topology.iter().flat_map(|it| masters(it)).map(|it| it.name).collect::<Vec<_>>());
            }
            (
                _,
                Command::Session(
                    command @ (C::Ping
                    | C::Echo
                    | C::Hello
                    | C::Auth
                    | C::Quit
                    | C::ClientId
                    | C::ClientGetName
                    | C::ClientSetName
                    | C::ClientSetInfo),
                ),
            ) => session.execute(command, args, server, reply)?,
            _ => return Err(NOT_A_DATA_SERVER),
        }
        Ok(())
    }

    fn answer_info(&self, args: Args<'_>, reply: &mut Reply) {
        let mut info = Info::new(args);
        if info.section("Server") {
            let uptime = self.platform.now().since(self.started_at);
            info.identity("sentinel", self.config.announce.port, self.identity.id, uptime)
                .field("seawall_role", "sentinel")
                .field("seawall_name", &self.identity.name);
        }
        if info.section("Sentinel") {
            let topology = self.topology();
            let masters: Vec<_> = topology.iter().flat_map(|it| masters(it)).collect();
            info.field("sentinel_masters", masters.len());
            for (index, master) in masters.iter().enumerate() {
                info.field(format_args!("master{index}"), master.summary());
            }
        }
        info.finish(reply);
    }
}

impl Client {
    fn dismiss(&mut self, error: &CommandError) {
        self.reply.error(error);
        self.session.quitting = true;
    }
}
