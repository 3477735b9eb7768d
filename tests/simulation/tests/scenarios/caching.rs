//! Fill leases, locks and rules through failovers, migrations and the router.

use seawall_simulation::{Cut, FOREVER, Filling, LinkKind, Pending, Value};
use seawall_wire::topology::rules::{Confirm, Terms};

use super::*;

fn routed() -> Shape {
    Shape { router: true, tick: ms(5), ..with_one_sentinel(Shape::new(1, 1)) }
}

/// Misses the key, and returns the token.
#[track_caller]
fn lease(cluster: &mut Cluster, server: Machine, request: &str) -> String {
    let reply = cluster.send(server, &format!("CACHE.GET {request}"));
    reply.strip_prefix("[fill, (nil), ").unwrap_or_else(|| panic!("{reply}")).replace(']', "")
}

fn only(cluster: &mut Cluster, pending: &Pending<Vec<Value>>) -> String {
    cluster.wait_for(pending)[0].to_string()
}

/// A crash, a partition and a hand-over, with time to recover after each.
pub fn fail_over_thrice(cluster: &mut Cluster) {
    let faults: [fn(&mut Cluster, Machine); 3] =
        [Cluster::kill, |it, old| it.isolate(old, Cut::Held, 2 * T), |it, _| drop(it.hand_over(0))];
    for fault in faults {
        cluster.run_for(4 * T);
        let old = cluster.primary(0);
        fault(cluster, old);
        await_successor(cluster, 0, old);
        if !cluster.is_running(old) {
            cluster.start(old);
        }
        cluster.await_health();
    }
}

#[test]
fn through_failovers_leases_leave_no_stale_value_and_plain_get_and_set_do() {
    for filling in [Filling::Leased, Filling::Plain] {
        story(routed(), |cluster| {
            cluster.start_cache_aside(0, filling);
            fail_over_thrice(cluster);
            let (stale, all) = cluster.take_stale_hits();
            assert!(all > 20 && (stale > 0) == (filling == Filling::Plain), "{stale} of {all}");
        });
    }
}

#[test]
fn a_lock_has_one_holder_and_its_tokens_rise_through_failovers_a_migration_and_a_lost_shard() {
    story(Shape { spares: 2, ..routed() }, |cluster| {
        let mut last = 0;
        let mut take_next = |cluster: &mut Cluster| {
            let replies =
                cluster.pipeline(cluster.router(), &["LOCK.ACQUIRE {a} me PX 9000", "LOCK.RELEASE {a} me"]);
            let token: i64 = replies[0].parse().unwrap();
            assert!(token > std::mem::replace(&mut last, token) && replies[1] == "1");
        };
        cluster.start_lock_holders(0);
        take_next(cluster);
        fail_over_thrice(cluster);
        take_next(cluster);
        for shards in [2, 1] {
            assert_eq!(cluster.resize(shards, 1), Ok(()));
            cluster.await_health();
            take_next(cluster);
        }
        let members = cluster.members(0);
        members.iter().for_each(|node| cluster.cut_power(*node));
        members.iter().for_each(|node| cluster.start(*node));
        cluster.await_health();
        assert_eq!(cluster.shard(0).restarts, 1);
        take_next(cluster);
    });
}

#[test]
fn a_hand_over_and_back_voids_a_token_and_keeps_markers_stale_values_locks_and_filters() {
    story(routed(), |cluster| {
        let (first, router) = (cluster.primary(0), cluster.router());
        let tokens = ["slow LEASE 60000", "none", "old"].map(|request| lease(cluster, router, request));
        let setup = [
            &format!("CACHE.ABSENT none {} EX 60", tokens[1])[..],
            &format!("CACHE.SET old {} v PX 1 STALE 60", tokens[2]),
            "BF.ADD seen a",
        ];
        assert_eq!(cluster.pipeline(router, &setup), ["1"; 3]);
        cluster.send(router, "LOCK.ACQUIRE job me PX 60000");
        for _ in 0..2 {
            let (old, asked) = (cluster.primary(0), cluster.hand_over(0));
            cluster.wait_for(&asked).unwrap();
            await_successor(cluster, 0, old);
            cluster.await_health();
            let late = format!("CACHE.SET slow {} v EX 60", tokens[0]);
            let checks = [&late[..], "CACHE.GET none", "BF.EXISTS seen a", "LOCK.ACQUIRE job you PX 1"];
            assert_eq!(cluster.pipeline(router, &checks), ["0", "[absent, (nil), (nil)]", "1", "(nil)"]);
            assert!(
                !cluster.send(router, "CACHE.GET old").strip_prefix("[stale, v, ").unwrap().contains("nil")
            );
        }
        assert_eq!((cluster.primary(0), &*ask(cluster, "DEL seen")), (first, "1"));
    });
}

