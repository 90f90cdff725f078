//! Shrinks the difference between a good state and a bad one to the hunks, then the lines, that
//! make the test fail. Nothing here runs a command: the caller's test is handed states.

mod atoms;
mod file;
mod needs;
mod options;
mod pairing;
mod repeat;
mod summary;
#[cfg(test)]
pub(super) mod tests;

use anyhow::{Error, Result};

pub use options::{ReduceOptions, Stage, Tested};
pub use summary::{ChangeKind, Extent, KeptHunk, Location};

use self::atoms::{Atom, Delta};
use self::needs::Needs;
use self::repeat::{Halt, Judge};
use crate::model::{TreeId, hinted};
use crate::search::{self, Evidence, Item, Outcome, Trial};
use crate::snapshot::SnapshotStore;

/// Where nearly every line of a large hunk is needed, proving so is not worth more states than this.
const MAX_LINE_TRIALS: usize = 200;
/// Files are only a short cut to hunks.
const MAX_FILE_TRIALS: usize = 30;
/// The confusion at which the search by hunks turns to files.
const PATIENCE: usize = 9;
const UNLIMITED: Budget = Budget { trials: usize::MAX, confusion: usize::MAX };
/// How often a reduction starts again after its answer did not hold.
const MAX_RESTARTS: usize = 4;

/// A part of the difference, as two states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// The good state with only this part. `SnapshotStore::patch(before, only)` is its patch.
    pub only: TreeId,
    /// The bad state without this part. `undo(snapshot store, without, after, later)` takes it back.
    pub without: TreeId,
}

/// The states in it are in the snapshot store, which is not flushed.
#[derive(Debug)]
pub struct Reduced {
    /// The smallest change seen to fail.
    pub lines: Culprit,
    /// The same, widened to whole hunks.
    pub hunks: Culprit,
    pub kept: Vec<KeptHunk>,
    pub input: Extent,
    pub output: Extent,
    /// No single hunk or line can be dropped.
    pub is_minimal: bool,
    /// The runs of the two ends, if the test turned out flaky.
    pub flakiness: Option<Evidence>,
    /// The test's error, or why a flaky test could not be reduced. The rest is the best so far.
    pub stopped: Option<Error>,
}

/// Reduces the change from `before`, which the caller has seen pass, to `after`, seen to fail.
///
/// `test` runs each state it is given once, and answers in order. The same state may come twice.
pub fn reduce(
    snapshots: &SnapshotStore,
    before: TreeId,
    after: TreeId,
    options: &ReduceOptions,
    mut test: impl FnMut(&[TreeId], Stage) -> Result<Vec<Tested>>,
) -> Result<Reduced> {
    let delta = Delta::new(snapshots, before, after)?;
    let judge = Judge::new(&mut test, [before, after], options);
    let mut search = Reducer { delta: &delta, options, judge, best: Best::default() };
    let mut restarts = 0;
    let stopped = loop {
        search.best = Best { atoms: delta.hunks.clone(), ..Best::default() };
        match search.attempt() {
            Ok(()) | Err(Halt::TooLong) => break None,
            Err(Halt::Stopped(error)) => break Some(error),
            Err(Halt::Flaky) if restarts < MAX_RESTARTS => restarts += 1,
            Err(Halt::Flaky) => {
                search.best = Best { atoms: delta.hunks.clone(), ..Best::default() };
                let hint = "check that a run leaves nothing behind that changes the next";
                break Some(hinted("the test is too erratic: no smaller change kept failing", hint));
            }
        }
    };

    let Best { atoms, witnesses, is_minimal, .. } = search.best;
    let groups: Vec<&[Atom]> = atoms.chunk_by(Atom::same_hunk).collect();
    let is_kept = |hunk: &&Atom| {
        groups.binary_search_by_key(&(hunk.file, hunk.hunk), |g| (g[0].file, g[0].hunk)).is_ok()
    };
    let (whole, spare): (Vec<&Atom>, Vec<&Atom>) = delta.hunks.iter().partition(is_kept);
    let is_among = |atom: &Atom| {
        atoms.binary_search_by_key(&atom.place(), Atom::place).is_ok_and(|at| atoms[at] == *atom)
    };
    let mut rest: Vec<Atom> =
        whole.iter().filter(|hunk| !is_among(hunk)).flat_map(|hunk| delta.split(hunk)).collect();
    rest.retain(|line| !is_among(line));
    rest.extend(spare.iter().copied().cloned());
    rest.sort_by_key(Atom::place);

    let witnesses = witnesses.into_iter().chain(std::iter::repeat(None));
    Ok(Reduced {
        lines: Culprit { only: delta.tree(&atoms)?, without: delta.tree(&rest)? },
        hunks: Culprit { only: delta.tree(whole)?, without: delta.tree(spare)? },
        kept: groups
            .iter()
            .zip(witnesses)
            .map(|(group, witness)| KeptHunk::new(&delta, group, witness))
            .collect(),
        input: Extent::of(&delta.hunks),
        output: Extent::of(&atoms),
        is_minimal,
        flakiness: search.judge.flakiness(),
        stopped,
    })
}

