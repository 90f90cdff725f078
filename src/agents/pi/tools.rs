//! Pi's tools: what each does, and what its result says.

use serde_json::Value;

use crate::agents::shared::tools;
use crate::model::{Action, Call, Change, Output, patch};

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        "read" => tools::read(input),
        "bash" => tools::shell(input),
        "grep" => tools::search(input),
        "write" => tools::write(input),
        "edit" => tools::edit(input, tools::replacements(input, &["oldText"], &["newText"])),
        // A script acts through calls that are recorded themselves.
        "ls" | "find" | "codemode" => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// Completes a call from the text that the model was sent and, for an edit, the patch that Pi
/// made of it. Pi matches loosely and can change more than it was asked to, so that patch wins.
pub fn end(call: &mut Call, mut text: String, patch: Option<&str>) {
    match &mut call.action {
        Action::Edit(edits) => {
            if let ([edit], Some(hunks)) = (&mut edits[..], patch.and_then(patch::parse_hunks))
                && !hunks.is_empty()
            {
                edit.change = Change::Patch(hunks);
            }
        }
        Action::Read { .. } if text.ends_with(" to continue.]") => tools::strip_footer(&mut text, &["["]),
        Action::Shell { .. } => {
            if call.failed {
                let status = text.rsplit_once("Command exited with code ");
                call.exit_code = status.and_then(|(_, code)| code.trim().parse().ok());
                tools::strip_footer(
                    &mut text,
                    &["Command exited with ", "Command timed out", "Command aborted"],
                );
                text.truncate(text.strip_suffix('\n').unwrap_or(&text).len());
            }
            tools::strip_footer(&mut text, &["[Showing lines ", "(no output)"]);
        }
        Action::Search { .. } => text = text.split_inclusive('\n').flat_map(as_grep_prints).collect(),
        _ => {}
    }
    call.output = Output::Seen(text);
}

/// Pi puts a space between a line's number and its text, where it would pass for indentation.
fn as_grep_prints(line: &str) -> [&str; 2] {
    let text_at = line.match_indices([':', '-']).find_map(|(at, mark)| {
        let number = &line[at + 1..];
        let after = number.trim_start_matches(|c: char| c.is_ascii_digit());
        let text = after.strip_prefix(mark)?.strip_prefix(' ')?;
        (after.len() < number.len()).then_some(line.len() - text.len())
    });
    text_at.map_or([line, ""], |at| [&line[..at - 1], &line[at..]])
}
