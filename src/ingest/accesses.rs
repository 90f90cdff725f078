//! Finds the lines that a call showed or wrote, given the files before and after it, and the tests that it ran.

use std::cell::RefCell;
use std::sync::Arc;

use anyhow::Result;

use super::paths::PathMapper;
use super::timeline::Causes;
use crate::evidence::{self, Files};
use crate::frameworks::{self, ShellCall};
use crate::model::diff::line_changes;
use crate::model::{
    AccessKind, Action, BlobId, Call, Cause, Confidence, FileMode, LineAccess, LineSet, RelPath, TestRun,
    TreeId, Unresolved, count_lines,
};
use crate::snapshot::{FileChange, SnapshotStore};
use crate::store::{CallKey, States, Store};

/// A call that changes more files, as a checkout does, is not said to have written their lines.
const MAX_WRITTEN_FILES: usize = 200;

#[derive(Default)]
pub(super) struct CallAccesses {
    /// Each with the content that its lines are numbered in.
    accesses: Vec<(LineAccess, BlobId)>,
    unresolved: Vec<Unresolved>,
    test_run: Option<TestRun>,
}

impl CallAccesses {
    pub fn of(
        call: &Call,
        states: Option<States>,
        causes: &Causes,
        snapshots: &SnapshotStore,
        mapper: &PathMapper,
    ) -> Result<Self> {
        Ok(Self {
            test_run: test_run(call, mapper),
            ..Self::lines_of(call, states, causes, snapshots, mapper)?
        })
    }

    fn lines_of(
        call: &Call,
        states: Option<States>,
        causes: &Causes,
        snapshots: &SnapshotStore,
        mapper: &PathMapper,
    ) -> Result<Self> {
        let Some(States { before, after }) = states else {
            let mut found = Self::default();
            if call.output_of.is_some() || !matches!(call.action, Action::Edit(_) | Action::Inert) {
                found
                    .unresolved
                    .push(Unresolved { path: None, reason: "the project has no snapshots".into() });
            }
            return Ok(found);
        };
        let mut found = Self::shown_in(call, after, snapshots, mapper)?;
        if before == after {
            return Ok(found);
        }
        let changes = snapshots.diff(before, after)?;
        // A command may print a file before it changes it, or after.
        if matches!(call.action, Action::Shell { .. }) {
            let mut earlier = Self::shown_in(call, before, snapshots, mapper)?;
            for change in changes.iter().filter(|change| change.before.is_some()) {
                if earlier.lines_in(&change.path) > found.lines_in(&change.path) {
                    found.accesses.retain(|(access, _)| access.path != change.path);
                    found
                        .accesses
                        .extend(earlier.accesses.extract_if(.., |(access, _)| access.path == change.path));
                }
            }
            found
                .unresolved
                .retain(|later| earlier.unresolved.iter().any(|earlier| earlier.path == later.path));
        }
        found.add_written(before, &changes, causes, snapshots)?;
        Ok(found)
    }

    /// For a step that showed nothing.
    pub fn written(states: States, causes: &Causes, snapshots: &SnapshotStore) -> Result<Self> {
        let mut found = Self::default();
        found.add_written(states.before, &snapshots.diff(states.before, states.after)?, causes, snapshots)?;
        Ok(found)
    }

    fn shown_in(call: &Call, tree: TreeId, snapshots: &SnapshotStore, mapper: &PathMapper) -> Result<Self> {
        let files = TreeFiles { snapshots, mapper, tree, failure: RefCell::default() };
        let shown = evidence::shown(call, &files);
        files.failure.into_inner().map_or(Ok(()), Err)?;
        let mut accesses = Vec::new();
        for access in shown.accesses {
            accesses.extend(snapshots.entry(tree, &access.path)?.map(|entry| (access, entry.blob)));
        }
        Ok(Self { accesses, unresolved: shown.unresolved, test_run: None })
    }

    fn lines_in(&self, path: &RelPath) -> u32 {
        self.accesses
            .iter()
            .filter(|(access, _)| access.path == *path)
            .map(|(access, _)| access.lines.count())
            .sum()
    }

    fn add_written(
        &mut self,
        before: TreeId,
        changes: &[FileChange],
        causes: &Causes,
        snapshots: &SnapshotStore,
    ) -> Result<()> {
        if changes.len() > MAX_WRITTEN_FILES {
            return Ok(());
        }
        let renames = snapshots.renames(changes)?;
        for FileChange { path, after, .. } in changes {
            let Some(blob) = after.filter(|new| new.mode != FileMode::Link).map(|new| new.blob) else {
                continue;
            };
            let source = renames.iter().find(|rename| rename.to == *path).map_or(path, |rename| &rename.from);
            let (old, new) =
                (snapshots.content_or_empty(snapshots.entry(before, source)?)?, snapshots.blob(blob)?);
            if count_lines(&new).is_none() {
                continue;
            }
            let mut lines = LineSet::default();
            for change in line_changes(&old, &new) {
                lines.add(change.after.start + 1, change.after.end);
            }
            // Seeing its own new lines echoed is not reading them.
            for (access, _) in
                self.accesses.iter_mut().filter(|(access, seen)| access.path == *path && *seen == blob)
            {
                access.lines = access.lines.without(&lines);
            }
            let confidence =
                if causes.of(path).0 == Cause::Guess { Confidence::Inferred } else { Confidence::Exact };
            self.accesses.push((
                LineAccess { path: path.clone(), kind: AccessKind::Written, confidence, lines },
                blob,
            ));
        }
        Ok(())
    }

    pub fn without_written(mut self) -> Self {
        self.accesses.retain(|(access, _)| access.kind != AccessKind::Written);
        self
    }

    pub fn save(&self, store: &Store, call: CallKey) -> Result<()> {
        for (access, blob) in self.accesses.iter().filter(|(access, _)| !access.lines.is_empty()) {
            store.add_access(call, access, *blob)?;
        }
        self.test_run.iter().try_for_each(|run| store.add_test_run(call, run))?;
        self.unresolved.iter().try_for_each(|unresolved| store.add_unresolved(call, unresolved))
    }
}

fn test_run(call: &Call, mapper: &PathMapper) -> Option<TestRun> {
    let Action::Shell { command } = call.output_of.as_deref().unwrap_or(&call.action) else { return None };
    if call.left_running.is_some() {
        return None;
    }
    let shell = ShellCall {
        command,
        cwd: &call.cwd,
        output: call.output.text().unwrap_or_default(),
        failed: call.failed,
        exit_code: call.exit_code,
    };
    frameworks::test_run(shell, |folder| mapper.locate(folder))
}

/// The files of a tree, as `evidence` asks for them.
struct TreeFiles<'a> {
    snapshots: &'a SnapshotStore,
    mapper: &'a PathMapper,
    tree: TreeId,
    /// `Files` cannot fail, and a damaged snapshot store must not pass for a missing file.
    failure: RefCell<Option<anyhow::Error>>,
}

impl TreeFiles<'_> {
    fn checked<T: Default>(&self, result: Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.failure.replace(Some(error));
            T::default()
        })
    }
}

impl Files for TreeFiles<'_> {
    fn locate(&self, path: &str) -> Option<RelPath> {
        self.checked(self.mapper.follow_links(self.snapshots, self.tree, self.mapper.locate(path)?))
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
