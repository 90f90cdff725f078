//! The options and the result of a rewind.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;

use crate::agents::Resume;
use crate::diagnose::ChangeKind;
use crate::model::{RelPath, SessionId};
use crate::rewind::{Obstacle, Refusal, RewindKind};
use crate::snapshot::FileChange;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// By default the latest that changed files.
    pub session: Option<String>,
    /// Only report what would change.
    pub dry_run: bool,
    /// Go on despite a refusal, an unknown state, or others' edits in the way, which are stored first.
    pub force: bool,
    /// The `plan` of a dry run. If the changes are no longer exactly those, none is made.
    pub only_plan: Option<String>,
    /// The stored search whose culprit is reverted. By default the last.
    pub search: Option<i64>,
}

/// The result of `fork`, of `revert`, and of undoing either.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Rewound {
    pub schema_version: u32,
    pub verb: RewindKind,
    /// Such as "fork to step 19".
    pub label: String,
    pub session: SessionId,
    /// Whether any file was written: not on a dry run, on a conflict or refusal, or with nothing to do.
    pub applied: bool,
    /// Where the files are: the project, or the folder given to `--into`.
    pub folder: PathBuf,
    /// What was changed, or would have been.
    pub files: Vec<ChangedFile>,
    /// The same as a patch. Empty for a fork, which may be of any size.
    pub patch: String,
    pub left_alone: Vec<Obstacle>,
    /// With any of these, nothing is changed.
    pub conflicts: Vec<Obstacle>,
    /// Why the undo of the last search is not safe. With any of these, nothing is changed. `--force`
    /// turns them into warnings.
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// What to do once the files have changed, such as reinstalling the dependencies.
    pub advice: Option<String>,
    /// For a fork, what to tell the next agent.
    pub prompt: Option<String>,
    pub prompt_file: Option<PathBuf>,
    /// For a fork, how to go on with the conversation as it was then.
    pub resume: Option<Resume>,
    /// Every change to the project, a fork's prompt among them.
    #[serde(skip)]
    pub changes: Vec<FileChange>,
    /// A name for exactly those changes.
    #[serde(skip)]
    pub plan: String,
}

impl Rewound {
    /// Whether a conflict or a refusal stops it.
    pub fn is_blocked(&self) -> bool {
        !self.conflicts.is_empty() || !self.refusals.is_empty()
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct ChangedFile {
    pub path: RelPath,
    pub change: ChangeKind,
}
