//! Situations in which people have reported Redis Cluster or Sentinel to fail.

use seawall_simulation::{Cut, FOREVER, LinkKind};
use seawall_wire::topology::Succession;

use super::*;

#[test]
fn a_killed_or_frozen_primary_is_replaced_in_time_and_other_shards_never_notice() {
    let freeze = |cluster: &mut Cluster, node| cluster.pause(node, 3 * T);
    for fault in [Cluster::kill, Cluster::cut_power, freeze] {
        story(Shape::new(3, 1), |cluster| {
            cluster.start_clients();
            cluster.run_for(T / 2);
            let old = cluster.primary(0);
            fault(cluster, old);
            assert_within(time_failover(cluster, old), FAILOVER);
            for other in [1, 2] {
                assert_no_client_saw_an_error(cluster, other);
                assert_eq!(cluster.shard(other).version, 1);
            }
        });
    }
}

#[test]
fn a_primary_cut_off_with_its_clients_stops_before_its_successor_starts() {
    story(Shape::new(1, 1), |cluster| {
        cluster.start_clients();
        assert_eq!(ask(cluster, "SET lock mine NX"), "OK");
        let (old, cut_at) = (cluster.primary(0), cluster.now());
        cluster.isolate(old, Cut::Dropped, FOREVER);
        assert_eq!(cluster.send(old, "SET cart doomed"), "OK");
        let unconfirmable = cluster.begin(old, &["DEL lock"]);

        await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, "SET lock yours NX"), "(nil)");
        assert!(cluster.send(old, "SET cart stale").starts_with("(error) CLUSTERDOWN"));
        assert!(cluster.wait_for(&unconfirmable)[0].to_string().contains("no reply"));
        let operations = cluster.operations();
        let by_old = operations.iter().filter(|it| it.server == old && it.reply().is_some());
        assert_within(by_old.map(|it| it.ended).max().unwrap().saturating_sub(cut_at), T);
    });
}

#[test]
fn a_primary_that_restarts_empty_gives_way_to_its_replica_after_any_delay() {
    for delay in [0, 20, 100, 480, 520, 1500] {
        story(Shape::new(1, 1), |cluster| {
            let (old, replica) = pair(cluster);
            assert_eq!(ask(cluster, "SET cart full NX"), "OK");
            cluster.kill(old);
            cluster.run_for(ms(delay));
            cluster.start(old);
            assert_eq!(await_successor(cluster, 0, old), replica);
            cluster.await_health();
            assert_eq!(read_replica(cluster, old, "cart"), "full");
        });
    }
}

#[test]
fn two_of_three_primaries_that_die_together_recover_as_fast_as_one() {
    story(Shape::new(3, 1), |cluster| {
        cluster.start_clients();
        let first = cluster.primary(0);
        cluster.kill(first);
        let alone = time_failover(cluster, first);
        cluster.start(first);
        cluster.await_health();

        let (dead, began) = ([1, 2].map(|shard| (shard, cluster.primary(shard))), cluster.now());
        dead.iter().for_each(|(_, old)| cluster.kill(*old));
        dead.iter().for_each(|(shard, old)| _ = await_successor(cluster, *shard, *old));
        assert_within(cluster.now() - began, alone * 3 / 2);
    });
}

#[test]
fn the_other_shards_keep_serving_while_a_whole_shard_is_down() {
    story(Shape { router: true, ..Shape::new(3, 1) }, |cluster| {
        cluster.start_clients();
        let (primary, replica) = pair(cluster);
        cluster.cut_power(primary);
        cluster.cut_power(replica);
        cluster.run_for(4 * T);
        assert_eq!(cluster.lease_holder(0), None);
        assert_no_client_saw_an_error(cluster, 1);
        assert_no_client_saw_an_error(cluster, 2);
    });
}

#[test]
fn a_cluster_whose_every_process_restarts_on_a_new_address_heals_unaided() {
    story(Shape { router: true, ..Shape::new(2, 1) }, |cluster| {
        let (servers, id) = (cluster.servers(), cluster.topology().cluster);
        for &server in &servers {
            cluster.cut_power(server);
            cluster.readdress(server, None);
        }
        servers.iter().for_each(|server| cluster.start(*server));
        cluster.await_health();
        assert_eq!((cluster.topology().cluster, cluster.topology().members.len()), (id, 4));
        assert_eq!(cluster.send(cluster.router(), "MSET a 1 b 2 c 3"), "OK");
    });
}

#[test]
fn a_stranger_at_the_primarys_old_address_is_refused() {
    story(Shape { router: true, ..Shape::new(1, 1) }, |cluster| {
        let [_, stranger] = cluster.start_strangers();
        cluster.run_for(2 * T);
        assert_eq!(cluster.send(stranger, "SET cart theirs"), "OK");
        assert_eq!(cluster.send(cluster.router(), "SET cart ours NX"), "OK");

        let (old, replica) = pair(cluster);
        cluster.kill(old);
        cluster.readdress(old, Some(stranger));
        assert_eq!(cluster.send(cluster.router(), "GET cart"), "ours");
        assert!(cluster.logged(replica, "not in that cluster") > 0);
        assert_eq!(cluster.send(stranger, "GET cart"), "theirs");
    });
}

