//! Scripts and functions through failovers and without sentinels. Tabs stand for their spaces.

use seawall_simulation::{Cut, FOREVER, LinkKind};

use super::*;

const INCR: &str = "return\tredis.call('incr',KEYS[1])";
const LIBRARY: &str = "#!lua\tname=counters\nredis.register_function('seven',function()return\t7\tend)";

/// Waits until every node gives this reply.
#[track_caller]
fn await_everywhere(cluster: &mut Cluster, command: &str, expected: &str) {
    cluster.run_until("every node has heard", |it| {
        it.nodes().into_iter().all(|node| it.send(node, command).contains(expected))
    });
}

#[test]
fn what_was_loaded_on_a_primary_is_known_to_its_successor_and_to_a_node_that_starts_later() {
    story(Shape::new(1, 1), |cluster| {
        let old = cluster.primary(0);
        let digest = ask(cluster, &format!("SCRIPT LOAD {INCR}"));
        assert_eq!(ask(cluster, &format!("FUNCTION LOAD {LIBRARY}")), "counters");
        cluster.kill(old);
        let successor = await_successor(cluster, 0, old);
        let calls = [&format!("EVALSHA {digest} 1 hits")[..], "FCALL seven 0"];
        assert_eq!(cluster.pipeline(successor, &calls), ["1", "7"]);

        cluster.sentinels().into_iter().for_each(|sentinel| cluster.cut_power(sentinel));
        cluster.sentinels().into_iter().chain([old]).for_each(|machine| cluster.start(machine));
        cluster.await_health();
        cluster.terminate(successor);
        await_successor(cluster, 0, successor);
        assert_eq!(cluster.pipeline(old, &calls), ["2", "7"]);
    });
}

#[test]
fn a_script_loads_without_sentinels_and_spreads_when_they_return() {
    story(Shape::new(2, 1), |cluster| {
        let known = ask(cluster, "SCRIPT LOAD return\t1");
        await_everywhere(cluster, &format!("EVALSHA {known} 0"), "1");
        cluster.cut(&cluster.sentinels(), &cluster.nodes(), Cut::Dropped, FOREVER);

        let began = cluster.now();
        assert_eq!(cluster.send(cluster.primary(1), "SCRIPT LOAD return\t1"), known);
        assert_within(cluster.now() - began, ms(50));
        let new = ask(cluster, "SCRIPT LOAD return\t42");
        assert_within(cluster.now() - began, ms(1200));
        let call = format!("EVALSHA {new} 0");
        assert_eq!(ask(cluster, &call), "42");
        assert!(cluster.send(cluster.primary(1), &call).contains("NOSCRIPT"));

        cluster.heal();
        await_everywhere(cluster, &call, "42");
        assert_eq!(ask(cluster, "SCRIPT FLUSH"), "OK");
        await_everywhere(cluster, &call, "NOSCRIPT");
    });
}

#[test]
fn a_change_that_a_client_sends_to_each_primary_in_turn_succeeds_on_each() {
    story(Shape::new(3, 0), |cluster| {
        let load = format!("FUNCTION LOAD {LIBRARY}");
        for (command, reply) in
            [(&load[..], "counters"), ("FUNCTION DELETE counters", "OK"), (&load, "counters")]
        {
            for shard in 0..3 {
                assert_eq!(cluster.send(cluster.primary(shard), command), reply);
                cluster.run_for(T / 10);
            }
        }
        assert!(ask(cluster, &load).contains("already exists"));
    });
}

#[test]
fn a_script_is_confirmed_if_one_of_its_commands_is_and_its_writes_reach_the_replica() {
    story(with_one_sentinel(Shape::new(1, 1)), |cluster| {
        let (primary, replica) = pair(cluster);
        cluster.stall(replica, LinkKind::Log, FOREVER);
        let plain = cluster.begin(primary, &[format!("EVAL {INCR} 1 hits")]);
        let lock =
            "EVAL redis.call('set',KEYS[1],math.random(1e9),'NX')return\tredis.call('get',KEYS[1]) 1 lock";
        let confirmed = cluster.begin(primary, &[lock]);
        cluster.run_for(T / 4);
        assert!(plain.is_done() && !confirmed.is_done());

        cluster.heal();
        let token = cluster.wait_for(&confirmed)[0].to_string();
        cluster.run_for(T / 4);
        assert_eq!(read_replica(cluster, replica, "lock"), token);
    });
}

#[test]
fn a_deposed_primary_answers_no_script_from_its_old_data() {
    story(Shape::new(1, 1), |cluster| {
        let old = cluster.primary(0);
        assert_eq!(ask(cluster, "SET cart old NX"), "OK");
        cluster.isolate(old, Cut::Dropped, FOREVER);
        await_successor(cluster, 0, old);
        for call in
            ["EVAL return\tredis.call('get',KEYS[1]) 1 cart", "EVAL_RO return\tredis.call('get','cart') 0"]
        {
            assert!(cluster.send(old, call).starts_with("(error) CLUSTERDOWN"));
        }
    });
}
