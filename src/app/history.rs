//! A session's steps, its status, and the changes between steps.

use std::path::PathBuf;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::gc::DroppedContents;
use crate::hook::log;
use crate::model::{RelPath, SCHEMA_VERSION, Session, Step, StepKind, TestRun, TreeId, hinted};
use crate::snapshot::{SkipReason, WorkingCopy};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Steps {
    pub schema_version: u32,
    pub steps: Vec<Step>,
    /// The whole text of the prompts that are cut in `steps`, each once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(default)]
    pub long_prompts: Vec<LongPrompt>,
    /// The agent's own runs of the tests, in the order of their steps.
    pub test_runs: Vec<StepTestRun>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct StepTestRun {
    pub step: u32,
    #[serde(flatten)]
    pub run: TestRun,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct LongPrompt {
    /// The first step made under it.
    pub step: u32,
    pub text: String,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Status {
    pub schema_version: u32,
    pub root: PathBuf,
    /// How many sessions are recorded.
    pub sessions: usize,
    /// The session that commands work on.
    pub session: Option<Session>,
    pub last_step: Option<Step>,
    /// How many files differ from that step's.
    pub files_changed_since: Option<usize>,
    /// Files that are there, but in no state.
    pub not_captured: Vec<NotCaptured>,
    /// Why the project has no states, when it has none.
    pub no_states: Option<String>,
    /// How many failures the hooks have logged.
    pub hook_failures: usize,
    pub dropped_contents: DroppedContents,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct NotCaptured {
    pub path: String,
    pub reason: SkipReason,
}

pub fn steps(workspace: &Workspace, session: Option<&str>) -> Result<Steps> {
    let (store, session) = (&workspace.store, workspace.session(session)?.id);
    let long_prompts =
        store.long_prompts(&session)?.into_iter().map(|(step, text)| LongPrompt { step, text });
    Ok(Steps {
        schema_version: SCHEMA_VERSION,
        steps: store.steps(&session)?,
        long_prompts: long_prompts.collect(),
        test_runs: store
            .test_runs_of(&session)?
            .into_iter()
            .map(|row| StepTestRun { step: row.number, run: row.run })
            .collect(),
    })
}

pub fn status(workspace: &Workspace, session: Option<&str>) -> Result<Status> {
    let sessions = workspace.store.sessions()?.len();
    let session = (sessions > 0 || session.is_some()).then(|| workspace.session(session)).transpose()?;
    let last_step = session.as_ref().map(|session| step(workspace, session, session.steps)).transpose()?;
    let trees = last_step.as_ref().and_then(|step| step.tree).zip(workspace.present_tree().ok());
    let skipped = workspace.present.iter().flat_map(|present| &present.skipped);
    Ok(Status {
        schema_version: SCHEMA_VERSION,
        root: workspace.worktree.root.clone(),
        sessions,
        session,
        last_step,
        files_changed_since: trees
            .map(|(last, present)| workspace.snapshots.diff(last, present))
            .transpose()?
            .map(|changes| changes.len()),
        not_captured: skipped
            .map(|(path, reason)| NotCaptured { path: path.clone(), reason: *reason })
            .collect(),
        no_states: workspace.present.as_ref().err().map(ToString::to_string),
        hook_failures: log::read(&workspace.worktree).len(),
        dropped_contents: DroppedContents::of(&workspace.snapshots.dropped()?),
    })
}

pub struct Diff {
    pub patch: Vec<u8>,
    /// Files that the patch leaves out, because the step that it leads to did not capture them.
    pub not_captured: Vec<RelPath>,
}

/// What the step `first` changed or, with `last`, all that differs between the two.
pub fn diff(workspace: &Workspace, session: Option<&str>, first: u32, last: Option<u32>) -> Result<Diff> {
    let (session, snapshots) = (workspace.session(session)?, &workspace.snapshots);
    let state = |number| step(workspace, &session, number).and_then(|step| Ok((tree_of(&step)?, step.at)));
    let to = state(last.unwrap_or(first))?;
    let mut from = state(if last.is_some() { first } else { first.saturating_sub(1) })?;
    // Other sessions may have changed files since this session's step before. That is no outside change.
    let own = workspace.store.step_by_id(step(workspace, &session, first)?.id)?;
    if let (None, Some(Step { kind: StepKind::Outside, before: Some(before), .. })) = (last, own) {
        from.0 = before;
    }
    let not_captured = WorkingCopy::new(snapshots, &workspace.worktree).uncaptured_between(from, to)?;
    let removals: Vec<_> = not_captured.iter().map(|path| (path.clone(), None)).collect();
    Ok(Diff { patch: snapshots.patch(snapshots.edit_tree(from.0, &removals)?, to.0)?, not_captured })
}

pub fn step(workspace: &Workspace, session: &Session, number: u32) -> Result<Step> {
    workspace.store.step(&session.id, number)?.ok_or_else(|| no_such_step(number, session.steps as usize))
}

pub fn numbered(steps: &[Step], number: u32) -> Result<&Step> {
    steps.get(number as usize).ok_or_else(|| no_such_step(number, steps.len().saturating_sub(1)))
}

fn no_such_step(number: u32, last: usize) -> anyhow::Error {
    hinted(
        format!("there is no step {number}: the session ends at step {last}"),
        "run `agentcov steps` to list them",
    )
}

pub fn tree_of(step: &Step) -> Result<TreeId> {
    if step.worktree.is_exported() {
        return Err(no_files_in_export(&step.session));
    }
    captured(step.tree, step.number)
}

pub(super) fn no_files_in_export(session: &crate::model::SessionId) -> anyhow::Error {
    hinted(
        format!("session {session} came from an export, which holds no files"),
        "ask its author for `agentcov bundle export`, or name a session that was recorded here",
    )
}

pub(super) fn captured(tree: Option<TreeId>, step: u32) -> Result<TreeId> {
    tree.ok_or_else(|| {
        hinted(format!("the files of step {step} were not captured"), "run `agentcov status` to see why")
    })
}