#[test]
fn a_stranger_at_a_sentinels_old_address_is_refused() {
    story(Shape::new(1, 1), |cluster| {
        let [stranger, _] = cluster.start_strangers();
        cluster.run_for(2 * T);
        let (gone, old) = (cluster.sentinels()[0], cluster.primary(0));
        cluster.kill(gone);
        cluster.readdress(gone, Some(stranger));
        cluster.run_for(2 * T);
        assert!(cluster.logged(old, "belongs to cluster") > 0);
        cluster.kill(old);
        assert_within(time_failover(cluster, old), FAILOVER);
    });
}

#[test]
fn a_stale_former_primary_that_returns_never_leads_with_its_old_data() {
    story(Shape::new(1, 1), |cluster| {
        let old = cluster.primary(0);
        assert_eq!(ask(cluster, "SET price old NX"), "OK");
        cluster.pause(old, 4 * T);
        let successor = await_successor(cluster, 0, old);
        assert_eq!(ask(cluster, "DEL price"), "1");

        // It wakes as the only node that anyone can reach.
        cluster.isolate(successor, Cut::Held, FOREVER);
        assert!(cluster.send(old, "GET price").starts_with("(error) MOVED"));
        assert_eq!(cluster.primary(0), successor);
        cluster.heal();
        cluster.await_health();
        assert_eq!(read_replica(cluster, old, "price"), "(nil)");
    });
}

#[test]
fn a_cold_start_in_any_order_gives_each_shard_one_primary() {
    for seed in seeds() {
        // Each stride visits all seven servers, in another order.
        for stride in 1..7 {
            let mut cluster = Cluster::unstarted(seed, Shape::new(2, 1));
            let servers = cluster.servers();
            for turn in 1..=servers.len() {
                cluster.start(servers[turn * stride % servers.len()]);
                cluster.run_for(ms(50) * stride as u32);
            }
            cluster.await_health();
            assert!(cluster.topology().shards.iter().all(|shard| shard.epoch == 1));
            cluster.finish();
        }
    }
}

#[test]
fn manual_failovers_under_writes_lose_nothing() {
    story(Shape { router: true, ..Shape::new(1, 2) }, |cluster| {
        cluster.start_clients();
        for _ in 0..4 {
            cluster.run_for(T / 2);
            let (old, asked) = (cluster.primary(0), cluster.hand_over(0));
            assert_eq!(cluster.wait_for(&asked), Ok(()));
            await_successor(cluster, 0, old);
            assert_eq!(cluster.shard(0).succession, Succession::HandOver);
        }
        assert_no_client_saw_an_error(cluster, 0);
    });
}

#[test]
fn a_rolling_restart_hands_over_first_and_shows_no_error_through_the_router() {
    story(Shape { router: true, ..Shape::new(2, 1) }, |cluster| {
        (0..2).for_each(|shard| cluster.start_client(shard, cluster.router(), true));
        for pod in [cluster.sentinels(), cluster.nodes()].concat() {
            cluster.terminate(pod);
            cluster.run_until("it has exited", |it| !it.is_running(pod));
            cluster.start(pod);
            cluster.await_health();
        }
        assert_no_client_saw_an_error(cluster, 0);
        assert_no_client_saw_an_error(cluster, 1);
        assert_eq!(cluster.tally().get("promotions") + cluster.tally().get("restarts"), 0);
    });
}

#[test]
fn a_failover_is_as_fast_as_ever_while_dns_hangs() {
    story(Shape { router: true, ..Shape::new(1, 2) }, |cluster| {
        cluster.hang_dns(FOREVER);
        let old = cluster.primary(0);
        cluster.kill(old);
        assert_within(time_failover(cluster, old), FAILOVER);
        assert_eq!(cluster.send(cluster.router(), "DEL probe"), "0");
        assert_eq!(cluster.eligible(0).len(), 1);
    });
}

#[test]
fn a_replica_that_is_still_loading_is_neither_advertised_nor_read() {
    story(Shape::new(1, 1), |cluster| {
        let (primary, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET cart full NX"), "OK");
        let is_advertised = |cluster: &mut Cluster| {
            let entry = format!("[{}, ", cluster.announced_host(replica));
            cluster.send(primary, "CLUSTER SLOTS").contains(&entry)
        };
        assert!(is_advertised(cluster));
        cluster.kill(replica);
        cluster.start(replica);
        cluster.stall(replica, LinkKind::Log, FOREVER);
        cluster.run_for(2 * T);
        assert!(!is_advertised(cluster) && !cluster.is_ready(replica));
        assert!(read_replica(cluster, replica, "cart").starts_with("(error) MOVED"));

        cluster.heal();
        cluster.run_until("it is advertised", is_advertised);
        cluster.await_health();
        assert_eq!(read_replica(cluster, replica, "cart"), "full");
    });
}

#[test]
fn a_key_whose_ttl_passes_while_replication_is_stalled_reads_as_absent_on_the_replica() {
    story(Shape::new(1, 1), |cluster| {
        let (_, replica) = pair(cluster);
        assert_eq!(ask(cluster, "SET session alive NX PX 300"), "OK");
        cluster.stall(replica, LinkKind::Log, FOREVER);
        assert_eq!(read_replica(cluster, replica, "session"), "alive");
        cluster.run_for(ms(320));
        assert_eq!(read_replica(cluster, replica, "session"), "(nil)");
    });
}
