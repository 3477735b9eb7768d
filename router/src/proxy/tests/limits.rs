use super::*;
use crate::process::MAX_CLIENTS;
use crate::proxy::client::{MAX_IN_FLIGHT, PAUSE_UNSENT_BYTES};
use crate::proxy::shards::MAX_PRIVATE_LANES;

#[test]
fn a_long_pipeline_is_forwarded_a_window_at_a_time() {
    let mut rig = Rig::new();
    assert_eq!(rig.send(0, &"GET a|".repeat(3 * MAX_IN_FLIGHT)), Intake::Wait);
    for _ in 0..3 {
        rig.exchange(A, &"GET a|".repeat(MAX_IN_FLIGHT), &"$-1|".repeat(MAX_IN_FLIGHT));
        assert_eq!(rig.replies(0), "$-1|".repeat(MAX_IN_FLIGHT));
    }
}

#[test]
fn a_client_that_does_not_read_is_paused_and_the_others_are_not() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|");
    rig.exchange(A, "GET a|", &format!("${PAUSE_UNSENT_BYTES}|{}|", "v".repeat(PAUSE_UNSENT_BYTES)));
    assert_eq!((rig.send(0, "GET e|"), rig.send(1, "TTL a|")), (Intake::SetAside, Intake::Read));
    rig.exchange(A, "TTL a|", ":-1|");
    rig.proxy.clients.get(0).reply.out.take_pieces();
    assert_eq!((rig.replies(0), rig.received(A)), ("".into(), "GET e|".into()));
}

#[test]
fn the_replies_to_a_client_that_has_gone_reach_nobody_else() {
    let mut rig = Rig::new();
    rig.send(0, "GET a|");
    rig.send(1, "GET e|");
    rig.proxy.hang_up(0);
    assert!(!rig.proxy.clients.get(0).is_idle());
    rig.exchange(A, "GET a|GET e|", "$1|A|$1|E|");
    assert!(rig.proxy.clients.get(0).is_idle());
    assert_eq!(rig.replies(1), "$1|E|");
}

#[test]
fn waiting_clients_are_bounded() {
    let mut rig = Rig::new();
    for _ in 0..MAX_PRIVATE_LANES {
        let client = rig.proxy.clients.add(9, Mode::Standalone);
        assert_eq!(rig.send(client, "WAIT 1 0|"), Intake::SetAside);
    }
    rig.send(0, "WAIT 1 0|");
    assert_eq!(rig.replies(0), "-ERR too many clients of this router are blocked, watching or subscribed|");
}

#[test]
fn a_seat_is_free_again_when_its_client_has_left() {
    let process = process();
    let mut seats: Vec<_> = std::iter::from_fn(|| process.take_seat()).collect();
    assert_eq!(seats.len(), MAX_CLIENTS);
    seats.pop();
    assert!(process.take_seat().is_some());
}
