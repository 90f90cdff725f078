//! The events of a Copilot CLI session, in file order.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::tools;
use crate::agents::shared::loose::{Str, parsed};
use crate::agents::shared::pairing::{Early, Pending};
use crate::agents::shared::results::count;
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{text, unwrapped};
use crate::model::{Action, Call, Event, Timestamp, Tokens};

/// Families of events that hold no call, prompt or usage, but for those that are handled by name.
const BOOKKEEPING: &[&str] = &[
    "session",
    "assistant",
    "system",
    "hook",
    "permission",
    "subagent",
    "skill",
    "mcp",
    "tool_search",
    "external_tool",
    "human_response",
    "abort",
    "model",
];

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct Record<'a> {
    r#type: Str<'a>,
    id: Str<'a>,
    timestamp: Str<'a>,
    agent_id: Str<'a>,
    data: Option<&'a RawValue>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Context {
    cwd: String,
    /// Each request has a record of its own. Older versions give only the totals of a run, at its end.
    has_usage_records: bool,
}

#[derive(Default)]
pub struct Events {
    context: Context,
    /// With the shell that each `read_bash` asks about.
    pending: Pending<Option<String>>,
    early: Early<(Value, Timestamp)>,
    /// The commands that this turn left running, for the output that the model collects later.
    jobs: Vec<(String, Action)>,
}

impl Parser for Events {
    type Context = Context;

    fn context(&mut self) -> &mut Context {
        &mut self.context
    }

    fn is_waiting(&self) -> bool {
        !(self.pending.is_empty() && self.early.is_empty() && self.jobs.is_empty())
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
        self.early.count_unclaimed(out);
    }

    fn record(&mut self, line: &str, out: &mut Sink) -> serde_json::Result<()> {
        let record: Record<'_> = serde_json::from_str(line)?;
        out.set_time(&record.timestamp);
        out.thread = record.agent_id.given();
        let data = || parsed::<Value>(record.data);
        match &*record.r#type {
            "session.start" | "session.resume" => self.move_to(&data()["context"]),
            "session.context_changed" => self.move_to(&data()),
            "user.message" => self.prompt(&data(), out),
            "tool.execution_start" | "tool.user_requested" => self.start(&data(), out),
            "tool.execution_complete" => self.complete(data(), out.at, out),
            "session.usage_record" => {
                self.context.has_usage_records = true;
                let usage = &data()["usage"];
                count_usage(record.id.to_string(), text(&usage["model"]), usage, out);
            }
            "session.shutdown" if !self.context.has_usage_records => {
                for (model, metrics) in data()["modelMetrics"].as_object().into_iter().flatten() {
                    count_usage(format!("{}:{model}", &*record.id), model, &metrics["usage"], out);
                }
            }
            "system.notification" => {
                if let Some(job) = data()["kind"]["shellId"].as_str() {
                    out.job_ended(job);
                }
            }
            kind if kind.split('.').next().is_some_and(|family| BOOKKEEPING.contains(&family)) => {}
            kind => out.unknown_type(kind),
        }
        Ok(())
    }
}

impl Events {
    fn move_to(&mut self, context: &Value) {
        if let Some(cwd) = context["cwd"].as_str() {
            cwd.clone_into(&mut self.context.cwd);
        }
    }

    fn prompt(&mut self, message: &Value, out: &mut Sink) {
        // Copilot also speaks in the user's name, and then says where the message comes from.
        let is_typed =
            matches!(text(&message["source"]), "" | "user") && message["isAutopilotContinuation"] != true;
        if is_typed && out.thread.is_none() && message["delivery"] != "steering" {
            self.pending.abandon(out);
            self.early.abandon(out);
            self.jobs.clear();
        }
        if is_typed || out.thread.is_some() {
            out.prompt(text(&message["content"]));
        }
    }

    fn start(&mut self, data: &Value, out: &mut Sink) {
        let (id, tool, input) =
            (text(&data["toolCallId"]), text(&data["toolName"]), unwrapped(&data["arguments"]));
        let asked = if tool == "read_bash" { input["shellId"].as_str().map(str::to_owned) } else { None };
        self.pending.start(out.begin(id, tool, &self.context.cwd, tools::action(tool, &input)), asked);
        if let Some((result, at)) = self.early.take(id) {
            self.complete(result, at, out);
        }
    }

    fn complete(&mut self, result: Value, at: Timestamp, out: &mut Sink) {
        let id = text(&result["toolCallId"]).to_owned();
        let Some((call, asked)) = self.pending.take(&id) else {
            return self.early.keep(&id, (result, at), out);
        };
        let mut call = Call { failed: result["success"] == false, ..call };
        tools::end(
            &mut call,
            result["result"]["content"].as_str().unwrap_or(text(&result["error"]["message"])),
        );
        self.jobs.extend(call.left_running.clone().map(|job| (job, call.action.clone())));
        if let Some(asked) = asked {
            let earlier = self.jobs.iter().rev().find(|(job, _)| *job == asked);
            call.output_of = Some(Box::new(earlier.map_or(Action::Opaque, |(_, action)| action.clone())));
        }
        out.push(at, Event::Call(call));
    }
}

/// `inputTokens` includes what was cached.
fn count_usage(request: String, model: &str, usage: &Value, out: &mut Sink) {
    let [input, output, cached] =
        ["inputTokens", "outputTokens", "cacheReadTokens"].map(|key| count(&usage[key]));
    out.set_model(model);
    out.usage(request, Tokens { input, output, cached });
}
