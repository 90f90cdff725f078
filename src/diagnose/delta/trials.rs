//! Runs the command on candidates, tells the failure being reduced from others, and keeps the log.

use std::rc::Rc;

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::report::Trial;
use super::request::Request;
use super::resume_state::Progress;
use crate::diagnose::{Stage, Tested};
use crate::frameworks::Failure;
use crate::model::{RelPath, TreeId, hinted};
use crate::runner::{Ending, Policy, Run, RunLog, Sandboxes, Subject, Target};
use crate::search::{Evidence, Outcome, Tally};
use crate::secrets::redact;

/// How often the working tree may pass, and the base fail, before that is believed.
const TRIES: [usize; 2] = [8, 4];
const WORKING_TREE: &str = "working-tree";

/// The context of an error about one of the two ends, with what the command printed there.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    message: String,
    pub output: String,
}

pub(super) struct Trials<'a> {
    runs: RunLog<Sandboxes<'a>>,
    request: &'a Request,
    watch: &'a mut dyn FnMut(&Trial),
    after: TreeId,
    /// The bases that were tried.
    starts: Vec<TreeId>,
    /// The run of the working tree whose failure is being reduced, and that failure.
    failure: Option<Rc<Run>>,
    target: Target,
    resumed: FxHashMap<TreeId, bool>,
    progress: Progress,
    log: Vec<Trial>,
}

impl<'a> Trials<'a> {
    pub fn new(
        sandboxes: Sandboxes<'a>,
        request: &'a Request,
        after: TreeId,
        watch: &'a mut dyn FnMut(&Trial),
    ) -> Self {
        // Until the working tree has failed, whatever fails it is the failure.
        let policy = Policy { cannot_run_is_failure: true, timeout_is_failure: true };
        let runs = RunLog::new(sandboxes, policy, request.narrow);
        let (starts, failure, target, resumed, progress, log) = Default::default();
        Self { runs, request, watch, after, starts, failure, target, resumed, progress, log }
    }

    pub fn failure(&self) -> &str {
        self.failure.as_ref().map_or("", |run| &run.output)
    }

    pub fn resume(&mut self, progress: Progress) {
        self.resumed = progress.into_iter().collect();
    }

    pub fn progress(&self) -> Progress {
        self.progress.iter().copied().chain(self.resumed.clone()).collect()
    }

    pub fn setup_notes(&self) -> Vec<String> {
        self.runs.executor().setup_notes()
    }

    pub fn into_log(self) -> Vec<Trial> {
        self.log
    }

    fn judge(&self, run: &Run) -> Outcome {
        self.runs.judge(run, &self.target).outcome()
    }

    /// Makes the failure of `run` the one to reduce.
    fn aim_at(&mut self, run: Rc<Run>) {
        self.target = if self.request.any_failure { Target::any() } else { Target::like(&run) };
        self.runs.policy.timeout_is_failure = run.ending == Ending::TimedOut;
        self.failure = Some(run);
    }

    fn aim_at_working_tree(&mut self) {
        let failed = self.runs.runs(self.after).iter().find(|run| self.judge(run) == Outcome::Fail);
        if let Some(run) = failed.cloned() {
            self.aim_at(run);
        }
    }

    /// Leaves out of the target the failures that `base` has too, unless that is all of them. Says which.
    fn set_aside_old_failures(&mut self, base: TreeId) -> Option<String> {
        let is_old = |failure: &Failure| self.runs.runs(base).iter().all(|run| run.shows(failure));
        let (old, new): (Vec<_>, Vec<_>) = self.target.failures().iter().cloned().partition(is_old);
        if new.is_empty() {
            return None;
        }
        let first = old.first()?;
        self.target = Target::among(self.failure.as_ref()?, new);
        let more = if old.len() > 1 { format!(" and {} more", old.len() - 1) } else { String::new() };
        Some(format!(
            "ignored, since {} fails it too: {}{more}",
            self.request.base,
            redact(&first.to_string())
        ))
    }

