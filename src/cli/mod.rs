//! Every command and flag, declared once. [`layers`] makes each flag a variable and a TOML key too.

pub mod file;
mod layers;
mod security;

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum, value_parser};
pub use layers::{VARIABLE_PREFIX, parse};
use seawall_node::{Fsync, Keeping, Policy};
use seawall_wire::address::{Address, Name};
use seawall_wire::topology::{Settings, ShardId};
pub use security::{Accounts, Exposure, Login, Peering, Tls, read_users, use_secret};
use tracing::level_filters::LevelFilter;

pub const MAX_THREADS: u16 = 256;
const MAX_SHARDS: i64 = 512;
const MAX_REPLICAS: i64 = 5;
const MIN_FAILOVER_TIMEOUT: Duration = Duration::from_millis(100);
/// A hand-over takes a few tenths of the timeout, and must fit in the time that a stopping node has.
const MAX_FAILOVER_TIMEOUT: Duration = Duration::from_secs(10);

/// A clustered cache that speaks Redis Cluster's protocol
#[derive(Debug, Parser)]
#[command(name = "seawall", version, after_help = "Start with `seawall up`, then connect to port 6379.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// A TOML file whose keys are this command's flags. Flags and variables override it
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    /// What to log to stderr: off, error, warn, info, debug or trace
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info", display_order = 100)]
    pub log_level: LevelFilter,
    #[command(flatten)]
    pub peering: Peering,
    /// For the children of `up` and of the tests
    #[arg(long, global = true, hide = true)]
    pub end_with_parent: bool,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run a whole cluster on this machine, until interrupted
    Up(Up),
    /// Run a data server: a member of a cluster with --join, or else standalone
    Node(Node),
    /// Run one of the sentinels, which form the shards and fail them over
    Sentinel(Sentinel),
    /// Run a router, which makes the cluster look like one Redis server
    Router(Router),
    /// Inspect or change a running cluster
    #[command(subcommand)]
    Cluster(Cluster),
    /// Check, apply or show the rules for key patterns
    #[command(subcommand)]
    Rules(Rules),
    /// Check, apply or show the users of a cluster
    #[command(subcommand)]
    Users(Users),
    /// Load the keys of a rule that has an origin, at a set rate
    Warm(Warm),
    /// List the biggest keys of a cluster, or of one node
    Keys(Keys),
    /// Load an RDB file or a backup, or copy a live Redis, Valkey or Redis Cluster
    Import(Import),
    /// Write the data to an RDB file that Redis loads, or to a backup that carries everything
    Export(Export),
    #[command(hide = true)]
    Sweep { scratch: PathBuf },
}

#[derive(Debug, Args)]
pub struct Up {
    /// The proxy port. The redirect port is the next, then come the sentinels and the nodes
    #[arg(long, default_value_t = 6379, value_parser = port())]
    pub port: u16,
    #[command(flatten)]
    pub shape: Shape,
    /// Where the cluster keeps its topology and data between runs [default: nothing is kept]
    #[arg(long, value_parser = directory())]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub durability: Durability,
    /// Worker threads in each node, and in the router [default: the cores, shared among the shards]
    #[arg(long, value_name = "N", value_parser = threads())]
    pub threads: Option<u16>,
    /// Memory for all the nodes together, such as 4gb; 0 is no limit [default: 70% of the machine or cgroup]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub maxmemory: Option<u64>,
    /// Which keys go when memory is full: volatile-adaptive, allkeys-adaptive, or one of Redis's policies
    #[arg(long, value_name = "POLICY", default_value_t)]
    pub maxmemory_policy: Policy,
    #[command(flatten)]
    pub network: Network,
    #[command(flatten)]
    pub accounts: Accounts,
}

#[derive(Debug, Args)]
pub struct Node {
    #[command(flatten)]
    pub role: Role,
    /// The sentinels, as HOST:PORT,HOST:PORT [default: run standalone]
    #[arg(long, value_name = "SENTINELS", value_delimiter = ',')]
    pub join: Vec<Address>,
    /// Worker threads [default: the available cores]
    #[arg(long, value_name = "N", value_parser = threads())]
    pub threads: Option<u16>,
    /// Memory for the whole process, such as 512mb or 4gb; 0 is no limit [default: 70% of the machine or cgroup]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    pub maxmemory: Option<u64>,
    /// Which keys go when memory is full: volatile-adaptive, allkeys-adaptive, or one of Redis's policies
    #[arg(long, value_name = "POLICY", default_value_t)]
    pub maxmemory_policy: Policy,
    /// Where the node keeps its name and its data [default: it writes nothing to disk]
    #[arg(long, value_parser = directory())]
    pub dir: Option<PathBuf>,
    #[command(flatten)]
    pub durability: Durability,
    /// The node's failure domain. A shard's copies are placed in different zones
    #[arg(long)]
    pub zone: Option<Name>,
    /// A standalone node's rules for key patterns [default: none]
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    #[command(flatten)]
    pub hot: Hot,
    #[command(flatten)]
    pub accounts: Accounts,
}

