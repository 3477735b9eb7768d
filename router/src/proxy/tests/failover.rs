use super::*;
use crate::proxy::lane::{HANDED_OVER_SILENCE_LIMIT, SILENCE_LIMIT};

const UNKNOWN: &str = "-ERR outcome unknown: the link to the primary was lost after the command was sent|";
const OVERTAKEN: &str = "-CLUSTERDOWN The command was not repeated, because a later write may have run|";
const DOWN: &str = "-CLUSTERDOWN The cluster is down|";
const MOVED: &str = "-MOVED 15495 127.0.0.1:8000|";

#[test]
fn a_promotion_leaves_a_silent_link_at_once_and_repeats_only_reads_and_unsent_writes() {
    let mut rig = Rig::new();
    rig.send(0, "INCR a|GET a|");
    assert_eq!(rig.received(A), "INCR a|GET a|");
    rig.send(0, "SET a 2|");
    rig.replace_primary(A, 8000, Succession::Promotion);
    rig.exchange(A, "GET a|SET a 2|", "$-1|+OK|");
    assert_eq!(rig.replies(0), format!("{UNKNOWN}$-1|+OK|"));
    assert_eq!(rig.dialled, [7002, 8000]);
}

#[test]
fn a_half_sent_write_has_not_run() {
    let mut rig = Rig::new();
    rig.send(0, "INCR a|");
    rig.connect(A);
    let lane = &mut rig.proxy.shards.lanes[A];
    lane.on_sent(lane.unsent().len() - 1, rig.now);
    rig.replace_primary(A, 8000, Succession::Promotion);
    assert_eq!(rig.received(A), "INCR a|");
}

#[test]
fn a_read_is_not_repeated_after_its_own_clients_later_write_to_its_slot() {
    let mut rig = Rig::new();
    rig.send(1, "GET a|");
    rig.send(0, "GET a|GET e|SET a 1|");
    rig.received(A);
    rig.proxy.on_link_lost(A, rig.now);
    rig.replace_primary(A, 8000, Succession::Promotion);
    rig.exchange(A, "GET a|GET e|", "$1|A|$1|E|");
    assert_eq!((rig.replies(0), rig.replies(1)), (format!("{OVERTAKEN}$1|E|{UNKNOWN}"), "$1|A|".into()));
}

#[test]
fn a_hand_over_drains_the_old_link_first_and_shows_no_error() {
    let mut rig = Rig::new();
    rig.send(0, "INCR a|INCRBY a 2|DBSIZE|");
    assert_eq!(rig.received(A), "INCR a|INCRBY a 2|DBSIZE|");
    rig.replace_primary(A, 8000, Succession::HandOver);
    rig.send(0, "INCRBY a 3|");
    rig.exchange(A, "", &format!(":1|{MOVED}"));
    rig.exchange(A, "", ":99|");
    rig.exchange(A, "INCRBY a 2|DBSIZE|INCRBY a 3|", ":3|:1|:6|");
    [B, C].into_iter().for_each(|lane| rig.exchange(lane, "DBSIZE|", ":0|"));
    assert_eq!(rig.replies(0), ":1|:3|:1|:6|");
    assert_eq!(rig.dialled[..2], [7002, 8000]);
}

#[test]
fn a_drain_completes_a_half_sent_request_and_no_more() {
    let mut rig = Rig::new();
    rig.send(0, "INCR a|INCRBY a 2|");
    rig.connect(A);
    rig.proxy.shards.lanes[A].on_sent(4, rig.now);
    rig.replace_primary(A, 8000, Succession::HandOver);
    assert_eq!(rig.proxy.shards.lanes[A].unsent(), b"$4\r\nINCR\r\n$1\r\na\r\n");
}

