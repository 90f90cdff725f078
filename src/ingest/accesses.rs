//! What is kept of a call: its label, and the lines that it showed or wrote.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;

use super::places::Places;
use crate::evidence::{self, Files};
use crate::model::diff::line_changes;
use crate::model::{
    AccessKind, Action, BlobId, Call, Confidence, FileMode, LineAccess, LineSet, RelPath, TreeId, Unresolved,
    count_lines, path,
};
use crate::repo::redact;
use crate::snapshot::SnapshotStore;
use crate::store::{CallKey, States, Store};

/// A command is kept up to this many characters, since one may hold a whole file.
const MAX_COMMAND: usize = 2000;
const MAX_SUMMARY: usize = 100;
/// A call that changes more files, as a checkout does, is not said to have written their lines.
const MAX_WRITTEN_FILES: usize = 200;
const MAX_LINKS: usize = 8;

/// A call's command or, for another tool, its name and what it was given. Redacted.
pub(super) fn command_of(call: &Call, places: &Places<'_>) -> String {
    let list = |paths: &mut dyn Iterator<Item = &String>| {
        let mut paths: Vec<_> = paths.map(|path| places.shorten(&call.cwd, path)).collect();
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
    cut(redact(text.trim()).into_owned(), MAX_COMMAND)
}

pub(super) fn summary_of(command: &str) -> String {
    cut(command.split_whitespace().take(MAX_SUMMARY).collect::<Vec<_>>().join(" "), MAX_SUMMARY)
}

fn cut(mut text: String, most: usize) -> String {
    if let Some((end, _)) = text.char_indices().nth(most) {
        text.replace_range(end.., "…");
    }
    text
}

#[derive(Default)]
pub(super) struct Findings {
    /// Each with the content that its lines are numbered in.
    accesses: Vec<(LineAccess, BlobId)>,
    unresolved: Vec<Unresolved>,
}

impl Findings {
    pub fn of(
        call: &Call,
        states: Option<States>,
        snapshots: &SnapshotStore,
        places: &Places<'_>,
    ) -> Result<Self> {
        let Some(States { before, after }) = states else {
            let shows =
                matches!(call.action, Action::Read { .. } | Action::Search { .. } | Action::Shell { .. });
            let unresolved =
                shows.then(|| Unresolved { path: None, reason: "the project has no file states".into() });
            return Ok(Self { accesses: Vec::new(), unresolved: unresolved.into_iter().collect() });
        };
        let mut found = Self::in_state(call, after, snapshots, places)?;
        if before == after {
            return Ok(found);
        }
        // A command may print a file before it changes it, or after.
        let changes = snapshots.diff(before, after)?;
        if matches!(call.action, Action::Shell { .. }) {
            let mut earlier = Self::in_state(call, before, snapshots, places)?;
            for change in changes.iter().filter(|change| change.before.is_some()) {
                if earlier.lines_in(&change.path) > found.lines_in(&change.path) {
                    found.accesses.retain(|(access, _)| access.path != change.path);
                    found
                        .accesses
                        .extend(earlier.accesses.extract_if(.., |(access, _)| access.path == change.path));
                }
            }
            found.unresolved.retain(|unresolved| earlier.unresolved.contains(unresolved));
        }
        if changes.len() <= MAX_WRITTEN_FILES {
            let renames = snapshots.renames(&changes)?;
            for change in &changes {
                let source = renames
                    .iter()
                    .find(|rename| rename.to == change.path)
                    .map_or(&change.path, |rename| &rename.from);
                if let Some(new) = change.after.filter(|new| new.mode != FileMode::Link) {
                    let old = snapshots.content_or_empty(snapshots.entry(before, source)?)?;
                    found.add_written(&change.path, new.blob, &old, &snapshots.blob(new.blob)?);
                }
            }
        }
        Ok(found)
    }

    fn in_state(call: &Call, tree: TreeId, snapshots: &SnapshotStore, places: &Places<'_>) -> Result<Self> {
        let files = StateFiles { snapshots, places, tree, failure: RefCell::default() };
        let shown = evidence::shown(call, &files);
        files.failure.into_inner().map_or(Ok(()), Err)?;
        let mut accesses = Vec::new();
        for access in shown.accesses {
            accesses.extend(snapshots.entry(tree, &access.path)?.map(|entry| (access, entry.blob)));
        }
        Ok(Self { accesses, unresolved: shown.unresolved })
    }

    fn lines_in(&self, path: &RelPath) -> u32 {
        self.accesses
            .iter()
            .filter(|(access, _)| access.path == *path)
            .map(|(access, _)| access.lines.count())
            .sum()
    }

    /// Seeing its own new lines echoed is not reading them.
    fn add_written(&mut self, path: &RelPath, blob: BlobId, old: &[u8], new: &[u8]) {
        if count_lines(new).is_none() {
            return;
        }
        let mut lines = LineSet::default();
        for change in line_changes(old, new) {
            lines.add(change.after.start + 1, change.after.end);
        }
        for (access, _) in
            self.accesses.iter_mut().filter(|(access, seen)| access.path == *path && *seen == blob)
        {
            access.lines = access.lines.without(&lines);
        }
        let written = LineAccess {
            path: path.clone(),
            kind: AccessKind::Written,
            confidence: Confidence::Exact,
            lines,
        };
        self.accesses.push((written, blob));
    }

    pub fn without_written(mut self) -> Self {
        self.accesses.retain(|(access, _)| access.kind != AccessKind::Written);
        self
    }

    pub fn save(&self, store: &Store, call: CallKey) -> Result<()> {
        for (access, blob) in self.accesses.iter().filter(|(access, _)| !access.lines.is_empty()) {
            store.add_access(call, access, *blob)?;
        }
        self.unresolved.iter().try_for_each(|unresolved| store.add_unresolved(call, unresolved))
    }
}

struct StateFiles<'a> {
    snapshots: &'a SnapshotStore,
    places: &'a Places<'a>,
    tree: TreeId,
    /// `Files` cannot fail, and a damaged snapshot store must not pass for a missing file.
    failure: RefCell<Option<anyhow::Error>>,
}

