//! What the commands of Bloom and cuckoo filters share. Replies and error texts are RedisBloom's.

pub mod bloom;
pub mod cuckoo;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply, parse_int};
use smallvec::SmallVec;

use super::Outcome;
use crate::collections::Pieces;
use crate::db::{Authority, Call, Db};
use crate::filter::{Design, Filter, Refusal};
use crate::memory::Item;
use crate::value::{NewValue, Object, Type, Value};

const MAX_CAPACITY: i64 = 1 << 30;
const MAX_EXPANSION: i64 = 1 << 15;

const NOT_FOUND: CommandError = CommandError::new("ERR not found");
const EXISTS: CommandError = CommandError::new("ERR item exists");
const BAD_CAPACITY: &str = "Bad capacity";
const UNKNOWN_ARGUMENT: CommandError = CommandError::new("Unknown argument received");
const TOO_LARGE: CommandError = CommandError::new("ERR Insufficient memory to create filter");
const TOO_MANY_LAYERS: CommandError = CommandError::new("Maximum expansions reached");

/// A filter that is to be created.
#[derive(Clone, Copy)]
struct Plan {
    design: Design,
    capacity: u64,
    expansion: u64,
}

fn as_filter(item: Option<Item<'_>>, kind: Type) -> Result<Option<&Filter>, CommandError> {
    match item.map(Item::value) {
        None => Ok(None),
        Some(Value::Object(Object::Filter(filter))) if filter.kind() == kind => Ok(Some(filter)),
        Some(_) => Err(CommandError::WRONG_TYPE),
    }
}

fn read<'a>(db: &'a mut Db<'_>, call: &Call<'a>, kind: Type) -> Result<Option<&'a Filter>, CommandError> {
    as_filter(db.read(call.key(0)), kind)
}

fn exists(db: &mut Db<'_>, call: &Call<'_>, kind: Type) -> Result<bool, CommandError> {
    Ok(as_filter(db.entry(call.key(0)).item(), kind)?.is_some())
}

/// A replica repeats only what its primary had room for.
pub fn max_bytes(db: &Db<'_>) -> usize {
    let is_replica = db.context.authority == Authority::Replica;
    if is_replica { usize::MAX } else { db.context.store.budget.data_ceiling() as usize }
}

fn create(db: &mut Db<'_>, call: &Call<'_>, Plan { design, capacity, expansion }: Plan) -> Outcome {
    let filter = Filter::new(design, capacity, expansion, max_bytes(db)).ok_or(TOO_LARGE)?;
    db.entry(call.key(0)).put(NewValue::Object(Object::Filter(filter)), None);
    Ok(())
}

fn reserve(db: &mut Db<'_>, call: &Call<'_>, kind: Type, plan: Plan, reply: &mut Reply) -> Outcome {
    if exists(db, call, kind)? {
        return Err(EXISTS);
    }
    create(db, call, plan).map(|()| reply.ok())
}

/// Adds items to the key's filter, which `plan` creates if there is none. `report` hears how each
/// fares, and says whether to go on.
fn add<'a>(
    db: &mut Db<'_>,
    call: &Call<'a>,
    (kind, plan): (Type, Option<Plan>),
    (items, skips_present): (Args<'a>, bool),
    mut report: impl FnMut(Result<(), Refusal>) -> bool,
) -> Outcome {
    if !exists(db, call, kind)? {
        create(db, call, plan.ok_or(NOT_FOUND)?)?;
    }
    let max_bytes = max_bytes(db);
    let name: &[u8] = if kind == Type::Bloom { b"bf.insert" } else { b"cf.insert" };
    db.entry(call.key(0)).amend(|object| {
        let (filter, mut words) = (object.filter_mut()?, SmallVec::from(&[name, call.at(1), b"items"]));
        let head = words.len();
        for item in items.iter() {
            let is_skipped = skips_present && filter.contains(item);
            let outcome = if is_skipped { Err(Refusal::Present) } else { filter.add(item, max_bytes) };
            words.extend(outcome.ok().map(|()| item));
            if !report(outcome) {
                break;
            }
        }
        (words.len() > head).then_some(words)
    });
    Ok(())
}

