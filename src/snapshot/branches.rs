//! A git branch for each session, so that plain git can show its states.
//!
//! Branches are only a view. The database is what names a step's state.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::objs::{CommitRefIter, Kind};
use rustc_hash::FxHashSet;

use super::object::HASH;
use super::pack_file::files_in;
use super::prune::is_draft;
use super::store::SnapshotStore;
use crate::model::{SessionId, Timestamp, TreeId};
use crate::sys::disk::sync_folder;
use crate::sys::folder::{self, if_present};

/// The branch of the project's files as each command found them.
pub const PRESENT_BRANCH: &str = "present";

/// The branch that holds a session's states.
pub fn session_branch(session: &SessionId) -> String {
    format!("session-{session}")
}

impl SnapshotStore {
    /// Adds states to the end of a branch, and flushes.
    pub fn extend_branch(&self, branch: &str, states: &[(TreeId, Timestamp, String)]) -> Result<()> {
        let file = self.branch_file(branch);
        // If a power cut lost the last commit, the branch starts again.
        let tree_of = |commit| CommitRefIter::from_bytes(&self.read(commit).ok()?, HASH).tree_id().ok();
        let (old_tip, mut last_tree) = read_tip(&file)?.and_then(|tip| Some((tip, tree_of(tip)?))).unzip();
        let mut tip = old_tip;
        for (tree, at, message) in states {
            if last_tree.replace(tree.0) == Some(tree.0) {
                continue;
            }
            let parent = tip.map_or_else(String::new, |tip| format!("parent {tip}\n"));
            let who = format!("agentcov <agentcov> {} +0000", at.seconds().max(0));
            let message = message.replace('\0', "");
            let commit = format!("tree {tree}\n{parent}author {who}\ncommitter {who}\n\n{message}\n");
            tip = Some(self.put(Kind::Commit, commit.as_bytes().into())?);
        }
        self.flush()?;
        match tip {
            Some(new_tip) if tip != old_tip => folder::write(&file, format!("{new_tip}\n").as_bytes())
                .with_context(|| format!("cannot write {}", file.display())),
            _ => Ok(()),
        }
    }

    /// The last commit of every branch.
    pub fn tips(&self) -> Result<Vec<ObjectId>> {
        self.branch_files()?.iter().filter_map(|file| read_tip(file).transpose()).collect()
    }

    /// Removes every branch but these.
    pub fn keep_branches(&self, branches: impl Iterator<Item = String>) -> Result<()> {
        let kept: FxHashSet<_> = branches.map(|branch| self.branch_file(&branch)).collect();
        self.branch_files()?.iter().filter(|file| !kept.contains(*file)).try_for_each(fs::remove_file)?;
        Ok(sync_folder(&self.dir.join("refs/heads"))?)
    }

    fn branch_files(&self) -> Result<Vec<PathBuf>> {
        Ok(files_in(&self.dir.join("refs/heads"))?.into_iter().filter(|file| !is_draft(file)).collect())
    }

    fn branch_file(&self, branch: &str) -> PathBuf {
        let name = branch.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        self.dir.join("refs/heads").join(&name[..name.len().min(200)])
    }
}

/// `None` for a branch that does not exist, or that a power cut emptied.
fn read_tip(file: &Path) -> Result<Option<ObjectId>> {
    let hex = if_present(fs::read(file)).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(hex.and_then(|hex| ObjectId::from_hex(hex.trim_ascii()).ok()))
}