#[derive(Debug, Args)]
pub struct Sentinel {
    #[command(flatten)]
    pub role: Role,
    /// Where the sentinel keeps its Raft log
    #[arg(long, value_parser = directory())]
    pub dir: PathBuf,
    /// The whole group, this sentinel included, as HOST:PORT,HOST:PORT [default: this one alone]
    #[arg(long, value_name = "SENTINELS", value_delimiter = ',')]
    pub peers: Vec<Address>,
    #[command(flatten)]
    pub shape: Shape,
}

#[derive(Debug, Args)]
pub struct Router {
    #[command(flatten)]
    pub role: Role,
    #[command(flatten)]
    pub sentinels: Join,
    /// A second port, which sends cluster clients straight to the nodes [default: off]
    #[arg(long, value_name = "PORT", value_parser = port())]
    pub redirect_port: Option<u16>,
    /// Worker threads [default: the available cores]
    #[arg(long, value_name = "N", value_parser = threads())]
    pub threads: Option<u16>,
    #[command(flatten)]
    pub hot: Hot,
}

#[derive(Debug, Args)]
pub struct Hot {
    /// Split a key at this many reads a second, where 16 KiB of replies count as one more; 0 is never
    #[arg(long, value_name = "N", default_value_t = seawall_wire::hot::DEFAULT_HOT_READS)]
    pub hot_key_reads: u32,
}

#[derive(Debug, Subcommand)]
pub enum Cluster {
    /// Show the shards, nodes and sentinels
    Status(Join),
    /// Have a shard's primary hand over to a replica, losing no write
    Failover(OnShard),
    /// Restart a shard whose current copies are gone for good. Stop their processes first
    Abandon(OnShard),
    /// Change the number of shards or replicas while the cluster serves. New ones come from spares
    Resize(Resize),
    /// Have a spare take a node's place, so that the node can be stopped for good
    Drain(Drain),
    /// Even out the shards' slots, memory or traffic while the cluster serves
    Rebalance(Rebalance),
    /// Add a sentinel. Start it first, with the group and itself as its --peers
    AddSentinel(AddSentinel),
    /// Remove a sentinel from the group for good, whether it runs or not
    RemoveSentinel(RemoveSentinel),
    /// Add a sentinel, and remove another once it votes
    ReplaceSentinel(ReplaceSentinel),
    /// Have new sentinels take over a running cluster whose own have lost their disks
    Rebuild(Rebuild),
}

/// Flags under this heading are not settings: a sentinel's `SEAWALL_REPLICAS` must not resize anything.
const REQUEST: &str = "Request";

#[derive(Debug, Args)]
pub struct Resize {
    /// How many shards there are to be
    #[arg(long, help_heading = REQUEST)]
    pub shards: u16,
    /// How many replicas each is to have [default: as now]
    #[arg(long, help_heading = REQUEST)]
    pub replicas: Option<u16>,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Debug, Args)]
pub struct Drain {
    /// The node's name, as `seawall cluster status` shows it
    pub node: Name,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Debug, Args)]
pub struct Rebalance {
    /// What to even out
    #[arg(long, value_enum, ignore_case = true, default_value_t = Weight::Slots, help_heading = REQUEST)]
    pub by: Weight,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Debug, Args)]
pub struct AddSentinel {
    /// Where the new sentinel listens, as HOST:PORT
    pub new: Address,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Debug, Args)]
pub struct RemoveSentinel {
    /// The sentinel's name or address, as `seawall cluster status` shows it
    pub old: Name,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Debug, Args)]
pub struct ReplaceSentinel {
    /// The name or address of the sentinel that is to go
    pub old: Name,
    #[command(flatten)]
    pub by: AddSentinel,
}