/// Every hunk of the change from `before` to `after`.
pub(super) fn all_hunks(snapshots: &SnapshotStore, before: TreeId, after: TreeId) -> Result<Vec<KeptHunk>> {
    let delta = Delta::new(snapshots, before, after)?;
    Ok(delta.hunks.chunks(1).map(|hunk| KeptHunk::new(&delta, hunk, None)).collect())
}

struct Budget {
    trials: usize,
    /// An unresolved trial costs 1 if its error shows what it lacked, and 3 if not.
    confusion: usize,
}

#[derive(Default)]
struct Best {
    /// The smallest set seen to fail.
    atoms: Vec<Atom>,
    /// For each of its hunks, what happened without it.
    witnesses: Vec<Option<Outcome>>,
    is_minimal: bool,
    /// A larger set passed, which a steady test seldom does.
    is_odd: bool,
}

struct Reducer<'a, 'b> {
    delta: &'a Delta<'a>,
    options: &'a ReduceOptions,
    judge: Judge<'a, 'b>,
    best: Best,
}

impl Reducer<'_, '_> {
    fn attempt(&mut self) -> Result<(), Halt> {
        self.judge.calibrate()?;
        // Going straight to hunks takes the fewest runs, but in a tangled change few sets of them
        // build. Whole files usually do.
        if !self.shrink(Stage::Hunks, Budget { confusion: PATIENCE, ..UNLIMITED })? {
            self.shrink(Stage::Files, Budget { trials: MAX_FILE_TRIALS, ..UNLIMITED })?;
            self.shrink(Stage::Hunks, UNLIMITED)?;
        }
        let lines: Vec<Atom> = self.best.atoms.iter().flat_map(|hunk| self.delta.split(hunk)).collect();
        let mut is_minimal = true;
        if !self.options.hunks_only && lines.len() > self.best.atoms.len() {
            self.best.atoms = lines;
            loop {
                is_minimal = self.shrink(Stage::Lines, Budget { trials: MAX_LINE_TRIALS, ..UNLIMITED })?;
                if !self.drop_spare_hunk()? {
                    break;
                }
            }
        }
        if !self.options.deterministic {
            // A pass by luck leaves spare changes in the answer, so a large one is checked harder.
            let doubt =
                Extent::of(&self.best.atoms).hunks.clamp(2, 4) as u32 - 2 + 3 * u32::from(self.best.is_odd);
            self.judge.confirm(self.delta.tree(&self.best.atoms)?, doubt)?;
        }
        self.best.is_minimal = is_minimal;
        Ok(())
    }

