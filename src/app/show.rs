//! `show`: everything that is known about one step.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Workspace, history};
use crate::agents::{self, Words};
use crate::model::{Call, SCHEMA_VERSION, Session, Step};

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ShownStep {
    pub schema_version: u32,
    pub step: Step,
    /// The call's command or, for another tool, its name and what it was given.
    pub command: Option<String>,
    /// From the transcript. Absent when that is gone, or does not hold the call.
    pub result: Option<CallResult>,
    /// From the transcript. Also absent for formats in which agentcov cannot find the agent's messages.
    pub said: Option<Words>,
    /// What the step changed. Absent when its files were not captured.
    pub patch: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct CallResult {
    pub failed: bool,
    /// Of a command, where the transcript gives it.
    pub exit_code: Option<i64>,
    /// What the model was sent, where the transcript keeps it.
    pub output: Option<String>,
}

pub fn show(workspace: &Workspace, session: Option<&str>, number: u32) -> Result<ShownStep> {
    let session = workspace.session(session)?;
    let step = history::step(workspace, &session, number)?;
    // An export holds no source text.
    let patch = if step.tree.is_none() || step.worktree.is_exported() {
        None
    } else if step.files.is_empty() {
        Some(String::new())
    } else {
        let diff = history::diff(workspace, Some(&session.id.0), number, None)?;
        Some(String::from_utf8_lossy(&diff.patch).into_owned())
    };
    let (call, said) = from_transcript(workspace, &session, &step)?.unzip();
    let result = call.map(|call| CallResult {
        failed: call.failed,
        exit_code: call.exit_code,
        output: call.output.text().map(String::from),
    });
    let command = workspace.store.call_of(step.id)?.map(|call| call.command);
    Ok(ShownStep { schema_version: SCHEMA_VERSION, step, command, result, said: said.flatten(), patch })
}

fn from_transcript(
    workspace: &Workspace,
    session: &Session,
    step: &Step,
) -> Result<Option<(Call, Option<Words>)>> {
    let store = &workspace.store;
    let (Some(id), Some(key), Some(agent)) =
        (&step.tool_use_id, store.find_session(&session.id)?, agents::named(&session.agent))
    else {
        return Ok(None);
    };
    let Some(cursor) = store.transcript_cursors(Some(key))?.pop().filter(|cursor| cursor.path.exists())
    else {
        return Ok(None);
    };
    match agent.identify(&cursor.path)?.iter().find(|transcript| transcript.session == session.id) {
        Some(transcript) => agents::call_with_words(agent, transcript, id),
        None => Ok(None),
    }
}
