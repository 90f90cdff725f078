//! Cursor: a transcript of prompts and calls, with no results, ids or times. Its folder is named for
//! the workspace, in a way that cannot be reversed.

mod plain;
mod tools;

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use super::agent::sessions_in;
use super::install::{Form, HookProgram, HookSetup, Layout};
use super::shared::results::between;
use super::shared::stream::{self, Parser, Sink};
use super::shared::tools::{field, items, paths, result_text, text, unwrapped};
use super::shared::{clock, document, folders, jsonl, payload};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::{Action, HookEvent, Output, Timestamp, path};

const TRANSCRIPTS: &str = "agent-transcripts";

pub struct Cursor;

/// Whether a hook's payload is Cursor's.
pub fn sent(payload: &Value) -> bool {
    payload["cursor_version"].is_string()
}

impl Agent for Cursor {
    fn name(&self) -> AgentName {
        AgentName::Cursor
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(
            "Cursor keeps no tool results, times or token counts, so reads are inferred and a failed edit looks like any other",
        )
    }

    fn has_loose_times(&self) -> bool {
        true
    }

    fn tool_in_hooks<'a>(&self, tool: &'a str) -> &'a str {
        if matches!(tool, "StrReplace" | "Edit" | "EditNotebook" | "ApplyPatch") { "Write" } else { tool }
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let root = if let Wanted::Project(root) = wanted { root.to_str() } else { None };
        let prefix = root.map(slug).unwrap_or_default();
        let mut found = Vec::new();
        for workspace in catalog
            .subfolders(self.name(), &home.join(".cursor/projects"), |name| slug(name).starts_with(&prefix))
        {
            let keep =
                |name: &str| (name.ends_with(".jsonl") || name.ends_with(".txt")) && wanted.allows_name(name);
            let mut files = catalog.files(self.name(), &workspace.join(TRANSCRIPTS), 2, keep);
            files.sort_by_key(|file| file.extension().is_some_and(|extension| extension == "txt"));
            // A session that names no file is placed by its folder alone.
            let own = if slug(folders::name(&workspace)) == prefix { root.map(str::to_owned) } else { None };
            let sessions = sessions_in(self, catalog, files, Wanted::Id("")).into_iter();
            let placed = sessions.map(|session| Transcript { cwd: session.cwd.or(own.clone()), ..session });
            found.extend(placed.filter(|session| wanted.allows(session)));
        }
        found
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        let Some(named) = first_paths(path)? else { return Ok(Vec::new()) };
        let beside = folders::parent(path);
        if folders::name(beside) == "subagents" {
            let session = folders::parent(beside);
            let parent = session.join(format!("{}.jsonl", folders::name(session)));
            if parent.is_file() {
                return self.identify(&parent);
            }
        }
        let kept_in = path.ancestors().take(4).find(|folder| folders::name(folder) == TRANSCRIPTS);
        let cwd = match kept_in.map(|folder| slug(folders::name(folders::parent(folder)))) {
            Some(own) => named
                .iter()
                .flat_map(|file| path::ancestors(file))
                .find(|folder| slug(folder) == own)
                .map(str::to_owned),
            None => folders::common_folder(&named),
        };
        let id = path.file_stem().unwrap_or_default().to_string_lossy();
        Ok(vec![Transcript {
            cwd,
            started: clock::created(path),
            ..Transcript::new(AgentName::Cursor, id, path)
        }])
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let path = &transcript.path;
        let rows = |thread: Option<String>| Rows {
            session: transcript.session.0.clone(),
            thread,
            at: transcript.started,
            calls: 0,
        };
        if plain::is_plain(&document::opening(path)?) {
            let (mut rows, mut out) = (rows(None), Sink::default());
            plain::rows(&String::from_utf8_lossy(&document::bytes(path)?))
                .iter()
                .for_each(|row| rows.take(row, &mut out));
            return document::reading(out, vec![path.clone()], cursor);
        }
        let is_own_folder = folders::name(folders::parent(path)) == transcript.session.0;
        let children = folders::files(&path.with_file_name("subagents"), 1, |name| {
            is_own_folder && name.ends_with(".jsonl")
        });
        let child = |file: PathBuf| {
            let thread = folders::name(&file).trim_end_matches(".jsonl").to_owned();
            let rows = Rows { at: clock::created(&file).max(transcript.started), ..rows(Some(thread)) };
            (file, rows)
        };
        stream::read(
            [(path.clone(), rows(None))].into_iter().chain(children.into_iter().map(child)).collect(),
            cursor,
        )
    }

    fn hook_setup(&self, home: &Path) -> Option<HookSetup> {
        let events = [
            "sessionStart",
            "beforeSubmitPrompt",
            "preToolUse",
            "postToolUse",
            "postToolUseFailure",
            "stop",
            "sessionEnd",
        ];
        Some(HookSetup {
            program: HookProgram::Generic(self.name()),
            user_path: home.join(".cursor/hooks.json"),
            repo_path: ".cursor/hooks.json",
            form: Form::Handlers(Layout::Flat { command: "command", timeout: "timeout" }, events.into()),
            advice: vec!["Restart Cursor if its Hooks settings do not list agentcov's."],
            repo_advice: "Cursor runs a project's hooks only in a workspace that you trust.",
        })
    }

    /// Cursor fills in Claude Code's fields, with its own names for events and tools.
    fn hook_event(&self, given: &Value) -> Option<HookEvent> {
        let name = text(&given["hook_event_name"]);
        let name = match name {
            "beforeSubmitPrompt" => "UserPromptSubmit".to_owned(),
            _ => name.get(..1)?.to_uppercase() + name.get(1..)?,
        };
        let root = text(&given["workspace_roots"][0]);
        let root = root.strip_prefix('/').filter(|rest| rest.get(1..2) == Some(":")).unwrap_or(root);
        let mut payload = given.clone();

        payload["cwd"] = path::join(root, text(&given["cwd"])).into();
        payload["session_id"] = field(given, &["conversation_id", "session_id"]).clone();
        payload["tool_response"] =
            unwrapped(field(given, &["tool_output", "tool_response", "error_message"])).into_owned();
        payload::named_event(&name, &payload, tools::action, |call, response| {
            call.failed |= response["exitCode"].as_i64().is_some_and(|code| code != 0);
            // A read's result is often only its length.
            let shown = result_text(response);
            if !shown.is_empty() || matches!(call.action, Action::Shell { .. }) {
                call.output = Output::Unconfirmed(shown);
            }
        })
    }
}

