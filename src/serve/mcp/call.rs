//! One call of a tool: the project and session that it is about, and what is added to its result.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use serde_json::Value;

use super::fit::fit;
use crate::app::Workspace;
use crate::app::caller::{self, Caller, OwnSession};
use crate::model::{Hinted, SessionId, hinted};
use crate::repo::Worktree;
use crate::runner::Cancel;
use crate::secrets::{Filter, REDACTED};

/// What the server keeps between calls. The store is not kept open, since that would block `gc`.
pub struct ServerState {
    workspace: Option<PathBuf>,
    /// By project, the session that this client last searched.
    searched: Mutex<BTreeMap<PathBuf, SessionId>>,
}

impl ServerState {
    pub fn new(workspace: Option<PathBuf>) -> Self {
        Self { workspace, searched: Mutex::default() }
    }
}

pub struct ToolCall {
    state: Arc<ServerState>,
    caller: Caller,
    pub cancel: Cancel,
    pub progress: Box<dyn Fn(String) + Send>,
    /// Any folder in the project.
    pub start: PathBuf,
    /// The session that the call names.
    pub session: Option<String>,
    own: Option<OwnSession>,
    filter: OnceCell<Filter>,
    /// What the model should know besides the result.
    pub remarks: Vec<String>,
    /// What was left out of the result.
    pub cut: Vec<String>,
}

impl ToolCall {
    pub fn new(
        state: Arc<ServerState>,
        caller: Caller,
        cancel: Cancel,
        progress: Box<dyn Fn(String) + Send>,
    ) -> Self {
        let (start, filter, remarks, cut) = Default::default();
        Self { state, caller, cancel, progress, start, session: None, own: None, filter, remarks, cut }
    }

    /// The tool's result, or what went wrong. Either goes to the model's provider, so both are filtered here.
    pub fn answer(mut self, tool: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value, String> {
        self.run(tool).map_err(|error| {
            let hinted = error.chain().find_map(|cause| cause.downcast_ref::<Hinted>());
            let hint = hinted.map(|hinted| format!("\nhint: {}", hinted.hint)).unwrap_or_default();
            self.filter().text(&format!("error: {error:#}{hint}")).into_owned()
        })
    }

    /// Chooses the project and the session, from the arguments that every tool takes.
    pub fn select(&mut self, workspace: Option<PathBuf>, session: Option<String>) -> Result<()> {
        self.start = self.folder(workspace)?;
        self.session = session;
        Ok(())
    }

    fn run(&mut self, tool: impl FnOnce(&mut Self) -> Result<Value>) -> Result<Value> {
        let mut result = tool(self)?;
        if !self.remarks.is_empty() {
            result["remarks"] = self.remarks.clone().into();
        }
        let result: Value = serde_json::from_str(&self.filter().to_json(&result)?)?;
        if result["patch"].as_str().is_some_and(|patch| patch.contains(REDACTED)) {
            self.cut.push("patch: secrets are redacted, so it will not apply as it is".into());
        }
        Ok(fit(result, std::mem::take(&mut self.cut)))
    }

    /// Built on first use, so ask for it only once the record has been brought up to date.
    pub fn filter(&self) -> &Filter {
        self.filter.get_or_init(|| crate::app::secrets::filter(&self.start))
    }

    /// Desktop clients start a server in `/`, the home folder or their own, where no record belongs.
    fn folder(&self, given: Option<PathBuf>) -> Result<PathBuf> {
        let is_chosen = given.is_some() || self.state.workspace.is_some();
        let default = self.state.workspace.clone().unwrap_or_else(|| ".".into());
        let start = given.map_or(default.clone(), |given| default.join(given));
        let hint = "call again with `workspace`, the absolute path of the project's folder";
        if !start.is_dir() {
            return Err(hinted(format!("{} is not a folder", start.display()), hint));
        }
        let worktree = Worktree::discover(&start)?;
        if worktree.is_home() || !(is_chosen || worktree.is_project()) {
            return Err(hinted(format!("{} is not a project's folder", worktree.root.display()), hint));
        }
        Ok(start)
    }

    pub fn open(&mut self) -> Result<Workspace> {
        let workspace;
        (workspace, self.own) = caller::open(&self.start, &self.caller)?;
        self.remarks.extend(workspace.problems.iter().cloned());
        Ok(workspace)
    }

    /// The session that is named, else the caller's own.
    pub fn named_or_own(&mut self) -> Option<String> {
        if let (None, Some(OwnSession { id, is_guess: true, .. })) = (&self.session, &self.own) {
            let why = "its transcript is the last that was written";
            self.remarks.push(format!("Session {id} is assumed to be yours, since {why}."));
        }
        self.session.clone().or_else(|| Some(self.own.as_ref()?.id.0.clone()))
    }

    /// The subagent that is calling, unless it asks about a whole session by name.
    pub fn subagent(&self) -> Option<String> {
        if self.session.is_some() { None } else { self.own.as_ref()?.subagent.clone() }
    }

    /// The session whose steps are meant. An agent that has changed nothing yet is asking about
    /// another's work, which `None` leaves to the usual choice.
    pub fn session_of_steps(&mut self, workspace: &Workspace) -> Result<Option<String>> {
        let is_idle = match &self.own {
            Some(own) if self.session.is_none() => workspace.session(Some(&own.id.0))?.changing_steps == 0,
            _ => false,
        };
        Ok(if is_idle { None } else { self.named_or_own() })
    }

    pub fn searched(&self) -> MutexGuard<'_, BTreeMap<PathBuf, SessionId>> {
        self.state.searched.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
