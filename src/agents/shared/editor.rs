//! Edit tools that several agents share.

use serde_json::Value;

use super::tools::{self, number, string, text};
use crate::model::{Action, Before, Change, FileEdit, Hunk, HunkLine, Replacement, patch};

/// The `str_replace_editor` of OpenHands and SWE-agent, which has a `command` for each thing it does.
pub fn action(input: &Value) -> Action {
    let change = match text(&input["command"]) {
        "view" => {
            let line =
                |index: usize| input["view_range"][index].as_u64().and_then(|line| line.try_into().ok());
            let first_line: Option<u32> = line(0);
            let line_count = line(1).and_then(|last| last.saturating_add(1).checked_sub(first_line?));
            return Action::Read { paths: tools::paths(input), first_line, line_count };
        }
        "create" => return tools::write(input),
        "str_replace" => string(input, &["old_str"]).map(|old| replace(old, text(&input["new_str"]))),
        "insert" => number(input, &["insert_line"])
            .zip(string(input, &["new_str", "insert_text"]))
            .map(|(after, new)| insert(after.saturating_add(1), new)),
        _ => None,
    };
    tools::edit(input, change)
}

/// Puts the lines of `new` before a line. These tools take a final newline to begin one more.
pub fn insert(before: u32, new: &str) -> Change {
    let lines = new.split('\n').map(|line| HunkLine::Added(line.to_owned())).collect();
    Change::Patch(vec![Hunk { old_start: Some(before), lines, ..Hunk::default() }])
}

pub fn replace(old: &str, new: &str) -> Change {
    Change::Replace(vec![Replacement { old: old.to_owned(), new: new.to_owned(), all: false }])
}

/// A tool that takes an `apply_patch` envelope, as its whole input or as a field.
pub fn envelope(input: &Value) -> Action {
    let given = input.as_str().or_else(|| string(input, &["patch", "input", "patchText"]));
    Action::Edit(given.and_then(patch::parse_envelope).unwrap_or_default())
}

/// Uses a record of the file before and after an edit, which outranks the edit's arguments. Its
/// line endings may have been normalised, so the file's own are kept.
pub fn settle(edit: &mut FileEdit, before: Option<&str>, after: &str) {
    (edit.before, edit.change) = match before {
        Some(before) => (Before::Text(before.to_owned()), replace(before, after)),
        None => (Before::Absent, Change::Write(after.to_owned())),
    };
}

/// The one edit of a call that makes one.
pub fn only_edit(action: &mut Action) -> Option<&mut FileEdit> {
    match action {
        Action::Edit(edits) if edits.len() == 1 => edits.first_mut(),
        _ => None,
    }
}

/// The editor's `view` of a folder lists it, and reads no file.
pub fn unless_listing(action: Action, shown: &str) -> Action {
    let is_listing =
        matches!(action, Action::Read { .. }) && shown.starts_with("Here's the files and directories");
    if is_listing { Action::Inert } else { action }
}
