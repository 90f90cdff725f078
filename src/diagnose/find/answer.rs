//! Turns the changes that a search found into causes, a classification and a confidence.

use anyhow::Result;

use super::check::{Check, Effect};
use super::context::SearchContext;
use super::culprit::{Break, Chain};
use super::finding::{Cause, Classification, Finding, StepRange, Undo, UndoExtent, secret_lines};
use super::lab::named;
use super::later_work;
use crate::frameworks::Failure;
use crate::model::{StateQuality, StepKind};

/// What is left of the confidence when steps are told apart by who wrote the lines, not by runs.
const BY_AUTHORSHIP: f64 = 0.9;
/// And when undoing the culprit leaves the failure there.
const UNFIXED: f64 = 0.5;

/// How much a verdict on states of this quality is worth. These are judgements, not measurements.
pub(super) fn trust(quality: StateQuality) -> f64 {
    match quality {
        StateQuality::Captured | StateQuality::Replayed => 1.0,
        StateQuality::Inferred => 0.75,
        StateQuality::Unknown => 0.5,
    }
}

/// Adds the causes of some `failures`. The first that is ever added decides the classification.
pub(super) fn add_causes(
    context: &SearchContext<'_>,
    finding: &mut Finding,
    chain: &Chain<'_>,
    failures: &[Failure],
) -> Result<()> {
    let Some((_, outcome)) = chain.last() else { return Ok(()) };
    for (found, check) in chain {
        if let Some(reason) = &found.change.not_reduced {
            finding.note(format!("The step was not reduced, since {reason}."));
        }
        let cause = Cause {
            undo_fixes: outcome.fixes(),
            failures: named(failures),
            ..describe_cause(context, found, check, outcome.fixes())?
        };
        if let Some(undone) = check.undone.filter(|_| outcome.fixes()) {
            let own = found.line.change_of(&cause.step);
            finding.undo_removes.extend(later_work::removed_by(
                context.snapshots,
                undone,
                &cause.hunks,
                own,
            )?);
        }
        if finding.culprit.is_none() {
            classify(context, finding, found, outcome, &cause);
            let tried = check.tree.map(|tree| Undo { without: tree, with: context.last });
            finding.undo = Some(tried.unwrap_or_else(|| found.change.narrowest()));
            finding.culprit = Some(cause);
        } else {
            finding.other_causes.push(cause);
        }
    }
    if let Some(tree) = outcome.tree.filter(|_| outcome.fixes()) {
        finding.undo = Some(Undo { without: tree, with: context.last });
    }
    Ok(())
}

/// Writes out the patch that `revert` would apply.
pub(super) fn describe_undo(context: &SearchContext<'_>, finding: &mut Finding) -> Result<()> {
    let Some(undo) = finding.undo.filter(|undo| undo.with == context.last) else { return Ok(()) };
    let patch = context.snapshots.patch(undo.with, undo.without)?;
    finding.undo_patch = String::from_utf8_lossy(&patch).into_owned();
    for file in context.snapshots.diff(undo.with, undo.without)? {
        for side in [file.before, file.after] {
            let secrets = secret_lines(&file.path, &context.snapshots.content_or_empty(side)?);
            if let Some(culprit) = &mut finding.culprit {
                culprit.secret_lines.extend(secrets);
            }
        }
    }
    Ok(())
}

fn describe_cause(
    context: &SearchContext<'_>,
    found: &Break<'_>,
    check: &Check,
    is_fixed: bool,
) -> Result<Cause> {
    let Break { line, boundary, change, .. } = found;
    let (good, bad) = found.steps();
    let writers = match boundary.bad - boundary.good {
        1 => Vec::new(),
        _ => line.writers(context.snapshots, good + 1..=bad, &change.hunks)?,
    };
    let mut secrets = Vec::new();
    for file in context.snapshots.diff(change.before, change.only)? {
        for side in [file.before, file.after] {
            secrets.extend(secret_lines(&file.path, &context.snapshots.content_or_empty(side)?));
        }
    }
    let is_in_chain = is_fixed && !check.fixes();
    Ok(Cause {
        step: line.steps[writers.last().copied().unwrap_or(bad)].clone(),
        patch: String::from_utf8_lossy(&context.snapshots.patch(change.before, change.only)?).into_owned(),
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

fn classify(
    context: &SearchContext<'_>,
    finding: &mut Finding,
    found: &Break<'_>,
    outcome: &Check,
    cause: &Cause,
) {
    let Break { line, boundary, change, earlier_break } = found;
    let (suspects, quality) = line.suspects(boundary.good, boundary.bad);
    let (first, last) = (&line.steps[*suspects.start()], &line.steps[*suspects.end()]);
    let span = format!("{} to {}", first.number, last.number);
    let mut confidence = boundary.probability * trust(quality);
    let mut is_sure = quality >= StateQuality::Replayed;
    if !is_sure {
        finding.note(format!("The files at this point are {quality}, not recorded, so the change may have come anywhere in steps {span}."));
    }
    if boundary.bad - boundary.good > 1 {
        is_sure = false;
        let by_lines = !cause.written_by.is_empty();
        confidence *= if by_lines { BY_AUTHORSHIP } else { 1.0 / (boundary.bad - boundary.good) as f64 };
        let choice =
            if by_lines { "is the last of them to write a guilty line" } else { "is the first seen to fail" };
        finding.note(format!("Runs cannot tell steps {span} apart. Step {} {choice}.", cause.step.number));
    }
    finding.range = (!is_sure).then(|| StepRange { first: first.clone(), last: last.clone() });
    match outcome.result {
        Effect::StillFails => (is_sure, confidence) = (false, confidence * UNFIXED),
        Effect::Untried => is_sure = false,
        Effect::Fixes(_) if outcome.extent == UndoExtent::Step && !cause.hunks.is_empty() => {
            finding.note(
                "The guilty lines cannot be undone alone, so `revert` takes back all that changed with them.",
            );
        }
        Effect::Fixes(_) | Effect::Conflicts | Effect::FailsOtherwise(_) => {}
    }
    if cause.step.kind == StepKind::Start {
        finding.note("The change was made between two sessions.");
    } else if context.past.steps.last().is_some_and(|last| last.session != cause.step.session) {
        finding.note("The session began broken, so the search went on into earlier ones.");
    }
    if !change.evidence.is_steady() {
        finding.flaky = Some(boundary.rates);
    }

    let (good, first_bad) = match earlier_break {
        Some((good, bad)) => (*good, &line.steps[*bad]),
        None => (found.steps().0, &cause.step),
    };
    if earlier_break.is_some() {
        finding.note(format!(
            "Step {} broke it first, but that break is no longer the cause.",
            first_bad.number
        ));
    }
    finding.classification = match (is_sure, earlier_break) {
        (_, Some(_)) => Classification::EarliestObservedFailure,
        (true, None) => Classification::ConfirmedFirstRegression,
        (false, None) => Classification::ProbableFirstRegression,
    };
    finding.confidence = confidence;
    finding.first_bad_step = Some(first_bad.clone());
    finding.last_good_step = Some(line.steps[good].clone());
}
