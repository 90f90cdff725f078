//! Turns the undo that a search found into the patch that `revert` applies to the user's files.

use anyhow::Result;
use gix::bstr::ByteSlice;

use super::context::SearchContext;
use super::finding::{Finding, Purpose, Undo, secret_lines};
use super::later_work::{self, Written};
use super::tester::Tester;
use crate::diagnose::undo::{Undone, undo_within_lines};
use crate::model::TreeId;
use crate::model::dependencies::reinstall_advice;
use crate::runner::Subject;

/// With `--bad` or `--original-tests`, the undo was tested on other files than the user's. This carries
/// it over to theirs, and tests it there.
pub(super) fn carry_undo(
    context: &SearchContext<'_>,
    tester: &mut Tester<'_>,
    finding: &mut Finding,
) -> Result<()> {
    let (Some(today), Some(undo)) = (context.past.today, finding.undo) else { return Ok(()) };
    if today == undo.with || !finding.undo_fixes() {
        return Ok(());
    }
    if let Undone::Clean(tree) = undo_within_lines(context.snapshots, undo.without, undo.with, today)?
        && tree != today
        && is_fix(context, tester, [today, tree])?
    {
        finding.undo = Some(Undo { without: tree, with: today });
    } else if context.options.original_tests && context.past.bad.is_none() {
        finding.note(
            "The tests as they are now do not pass with this undo, so it also puts the original ones back.",
        );
        let tests = Undo { without: undo.with, with: today };
        finding.undo_removes.extend(later_work::removed_by(
            context.snapshots,
            tests,
            tests,
            Written::default(),
        )?);
        finding.undo = Some(Undo { without: undo.without, with: today });
    } else {
        finding
            .note("The undo was not seen to pass on your current files, so `revert` would need `--force`.");
    }
    Ok(())
}

/// Whether the failure is gone from `tree`, and it has none that `today` lacks.
fn is_fix(context: &SearchContext<'_>, tester: &mut Tester<'_>, [today, tree]: [TreeId; 2]) -> Result<bool> {
    tester.observe_whole(Purpose::Verify, Subject::tree(tree))?;
    let Some(run) = tester.runs(tree).iter().find(|run| !run.is_narrowed()).cloned() else {
        return Ok(false);
    };
    if run.exit_code() == Some(0) {
        return Ok(true);
    }
    tester.observe_whole(Purpose::Verify, Subject::tree(today))?;
    let is_old = |failure| !context.failed.shows(failure) && tester.has_shown(today, failure);
    Ok(tester.target.is_gone_in(&run) && run.report.failures.iter().all(is_old))
}

/// Writes out the patch that `revert` would apply, and what to do after it.
pub(super) fn describe_undo(context: &SearchContext<'_>, finding: &mut Finding) -> Result<()> {
    let is_whole_state = |undo: &Undo| undo.with == context.last || Some(undo.with) == context.past.today;
    let Some(undo) = finding.undo.filter(is_whole_state) else { return Ok(()) };
    finding.undo_patch = context.snapshots.patch(undo.with, undo.without)?.to_str_lossy().into_owned();
    let files = context.snapshots.diff(undo.with, undo.without)?;
    for file in &files {
        for side in [file.before, file.after] {
            let secrets = secret_lines(&file.path, &context.snapshots.content_or_empty(side)?);
            if let Some(culprit) = &mut finding.culprit {
                culprit.secret_lines.extend(secrets);
            }
        }
    }
    if let Some(advice) = reinstall_advice(files.iter().map(|file| &file.path)) {
        finding.note(format!("The undo changes dependencies. After `revert`, {advice}."));
    }
    Ok(())
}
