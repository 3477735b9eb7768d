//! The places within a circle or a box.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use super::earth::{Point, Shape};
use super::{parse_point, parse_unit, write_distance, write_point};
use crate::collections::{End, Scored, SortedSet, View};
use crate::commands::sorted_set::{build, by_score};
use crate::commands::{Outcome, words};
use crate::db::{Call, Db};
use crate::events::Class;
use crate::job::{self, Job, Length, Pace, Pile, Product, Sources, Target, cost};

/// Of decoding a point and measuring its distance.
const REACH_WORK: usize = 200;

/// A place after its distance, in the query's unit.
type Found<'a> = (f64, Scored<'a>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// `GEORADIUS key longitude latitude radius unit`
    Radius,
    /// `GEORADIUSBYMEMBER key member radius unit`
    RadiusByMember,
    /// `GEOSEARCH[STORE destination] key`, with the area among the options.
    Search,
}

#[derive(Default)]
struct Query {
    /// The area is left out if there is no set to find a member in.
    centre: Option<Point>,
    /// With the metres in its unit.
    shape: Option<(Shape, f64)>,
    /// The nearest places are at the front.
    order: Option<End>,
    count: Option<usize>,
    takes_any: bool,
    with_distance: bool,
    with_score: bool,
    with_point: bool,
    /// The word that is the key to store at.
    destination: Option<usize>,
    stores_distance: bool,
}

fn length(word: &[u8], name: &str) -> Result<f64, CommandError> {
    words::double(word).map_err(|_| format!("ERR need numeric {name}").into())
}

/// `radius unit`
fn parse_circle(words: Args<'_>) -> Result<(Shape, f64), CommandError> {
    match length(&words[0], "radius")? {
        ..0.0 => Err(CommandError::new("ERR radius cannot be negative")),
        radius => parse_unit(&words[1]).map(|unit| (Shape::Circle { radius: radius * unit }, unit)),
    }
}

/// `width height unit`
fn parse_box(words: Args<'_>) -> Result<(Shape, f64), CommandError> {
    let (width, height) = (length(&words[0], "width")?, length(&words[1], "height")?);
    if width < 0.0 || height < 0.0 {
        return Err(CommandError::new("ERR height or width cannot be negative"));
    }
    parse_unit(&words[2]).map(|unit| (Shape::Box { width: width * unit, height: height * unit }, unit))
}

fn locate(set: View<'_, SortedSet>, member: &[u8]) -> Result<Option<Point>, CommandError> {
    match set.score(member) {
        None if !set.is_empty() => Err(CommandError::new("ERR could not decode requested zset member")),
        score => Ok(score.map(Point::of)),
    }
}

impl Query {
    fn parse(
        args: Args<'_>,
        set: View<'_, SortedSet>,
        form: Form,
        may_store: bool,
    ) -> Result<Self, CommandError> {
        let (mut query, is_search) = (Self::default(), form == Form::Search);
        let mut words = args.from(match form {
            Form::Radius => {
                (query.centre, query.shape) =
                    (Some(parse_point(args.from(2))?), Some(parse_circle(args.from(4))?));
                6
            }
            Form::RadiusByMember => {
                query.centre = locate(set, &args[2])?;
                query.shape = query.centre.map(|_| parse_circle(args.from(3))).transpose()?;
                5
            }
            Form::Search => {
                query.destination = may_store.then_some(1);
                2 + usize::from(may_store)
            }
        });
        let (mut from_member, mut from_point) = (false, false);
        while let Some(option) = words.get(0) {
            let (rest, shape) = (words.from(1), query.shape.map(|(shape, _)| shape));
            let mut taken = 0;
            match (&option[..option.len().min(16)].to_ascii_lowercase()[..], rest.len()) {
                (b"withdist", _) => query.with_distance = true,
                (b"withhash", _) => query.with_score = true,
                (b"withcoord", _) => query.with_point = true,
                (b"any", _) => query.takes_any = true,
                (b"asc", _) => query.order = Some(End::Front),
                (b"desc", _) => query.order = Some(End::Back),
                (b"count", 1..) if rest.int(0)? <= 0 => {
                    return Err(CommandError::new("ERR COUNT must be > 0"));
                }
                (b"count", 1..) => (query.count, taken) = (Some(rest.int(0)? as usize), 1),
                (b"storedist", _) if may_store && is_search => query.stores_distance = true,
                (name @ (b"store" | b"storedist"), 1..) if may_store && !is_search => {
                    (query.destination, query.stores_distance, taken) =
                        (Some(args.len() - rest.len()), name != b"store", 1);
                }
                _ if !is_search => return Err(CommandError::SYNTAX),
                (b"frommember", 1..) if !from_point => {
                    (query.centre, from_member, taken) = (locate(set, &rest[0])?, true, 1)
                }
                (b"fromlonlat", 2..) if !from_member => {
                    (query.centre, from_point, taken) = (Some(parse_point(rest)?), true, 2)
                }
                (b"byradius", 2..) if !matches!(shape, Some(Shape::Box { .. })) => {
                    (query.shape, taken) = (Some(parse_circle(rest)?), 2);
                }
                (b"bybox", 3..) if !matches!(shape, Some(Shape::Circle { .. })) => {
                    (query.shape, taken) = (Some(parse_box(rest)?), 3);
                }
                _ => return Err(CommandError::SYNTAX),
            }
            words = rest.from(taken);
        }
        let lacking = |what| {
            CommandError::quoting(&format!("ERR exactly one of {what} can be specified for "), &args[0], "")
        };
        Err(if query.destination.is_some() && query.details() > 0 {
            let name = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            format!("ERR {name} is not compatible with WITHDIST, WITHHASH and WITHCOORD options").into()
        } else if is_search && !from_member && !from_point {
            lacking("FROMMEMBER or FROMLONLAT")
        } else if is_search && query.shape.is_none() {
            lacking("BYRADIUS and BYBOX")
        } else if query.takes_any && query.count.is_none() {
            CommandError::new("ERR the ANY argument requires COUNT argument")
        } else {
            return Ok(query);
        })
    }

