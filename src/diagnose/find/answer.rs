//! Turning what a search saw into a classification, a confidence and the reasons for both.

use anyhow::Result;

use super::cause::{Break, Chain, Check, Effect};
use super::finding::secret_lines;
use super::lab::named;
use super::later_work;
use super::timeline::Timeline;
use super::{Cause, Classification, Inquiry, StepRange, Undo, UndoExtent};
use crate::model::{StateQuality, StepKind};
use crate::probe::{Fault, Run};
use crate::search::Tally;

/// What is left of the confidence when steps are told apart by who wrote the lines, not by runs.
const BY_AUTHORSHIP: f64 = 0.9;
/// And when undoing the culprit leaves the failure there.
const UNMENDED: f64 = 0.5;

/// How much a verdict on states of this quality is worth. These are judgements, not measurements.
pub(super) fn trust(quality: StateQuality) -> f64 {
    match quality {
        StateQuality::Captured | StateQuality::Replayed => 1.0,
        StateQuality::Inferred => 0.75,
        StateQuality::Unknown => 0.5,
    }
}

impl<'a> Inquiry<'a> {
    pub(super) fn answer_cannot_run(&mut self, run: &Run) {
        self.note(match run.exit_code() {
            Some(125) => "The command exits with 125 on the last state, which says that it cannot be tested.",
            _ => "The command cannot be run: a program was not found, or may not be executed. Aliases and shell \
                  functions are not known here, and a virtual environment must be active or named.",
        });
    }

    pub(super) fn answer_passes(&mut self, passes: u32) {
        self.finding.classification = Classification::NoRegression;
        if self.options.deterministic {
            self.finding.confidence = 1.0;
        } else {
            let rate = 1.0 - 0.05f64.powf(1.0 / f64::from(passes));
            (self.finding.confidence, self.finding.rules_out_rate) = (0.95, Some(rate));
            self.note(format!(
                "{passes} runs passed, which rules out a failure in {:.0}% of runs or more.",
                (rate * 100.0).ceil()
            ));
        }
        self.note(
            "If it fails for you, compare the output above with yours. The sandbox has your files and environment, \
             but no terminal, and it builds the project's code afresh, so a stale build of yours may be the cause. \
             A command that ends in a pipe hides its exit code.",
        );
    }

    /// The failure is there in every state that could be tested.
    pub(super) fn answer_without_step(&mut self) -> Result<()> {
        let line = Timeline::new(&self.past.steps[self.past.starts[0]..])
            .pinning(self.ledger, &self.finding.pinned)?;
        let tallies: Vec<Tally> = line.states.iter().map(|state| self.lab.tally(state.tree)).collect();
        let all: Tally = tallies.iter().copied().sum();
        let commit_fails = self.past.commit.is_some_and(|commit| self.lab.tally(commit).failures > 0);
        let quality = if commit_fails { StateQuality::Replayed } else { line.step(0).state };
        let is_flaky = all.passes > 0 && tallies[0].verdicts() > 0;
        if (tallies[0].failures > 0 || is_flaky) && quality >= StateQuality::Replayed {
            self.finding.classification = Classification::BrokenBaseline;
            self.finding.confidence =
                if is_flaky { 0.95 } else { 1.0 - 0.5f64.powf(f64::from(all.failures)) };
            self.note(if is_flaky {
                format!("The test is flaky throughout: {} of {} runs failed, at no clear point more often.", all.failures, all.verdicts())
            } else {
                "It fails in the same way at the start, and in every state tried since. `commit-delta` searches \
                 uncommitted changes, and `git bayesect` commits."
                    .to_owned()
            });
            self.note(
                "If it passed when the session began, suspect what no state holds, such as dependencies and ignored \
                 files, or compare the output above with what you see.",
            );
        } else if tallies[0].failures > 0 {
            self.note(format!(
                "Even the start fails like this, but its files are only {quality}, so that proves little."
            ));
        } else if let Some(first) = tallies.iter().position(|tally| tally.failures > 0) {
            let start =
                self.lab.runs(line.tree(0)).last().map(|run| named(run.failure.faults.first()).concat());
            let reason =
                start.filter(|fault| !fault.is_empty()).map(|fault| format!(" (the start: {fault})"));
            self.note(format!(
                "No state passes. It fails like this at step {}, and the states tried before that cannot be tested or \
                 fail in another way{}. Try a command that names only the failing test, `--pin` for a file that it \
                 needs, or `--any-failure`.",
                line.step(first).number,
                reason.unwrap_or_default()
            ));
        }
        Ok(())
    }

    /// For a search that was stopped.
    pub(super) fn answer_early(&mut self, interrupted: bool) -> Result<()> {
        self.finding.interrupted = interrupted;
        let is_first = self.finding.culprit.is_none();
        if let Some(lead) = self.lead.take().filter(|_| is_first) {
            let faults = self.lab.target.faults().to_vec();
            self.answer_with(&vec![lead], &faults)?;
        } else if is_first {
            self.finding.suspects = self.lab.suspects.clone();
        }
        self.note(match interrupted {
            true => "The search was interrupted.".to_owned(),
            false => format!(
                "The search stopped at its limit of {} runs, which `--max-runs` raises.",
                self.options.max_runs
            ),
        });
        Ok(())
    }

