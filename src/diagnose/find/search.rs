//! The search as a whole: which stretch of history is searched, and for which failures in turn.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::change::Reductions;
use super::check::{Effect, new_failures};
use super::commits::{self, Reach};
use super::context::SearchContext;
use super::culprit::{self, Chain};
use super::finding::{Classification, Finding, Purpose, TracedFile};
use super::options::{FindOptions, Progress};
use super::past::Past;
use super::tester::{StartOver, Tester, named};
use super::timeline::Timeline;
use super::{answer, baseline, doubts, first_run, pins, today, weakened};
use crate::frameworks::Failure;
use crate::model::{RelPath, TreeId};
use crate::runner::{
    self, Interrupted, Judgement, MOST_SELECTED, OutOfRuns, Run, Sandboxes, Subject, Target,
};
use crate::secrets::redact;
use crate::snapshot::SnapshotStore;

/// How many failures are traced to a cause, each by a search of its own.
const MOST_SEARCHES: usize = 6;

/// Cancelling the sandboxes ends the search with what is known so far. New states are not flushed.
pub fn find<'a>(
    snapshots: &'a SnapshotStore,
    sandboxes: Sandboxes<'a>,
    past: &'a Past<'a>,
    options: &'a FindOptions,
    watch: &'a mut dyn FnMut(Progress<'_>),
) -> Result<Finding> {
    let started = Instant::now();
    let command = redact(&sandboxes.setup().command.to_string()).into_owned();
    let blank = Finding { command, good_step: past.good, bad_step: past.bad, ..Finding::default() };
    let mut finding = blank.clone();
    let mut tester = Tester::new(sandboxes, options, watch)?;
    let searched = loop {
        match search(snapshots, past, options, &mut tester, &mut finding) {
            // The runs that still count are kept, so this costs only those that are missing.
            Err(error) if error.is::<StartOver>() => finding = blank.clone(),
            searched => break searched,
        }
    };
    if let Err(error) = searched {
        if error.is::<Interrupted>() {
            finding.interrupted = true;
            finding.note("The search was interrupted.");
        } else if error.is::<OutOfRuns>() {
            let most = options.max_runs;
            finding
                .note(format!("The search stopped at its limit of {most} runs, which `--max-runs` raises."));
        } else {
            return Err(error);
        }
        finding.stopped = true;
        if finding.culprit.is_none() {
            finding.suspects = tester.suspects.clone();
        }
    }
    tester.sandboxes().setup_notes().into_iter().for_each(|note| finding.note(note));
    finding.sandbox = tester.sandboxes().sandbox_folder().map(|folder| folder.display().to_string());
    finding.pinned.sort();
    finding.pinned.dedup();
    Ok(Finding { runs: tester.records, seconds: started.elapsed().as_secs_f64(), ..finding })
}

fn search<'a>(
    snapshots: &'a SnapshotStore,
    past: &'a Past<'a>,
    options: &'a FindOptions,
    tester: &mut Tester<'a>,
    finding: &mut Finding,
) -> Result<()> {
    let step = past.steps.last().context("there is no step")?;
    let last = step.tree.context("the last step has no snapshot")?;
    let weakened = weakened::note(snapshots, past)?;
    let Some(failed) =
        first_run::see_it_fail(tester, &Subject::step(last, step), options, weakened, finding)?
    else {
        return Ok(());
    };
    let files: Vec<RelPath> = snapshots.files(last)?.into_iter().map(|(path, _)| path).collect();
    let setup = tester.sandboxes().setup();
    let trace = runner::files_in_failure(&failed.output, setup.root(), &setup.cwd, &files);
    let in_command = runner::files_in_command(&setup.command.to_string(), setup.root(), &setup.cwd, &files);
    let traced = trace.keys().cloned().collect();
    finding.trace = trace.into_iter().map(|(path, lines)| TracedFile::new(path, &lines)).collect();

    let context = SearchContext { snapshots, past, options, last, failed, traced, in_command };
    let mut search =
        Search { context: &context, tester, finding, reductions: Reductions::default(), reverted: last };
    let searched = search.run().and_then(|()| today::carry_undo(&context, tester, finding));
    if !searched.as_ref().is_err_and(|error| error.is::<StartOver>()) {
        tester.remember(&context.failed)?;
    }
    today::describe_undo(&context, finding)?;
    searched
}

struct Search<'s, 'a> {
    context: &'s SearchContext<'a>,
    tester: &'s mut Tester<'a>,
    finding: &'s mut Finding,
    reductions: Reductions,
    /// The last state without the causes found so far.
    reverted: TreeId,
}

