//! The encodings that no installed server writes, spelled out by hand, and damage to them.

use std::io::{self, BufReader};

use crate::Element;
use crate::file::{Item, Reader};

/// Each key with its elements, read through a buffer so small that everything straddles its end.
fn list(file: &[u8]) -> io::Result<String> {
    let (mut reader, mut lines) = (Reader::new(BufReader::with_capacity(3, file))?, Vec::new());
    while let Some(item) = reader.item()? {
        let mut line = format!("{}:", reader.key.escape_ascii());
        let Item::Key { deadline, .. } = item else {
            lines.push(format!("{item:?}"));
            continue;
        };
        let omitted = reader.value(&mut |element: Element<'_>| {
            line += &match element {
                Element::Bytes(bytes) => format!(" {}", bytes.escape_ascii()),
                Element::Scored(member, score) => format!(" {}={score}", member.escape_ascii()),
                Element::Field(name, value, at) => {
                    format!(" {}={}@{}", name.escape_ascii(), value.escape_ascii(), at.unwrap_or(0))
                }
                Element::Entry(id, words) => {
                    format!(" {id:x}={}", words.collect::<Vec<_>>().concat().escape_ascii())
                }
                other => format!(" {other:?}"),
            };
            Ok(())
        })?;
        line.extend(
            deadline
                .map(|at| format!(" until {at}"))
                .into_iter()
                .chain(omitted.map(|it| format!(" less {it}"))),
        );
        lines.push(line);
    }
    Ok(lines.join("\n"))
}

const CASES: &[(&[u8], &[u8], &str)] = &[
    (b"REDIS0002", b"\xfd\x02\0\0\0\0\x01k\xc1\xfe\xff", "k: -2 until 2000"),
    (b"REDIS0003", b"\x09\x01k\x0e\x02\x01a\x01\x02b??\x01c\x01\0d\xff", "k: a=b@0 c=d@0"),
    (b"REDIS0003", b"\x03\x01k\x03\x01a\x031.5\x01b\xfe\x01c\xff", "k: a=1.5 b=inf c=-inf"),
    (b"REDIS0007", b"\x0e\x01k\x01\x15\x15\0\0\0\0\0\0\0\x03\0\0\x01a\x03\xf0\xff\xff\xff\x05\xfd\xff", "k: a -1 12"),
    (b"REDIS0006", b"\x02\x01k\x01\xc3\x05\x0a\0a\xe0\0\0", "k: aaaaaaaaaa"),
    (
        b"REDIS0009",
        b"\x0f\x01k\x01\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x07\x1d\x1d\0\0\0\x0a\0\x01\x01\0\x01\x01\x01\x81a\x02\0\x01\
          \x02\x01\0\x01\x01\x01\x81b\x02\x04\x01\xff\x01\0\x08\x01\x01g\0\0\0\0",
        "k: 8=ab Counters { last: 8, max_deleted: 0, added: 1, groups: 1 } \
         Group { name: [103], last: 0, read: -2, pending: 0 } Consumers(0)",
    ),
    (b"REDIS0012", b"\x16\x01k\x02\x09\x01a\x01b\0\x01c\x01d", "k: a=b@9 c=d@0"),
    (b"REDIS0012", b"\x17\x01k\x0f\x0f\0\0\0\x03\0\x81a\x02\x81b\x02\x09\x01\xff", "k: a=b@9"),
    (b"VALKEY080", b"\x16\x01k\x01\x01a\x01b\x09\0\0\0\0\0\0\0", "k: a=b@9"),
    (b"VALKEY080", b"\xf3\x01j\x01\0\x05", "Omitted(\"the state of an unfinished slot migration\")"),
    (b"REDIS0013", b"\xf3\x01meta\x02\x05\0\0\x01k\x01v", "k: v less what modules have attached to it"),
    (b"REDIS0010", b"\xf6\x01f\x03LUA\0\x01x", "Omitted(\"the library f, of a Redis 7.0 release candidate\")"),
    (b"REDIS0009", b"\xf7\x01\x02\x02\x03four\0", "Omitted(\"the module AAAAAAAAA's own data\")"),
    (b"REDIS0015", b"\xf2\x07\x01\x01a\x20\x01k\x07\x01b", "k: a=b@0"),
    (b"REDIS0015", b"\xf2\x07\x01\x01a\x1e\x01k\x0c\x0c\0\0\0\x02\0\x07\x01\x81b\x02\xff", "k: a=b@0"),
    (b"REDIS0015", b"\x1f\x01k\0\x0a\x0a\0\0\0\x01\0\x81a\x02\xff\x01b", "k: a=b@0"),
];

fn file(header: &[u8], body: &[u8]) -> Vec<u8> {
    let checksum: &[u8] = if header < b"REDIS0005" { &[] } else { &[0; 8] };
    [header, body, b"\xff", checksum].concat()
}

#[test]
fn old_and_rare_encodings_are_read() {
    for (header, body, expected) in CASES {
        assert_eq!(list(&file(header, body)).unwrap(), *expected);
    }
}

#[test]
fn a_cut_off_file_is_refused_and_no_changed_byte_causes_a_panic() {
    for (header, body, _) in CASES {
        let whole = file(header, body);
        for at in 0..whole.len() {
            assert!(list(&whole[..at]).is_err(), "{} cut at {at}", whole.escape_ascii());
            for byte in 0..=u8::MAX {
                let _ = list(&[&whole[..at], &[byte], &whole[at + 1..]].concat());
            }
        }
    }
}

#[test]
fn a_claimed_length_takes_no_memory() {
    let huge = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
    for (before, after) in [(&b"\0"[..], &b""[..]), (b"\x01\x01k", b""), (b"\0\x01k\xc3\x02", b"\0a")] {
        assert!(list(&file(b"REDIS0009", &[before, huge, after].concat())).is_err());
    }
}
