//! Messages and invalidations: their order among the replies, and their limits.

use std::thread;

use crate::standalone::Server;
use crate::support::{Client, Cluster, wait_for, wait_until};

fn tracking(server: &Server) -> Client {
    let mut client = server.client();
    client.call("HELLO 3");
    client.transcript("CLIENT TRACKING ON => +OK");
    client
}

#[test]
fn a_flood_across_nodes_drops_the_slow_subscriber_and_nothing_else() {
    const MESSAGES: usize = 1200;
    let cluster = Cluster::start(1, 1);
    let before = cluster.whole();
    let mut publisher = cluster.client(before.primary(0));
    let [mut slow, mut quick, mut bystander] = [(); 3].map(|()| cluster.client(before.replica(0)));
    for subscriber in [&mut slow, &mut quick] {
        subscriber.transcript("SUBSCRIBE news => [subscribe news :1]");
    }
    let padding = "x".repeat(64 << 10);
    for round in (0..MESSAGES).step_by(200) {
        publisher.pipeline((round..round + 200).map(|number| format!("PUBLISH news {number}:{padding}")));
        for number in round..round + 200 {
            assert!(
                quick.receive().unwrap() == format!("[message news {number}:{padding}]"),
                "message {number}"
            );
        }
    }
    wait_for(|| bystander.info("client_output_buffer_limit_disconnections"), "1");
    assert!(std::iter::from_fn(|| slow.receive()).count() < MESSAGES / 2);
    bystander.transcript("PUBSUB NUMSUB news => [news :1]");
    assert_eq!(cluster.whole().cell(0, "EPOCH"), before.cell(0, "EPOCH"));
}

#[test]
fn no_push_lands_inside_a_reply_that_is_written_in_steps() {
    const MEMBERS: usize = 40_000;
    let server = Server::start("");
    let (mut reader, mut writer) = (tracking(&server), server.client());
    let element = "e".repeat(500);
    writer.pipeline((0..MEMBERS / 100).map(|_| format!("RPUSH list {}", format!("{element} ").repeat(100))));
    reader.send("LRANGE list 0 -1");
    // The reply is larger than the sockets' buffers, so it is half written until the client reads it.
    wait_for(|| writer.info("tracking_total_keys"), "1");
    writer.transcript("DEL list => :1");
    assert!(reader.receive().unwrap() == format!("[{}]", vec![element; MEMBERS].join(" ")));
    assert_eq!(reader.receive().unwrap(), ">[invalidate [list]]");
}

#[test]
fn a_cache_that_obeys_invalidations_ends_with_the_last_value() {
    let server = Server::start("");
    let (mut reader, mut writer) = (tracking(&server), server.client());
    let writing = thread::spawn(move || (0..3000).for_each(|_| _ = writer.call("INCR count")));
    // A lost or early invalidation would leave it waiting here.
    while reader.call("GET count") != "3000" {
        assert_eq!(reader.receive().unwrap(), ">[invalidate [count]]");
    }
    writing.join().unwrap();
}

#[test]
fn tracked_keys_stay_within_their_limit_and_go_with_the_last_client() {
    let server = Server::start("");
    let (mut reader, mut operator) = (tracking(&server), server.client());
    operator.transcript("CONFIG SET tracking-table-max-keys 10 => +OK");
    reader.call(&format!("MGET {}", (0..100).map(|key| format!("{key} ")).collect::<String>()));
    let mut invalidated: Vec<_> = (0..90).map(|_| reader.receive().unwrap()).collect();
    assert_eq!(operator.info("tracking_total_keys"), "10");

    operator.pipeline((0..100).map(|key| format!("SET {key} 1")));
    invalidated.extend((0..10).map(|_| reader.receive().unwrap()));
    assert!((0..100).all(|key| invalidated.contains(&format!(">[invalidate [{key}]]"))));

    reader.transcript("MGET 1 2 => [1 1]");
    drop(reader);
    wait_for(|| [operator.info("tracking_clients"), operator.info("tracking_total_keys")], ["0", "0"]);
}

#[test]
fn expiry_is_announced_and_a_broken_redirect_is_reported() {
    let server = Server::start("");
    let (mut reader, mut subscriber) = (tracking(&server), server.client());
    let id = subscriber.call("CLIENT ID");
    subscriber.transcript("SUBSCRIBE __keyevent@0__:expired => [subscribe __keyevent@0__:expired :1]");
    reader.transcript(&format!(
        "CONFIG SET notify-keyspace-events Ex    => +OK
         CLIENT TRACKING ON BCAST                => -ERR You can't switch BCAST mode on/off before disabling tracking for this client, and then re-enabling it with a different mode.
         SET brief 1 PX 1                        => +OK
         CLIENT TRACKING ON REDIRECT {}          => +OK
         GET key                                 => _",
        &id[1..]
    ));
    assert_eq!(subscriber.receive().unwrap(), "[message __keyevent@0__:expired brief]");
    drop(subscriber);
    wait_until(|| reader.call("CLIENT LIST"), |list| list.lines().count() == 1);
    reader.transcript("SET key 1 => +OK");
    assert_eq!(reader.receive().unwrap(), format!(">[tracking-redir-broken {id}]"));
}
