//! Places, which are the members of a sorted set.

mod earth;
mod search;

use core::fmt::NumBuffer;

use earth::Point;
use search::Form;
use seawall_wire::command::table::{GeoCommand, SortedSetCommand};
use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, OwnedArgs, Reply};

use super::{Outcome, sorted_set, words};
use crate::collections::SortedSet;
use crate::db::{Call, Db};

pub fn run(command: GeoCommand, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    use GeoCommand as C;
    match command {
        C::Add => add(db, call, reply),
        C::Dist => distance(db, call, reply),
        C::Hash => each(db, call, reply, |point, reply| reply.bulk_or_null(point.map(Point::geohash))),
        C::Pos => each(db, call, reply, write_point),
        C::Search => search::run(db, call, reply, Form::Search, false),
        C::SearchStore => search::run(db, call, reply, Form::Search, true),
        C::RadiusRo => search::run(db, call, reply, Form::Radius, false),
        C::Radius => search::run(db, call, reply, Form::Radius, true),
        C::RadiusByMemberRo => search::run(db, call, reply, Form::RadiusByMember, false),
        C::RadiusByMember => search::run(db, call, reply, Form::RadiusByMember, true),
    }
}

/// `longitude latitude`
fn parse_point(words: Args<'_>) -> Result<Point, CommandError> {
    let (longitude, latitude) = (words::double(&words[0])?, words::double(&words[1])?);
    Some(Point { longitude, latitude })
        .filter(|point| point.is_on_the_map())
        .ok_or_else(|| format!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}").into())
}

/// How many metres a unit has.
fn parse_unit(word: &[u8]) -> Result<f64, CommandError> {
    let units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
    let unit = units.into_iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
    Ok(unit.ok_or(CommandError::new("ERR unsupported unit provided. please use M, KM, FT, MI"))?.1)
}

fn write_point(point: Option<Point>, reply: &mut Reply) {
    let Some(Point { longitude, latitude }) = point else { return reply.null_array() };
    reply.array(2);
    reply.double(longitude);
    reply.double(latitude);
}

/// With four decimals.
fn write_distance(distance: f64, reply: &mut Reply) {
    let scaled = (distance * 1e4).round_ties_even() as u64;
    reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
}

/// `GEOADD key [NX | XX] [CH] longitude latitude member...` is a `ZADD`.
fn add(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    let is_option = |at: &usize| ["nx", "xx", "ch"].iter().any(|name| call.is(*at, name));
    let start = 2 + (2..).take_while(is_option).count();
    let has = |name| (2..start).any(|at| call.is(at, name));
    if !(call.len() - start).is_multiple_of(3) || (has("nx") && has("xx")) {
        return Err(CommandError::SYNTAX);
    }
    let mut request: OwnedArgs = [&b"zadd"[..]].into_iter().chain(call.first(start).from(1).iter()).collect();
    for at in (start..call.len()).step_by(3) {
        request.push(parse_point(call.from(at))?.score().format_into(&mut NumBuffer::new()).as_bytes());
        request.push(&call[at + 2]);
    }
    sorted_set::run(SortedSetCommand::ZAdd, db, &Call { args: request.args(), ..*call }, reply)
}

/// `GEODIST key member member [unit]`
fn distance(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
    if call.len() > 5 {
        return Err(CommandError::SYNTAX);
    }
    let unit = call.get(4).map_or(Ok(1.0), parse_unit)?;
    let set = db.view::<SortedSet>(call.key(0))?;
    match set.score(&call[2]).zip(set.score(&call[3])) {
        Some((from, to)) => write_distance(Point::of(from).metres_to(Point::of(to)) / unit, reply),
        None => reply.null(),
    }
    Ok(())
}

fn each(
    db: &mut Db<'_>,
    call: &Call<'_>,
    reply: &mut Reply,
    write: fn(Option<Point>, &mut Reply),
) -> Outcome {
    let set = db.view::<SortedSet>(call.key(0))?;
    reply.array(call.len() - 2);
    call.from(2).iter().for_each(|member| write(set.score(member).map(Point::of), reply));
    Ok(())
}
