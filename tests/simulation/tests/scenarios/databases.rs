//! Numbered databases on shards, and an unsharded cluster.

use seawall_simulation::{Cluster, Cut, Machine, Shape, ms};

use crate::{T, await_successor, pair, story, with_one_sentinel};

fn in_database(cluster: &mut Cluster, node: Machine, database: u8, commands: &[&str]) -> Vec<String> {
    let mut replies = cluster.pipeline(node, &[&[&*format!("SELECT {database}")], commands].concat());
    assert_eq!(replies.remove(0), "OK");
    replies
}

#[test]
fn a_numbered_database_is_whole_on_one_shard_and_fails_over_with_it() {
    story(with_one_sentinel(Shape::new(2, 1)), |cluster| {
        let (other, owner) = (cluster.primary(0), cluster.primary(1));
        assert!(cluster.send(other, "SELECT 1").starts_with("(error) MOVED 8192 "));
        let routed =
            cluster.pipeline(other, &["CLIENT CAPA router", "SELECT 1", "SET b 1", "DBSIZE", "FLUSHALL"]);
        assert!(routed[2..4].iter().all(|reply| reply.starts_with("(error) MOVED ")), "{routed:?}");
        assert_eq!(routed[4], "OK");

        let script = "EVAL return(redis.call('incr','c')+redis.call('incr','a')) 0";
        let commands = ["MSETNX a 1 b 2", script, "MULTI", "RENAME c d", "DBSIZE", "EXEC", "MOVE b 3"];
        let replies = in_database(cluster, owner, 1, &commands);
        assert_eq!([&replies[0], &replies[1], &replies[5], &replies[6]], ["1", "3", "[OK, 3]", "1"]);
        let apart = in_database(
            cluster,
            owner,
            1,
            &["MOVE a 2", "COPY a a DB 0", "MULTI", "SELECT 2", "DEL a", "EXEC"],
        );
        assert!([0, 1, 5].iter().all(|at| apart[*at].contains("do not both live whole")), "{apart:?}");
        assert_eq!(in_database(cluster, owner, 1, &["DEL absent"]), ["0"]);

        cluster.kill(owner);
        let successor = await_successor(cluster, 1, owner);
        assert_eq!(in_database(cluster, successor, 1, &["MGET a b d"]), ["[2, (nil), 1]"]);
        assert_eq!(in_database(cluster, successor, 3, &["GET b"]), ["2"]);
    });
}

#[test]
fn a_database_moves_with_every_acknowledged_write_whoever_is_cut_off() {
    let victims: [fn(&Cluster) -> Machine; 2] = [|it| it.primary(0), |it| it.primary(1)];
    for (seed, victim) in (0..).zip([None, Some(victims[0]), Some(victims[1])]) {
        let shape = Shape { tick: ms(5), ..Shape::new(2, 1) };
        let mut cluster = Cluster::formed(seed, with_one_sentinel(shape));
        cluster.run_for(T / 2);
        let source = cluster.primary(1);
        assert_eq!(in_database(&mut cluster, source, 1, &["SET lease 1 NX EX 100"]), ["OK"]);
        let blocked = cluster.begin(source, &["SELECT 1".to_owned(), "BLPOP list 0".into()]);
        assert_eq!(cluster.resize(1, 1), Ok(()));
        let mut count = 0;
        if let Some(victim) = victim {
            let is_moving =
                |it: &mut Cluster| it.topology().migration.iter().any(|it| it.of.cargo() == "database 1");
            cluster.run_until("the database's migration begins", is_moving);
            cluster.isolate(victim(&cluster), Cut::Held, 2 * T);
        } else {
            while cluster.pipeline(source, &["CLIENT CAPA router", "SELECT 1", "INCR n"])[2]
                == (count + 1).to_string()
            {
                count += 1;
                assert!(count < 2000, "the database has not moved");
            }
            assert!(cluster.wait_for(&blocked)[1].to_string().starts_with("(error) MOVED "));
        }
        cluster.await_health();
        let target = cluster.primary(0);
        let replies = in_database(&mut cluster, target, 1, &["INCR n", "TTL lease"]);
        assert_eq!(replies[0], (count + 1).to_string());
        assert!((80..=100).contains(&replies[1].parse().unwrap()), "{replies:?}");
        assert_eq!(cluster.shard(0).databases.len(), 15);
        cluster.finish();
    }
}

#[test]
fn an_unsharded_cluster_looks_standalone_and_a_deposed_primary_turns_its_clients_away() {
    story(with_one_sentinel(Shape { is_unsharded: true, ..Shape::new(1, 1) }), |cluster| {
        let (primary, replica) = pair(cluster);
        let replies =
            cluster.pipeline(primary, &["MSETNX a 1 b 2", "MOVE b 1", "INFO cluster", "CLUSTER SLOTS"]);
        assert_eq!(replies[..2], ["1", "1"]);
        assert!(replies[2].contains("cluster_enabled:0") && replies[3].contains("disabled"), "{replies:?}");
        cluster.run_for(T / 2);
        let replies = cluster.pipeline(replica, &["MGET a b", "SET a 2", "CLIENT CAPA router", "GET a"]);
        assert_eq!(replies[0], "[1, (nil)]");
        assert!(replies[1].starts_with("(error) READONLY") && replies[3].starts_with("(error) MOVED"));

        let waiting = cluster.begin(primary, &["BLPOP list 0".to_owned(), "GET a".into()]);
        cluster.run_for(T / 2);
        cluster.hand_over(0);
        let replies = cluster.wait_for(&waiting);
        assert!(replies.iter().all(|it| it.to_string().starts_with("(error) READONLY")), "{replies:?}");
    });
}

#[test]
fn slot_statistics_follow_writes_deletes_and_flushes() {
    story(with_one_sentinel(Shape::new(1, 0)), |cluster| {
        let (node, large) = (cluster.primary(0), format!("SET {{a}}large {}", "x".repeat(5000)));
        cluster.pipeline(node, &[&large, "SET {b}1 1", "SET {b}2 1", "SELECT 2", &large]);
        let mut stats = |question: &str| -> Vec<u64> {
            let reply = cluster.send(node, question);
            reply.split(|it: char| !it.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
        };
        assert_eq!(stats("CLUSTER SLOT-STATS ORDERBY key-count LIMIT 1")[..2], [3300, 2]);
        let largest = stats("CLUSTER SLOT-STATS ORDERBY memory-bytes LIMIT 1");
        assert!(largest[0] == 15495 && (5000..6000).contains(&largest[2]), "{largest:?}");
        assert_eq!(stats("CLUSTER SLOT-STATS SLOTSRANGE 16386 16386")[..3], [16386, 1, largest[2]]);
        stats("DEL {b}1 {b}2");
        assert_eq!(stats("CLUSTER SLOT-STATS SLOTSRANGE 3300 3300")[..3], [3300, 0, 0]);
        stats("FLUSHALL");
        assert_eq!(stats("CLUSTER SLOT-STATS SLOTSRANGE 15495 15495")[..3], [15495, 0, 0]);
    });
}
