//! Switches a search that is under way from today's dependencies to each state's own.

use anyhow::Result;

use super::run_log::RunLog;
use super::sandboxes::Sandboxes;
use crate::model::TreeId;

impl RunLog<Sandboxes<'_>> {
    /// Call this after a failure on `tree`. If today's dependencies may be its cause, each state gets its
    /// own from now on, and the runs that had the wrong ones no longer count. Says whether that happened.
    /// No run may be under way.
    pub fn install_if_needed(&mut self, tree: TreeId) -> Result<bool> {
        if !self.executor.could_install_for(tree)? {
            return Ok(false);
        }
        let mut wrong = Vec::new();
        for &tested in self.by_tree.keys() {
            if self.executor.could_install_for(tested)? {
                wrong.push(tested);
            }
        }
        let is_installing = self.executor.start_installing(tree)?;
        tracing::debug!(%tree, is_installing, "a state with other lock files than today's failed");
        if is_installing {
            self.by_tree.retain(|tested, _| !wrong.contains(tested));
        }
        Ok(is_installing)
    }
}
