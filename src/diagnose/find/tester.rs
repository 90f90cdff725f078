//! The runs of one search, as `find` uses them: judged against its current target, repeated as its
//! options ask, and recorded for its answer.

use std::rc::Rc;

use anyhow::Result;

use super::finding::{Purpose, RunRecord, Suspect};
use super::options::{FindOptions, Progress, Stability};
use super::priors::Priors;
use crate::frameworks::Failure;
use crate::model::{TestId, TreeId};
use crate::runner::{Judgement, Policy, Revision, Run, RunLog, Sandboxes, Subject, Target};
use crate::search::{Evidence, Outcome, Tally};
use crate::secrets::redact;

const KEPT_START: usize = 2_000;
const KEPT_END: usize = 6_000;
const KEPT_FAILURES: usize = 10;

/// Some runs no longer count: the whole command contradicted them, or they had the wrong dependencies.
#[derive(Debug, thiserror::Error)]
#[error("the search must start over")]
pub(super) struct StartOver;

pub(super) struct Tester<'a> {
    pub target: Target,
    /// One for each run of the log.
    pub records: Vec<RunRecord>,
    pub suspects: Vec<Suspect>,
    /// Where the guilty lines are, for whoever watches their undo being checked.
    pub guilty: Option<String>,
    /// Whether the undos of several causes may share one run of the whole command. Off once that has misled.
    pub checks_undos_together: bool,
    pub priors: Priors<'a>,
    log: RunLog<Sandboxes<'a>>,
    /// The last state, while all that is known of it is that some suspected tests fail there.
    partly_known: Option<Subject>,
    /// Why the runs that are under way were started.
    purpose: Purpose,
    options: &'a FindOptions,
    watch: &'a mut dyn FnMut(Progress<'_>),
}

