//! Resizing, draining and healing.

use seawall_simulation::{Cluster, Cut, LinkKind, Machine, Outcome, Shape, ms};
use seawall_wire::slot::key_slot;

use crate::{T, ask, assert_no_client_saw_an_error, pair, story, with_one_sentinel};

/// Its slot is among the first that shard 0 gives away.
const TAG: &str = "{a}";

/// One shard, and the spares for another.
fn growing(replicas: u16) -> Shape {
    Shape { spares: 1 + usize::from(replicas), tick: ms(5), ..Shape::new(1, replicas) }
}

fn begin_migration(cluster: &mut Cluster) {
    assert_eq!(cluster.resize(2, cluster.shape.replicas), Ok(()));
    cluster.run_until("a migration begins", |it| it.topology().migration.is_some());
    let slots = &cluster.topology().migration.as_ref().unwrap().of.slots;
    assert!(slots.contains(&key_slot(TAG.as_bytes())));
}

fn await_commit(cluster: &mut Cluster) {
    cluster.run_until("a migration commits", |it| it.tally().get("migrations committed") > 0);
}

#[test]
fn growing_and_shrinking_show_no_error_and_nothing_but_replies_through_the_router() {
    for replicas in [0, 1] {
        story(Shape { router: true, ..with_one_sentinel(growing(replicas)) }, |cluster| {
            cluster.start_clients();
            for shards in [2, 1] {
                assert_eq!(cluster.resize(shards, replicas), Ok(()));
                cluster.await_health();
                assert_eq!(cluster.shard_count(), shards);
            }
            assert_eq!(cluster.shard(0).slots, std::slice::from_ref(&(0..=16383)));
            assert_eq!(cluster.tally().get("migrations aborted"), 0);
            assert_no_client_saw_an_error(cluster, 0);
            for operation in cluster.operations().iter().filter(|it| it.server == cluster.router()) {
                assert!(matches!(operation.outcome, Outcome::Replied(_)), "{operation}");
            }
        });
    }
}

#[test]
fn a_pipeline_through_the_router_keeps_its_order_across_the_cut_over() {
    story(Shape { router: true, ..with_one_sentinel(growing(0)) }, |cluster| {
        begin_migration(cluster);
        let (moving, staying) = (format!("INCR n{TAG}"), "INCR n{b}".to_owned());
        let commands: Vec<_> = (0..200).flat_map(|_| [&*moving, "EXISTS n{b}", &*staying]).collect();
        let mut count = 0;
        while cluster.tally().get("migrations committed") < 2 {
            for replies in cluster.pipeline(cluster.router(), &commands).chunks(3) {
                count += 1;
                assert_eq!(replies, [count, (count > 1).into(), count].map(|it: u32| it.to_string()));
            }
        }
    });
}

/// Strikes at each few steps, from the start of the first migration until after its end.
fn at_every_step(strike: impl Fn(&mut Cluster, Machine)) {
    let victims: [fn(&Cluster) -> Machine; 3] =
        [|it| it.primary(0), |it| it.primary(1), |it| it.leader().expect("the sentinels have a leader")];
    let (mut aborted, mut committed) = (0, 0);
    for (seed, (victim, delay)) in (0..).zip(victims.iter().flat_map(|it| (0..8).map(move |n| (it, n * 30))))
    {
        let mut cluster = Cluster::formed(seed, growing(1));
        cluster.start_clients();
        cluster.run_for(T / 2);
        assert_eq!(ask(&mut cluster, &format!("SET kept{TAG} 1 NX")), "OK");
        begin_migration(&mut cluster);
        cluster.run_for(ms(delay));
        committed += cluster.tally().get("migrations committed");
        let victim = victim(&cluster);
        strike(&mut cluster, victim);
        cluster.run_for(3 * T);
        await_commit(&mut cluster);
        cluster.run_until("the target serves", |it| it.lease_holder(1) == Some(it.primary(1)));
        cluster.run_for(T / 2);
        assert_eq!(cluster.send(cluster.primary(1), &format!("GET kept{TAG}")), "1");
        aborted += cluster.finish().tally.get("migrations aborted");
    }
    assert!(aborted > 0 && committed > 0, "the faults missed one side of the commit: {aborted}, {committed}");
}

