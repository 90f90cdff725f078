//! Describes what is left of a change after it was reduced: its hunks, and its size.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::atoms::{Atom, Delta, Part};
use super::file::{File, Side};
use crate::model::diff::line_changes;
use crate::model::{FileMode, RelPath};
use crate::search::Outcome;
use crate::secrets::{REDACTED, is_secret_file};

/// What is left of one hunk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct KeptHunk {
    pub path: RelPath,
    /// Which of the file's hunks it is, counting from 1.
    pub index: usize,
    pub kind: ChangeKind,
    /// The line that opens the enclosing definition, or what changed if it was not lines.
    pub section: String,
    /// Numbered as in the first state.
    pub removed: Vec<(u32, String)>,
    /// Numbered as in the second state.
    pub added: Vec<(u32, String)>,
    /// For `find`: where its first line is in the last state, after any move or rename. Absent if it is gone.
    #[serde(default)]
    pub today: Option<Location>,
    /// What happened without it; `None` if the search was stopped before that was tried.
    #[serde(skip)]
    pub witness: Option<Outcome>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub path: RelPath,
    /// Counted from 1.
    pub line: u32,
}

/// What became of the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Modify,
    Add,
    Delete,
}

impl ChangeKind {
    pub fn between(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Add,
            (_, false) => Self::Delete,
            _ => Self::Modify,
        }
    }
}

/// How large a set of changes is. Lines are those removed and those added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub files: usize,
    pub hunks: usize,
    pub lines: usize,
}

impl Extent {
    pub(super) fn of(atoms: &[Atom]) -> Self {
        Self {
            files: atoms.chunk_by(|a, b| a.file == b.file).count(),
            hunks: atoms.chunk_by(Atom::same_hunk).count(),
            lines: atoms.iter().map(|atom| atom.lines.before.len() + atom.lines.after.len()).sum(),
        }
    }
}

impl KeptHunk {
    /// Removes the text of a secret file's hunk. Its heading is a line of the file too.
    pub fn hide_if_secret(&mut self) {
        if is_secret_file(self.path.as_str()) {
            for (_, text) in self.removed.iter_mut().chain(&mut self.added) {
                *text = REDACTED.into();
                self.section.clear();
            }
        }
    }

    /// `atoms` are parts of one hunk.
    pub(super) fn new(delta: &Delta, atoms: &[Atom], witness: Option<Outcome>) -> Self {
        let (first, file) = (&atoms[0], &delta.files[atoms[0].file]);
        let kind = ChangeKind::between(file.old.entry.is_some(), file.new.entry.is_some());
        let section = match (first.part, file.new.entry.map(|entry| entry.mode)) {
            (Part::Dependencies, _) => return Self::of_dependencies(file, witness),
            (Part::Rename, _) => format!("renamed from {}", file.old.path),
            (Part::Mode, Some(FileMode::Executable)) => "made executable".into(),
            (Part::Mode, _) => "no longer executable".into(),
            (Part::Whole, None) => "deleted".into(),
            (Part::Whole, Some(FileMode::Link)) => "symbolic link".into(),
            (Part::Whole, _) => "whole file".into(),
            (Part::Hunk | Part::Line, _) => {
                let opens = |line: &u32| {
                    file.new.line(*line).first().is_some_and(|b| b.is_ascii_alphabetic() || *b == b'_')
                };
                (0..first.lines.after.start)
                    .rfind(opens)
                    .map(|line| numbered(&file.new, line).1)
                    .unwrap_or_default()
            }
        };
        Self {
            path: file.new.path.clone(),
            index: first.hunk,
            kind,
            section,
            removed: atoms
                .iter()
                .flat_map(|atom| atom.lines.before.clone())
                .map(|at| numbered(&file.old, at))
                .collect(),
            added: atoms
                .iter()
                .flat_map(|atom| atom.lines.after.clone())
                .map(|at| numbered(&file.new, at))
                .collect(),
            today: None,
            witness,
        }
    }

    /// A lock file's lines tell a reader little, so the change is shown by those of its manifest.
    fn of_dependencies(lock: &File, witness: Option<Outcome>) -> Self {
        let (mut removed, mut added) = (Vec::new(), Vec::new());
        let (old, new, section) = match lock.manifests.split_first() {
            Some(([old, new], others)) => {
                for change in line_changes(old.text(old.all_lines()), new.text(new.all_lines())) {
                    removed.extend(change.before.map(|at| numbered(old, at)));
                    added.extend(change.after.map(|at| numbered(new, at)));
                }
                let names = others.iter().map(|[_, new]| new.path.as_str()).chain([lock.new.path.as_str()]);
                (old, new, format!("with {}", Vec::from_iter(names).join(", ")))
            }
            None => (&lock.old, &lock.new, "whole file".into()),
        };
        let kind = ChangeKind::between(old.entry.is_some(), new.entry.is_some());
        Self { path: new.path.clone(), index: 1, kind, section, removed, added, today: None, witness }
    }
}

fn numbered(side: &Side, index: u32) -> (u32, String) {
    (index + 1, String::from_utf8_lossy(side.line(index)).trim_end_matches(['\r', '\n']).to_owned())
}
