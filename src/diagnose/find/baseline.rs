//! The answer when no state passes: either the test was broken all along, or the search cannot tell.
//!
//! `BROKEN_BASELINE` needs proof. The check must really have run, the start must show every one of
//! today's failures, and nothing outside the snapshots may have changed that could explain them.

use anyhow::Result;

use super::context::SearchContext;
use super::doubts;
use super::finding::{Classification, Finding, Purpose};
use super::tester::{Tester, named};
use super::timeline::Timeline;
use crate::frameworks::Failure;
use crate::model::{StateQuality, Step, TreeId};
use crate::runner::Subject;
use crate::search::Tally;

/// How many failures a note names.
const MOST_NAMED: usize = 5;

/// The failure is there in every state that could be tested.
pub(super) fn answer_without_step(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    failing_commit: Option<TreeId>,
    finding: &mut Finding,
) -> Result<()> {
    let line = Timeline::new(&context.past.steps[context.past.starts[0]..])
        .pinning(context.snapshots, &finding.pinned)?;
    // A test that fails alone in every state may still have passed among the others.
    tester.observe_whole(Purpose::Search, Subject::tree(context.last))?;
    tester.observe_whole(Purpose::Search, line.subject(0))?;
    if let Some(reason) = doubts::check_did_not_run(context, finding) {
        finding.note(reason);
        return Ok(());
    }

    let tallies: Vec<Tally> = line.states.iter().map(|state| tester.tally(state.tree)).collect();
    let all: Tally = tallies.iter().copied().sum();
    let quality = if failing_commit.is_some() { StateQuality::Replayed } else { line.step(0).state };
    let start = finding.start_name();
    let is_flaky = all.passes > 0 && tallies[0].verdicts() > 0;
    let mut reasons = Vec::new();
    if tallies[0].failures == 0 && !is_flaky {
        reasons.extend(start_is_untestable(tester, &line, &tallies));
    } else if quality < StateQuality::Replayed {
        reasons.push(format!(
            "Even {start} fails like this, but its files are only {quality}, so that proves little."
        ));
    } else if !is_flaky && !context.options.any_failure {
        let is_old = |failure: &Failure| tester.has_shown(line.tree(0), failure);
        let new =
            named(context.failed.report.failures.iter().filter(|failure| !is_old(failure)).take(MOST_NAMED));
        if !new.is_empty() {
            reasons.push(format!(
                "Some of these failures are there at {start}, but not: {}. No snapshot passed those \
                 either. Try a command that runs only them.",
                new.join("; ")
            ));
        }
    }
    reasons.extend(doubts::outside_the_snapshots(tester, &line.steps));
    if !is_flaky {
        reasons.extend(doubts::stopped_before_the_tests(&context.failed.report.failures));
        reasons.extend(passed_for_the_agent(context, tester, &line));
    }
    if !reasons.is_empty() || tallies[0].failures == 0 && !is_flaky {
        tracing::debug!(?reasons, "the start fails too, but that is no proof of a broken baseline");
        reasons.into_iter().for_each(|reason| finding.note(reason));
        return Ok(());
    }

    finding.classification = Classification::BrokenBaseline;
    if is_flaky {
        finding.confidence = 0.95;
        finding.note(format!(
            "The test is flaky throughout: {} of {} runs failed, and the rate does not clearly change at \
             any step.",
            all.failures,
            all.verdicts()
        ));
    } else {
        finding.confidence = 1.0 - 0.5f64.powf(f64::from(all.failures));
        let further = match (failing_commit, context.past.good) {
            (Some(_), _) => "So do the commits tried before that; `git bayesect` can search further back.",
            (None, Some(_)) => "Leave out `--good` to search further back.",
            (None, None) => "`commit-delta` searches uncommitted changes, and `git bayesect` commits.",
        };
        finding.note(format!(
            "It fails in the same way at {start}, and in each later snapshot tried. {further}"
        ));
    }
    Ok(())
}

/// A pass that the agent saw shows that the sandbox is not like the project was then.
fn passed_for_the_agent(
    context: &SearchContext<'_>,
    tester: &Tester<'_>,
    line: &Timeline<'_>,
) -> Option<String> {
    let failures = &context.failed.report.failures;
    let saw_a_pass = |step: &&Step| {
        failures.iter().any(|failure| tester.priors.agents_tally(step.tree, failure).passes > 0)
    };
    Some(format!(
        "The agent saw this pass on the files of step {}, but no snapshot passes in the sandbox. So \
         something outside the project's files has changed, or the test needs the project's own folder. Run \
         the command yourself, and compare.",
        line.steps.iter().find(saw_a_pass)?.number
    ))
}

fn start_is_untestable(tester: &Tester<'_>, line: &Timeline<'_>, tallies: &[Tally]) -> Option<String> {
    let first = tallies.iter().position(|tally| tally.failures > 0)?;
    let start = tester.runs(line.tree(0)).last().and_then(|run| named(run.report.failures.first()).pop());
    Some(format!(
        "No snapshot passes. It fails like this at step {}, and the earlier snapshots that were tried \
         cannot be tested or fail in another way{}. Try a command that names only the failing test, `--pin` \
         for a file that it needs, or `--any-failure`.",
        line.step(first).number,
        start.map(|failure| format!(" (step {}: {failure})", line.step(0).number)).unwrap_or_default()
    ))
}
