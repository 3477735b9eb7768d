use super::*;

fn count_and_epoch(count: &str, epoch: u64) -> String {
    format!("{count}|$20|cluster_my_epoch:{epoch}||")
}

fn after_a_write() -> Rig {
    let mut rig = Rig::new();
    rig.send(0, "SET a 1|");
    rig.exchange(A, "SET a 1|", "+OK|");
    assert_eq!(rig.replies(0), "+OK|");
    rig
}

#[test]
fn wait_follows_the_writes_and_asks_only_their_shards_on_links_of_its_own() {
    let mut rig = Rig::new();
    assert_eq!(rig.send(0, "SET a 1|SET b 1|WAIT 2 100|"), Intake::Wait);
    rig.exchange(A, "SET a 1|", "+OK|");
    rig.exchange(B, "SET b 1|", "+OK|");
    assert_eq!(rig.replies(0), "+OK|+OK|");
    assert_eq!(rig.proxy.shards.lanes.len(), PRIVATE + 2);
    rig.send(1, "GET a|");
    rig.exchange(A, "GET a|", "$1|1|");
    assert_eq!(rig.replies(1), "$1|1|");
    rig.exchange(PRIVATE, "WAIT 2 100|CLUSTER INFO|", &count_and_epoch(":2", 1));
    rig.pass(Duration::from_millis(100));
    rig.exchange(PRIVATE + 1, "WAIT 2 100|CLUSTER INFO|", &count_and_epoch(":1", 1));
    assert_eq!(rig.replies(0), ":1|");
}

#[test]
fn an_endless_wait_is_made_of_rounds() {
    let mut rig = after_a_write();
    rig.send(0, "WAIT 1 0|PING|");
    for count in [":0", ":0", ":1"] {
        assert_eq!(rig.replies(0), "");
        rig.exchange(PRIVATE, "WAIT 1 1000|CLUSTER INFO|", &count_and_epoch(count, 1));
    }
    assert_eq!(rig.replies(0), ":1|+PONG|");
}

#[test]
fn a_write_to_a_replaced_primary_is_on_no_replica_until_the_client_writes_again() {
    let mut rig = after_a_write();
    rig.replace_primary(A, 8000, Succession::Promotion);
    for expected in ["+OK|:0|", "+OK|:1|"] {
        rig.send(0, "SET a 2|WAIT 1 5|");
        rig.exchange(A, "SET a 2|", "+OK|");
        let written = rig.replies(0);
        rig.exchange(PRIVATE, "WAIT 1 5|CLUSTER INFO|", &count_and_epoch(":1", 2));
        assert_eq!(written + &rig.replies(0), expected);
    }
}

#[test]
fn a_node_that_is_in_a_newer_epoch_than_the_map_vouches_for_nothing() {
    let mut rig = after_a_write();
    rig.send(0, "WAIT 1 5|");
    rig.exchange(PRIVATE, "WAIT 1 5|CLUSTER INFO|", &count_and_epoch(":1", 3));
    assert_eq!(rig.replies(0), ":0|");
}

#[test]
fn a_hand_over_loses_no_write() {
    let mut rig = after_a_write();
    rig.send(0, "WAIT 1 5|");
    let refusal = count_and_epoch("-ERR WAIT cannot be used with replica instances.", 2);
    rig.exchange(PRIVATE, "WAIT 1 5|CLUSTER INFO|", &refusal);
    rig.replace_primary(A, 8000, Succession::HandOver);
    rig.exchange(PRIVATE, "WAIT 1 5|CLUSTER INFO|", &count_and_epoch(":1", 2));
    assert_eq!(rig.replies(0), ":1|");
}

#[test]
fn without_writes_every_shard_is_asked_and_errors_come_from_the_nodes() {
    let mut rig = Rig::new();
    rig.send(0, "WAITAOF 0 0 7|WAIT 0 -1|");
    for (lane, counts) in (PRIVATE..).zip(["*2|:1|:2", "*2|:0|:3", "*2|:1|:1"]) {
        rig.exchange(lane, "WAITAOF 0 0 7|CLUSTER INFO|", &count_and_epoch(counts, 1));
    }
    rig.proxy.serve(0, rig.now);
    for lane in PRIVATE..PRIVATE + 3 {
        rig.exchange(lane, "WAIT 0 -1|CLUSTER INFO|", &count_and_epoch("-ERR timeout is negative", 1));
    }
    assert_eq!(rig.replies(0), "*2|:0|:1|-ERR timeout is negative|");
}
