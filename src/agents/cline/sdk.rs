//! A session of Cline's SDK: a manifest, a file of messages, and one more for each subagent. Its
//! tools take batches, each item of which is a call here.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::agents::shared::pairing::{Early, Pending};
use crate::agents::shared::results::{after, before, count, without_middle};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{self, field, items, number, string, text, unwrapped};
use crate::agents::shared::{clock, document, editor, folders};
use crate::agents::{AgentName, ParsedBatch, Transcript};
use crate::model::{Action, Call, Change, Output, Tokens};

const SUFFIX: &str = ".messages.json";
/// The model is sent the two ends of a longer result, with a notice between them. No file says so.
const MAX_RESULT: usize = 8000;
const NOTICE: usize = 34;

pub fn messages_file(folder: &Path, id: &str) -> PathBuf {
    folder.join(format!("{id}{SUFFIX}"))
}

pub fn identify(path: &Path) -> Result<Option<Transcript>> {
    let (folder, opening) = (folders::parent(path), document::opening(path)?);
    let is_manifest = || document::has_keys(&opening, &["session_id", "messages_path"]);
    let is_messages = || document::has_keys(&opening, &["sessionId", "updated_at", "messages"]);
    if !opening.starts_with('{') || !(folders::name(path).ends_with(SUFFIX) || is_manifest() || is_messages())
    {
        return Ok(None);
    }
    // The small manifest says all that is needed, when it is there.
    let manifest_of = |id: &str| document::json(&folder.join(format!("{id}.json"))).unwrap_or_default();
    let mut given = manifest_of(folders::name(path).trim_end_matches(SUFFIX));
    if given["session_id"].is_null() {
        given = match document::json(path) {
            Err(error) if folders::name(path).ends_with(SUFFIX) => return Err(error),
            parsed => parsed.unwrap_or_default(),
        };
    }
    let own = string(&given, &["session_id", "sessionId"]);
    let Some(id) = given["origin"]["parentThreadId"].as_str().or(own).filter(|id| !id.contains('/')) else {
        return Ok(None);
    };
    let (main, manifest) = (messages_file(folder, id), manifest_of(id));
    if !main.is_file() && !given["messages"].is_array() {
        return Ok(None);
    }
    Ok(Some(Transcript {
        cwd: manifest["cwd"].as_str().map(str::to_owned),
        started: clock::of(&manifest["started_at"])
            .or(if own == Some(id) { clock::of(&given["messages"][0]["ts"]) } else { None })
            .unwrap_or_default(),
        ..Transcript::new(AgentName::Cline, id, if main.is_file() { &main } else { path })
    }))
}

pub fn read(transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
    let (folder, mut out) = (folders::parent(&transcript.path), Sink::default());
    messages(&document::json(&transcript.path)?, &mut out);
    let mut files = folders::files(folder, 1, |name| name.ends_with(SUFFIX));
    files.retain(|file| *file != transcript.path && folders::name(folder) == transcript.session.0);
    for file in &files {
        out.thread = Some(folders::name(file).trim_end_matches(SUFFIX).to_owned());
        match document::json(file) {
            Ok(child) => messages(&child, &mut out),
            Err(_) => out.skip("unreadable subagent file"),
        }
    }
    files.push(transcript.path.clone());
    document::reading(out, files, cursor)
}

fn messages(file: &Value, out: &mut Sink) {
    let (mut pending, mut early) = (Pending::<&Value>::default(), Early::<&Value>::default());
    for message in items(&file["messages"]) {
        out.at = clock::of(&message["ts"]).unwrap_or(out.at);
        if message["role"] == "assistant" {
            pending.abandon(out);
            let [input, output, cached] =
                ["inputTokens", "outputTokens", "cacheReadTokens"].map(|key| count(&message["metrics"][key]));
            out.set_model(text(&message["modelInfo"]["id"]));
            out.usage(format!("{}@{}", text(&message["id"]), out.at.0), Tokens { input, output, cached });
        }
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "text" if message["role"] == "user" => prompt(text(&block["text"]), out),
                "tool_use" => {
                    let (id, tool, input) = (text(&block["id"]), text(&block["name"]), &block["input"]);
                    let call = out.begin(id, tool, "", action(tool, input));
                    match early.take(id) {
                        Some(block) => result(call, input, block, out),
                        None => pending.start_or_end(call, input, out),
                    }
                }
                "tool_result" => {
                    let id = text(&block["tool_use_id"]);
                    if let Some((call, input)) = pending.take(id) {
                        result(call, input, block, out);
                    } else if !pending.was_sent_ahead(id) {
                        early.keep(id, block, out);
                    }
                }
                "text" | "thinking" | "redacted_thinking" | "reasoning" | "image" | "file" => {}
                other => out.unknown_type(other),
            }
        }
    }
    pending.count_unanswered(out);
    early.count_unclaimed(out);
}

