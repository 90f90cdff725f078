//! Turns the changes that a search found into causes, a classification and a confidence.

use anyhow::Result;

use super::check::{Check, Effect};
use super::context::SearchContext;
use super::culprit::{Break, Chain};
use super::finding::{Cause, Classification, Finding, StepRange, Undo, UndoExtent, secret_lines};
use super::generated;
use super::later_work::{self, Written};
use super::origin::{self, Blame};
use super::tester::{Tester, named};
use crate::diagnose::reduce::{KeptHunk, Location};
use crate::diagnose::undo::locate;
use crate::frameworks::Failure;
use crate::history::OriginKind;
use crate::model::StateQuality;
use crate::model::diff::line_changes;
use crate::search::{FULLY_GROUPED, Outcome};

/// What is left of the confidence when steps are told apart by who wrote the lines, not by runs.
const BY_AUTHORSHIP: f64 = 0.9;
/// And when undoing the culprit leaves the failure there, or the test was never seen to pass without it.
const UNFIXED: f64 = 0.5;

/// How much a verdict on states of this quality is worth. These are judgements, not measurements.
fn trust(quality: StateQuality) -> f64 {
    match quality {
        StateQuality::Captured | StateQuality::Replayed => 1.0,
        StateQuality::Inferred => 0.75,
        StateQuality::Unknown => 0.5,
    }
}

/// Adds the causes of some `failures`. The first that is ever added decides the classification.
pub(super) fn add_causes(
    context: &SearchContext<'_>,
    tester: &Tester<'_>,
    finding: &mut Finding,
    chain: &Chain<'_>,
    failures: &[Failure],
) -> Result<()> {
    let Some((_, outcome)) = chain.last() else { return Ok(()) };
    for (found, check) in chain {
        if let Some(reason) = &found.change.not_reduced {
            finding.note(format!("The step was not reduced, since {reason}."));
        }
        let tied = found.change.hunks.iter().filter(|hunk| hunk.witness == Some(Outcome::Unresolved)).count();
        if tied > FULLY_GROUPED {
            finding.note(format!(
                "{tied} of the blamed hunks cannot be left out one at a time, and not every group of them was \
                 tried. Some may be innocent, so read the patch before you revert."
            ));
        }
        if found.is_own_test {
            finding.note(
                "The blamed lines are in the test itself, and it failed on every snapshot tried. What it \
                 checks may never have worked.",
            );
        }
        let blame = origin::blame(context, found)?;
        let mut cause = describe_cause(context, found, check, &blame)?;
        (cause.undo_fixes, cause.failures) = (outcome.fixes(), named(failures));
        if outcome.fixes() && !check.fixes() {
            // What stood in its way was the rest of the chain.
            cause.obstacles.clear();
        }
        let mut known = finding.culprit.iter_mut().chain(&mut finding.other_causes);
        if let Some(known) = known.find(|known| is_same(known, &cause)) {
            known.failures.extend(cause.failures);
            known.obstacles.retain(|obstacle| !cause.obstacles.contains(obstacle));
            known.obstacles.extend(cause.obstacles);
            continue;
        }
        if outcome.fixes()
            && let Some(((undone, with), without)) = check.undone.zip(check.tree)
        {
            let later =
                context.past.steps.splitn(2, |step| step.id == blame.step.id).nth(1).unwrap_or_default();
            let written = Written { guilty: &cause.hunks, own: blame.whole_change(context)?, later };
            finding.undo_removes.extend(later_work::removed_by(
                context.snapshots,
                undone,
                Undo { without, with },
                written,
            )?);
        }
        if finding.culprit.is_none() {
            classify(finding, found, outcome, &blame);
            note_unseen_failure(finding, tester, found, &blame);
            let tried = check.tree.map(|tree| Undo { without: tree, with: context.last });
            finding.undo = Some(tried.unwrap_or_else(|| found.change.narrowest()));
            finding.culprit = Some(cause);
        } else {
            finding.other_causes.push(cause);
        }
    }
    if outcome.fixes() {
        finding.undo = outcome.tree.map(|tree| Undo { without: tree, with: context.last });
    }
    Ok(())
}

/// Whether the searches for two failures ended at the same lines, with the same result for their undo.
fn is_same(a: &Cause, b: &Cause) -> bool {
    (a.step.id, &a.patch, a.undo_fixes, a.undo_extent) == (b.step.id, &b.patch, b.undo_fixes, b.undo_extent)
}

