//! Runs the command on candidates, tells the failure being reduced from others, and keeps the log.

use anyhow::{Result, bail};
use rustc_hash::FxHashMap;

use super::keepsakes::Progress;
use super::{Request, Trial};
use crate::diagnose::{Stage, Tested};
use crate::model::{RelPath, TreeId, hinted};
use crate::runner::{Ending, Prober, Run, Target, Verdict};
use crate::search::{Evidence, Outcome, Tally};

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
    prober: Prober<'a>,
    request: &'a Request,
    watch: &'a mut dyn FnMut(&Trial),
    after: TreeId,
    /// The run of the working tree whose failure is being reduced.
    failure: Option<Run>,
    /// Every run of the two ends.
    ends: FxHashMap<TreeId, Vec<Run>>,
    resumed: FxHashMap<TreeId, bool>,
    progress: Progress,
    log: Vec<Trial>,
}

impl<'a> Trials<'a> {
    pub fn new(
        prober: Prober<'a>,
        request: &'a Request,
        after: TreeId,
        watch: &'a mut dyn FnMut(&Trial),
    ) -> Self {
        let (ends, resumed, progress, log) = Default::default();
        Self { prober, request, watch, after, failure: None, ends, resumed, progress, log }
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

    pub fn into_log(self) -> Vec<Trial> {
        self.log
    }

    fn judge(&self, run: &Run) -> Outcome {
        judge(self.failure.as_ref().unwrap_or(run), run, self.request.any_failure)
    }

    fn note(&mut self, label: &str, outcome: Outcome, run: Option<&Run>) {
        let detail = run.map_or_else(|| "cache".into(), |run| detail(run, outcome));
        self.log.push(Trial::new(self.log.len() + 1, label, outcome, detail, run));
        self.log.last().into_iter().for_each(|trial| (self.watch)(trial));
    }

    fn record(&mut self, tree: TreeId, label: &str, run: Run) -> Outcome {
        let outcome = self.judge(&run);
        self.note(label, outcome, Some(&run));
        self.ends.entry(tree).and_modify(|runs| runs.push(run));
        outcome
    }

    pub fn once(&mut self, tree: TreeId, label: &str) -> Result<Outcome> {
        let run = self.prober.run(tree)?;
        Ok(self.record(tree, label, run))
    }

    fn tally(&self, tree: TreeId) -> Tally {
        let mut tally = Tally::default();
        self.ends.get(&tree).into_iter().flatten().for_each(|run| tally.add(self.judge(run)));
        tally
    }

    pub fn evidence(&self, before: TreeId) -> Evidence {
        Evidence { good: self.tally(before), bad: self.tally(self.after) }
    }

    /// Runs one end until it has had the `wanted` outcome, which on a flaky test takes a few tries.
    fn insist(&mut self, tree: TreeId, label: &str, wanted: Outcome, tries: usize) -> Result<bool> {
        loop {
            let runs = self.ends.entry(tree).or_default().clone();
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
        let last = self.ends.get(&tree).and_then(|runs| runs.last());
        let (detail, output) =
            last.map(|run| (detail(run, Outcome::Unresolved), run.output.clone())).unwrap_or_default();
        hinted(detail, hint).context(Refusal { message, output })
    }

    /// Sees the working tree fail and one of the `starts` pass. Gives that one's index, and notes.
    pub fn check_ends(&mut self, starts: &[(TreeId, Vec<RelPath>)]) -> Result<(usize, Vec<String>)> {
        let (base, after) = (&self.request.base, self.after);
        // The base goes first, so that it sets the time after which the working tree counts as hung.
        self.ends.extend([starts[0].0, after].map(|tree| (tree, Vec::new())));
        let runs = self.prober.run_all(&[starts[0].0, after])?;
        self.failure = runs.last().filter(|run| self.judge(run) == Outcome::Fail).cloned();
        for ((tree, label), run) in [(starts[0].0, "HEAD"), (after, WORKING_TREE)].into_iter().zip(runs) {
            self.record(tree, label, run);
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
        self.failure = self.ends[&after].iter().find(|run| self.judge(run) == Outcome::Fail).cloned();

        for (index, (tree, _)) in starts.iter().enumerate() {
            if self.insist(*tree, "HEAD", Outcome::Pass, TRIES[1])? {
                return Ok((index, Vec::new()));
            }
        }
        // A new test may need new code just to load. What else it takes to fail as it does is still worth finding.
        let (first, pinned) = &starts[0];
        let loads_nothing =
            |run: &Run| matches!(run.ending, Ending::Exited(..126)) && self.judge(run) == Outcome::Unresolved;
        if !pinned.is_empty() && self.ends[first].iter().all(loads_nothing) {
            return Ok((0, vec![format!("{base} does not pass either, but fails in another way")]));
        }
        let hint = "name a good commit with --base, or keep a file that the command needs with --pin";
        Err(self.refusal(*first, format!("{base} is not GOOD"), hint))
    }

    /// The commonest failure of the working tree, if the one being reduced has proved to be a stray.
    fn usual_failure(&self) -> Option<&Run> {
        let runs = &self.ends[&self.after];
        let like = |model: &Run| {
            runs.iter().filter(|run| judge(model, run, self.request.any_failure) == Outcome::Fail).count()
        };
        let ours = like(self.failure.as_ref()?);
        runs.last().filter(|run| like(run) > 2 * ours)
    }

    /// Turns to the working tree's usual failure, and says whether that is a change.
    pub fn retarget(&mut self) -> bool {
        let usual = self.usual_failure().cloned();
        self.progress.retain(|_| usual.is_none());
        usual.is_some_and(|run| self.failure.replace(run).is_some())
    }

    pub fn test(&mut self, trees: &[TreeId], stage: Stage) -> Result<Vec<Tested>> {
        if self.usual_failure().is_some() {
            bail!("the working tree usually fails in another way");
        }
        let known: Vec<_> = trees.iter().map(|tree| self.resumed.remove(tree)).collect();
        let unknown: Vec<TreeId> =
            trees.iter().zip(&known).filter(|pair| pair.1.is_none()).map(|pair| *pair.0).collect();
        let mut runs = self.prober.run_all(&unknown)?.into_iter();
        let mut tested = Vec::new();
        for (&tree, known) in trees.iter().zip(known) {
            let label = match stage {
                _ if tree == self.after => WORKING_TREE,
                _ if self.ends.contains_key(&tree) => "HEAD",
                Stage::Files => "file-subset",
                Stage::Hunks => "hunk-subset",
                Stage::Lines => "line-subset",
                Stage::Repeat => "confirm",
            };
            let run = known.is_none().then(|| runs.next()).flatten();
            let (outcome, output) = match run {
                Some(run) => (self.record(tree, label, run.clone()), run.output),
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

/// Whether `run` fails as `model` does.
fn judge(model: &Run, run: &Run, any_failure: bool) -> Outcome {
    let cannot_run = |run: &Run| matches!(run.ending, Ending::Exited(126 | 127));
    // With a base that passes, a command that cannot run is a failure like any other: a lost mode, a deleted script.
    let verdict = match run.ending {
        Ending::Exited(126 | 127) if any_failure || run.ending == model.ending => Verdict::Fail,
        Ending::Exited(0) => Verdict::Pass,
        Ending::Exited(_) if any_failure => Target::any().judge(run),
        _ if cannot_run(model) => Verdict::Inconclusive,
        _ => Target::like(model).judge(run),
    };
    match verdict {
        Verdict::Pass => Outcome::Pass,
        Verdict::Fail => Outcome::Fail,
        Verdict::Inconclusive | Verdict::Error => Outcome::Unresolved,
    }
}

fn detail(run: &Run, outcome: Outcome) -> String {
    match (run.exit_code(), run.failure.faults.first()) {
        (None, _) => format!("timeout after {:.1}s", run.duration.as_secs_f64()),
        (Some(code), Some(fault)) if outcome != Outcome::Fail && !fault.kind.starts_with("exit code") => {
            format!("exit {code}, {}", crate::repo::redact(&fault.to_string()))
        }
        (Some(code), _) => format!("exit {code}"),
    }
}
