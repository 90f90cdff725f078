//! From a timeline with a failure at its end to the changes whose undoing mends it.

use std::rc::Rc;

use anyhow::Result;

use super::bisect::{self, Boundary};
use super::lab::named;
use super::timeline::Timeline;
use super::{Inquiry, Purpose, Undo, UndoExtent};
use crate::diagnose::{KeptHunk, ReduceOptions, Stage, Tested, Undone, reduce, undo, undo_within_lines};
use crate::model::{RelPath, TreeId};
use crate::probe::{Fault, Run, Target, Verdict, is_test_file};
use crate::search::{Evidence, Outcome};

/// How many changes may have to be undone together for one failure.
const MOST_LINKS: usize = 4;
/// How many later rewrites of the guilty lines are tested for having mended them.
const MOST_REWRITES: usize = 8;
/// How often the last good state must pass before an undo that fails is blamed on something else.
const PASSES_OF_GOOD: u32 = 5;

/// The part of the difference between two states that fails.
#[derive(Clone, Debug)]
pub(super) struct Change {
    pub before: TreeId,
    pub after: TreeId,
    /// `before` with only this change.
    pub only: TreeId,
    /// `after` without it, narrowest first.
    pub without: Vec<(UndoExtent, TreeId)>,
    pub hunks: Vec<KeptHunk>,
    pub evidence: Evidence,
}

impl Change {
    fn whole(before: TreeId, after: TreeId, evidence: Evidence) -> Self {
        Self {
            before,
            after,
            only: after,
            without: vec![(UndoExtent::Step, before)],
            hunks: Vec::new(),
            evidence,
        }
    }

    pub fn narrowest(&self) -> Undo {
        Undo { without: self.without[0].1, with: self.after }
    }
}

/// A place where the test broke.
#[derive(Clone, Debug)]
pub(super) struct Break<'a> {
    pub line: Timeline<'a>,
    pub boundary: Boundary,
    pub change: Change,
    /// An earlier break on the same timeline that was mended before this one.
    pub mended: Option<(usize, usize)>,
}

/// What came of undoing a change on the last state.
#[derive(Clone, Debug, Default)]
pub(super) struct Check {
    pub extent: UndoExtent,
    /// The last state without the change, unless that is a conflict.
    pub tree: Option<TreeId>,
    /// The change that was undone to get it.
    pub undone: Option<Undo>,
    pub result: Effect,
    pub obstacles: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum Effect {
    #[default]
    Untried,
    Conflicts,
    StillFails,
    /// The run has faults that the last state's had not.
    FailsOtherwise(Rc<Run>),
    /// The run may still have other faults of the last state's.
    Fixes(Rc<Run>),
}

impl Check {
    pub fn fixes(&self) -> bool {
        matches!(self.result, Effect::Fixes(_))
    }
}

/// Changes that are undone one on top of the other. The last one's check is that of them all.
pub(super) type Chain<'a> = Vec<(Break<'a>, Check)>;

