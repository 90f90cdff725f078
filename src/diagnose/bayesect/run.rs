//! `git bayesect run`: tests commits in sandboxes, and saves each result as it comes.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::{Bisection, Observation};
use crate::diagnose::standalone::{Scratch, Testing};
use crate::frameworks::Failure;
use crate::model::{Entry, RelPath, TestId, hinted};
use crate::runner::{Ending, Policy, Run, RunLog, Sandboxes, Subject, Target};
use crate::search::{Outcome, keep_farthest};

#[derive(Clone, Debug)]
pub struct RunRequest {
    pub testing: Testing,
    pub timeout: Duration,
    pub max_runs: Option<usize>,
    /// Run only the tests of the first failure. It is a choice, since flakiness often depends on the other tests.
    pub narrow: bool,
}

/// How often the failing tests are run alone before it is accepted that they pass so.
const TRIES_ALONE: usize = 20;

impl Bisection {
    /// Runs the test until the search concludes or the runs are spent, telling `watch` of each.
    pub fn run(
        &mut self,
        request: &RunRequest,
        watch: &mut dyn FnMut(&str, Observation, &Run),
    ) -> Result<()> {
        // The user's files then supply what no commit has, and a kill leaves them where they belong.
        if let Err(error) = super::go_back(&self.checkout, Some(&self.range)) {
            self.warnings.push(format!("{error:#}"));
        }
        let scratch = Scratch::new(&self.checkout, "git-bayesect")?;
        let (local, left_out) = self.local_changes(&scratch)?;
        if !left_out.is_empty() {
            let names = Vec::from_iter(left_out.iter().map(RelPath::as_str)).join(", ");
            self.warnings.push(format!(
                "uncommitted changes to files that these commits change were left out: {names}"
            ));
        }
        let mut setup = self.checkout.setup(&request.testing)?;
        setup.timeout = Some(request.timeout);
        let sandboxes = Sandboxes::new(&scratch.snapshots, scratch.present.tree, setup)?;
        let mut log =
            RunLog::new(sandboxes, Policy { timeout_is_failure: true, ..Policy::default() }, request.narrow);
        let commits = self.range.commits.clone();
        let subject = |at: usize| -> Result<Subject> {
            let commit: ObjectId = commits[at].parse()?;
            Ok(Subject::commit(scratch.snapshots.edit_tree(scratch.tree_of(commit)?, &local)?, commit))
        };

        // If the old commit fails with today's dependencies, they may be what fails it.
        let old = subject(0)?;
        if log.executor().could_install_for(old.tree)? {
            let runs = log.run_all(std::slice::from_ref(&old), &Target::any())?;
            if log.judge(&runs[0], &Target::any()).outcome() != Outcome::Pass {
                log.install_if_needed(old.tree)?;
            }
        }
        let runs_before = log.all().len();

        let (mut search, newest) = (self.search(), self.range.last());
        let (mut left, mut is_newest_known) = (request.max_runs.unwrap_or(usize::MAX), false);
        let (mut target, mut is_to_narrow) = (Target::any(), request.narrow);
        let mut under_way: Vec<(usize, Subject)> = Vec::new();
        // Runs that have ended, but cannot be judged until the new commit has been tested.
        let mut ended: Vec<(usize, Rc<Run>)> = Vec::new();
        loop {
            let mut next = Vec::new();
            if !ended.is_empty() {
                next.extend(under_way.iter().all(|(at, _)| *at != newest).then_some(newest));
            } else if left > 0 && (search.conclusion().is_none() || log.all().len() == runs_before) {
                next = search.next(request.testing.jobs);
                let busy: Vec<usize> = under_way.iter().map(|(at, _)| *at).collect();
                keep_farthest(&mut next, &busy, left);
            }
            for at in next.into_iter().take(log.free_slots()) {
                let subject = subject(at)?;
                log.start(subject.clone(), &target)?;
                under_way.push((at, subject));
                left = left.saturating_sub(1);
            }
            let Some(run) = log.wait(&target)? else {
                self.warnings.extend(log.executor().setup_notes());
                return Ok(());
            };
            let started = under_way.iter().position(|(_, subject)| *subject == run.subject);
            let (at, _) = under_way.remove(started.context("a run ended that was not started")?);
            if at == newest && !is_newest_known {
                ensure_it_runs(&run, request)?;
                // Where the new commit fails outright, a hang is some other fault.
                log.policy.timeout_is_failure = !matches!(run.ending, Ending::Exited(1..));
                is_newest_known = true;
            }
            ended.push((at, run.clone()));
            if !is_newest_known && ended.iter().any(|(_, run)| is_odd(run.ending)) {
                continue;
            }
            for (at, run) in ended.drain(..) {
                let outcome = log.judge(&run, &target).outcome();
                search.record(at, outcome);
                self.state.results.push((commits[at].clone(), outcome.into()));
                self.save()?;
                watch(&commits[at], outcome.into(), &run);
            }
            if is_to_narrow && log.judge(&run, &target).outcome() == Outcome::Fail {
                // Whole runs that are still under way are left out, so that every later result is of one kind.
                while log.wait(&target)?.is_some() {}
                under_way.clear();
                is_to_narrow = false;
                match failure_alone(&mut log, &run)? {
                    Some(alone) => target = alone,
                    None => self.warnings.push(
                        "the failure did not show with only its own tests, so the whole command was run"
                            .into(),
                    ),
                }
            }
        }
    }

    /// The uncommitted changes that join every commit, such as a new test script, and those that
    /// cannot: one that fitted only some commits would look like the change being searched for.
    fn local_changes(&self, scratch: &Scratch) -> Result<(Edits, Vec<RelPath>)> {
        let changes =
            scratch.snapshots.diff(scratch.tree_of(self.checkout.commit("HEAD")?)?, scratch.present.tree)?;
        if changes.is_empty() {
            return Ok(Default::default());
        }
        let varying: FxHashSet<String> =
            self.range.filenames(self.root())?.into_iter().flat_map(|(_, names)| names).collect();
        let edits = changes.into_iter().map(|change| (change.path, change.after));
        let (left_out, local): (Edits, Edits) = edits.partition(|(path, _)| {
            // A commit that moves a submodule names only its folder.
            std::iter::successors(Some(path.clone()), RelPath::parent)
                .any(|path| varying.contains(path.as_str()))
        });
        Ok((local, left_out.into_iter().map(|(path, _)| path).collect()))
    }
}

type Edits = Vec<(RelPath, Option<Entry>)>;

/// What these endings mean depends on how the new commit ends.
fn is_odd(ending: Ending) -> bool {
    matches!(ending, Ending::Exited(126 | 127) | Ending::TimedOut)
}

/// The tests that failed in `run`, if they also fail alone.
fn failure_alone(log: &mut RunLog<Sandboxes<'_>>, run: &Run) -> Result<Option<Target>> {
    let tests: Vec<TestId> = run.report.failures.iter().filter_map(Failure::test).cloned().collect();
    for _ in 0..TRIES_ALONE {
        if let Some(alone) = log.try_tests(run.subject.clone(), &tests)? {
            return Ok(Some(Target::like(&alone)));
        }
    }
    Ok(None)
}

fn ensure_it_runs(at_newest: &Run, request: &RunRequest) -> Result<()> {
    let Ending::Exited(code @ (126 | 127)) = at_newest.ending else { return Ok(()) };
    let said = at_newest.output.lines().last().unwrap_or_default();
    Err(hinted(
        format!("cannot run `{}` on the new commit (exit {code}): {said}", request.testing.command),
        "check the command; if that is the failure you are looking for, add `|| exit 1` in a shell",
    ))
}
