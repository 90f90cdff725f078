//! Who wrote a branch, and what a reviewer should look at.

use anyhow::Result;

use super::Workspace;
use super::coverage::{base, log};
use crate::model::hinted;
use crate::review::{self, Review};

/// `revision` is a commit or, with `...` after it, the commit where `HEAD` parted from it.
pub fn review(workspace: &Workspace, revision: &str) -> Result<Review> {
    let base = base(workspace, revision)?;
    let log = log(workspace)?;
    // No findings from no record would pass for a clean bill.
    if workspace.store.is_blank()? {
        return Err(hinted(
            "no session is recorded here, so there is nothing to review the changes against",
            "run `agentcov backfill` to import past sessions",
        ));
    }
    review::review(workspace.recording(), &log, base, workspace.present_tree()?)
}