#[test]
fn a_crash_of_the_source_the_target_or_the_leader_at_any_step_loses_nothing() {
    at_every_step(Cluster::kill);
}

#[test]
fn a_partition_of_the_source_the_target_or_the_leader_at_any_step_loses_nothing() {
    at_every_step(|cluster, victim| cluster.isolate(victim, Cut::Held, 2 * T));
}

#[test]
fn the_source_says_ask_until_every_node_has_the_map_and_lets_go_of_its_clients() {
    story(with_one_sentinel(growing(1)), |cluster| {
        let (source, replica) = pair(cluster);
        let blocked = cluster.begin(source, &[format!("BLPOP list{TAG} 0")]);
        let watching =
            [format!("WATCH absent{TAG}"), "BLPOP list{b} 3".into(), "MULTI".into(), "EXEC".into()];
        let watching = cluster.begin(source, &watching);
        assert_eq!(ask(cluster, &format!("SET k{TAG} 1")), "OK");
        begin_migration(cluster);
        cluster.stall(replica, LinkKind::ToSentinel, T);
        assert!(cluster.wait_for(&blocked)[0].to_string().starts_with("(error) ASK 15495 "));
        assert_eq!(cluster.pipeline(cluster.primary(1), &["ASKING", &format!("GET k{TAG}")]), ["OK", "1"]);
        assert_eq!(cluster.wait_for(&watching)[3].to_string(), "(nil)");
        cluster.await_health();
        assert!(ask(cluster, &format!("GET k{TAG}")).starts_with("(error) MOVED 15495 "));
        assert_eq!(ask(cluster, "DBSIZE"), "0");
    });
}

#[test]
fn keys_and_hash_fields_keep_their_time_to_live_between_two_shard_clocks() {
    story(with_one_sentinel(growing(0)), |cluster| {
        let setup = [format!("SET k{TAG} 1 EX 100"), format!("HSET h{TAG} early 1 late 1")];
        setup.iter().for_each(|command| drop(ask(cluster, command)));
        assert_eq!(ask(cluster, &format!("HEXPIRE h{TAG} 100 FIELDS 1 early")), "[1]");
        let began = cluster.now();
        begin_migration(cluster);
        let mut set_at = cluster.now();
        loop {
            let at = cluster.now();
            assert!(at < began + 10 * T, "the hash has not moved");
            if ask(cluster, &format!("HEXPIRE h{TAG} 100 FIELDS 1 late")) != "[1]" {
                break;
            }
            set_at = at;
        }
        let target = cluster.primary(1);
        let field = |name| format!("HPTTL h{TAG} FIELDS 1 {name}");
        for (question, since) in
            [(format!("PTTL k{TAG}"), began), (field("early"), began), (field("late"), set_at)]
        {
            let left: u64 = cluster.send(target, &question).trim_matches(['[', ']']).parse().unwrap();
            let lifetime = ms(left) + (cluster.now() - since);
            assert!(lifetime.abs_diff(ms(100_000)) < ms(150), "{question} adds up to {lifetime:?}");
        }
        assert_eq!(cluster.pipeline(target, &["FLUSHALL"]), ["OK"]);
    });
}