    /// Adds the causes of some `faults`. The first that is ever added decides the classification.
    pub(super) fn answer_with(&mut self, chain: &Chain<'a>, faults: &[Fault]) -> Result<()> {
        let Some((_, outcome)) = chain.last() else { return Ok(()) };
        for (found, check) in chain {
            let cause = Cause {
                undo_fixes: outcome.fixes(),
                failures: named(faults),
                ..self.cause(found, check, outcome.fixes())?
            };
            if let Some(undone) = check.undone.filter(|_| outcome.fixes()) {
                let own = found.line.change_of(&cause.step);
                self.finding.undo_removes.extend(later_work::removed_by(
                    self.ledger,
                    undone,
                    &cause.hunks,
                    own,
                )?);
            }
            if self.finding.culprit.is_none() {
                self.classify(found, outcome, &cause);
                let tried = check.tree.map(|tree| Undo { without: tree, with: self.last });
                self.finding.undo = Some(tried.unwrap_or_else(|| found.change.narrowest()));
                self.finding.culprit = Some(cause);
            } else {
                self.finding.other_causes.push(cause);
            }
        }
        if let Some(tree) = outcome.tree.filter(|_| outcome.fixes()) {
            self.mended = tree;
            self.finding.undo = Some(Undo { without: tree, with: self.last });
        }
        Ok(())
    }

    /// Writes out the patch that `revert` would apply.
    pub(super) fn describe_undo(&mut self) -> Result<()> {
        let Some(undo) = self.finding.undo.filter(|undo| undo.with == self.last) else { return Ok(()) };
        let patch = self.ledger.patch(undo.with, undo.without)?;
        self.finding.undo_patch = String::from_utf8_lossy(&patch).into_owned();
        for file in self.ledger.diff(undo.with, undo.without)? {
            for side in [file.before, file.after] {
                let secrets = secret_lines(&file.path, &self.ledger.content_or_empty(side)?);
                if let Some(culprit) = &mut self.finding.culprit {
                    culprit.secret_lines.extend(secrets);
                }
            }
        }
        Ok(())
    }

    fn cause(&self, found: &Break<'a>, check: &Check, is_mended: bool) -> Result<Cause> {
        let Break { line, boundary, change, .. } = found;
        let (good, bad) = found.steps();
        let writers = match boundary.bad - boundary.good {
            1 => Vec::new(),
            _ => line.writers(self.ledger, good + 1..=bad, &change.hunks)?,
        };
        let mut secrets = Vec::new();
        for file in self.ledger.diff(change.before, change.only)? {
            for side in [file.before, file.after] {
                secrets.extend(secret_lines(&file.path, &self.ledger.content_or_empty(side)?));
            }
        }
        let is_in_chain = is_mended && !check.fixes();
        Ok(Cause {
            step: line.steps[writers.last().copied().unwrap_or(bad)].clone(),
            patch: String::from_utf8_lossy(&self.ledger.patch(change.before, change.only)?).into_owned(),
            hunks: change.hunks.clone(),
            undo_fixes: false,
            undo_extent: if check.tree.is_some() { check.extent } else { change.without[0].0 },
            obstacles: if is_in_chain { Vec::new() } else { check.obstacles.clone() },
            failures: Vec::new(),
            written_by: writers.iter().map(|&at| line.steps[at].clone()).collect(),
            had_read: None,
            before: change.before,
            secret_lines: secrets.into_iter().collect(),
        })
    }

    fn classify(&mut self, found: &Break<'a>, outcome: &Check, cause: &Cause) {
        let Break { line, boundary, change, mended } = found;
        let (suspects, quality) = line.suspects(boundary.good, boundary.bad);
        let (first, last) = (&line.steps[*suspects.start()], &line.steps[*suspects.end()]);
        let span = format!("{} to {}", first.number, last.number);
        let mut confidence = boundary.probability * trust(quality);
        let mut is_sure = quality >= StateQuality::Replayed;
        if !is_sure {
            self.note(format!("The files at this point are {quality}, not recorded, so the change may have come anywhere in steps {span}."));
        }
        if boundary.bad - boundary.good > 1 {
            is_sure = false;
            let by_lines = !cause.written_by.is_empty();
            confidence *= if by_lines { BY_AUTHORSHIP } else { 1.0 / (boundary.bad - boundary.good) as f64 };
            let choice = if by_lines {
                "is the last of them to write a guilty line"
            } else {
                "is the first seen to fail"
            };
            self.note(format!("Runs cannot tell steps {span} apart. Step {} {choice}.", cause.step.number));
        }
        self.finding.range = (!is_sure).then(|| StepRange { first: first.clone(), last: last.clone() });
        match outcome.result {
            Effect::StillFails => (is_sure, confidence) = (false, confidence * UNMENDED),
            Effect::Untried => is_sure = false,
            Effect::Fixes(_) if outcome.extent == UndoExtent::Step && !cause.hunks.is_empty() => {
                self.note("The guilty lines cannot be undone alone, so `revert` takes back all that changed with them.");
            }
            Effect::Fixes(_) | Effect::Conflicts | Effect::FailsOtherwise(_) => {}
        }
        if cause.step.kind == StepKind::Start {
            self.note("The change was made between two sessions.");
        } else if self.past.steps.last().is_some_and(|last| last.session != cause.step.session) {
            self.note("The session began broken, so the search went on into earlier ones.");
        }
        if !change.evidence.is_steady() {
            self.finding.flaky = Some(boundary.rates);
        }

        let (good, first_bad) = match mended {
            Some((good, bad)) => (*good, &line.steps[*bad]),
            None => (found.steps().0, &cause.step),
        };
        if mended.is_some() {
            self.note(format!(
                "Step {} broke it first, but that break is no longer the cause.",
                first_bad.number
            ));
        }
        self.finding.classification = match (is_sure, mended) {
            (_, Some(_)) => Classification::EarliestObservedFailure,
            (true, None) => Classification::ConfirmedFirstRegression,
            (false, None) => Classification::ProbableFirstRegression,
        };
        self.finding.confidence = confidence;
        self.finding.first_bad_step = Some(first_bad.clone());
        self.finding.last_good_step = Some(line.steps[good].clone());
        self.finding.suspects = self.lab.suspects.clone();
    }
}
