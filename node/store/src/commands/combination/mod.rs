//! Unions, intersections and differences of sets and sorted sets. A plain set has scores of 1.

mod totals;

use either::Either;
use seawall_wire::error::CommandError;

use self::totals::Totals;
use super::listing;
use super::sorted_set::{build, by_score};
use crate::collections::{Builder, Detail, Scored, Set, SortedSet, View};
use crate::events::Class;
use crate::job::{Built, Job, Length, Pace, Pile, Product, Sources, Target, cost, elements_in};
use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Intersection,
    Union,
    Difference,
}

pub type Aggregate = fn(f64, f64) -> f64;

pub const AGGREGATES: [(&str, Aggregate); 3] =
    [("sum", |a, b| or_zero(a + b)), ("min", f64::min), ("max", f64::max)];

pub enum Goal {
    Set,
    /// The sources that have no weight have 1.
    SortedSet {
        weights: Vec<f64>,
        aggregate: Aggregate,
        with_scores: bool,
    },
    /// Up to this limit.
    Count(usize),
}

pub struct Combination {
    pub operation: Operation,
    pub goal: Goal,
    /// With an event, the result is stored at the first key.
    pub event: Option<&'static str>,
}

#[derive(Clone, Copy)]
struct Source<'a> {
    members: Either<View<'a, SortedSet>, View<'a, Set>>,
    weight: f64,
    len: usize,
}

impl<'a> Source<'a> {
    #[inline]
    fn of(value: Option<Value<'a>>, weight: f64) -> Result<Self, CommandError> {
        let members = match value {
            Some(value) => value.view().map(Either::Right).or_else(|_| value.view().map(Either::Left))?,
            None => Either::Right(View::EMPTY),
        };
        let len = members.either(View::<SortedSet>::len, View::<Set>::len);
        Ok(Self { members, weight, len })
    }

    #[inline]
    fn score(&self, member: &[u8]) -> Option<f64> {
        match self.members {
            Either::Left(sorted) => sorted.score(member).map(|score| score * self.weight),
            Either::Right(plain) => plain.contains(member).then_some(self.weight),
        }
    }

    #[inline]
    fn iter(self) -> impl Iterator<Item = Scored<'a>> {
        self.members.map_either(
            |sorted| sorted.iter().map(move |(score, member)| (or_zero(score * self.weight), member)),
            |plain| plain.iter().map(move |member| (self.weight, member)),
        )
    }
}

#[inline]
fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

impl Job for Combination {
    fn target(&self) -> Option<Target> {
        let class = if let Goal::Set = self.goal { Class::SET } else { Class::SORTED_SET };
        self.event.map(|event| Target { key: 0, class, event })
    }

    fn length(&self, sources: &Sources<'_>) -> Length {
        let mut lens = sources.iter().map(|source| elements_in(*source));
        let lookups = match self.operation {
            Operation::Union => lens.sum(),
            Operation::Intersection => sources.len() * lens.min().unwrap_or(0),
            Operation::Difference => sources.len() * lens.next().unwrap_or(0),
        };
        Length::of_elements(lookups).unless_it_ends_early(matches!(self.goal, Goal::Count(..usize::MAX)))
    }

    async fn run(&self, values: &Sources<'_>, pace: &Pace<'_>) -> Product {
        let weights = if let Goal::SortedSet { weights, .. } = &self.goal { &weights[..] } else { &[] };
        let mut sources = Vec::with_capacity(values.len());
        for (at, value) in values.iter().enumerate() {
            sources.push(Source::of(*value, weights.get(at).copied().unwrap_or(1.0))?);
        }
        // Sums are rounded as they go, so Redis's order matters.
        if let (Operation::Intersection, _) | (Operation::Union, Goal::SortedSet { .. }) =
            (self.operation, &self.goal)
        {
            sources.sort_by_key(|source| source.len);
        }
        Ok(match self.goal {
            Goal::Set => self.members(&sources, pace).await,
            Goal::SortedSet { aggregate, with_scores, .. } => {
                self.scored(&sources, aggregate, with_scores, pace).await
            }
            Goal::Count(_) => {
                let mut count = 0;
                self.select(&sources, |score, _| score, pace, |_| count += 1).await;
                pace.reply(|reply| reply.count(count)).await;
                None
            }
        })
    }
}