impl<'a> Search<'_, 'a> {
    fn run(&mut self) -> Result<()> {
        self.repeat_last_state()?;
        if self.search_the_record()? {
            return Ok(());
        }
        let whole = Timeline::new(&self.context.past.steps);
        let failing_commit = self.search_commits(&whole)?;
        if self.finding.culprit.is_none() {
            self.finding.pinned = pins::given_pins(self.context, &whole)?;
            baseline::answer_without_step(self.context, self.tester, failing_commit, self.finding)?;
        }
        Ok(())
    }

    /// A second run shows which of several failures come every time. The trial of a selection is one.
    fn repeat_last_state(&mut self) -> Result<()> {
        let SearchContext { options, failed, last, .. } = self.context;
        if failed.report.failures.len() > 1 && !options.any_failure && !options.deterministic {
            self.tester.prepare(Purpose::Search)?;
            if self.tester.runs(*last).len() == 1 {
                self.tester.observe(Purpose::Search, std::slice::from_ref(&failed.subject))?;
            }
        }
        Ok(())
    }

    /// Goes back from start to start until one does not fail, and searches from there. If all fail, the
    /// test may still have passed in between. Says whether a cause was found.
    fn search_the_record(&mut self) -> Result<bool> {
        let past = self.context.past;
        let mut postponed = Vec::new();
        for &start in &past.starts {
            for (line, pins) in
                pins::pinnings(self.context, self.tester, &Timeline::new(&past.steps[start..]))?
            {
                let failures = &self.context.failed.report.failures;
                if self.tester.tally(line.tree(0)).failures > 0 {
                    self.tester.observe_rest(Purpose::Search, line.subject(0), failures)?;
                }
                if !failures.iter().all(|failure| self.tester.has_shown(line.tree(0), failure)) {
                    if self.search_line(&line, pins)? {
                        return Ok(true);
                    }
                } else if start == past.starts[0] || start == 0 {
                    postponed.push((line, pins));
                }
            }
        }
        for (line, pins) in postponed {
            if self.search_line(&line, pins)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Goes on into the commits before the record. Gives the latest one's state if they all fail too.
    fn search_commits(&mut self, whole: &Timeline<'a>) -> Result<Option<TreeId>> {
        // With such a cause every commit fails too, unless it is too old to have the test.
        if doubts::check_did_not_run(self.context, self.finding).is_some()
            || !doubts::outside_the_snapshots(self.tester, &whole.steps).is_empty()
        {
            return Ok(None);
        }
        let pins = pins::for_commits(self.context, whole)?;
        match commits::reach_back(self.context, self.tester, &pins)? {
            Reach::Nothing => Ok(None),
            Reach::AllFail(latest) => Ok(Some(latest)),
            Reach::From(line) => self.search_line(&line, pins).map(|_| None),
        }
    }

    /// Says whether a cause was found.
    fn search_line(&mut self, line: &Timeline<'a>, pins: Vec<RelPath>) -> Result<bool> {
        let SearchContext { options, failed, .. } = self.context;
        (self.finding.states, self.finding.pinned) = (line.states.len(), pins);
        let is_found = self.trace_failures(line)?;
        if !is_found {
            self.tester.target = first_run::target(options, failed, &failed.report.failures);
        }
        Ok(is_found)
    }

    /// Puts last the failures that the start has too, and those that do not come every time.
    fn sort(&mut self, failures: &mut [Failure], line: &Timeline<'a>) -> Result<()> {
        let (start, last) = (line.tree(0), self.context.last);
        let has_old =
            self.context.failed.report.failures.iter().any(|failure| self.tester.has_shown(start, failure));
        // Old failures can be so many that narrowed runs did not sort them all from the new ones.
        if failures.len() > 1 && has_old && !self.tester.not_run(start, failures).is_empty() {
            self.tester.observe_whole(Purpose::Search, line.subject(0))?;
        }
        failures.sort_by_key(|failure| {
            let times = self.tester.runs(last).iter().filter(|run| run.shows(failure)).count();
            (self.tester.has_shown(start, failure), std::cmp::Reverse(times))
        });
        Ok(())
    }

    /// Traces each failure of the last state to its cause. Says whether any had one.
    fn trace_failures(&mut self, line: &Timeline<'a>) -> Result<bool> {
        let mut unchecked = Vec::new();
        let traced = self.trace_each(line, &mut unchecked).and_then(|()| self.check_together(&unchecked));
        if traced.is_err() && !unchecked.is_empty() {
            let Finding { culprit, other_causes, classification, .. } = self.finding;
            culprit.iter_mut().chain(other_causes).for_each(|cause| cause.undo_fixes = false);
            if *classification == Classification::ConfirmedFirstRegression {
                *classification = Classification::ProbableFirstRegression;
            }
        }
        traced.map(|()| self.finding.culprit.is_some())
    }

    /// Adds to `unchecked` the failures that only narrowed runs have shown to be fixed.
    fn trace_each(&mut self, line: &Timeline<'a>, unchecked: &mut Vec<Failure>) -> Result<()> {
        let SearchContext { options, failed, .. } = self.context;
        let mut open = failed.report.failures.clone();
        if options.any_failure {
            open.truncate(1);
        }
        let (mut unexplained, mut searches) = (Vec::new(), 0);
        while !open.is_empty() && searches < MOST_SEARCHES {
            if searches > 0 && open.len() > 1 {
                self.tester.observe_rest(Purpose::Search, line.subject(0), &open)?;
            }
            self.sort(&mut open, line)?;
            let failure = open.remove(0);
            self.tester.target = first_run::target(options, failed, std::slice::from_ref(&failure));
            let runs = self.tester.records.len();
            let untraced: Vec<Failure> = open
                .iter()
                .filter(|failure| !self.tester.has_shown(line.tree(0), failure))
                .cloned()
                .collect();
            let explanation = culprit::explain(
                self.context,
                self.tester,
                &mut self.reductions,
                line,
                self.reverted,
                &untraced,
            );
            explanation.notes.into_iter().for_each(|note| self.finding.note(note));
            self.finding.pinned.extend(explanation.pinned);
            if let Some(error) = explanation.stopped {
                if self.finding.culprit.is_none() {
                    self.add_causes(&explanation.chain, &[failure])?;
                }
                return Err(error);
            }
            searches += usize::from(self.tester.records.len() > runs);
            // A test that was written before the record began, and has never passed, is no regression.
            let never_passed = |found: &culprit::Break<'_>| found.is_own_test && *found.steps().end() == 0;
            let Some((found, check)) = explanation.chain.last().filter(|(found, _)| !never_passed(found))
            else {
                unexplained.push(failure);
                continue;
            };
            let (bad, good) = (found.line.tree(found.boundary.bad), found.line.tree(found.boundary.good));
            if let Effect::Fixes(run) = &check.result {
                self.observe_undecided(run.subject.tree, &open)?;
            } else {
                self.tester.observe_rest(Purpose::Search, found.line.subject(found.boundary.bad), &open)?;
                self.tester.observe_rest(Purpose::Search, found.line.subject(found.boundary.good), &open)?;
            }
            let tester = &*self.tester;
            let is_explained = |failure: &mut Failure| match &check.result {
                Effect::Fixes(run) if !run.is_narrowed() && is_gone(failed, failure, run) => true,
                Effect::Fixes(run) => {
                    let tree = run.subject.tree;
                    !tester.has_shown(tree, failure)
                        && tester.runs(tree).iter().any(|run| is_gone(failed, failure, run))
                }
                _ => tester.has_shown(bad, failure) && !tester.has_shown(good, failure),
            };
            let explained: Vec<Failure> =
                std::iter::once(failure).chain(open.extract_if(.., is_explained)).collect();
            self.add_causes(&explanation.chain, &explained)?;
            if matches!(&check.result, Effect::Fixes(run) if run.is_narrowed()) {
                unchecked.extend(explained);
            }
            self.finding.unexplained = named(unexplained.iter().chain(&open));
        }
        let any = self.finding.culprit.is_some();
        self.finding.unexplained = if any { named(unexplained.iter().chain(&open)) } else { Vec::new() };
        Ok(())
    }

    /// A run that was cut short, as by a panic, does not say which tests passed. Running those by
    /// themselves costs less than a search for each.
    fn observe_undecided(&mut self, tree: TreeId, failures: &[Failure]) -> Result<()> {
        let runs = self.tester.runs(tree);
        let is_undecided = |failure: &&Failure| {
            let decides = |run: &Rc<Run>| run.shows(failure) || is_gone(&self.context.failed, failure, run);
            runs.iter().any(|run| run.covers(failure)) && !runs.iter().any(decides)
        };
        let undecided = Vec::from_iter(failures.iter().filter(is_undecided));
        for some in undecided.chunks(MOST_SELECTED).take(MOST_SEARCHES) {
            self.tester.observe_tests(Purpose::Verify, Subject::tree(tree), some)?;
        }
        Ok(())
    }

    /// Runs the whole command without all the causes, unless the last one's check did. If the undos
    /// break something or leave a `fixed` failure there, the search starts over and checks each alone.
    fn check_together(&mut self, fixed: &[Failure]) -> Result<()> {
        if fixed.is_empty() {
            return Ok(());
        }
        let failed = &self.context.failed;
        self.tester.target = Target::among(failed, fixed.to_vec());
        self.tester.observe_whole(Purpose::Verify, Subject::tree(self.reverted))?;
        let is_clean = |run: &Rc<Run>| {
            !run.is_narrowed()
                && fixed.iter().all(|failure| is_gone(failed, failure, run))
                && new_failures(self.context, self.tester, run).is_empty()
        };
        if !self.tester.runs(self.reverted).iter().any(is_clean) {
            self.tester.checks_undos_together = false;
            return Err(StartOver.into());
        }
        Ok(())
    }

    fn add_causes(&mut self, chain: &Chain<'a>, failures: &[Failure]) -> Result<()> {
        if self.finding.culprit.is_none() {
            self.finding.suspects = self.tester.suspects.clone();
            let good = chain.first().map_or(&[][..], |(found, _)| self.tester.runs(found.change.before));
            self.finding.last_good_lacks_test =
                good.iter().any(|run| self.tester.judge(run) == Judgement::Absent);
        }
        if let Some(tree) = chain.last().filter(|(_, check)| check.fixes()).and_then(|(_, check)| check.tree)
        {
            self.reverted = tree;
        }
        answer::add_causes(self.context, self.tester, self.finding, chain, failures)
    }
}

/// Whether `run` shows that one of the failures of `failed` is not in its state.
fn is_gone(failed: &Run, failure: &Failure, run: &Run) -> bool {
    Target::among(failed, vec![failure.clone()]).is_gone_in(run)
}