/// A folder's path as Cursor names its own folder for it, without differences of case and punctuation.
fn slug(folder: &str) -> String {
    let words = folder.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// The files that the first calls name; `None` unless the file is a transcript.
fn first_paths(path: &Path) -> Result<Option<Vec<String>>> {
    const ROWS_SAMPLED: usize = 100;
    let (opening, mut rows) = (document::opening(path)?, Vec::new());
    if plain::is_plain(&opening) {
        rows = plain::rows(&opening);
    } else {
        jsonl::head(path, ROWS_SAMPLED, |line| {
            let Ok(row) = serde_json::from_str::<Value>(line) else {
                return if jsonl::has_jsonl_extension(path) { Continue(()) } else { Break(None) };
            };
            let is_row = row["role"].is_string() && row["message"]["content"].is_array();
            if !is_row && rows.is_empty() && row["type"] != "turn_ended" {
                return Break(None::<()>);
            }
            rows.extend(is_row.then(|| json!({"message": {"content": calls(&row).collect::<Vec<_>>()}})));
            Continue(())
        })?;
    }
    let named = rows.iter().flat_map(calls).flat_map(|call| {
        let folders = ["working_directory", "target_directory"].map(|key| text(&call["input"][key]));
        let edited = match tools::action(text(&call["name"]), &call["input"]) {
            Action::Edit(edits) => edits.into_iter().map(|edit| edit.path).collect(),
            _ => paths(&call["input"]),
        };
        edited
            .into_iter()
            .map(|file| path::join("", &file))
            .chain(folders.map(|folder| path::join(folder, "_")))
    });
    let named = named.filter(|file| path::is_absolute(file) && !file.contains("/.cursor/"));
    Ok((!rows.is_empty()).then(|| named.collect()))
}

fn calls(row: &Value) -> impl Iterator<Item = &Value> {
    items(&row["message"]["content"]).iter().filter(|block| block["type"] == "tool_use")
}

struct Rows {
    session: String,
    thread: Option<String>,
    at: Timestamp,
    calls: u64,
}

impl Rows {
    fn take(&mut self, row: &Value, out: &mut Sink) {
        (out.at, out.thread) = (self.at, self.thread.clone());
        match text(&row["role"]) {
            "user" => {
                let said = result_text(&row["message"]);
                out.prompt(between(&said, "<user_query>", "</user_query>").unwrap_or(&said).trim());
            }
            "assistant" => {
                for given in calls(row) {
                    self.calls += 1;
                    let id = format!("{}:{}", self.thread.as_ref().unwrap_or(&self.session), self.calls);
                    let (tool, input) = (text(&given["name"]), &given["input"]);
                    out.call(out.begin(
                        id,
                        tool,
                        text(&input["working_directory"]),
                        tools::action(tool, input),
                    ));
                }
            }
            _ if row["type"] == "turn_ended" => {}
            _ => out.unknown_type(text(field(row, &["role", "type"]))),
        }
    }
}

impl Parser for Rows {
    type Context = u64;

    fn context(&mut self) -> &mut u64 {
        &mut self.calls
    }

    fn is_waiting(&self) -> bool {
        false
    }

    fn record(&mut self, line: &str, out: &mut Sink) -> serde_json::Result<()> {
        self.take(&serde_json::from_str(line)?, out);
        Ok(())
    }
}
