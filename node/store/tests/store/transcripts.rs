//! What depends on time or size. Replies as such are compared with Redis's in the client tests.

use seawall_store::Suspension;

use crate::{Bench, numbered, readable};

pub fn transcript(lines: &str) {
    let mut bench = Bench::primary();
    for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
        match line.split_once("=>") {
            Some((command, expected)) => assert_eq!(bench.run(command.trim()), expected.trim(), "{line}"),
            None if line == "@sweep" => _ = bench.expire(),
            None => bench.now_ms += line.strip_prefix("@advance ").unwrap().parse::<i64>().unwrap(),
        }
    }
}

#[test]
fn a_failed_increment_keeps_the_value_and_its_deadline() {
    transcript(
        "SET hits 9223372036854775807 PX 500 => OK
         INCRBY hits 1                       => -ERR increment or decrement would overflow
         @advance 500
         GET hits                            => 9223372036854775807
         @advance 1
         INCRBY hits 1                       => 1
         PTTL hits                           => -1",
    );
}

#[test]
fn an_expired_field_is_hidden_at_once_and_its_hash_goes_with_the_last() {
    transcript(
        "HSET cart a 1 b 2               => 2
         HPEXPIRE cart 100 FIELDS 2 a x  => 1 -2
         HPEXPIRE cart 200 FIELDS 1 b    => 1
         @advance 101
         HGETALL cart                    => b 2
         HINCRBY cart a 5                => 5
         HPTTL cart FIELDS 2 a b         => -1 99
         HDEL cart a                     => 1
         @advance 100
         @sweep
         DBSIZE                          => 0",
    );
}

#[test]
fn field_deadlines_hold_and_reach_replicas_whether_they_are_few_or_many() {
    for count in [1, 10, 40, 300] {
        let mut bench = Bench::primary();
        for field in 0..count {
            bench.run(&format!("HSET cart f{field} v"));
            for lifetime in [1000 - field, 2 + field] {
                assert_eq!(bench.run(&format!("HPEXPIRE cart {lifetime} FIELDS 1 f{field}")), "1");
            }
        }
        // In another slot, a copy travels as a value and not as commands.
        assert_eq!(bench.run("COPY cart copy"), "1");
        crate::storing::assert_replicated(&bench);
        bench.now_ms += 2 + count as i64 / 2;
        bench.expire();
        let (left, last) = ((count - count / 2).to_string(), count - 1);
        assert_eq!([bench.run("HLEN cart"), bench.run("HLEN copy")], [&left[..]; 2]);
        assert_eq!(bench.run(&format!("HPTTL copy FIELDS 1 f{last}")), (last - count / 2).to_string());
    }
}

#[test]
fn a_sweep_takes_the_due_keys_of_one_slot_in_many_steps_and_then_rests() {
    let mut bench = Bench::primary();
    for number in 0..20_000 {
        bench.run(&format!("SET {{tag}}{number} v PX {}", [10, 5_000][number % 2]));
    }
    bench.now_ms += 11;
    assert!(bench.expire() > 10);
    assert_eq!((bench.run("DBSIZE"), bench.store.totals().expired), ("10000".into(), 10_000));
    assert_eq!(bench.expire(), 1);
}

#[test]
fn a_long_reply_shows_the_value_as_it_was_when_the_command_ran() {
    let bench = Bench::primary();
    bench.run(&format!("RPUSH list {}", numbered("e", 0..5_000)));
    let (mut reply, Some(Suspension::Steps(mut steps))) = bench.start(0, "LRANGE list 0 -1") else {
        panic!("it should take steps")
    };
    assert_eq!(bench.run("LTRIM list 0 9"), "OK");
    while steps(&mut bench.open(0), &mut reply) {}
    assert!(readable(&reply.out.take_pieces().concat()) == numbered("e", 0..5_000));
}

#[test]
fn large_values_are_freed_in_steps_until_no_byte_is_counted() {
    let bench = Bench::primary();
    for part in 0..30 {
        let members = numbered("1 m", part * 10_000..(part + 1) * 10_000);
        for start in ["ZADD board", "HSET hash", "RPUSH list"] {
            bench.run(&format!("{start} {members}"));
        }
    }
    assert_eq!([bench.run("DEL board"), bench.run("FLUSHALL")], ["1", "OK"]);
    assert!(std::iter::repeat_with(|| bench.store.tidy_step()).take_while(|freed| *freed).count() > 10);
    assert_eq!((bench.store.totals().bytes, bench.store.has_litter()), (0, false));
}

#[test]
fn a_value_of_any_size_is_freed_in_a_few_steps() {
    for (fields, value_bytes) in [(700, 1), (1500, 1), (4000, 1), (1500, 20_000)] {
        let (bench, value) = (Bench::primary(), "v".repeat(value_bytes));
        for field in 0..fields {
            bench.run(&format!("HSET hash {field} {value}"));
            bench.run(&format!("ZADD scores 1 {field}{value}"));
        }
        assert_eq!(bench.run("DEL hash scores"), "2");
        assert!((0..1000).any(|_| !bench.store.tidy_step()) && !bench.store.has_litter(), "{fields}");
    }
}

#[test]
fn a_single_random_pick_reaches_every_member_of_a_pack() {
    let bench = Bench::primary();
    for line in ["SADD set a b c", "HSET hash a 1 b 2 c 3", "ZADD ranks 1 a 2 b 3 c"] {
        bench.run(line);
    }
    for line in ["SRANDMEMBER set", "SRANDMEMBER set 1", "HRANDFIELD hash", "ZRANDMEMBER ranks"] {
        let picked = std::collections::BTreeSet::from_iter((0..100).map(|_| bench.run(line)));
        assert_eq!(Vec::from_iter(picked), ["a", "b", "c"], "{line}");
    }
}
