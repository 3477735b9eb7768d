use super::*;

const MOVED: &str = "-MOVED 15495 127.0.0.1:8000|";
const ABORTED: &str = "-EXECABORT Transaction discarded because of previous errors.|";

fn watching() -> Rig {
    let mut rig = Rig::new();
    rig.send(0, "WATCH a|");
    rig.exchange(PRIVATE, "WATCH a|", "+OK|");
    assert_eq!(rig.replies(0), "+OK|");
    rig
}

#[test]
fn a_transaction_crosses_a_shared_link_in_one_piece() {
    let mut rig = Rig::new();
    rig.send(0, "MULTI|INCR a|PING|");
    rig.send(1, "GET a|");
    assert_eq!(rig.replies(0), "+OK|+QUEUED|+QUEUED|");
    rig.send(0, "EXEC|GET a|");
    rig.exchange(A, "GET a|MULTI|INCR a|PING|EXEC|GET a|", "$-1|+OK|+QUEUED|");
    rig.answer(A, "+QUEUED|*2|:1|+PONG|$1|1|");
    assert_eq!((rig.replies(0), rig.replies(1)), ("*2|:1|+PONG|$1|1|".into(), "$-1|".into()));
}

#[test]
fn what_spans_slots_is_refused_with_the_remedy() {
    let mut rig = Rig::new();
    for lines in [
        "MULTI|GET a|GET e|EXEC|",
        "MULTI|DEL a b|EXEC|",
        "MULTI|DBSIZE|EXEC|",
        "EVAL x 2 a b|",
        "WATCH a b|",
    ] {
        rig.send(0, lines);
        let replies = rig.replies(0);
        let last = replies.split('|').nth_back(1).unwrap();
        assert!(last.starts_with("-CROSSSLOT ") && last.contains("hash tag"), "{replies}");
    }
    assert_eq!(rig.received(A) + &rig.received(B), "");
}

#[test]
fn a_command_that_would_change_a_shared_link_spoils_the_transaction() {
    let mut rig = Rig::new();
    for command in ["HELLO 3", "SUBSCRIBE x", "CLIENT TRACKING ON", "MONITOR", "nope"] {
        rig.send(0, &format!("MULTI|{command}|SET a 1|EXEC|"));
        let replies = rig.replies(0);
        assert!(
            replies.starts_with("+OK|-ERR ") && replies.ends_with(&format!("+QUEUED|{ABORTED}")),
            "{replies}"
        );
    }
    assert_eq!(rig.received(A), "");
}

#[test]
fn a_refused_transaction_is_repeated_and_an_unanswered_one_is_not() {
    let mut rig = Rig::new();
    rig.send(0, "MULTI|INCR a|EXEC|");
    rig.exchange(A, "MULTI|INCR a|EXEC|", &format!("+OK|{MOVED}{ABORTED}"));
    rig.replace_primary(A, 8000, Succession::HandOver);
    rig.exchange(A, "MULTI|INCR a|EXEC|", "+OK|+QUEUED|");
    rig.replace_primary(A, 8001, Succession::Promotion);
    assert!(rig.replies(0).starts_with("+OK|+QUEUED|-ERR outcome unknown"));
    rig.send(0, "GET a|");
    rig.exchange(A, "GET a|", "$-1|");
    assert_eq!(rig.replies(0), "$-1|");
}

#[test]
fn watch_keeps_its_place_among_the_commands_and_exec_follows_on_its_link() {
    let mut rig = Rig::new();
    rig.send(0, "SET a 1|WATCH a|GET a|MULTI|INCR a|EXEC|");
    let mut replies = String::new();
    for (lane, requests, answers) in [
        (A, "SET a 1|", "+OK|"),
        (PRIVATE, "WATCH a|", "+OK|"),
        (A, "GET a|", "$1|1|"),
        (PRIVATE, "MULTI|INCR a|EXEC|", "+OK|+QUEUED|*1|:2|"),
    ] {
        let others = (0..rig.proxy.shards.lanes.len()).filter(|other| *other != lane);
        assert!(others.into_iter().all(|other| rig.proxy.shards.lanes[other].is_empty()));
        rig.exchange(lane, requests, answers);
        replies += &rig.replies(0);
    }
    assert_eq!(replies, "+OK|+OK|$1|1|+OK|+QUEUED|*1|:2|");
    assert!(rig.proxy.shards.lanes[PRIVATE].is_free());
}

#[test]
fn exec_is_null_once_the_watch_may_have_missed_a_change() {
    let events: [fn(&mut Rig); 4] = [
        |rig| rig.replace_primary(A, 8000, Succession::Promotion),
        |rig| rig.replace_primary(A, 8000, Succession::HandOver),
        |rig| rig.proxy.on_link_lost(PRIVATE, rig.now),
        |rig| rig.swap_slots(A, B),
    ];
    for event in events {
        let mut rig = watching();
        event(&mut rig);
        rig.send(0, "WATCH {a}2|MULTI|INCR a|EXEC|");
        assert_eq!(rig.replies(0), "+OK|+OK|+QUEUED|*-1|");
        assert!(!(rig.received(A) + &rig.received(B) + &rig.received(PRIVATE)).contains("INCR"));
    }
}

#[test]
fn a_watched_transaction_is_never_repeated() {
    let mut rig = watching();
    rig.send(0, "MULTI|INCR a|EXEC|");
    rig.exchange(PRIVATE, "MULTI|INCR a|EXEC|", &format!("+OK|+QUEUED|{MOVED}"));
    rig.pass(TICK);
    assert_eq!((rig.replies(0), rig.received(PRIVATE)), ("+OK|+QUEUED|*-1|".into(), "".into()));
}

#[test]
fn a_watch_outlasts_idleness_and_is_not_passed_on_with_its_link() {
    let mut rig = watching();
    rig.pass(Duration::from_secs(60));
    rig.send(0, "UNWATCH|");
    rig.exchange(PRIVATE, "UNWATCH|", "+OK|");
    rig.send(1, "WATCH e|");
    rig.exchange(PRIVATE, "WATCH e|", "+OK|");
    assert_eq!((rig.replies(0), rig.replies(1)), ("+OK|".into(), "+OK|".into()));
    rig.proxy.hang_up(1);
    assert!(rig.proxy.shards.lanes[PRIVATE].is_down());
}
