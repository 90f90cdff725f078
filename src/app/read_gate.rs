//! The read gate: when an agent stops, sends it back to the changed lines that it has not read.
//!
//! Each round must leave fewer lines unread than the one before, so the gate always lets go in the end.

use std::fmt::Write;

use anyhow::Result;
use serde::Serialize;

use super::Workspace;
use super::coverage::{Query, UnreadFile, unread};

/// The message lists no more than this. The rest follow in a later round.
const MAX_FILES: usize = 40;
const MAX_RANGES: usize = 20;

/// The reply to a Stop hook, in the form that Claude Code and Codex share.
#[derive(Debug, PartialEq, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Reply {
    /// Makes the agent go on. `reason` goes to the model.
    SendBack { decision: &'static str, reason: String },
    /// Lets the agent stop, and tells the user.
    Warn { system_message: String },
}

impl Reply {
    pub fn warning(problem: &str) -> Self {
        Self::Warn { system_message: format!("agentcov's read gate: {problem}") }
    }
}

/// `None` when the session has read every line changed since `revision`. `was_sent_back` says that
/// this stop follows an earlier one in the same turn.
pub fn check(
    workspace: &Workspace,
    session: &str,
    revision: &str,
    was_sent_back: bool,
) -> Result<Option<Reply>> {
    let query = Query { sessions: vec![session.into()], diff: Some(revision.into()), ..Query::default() };
    let files = unread(workspace, &query, None)?.files;
    let lines: u64 = files.iter().map(|file| u64::from(file.unread_lines)).sum();
    let fact = format!("read-gate {session}");
    let last_round: Option<u64> = if was_sent_back { workspace.store.fact(&fact)? } else { None };
    workspace.store.set_fact(&fact, &lines)?;
    if lines == 0 {
        return Ok(None);
    }
    if last_round.is_some_and(|last| lines >= last) {
        let list = format!("agentcov unread --session {session} --diff {revision}");
        let problem = format!(
            "the agent made no progress, and stopped. Changed lines still unread: {lines}. See `{list}`."
        );
        return Ok(Some(Reply::warning(&problem)));
    }
    Ok(Some(Reply::SendBack {
        decision: "block",
        reason: request(&files, revision, &workspace.worktree.root)?,
    }))
}

fn request(files: &[UnreadFile], revision: &str, root: &std::path::Path) -> Result<String> {
    let mut text = format!(
        "You have not read all the lines that changed since {revision}. Read these lines of the files in {} \
         before you finish. A search result does not count as a read.\n",
        root.display()
    );
    for file in files.iter().take(MAX_FILES) {
        let ranges = file.unread_ranges.ranges();
        let mut listed: Vec<_> = ranges.iter().take(MAX_RANGES).map(ToString::to_string).collect();
        if let (Some(next), Some(last)) = (ranges.get(MAX_RANGES), ranges.last()) {
            listed.push(format!("{}-{}", next.start, last.end));
        }
        // Quoted, because the branch under review chose the name.
        write!(text, "\n{:?}: {}", file.path.as_str(), listed.join(", "))?;
    }
    if files.len() > MAX_FILES {
        write!(text, "\n\n{} more files will follow.", files.len() - MAX_FILES)?;
    }
    Ok(text)
}