impl<'a> Tester<'a> {
    pub fn new(
        mut sandboxes: Sandboxes<'a>,
        options: &'a FindOptions,
        watch: &'a mut dyn FnMut(Progress<'_>),
    ) -> Result<Self> {
        let command = sandboxes.setup().command.to_string();
        let priors = Priors { memory: sandboxes.memory()?, agent_runs: &options.agent_runs, command };
        let mut log = RunLog::new(sandboxes, Policy::default(), options.narrow && !options.any_failure);
        log.max_runs = options.max_runs;
        let (target, records, suspects, guilty, partly_known) = Default::default();
        Ok(Self {
            target,
            records,
            suspects,
            guilty,
            checks_undos_together: true,
            priors,
            log,
            partly_known,
            purpose: Purpose::Search,
            options,
            watch,
        })
    }

    /// As the very first run, tries only the tests that are thought to fail. Gives that run if some do.
    pub fn try_suspected_tests(&mut self, last: &Subject) -> Result<Option<Rc<Run>>> {
        let tests = self.priors.failing(last.tree).to_vec();
        if !self.records.is_empty() || tests.is_empty() {
            return Ok(None);
        }
        self.report_progress(last);
        let tried = self.log.try_tests(last.clone(), &tests);
        self.record_new_runs();
        let Some(run) = tried? else { return Ok(None) };
        self.partly_known = Some(last.clone());
        Ok(Some(run))
    }

    /// Keeps what was seen of the failures of `failed` for later searches.
    pub fn remember(&mut self, failed: &Run) -> Result<()> {
        self.priors.memory.save(&self.log, failed)
    }

    pub fn sandboxes(&self) -> &Sandboxes<'a> {
        self.log.executor()
    }

    pub fn jobs(&self) -> usize {
        self.sandboxes().setup().jobs.max(1)
    }

    pub fn judge(&self, run: &Run) -> Judgement {
        self.log.judge(run, &self.target)
    }

    /// Judges the runs so far again, now that the failure to look for is known.
    pub fn restate_verdicts(&mut self) {
        for (record, run) in self.records.iter_mut().zip(self.log.all()) {
            (record.verdict, record.target) = (self.log.judge(run, &self.target).verdict(), None);
        }
    }

    /// One more observation of each subject, which is as many runs as `retries` says.
    pub fn observe(&mut self, purpose: Purpose, subjects: &[Subject]) -> Result<()> {
        if subjects.is_empty() {
            return Ok(());
        }
        self.prepare(purpose)?;
        let retries = self.retries();
        for subject in subjects.iter().flat_map(|subject| std::iter::repeat_n(subject, retries)) {
            if self.log.free_slots() == 0 {
                self.wait()?;
            }
            self.start(subject, &self.target.clone())?;
        }
        self.finish_runs().map(drop)
    }

    /// Observes those of the subjects that never were.
    pub fn observe_new(&mut self, purpose: Purpose, subjects: &[Subject]) -> Result<()> {
        let is_new = |subject: &&Subject| self.outcomes(subject.tree).next().is_none();
        let new: Vec<_> = subjects.iter().filter(is_new).cloned().collect();
        self.observe(purpose, &new)
    }

    /// Starts as many of the subjects as there are idle jobs, and returns as soon as any run ends.
    pub fn observe_some(&mut self, purpose: Purpose, subjects: &[Subject]) -> Result<()> {
        if self.retries() > 1 || self.jobs() == 1 {
            return self.observe(purpose, subjects);
        }
        let is_idle = self.log.under_way().is_empty();
        if is_idle {
            self.prepare(purpose)?;
        }
        // With nothing under way, starting one more is what reports the limit on runs.
        for subject in subjects.iter().take(self.log.free_slots().max(usize::from(is_idle))) {
            self.start(subject, &self.target.clone())?;
        }
        self.wait().map(drop)
    }

    /// Runs the tests of those `failures` that no run of the state has included, or the first few of them.
    pub fn observe_rest(&mut self, purpose: Purpose, subject: Subject, failures: &[Failure]) -> Result<()> {
        self.finish_runs()?;
        let rest = self.not_run(subject.tree, failures);
        self.observe_tests(purpose, subject, &rest)
    }

    /// Runs the tests of `failures`, or the first few of them. No run may be under way.
    pub fn observe_tests(&mut self, purpose: Purpose, subject: Subject, failures: &[&Failure]) -> Result<()> {
        let tests: Vec<TestId> = failures.iter().filter_map(|failure| failure.test()).cloned().collect();
        if tests.is_empty() {
            return Ok(());
        }
        self.purpose = purpose;
        self.report_progress(&subject);
        let ran = self.log.run_tests(subject, &tests);
        self.record_new_runs();
        ran.map(drop)
    }

    /// Those of `failures` that no run of a state has included.
    pub fn not_run<'f>(&self, tree: TreeId, failures: &'f [Failure]) -> Vec<&'f Failure> {
        failures.iter().filter(|failure| !self.runs(tree).iter().any(|run| run.covers(failure))).collect()
    }

    /// Whether any run of a state showed `failure`.
    pub fn has_shown(&self, tree: TreeId, failure: &Failure) -> bool {
        self.runs(tree).iter().any(|run| run.shows(failure))
    }

    /// Runs the whole command on a state, unless that has been done. Fails with [`StartOver`] if it
    /// contradicts the narrowed runs, which then no longer count.
    pub fn observe_whole(&mut self, purpose: Purpose, subject: Subject) -> Result<()> {
        self.finish_runs()?;
        if self.runs(subject.tree).iter().all(|run| run.is_narrowed()) {
            self.purpose = purpose;
            self.start(&subject, &Target::any())?;
            self.finish_runs()?;
        }
        if self.log.narrowing_misled(subject.tree, &self.target) {
            tracing::debug!(
                "the failing test behaves differently alone, so only whole runs count from now on"
            );
            self.log.stop_narrowing();
            self.partly_known = None;
            return Err(StartOver.into());
        }
        // A failure that was not suspected may be old, or come from an undo. The last state tells which.
        let Some(last) = self.partly_known.clone() else { return Ok(()) };
        if self.has_unsuspected_failures(subject.tree, last.tree) {
            self.partly_known = None;
            self.observe_whole(Purpose::Search, last.clone())?;
            anyhow::ensure!(!self.has_unsuspected_failures(last.tree, last.tree), StartOver);
        }
        Ok(())
    }

    /// Whether the whole command showed a failure on `tree` that the first run of `last` did not.
    fn has_unsuspected_failures(&self, tree: TreeId, last: TreeId) -> bool {
        let mut failures =
            self.runs(tree).iter().filter(|run| !run.is_narrowed()).flat_map(|run| &run.report.failures);
        self.runs(last).first().is_some_and(|first| failures.any(|failure| !first.shows(failure)))
    }

    pub fn is_testing(&self, tree: TreeId) -> bool {
        self.log.under_way().contains(&tree)
    }

    /// Waits for the runs that are under way. Says whether there were any.
    pub fn finish_runs(&mut self) -> Result<bool> {
        let mut was_any = false;
        while self.wait()? {
            was_any = true;
        }
        Ok(was_any)
    }

    /// Finds the tests to run for the current target, if it is a new one.
    pub fn prepare(&mut self, purpose: Purpose) -> Result<()> {
        self.finish_runs()?;
        self.purpose = Purpose::Search;
        let narrowed = self.log.narrow(&self.target);
        self.record_new_runs();
        self.purpose = purpose;
        narrowed
    }

    fn start(&mut self, subject: &Subject, target: &Target) -> Result<()> {
        self.report_progress(subject);
        self.log.start(subject.clone(), target)
    }

    fn report_progress(&mut self, next: &Subject) {
        (self.watch)(Progress {
            purpose: self.purpose,
            testing: step_number(next).as_slice(),
            runs: &self.records,
            suspects: &self.suspects,
            guilty: self.guilty.as_deref(),
        });
    }

    fn wait(&mut self) -> Result<bool> {
        let ended = self.log.wait(&self.target)?;
        self.record_new_runs();
        let Some(run) = ended else { return Ok(false) };
        let tree = run.subject.tree;
        // The failure may come from today's dependencies, which this state never had. It does not if
        // the same step passed with them before its files were altered.
        let step_passed = |other: &Rc<Run>| {
            other.subject.tree != tree
                && other.subject.revision.is_some()
                && other.subject.revision == run.subject.revision
                && self.judge(other).outcome() == Outcome::Pass
        };
        if self.judge(&run) == Judgement::Failed
            && !self.log.all().iter().any(step_passed)
            && self.sandboxes().could_install_for(tree)?
        {
            while self.log.wait(&self.target)?.is_some() {}
            self.record_new_runs();
            anyhow::ensure!(!self.log.install_if_needed(tree)?, StartOver);
        }
        Ok(true)
    }

    fn record_new_runs(&mut self) {
        for run in &self.log.all()[self.records.len()..] {
            let (session, is_altered) = match &run.subject.revision {
                Some(Revision::Step { session, tree, .. }) => {
                    (Some(session.clone()), *tree != Some(run.subject.tree))
                }
                _ => (None, false),
            };
            let is_included = self.target.failures().iter().any(|failure| run.covers(failure));
            let target = if is_included { &self.target } else { &Target::any() };
            self.records.push(RunRecord {
                purpose: self.purpose,
                step: step_number(&run.subject),
                session,
                is_altered,
                narrowed: run.is_narrowed(),
                target: if let [only] = target.failures() { named([only]).pop() } else { None },
                verdict: self.log.judge(run, target).verdict(),
                exit_code: run.exit_code(),
                started_at: run.started_at,
                seconds: run.duration.as_secs_f64(),
                failures: named(run.report.failures.iter().take(KEPT_FAILURES)),
                output: excerpt(&run.output),
            });
        }
    }

    /// Whether a state holds the failure, after as many runs as the test's failure rates require. A
    /// pass takes `least_passes` at least.
    pub fn decide(&mut self, subject: Subject, evidence: Evidence, least_passes: u32) -> Result<Outcome> {
        loop {
            let tally = self.tally(subject.tree);
            match evidence.judge(tally) {
                Some(Outcome::Pass) if tally.passes < least_passes => {}
                Some(outcome) => return Ok(outcome),
                None => {}
            }
            self.observe(Purpose::Verify, std::slice::from_ref(&subject))?;
        }
    }

    fn retries(&self) -> usize {
        self.options.retries.max(1)
    }

    /// The runs of a state, whichever tests they ran.
    pub fn runs(&self, tree: TreeId) -> &[Rc<Run>] {
        self.log.runs(tree)
    }

    /// The earliest step that a state was tested as.
    pub fn step_of(&self, tree: TreeId) -> Option<u32> {
        self.runs(tree).iter().filter_map(|run| step_number(&run.subject)).min()
    }

    /// The observations of a state, as they bear on the target.
    pub fn outcomes(&self, tree: TreeId) -> impl Iterator<Item = Outcome> + use<> {
        let runs: Vec<Outcome> =
            self.log.runs_for(tree, &self.target).map(|run| self.judge(run).outcome()).collect();
        let combined = |attempts: &[Outcome]| {
            let Tally { passes, failures, .. } = attempts.iter().copied().collect();
            if passes + failures == 0 {
                Outcome::Unresolved
            } else if failures >= passes
                || failures > 0 && self.options.stability == Stability::RequireAllPass
            {
                Outcome::Fail
            } else {
                Outcome::Pass
            }
        };
        Vec::from_iter(runs.chunks_exact(self.retries()).map(combined)).into_iter()
    }

    pub fn tally(&self, tree: TreeId) -> Tally {
        self.outcomes(tree).collect()
    }
}

fn step_number(subject: &Subject) -> Option<u32> {
    if let Some(Revision::Step { number, .. }) = subject.revision { Some(number) } else { None }
}

pub(super) fn named<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> Vec<String> {
    failures.into_iter().map(|failure| redact(&failure.to_string()).into_owned()).collect()
}

/// Redacted before it is cut, since half a secret is not recognised.
pub(super) fn excerpt(output: &str) -> String {
    let output = redact(output);
    if output.len() <= KEPT_START + KEPT_END {
        return output.into_owned();
    }
    let (start, end) =
        (output.floor_char_boundary(KEPT_START), output.ceil_char_boundary(output.len() - KEPT_END));
    format!("{}\n[{} bytes left out]\n{}", &output[..start], end - start, &output[end..])
}
