//! Decides whether the undo that a search found may be applied without `--force`.
//!
//! It may only if the search saw the test pass with it, on the files as they are now, and it
//! removes nothing but the culprit's own work.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::replacement::Obstacle;
use crate::diagnose::find::{Finding, Undo};
use crate::model::TreeId;
use crate::snapshot::{FileChange, SnapshotStore};

const MOST_NAMED: usize = 3;

/// A reason not to apply an undo. `--force` overrides it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Refusal {
    pub kind: RefusalKind,
    pub message: String,
    /// What to do instead.
    pub advice: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    NotSeenToPass,
    RemovesLaterWork,
    FilesChanged,
}

/// The reasons not to apply `undo`, which is that of `finding`, to the files `present`.
/// `left_alone` are files of the undo that the revert would not change.
pub fn refusals(
    snapshots: &SnapshotStore,
    finding: &Finding,
    undo: Undo,
    present: TreeId,
    left_alone: &[Obstacle],
) -> Result<Vec<Refusal>> {
    let mut refusals = Vec::new();
    let mut refuse = |kind, message: String, advice: &str| {
        tracing::debug!(?kind, "the undo needs --force");
        refusals.push(Refusal { kind, message, advice: advice.into() });
    };
    let by_hand = "Fix the blamed lines by hand.";
    if !finding.undo_fixes() {
        let message = "the search did not see the test pass with this undo".into();
        refuse(RefusalKind::NotSeenToPass, message, by_hand);
        return Ok(refusals);
    }
    if !left_alone.is_empty() {
        let files: Vec<_> = left_alone.iter().map(|file| &file.message).collect();
        refuse(
            RefusalKind::NotSeenToPass,
            format!("only part of the tested undo can be made: {}", listed(&files)),
            by_hand,
        );
    }
    if !finding.undo_removes.is_empty() {
        let message = format!("it also removes other work: {}", listed(&finding.undo_removes));
        refuse(RefusalKind::RemovesLaterWork, message, by_hand);
    }
    let changes = snapshots.diff(undo.with, present)?;
    let changed: Vec<_> =
        changes.iter().filter(|change| !is_saved_output(change)).map(|change| &change.path).collect();
    if !changed.is_empty() {
        let message = format!("these files have changed since the search: {}", listed(&changed));
        refuse(RefusalKind::FilesChanged, message, "Run `agentcov find` again, to test the undo on them.");
    }
    Ok(refusals)
}

/// The shell creates the file of `agentcov find > found.txt` before the search, and the search
/// fills it.
fn is_saved_output(change: &FileChange) -> bool {
    let extension = change.path.name().rsplit_once('.').map(|(_, extension)| extension);
    change.before.is_some_and(|entry| entry.blob.0.is_empty_blob())
        && extension.is_none_or(|extension| ["json", "log", "md", "out", "txt"].contains(&extension))
}

fn listed(items: &[impl ToString]) -> String {
    let named = Vec::from_iter(items.iter().take(MOST_NAMED).map(ToString::to_string)).join(", ");
    match items.len().saturating_sub(MOST_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
