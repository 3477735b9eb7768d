//! Clusters of separate processes, so that each can be pinned or signalled.

use std::process::{Command, Output};

use anyhow::{Context, ensure};
use seawall_wire::slot::SLOT_COUNT;

use super::{Cores, Process, free_ports, peer, seawall, wait_until};
use crate::Options;

const SENTINELS: u16 = 3;

pub struct Cluster<'a> {
    options: &'a Options,
    join: String,
    pub sentinels: Vec<Process>,
    pub nodes: Vec<Process>,
}

impl<'a> Cluster<'a> {
    /// Returns once every shard serves and every replica is eligible. `flags` go to the sentinels.
    pub fn start(
        options: &'a Options,
        shards: usize,
        replicas: usize,
        flags: &str,
        cores: Cores,
    ) -> anyhow::Result<Self> {
        let mut cluster = Self::without_nodes(options, shards, replicas, flags, cores)?;
        cluster.add_nodes(shards * (1 + replicas), cores)?;
        wait_until("the cluster has formed", || {
            Ok(cluster.count("serving")? == shards && cluster.count("replica")? == shards * replicas)
        })?;
        Ok(cluster)
    }

    /// Returns once the sentinels have a leader.
    pub fn without_nodes(
        options: &'a Options,
        shards: usize,
        replicas: usize,
        flags: &str,
        cores: Cores,
    ) -> anyhow::Result<Self> {
        let first = free_ports(SENTINELS);
        let ports = first..first + SENTINELS;
        let join = ports.clone().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",");
        let sentinel =
            format!("sentinel --dir state --peers {join} --shards {shards} --replicas {replicas} {flags}");
        let sentinels = ports
            .map(|port| Process::start(&options.binary, &format!("{sentinel} --port {port}"), port, cores))
            .collect::<Result<_, _>>()?;
        let cluster = Self { options, join, sentinels, nodes: Vec::new() };
        wait_until("a sentinel leads", || Ok(cluster.count("voter")? + 1 == SENTINELS.into()))?;
        Ok(cluster)
    }

    fn add_nodes(&mut self, count: usize, cores: Cores) -> anyhow::Result<()> {
        for _ in 0..count {
            self.nodes.push(seawall(self.options, &format!("node --threads 1 --join {}", self.join), cores)?);
        }
        Ok(())
    }

    pub fn add_spares(&mut self, count: usize, cores: Cores) -> anyhow::Result<()> {
        self.add_nodes(count, cores)?;
        wait_until("the spares are up", || Ok(self.count("up")? == self.nodes.len() + self.sentinels.len()))
    }

    /// Runs `seawall cluster REQUEST` to its end.
    pub fn order(&self, request: &str) -> anyhow::Result<()> {
        let output = self.ask(request)?;
        ensure!(output.status.success(), "{request} failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    pub fn router(&self, cores: Cores) -> anyhow::Result<Process> {
        let router = seawall(self.options, &format!("router --threads 1 --join {}", self.join), cores)?;
        wait_until("the router reaches every shard", || Ok(router.call("DBSIZE")?.starts_with(':')))?;
        Ok(router)
    }

    pub fn leader(&self) -> anyhow::Result<&Process> {
        let status = self.status()?;
        let row = status.lines().find(|row| row.contains(" leader ")).context("no sentinel leads")?;
        let leader = self.sentinels.iter().find(|sentinel| row.contains(&format!(":{} ", sentinel.port)));
        leader.context("the leader has an unknown address")
    }

    /// The sum of the shards' epochs, which each change of a primary raises by one.
    pub fn epochs(&self) -> anyhow::Result<u64> {
        let status = self.status()?;
        let shards = status.split("\n\n").find(|table| table.starts_with("SHARD")).context("no shards")?;
        let epoch = |row: &str| Ok(row.split_whitespace().nth(4).context("no epoch")?.parse::<u64>()?);
        shards.lines().skip(1).map(epoch).sum()
    }

    /// Returns once the nodes go by them.
    pub fn apply_rules(&self, rules: &str) -> anyhow::Result<()> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(&file, rules)?;
        let output = Command::new(&self.options.binary)
            .args(["rules", "apply", "--join", &self.join])
            .arg(file.path())
            .output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    pub fn into_processes(self) -> Vec<Process> {
        self.nodes.into_iter().chain(self.sentinels).collect()
    }

    /// How many cells of the status are `word`.
    fn count(&self, word: &str) -> anyhow::Result<usize> {
        Ok(self.status()?.split_whitespace().filter(|cell| *cell == word).count())
    }

    fn status(&self) -> anyhow::Result<String> {
        Ok(String::from_utf8(self.ask("status")?.stdout)?)
    }

    fn ask(&self, request: &str) -> std::io::Result<Output> {
        let words = ["cluster"].into_iter().chain(request.split(' ')).chain(["--join", &self.join]);
        Command::new(&self.options.binary).args(words).output()
    }
}

/// The nodes of a Valkey Cluster, primaries first. Only the first `owners` of its shards have slots.
pub fn valkey_cluster(
    options: &Options,
    [shards, owners]: [usize; 2],
    replicas: usize,
    timeout_ms: u64,
) -> anyhow::Result<Vec<Process>> {
    let (mut nodes, mut buses) = (Vec::new(), Vec::new());
    for _ in 0..shards * (1 + replicas) {
        let bus = free_ports(1);
        let flags = format!("--cluster-enabled yes --cluster-port {bus} --cluster-node-timeout {timeout_ms}");
        nodes.push(peer(&options.valkey, &flags, Cores::Both)?);
        buses.push(bus);
    }
    let order = |node: &Process, command: String| {
        let reply = node.call(&command)?;
        ensure!(reply == "+OK", "Valkey answered {command} with {reply}");
        Ok(())
    };
    let (primaries, replicas) = nodes.split_at(shards);
    for (shard, primary) in primaries.iter().enumerate() {
        let (first, end) = (shard * SLOT_COUNT / owners, (shard + 1) * SLOT_COUNT / owners);
        if shard < owners {
            order(primary, format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1))?;
        }
        order(primary, format!("CLUSTER SET-CONFIG-EPOCH {}", shard + 1))?;
    }
    for (node, bus) in nodes.iter().zip(buses).skip(1) {
        order(&nodes[0], format!("CLUSTER MEET 127.0.0.1 {} {bus}", node.port))?;
    }
    for (primary, replica) in primaries.iter().cycle().zip(replicas) {
        let id = primary.call("CLUSTER MYID")?;
        let follow = format!("CLUSTER REPLICATE {}", id.lines().last().unwrap_or_default());
        wait_until("Valkey's replica knows its primary", || Ok(replica.call(&follow)? == "+OK"))?;
    }
    for node in &nodes {
        wait_until("Valkey's cluster has formed", || {
            let known = node.call("CLUSTER NODES")?;
            let knows_all = [known.matches("master ").count(), known.matches("slave ").count()]
                == [shards, replicas.len()];
            Ok(knows_all && node.call("CLUSTER INFO")?.contains("cluster_state:ok"))
        })?;
    }
    Ok(nodes)
}
