use super::*;

#[test]
fn randomkey_comes_from_any_shard_that_has_keys() {
    let (mut rig, mut seen) = (Rig::new(), BTreeSet::new());
    for _ in 0..20 {
        rig.send(0, "RANDOMKEY|");
        for (lane, key) in [(B, "$-1|"), (C, "$1|c|"), (A, "$1|a|")] {
            rig.exchange(lane, "RANDOMKEY|", key);
        }
        seen.insert(rig.replies(0));
        rig.pass(TICK);
    }
    assert_eq!(Vec::from_iter(seen), ["$1|a|", "$1|c|"]);
}

#[test]
fn info_adds_up_the_keys_and_does_not_wait_for_a_shard_that_cannot_be_reached() {
    let mut rig = Rig::new();
    rig.send(1, "GET b|");
    rig.proxy.shards.lanes[B].dial(rig.now);
    rig.proxy.on_link_lost(B, rig.now);
    rig.send(0, "INFO keyspace|");
    rig.exchange(A, "INFO keyspace|", "$30|db0:keys=5,expires=1,avg_ttl=0|");
    rig.exchange(C, "INFO keyspace|", "$30|db0:keys=7,expires=2,avg_ttl=0|");
    assert_eq!(rig.replies(0), "$45|# Keyspace|db0:keys=12,expires=3,avg_ttl=0||");
}

#[test]
fn a_setting_that_every_primary_took_also_reaches_their_successors() {
    let mut rig = Rig::new();
    for (request, reply) in [("CONFIG SET hz 5|", "+OK|"), ("CONFIG SET x y|", "-ERR no|")] {
        rig.send(0, request);
        [A, B, C].into_iter().for_each(|lane| rig.exchange(lane, request, reply));
        assert_eq!(rig.replies(0), reply);
    }
    rig.replace_primary(A, 8000, Succession::Promotion);
    assert_eq!(rig.received(A) + &rig.received(B), "CONFIG SET hz 5|");
    rig.send(0, "CONFIG GET hz port|");
    rig.exchange(B, "CONFIG GET hz port|", "*4|$2|hz|$1|5|$4|port|$4|7000|");
    assert_eq!(rig.replies(0), "*4|$4|port|$4|6379|$2|hz|$1|5|");
}

#[test]
fn the_proxy_port_tells_cluster_clients_that_it_owns_every_slot() {
    let mut rig = Rig::new();
    rig.send(0, "READONLY|CLUSTER SLOTS|");
    assert!(rig.replies(0).starts_with("+OK|*1|*3|:0|:16383|*4|$9|127.0.0.1|:6379|"));
}