fn describe_cause(
    context: &SearchContext<'_>,
    found: &Break<'_>,
    check: &Check,
    blame: &Blame,
) -> Result<Cause> {
    let (snapshots, change) = (context.snapshots, &found.change);
    let mut secrets = Vec::new();
    for file in snapshots.diff(change.before, change.only)? {
        for side in [file.before, file.after] {
            secrets.extend(secret_lines(&file.path, &snapshots.content_or_empty(side)?));
        }
    }
    let located =
        |hunk: &KeptHunk| Ok(KeptHunk { today: location_today(context, found, hunk)?, ..hunk.clone() });
    let cause = Cause {
        step: blame.step.clone(),
        origin: Some(blame.origin.clone()),
        arrived_by: blame.arrived_by.clone(),
        generated: None,
        patch: String::from_utf8_lossy(&snapshots.patch(change.before, change.only)?).into_owned(),
        hunks: change.hunks.iter().map(located).collect::<Result<_>>()?,
        undo_fixes: false,
        undo_extent: if check.tree.is_some() { check.extent } else { change.without[0].0 },
        obstacles: check.obstacles.clone(),
        failures: Vec::new(),
        written_by: blame.written_by.clone(),
        had_read: None,
        before: change.before,
        secret_lines: secrets.into_iter().collect(),
    };
    Ok(Cause { generated: generated::describe(context, &cause, change.after)?, ..cause })
}

/// Where a hunk's first line is now. Deleted lines are located by the line that was above them.
fn location_today(
    context: &SearchContext<'_>,
    found: &Break<'_>,
    hunk: &KeptHunk,
) -> Result<Option<Location>> {
    let (snapshots, change) = (context.snapshots, &found.change);
    let added = hunk.added.iter().find(|(_, text)| !text.trim().is_empty()).or(hunk.added.first());
    let (line, below) = match (added, hunk.removed.first()) {
        (Some(&(line, _)), _) => (line, 0),
        (None, Some(&(line, _))) => {
            let [old, new] = [change.before, change.after].map(|tree| snapshots.content(tree, &hunk.path));
            let (Some(old), Some(new)) = (old?, new?) else { return Ok(None) };
            let changes = line_changes(&old, &new);
            let Some(deletion) = changes.iter().find(|lines| lines.before.contains(&(line - 1))) else {
                return Ok(None);
            };
            (deletion.after.start.max(1), deletion.after.start.min(1))
        }
        (None, None) => return Ok(None),
    };
    let place =
        locate(snapshots, change.after, &hunk.path, line, context.past.today.unwrap_or(context.last))?;
    Ok(place.map(|(path, line)| Location { path, line: line + below }))
}

fn classify(finding: &mut Finding, found: &Break<'_>, outcome: &Check, blame: &Blame) {
    let Break { boundary, change, .. } = found;
    let doubt = author_in_doubt(finding, found, outcome, blame);
    let (mut is_sure, mut confidence) = (doubt.is_none(), boundary.probability * doubt.unwrap_or(1.0));
    match outcome.result {
        Effect::StillFails => (is_sure, confidence) = (false, confidence * UNFIXED),
        Effect::Untried => is_sure = false,
        // Nothing shows that the test would have passed without the change.
        Effect::Conflicts | Effect::FailsOtherwise(_) if finding.last_good_lacks_test => {
            finding.note("This change may only have made the test run, and the bug may be older.");
            (is_sure, confidence) = (false, confidence * UNFIXED);
        }
        Effect::Fixes(_) if outcome.extent == UndoExtent::Step && !change.hunks.is_empty() => {
            finding.note(
                "The blamed lines cannot be undone by themselves, so the undo includes everything that \
                 changed with them.",
            );
        }
        Effect::Fixes(_) | Effect::Conflicts | Effect::FailsOtherwise(_) => {}
    }
    if !change.evidence.is_steady() {
        finding.flaky = Some(boundary.rates);
    }

    let searched = found.arrival.as_deref().unwrap_or(found);
    let line = &searched.line;
    // A change that went away with a checkout, and came back with another, is still the first break.
    let is_another_break =
        |steps: &std::ops::RangeInclusive<usize>| line.steps[*steps.end()].at < blame.step.at;
    let earlier_break = searched.earlier_break.clone().filter(is_another_break);
    let first_bad = earlier_break.as_ref().map_or(&blame.step, |steps| &line.steps[*steps.end()]);
    finding.classification = if earlier_break.is_some() {
        finding.note(format!(
            "Step {} broke it first, but that break is no longer the cause.",
            first_bad.number
        ));
        Classification::EarliestObservedFailure
    } else if is_sure {
        Classification::ConfirmedFirstRegression
    } else {
        Classification::ProbableFirstRegression
    };
    tracing::debug!(classification = %finding.classification, ?doubt, blame.is_exact_edit, fixes = outcome.fixes(), "verdict");
    let first = *earlier_break.unwrap_or_else(|| searched.steps()).start();
    finding.confidence = confidence;
    finding.first_bad_step = Some(first_bad.clone());
    finding.last_good_step = first.checked_sub(1).map(|good| line.steps[good].clone());
}

