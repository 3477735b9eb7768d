//! Slow scripts, and scripts in a cluster. Commands are sent inline, so that they can hold spaces.

use crate::standalone::Server;
use crate::support::{Client, Cluster, Ports, Process, wait_for, wait_until};

const SPIN: &str = "while true do pcall(function() while true do end end) end";

fn send(client: &mut Client, line: &str) {
    client.send_bytes(format!("{line}\r\n"));
}

#[track_caller]
fn call(client: &mut Client, line: &str) -> String {
    send(client, line);
    client.receive().unwrap()
}

#[track_caller]
fn assert_starts(reply: String, start: &str) {
    assert!(reply.starts_with(start), "{reply}");
}

fn await_busy(client: &mut Client) -> String {
    wait_until(|| client.call("PING"), |reply| reply.starts_with("-BUSY"))
}

#[test]
fn a_node_with_one_thread_answers_busy_and_kills_scripts_and_functions() {
    let ports = Ports::claim();
    let _node = Process::start(&format!("node --port {} --threads 1", ports.at(0)));
    let [mut slow, mut other] = [(); 2].map(|()| Client::connect(ports.at(0)));
    other.transcript("CONFIG SET lua-time-limit 20 => +OK");
    send(&mut slow, &format!("EVAL '{SPIN}' 0\r\nECHO next"));
    assert!(await_busy(&mut other).contains("SCRIPT KILL"));
    assert_starts(other.call("FUNCTION KILL"), "-BUSY");
    Client::connect(ports.at(0)).transcript("SCRIPT KILL => +OK");
    assert_starts(slow.receive().unwrap(), "-ERR Script killed by user with SCRIPT KILL...");
    assert_eq!(slow.receive().unwrap(), "next");

    let library = format!("#!lua name=l\\nredis.register_function('spin', function() {SPIN} end)");
    assert_eq!(call(&mut slow, &format!("FUNCTION LOAD \"{library}\"")), "l");
    slow.send("FCALL spin 1 k");
    assert!(await_busy(&mut other).contains("FUNCTION KILL"));
    assert_starts(
        other.call("FUNCTION STATS"),
        "[running_script [name spin command [FCALL spin 1 k] duration_ms :",
    );
    other.transcript(
        "FUNCTION KILL => +OK\nPING => +PONG\nSCRIPT KILL => -NOTBUSY No scripts in execution right now.",
    );
    assert_starts(slow.receive().unwrap(), "-ERR Script killed");
}

#[test]
fn nothing_changes_or_expires_under_a_slow_script_that_writes_at_its_end() {
    let server = Server::start("");
    let [mut slow, mut one, mut two] = [(); 3].map(|()| server.client());
    let body = "redis.call('select', 2) local before = redis.call('mget', 'n', 'brief') \
                while os.clock() < 0.6 do end \
                return {redis.call('incr', 'n') - before[1], redis.call('get', 'brief') == before[2]}";
    for client in [&mut one, &mut two] {
        client.transcript("SELECT 2 => +OK\nSET n 0 => +OK\nSET brief 1 PX 300 => +OK");
    }
    send(&mut slow, &format!("EVAL \"{body}\" 0\r\nDBSIZE"));
    while [one.call("INCR n"), two.call("EXISTS brief")][1] == ":1" {}
    assert_eq!([slow.receive().unwrap(), slow.receive().unwrap()], ["[:1 :1]", ":0"]);
}

#[test]
fn the_time_limit_ends_a_script_that_cannot_be_killed_and_its_writes_remain() {
    let server = Server::start("");
    let mut client = server.client();
    client.transcript("CONFIG SET script-time-limit 100 => +OK");
    let stopped = "-ERR Script stopped after script-time-limit (100 ms)";
    assert_starts(call(&mut client, &format!("EVAL \"redis.call('set', 'k', 1) {SPIN}\" 0")), stopped);
    assert_starts(call(&mut client, &format!("EVAL '{SPIN}' 0")), stopped);
    client.transcript("MULTI => +OK\nINCR k => +QUEUED");
    assert_eq!(call(&mut client, &format!("EVAL '{SPIN}' 0")), "+QUEUED");
    assert_starts(client.call("EXEC"), &format!("[:2 {stopped}"));
}

