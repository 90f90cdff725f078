//! Reads the commits and the reflog of the user's repository. Nothing here writes to it.

use std::fs;

use anyhow::{Context, Result};
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::worktree::Worktree;
use crate::model::Timestamp;

pub struct Git(pub gix::Repository, Reflog);

/// Git deletes a worktree's reflog with the worktree.
#[derive(PartialEq)]
enum Reflog {
    Kept,
    Deleted,
}

impl Git {
    /// `None` when the project has no git repository. For a worktree that was removed, `HEAD` is the
    /// main worktree's.
    pub fn open(worktree: &Worktree) -> Result<Option<Self>> {
        let (path, reflog) = match (&worktree.git, worktree.repository.git_dir()) {
            (Some(_), _) => (worktree.root.as_path(), Reflog::Kept),
            (None, Some(common)) => (common, Reflog::Deleted),
            (None, None) => return Ok(None),
        };
        let repository = gix::open_opts(path, gix::open::Options::isolated())
            .with_context(|| format!("cannot open the git repository of {}", worktree.root.display()))?;
        Ok(Some(Self(repository, reflog)))
    }

    /// The commit that a revision such as `v1`, `HEAD~2` or an abbreviated id leads to.
    pub fn commit(&self, revision: &str) -> Option<ObjectId> {
        Some(self.0.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id)
    }

    /// The commit that was checked out at `time`: by the reflog when it reaches back that far, else
    /// the last one on the present branch that had been made by then.
    pub fn checked_out_at(&self, time: Timestamp) -> Option<ObjectId> {
        let logged = self.checkouts().into_iter().take_while(|checkout| checkout.at <= time).last();
        let logged = logged.map(|checkout| checkout.commit).filter(|commit| self.0.has_object(commit));
        logged.or_else(|| self.back_to(self.0.head_id().ok()?.detach(), time))
    }

    /// The commit, or the nearest of its first parents, that had been made by `time`.
    pub fn back_to(&self, commit: ObjectId, time: Timestamp) -> Option<ObjectId> {
        let parent = |commit: &gix::Commit<'_>| self.0.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.0.find_commit(commit).ok(), parent)
            .find(|commit| commit.time().is_ok_and(|made| made.seconds <= time.seconds()))
            .map(|commit| commit.id)
    }

    /// Whether a checkout may turn LF into CRLF, by the user's settings or the top `.gitattributes`.
    pub fn converts_line_endings(&self) -> bool {
        let attributes = self.0.workdir().and_then(|top| fs::read(top.join(".gitattributes")).ok());
        let user = gix::config::File::from_globals().ok();
        let local = self.0.config_snapshot();
        let setting = |key: &str| local.string(key).or_else(|| user.as_ref()?.string(key));
        attributes.is_some_and(|attributes| attributes.contains_str("eol=crlf"))
            || setting("core.autocrlf").is_some_and(|value| value == "true")
            || setting("core.eol").is_some_and(|value| value == "crlf")
    }

    /// Where `HEAD` moved to and when, oldest first.
    pub fn checkouts(&self) -> Vec<Checkout> {
        if self.1 == Reflog::Deleted {
            return Vec::new();
        }
        let log = fs::read(self.0.git_dir().join("logs/HEAD")).unwrap_or_default();
        let checkout = |line: gix::refs::file::log::LineRef<'_>| {
            let kind = match line.message.split(|byte| b": ".contains(byte)).next() {
                Some(b"commit") => CheckoutKind::Commit,
                Some(b"reset") => CheckoutKind::Reset,
                _ => CheckoutKind::Move,
            };
            Checkout { at: Timestamp::from_parts(line.signature.seconds(), 0), commit: line.new_oid(), kind }
        };
        gix::refs::file::log::iter::forward(&log).flatten().map(checkout).collect()
    }
}

/// One line of the reflog.
#[derive(Clone, Copy, Debug)]
pub struct Checkout {
    pub at: Timestamp,
    pub commit: ObjectId,
    pub kind: CheckoutKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckoutKind {
    /// The files were committed.
    Commit,
    /// The commit was checked out.
    Move,
    Reset,
}
