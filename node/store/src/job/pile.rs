//! What a job gathers. It lies in short runs, so that it grows and is sorted in steps.

use std::cmp::Ordering;
use std::vec::IntoIter;

use super::Pace;

const RUN_LEN: usize = 1024;
/// For each item, of sorting its run and of taking it from among all the runs.
const SORT_WORK: usize = 150;
const MERGE_WORK: usize = 300;

pub struct Pile<T> {
    full: Vec<Vec<T>>,
    last: Vec<T>,
    run_len: usize,
}

impl<T> Pile<T> {
    pub fn new(pace: &Pace<'_>) -> Self {
        Self {
            full: Vec::new(),
            last: Vec::new(),
            run_len: if pace.has_steps { RUN_LEN } else { usize::MAX },
        }
    }

    #[inline]
    pub fn push(&mut self, item: T) {
        if self.last.len() == self.run_len {
            self.full.push(std::mem::replace(&mut self.last, Vec::with_capacity(self.run_len)));
        }
        self.last.push(item);
    }

    pub fn len(&self) -> usize {
        self.full.len() * self.run_len + self.last.len()
    }

    /// In the order that they came.
    pub fn into_items(self) -> impl DoubleEndedIterator<Item = T> {
        self.full.into_iter().flatten().chain(self.last)
    }

    /// The `wanted` least items, in order. Items that compare equal come in any order.
    pub async fn sorted<F: Fn(&T, &T) -> Ordering>(
        self,
        wanted: usize,
        compare: F,
        pace: &Pace<'_>,
    ) -> impl Iterator<Item = T> {
        let mut merge = Merge { heap: Vec::with_capacity(self.full.len() + 1), compare };
        for mut run in self.full.into_iter().chain([self.last]) {
            pace.spend(run.len() * SORT_WORK).await;
            if wanted < run.len() {
                run.select_nth_unstable_by(wanted, &merge.compare);
                run.truncate(wanted);
            }
            run.sort_unstable_by(&merge.compare);
            merge.heap.extend((!run.is_empty()).then(|| run.into_iter()));
        }
        for at in (0..merge.heap.len() / 2).rev() {
            merge.sink(at);
            pace.spend(MERGE_WORK).await;
        }
        let work = if merge.heap.len() > 1 { MERGE_WORK } else { 0 };
        merge.inspect(move |_| pace.charge(work)).take(wanted)
    }
}

struct Merge<T, F> {
    /// Sorted runs that are not empty, as a binary heap by their first items.
    heap: Vec<IntoIter<T>>,
    compare: F,
}

impl<T, F: Fn(&T, &T) -> Ordering> Merge<T, F> {
    #[inline]
    fn sink(&mut self, mut at: usize) {
        let Self { heap, compare } = self;
        loop {
            let is_less = |one: usize, other: usize| {
                compare(&heap[one].as_slice()[0], &heap[other].as_slice()[0]).is_lt()
            };
            let left = 2 * at + 1;
            let least = left + usize::from(left + 1 < heap.len() && is_less(left + 1, left));
            if least >= heap.len() || !is_less(least, at) {
                return;
            }
            heap.swap(at, least);
            at = least;
        }
    }
}

impl<T, F: Fn(&T, &T) -> Ordering> Iterator for Merge<T, F> {
    type Item = T;

    #[inline]
    fn next(&mut self) -> Option<T> {
        let least = self.heap.first_mut()?.next();
        if self.heap[0].len() == 0 {
            self.heap.swap_remove(0);
        }
        self.sink(0);
        least
    }
}
