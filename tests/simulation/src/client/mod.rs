//! The clients' machine, and a connection from it.

mod bound;
mod guarded;
mod workload;

use std::cell::RefCell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

pub use guarded::Filling;
use seawall_wire::io::Platform;
use seawall_wire::resp::Reply;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
pub use workload::{Client, Keys, Workload};

use crate::history::Value;
use crate::platform::{Machine, Simulated, Stream};

/// Every role listens here, each on its own machine.
pub const PORT: u16 = 6379;
pub const REDIRECT_PORT: u16 = 6380;

const CONNECT_LIMIT: Duration = Duration::from_millis(200);
/// Longer than a node or a router holds a command.
const EXCHANGE_LIMIT: Duration = Duration::from_secs(12);

type Job = Pin<Box<dyn Future<Output = ()>>>;

/// All that a server has sent on a connection so far.
pub type Heard = Rc<RefCell<Vec<Value>>>;

/// Starts tasks on the clients' machine from outside the simulation.
pub struct Clients {
    pub platform: Simulated,
    jobs: mpsc::UnboundedSender<Job>,
}

/// The result of a task on the clients' machine, once it has one.
pub struct Pending<T>(Rc<RefCell<Option<T>>>);

impl<T> Pending<T> {
    pub fn is_done(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub(crate) fn take(&self) -> Option<T> {
        self.0.take()
    }
}

impl Clients {
    /// Also returns the program for the machine to run.
    pub fn new(platform: Simulated) -> (Self, impl Future<Output = ()>) {
        let (jobs, mut queue) = mpsc::unbounded_channel::<Job>();
        let spawner = platform.clone();
        let program = async move {
            while let Some(job) = queue.recv().await {
                spawner.spawn(job);
            }
        };
        (Self { platform, jobs }, program)
    }

    pub fn begin<T: 'static>(&self, task: impl Future<Output = T> + 'static) -> Pending<T> {
        let result = Rc::new(RefCell::new(None));
        let pending = Pending(Rc::clone(&result));
        let job = Box::pin(async move { drop(result.replace(Some(task.await))) });
        self.jobs.send(job).expect("the clients' machine never stops");
        pending
    }

    /// Pipelines `commands` on a new connection, which stays open for as long as the server keeps it.
    pub fn listen(&self, server: Machine, commands: Vec<String>) -> Heard {
        let (platform, heard) = (self.platform.clone(), Heard::default());
        let record = Rc::clone(&heard);
        self.begin::<io::Result<()>>(async move {
            let mut connection = Connection::open(&platform, server, PORT).await?;
            connection.send(&commands).await?;
            loop {
                let value = connection.receive().await?;
                record.borrow_mut().push(value);
            }
        });
        heard
    }

    /// Pipelines `commands` on a new connection. A failure stands in for each missing reply.
    pub fn exchange(&self, server: Machine, port: u16, commands: Vec<String>) -> Pending<Vec<Value>> {
        let platform = self.platform.clone();
        self.begin(async move {
            let mut replies = Vec::new();
            let talk = async {
                let mut connection = Connection::open(&platform, server, port).await?;
                connection.send(&commands).await?;
                while replies.len() < commands.len() {
                    replies.push(connection.receive().await?);
                }
                io::Result::Ok(())
            };
            if let Err(error) = within(&platform, EXCHANGE_LIMIT, talk).await {
                replies.resize(commands.len(), Value::Error(format!("no reply: {}", error.kind())));
            }
            replies
        })
    }
}

async fn within<T>(
    platform: &Simulated,
    limit: Duration,
    work: impl Future<Output = io::Result<T>>,
) -> io::Result<T> {
    platform.timeout(limit, work).await?
}

struct Connection {
    stream: BufReader<Stream>,
    opened_at: Duration,
}

impl Connection {
    async fn open(platform: &Simulated, server: Machine, port: u16) -> io::Result<Self> {
        let opened_at = platform.0.world.now();
        let stream = within(platform, CONNECT_LIMIT, Stream::connect(&platform.0, server, port)).await?;
        Ok(Self { stream: BufReader::new(stream), opened_at })
    }

    /// Spaces separate a command's words.
    async fn send(&mut self, commands: &[String]) -> io::Result<()> {
        let mut requests = Reply::default();
        for command in commands {
            requests.bulks(command.split(' ').collect::<Vec<_>>());
        }
        self.stream.write_all(&requests.out.take_pieces().concat()).await
    }

    async fn receive(&mut self) -> io::Result<Value> {
        let mut line = String::new();
        self.stream.read_line(&mut line).await?;
        let (kind, rest) = line.strip_suffix("\r\n").ok_or(io::ErrorKind::UnexpectedEof)?.split_at(1);
        Ok(match (kind, rest.parse::<i64>()) {
            ("+", _) => Value::Text(rest.into()),
            ("-", _) => Value::Error(rest.into()),
            (":", Ok(number)) => Value::Int(number),
            ("$" | "*", Ok(-1)) => Value::Null,
            ("$", Ok(len @ 0..)) => {
                let mut bytes = vec![0; len as usize + 2];
                self.stream.read_exact(&mut bytes).await?;
                Value::Text(String::from_utf8_lossy(&bytes[..len as usize]).into())
            }
            ("*", Ok(len @ 0..)) => {
                let mut items = Vec::new();
                for _ in 0..len {
                    items.push(Box::pin(self.receive()).await?);
                }
                Value::Array(items)
            }
            _ => panic!("a server sent {line:?}, which is not RESP2"),
        })
    }
}
