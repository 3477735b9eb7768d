//! The fuzz targets, on samples and on seeded changes to them. What fuzzing finds is added as a sample.

#[path = "../fuzz/parsers.rs"]
mod targets;

use std::hash::{DefaultHasher, Hash, Hasher};

use seawall_wire::command;

const CHANGES: usize = 300;
const WORDS: [&str; 16] = [
    "k",
    "k",
    "0",
    "1",
    "2",
    "-1",
    "*",
    "+",
    "-",
    "(1",
    "1.5",
    "nx",
    "count",
    "9223372036854775807",
    "-9223372036854775808",
    "\"\"",
];

fn number(seed: impl Hash) -> usize {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as usize
}

fn shake(target: fn(&[u8]), samples: &[&[u8]]) {
    for sample in samples {
        target(sample);
        (0..sample.len()).for_each(|len| target(&sample[..len]));
        for change in 0..CHANGES {
            let mut bytes = sample.to_vec();
            (0..=change % 3)
                .for_each(|nth| bytes[number((change, nth)) % sample.len()] = number((nth, change, 0)) as u8);
            target(&bytes);
        }
    }
}

#[test]
fn damaged_requests_messages_and_files_cause_no_panic() {
    shake(targets::resp, &[b"*2\r\n$3\r\nGET\r\n$1\r\na\r\nSET \"a\\x41\" 'b'\r\n*0\r\n%1\r\n:1\r\n_\r\n"]);
    shake(
        targets::peer,
        &[&[1, 7, 5, 251, 44, 1, 2, 252, 112, 17, 1, 0], b"user a on >b %R~c* &d +@read (+set ~e)"],
    );
    shake(
        targets::rdb,
        &[b"\xfe\x00\x00\x01a\xc0\x07\x12\x01l\x01\x02\x0a\x0a\x00\x00\x00\x01\x00\x81x\x02\xff\xff"],
    );
    shake(targets::data_file, &[&[1; 40]]);
}

#[test]
fn each_command_gives_one_whole_reply_to_odd_words() {
    let setups = ["", "SET k 1", "HSET k 1 2", "RPUSH k 1 2", "SADD k 1 2", "ZADD k 1 1 2 2", "XADD k 1 1 2"];
    for (seed, setup) in setups.iter().enumerate() {
        let mut input = String::new();
        for (spec, turn) in command::all().iter().flat_map(|spec| (0..6).map(move |turn| (spec, turn))) {
            let count = spec.arity.unsigned_abs() as usize + if spec.arity < 0 { turn } else { 0 };
            let words = (2..count).map(|at| WORDS[number((seed, spec.name, turn, at)) % WORDS.len()]);
            input += &format!(
                "DEL k\n{setup}\n{} k {}\n",
                spec.name.replace('|', " "),
                Vec::from_iter(words).join(" ")
            );
        }
        targets::commands(input.as_bytes());
    }
}
