//! Clients that keep state at the router, through changes of primary.

use super::*;

fn shape() -> Shape {
    Shape { router: true, ..with_one_sentinel(Shape::new(2, 1)) }
}

#[test]
fn subscribers_and_a_blocked_reader_outlast_a_failover() {
    story(shape(), |cluster| {
        let (router, old) = (cluster.router(), cluster.primary(0));
        let [channel, stream, list] = ["news", "stream", "list"].map(|name| cluster.key(0, name));
        let subscribers =
            [format!("SUBSCRIBE {channel}"), format!("SSUBSCRIBE {channel}"), "PSUBSCRIBE *".into()]
                .map(|command| cluster.listen(router, &[&command]));
        let reader = cluster.begin(router, &[format!("XREAD BLOCK 0 STREAMS {stream} $")]);
        let popper = cluster.begin(router, &[format!("BLPOP {list} 0")]);
        let publish = |cluster: &mut Cluster, text: &str| {
            let counts =
                ["PUBLISH", "SPUBLISH"].map(|verb| cluster.send(router, &format!("{verb} {channel} {text}")));
            assert_eq!(counts, ["2", "1"]);
            cluster.run_for(T / 2);
        };
        publish(cluster, "before");

        cluster.kill(old);
        await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, &format!("XADD {stream} 1-1 f v")), "1-1");
        cluster.run_for(T / 2);
        publish(cluster, "after");

        for heard in &subscribers {
            assert_eq!(messages::payloads(heard), ["before", "after"]);
        }
        assert!(cluster.wait_for(&reader)[0].to_string().contains("1-1"));
        assert!(cluster.wait_for(&popper)[0].to_string().contains("outcome unknown"));
        // The story's ending reads every key as a string.
        assert_eq!(ask(cluster, &format!("DEL {stream}")), "1");
    });
}

#[test]
fn a_blocked_pop_outlasts_a_hand_over_and_takes_one_element() {
    story(shape(), |cluster| {
        let (router, old, list) = (cluster.router(), cluster.primary(0), cluster.key(0, "list"));
        let popper = cluster.begin(router, &[format!("BLPOP {list} 0")]);
        cluster.run_for(T / 2);
        cluster.hand_over(0);
        await_successor(cluster, 0, old);
        cluster.run_for(T / 2);
        assert!(!popper.is_done());
        assert_eq!(cluster.send(router, &format!("RPUSH {list} first second")), "2");
        assert!(cluster.wait_for(&popper)[0].to_string().contains("first"));
        assert_eq!(cluster.send(router, &format!("LPOP {list} 5")), "[second]");
    });
}
