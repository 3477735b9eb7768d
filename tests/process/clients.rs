//! What an operator can see of a node's clients, and do to them.

use crate::standalone::Server;
use crate::support::{Client, Cluster, Writer, wait_for, wait_until};

fn id_of(client: &mut Client) -> String {
    client.call("CLIENT ID")[1..].to_owned()
}

#[test]
fn clients_on_other_workers_are_listed_unblocked_and_killed() {
    let server = Server::start("");
    let (mut operator, mut other) = (server.client(), server.client());
    let id = id_of(&mut other);
    other.pipeline(["CLIENT SETNAME worker", "SELECT 2", "WATCH a", "MULTI", "GET a"].map(String::from));
    let line = operator.call(&format!("CLIENT LIST ID {id}"));
    for field in ["name=worker", "flags=x", "db=2", "multi=1", "watch=1", "cmd=get", "resp=2"] {
        assert!(line.split(' ').any(|shown| shown == field), "{field} in {line}");
    }
    other.transcript("DISCARD => +OK");

    for (how, reply) in [("TIMEOUT", "*-1"), ("ERROR", "-UNBLOCKED client unblocked via CLIENT UNBLOCK")] {
        other.send("BLPOP jobs 0");
        wait_for(|| operator.info("blocked_clients"), "1");
        operator.transcript(&format!("CLIENT UNBLOCK {id} {how} => :1"));
        assert_eq!(other.receive().unwrap(), reply);
    }
    other.send("BLPOP jobs 0");
    wait_for(|| operator.info("blocked_clients"), "1");
    operator.transcript("CLIENT KILL TYPE normal => :1");
    assert_eq!(other.receive(), None);
    wait_for(|| operator.info("connected_clients"), "1");
    operator.transcript(
        "SELECT 2              => +OK
         RPUSH jobs kept       => :1
         LLEN jobs             => :1
         CLIENT KILL SKIPME no => :1",
    );
    assert_eq!(operator.receive(), None);
}

#[test]
fn a_pause_of_writes_holds_them_and_lets_reads_through() {
    let server = Server::start("");
    let (mut operator, mut writer, mut queuer) = (server.client(), server.client(), server.client());
    queuer.pipeline(["MULTI", "SET b 1"].map(String::from));
    operator.transcript("CLIENT PAUSE 600000 WRITE => +OK");
    writer.send("SET a 1");
    queuer.send("EXEC");
    wait_until(|| operator.call("CLIENT LIST"), |list| list.contains("cmd=exec") && list.contains("cmd=set"));
    operator.transcript(
        "MGET a b        => [$-1 $-1]
         CLIENT UNPAUSE  => +OK",
    );
    assert_eq!([writer.receive().unwrap(), queuer.receive().unwrap()], ["+OK", "[+OK]"]);
    operator.transcript(
        "CLIENT PAUSE 30 => +OK
         MGET a b        => [1 1]",
    );
}

#[test]
fn monitor_shows_each_command_on_one_line_and_no_password() {
    let server = Server::start("");
    let (mut monitor, mut client) = (server.client(), server.client());
    monitor.transcript("MONITOR => +OK");
    client.send_bytes(
        "SET k \"a\\r\\n\\\"\\xff'\"\r\nCONFIG GET hz\r\nAUTH default secret\r\nMULTI\r\nGET k\r\nEXEC\r\n",
    );
    for expected in [
        r#""SET" "k" "a\r\n\"\xff'""#,
        r#""AUTH" "(redacted)" "(redacted)""#,
        r#""MULTI""#,
        r#""GET" "k""#,
        r#""EXEC""#,
    ] {
        let line = monitor.receive().unwrap();
        assert_eq!(line.split_once(" [0 127.0.0.1:").unwrap().1.split_once("] ").unwrap().1, expected);
    }
    client.send("EVAL redis.call('ping') 0");
    assert!(monitor.receive().unwrap().ends_with(r#" [0 lua] "ping""#));
    assert!(monitor.receive().unwrap().ends_with(r#""EVAL" "redis.call('ping')" "0""#));
    monitor.transcript(
        "GET k     => -ERR Replica can't interact with the keyspace
         RESET     => +RESET
         EXISTS k  => :1",
    );
}

#[test]
fn the_slow_log_names_the_slow_command_of_a_pipeline() {
    let server = Server::start("");
    let mut client = server.client();
    client.pipeline(["a", "b"].map(|key| format!("SET {key} {}", key.repeat(3000))));
    client.transcript("CONFIG SET slowlog-log-slower-than 1000 latency-monitor-threshold 1 => +OK");
    client.pipeline(["GET x", "SET x 1", "LCS a b LEN", "GET x"].map(String::from));
    assert!(client.call("SLOWLOG GET").contains(" [LCS a b LEN] 127.0.0.1:"));
    assert!(client.call("LATENCY LATEST").starts_with("[[command :"));
    assert!(client.call("LATENCY GRAPH command").contains(" ms ####"));

    client.transcript("CONFIG SET slowlog-log-slower-than 0 slowlog-max-len 3 => +OK");
    client.pipeline([
        "GET x".into(),
        "KEYS x".into(),
        format!("MGET {} {}", "k".repeat(130), "k ".repeat(40)),
    ]);
    let log = client.call("SLOWLOG GET -1");
    for words in ["[GET x]", "[KEYS x]", "kk... (2 more bytes) k ", " k ... (11 more arguments)]"] {
        assert!(log.contains(words), "{words} in {log}");
    }
    client.transcript("SLOWLOG LEN => :3");
}

#[test]
fn shutdown_hands_over_before_the_process_ends() {
    let mut cluster = Cluster::start(1, 1);
    let (writer, old) = (Writer::plain(cluster.port("router")), cluster.whole().primary(0).to_owned());
    writer.wait_for_writes();
    let mut client = cluster.client(&old);
    client.send("SHUTDOWN NOSAVE");
    assert_eq!(client.receive(), None);
    assert!(cluster.process(&old).ended().success());
    writer.wait_for_writes();
    assert_eq!(writer.assert_nothing_lost(), []);
}
