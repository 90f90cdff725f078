//! Runs the test for a search, and keeps every run by the state that it tested.
//!
//! Runs are judged on demand, so those made for one failure also serve the search for the next. A
//! narrowed run counts only for the failures that its selection was seen to reproduce.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::executor::{Executor, Job};
use super::narrowing::{MOST_SELECTED, Narrowing};
use super::run::{Run, Subject};
use super::verdict::{Judgement, Policy, Target};
use crate::frameworks::{Failure, Granularity, Selection, can_select};
use crate::model::{TestId, TreeId};
use crate::search::{Outcome, Tally};

#[derive(Debug, thiserror::Error)]
#[error("the limit on runs was reached")]
pub struct OutOfRuns;

pub struct RunLog<E> {
    pub(super) executor: E,
    pub policy: Policy,
    /// Starting a run beyond this many fails with [`OutOfRuns`].
    pub max_runs: usize,
    /// `None` when only the whole command is run.
    narrowing: Option<Narrowing>,
    /// In the order in which they ended.
    all: Vec<Rc<Run>>,
    /// Leaves out the narrowed runs that proved not to stand for the whole command.
    pub(super) by_tree: FxHashMap<TreeId, Vec<Rc<Run>>>,
    under_way: Vec<TreeId>,
}

impl<E: Executor> RunLog<E> {
    pub fn new(executor: E, policy: Policy, may_narrow: bool) -> Self {
        let (all, by_tree, under_way) = Default::default();
        let narrowing = may_narrow.then(Narrowing::default);
        Self { executor, policy, max_runs: usize::MAX, narrowing, all, by_tree, under_way }
    }

    pub fn executor(&self) -> &E {
        &self.executor
    }

    pub fn all(&self) -> &[Rc<Run>] {
        &self.all
    }

    /// The runs of one state, whichever tests they ran.
    pub fn runs(&self, tree: TreeId) -> &[Rc<Run>] {
        self.by_tree.get(&tree).map_or(&[], Vec::as_slice)
    }

    pub fn judge(&self, run: &Run, target: &Target) -> Judgement {
        target.judge(run, self.policy)
    }

    /// The runs of one state that have something to say about `target`.
    pub fn runs_for<'a>(&'a self, tree: TreeId, target: &'a Target) -> impl Iterator<Item = &'a Rc<Run>> {
        let bears =
            |run: &&Rc<Run>| self.narrowing.as_ref().is_none_or(|narrowing| narrowing.bears_on(run, target));
        self.runs(tree).iter().filter(bears)
    }

    pub fn tally(&self, tree: TreeId, target: &Target) -> Tally {
        self.runs_for(tree, target).map(|run| self.judge(run, target).outcome()).collect()
    }

    /// The states being tested now.
    pub fn under_way(&self) -> &[TreeId] {
        &self.under_way
    }

    /// How many more runs can start now.
    pub fn free_slots(&self) -> usize {
        let left = self.max_runs.saturating_sub(self.all.len() + self.under_way.len());
        left.min(self.executor.slots() - self.under_way.len())
    }

    /// Starts as few tests as are known to show `target`. For [`Target::any`], that is the whole command.
    pub fn start(&mut self, subject: Subject, target: &Target) -> Result<()> {
        let selection = self.narrowing.as_ref().and_then(|narrowing| narrowing.selection(target)).cloned();
        self.start_job(Job { subject, selection })
    }

    fn start_job(&mut self, job: Job) -> Result<()> {
        anyhow::ensure!(self.free_slots() > 0, OutOfRuns);
        let tree = job.subject.tree;
        self.executor.start(job)?;
        self.under_way.push(tree);
        Ok(())
    }

    /// The next run to end, or `None` if none is under way.
    pub fn wait(&mut self, target: &Target) -> Result<Option<Rc<Run>>> {
        if self.under_way.is_empty() {
            return Ok(None);
        }
        let run = Rc::new(self.executor.wait()?);
        let tree = run.subject.tree;
        if let Some(at) = self.under_way.iter().position(|&other| other == tree) {
            self.under_way.remove(at);
        }
        let (judgement, rule) = target.judge_by_rule(&run, self.policy);
        tracing::debug!(%tree, ending = ?run.ending, narrowed = run.is_narrowed(), ?judgement, rule, "ran the test");
        self.all.push(run.clone());
        self.by_tree.entry(tree).or_default().push(run.clone());
        Ok(Some(run))
    }

