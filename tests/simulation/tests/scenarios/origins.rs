//! Keys with an origin, through failovers and migrations. Each story ends with the origin's invariants.

use seawall_node::{Fsync, Keeping};
use seawall_simulation::{Cut, FOREVER};
use seawall_wire::topology::binding::{Binding, Writing};
use seawall_wire::topology::rules::{Rule, Terms};
use seawall_wire::topology::template::Template;

use super::caching::fail_over_thrice;
use super::*;

fn origin_story(shape: Shape, tell: impl Fn(&mut Cluster)) {
    story(Shape { router: true, has_origin: true, tick: ms(5), ..with_one_sentinel(shape) }, |cluster| {
        let rule = |name: &str, writing: Option<Writing>| {
            let template = Template::parse(&format!("{name}:<id:text>")).unwrap();
            let (write, table) = (writing.map(|it| (it, "write".into())), Some("table".into()));
            let binding = Binding::new("model".into(), template, "read".into());
            Rule::bound(Binding { write, table, timeout_ms: 1_000, ..binding }, Terms::default())
        };
        let rules = [("row", None), ("behind", Some(Writing::Behind)), ("through", Some(Writing::Through))];
        cluster.apply_rules(rules.map(|(name, writing)| rule(name, writing)).into()).unwrap();
        tell(cluster);
    });
}

fn rows(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("row:{number}")).collect()
}

#[test]
fn failovers_and_an_outage_lose_no_acknowledged_increment() {
    origin_story(Shape::new(1, 1), |cluster| {
        cluster.start_counting(0, "behind:a");
        cluster.start_counting(0, "through:a");
        fail_over_thrice(cluster);
        cluster.table().is_down = true;
        let old = cluster.primary(0);
        cluster.run_for(T);
        cluster.kill(old);
        await_successor(cluster, 0, old);
        cluster.table().is_down = false;
        cluster.run_for(4 * T);
        cluster.check_origin();
    });
}

#[test]
fn a_deposed_primary_s_late_flush_overwrites_nothing_and_without_the_fence_it_would() {
    for is_fenced in [true, false] {
        story(Shape { has_origin: true, ..with_one_sentinel(Shape::new(1, 1)) }, |cluster| {
            let mut binding = Binding::new("model".into(), Template::parse("n:<id>").unwrap(), "read".into());
            binding.write = Some((Writing::Behind, "write".into()));
            cluster.apply_rules(vec![Rule::bound(binding, Terms::default())]).unwrap();
            if !is_fenced {
                cluster.omit_fence();
            }
            let old = cluster.primary(0);
            cluster.table().delay = Some((old, 3 * T));
            assert_eq!(ask(cluster, "SET n:1 1"), "OK");
            cluster.run_until("its flush is on the way", |it| it.table().delay.is_none());
            cluster.isolate(old, Cut::Held, 4 * T);
            await_successor(cluster, 0, old);
            assert_eq!(ask(cluster, "SET n:1 2"), "OK");
            cluster.run_for(3 * T);
            assert_eq!(cluster.table().rows["n:1"], if is_fenced { 2 } else { 1 });
        });
    }
}

#[test]
fn dirty_keys_move_with_their_slots_and_the_follower_reaches_their_new_shard() {
    origin_story(Shape { spares: 2, ..Shape::new(1, 1) }, |cluster| {
        let (router, keys) = (cluster.router(), Vec::from_iter((0..8).map(|it| format!("behind:{it}"))));
        cluster.table().is_down = true;
        keys.iter().for_each(|key| assert_eq!(cluster.send(router, &format!("SET {key} 7")), "OK"));
        assert_eq!(cluster.resize(2, 1), Ok(()));
        cluster.await_health();
        assert!(!cluster.send(cluster.primary(1), "INFO origins").contains("origin_dirty_keys:0"));
        cluster.table().is_down = false;
        cluster
            .run_until("all are flushed", |it| keys.iter().all(|key| it.table().rows.get(key) == Some(&7)));

        cluster.start_counting(0, "behind:{a}");
        cluster.start_updating(rows(8));
        cluster.run_for(2 * T);
        assert_eq!(cluster.resize(1, 1), Ok(()));
        cluster.await_health();
        cluster.check_origin();
    });
}