#[derive(Debug, Args)]
pub struct Rebuild {
    /// Any node that has kept running, as HOST:PORT
    pub from: Address,
    /// The nodes that do not answer, by name. Make sure that their processes are stopped
    #[arg(long, value_name = "NODES", value_delimiter = ',', help_heading = REQUEST)]
    pub without: Vec<Name>,
    #[command(flatten)]
    pub manner: Manner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Weight {
    /// The number of slots
    Slots,
    /// The bytes of data
    Memory,
    /// The time that the primaries spend on commands, over the next two seconds
    Traffic,
}

#[derive(Debug, Args)]
pub struct Manner {
    /// Check the request and print the plan, but change nothing
    #[arg(long, help_heading = REQUEST)]
    pub dry_run: bool,
    /// Print the outcome as JSON
    #[arg(long, help_heading = REQUEST)]
    pub json: bool,
    #[command(flatten)]
    pub sentinels: Join,
}

#[derive(Debug, Args)]
pub struct OnShard {
    /// The shard's number, as `seawall cluster status` shows it
    pub shard: ShardId,
    #[command(flatten)]
    pub sentinels: Join,
}

#[derive(Debug, Subcommand)]
pub enum Rules {
    /// Replace all of a cluster's rules with those in a TOML file
    Apply {
        file: PathBuf,
        #[command(flatten)]
        sentinels: Join,
    },
    /// Print a cluster's rules, as a file that can be applied
    Show(Join),
    /// Print a file's rules as they are understood, or what is wrong with it
    Check { file: PathBuf },
}

#[derive(Debug, Subcommand)]
pub enum Users {
    /// Replace all of a cluster's users
    Apply {
        #[command(flatten)]
        accounts: Accounts,
        #[command(flatten)]
        exposure: Exposure,
        #[command(flatten)]
        sentinels: Join,
    },
    /// Print a cluster's users, as an ACL file with the hashes of their passwords
    Show(Join),
    /// Print an ACL file's users as they are understood, or what is wrong with it
    Check { file: PathBuf },
}

#[derive(Debug, Args)]
pub struct Warm {
    /// The rule's pattern, such as 'item:<id>'
    pub rule: String,
    /// Keys each second
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rate: u32,
    /// The sentinels, as HOST:PORT,HOST:PORT
    #[arg(long, value_name = "SENTINELS", value_delimiter = ',', required_unless_present = "node")]
    pub join: Vec<Address>,
    /// A standalone node
    #[arg(long, value_name = "HOST:PORT")]
    pub node: Option<Address>,
    /// That node's rules
    #[arg(long, value_name = "FILE")]
    pub rules: Option<PathBuf>,
    #[command(flatten)]
    pub login: Login,
}

#[derive(Debug, Args)]
pub struct Keys {
    /// The keys that take the most memory, of those that take 16 KiB or more
    #[arg(long, required_unless_present = "hot", conflicts_with = "hot")]
    big: bool,
    /// The keys with the most load now, with their rates and their holders
    #[arg(long)]
    pub hot: bool,
    /// The sentinels, as HOST:PORT,HOST:PORT
    #[arg(long, value_name = "SENTINELS", value_delimiter = ',', required_unless_present = "node")]
    pub join: Vec<Address>,
    /// Ask this node alone, such as a standalone one
    #[arg(long, value_name = "HOST:PORT")]
    pub node: Option<Address>,
    /// How many keys to list
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    pub count: u16,
    #[command(flatten)]
    pub login: Login,
}

#[derive(Debug, Args)]
pub struct Import {
    /// A file, or redis://[[USER]:PASSWORD@]HOST[:PORT]. The password may be in SEAWALL_SOURCE_PASSWORD
    pub source: PathBuf,
    /// A standalone node, a router, or any node of a cluster
    #[arg(long, value_name = "HOST:PORT", help_heading = REQUEST)]
    pub to: Address,
    /// After the copy, apply the source's writes until interrupted. The target must start empty
    #[arg(long, help_heading = REQUEST)]
    pub follow: bool,
    /// Overwrite the keys, libraries and rules that the target has already
    #[arg(long, help_heading = REQUEST)]
    pub replace: bool,
    #[command(flatten)]
    pub login: Login,
}

#[derive(Debug, Args)]
pub struct Export {
    /// It is replaced only by a run that reaches the end
    pub file: PathBuf,
    /// A standalone node, a router, or any node of a cluster
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:6379", help_heading = REQUEST)]
    pub from: Address,
    /// [default: seawall if the file's name ends in .seawall, or else redis]
    #[arg(long, value_enum, ignore_case = true, help_heading = REQUEST)]
    pub format: Option<Format>,
    #[command(flatten)]
    pub login: Login,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// An RDB file for Redis. Valkey loads it too, unless a hash's field has a TTL
    Redis,
    /// The same, with the TTLs of fields as Valkey 9 keeps them
    Valkey,
    /// A backup that also carries filters, locks, scripts and rules
    Seawall,
}

#[derive(Debug, Args)]
pub struct Join {
    /// The sentinels, as HOST:PORT,HOST:PORT
    #[arg(long, value_name = "SENTINELS", value_delimiter = ',', required = true)]
    pub join: Vec<Address>,
}

#[derive(Debug, Args)]
pub struct Role {
    /// The port for clients and peers
    #[arg(long, value_parser = port())]
    pub port: u16,
    /// What the cluster knows this process by. No two live processes may share a name
    #[arg(long)]
    pub name: Option<Name>,
    #[command(flatten)]
    pub network: Network,
}

#[derive(Debug, Args)]
pub struct Network {
    /// The IP address to listen on
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub bind: IpAddr,
    /// Where clients and peers reach this process [default: --bind and --port]
    #[arg(long, value_name = "HOST:PORT")]
    pub announce: Option<Address>,
    /// A port that serves /healthz and /readyz [default: off]
    #[arg(long, value_name = "PORT", value_parser = port())]
    pub http_port: Option<u16>,
    #[command(flatten)]
    pub exposure: Exposure,
}

impl Network {
    pub fn socket(&self, port: u16) -> SocketAddr {
        SocketAddr::new(self.bind, port)
    }

