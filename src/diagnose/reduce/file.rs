//! The two versions of a changed file, split into lines.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;

use crate::model::{Entry, FileMode, RelPath, count_lines, split_lines};
use crate::snapshot::SnapshotStore;

/// One side of a changed file.
pub(super) struct Side {
    pub path: RelPath,
    pub entry: Option<Entry>,
    pub content: Arc<[u8]>,
    /// Where each line starts, and the last ends. Only a text file has lines.
    offsets: Option<Vec<usize>>,
}

impl Side {
    pub fn new(snapshots: &SnapshotStore, path: &RelPath, entry: Option<Entry>) -> Result<Self> {
        let content = snapshots.content_or_empty(entry)?;
        let is_text =
            count_lines(&content).is_some() && entry.is_none_or(|entry| entry.mode != FileMode::Link);
        let ends = split_lines(&content).scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        });
        let offsets = is_text.then(|| std::iter::once(0).chain(ends).collect());
        Ok(Self { path: path.clone(), entry, content, offsets })
    }

    pub fn is_text(&self) -> bool {
        self.offsets.is_some()
    }

    pub fn all_lines(&self) -> Range<u32> {
        0..self.offsets.as_ref().map_or(0, |offsets| offsets.len() as u32 - 1)
    }

    pub fn text(&self, lines: Range<u32>) -> &[u8] {
        let Some(offsets) = &self.offsets else { return &[] };
        &self.content[offsets[lines.start as usize]..offsets[lines.end as usize]]
    }

    pub fn line(&self, index: u32) -> &[u8] {
        self.text(index..index + 1)
    }
}

pub(super) struct File {
    pub old: Side,
    pub new: Side,
    /// For a lock file, the old and new versions of the manifests that changed with it.
    pub manifests: Vec<[Side; 2]>,
    /// How many atoms it has before any is split.
    pub hunks: usize,
}