impl<'a> Inquiry<'a> {
    /// What causes the lab's target. Empty when the timeline shows no change in it.
    pub(super) fn explain(&mut self, line: &Timeline<'a>) -> Result<Chain<'a>> {
        let Some(mut first) = self.deepest_break(line)? else { return Ok(Vec::new()) };
        let mut check = self.check_undo(&first.change, self.mended)?;
        if matches!(check.result, Effect::StillFails) && !self.options.deterministic {
            // The good state may have passed by luck.
            self.lab.decide(
                first.line.subject(first.boundary.good),
                first.change.evidence,
                PASSES_OF_GOOD,
            )?;
            let Some(again) = self.deepest_break(line)? else { return Ok(Vec::new()) };
            (check, first) = (self.check_undo(&again.change, self.mended)?, again);
        }
        self.lead = Some((first.clone(), check.clone()));
        if check.fixes() {
            return Ok(vec![(first, check)]);
        }

        let target = self.lab.target.clone();
        let chain = self.search_on(vec![(first.clone(), check.clone())]);
        self.lab.target = target;
        self.lead = Some((first.clone(), check.clone()));
        if let Some(chain) = chain? {
            return Ok(chain);
        }
        // Later work may have built on the guilty lines. Reducing all that came since needs no merge.
        if self.options.reduce
            && !matches!(check.result, Effect::FailsOtherwise(_))
            && first.boundary.bad < first.line.last()
        {
            let change =
                self.shrink(first.change.before, first.line.tree(first.line.last()), first.change.evidence)?;
            let wider = self.check_narrow_undo(&change)?;
            if wider.fixes() {
                let boundary = Boundary { bad: first.line.last(), ..first.boundary };
                let is_known = first.line.suspects(first.boundary.good, first.boundary.bad).1
                    >= crate::model::StateQuality::Replayed;
                return Ok(vec![match is_known && matches!(check.result, Effect::Conflicts) {
                    true => (first, Check { obstacles: check.obstacles, ..wider }),
                    false => (Break { boundary, change, ..first }, wider),
                }]);
            }
        }
        Ok(vec![(first, check)])
    }

    /// Looks for further causes in the states that the chain's last change was undone on.
    fn search_on(&mut self, mut chain: Chain<'a>) -> Result<Option<Chain<'a>>> {
        let target = self.lab.target.clone();
        while let Some((found, check)) = chain.last().filter(|_| chain.len() < MOST_LINKS) {
            let Some(base) = check.tree else { break };
            let revealed = match &check.result {
                Effect::StillFails => None,
                // A script or `pytest -x` stops at its first failure, which may hide a second.
                Effect::FailsOtherwise(run) if !self.failure.ran_every_test() => {
                    let Some(fault) = self.new_faults(run).find(|fault| fault.is_assertion()) else { break };
                    Some(Target::among(run, vec![fault.clone()]))
                }
                _ => break,
            };
            let line = found.line.undoing(self.ledger, found.change.narrowest(), found.boundary.good)?;
            self.lab.target = revealed.clone().unwrap_or_else(|| self.lab.target.clone());
            let Some(next) = self.latest_break(&line)? else { break };
            // A later test of the guilty change is no second bug.
            if revealed.is_some() && self.test_files(&next.change)?.is_some() {
                break;
            }
            let mut check = self.check_undo(&next.change, base)?;
            if let Effect::Fixes(run) = &check.result
                && target.judge(run) != Verdict::Pass
            {
                check.result = Effect::StillFails;
                self.lab.target = target.clone();
            }
            if check.fixes() {
                self.lab.target = target;
                let alone = self.check_narrow_undo(&next.change)?;
                if alone.fixes() {
                    let (first, _) = &chain[0];
                    let mended = Some(first.mended.unwrap_or_else(|| first.steps()));
                    return Ok(Some(vec![(Break { mended, ..next }, alone)]));
                }
                chain.push((next, check));
                return Ok(Some(chain));
            }
            chain.push((next, check));
        }
        Ok(None)
    }

    /// A step that only added the failing test may have found a bug that an earlier one made.
    fn deepest_break(&mut self, line: &Timeline<'a>) -> Result<Option<Break<'a>>> {
        let Some(found) = self.latest_break(line)? else { return Ok(None) };
        let tests = self.test_files(&found.change)?;
        let adds_test = self.adds_failing_test(&found.change);
        let mut with_test = Vec::new();
        if tests.is_some() {
            let changed = self.ledger.diff(found.change.before, found.change.after)?;
            let pins: Vec<_> =
                changed.into_iter().map(|change| change.path).filter(|file| self.is_test(file)).collect();
            with_test.push((line.pinning(self.ledger, &pins)?, pins));
        }
        if adds_test {
            let hunks = found.change.without.iter().rfind(|(extent, _)| *extent != UndoExtent::Step);
            let test = Undo {
                without: hunks.map_or(found.change.before, |&(_, tree)| tree),
                with: found.change.after,
            };
            with_test.push((line.backdating(self.ledger, test, found.boundary.bad)?, Vec::new()));
        }
        for (line, pins) in with_test {
            if self.may_have_passed(&line)?
                && let Some(deeper) = self.latest_break(&line)?
            {
                let step = found.line.step(found.boundary.bad).number;
                self.note(format!(
                    "The test as step {step} left it was put into every earlier state, and passes in some."
                ));
                self.finding.pinned.extend(pins);
                return Ok(Some(deeper));
            }
        }
        if adds_test || tests.is_some_and(|files| files.iter().all(is_test_file)) {
            self.note("The guilty lines are the test's own, and it passes on no state tried. What it asks for may never have worked.");
        }
        Ok(Some(found))
    }

    fn is_test(&self, file: &RelPath) -> bool {
        is_test_file(file) || self.in_command.contains(file)
    }

    /// The files of a change, if all are tests.
    fn test_files(&self, change: &Change) -> Result<Option<Vec<RelPath>>> {
        let files: Vec<_> =
            self.ledger.diff(change.before, change.only)?.into_iter().map(|change| change.path).collect();
        Ok(files.iter().all(|file| self.is_test(file)).then_some(files))
    }

    /// For tests that live beside the code, as Rust's do.
    fn adds_failing_test(&self, change: &Change) -> bool {
        let tests = self
            .lab
            .target
            .faults()
            .iter()
            .filter_map(|fault| fault.test.as_deref()?.rsplit([':', '.']).next());
        let definitions: Vec<String> = tests.map(|name| format!(" {name}(")).collect();
        let mut added = change.hunks.iter().flat_map(|hunk| &hunk.added);
        added.any(|(_, line)| definitions.iter().any(|definition| line.contains(definition)))
    }

    /// Tries the start of a timeline, and a few more states if that fails like the end.
    pub(super) fn may_have_passed(&mut self, line: &Timeline<'a>) -> Result<bool> {
        if line.states[0].testable {
            self.lab.observe_new(Purpose::Search, &[line.subject(0)])?;
        }
        if self.lab.tally(line.tree(0)).failures == 0 || !line.states[0].testable {
            return Ok(true);
        }
        bisect::sample(&mut self.lab, line)?;
        Ok(bisect::has_passed(&self.lab, line))
    }

    /// The last step that broke the test, reduced.
    fn latest_break(&mut self, line: &Timeline<'a>) -> Result<Option<Break<'a>>> {
        let (mut floor, mut mended) = (0, None);
        loop {
            let Some(boundary) = bisect::locate(&mut self.lab, line, floor, &self.named, self.options)?
            else {
                return Ok(None);
            };
            let (before, after) = (line.tree(boundary.good), line.tree(boundary.bad));
            let mut found = Break {
                line: line.clone(),
                boundary,
                change: Change::whole(before, after, boundary.evidence),
                mended,
            };
            self.lead = Some((found.clone(), Check::default()));
            let runs = self.lab.records.len();
            if self.options.reduce {
                found.change = self.shrink(before, after, boundary.evidence)?;
                self.lead = Some((found.clone(), Check::default()));
            }
            // The reduction's runs may have shown the test to be flaky, and the boundary to be luck.
            if self.lab.records.len() > runs && !found.change.evidence.is_steady() {
                continue;
            }
            match self.mended_later(&found)? {
                Some(at) => (floor, mended) = (at, mended.or(Some(found.steps()))),
                None => return Ok(Some(found)),
            }
        }
    }

    /// A later state that passes, among those in which the guilty lines were changed or put back.
    fn mended_later(&mut self, found: &Break<'a>) -> Result<Option<usize>> {
        let (line, change) = (&found.line, found.change.narrowest());
        let files = self.ledger.diff(change.without, change.with)?;
        let mut tried = 0;
        for at in (found.boundary.bad + 1..line.last()).rev().filter(|&at| line.states[at].testable) {
            let entries = |at| {
                files
                    .iter()
                    .map(|file| self.ledger.entry(line.tree(at), &file.path))
                    .collect::<Result<Vec<_>>>()
            };
            // Of states that agree in these files, the first has the fewest other reasons to fail.
            if entries(at)? == entries(at - 1)? {
                continue;
            }
            let undone = undo(self.ledger, change.without, change.with, line.tree(at))?;
            if matches!(undone, Undone::Clean(tree) if tree != line.tree(at)) {
                continue;
            }
            if self.lab.decide(line.subject(at), found.change.evidence, self.least_passes())? == Outcome::Pass
            {
                return Ok(Some(at));
            }
            tried += 1;
            if tried == MOST_REWRITES {
                break;
            }
        }
        Ok(None)
    }

    /// Even on a test that looked steady, one pass is too little to build on.
    fn least_passes(&self) -> u32 {
        if self.options.deterministic { 1 } else { 2 }
    }

    pub(super) fn shrink(&mut self, before: TreeId, after: TreeId, evidence: Evidence) -> Result<Change> {
        let key = (before, after, self.lab.target.faults().to_vec());
        if let Some(known) = self.changes.get(&key) {
            return Ok(Change {
                evidence: if evidence.is_steady() { known.evidence } else { evidence },
                ..known.clone()
            });
        }
        let deterministic = self.options.deterministic;
        let options = ReduceOptions {
            jobs: self.lab.jobs(),
            evidence,
            named: self.named.clone(),
            deterministic,
            ..ReduceOptions::default()
        };
        let lab = &mut self.lab;
        let reduced = reduce(self.ledger, before, after, &options, |trees, stage| {
            let purpose = if stage == Stage::Repeat { Purpose::Verify } else { Purpose::Reduce };
            let mut seen: rustc_hash::FxHashMap<_, _> =
                trees.iter().map(|&tree| (tree, lab.outcomes(tree).count())).collect();
            lab.observe(purpose, &trees.iter().map(|&tree| (tree, None)).collect::<Vec<_>>())?;
            let tested = |&tree: &TreeId| {
                let nth = seen.entry(tree).or_default();
                *nth += 1;
                let output = lab.runs(tree).last().map(|run| run.output.clone()).unwrap_or_default();
                Tested { outcome: lab.outcomes(tree).nth(*nth - 1).unwrap_or(Outcome::Unresolved), output }
            };
            Ok(trees.iter().map(tested).collect())
        })?;
        let without = [
            (UndoExtent::Lines, reduced.lines.without),
            (UndoExtent::Hunks, reduced.hunks.without),
            (UndoExtent::Step, before),
        ];
        let mut without = Vec::from(without);
        without.dedup_by_key(|(_, tree)| *tree);
        let evidence = reduced.flakiness.unwrap_or(evidence);
        let change =
            Change { before, after, only: reduced.lines.only, without, hunks: reduced.kept, evidence };
        match reduced.stopped {
            Some(error) if error.is::<crate::model::Hinted>() => {
                self.note(format!("The step was not reduced, since {error}."))
            }
            Some(error) => {
                self.lead
                    .iter_mut()
                    .filter(|(lead, _)| lead.change.after == after)
                    .for_each(|(lead, _)| lead.change = change.clone());
                return Err(error);
            }
            None => {}
        }
        self.changes.insert(key, change.clone());
        Ok(change)
    }

    /// The faults of `run` that the last state did not have.
    fn new_faults<'r>(&self, run: &'r Run) -> impl Iterator<Item = &'r Fault> {
        let known = self.lab.runs(self.last);
        run.failure.faults.iter().filter(move |fault| !known.iter().any(|run| run.shows(fault)))
    }

    /// For a change that spans many steps, where undoing all of it would be no answer.
    pub(super) fn check_narrow_undo(&mut self, change: &Change) -> Result<Check> {
        let mut narrow = change.clone();
        narrow.without.retain(|&(extent, _)| extent != UndoExtent::Step || change.without.len() == 1);
        self.check_undo(&narrow, self.mended)
    }

    /// Undoes a change on `base` and runs the test, widening the undo while it conflicts or breaks
    /// something else. If none is clean, the narrowest that could be run is reported.
    fn check_undo(&mut self, change: &Change, base: TreeId) -> Result<Check> {
        let mut narrowest: Option<Check> = None;
        for &(extent, without) in &change.without {
            let tree = match undo_within_lines(self.ledger, without, change.after, base)? {
                Undone::Clean(tree) => tree,
                Undone::Conflicts(conflicts) => {
                    let obstacles = conflicts.iter().map(ToString::to_string).collect();
                    narrowest.get_or_insert(Check {
                        extent,
                        tree: None,
                        undone: None,
                        result: Effect::Conflicts,
                        obstacles,
                    });
                    continue;
                }
            };
            let outcome = self.lab.decide((tree, None), change.evidence, self.least_passes())?;
            let runs = self.lab.runs(tree);
            let clean = runs.iter().find(|run| {
                self.lab.target.judge(run) == Verdict::Pass && self.new_faults(run).next().is_none()
            });
            let undone = Some(Undo { without, with: change.after });
            let check = |result, obstacles| Check { extent, tree: Some(tree), undone, result, obstacles };
            match (outcome, clean, runs.last()) {
                (Outcome::Pass, Some(run), _) => return Ok(check(Effect::Fixes(run.clone()), Vec::new())),
                (Outcome::Fail, ..) => {
                    return Ok(narrowest
                        .filter(|check| check.tree.is_some())
                        .unwrap_or(check(Effect::StillFails, Vec::new())));
                }
                (_, _, Some(run)) if narrowest.as_ref().is_none_or(|check| check.tree.is_none()) => {
                    narrowest = Some(check(Effect::FailsOtherwise(run.clone()), named(self.new_faults(run))));
                }
                _ => {}
            }
        }
        Ok(narrowest.unwrap_or_default())
    }
}

impl Break<'_> {
    /// The last good step and the first bad one, as indices of the timeline's steps.
    pub fn steps(&self) -> (usize, usize) {
        (self.line.states[self.boundary.good + 1].made_by - 1, self.line.states[self.boundary.bad].made_by)
    }
}
