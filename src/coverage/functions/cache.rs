//! Keeps each file's functions on disk, so that a file is parsed again only when it changes.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::parse::Function;
use crate::repo::Worktree;

/// The number must change whenever the same text would give other functions.
const FILE_NAME: &str = "functions-1";
/// A question about a few files does not drop the entries of the others, up to this many.
const SPARE_ENTRIES: usize = 50_000;

pub(super) struct Cache {
    file: PathBuf,
    /// By language and content. `None` stands for a file that is past the parser's limits.
    pub entries: FxHashMap<String, Option<Vec<Function>>>,
}

impl Cache {
    pub fn load(worktree: &Worktree) -> Result<Self> {
        let file = worktree.repository.store_dir().join(FILE_NAME);
        let bytes = match std::fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        // A damaged cache is built again.
        Ok(Self { file, entries: postcard::from_bytes(&bytes).unwrap_or_default() })
    }

    pub fn save(&mut self, in_use: &FxHashSet<&str>) -> Result<()> {
        if self.entries.len() > in_use.len() + SPARE_ENTRIES {
            self.entries.retain(|key, _| in_use.contains(key.as_str()));
        }
        crate::sys::folder::write(&self.file, &postcard::to_stdvec(&self.entries)?)
            .with_context(|| format!("cannot write {}", self.file.display()))
    }
}
