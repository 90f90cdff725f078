//! The rows of a Claude Code transcript, taken in file order: parallel calls branch the chain of
//! parents, and rows that a rewind abandoned still happened.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::backups::Backups;
use super::tools;
use crate::agents::Transcript;
use crate::agents::shared::folders;
use crate::agents::shared::loose::{Loose, Parts, Str, Whole, parsed, type_of};
use crate::agents::shared::stream::{Parser, Pending, Sink};
use crate::agents::shared::tools::{number, result_text, string};
use crate::model::{Action, Call, Output, Tokens};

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
    content: Loose<'a, Block<'a>>,
    usage: Option<Usage>,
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
#[serde(default)]
struct Usage {
    input_tokens: Whole,
    output_tokens: Whole,
    cache_read_input_tokens: Whole,
    cache_creation_input_tokens: Whole,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        let cached = usage.cache_read_input_tokens.count();
        let fresh = usage.input_tokens.count() + usage.cache_creation_input_tokens.count();
        Self { input: fresh.saturating_add(cached), output: usage.output_tokens.count(), cached }
    }
}

pub struct Rows<'a> {
    /// The id of the prompt being worked on.
    turn: Option<String>,
    pending: Pending,
    backups: Backups,
    subagents: &'a [PathBuf],
}

/// The id under which a command that the user typed waits for its output.
const TYPED_COMMAND: &str = "";

impl Parser for Rows<'_> {
    type Context = Option<String>;

    fn context(&mut self) -> &mut Option<String> {
        &mut self.turn
    }

    fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    fn record(&mut self, text: &str, out: &mut Sink) -> serde_json::Result<()> {
        let row: Row<'_> = match serde_json::from_str(text) {
            Err(_) if is_known(text) => return Ok(()),
            row => row?,
        };
        out.set_time(&row.timestamp);
        out.thread =
            (row.is_sidechain == Some(true)).then(|| row.agent_id.given().unwrap_or("subagent".into()));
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
    pub fn new(transcript: &Transcript, subagents: &'a [PathBuf]) -> Self {
        Self { turn: None, pending: Pending::default(), backups: Backups::new(transcript), subagents }
    }

    fn call(&self, id: &str, tool: &str, action: Action, cwd: &str, out: &Sink) -> Call {
        let (id, tool, cwd) = (Some(id.to_owned()), tool.to_owned(), cwd.to_owned());
        Call { id, tool, turn: self.turn.clone(), cwd, started: out.at, action, ..Call::default() }
    }

    /// One reply is a row for each of its blocks, and each row repeats the usage so far.
    fn reply(&mut self, row: Row<'_>, out: &mut Sink) {
        if let Some((usage, request)) =
            row.message.usage.zip(row.message.id.given().or_else(|| row.uuid.given()))
        {
            out.usage(request, usage.into());
        }
        let Loose::List(blocks) = &row.message.content else { return };
        for block in blocks.iter().filter(|block| &*block.r#type == "tool_use") {
            let action = tools::action(&block.name, &block.input);
            self.pending.start(self.call(&block.id, &block.name, action, &row.cwd, out), ());
        }
    }

    fn user(&mut self, mut row: Row<'_>, out: &mut Sink) {
        let mut texts: Vec<String> = Vec::new();
        match std::mem::take(&mut row.message.content) {
            Loose::List(blocks) if blocks.iter().any(|block| &*block.r#type == "tool_result") => {
                let structured = row.tool_use_result.filter(|_| blocks.len() == 1);
                return blocks.into_iter().for_each(|block| self.result(block, structured, out));
            }
            Loose::List(blocks) => texts.extend(blocks.iter().map(|block| parsed(block.text))),
            text => texts.push(text.into_string()),
        }
        if row.is_meta == Some(true) || row.is_compact_summary == Some(true) {
            return;
        }
        texts.retain(|text| !text.is_empty() && !is_injected(text));
        let text = texts.join("\n");
        if let Some(command) = tagged(&text, "bash-input").filter(|_| text.starts_with("<bash-")) {
            let action = Action::Shell { command: command.to_owned() };
            self.pending.start(self.call(TYPED_COMMAND, "user_bash", action, &row.cwd, out), ());
        } else if text.starts_with("<bash-") {
            if let Some((call, ())) = self.pending.take(TYPED_COMMAND) {
                let output = Output::Seen(tagged(&text, "bash-stdout").unwrap_or_default().to_owned());
                out.call(Call { id: Some(row_id(&row, out)), output, ..call });
            }
        } else if !text.is_empty() && (text != "Warmup" || out.thread.is_none()) {
            // Old versions put a subagent's rows in this file, while the call that began it waits.
            if out.thread.is_none() {
                self.pending.take(TYPED_COMMAND);
                self.pending.abandon(out);
            }
            self.turn = row.prompt_id.given().or_else(|| row.uuid.given());
            match tagged(&text, "command-name").filter(|_| text.starts_with("<command-message>")) {
                Some(name) => {
                    out.prompt(format!("{name} {}", tagged(&text, "command-args").unwrap_or("")).trim())
                }
                None => out.prompt(&text),
            }
        }
    }

    fn result(&mut self, block: Block<'_>, structured: Option<&RawValue>, out: &mut Sink) {
        let Some((mut call, ())) = self.pending.take(&block.tool_use_id) else { return };
        call.failed = block.is_error == Some(true);
        tools::end(&mut call, block.content.joined());
        if matches!(call.action, Action::Edit(_)) && !call.failed {
            tools::settle_edit(&mut call, &parsed(structured));
        }
        if let (Action::Edit(edits), false) = (&mut call.action, call.failed) {
            for edit in edits {
                if let Some(before) = self.backups.take(&edit.path, call.started, out.at) {
                    edit.before = before;
                }
            }
        } else if matches!(&*call.tool, "Agent" | "Task")
            && let Some(agent) = string(&parsed(structured), &["agentId"])
            && !self.subagents.iter().any(|path| folders::name(path).contains(agent))
        {
            // Its transcript is lost, so whatever it changed must be put down to this call.
            call.action = Action::Opaque;
        }
        out.call(call);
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
                let usage = Usage::deserialize(&parsed::<Value>(Some(raw))["came"]["usage"]);
                return out.usage(row_id(row, out), usage.map(Tokens::from).unwrap_or_default());
            }
            "queued_command" => {
                let prompt = result_text(&parsed::<Value>(Some(raw))["prompt"]);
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
            let action = Action::Read { paths: vec![path.to_owned()], first_line, line_count: None };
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