impl Combination {
    /// Passes the result's members to `take`. A union's come once for each source.
    #[inline]
    async fn select<'a>(
        &self,
        sources: &[Source<'a>],
        aggregate: impl Fn(f64, f64) -> f64,
        pace: &Pace<'_>,
        mut take: impl FnMut(Scored<'a>),
    ) {
        let (walked, others) =
            sources.split_at(if self.operation == Operation::Union { sources.len() } else { 1 });
        let mut wanted = if let Goal::Count(limit) = self.goal { limit } else { usize::MAX };
        for source in walked {
            for (score, member) in source.iter() {
                let work = cost::LOOKUP + cost::bytes(member.len());
                let mut scores = others.iter().map(|other| other.score(member));
                let kept = match self.operation {
                    Operation::Difference => scores.all(|other| other.is_none()).then_some(score),
                    _ => scores.try_fold(score, |total, other| Some(aggregate(total, other?))),
                };
                if let Some(score) = kept {
                    take((score, member));
                    wanted -= 1;
                    if wanted == 0 {
                        return;
                    }
                }
                pace.spend(cost::VISIT + work * (others.len() - scores.len()).max(1)).await;
            }
        }
    }

    async fn members(&self, sources: &[Source<'_>], pace: &Pace<'_>) -> Option<Built> {
        // Only a union has repeats, so another reply needs no set.
        if self.event.is_none() && self.operation != Operation::Union {
            let mut members = Pile::new(pace);
            self.select(sources, |score, _| score, pace, |(_, member)| members.push(member)).await;
            return list(members.len(), members.into_items(), pace).await;
        }
        let mut result: Builder<'_, Set> = pace.builder();
        let insert = |(_, member): Scored<'_>| {
            let moved = result.add(|set| _ = set.insert(member));
            pace.charge(cost::INSERT + moved * cost::MOVE);
        };
        self.select(sources, |score, _| score, pace, insert).await;
        let len = result.view().len();
        if self.event.is_some() {
            Some(Built::of(result, len))
        } else {
            list(len, result.view().iter(), pace).await
        }
    }

    async fn scored(
        &self,
        sources: &[Source<'_>],
        aggregate: Aggregate,
        with_scores: bool,
        pace: &Pace<'_>,
    ) -> Option<Built> {
        let mut scored = Pile::new(pace);
        if self.operation == Operation::Union {
            let mut totals = Totals::new(sources.iter().map(|source| source.len), pace);
            self.select(sources, aggregate, pace, |it| totals.add(it, aggregate, pace)).await;
            for total in totals.into_scored() {
                scored.push(total);
                pace.spend(cost::VISIT).await;
            }
        } else {
            self.select(sources, aggregate, pace, |it| scored.push(it)).await;
        }
        let len = scored.len();
        let sorted = scored.sorted(len, by_score, pace).await;
        if self.event.is_some() {
            return Some(build(sorted, pace).await);
        }
        let mut write: fn(_, &mut _) = listing::name;
        pace.reply(|reply| write = listing::start(len, with_scores, reply)).await;
        for (score, member) in sorted {
            // Adding zero makes -0 the 0 that a sorted set holds.
            pace.reply(|reply| write((member, Detail::Score(score + 0.0)), reply)).await;
        }
        None
    }
}

async fn list(len: usize, members: impl Iterator<Item = &[u8]>, pace: &Pace<'_>) -> Option<Built> {
    pace.reply(|reply| reply.set(len)).await;
    for member in members {
        pace.reply(|reply| reply.bulk(member)).await;
    }
    None
}
