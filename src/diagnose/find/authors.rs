//! Asks `history` who wrote the lines that a step brought.

use anyhow::Result;

use super::arrival::Lines;
use super::context::SearchContext;
use super::timeline::Timeline;
use crate::history::{Origin, OriginKind};
use crate::model::{Step, StepKind};

pub(super) fn origin(kind: OriginKind) -> Origin {
    Origin { kind, step: None, commit: None, candidates: Vec::new(), exact: true }
}

/// Who wrote `lines`, which `step` brought. It is one of `span`, the steps that runs did not tell apart.
pub(super) fn origins_at(
    context: &SearchContext<'_>,
    span: &[Step],
    step: &Step,
    lines: &Lines,
) -> Result<Vec<Origin>> {
    let history = &context.past.history;
    if let (Some(tree), true) = (step.tree, span.len() > 1) {
        // An edit that only moved the lines is not their author if another step of the span is.
        let written = history.lines(&lines.path, tree, &lines.added, Some(step.id))?;
        let is_in_span = |origin: &Origin| {
            origin.step.as_ref().is_some_and(|author| span.iter().any(|step| step.id == author.id))
        };
        if !written.is_empty() && written.iter().all(|found| is_in_span(&found.origin)) {
            return Ok(written.into_iter().map(|found| found.origin).collect());
        }
    }
    let changed = history.change(step.id, &lines.path, &lines.removed, &lines.added)?;
    let origins: Vec<Origin> = changed.into_iter().map(|found| found.origin).collect();
    if matches!(step.kind, StepKind::Snapshot | StepKind::Wrap) {
        // Such a step does not say how it made its change. If the earlier author's work was never set
        // aside, as by a checkout or a stash, then the lines were taken out and written anew.
        let line = Timeline::new(&context.past.steps);
        let stayed = |author: &Step| (0..=line.last()).any(|at| line.step(at).id == author.id);
        if origins.iter().all(|origin| origin.step.as_ref().is_some_and(stayed)) {
            return Ok(vec![Origin { step: Some(step.clone()), ..origin(OriginKind::Step) }]);
        }
    }
    Ok(origins)
}