    /// From now on runs only the failing tests, if they fail alone and pass alone on `base`.
    pub fn narrow(&mut self, base: TreeId) -> Result<()> {
        let known = self.runs.all().len();
        self.runs.narrow(&self.target)?;
        let new_runs = self.runs.all()[known..].to_vec();
        for run in new_runs {
            self.record(WORKING_TREE, &run);
        }
        if self.runs.is_narrowed(&self.target) {
            for run in self.runs.run_all(&[Subject::tree(base)], &self.target)? {
                self.record("HEAD", &run);
            }
            if self.runs.narrowing_misled(base, &self.target) {
                self.runs.stop_narrowing();
            }
        }
        Ok(())
    }

    fn note(&mut self, label: &str, outcome: Outcome, run: Option<&Run>) {
        let detail = run.map_or_else(|| "cache".into(), |run| detail(run, outcome));
        self.log.push(Trial::new(self.log.len() + 1, label, outcome, detail, run));
        self.log.last().into_iter().for_each(|trial| (self.watch)(trial));
    }

    fn record(&mut self, label: &str, run: &Run) -> Outcome {
        let outcome = self.judge(run);
        self.note(label, outcome, Some(run));
        outcome
    }

    /// Runs the whole command.
    pub fn once(&mut self, tree: TreeId, label: &str) -> Result<Outcome> {
        let runs = self.runs.run_all(&[Subject::tree(tree)], &Target::any())?;
        Ok(self.record(label, &runs[0]))
    }

    fn tally(&self, tree: TreeId) -> Tally {
        self.runs.tally(tree, &self.target)
    }

    pub fn evidence(&self, before: TreeId) -> Evidence {
        Evidence { good: self.tally(before), bad: self.tally(self.after) }
    }

    /// Runs one end until it has had the `wanted` outcome, which on a flaky test takes a few tries.
    fn insist(&mut self, tree: TreeId, label: &str, wanted: Outcome, tries: usize) -> Result<bool> {
        loop {
            let runs = self.runs.runs(tree);
            let has_it = runs.iter().any(|run| self.judge(run) == wanted);
            let is_hopeless =
                runs.iter().any(|run| matches!(run.ending, Ending::Exited(125..=127) | Ending::TimedOut));
            if has_it && runs.len() >= self.request.confirm as usize
                || !has_it && (is_hopeless || runs.len() >= tries)
            {
                return Ok(has_it);
            }
            self.once(tree, label)?;
        }
    }

    fn refusal(&self, tree: TreeId, message: String, hint: &str) -> anyhow::Error {
        let last = self.runs.runs(tree).last();
        let (detail, output) =
            last.map(|run| (detail(run, Outcome::Unresolved), run.output.clone())).unwrap_or_default();
        hinted(detail, hint).context(Refusal { message, output })
    }

    /// Sees the working tree fail and one of the `starts` pass. Gives that one's index, and notes.
    pub fn check_ends(&mut self, starts: &[(TreeId, Vec<RelPath>)]) -> Result<(usize, Vec<String>)> {
        let (base, after) = (&self.request.base, self.after);
        // The base goes first, so that it sets the time after which the working tree counts as hung.
        self.starts = starts.iter().map(|(tree, _)| *tree).collect();
        let ends = [starts[0].0, after].map(Subject::tree);
        let mut runs = self.runs.run_all(&ends, &Target::any())?;
        let failures = &runs[1].report.failures;
        let fail_alike = !failures.is_empty() && failures.iter().all(|failure| runs[0].shows(failure));
        if fail_alike && self.runs.install_if_needed(starts[0].0)? {
            self.record("HEAD", &runs[0]);
            runs.splice(..1, self.runs.run_all(&ends[..1], &Target::any())?);
        }
        self.aim_at_working_tree();
        let mut notes = Vec::from_iter(self.set_aside_old_failures(starts[0].0));
        for (label, run) in ["HEAD", WORKING_TREE].into_iter().zip(runs) {
            self.record(label, &run);
        }
        if !self.insist(after, WORKING_TREE, Outcome::Fail, TRIES[0])? {
            return Err(match self.tally(after) {
                Tally { unresolved: 0, passes, .. } => hinted(
                    format!(
                        "full working tree is GOOD: the command passed {passes} times, so there is nothing to reduce"
                    ),
                    "give a command that fails now; changes left out by --include or --exclude are not applied",
                ),
                _ => self.refusal(
                    after,
                    "full working tree is UNRESOLVED".into(),
                    "the command must fail, and not with 125",
                ),
            });
        }
        if self.failure.is_none() {
            self.aim_at_working_tree();
            notes.extend(self.set_aside_old_failures(starts[0].0));
        }

        for (index, (tree, _)) in starts.iter().enumerate() {
            if self.insist(*tree, "HEAD", Outcome::Pass, TRIES[1])? {
                return Ok((index, notes));
            }
        }
        // A new test may need new code just to load. What else it takes to fail as it does is still worth finding.
        let (first, pinned) = &starts[0];
        let loads_nothing = |run: &Rc<Run>| {
            matches!(run.ending, Ending::Exited(..126)) && self.judge(run) == Outcome::Unresolved
        };
        if !pinned.is_empty() && self.runs.runs(*first).iter().all(loads_nothing) {
            return Ok((0, vec![format!("{base} does not pass either, but fails in another way")]));
        }
        let hint = "name a good commit with --base, or keep a file that the command needs with --pin";
        let hint = [self.setup_notes(), vec![hint.into()]].concat().join(" ");
        Err(self.refusal(*first, format!("{base} is not GOOD"), &hint))
    }

