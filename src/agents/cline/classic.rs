//! A task folder of the classic extension. The conversation has the calls, and their results as text
//! under a heading. The messages for the screen have the times and the usage, and repeat the results,
//! so they serve when the conversation is missing.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::xml;
use crate::agents::shared::pairing::Pending;
use crate::agents::shared::results::{after, before, between, count};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{self, field, items, text, unwrapped};
use crate::agents::shared::{blocks, clock, document, editor, folders};
use crate::agents::{AgentName, ParsedBatch, Transcript};
use crate::model::{Action, Call, Change, Output, Timestamp, Tokens, path};

const CONVERSATION: &str = "api_conversation_history.json";
const SCREEN: &str = "ui_messages.json";
const RESULT: &str = "] Result:";
const FOLDER_HEADINGS: [&str; 2] = ["# Current Working Directory (", "# Current Workspace Directory ("];

pub fn main_file(task: &Path) -> PathBuf {
    Some(task.join(CONVERSATION)).filter(|file| file.is_file()).unwrap_or_else(|| task.join(SCREEN))
}

pub fn identify(path: &Path) -> Result<Option<Transcript>> {
    let folder = folders::parent(path);
    let is_in_task = [CONVERSATION, SCREEN, "task_metadata.json"].contains(&folders::name(path));
    let path = &if is_in_task { main_file(folder) } else { path.to_owned() };
    if !path.is_file() {
        return Ok(None);
    }
    let opening = document::opening(path)?;
    let has_task = opening.contains("<task>") && opening.contains("<environment_details>");
    if !opening.starts_with('[') || !(is_in_task || has_task) {
        return Ok(None);
    }
    // The texts are inside strings, and on the screen inside strings in strings.
    let unescaped = |text: &str| text.replace("\\\\\\\\", "/").replace("\\\\", "/");
    let named = |start: &str| Some(unescaped(opening.split_once(start)?.1.split_once(") Files")?.0));
    let commit = opening.split_once("latestGitCommitHash").map(|(_, rest)| {
        rest.trim_start_matches(['\\', '"', ':', ' ']).chars().take_while(char::is_ascii_hexdigit).collect()
    });
    let first_time =
        || after(&opening, "\"ts\":").trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let from_name: Option<i64> = if is_in_task { folders::name(folder).parse().ok() } else { None };
    let millis = from_name.or_else(first_time);
    let id = millis.map_or_else(
        || format!("{}-{}", folders::name(folder), folders::name(path)),
        |millis| millis.to_string(),
    );
    Ok(Some(Transcript {
        cwd: FOLDER_HEADINGS.into_iter().find_map(named).map(decoded),
        started: millis.map_or_else(|| clock::created(path), Timestamp::from_millis),
        commit: commit.filter(|commit: &String| commit.len() >= 40),
        ..Transcript::new(AgentName::Cline, id, path)
    }))
}

/// A piece of a JSON string, with its escapes undone.
fn decoded(piece: String) -> String {
    serde_json::from_str(&format!("\"{piece}\"")).unwrap_or(piece)
}

pub fn read(transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
    let (path, beside) = (&transcript.path, transcript.path.with_file_name(SCREEN));
    let main = document::json(path)?;
    let is_screen = main[0]["role"].is_null();
    let other = if folders::name(path) == CONVERSATION && beside.is_file() {
        document::json(&beside)?
    } else {
        Value::Null
    };
    let screen = items(if is_screen { &main } else { &other });
    let mut task = Task {
        out: Sink::default(),
        pending: Pending::default(),
        cwd: String::new(),
        session: &transcript.session.0,
    };
    task.out.at = transcript.started;
    if is_screen {
        task.follow_screen(screen);
    } else {
        task.follow(items(&main), screen);
    }
    task.pending.count_unanswered(&mut task.out);
    for message in screen.iter().filter(|message| is_request(message)) {
        task.out.set_model(text(&message["modelInfo"]["modelId"]));
        let request = unwrapped(&message["text"]);
        task.out.at = clock::of(&message["ts"]).unwrap_or(task.out.at);
        let [input, output, read, written] =
            ["tokensIn", "tokensOut", "cacheReads", "cacheWrites"].map(|key| count(&request[key]));
        task.usage(&message["ts"].to_string(), [input, output, read, written]);
    }
    document::reading(task.out, vec![path.clone(), beside], cursor)
}

fn is_inert(tool: &str) -> bool {
    tool == "list_code_definition_names" || xml::INERT.contains(&tool)
}

fn is_request(message: &Value) -> bool {
    message["say"] == "api_req_started"
}

