//! The search as a whole: which stretch of history is searched, and for which failures in turn.

use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result};

use super::bisect::Boundary;
use super::change::Reductions;
use super::check::{Effect, check_undo};
use super::context::SearchContext;
use super::culprit::{self, Break, Chain};
use super::finding::{FailureRates, Finding, Purpose, TracedFile};
use super::lab::{Lab, StartOver, named};
use super::options::{FindOptions, Past, Progress};
use super::timeline::{State, Timeline};
use super::{answer, baseline, first_run, pins};
use crate::frameworks::Failure;
use crate::model::{RelPath, StateQuality, TreeId};
use crate::runner::{self, Interrupted, OutOfRuns, Run, Sandboxes, Subject, Target};
use crate::search::{Evidence, Outcome};
use crate::secrets::redact;
use crate::snapshot::SnapshotStore;

/// How many failures are traced to a cause, each by a search of its own.
const MOST_SEARCHES: usize = 6;

/// Cancelling the sandboxes ends the search with what is known so far. New states are not flushed.
pub fn find<'a>(
    snapshots: &'a SnapshotStore,
    sandboxes: Sandboxes<'a>,
    past: &'a Past,
    options: &'a FindOptions,
    watch: &'a mut dyn FnMut(Progress<'_>),
) -> Result<Finding> {
    let started = Instant::now();
    let command = redact(&sandboxes.setup().command.to_string()).into_owned();
    let mut finding = Finding { command, ..Finding::default() };
    let mut lab = Lab::new(sandboxes, options, watch)?;
    let searched = loop {
        match search(snapshots, past, options, &mut lab, &mut finding) {
            // The runs that still count are kept, so this costs only those that are missing.
            Err(error) if error.is::<StartOver>() => {
                finding = Finding { command: finding.command, ..Finding::default() }
            }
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
        if finding.culprit.is_none() {
            finding.suspects = lab.suspects.clone();
        }
    }
    finding.sandbox = lab.sandboxes().sandbox_folder().map(|folder| folder.display().to_string());
    finding.pinned.sort();
    finding.pinned.dedup();
    Ok(Finding { runs: lab.records, seconds: started.elapsed().as_secs_f64(), ..finding })
}

fn search<'a>(
    snapshots: &'a SnapshotStore,
    past: &'a Past,
    options: &'a FindOptions,
    lab: &mut Lab<'a>,
    finding: &mut Finding,
) -> Result<()> {
    let step = past.steps.last().context("there is no step")?;
    let last = step.tree.context("the last step has no state")?;
    let Some(failed) = first_run::see_it_fail(lab, &Subject::step(last, step), options, finding)? else {
        return Ok(());
    };
    let files: Vec<RelPath> = snapshots.files(last)?.into_iter().map(|(path, _)| path).collect();
    let setup = lab.sandboxes().setup();
    let trace = runner::files_in_failure(&failed.output, setup.root(), &setup.cwd, &files);
    let in_command = runner::files_in_command(&setup.command.to_string(), setup.root(), &setup.cwd, &files);
    let traced = trace.keys().cloned().collect();
    finding.trace = trace.into_iter().map(|(path, lines)| TracedFile::new(path, &lines)).collect();

    let context = SearchContext { snapshots, past, options, last, failed, traced, in_command };
    let mut search =
        Search { context: &context, lab, finding, reductions: Reductions::default(), reverted: last };
    let searched = search.run();
    if !searched.as_ref().is_err_and(|error| error.is::<StartOver>()) {
        lab.remember(&context.failed)?;
    }
    answer::describe_undo(&context, finding)?;
    searched
}

struct Search<'s, 'a> {
    context: &'s SearchContext<'a>,
    lab: &'s mut Lab<'a>,
    finding: &'s mut Finding,
    reductions: Reductions,
    /// The last state without the causes found so far.
    reverted: TreeId,
}

