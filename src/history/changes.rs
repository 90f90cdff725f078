//! The recorded changes of each file, loaded by path and kept for the length of one question.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::text::{Blocks, Comparison, Tolerance, line_key};
use super::writer::{ShellCall, Writer};
use crate::model::{BlobId, Cause, RelPath, StepId, StepKind, TreeId};
use crate::snapshot::{FileChange, SnapshotStore};
use crate::store::{ChangeRow, Moment, Store};
use crate::sys::parallel;

/// Of the changes that added one line, only this many of the latest are tried as its source.
const SOURCES_PER_LINE: usize = 3;
/// How many changes a thread takes at a time. Neighbours share their objects.
const BATCH: usize = 64;

/// What one step did to one file.
pub(super) struct Change {
    pub row: ChangeRow,
    blobs: OnceCell<[Option<BlobId>; 2]>,
    writer: OnceCell<Writer>,
}

impl Change {
    /// The file's name before the step.
    pub fn old_path(&self) -> &RelPath {
        self.row.moved_from.as_ref().unwrap_or(&self.row.path)
    }
}

/// The changes of one path, oldest first.
struct PathHistory {
    changes: Vec<Rc<Change>>,
    has_all_blobs: Cell<bool>,
    /// For each line that was ever added, the indices of the changes that added it, in order.
    adders: OnceCell<FxHashMap<u64, Vec<usize>>>,
}

pub(super) struct Changes<'a> {
    store: &'a Store,
    snapshots: &'a SnapshotStore,
    /// Today's files, once a question has named them. They may be newer than the last step's.
    pub today: Cell<Option<TreeId>>,
    by_path: RefCell<FxHashMap<RelPath, Rc<PathHistory>>>,
}

impl<'a> Changes<'a> {
    pub fn new(store: &'a Store, snapshots: &'a SnapshotStore) -> Self {
        Self { store, snapshots, today: Cell::new(None), by_path: RefCell::default() }
    }

    fn history(&self, path: &RelPath) -> Result<Rc<PathHistory>> {
        if let Some(history) = self.by_path.borrow().get(path) {
            return Ok(history.clone());
        }
        let change = |row| Rc::new(Change { row, blobs: OnceCell::new(), writer: OnceCell::new() });
        let mut rows = self.store.changes_to(path)?;
        for row in rows
            .iter_mut()
            .filter(|row| !row.is_captured && row.cause != Cause::Edit && row.moved_from.is_none())
        {
            row.moved_from = self.unseen_rename(row)?;
        }
        let changes = rows.into_iter().map(change).collect();
        let history =
            Rc::new(PathHistory { changes, has_all_blobs: Cell::new(false), adders: OnceCell::new() });
        self.by_path.borrow_mut().insert(path.clone(), history.clone());
        Ok(history)
    }

    /// Replay may learn of a new file before it learns that the old one went. Gives the old one's name.
    fn unseen_rename(&self, row: &ChangeRow) -> Result<Option<RelPath>> {
        if self.blob_at(row.tree_before, &row.path)?.is_some() {
            return Ok(None);
        }
        let last = self.store.step_before(&row.moment.worktree, i64::MAX)?.and_then(|step| step.tree);
        let Some(last) = self.today.get().or(last) else { return Ok(None) };
        let mut changes = self.snapshots.diff(row.tree_before, last)?;
        changes.retain(|change| change.after.is_none());
        let after = self.snapshots.entry(row.tree_after, &row.path)?;
        changes.push(FileChange { path: row.path.clone(), before: None, after });
        Ok(self.snapshots.renames(&changes)?.pop().map(|rename| rename.from))
    }

    pub fn at(&self, step: StepId, path: &RelPath) -> Result<Option<Rc<Change>>> {
        Ok(self.history(path)?.changes.iter().find(|change| change.row.moment.step == step).cloned())
    }

