//! SWE-agent: each action is command text, which may be one of its own tools. Those show a window on
//! the open file, and edit that file.

use serde_json::{Map, Value, json};

use super::format::{About, Format, owned};
use crate::agents::Transcript;
use crate::agents::shared::editor;
use crate::agents::shared::results::{between, count};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{self, items, result_text, text, unwrapped};
use crate::model::{Action, Call, Change, FileEdit, Output, Replacement, Tokens, path};

pub const FORMAT: Format = Format { fits, about, read };

const REFUSALS: [&str; 10] = [
    "The path ",
    "The parent directory ",
    "File already exists at",
    "Parameter `",
    "Invalid `",
    "Your proposed edit has introduced",
    "Your edit was not applied",
    "No replacement was performed",
    "No file open",
    "Usage: ",
];

fn fits(file: &Value) -> bool {
    file["trajectory"][0]["action"].is_string()
}

fn about(file: &Value) -> About {
    let commit = owned(&unwrapped(&file["replay_config"])["env"]["repo"], &["base_commit"]);
    let cwd = owned(&unwrapped(&file["trajectory"][0]["state"]), &["working_dir"]);
    About { cwd, commit: commit.filter(|commit| commit != "HEAD"), ..About::default() }
}

fn read(file: &Value, transcript: &Transcript, out: &mut Sink) {
    let task = items(&file["history"])
        .iter()
        .find(|message| message["role"] == "user" && message["is_demo"] != true);
    out.prompt(&task.map(result_text).unwrap_or_default());
    let [input, output] =
        ["tokens_sent", "tokens_received"].map(|key| count(&file["info"]["model_stats"][key]));
    out.set_model(text(&unwrapped(&file["replay_config"])["agent"]["model"]["name"]));
    out.usage(transcript.session.0.clone(), Tokens { input, output, cached: 0 });
    let (mut cwd, mut open) = (String::new(), String::new());
    for (index, step) in items(&file["trajectory"]).iter().enumerate() {
        // As a string the state is from before the action, and as an object from after it.
        let folder = owned(&unwrapped(&step["state"]), &["working_dir"]);
        if step["state"].is_string()
            && let Some(folder) = &folder
        {
            cwd.clone_from(folder);
        }
        let (command, mut shown) =
            (text(&step["action"]).trim(), text(&step["observation"]).replace("\r\n", "\n"));
        let window = shown
            .lines()
            .find_map(|line| Some(between(line, "[File: ", " lines total)]")?.rsplit_once(" (")?.0));
        if let Some(file) = window {
            open = path::join(&cwd, file);
        }
        let (tool, action) = action(command, &open);
        let action = editor::unless_listing(action, &shown);
        if shown.starts_with("<NOTE>This file is too large") {
            // An outline of the file, in which each gap has the number of its first line.
            shown =
                shown.split_inclusive('\n').filter(|line| !line.contains(" ... eliding lines ")).collect();
        }
        let failed = matches!(action, Action::Edit(_) | Action::Read { .. })
            && REFUSALS.iter().any(|refusal| shown.trim_start().starts_with(refusal));
        if failed {
            // The code as it would have looked comes first, and is no part of the file.
            shown =
                shown.split_once("This is the original code").map_or("", |(_, original)| original).to_owned();
        }
        let call = out.begin(format!("{}:{index}", transcript.session), tool, &cwd, action);
        out.call(Call { output: Output::Seen(shown), failed, ..call });
        cwd = folder.unwrap_or(cwd);
    }
}

fn action<'a>(command: &'a str, open: &str) -> (&'a str, Action) {
    let tool = command.split_whitespace().next().unwrap_or_default();
    let words = shell_words::split(command).unwrap_or_default();
    let word = |index: usize| words.get(index).map(String::as_str);
    let edit = |path: &str, change| Action::Edit(vec![FileEdit::new(path, change)]);
    let action = match tool {
        "open" | "goto" | "scroll_up" | "scroll_down" => tools::read(&json!({"path": open})),
        "search_file" => tools::search(&json!({"pattern": word(1), "path": word(2).unwrap_or(open)})),
        // A new file is one empty line.
        "create" => edit(word(1).unwrap_or(open), Change::Write("\n".into())),
        "edit" if command.ends_with("end_of_edit") => {
            edit(open, numbered_edit(command).unwrap_or(Change::Unknown))
        }
        "edit" => edit(
            open,
            word(1).zip(word(2)).map_or(Change::Unknown, |(old, new)| {
                let all = word(3).is_some_and(|all| all.eq_ignore_ascii_case("true"));
                Change::Replace(vec![Replacement { old: old.into(), new: new.into(), all }])
            }),
        ),
        // Without a line it inserts at the end of the file.
        "insert" => edit(
            open,
            match (word(1), word(2).and_then(|line| line.parse::<u32>().ok())) {
                (Some(new), Some(after)) => {
                    Change::Lines { first: after.saturating_add(1), count: 0, text: new.into() }
                }
                _ => Change::Unknown,
            },
        ),
        "str_replace_editor" => editor::action(&editor_input(&words).into()),
        "find_file" | "search_dir" | "submit" | "exit_cost" | "" => Action::Inert,
        _ => return ("bash", Action::Shell { command: command.to_owned() }),
    };
    (tool, action)
}

/// Reads `edit FIRST:LAST`, the new lines, and `end_of_edit`.
fn numbered_edit(command: &str) -> Option<Change> {
    let (header, body) = command.split_once('\n')?;
    let (first, last) = header.split_whitespace().nth(1)?.split_once(':')?;
    let (first, last): (u32, u32) = (first.parse().ok()?, last.parse().ok()?);
    let text = body.strip_suffix("end_of_edit")?.to_owned();
    Some(Change::Lines { first, count: last.saturating_add(1).checked_sub(first)?, text })
}

/// Reads `str_replace_editor COMMAND PATH --name VALUE…`.
fn editor_input(words: &[String]) -> Map<String, Value> {
    let mut input: Map<_, _> = ["command", "path"]
        .into_iter()
        .zip(words.iter().skip(1))
        .map(|(key, word)| (key.into(), word.as_str().into()))
        .collect();
    let mut rest = words.iter().skip(3);
    while let Some(name) = rest.next().and_then(|flag| flag.strip_prefix("--")) {
        let value = if name == "view_range" {
            rest.by_ref().take(2).map(|line| line.parse::<i64>().unwrap_or(-1)).collect()
        } else {
            rest.next().map(String::as_str).into()
        };
        input.insert(name.to_owned(), value);
    }
    input
}
