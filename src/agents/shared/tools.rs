//! Reading a tool's arguments, and judging a tool that no agent module knows by its name.

use std::borrow::Cow;

use serde_json::Value;

use super::loose::Whole;
use crate::model::{Action, Change, FileEdit, Replacement, path};

/// The first of `keys` that is present and not null.
pub fn field<'a>(object: &'a Value, keys: &[&str]) -> &'a Value {
    keys.iter().map(|key| &object[key]).find(|value| !value.is_null()).unwrap_or(&Value::Null)
}

pub fn string<'a>(object: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| object[key].as_str())
}

/// The value's string, or an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The value's items, if it is a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn number(object: &Value, keys: &[&str]) -> Option<u32> {
    Whole::from(field(object, keys).clone()).0?.try_into().ok()
}

/// An object or a list that was sent as JSON in a string; any other value as it is.
pub fn unwrapped(value: &Value) -> Cow<'_, Value> {
    let inner = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    inner.and_then(|text| serde_json::from_str(text).ok()).map_or(Cow::Borrowed(value), Cow::Owned)
}

/// The text of a result given as a string, a list of parts, or an object of streams.
pub fn result_text(result: &Value) -> String {
    let parts: Vec<&Value> = match result {
        Value::String(text) => return text.clone(),
        Value::Array(parts) => parts.iter().collect(),
        Value::Object(_) => ["stdout", "output", "stderr", "text", "content"].map(|key| &result[key]).into(),
        _ => Vec::new(),
    };
    parts.into_iter().map(result_text).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Shell text from a string or an argument list.
pub fn command(input: &Value) -> Option<String> {
    let given = if input.is_object() { field(input, &["command", "cmd", "script", "bash"]) } else { input };
    let Value::Array(words) = given else { return given.as_str().map(str::to_owned) };
    let words: Vec<&str> = words.iter().map(Value::as_str).collect::<Option<_>>()?;
    let is_shell = |program: &str| matches!(program.rsplit('/').next(), Some("bash" | "sh" | "zsh" | "dash"));
    Some(match words[..] {
        [program, "-c" | "-lc", script] if is_shell(program) => script.to_owned(),
        _ => shell_words::join(words),
    })
}

pub fn shell(input: &Value) -> Action {
    command(input).map_or(Action::Opaque, |command| Action::Shell { command })
}

const PATH_KEYS: &[&str] = &[
    "file_path",
    "path",
    "file",
    "filename",
    "notebook_path",
    "filePath",
    "absolute_path",
    "absolutePath",
    "AbsolutePath",
    "TargetFile",
    "target_file",
];

/// Tools also take a `file://` URL, and ignore white space around a path.
fn file_name(given: &str) -> String {
    path::from_url(given.trim())
}

pub fn paths(input: &Value) -> Vec<String> {
    let listed = field(input, &["paths", "files"]).as_array().into_iter().flatten();
    let listed = listed.filter_map(|item| item.as_str().or_else(|| string(item, PATH_KEYS)));
    string(input, PATH_KEYS)
        .into_iter()
        .chain(listed)
        .map(file_name)
        .filter(|path| !path.is_empty())
        .collect()
}

pub fn read(input: &Value) -> Action {
    let first_line =
        number(input, &["start_line", "line_start", "StartLine", "offset"]).map(|line| line.max(1));
    let to_last = |last: u32| last.checked_sub(first_line.unwrap_or(1) - 1);
    let line_count =
        number(input, &["end_line", "line_end", "EndLine"]).and_then(to_last).or(number(input, &["limit"]));
    Action::Read { paths: paths(input), first_line, line_count }
}

pub fn search(input: &Value) -> Action {
    Action::Search {
        pattern: string(input, &["pattern", "regex", "query"]).unwrap_or_default().to_owned(),
        paths: paths(input),
    }
}

/// A change to the file that `input` names; `None` is one that cannot be replayed.
pub fn edit(input: &Value, change: Option<Change>) -> Action {
    let edit = |path| Action::Edit(vec![FileEdit::new(file_name(path), change.unwrap_or(Change::Unknown))]);
    string(input, PATH_KEYS).map_or(Action::Opaque, edit)
}

pub fn write(input: &Value) -> Action {
    edit(
        input,
        string(input, &["content", "contents", "file_text", "CodeContent"])
            .map(|text| Change::Write(text.to_owned())),
    )
}

/// The replacements in `edits`, and the one at the top level, with their texts under these keys.
pub fn replacements(input: &Value, old: &[&str], new: &[&str]) -> Option<Change> {
    let one = |edit: &Value| {
        let all = matches!(field(edit, &["replace_all", "replaceAll", "allow_multiple", "AllowMultiple"]), all if all == true || all == "true");
        Some(Replacement { old: string(edit, old)?.to_owned(), new: string(edit, new)?.to_owned(), all })
    };
    let mut found: Vec<Replacement> = match &*unwrapped(&input["edits"]) {
        Value::Null => Vec::new(),
        Value::Array(edits) => edits.iter().map(one).collect::<Option<_>>()?,
        edit => vec![one(edit)?],
    };
    found.extend(one(input));
    (!found.is_empty()).then_some(Change::Replace(found))
}

/// A tool from an MCP server or an extension. It is a read if it names files, and its name or
/// stated operation says that it reads and not that it writes.
pub fn unfamiliar(tool: &str, input: &Value) -> Action {
    const READS: &[&str] = &["cat", "fetch", "open", "read", "show", "view"];
    const WRITES: &[&str] = &[
        "apply", "copy", "create", "delete", "edit", "insert", "move", "patch", "remove", "rename",
        "replace", "save", "update", "write",
    ];
    // Of our own MCP tools, only two change files.
    if tool.rsplit_once("agentbisect_").is_some_and(|(_, own)| !matches!(own, "revert" | "rewind")) {
        return Action::Inert;
    }
    let operation = string(input, &["action", "operation", "op", "mode"]).unwrap_or_default();
    let mut spaced = String::new();
    let mut previous = ' ';
    for character in tool.chars().chain([' ']).chain(operation.chars()) {
        if previous.is_lowercase() && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let says =
        |words: &[&str]| spaced.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    if says(READS) && !says(WRITES) && !paths(input).is_empty() { read(input) } else { Action::Opaque }
}

/// Drops a last line that begins with one of `starts`, with the blank line that sets it apart.
pub fn strip_footer(text: &mut String, starts: &[&str]) {
    let line = text.rfind('\n').map_or(0, |end| end + 1);
    if starts.iter().any(|start| text[line..].starts_with(start)) {
        text.truncate(line - usize::from(text[..line].ends_with("\n\n")));
    }
}