/// The tool whose call a message for the screen shows. Only inert tools get their real names, since the
/// screen shows some others alike.
fn shown_tool<'a>(message: &'a Value, said: &Value) -> Option<&'a str> {
    Some(match text(field(message, &["say", "ask"])) {
        "tool" => match text(&said["tool"]) {
            "listFilesTopLevel" | "listFilesRecursive" => "list_files",
            "listCodeDefinitionNames" => "list_code_definition_names",
            "webFetch" => "web_fetch",
            "webSearch" => "web_search",
            "summarizeTask" => "summarize_task",
            "useSkill" => "use_skill",
            _ => "tool",
        },
        "use_mcp_server" if said["type"] == "access_mcp_resource" => "access_mcp_resource",
        // A question of the same kind follows it, to ask for feedback.
        "completion_result" if message["ask"].is_null() => "attempt_completion",
        "followup" => "ask_followup_question",
        "browser_action_launch" => "browser_action",
        kind if matches!(kind, "command" | "use_mcp_server" | "use_subagents") || is_inert(kind) => kind,
        _ => return None,
    })
}

struct Task<'a> {
    out: Sink,
    pending: Pending,
    /// Where the task is working now. It may have been resumed in another folder.
    cwd: String,
    session: &'a str,
}

impl Task<'_> {
    /// Providers differ on whether the input includes the cache. Those that charge for writing to it
    /// leave it out, as must any whose input is less than what was cached.
    fn usage(&mut self, name: &str, [input, output, cached, written]: [u64; 4]) {
        let is_apart = written > 0 || cached > input;
        let input = if is_apart { input.saturating_add(cached).saturating_add(written) } else { input };
        self.out.usage(format!("{}:{name}", self.session), Tokens { input, output, cached });
    }

    fn follow(&mut self, messages: &[Value], screen: &[Value]) {
        // A request is shown just before its message is added.
        let requests = screen.iter().filter(|message| is_request(message));
        let times: rustc_hash::FxHashMap<i64, &Value> = requests
            .rev()
            .filter_map(|request| Some((request["conversationHistoryIndex"].as_i64()? + 1, &request["ts"])))
            .collect();
        for (index, message) in (0..).zip(messages) {
            let time = clock::of(&message["ts"]).or_else(|| clock::of(times.get(&index)?));
            self.out.at = time.unwrap_or(self.out.at);
            let content = &message["content"];
            let blocks = content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice);
            if message["role"] != "assistant" {
                self.answer(blocks.iter().map(tools::result_text).collect(), index);
                continue;
            }
            self.pending.abandon(&mut self.out);
            for (position, block) in blocks.iter().enumerate() {
                if block["type"] == "tool_use" {
                    self.begin(
                        text(&block["id"]).to_owned(),
                        text(&block["name"]),
                        &unwrapped(&block["input"]),
                    );
                }
                let reply = block.as_str().unwrap_or(text(&block["text"]));
                for (nth, (tool, input)) in xml::calls(reply).into_iter().enumerate() {
                    self.begin(format!("{}:{index}.{position}.{nth}", self.session), tool, &input);
                }
            }
            if screen.is_empty() {
                let [input, output, cached] =
                    ["prompt", "completion", "cached"].map(|key| count(&message["metrics"]["tokens"][key]));
                self.out.set_model(text(&message["modelInfo"]["modelId"]));
                self.usage(&index.to_string(), [input, output, cached, 0]);
            }
        }
    }

    /// A call is worked out from the heading of its result and, for an edit, from what was shown of it.
    /// One whose result cannot matter goes out when it is shown.
    fn follow_screen(&mut self, screen: &[Value]) {
        // What was shown of each call since the last request, and whether any other call went out.
        let (mut waiting, mut sent_ahead) = (Vec::new(), false);
        for (index, message) in (0..).zip(screen) {
            self.out.at = clock::of(&message["ts"]).unwrap_or(self.out.at);
            let said = unwrapped(&message["text"]);
            if let Some(tool) = shown_tool(message, &said) {
                if is_inert(tool) {
                    self.begin(format!("{}:{index}", self.session), tool, &Value::Null);
                    sent_ahead = true;
                } else {
                    waiting.push(said);
                }
            } else if is_request(message) {
                let request = text(&said["request"]);
                let ends = ["\n\n<environment_details>", "# TODO LIST", "# Todo List", "# task_progress"];
                let end = ends.iter().filter_map(|end| request.rfind(end)).min().unwrap_or(request.len());
                let (mut unanswered, sent_ahead) = (waiting.drain(..), std::mem::take(&mut sent_ahead));
                if let Some((tool, subject, _)) = heading(request)
                    && !(sent_ahead && is_inert(tool))
                {
                    let shown = unanswered.next().unwrap_or_default();
                    let subject = if tool == "search_files" { before(subject, "' in '") } else { subject };
                    let path = if tool == "search_files" { "." } else { subject };
                    let body = field(&shown, &["diff", "content"]);
                    let input = json!({"path": path, "regex": subject, "command": subject, "diff": body, "content": body});
                    self.begin(format!("{}:{index}", self.session), tool, &input);
                }
                unanswered.for_each(|_| self.out.skip(ParsedBatch::NO_RESULT));
                self.note_folder(&request[end..]);
                self.answer(vec![request[..end].to_owned()], index);
            }
        }
        waiting.iter().for_each(|_| self.out.skip(ParsedBatch::NO_RESULT_YET));
    }

    fn begin(&mut self, id: String, tool: &str, input: &Value) {
        let action = match tool {
            "read_file" => tools::read(input),
            "search_files" => tools::search(input),
            "execute_command" => tools::shell(input),
            "write_to_file" | "new_rule" => tools::write(input),
            "replace_in_file" => tools::edit(input, replacement(text(&input["diff"]))),
            "apply_patch" => editor::envelope(input),
            _ if is_inert(tool) => Action::Inert,
            _ => Action::Opaque,
        };
        self.pending.start_or_end(self.out.begin(id, tool, &self.cwd, action), (), &mut self.out);
    }

    /// Takes the texts of one message from the user's side.
    fn answer(&mut self, texts: Vec<String>, index: i64) {
        texts.iter().for_each(|text| self.note_folder(text));
        let mut texts = texts.iter().peekable();
        while let Some(text) = texts.next() {
            if let Some((tool, _, mut body)) = heading(text) {
                // Older versions put the result in a block of its own.
                if body.is_empty() {
                    body = texts.next_if(|next| heading(next).is_none()).map_or("", |next| next);
                }
                let is_typed = xml::INERT.contains(&tool) || body.starts_with("The user denied");
                if let Some((call, ())) = self.pending.take_first(|call, ()| call.tool == tool) {
                    self.out.call(ended(call, body));
                } else if !is_inert(tool) {
                    self.out.skip(ParsedBatch::NO_CALL);
                }
                if is_typed {
                    self.typed(body, index);
                }
            } else {
                self.typed(text, index);
            }
        }
    }

    fn note_folder(&mut self, text: &str) {
        let Some((_, details)) = text.rsplit_once("<environment_details>") else { return };
        if let Some(folder) =
            FOLDER_HEADINGS.iter().find_map(|start| details.split_once(start)?.1.split_once(") Files"))
        {
            self.cwd = path::join("", folder.0);
        }
    }

    fn typed(&mut self, text: &str, index: i64) {
        for tag in ["task", "user_message", "feedback", "answer"] {
            self.out
                .prompt(between(text, &format!("<{tag}>"), &format!("</{tag}>")).unwrap_or_default().trim());
        }
        for (nth, mention) in text.split("<file_content path=\"").skip(1).enumerate() {
            let Some((path, rest)) = mention.split_once("\">\n") else { continue };
            let id = format!("{}:{index}@{nth}", self.session);
            let call = self.out.begin(id, "mention", &self.cwd, tools::read(&json!({"path": path})));
            self.out
                .call(Call { output: Output::Seen(before(rest, "\n</file_content>").to_owned()), ..call });
        }
    }
}

