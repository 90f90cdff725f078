//! `sessions`: lists the recorded sessions, and finds one by what it did.

use std::collections::BTreeSet;

use anyhow::Result;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use crate::model::{SCHEMA_VERSION, Session, SessionId, Timestamp, WorktreeId};
use crate::repo::{BranchLog, Git};

/// The default lists every session.
#[derive(Clone, Debug, Default)]
pub struct SessionQuery {
    /// Text in a prompt, a command or the path of a changed file, in any case.
    pub grep: Option<String>,
    /// Only sessions that were still active then.
    pub since: Option<Timestamp>,
    pub agents: Vec<String>,
    pub branch: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Sessions {
    pub schema_version: u32,
    /// Oldest first.
    pub sessions: Vec<ListedSession>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ListedSession {
    #[serde(flatten)]
    pub session: Session,
    /// The branches that were checked out during its steps, as far as git's reflogs still tell.
    pub branches: BTreeSet<String>,
    /// How many different files it changed.
    pub changed_files: u32,
}

pub fn sessions(workspace: &Workspace, query: &SessionQuery) -> Result<Sessions> {
    let store = &workspace.store;
    let matching = query.grep.as_deref().map(|text| store.sessions_mentioning(text)).transpose()?;
    let (mut branches, changed_files) = (branches(workspace)?, store.changed_file_counts()?);
    let mut sessions = Vec::new();
    for session in store.sessions()? {
        let branches = branches.remove(&session.id).unwrap_or_default();
        if matching.as_ref().is_none_or(|matching| matching.contains(&session.id))
            && query.since.is_none_or(|since| session.updated_at >= since)
            && (query.agents.is_empty() || query.agents.contains(&session.agent))
            && query.branch.as_ref().is_none_or(|branch| branches.contains(branch))
        {
            let changed_files = changed_files.get(&session.id).copied().unwrap_or(0);
            sessions.push(ListedSession { session, branches, changed_files });
        }
    }
    Ok(Sessions { schema_version: SCHEMA_VERSION, sessions })
}

fn branches(workspace: &Workspace) -> Result<FxHashMap<SessionId, BTreeSet<String>>> {
    let mut logs: FxHashMap<WorktreeId, BranchLog> = FxHashMap::default();
    for worktree in workspace.worktree.repository.existing_worktrees()? {
        logs.extend(Git::open(&worktree)?.map(|git| (worktree.id, git.branch_log())));
    }
    let mut branches: FxHashMap<SessionId, BTreeSet<String>> = FxHashMap::default();
    for (session, worktree, time) in workspace.store.local_step_times()? {
        if let Some(branch) = logs.get(&worktree).and_then(|log| log.branch_at(time)) {
            branches.entry(session).or_default().insert(branch.into());
        }
    }
    Ok(branches)
}
