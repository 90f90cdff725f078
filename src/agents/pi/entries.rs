//! The entries of a Pi session, taken in file order: they form a tree, but going back to an earlier
//! branch does not undo edits.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::tools;
use crate::agents::ParsedBatch;
use crate::agents::shared::loose::{Loose, Str, Whole, parsed, type_of};
use crate::agents::shared::pairing::{Early, Pending};
use crate::agents::shared::printed;
use crate::agents::shared::stream::{Parser, Sink};
use crate::model::{Action, Call, Output, Timestamp, Tokens};

/// Some of these carry the usage of a request made on the side.
const BOOKKEEPING: &[&str] = &[
    "model_change",
    "thinking_level_change",
    "compaction",
    "branch_summary",
    "usage",
    "context_edit",
    "custom",
    "custom_message",
    "label",
    "session_info",
];

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Entry<'a> {
    r#type: Str<'a>,
    timestamp: Str<'a>,
    cwd: Str<'a>,
    message: Message<'a>,
    usage: Option<Usage>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    role: Str<'a>,
    content: Loose<'a, Block<'a>>,
    timestamp: Whole,
    usage: Option<Usage>,
    response_id: Str<'a>,
    model: Str<'a>,
    stop_reason: Str<'a>,
    tool_call_id: Str<'a>,
    is_error: Option<bool>,
    details: Option<&'a RawValue>,
    nested_calls: Option<&'a RawValue>,
    command: Str<'a>,
    output: Str<'a>,
    exit_code: Whole,
    exclude_from_context: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Str<'a>,
    text: Str<'a>,
    id: Str<'a>,
    name: Str<'a>,
    arguments: Value,
    /// Of a call that a script made.
    status: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Usage {
    input: Whole,
    output: Whole,
    cache_read: Whole,
    cache_write: Whole,
}

/// What a result holds that the model does not see.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Details<'a> {
    patch: Option<String>,
    results: Vec<Subagent<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Subagent<'a> {
    agent: Str<'a>,
    cwd: Str<'a>,
    messages: Vec<Message<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Nested<'a> {
    calls: Vec<Block<'a>>,
    complete: bool,
}

#[derive(Default)]
pub struct Entries {
    cwd: String,
    pending: Pending,
    /// The whole text of each.
    early: Early<String>,
}

impl Parser for Entries {
    type Context = String;

    fn context(&mut self) -> &mut String {
        &mut self.cwd
    }

    fn is_waiting(&self) -> bool {
        !(self.pending.is_empty() && self.early.is_empty())
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
        self.early.count_unclaimed(out);
    }

    fn record(&mut self, text: &str, out: &mut Sink) -> serde_json::Result<()> {
        let entry: Entry<'_> = match serde_json::from_str(text) {
            Err(_) if BOOKKEEPING.contains(&&*type_of(text)?) => return Ok(()),
            entry => entry?,
        };
        out.set_time(&entry.timestamp);
        match &*entry.r#type {
            "session" => self.cwd = entry.cwd.into_string(),
            "message"
                if &*entry.message.role == "toolResult"
                    && self.pending.get_mut(&entry.message.tool_call_id).is_none() =>
            {
                self.early.keep(&entry.message.tool_call_id, text.to_owned(), out);
            }
            "message" => {
                let mut answered = Vec::new();
                if let Loose::List(blocks) = &entry.message.content {
                    let calls = blocks.iter().filter(|block| &*block.r#type == "toolCall");
                    answered.extend(calls.filter_map(|block| self.early.take(&block.id)));
                }
                self.message(entry.message, out);
                answered.iter().try_for_each(|result| self.record(result, out))?;
            }
            kind if BOOKKEEPING.contains(&kind) => count(entry.usage, kind, "", out),
            kind => out.unknown_type(kind),
        }
        Ok(())
    }
}

/// Old replies have no id and some servers give all the same one, so the time is part of the key.
fn count(usage: Option<Usage>, name: &str, model: &str, out: &mut Sink) {
    let Some(Usage { input, output, cache_read, cache_write }) = usage else { return };
    let [input, output, cache_read, cache_write] = [input, output, cache_read, cache_write].map(Whole::count);
    let input = input.saturating_add(cache_read).saturating_add(cache_write);
    out.set_model(model);
    out.usage(format!("{name}@{}:{input}", out.at.0), Tokens { input, output, cached: cache_read });
}

impl Entries {
    fn call(&self, id: &str, tool: &str, action: Action, out: &Sink) -> Call {
        let (id, tool) = (Some(id.to_owned()), tool.to_owned());
        Call { id, tool, cwd: self.cwd.clone(), started: out.at, action, ..Call::default() }
    }