#[test]
fn a_migration_voids_a_token_and_takes_along_markers_limits_and_second_deletes() {
    story(Shape { spares: 1, replicas: 0, ..routed() }, |cluster| {
        let router = cluster.router();
        cluster.apply_rule("again*", Terms { redelete_ms: Some(8_000), ..Terms::default() }).unwrap();
        let tokens = ["slow{a} LEASE 60000", "none{a}"].map(|request| lease(cluster, router, request));
        let absent = format!("CACHE.ABSENT none{{a}} {} EX 60", tokens[1]);
        cluster.pipeline(
            router,
            &[&absent, "CL.THROTTLE rate{a} 4 1 100 3", "DEL again{a}", "SET again{a} late"],
        );
        let (deleted_at, waiting) = (cluster.now(), cluster.begin(router, &["CACHE.GET slow{a} WAIT 9000"]));
        assert_eq!(cluster.resize(2, 0), Ok(()));
        assert!(only(cluster, &waiting).starts_with("[fill, "));
        let late = format!("CACHE.SET slow{{a}} {} v EX 60", tokens[0]);
        let replies = cluster
            .pipeline(cluster.primary(1), &[&late, "CACHE.GET none{a}", "CL.THROTTLE rate{a} 4 1 100"]);
        assert_eq!(replies[..2], ["0", "[absent, (nil), (nil)]"]);
        assert!(replies[2].starts_with("[0, 5, 1, -1, "), "{replies:?}");
        cluster.run_until("the second delete", |it| it.send(router, "GET again{a}") == "(nil)");
        assert!((ms(7_800)..ms(8_400)).contains(&(cluster.now() - deleted_at)));
    });
}

#[test]
fn a_second_delete_survives_a_failover() {
    story(routed(), |cluster| {
        cluster.apply_rule("row", Terms { redelete_ms: Some(2_000), ..Terms::default() }).unwrap();
        let old = cluster.primary(0);
        assert_eq!(ask(cluster, "DEL row"), "0");
        cluster.kill(old);
        await_successor(cluster, 0, old);
        assert_eq!([ask(cluster, "SET row late"), ask(cluster, "GET row")], ["OK", "late"]);
        cluster.run_for(4 * T);
        assert_eq!(ask(cluster, "GET row"), "(nil)");
    });
}

#[test]
fn a_rule_says_which_writes_wait_for_the_replicas_and_a_lock_always_does() {
    for (confirm, waits) in [(Confirm::All, [true, true]), (Confirm::None, [false, false])] {
        story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
            cluster.apply_rule("r*", Terms { confirm, ..Terms::default() }).unwrap();
            let (primary, replica) = pair(cluster);
            cluster.send(primary, "LOCK.ACQUIRE r-lock first PX 50");
            cluster.stall(replica, LinkKind::Log, FOREVER);
            let cases = [
                ("SET r 1", waits[0]),
                ("DEL r", waits[1]),
                ("SET r2 1 NX", waits[1]),
                ("GET r", false),
                ("SET other 1", false),
                ("DEL r{t} other{t}", true),
                ("LOCK.ACQUIRE r-lock second PX 50 WAIT 900", true),
            ];
            let replies = cases.map(|(command, _)| cluster.begin(primary, &[command]));
            cluster.run_for(T / 4);
            assert_eq!(replies.each_ref().map(|reply| !reply.is_done()), cases.map(|(_, waits)| waits));
            cluster.heal();
            assert!(only(cluster, &replies[6]).parse::<i64>().is_ok());
        });
    }
}

#[test]
fn those_who_wait_through_the_router_hold_up_nobody_else_and_nothing_waits_in_a_transaction_or_script() {
    story(Shape { replicas: 0, ..routed() }, |cluster| {
        let router = cluster.router();
        cluster.apply_rule("flight", Terms { single_flight_ms: Some(2_000), ..Terms::default() }).unwrap();
        let token = lease(cluster, router, "k");
        assert_eq!(cluster.pipeline(router, &["GET flight", "LOCK.ACQUIRE job first PX 9000"])[0], "(nil)");
        let commands = ["CACHE.GET k", "GET flight", "LOCK.ACQUIRE job next PX 9000 WAIT 5000"];
        let waiting = commands.map(|command| cluster.begin(router, &[command]));
        cluster.run_for(T / 2);
        let began = cluster.now();
        for (command, reply) in commands.into_iter().zip(["[busy, (nil), (nil)]", "(nil)", "(nil)"]) {
            assert_eq!(cluster.pipeline(router, &["MULTI", command, "EXEC"])[2], format!("[{reply}]"));
            let (words, key) = (command.replace(' ', "','"), command.split(' ').nth(1).unwrap());
            assert_eq!(cluster.send(router, &format!("EVAL return(redis.call('{words}')) 1 {key}")), reply);
        }
        assert_eq!(cluster.send(router, "CACHE.GET k WAIT 50"), "[busy, (nil), (nil)]");
        assert_within(cluster.now() - began, 2 * T);
        assert!(waiting.iter().all(|reply| !reply.is_done()));

        cluster.pipeline(
            router,
            &[&format!("CACHE.SET k {token} v EX 60"), "SET flight v", "LOCK.RELEASE job first"],
        );
        let replies = waiting.each_ref().map(|reply| only(cluster, reply));
        assert!(replies[..2] == ["[hit, v, (nil)]", "v"] && replies[2].parse::<i64>().is_ok(), "{replies:?}");
    });
}

#[test]
fn when_a_filler_dies_a_waiter_takes_over_as_its_lease_ends_and_a_replica_grants_nothing() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (primary, replica) = pair(cluster);
        lease(cluster, primary, "k LEASE 330");
        let began = cluster.now();
        lease(cluster, primary, "k");
        assert!((ms(310)..ms(345)).contains(&(cluster.now() - began)), "{:?}", cluster.now() - began);
        assert!(cluster.send(replica, "CACHE.GET other").starts_with("(error) MOVED"));
        assert_eq!(cluster.pipeline(replica, &["READONLY", "CACHE.GET other"])[1], "[busy, (nil), (nil)]");
    });
}
