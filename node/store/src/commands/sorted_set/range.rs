//! Ranges of a sorted set: by rank, by score or by name.

use std::ops::Range;

use seawall_wire::error::CommandError;
use seawall_wire::resp::{Args, Reply};

use crate::collections::{Detail, Edit, End, SortedSet, View, score};
use crate::commands::{Outcome, listing, words};
use crate::db::{Call, Db, Steps};
use crate::events::Class;
use crate::job::{self, Job, Length, Pace, Product, Sources, Target, elements_in};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Name,
}

/// A point between members. The flag says whether it lies just after the value, or just before.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Score(f64, bool),
    Name(&'a [u8], bool),
    End(End),
}

impl<'a> Cut<'a> {
    fn parse(word: &'a [u8], by: By, is_upper: bool) -> Result<Self, CommandError> {
        match (by, word) {
            (By::Name, b"-") => Ok(Self::End(End::Front)),
            (By::Name, b"+") => Ok(Self::End(End::Back)),
            (By::Name, [mark @ (b'[' | b'('), name @ ..]) => {
                Ok(Self::Name(name, is_upper == (*mark == b'[')))
            }
            (By::Name, _) => Err(CommandError::new("ERR min or max not valid string range item")),
            _ => {
                let open = word.strip_prefix(b"(");
                let score = words::lenient_double(open.unwrap_or(word));
                Ok(Self::Score(
                    score.ok_or(CommandError::new("ERR min or max is not a float"))?,
                    is_upper == open.is_none(),
                ))
            }
        }
    }

    fn rank(self, set: View<'_, SortedSet>) -> usize {
        match self {
            Self::Score(at, is_after) => {
                set.partition_point(|(score, _)| score < at || (is_after && score == at))
            }
            Self::Name(at, is_after) => {
                set.partition_point(|(_, name)| name < at || (is_after && name == at))
            }
            Self::End(End::Front) => 0,
            Self::End(End::Back) => set.len(),
        }
    }
}

enum Bounds<'a> {
    Indexes(i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

pub struct Query<'a> {
    bounds: Bounds<'a>,
    from: End,
    offset: i64,
    /// Negative for no limit.
    limit: i64,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// `start stop [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]`. A command whose name
    /// has `fixed` the first two options does not take them.
    pub fn parse(words: Args<'a>, fixed: Option<(By, End)>, is_stored: bool) -> Result<Self, CommandError> {
        let (mut by, mut from) = fixed.unzip();
        let (mut offset, mut limit, mut with_scores, mut at) = (0, -1, false, 2);
        while at < words.len() {
            if !is_stored && words.is(at, "withscores") {
                with_scores = true;
            } else if words.is(at, "limit") && at + 2 < words.len() {
                (offset, limit, at) = (words.int(at + 1)?, words.int(at + 2)?, at + 2);
            } else if from.is_none() && words.is(at, "rev") {
                from = Some(End::Back);
            } else if by.is_none() && words.is(at, "bylex") {
                by = Some(By::Name);
            } else if by.is_none() && words.is(at, "byscore") {
                by = Some(By::Score);
            } else {
                return Err(CommandError::SYNTAX);
            }
            at += 1;
        }
        let (by, from) = (by.unwrap_or(By::Rank), from.unwrap_or(End::Front));
        if limit != -1 && by == By::Rank {
            return Err(CommandError::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        }
        if with_scores && by == By::Name {
            return Err(CommandError::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        let lower = usize::from(from == End::Back);
        let bounds = match by {
            By::Rank => Bounds::Indexes(words.int(0)?, words.int(1)?),
            _ => Bounds::Cuts(
                Cut::parse(words.at(lower), by, false)?,
                Cut::parse(words.at(1 - lower), by, true)?,
            ),
        };
        Ok(Self { bounds, from, offset, limit, with_scores })
    }

    pub fn ranks(&self, set: View<'_, SortedSet>) -> Range<usize> {
        let (within, inward) = match self.bounds {
            Bounds::Indexes(first, last) => (0..set.len(), words::ranks(first, last, set.len())),
            Bounds::Cuts(lower, upper) => {
                let within = lower.rank(set)..upper.rank(set);
                // As unsigned numbers, a negative offset skips everything and a negative limit is none.
                let skipped = within.len().min(self.offset as usize);
                let taken = (within.len() - skipped).min(self.limit as usize);
                (within, skipped..skipped + taken)
            }
        };
        match self.from {
            End::Front => within.start + inward.start..within.start + inward.end,
            End::Back => within.end - inward.end..within.end - inward.start,
        }
    }

    pub fn reply(&self, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
        let (start, set) = (reply.out.len(), db.view(call.key(0))?);
        let steps = list(set, self.ranks(set), self.from, self.with_scores, reply);
        db.finish(steps, start, reply)
    }

    pub fn store(&self, db: &mut Db<'_>, call: &Call<'_>, reply: &mut Reply) -> Outcome {
        job::run(db, call, reply, 1..2, |sources| Ok(Excerpt(self.ranks(View::of(sources[0])?))))
    }

    pub fn remove(&self, db: &mut Db<'_>, call: &Call<'_>, event: &str) -> Result<usize, CommandError> {
        db.entry(call.key(0)).edit(event, call.args, |set: &mut Edit<'_, SortedSet>| {
            let ranks = self.ranks(set.view());
            set.remove_range(ranks.clone());
            ranks.len()
        })
    }
}

/// Stores the members of these ranks.
struct Excerpt(Range<usize>);

impl Job for Excerpt {
    fn target(&self) -> Option<Target> {
        Some(Target { key: 0, class: Class::SORTED_SET, event: "zrangestore" })
    }

    fn length(&self, sources: &Sources<'_>) -> Length {
        let (all, len) =
            (elements_in(sources[0]), View::<SortedSet>::of(sources[0]).map_or(0, |set| set.len()));
        Length::of_elements(self.0.len() * (all / len.max(1)))
    }

    async fn run(&self, sources: &Sources<'_>, pace: &Pace<'_>) -> Product {
        Ok(Some(super::build(View::<SortedSet>::of(sources[0])?.range(self.0.clone()), pace).await))
    }
}

fn list(
    set: View<'_, SortedSet>,
    ranks: Range<usize>,
    from: End,
    with_scores: bool,
    reply: &mut Reply,
) -> Option<Steps> {
    let write = listing::start(ranks.len(), with_scores, reply);
    listing::records(set, ranks, from, reply, move |record, reply| {
        let (score, member) = score::split(record);
        write((member, Detail::Score(score)), reply);
    })
}
