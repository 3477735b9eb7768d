//! Eviction, compaction and the list of big keys.

use seawall_store::Room;

use crate::{Bench, numbered};

impl Bench {
    fn limited(policy: &str, bytes: u64) -> Self {
        let bench = Self::primary();
        bench.store.set_policy(policy.parse().unwrap());
        bench.store.set_memory_limit(bytes);
        bench
    }

    /// Runs a write as a node does, after making room for it.
    fn write(&self, line: &str) -> bool {
        let mut db = self.open(0);
        while !db.has_room() {
            if db.make_room() == Room::Exhausted {
                return false;
            }
        }
        drop(db);
        !self.run(line).starts_with('-')
    }

    fn write_all(&self, prefix: &str, count: usize, options: &str) -> bool {
        (0..count).all(|number| self.write(&format!("SET {prefix}{number} {} {options}", "v".repeat(100))))
    }

    fn left(&self, prefix: &str, count: usize) -> usize {
        self.run(&format!("EXISTS {}", numbered(prefix, 0..count))).parse().unwrap()
    }
}

#[test]
fn the_default_takes_no_key_without_a_ttl_and_locks_only_when_nothing_else_is_left() {
    for locks in [10, 3_000] {
        let bench = Bench::limited("volatile-adaptive", 500_000);
        assert!(bench.write_all("kept", 500, "GET") && bench.write_all("lock", locks, "NX EX 60"));
        assert!(bench.write_all("cached", 20_000, "EX 60"));
        assert_eq!((bench.left("kept", 500), bench.left("lock", locks)), (500, locks));
        let mut more = 0;
        while bench.left("lock", locks) == locks {
            assert!(bench.write_all(&format!("more{more}:"), 20, "GET"));
            more += 1;
        }
        assert_eq!(bench.left("cached", 20_000), 0);
        assert!(!bench.write_all("last", 5_000, "GET"));
        assert_eq!((bench.left("kept", 500), bench.left("lock", locks)), (500, 0));
    }
}

#[test]
fn each_policy_keeps_what_its_name_says() {
    // How many of 100 are left: read again and again, read often long ago, without a TTL, and long-lived.
    let cases = [
        ("allkeys-adaptive", [95..=100, 95..=100, 0..=100, 0..=100]),
        ("volatile-adaptive", [95..=100, 95..=100, 100..=100, 0..=100]),
        ("allkeys-lru", [95..=100, 0..=5, 0..=5, 0..=5]),
        ("volatile-lru", [95..=100, 0..=5, 100..=100, 0..=5]),
        ("allkeys-lfu", [95..=100, 80..=100, 0..=50, 0..=50]),
        ("volatile-lfu", [95..=100, 80..=100, 100..=100, 0..=50]),
        ("allkeys-random", [0..=5, 0..=5, 0..=5, 0..=5]),
        ("volatile-random", [0..=5, 0..=5, 100..=100, 0..=5]),
        ("volatile-ttl", [0..=50, 0..=50, 100..=100, 95..=100]),
    ];
    for (policy, expected) in cases {
        let mut bench = Bench::limited(policy, 300_000);
        let groups = [("hot", "EX 60"), ("once", "EX 60"), ("kept", "GET"), ("long", "EX 9000")];
        assert!(groups.iter().all(|(prefix, options)| bench.write_all(prefix, 100, options)));
        (0..200).for_each(|_| _ = bench.left("once", 100));
        for round in 0..30 {
            bench.left("hot", 100);
            bench.now_ms += 1;
            assert!(bench.write_all(&format!("scan{round}:"), 300, "EX 60"));
        }
        let left = groups.map(|(prefix, _)| bench.left(prefix, 100));
        assert!(left.iter().zip(&expected).all(|(left, range)| range.contains(left)), "{policy}: {left:?}");
    }
    assert!(!Bench::limited("noeviction", 300_000).write_all("key", 5_000, "EX 60"));
}