#[test]
fn a_full_node_refuses_a_scripts_first_write_unless_its_flags_allow_it() {
    let server = Server::start("--maxmemory 1MiB");
    let mut client = server.client();
    wait_until(
        || client.call(&format!("APPEND big {}", "x".repeat(500_000))),
        |reply| reply.starts_with("-OOM"),
    );
    let set = "return redis.call('set', 'k', 1)";
    assert_starts(call(&mut client, &format!("EVAL \"{set}\" 0")), "-OOM");
    assert_starts(call(&mut client, "EVAL \"#!lua\\nreturn 1\" 0"), "-OOM");
    assert_eq!(call(&mut client, &format!("EVAL \"redis.call('del', 'k') {set}\" 0")), "+OK");
    assert_eq!(call(&mut client, &format!("EVAL \"#!lua flags=allow-oom\\n{set}\" 0")), "+OK");
}

#[test]
fn in_a_cluster_a_script_keeps_to_its_slot_and_the_router_finds_its_shard() {
    let cluster = Cluster::start(2, 1);
    let status = cluster.whole();
    let (mut router, mut replica) = (cluster.client("router"), cluster.client(status.replica(0)));
    let (key, far) = ("{b}key", "{a}far");
    let digest = call(&mut router, "SCRIPT LOAD 'return redis.call(unpack(ARGV))'");
    let mut run = |keys: &str, command: &str| router.call(&format!("EVALSHA {digest} {keys} {command}"));
    assert_eq!(run(&format!("1 {far}"), &format!("INCR {far}")), ":1");
    assert_eq!(run(&format!("1 {key}"), "INCR {b}undeclared"), ":1");
    assert_eq!(run(&format!("1 {key}"), "KEYS *"), "[{b}undeclared]");
    assert_eq!(run("0", "INCR {3}"), ":1");
    assert_starts(
        run(&format!("1 {key}"), "GET {3}"),
        "-ERR Script attempted to access keys that do not hash",
    );
    assert_starts(run("0", &format!("GET {far}")), "-ERR Script attempted to access a non local key");
    assert_starts(run(&format!("2 {key} {far}"), "PING"), "-CROSSSLOT");

    let late =
        |name: &str| format!("EVAL \"redis.call('incr', KEYS[1]) return #redis.call({name}, '*')\" 1 {key}");
    assert_eq!(call(&mut router, &late("'keys'")), ":3");
    assert_starts(call(&mut router, &late("'ke' .. 'ys'")), "-ERR a script that has written");
    let on_one_shard =
        call(&mut router, "EVAL 'return redis.sha1hex(ARGV[1])' 0 'return redis.sha1hex(ARGV[1])'");
    assert_eq!(router.call(&format!("SCRIPT EXISTS {digest} {on_one_shard}")), "[:1 :0]");

    assert_starts(replica.call(&format!("EVALSHA {digest} 1 {key} GET {key}")), "-MOVED");
    replica.transcript("READONLY => +OK");
    wait_for(|| replica.call(&format!("EVALSHA {digest} 1 {key} GET {key}")), "2");
    assert_starts(replica.call(&format!("EVALSHA {digest} 1 {key} DEL {key}")), "-READONLY");
    assert_starts(replica.call("FUNCTION FLUSH"), "-READONLY");
}

#[test]
fn a_slow_script_on_one_shard_is_killed_through_the_router_and_causes_no_failover() {
    let cluster = Cluster::start(2, 1);
    let before = cluster.whole();
    let [mut slow, mut other] = [(); 2].map(|()| cluster.client(before.primary(1)));
    other.transcript("CONFIG SET busy-reply-threshold 1500 => +OK");
    send(&mut slow, &format!("EVAL '{SPIN}' 1 {{a}}far"));
    await_busy(&mut other);
    cluster.client("router").transcript("SCRIPT KILL => +OK");
    assert_starts(slow.receive().unwrap(), "-ERR Script killed");
    assert_eq!(cluster.whole().primary(1), before.primary(1));
}

#[test]
fn a_new_node_gets_a_full_catalog_from_a_sentinel_that_got_it_as_a_snapshot() {
    let mut cluster = Cluster::start(1, 0);
    let mut client = cluster.client(cluster.whole().primary(0));
    cluster.process("sentinel-c").kill();
    let load = |number| {
        format!("SCRIPT LOAD return({number})--{}", "x".repeat(if number < 8 { 1_000_000 } else { 1 }))
    };
    let digests = client.pipeline((0..400).map(load));
    assert_starts(client.call(&load(-1)), "-ERR loaded scripts and libraries cannot exceed");

    cluster.restart("sentinel-c");
    let (port, only) = (cluster.take_port(), cluster.port("sentinel-c"));
    let _late = Process::start(&format!("node --port {port} --threads 1 --join 127.0.0.1:{only}"));
    let mut late = Client::connect(port);
    wait_for(|| late.call(&format!("SCRIPT EXISTS {} {}", digests[0], digests[399])), "[:1 :1]");
}
