//! The format for an agent that has no module here: steps as JSON Lines, as a JSON array, or under
//! `steps` in an object.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::format::{About, Format};
use super::tools;
use crate::agents::Transcript;
use crate::agents::shared::clock;
use crate::agents::shared::results::completion_tokens;
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{items, result_text, unwrapped};
use crate::model::{Action, Call, Change, FileEdit, Output, Timestamp, patch};

/// A step has at least one of these.
pub const KEYS: [&str; 8] = [
    "tool_name",
    "step_number",
    "tool_args",
    "tool_result",
    "agent_thought",
    "user_prompt",
    "files_affected",
    "commit_hash",
];

/// A whole trajectory. A file may also be only its steps, as an array or one on each line.
#[derive(Deserialize, JsonSchema)]
pub struct Trajectory {
    #[serde(default)]
    pub metadata: Metadata,
    pub steps: Vec<Step>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Metadata {
    /// Made from the file's name and first step when absent.
    pub session_id: Option<String>,
    /// The project's folder where the agent ran.
    #[serde(alias = "workspace", alias = "workspace_root")]
    pub cwd: Option<String>,
    /// The commit that was checked out at the start.
    pub base_commit: Option<String>,
}

/// One tool call, one prompt, or both. Steps are taken in the file's order, and other fields are ignored.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Step {
    /// When the call ended: RFC 3339, local time without a zone, or seconds since the epoch.
    pub timestamp: Value,
    /// What the person asked for, from this step on.
    pub user_prompt: Option<String>,
    /// Common names are understood, such as `bash`, `read_file`, `grep`, `write_file` and `edit_file`.
    pub tool_name: Option<String>,
    /// Such as `command`, `path`, `start_line`, `end_line`, `pattern`, `content`, `old_string` and `new_string`.
    pub tool_args: Value,
    /// The text that the model was sent. Without it, reads are only inferred.
    pub tool_result: Value,
    /// The tool reported an error.
    pub failed: bool,
    /// The folder in which the call ran.
    pub cwd: Option<String>,
    /// The files that the step changed or, for a read with no path, the files that it read.
    pub files_affected: Option<Vec<String>>,
    /// What the step changed, as a unified diff. It outranks the arguments.
    pub diff: Option<String>,
    /// A commit that holds the files after the step, used when nothing else tells what changed.
    pub commit_hash: Option<String>,
    /// Of the request that led to the step: `prompt_tokens`, `completion_tokens` and `cached_tokens`.
    pub usage: Value,
    /// The model that the request went to.
    pub model: Option<String>,
}

pub const FORMAT: Format = Format { fits, about, read };

/// Hook payloads and other agents' events also name a tool.
pub fn is_step(step: &Value) -> bool {
    let is_foreign = ["hook_event_name", "event_type", "kind"].iter().any(|key| step.get(key).is_some());
    !is_foreign && KEYS.iter().any(|key| step.get(key).is_some())
}

fn steps(file: &Value) -> &[Value] {
    items(file.get("steps").unwrap_or(file))
}

fn fits(file: &Value) -> bool {
    steps(file).iter().any(is_step)
}

fn about(file: &Value) -> About {
    let Metadata { session_id, cwd, base_commit } =
        Metadata::deserialize(&file["metadata"]).unwrap_or_default();
    let started = steps(file).first().and_then(|step| clock::of(&step["timestamp"]));
    About { id: session_id, cwd, commit: base_commit, started }
}

fn read(file: &Value, transcript: &Transcript, out: &mut Sink) {
    let mut parser = Steps::new(transcript);
    for step in steps(file) {
        parser.count += 1;
        match Step::deserialize(step) {
            Ok(step) => parser.take(step, out),
            Err(_) => out.skip("record of an unknown shape"),
        }
    }
}

pub struct Steps {
    session: String,
    started: Timestamp,
    count: u64,
}

impl Parser for Steps {
    type Context = u64;

    fn context(&mut self) -> &mut u64 {
        &mut self.count
    }

    fn is_waiting(&self) -> bool {
        false
    }

    fn record(&mut self, line: &str, out: &mut Sink) -> serde_json::Result<()> {
        self.count += 1;
        self.take(serde_json::from_str(line)?, out);
        Ok(())
    }
}

impl Steps {
    pub fn new(transcript: &Transcript) -> Self {
        Self { session: transcript.session.0.clone(), started: transcript.started, count: 0 }
    }

    fn take(&self, step: Step, out: &mut Sink) {
        let began = if out.at.is_known() { out.at } else { self.started };
        out.at = clock::of(&step.timestamp).unwrap_or(began);
        let id = format!("{}:{}", self.session, self.count);
        out.prompt(step.user_prompt.as_deref().unwrap_or_default());
        out.set_model(step.model.as_deref().unwrap_or_default());
        out.usage(id.clone(), completion_tokens(&step.usage));
        let action = action(&step, out);
        if step.tool_name.is_none() && action == Action::Inert {
            return;
        }
        let output = match step.tool_result {
            Value::Null => Output::NotRecorded,
            Value::String(text) => Output::Seen(text),
            result => Output::Seen(result_text(&result)),
        };
        let call =
            out.begin(id, step.tool_name.as_deref().unwrap_or("step"), &step.cwd.unwrap_or_default(), action);
        out.call(Call { started: began, output, failed: step.failed, ..call });
    }
}

fn action(step: &Step, out: &mut Sink) -> Action {
    if let Some(diff) = step.diff.as_deref().filter(|diff| !diff.trim().is_empty()) {
        match patch::parse_unified(diff) {
            Some(edits) => return Action::Edit(edits),
            None => out.skip("diff that is not a unified diff"),
        }
    }
    let (mut input, files) =
        (unwrapped(&step.tool_args).into_owned(), step.files_affected.as_deref().unwrap_or_default());
    if input.is_null() || input.is_object() && input["paths"].is_null() {
        input["paths"] = files.into();
    }
    let action = step.tool_name.as_deref().map_or(Action::Inert, |tool| tools::action(tool, &input));
    let change = match (&step.commit_hash, &action) {
        (_, Action::Read { .. } | Action::Search { .. }) => return deduplicated(action),
        (_, Action::Edit(edits)) if edits.iter().any(|edit| edit.change != Change::Unknown) => return action,
        (Some(commit), _) => Change::Restore { revision: Some(commit.clone()) },
        (None, Action::Shell { .. }) => return action,
        (None, _) => Change::Unknown,
    };
    let mut named: Vec<&str> = files.iter().map(String::as_str).collect();
    match &action {
        Action::Edit(edits) if named.is_empty() => named.extend(edits.iter().map(|edit| &*edit.path)),
        Action::Opaque if named.is_empty() && change != Change::Unknown => named.push("."),
        _ => {}
    }
    if named.is_empty() {
        action
    } else {
        Action::Edit(named.into_iter().map(|file| FileEdit::new(file, change.clone())).collect())
    }
}

/// A step may name a file both in its arguments and among those affected.
fn deduplicated(mut action: Action) -> Action {
    if let Action::Read { paths, .. } | Action::Search { paths, .. } = &mut action {
        paths.dedup();
    }
    action
}