#[test]
fn a_refusal_that_comes_before_the_map_is_retried_each_tick_and_then_at_the_successor() {
    let mut rig = Rig::new();
    rig.send(0, "INCR a|");
    rig.exchange(A, "INCR a|", MOVED);
    rig.send(0, "GET a|");
    assert_eq!(rig.received(A), "");
    rig.pass(TICK);
    rig.exchange(A, "INCR a|GET a|", &format!("{DOWN}{MOVED}"));
    rig.replace_primary(A, 8000, Succession::HandOver);
    rig.exchange(A, "INCR a|GET a|", ":1|$1|1|");
    assert_eq!((rig.replies(0), rig.dialled), (":1|$1|1|".into(), vec![7002, 8000]));
}

#[test]
fn a_refused_write_is_not_repeated_after_a_later_one_that_ran() {
    let mut rig = Rig::new();
    rig.send(1, "SET a other|");
    rig.send(0, "SET a 1|SET a 2|");
    rig.exchange(A, "SET a other|SET a 1|SET a 2|", &format!("{MOVED}{MOVED}+OK|"));
    assert_eq!(rig.replies(0), format!("{OVERTAKEN}+OK|"));
    rig.pass(TICK);
    assert_eq!(rig.received(A), "SET a other|");
}

#[test]
fn a_refused_write_is_still_repeated_if_the_link_then_breaks() {
    let mut rig = Rig::new();
    rig.send(0, "SET a 1|SET e 2|");
    rig.exchange(A, "SET a 1|SET e 2|", MOVED);
    rig.proxy.on_link_lost(A, rig.now);
    rig.pass(5 * TICK);
    rig.exchange(A, "SET a 1|", "+OK|");
    assert_eq!(rig.replies(0), format!("+OK|{UNKNOWN}"));
}

#[test]
fn a_request_that_a_node_has_held_is_not_held_again() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|");
    rig.received(A);
    rig.pass(Duration::from_secs(3));
    rig.answer(A, DOWN);
    assert_eq!(rig.replies(0), DOWN);
}

#[test]
fn a_dead_shard_holds_only_its_own_requests_and_only_for_the_limit() {
    let mut rig = Rig::new();
    rig.send(0, "SET a 1|");
    rig.send(1, "GET b|");
    rig.exchange(B, "GET b|", "$-1|");
    rig.pass(HOLD_LIMIT - TICK);
    assert_eq!((rig.replies(0), rig.replies(1)), ("".into(), "$-1|".into()));
    rig.pass(TICK);
    assert_eq!((rig.replies(0), rig.received(A)), (DOWN.into(), "".into()));
}

#[test]
fn a_silent_link_is_dropped_although_it_takes_further_requests() {
    for (is_handed_over, limit) in [(false, SILENCE_LIMIT), (true, HANDED_OVER_SILENCE_LIMIT)] {
        let mut rig = Rig::new();
        rig.send(0, "SET a 1|");
        rig.received(A);
        rig.pass(limit - TICK);
        rig.send(1, "GET a|");
        rig.received(A);
        if is_handed_over {
            rig.replace_primary(A, 8000, Succession::HandOver);
        }
        assert_eq!(rig.replies(0), "");
        rig.pass(TICK);
        assert_eq!((rig.replies(0), rig.received(A)), (UNKNOWN.into(), "GET a|".into()));
    }
}

#[test]
fn requests_wait_for_the_cluster_to_form_up_to_the_limit() {
    let mut rig = Rig::unformed();
    assert_eq!(rig.send(0, "PING|GET a|GET b|"), Intake::Wait);
    assert_eq!(rig.replies(0), "+PONG|");
    rig.pass(HOLD_LIMIT);
    assert_eq!(rig.replies(0), DOWN.repeat(2));
    assert_eq!(rig.send(0, "GET a|"), Intake::Wait);
    rig.publish();
    assert_eq!((rig.replies(0), rig.received(A)), ("".into(), "GET a|".into()));
}

#[test]
fn a_reply_that_nobody_asked_for_breaks_the_link() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|");
    rig.connect(A);
    assert_eq!(rig.proxy.on_replies(A, b"+OK\r\n", rig.now), Err(MalformedReply));
}