    /// Reduces the best set by files, hunks or lines, and says whether it finished within `budget`.
    fn shrink(&mut self, stage: Stage, mut budget: Budget) -> Result<bool, Halt> {
        let (delta, atoms) = (self.delta, std::mem::take(&mut self.best.atoms));
        let all = Vec::from_iter(0..atoms.len());
        let units: Vec<&[usize]> =
            all.chunk_by(|&a, &b| stage == Stage::Files && atoms[a].file == atoms[b].file).collect();
        let unit_of = |atom: usize| units.partition_point(|unit| unit[0] <= atom) - 1;
        let atoms_of = |set: &[usize]| Vec::from_iter(set.iter().flat_map(|&unit| units[unit]).copied());

        let needs = Needs::new(delta, &atoms);
        let file_of = |unit: &[usize]| atoms[unit[0]].file;
        let is_named = |unit: &&[usize]| self.options.named.contains(&delta.files[file_of(unit)].new.path);
        let item = |(unit, weight): (&&[usize], f64)| {
            // Between whole files, a few wrong guesses would tie everything together.
            let needs = if stage == Stage::Files { Vec::new() } else { needs.guessed[unit[0]].clone() };
            Item { weight, group: file_of(unit), needs }
        };
        let items =
            units.iter().zip(search::favouring(&Vec::from_iter(units.iter().map(is_named)))).map(item);

        let mut passing: Vec<Vec<usize>> = Vec::new();
        let group_trials = match stage {
            Stage::Files => 1,
            // Lines that cannot go singly are common, and mostly needed.
            Stage::Lines => search::LIKELIEST_GROUPS,
            Stage::Hunks | Stage::Repeat => search::GROUP_TRIALS,
        };
        let reduction = search::reduce(items.collect(), self.options.jobs, group_trials, |sets| {
            if budget.trials == 0 || budget.confusion == 0 {
                return Err(Halt::TooLong);
            }
            budget.trials = budget.trials.saturating_sub(sets.len());
            let trees = sets.iter().map(|set| delta.tree(atoms_of(set).into_iter().map(|at| &atoms[at])));
            let verdicts = self.judge.decide(&trees.collect::<Result<Vec<_>>>()?, stage)?;
            let trial = |(set, Tested { outcome, output }): (&Vec<usize>, Tested)| {
                passing.extend((outcome == Outcome::Pass).then(|| set.clone()));
                if outcome != Outcome::Unresolved {
                    return outcome.into();
                }
                let lacked = needs.lacked(&atoms_of(set), &output);
                budget.confusion = budget.confusion.saturating_sub(if lacked.is_empty() { 3 } else { 1 });
                Trial { outcome, lacked: lacked.into_iter().map(|(a, b)| (unit_of(a), unit_of(b))).collect() }
            };
            Ok(sets.iter().zip(verdicts).map(trial).collect())
        });
        let kept = reduction.kept;
        self.best.is_odd |= passing.iter().any(|set| kept.iter().all(|at| set.binary_search(at).is_ok()));
        self.best.atoms = atoms_of(&kept).into_iter().map(|at| atoms[at].clone()).collect();
        self.best.witnesses = if stage == Stage::Hunks { reduction.witnesses } else { Vec::new() };
        match reduction.stopped {
            None => Ok(true),
            Some(Halt::TooLong) => Ok(false),
            Some(halt) => Err(halt),
        }
    }

    /// With fewer lines in the others, a hunk may no longer be needed. Says whether one was not.
    fn drop_spare_hunk(&mut self) -> Result<bool, Halt> {
        let atoms = self.best.atoms.clone();
        let without =
            |hunk: &Atom| Vec::from_iter(atoms.iter().filter(|atom| !atom.same_hunk(hunk)).cloned());
        let sets: Vec<Vec<Atom>> = atoms.chunk_by(Atom::same_hunk).map(|hunk| without(&hunk[0])).collect();
        let trees = sets.iter().map(|set| self.delta.tree(set)).collect::<Result<Vec<_>>>()?;
        let outcomes: Vec<Outcome> =
            self.judge.decide(&trees, Stage::Lines)?.iter().map(|run| run.outcome).collect();
        let smaller = sets.into_iter().zip(&outcomes).find(|(_, outcome)| **outcome == Outcome::Fail);
        let Some((smaller, _)) = smaller else {
            self.best.witnesses = outcomes.into_iter().map(Some).collect();
            return Ok(false);
        };
        self.best.atoms = smaller;
        Ok(true)
    }
}
