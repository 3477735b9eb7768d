//! Rules: what an operator asks for the keys of some patterns.
//!
//! A cluster's rules are part of its topology, so whoever learns of a role also has the rules for it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::binding::Binding;
use crate::glob;

pub const MAX_RULES: usize = u128::BITS as usize;
pub const MAX_PATTERN_BYTES: usize = 256;
pub const MAX_JITTER_PERMILLE: u16 = 900;
pub const MAX_SINGLE_FLIGHT_MS: u32 = 5_000;
pub const MAX_REDELETE_MS: u32 = 3_600_000;
/// A shorter value would lose more to its box than it could gain.
pub const MIN_COMPRESSED_BYTES: u32 = 512;
/// How much of a key the sieve looks at.
const MAX_SIEVED_BYTES: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rule {
    /// As for `KEYS`.
    pub pattern: String,
    pub terms: Terms,
    /// With one, the pattern is its template's.
    pub binding: Option<Arc<Binding>>,
}

/// The default asks for nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Terms {
    /// The largest share that is taken off a TTL.
    pub jitter_permille: u16,
    /// How long a `GET` waits for the `SET` of the first client that missed.
    pub single_flight_ms: Option<u32>,
    pub redelete_ms: Option<u32>,
    pub confirm: Confirm,
    /// Strings of at least this many bytes are stored compressed.
    pub compress_from: Option<u32>,
    pub is_pinned: bool,
}

/// Which writes wait for the replicas.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Confirm {
    None,
    #[default]
    Default,
    All,
}

impl Rule {
    pub fn new(pattern: &str, terms: Terms) -> Self {
        Self { pattern: pattern.into(), terms, binding: None }
    }

    pub fn bound(binding: Binding, terms: Terms) -> Self {
        Self { pattern: binding.template.glob(), terms, binding: Some(binding.into()) }
    }

    /// What every key that matches starts with.
    fn prefix(&self) -> &[u8] {
        self.pattern.as_bytes().split(|byte| b"*?[\\".contains(byte)).next().unwrap_or_default()
    }

    /// Whether it is plain that every key of `other` matches this one too.
    fn covers(&self, other: &Self) -> bool {
        let is_open_ended = &self.pattern.as_bytes()[self.prefix().len()..] == b"*";
        self.pattern == other.pattern || is_open_ended && other.prefix().starts_with(self.prefix())
    }

    fn check(&self) -> Result<(), String> {
        let Terms { jitter_permille, single_flight_ms, redelete_ms, compress_from, .. } = self.terms;
        let is_outside = |millis: Option<u32>, max| millis.is_some_and(|millis| !(1..=max).contains(&millis));
        Err(if !(1..=MAX_PATTERN_BYTES).contains(&self.pattern.len()) {
            format!("a pattern has 1 to {MAX_PATTERN_BYTES} bytes")
        } else if jitter_permille > MAX_JITTER_PERMILLE {
            format!("ttl-jitter is at most {}%", MAX_JITTER_PERMILLE / 10)
        } else if is_outside(single_flight_ms, MAX_SINGLE_FLIGHT_MS) {
            format!("single-flight is from 1ms to {}s", MAX_SINGLE_FLIGHT_MS / 1000)
        } else if is_outside(redelete_ms, MAX_REDELETE_MS) {
            format!("redelete-after is from 1ms to {}h", MAX_REDELETE_MS / 3_600_000)
        } else if compress_from.is_some_and(|bytes| bytes < MIN_COMPRESSED_BYTES) {
            format!("compress is at least {MIN_COMPRESSED_BYTES} bytes")
        } else if self.binding.is_some()
            && (single_flight_ms.is_some() || self.terms.confirm == Confirm::None)
        {
            "with an origin it takes neither single-flight nor confirm = \"none\"".into()
        } else {
            return self.binding.as_ref().map_or(Ok(()), |binding| binding.check());
        })
    }
}

/// Says what is wrong with the first rule that cannot take effect.
pub fn check(rules: &[Rule]) -> Result<(), String> {
    if rules.len() > MAX_RULES {
        return Err(format!("there are {} rules, and at most {MAX_RULES} are allowed", rules.len()));
    }
    for (index, rule) in rules.iter().enumerate() {
        let hidden = rules[..index].iter().find(|earlier| earlier.covers(rule)).map(|earlier| {
            format!("a key follows only its first rule, and {:?} takes all of these keys", earlier.pattern)
        });
        if let Some(fault) = rule.check().err().or(hidden) {
            return Err(format!("rule {} ({:?}): {fault}", index + 1, rule.pattern));
        }
    }
    Ok(())
}

/// Finds a key's rule. A key that starts unlike every pattern is turned away at that byte.
#[derive(Default)]
pub struct Rulebook {
    rules: Vec<Rule>,
    /// By position and byte, a bit for each rule whose keys can have that byte there.
    sieve: Vec<[u128; 256]>,
    has_bindings: bool,
}

impl Rulebook {
    /// The rules must have passed [`check`].
    pub fn new(rules: Vec<Rule>) -> Self {
        let depth = rules.iter().map(|rule| rule.prefix().len()).max().unwrap_or(0);
        let mut sieve = vec![[0; 256]; depth.min(MAX_SIEVED_BYTES)];
        for (index, rule) in rules.iter().enumerate() {
            for (position, row) in sieve.iter_mut().enumerate() {
                let bytes = rule.prefix().get(position).map_or(0..=255, |&byte| byte.into()..=byte.into());
                row[bytes].iter_mut().for_each(|fitting| *fitting |= 1 << index);
            }
        }
        Self { has_bindings: rules.iter().any(|rule| rule.binding.is_some()), rules, sieve }
    }

    #[inline]
    pub fn has_bindings(&self) -> bool {
        self.has_bindings
    }

    #[inline]
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// The first rule that matches.
    #[inline]
    pub fn find(&self, key: &[u8]) -> Option<&Rule> {
        let mut fitting = u128::MAX;
        for (row, &byte) in self.sieve.iter().zip(key) {
            fitting &= row[usize::from(byte)];
            if fitting == 0 {
                return None;
            }
        }
        self.first_match(fitting, key)
    }

    #[inline(never)]
    fn first_match(&self, mut fitting: u128, key: &[u8]) -> Option<&Rule> {
        while let Some(rule) = self.rules.get(fitting.trailing_zeros() as usize) {
            if glob::matches(rule.pattern.as_bytes(), key) {
                return Some(rule);
            }
            fitting &= fitting - 1;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(patterns: &[&str]) -> Vec<Rule> {
        patterns.iter().map(|pattern| Rule::new(pattern, Terms::default())).collect()
    }

    #[test]
    fn the_sieve_finds_what_trying_each_pattern_in_turn_finds() {
        let rules = rules(&["ab", "a?c*", "ab:*", "\\*b*", "[bc]a*", "*:c", "ca:*"]);
        let book = Rulebook::new(rules.clone());
        for len in 0..6 {
            for number in 0..5_usize.pow(len) {
                let key: Vec<_> = (0..len).map(|at| b"abc:*"[number / 5_usize.pow(at) % 5]).collect();
                let first = rules.iter().find(|rule| glob::matches(rule.pattern.as_bytes(), &key));
                assert_eq!(book.find(&key), first);
            }
        }
    }

    #[test]
    fn a_rule_that_no_key_could_reach_is_refused() {
        assert_eq!(check(&rules(&["item:hot:*", "item:*", "*"])), Ok(()));
        assert!(check(&rules(&["item:*", "item:hot:*"])).unwrap_err().starts_with("rule 2 "));
    }
}
