//! What a call can write, whichever tool made it.

use crate::model::{Action, Call, Change, FileEdit, path};
use crate::shell::{self, Reach};

#[derive(Clone, Debug, Default)]
pub struct Writes {
    /// With absolute paths. From a shell they may be folders or globs.
    pub edits: Vec<FileEdit>,
    pub reach: Reach,
    pub by_shell: bool,
    /// It can write new content, and not only carry what git or another file held.
    pub creates: bool,
    /// It leaves a command running after it returns.
    pub detaches: bool,
}

impl Writes {
    pub fn of(call: &Call) -> Self {
        match &call.action {
            Action::Shell { command } => Self::of_command(shell::effects(command, &call.cwd)),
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
                Self { edits, reach, creates: true, ..Self::default() }
            }
            Action::Opaque => Self { reach: Reach::Anything, creates: true, ..Self::default() },
            Action::Read { .. } | Action::Search { .. } | Action::Inert => Self::default(),
        }
    }

    pub(super) fn of_command(effects: shell::Effects) -> Self {
        let shell::Effects { edits, reach, creates, detaches } = effects;
        Self { edits, reach, by_shell: true, creates, detaches }
    }

    pub fn is_possible(&self) -> bool {
        !self.edits.is_empty() || self.reach != Reach::Nothing
    }

    /// Whether it may write files that it does not name. Only an edit tool names them all.
    pub fn needs_scan(&self) -> bool {
        self.reach != Reach::Nothing || self.by_shell && !self.edits.is_empty()
    }

    /// The paths whose new content the call gives in full, or as an edit.
    pub fn spelled_out(&self) -> impl Iterator<Item = String> {
        let is_text = |change: &Change| {
            !matches!(
                change,
                Change::Unknown | Change::Restore { .. } | Change::Move { .. } | Change::Copy { .. }
            )
        };
        self.edits
            .iter()
            .filter(move |edit| !self.by_shell || is_text(&edit.change))
            .map(|edit| edit.path.clone())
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
