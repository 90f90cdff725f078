//! The project's own files of the kinds that a bundle does not carry.
//!
//! An imported state lacks them because they were left out, not because they were absent. So they
//! are put into each state as they are now, and no search blames them and no rewind touches them.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::paths;
use crate::model::{Entry, FileMode, RelPath, SessionId, Step, TreeId};
use crate::secrets::is_secret_file;
use crate::snapshot::SnapshotStore;
use crate::store::Store;

pub struct Withheld<'a> {
    snapshots: &'a SnapshotStore,
    files: Vec<(RelPath, Option<Entry>)>,
    /// The files that the bundle lists as left out, and the project does not have.
    pub missing: Vec<RelPath>,
}

impl<'a> Withheld<'a> {
    /// None at all for a session that was recorded here.
    pub fn of(
        store: &Store,
        snapshots: &'a SnapshotStore,
        session: &SessionId,
        present: TreeId,
    ) -> Result<Self> {
        let mut withheld = Self { snapshots, files: Vec::new(), missing: Vec::new() };
        let Some(import) = store.import_of(session)? else { return Ok(withheld) };
        let mut listed: FxHashSet<_> = import.left_out.into_iter().filter_map(RelPath::new).collect();
        for (path, entry) in snapshots.files(present)? {
            let leads_outside = entry.mode == FileMode::Link
                && paths::link_target(&path, &String::from_utf8_lossy(&snapshots.blob(entry.blob)?)).is_err();
            if listed.remove(&path)
                || is_secret_file(path.as_str())
                || paths::safe_path(path.as_str()).is_err()
                || leads_outside
            {
                withheld.files.push((path, Some(entry)));
            }
        }
        withheld.missing = listed.into_iter().collect();
        withheld.missing.sort();
        Ok(withheld)
    }

    pub fn put_into(&self, tree: TreeId) -> Result<TreeId> {
        if self.files.is_empty() { Ok(tree) } else { self.snapshots.edit_tree(tree, &self.files) }
    }

    pub fn put_into_each(&self, steps: &mut [Step]) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let mut done = FxHashMap::default();
        for tree in steps.iter_mut().flat_map(|step| &mut step.tree) {
            let whole = done.get(tree).map_or_else(|| self.put_into(*tree), |whole| Ok(*whole))?;
            done.insert(std::mem::replace(tree, whole), whole);
        }
        Ok(())
    }
}
