//! Shrinks the difference between a good state and a bad one to the hunks, then the lines, that
//! make the test fail. Nothing here runs a command: the caller's test is handed states.

mod atoms;
mod needs;
mod pairing;
mod repeat;
mod summary;
#[cfg(test)]
pub(super) mod tests;

use std::collections::BTreeSet;

use anyhow::{Error, Result};

pub use summary::{ChangeKind, Extent, KeptHunk};

use self::atoms::{Atom, Delta};
use self::needs::Needs;
use self::repeat::{Halt, Judge};
use crate::ledger::Ledger;
use crate::model::{RelPath, TreeId, hinted};
use crate::search::{self, Evidence, Item, Outcome, Trial};

/// Where nearly every line of a large hunk is needed, proving so is not worth more states than this.
const MAX_LINE_TRIALS: usize = 200;
/// How often a reduction starts again after its answer did not hold.
const MAX_RESTARTS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct ReduceOptions {
    /// The most states to hand to the test at once; at least 1.
    pub jobs: usize,
    /// The runs so far of good and of bad states. They say whether the test is flaky, and how.
    pub evidence: Evidence,
    /// The files that the failure names, whose changes are tried first.
    pub named: BTreeSet<RelPath>,
    /// Run every state at least this often.
    pub least_runs: u32,
    /// The user vouches that the test is steady, so the answer is not run again.
    pub deterministic: bool,
    /// Stop at whole hunks.
    pub hunks_only: bool,
}

/// Why states are being tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Hunks,
    Lines,
    /// To confirm the answer, or to measure how flaky the test is.
    Repeat,
}

/// One run of the test.
#[derive(Clone, Debug)]
pub struct Tested {
    pub outcome: Outcome,
    /// Read for missing names when the outcome is unresolved.
    pub output: String,
}

/// A part of the difference, as two states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Culprit {
    /// The good state with only this part. `Ledger::patch(before, only)` is its patch.
    pub only: TreeId,
    /// The bad state without this part. `undo(ledger, without, after, later)` takes it back.
    pub without: TreeId,
}

/// The states in it are in the ledger, which is not flushed.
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
    ledger: &Ledger,
    before: TreeId,
    after: TreeId,
    options: &ReduceOptions,
    mut test: impl FnMut(&[TreeId], Stage) -> Result<Vec<Tested>>,
) -> Result<Reduced> {
    let delta = Delta::new(ledger, before, after)?;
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
        self.shrink(Stage::Hunks, usize::MAX)?;
        let lines: Vec<Atom> = self.best.atoms.iter().flat_map(|hunk| self.delta.split(hunk)).collect();
        let mut is_minimal = true;
        if !self.options.hunks_only && lines.len() > self.best.atoms.len() {
            self.best.atoms = lines;
            loop {
                match self.shrink(Stage::Lines, MAX_LINE_TRIALS) {
                    Err(Halt::TooLong) => is_minimal = false,
                    other => other?,
                }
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

    fn shrink(&mut self, stage: Stage, mut trials_left: usize) -> Result<(), Halt> {
        let (delta, atoms) = (self.delta, std::mem::take(&mut self.best.atoms));
        let mut needs = Needs::new(delta, &atoms);
        let named: Vec<bool> =
            atoms.iter().map(|atom| self.options.named.contains(&delta.files[atom.file].new.path)).collect();
        let items = atoms.iter().zip(search::favouring(&named)).zip(std::mem::take(&mut needs.guessed));
        let items = items.map(|((atom, weight), needs)| Item { weight, group: atom.file, needs }).collect();

        let mut passing: Vec<Vec<usize>> = Vec::new();
        let reduction = search::reduce(items, self.options.jobs, |sets| {
            trials_left = trials_left.checked_sub(sets.len()).ok_or(Halt::TooLong)?;
            let trees = sets.iter().map(|set| delta.tree(set.iter().map(|&at| &atoms[at])));
            let verdicts = self.judge.decide(&trees.collect::<Result<Vec<_>>>()?, stage)?;
            let trial = |(set, Tested { outcome, output }): (&Vec<usize>, Tested)| {
                passing.extend((outcome == Outcome::Pass).then(|| set.clone()));
                let lacked =
                    if outcome == Outcome::Unresolved { needs.lacked(set, &output) } else { Vec::new() };
                Trial { outcome, lacked }
            };
            Ok(sets.iter().zip(verdicts).map(trial).collect())
        });
        let kept = reduction.kept;
        self.best.is_odd |= passing.iter().any(|set| kept.iter().all(|at| set.binary_search(at).is_ok()));
        self.best.atoms = kept.iter().map(|&at| atoms[at].clone()).collect();
        self.best.witnesses = if stage == Stage::Hunks { reduction.witnesses } else { Vec::new() };
        reduction.stopped.map_or(Ok(()), Err)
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
