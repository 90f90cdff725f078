//! One file's part in a rewind: what is there, and what takes its place.

use serde::{Deserialize, Serialize};

use crate::model::{Entry, FileMode, RelPath};

/// A file as it is on the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub entry: Entry,
    /// `None` for a link, and for a new file that is to get the usual ones.
    pub permissions: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Swap {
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
