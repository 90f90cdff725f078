//! The events of a conversation, in file order: going back to an earlier event undoes no edit.
//! Those of the SDK have a `kind`; those of 0.x have an `action` or an `observation` by name.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;

use super::tools;
use crate::agents::shared::pairing::Pending;
use crate::agents::shared::results::completion_tokens;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{items, paths, result_text, string, text};
use crate::agents::shared::{clock, folders};
use crate::agents::{ParsedBatch, Transcript};
use crate::model::{Action, Call, Timestamp, path};

/// A hook's event repeats the call that it is about.
const BOOKKEEPING: &[&str] = &[
    "SystemPromptEvent",
    "HookExecutionEvent",
    "Condensation",
    "CondensationRequest",
    "CondensationSummaryEvent",
    "ConversationErrorEvent",
    "ConversationStateUpdateEvent",
    "PauseEvent",
    "InterruptEvent",
    "TokenEvent",
    "LLMCompletionLogEvent",
];
const NOT_CALLS: &[&str] =
    &["system", "recall", "change_agent_state", "condensation", "condensation_request", "null", "initialize"];

pub fn is_event(event: &Value) -> bool {
    event["source"].is_string() && string(event, &["kind", "action", "observation"]).is_some()
}

/// The folder that the events worked in, for layouts that do not name it.
pub fn folder(events: &[Value]) -> Option<String> {
    let of_shell = events.iter().find_map(|event| shell_folder(event).map(str::to_owned));
    let named = events.iter().flat_map(|event| [paths(&event["args"]), paths(&event["action"])].concat());
    of_shell
        .or_else(|| folders::common_folder(&named.filter(|path| path::is_absolute(path)).collect::<Vec<_>>()))
}

/// Where the shell was left.
fn shell_folder(event: &Value) -> Option<&str> {
    let holders = [&event["observation"], &event["extras"]];
    holders
        .into_iter()
        .find_map(|holder| holder["metadata"]["working_dir"].as_str())
        .filter(|cwd| !cwd.is_empty())
}

pub struct Events<'a> {
    transcript: &'a Transcript,
    /// One shell serves the whole conversation, so a `cd` lasts.
    shell: String,
    /// Each with the id of its event.
    pending: Pending<Value>,
    ids: FxHashSet<String>,
    /// When each response came, since its usage is kept apart from it.
    responses: FxHashMap<String, Timestamp>,
}

impl<'a> Events<'a> {
    pub fn new(transcript: &'a Transcript) -> Self {
        let (pending, ids, responses) = Default::default();
        Self { transcript, shell: transcript.cwd.clone().unwrap_or_default(), pending, ids, responses }
    }

    pub fn take(&mut self, event: &Value, out: &mut Sink) {
        out.at = clock::of(&event["timestamp"]).unwrap_or(out.at);
        if let Some(response) = event["llm_response_id"].as_str() {
            self.responses.insert(response.to_owned(), out.at);
        }
        let by_user = event["source"] == "user";
        match (text(&event["kind"]), text(&event["action"]), text(&event["observation"])) {
            ("MessageEvent", ..) if by_user => out.prompt(&result_text(&event["llm_message"])),
            ("ActionEvent", ..) => {
                let tool = text(&event["tool_name"]);
                self.begin(event, &event["tool_call_id"], tool, tools::action(tool, &event["action"]), out);
            }
            ("ObservationEvent" | "AgentErrorEvent" | "UserRejectObservation", ..) => {
                self.observe(event, out)
            }
            ("", "message", _) if by_user => out.prompt(text(&event["args"]["content"])),
            (kind, action, _)
                if kind == "MessageEvent" || BOOKKEEPING.contains(&kind) || NOT_CALLS.contains(&action) => {}
            ("", "", "") => out.skip("record of an unknown shape"),
            ("", "", _) => self.observe(event, out),
            ("", "message", _) => {}
            ("", name, _) => {
                let metadata = &event["tool_call_metadata"];
                let response = &metadata["model_response"];
                out.set_model(text(&response["model"]));
                count(self.transcript, &response["id"], &response["usage"], out);
                self.responses.insert(text(&response["id"]).to_owned(), out.at);
                let tool = metadata["function_name"].as_str().unwrap_or(name);
                self.begin(event, &metadata["tool_call_id"], tool, tools::old_action(name, event), out);
            }
            (kind, ..) => out.unknown_type(kind),
        }
    }

    pub fn take_metrics(&self, metrics: &Value, out: &mut Sink) {
        for usage in items(&metrics["token_usages"]) {
            out.at = self.responses.get(text(&usage["response_id"])).copied().unwrap_or(out.at);
            out.set_model(text(&usage["model"]));
            count(self.transcript, &usage["response_id"], usage, out);
        }
    }

    /// For a run that may still be going on.
    pub fn pause(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
    }

    /// For a run that is known to be over.
    pub fn end(&mut self, out: &mut Sink) {
        self.pending.abandon(out);
    }

    fn begin(&mut self, event: &Value, given: &Value, tool: &str, action: Action, out: &mut Sink) {
        // Some models give every call the same id, and a subagent's may repeat its parent's.
        let is_own = given.as_str().is_some_and(|id| self.ids.insert(id.to_owned())) && out.thread.is_none();
        let own = event["id"].to_string();
        let id = if is_own { text(given).to_owned() } else { format!("event-{}", own.trim_matches('"')) };
        let workspace = self.transcript.cwd.as_deref().unwrap_or_default();
        let cwd = if matches!(action, Action::Shell { .. }) { &self.shell } else { workspace };
        self.pending.start_or_end(out.begin(id, tool, cwd, action), event["id"].clone(), out);
    }

    fn observe(&mut self, event: &Value, out: &mut Sink) {
        let cause = [&event["action_id"], &event["cause"]];
        let answers = |call: &Call, id: &Value| {
            cause.contains(&id) && !id.is_null()
                || cause == [&Value::Null; 2] && call.id.as_deref() == event["tool_call_id"].as_str()
        };
        let answered =
            event["tool_call_id"].as_str().or(event["tool_call_metadata"]["tool_call_id"].as_str());
        if let Some((mut call, _)) = self.pending.take_first(answers) {
            tools::end(&mut call, event);
            out.call(call);
        } else if let Some(id) = answered
            && !self.ids.contains(id)
        {
            out.skip(ParsedBatch::NO_CALL);
        }
        if let Some(folder) = shell_folder(event) {
            folder.clone_into(&mut self.shell);
        }
    }
}

/// Some servers number their responses, so the id alone does not differ between sessions.
fn count(transcript: &Transcript, response: &Value, usage: &Value, out: &mut Sink) {
    let tokens = completion_tokens(usage);
    out.usage(format!("{}:{}:{}", transcript.session, text(response), tokens.input), tokens);
}
