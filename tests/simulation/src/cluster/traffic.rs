//! What clients and operators ask of the cluster.

use std::cell::Ref;
use std::rc::Rc;

use seawall_sentinel::admin::{self, Request};
use seawall_wire::io::Dialer;
use seawall_wire::topology::ShardId;

use super::{CLIENTS, Cluster};
use crate::client::{Client, Heard, Keys, PORT, Pending, REDIRECT_PORT};
use crate::history::{Operation, Value};
use crate::platform::Machine;

impl Cluster {
    /// A key that belongs to `shard`.
    pub fn key(&self, shard: ShardId, name: &str) -> String {
        Keys::of(self.shard(shard)).key(name, 0)
    }

    /// One in another of its slots.
    pub fn other_key(&self, shard: ShardId) -> String {
        Keys::of(self.shard(shard)).key("other", 1)
    }

    /// Sends one command on a new connection, and waits for its reply.
    #[track_caller]
    pub fn send(&mut self, server: Machine, command: &str) -> String {
        self.pipeline(server, &[command]).remove(0)
    }

    #[track_caller]
    pub fn pipeline(&mut self, server: Machine, commands: &[&str]) -> Vec<String> {
        let replies = self.begin(server, commands);
        self.wait_for(&replies).iter().map(Value::to_string).collect()
    }

    /// Pipelines commands on a new connection, without waiting.
    pub fn begin(&self, server: Machine, commands: &[impl ToString]) -> Pending<Vec<Value>> {
        self.clients.exchange(server, PORT, commands.iter().map(ToString::to_string).collect())
    }

    /// The same on the router's redirect port, and it waits.
    #[track_caller]
    pub fn ask_redirect_port(&mut self, commands: Vec<String>) -> Vec<String> {
        let replies = self.clients.exchange(self.router(), REDIRECT_PORT, commands);
        self.wait_for(&replies).iter().map(Value::to_string).collect()
    }

    /// Waits for the replies to `commands`, and goes on recording what their connection receives.
    #[track_caller]
    pub fn listen(&mut self, server: Machine, commands: &[&str]) -> Heard {
        let heard = self.clients.listen(server, commands.iter().map(ToString::to_string).collect());
        self.run_until("a listener has its replies", |_| heard.borrow().len() >= commands.len());
        heard
    }

    #[track_caller]
    pub fn ask_to_save(&mut self, node: Machine) {
        self.tally.add("snapshots asked for", 1);
        self.begin(node, &["BGSAVE"]);
    }

    pub fn wait_for<T>(&mut self, pending: &Pending<T>) -> T {
        self.run_until("a client is done", |_| pending.is_done());
        pending.take().expect("it is done")
    }

    /// `seawall cluster failover`.
    pub fn hand_over(&mut self, shard: ShardId) -> Pending<Result<(), String>> {
        self.allow_hand_over(shard);
        self.ask_sentinels(Request::HandOver(shard))
    }

    /// Lets the shard pause for a hand-over.
    pub fn allow_hand_over(&mut self, shard: ShardId) {
        // The request may arrive after the next change of primary.
        let epoch = self.shard(shard).epoch;
        self.watch.asked_to_hand_over.extend([(shard, epoch), (shard, epoch + 1)]);
    }

    /// `seawall cluster abandon`.
    pub fn abandon(&mut self, shard: ShardId) -> Pending<Result<(), String>> {
        self.history.is_durable = false;
        self.ask_sentinels(Request::Abandon(shard))
    }

    /// `seawall cluster resize`, up to the point where the sentinels have taken it on.
    #[track_caller]
    pub fn resize(&mut self, shards: u16, replicas: u16) -> Result<(), String> {
        let asked = self.ask_sentinels(Request::Resize { shards, replicas });
        self.wait_for(&asked)
    }

    /// The same for `seawall cluster drain`.
    #[track_caller]
    pub fn drain(&mut self, node: Machine) -> Result<(), String> {
        let mut members = self.topology().members.iter();
        let member = members.find(|(_, member)| self.life_of(member.incarnation).process.machine == node);
        let asked = self.ask_sentinels(Request::Drain(member.expect("the node has joined").0.clone()));
        self.wait_for(&asked)
    }

    /// Starts a client of each shard that confirms some writes and one that confirms none, and with
    /// a router one more that goes through it.
    pub fn start_clients(&mut self) {
        for shard in 0..self.shape.shards {
            self.start_client(shard, self.primary(shard), true);
            self.start_client(shard, self.primary(shard), false);
            if self.shape.router {
                self.start_client(shard, self.router(), true);
            }
        }
    }

    pub fn start_client(&mut self, shard: ShardId, server: Machine, confirming: bool) {
        self.workload.is_running.set(true);
        let life = Rc::clone(&self.workload).run(self.client(shard, server), confirming);
        self.running_clients.push(self.clients.begin(life));
    }

    /// Starts clients that make one key of a shard hot, through the router and on the nodes. Returns the key.
    pub fn start_crowd(&mut self, shard: ShardId, needs_nodes: bool) -> String {
        self.workload.is_running.set(true);
        for server in [self.router(), self.router(), self.primary(shard)] {
            let life = Rc::clone(&self.workload).crowd(self.client(shard, server));
            self.running_clients.push(self.clients.begin(life));
        }
        if needs_nodes {
            let life = Rc::clone(&self.workload).vary(self.client(shard, self.router()));
            self.running_clients.push(self.clients.begin(life));
        }
        self.watch.first_keys[usize::from(shard)].hot()
    }

    /// From now on no primary recalls a read lease when its key changes.
    pub fn omit_recalls(&mut self) {
        self.world.omits_recalls.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Lets the clients finish what they have sent.
    pub fn stop_clients(&mut self) {
        self.workload.is_running.set(false);
        for client in std::mem::take(&mut self.running_clients) {
            self.wait_for(&client);
        }
    }

    /// What the clients have done so far.
    pub fn operations(&self) -> Ref<'_, Vec<Operation>> {
        self.workload.operations.borrow()
    }

    /// Its keys are those that the shard had when the cluster formed.
    pub(super) fn client(&self, shard: ShardId, server: Machine) -> Client {
        Client::new(&self.clients.platform, shard, self.watch.first_keys[usize::from(shard)].clone(), server)
    }

    pub(super) fn ask_sentinels(&mut self, request: Request) -> Pending<Result<(), String>> {
        self.note(format!("an operator asks for {request:?}"));
        let (dialer, sentinels) = (Dialer::new(self.clients.platform.clone()), self.sentinels_of(CLIENTS));
        self.clients.begin(async move {
            admin::request(&dialer, &sentinels, request).await.map(drop).map_err(|error| error.to_string())
        })
    }
}
