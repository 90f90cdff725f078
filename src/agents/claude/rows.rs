//! The rows of a Claude Code transcript, taken in file order: parallel calls branch the chain of
//! parents, and rows that a rewind abandoned still happened.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::backups::Backups;
use super::saved::SavedOutputs;
use super::subagents::{Files, UNNAMED, Unseen};
use super::tools::{self, JobRequest};
use crate::agents::shared::loose::{Loose, Parts, Str, Whole, parsed, type_of};
use crate::agents::shared::pairing::{Early, Pending};
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{number, result_text, string};
use crate::agents::{ParsedBatch, Transcript};
use crate::model::{Action, Call, Event, Output, Timestamp, Tokens};

const BOOKKEEPING: &[&str] = &[
    "system",
    "summary",
    "progress",
    "queue-operation",
    "last-prompt",
    "mode",
    "permission-mode",
    "ai-title",
    "custom-title",
    "tag",
    "agent-name",
    "agent-color",
    "agent-setting",
    "pr-link",
    "bridge-session",
    "atis-latch",
    "cost-state",
    "call-started",
    "tools-used",
    "api-request",
    "api-request-route",
    "api-request-shape",
    "api-request-blob",
    "attribution-snapshot",
    "worktree-state",
    "relocated",
    "content-replacement",
];
const BACKUPS: &[&str] = &["file-history-snapshot", "file-history-delta"];

/// Whether this is a row that may come before the conversation.
pub fn is_known(text: &str) -> bool {
    type_of(text)
        .is_ok_and(|kind| kind == "attachment" || BOOKKEEPING.contains(&&*kind) || BACKUPS.contains(&&*kind))
}

/// Whether text in the user's name was put there by Claude Code.
pub fn is_injected(text: &str) -> bool {
    const STARTS: &[&str] = &[
        "<command-name>",
        "<local-command-",
        "<task-notification>",
        "<system-reminder>",
        "<ide_",
        "<user-prompt-submit-hook>",
        "[Request interrupted",
    ];
    STARTS.iter().any(|start| text.trim_start().starts_with(start))
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, bound(deserialize = "'de: 'a"))]
struct Row<'a> {
    r#type: Str<'a>,
    uuid: Str<'a>,
    timestamp: Str<'a>,
    cwd: Str<'a>,
    agent_id: Str<'a>,
    prompt_id: Str<'a>,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_compact_summary: Option<bool>,
    message: Message<'a>,
    tool_use_result: Option<&'a RawValue>,
    attachment: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Message<'a> {
    id: Str<'a>,
    model: Str<'a>,
    content: Loose<'a, Block<'a>>,
    usage: Option<Usage<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Block<'a> {
    r#type: Str<'a>,
    text: Option<&'a RawValue>,
    id: Str<'a>,
    name: Str<'a>,
    input: Value,
    tool_use_id: Str<'a>,
    content: Parts<'a>,
    is_error: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Usage<'a> {
    input_tokens: Whole,
    output_tokens: Whole,
    cache_read_input_tokens: Whole,
    cache_creation_input_tokens: Whole,
    /// The requests that the server made for this one, each with a type and perhaps its own model.
    iterations: Loose<'a, Usage<'a>>,
    r#type: Str<'a>,
    model: Str<'a>,
}

impl Usage<'_> {
    fn tokens(&self) -> Tokens {
        let cached = self.cache_read_input_tokens.count();
        let fresh = self.input_tokens.count() + self.cache_creation_input_tokens.count();
        Tokens { input: fresh.saturating_add(cached), output: self.output_tokens.count(), cached }
    }

    /// The totals cover the reply's own iterations, but not those of an advisor or a compaction.
    fn report(&self, request: String, model: &str, out: &mut Sink) {
        if let Loose::List(iterations) = &self.iterations {
            for (index, iteration) in iterations.iter().enumerate() {
                if !matches!(&*iteration.r#type, "" | "message" | "fallback_message") {
                    out.set_model(if iteration.model.is_empty() { model } else { &iteration.model });
                    out.usage(format!("{request}/{index}"), iteration.tokens());
                }
            }
        }
        out.set_model(model);
        out.usage(request, self.tokens());
    }
}

