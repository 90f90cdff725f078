//! Runs the last state until it fails, which gives the failures that the search looks for.

use std::rc::Rc;

use anyhow::{Context, Result};

use super::finding::{Classification, Finding, Purpose};
use super::options::FindOptions;
use super::tester::{Tester, excerpt, named};
use crate::frameworks::Failure;
use crate::runner::{Ending, Judgement, Run, Subject, Target};

/// How many runs a last state must pass to be called good: the fewest, and the most while they are quick.
const PASSING_RUNS: std::ops::RangeInclusive<u32> = 8..=60;
const QUICK_SECONDS: f64 = 30.0;

/// With tests that were weakened, that is a likelier reason for a pass than luck.
const PASSING_RUNS_IF_WEAKENED: u32 = 3;

/// The run that failed. `None` if none did, and then `finding` says why. `weakened` is a note on tests
/// that have changed.
pub(super) fn see_it_fail(
    tester: &mut Tester<'_>,
    last: &Subject,
    options: &FindOptions,
    weakened: Option<String>,
    finding: &mut Finding,
) -> Result<Option<Rc<Run>>> {
    tester.target = Target::any();
    if let Some(failed) = tester.try_suspected_tests(last)? {
        return Ok(Some(aim_at(failed, tester, options, finding)));
    }
    loop {
        let passes = tester.tally(last.tree).passes;
        let round = if passes == 0 { 1 } else { tester.jobs().min((PASSING_RUNS.end() - passes) as usize) };
        if tester.tally(last.tree).failures == 0 {
            tester.observe(Purpose::Search, &vec![last.clone(); round])?;
        }
        let (runs, tally) = (tester.runs(last.tree), tester.tally(last.tree));
        let failed = runs
            .iter()
            .rfind(|run| tally.failures > 0 && !run.is_narrowed() && tester.judge(run) == Judgement::Failed);
        let failed = failed.or(runs.iter().find(|run| run.ending == Ending::TimedOut)).cloned();
        let shown = failed.as_ref().or(runs.last()).context("the test did not run")?.clone();
        finding.output = excerpt(&shown.output);
        let seconds: f64 = runs.iter().map(|run| run.duration.as_secs_f64()).sum();
        let enough = if weakened.is_some() {
            PASSING_RUNS_IF_WEAKENED
        } else if seconds < QUICK_SECONDS {
            *PASSING_RUNS.end()
        } else {
            *PASSING_RUNS.start()
        };
        if let Some(failed) = failed {
            return Ok(Some(aim_at(failed, tester, options, finding)));
        } else if tally.unresolved > tally.passes {
            answer_cannot_run(finding, &shown);
            return Ok(None);
        } else if options.deterministic || tally.passes >= enough {
            finding.notes.extend(weakened);
            answer_passes(finding, options, tally.passes);
            return Ok(None);
        }
    }
}

fn aim_at(failed: Rc<Run>, tester: &mut Tester<'_>, options: &FindOptions, finding: &mut Finding) -> Rc<Run> {
    (finding.output, finding.failures) = (excerpt(&failed.output), named(&failed.report.failures));
    tester.target = target(options, &failed, &failed.report.failures);
    tester.restate_verdicts();
    failed
}

/// What a run must show to count as a failure.
pub(super) fn target(options: &FindOptions, failed: &Run, failures: &[Failure]) -> Target {
    if options.any_failure && failed.ending != Ending::TimedOut {
        Target::any()
    } else {
        Target::among(failed, failures.to_vec())
    }
}

fn answer_cannot_run(finding: &mut Finding, run: &Run) {
    let untestable = format!(
        "The test cannot be run on {}: the command exits with 125, or its setup command fails.",
        finding.end_name()
    );
    finding.note(match run.exit_code() {
        Some(125) => &untestable,
        _ => {
            "The command cannot be run: a program was not found, or may not be executed. Aliases and shell \
              functions are not known here, and a virtual environment must be active or named."
        }
    });
}

fn answer_passes(finding: &mut Finding, options: &FindOptions, passes: u32) {
    finding.classification = Classification::NoRegression;
    if options.deterministic {
        finding.confidence = 1.0;
    } else {
        let rate = 1.0 - 0.05f64.powf(1.0 / f64::from(passes));
        (finding.confidence, finding.rules_out_rate) = (0.95, Some(rate));
        finding.note(format!(
            "It was repeated in case it is flaky (`--deterministic` runs it once). {passes} runs passed, which \
             rules out a failure in {:.0}% of runs or more.",
            (rate * 100.0).ceil()
        ));
    }
    finding.note(
        "If it fails for you, compare the output above with yours. The sandbox has your files and \
         environment, but no terminal, and it rebuilds the project's code, so a stale build of yours may be \
         the cause. A command that ends in a pipe hides its exit code.",
    );
}