/// `EXISTS key item` or `MEXISTS key item...`. A key of another type holds nothing.
fn check(db: &mut Db<'_>, call: &Call<'_>, kind: Type, is_array: bool, reply: &mut Reply) -> Outcome {
    let filter = read(db, call, kind).unwrap_or(None);
    if is_array {
        reply.array(call.len() - 2);
    }
    call.from(2).iter().for_each(|item| reply.boolean(filter.is_some_and(|filter| filter.contains(item))));
    Ok(())
}

fn describe(fields: &[(&str, Option<u64>)], reply: &mut Reply) {
    reply.map(fields.len());
    for (name, number) in fields {
        reply.status(name);
        number_or_null(*number, reply);
    }
}

fn number_or_null(number: Option<u64>, reply: &mut Reply) {
    match number {
        Some(number) => reply.int(number as i64),
        None => reply.null(),
    }
}

/// `SCANDUMP key cursor`
fn scan_dump(db: &mut Db<'_>, call: &Call<'_>, kind: Type, reply: &mut Reply) -> Outcome {
    let (cursor, mut piece) = (parse_cursor(call, kind, "Second argument must be numeric")?, Vec::new());
    let next = read(db, call, kind)?.ok_or(NOT_FOUND)?.write_piece(cursor, &mut piece);
    reply.array(2);
    reply.int(next.unwrap_or(0) as i64);
    reply.bulk_or_null((next.is_some() || kind == Type::Bloom).then_some(piece));
    Ok(())
}

/// `LOADCHUNK key cursor piece`
fn load_chunk(db: &mut Db<'_>, call: &Call<'_>, kind: Type, reply: &mut Reply) -> Outcome {
    const BAD_DATA: CommandError = CommandError::new("ERR received bad data");
    let is_header = parse_cursor(call, kind, "ERR Second argument must be numeric")? == 1;
    match (is_header, exists(db, call, kind)?) {
        (true, true) => return Err(EXISTS),
        (false, false) => return Err(NOT_FOUND),
        (true, false) => {
            let mut filter = Filter::unfilled(kind);
            filter.read_header(&call[3], max_bytes(db)).map_err(|_| BAD_DATA)?;
            db.entry(call.key(0)).put(NewValue::Object(Object::Filter(filter)), None);
        }
        (false, true) => {
            let load = |object: &mut Object| {
                object.filter_mut()?.absorb(&call[3]).ok().map(|()| call.iter().collect())
            };
            db.entry(call.key(0)).amend(load).then_some(()).ok_or(BAD_DATA)?;
        }
    }
    reply.ok();
    Ok(())
}

fn parse_cursor(call: &Call<'_>, kind: Type, bloom_error: &'static str) -> Result<u64, CommandError> {
    let error = CommandError::new(if kind == Type::Bloom { bloom_error } else { "Invalid position" });
    parse_int(&call[2]).and_then(|cursor| cursor.try_into().ok()).ok_or(error)
}

/// An integer up to `max`, with one error for what is no integer and one for what is out of range.
fn parse_option(word: &[u8], min: i64, max: i64, errors: [&'static str; 2]) -> Result<u64, CommandError> {
    let number = parse_int(word).ok_or(CommandError::new(errors[0]))?;
    if (min..=max).contains(&number) { Ok(number as u64) } else { Err(CommandError::new(errors[1])) }
}

/// Reads the options of an `INSERT`, and returns its items and whether it may create. `option` is
/// given the words from an option on, and returns how many it took, if it knows that one.
fn parse_insert<'a>(
    call: &Call<'a>,
    mut option: impl FnMut(Args<'a>) -> Result<Option<usize>, CommandError>,
) -> Result<(Args<'a>, bool), CommandError> {
    let (mut words, mut may_create) = (call.from(2), true);
    while words.len() > 1 && !words.is(0, "items") {
        may_create &= !words.is(0, "nocreate");
        words =
            words.from(if words.is(0, "nocreate") { 1 } else { option(words)?.ok_or(UNKNOWN_ARGUMENT)? });
    }
    if words.len() < 2 { Err(wrong_arity(call)) } else { Ok((words.from(1), may_create)) }
}

fn wrong_arity(call: &Call<'_>) -> CommandError {
    CommandError::arity(&String::from_utf8_lossy(&call[0]).to_lowercase())
}
