//! `CF.*`

use seawall_wire::command::table::CuckooCommand;

use super::*;
use crate::filter::MAX_BUCKET_CELLS;

const KIND: Type = Type::Cuckoo;
const BUCKET_CELLS: usize = 2;
const MAX_KICKS: u64 = 20;
const DEFAULT: Plan = Plan {
    design: Design::Cuckoo { bucket_cells: BUCKET_CELLS, max_kicks: MAX_KICKS },
    capacity: 1024,
    expansion: 1,
};

pub fn run(command: CuckooCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use CuckooCommand as C;
    match command {
        C::Reserve => reserve(db, call, KIND, parse_reserve(call)?, reply),
        C::Add | C::AddNx => add_one(db, call, command == C::AddNx).map(|is_added| reply.boolean(is_added)),
        C::Insert | C::InsertNx => insert(db, call, command == C::InsertNx, reply),
        C::Del => remove(db, call).map(|is_removed| reply.boolean(is_removed)),
        C::Exists | C::MExists => check(db, call, KIND, command == C::MExists, reply),
        C::Count => {
            reply.count(read(db, call, KIND).unwrap_or(None).map_or(0, |filter| filter.count(&call[2])));
            Ok(())
        }
        C::Info => read(db, call, KIND)?.map(|filter| info(filter, reply)).ok_or(NOT_FOUND),
        C::ScanDump => scan_dump(db, call, KIND, reply),
        C::LoadChunk => load_chunk(db, call, KIND, reply),
    }
}

/// `CF.RESERVE key capacity [BUCKETSIZE size] [MAXITERATIONS count] [EXPANSION expansion]`
fn parse_reserve(call: &Call<'_>) -> Result<Plan, CommandError> {
    if call.len().is_multiple_of(2) {
        return Err(wrong_arity(call));
    }
    let (mut bucket_cells, mut max_kicks, mut expansion) = (BUCKET_CELLS, MAX_KICKS, DEFAULT.expansion);
    for at in (3..call.len()).step_by(2) {
        let word = &call[at + 1];
        if call.is(at, "bucketsize") {
            let errors = ["Couldn't parse BUCKETSIZE", "BUCKETSIZE: value must be in the range [1, 255]"];
            bucket_cells = parse_option(word, 1, MAX_BUCKET_CELLS as i64, errors)? as usize;
        } else if call.is(at, "maxiterations") {
            let errors =
                ["Couldn't parse MAXITERATIONS", "MAXITERATIONS: value must be in the range [1, 65535]"];
            max_kicks = parse_option(word, 1, u16::MAX.into(), errors)?;
        } else if call.is(at, "expansion") {
            let errors = ["Couldn't parse EXPANSION", "EXPANSION: value must be in the range [0, 32768]"];
            expansion = parse_option(word, 0, MAX_EXPANSION, errors)?;
        } else {
            return Err(UNKNOWN_ARGUMENT);
        }
    }
    let errors = [BAD_CAPACITY, "Capacity must be in the range [2 * BUCKETSIZE, 1073741824]"];
    let capacity = parse_option(&call[2], 2 * bucket_cells as i64, MAX_CAPACITY, errors)?;
    let expansion = if expansion > 0 { expansion.next_power_of_two() } else { 0 };
    Ok(Plan { design: Design::Cuckoo { bucket_cells, max_kicks }, capacity, expansion })
}

fn add_one(db: &mut Db<'_>, call: &Call<'_>, skips_present: bool) -> Result<bool, CommandError> {
    let mut outcome = Ok(());
    add(db, call, (KIND, Some(DEFAULT)), (call.from(2), skips_present), |only| {
        outcome = only;
        true
    })?;
    match outcome {
        Ok(()) | Err(Refusal::Present) => Ok(outcome.is_ok()),
        Err(Refusal::Full) => Err(CommandError::new("Filter is full")),
        Err(Refusal::TooManyLayers) => Err(TOO_MANY_LAYERS),
        Err(Refusal::TooLarge) => Err(TOO_LARGE),
    }
}

/// `CF.INSERT key [CAPACITY capacity] [NOCREATE] ITEMS item...`
fn insert(db: &mut Db<'_>, call: &Call<'_>, skips_present: bool, reply: &mut Reply) -> Outcome {
    let mut plan = DEFAULT;
    let (items, may_create) = parse_insert(call, |words| {
        if !words.is(0, "capacity") {
            return Ok(None);
        }
        let errors = [BAD_CAPACITY, "Capacity must be in the range [cf-bucket-size * 2, 1073741824]"];
        plan.capacity = parse_option(&words[1], 2 * BUCKET_CELLS as i64, MAX_CAPACITY, errors)?;
        Ok(Some(2))
    })?;
    let mut unstarted = Some(items.len());
    add(db, call, (KIND, may_create.then_some(plan)), (items, skips_present), |outcome| {
        unstarted.take().inspect(|len| reply.array(*len));
        match outcome {
            _ if reply.is_resp3() && !skips_present => reply.boolean(outcome.is_ok()),
            Ok(()) | Err(Refusal::Present) => reply.int(outcome.is_ok().into()),
            Err(_) => reply.int(-1),
        }
        true
    })
}

/// `CF.DEL key item`
fn remove(db: &mut Db<'_>, call: &Call<'_>) -> Result<bool, CommandError> {
    if exists(db, call, KIND) != Ok(true) {
        return Err(CommandError::new("Not found"));
    }
    let remove = |object: &mut Object| object.filter_mut()?.remove(&call[2]).then(|| call.iter().collect());
    Ok(db.entry(call.key(0)).amend(remove))
}

fn info(filter: &Filter, reply: &mut Reply) {
    let Design::Cuckoo { bucket_cells, max_kicks } = filter.design else {
        unreachable!("its type was checked")
    };
    let fields = [
        ("Size", Some(filter.footprint() as u64)),
        ("Number of buckets", filter.capacities().next()),
        ("Number of filters", Some(filter.capacities().len() as u64)),
        ("Number of items inserted", Some(filter.items)),
        ("Number of items deleted", Some(filter.removals)),
        ("Bucket size", Some(bucket_cells as u64)),
        ("Expansion rate", Some(filter.expansion)),
        ("Max iterations", Some(max_kicks)),
    ];
    describe(&fields, reply);
}
