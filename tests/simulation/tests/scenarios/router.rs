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

#[test]
fn subscribers_blocked_clients_and_numbered_databases_follow_a_migration() {
    story(Shape { router: true, ..with_one_sentinel(Shape::new(2, 0)) }, |cluster| {
        // Shard 1, which goes away, has slot 15495 and this database.
        let (router, database) = (cluster.router(), cluster.shard(1).databases[0].to_string());
        let (databases, select) = (["0", &database], &format!("SELECT {database}")[..]);
        let subscribers =
            ["SUBSCRIBE a", "SSUBSCRIBE a", "PSUBSCRIBE a*"].map(|it| cluster.listen(router, &[it]));
        let poppers = databases.map(|it| cluster.begin(router, &[&format!("SELECT {it}"), "BLPOP a 0"]));
        assert_eq!(cluster.pipeline(router, &[select, "MSET x 1 y 2"]), ["OK", "OK"]);
        let mut redirects = std::collections::BTreeSet::new();
        assert_eq!(cluster.resize(1, 0), Ok(()));
        let mut count = 0;
        cluster.run_until("all has moved", |cluster| {
            let redirect = cluster.ask_redirect_port(vec!["SET a 1".into()]).remove(0);
            redirects.insert(redirect.split(' ').nth(1).unwrap().to_owned());
            count += 1;
            assert_eq!(cluster.pipeline(router, &[select, "INCR count"])[1], count.to_string());
            cluster.is_healthy() && cluster.shard_count() == 1
        });
        cluster.run_for(T);
        assert_eq!(Vec::from_iter(redirects), ["ASK", "MOVED"]);
        let moved = format!("(error) MOVED 15495 {}:6379", cluster.announced_host(cluster.primary(0)));
        assert_eq!(cluster.ask_redirect_port(vec!["SET a 1".into()]), [moved]);

        assert_eq!(cluster.pipeline(router, &["PUBLISH a after", "SPUBLISH a after"]), ["2", "1"]);
        for (database, popper) in databases.iter().zip(&poppers) {
            cluster.pipeline(router, &[&format!("SELECT {database}"), &format!("RPUSH a {database}")]);
            assert_eq!(cluster.wait_for(popper)[1].to_string(), format!("[a, {database}]"));
        }
        assert_eq!(cluster.pipeline(router, &[select, "MGET x y", "FLUSHDB"])[1], "[1, 2]");
        subscribers.iter().for_each(|heard| assert_eq!(messages::payloads(heard), ["after"]));
    });
}

#[test]
fn a_tracking_client_drops_everything_at_a_failover_and_is_tracked_again() {
    story(shape(), |cluster| {
        let (router, old, key) = (cluster.router(), cluster.primary(0), cluster.key(0, "key"));
        let heard = cluster.listen(router, &["CLIENT ID", "SUBSCRIBE __redis__:invalidate"]);
        let track = format!("CLIENT TRACKING ON BCAST REDIRECT {}", heard.borrow()[0]);
        cluster.listen(router, &[&track]);
        cluster.kill(old);
        await_successor(cluster, 0, old);
        cluster.run_for(T / 2);
        ask(cluster, &format!("SET {key} 1"));
        cluster.run_for(T / 2);
        let heard = Vec::from_iter(heard.borrow()[2..].iter().map(ToString::to_string));
        assert_eq!(heard[0], "[message, __redis__:invalidate, (nil)]");
        assert_eq!(heard[heard.len() - 1], format!("[message, __redis__:invalidate, [{key}]]"));
    });
}