fn prompt(text: &str, out: &mut Sink) {
    if text.starts_with("<user_input") {
        out.prompt(before(after(text, ">"), "</user_input>"));
    } else if !text.starts_with("[SYSTEM]") {
        out.prompt(text);
    }
}

/// For a batch, what holds until its result tells the items apart.
pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        "read_files" => tools::read(input),
        "search_codebase" => tools::search(input),
        "run_commands" => Action::Shell { command: as_one_command(commands(input)) },
        "apply_patch" => editor::envelope(input),
        "editor" => {
            let new = text(&input["new_text"]);
            let change = match (number(input, &["insert_line"]), text(&input["old_text"])) {
                (Some(line), _) => editor::insert(line, new),
                (None, "") => Change::Write(new.to_owned()),
                (None, old) => editor::replace(old, new),
            };
            tools::edit(input, Some(change))
        }
        "spawn_agent" | "submit_and_exit" | "ask_question" | "skills" | "fetch_web_content" => Action::Inert,
        _ if tool.starts_with("team_") => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// Each command of a batch begins in the session's folder.
fn as_one_command(mut commands: Vec<String>) -> String {
    if commands.len() == 1 {
        return commands.remove(0);
    }
    commands.iter().map(|command| format!("(\n{command}\n)")).collect::<Vec<_>>().join("\n")
}

fn commands(input: &Value) -> Vec<String> {
    let given = match field(input, &["commands"]) {
        Value::Null => input,
        listed => listed,
    };
    let one = |item: &Value| {
        let args = items(&item["args"]).iter().map(|arg| format!(" {}", shell_words::quote(text(arg))));
        Some(tools::command(item)? + &args.collect::<String>())
    };
    let given = unwrapped(given);
    given.as_array().map_or(std::slice::from_ref(&*given), Vec::as_slice).iter().filter_map(one).collect()
}

fn result(batch: Call, input: &Value, block: &Value, out: &mut Sink) {
    let batch = Call { failed: block["is_error"] == true, ..batch };
    items_of(batch, input, &block["content"]).into_iter().for_each(|call| out.call(call));
}

/// A hook tells of a whole batch at once. The transcript's calls later take the place of this one.
pub fn end_from_hook(call: &mut Call, input: &Value, response: &Value) {
    let items = items_of(call.clone(), input, response);
    call.failed = items.iter().all(|item| item.failed);
    call.output =
        Output::Seen(items.iter().filter_map(|item| item.output.text()).collect::<Vec<_>>().join("\n"));
    if let Action::Read { paths, .. } = &mut call.action {
        *paths = items
            .into_iter()
            .flat_map(|item| if let Action::Read { paths, .. } = item.action { paths } else { Vec::new() })
            .collect();
    }
}

/// One call for each item of a batch's result.
fn items_of(batch: Call, input: &Value, content: &Value) -> Vec<Call> {
    let content = unwrapped(content);
    let results = content.as_array().map_or(std::slice::from_ref(&*content), Vec::as_slice);
    if results.is_empty() {
        return vec![Call { output: Output::Seen(String::new()), ..batch }];
    }
    let mut calls = Vec::new();
    let commands = commands(input);
    for (index, item) in results.iter().enumerate() {
        let mut call = batch.clone();
        if index > 0 {
            call.id = call.id.map(|id| format!("{id}#{}", index + 1));
        }
        let mut shown = tools::result_text(if item["query"].is_string() { &item["result"] } else { item });
        match (&mut call.action, item["query"].as_str()) {
            (Action::Read { .. }, Some(query)) => call.action = read_of(query),
            (Action::Search { pattern, .. }, Some(query)) => query.clone_into(pattern),
            // A result may quote only the start of its command.
            (Action::Shell { command }, Some(query)) => {
                if commands.len() == results.len() { &commands[index] } else { query }.clone_into(command);
            }
            _ => {}
        }
        if matches!(call.action, Action::Read { .. }) {
            tools::strip_footer(&mut shown, &["[Showing lines "]);
        } else if shown.chars().count() > MAX_RESULT {
            shown = without_middle(&shown, (MAX_RESULT - NOTICE) / 2, (MAX_RESULT - NOTICE) / 2);
        }
        calls.push(Call {
            output: Output::Seen(shown),
            failed: item["success"] == false || batch.failed,
            ..call
        });
    }
    calls
}

/// Reads `path`, `path:20-39` or `path:2990-EOF`.
fn read_of(query: &str) -> Action {
    let ranged = || {
        let (path, range) = query.rsplit_once(':')?;
        let (first, last) = range.split_once('-')?;
        let first: u32 = first.parse().ok()?;
        let count = if last == "EOF" {
            None
        } else {
            Some(last.parse::<u32>().ok()?.saturating_sub(first).saturating_add(1))
        };
        Some((path, Some(first), count))
    };
    let (path, first_line, line_count) = ranged().unwrap_or((query, None, None));
    Action::Read { paths: vec![path.to_owned()], first_line, line_count }
}
