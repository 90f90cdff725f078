//! Tools of any agent, known by the names that are in common use.

use serde_json::Value;

use crate::agents::shared::{editor, tools};
use crate::model::{Action, Change};

pub fn action(tool: &str, input: &Value) -> Action {
    let old = ["old_string", "old_str", "old_text", "oldString", "oldText", "TargetContent"];
    let new = ["new_string", "new_str", "new_text", "newString", "newText", "ReplacementContent"];
    match &*tool.to_ascii_lowercase().replace(['_', '-'], "") {
        "bash" | "sh" | "shell" | "terminal" | "exec" | "run" | "bashcommand" | "shellcommand"
        | "runcommand" | "execcommand" | "executebash" | "executecommand" | "runshellcommand" => {
            tools::shell(input.get("CommandLine").unwrap_or(input))
        }
        "strreplaceeditor" | "fileeditor" | "strreplacebasededittool" => editor::action(input),
        "write" | "writefile" | "writetofile" | "create" | "createfile" => tools::write(input),
        "edit" | "editfile" | "multiedit" | "replace" | "strreplace" | "searchreplace" | "replaceinfile"
        | "replacefilecontent" => tools::edit(input, tools::replacements(input, &old, &new)),
        "delete" | "deletefile" | "removefile" => tools::edit(input, Some(Change::Delete)),
        "applypatch" => editor::envelope(input),
        "grep" | "rg" | "search" | "grepsearch" | "searchfiles" => tools::search(input),
        "ls" | "glob" | "listdir" | "listfiles" | "think" | "finish" | "submit" | "todowrite"
        | "updateplan" | "marktaskcomplete" | "websearch" | "webfetch" => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}
