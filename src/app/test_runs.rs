//! The agents' own test runs, as `find` uses them.

use anyhow::Result;

use super::workspace::Workspace;
use crate::model::{SessionId, Source, TestRun, TestStatus, Timestamp, TreeId, hinted};
use crate::store::TestRunRow;

/// Those made in this worktree, oldest first. An imported session's are someone else's word.
fn made_here(workspace: &Workspace) -> Result<Vec<TestRunRow>> {
    let mut imported = workspace.store.sessions()?;
    imported.retain(|session| matches!(session.source, Source::ImportedForeign | Source::ImportedOwn));
    let mut rows = workspace.store.test_runs_since(Timestamp::default())?;
    rows.retain(|row| {
        row.worktree == workspace.worktree.id && imported.iter().all(|session| session.id != row.session)
    });
    Ok(rows)
}

/// Each with the state that it tested.
pub(super) fn by_state(workspace: &Workspace) -> Result<Vec<(TreeId, TestRun)>> {
    Ok(made_here(workspace)?.into_iter().filter_map(|row| Some((row.tree?, row.run))).collect())
}

/// The last one that failed, in `session` if one is given.
pub(super) fn last_failing(workspace: &Workspace, session: Option<&SessionId>) -> Result<TestRun> {
    let hint = "give the command, as in `agentcov find \"pytest -q\"`";
    let is_wanted = |row: &TestRunRow| {
        row.run.status == TestStatus::Failed && session.is_none_or(|id| *id == row.session)
    };
    let Some(TestRunRow { run, .. }) = made_here(workspace)?.into_iter().rfind(is_wanted) else {
        return Err(hinted("no failing test run of an agent is recorded", hint));
    };
    if !run.can_rerun {
        return Err(hinted(
            format!("the agent's last failing test run is not recorded in full: {}", run.command),
            hint,
        ));
    }
    Ok(run)
}
