//! The order of the states being searched: a line of steps, or commits with merges.

use std::collections::BTreeMap;
use std::ops::AddAssign;

/// Positions `0..len`, ancestors first. A change made at one position is present in its descendants.
/// Position 0 is the start, and cannot itself be the change.
#[derive(Clone, Debug)]
pub struct History {
    first_parent: Vec<Option<usize>>,
    /// `(merge, ancestor)` for each ancestor that a merge has and its first parent lacks, by merge.
    /// With these, a sum over ancestors costs no more than a running total along a line.
    merged: Vec<(usize, usize)>,
}

impl History {
    /// `len` states, each made from the one before.
    pub fn line(len: usize) -> Self {
        Self { first_parent: (0..len).map(|position| position.checked_sub(1)).collect(), merged: Vec::new() }
    }

    /// The parents of each position. Only those that come earlier count.
    pub fn graph(parents: &[Vec<usize>]) -> Self {
        let earlier = |position: usize| parents[position].iter().copied().filter(move |&p| p < position);
        let mut merged = Vec::new();
        for merge in 0..parents.len() {
            // Walk down from all parents at once, newest first, marking what the first one reaches.
            let mut frontier: BTreeMap<usize, bool> = earlier(merge).map(|parent| (parent, false)).collect();
            frontier.extend(earlier(merge).next().map(|first| (first, true)));
            while frontier.values().any(|&shared| !shared)
                && let Some((ancestor, shared)) = frontier.pop_last()
            {
                if !shared {
                    merged.push((merge, ancestor));
                }
                for parent in earlier(ancestor) {
                    *frontier.entry(parent).or_default() |= shared;
                }
            }
        }
        Self { first_parent: (0..parents.len()).map(|position| earlier(position).next()).collect(), merged }
    }

    pub(super) fn len(&self) -> usize {
        self.first_parent.len()
    }

    /// For each position, the sum of `values` over itself and its ancestors.
    pub(super) fn sum_ancestors(&self, values: &[f64]) -> Vec<f64> {
        let mut sums = values.to_vec();
        for &(merge, ancestor) in &self.merged {
            sums[merge] += values[ancestor];
        }
        for (position, parent) in self.first_parent.iter().enumerate() {
            if let Some(parent) = *parent {
                sums[position] += sums[parent];
            }
        }
        sums
    }

    /// For each position, the sum of `values` over itself and its descendants.
    pub(super) fn sum_descendants<T: Copy + AddAssign>(&self, mut values: Vec<T>) -> Vec<T> {
        for (position, parent) in self.first_parent.iter().enumerate().rev() {
            if let Some(parent) = *parent {
                let below = values[position];
                values[parent] += below;
            }
        }
        let mut sums = values.clone();
        for &(merge, ancestor) in &self.merged {
            sums[ancestor] += values[merge];
        }
        sums
    }
}

#[cfg(test)]
pub(super) mod tests {
    use proptest::prelude::*;

    use super::*;

    pub fn graphs() -> impl Strategy<Value = Vec<Vec<usize>>> {
        prop::collection::vec(prop::collection::vec(1..6usize, 1..4), 2..30).prop_map(|steps_back| {
            let parents = |(position, steps): (usize, Vec<usize>)| {
                if position == 0 {
                    Vec::new()
                } else {
                    steps.into_iter().map(|back| position.saturating_sub(back)).collect()
                }
            };
            steps_back.into_iter().enumerate().map(parents).collect()
        })
    }

    /// `[x][b]` says whether `b` is `x` or an ancestor of it.
    pub fn ancestry(parents: &[Vec<usize>]) -> Vec<Vec<bool>> {
        let mut holds: Vec<Vec<bool>> = Vec::new();
        for (x, own) in parents.iter().enumerate() {
            holds.push((0..parents.len()).map(|b| b == x || own.iter().any(|&p| holds[p][b])).collect());
        }
        holds
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn sums_count_each_relative_once(parents in graphs()) {
            let (history, holds, all) = (History::graph(&parents), ancestry(&parents), 0..parents.len());
            let bits: Vec<f64> = all.clone().map(|position| f64::from(1u32 << position)).collect();
            let (up, down) = (history.sum_ancestors(&bits), history.sum_descendants(bits.clone()));
            for x in all.clone() {
                prop_assert_eq!(up[x], all.clone().filter(|&b| holds[x][b]).map(|b| bits[b]).sum::<f64>());
                prop_assert_eq!(down[x], all.clone().filter(|&d| holds[d][x]).map(|d| bits[d]).sum::<f64>());
            }
        }
    }
}
