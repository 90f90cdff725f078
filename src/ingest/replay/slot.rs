//! The places in a run of calls where a change can go.

use std::ops::Range;

/// The start, a call, or the gap before a call. Ordered by time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(usize);

impl Slot {
    pub const START: Self = Self(0);

    pub fn before_call(index: usize) -> Self {
        Self(2 * index + 1)
    }

    pub fn of_call(index: usize) -> Self {
        Self(2 * index + 2)
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// How many slots come before it.
    pub fn index(self) -> usize {
        self.0
    }

    pub fn is_call(self) -> bool {
        self != Self::START && self.0.is_multiple_of(2)
    }

    /// The call that the slot is, or comes just before; `None` for the start.
    pub fn call(self) -> Option<usize> {
        Some(self.0.checked_sub(1)? / 2)
    }
}

/// The slots from `first` to `last`, in one of which a change was made.
#[derive(Clone, Copy, Debug)]
pub(super) struct Window {
    pub first: Slot,
    pub last: Slot,
}

impl Window {
    pub fn holds(self, slot: Slot) -> bool {
        (self.first..=self.last).contains(&slot)
    }

    pub fn calls(self) -> Range<usize> {
        self.first.0.saturating_sub(1) / 2..self.last.0 / 2
    }

    /// The calls that the window's gaps come just before.
    pub fn gaps(self) -> Range<usize> {
        self.first.0 / 2..self.last.0.div_ceil(2)
    }
}

/// The part of sorted `indexes` that lies in `range`.
pub(super) fn within(indexes: &[usize], range: Range<usize>) -> &[usize] {
    let from = &indexes[indexes.partition_point(|index| *index < range.start)..];
    &from[..from.partition_point(|index| *index < range.end)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_lists_exactly_the_calls_and_gaps_that_it_holds() {
        for (first, last) in (0..9).flat_map(|first| (first..9).map(move |last| (first, last))) {
            let window = Window { first: Slot(first), last: Slot(last) };
            for index in 0..6 {
                assert_eq!(window.calls().contains(&index), window.holds(Slot::of_call(index)), "{window:?}");
                assert_eq!(
                    window.gaps().contains(&index),
                    window.holds(Slot::before_call(index)),
                    "{window:?}"
                );
            }
        }
    }
}
