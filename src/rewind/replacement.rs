//! One file's part in a rewind: what takes its place, or why nothing can.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::diagnose::Conflict;
use crate::model::{Entry, FileMode, RelPath};

/// A file as it is on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub entry: Entry,
    /// `None` for a link, and for a new file that is to get the usual ones.
    pub permissions: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileReplacement {
    pub path: RelPath,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

impl Version {
    /// With the permissions that a file takes when it replaces one that has `permissions`.
    pub(super) fn like(entry: Entry, permissions: Option<u32>) -> Self {
        Self {
            entry,
            permissions: permissions.and_then(|old| crate::snapshot::carried_permissions(old, entry.mode)),
        }
    }

    pub(super) fn is_link(&self) -> bool {
        self.entry.mode == FileMode::Link
    }
}

/// A file that is not changed as asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Obstacle {
    pub path: RelPath,
    /// A sentence that begins with the path.
    pub message: String,
}

impl Obstacle {
    pub(super) fn new(path: &RelPath, why: impl std::fmt::Display) -> Self {
        Self { path: path.clone(), message: format!("{path} {why}") }
    }
}

impl From<Conflict> for Obstacle {
    fn from(conflict: Conflict) -> Self {
        Self { message: conflict.to_string(), path: conflict.path }
    }
}
