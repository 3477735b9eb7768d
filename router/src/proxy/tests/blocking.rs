use super::*;
use crate::proxy::blocking::MAX_ROUND;

const MOVED: &str = "-MOVED 15495 127.0.0.1:8000|";

#[test]
fn a_blocked_client_has_a_link_of_its_own_and_goes_on_when_it_is_served() {
    let mut rig = Rig::new();
    assert_eq!(rig.send(0, "BLPOP a 30|GET a|"), Intake::SetAside);
    assert_eq!(rig.received(PRIVATE), "BLPOP a 30.000|");
    rig.pass(Duration::from_secs(20));
    rig.send(1, "XREAD STREAMS a 0|RPUSH a x|");
    rig.exchange(A, "XREAD STREAMS a 0|RPUSH a x|", "*-1|:1|");
    rig.answer(PRIVATE, "*2|$1|a|$1|x|");
    assert_eq!((rig.replies(0), rig.received(A)), ("*2|$1|a|$1|x|".into(), "GET a|".into()));
    rig.answer(A, "$-1|");
    assert_eq!(rig.replies(0), "$-1|");
}

#[test]
fn a_long_wait_is_made_of_rounds_and_a_bad_timeout_is_left_to_the_node() {
    let mut rig = Rig::new();
    rig.send(0, "BLMPOP 61.5 1 a LEFT|BLPOP a x|");
    assert_eq!(rig.received(PRIVATE), "BLMPOP 60.000 1 a LEFT|");
    rig.pass(MAX_ROUND);
    rig.answer(PRIVATE, "*-1|");
    assert_eq!(rig.replies(0), "");
    rig.exchange(PRIVATE, "BLMPOP 1.500 1 a LEFT|", "*-1|");
    let first = rig.replies(0);
    rig.exchange(PRIVATE, "BLPOP a x|", "-ERR no|");
    assert_eq!(first + &rig.replies(0), "*-1|-ERR no|");
}

#[test]
fn after_a_hand_over_it_waits_for_the_time_that_is_left() {
    let mut rig = Rig::new();
    rig.send(0, "BLPOP a 30|");
    rig.received(PRIVATE);
    rig.pass(Duration::from_secs(20));
    rig.replace_primary(A, 8000, Succession::HandOver);
    rig.pass(TICK);
    rig.answer(PRIVATE, MOVED);
    assert_eq!(rig.replies(0), "");
    rig.pass(TICK);
    assert_eq!(rig.replies(0), "");
    rig.exchange(PRIVATE, "BLPOP a 9.980|", "*2|$1|a|$1|x|");
    assert_eq!((rig.replies(0), rig.dialled), ("*2|$1|a|$1|x|".into(), vec![7002, 8000]));
}

#[test]
fn a_failover_repeats_a_read_from_where_it_began_but_not_a_pop() {
    let mut rig = Rig::new();
    rig.send(0, "XREAD BLOCK 0 STREAMS a {a}2 $ $|");
    let newest = "*1|*2|$3|5-1|*2|$1|f|$1|v|*0|";
    rig.exchange(A, "XREVRANGE a + - COUNT 1|XREVRANGE {a}2 + - COUNT 1|", newest);
    rig.replies(0);
    rig.send(1, "BLPOP a 0|");
    let read = "XREAD BLOCK 60000 STREAMS a {a}2 5-1 0-0|";
    assert_eq!(rig.received(PRIVATE) + &rig.received(PRIVATE + 1), format!("{read}BLPOP a 60.000|"));
    rig.replace_primary(A, 8000, Succession::Promotion);
    assert_eq!(rig.replies(0), "");
    assert!(rig.replies(1).starts_with("-ERR outcome unknown"));
    rig.pass(TICK);
    assert_eq!((rig.replies(0), rig.received(PRIVATE)), ("".into(), read.into()));
}

#[test]
fn refusals_do_not_go_on_forever() {
    let mut rig = Rig::new();
    rig.send(0, "BLPOP a 0|");
    let (began, mut reply) = (rig.now, String::new());
    while reply.is_empty() {
        rig.exchange(PRIVATE, "BLPOP a 60.000|", MOVED);
        reply = rig.replies(0);
        rig.pass(TICK);
        reply += &rig.replies(0);
    }
    assert_eq!((&*reply, rig.now.since(began)), ("-CLUSTERDOWN The cluster is down|", HOLD_LIMIT + TICK));
}

#[test]
fn a_client_that_hangs_up_takes_its_link_with_it() {
    let mut rig = Rig::new();
    rig.send(0, "BLPOP a 0|");
    rig.received(PRIVATE);
    rig.proxy.hang_up(0);
    let lane = &rig.proxy.shards.lanes[PRIVATE];
    assert!(lane.is_down() && lane.is_free() && rig.proxy.clients.get(0).is_idle());
}