/// A `tool_result` block, with what its row adds.
struct ToolResult<'a> {
    at: Timestamp,
    text: String,
    failed: bool,
    structured: Option<Cow<'a, RawValue>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "StoredContext")]
pub struct Context {
    /// The id of the prompt being worked on.
    turn: Option<String>,
    unseen: Unseen,
}

/// An older cursor holds only the turn. Refusing it would count its file's skipped records twice.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredContext {
    Whole { turn: Option<String>, unseen: Unseen },
    Turn(Option<String>),
}

impl From<StoredContext> for Context {
    fn from(stored: StoredContext) -> Self {
        match stored {
            StoredContext::Whole { turn, unseen } => Self { turn, unseen },
            StoredContext::Turn(turn) => Self { turn, ..Self::default() },
        }
    }
}

pub struct Rows<'a> {
    context: Context,
    pending: Pending<JobRequest>,
    early: Early<ToolResult<'static>>,
    saved: SavedOutputs,
    backups: Backups,
    subagents: Files<'a>,
}

/// The id under which a command that the user typed waits for its output.
const TYPED_COMMAND: &str = "";

impl Parser for Rows<'_> {
    type Context = Context;

    fn context(&mut self) -> &mut Context {
        &mut self.context
    }

    fn is_waiting(&self) -> bool {
        !(self.pending.is_empty() && self.early.is_empty() && self.saved.is_empty())
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.pending.count_unanswered(out);
        self.early.count_unclaimed(out);
        self.context.unseen.lost(self.subagents).for_each(|_| out.skip(ParsedBatch::LOST_SUBAGENT));
    }

    fn record(&mut self, text: &str, out: &mut Sink) -> serde_json::Result<()> {
        let row: Row<'_> = match serde_json::from_str(text) {
            Err(_) if is_known(text) => return Ok(()),
            row => row?,
        };
        out.set_time(&row.timestamp);
        out.thread = (row.is_sidechain == Some(true)).then(|| row.agent_id.given().unwrap_or(UNNAMED.into()));
        if let Some(agent) = &out.thread {
            self.context.unseen.note_row(agent);
        }
        match &*row.r#type {
            "assistant" => self.reply(row, out),
            "user" => self.user(row, out),
            "attachment" => self.attachment(&row, out),
            kind if BACKUPS.contains(&kind) => self.backups.note(text)?,
            kind if BOOKKEEPING.contains(&kind) => {}
            kind => out.unknown_type(kind),
        }
        Ok(())
    }
}

impl<'a> Rows<'a> {
    pub fn new(transcript: &'a Transcript, subagents: &'a [PathBuf]) -> Self {
        let (context, pending, early, saved) = Default::default();
        let subagents = Files { listed: subagents, parent: &transcript.path };
        Self { context, pending, early, saved, backups: Backups::new(transcript), subagents }
    }

    fn call(&self, id: &str, tool: &str, action: Action, cwd: &str, out: &Sink) -> Call {
        let (id, tool, cwd) = (Some(id.to_owned()), tool.to_owned(), cwd.to_owned());
        Call { id, tool, turn: self.context.turn.clone(), cwd, started: out.at, action, ..Call::default() }
    }

    fn end_job(&mut self, job: &str, out: &mut Sink) {
        self.context.unseen.note_end(job);
        out.job_ended(job);
    }

