//! Finds the changes that, when undone, make one failing test pass.
//!
//! The timeline is bisected, the difference at the boundary is reduced, and the result is undone on
//! the last state. If that does not fix the test, the search goes on in the states without that change.

use std::ops::RangeInclusive;

use anyhow::{Error, Result};

use super::bisect::{self, Boundary, Until};
use super::change::{Change, Reductions};
use super::check::{Check, Effect, check_undo, new_failures};
use super::context::SearchContext;
use super::finding::{Undo, UndoExtent};
use super::tester::Tester;
use super::timeline::Timeline;
use super::{carried, confirmation};
use crate::diagnose::undo::{Undone, undo};
use crate::frameworks::{Failure, is_test_file};
use crate::model::{RelPath, StateQuality, TreeId};
use crate::runner::Target;
use crate::search::Outcome;

/// How many changes may have to be undone together for one failure.
const MOST_LINKS: usize = 4;
/// How many later rewrites of the guilty lines are tested for having fixed them.
const MOST_REWRITES: usize = 8;
/// How often the last good state must pass before an undo that fails is blamed on something else.
const PASSES_OF_GOOD: u32 = 5;

/// A place where the test broke.
#[derive(Clone, Debug)]
pub(super) struct Break<'a> {
    pub line: Timeline<'a>,
    pub boundary: Boundary,
    pub change: Change,
    /// The `steps()` of an earlier break on the same timeline, which was fixed before this one.
    pub earlier_break: Option<RangeInclusive<usize>>,
    /// The guilty lines are the test's own, and it passed in no state that was tried.
    pub is_own_test: bool,
    /// Set when `line` is the history that the change was made in: where it came into the searched one.
    pub arrival: Option<Box<Break<'a>>>,
}

impl Break<'_> {
    /// The steps after the last good one, up to the first bad one, as indices of the timeline's steps.
    pub fn steps(&self) -> RangeInclusive<usize> {
        self.line.states[self.boundary.good + 1].made_by..=self.line.states[self.boundary.bad].made_by
    }
}

/// Changes that are undone one on top of the other. The last one's check is that of them all.
pub(super) type Chain<'a> = Vec<(Break<'a>, Check)>;

pub(super) struct Explanation<'a> {
    /// Empty when the timeline shows no change in the failure.
    pub chain: Chain<'a>,
    pub notes: Vec<String>,
    /// Files that were held at their last version to find the chain.
    pub pinned: Vec<RelPath>,
    /// What ended the search early. The chain is then the best so far.
    pub stopped: Option<Error>,
}

/// Finds what causes the tester's target. Undoing is tried on `base`: the last state without the
/// causes that were already found for other failures. `untraced` are those that are still to be searched for.
pub(super) fn explain<'a>(
    context: &SearchContext<'a>,
    tester: &mut Tester<'a>,
    reductions: &mut Reductions,
    line: &Timeline<'a>,
    base: TreeId,
    untraced: &[Failure],
) -> Explanation<'a> {
    let mut search = CulpritSearch {
        context,
        tester,
        reductions,
        base,
        lead: None,
        notes: Vec::new(),
        pinned: Vec::new(),
    };
    let (chain, stopped) = match search.run(line, untraced) {
        Ok(chain) => (chain, None),
        Err(error) => (Vec::from_iter(search.lead), Some(error)),
    };
    Explanation { chain, notes: search.notes, pinned: search.pinned, stopped }
}