/// The tool, what it was given, and the result, from `[tool for 'subject'] Result:`.
fn heading(text: &str) -> Option<(&str, &str, &str)> {
    let (title, body) = text.strip_prefix('[')?.split_once(RESULT)?;
    let (tool, subject) = title.split_once(' ').unwrap_or((title, ""));
    let subject = subject.strip_prefix("for '").and_then(|rest| rest.strip_suffix('\'')).unwrap_or(subject);
    tool.bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'_')
        .then(|| (tool, subject, body.trim_start_matches('\n')))
}

fn replacement(diff: &str) -> Option<Change> {
    let found = blocks::parse(&diff.lines().collect::<Vec<_>>());
    let replacements: Vec<_> = found.into_iter().map(|block| block.replacement).collect();
    (!replacements.is_empty()).then_some(Change::Replace(replacements))
}

fn ended(mut call: Call, body: &str) -> Call {
    let failures =
        ["The tool execution failed", "The user denied", "Command failed", "Error ", "Skipping tool"];
    let file = |tag: &str| {
        between(body, &format!("<{tag} path=\""), &format!("\n</{tag}>")).map(|rest| after(rest, "\">\n"))
    };
    let saved = file("final_file_content");
    call.failed = match call.action {
        Action::Read { .. } => failures[..2].iter().any(|start| body.starts_with(start)),
        _ => failures.iter().any(|start| body.starts_with(start)),
    };
    let mut shown = match &call.action {
        Action::Shell { .. } => body
            .split_once("Output:\n")
            .or_else(|| body.split_once("output so far:\n"))
            .map_or("", |(_, output)| output),
        Action::Edit(_) => saved.or_else(|| file("file_content")).unwrap_or_default(),
        _ => body,
    }
    .to_owned();
    tools::strip_footer(&mut shown, &["(File has ", "(Showing lines ", "Full output saved to: "]);
    // The editor formats on saving, and the user may change the text before that.
    let was_altered = ["The user made the following updates", "applied the following auto-formatting"];
    if let (Some(edit), Some(saved)) = (editor::only_edit(&mut call.action), saved)
        && (!matches!(edit.change, Change::Replace(_))
            || was_altered.iter().any(|notice| body.contains(notice)))
    {
        edit.change = Change::Write(saved.to_owned());
    }
    Call { output: Output::Seen(shown), ..call }
}
