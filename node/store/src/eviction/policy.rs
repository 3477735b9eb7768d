//! The eviction policies, and how each counts an item's uses.

use std::fmt;
use std::str::FromStr;

use crate::memory::Item;
use crate::usage::Usage;

/// The adaptive policies count up to this. A new key has 1.
const MAX_USES: u8 = 5;
/// Replicas are told when a key gets this far.
const HOT_USES: u8 = 3;
/// How many times the hand passes a key after its last use.
const LRU_LAPS: u8 = 2;
/// As in Redis, so that `OBJECT FREQ` reads alike.
const NEW_FREQUENCY: u8 = 5;
const FREQUENCY_LOG_FACTOR: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Adaptive,
    Lru,
    Lfu,
    Random,
    Ttl,
    Never,
}

/// Which keys go when memory is full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub(crate) rule: Rule,
    /// Only keys with a deadline go.
    pub(crate) is_volatile: bool,
    pub number: u8,
}

const POLICIES: [(&str, Rule, bool); 10] = [
    ("volatile-adaptive", Rule::Adaptive, true),
    ("allkeys-adaptive", Rule::Adaptive, false),
    ("volatile-lru", Rule::Lru, true),
    ("allkeys-lru", Rule::Lru, false),
    ("volatile-lfu", Rule::Lfu, true),
    ("allkeys-lfu", Rule::Lfu, false),
    ("volatile-random", Rule::Random, true),
    ("allkeys-random", Rule::Random, false),
    ("volatile-ttl", Rule::Ttl, true),
    ("noeviction", Rule::Never, false),
];

#[derive(Debug, thiserror::Error)]
#[error("expected one of {}", Policy::NAMES.join(", "))]
pub struct UnknownPolicy;

impl Policy {
    /// In the order of their numbers.
    pub const NAMES: [&str; POLICIES.len()] = {
        let (mut names, mut number) = ([""; POLICIES.len()], 0);
        while number < names.len() {
            (names[number], number) = (POLICIES[number].0, number + 1);
        }
        names
    };

    #[inline]
    pub fn numbered(number: u8) -> Self {
        let (_, rule, is_volatile) = POLICIES[usize::from(number)];
        Self { rule, is_volatile, number }
    }

    #[inline]
    pub(crate) fn may_evict(self, item: Item<'_>) -> bool {
        !item.usage().is_pinned() && (!self.is_volatile || item.deadline().is_some())
    }

    /// The usage of a new key.
    #[inline]
    pub(crate) fn first_use(self) -> Usage {
        Usage(match self.rule {
            Rule::Lru => LRU_LAPS,
            Rule::Lfu => NEW_FREQUENCY,
            _ => 1,
        })
    }

    /// It soon stops changing, so reads of a hot key write nothing.
    #[inline]
    pub(crate) fn used(self, usage: Usage, random: &mut fastrand::Rng) -> Usage {
        let count = usage.count();
        usage.with_count(match self.rule {
            Rule::Adaptive => MAX_USES.min(count + 1),
            Rule::Lru => LRU_LAPS,
            Rule::Lfu
                if random.u32(..=u32::from(count.saturating_sub(NEW_FREQUENCY)) * FREQUENCY_LOG_FACTOR)
                    == 0 =>
            {
                Usage::MAX_COUNT.min(count + 1)
            }
            _ => count,
        })
    }

    /// Whether a read that led to this usage is worth an effect.
    #[inline]
    pub(crate) fn is_news(self, usage: Usage) -> bool {
        self.rule != Rule::Adaptive || usage.count() == HOT_USES
    }

    /// The usage after the hand has passed. A count may come from another policy.
    pub(crate) fn aged(self, usage: Usage) -> Usage {
        let count = if self.rule == Rule::Lfu { usage.count() } else { usage.count().min(MAX_USES) };
        usage.with_count(count.saturating_sub(1))
    }
}

impl Default for Policy {
    fn default() -> Self {
        Self::numbered(0)
    }
}

impl FromStr for Policy {
    type Err = UnknownPolicy;

    fn from_str(text: &str) -> Result<Self, UnknownPolicy> {
        let number = POLICIES.iter().position(|(name, ..)| name.eq_ignore_ascii_case(text));
        number.map(|number| Self::numbered(number as u8)).ok_or(UnknownPolicy)
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(POLICIES[usize::from(self.number)].0)
    }
}
