//! Output that Claude Code puts in a file instead of sending it: a result that is too long, and that
//! of a background command. When the model reads such a file, it sees the earlier call's output.

use crate::agents::shared::results::after;
use crate::model::{Action, Call, Output};
use crate::shell;

/// The calls of the present turn whose output is in a file, by that file's name.
#[derive(Default)]
pub struct SavedOutputs(Vec<(String, Action, String)>);

impl SavedOutputs {
    /// Remembers `call` if its result, `text`, says that the output is in a file.
    pub fn note(&mut self, call: &Call, text: &str) {
        let name = if let Some(job) = &call.left_running {
            format!("{job}.output")
        } else if text.starts_with("<persisted-output>") {
            last_name(after(text, "saved to: ").lines().next().unwrap_or_default()).to_owned()
        } else {
            return;
        };
        let action = call.output_of.as_deref().unwrap_or(&call.action).clone();
        self.0.push((name, action, call.cwd.clone()));
    }

    /// If `call` shows a saved output, or the output of `job`, makes it stand for the call that
    /// produced that.
    pub fn resolve(&self, call: &mut Call, job: Option<&str>) {
        let Some(name) = job.map(|job| format!("{job}.output")).or_else(|| file_shown(call)) else { return };
        let earlier = self.0.iter().rev().find(|(own, ..)| *own == name);
        if let Some((.., cwd)) = earlier {
            call.cwd.clone_from(cwd);
        }
        call.output_of = Some(Box::new(earlier.map_or(Action::Opaque, |(_, action, _)| action.clone())));
        if let (Action::Read { .. }, Output::Seen(text)) = (&call.action, &mut call.output) {
            *text = text.split_inclusive('\n').map(without_number).collect();
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The name of the saved output that is all that `call` prints.
fn file_shown(call: &Call) -> Option<String> {
    let may_name = |text: &str| text.contains("tool-results") || text.contains(".output");
    let paths = match &call.action {
        Action::Read { paths, .. } if paths.iter().any(|path| may_name(path)) => paths.clone(),
        Action::Shell { command } if may_name(command) && !shell::effects(command, &call.cwd).can_write() => {
            shell::claims(command, &call.cwd).claims.into_iter().flat_map(|claim| claim.names).collect()
        }
        _ => return None,
    };
    let [path] = &paths[..] else { return None };
    let mut names = path.rsplit(['/', '\\']);
    let (name, folder) = (names.next()?, names.next()?);
    (folder == "tool-results" || folder == "tasks" && name.ends_with(".output")).then(|| name.to_owned())
}

fn last_name(path: &str) -> &str {
    path.trim().rsplit(['/', '\\']).next().unwrap_or_default()
}

/// A line of `Read`'s output without the number that the tool gave it.
fn without_number(line: &str) -> &str {
    let rest = line.trim_start_matches(' ').trim_start_matches(|c: char| c.is_ascii_digit());
    rest.strip_prefix(['\t', '→']).unwrap_or(line)
}