#[test]
fn no_row_stays_stale_when_a_primary_or_the_follower_is_lost() {
    origin_story(Shape::new(2, 1), |cluster| {
        for (shard, is_log_lost) in [(1, false), (0, false), (0, true)] {
            cluster.start_updating(rows(12));
            cluster.run_for(2 * T);
            let old = cluster.primary(shard);
            cluster.check_origin();
            // These changes are the last, so one that went astray would show.
            rows(12).iter().for_each(|key| cluster.table().increment(key));
            let pause = ms(if is_log_lost { 0 } else { 5 * (cluster.now().as_millis() as u64 / 5 % 4) });
            cluster.run_for(pause);
            cluster.kill(old);
            if is_log_lost {
                cluster.table().purge_log();
            }
            await_successor(cluster, shard, old);
            cluster.start(old);
            cluster.await_health();
            cluster.check_origin();
            assert_eq!(cluster.logged(cluster.primary(0), "log is lost"), usize::from(is_log_lost));
        }
    });
}

#[test]
fn a_row_that_changes_faster_than_it_loads_can_still_be_read() {
    origin_story(Shape::new(1, 0), |cluster| {
        let reading = cluster.begin(cluster.router(), &["GET row:0"; 5]);
        while !reading.is_done() {
            cluster.table().increment("row:0");
            cluster.step();
        }
        assert!(cluster.wait_for(&reading).iter().all(|reply| reply.text().is_some()));
    });
}

#[test]
fn a_node_without_a_replica_flushes_before_it_stops() {
    origin_story(Shape::new(1, 0), |cluster| {
        let node = cluster.primary(0);
        assert_eq!(ask(cluster, "SET behind:a 5"), "OK");
        cluster.terminate(node);
        cluster.run_until("it has stopped", |it| !it.is_running(node));
        assert_eq!(cluster.table().rows["behind:a"], 5);
    });
}

#[test]
fn a_commit_whose_answer_is_lost_says_so_and_leaves_nothing_cached() {
    origin_story(Shape::new(1, 1), |cluster| {
        assert_eq!(ask(cluster, "SET through:a 1"), "OK");
        cluster.table().loses_an_answer = true;
        let reply = cluster.send(cluster.router(), "INCR through:a");
        assert!(reply.contains("may or may not be written"), "{reply}");
        assert_eq!([ask(cluster, "EXISTS through:a"), ask(cluster, "GET through:a")], ["0", "2"]);
    });
}

#[test]
fn a_shard_that_restarts_from_an_old_copy_sets_its_dirty_keys_aside() {
    origin_story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.table().is_down = true;
        assert_eq!(ask(cluster, "SET behind:a 1"), "OK");
        cluster.cut(&[replica], &[primary], Cut::Held, FOREVER);
        cluster.run_until("the replica is removed", |it| it.eligible(0).is_empty());
        cluster.table().is_down = false;
        assert_eq!(ask(cluster, "SET behind:a 2"), "OK");
        cluster.run_until("it is flushed", |it| it.table().rows.get("behind:a") == Some(&2));
        cluster.kill(primary);
        cluster.heal();
        cluster.start(primary);
        cluster.await_health();
        cluster.run_for(3 * T);
        assert_eq!((cluster.primary(0), cluster.table().setbacks), (replica, 0));
        assert_eq!(ask(cluster, "GET behind:a"), "2");
        assert!(ask(cluster, "ORIGIN.REJECTED").starts_with("[[behind:a, its shard restarted"));
    });
}

#[test]
fn a_shard_that_restarts_from_its_disk_drops_what_it_was_told_to_delete() {
    origin_story(Shape { keeping: Keeping::Log(Fsync::EverySecond), ..Shape::new(2, 0) }, |cluster| {
        let (router, keys) = (cluster.router(), rows(8));
        let has_all = |cluster: &mut Cluster, value: &str| {
            keys.iter().all(|key| cluster.send(router, &format!("GET {key}")) == value)
        };
        for value in ["1", "2"] {
            cluster.run_for(3 * T);
            keys.iter().for_each(|key| cluster.table().increment(key));
            cluster.run_until("the cache has them", |it| has_all(it, value));
        }
        let node = cluster.primary(1);
        cluster.cut_power(node);
        cluster.start(node);
        cluster.await_health();
        cluster.run_for(T);
        assert!(has_all(cluster, "2"));
    });
}