struct CulpritSearch<'s, 'a> {
    context: &'s SearchContext<'a>,
    tester: &'s mut Tester<'a>,
    reductions: &'s mut Reductions,
    base: TreeId,
    /// The best answer so far.
    lead: Option<(Break<'a>, Check)>,
    notes: Vec<String>,
    pinned: Vec<RelPath>,
}

impl<'a> CulpritSearch<'_, 'a> {
    fn run(&mut self, line: &Timeline<'a>, untraced: &[Failure]) -> Result<Chain<'a>> {
        if !bisect::may_have_passed(self.tester, line)? {
            return Ok(Vec::new());
        }
        let Some(mut first) = self.deepest_break(line)? else { return Ok(Vec::new()) };
        let mut check = check_undo(self.context, self.tester, &first.change, self.base, untraced)?;
        if matches!(check.result, Effect::StillFails) && !self.context.options.deterministic {
            // The good state may have passed by luck.
            self.tester.decide(
                first.line.subject(first.boundary.good),
                first.change.evidence,
                PASSES_OF_GOOD,
            )?;
            let Some(again) = self.deepest_break(line)? else { return Ok(Vec::new()) };
            (check, first) =
                (check_undo(self.context, self.tester, &again.change, self.base, untraced)?, again);
        }
        if let Some(source) = self.search_where_it_was_made(&first, &check)? {
            return Ok(vec![source]);
        } else if check.fixes() {
            return Ok(vec![(first, check)]);
        }

        // That search may turn to a failure that this one hid, and has leads of its own.
        let target = self.tester.target.clone();
        let chain = self.search_on(vec![(first.clone(), check.clone())]);
        (self.tester.target, self.lead) = (target, Some((first.clone(), check.clone())));
        match chain? {
            Some(chain) => Ok(chain),
            None => Ok(vec![self.reduce_to_the_end(first, check)?]),
        }
    }

    /// If the step at `arrival` only carried its changes in, searches the history that they came from.
    fn search_where_it_was_made(
        &mut self,
        arrival: &Break<'a>,
        check: &Check,
    ) -> Result<Option<(Break<'a>, Check)>> {
        let Break { line, boundary, change, .. } = arrival;
        // Lines that were only added or only removed may be one half of a move.
        let is_one_edit = matches!(&change.hunks[..], [hunk] if hunk.removed.len() == hunk.added.len());
        if is_one_edit && check.fixes() && check.extent == UndoExtent::Lines
            || line.states[boundary.bad].commit.is_some()
            || arrival.is_own_test
        {
            return Ok(None);
        }
        for source in carried::source_timelines(self.context, line.step(boundary.bad), change)? {
            let mut has = |at, wanted| {
                self.tester.decide(source.subject(at), change.evidence, 1).map(|outcome| outcome == wanted)
            };
            if source.last() == 0 || !has(source.last(), Outcome::Fail)? || !has(0, Outcome::Pass)? {
                continue;
            }
            tracing::debug!(states = source.states.len(), "searching the history that the change came from");
            let found = self.latest_break(&source, Until::Sure(Vec::new()));
            self.lead = Some((arrival.clone(), check.clone()));
            let Some(found) = found? else { continue };
            let check = self.check_undo(&found.change, self.base)?;
            if check.fixes() {
                return Ok(Some((
                    Break { earlier_break: None, arrival: Some(arrival.clone().into()), ..found },
                    check,
                )));
            }
        }
        Ok(None)
    }

    /// Later work may have built on the guilty lines. Reducing all that came since needs no merge.
    fn reduce_to_the_end(&mut self, first: Break<'a>, check: Check) -> Result<(Break<'a>, Check)> {
        let (line, Boundary { good, bad, .. }) = (&first.line, first.boundary);
        if !self.context.options.reduce
            || matches!(check.result, Effect::FailsOtherwise(_))
            || bad == line.last()
        {
            return Ok((first, check));
        }
        let ends = [first.change.before, line.tree(line.last())];
        let change = self.reductions.reduce(self.context, self.tester, ends, first.change.evidence, true)?;
        let wider = self.check_undo(&change.only_in_part(), self.base)?;
        let is_known = line.suspects(good, bad).1 >= StateQuality::Replayed;
        Ok(if !wider.fixes() {
            (first, check)
        } else if is_known && matches!(check.result, Effect::Conflicts) {
            (first, Check { obstacles: check.obstacles, ..wider })
        } else {
            let boundary = Boundary { bad: line.last(), ..first.boundary };
            (Break { boundary, change, ..first }, wider)
        })
    }

    fn check_undo(&mut self, change: &Change, base: TreeId) -> Result<Check> {
        check_undo(self.context, self.tester, change, base, &[])
    }

    /// Looks for further causes in the states that the chain's last change was undone on.
    fn search_on(&mut self, mut chain: Chain<'a>) -> Result<Option<Chain<'a>>> {
        let target = self.tester.target.clone();
        while chain.len() < MOST_LINKS
            && let Some((found, check)) = chain.last()
        {
            let Some(base) = check.tree else { break };
            let revealed = match &check.result {
                Effect::StillFails => None,
                // A script or `pytest -x` stops at its first failure, which may hide a second.
                Effect::FailsOtherwise(run) => {
                    let new = new_failures(self.context, self.tester, run).into_iter();
                    let mut targets = new
                        .filter(|failure| failure.is_assertion())
                        .map(|failure| Target::among(run, vec![failure.clone()]));
                    let Some(hidden) = targets.find(|target| !target.is_gone_in(&self.context.failed)) else {
                        break;
                    };
                    Some(hidden)
                }
                _ => break,
            };
            let line =
                found.line.undoing(self.context.snapshots, found.change.narrowest(), found.boundary.good)?;
            self.tester.target = revealed.clone().unwrap_or_else(|| self.tester.target.clone());
            let Some(next) = self.latest_break(&line, Until::Sure(Vec::new()))? else { break };
            // A later test of the guilty change is no second bug.
            if revealed.is_some() && self.test_files(&next.change)?.is_some() {
                break;
            }
            let mut check = self.check_undo(&next.change, base)?;
            if let Effect::Fixes(run) = &check.result
                && !target.is_gone_in(run)
            {
                check.result = Effect::StillFails;
                self.tester.target = target.clone();
            }
            if check.fixes() {
                self.tester.target = target;
                let alone = self.check_undo(&next.change.only_in_part(), self.base)?;
                if alone.fixes() {
                    let (first, _) = &chain[0];
                    let earlier_break = Some(first.earlier_break.clone().unwrap_or_else(|| first.steps()));
                    return Ok(Some(vec![(Break { earlier_break, ..next }, alone)]));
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
        let Some(found) = self.latest_break(line, Until::Edge)? else { return Ok(None) };
        let tests = self.test_files(&found.change)?;
        let adds_test = self.adds_failing_test(&found.change);
        let mut with_test = Vec::new();
        if tests.is_some() {
            let changed = self.context.snapshots.diff(found.change.before, found.change.after)?;
            let pins: Vec<_> = changed
                .into_iter()
                .map(|change| change.path)
                .filter(|file| self.context.is_test(file))
                .collect();
            with_test.push((line.pinning(self.context.snapshots, &pins)?, pins));
        }
        if adds_test {
            let hunks = found.change.without.iter().rfind(|(extent, _)| *extent != UndoExtent::Step);
            let test = Undo {
                without: hunks.map_or(found.change.before, |&(_, tree)| tree),
                with: found.change.after,
            };
            with_test.push((line.backdating(self.context.snapshots, test, found.boundary.bad)?, Vec::new()));
        }
        for (line, pins) in with_test {
            if bisect::may_have_passed(self.tester, &line)?
                && let Some(deeper) = self.latest_break(&line, Until::Edge)?
            {
                let step = found.line.step(found.boundary.bad).number;
                self.notes.push(format!(
                    "The test as step {step} left it was added to every earlier snapshot, and passes in \
                     some of them."
                ));
                self.pinned.extend(pins);
                return Ok(Some(deeper));
            }
        }
        let is_own_test = adds_test || tests.is_some_and(|files| files.iter().all(is_test_file));
        Ok(Some(Break { is_own_test, ..found }))
    }

    /// The files of a change, if all are tests.
    fn test_files(&self, change: &Change) -> Result<Option<Vec<RelPath>>> {
        let files: Vec<_> = self
            .context
            .snapshots
            .diff(change.before, change.only)?
            .into_iter()
            .map(|change| change.path)
            .collect();
        Ok(files.iter().all(|file| self.context.is_test(file)).then_some(files))
    }

    /// For tests that live beside the code, as Rust's do.
    fn adds_failing_test(&self, change: &Change) -> bool {
        let tests = self
            .tester
            .target
            .failures()
            .iter()
            .filter_map(|failure| failure.test()?.name.rsplit([':', '.']).next());
        let definitions: Vec<String> = tests.map(|name| format!(" {name}(")).collect();
        let mut added = change.hunks.iter().flat_map(|hunk| &hunk.added);
        added.any(|(_, line)| definitions.iter().any(|definition| line.contains(definition)))
    }

    /// The last step that broke the test, reduced. `until` is where the first bisection stops.
    fn latest_break(&mut self, line: &Timeline<'a>, mut until: Until) -> Result<Option<Break<'a>>> {
        let (mut floor, mut earlier_break) = (0, None::<RangeInclusive<usize>>);
        if self.context.options.deterministic || !self.context.options.reduce {
            until = Until::Sure(Vec::new());
        }
        loop {
            let Some(boundary) = bisect::locate(self.context, self.tester, line, floor, &until)? else {
                return Ok(None);
            };
            let (before, after) = (line.tree(boundary.good), line.tree(boundary.bad));
            let mut found = Break {
                line: line.clone(),
                boundary,
                change: Change::whole(before, after, boundary.evidence),
                earlier_break: earlier_break.clone(),
                is_own_test: false,
                arrival: None,
            };
            let earlier_lead = self.lead.replace((found.clone(), Check::default()));
            if matches!(until, Until::Edge) {
                let Self { context, tester, reductions, base, .. } = self;
                let may_lend = boundary.evidence.is_steady() && boundary.bad == boundary.good + 1;
                let borrowed = if may_lend {
                    confirmation::borrowed_outcomes(context, tester, reductions, line, boundary, *base)?
                } else {
                    Vec::new()
                };
                if borrowed.is_empty() {
                    self.lead = earlier_lead;
                }
                until = Until::Sure(borrowed);
                continue;
            }
            let runs = self.tester.records.len();
            if self.context.options.reduce {
                found.change = self.reductions.reduce(
                    self.context,
                    self.tester,
                    [before, after],
                    boundary.evidence,
                    true,
                )?;
                self.lead = Some((found.clone(), Check::default()));
            }
            // The reduction's runs may have shown the test to be flaky, and the boundary to be luck.
            if self.tester.records.len() > runs && !found.change.evidence.is_steady() {
                continue;
            }
            match self.fixed_later(&found)? {
                Some(at) => (floor, earlier_break) = (at, earlier_break.or(Some(found.steps()))),
                None => return Ok(Some(found)),
            }
        }
    }

    /// A later state that passes, among those in which the guilty lines were changed or put back.
    fn fixed_later(&mut self, found: &Break<'a>) -> Result<Option<usize>> {
        let (line, change) = (&found.line, found.change.narrowest());
        let files = self.context.snapshots.diff(change.without, change.with)?;
        let mut tried = 0;
        for at in (found.boundary.bad + 1..line.last()).rev().filter(|&at| line.states[at].testable) {
            let entries = |at| {
                files
                    .iter()
                    .map(|file| self.context.snapshots.entry(line.tree(at), &file.path))
                    .collect::<Result<Vec<_>>>()
            };
            // Of states that agree in these files, the first has the fewest other reasons to fail.
            if entries(at)? == entries(at - 1)? {
                continue;
            }
            let undone = undo(self.context.snapshots, change.without, change.with, line.tree(at))?;
            if matches!(undone, Undone::Clean(tree) if tree != line.tree(at)) {
                continue;
            }
            if self.tester.decide(
                line.subject(at),
                found.change.evidence,
                self.context.options.least_passes(),
            )? == Outcome::Pass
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
}
