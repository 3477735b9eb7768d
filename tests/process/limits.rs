//! Requests that would cost far more than their size, on a node and through the router.

use crate::standalone::Server;
use crate::support::{Client, Cluster, wait_until};

const MEMORY: &str = "--maxmemory 100mb";
const COSTLY_PATTERN: &str = "a pattern cannot exceed 4 KiB, or 128 bytes between two stars";
const TOO_LARGE: &str = "-ERR the reply would exceed 1 GiB or this node's maxmemory; ask for less at a time";

fn on_a_node_and_through_the_router(check: fn(&mut Client)) {
    check(&mut Server::start(MEMORY).client());
    let mut cluster = Cluster::without_nodes(1, 0);
    let port = cluster.take_port();
    cluster.add_node_with("node-0", port, MEMORY);
    cluster.whole();
    check(&mut Client::connect(cluster.add_router("front", "")));
}

#[test]
fn a_costly_pattern_is_refused() {
    on_a_node_and_through_the_router(|client| {
        client.transcript("HSET h f v => :1\n SADD s m => :1\n ZADD z 1 m => :1");
        let commands = "KEYS,SCAN 0 MATCH,HSCAN h 0 MATCH,SSCAN s 0 MATCH,ZSCAN z 0 MATCH,PSUBSCRIBE a,\
            PUBSUB CHANNELS,CONFIG GET,COMMAND LIST FILTERBY PATTERN,FUNCTION LIST LIBRARYNAME";
        for command in commands.split(',') {
            for pattern in [format!("*{}*", "a".repeat(129)), "a".repeat(4097)] {
                assert_eq!(
                    client.call(&format!("{command} {pattern}")),
                    format!("-ERR {COSTLY_PATTERN}"),
                    "{command}"
                );
            }
        }
        client.transcript(&format!("SET {}b 1 => +OK", "a".repeat(1 << 20)));
        client.transcript(&format!("KEYS *{}c* => []", "a".repeat(127)));
    });
    let server = Server::start("");
    for rule in ["~", "%R~", "&"] {
        let reply = server.client().call(&format!("ACL SETUSER app {rule}*{}*", "a".repeat(129)));
        assert!(reply.ends_with(COSTLY_PATTERN), "{reply}");
    }
}

#[test]
fn a_reply_that_repeats_values_is_limited() {
    on_a_node_and_through_the_router(|client| {
        let value = "v".repeat(1 << 20);
        for write in ["SET {t}s #", "HSET {t}h f #", "SADD {t}t #", "ZADD {t}z 1 #", "XADD {t}x 1 f #"] {
            assert!(!client.call(&write.replace('#', &value)).starts_with('-'));
        }
        client.transcript("RPUSH {t}l s => :1\n XGROUP CREATE {t}x g 0 => +OK");
        let many = |word: &str| word.repeat(200);
        for read in [
            format!("MGET{}", many(" {t}s")),
            format!("HMGET {{t}}h{}", many(" f")),
            "SRANDMEMBER {t}t -200".into(),
            "HRANDFIELD {t}h -200 WITHVALUES".into(),
            "ZRANDMEMBER {t}z -9223372036854775807".into(),
            format!("SORT {{t}}l BY none{}", many(" GET {t}*")),
            format!("SORT {{t}}l BY none{} STORE {{t}}out", many(" GET {t}*")),
            format!("XREAD STREAMS{}{}", many(" {t}x"), many(" 0")),
            format!("XREADGROUP GROUP g c STREAMS{}{}", many(" {t}x"), many(" >")),
            format!("XCLAIM {{t}}x g c 0{} FORCE", many(" 1")),
        ] {
            assert!(client.call(&read) == TOO_LARGE, "{read:.40}");
        }
        client.transcript("EXISTS {t}out => :0\n XPENDING {t}x g - + 9 => []");
        assert!(client.call("MGET {t}s {t}none {t}s") == format!("[{value} $-1 {value}]"));

        let queued =
            ["MULTI"].into_iter().chain(["GET {t}s"; 150]).chain(["INCR {t}n", "GETDEL {t}s", "EXEC"]);
        let replies = client.pipeline(queued.map(String::from)).pop().unwrap().replace(&value, "v");
        let dropped = "-ERR the command has run, but with its reply the transaction's would exceed 1 GiB or \
            this node's maxmemory";
        assert_eq!(
            replies,
            format!("[{}{}:1 {dropped}]", "v ".repeat(99), format!("{TOO_LARGE} ").repeat(51))
        );
        client.transcript("EXISTS {t}s => :0");
    });
}

