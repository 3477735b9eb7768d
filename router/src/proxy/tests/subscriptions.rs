use super::*;
use crate::proxy::feeds::HEARTBEAT;
use crate::proxy::subscriber::MAX_UNREAD_BYTES;

fn push(words: &[&str]) -> String {
    format!(">{}|", words.len())
        + &words.iter().map(|word| format!("${}|{word}|", word.len())).collect::<String>()
}

fn in_resp2(words: &[&str]) -> String {
    push(words).replacen('>', "*", 1)
}

fn subscribed() -> Rig {
    let mut rig = Rig::new();
    rig.send(0, "SUBSCRIBE a|");
    rig.exchange(PRIVATE, "subscribe a|PING|", ">3|$9|subscribe|$1|a|:1|+PONG|");
    assert_eq!(rig.replies(0), "*3|$9|subscribe|$1|a|:1|");
    rig
}

#[test]
fn messages_come_between_the_confirmations() {
    let (mut rig, message) = (Rig::new(), ["message", "a", "hi"]);
    rig.send(0, "SUBSCRIBE a b|");
    rig.exchange(PRIVATE + 1, "subscribe a|PING|", &format!("+PONG|{}", push(&message)));
    assert_eq!(rig.replies(0), "");
    rig.exchange(PRIVATE, "subscribe b|PING|", "+PONG|");
    assert_eq!(
        rig.replies(0),
        format!("*3|$9|subscribe|$1|a|:1|*3|$9|subscribe|$1|b|:2|{}", in_resp2(&message))
    );
    rig.send(0, "UNSUBSCRIBE a|");
    rig.exchange(PRIVATE + 1, "unsubscribe a|PING|", &format!("{}+PONG|", push(&message)));
    assert_eq!(rig.replies(0), format!("{}*3|$11|unsubscribe|$1|a|:1|", in_resp2(&message)));
    assert!(rig.proxy.shards.lanes[PRIVATE + 1].is_free());
}

#[test]
fn an_unsubscription_does_not_wait_for_the_next_holder_of_its_link() {
    let mut rig = subscribed();
    rig.send(0, "UNSUBSCRIBE|");
    rig.exchange(PRIVATE, "unsubscribe a|PING|", "+PONG|");
    rig.pass(TICK);
    rig.send(1, "SUBSCRIBE a|");
    assert_eq!(rig.received(PRIVATE), "subscribe a|PING|");
    assert_eq!(rig.replies(0), "*3|$11|unsubscribe|$1|a|:0|");
}

#[test]
fn in_resp2_a_subscriber_may_send_little_until_it_resets() {
    let mut rig = subscribed();
    rig.send(0, "PING|GET a|RESET|PING|");
    let replies = rig.replies(0);
    assert!(replies.starts_with("*2|$4|pong|$0||-ERR Can't execute 'get'"), "{replies}");
    assert!(replies.ends_with("|+RESET|+PONG|") && rig.proxy.shards.lanes[PRIVATE].is_down());
}

#[test]
fn a_pattern_hears_each_message_once_and_every_shards_keyspace_events() {
    let (mut rig, lanes) = (Rig::new(), PRIVATE..PRIVATE + 3);
    rig.send(0, "PSUBSCRIBE *|");
    lanes.clone().for_each(|lane| rig.exchange(lane, "psubscribe *|PING|", "+PONG|"));
    rig.replies(0);
    for (message, times) in
        [(["pmessage", "*", "a", "hi"], 1), (["pmessage", "*", "__keyevent@0__:del", "k"], 3)]
    {
        lanes.clone().for_each(|lane| rig.answer(lane, &push(&message)));
        assert_eq!(rig.replies(0), in_resp2(&message).repeat(times));
    }
}

#[test]
fn a_subscription_follows_its_primary_and_its_slot() {
    let mut rig = subscribed();
    rig.replace_primary(A, 8000, Succession::Promotion);
    rig.exchange(PRIVATE, "subscribe a|PING|", "+PONG|");
    rig.swap_slots(A, B);
    rig.exchange(PRIVATE, "unsubscribe a|PING|", "+PONG|");
    rig.exchange(PRIVATE + 1, "subscribe a|PING|", &format!("+PONG|{}", push(&["message", "a", "hi"])));
    assert_eq!((rig.replies(0), rig.dialled), (in_resp2(&["message", "a", "hi"]), vec![7002, 8000, 7000]));
}

#[test]
fn a_silent_link_is_made_again_however_long_that_takes() {
    let mut rig = subscribed();
    rig.pass(HEARTBEAT);
    assert_eq!(rig.received(PRIVATE), "PING|");
    rig.pass(HOLD_LIMIT);
    assert!(rig.proxy.shards.lanes[PRIVATE].dial(rig.now).is_some());
    rig.pass(HOLD_LIMIT);
    rig.proxy.shards.lanes[PRIVATE].on_link_open(1);
    assert_eq!(rig.received(PRIVATE), "subscribe a|PING|");
}

#[test]
fn a_subscriber_that_does_not_read_is_dropped() {
    let (mut rig, payload) = (subscribed(), "m".repeat(MAX_UNREAD_BYTES));
    rig.answer(PRIVATE, &push(&["message", "a", &payload]));
    assert!(!rig.proxy.clients.get(0).is_gone());
    rig.answer(PRIVATE, &push(&["message", "a", "more"]));
    assert!(rig.proxy.clients.get(0).is_gone() && rig.proxy.shards.lanes[PRIVATE].is_free());
}

#[test]
fn a_message_is_published_where_its_subscribers_are_and_pubsub_counts_each_once() {
    let mut rig = Rig::new();
    rig.send(0, "PUBLISH a 1|SPUBLISH b 2|PUBSUB CHANNELS|PUBSUB NUMSUB a|PUBSUB NUMPAT|");
    let asked = "PUBSUB CHANNELS|PUBSUB NUMSUB a|PUBSUB NUMPAT|";
    rig.exchange(A, &format!("PUBLISH a 1|{asked}"), ":10|*2|$1|a|$1|k|*2|$1|a|:10|:2|");
    rig.exchange(B, &format!("SPUBLISH b 2|{asked}"), ":0|*1|$1|k|*2|$1|a|:9|:2|");
    rig.exchange(C, asked, "*0|*2|$1|a|:0|:2|");
    assert_eq!(rig.replies(0), ":10|:0|*2|$1|a|$1|k|*2|$1|a|:10|:2|");
}
