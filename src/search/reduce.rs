//! Shrinks a failing set of changes until no single one can be dropped.
//!
//! Changes are listed with definitions before their users, so that every prefix of the list is
//! likely to build. A weighted binary search finds the shortest prefix that fails; its last change
//! is needed, and all after it go. That repeats until the needed changes fail alone.

use rustc_hash::FxHashMap;

use super::Outcome;

/// One change.
#[derive(Clone, Debug)]
pub struct Item {
    /// How likely it is to be needed; the weights sum to 1. See [`super::favouring`].
    pub weight: f64,
    /// Its file. Culprits tend to share one.
    pub group: usize,
    /// The changes that it probably cannot build without. A wrong guess costs only runs.
    pub needs: Vec<usize>,
}

/// What came of testing one set.
#[derive(Clone, Debug)]
pub struct Trial {
    pub outcome: Outcome,
    /// `(user, definition)`: what a build error showed to be missing from the set.
    pub lacked: Vec<(usize, usize)>,
}

impl From<Outcome> for Trial {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, lacked: Vec::new() }
    }
}

#[derive(Debug)]
pub struct Reduction<E> {
    /// The smallest set seen to fail, in order. It is 1-minimal unless the search was stopped.
    pub kept: Vec<usize>,
    /// For each kept change, what happened without it, if that was tried.
    pub witnesses: Vec<Option<Outcome>>,
    /// Why the test gave up, if it did.
    pub stopped: Option<E>,
}

/// Reduces `items`, which the caller has seen to fail together and to pass when all are left out.
///
/// `test` gets up to `jobs` sorted sets at a time, never one twice, and answers for each in order.
/// Its error ends the search with the best set so far.
pub fn reduce<E>(
    items: Vec<Item>,
    jobs: usize,
    test: impl FnMut(&[Vec<usize>]) -> Result<Vec<Trial>, E>,
) -> Reduction<E> {
    let failing: Vec<usize> = (0..items.len()).collect();
    let seen = [(Vec::new(), Outcome::Pass), (failing.clone(), Outcome::Fail)].into_iter().collect();
    let mut search = Search { items, jobs: jobs.max(1), test, seen, failing, found: Vec::new() };
    let stopped = search.find_needed().and_then(|()| search.drop_spare()).err();
    let witnesses = search.failing.iter().map(|&item| search.seen.get(&search.without(&[item])).copied());
    Reduction { witnesses: witnesses.collect(), kept: search.failing, stopped }
}

struct Search<T> {
    items: Vec<Item>,
    jobs: usize,
    test: T,
    seen: FxHashMap<Vec<usize>, Outcome>,
    /// The smallest set seen to fail. Every trial is a part of it.
    failing: Vec<usize>,
    /// The changes shown to be needed.
    found: Vec<usize>,
}

