//! Antigravity's tools: what each does, and what its result says.

use serde_json::{Map, Value, json};

use crate::agents::shared::editor;
use crate::agents::shared::results::{after, between};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{self, items, text};
use crate::model::{Action, Call, Change, FileEdit, Hunk, HunkLine, Output, patch, path};

const CUT: &str = "\n<truncated ";
const INERT: &[&str] = &[
    "list_dir",
    "find_by_name",
    "search_web",
    "read_url_content",
    "view_content_chunk",
    "manage_task",
    "command_status",
    "schedule",
    "notify_user",
    "task_boundary",
    "ask_question",
    "ask_permission",
    "list_permissions",
    "generate_image",
    "browser_subagent",
];

/// A call's arguments, and whether any was lost. In an abridged log each is JSON in a string, and a
/// long one is cut.
pub fn arguments(given: &Value) -> (Value, bool) {
    let fields = || given.as_object().into_iter().flatten();
    let decoded = |value: &Value| serde_json::from_str::<Value>(value.as_str()?).ok();
    let is_abridged = fields().all(|(_, value)| decoded(value).is_some() || text(value).contains(CUT));
    if !is_abridged {
        return (given.clone(), false);
    }
    let whole: Map<_, _> = fields().filter_map(|(key, value)| Some((key.clone(), decoded(value)?))).collect();
    let is_cut = whole.len() < fields().count();
    (whole.into(), is_cut)
}

pub fn action(tool: &str, input: &Value) -> Action {
    let chunk = |chunk: &Value| tools::replacements(chunk, &["TargetContent"], &["ReplacementContent"]);
    match tool {
        "view_file" => tools::read(input),
        "grep_search" => tools::search(&json!({"pattern": input["Query"], "path": input["SearchPath"]})),
        "run_command" => tools::shell(&input["CommandLine"]),
        "write_to_file" | "write_file" => tools::write(input),
        "replace_file_content" => tools::edit(input, chunk(input)),
        "multi_replace_file_content" => {
            let edits = json!({"edits": items(&input["ReplacementChunks"])});
            tools::edit(input, chunk(&edits))
        }
        _ if INERT.contains(&tool) => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// Something that the person did in the editor, which the model is told of.
pub fn by_user(content: &str) -> Option<(&'static str, Action)> {
    let line_after = |start: &str| content.split_once(start)?.1.lines().next();
    if let Some(rest) = line_after("Show the contents of file ") {
        let path = rest.rsplit_once(" from lines ").map_or(rest, |(path, _)| path);
        return Some(("user_view", tools::read(&json!({"path": path}))));
    }
    let path = line_after("made by the USER to: ")?.split(". If relevant").next()?;
    Some(("user_edit", Action::Edit(vec![FileEdit::new(path, Change::Unknown)])))
}

pub fn end(call: &mut Call, step: &Value, content: &str, out: &mut Sink) {
    call.failed =
        step["type"] == "ERROR_MESSAGE" || step["status"] == "ERROR" || step["status"] == "CANCELED";
    let is_abridged = items(&step["truncated_fields"]).contains(&"content".into());
    if is_abridged
        && matches!(call.action, Action::Read { .. } | Action::Search { .. } | Action::Shell { .. })
    {
        out.skip("output cut short in an abridged log");
    }
    let shown = match call.action {
        _ if call.failed => String::new(),
        Action::Read { .. } => {
            let is_listed =
                |line: &&str| line.starts_with(|c: char| c.is_ascii_digit()) || line.starts_with(&CUT[1..]);
            content.split_inclusive('\n').filter(is_listed).collect()
        }
        Action::Search { .. } => content.lines().filter_map(hit).collect(),
        Action::Shell { .. } => {
            let labels = ["Output:\n", "Stdout:\n"].map(|label| content.split_once(label));
            let (status, output) =
                labels.into_iter().flatten().min_by_key(|(status, _)| status.len()).unwrap_or((content, ""));
            call.failed = status.contains("failed with exit code")
                || status.contains("exited with code") && !status.contains("exited with code 0");
            output.strip_prefix("\t\t\t\t").unwrap_or(output).to_owned()
        }
        Action::Edit(_) => {
            let diff = between(content, "[diff_block_start]\n", "[diff_block_end]").unwrap_or_default();
            settle(call, diff, content);
            diff.to_owned()
        }
        _ => after(content, "Completed At:").to_owned(),
    };
    call.output = Output::Seen(shown);
}

/// A replacement is sought only in a range of lines, and loosely, so a whole diff of it is surer.
fn settle(call: &mut Call, diff: &str, content: &str) {
    let Some(edit) = editor::only_edit(&mut call.action) else { return };
    let hunks = patch::parse_hunks(diff).filter(|hunks| !hunks.is_empty() && !diff.contains(CUT));
    match hunks {
        Some(hunks) if !matches!(edit.change, Change::Write(_)) => {
            edit.change = Change::Patch(without_phantoms(hunks))
        }
        _ if content.contains("inaccuracies in your replacement") => edit.change = Change::Unknown,
        _ => {}
    }
}

/// The empty text after a final newline counts as a line there, and no file has it.
fn without_phantoms(mut hunks: Vec<Hunk>) -> Vec<Hunk> {
    if let Some(last) = hunks.last_mut() {
        last.lines.pop_if(|line| *line == HunkLine::Context(String::new()));
    }
    hunks
}

/// A hit as grep prints it.
fn hit(line: &str) -> Option<String> {
    let hit: Value = serde_json::from_str(line).ok()?;
    let (file, number) = (path::join("", hit["File"].as_str()?), hit["LineNumber"].as_u64()?);
    Some(format!("{file}:{number}:{}\n", text(&hit["LineContent"]).trim_end_matches(['\r', '\n'])))
}