impl StateFiles<'_> {
    fn checked<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.failure.replace(Some(error));
            T::default()
        })
    }
}

impl Files for StateFiles<'_> {
    fn locate(&self, path: &str) -> Option<RelPath> {
        self.checked(follow_links(self.snapshots, self.places, self.tree, self.places.locate(path)?))
    }

    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>> {
        let entry = self
            .checked(self.snapshots.entry(self.tree, path))
            .filter(|entry| entry.mode != FileMode::Link)?;
        self.checked(self.snapshots.blob(entry.blob).map(Some))
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        let files = self.checked(self.snapshots.files_at(self.tree, folder));
        files.into_iter().map(|(path, _)| path).filter(|path| path != folder).collect()
    }
}

/// Where `path` leads through the links of a state, spelled as there; `None` when out of the project.
pub(super) fn follow_links(
    snapshots: &SnapshotStore,
    places: &Places<'_>,
    tree: TreeId,
    mut path: RelPath,
) -> Result<Option<RelPath>> {
    for _ in 0..MAX_LINKS {
        path = snapshots.spelled(tree, &path, places.folding)?;
        let mut nearest = None;
        for part in std::iter::successors(Some(path.clone()), RelPath::parent) {
            if let Some(entry) = snapshots.entry(tree, &part)? {
                nearest = Some((part, entry));
                break;
            }
        }
        let Some((link, entry)) = nearest.filter(|(_, entry)| entry.mode == FileMode::Link) else {
            return Ok(Some(path));
        };
        let folder = path::join(&places.root, link.parent().unwrap_or_default().as_str());
        let target = path::join(&folder, &String::from_utf8_lossy(&snapshots.blob(entry.blob)?));
        match places.locate(&path::join(&target, path.below(&link).unwrap_or_default())) {
            Some(next) => path = next,
            None => break,
        }
    }
    Ok(None)
}
