//! Works out from file times when each change was made, so that it can be attributed to a call.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::tree::FileChange;
use super::working_copy::WorkingCopy;
use crate::model::{RelPath, Timestamp, TreeId};
use crate::sys::stat::Top;

impl WorkingCopy<'_> {
    /// For each of the changes since the state `before`, the latest time at which it can have
    /// been made, by the file system's clock.
    pub fn change_times(&self, before: TreeId, changes: &[FileChange]) -> Result<Vec<Timestamp>> {
        let top = Top::open(&self.worktree.root)?;
        let time = |path: &RelPath| top.stat(path.as_str()).map(|stat| stat.changed_by());
        let above = |path: &RelPath| std::iter::successors(path.parent(), RelPath::parent);
        // Moving a folder changes its own time, but not the times of the files inside it.
        let mut moves = FxHashMap::default();
        let mut moved_at = |folder: RelPath| {
            *moves.entry(folder).or_insert_with_key(|folder| {
                let stat = top.stat(folder.as_str())?;
                (!folder.is_root() && !stat.was_last_written()).then(|| stat.changed_by())
            })
        };
        // A later write into the moved folder hides that sign. The move still shows in the folder that it left.
        let gone = changes.iter().filter(|change| change.after.is_none());
        let sources: FxHashMap<_, _> = gone
            .filter_map(|change| Some(((change.path.name(), change.before?.blob), change.path.parent()?)))
            .collect();
        let latest = |change: &FileChange| {
            let moved = above(&change.path).filter_map(&mut moved_at).max();
            let Some(after) = change.after else {
                return Ok(above(&change.path)
                    .find_map(|folder| time(&folder))
                    .unwrap_or_else(Timestamp::now)
                    .max(moved.unwrap_or_default()));
            };
            let source =
                sources.get(&(change.path.name(), after.blob)).filter(|folder| time(folder).is_none());
            let left = source.and_then(|source| above(source).find_map(|folder| time(&folder)));
            let mut latest = time(&change.path).unwrap_or_else(Timestamp::now);
            for folder in above(&change.path) {
                if self.snapshots.is_folder(before, &folder)? {
                    break;
                }
                latest = latest.max(time(&folder).unwrap_or_default());
            }
            Ok(latest.max(moved.max(left).unwrap_or_default()))
        };
        changes.iter().map(latest).collect()
    }
}
