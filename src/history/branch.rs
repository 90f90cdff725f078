//! The difference between an earlier state and today's files, with the origin of each part.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::origin::{Attribution, Origin};
use super::questions::History;
use super::text::Comparison;
use crate::model::{FileMode, LineRange, LineSet, RelPath, Step, TreeId, count_lines};
use crate::snapshot::SnapshotStore;

pub struct Branch {
    pub base: TreeId,
    /// The text files that differ by more than spacing, sorted by path.
    pub files: Vec<BranchFile>,
    /// By path and line.
    pub hunks: Vec<BranchHunk>,
}

pub struct BranchFile {
    pub path: RelPath,
    /// Its name in the base.
    pub old_path: RelPath,
    /// Numbered as in the base.
    pub removed: LineSet,
}

/// New lines with one origin, or lines that were removed with nothing in their place.
pub struct BranchHunk {
    pub path: RelPath,
    /// Numbered as today or, for a removal, as in the base.
    pub lines: LineRange,
    pub is_removal: bool,
    pub origin: Origin,
    pub arrived_by: Option<Step>,
}

impl Branch {
    pub fn between(
        history: &History<'_>,
        snapshots: &SnapshotStore,
        base: TreeId,
        present: TreeId,
    ) -> Result<Self> {
        let changes = snapshots.diff(base, present)?;
        let old_paths: FxHashMap<_, _> =
            snapshots.renames(&changes)?.into_iter().map(|rename| (rename.to, rename.from)).collect();
        let mut branch = Self { base, files: Vec::new(), hunks: Vec::new() };
        for change in changes.iter().filter(|change| !old_paths.values().any(|old| *old == change.path)) {
            let (path, old_path) = (&change.path, old_paths.get(&change.path).unwrap_or(&change.path));
            let [old, new] = [snapshots.entry(base, old_path)?, change.after]
                .map(|entry| snapshots.lines_or_empty(entry.filter(|entry| entry.mode != FileMode::Link)));
            let (old, new) = (old?, new?);
            if count_lines(&old).and(count_lines(&new)).is_none() {
                continue;
            }
            let comparison = Comparison::new(&old, &new);
            let added = comparison.hunks.iter().flat_map(|hunk| &hunk.added).map(|line| line.number);
            let added: LineSet = added.collect();
            let first = branch.hunks.len();
            if !added.is_empty() {
                history
                    .lines(path, present, &added, None)?
                    .into_iter()
                    .for_each(|found| branch.add(path, found, false));
            }
            for hunk in comparison.hunks.iter().filter(|hunk| hunk.added.is_empty()) {
                let lines: LineSet = hunk.removed.iter().map(|line| line.number).collect();
                branch.add(path, history.removal(path, &old, &new, &lines)?, true);
            }
            branch.hunks[first..].sort_by_key(|hunk| hunk.lines);
            if !comparison.hunks.is_empty() {
                let removed = comparison.removed_lines();
                branch.files.push(BranchFile { path: path.clone(), old_path: old_path.clone(), removed });
            }
        }
        Ok(branch)
    }

    fn add(
        &mut self,
        path: &RelPath,
        Attribution { lines, origin, arrived_by }: Attribution,
        is_removal: bool,
    ) {
        self.hunks.extend(lines.ranges().iter().map(|&lines| BranchHunk {
            path: path.clone(),
            lines,
            is_removal,
            origin: origin.clone(),
            arrived_by: arrived_by.clone(),
        }));
    }
}