    /// The changes of `path` that came before `moment`, latest first.
    pub fn before(
        &self,
        path: &RelPath,
        moment: &Moment,
    ) -> Result<impl Iterator<Item = Rc<Change>> + use<>> {
        let (history, moment) = (self.history(path)?, moment.clone());
        let count = history.changes.partition_point(|change| change.row.moment < moment);
        let earlier = (0..count).rev().map(move |index| history.changes[index].clone());
        Ok(earlier.filter(move |change| moment.shares_files_with(&change.row.moment)))
    }

    /// `path`, then every name that a file there has had.
    pub fn names(&self, path: &RelPath) -> Result<Vec<RelPath>> {
        let (mut names, mut next) = (vec![path.clone()], 0);
        while let Some(name) = names.get(next) {
            for former in
                self.history(name)?.changes.iter().filter_map(|change| change.row.moved_from.as_ref())
            {
                if !names.contains(former) {
                    names.push(former.clone());
                }
            }
            next += 1;
        }
        Ok(names)
    }

    /// The file before and after the change.
    pub fn blobs(&self, change: &Change) -> Result<[Option<BlobId>; 2]> {
        if let Some(blobs) = change.blobs.get() {
            return Ok(*blobs);
        }
        let blobs = blobs_of(self.snapshots, &change.row)?;
        Ok(*change.blobs.get_or_init(|| blobs))
    }

    /// Looks up the blobs of every change to `path` in parallel, for a caller that may need them all.
    pub fn load_blobs(&self, path: &RelPath) -> Result<()> {
        let (history, snapshots) = (self.history(path)?, self.snapshots);
        if !history.has_all_blobs.replace(true) {
            let rows: Vec<_> = history.changes.iter().map(|change| &change.row).collect();
            for (change, blobs) in
                history.changes.iter().zip(parallel::map(&rows, BATCH, |row| blobs_of(snapshots, row)))
            {
                let blobs = blobs?;
                change.blobs.get_or_init(|| blobs);
            }
        }
        Ok(())
    }

    pub fn blob_at(&self, tree: TreeId, path: &RelPath) -> Result<Option<BlobId>> {
        Ok(self.snapshots.entry(tree, path)?.map(|entry| entry.blob))
    }

    /// An absent file is empty, and so is a large content that upkeep has dropped.
    pub fn text(&self, blob: Option<BlobId>) -> Result<Arc<[u8]>> {
        text_of(self.snapshots, blob)
    }

    pub fn texts(&self, change: &Change) -> Result<[Arc<[u8]>; 2]> {
        let [before, after] = self.blobs(change)?;
        Ok([self.text(before)?, self.text(after)?])
    }

    /// The changes to any of `names` that pass `is_eligible` and added some of `lines`, latest first.
    pub fn that_added(
        &self,
        names: &[RelPath],
        lines: &Blocks<'_>,
        is_eligible: impl Fn(&Change) -> bool,
    ) -> Result<Vec<Rc<Change>>> {
        let mut found = Vec::new();
        for name in names {
            let history = self.history(name)?;
            if !history.changes.iter().any(|change| is_eligible(change)) {
                continue;
            }
            let adders = self.adders(&history)?;
            for block in &lines.0 {
                // Every change adds blank lines and braces, so they are looked up only when there is nothing else.
                let least = block.iter().map(|line| line.weight()).max().unwrap_or(0).min(8);
                for line in block.iter().filter(|line| line.weight() >= least) {
                    let indices =
                        adders.get(&line_key(line.text, Tolerance::Formatter)).into_iter().flatten();
                    let latest_first = indices.rev().map(|&index| &history.changes[index]);
                    found.extend(
                        latest_first.filter(|change| is_eligible(change)).take(SOURCES_PER_LINE).cloned(),
                    );
                }
            }
        }
        found.sort_by(|a, b| (&b.row.moment, &b.row.path).cmp(&(&a.row.moment, &a.row.path)));
        found.dedup_by(|a, b| Rc::ptr_eq(a, b));
        Ok(found)
    }

