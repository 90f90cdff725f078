//! Which recorded session an agent that calls us is.

use std::path::Path;

use anyhow::Result;

use super::{Workspace, backfill};
use crate::agents::{self, Transcript};
use crate::ingest::Ingest;
use crate::model::{SessionId, StepKind, Timestamp};

/// An agent writes to its transcript whenever it makes a call, so its own is at most this old.
const FRESH_SECONDS: i64 = 10 * 60;

/// What an MCP client says of itself.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub program: String,
    /// Text that came with the call, which may hold the call's id or the session's.
    pub labels: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct OwnSession {
    pub id: SessionId,
    /// Set when a hook has told that the caller is one.
    pub subagent: Option<String>,
    /// Nothing names it: it is only the agent's latest in this project.
    pub is_guess: bool,
}

/// Opens the record with the caller's session in it, from its transcript if no hook tells of it.
pub fn open(start: &Path, caller: &Caller) -> Result<(Workspace, Option<OwnSession>)> {
    let (mut workspace, own) = Workspace::open_and(start, |ingest| Ok(own_session(ingest, caller)))?;
    let own = own.unwrap_or_else(|error| {
        workspace.problems.push(format!("your session could not be imported: {error:#}"));
        None
    });
    Ok((workspace, own))
}

fn own_session(ingest: &Ingest<'_>, caller: &Caller) -> Result<Option<OwnSession>> {
    if let Some((id, subagent)) = ingest.store.session_labelled(&caller.labels)? {
        return Ok(Some(OwnSession { id, subagent, is_guess: false }));
    }
    let Some(agent) = agents::behind_mcp_client(&caller.program) else { return Ok(None) };
    let is_named = |transcript: &Transcript| caller.labels.contains(&transcript.session.0);
    let fresh = Timestamp::now().plus_seconds(-FRESH_SECONDS);
    let transcripts = backfill::transcripts_of(ingest.worktree, agent)?.into_iter();
    let Some(transcript) = transcripts
        .filter(|transcript| is_named(transcript) || transcript.last_written() >= fresh)
        .max_by_key(|transcript| (is_named(transcript), transcript.last_written()))
    else {
        return Ok(None);
    };
    ingest.store.allow_again(&transcript.session)?;
    ingest.backfill(&transcript)?;
    // A session whose first call this is has read nothing, which is not the same as being unknown.
    if !ingest.store.sessions()?.iter().any(|session| session.id == transcript.session) {
        ingest.add_present(&transcript.session, transcript.agent.as_str(), StepKind::Outside, "")?;
    }
    Ok(Some(OwnSession { is_guess: !is_named(&transcript), id: transcript.session, subagent: None }))
}
