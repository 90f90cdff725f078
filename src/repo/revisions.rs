//! Branches, revisions and the reflog of the user's repository.
//!
//! Gix reads refs that are kept in files. It cannot read a reftable, so there git is asked. Neither
//! runs anything that the repository's settings name.

use std::fs;

use gix::ObjectId;

use super::branch_log::BranchLog;
use super::git::Git;
use super::git_program::GitCommand;
use crate::model::Timestamp;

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

impl Checkout {
    fn new(seconds: i64, commit: ObjectId, message: &[u8]) -> Self {
        let kind = match message.split(|byte| b": ".contains(byte)).next() {
            Some(b"commit") => CheckoutKind::Commit,
            Some(b"reset") => CheckoutKind::Reset,
            _ => CheckoutKind::Move,
        };
        Self { at: Timestamp::from_parts(seconds, 0), commit, kind }
    }
}

impl Git {
    /// The commit that a revision such as `v1`, `HEAD~2` or an abbreviated id leads to.
    pub fn commit(&self, revision: &str) -> Option<ObjectId> {
        let by_gix =
            || Some(self.0.rev_parse_single(revision).ok()?.object().ok()?.peel_to_commit().ok()?.id);
        by_gix().or_else(|| {
            if !self.has_reftable() {
                return None;
            }
            // In two steps, since `^{commit}` would become part of a revision such as `:/text`.
            let id = self.ask("rev-parse", &["--verify", "--quiet", "--end-of-options", revision])?;
            Some(self.0.find_object(id.parse::<ObjectId>().ok()?).ok()?.peel_to_commit().ok()?.id)
        })
    }

    /// The branch that is checked out; `None` when `HEAD` is detached.
    pub fn branch(&self) -> Option<String> {
        if self.has_reftable() {
            return self.ask("symbolic-ref", &["--quiet", "--short", "HEAD"]);
        }
        Some(self.0.head_name().ok()??.shorten().to_string())
    }

    /// The commits at the refs whose names begin with one of `prefixes`. As in git, a broken ref is
    /// skipped.
    pub fn tips(&self, prefixes: &[&str]) -> Vec<ObjectId> {
        if self.has_reftable() {
            let listed = self.ask("for-each-ref", &[&["--format=%(objectname)"], prefixes].concat());
            let peel = |id: &str| {
                Some(self.0.find_object(id.parse::<ObjectId>().ok()?).ok()?.peel_to_commit().ok()?.id)
            };
            return listed.iter().flat_map(|ids| ids.lines()).filter_map(peel).collect();
        }
        let Ok(references) = self.0.references() else { return Vec::new() };
        let matching = prefixes.iter().flat_map(|prefix| references.prefixed(*prefix)).flatten().flatten();
        matching.filter_map(|mut reference| Some(reference.peel_to_commit().ok()?.id)).collect()
    }

    /// Where `HEAD` moved to and when, oldest first. A reflog that cannot be read counts as one that
    /// is turned off, and callers then go by the dates of commits.
    pub fn checkouts(&self) -> Vec<Checkout> {
        self.reflog(Checkout::new)
    }

    pub fn branch_log(&self) -> BranchLog {
        let entry = |seconds, _, message: &[u8]| {
            (Timestamp::from_parts(seconds, 0), String::from_utf8_lossy(message).into_owned())
        };
        BranchLog::new(&self.reflog(entry), self.branch())
    }

    /// `entry` gets the time, the commit and the message of each line, oldest first.
    fn reflog<T>(&self, entry: impl Fn(i64, ObjectId, &[u8]) -> T) -> Vec<T> {
        if !self.has_reflog() {
            return Vec::new();
        }
        if self.has_reftable() {
            let options = ["-g", "--no-show-signature", "--date=unix", "--format=%H %gd %gs", "HEAD", "--"];
            let parse = |line: &str| {
                let (commit, rest) = line.split_once(" HEAD@{")?;
                let (seconds, message) = rest.split_once('}')?;
                Some(entry(seconds.parse().ok()?, commit.parse().ok()?, message.trim_start().as_bytes()))
            };
            return self
                .ask("log", &options)
                .iter()
                .flat_map(|log| log.lines().rev())
                .filter_map(parse)
                .collect();
        }
        let log = fs::read(self.0.git_dir().join("logs/HEAD")).unwrap_or_default();
        let lines = gix::refs::file::log::iter::forward(&log).flatten();
        lines.map(|line| entry(line.signature.seconds(), line.new_oid(), line.message)).collect()
    }

    /// The commit that was checked out at `time`: by the reflog when it reaches back that far, else
    /// the last one on the present branch that had been made by then.
    pub fn checked_out_at(&self, time: Timestamp) -> Option<ObjectId> {
        let logged = self.checkouts().into_iter().take_while(|checkout| checkout.at <= time).last();
        let logged = logged.map(|checkout| checkout.commit).filter(|commit| self.0.has_object(commit));
        logged.or_else(|| self.back_to(self.commit("HEAD")?, time))
    }

    /// The commit, or the nearest of its first parents, that had been made by `time`.
    pub fn back_to(&self, commit: ObjectId, time: Timestamp) -> Option<ObjectId> {
        let parent = |commit: &gix::Commit<'_>| self.0.find_commit(commit.parent_ids().next()?).ok();
        std::iter::successors(self.0.find_commit(commit).ok(), parent)
            .find(|commit| commit.time().is_ok_and(|made| made.seconds <= time.seconds()))
            .map(|commit| commit.id)
    }

    fn has_reftable(&self) -> bool {
        self.0.config_snapshot().string("extensions.refStorage").is_some_and(|format| format == "reftable")
    }

    /// `None` when git fails, which is how these queries say that there is no such ref.
    fn ask(&self, name: &'static str, args: &[&str]) -> Option<String> {
        let answer = GitCommand::new(&self.0, name).args(args).text();
        answer.inspect_err(|error| tracing::debug!("no answer from git: {error:#}")).ok()
    }
}
