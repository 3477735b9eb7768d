//! What each fuzz target does with its input. None may panic, whatever the bytes.
//!
//! `tests/process/parsers.rs` runs them too, on a stable compiler.

use std::io;

use seawall_node::data_file::{HEAD_BYTES, HEADER_BYTES, Head, Header, Record};
use seawall_node::failover::{Ask, Promise};
use seawall_rdb::Element;
use seawall_rdb::file::{Item, Reader};
use seawall_rdb::payload::{self, Payload};
use seawall_sentinel::admin;
use seawall_store::log::{Applier, Frame};
use seawall_store::{Authority, Clock, Config, Db, Store, Suspension};
use seawall_wire::acl::Users;
use seawall_wire::answers::Mode;
use seawall_wire::command::{self, Command};
use seawall_wire::peer::codec::decode;
use seawall_wire::peer::{FromSentinel, Hello, ToSentinel, Verdict};
use seawall_wire::resp::{Args, ProtocolError, Reply, ReplyScanner, Requests};
use seawall_wire::time::Mono;
use seawall_wire::topology::group::Testimony;

/// A reply that comes in steps can be endless.
const MAX_STEPS: usize = 8;

/// Requests must be the same however their bytes are cut into reads.
pub fn resp(input: &[u8]) {
    let parse = |read_size| {
        let mut seen = Vec::new();
        let outcome =
            each_request(input, read_size, |args| seen.push(Vec::from_iter(args.iter().map(Vec::from))));
        (seen, outcome)
    };
    assert_eq!(parse(usize::MAX), parse(3));
    let _ = ReplyScanner::default().scan(input);
}

/// Runs the data commands among the requests. Each must give at most one whole reply.
pub fn commands(input: &[u8]) {
    let store = new_store();
    let _ = each_request(input, usize::MAX, |args| {
        let Ok(spec) = command::resolve(args) else { return };
        let Command::Data(command) = spec.command else { return };
        let (mut keys, mut reply, mut db) =
            (Vec::new(), Reply::default(), open(&store, Authority::Primary(1)));
        store.locate(0, spec, args, &mut keys);
        db.execute(command, args, &keys, &mut reply).unwrap_or_else(|error| reply.error(&error));
        let suspension = db.suspension();
        drop(db);
        let is_whole = match suspension {
            None => true,
            Some(Suspension::Steps(mut steps)) => {
                (0..MAX_STEPS).any(|_| !steps(&mut open(&store, Authority::Primary(1)), &mut reply))
            }
            Some(_) => false,
        };
        if is_whole {
            let bytes = reply.out.take_pieces().concat();
            assert_eq!(ReplyScanner::default().scan(&bytes).ok(), Some(Some(bytes.len())), "{}", spec.name);
        }
    });
}

/// The messages of a handshake, of the sentinels' links and of leases, and the users in a topology.
pub fn peer(input: &[u8]) {
    let _ =
        (decode::<Hello>(input), decode::<Verdict>(input), decode::<Ask>(input), decode::<Promise>(input));
    let _ = (decode::<FromSentinel>(input), decode::<ToSentinel>(input), decode::<Testimony>(input));
    let _ = (decode::<admin::Request>(input), decode::<admin::Response>(input));
    if let Ok(users) = Users::parse(&String::from_utf8_lossy(input)) {
        assert_eq!(Users::try_from(users.to_string()), Ok(users));
    }
}

/// As the items of a file, as a payload of `DUMP`, and as the records of a backup.
pub fn rdb(input: &[u8]) {
    let ignore = &mut |_: Element<'_>| Ok(());
    for start in ["", "REDIS0012", "VALKEY080"] {
        let mut read = || {
            let mut reader = Reader::new(io::Read::chain(start.as_bytes(), input))?;
            while let Some(item) = reader.item()? {
                if let Item::Key { .. } = item {
                    reader.value(ignore)?;
                }
            }
            io::Result::Ok(())
        };
        let _ = read();
    }
    let mut sealed = input.to_vec();
    payload::seal(&mut sealed, 12);
    let _ = Payload::open(&sealed).map(|payload| payload.value(ignore));
    for record in seawall_rdb::record::records(input).map_while(Result::ok) {
        record.elements.map_while(Result::ok).for_each(drop);
    }
}

/// As a file, and as the effects in a record whose checksums are right. Snapshots and the log consist of those.
pub fn data_file(input: &[u8]) {
    if let Some((header, rest)) = input.split_at_checked(HEADER_BYTES)
        && let Ok(Header { salt, .. }) = Header::decode(header)
    {
        let _ = Head::decode(rest, salt).map(|head| head.with_body(rest[HEAD_BYTES..].to_vec().into(), salt));
    }
    let record = Record { runs: vec![vec![input.to_vec().into()]], ..Record::default() };
    let bytes = record.encode(1).concat();
    let decoded =
        Head::decode(&bytes, 1).and_then(|head| head.with_body(bytes[HEAD_BYTES..].to_vec().into(), 1));
    assert_eq!(decoded, Some(record));

    let (store, mut applier, mut frame) = (new_store(), Applier::new(0, 1), Frame::new([input]));
    while let Ok(true) = applier.step_in(open(&store, Authority::Replica), &mut frame) {}
}

fn each_request(input: &[u8], read_size: usize, mut take: impl FnMut(Args<'_>)) -> Result<(), ProtocolError> {
    let mut requests = Requests::default();
    for read in input.chunks(read_size) {
        requests.buffer().extend_from_slice(read);
        while let count @ 1.. = requests.next_batch(4)? {
            (0..count).for_each(|index| take(requests.get(index)));
        }
    }
    Ok(())
}

fn new_store() -> Store {
    Store::new(Config { lanes: 1, seed: [1, 2, 3, 4], mode: Mode::Standalone, memory_limit: 64 << 20 })
}

fn open(store: &Store, authority: Authority) -> Db<'_> {
    let mut db = store.open_exclusive(0);
    db.act_as(authority, Clock { mono: Mono(1), shard_ms: 1_000_000, wall_lead_ms: 0 });
    db
}
