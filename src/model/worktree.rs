//! The identity of a worktree within its repository.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAIN: &str = "main";
const EXPORTED: &str = "_exported";
const MAX_NAME_CHARS: usize = 40;

/// Stays the same when the project is renamed or the worktree is moved or removed. It holds only
/// ASCII letters, digits, `-` and `_`, so it is safe as a file name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct WorktreeId(String);

impl WorktreeId {
    /// The main worktree of a repository, or a project without git.
    pub fn main() -> Self {
        Self(MAIN.into())
    }

    /// A readable `name`, told apart from others of that name by a hash of `key`.
    pub fn derived(name: &str, key: &[u8]) -> Self {
        let name = name.chars().take(MAX_NAME_CHARS).map(|c| if is_allowed(c) { c } else { '_' });
        Self(format!("{}-{:08x}", String::from_iter(name), crc32fast::hash(key)))
    }

    /// The timeline of a session that was imported from another project.
    pub fn imported(session: &str) -> Self {
        Self::derived("imported", session.as_bytes())
    }

    /// The timeline of a session that came from an export.
    pub fn exported(session: &str) -> Self {
        Self(Self::derived(session, session.as_bytes()).0 + EXPORTED)
    }

    /// Whether the states of this timeline have placeholders for the lines that an export lacked.
    pub fn is_exported(&self) -> bool {
        self.0.ends_with(EXPORTED)
    }

    /// `None` unless `text` has the form of an id.
    pub fn new(text: &str) -> Option<Self> {
        ((1..=128).contains(&text.len()) && text.chars().all(is_allowed)).then(|| Self(text.into()))
    }

    pub fn is_main(&self) -> bool {
        self.0 == MAIN
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

impl Default for WorktreeId {
    fn default() -> Self {
        Self::main()
    }
}

impl TryFrom<String> for WorktreeId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::new(&text).ok_or("not a worktree id")
    }
}

impl fmt::Display for WorktreeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_always_one_plain_file_name() {
        for name in ["", "..", "a/b", "café", "main", &"x".repeat(300)] {
            let id = WorktreeId::derived(name, b"key");
            assert_eq!(WorktreeId::new(id.as_str()).as_ref(), Some(&id));
            assert!(!id.is_main());
        }
        assert_eq!([WorktreeId::new("../x"), WorktreeId::new("")], [None, None]);
    }
}