impl<E, T: FnMut(&[Vec<usize>]) -> Result<Vec<Trial>, E>> Search<T> {
    fn find_needed(&mut self) -> Result<(), E> {
        'listing: loop {
            let settled = self.closure(self.found.iter().copied());
            let mut candidates = self.closure(self.failing.iter().copied());
            let is_settled = self.mask(&settled);
            candidates.retain(|&item| !is_settled[item]);
            let chances = self.chances(&candidates);

            // The shortest failing prefix has between `low` and `high` candidates.
            let (mut low, mut high) = (usize::from(self.found.is_empty()), candidates.len());
            while low < high {
                let cuts = cuts(&chances, low, high, self.jobs);
                let prefix = |&cut: &usize| {
                    let mut set = self.closure(settled.iter().chain(&candidates[..cut]).copied());
                    set.sort_unstable();
                    set
                };
                let sets: Vec<Vec<usize>> = cuts.iter().map(prefix).collect();
                let learned = self.run(&sets)?;
                for (cut, set) in cuts.into_iter().zip(sets) {
                    if self.seen.get(&set) == Some(&Outcome::Fail) {
                        (high, self.failing) = (cut, set);
                        break;
                    }
                    low = cut + 1;
                }
                if learned {
                    continue 'listing;
                }
            }
            match high.checked_sub(1) {
                Some(last) => self.found.push(candidates[last]),
                None => return Ok(()),
            }
        }
    }

    /// Tries each change's removal, users first, until a whole cycle drops nothing.
    fn drop_spare(&mut self) -> Result<(), E> {
        loop {
            let before = self.failing.len();
            let mut waiting = self.closure(self.failing.iter().copied());
            let mut streak = 0;
            while !waiting.is_empty() {
                // Wrong guesses leave spare changes in runs, so each success tries for more at once.
                let next = waiting.rchunks(streak.max(1)).take(if streak > 1 { 1 } else { self.jobs });
                let (sizes, sets): (Vec<_>, Vec<_>) =
                    next.map(|spare| (spare.len(), self.without(spare))).unzip();
                self.run(&sets)?;
                for (size, set) in sizes.into_iter().zip(sets) {
                    let fails = self.seen.get(&set) == Some(&Outcome::Fail);
                    streak = if fails { streak + size } else { 0 };
                    if fails || size == 1 {
                        waiting.truncate(waiting.len() - size);
                    }
                    if fails {
                        self.failing = set;
                        break;
                    }
                }
            }
            if self.failing.len() == before {
                return Ok(());
            }
        }
    }

    /// Tests the sets that are new, and says whether that showed a new dependency.
    fn run(&mut self, sets: &[Vec<usize>]) -> Result<bool, E> {
        let mut new: Vec<Vec<usize>> =
            sets.iter().filter(|set| !self.seen.contains_key(*set)).cloned().collect();
        new.dedup();
        if new.is_empty() {
            return Ok(false);
        }
        let mut learned = false;
        for (trial, set) in (self.test)(&new)?.into_iter().zip(new) {
            for (user, definition) in trial.lacked {
                let holds = |set: &[usize], item| set.binary_search(&item).is_ok();
                if holds(&set, user) && !holds(&set, definition) && holds(&self.failing, definition) {
                    self.items[user].needs.push(definition);
                    learned = true;
                }
            }
            self.seen.insert(set, trial.outcome);
        }
        Ok(learned)
    }

    /// For each length of prefix, the estimated chance that it fails. The more culprits have been
    /// found, and the less has been ruled out, the more are expected among the rest.
    fn chances(&self, candidates: &[usize]) -> Vec<f64> {
        let mut guilty_groups: Vec<usize> = self.found.iter().map(|&item| self.items[item].group).collect();
        guilty_groups.sort_unstable();
        let is_near = |item: &Item| guilty_groups.binary_search(&item.group).is_ok();
        let near = self.items.iter().filter(|item| is_near(item)).count() as f64;
        let open: f64 = candidates.iter().map(|&item| self.items[item].weight).sum();
        let evidence = 3.0 + (1.0 - open).max(0.0);

        let mut chances = vec![1.0; candidates.len() + 1];
        let mut left_out = 0.0;
        for (cut, item) in candidates.iter().map(|&item| &self.items[item]).enumerate().rev() {
            left_out += item.weight + if is_near(item) { near.recip() } else { 0.0 };
            chances[cut] = (evidence / (evidence + left_out)).powf(self.found.len() as f64 + 1.0);
        }
        chances
    }

    /// `roots` and all that they need from the failing set, each after what it needs.
    fn closure(&self, roots: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut open = self.mask(&self.failing);
        let (mut order, mut path) = (Vec::new(), Vec::new());
        for root in roots {
            if std::mem::take(&mut open[root]) {
                path.push((root, self.items[root].needs.iter()));
            }
            while let Some((item, needs)) = path.last_mut() {
                match needs.find(|&&need| std::mem::take(&mut open[need])) {
                    Some(&need) => path.push((need, self.items[need].needs.iter())),
                    None => {
                        order.push(*item);
                        path.pop();
                    }
                }
            }
        }
        order
    }

    fn mask(&self, set: &[usize]) -> Vec<bool> {
        let mut mask = vec![false; self.items.len()];
        for &item in set {
            mask[item] = true;
        }
        mask
    }

    fn without(&self, spare: &[usize]) -> Vec<usize> {
        let is_spare = self.mask(spare);
        self.failing.iter().copied().filter(|&item| !is_spare[item]).collect()
    }
}

