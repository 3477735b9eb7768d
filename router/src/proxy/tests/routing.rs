use super::*;

#[test]
fn clients_share_a_link_and_each_gets_its_replies_in_order() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|PING|*2|$3|GET|$1|b|nope|INCR a|");
    rig.send(1, "GET b|");
    rig.exchange(B, "GET b|GET b|", "$2|b0|$2|b1|");
    assert_eq!((rig.replies(0), rig.replies(1)), ("".into(), "$2|b1|".into()));
    rig.exchange(A, "GET a|INCR a|", "$-1|:1|");
    assert_eq!(rig.replies(0), "$-1|+PONG|$2|b0|-ERR unknown command 'nope'|:1|");
}

#[test]
fn the_start_of_a_slow_batch_is_written_at_the_next_tick() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|GET b|");
    rig.exchange(A, "GET a|", "$-1|");
    assert_eq!(rig.replies(0), "");
    rig.pass(TICK);
    assert_eq!(rig.replies(0), "$-1|");
}

#[test]
fn mget_is_split_by_slot_and_answered_in_the_order_of_its_keys() {
    let mut rig = Rig::new();
    rig.send(0, "MGET a b {a}2 f a|MGET c {c}2|");
    rig.exchange(B, "MGET f|MGET b|", "*1|$1|F|*1|$1|B|");
    rig.exchange(A, "MGET a {a}2 a|", "*3|$1|A|$-1|$1|A|");
    rig.exchange(C, "MGET c {c}2|", "*2|$-1|$-1|");
    assert_eq!(rig.replies(0), "*5|$1|A|$1|B|$-1|$1|F|$1|A|*2|$-1|$-1|");
}

#[test]
fn counts_are_added_and_every_part_must_succeed() {
    let mut rig = Rig::new();
    rig.send(0, "DEL a b {a}2|MSET a 1 b 2 a 3|MSET a 1 b 2|MGET a {a}2 b|DBSIZE|FLUSHALL ASYNC|FLUSHDB x|");
    let everywhere = "DBSIZE|FLUSHALL ASYNC|FLUSHDB x|";
    rig.exchange(
        A,
        &format!("DEL a {{a}}2|MSET a 1 a 3|MSET a 1|MGET a {{a}}2|{everywhere}"),
        ":2|+OK|-OOM full|-ERR x|:10|+OK|-ERR y|",
    );
    rig.exchange(
        B,
        &format!("DEL b|MSET b 2|MSET b 2|MGET b|{everywhere}"),
        ":1|+OK|+OK|*1|$-1|:20|+OK|-ERR y|",
    );
    rig.exchange(C, everywhere, ":30|+OK|-ERR y|");
    let partial = "-ERR outcome unknown: the command may have run in part, and one part got: OOM full";
    assert_eq!(rig.replies(0), format!(":3|+OK|{partial}|-ERR x|:60|+OK|-ERR y|"));
}

#[test]
fn what_cannot_be_split_is_refused_before_any_of_it_is_sent() {
    let mut rig = Rig::new();
    rig.send(0, "MSET a 1 b|MSETNX a 1 b 2|SCAN x|MONITOR|");
    assert_eq!(
        rig.replies(0),
        "-ERR wrong number of arguments for 'mset' command|-CROSSSLOT Keys in request don't hash to the same slot|\
         -ERR invalid cursor|-ERR the router does not carry 'monitor'; send it to a node|"
    );
    assert_eq!(rig.received(A) + &rig.received(B), "");
}

#[test]
fn scan_walks_the_shards_in_turn() {
    let (mut rig, mut cursor) = (Rig::new(), 0_u64);
    let most = (1 << 46) - 1;
    for (lane, asked, told, next) in
        [(B, 0, 0, 1 << 46), (C, 0, most, (1 << 46) + most), (C, most, 0, 2 << 46), (A, 0, 0, 0)]
    {
        let page = |cursor: u64| format!("*2|${}|{cursor}|*1|$1|k|", cursor.to_string().len());
        rig.send(0, &format!("SCAN {cursor} COUNT 5|"));
        rig.exchange(lane, &format!("SCAN {asked} COUNT 5|"), &page(told));
        assert_eq!(rig.replies(0), page(next));
        cursor = next;
    }
}

#[test]
fn a_request_in_a_new_protocol_does_not_overtake_one_in_the_old() {
    let mut rig = Rig::new();
    assert_eq!(rig.send(0, "SET a 1|HELLO 3|GET a|"), Intake::Wait);
    assert_eq!(rig.received(A + 1), "");
    rig.exchange(A, "SET a 1|", "+OK|");
    assert_eq!(rig.proxy.serve(0, rig.now), Intake::Read);
    rig.exchange(A + 1, "GET a|", "_|");
    let replies = rig.replies(0);
    assert!(replies.starts_with("+OK|%7|") && replies.ends_with("|*0|_|"), "{replies}");
}

#[test]
fn quit_and_a_protocol_error_follow_the_replies_before_them() {
    for (last, reply) in [("QUIT|", "+OK|"), ("*x|", "-ERR Protocol error: invalid multibulk length|")] {
        let mut rig = Rig::new();
        assert_eq!(rig.send(0, &format!("GET a|{last}GET b|")), Intake::Finished);
        rig.exchange(A, "GET a|", "$-1|");
        assert_eq!((rig.replies(0), rig.received(B)), (format!("$-1|{reply}"), "".into()));
    }
}

#[test]
fn the_redirect_port_gives_the_map_and_forwards_nothing() {
    let mut rig = Rig::new();
    rig.send(2, "GET a|MGET a b|DBSIZE|CLUSTER KEYSLOT b|");
    assert_eq!(
        rig.replies(2),
        "-MOVED 15495 127.0.0.1:7002|-CROSSSLOT Keys in request don't hash to the same slot|\
         -ERR the redirect port holds no data; send 'dbsize' to a node from CLUSTER SLOTS|:3300|"
    );
    rig.send(2, "CLUSTER SLOTS|");
    assert!(rig.replies(2).starts_with("*3|*3|:0|:5460|*4|$9|127.0.0.1|:7000|"));
    assert_eq!(rig.received(A), "");
}

#[test]
fn each_port_says_which_kind_of_server_it_is() {
    let mut rig = Rig::unformed();
    for (client, mode, port) in [(0, "standalone", 6379), (2, "cluster", 6380)] {
        rig.send(client, "INFO|ROLE|CONFIG GET port|");
        let replies = rig.replies(client);
        assert!(
            replies.contains(&format!("|redis_mode:{mode}|")) && replies.contains("|role:master|"),
            "{replies}"
        );
        assert!(replies.ends_with(&format!("*3|$6|master|:0|*0|*2|$4|port|$4|{port}|")), "{replies}");
    }
}
