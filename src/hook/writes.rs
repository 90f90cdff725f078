//! What a call can write, whichever tool made it.

use crate::model::{Action, Call, Change, FileEdit, path};
use crate::shell::{self, Reach};

#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// With absolute paths. From a shell they may be folders or globs.
    pub edits: Vec<FileEdit>,
    pub reach: Reach,
    pub by_shell: bool,
}

impl Writes {
    pub fn of(call: &Call) -> Self {
        match &call.action {
            Action::Shell { command } => {
                let effects = shell::effects(command, &call.cwd);
                Self { edits: effects.edits, reach: effects.reach, by_shell: true }
            }
            Action::Edit(edits) => {
                let mut edits = edits.clone();
                for edit in &mut edits {
                    edit.path = path::join(&call.cwd, &edit.path);
                    if let Change::Move { to } | Change::Copy { to } = &mut edit.change {
                        *to = path::join(&call.cwd, to);
                    }
                }
                // An edit whose paths could not be parsed may have changed any file.
                let reach = if edits.is_empty() { Reach::Anything } else { Reach::Nothing };
                Self { edits, reach, by_shell: false }
            }
            Action::Opaque => Self { reach: Reach::Anything, ..Self::default() },
            Action::Read { .. } | Action::Search { .. } | Action::Inert => Self::default(),
        }
    }

    pub fn is_possible(&self) -> bool {
        !self.edits.is_empty() || self.reach != Reach::Nothing
    }

    /// Whether it may write files that it does not name. Only an edit tool names them all.
    pub fn needs_scan(&self) -> bool {
        self.reach != Reach::Nothing || self.by_shell && !self.edits.is_empty()
    }

    /// Every path named as written.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        self.edits.iter().flat_map(|edit| match &edit.change {
            Change::Move { to } => vec![edit.path.clone(), to.clone()],
            Change::Copy { to } => vec![to.clone()],
            _ => vec![edit.path.clone()],
        })
    }
}
