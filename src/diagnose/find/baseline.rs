//! The answer when no state passes: either the test was broken all along, or the search cannot tell.

use anyhow::Result;

use super::context::SearchContext;
use super::finding::{Classification, Finding};
use super::lab::{Lab, named};
use super::timeline::Timeline;
use crate::model::StateQuality;
use crate::search::Tally;

/// The failure is there in every state that could be tested.
pub(super) fn answer_without_step(
    context: &SearchContext<'_>,
    lab: &mut Lab<'_>,
    finding: &mut Finding,
) -> Result<()> {
    let line = Timeline::new(&context.past.steps[context.past.starts[0]..])
        .pinning(context.snapshots, &finding.pinned)?;
    let tallies: Vec<Tally> = line.states.iter().map(|state| lab.tally(state.tree)).collect();
    let all: Tally = tallies.iter().copied().sum();
    let commit_fails = context.past.commit.is_some_and(|commit| lab.tally(commit).failures > 0);
    let quality = if commit_fails { StateQuality::Replayed } else { line.step(0).state };
    let is_flaky = all.passes > 0 && tallies[0].verdicts() > 0;
    if (tallies[0].failures > 0 || is_flaky) && quality >= StateQuality::Replayed {
        finding.classification = Classification::BrokenBaseline;
        finding.confidence = if is_flaky { 0.95 } else { 1.0 - 0.5f64.powf(f64::from(all.failures)) };
        finding.note(if is_flaky {
            format!(
                "The test is flaky throughout: {} of {} runs failed, at no clear point more often.",
                all.failures,
                all.verdicts()
            )
        } else {
            "It fails in the same way at the start, and in every state tried since. `commit-delta` searches \
             uncommitted changes, and `git bayesect` commits."
                .to_owned()
        });
        finding.note(
            "If it passed when the session began, suspect what no state holds, such as dependencies and ignored \
             files, or compare the output above with what you see.",
        );
    } else if tallies[0].failures > 0 {
        finding.note(format!(
            "Even the start fails like this, but its files are only {quality}, so that proves little."
        ));
    } else if let Some(first) = tallies.iter().position(|tally| tally.failures > 0) {
        let start = lab.runs(line.tree(0)).last().map(|run| named(run.failure.faults.first()).concat());
        let reason = start.filter(|fault| !fault.is_empty()).map(|fault| format!(" (the start: {fault})"));
        finding.note(format!(
            "No state passes. It fails like this at step {}, and the states tried before that cannot be tested or \
             fail in another way{}. Try a command that names only the failing test, `--pin` for a file that it \
             needs, or `--any-failure`.",
            line.step(first).number,
            reason.unwrap_or_default()
        ));
    }
    Ok(())
}