    /// The commonest failure of the working tree, if the one being reduced has proved to be a stray.
    fn usual_failure(&self) -> Option<&Rc<Run>> {
        let runs = self.runs.runs(self.after);
        let last = runs.last().filter(|run| self.judge(run) == Outcome::Unresolved)?;
        let like_last = self.runs.tally(self.after, &Target::like(last)).failures;
        (like_last > 2 * self.tally(self.after).failures).then_some(last)
    }

    /// Turns to the working tree's usual failure, and says whether that is a change.
    pub fn retarget(&mut self) -> bool {
        let Some(usual) = self.usual_failure().cloned() else { return false };
        self.progress.clear();
        self.aim_at(usual);
        true
    }

    pub fn test(&mut self, trees: &[TreeId], stage: Stage) -> Result<Vec<Tested>> {
        if self.usual_failure().is_some() {
            bail!("the working tree usually fails in another way");
        }
        let known: Vec<_> = trees.iter().map(|tree| self.resumed.remove(tree)).collect();
        let unknown = trees.iter().zip(&known).filter(|(_, known)| known.is_none());
        let unknown: Vec<Subject> = unknown.map(|(&tree, _)| Subject::tree(tree)).collect();
        let mut runs = self.runs.run_all(&unknown, &self.target)?.into_iter();
        let mut tested = Vec::new();
        for (&tree, known) in trees.iter().zip(known) {
            let label = match stage {
                _ if tree == self.after => WORKING_TREE,
                _ if self.starts.contains(&tree) => "HEAD",
                Stage::Files => "file-subset",
                Stage::Hunks => "hunk-subset",
                Stage::Lines => "line-subset",
                Stage::Repeat => "confirm",
            };
            let run = known.is_none().then(|| runs.next()).flatten();
            let (outcome, output) = match run {
                Some(run) => (self.record(label, &run), run.output.clone()),
                None => {
                    let outcome = if known == Some(true) { Outcome::Fail } else { Outcome::Pass };
                    self.note(label, outcome, None);
                    (outcome, String::new())
                }
            };
            if stage != Stage::Repeat && outcome != Outcome::Unresolved {
                self.progress.push((tree, outcome == Outcome::Fail));
            }
            tested.push(Tested { outcome, output });
        }
        Ok(tested)
    }
}

fn detail(run: &Run, outcome: Outcome) -> String {
    match (run.exit_code(), run.report.failures.first()) {
        (None, _) => format!("timeout after {:.1}s", run.duration.as_secs_f64()),
        (Some(code), Some(failure)) if outcome != Outcome::Fail && !matches!(failure, Failure::Exit(_)) => {
            format!("exit {code}, {}", redact(&failure.to_string()))
        }
        (Some(code), _) => format!("exit {code}"),
    }
}