    fn adders<'h>(&self, history: &'h PathHistory) -> Result<&'h FxHashMap<u64, Vec<usize>>> {
        if let Some(adders) = history.adders.get() {
            return Ok(adders);
        }
        let mut adders: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        let blobs = history.changes.iter().map(|change| self.blobs(change)).collect::<Result<Vec<_>>>()?;
        let snapshots = self.snapshots;
        let added = parallel::map(&blobs, BATCH, |&[before, after]| {
            let (old, new) = (text_of(snapshots, before)?, text_of(snapshots, after)?);
            let comparison = Comparison::new(&old, &new);
            let lines = comparison.hunks.iter().flat_map(|hunk| &hunk.added);
            anyhow::Ok(Vec::from_iter(lines.map(|line| line_key(line.text, Tolerance::Formatter))))
        });
        for (index, keys) in added.into_iter().enumerate() {
            for key in keys? {
                let indices = adders.entry(key).or_default();
                if indices.last() != Some(&index) {
                    indices.push(index);
                }
            }
        }
        Ok(history.adders.get_or_init(|| adders))
    }

    pub fn writer(&self, change: &Change) -> Result<Writer> {
        if let Some(writer) = change.writer.get() {
            return Ok(*writer);
        }
        let ChangeRow { kind, cause, moment, .. } = &change.row;
        let writer = match (kind, cause) {
            (StepKind::Rewind, _) => Writer::Carrier,
            // Where no hook records an agent, these steps are how it reports its work.
            (StepKind::Snapshot | StepKind::Wrap, _) => Writer::Command,
            (_, Cause::Outside) => Writer::Outside,
            (_, Cause::Guess) => Writer::Guess,
            (_, Cause::Edit | Cause::Command) => match self.store.shell_command(moment.step)? {
                Some((command, cwd)) => self.command_writer(change, &ShellCall::parse(&command, &cwd))?,
                None if *cause == Cause::Edit => Writer::Edit,
                None => Writer::Command,
            },
        };
        Ok(*change.writer.get_or_init(|| writer))
    }

    fn command_writer(&self, change: &Change, call: &ShellCall<'_>) -> Result<Writer> {
        let ChangeRow { path, cause, is_captured, .. } = &change.row;
        let writer = call.writer(path, *cause);
        if *is_captured
            || matches!(writer, Writer::Edit | Writer::Carrier)
            || call.can_write_anything_to(path)
        {
            return Ok(writer);
        }
        // Replay gives a command all that changed in a file until it was next seen, whoever changed it.
        let [old, new] = self.texts(change)?;
        Ok(if call.spells_out(&old, &new) { writer } else { Writer::Guess })
    }

    /// Whether any of the calls that may have made a guessed change can write new source text there.
    /// Test runs, formatters and git commands are candidates too, but they seldom can.
    pub fn has_likely_author(&self, change: &Change) -> Result<bool> {
        let ChangeRow { moment, path, .. } = &change.row;
        for step in self.store.candidates(moment.step, path)? {
            let command = self.store.shell_command(step.id)?;
            if command
                .is_none_or(|(command, cwd)| ShellCall::parse(&command, &cwd).can_write_anything_to(path))
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn blobs_of(snapshots: &SnapshotStore, row: &ChangeRow) -> Result<[Option<BlobId>; 2]> {
    let before = snapshots.entry(row.tree_before, row.moved_from.as_ref().unwrap_or(&row.path))?;
    Ok([before, snapshots.entry(row.tree_after, &row.path)?].map(|entry| Some(entry?.blob)))
}

fn text_of(snapshots: &SnapshotStore, blob: Option<BlobId>) -> Result<Arc<[u8]>> {
    match blob {
        Some(blob) if !snapshots.was_dropped(blob)? => snapshots.blob(blob),
        _ => Ok(Arc::default()),
    }
}
