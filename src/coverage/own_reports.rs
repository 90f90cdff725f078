//! Remembers where in the project we wrote reports, so that they do not count as unread code.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::{BlobId, RelPath};
use crate::snapshot::SnapshotStore;
use crate::store::Store;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct OwnReports {
    files: BTreeSet<RelPath>,
    /// In these folders, only the `.gcov` files are ours.
    gcov_folders: BTreeSet<RelPath>,
}

impl OwnReports {
    const FACT: &str = "own-reports";

    pub(super) fn load(store: &Store) -> Result<Self> {
        Ok(store.fact(Self::FACT)?.unwrap_or_default())
    }

    pub fn note(store: &Store, path: RelPath, is_gcov_folder: bool) -> Result<()> {
        store.transaction(|| {
            let mut reports = Self::load(store)?;
            let is_new =
                if is_gcov_folder { &mut reports.gcov_folders } else { &mut reports.files }.insert(path);
            if is_new { store.set_fact(Self::FACT, &reports) } else { Ok(()) }
        })
    }

    /// Whether a report may have been written to `path`.
    pub(super) fn holds(&self, path: &RelPath) -> bool {
        // Reports in their default places may have been committed from another checkout.
        ["agentcov.info", "agentcov.md", "agentcov.csv", "agentcov-html/index.html"].contains(&path.as_str())
            || self.files.contains(path)
            || path.name().ends_with(".gcov")
                && (path.as_str().starts_with("coverage-gcov/")
                    || self.gcov_folders.iter().any(|folder| path.below(folder).is_some()))
    }

    /// Also looks at the content, since the user may have put their own file where a report once was.
    pub(super) fn is_report(&self, snapshots: &SnapshotStore, path: &RelPath, blob: BlobId) -> Result<bool> {
        if !self.holds(path) {
            return Ok(false);
        }
        let content = snapshots.blob(blob)?;
        let start = &content[..content.len().min(512)];
        let marks = [
            "TN:agentcov\n",
            "0:Source:",
            "{\n  \"files\": {",
            "content=\"agentcov\"",
            "# Read coverage of ",
            "section,name,detail,",
        ];
        Ok(start.is_empty()
            || marks.iter().any(|mark| memchr::memmem::find(start, mark.as_bytes()).is_some()))
    }
}
