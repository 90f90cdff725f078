//! `revert`: takes back one step or the lines that a search blamed, and keeps the later work.

use anyhow::Result;

use super::apply::{conclude, doubts, present, record, refuse_unnamed_import, withheld};
use super::outcome::{Options, Rewound};
use crate::app::Workspace;
use crate::app::find::Found;
use crate::app::history::{numbered, tree_of};
use crate::ingest::Ingest;
use crate::model::{SessionId, hinted};
use crate::repo::{Lock, Worktree};
use crate::rewind::{self, Plan, Planner, first_seen};
use crate::snapshot::{FileChange, SnapshotStore};

/// Takes back one step, or else what the last search blamed, and keeps the work done since.
pub fn revert(workspace: &mut Workspace, step: Option<u32>, options: &Options) -> Result<Rewound> {
    let named = options.session.as_deref();
    let session = (step.is_some() || named.is_some()).then(|| workspace.session(named)).transpose()?;
    let session = session.map(|session| session.id);
    let rewound = workspace.update(|ingest| {
        let planner = Planner::new(ingest.worktree, ingest.snapshots, options.force);
        let (plan, warnings) = match step.zip(session.as_ref()) {
            Some((step, session)) => plan_step(ingest, planner, session, step, options.force)?,
            None => plan_culprit(ingest, planner, session.as_ref(), options.search)?,
        };
        refuse_unnamed_import(ingest, &plan.rewind.session, options)?;
        conclude(ingest, plan, warnings, options)
    })?;
    record(workspace, rewound)
}

fn plan_step(
    ingest: &Ingest<'_>,
    planner: Planner<'_>,
    session: &SessionId,
    number: u32,
    force: bool,
) -> Result<(Plan, Vec<String>)> {
    let steps = ingest.store.steps(session)?;
    let (step, earlier) = (numbered(&steps, number)?, &steps[..number as usize]);
    if number == 0 && step.files.is_empty() {
        return Err(hinted(
            "step 0 is the start, and changed nothing",
            "run `agentcov fork 0` to go back to it",
        ));
    }
    // After a gap, the session's previous step lacks what other sessions did meanwhile.
    let before = step.before.map_or_else(|| tree_of(earlier.last().unwrap_or(step)), Ok)?;
    let withheld = withheld(ingest, session)?;
    let trees = [withheld.put_into(before)?, withheld.put_into(tree_of(step)?)?, present(ingest)?.tree];
    let warnings = doubts(&Vec::from_iter(earlier.last().into_iter().chain([step])), force)?;
    Ok((planner.revert(format!("revert of step {number}"), session, trees, first_seen(earlier))?, warnings))
}

fn plan_culprit(
    ingest: &Ingest<'_>,
    planner: Planner<'_>,
    session: Option<&SessionId>,
    search: Option<i64>,
) -> Result<(Plan, Vec<String>)> {
    let hint = "run `agentcov find \"TEST COMMAND\"` first, or name a step";
    let found = match (search, session) {
        (Some(id), _) => ingest.store.search::<Found>(id)?,
        (None, Some(session)) => ingest.store.last_search(session)?,
        (None, None) => ingest.store.last_search_in(&ingest.worktree.id)?,
    };
    let found = found.ok_or_else(|| hinted("no search has been made", hint))?;
    let finding = &found.finding;
    if finding.from_bundle {
        return Err(hinted("the last search came in a bundle, and was not checked here", hint));
    }
    let Some(undo) = finding.undo else {
        return Err(hinted(format!("the last search blamed no step ({})", finding.classification), hint));
    };
    let label = format!("revert of the culprit in {}", finding.undone_changes().join(" and "));
    let since = finding.last_good_step.as_ref().map(|step| step.at).unwrap_or_default();
    let present = present(ingest)?.tree;
    let mut plan = planner.revert(label, &found.session, [undo.without, undo.with, present], since)?;
    if !plan.rewind.replacements.is_empty() {
        plan.refusals = rewind::refusals(ingest.snapshots, finding, undo, present, &plan.left_alone)?;
    }
    Ok((plan, Vec::new()))
}

/// Applies the revert of `commit-delta`, whose contents are in `source`, so that `revert --undo` can
/// take it back. That program needs no record, so only the files that change are stored.
pub(in crate::app) fn revert_unrecorded(
    worktree: &Worktree,
    source: &SnapshotStore,
    changes: &[FileChange],
) -> Result<()> {
    worktree.create_store()?;
    let snapshots = SnapshotStore::open(&worktree.repository.snapshots_dir())?;
    let _one_rewind_at_a_time = Lock::wait(&worktree.repository.store_dir().join("ingest.lock"))?;
    for entry in changes.iter().filter_map(|change| change.after) {
        snapshots.put_blob(&source.blob(entry.blob)?)?;
    }
    let (label, session) = ("revert by commit-delta".into(), SessionId("commit-delta".into()));
    let plan = Planner::new(worktree, &snapshots, false).revert_files(label, &session, changes)?;
    if let Some(conflict) = plan.conflicts.first() {
        let message = format!("nothing was reverted: {}", conflict.message);
        return Err(hinted(message, "move it aside and run commit-delta again"));
    }
    if plan.rewind.replacements.is_empty() {
        Ok(())
    } else {
        rewind::carry_out(worktree, &snapshots, &plan.rewind)
    }
}