#[test]
fn keys_with_the_latest_possible_deadline_are_evicted_too() {
    assert!(Bench::limited("volatile-lru", 50_000).write_all("key", 1_000, &format!("PXAT {}", i64::MAX)));
}

#[test]
fn compaction_gives_back_the_pages_of_deleted_keys_and_keeps_the_rest() {
    let bench = Bench::primary();
    let value = |number: usize| format!("{number:0500}");
    (0..40_000).for_each(|number| _ = bench.run(&format!("SET {number} {}", value(number))));
    (0..40_000).filter(|number| number % 10 > 0).for_each(|number| _ = bench.run(&format!("DEL {number}")));
    bench.store.set_memory_limit(4 << 20);
    assert!(bench.store.is_bloated());
    while bench.store.tidy_step() {}
    assert!(!bench.store.is_bloated());
    assert!((0..40_000).step_by(10).all(|number| bench.run(&format!("GET {number}")) == value(number)));
}

#[test]
fn the_biggest_keys_follow_growth_renames_and_flushes() {
    let bench = Bench::primary();
    let biggest = || bench.run("MEMORY BIGKEYS").split(' ').skip(1).step_by(4).collect::<Vec<_>>().join(" ");
    for line in ["SET small 1", "SETRANGE blob 90000 x", &format!("RPUSH list {}", numbered("e", 0..3_000))] {
        bench.run(line);
    }
    assert_eq!(biggest(), "blob list");
    bench.run(&format!("RPUSH list {}", numbered("e", 0..9_000)));
    bench.run("RENAME blob file");
    assert_eq!(biggest(), "list file");
    bench.run("LTRIM list 0 9");
    assert_eq!(biggest(), "file");
    ["FLUSHALL", "SETRANGE file 90000 x"].into_iter().for_each(|line| _ = bench.run(line));
    while bench.store.tidy_step() {}
    assert_eq!(biggest(), "file");
}

#[test]
fn a_large_removal_shows_at_once_and_is_cleaned_up_in_steps() {
    let bench = Bench::primary();
    let scored: Vec<_> = (0..20_000).map(|number| format!("{number} m{number}")).collect();
    bench.run(&format!("ZADD set {}", scored.join(" ")));
    bench.run(&format!("RPUSH list {}", numbered("e", 0..20_000)));
    assert_eq!(bench.run("ZREMRANGEBYSCORE set 2 19997"), "19996");
    assert_eq!(bench.run("LTRIM list 9000 9001"), "OK");
    assert_eq!(bench.run("ZADD set XX CH 1 m700"), "0");
    assert_eq!(bench.run("ZADD set 500 m500 7 m600"), "2");
    bench.run("COPY set copy");
    let (members, bytes) = ("m0 m1 m600 m500 m19998 m19999", bench.store.totals().bytes);
    let check = |key: &str| {
        assert_eq!(bench.run(&format!("ZRANGE {key} 0 -1")), members);
        assert_eq!(bench.run(&format!("ZMSCORE {key} m1 m500 m600 m15000")), "1 500 7 nil");
        for listing in
            [format!("ZRANDMEMBER {key} 99"), format!("ZRANDMEMBER {key} -9"), format!("ZUNION 1 {key}")]
        {
            assert!(bench.run(&listing).split(' ').all(|found| members.split(' ').any(|it| it == found)));
        }
        assert_eq!(bench.run(&format!("ZSCAN {key} 0 COUNT 10000 MATCH m150*")).split(' ').count(), 1);
        assert_eq!(bench.run("LRANGE list 0 -1"), "e9000 e9001");
    };
    check("set");
    let steps = std::iter::repeat_with(|| bench.store.tidy_step()).take_while(|has_more| *has_more).count();
    assert!(steps > 50, "{steps}");
    ["set", "copy"].into_iter().for_each(check);
    assert_eq!(
        bench.run("ZSCAN set 0 COUNT 100").split(' ').count(),
        13,
        "the dictionary is as small as the set"
    );
    assert_eq!(bench.store.totals().bytes, bytes);
}