    fn message(&mut self, mut message: Message<'_>, out: &mut Sink) {
        let (blocks, mut texts) = match std::mem::take(&mut message.content) {
            Loose::List(blocks) => (blocks, Vec::new()),
            text => (Vec::new(), vec![text.into_string()]),
        };
        let (calls, others): (Vec<_>, Vec<_>) =
            blocks.into_iter().partition(|block| &*block.r#type == "toolCall");
        texts.extend(
            others.into_iter().filter(|block| &*block.r#type == "text").map(|block| block.text.into_string()),
        );
        match &*message.role {
            "user" => {
                self.pending.abandon(out);
                self.early.abandon(out);
                out.prompt(&texts.join("\n"));
            }
            "assistant" => {
                count(message.usage, &message.response_id, &message.model, out);
                // The calls of a reply that was cut short are never run.
                let is_cut_short = matches!(&*message.stop_reason, "aborted" | "error");
                for block in &calls {
                    if is_cut_short {
                        out.call(Call {
                            failed: true,
                            ..self.call(&block.id, &block.name, Action::Inert, out)
                        });
                    } else {
                        let action = tools::action(&block.name, &block.arguments);
                        self.pending.start(self.call(&block.id, &block.name, action, out), ());
                    }
                }
            }
            "toolResult" => self.result(message, texts, out),
            "bashExecution" => {
                let action = Action::Shell { command: message.command.into_string() };
                let call = self.call(&format!("user-bash-{}", out.at.0), "user_bash", action, out);
                let hidden = message.exclude_from_context == Some(true);
                let output = Output::Seen(if hidden { String::new() } else { message.output.into_string() });
                out.call(Call {
                    output,
                    failed: message.exit_code.0 != Some(0),
                    exit_code: message.exit_code.0,
                    ..call
                });
            }
            "system" | "custom" | "hookMessage" | "branchSummary" | "compactionSummary" => {}
            role => out.unknown_type(role),
        }
    }

    fn result(&mut self, message: Message<'_>, mut texts: Vec<String>, out: &mut Sink) {
        let Some((mut call, ())) = self.pending.take(&message.tool_call_id) else {
            return out.skip(ParsedBatch::NO_CALL);
        };
        call.failed = message.is_error == Some(true);
        let has_details = matches!(call.action, Action::Edit(_) | Action::Inert | Action::Opaque);
        let details: Details<'_> = if has_details { parsed(message.details) } else { Details::default() };
        let subagents_seen = details.results.iter().any(|subagent| !subagent.messages.is_empty());
        if subagents_seen {
            self.subagents(details.results, &message.tool_call_id, out);
            call.action = Action::Inert;
        } else {
            count(message.usage, &message.tool_call_id, &message.model, out);
        }
        if message.nested_calls.is_some() && !self.script(parsed(message.nested_calls), &mut texts, out) {
            call.action = Action::Opaque;
        }
        let text = texts.into_iter().reduce(|all, text| all + "\n" + &text).unwrap_or_default();
        tools::end(&mut call, text, details.patch.as_deref());
        out.call(call);
    }

    /// Pi's subagent extension keeps its children's messages in the parent's result.
    fn subagents(&self, subagents: Vec<Subagent<'_>>, call: &str, out: &mut Sink) {
        let (ended, thread) = (out.at, out.thread.clone());
        let mut children = Vec::new();
        let mut messages = Vec::new();
        for (index, subagent) in subagents.into_iter().enumerate() {
            let child =
                Self { cwd: subagent.cwd.given().unwrap_or_else(|| self.cwd.clone()), ..Self::default() };
            children.push((child, format!("{}:{call}:{index}", &*subagent.agent)));
            messages.extend(subagent.messages.into_iter().map(|message| (index, message)));
        }
        messages.sort_by_key(|(_, message)| message.timestamp.0);
        for (index, message) in messages {
            let (child, name) = &mut children[index];
            (out.at, out.thread) =
                (message.timestamp.0.map_or(ended, Timestamp::from_millis), Some(name.clone()));
            child.message(message, out);
        }
        for (child, name) in &mut children {
            out.thread = Some(name.clone());
            child.pending.abandon(out);
        }
        (out.at, out.thread) = (ended, thread);
    }

    /// Yields the calls that a script made, and takes out of `texts` what they showed. False if
    /// they do not account for all that the script did and printed.
    fn script(&self, nested: Nested<'_>, texts: &mut Vec<String>, out: &mut Sink) -> bool {
        printed::take_header(texts);
        let inner = nested.calls.iter().map(|block| Call {
            failed: &*block.status != "ok",
            ..self.call(&block.id, &block.name, tools::action(&block.name, &block.arguments), out)
        });
        let calls: Vec<Call> = inner.collect();
        let shows = |call: &Call| !matches!(call.action, Action::Edit(_) | Action::Inert);
        let decoded: Vec<String> = texts.iter().map(|text| printed::decoded(text)).collect();
        let showing = calls.iter().filter(|call| shows(call)).count();
        let shares = printed::in_order(&decoded, showing).or((showing == 0).then(Vec::new));
        let divided = shares.is_some();
        *texts = if divided { Vec::new() } else { decoded };
        let mut shares = shares.into_iter().flatten();
        for mut call in calls {
            let share = if shows(&call) { shares.next() } else { None };
            tools::end(&mut call, share.unwrap_or_default(), None);
            out.call(call);
        }
        divided && nested.complete
    }
}
