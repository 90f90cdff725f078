//! Hands the record of many sessions to another clone, and imports what others hand over.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Workspace;
use crate::exchange::{self, ImportedSessions};
use crate::model::{Session, Source, Timestamp, hinted};
use crate::report::{self, agent_trace, secrets};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Agentcov { with_prompts: bool },
    AgentTrace,
}

/// With nothing chosen, every session that was recorded here.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Ids, or the starts of them.
    pub sessions: Vec<String>,
    pub agents: Vec<String>,
    /// Sessions that had a step since then, whole.
    pub since: Option<Timestamp>,
}

/// Returns the file's absolute path, and how many sessions it covers.
pub fn export(
    workspace: &Workspace,
    selection: &Selection,
    format: Format,
    file: &Path,
) -> Result<(PathBuf, usize)> {
    let (record, file) = (workspace.recording(), std::path::absolute(file)?);
    let sessions = selected(workspace, selection, format)?;
    report::replace(&workspace.worktree, &file, |out| match format {
        Format::Agentcov { with_prompts } => {
            let options = exchange::Options { filter: &secrets::filter(record)?, with_prompts };
            exchange::export(record, &sessions, options, out)
        }
        Format::AgentTrace => agent_trace::write(out, record, workspace.present_tree()?, &sessions),
    })?;
    if let Some(inside) = workspace.worktree.locate(&file) {
        crate::coverage::OwnReports::note(&workspace.store, inside, false)?;
    }
    Ok((file, sessions.len()))
}

fn selected(workspace: &Workspace, selection: &Selection, format: Format) -> Result<Vec<Session>> {
    let named = selection.sessions.iter().map(|id| Ok(workspace.session(Some(id))?.id));
    let named = named.collect::<Result<Vec<_>>>()?;
    let mut sessions = workspace.store.sessions()?;
    sessions.retain(|session| {
        // The states of a session from another export lack lines, and would be exported wrong.
        (session.source != Source::ImportedForeign || format == Format::AgentTrace)
            && (named.is_empty() || named.contains(&session.id))
            && (selection.agents.is_empty() || selection.agents.contains(&session.agent))
            && selection.since.is_none_or(|since| session.updated_at >= since)
    });
    if sessions.is_empty() {
        return Err(hinted(
            "there is no session to export",
            "run `agentcov sessions` to list those recorded here",
        ));
    }
    sessions.sort_by_key(|session| session.started_at);
    Ok(sessions)
}

/// `None`, having changed nothing, if `file` is not an export.
pub fn import(workspace: &mut Workspace, file: &Path) -> Result<Option<ImportedSessions>> {
    let mut import = || -> Result<_> {
        // A pipe can be read only once, and is left to the reader of lists.
        if !file.metadata()?.is_file() {
            return Ok(None);
        }
        let mut start = Vec::new();
        File::open(file)?.take(2).read_to_end(&mut start)?;
        if !exchange::is_export(&start) {
            return Ok(None);
        }
        let packed = BufReader::new(File::open(file)?);
        workspace.update(|ingest| exchange::import(ingest, packed)).map(Some)
    };
    import().with_context(|| format!("cannot import {}", file.display()))
}
