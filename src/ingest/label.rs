//! The text that is stored for a call, with secrets redacted.

use super::paths::PathMapper;
use crate::model::text::cut;
use crate::model::{Action, Call};
use crate::secrets::redact;

/// A command is kept up to this many columns, since one may hold a whole file.
const MAX_COMMAND: usize = 2000;
const MAX_SUMMARY: usize = 100;

/// A call's command or, for another tool, its name and what it was given.
pub(super) fn command_of(call: &Call, mapper: &PathMapper) -> String {
    let list = |paths: &mut dyn Iterator<Item = &String>| {
        let mut paths: Vec<_> = paths.map(|path| mapper.shorten(&call.cwd, path)).collect();
        paths.dedup();
        paths.join(" ")
    };
    let text = match &call.action {
        Action::Shell { command } => command.clone(),
        Action::Read { paths, .. } => format!("{} {}", call.tool, list(&mut paths.iter())),
        Action::Search { pattern, paths } => format!("{} {pattern} {}", call.tool, list(&mut paths.iter())),
        Action::Edit(edits) => format!("{} {}", call.tool, list(&mut edits.iter().map(|edit| &edit.path))),
        Action::Inert | Action::Opaque => call.tool.clone(),
    };
    cut(&redact(text.trim()), MAX_COMMAND).into_owned()
}

pub(super) fn summary_of(command: &str) -> String {
    let command = crate::shell::without_leading_cd(command);
    cut(&command.split_whitespace().take(MAX_SUMMARY).collect::<Vec<_>>().join(" "), MAX_SUMMARY).into_owned()
}