    /// A guess among the machine's addresses could send clients astray, so none is made.
    pub fn announced(&self, port: u16) -> anyhow::Result<Address> {
        let address = self.announce.clone().unwrap_or_else(|| self.socket(port).into());
        ensure!(
            !address.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified()),
            "clients and peers cannot be sent to {address}; give --announce HOST:PORT with an address they can reach"
        );
        Ok(address)
    }
}

#[derive(Debug, Args)]
pub struct Durability {
    /// When the log in --dir is synced: always, everysec or no [default: everysec]
    #[arg(long, value_name = "WHEN")]
    pub appendfsync: Option<Fsync>,
    /// Keep no log in --dir, but only a snapshot this often and at a clean stop [default: keep a log]
    #[arg(long, value_name = "TIME", value_parser = snapshot_interval)]
    pub snapshot_every: Option<Duration>,
}

impl Durability {
    pub fn keeping(&self, has_dir: bool) -> anyhow::Result<Keeping> {
        Ok(match (has_dir, self.appendfsync, self.snapshot_every) {
            (false, None, None) => Keeping::Nothing,
            (false, ..) => bail!("--appendfsync and --snapshot-every need a --dir to write to"),
            (true, fsync, None) => Keeping::Log(fsync.unwrap_or(Fsync::EverySecond)),
            (true, None, Some(interval)) => Keeping::Snapshots(interval),
            (true, ..) => bail!("--snapshot-every keeps no log for --appendfsync to sync; give one of them"),
        })
    }
}

#[derive(Debug, Args)]
pub struct Shape {
    /// How many shards a new cluster has [default: 3, or 1 with --unsharded]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=MAX_SHARDS))]
    shards: Option<u16>,
    /// How many replicas each shard of a new cluster has
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u16).range(0..=MAX_REPLICAS))]
    replicas: u16,
    /// How long a primary of a new cluster may be silent before a replica takes over
    #[arg(long, value_name = "TIME", default_value = "500ms", value_parser = failover_timeout)]
    failover_timeout: Duration,
    /// Keep database 0 of a new cluster whole on one shard, for Redis Sentinel clients. Its nodes look standalone
    #[arg(long)]
    unsharded: bool,
}

impl Shape {
    pub fn settings(&self) -> Settings {
        let shards = self.shards.unwrap_or(if self.unsharded { 1 } else { 3 });
        Settings {
            is_unsharded: self.unsharded,
            ..Settings::new(shards, self.replicas, self.failover_timeout)
        }
    }
}

fn port() -> clap::builder::RangedI64ValueParser<u16> {
    value_parser!(u16).range(1..)
}

fn threads() -> clap::builder::RangedI64ValueParser<u16> {
    value_parser!(u16).range(1..=i64::from(MAX_THREADS))
}

/// No shell expands a `~` in a file, and a directory of that name is dangerous to remove.
fn directory() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| {
        if path.starts_with("~") { Err("write the full path in place of ~") } else { Ok(path) }
    })
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    parse_size::Config::new().with_binary().parse_size(text).or(Err("expected a size, such as 512mb or 4gb"))
}

fn failover_timeout(text: &str) -> Result<Duration, String> {
    time_within(text, MIN_FAILOVER_TIMEOUT..=MAX_FAILOVER_TIMEOUT)
}

fn snapshot_interval(text: &str) -> Result<Duration, String> {
    time_within(text, Duration::from_secs(1)..=Duration::from_hours(7 * 24))
}

fn time_within(text: &str, allowed: RangeInclusive<Duration>) -> Result<Duration, String> {
    let timeout = humantime::parse_duration(&text.to_lowercase()).ok().filter(|time| allowed.contains(time));
    timeout.ok_or(format!("expected a time with its unit, from {:?} to {:?}", allowed.start(), allowed.end()))
}
