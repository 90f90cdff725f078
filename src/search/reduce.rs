//! Shrinks a failing set of changes until no single one can be dropped.
//!
//! Changes are listed with definitions before their users, so that every prefix of the list is
//! likely to build. A weighted binary search finds the shortest prefix that fails; its last change
//! is needed, and all after it go. That repeats until the needed changes fail alone. Changes that
//! need each other cannot go one at a time, so they are then dropped in groups.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Outcome;

/// Of so many changes that cannot be dropped singly, [`GROUP_TRIALS`] covers every grouping.
pub const FULLY_GROUPED: usize = 5;
pub const GROUP_TRIALS: usize = 1 << FULLY_GROUPED;
/// Among more changes the groupings are too many to try, so only the likeliest are.
pub const LIKELIEST_GROUPS: usize = 12;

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
/// Its error ends the search with the best set so far. The search for groups that can be dropped ends
/// after `group_trials` sets in a row that do not fail.
pub fn reduce<E>(
    items: Vec<Item>,
    jobs: usize,
    group_trials: usize,
    test: impl FnMut(&[Vec<usize>]) -> Result<Vec<Trial>, E>,
) -> Reduction<E> {
    let failing: Vec<usize> = (0..items.len()).collect();
    let seen = [(Vec::new(), Outcome::Pass), (failing.clone(), Outcome::Fail)].into_iter().collect();
    let mut search = Search { items, jobs: jobs.max(1), test, seen, failing, found: Vec::new() };
    let stopped = search.run_all(group_trials).err();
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
    fn run_all(&mut self, group_trials: usize) -> Result<(), E> {
        self.find_needed()?;
        loop {
            self.drop_spare()?;
            if !self.drop_group(group_trials)? {
                return Ok(());
            }
        }
    }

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
                let prefix =
                    |&cut: &usize| self.with_needs(settled.iter().chain(&candidates[..cut]).copied());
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

    /// Says whether some changes that cannot be dropped singly could be dropped together.
    fn drop_group(&mut self, trials: usize) -> Result<bool, E> {
        for sets in self.groupings(trials).chunks(self.jobs) {
            self.run(sets)?;
            let failing = sets.iter().filter(|set| self.seen.get(*set) == Some(&Outcome::Fail));
            if let Some(smallest) = failing.min_by_key(|set| set.len()) {
                self.failing = smallest.clone();
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Up to `count` parts of the failing set that may still fail, likeliest first. Only a pass
    /// without a change shows it to be guilty, so all the others are left out first. Then ever more of
    /// them are added to the guilty ones, or taken from the whole set.
    fn groupings(&self, count: usize) -> Vec<Vec<usize>> {
        let is_guilty = |item: &usize| self.seen.get(&self.without(&[*item])) == Some(&Outcome::Pass);
        let (guilty, mut unproven): (Vec<usize>, Vec<usize>) =
            self.failing.iter().copied().partition(is_guilty);
        let core = self.with_needs(guilty.iter().copied());
        unproven.retain(|item| !core.contains(item));
        let count = if unproven.len() > FULLY_GROUPED { count.min(LIKELIEST_GROUPS) } else { count };
        let is_near = |item: &Item| guilty.iter().any(|&other| self.items[other].group == item.group);
        let rank = |item: usize| f64::from(is_near(&self.items[item])) + self.items[item].weight;
        unproven.sort_by(|&a, &b| rank(b).total_cmp(&rank(a)));
        let needs: FxHashMap<usize, Vec<usize>> =
            unproven.iter().map(|&item| (item, self.with_needs([item].into_iter()))).collect();

        let is_open = |set: &Vec<usize>| {
            set.len() < self.failing.len() && self.seen.get(set).is_none_or(|&seen| seen == Outcome::Fail)
        };
        // The guilty ones also go without their needs, which may be wrong guesses.
        let mut sets = Vec::from_iter([guilty.clone(), core.clone()].into_iter().filter(is_open));
        sets.dedup();
        let mut queue = VecDeque::from([(false, self.failing.clone()), (true, core)]);
        let mut queued = FxHashSet::default();
        while sets.len() < count
            && let Some((is_growing, from)) = queue.pop_front()
        {
            for item in unproven.iter().filter(|item| from.binary_search(item).is_ok() != is_growing) {
                let set = if is_growing {
                    self.with_needs(from.iter().chain([item]).copied())
                } else {
                    let uses_it =
                        |user| needs.get(user).is_some_and(|needs| needs.binary_search(item).is_ok());
                    from.iter().filter(|user| !uses_it(user)).copied().collect()
                };
                if queued.insert((is_growing, set.clone())) {
                    sets.extend((is_open(&set) && !sets.contains(&set)).then(|| set.clone()));
                    queue.push_back((is_growing, set));
                }
            }
        }
        sets.truncate(count);
        sets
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

    /// The same, sorted.
    fn with_needs(&self, roots: impl Iterator<Item = usize>) -> Vec<usize> {
        let mut set = self.closure(roots);
        set.sort_unstable();
        set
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
        let reduction = reduce(items, jobs, GROUP_TRIALS, |sets| {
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

    /// Edges by which each change needs all the others of its group.
    fn coupled<'a>(groups: impl IntoIterator<Item = &'a [usize]>) -> Vec<(usize, usize)> {
        let ring = |group: &'a [usize]| group.iter().copied().zip(group.iter().copied().cycle().skip(1));
        groups.into_iter().flat_map(ring).collect()
    }

    /// The runs that the search for groups adds.
    fn group_runs(items: Vec<Item>, test: impl Fn(&[usize]) -> Trial) -> usize {
        let mut singly = 0;
        reduce::<()>(items.clone(), 1, 0, |sets| {
            singly += 1;
            Ok(vec![test(&sets[0])])
        });
        counted(items, 1, test).1 - singly
    }

    #[test]
    fn groups_cost_nothing_for_plain_culprits_and_little_for_tangled_ones() {
        let cost = |culprits: &[usize], guesses: &[_], edges: &[_]| {
            group_runs(items(40, guesses), |set| trial(set, culprits, edges).outcome.into())
        };
        let definitions = [(30, 3), (30, 9), (30, 17), (30, 21)];
        assert_eq!(
            [cost(&[7], &[], &[]), cost(&[7, 20, 33], &[], &[]), cost(&[30], &[], &[(30, 3)])],
            [0; 3]
        );
        assert_eq!(cost(&[30], &definitions, &definitions), 1);
        assert_eq!(cost(&[5], &[], &coupled([&Vec::from_iter(0..20)[..]])), LIKELIEST_GROUPS);
    }

    #[test]
    fn a_wrong_guess_does_not_tie_an_innocent_pair_to_the_culprit() {
        let edges = coupled([&[0, 2][..]]);
        assert_eq!(counted(items(3, &[(1, 0)]), 1, |set| trial(set, &[1], &edges)).0.kept, [1]);
    }

    #[test]
    fn a_stopped_search_gives_the_best_set_so_far() {
        let mut left = 4;
        let reduction = reduce(items(64, &[]), 1, GROUP_TRIALS, |sets| {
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
        fn innocent_groups_are_dropped_whatever_their_number_and_order(
            order in Just(Vec::from_iter(0..40usize)).prop_shuffle(),
            culprits in 1..4usize,
            sizes in prop::collection::vec(2..6usize, 1..7),
            jobs in 1..4usize,
        ) {
            let mut rest = &order[..];
            let mut culprits = rest.split_off(..culprits).unwrap().to_vec();
            let edges = coupled(sizes.iter().map(|&size| rest.split_off(..size).unwrap()));
            culprits.sort_unstable();
            let test = |set: &[usize]| trial(set, &culprits, &edges).outcome.into();
            prop_assert_eq!(&counted(items(40, &[]), jobs, test).0.kept, &culprits);
        }

        #[test]
        fn a_culprit_keeps_what_it_needs_and_no_innocent_group(
            order in Just(Vec::from_iter(0..12usize)).prop_shuffle(),
            (own, groups) in prop::sample::select(vec![(2, vec![2]), (2, vec![3]), (3, vec![2])]),
            is_mutual: bool,
        ) {
            let mut rest = &order[..];
            let mut own = rest.split_off(..own).unwrap().to_vec();
            let mut edges = coupled(groups.iter().map(|&size| rest.split_off(..size).unwrap()));
            edges.extend(coupled([&own[..]]).into_iter().take(own.len() - usize::from(!is_mutual)));
            let kept = counted(items(12, &[]), 1, |set| trial(set, &own[..1], &edges).outcome.into()).0.kept;
            own.sort_unstable();
            prop_assert_eq!(kept, own);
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
