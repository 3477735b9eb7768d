//! Searches a tree for a record in steps, between which the tree may change.
//!
//! A search remembers what it has found under each *twig*, a branch whose children are leaves. It
//! keeps a share of the twig, so a writer must copy that, and what is remembered stays true. Each step
//! goes over the tree as it is then, and looks only into the twigs that are new to it. The step that
//! meets none that it cannot afford has the answer for that very moment.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Child, Node, Tree};
use crate::collections::End;

/// Work is counted in records, and this many bytes count as one more.
const STEP_WORK: usize = 32 << 10;
const BYTES_PER_WORK: usize = 64;

pub type Ranks = SmallVec<usize, 4>;

#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub record: &'a [u8],
    pub from: End,
    /// How many records are looked at, at most.
    pub depth: usize,
    /// How many matches are passed over, and how many are then wanted.
    pub skip: usize,
    pub limit: usize,
}

impl<'a> Query<'a> {
    pub fn first(record: &'a [u8]) -> Self {
        Self { record, from: End::Front, depth: usize::MAX, skip: 0, limit: 1 }
    }

    /// In one go.
    #[inline]
    pub fn run<'r>(self, records: impl DoubleEndedIterator<Item = &'r [u8]> + ExactSizeIterator) -> Ranks {
        let searched = self.from.inward(records.enumerate()).take(self.depth);
        let equal = searched.filter(|(_, record)| *record == self.record).map(|(rank, _)| rank);
        equal.skip(self.skip).take(self.limit).collect()
    }
}

pub struct Search {
    record: Box<[u8]>,
    /// The ranks of the matches within each twig, by its address.
    matches: HashMap<usize, Box<[u32]>>,
    twigs: Vec<Child>,
    steps: usize,
    /// Each time that it has taken this many steps they double in size, so that writers cannot outrun it.
    patience: usize,
}

impl Tree {
    /// About how many records one step can look at.
    #[inline]
    pub fn records_per_step(&self) -> usize {
        if self.root.work() <= STEP_WORK { self.len() } else { STEP_WORK * self.len() / self.root.work() }
    }
}

impl Search {
    pub fn new(tree: &Tree, record: &[u8]) -> Self {
        let patience = 2 * tree.root.work().div_ceil(STEP_WORK);
        Self { record: record.into(), matches: HashMap::new(), twigs: Vec::new(), steps: 0, patience }
    }

    pub fn is_for(&self, query: Query<'_>) -> bool {
        *self.record == *query.record
    }

    /// `None` if it needs another step.
    pub fn step(&mut self, tree: &Tree, query: Query<'_>) -> Option<Ranks> {
        let (mut budget, mut twigs) = (STEP_WORK << (self.steps / self.patience).min(32), Vec::new());
        self.steps += 1;
        tree.root.list_twigs(0, &mut twigs);
        let (searched, mut needed) = (query.from.ranks(query.depth, tree.len()), Vec::new());
        let mut missing = query.skip.saturating_add(query.limit);
        for (start, twig) in query.from.inward(twigs.into_iter()) {
            if missing == 0 || start >= searched.end || start + twig.len <= searched.start {
                break;
            }
            if !self.matches.contains_key(&twig.address()) {
                if budget == 0 {
                    return None;
                }
                budget = budget.saturating_sub(twig.work());
                self.matches.insert(twig.address(), twig.ranks_of(&self.record));
                self.twigs.push(twig.clone());
            }
            missing = missing.saturating_sub(self.matches[&twig.address()].len());
            needed.push((start, twig.address()));
        }
        let ranks = needed.into_iter().flat_map(|(start, address)| {
            query.from.inward(self.matches[&address].iter()).map(move |&rank| start + rank as usize)
        });
        Some(ranks.filter(|rank| searched.contains(rank)).skip(query.skip).take(query.limit).collect())
    }

    /// What it has kept, to be freed in steps: the searched tree may be gone.
    pub fn into_kept(self) -> Tree {
        let root = Node { bytes: Vec::new(), ends: vec![0; self.twigs.len()], children: self.twigs };
        Tree { root: Child::new(root), key_len: 0 }
    }
}

impl Child {
    #[inline]
    fn work(&self) -> usize {
        self.len + self.bytes / BYTES_PER_WORK
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.node).addr()
    }

    /// Each with the rank of its first record. A tree that is one leaf counts as a twig.
    fn list_twigs<'a>(&'a self, mut start: usize, twigs: &mut Vec<(usize, &'a Self)>) {
        let children = &self.node.children;
        match children.first().map(|child| child.node.children.first().map(|it| it.node.children.is_empty()))
        {
            None | Some(None) => twigs.push((start, self)),
            Some(Some(are_twigs)) => {
                for child in children {
                    if are_twigs {
                        twigs.push((start, child))
                    } else {
                        child.list_twigs(start, twigs)
                    }
                    start += child.len;
                }
            }
        }
    }

    fn ranks_of(&self, record: &[u8]) -> Box<[u32]> {
        let children = &self.node.children[..];
        let (mut ranks, mut start) = (Vec::new(), 0);
        for leaf in if children.is_empty() { std::slice::from_ref(self) } else { children } {
            let equal = (0..leaf.len).filter(|&index| leaf.node.record(index) == record);
            ranks.extend(equal.map(|index| (start + index) as u32));
            start += leaf.len;
        }
        ranks.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree_of(len: usize, mut record: impl FnMut() -> u16) -> Tree {
        let mut tree = Tree::new(0);
        (0..len).for_each(|_| tree.push(&record().to_le_bytes()));
        tree
    }

    #[test]
    fn its_answer_is_that_of_the_tree_at_its_last_step() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut tree, mut most_steps) = (tree_of(300_000, || random.u16(..9000)), 0);
        for _ in 0..24 {
            let query = Query {
                record: &[7, 0],
                from: if random.bool() { End::Front } else { End::Back },
                depth: if random.bool() { usize::MAX } else { random.usize(..tree.len()) },
                skip: random.usize(..20),
                limit: if random.bool() { usize::MAX } else { random.usize(1..20) },
            };
            let mut search = Search::new(&tree, query.record);
            let found = loop {
                let Some(found) = search.step(&tree, query) else {
                    let rank = random.usize(..tree.len() - 100);
                    tree.remove(rank..rank + 100);
                    tree.insert(random.usize(..tree.len()), &[query.record]);
                    continue;
                };
                break found;
            };
            assert_eq!(found, query.run(tree.range(0..tree.len())));
            most_steps = most_steps.max(search.steps);
            let mut kept = search.into_kept();
            while kept.allocations() > 0 {
                kept.shed(2000);
            }
        }
        assert!(most_steps > 8, "{most_steps}");
    }

    #[test]
    fn it_ends_though_the_whole_tree_changes_between_its_steps() {
        let (mut tree, query) = (tree_of(100_000, || 1), Query::first(b"absent"));
        let mut search = Search::new(&tree, query.record);
        while search.step(&tree, query).is_none() {
            (0..tree.len()).step_by(500).for_each(|rank| tree.record_mut(rank)[0] ^= 1);
        }
        assert!((search.patience..3 * search.patience).contains(&search.steps), "{}", search.steps);
    }
}