#[test]
fn a_pipeline_of_large_replies_is_not_built_all_at_once() {
    let server = Server::start(MEMORY);
    let (mut client, value) = (server.client(), "v".repeat(6 << 20));
    client.transcript(&format!("HSET h f {value} => :1"));
    client.send_bytes("HGET h f\r\n".repeat(60));
    assert!(client.receive().unwrap() == value);
    let info = server.client().call("INFO commandstats");
    let calls = info.split_once("cmdstat_hget:calls=").and_then(|(_, rest)| rest.split_once(','));
    assert!(calls.unwrap().0.parse::<u32>().unwrap() < 30, "{info}");
    assert!((1..60).all(|_| client.receive().unwrap() == value));
}

#[test]
fn unfinished_requests_and_transactions_share_a_budget_that_stalled_ones_lose() {
    const REFUSED: &str = "-ERR the unfinished requests of all clients take too much memory; try again later";
    let (server, value) = (Server::start("--maxmemory 256mb"), "v".repeat(1 << 20));
    let (mut stalled, mut queuing) = (server.client(), server.client());
    stalled.send_bytes(format!("*3\r\n$3\r\nSET\r\n$1\r\na\r\n$500000000\r\n{}", value.repeat(40)));
    queuing.transcript(&format!("MULTI => +OK\n SET b {} => +QUEUED", value.repeat(40)));
    let start_of_another = || {
        let mut client = server.client();
        client.send_bytes(format!("*2\r\n$4\r\nECHO\r\n$200000\r\n{}", &value[..200_000]));
        client.send_bytes("\r\n");
        client.receive().filter(|reply| reply.len() < 200)
    };
    wait_until(start_of_another, |reply| reply.as_deref() == Some(REFUSED));
    server.client().transcript("SET small 1 => +OK");
    wait_until(|| server.client().info("connected_clients"), |count| count == "2" || count == "1");
    server.client().transcript(&format!("SET c {value} => +OK"));
}

#[test]
fn long_lists_are_searched_and_large_sets_combined_alike_in_steps_and_in_a_transaction() {
    on_a_node_and_through_the_router(|client| {
        let numbers = String::from_iter((0..100_000).map(|number| format!(" {number}")));
        client.transcript(&format!("RPUSH l{numbers} => :100000\n SADD s{numbers} => :100000"));
        let commands = ["LPOS l 99999", "LINSERT l BEFORE 99999 x", "LREM l 0 x", "SINTERCARD 2 s s"];
        let in_steps = client.pipeline(commands.map(String::from));
        assert_eq!(in_steps, [":99999", ":100001", ":1", ":100000"]);
        for (command, expected) in commands.into_iter().zip(in_steps) {
            assert_eq!(
                client.pipeline(["MULTI", command, "EXEC"].map(String::from))[2],
                format!("[{expected}]")
            );
        }
    });
}

#[test]
fn a_write_in_steps_loses_none_of_the_writes_to_its_source() {
    let server = Server::start("");
    let (mut client, mut other) = (server.client(), server.client());
    let numbers = String::from_iter((0..50_000).map(|number| format!(" {number}")));
    client.transcript(&format!("SADD s{numbers} => :50000\n SADD t extra => :1"));
    let (added, popped) = std::thread::scope(|scope| {
        let long = scope.spawn(|| client.pipeline(["SUNIONSTORE s s t", "SPOP s 20000"].map(String::from)));
        let mut added = 0;
        while !long.is_finished() {
            let writes =
                [format!("SADD s a{added}"), "MULTI".into(), format!("SADD s b{added}"), "EXEC".into()];
            assert_eq!(other.pipeline(writes), [":1", "+OK", "+QUEUED", "[:1]"]);
            added += 2;
        }
        (added, long.join().unwrap()[1].split(' ').count())
    });
    assert_eq!((popped, other.call("SCARD s")), (20_000, format!(":{}", 30_001 + added)));
}