#[test]
fn large_values_reach_the_targets_replica_whether_or_not_its_link_breaks() {
    for breaks_after in [None, Some(10), Some(20), Some(30)] {
        story(with_one_sentinel(growing(1)), |cluster| {
            let fields: Vec<_> = (0..4000).map(|number| format!("field{number} {number}")).collect();
            assert_eq!(ask(cluster, &format!("HSET h{TAG} {}", fields.join(" "))), "4000");
            assert_eq!(ask(cluster, &format!("HEXPIRE h{TAG} 100 FIELDS 1 field7")), "[1]");
            assert_eq!(ask(cluster, &format!("SETRANGE s{TAG} 700000 x")), "700001");
            assert_eq!(ask(cluster, &format!("EXPIRE s{TAG} 100")), "1");
            begin_migration(cluster);
            if let Some(delay) = breaks_after {
                cluster.run_for(ms(delay));
                cluster.reset(cluster.eligible(1)[0], LinkKind::Log);
            }
            cluster.await_health();
            let reads = [
                format!("HLEN h{TAG}"),
                format!("STRLEN s{TAG}"),
                format!("HTTL h{TAG} FIELDS 1 field7"),
                format!("TTL s{TAG}"),
            ];
            let commands: Vec<_> = ["READONLY"].into_iter().chain(reads.iter().map(String::as_str)).collect();
            let replies = cluster.pipeline(cluster.eligible(1)[0], &commands);
            assert_eq!(replies[1..3], ["4000", "700001"]);
            let is_kept = |ttl: &String| (90..=100).contains(&ttl.trim_matches(['[', ']']).parse().unwrap());
            assert!(replies[3..].iter().all(is_kept), "{replies:?}");
            // The closing comparison reads only strings.
            assert_eq!(cluster.send(cluster.primary(1), &format!("DEL h{TAG}")), "1");
        });
    }
}

#[test]
fn an_import_is_unlisted_until_it_commits_and_is_dropped_if_it_does_not() {
    story(with_one_sentinel(growing(0)), |cluster| {
        assert_eq!(ask(cluster, &format!("SET k{TAG} 1")), "OK");
        begin_migration(cluster);
        let (source, target) = (cluster.primary(0), cluster.primary(1));
        cluster.cut_one_way(&[target], &cluster.sentinels(), Cut::Dropped, 4 * T);
        cluster.run_for(T / 2);
        let listing = ["CLUSTER COUNTKEYSINSLOT 15495", "KEYS *", "RANDOMKEY"];
        assert_eq!(cluster.pipeline(target, &listing), ["1", "[]", "(nil)"]);
        assert_eq!(cluster.send(source, &format!("DEL k{TAG}")), "1");
        cluster.await_health();
        assert!(cluster.tally().get("migrations aborted") > 0);
        assert_eq!(cluster.pipeline(target, &listing), ["0", "[]", "(nil)"]);
    });
}

#[test]
fn a_resize_without_the_nodes_for_it_is_refused() {
    story(with_one_sentinel(growing(1)), |cluster| {
        let refusal = "that needs 4 spare nodes and 2 are up; start 2 more with --join";
        assert_eq!(cluster.resize(3, 1), Err(refusal.into()));
        assert_eq!(cluster.topology().settings.shards, 1);
    });
}

#[test]
fn a_shard_that_kept_no_log_gains_a_replica_and_gives_it_up_again() {
    story(with_one_sentinel(growing(0)), |cluster| {
        cluster.start_clients();
        for replicas in [1, 0, 1] {
            cluster.run_for(T);
            assert_eq!(cluster.resize(1, replicas), Ok(()));
            cluster.await_health();
            assert_eq!(cluster.members(0).len(), 1 + usize::from(replicas));
        }
        assert_no_client_saw_an_error(cluster, 0);
    });
}

#[test]
fn a_drained_primary_hands_over_and_leaves_empty() {
    for replicas in [0, 1] {
        story(with_one_sentinel(growing(replicas)), |cluster| {
            cluster.start_clients();
            cluster.run_for(T);
            let old = cluster.primary(0);
            assert_eq!(cluster.drain(old), Ok(()));
            cluster.await_health();
            assert!(!cluster.members(0).contains(&old));
            assert_no_client_saw_an_error(cluster, 0);
            assert_eq!(cluster.send(old, "DBSIZE"), "0");
        });
    }
}

#[test]
fn a_spare_replaces_a_lost_replica_unaided() {
    story(with_one_sentinel(growing(1)), |cluster| {
        let (_, lost) = pair(cluster);
        cluster.start_clients();
        cluster.kill(lost);
        let took =
            cluster.run_until("another is eligible", |it| it.eligible(0).iter().any(|new| *new != lost));
        assert!((20 * T..23 * T).contains(&took), "{took:?}");
        assert!(!cluster.members(0).contains(&lost));
    });
}