/// The author can be certain although its own snapshot could not be tested. The answer must not then
/// say that the test fails there.
fn note_unseen_failure(finding: &mut Finding, tester: &Tester<'_>, found: &Break<'_>, blame: &Blame) {
    let searched = found.arrival.as_deref().unwrap_or(found);
    let Break { line, boundary, .. } = searched;
    let named = blame.arrived_by.as_ref().unwrap_or(&blame.step);
    let states = || boundary.good + 1..=boundary.bad;
    let has_failed = |at: &usize| tester.tally(line.tree(*at)).failures > 0;
    let is_unseen = states().any(|at| line.step(at).id == named.id && !has_failed(&at));
    if is_unseen
        && finding.range.is_none()
        && finding.classification != Classification::EarliestObservedFailure
        && let Some(seen) =
            states().find(has_failed).map(|at| line.step(at)).filter(|seen| seen.id != named.id)
    {
        finding.note(format!(
            "No run showed whether the test fails after step {}. It was first seen to fail after step {}.",
            named.number, seen.number
        ));
        let steps = &line.steps[searched.steps()];
        finding.range = Some(StepRange { first: steps[0].clone(), last: line.step(boundary.bad).clone() });
    }
}

/// What is left of the confidence if another step may be the author, with a note on why. `None` if
/// the author is certain.
fn author_in_doubt(finding: &mut Finding, found: &Break<'_>, outcome: &Check, blame: &Blame) -> Option<f64> {
    // The undo proves that these lines are guilty today, and the edit that it wrote them.
    if blame.is_exact_edit && outcome.fixes() && !found.change.hunks.is_empty() {
        return None;
    }
    let Break { line, boundary, .. } = found;
    let (suspects, quality) = line.suspects(boundary.good, boundary.bad);
    let (first, last) = (&line.steps[*suspects.start()], &line.steps[*suspects.end()]);
    let span = if first.session == last.session {
        format!("steps {} to {}", first.number, last.number)
    } else {
        format!(
            "step {} of session {} to step {} of session {}",
            first.number, first.session, last.number, last.session
        )
    };
    let (states, is_known) = (boundary.bad - boundary.good, blame.origin.kind != OriginKind::Unknown);
    let mut factors = Vec::new();
    if quality < StateQuality::Replayed {
        finding.note(format!(
            "The files at this point are {quality}, not recorded, so the change may have come anywhere in {span}."
        ));
        factors.push(trust(quality));
    }
    if states > 1 && line.states[boundary.bad].commit.is_some() {
        finding.note(format!(
            "Runs cannot tell {states} commits apart, so the commit is chosen by who wrote the blamed lines."
        ));
        return Some(BY_AUTHORSHIP);
    } else if states > 1 {
        let choice =
            if is_known { "is the last of them to write a blamed line" } else { "is the first seen to fail" };
        finding.note(format!("Runs cannot tell {span} apart. Step {} {choice}.", blame.step.number));
        factors.push(if is_known { BY_AUTHORSHIP } else { 1.0 / states as f64 });
    }
    if !factors.is_empty() {
        finding.range = Some(StepRange { first: first.clone(), last: last.clone() });
    } else if !blame.origin.exact {
        finding.note(if is_known {
            "That is the oldest commit of this shallow clone, so an earlier one may have made the change."
        } else {
            "The change first shows at this step, but the record does not say who made it."
        });
        factors.push(trust(StateQuality::Inferred));
    }
    factors.into_iter().reduce(|a, b| a * b)
}
