//! Every run of one search. Runs are kept by state and judged on demand, so that those made for
//! one failure also serve the search for the next.

use std::rc::Rc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::finding::{Purpose, RunRecord, Suspect};
use super::options::{FindOptions, Progress, Stability};
use crate::model::{Step, TreeId};
use crate::repo::redact;
use crate::runner::{Fault, Prober, Run, Target, Verdict};
use crate::search::{Evidence, Outcome, Tally};

const KEPT_START: usize = 2_000;
const KEPT_END: usize = 6_000;
const KEPT_FAULTS: usize = 10;

#[derive(Debug, thiserror::Error)]
#[error("the limit on runs was reached")]
pub(super) struct OutOfRuns;

/// A state to test, and the step that it belongs to.
pub(super) type Subject<'a> = (TreeId, Option<&'a Step>);

pub(super) struct Lab<'a> {
    pub prober: Prober<'a>,
    pub target: Target,
    pub records: Vec<RunRecord>,
    pub suspects: Vec<Suspect>,
    options: &'a FindOptions,
    watch: &'a mut dyn FnMut(Progress<'_>),
    in_order: Vec<Rc<Run>>,
    by_tree: FxHashMap<TreeId, Vec<Rc<Run>>>,
}

impl<'a> Lab<'a> {
    pub fn new(prober: Prober<'a>, options: &'a FindOptions, watch: &'a mut dyn FnMut(Progress<'_>)) -> Self {
        let (records, suspects, in_order, by_tree) = Default::default();
        Self { prober, target: Target::any(), records, suspects, options, watch, in_order, by_tree }
    }

    pub fn jobs(&self) -> usize {
        self.prober.setup().jobs.max(1)
    }

    /// Judges the runs so far again, now that the failure to look for is known.
    pub fn restate_verdicts(&mut self) {
        for (record, run) in self.records.iter_mut().zip(&self.in_order) {
            record.verdict = self.target.judge(run);
        }
    }

    /// One more observation of each subject, which is as many runs as `retries` says.
    pub fn observe(&mut self, purpose: Purpose, subjects: &[Subject<'_>]) -> Result<()> {
        let attempts: Vec<_> =
            subjects.iter().flat_map(|subject| std::iter::repeat_n(subject, self.retries())).collect();
        let mut attempts = attempts.as_slice();
        while !attempts.is_empty() {
            let allowed = self.options.max_runs.saturating_sub(self.records.len()).min(self.jobs());
            anyhow::ensure!(allowed > 0, OutOfRuns);
            let round;
            (round, attempts) = attempts.split_at(allowed.min(attempts.len()));
            let testing: Vec<u32> =
                round.iter().filter_map(|(_, step)| step.map(|step| step.number)).collect();
            (self.watch)(Progress {
                purpose,
                testing: &testing,
                runs: &self.records,
                suspects: &self.suspects,
            });
            let trees: Vec<TreeId> = round.iter().map(|(tree, _)| *tree).collect();
            for (&&(tree, step), run) in round.iter().zip(self.prober.run_all(&trees)?) {
                self.records.push(RunRecord {
                    purpose,
                    step: step.map(|step| step.number),
                    session: step.map(|step| step.session.clone()),
                    is_altered: step.is_some_and(|step| step.tree != Some(tree)),
                    verdict: self.target.judge(&run),
                    exit_code: run.exit_code(),
                    started_at: run.started_at,
                    seconds: run.duration.as_secs_f64(),
                    failures: named(run.failure.faults.iter().take(KEPT_FAULTS)),
                    output: excerpt(&run.output),
                });
                let run = Rc::new(run);
                self.in_order.push(run.clone());
                self.by_tree.entry(tree).or_default().push(run);
            }
        }
        Ok(())
    }

    /// Observes those of the subjects that never were.
    pub fn observe_new(&mut self, purpose: Purpose, subjects: &[Subject<'_>]) -> Result<()> {
        let new: Vec<_> = subjects.iter().copied().filter(|&(tree, _)| self.runs(tree).is_empty()).collect();
        self.observe(purpose, &new)
    }

    /// Whether a state holds the fault, after as many runs as the test's failure rates require. A
    /// pass takes `least_passes` at least.
    pub fn decide(&mut self, subject: Subject<'_>, evidence: Evidence, least_passes: u32) -> Result<Outcome> {
        loop {
            let tally = self.tally(subject.0);
            match evidence.judge(tally) {
                Some(Outcome::Pass) if tally.passes < least_passes => {}
                Some(outcome) => return Ok(outcome),
                None => {}
            }
            self.observe(Purpose::Verify, &[subject])?;
        }
    }

    fn retries(&self) -> usize {
        self.options.retries.max(1)
    }

    pub fn runs(&self, tree: TreeId) -> &[Rc<Run>] {
        self.by_tree.get(&tree).map_or(&[], Vec::as_slice)
    }

    /// The observations of a state, as they bear on the target.
    pub fn outcomes(&self, tree: TreeId) -> impl Iterator<Item = Outcome> {
        self.runs(tree).chunks_exact(self.retries()).map(|attempts| {
            let count = |verdict| attempts.iter().filter(|run| self.target.judge(run) == verdict).count();
            match (count(Verdict::Pass), count(Verdict::Fail), self.options.stability) {
                (_, 1.., Stability::RequireAllPass) => Outcome::Fail,
                (passes, failures, _) if failures > passes => Outcome::Fail,
                (passes, failures, _) if passes > failures => Outcome::Pass,
                (0, 0, _) => Outcome::Unresolved,
                _ => Outcome::Fail,
            }
        })
    }

    pub fn tally(&self, tree: TreeId) -> Tally {
        let mut tally = Tally::default();
        self.outcomes(tree).for_each(|outcome| tally.add(outcome));
        tally
    }
}

pub(super) fn named<'a>(faults: impl IntoIterator<Item = &'a Fault>) -> Vec<String> {
    faults.into_iter().map(|fault| redact(&fault.to_string()).into_owned()).collect()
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
