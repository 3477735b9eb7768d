//! Reads that walk large values go in steps, and answer for the moment at which they began.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::{Bench, numbered};

/// The keys of [`filled`], without their tag.
pub const KEYS: [&str; 10] = ["a", "b", "z", "few", "geo", "list", "bits", "text", "other", "x"];

pub fn filled() -> Bench {
    let (bench, mut random) = (Bench::primary(), Rng::with_seed(1));
    let scored = String::from_iter((4000..18_000).map(|number| format!(" {}.5 m{number}", number % 70)));
    let mut degrees = || random.f64() * 2.0;
    let places =
        String::from_iter((0..12_000).map(|number| format!(" {} {} p{number}", degrees(), degrees())));
    let numbers = String::from_iter((0..20_000).map(|_| format!(" {}", random.i32(-4000..4000))));
    let mut text = |len| String::from_iter((0..len).map(|_| random.char('a'..='d')));
    for line in [
        format!("SADD {{t}}a {}", numbered("m", 0..12_000)),
        format!("SADD {{t}}b {}", numbered("m", 8000..22_000)),
        format!("ZADD {{t}}z{scored} inf m8001"),
        "ZADD {t}few 1 m3 -inf m8001".into(),
        format!("GEOADD {{t}}geo{places}"),
        format!("RPUSH {{t}}list{numbers}"),
        "SETRANGE {t}bits 5000000 tide".into(),
        format!("SET {{t}}text {}", text(40)),
        format!("SET {{t}}other {}", text(40_000)),
        "XGROUP CREATE {t}x g 0 MKSTREAM".into(),
    ] {
        assert!(!bench.run(&line).starts_with('-'));
    }
    (1..=6000).for_each(|id| _ = bench.run(&format!("XADD {{t}}x {id} f v")));
    bench.run("XREADGROUP GROUP g hoarder COUNT 4000 STREAMS {t}x >");
    (0..2000).for_each(|name| _ = bench.run(&format!("XREADGROUP GROUP g c{name} COUNT 1 STREAMS {{t}}x >")));
    bench
}

fn words(text: &str) -> Vec<&str> {
    let mut words = Vec::from_iter(text.split(' '));
    words.sort_unstable();
    words
}

#[test]
fn a_read_in_steps_equals_an_atomic_one_at_its_start() {
    let bench = filled();
    KEYS.iter().for_each(|key| _ = bench.run(&format!("COPY {{t}}{key} {{t}}{key}:kept")));
    for line in [
        "SINTER {t}a {t}b",
        "SUNION {t}a {t}none {t}b",
        "SDIFF {t}a {t}b {t}none",
        "SINTERCARD 2 {t}a {t}b",
        "ZINTER 3 {t}z {t}a {t}b WEIGHTS 2 3 4 WITHSCORES",
        "ZUNION 4 {t}z {t}few {t}a {t}none WITHSCORES",
        "ZUNION 2 {t}z {t}a WEIGHTS 0 -1 AGGREGATE MIN WITHSCORES",
        "ZDIFF 3 {t}z {t}a {t}few WITHSCORES",
        "ZINTERCARD 2 {t}a {t}z LIMIT 7000",
        "BITCOUNT {t}bits",
        "BITCOUNT {t}bits 3 -11 BIT",
        "BITPOS {t}bits 1",
        "BITPOS {t}bits 1 0 4999999",
        "LCS {t}text {t}other IDX WITHMATCHLEN",
        "LCS {t}other {t}text",
        "GEOSEARCH {t}geo FROMLONLAT 1 1 BYRADIUS 110 km WITHDIST",
        "GEOSEARCH {t}geo FROMMEMBER p7 BYBOX 900 900 km DESC COUNT 500 WITHCOORD",
        "GEORADIUS_RO {t}geo 1 1 300 km COUNT 9000 ANY ASC",
        "SORT {t}list",
        "SORT_RO {t}list DESC LIMIT 5 100",
        "SORT {t}z ALPHA LIMIT 9000 -1",
        "SORT {t}list BY nothing DESC",
        "XPENDING {t}x g",
        "XPENDING {t}x g - + 5000",
        "XPENDING {t}x g IDLE 1 - + 10 hoarder",
    ] {
        let expected = bench.atomically(line);
        let (got, steps) = bench.in_steps(line, |step| {
            for write in
                ["SREM {t}a m8002 m7", "ZREM {t}geo p7", "SETBIT {t}bits 39000000 1", "XACK {t}x g 3999"]
            {
                bench.run(write);
            }
            KEYS.iter().filter(|_| step == 1).for_each(|key| _ = bench.run(&format!("DEL {{t}}{key}")));
        });
        let is_set = ["SINTER ", "SUNION", "SDIFF"].iter().any(|name| line.starts_with(name));
        assert!(if is_set { words(&got) == words(&expected) } else { got == expected }, "{line}");
        assert!(steps > 1 && !got.starts_with("-ERR"), "{line} took {steps}");
        KEYS.iter().for_each(|key| _ = bench.run(&format!("COPY {{t}}{key}:kept {{t}}{key} REPLACE")));
    }
}

/// Both ways share their code, so some answers are also worked out here.
#[test]
fn a_read_in_steps_gives_the_known_answer() {
    let bench = filled();
    let run = |line| bench.in_steps(line, |_| {}).0;
    let mut numbers =
        Vec::from_iter(bench.run("LRANGE {t}list 0 -1").split(' ').map(|it| it.parse::<i32>().unwrap()));
    numbers.sort_unstable();
    assert!(run("SORT {t}list").split(' ').eq(numbers.iter().map(i32::to_string)));
    assert!(words(&run("SINTER {t}a {t}b")) == words(&numbered("m", 8000..12_000)));
    let all = BTreeSet::from_iter(
        (0..22_000).map(|it| (1 + u8::from((8000..12_000).contains(&it)), format!("m{it}"))),
    );
    let scored = all.iter().flat_map(|(score, member)| [member.clone(), score.to_string()]);
    assert!(run("ZUNION 2 {t}a {t}b WITHSCORES").split(' ').eq(scored));
    assert_eq!(["BITCOUNT {t}bits", "BITPOS {t}bits 1"].map(run), ["15", "40000001"]);
    // Four letters at random soon spell any short text.
    assert_eq!(run("LCS {t}text {t}other"), bench.run("GET {t}text"));
    bench.run("RPUSH {t}list word");
    assert_eq!(run("SORT {t}list"), "-ERR One or more scores can't be converted into double");
}

#[test]
fn a_read_that_finds_its_answer_early_takes_one_step() {
    let bench = filled();
    for line in [
        "BITPOS {t}bits 0",
        "SINTERCARD 2 {t}a {t}b LIMIT 5",
        "ZINTER 2 {t}z {t}few",
        "GEORADIUS_RO {t}geo 1 1 300 km COUNT 3 ANY",
        "XPENDING {t}x g - + 10",
    ] {
        assert_eq!(bench.in_steps(line, |_| {}), (bench.atomically(line), 0), "{line}");
    }
}

#[test]
fn a_long_pop_takes_effect_at_once_and_replies_in_steps() {
    let bench = filled();
    for (line, read, rest, left) in [
        ("LPOP {t}list 15000", "LRANGE {t}list 0 14999", "LLEN {t}list", "5000"),
        ("ZPOPMAX {t}z 20000", "ZRANGE {t}z 0 -1 REV WITHSCORES", "EXISTS {t}z", "0"),
    ] {
        let expected = bench.run(read);
        let (got, steps) = bench.in_steps(line, |_| assert_eq!(bench.run(rest), left));
        assert!(steps > 5 && got == expected, "{line}");
    }
}
