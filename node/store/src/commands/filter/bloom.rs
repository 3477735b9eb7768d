//! `BF.*`

use seawall_wire::command::table::BloomCommand;

use super::*;
use crate::commands::words;

const KIND: Type = Type::Bloom;
const DEFAULT: Plan = Plan { design: Design::Bloom { error_rate: 0.01 }, capacity: 100, expansion: 2 };
/// A higher rate is taken as this.
const MAX_ERROR_RATE: f64 = 0.25;

pub fn run(command: BloomCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use BloomCommand as C;
    match command {
        C::Reserve => reserve(db, call, KIND, parse_reserve(call)?, reply),
        C::Add => {
            let outcome = add_all(db, call, Some(DEFAULT), call.from(2))?[0];
            answer(outcome).map(|is_new| reply.boolean(is_new))
        }
        C::MAdd => {
            add_all(db, call, Some(DEFAULT), call.from(2)).map(|outcomes| answer_all(&outcomes, reply))
        }
        C::Insert => insert(db, call, reply),
        C::Exists | C::MExists => check(db, call, KIND, command == C::MExists, reply),
        C::Card => read(db, call, KIND).map(|filter| reply.int(filter.map_or(0, |it| it.items as i64))),
        C::Info => info(db, call, reply),
        C::ScanDump => scan_dump(db, call, KIND, reply),
        C::LoadChunk => load_chunk(db, call, KIND, reply),
    }
}

/// `BF.RESERVE key error_rate capacity [EXPANSION expansion] [NONSCALING]`
fn parse_reserve(call: &Call<'_>) -> Result<Plan, CommandError> {
    if call.len() > 7 {
        return Err(wrong_arity(call));
    }
    let errors = ["ERR bad error rate", "ERR error rate must be in the range (0.000000, 1.000000)"];
    let design = parse_error_rate(&call[2], errors)?;
    let errors = ["ERR bad capacity", "ERR capacity must be in the range [1, 1073741824]"];
    let capacity = parse_option(&call[3], 1, MAX_CAPACITY, errors)?;
    let (mut words, mut expansion, mut scales) = (call.from(4), None, true);
    while !words.is_empty() {
        if words.is(0, "nonscaling") {
            (scales, words) = (false, words.from(1));
        } else if words.is(0, "expansion") {
            let word = words.get(1).ok_or(CommandError::new("ERR no expansion"))?;
            let errors = ["ERR bad expansion", "ERR expansion must be in the range [0, 32768]"];
            (expansion, words) = (Some(parse_option(word, 0, MAX_EXPANSION, errors)?), words.from(2));
        } else {
            return Err(UNKNOWN_ARGUMENT);
        }
    }
    if !scales && expansion > Some(0) {
        return Err(CommandError::new("Nonscaling filters cannot expand"));
    }
    Ok(Plan { design, capacity, expansion: if scales { expansion.unwrap_or(DEFAULT.expansion) } else { 0 } })
}

/// `BF.INSERT key [CAPACITY capacity] [ERROR rate] [EXPANSION expansion] [NOCREATE] [NONSCALING] ITEMS item...`
fn insert(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let (mut plan, mut scales) = (DEFAULT, true);
    let (items, may_create) = parse_insert(call, |words| {
        match () {
            () if words.is(0, "capacity") => {
                plan.capacity = parse_option(&words[1], 1, MAX_CAPACITY, [BAD_CAPACITY; 2])?
            }
            () if words.is(0, "error") => plan.design = parse_error_rate(&words[1], ["Bad error rate"; 2])?,
            () if words.is(0, "expansion") => {
                plan.expansion = parse_option(&words[1], 0, MAX_EXPANSION, ["Bad expansion"; 2])?;
            }
            () => return Ok(words.is(0, "nonscaling").then(|| scales = false).map(|()| 1)),
        }
        Ok(Some(2))
    })?;
    plan.expansion *= u64::from(scales);
    add_all(db, call, may_create.then_some(plan), items).map(|outcomes| answer_all(&outcomes, reply))
}

fn parse_error_rate(word: &[u8], errors: [&'static str; 2]) -> Result<Design, CommandError> {
    match words::double(word).map_err(|_| CommandError::new(errors[0]))? {
        rate if rate > 0.0 && rate < 1.0 => Ok(Design::Bloom { error_rate: rate.min(MAX_ERROR_RATE) }),
        _ => Err(CommandError::new(errors[1])),
    }
}

/// It stops at the first item for which there is no room.
fn add_all<'a>(
    db: &mut Db<'_>,
    call: &Call<'a>,
    plan: Option<Plan>,
    items: Args<'a>,
) -> Result<SmallVec<Result<(), Refusal>, 16>, CommandError> {
    let mut outcomes = SmallVec::new();
    add(db, call, (KIND, plan), (items, false), |outcome| {
        outcomes.push(outcome);
        answer(outcome).is_ok()
    })?;
    Ok(outcomes)
}

fn answer(outcome: Result<(), Refusal>) -> Result<bool, CommandError> {
    match outcome {
        Ok(()) | Err(Refusal::Present) => Ok(outcome.is_ok()),
        Err(Refusal::Full) => Err(CommandError::new("ERR non scaling filter is full")),
        Err(Refusal::TooManyLayers) => Err(TOO_MANY_LAYERS),
        Err(Refusal::TooLarge) => Err(TOO_LARGE),
    }
}

fn answer_all(outcomes: &[Result<(), Refusal>], reply: &mut Reply) {
    reply.array(outcomes.len());
    for outcome in outcomes {
        match answer(*outcome) {
            Ok(is_new) => reply.boolean(is_new),
            Err(error) => reply.error(&error),
        }
    }
}

/// `BF.INFO key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]`
fn info(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if call.len() > 3 {
        return Err(wrong_arity(call));
    }
    let filter = read(db, call, KIND)?.ok_or(NOT_FOUND)?;
    let fields = [
        ("Capacity", Some(filter.capacities().sum())),
        ("Size", Some(filter.footprint() as u64)),
        ("Number of filters", Some(filter.capacities().len() as u64)),
        ("Number of items inserted", Some(filter.items)),
        ("Expansion rate", Some(filter.expansion).filter(|expansion| *expansion > 0)),
    ];
    match ["capacity", "size", "filters", "items", "expansion"].iter().position(|name| call.is(2, name)) {
        None if call.len() == 2 => describe(&fields, reply),
        None => return Err(CommandError::new("Invalid information value")),
        Some(one) if reply.is_resp3() => describe(&fields[one..=one], reply),
        Some(one) => {
            reply.array(1);
            number_or_null(fields[one].1, reply);
        }
    }
    Ok(())
}