impl<'a> Search<'_, 'a> {
    fn run(&mut self) -> Result<()> {
        let SearchContext { past, options, failed, .. } = self.context;
        for &start in &past.starts {
            let whole = Timeline::new(&past.steps[start..]);
            for (line, pins) in pins::pinnings(self.context, self.lab, &whole)? {
                (self.finding.states, self.finding.pinned) = (line.states.len(), pins);
                if self.trace_failures(&line)? {
                    return Ok(());
                }
                self.lab.target = first_run::target(options, failed, &failed.report.failures);
            }
        }
        self.finding.pinned = pins::given_pins(self.context, &Timeline::new(&past.steps))?;
        if !self.search_from_commit()? {
            baseline::answer_without_step(self.context, self.lab, self.finding)?;
        }
        Ok(())
    }

    /// The failures of the last state. Those that the start has too come last, as do those that do
    /// not come every time.
    fn failures_in_order(&mut self, line: &Timeline<'a>) -> Result<Vec<Failure>> {
        let SearchContext { options, failed, last, .. } = self.context;
        let mut failures = failed.report.failures.clone();
        if options.any_failure {
            failures.truncate(1);
        }
        if failures.len() > 1 {
            if !options.deterministic && self.lab.runs(*last).len() == 1 {
                self.lab.observe(Purpose::Search, &[line.subject(line.last())])?;
            }
            // Old failures can be so many that a narrowed run did not sort them all from the new ones.
            let start = self.lab.runs(line.tree(0));
            let is_sorted = |failure: &Failure| start.iter().any(|run| run.covers(failure));
            if self.lab.tally(line.tree(0)).failures > 0 && !failures.iter().all(is_sorted) {
                self.lab.observe_whole(Purpose::Search, line.subject(0))?;
            }
            let shown =
                |tree, failure: &Failure| self.lab.runs(tree).iter().filter(|run| run.shows(failure)).count();
            failures.sort_by_key(|failure| {
                (shown(line.tree(0), failure) > 0, std::cmp::Reverse(shown(*last, failure)))
            });
        }
        Ok(failures)
    }

    /// Traces each failure of the last state to its cause. Says whether any had one.
    fn trace_failures(&mut self, line: &Timeline<'a>) -> Result<bool> {
        let failed: &Rc<Run> = &self.context.failed;
        let mut open = self.failures_in_order(line)?;
        let (mut unexplained, mut searches) = (Vec::new(), 0);
        while !open.is_empty() && searches < MOST_SEARCHES {
            let failure = open.remove(0);
            self.lab.target = first_run::target(self.context.options, failed, std::slice::from_ref(&failure));
            let runs = self.lab.records.len();
            let explanation =
                culprit::explain(self.context, self.lab, &mut self.reductions, line, self.reverted);
            explanation.notes.into_iter().for_each(|note| self.finding.note(note));
            self.finding.pinned.extend(explanation.pinned);
            if let Some(error) = explanation.stopped {
                if self.finding.culprit.is_none() {
                    self.add_causes(&explanation.chain, &[failure])?;
                }
                return Err(error);
            }
            searches += usize::from(self.lab.records.len() > runs);
            let Some((found, check)) = explanation.chain.last() else {
                unexplained.push(failure);
                continue;
            };
            let (bad, good) = (found.line.tree(found.boundary.bad), found.line.tree(found.boundary.good));
            let shown = |tree, failure: &Failure| self.lab.runs(tree).iter().any(|run| run.shows(failure));
            let is_explained = |failure: &mut Failure| match &check.result {
                Effect::Fixes(run) => Target::among(failed, vec![failure.clone()]).is_gone_in(run),
                _ => shown(bad, failure) && !shown(good, failure),
            };
            let explained: Vec<Failure> =
                std::iter::once(failure).chain(open.extract_if(.., is_explained)).collect();
            self.add_causes(&explanation.chain, &explained)?;
            self.finding.unexplained = named(unexplained.iter().chain(&open));
        }
        let any = self.finding.culprit.is_some();
        self.finding.unexplained = if any { named(unexplained.iter().chain(&open)) } else { Vec::new() };
        Ok(any)
    }

    fn add_causes(&mut self, chain: &Chain<'a>, failures: &[Failure]) -> Result<()> {
        if self.finding.culprit.is_none() {
            self.finding.suspects = self.lab.suspects.clone();
        }
        if let Some(tree) = chain.last().filter(|(_, check)| check.fixes()).and_then(|(_, check)| check.tree)
        {
            self.reverted = tree;
        }
        answer::add_causes(self.context, self.finding, chain, failures)
    }

    /// When no rebuilt state passes, the commit that the session began on still may. Then all the
    /// difference from there to today is reduced, and the steps that wrote what is left are named.
    fn search_from_commit(&mut self) -> Result<bool> {
        let (Some(commit), true) = (self.context.past.commit, self.context.options.reduce) else {
            return Ok(false);
        };
        let steps = &self.context.past.steps[self.context.past.starts[0]..];
        let end = State { tree: self.context.last, made_by: steps.len() - 1, testable: true };
        let line = Timeline {
            steps,
            states: vec![
                State { tree: commit, made_by: 0, ..end },
                State { made_by: 1, testable: false, ..end },
                end,
            ],
        };
        let line = line.pinning(self.context.snapshots, &self.finding.pinned)?;
        let (before, bad) = (line.tree(0), self.lab.tally(self.context.last));
        self.lab.observe_new(Purpose::Search, &[Subject::tree(before)])?;
        let evidence = Evidence { good: self.lab.tally(before), bad };
        if steps.len() < 2 || self.lab.decide(Subject::tree(before), evidence, 1)? != Outcome::Pass {
            return Ok(false);
        }
        let change = self.reductions.reduce(self.context, self.lab, [before, self.context.last], evidence)?;
        if line.writers(self.context.snapshots, 1..=steps.len() - 1, &change.hunks)?.is_empty() {
            let files: std::collections::BTreeSet<_> =
                change.hunks.iter().map(|hunk| hunk.path.as_str()).collect();
            self.finding.note(format!(
                "The commit that the session began on passes. The cause is in {}, where no step is known to have \
                 made it; `commit-delta` gives the lines.",
                Vec::from_iter(files).join(", ")
            ));
            return Ok(false);
        }
        let check = check_undo(self.context, self.lab, &change.only_in_part(), self.reverted)?;
        let rates = FailureRates {
            before: change.evidence.good.failure_rate(),
            after: change.evidence.bad.failure_rate(),
        };
        let probability = answer::trust(StateQuality::Unknown);
        let boundary = Boundary { good: 0, bad: line.last(), probability, evidence, rates };
        self.finding.note(
            "No rebuilt state passes, so everything since the commit that the session began on was reduced.",
        );
        let chain: Chain<'a> = vec![(Break { line, boundary, change, earlier_break: None }, check)];
        self.add_causes(&chain, &self.context.failed.report.failures)?;
        Ok(true)
    }
}
