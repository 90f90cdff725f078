//! The command that carries a forked session's conversation on.

use anyhow::Result;

use crate::agents::{self, Resume};
use crate::model::{SessionId, Step};
use crate::store::Store;

/// For the conversation as it was after the last of `kept`. `None` if the agent cannot fork one, or
/// its transcript is not on this machine.
pub(super) fn after(store: &Store, session: &SessionId, kept: &[Step]) -> Result<Option<Resume>> {
    let Some(key) = store.find_session(session)? else { return Ok(None) };
    let Some(cursor) = store.transcript_cursors(Some(key))?.pop() else { return Ok(None) };
    let Some(agent) = agents::named(&cursor.agent) else { return Ok(None) };
    // A subagent's calls are not in the main conversation, and before any call there is nothing to keep.
    let mut own_steps = kept.iter().rev().filter(|step| step.subagent.is_none());
    let Some(call) = own_steps.find_map(|step| step.tool_use_id.as_deref()) else { return Ok(None) };
    // The files can be put back without the transcript, so one that cannot be read is no error.
    let transcripts = agent.identify(&cursor.path).unwrap_or_default();
    let transcript = transcripts.iter().find(|transcript| transcript.session == *session);
    Ok(transcript.and_then(|transcript| agent.resume(transcript, Some(call)).ok().flatten()))
}
