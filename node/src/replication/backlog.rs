//! The latest frames, kept for replicas that are behind or that lose their link.

use std::collections::VecDeque;
use std::time::Duration;

use seawall_store::log::Run;
use seawall_wire::time::Mono;
use seawall_wire::topology::Position;

const MAX_BUDGET_BYTES: u64 = 64 << 20;
const MIN_BUDGET_BYTES: u64 = 1 << 20;
/// A frame that no connected replica needs is kept for this long at most.
const MAX_AGE: Duration = Duration::from_secs(60);

/// How much log a node keeps.
pub fn budget_bytes(maxmemory: u64) -> usize {
    let share = if maxmemory == 0 { MAX_BUDGET_BYTES } else { maxmemory / 16 };
    share.clamp(MIN_BUDGET_BYTES, MAX_BUDGET_BYTES) as usize
}

pub fn run_bytes(run: &Run) -> usize {
    run.iter().map(bytes::Bytes::len).sum()
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub position: Position,
    /// When it was cut or received.
    pub at: Mono,
    pub runs: Vec<Run>,
}

impl Frame {
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.runs.iter().map(run_bytes).sum::<usize>()
    }
}

#[derive(Debug)]
pub struct Backlog {
    /// The position just before the first frame; `None` while the node's copy is incomplete.
    base: Option<Position>,
    frames: VecDeque<Frame>,
    bytes: usize,
    budget: usize,
}

impl Backlog {
    pub fn new(budget: usize) -> Self {
        Self { base: Some(Position::default()), frames: VecDeque::new(), bytes: 0, budget }
    }

    pub fn reset(&mut self, base: Option<Position>) {
        *self = Self { base, ..Self::new(self.budget) };
    }

    pub fn end(&self) -> Option<Position> {
        self.frames.back().map(|frame| frame.position).or(self.base)
    }

    /// The frame must follow the end.
    pub fn push(&mut self, frame: Frame) {
        self.bytes += frame.bytes();
        self.frames.push_back(frame);
    }

    pub fn get(&self, offset: u64) -> Option<&Frame> {
        self.frames.get(offset.checked_sub(self.base?.offset + 1)? as usize)
    }

    /// Whether a log that ends at `position` is a prefix of this one, and all that follows is here.
    /// One primary writes each epoch, so equal positions have equal histories.
    pub fn continues(&self, position: Position) -> bool {
        self.base == Some(position)
            || self.get(position.offset).is_some_and(|frame| frame.position == position)
    }

    /// Drops the frames up to `floor`, and old or surplus ones up to `spare`.
    pub fn trim(&mut self, now: Mono, floor: u64, spare: u64) {
        while let Some(first) = self.frames.front().filter(|first| first.position.offset <= spare)
            && (first.position.offset <= floor || self.is_over_budget() || now.since(first.at) > MAX_AGE)
        {
            self.bytes -= first.bytes();
            self.base = Some(first.position);
            self.frames.pop_front();
        }
    }

    pub fn is_over_budget(&self) -> bool {
        self.bytes > self.budget
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(epoch: u64, offset: u64) -> Position {
        Position { epoch, offset }
    }

    fn backlog(budget: usize) -> Backlog {
        let mut backlog = Backlog::new(budget);
        for position in [at(1, 1), at(1, 2), at(3, 3), at(3, 4)] {
            backlog.push(Frame { position, at: Mono(0), runs: vec![vec![vec![0; 1000].into()]] });
        }
        backlog
    }

    #[test]
    fn only_a_prefix_continues() {
        let backlog = backlog(10_000);
        assert!([at(0, 0), at(1, 2), at(3, 4)].iter().all(|&position| backlog.continues(position)));
        assert!(![at(1, 3), at(2, 3), at(3, 5)].iter().any(|&position| backlog.continues(position)));
    }

    #[test]
    fn a_frame_that_a_reader_needs_outlasts_the_budget() {
        let mut backlog = backlog(1500);
        backlog.trim(Mono(0), 0, 2);
        assert!(backlog.is_over_budget() && backlog.continues(at(1, 2)) && !backlog.continues(at(1, 1)));
        backlog.trim(Mono(0), 0, u64::MAX);
        assert!(!backlog.is_over_budget() && backlog.continues(at(3, 3)));
        backlog.trim(Mono(0), 4, u64::MAX);
        assert_eq!((backlog.end(), backlog.get(4).is_some()), (Some(at(3, 4)), false));
    }
}