/// Up to `jobs` rising lengths in `low..high` that split the remaining chance evenly.
fn cuts(chances: &[f64], low: usize, high: usize, jobs: usize) -> Vec<usize> {
    let floor = low.checked_sub(1).map_or(0.0, |passing| chances[passing]);
    let count = jobs.min(high - low);
    let mut cuts: Vec<usize> = Vec::new();
    for job in 1..=count {
        let aim = floor + (chances[high] - floor) * job as f64 / (count + 1) as f64;
        let free = cuts.last().map_or(low, |last| last + 1)..high - (count - job);
        cuts.extend(free.min_by(|&a, &b| (chances[a] - aim).abs().total_cmp(&(chances[b] - aim).abs())));
    }
    cuts
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::hash::{DefaultHasher, Hash, Hasher};

    use proptest::prelude::*;

    use super::*;

    fn items(count: usize, edges: &[(usize, usize)]) -> Vec<Item> {
        let needs = |item| edges.iter().filter(|edge| edge.0 == item).map(|edge| edge.1).collect();
        (0..count)
            .map(|item| Item { weight: 1.0 / count as f64, group: item / 7, needs: needs(item) })
            .collect()
    }

    /// A set fails with all the culprits, and does not build with a user but not its definition.
    fn trial(set: &[usize], culprits: &[usize], edges: &[(usize, usize)]) -> Trial {
        match edges.iter().find(|(user, definition)| set.contains(user) && !set.contains(definition)) {
            Some(&edge) => Trial { outcome: Outcome::Unresolved, lacked: vec![edge] },
            None if culprits.iter().all(|culprit| set.contains(culprit)) => Outcome::Fail.into(),
            None => Outcome::Pass.into(),
        }
    }

    fn counted(items: Vec<Item>, jobs: usize, test: impl Fn(&[usize]) -> Trial) -> (Reduction<()>, usize) {
        let mut seen = HashSet::new();
        let reduction = reduce(items, jobs, |sets| {
            assert!(sets.len() <= jobs && sets.iter().all(|set| set.is_sorted() && seen.insert(set.clone())));
            Ok(sets.iter().map(|set| test(set)).collect())
        });
        (reduction, seen.len())
    }

    #[test]
    fn three_of_93_changes_are_found_in_under_thirty_runs() {
        let (reduction, runs) = counted(items(93, &[]), 1, |set| trial(set, &[5, 40, 77], &[]));
        assert!(reduction.kept == [5, 40, 77] && runs < 30, "{:?} in {runs}", reduction.kept);
    }

    #[test]
    fn dependencies_that_are_guessed_or_learned_save_runs() {
        let edges: Vec<_> = (0..12).map(|user| (user * 3, 92 - user * 2)).collect();
        let test = |set: &[usize]| trial(set, &[9], &edges);
        let (guessed, learned) = (counted(items(93, &edges), 1, test), counted(items(93, &[]), 1, test));
        let blind = counted(items(93, &[]), 1, |set| test(set).outcome.into());
        assert!([&guessed, &learned, &blind].iter().all(|(reduction, _)| reduction.kept == [9, 86]));
        assert!(guessed.1 < learned.1 && learned.1 < blind.1, "{} {} {}", guessed.1, learned.1, blind.1);
    }

    #[test]
    fn a_long_chain_of_wrong_guesses_is_not_dropped_link_by_link() {
        let chain: Vec<_> = (1..200).map(|user| (user, user - 1)).collect();
        let (reduction, runs) = counted(items(200, &chain), 1, |set| trial(set, &[199], &[]));
        assert!(reduction.kept == [199] && runs < 25, "{:?} in {runs}", reduction.kept);
    }

    #[test]
    fn a_stopped_search_gives_the_best_set_so_far() {
        let mut left = 4;
        let reduction = reduce(items(64, &[]), 1, |sets| {
            left -= 1;
            if left == 0 { Err("stop") } else { Ok(vec![trial(&sets[0], &[3], &[])]) }
        });
        assert!(
            reduction.stopped == Some("stop") && reduction.kept.contains(&3) && reduction.kept.len() < 16
        );
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn exactly_the_culprits_are_kept(culprits in prop::collection::btree_set(0..50usize, 1..7), jobs in 1..6usize) {
            let culprits = Vec::from_iter(culprits);
            prop_assert_eq!(counted(items(50, &[]), jobs, |set| trial(set, &culprits, &[])).0.kept, culprits);
        }

        #[test]
        fn the_result_is_one_minimal_whatever_the_test_and_the_guesses(
            count in 1..24usize,
            edges in prop::collection::vec((0..24usize, 0..24usize), 0..20),
            salt: u64,
            jobs in 1..5usize,
        ) {
            let edges: Vec<_> = edges.into_iter().map(|(user, need)| (user % count, need % count)).collect();
            let test = |set: &[usize]| -> Trial {
                let mut hasher = DefaultHasher::new();
                (salt, set).hash(&mut hasher);
                match hasher.finish() % 3 {
                    _ if set.is_empty() => Outcome::Pass.into(),
                    _ if set.len() == count => Outcome::Fail.into(),
                    0 => Outcome::Fail.into(),
                    1 => Outcome::Pass.into(),
                    _ => Trial { outcome: Outcome::Unresolved, lacked: vec![(set[0], salt as usize % count)] },
                }
            };
            let Reduction { kept, witnesses, .. } = counted(items(count, &edges), jobs, test).0;
            prop_assert_eq!(test(&kept).outcome, Outcome::Fail);
            for (index, witness) in witnesses.into_iter().enumerate() {
                let outcome = test(&[&kept[..index], &kept[index + 1..]].concat()).outcome;
                prop_assert!(outcome != Outcome::Fail && witness == Some(outcome));
            }
        }
    }
}