    /// One reply is a row for each of its blocks, and each row repeats the usage so far.
    fn reply(&mut self, row: Row<'_>, out: &mut Sink) {
        if let Some((usage, request)) =
            row.message.usage.zip(row.message.id.given().or_else(|| row.uuid.given()))
        {
            usage.report(request, &row.message.model, out);
        }
        let Loose::List(blocks) = &row.message.content else { return };
        for block in blocks.iter().filter(|block| block.r#type.ends_with("tool_use")) {
            // The server runs the other kinds, far from the project's files, and no row answers them.
            if &*block.r#type != "tool_use" {
                out.call(self.call(&block.id, &block.name, Action::Inert, &row.cwd, out));
                continue;
            }
            let action = tools::action(&block.name, &block.input);
            let call = self.call(&block.id, &block.name, action, &row.cwd, out);
            let request = JobRequest::of(&block.name, &block.input);
            match self.early.take(&block.id) {
                Some(result) => self.end(call, &request, result, out),
                None => self.pending.start(call, request),
            }
        }
    }

    fn user(&mut self, mut row: Row<'_>, out: &mut Sink) {
        let mut texts: Vec<String> = Vec::new();
        match std::mem::take(&mut row.message.content) {
            Loose::List(blocks) if blocks.iter().any(|block| &*block.r#type == "tool_result") => {
                let structured = if blocks.len() == 1 { row.tool_use_result } else { None };
                let results = blocks.into_iter().filter(|block| &*block.r#type == "tool_result");
                return results.for_each(|block| self.result(block, structured, out));
            }
            Loose::List(blocks) => texts.extend(blocks.iter().map(|block| parsed(block.text))),
            text => texts.push(text.into_string()),
        }
        texts.iter().filter_map(|text| tools::ended_task(text)).for_each(|job| self.end_job(job, out));
        if row.is_meta == Some(true) || row.is_compact_summary == Some(true) {
            return;
        }
        texts.retain(|text| !text.is_empty() && !is_injected(text));
        let text = texts.join("\n");
        if text.starts_with("<bash-")
            && let Some(command) = tagged(&text, "bash-input")
        {
            let action = Action::Shell { command: command.to_owned() };
            self.pending
                .start(self.call(TYPED_COMMAND, "user_bash", action, &row.cwd, out), JobRequest::default());
        } else if text.starts_with("<bash-") {
            if let Some((call, _)) = self.pending.take(TYPED_COMMAND) {
                let output = Output::Seen(tagged(&text, "bash-stdout").unwrap_or_default().to_owned());
                out.call(Call { id: Some(row_id(&row, out)), output, ..call });
            }
        } else if !text.is_empty() && (text != "Warmup" || out.thread.is_none()) {
            // Old versions put a subagent's rows in this file, while the call that began it waits.
            if out.thread.is_none() {
                if let Some((typed, _)) = self.pending.take(TYPED_COMMAND) {
                    out.call(Call { id: Some(format!("{}-typed", row_id(&row, out))), ..typed });
                }
                self.pending.abandon(out);
                self.early.abandon(out);
                self.saved.clear();
            }
            self.context.turn = row.prompt_id.given().or_else(|| row.uuid.given());
            match tagged(&text, "command-name") {
                Some(name) if text.starts_with("<command-message>") => {
                    out.prompt(format!("{name} {}", tagged(&text, "command-args").unwrap_or("")).trim())
                }
                _ => out.prompt(&text),
            }
        }
    }

    fn result(&mut self, block: Block<'_>, structured: Option<&RawValue>, out: &mut Sink) {
        let (text, failed) = (block.content.joined(), block.is_error == Some(true));
        if let Some((call, request)) = self.pending.take(&block.tool_use_id) {
            let structured = structured.map(Cow::Borrowed);
            self.end(call, &request, ToolResult { at: out.at, text, failed, structured }, out);
        } else {
            let structured = structured.map(|raw| Cow::Owned(raw.to_owned()));
            self.early.keep(&block.tool_use_id, ToolResult { at: out.at, text, failed, structured }, out);
        }
    }

    fn end(&mut self, mut call: Call, request: &JobRequest, result: ToolResult<'_>, out: &mut Sink) {
        let (ended, structured) = (result.at, result.structured.as_deref());
        call.failed = result.failed;
        request.settle(&mut call, &result.text, || parsed(structured));
        self.saved.note(&call, &result.text);
        tools::end(&mut call, result.text);
        self.saved.resolve(&mut call, request.job.as_deref());
        if matches!(call.action, Action::Edit(_)) && !call.failed {
            tools::settle_edit(&mut call, &parsed(structured));
        }
        if let (Action::Edit(edits), false) = (&mut call.action, call.failed) {
            for edit in edits {
                if let Some(before) = self.backups.take(&edit.path, call.started, ended) {
                    edit.before = before;
                }
            }
        } else if matches!(&*call.tool, "Agent" | "Task") {
            let launch: Value = parsed(structured);
            let named = string(&launch, &["agentId"]);
            let unseen = Some(named.unwrap_or(UNNAMED)).filter(|agent| !self.subagents.has(agent));
            if let Some(agent) = unseen {
                self.context.unseen.note_result(agent, &launch);
            }
            if let Some(agent) = unseen.and(named) {
                // Its transcript is lost, so whatever it changed must be put down to this call.
                call.action = Action::Opaque;
                call.left_running = (launch["status"] == "async_launched").then(|| agent.to_owned());
            }
        } else if call.tool == "Workflow" {
            let launch: Value = parsed(structured);
            if let Some(run) = string(&launch, &["runId"]) {
                self.context.unseen.note_result(run, &launch);
            }
        }
        out.push(ended, Event::Call(call));
    }

    /// Content that reaches the model with no tool call.
    fn attachment(&mut self, row: &Row<'_>, out: &mut Sink) {
        let Some(raw) = row.attachment else { return };
        let kind = type_of(raw.get()).unwrap_or_default();
        let shown_at = match &*kind {
            "file" => "/content/file",
            "edited_text_file" => "/snippet",
            "selected_lines_in_ide" => "/content",
            "nested_memory" => "/content/content",
            "model_call" => {
                let request: Value = parsed(Some(raw));
                let usage = Usage::deserialize(&request["came"]["usage"]).unwrap_or_default();
                let model = string(&request["came"], &["model"]).or(string(&request, &["model"]));
                return usage.report(row_id(row, out), model.unwrap_or_default(), out);
            }
            "queued_command" => {
                let prompt = result_text(&parsed::<Value>(Some(raw))["prompt"]);
                if let Some(job) = tools::ended_task(&prompt) {
                    self.end_job(job, out);
                }
                return out.prompt(if is_injected(&prompt) { "" } else { &prompt });
            }
            _ => return,
        };
        let attachment: Value = parsed(Some(raw));
        let shown = attachment.pointer(shown_at);
        let shown =
            shown.and_then(|shown| shown.as_str().map(str::to_owned).or_else(|| tools::numbered(shown)));
        if let Some((path, shown)) = string(&attachment, &["filename", "path"]).zip(shown) {
            let first_line = number(&attachment, &["lineStart"]);
            // Most of these show a part of the file, so where they end is not where the file ends.
            let line_count = match &*kind {
                "selected_lines_in_ide" => u32::try_from(shown.lines().count()).ok(),
                "nested_memory" => None,
                _ => shown.lines().rev().find_map(|row| row.split_once(['\t', '→'])?.0.trim().parse().ok()),
            };
            let action = Action::Read { paths: vec![path.to_owned()], first_line, line_count };
            let call = self.call(&row_id(row, out), &format!("attachment:{kind}"), action, &row.cwd, out);
            out.call(Call { output: Output::Seen(shown), ..call });
        }
    }
}

fn row_id(row: &Row<'_>, out: &Sink) -> String {
    row.uuid.given().unwrap_or_else(|| format!("row-{}", out.offset))
}

fn tagged<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.rsplit_once(&format!("</{tag}>"))?.0)
}