    /// A run of each subject, in their order. The next starts as soon as any ends. No other run may be under way.
    pub fn run_all(&mut self, subjects: &[Subject], target: &Target) -> Result<Vec<Rc<Run>>> {
        let known = self.all.len();
        for subject in subjects {
            if self.free_slots() == 0 {
                self.wait(target)?;
            }
            self.start(subject.clone(), target)?;
        }
        while self.wait(target)?.is_some() {}
        let mut ended = self.all[known..].to_vec();
        let take =
            |subject: &Subject| Some(ended.remove(ended.iter().position(|run| run.subject == *subject)?));
        Ok(subjects.iter().filter_map(take).collect())
    }

    /// Whether [`Self::start`] would run only some tests for `target`.
    pub fn is_narrowed(&self, target: &Target) -> bool {
        self.narrowing.as_ref().is_some_and(|narrowing| narrowing.selection(target).is_some())
    }

    /// Looks for a few tests that reproduce `target` on the state where it was seen, unless that has
    /// been done. No run may be under way.
    pub fn narrow(&mut self, target: &Target) -> Result<()> {
        let Some(model) = target.model() else { return Ok(()) };
        while let Some(selection) =
            self.narrowing.as_mut().and_then(|narrowing| narrowing.next_to_try(target))
        {
            let run = self.run_selection(model.subject.clone(), selection, target)?;
            self.learn(&run, &model.report.failures);
        }
        Ok(())
    }

    /// Runs only `tests`, which are thought to fail, before anything else is known. Gives the run if
    /// some of them do fail, and nothing else does. No run may be under way.
    pub fn try_tests(&mut self, subject: Subject, tests: &[TestId]) -> Result<Option<Rc<Run>>> {
        let Some(run) = self.run_tests(subject, tests)? else { return Ok(None) };
        let failures = &run.report.failures;
        let is_only_tests = failures.iter().all(|failure| failure.test().is_some() && run.covers(failure));
        Ok(self.learn(&run, if is_only_tests { failures } else { &[] }).then_some(run))
    }

    /// Runs the first few of `tests`, if any can be selected. They are not known to fail alone, so the
    /// run counts for no target. No run may be under way.
    pub fn run_tests(&mut self, subject: Subject, tests: &[TestId]) -> Result<Option<Rc<Run>>> {
        let selectable = tests.iter().filter(|test| can_select(test, Granularity::Tests));
        let tests: Vec<TestId> = selectable.take(MOST_SELECTED).cloned().collect();
        if self.narrowing.is_none() || tests.is_empty() {
            return Ok(None);
        }
        self.run_selection(subject, Selection { granularity: Granularity::Tests, tests }, &Target::any())
            .map(Some)
    }

    /// Says whether the trial of a selection reproduced any of the `expected` failures. If not, it is
    /// forgotten. That goes for one which ran every test too, since it may have skipped linters or packages.
    fn learn(&mut self, run: &Rc<Run>, expected: &[Failure]) -> bool {
        if !run.is_narrowed() {
            tracing::debug!("not narrowing, since the selection did not reach the test framework");
            self.stop_narrowing();
        } else if self.narrowing.as_mut().is_some_and(|narrowing| narrowing.learn(run, expected)) {
            return true;
        } else {
            tracing::debug!("the selected tests do not reproduce the failure");
        }
        self.by_tree.entry(run.subject.tree).or_default().retain(|other| !Rc::ptr_eq(other, run));
        false
    }

    fn run_selection(&mut self, subject: Subject, selection: Selection, target: &Target) -> Result<Rc<Run>> {
        self.start_job(Job { subject, selection: Some(Arc::new(selection)) })?;
        Ok(self.wait(target)?.expect("a run was started"))
    }

    /// Whether the whole command had an outcome on `tree` that its narrowed runs never had. The test
    /// then depends on other tests, and nothing that the narrowed runs said can be trusted.
    pub fn narrowing_misled(&self, tree: TreeId, target: &Target) -> bool {
        target.each().any(|target| {
            let outcomes = |is_narrowed: bool| -> Vec<Outcome> {
                let runs = self.runs_for(tree, &target).filter(|run| run.is_narrowed() == is_narrowed);
                runs.map(|run| self.judge(run, &target).outcome()).collect()
            };
            let narrowed = outcomes(true);
            let differs = |outcome: &Outcome| *outcome != Outcome::Unresolved && !narrowed.contains(outcome);
            !narrowed.is_empty() && outcomes(false).iter().any(differs)
        })
    }

    /// From now on only whole runs are made, and only those count.
    pub fn stop_narrowing(&mut self) {
        self.narrowing = None;
        self.by_tree.values_mut().for_each(|runs| runs.retain(|run| !run.is_narrowed()));
    }
}