    fn details(&self) -> usize {
        [self.with_distance, self.with_score, self.with_point].into_iter().map(usize::from).sum()
    }

    /// The ranks of all the places inside the area, and of some near it.
    fn near(&self, set: View<'_, SortedSet>) -> Vec<Range<usize>> {
        let Some((centre, (shape, _))) = self.centre.zip(self.shape) else { return Vec::new() };
        let rank = |at: u64| set.partition_point(|(score, _)| score < at as f64);
        shape.cover(centre).into_iter().map(|scores| rank(scores.start)..rank(scores.end)).collect()
    }

    /// Those that are inside, in the order of their scores.
    async fn find<'a>(
        &self,
        set: View<'a, SortedSet>,
        near: &[Range<usize>],
        pace: &Pace<'_>,
    ) -> Pile<Found<'a>> {
        let mut found = Pile::new(pace);
        let Some((centre, (shape, unit))) = self.centre.zip(self.shape) else { return found };
        let enough = self.count.filter(|_| self.takes_any);
        for ranks in near {
            for place in set.range(ranks.clone()) {
                if let Some(metres) = shape.reach(centre, Point::of(place.0)) {
                    found.push((metres / unit, place));
                    if Some(found.len()) == enough {
                        return found;
                    }
                }
                pace.spend(REACH_WORK).await;
            }
        }
        found
    }

    fn write(&self, (distance, (score, member)): Found<'_>, reply: &mut Reply) {
        if self.details() > 0 {
            reply.array(1 + self.details());
        }
        reply.bulk(member);
        if self.with_distance {
            write_distance(distance, reply);
        }
        if self.with_score {
            reply.int(score as i64);
        }
        if self.with_point {
            write_point(Some(Point::of(score)), reply);
        }
    }
}

struct Search {
    query: Query,
    near: Vec<Range<usize>>,
    target: Option<Target>,
}

impl Job for Search {
    fn target(&self) -> Option<Target> {
        self.target
    }

    fn length(&self, _: &Sources<'_>) -> Length {
        // Measuring a distance counts as much again.
        let places: usize = self.near.iter().map(Range::len).sum();
        Length::of_elements(2 * places).unless_it_ends_early(self.query.takes_any)
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let query = &self.query;
        let found = query.find(View::of(sources[0])?, &self.near, pace).await;
        let len = found.len().min(query.count.unwrap_or(usize::MAX));
        let places = match query.order.or((query.count.is_some() && !query.takes_any).then_some(End::Front)) {
            Some(order) => {
                let compare = move |one: &Found<'_>, other: &Found<'_>| {
                    let (one, other) = if order == End::Front { (one, other) } else { (other, one) };
                    one.partial_cmp(other).expect("no distance or score is NaN")
                };
                either::Left(found.sorted(len, compare, pace).await)
            }
            None => either::Right(found.into_items()),
        };
        if self.target.is_none() {
            pace.reply(|reply| reply.array(len)).await;
            for place in places {
                pace.charge(query.details() * 2 * cost::WRITE);
                pace.reply(|reply| query.write(place, reply)).await;
            }
            return Ok(None);
        }
        let mut scored = Pile::new(pace);
        for (distance, (score, member)) in places {
            scored.push((if query.stores_distance { distance } else { score }, member));
            pace.spend(cost::VISIT).await;
        }
        Ok(Some(build(scored.sorted(len, by_score, pace).await, pace).await))
    }
}

pub fn run(db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply, form: Form, may_store: bool) -> Outcome {
    let source = usize::from(form == Form::Search && may_store);
    job::run(db, call, reply, source..source + 1, |sources| {
        let set = View::of(sources[0])?;
        let query = Query::parse(call.args, set, form, may_store)?;
        let event = if form == Form::Search { "geosearchstore" } else { "georadiusstore" };
        let target = |word| {
            let key = call.keys.iter().position(|key| key.word as usize == word).ok_or(CommandError::SYNTAX);
            key.map(|key| Target { key, class: Class::SORTED_SET, event })
        };
        Ok(Search { target: query.destination.map(target).transpose()?, near: query.near(set), query })
    })
}
