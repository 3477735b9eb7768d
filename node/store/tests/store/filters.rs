//! Bloom and cuckoo filters.

use seawall_store::log::Copier;
use seawall_wire::resp::OwnedArgs;

use crate::replication::Replica;
use crate::transcripts::transcript;
use crate::{Bench, numbered};

/// Runs a command on some numbered items, and returns for how many it said 1.
fn ones(bench: &Bench, start: &str, items: std::ops::Range<usize>) -> usize {
    bench
        .run(&format!("{start} {}", numbered("item", items)))
        .split(' ')
        .filter(|reply| *reply == "1")
        .count()
}

#[test]
fn bloom_commands_answer_as_documented() {
    transcript(
        "BF.RESERVE f 0.001 2 NONSCALING       => OK
         BF.RESERVE f 0.001 2                  => -ERR item exists
         BF.MADD f a a b c d                   => 1 0 1 -ERR non scaling filter is full
         BF.MEXISTS f a c                      => 1 0
         BF.INFO f EXPANSION                   => nil
         TYPE f                                => MBbloom--
         BF.INSERT g CAPACITY 1 ERROR 0.0001 EXPANSION 3 ITEMS a b c => 1 1 1
         BF.INFO g CAPACITY                    => 4
         BF.CARD g                             => 3
         BF.CARD none                          => 0
         BF.INFO none                          => -ERR not found
         BF.INSERT none NOCREATE ITEMS a       => -ERR not found
         BF.INSERT none CAPACITY 5 ITEMS       => -ERR wrong number of arguments for 'bf.insert' command
         BF.RESERVE none 1 5                   => -ERR error rate must be in the range (0.000000, 1.000000)
         BF.RESERVE none 1e-300 1073741824     => -ERR Insufficient memory to create filter
         BF.RESERVE none 0.1 5 NONSCALING EXPANSION 2 => -Nonscaling filters cannot expand
         BF.LOADCHUNK none 1 rubbish           => -ERR received bad data
         BF.LOADCHUNK f 2 more-rubbish         => -ERR received bad data
         CF.EXISTS f a                         => 0
         CF.ADD f a                            => -WRONGTYPE Operation against a key holding the wrong kind of value",
    );
}

#[test]
fn cuckoo_commands_answer_as_documented() {
    transcript(
        "CF.INSERT f ITEMS a a b               => 1 1 1
         CF.INSERTNX f NOCREATE ITEMS a c      => 0 1
         CF.ADDNX f c                          => 0
         CF.COUNT f a                          => 2
         CF.DEL f b                            => 1
         CF.DEL f b                            => 0
         CF.MEXISTS f a b                      => 1 0
         CF.DEL none a                         => -Not found
         CF.RESERVE g 3                        => -Capacity must be in the range [2 * BUCKETSIZE, 1073741824]
         CF.RESERVE g 2 BUCKETSIZE 1 EXPANSION 0 => OK
         CF.INSERT g ITEMS b b b               => 1 1 -1
         CF.ADD g b                            => -Filter is full
         TYPE g                                => MBbloomCF",
    );
}

#[test]
fn a_bloom_filter_keeps_its_rate_however_far_it_grows_and_forgets_nothing() {
    let bench = Bench::primary();
    for (key, shape) in [("sized", "20000"), ("doubled", "100"), ("stepped", "500 EXPANSION 1")] {
        bench.run(&format!("BF.RESERVE {key} 0.01 {shape}"));
        ones(&bench, &format!("BF.MADD {key}"), 0..20_000);
        assert_eq!(ones(&bench, &format!("BF.MEXISTS {key}"), 0..20_000), 20_000);
        let false_positives = ones(&bench, &format!("BF.MEXISTS {key}"), 20_000..70_000);
        assert!((1..=550).contains(&false_positives), "{key}: {false_positives}");
    }
    assert!(bench.run("MEMORY USAGE sized").parse::<u32>().unwrap() * 8 <= 11 * 20_000);
}

#[test]
fn removing_from_a_cuckoo_filter_that_has_grown_never_loses_another_item() {
    let bench = Bench::primary();
    bench.run("CF.RESERVE f 64 EXPANSION 2");
    assert_eq!(ones(&bench, "CF.INSERT f ITEMS", 0..6_000), 6_000);
    assert!((0..3_000).all(|number| bench.run(&format!("CF.DEL f item{number}")) == "1"));
    assert_eq!(ones(&bench, "CF.MEXISTS f", 3_000..6_000), 3_000);
    assert!(ones(&bench, "CF.MEXISTS f", 0..3_000) < 300);
}

#[test]
fn a_large_filter_is_copied_in_pieces_while_it_is_written_and_an_empty_one_costs_the_log_nothing() {
    let (primary, mut joiner) = (Bench::primary(), Replica::new(8));
    let cut = || primary.store.lanes().cut().concat().concat();
    primary.run("BF.RESERVE f 0.01 2000000");
    assert!(cut().len() < 200);
    ones(&primary, "BF.MADD f", 0..1000);
    cut();
    let (mut copier, mut items) = (Copier::new(&primary.store), 1000);
    while !copier.is_done() {
        let copied = copier.step(&primary.store).concat();
        assert!(copied.len() < 300 << 10);
        items += ones(&primary, "BF.MADD f", items..items + 100);
        joiner.apply(&[copied, cut()]);
    }
    assert!(items > 1500 && ones(&joiner.bench, "BF.MEXISTS f", 0..items) == items);
    assert_eq!(joiner.bench.run("BF.INFO f"), primary.run("BF.INFO f"));
}

#[test]
fn a_filter_is_dumped_and_loaded_and_a_damaged_header_is_refused_or_harmless() {
    let bench = Bench::primary();
    let call =
        |words: &[&[u8]]| bench.call(0, &words.iter().collect::<OwnedArgs>()).0.out.take_pieces().concat();
    for (family, reserve) in [("BF", "0.01 50000"), ("CF", "100000")] {
        bench.run("FLUSHALL");
        bench.run(&format!("{family}.RESERVE from {reserve}"));
        ones(&bench, &format!("{family}.INSERT from ITEMS"), 0..500);
        let (dump, load) = (format!("{family}.SCANDUMP"), format!("{family}.LOADCHUNK"));
        let mut cursor = b"0".to_vec();
        loop {
            let reply = call(&[dump.as_bytes(), b"from", &cursor]);
            let parts: Vec<_> = reply.splitn(4, |&byte| byte == b'\n').collect();
            cursor = parts[1][1..].trim_ascii().to_vec();
            let Some(piece) = parts[3].strip_suffix(b"\r\n").filter(|_| cursor != b"0") else { break };
            assert_eq!(call(&[load.as_bytes(), b"to", &cursor, piece]), b"+OK\r\n");
            for at in (0..piece.len()).filter(|_| cursor == b"1") {
                let mut damaged = piece.to_vec();
                damaged[at] ^= 0x81;
                call(&[load.as_bytes(), b"damaged", b"1", &damaged]);
                ones(&bench, &format!("{family}.INSERT damaged NOCREATE ITEMS"), 0..3);
                bench.run("DEL damaged");
            }
        }
        assert_eq!(ones(&bench, &format!("{family}.MEXISTS to"), 0..500), 500);
        assert_eq!(bench.run(&format!("{family}.INFO to")), bench.run(&format!("{family}.INFO from")));
    }
}
