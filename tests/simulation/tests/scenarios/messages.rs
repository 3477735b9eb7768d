//! Pub/sub between nodes, and invalidations through a failover.

use seawall_simulation::{Cut, FOREVER, Heard, LinkKind, Value};

use super::*;

/// The payloads of the messages that a subscriber has received.
pub fn payloads(heard: &Heard) -> Vec<String> {
    let payload = |value: &Value| match value {
        Value::Array(parts) if parts[0].to_string().ends_with("message") => {
            parts.last().map(Value::to_string)
        }
        _ => None,
    };
    heard.borrow().iter().filter_map(payload).collect()
}

/// The numbers that one publisher sent, which must have come in order and at most once.
#[track_caller]
fn numbers(heard: &Heard, publisher: &str) -> Vec<u32> {
    let numbers: Vec<u32> =
        payloads(heard).iter().filter_map(|it| it.strip_prefix(publisher)?.parse().ok()).collect();
    assert!(numbers.is_sorted_by(|earlier, later| earlier < later), "{numbers:?}");
    numbers
}

fn publish(cluster: &mut Cluster, node: Machine, publisher: &str, numbers: std::ops::Range<u32>) {
    let commands: Vec<_> = numbers.map(|number| format!("PUBLISH news {publisher}{number}")).collect();
    let replies = cluster.begin(node, &commands);
    cluster.wait_for(&replies);
}

#[test]
fn messages_reach_every_node_in_order_and_only_a_cut_off_node_misses_any() {
    story(with_one_sentinel(Shape::new(2, 1)), |cluster| {
        let ((old, replica), far) = (pair(cluster), cluster.primary(1));
        let cut_off = cluster.listen(old, &["SUBSCRIBE news"]);
        let others =
            [replica, far, cluster.eligible(1)[0]].map(|node| cluster.listen(node, &["PSUBSCRIBE n*"]));
        publish(cluster, far, "far", 0..20);
        publish(cluster, old, "old", 0..20);
        cluster.run_for(T / 2);

        cluster.isolate(old, Cut::Dropped, FOREVER);
        publish(cluster, far, "far", 20..30);
        await_successor(cluster, 0, old);
        publish(cluster, far, "far", 30..40);
        cluster.run_for(8 * T);
        cluster.heal();
        publish(cluster, far, "far", 40..60);
        publish(cluster, old, "old", 20..40);
        cluster.run_for(4 * T);

        for heard in &others {
            assert_eq!(numbers(heard, "far"), Vec::from_iter(0..60));
            assert_eq!(numbers(heard, "old"), Vec::from_iter(0..40));
        }
        assert_eq!(numbers(&cut_off, "far"), Vec::from_iter((0..20).chain(40..60)));
        assert!(cluster.send(far, "INFO stats").contains("pubsub_messages_not_relayed:20\r"));
    });
}

#[test]
fn a_link_that_is_reset_or_loses_its_acknowledgements_repeats_and_loses_no_message() {
    story(with_one_sentinel(Shape::new(2, 0)), |cluster| {
        let (near, far) = (cluster.primary(0), cluster.primary(1));
        let heard = cluster.listen(far, &["SUBSCRIBE news"]);
        publish(cluster, near, "", 0..5);
        cluster.run_for(T / 2);
        cluster.reset(near, LinkKind::Messages);
        publish(cluster, near, "", 5..10);
        cluster.run_for(T / 2);
        cluster.cut_one_way(&[far], &[near], Cut::Dropped, T);
        publish(cluster, near, "", 10..15);
        cluster.run_for(4 * T);
        assert_eq!(numbers(&heard, ""), Vec::from_iter(0..15));
    });
}

#[test]
fn a_sharded_channel_lives_on_its_shards_nodes_and_outlasts_a_failover() {
    story(with_one_sentinel(Shape::new(2, 1)), |cluster| {
        let ((old, replica), channel) = (pair(cluster), cluster.key(0, "news"));
        let (subscribe, publish) =
            (format!("SSUBSCRIBE {channel}"), |text| format!("SPUBLISH {channel} {text}"));
        let [on_old, on_replica] = [old, replica].map(|node| cluster.listen(node, &[&subscribe]));
        for command in [&subscribe, &publish("lost")] {
            assert!(cluster.send(cluster.primary(1), command).starts_with("(error) MOVED"));
        }
        assert_eq!(cluster.send(old, &publish("before")), "1");
        cluster.run_for(T / 2);
        cluster.kill(old);
        await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, &publish("after")), "1");
        cluster.run_for(T / 2);
        assert_eq!(payloads(&on_old), ["before"]);
        assert_eq!(payloads(&on_replica), ["before", "after"]);
    });
}

#[test]
fn a_primary_that_is_cut_off_invalidates_everything_and_a_replica_passes_on_changes() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (old, replica) = pair(cluster);
        let [on_old, on_replica] = [old, replica].map(|node| {
            let heard = cluster.listen(node, &["CLIENT ID", "SUBSCRIBE __redis__:invalidate"]);
            let tracking = format!("CLIENT TRACKING ON REDIRECT {}", heard.borrow()[0]);
            cluster.listen(node, &["READONLY", &tracking, "GET changed", "GET cached"]);
            heard
        });
        assert_eq!(ask(cluster, "SET changed 1"), "OK");
        cluster.run_for(T / 2);
        assert_eq!([payloads(&on_old), payloads(&on_replica)], [["[changed]"], ["[changed]"]]);

        cluster.isolate(old, Cut::Dropped, FOREVER);
        await_successor(cluster, 0, old);
        cluster.run_for(T / 5);
        assert_eq!(payloads(&on_old), ["[changed]", "(nil)"]);
    });
}
