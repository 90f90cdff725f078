//! What `git bayesect` asks of git itself: the commits to search, and checkouts, which must obey
//! the user's settings, filters and hooks.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use gix::bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::search::History;

/// Runs git out of reach of Ctrl-C, so that a checkout is never left half done.
pub(super) fn git(root: &Path, words: &[&str]) -> Result<Vec<u8>> {
    let mut command = Command::new("git");
    command.args(words).current_dir(root).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    let done = crate::sys::process::in_own_group(&mut command).output().context("cannot run git")?;
    if !done.status.success() {
        let said = String::from_utf8_lossy(&done.stderr);
        bail!("git {} failed: {}", words[0], Vec::from_iter(said.split_whitespace()).join(" "));
    }
    Ok(done.stdout)
}

pub(super) fn git_line(root: &Path, words: &[&str]) -> Result<String> {
    Ok(String::from_utf8_lossy(git(root, words)?.trim_ascii()).into_owned())
}

/// The old commit, then every commit that the new one has and it lacks, ancestors first.
pub(super) struct Range {
    pub commits: Vec<String>,
    pub parents: Vec<Vec<usize>>,
    positions: FxHashMap<String, usize>,
}

impl Range {
    pub fn read(root: &Path, old: &str, new: &str) -> Result<Self> {
        let listed = git_line(
            root,
            &["rev-list", "--topo-order", "--reverse", "--parents", new, &format!("^{old}"), "--"],
        )?;
        let mut range = Self { commits: Vec::new(), parents: Vec::new(), positions: FxHashMap::default() };
        for mut ids in std::iter::once(old).chain(listed.lines()).map(|row| row.split(' ')) {
            let commit = ids.next().unwrap_or_default().to_owned();
            range.parents.push(ids.filter_map(|parent| range.position(parent)).collect());
            range.positions.insert(commit.clone(), range.commits.len());
            range.commits.push(commit);
        }
        Ok(range)
    }

    pub fn position(&self, commit: &str) -> Option<usize> {
        self.positions.get(commit).copied()
    }

    pub fn last(&self) -> usize {
        self.commits.len() - 1
    }

    pub fn history(&self) -> History {
        History::graph(&self.parents)
    }

    /// For each commit after the old one, its position and what `git log` shows in `format` with
    /// `options`. A merge is compared with its first parent.
    fn log(&self, root: &Path, format: &str, options: &[&str]) -> Result<Vec<(usize, Vec<u8>)>> {
        let (format, old) = (format!("--format=%x00commit %H%x00{format}"), format!("^{}", self.commits[0]));
        let plain = [
            "log",
            "--root",
            "--no-color",
            "--no-ext-diff",
            "--no-relative",
            "--no-renames",
            "--no-show-signature",
        ];
        let shown =
            git(root, &[&plain[..], options, &[&format, &self.commits[self.last()], &old, "--"]].concat())?;
        let mut entries: Vec<(usize, Vec<u8>)> = Vec::new();
        for piece in shown.split_str("\0commit ") {
            let head = piece
                .split_once_str("\0")
                .and_then(|(id, rest)| Some((self.position(id.to_str().ok()?)?, rest)));
            match (head, entries.last_mut()) {
                (Some((position, rest)), _) => entries.push((position, rest.to_vec())),
                (None, Some((_, text))) => text.extend([b"\0commit ", piece].concat()),
                (None, None) => {}
            }
        }
        Ok(entries)
    }

    pub fn filenames(&self, root: &Path) -> Result<Vec<(usize, Vec<String>)>> {
        let names = |listed: &[u8]| {
            let names = listed.strip_prefix(b"\0\n").unwrap_or(listed).split_str("\0");
            names.filter(|name| !name.is_empty()).map(|name| name.to_str_lossy().into_owned()).collect()
        };
        let entries = self.log(root, "", &["-z", "--name-only", "--diff-merges=first-parent"])?;
        Ok(entries.iter().map(|(position, listed)| (*position, names(listed))).collect())
    }

    /// Each message with its patch, or only its first line.
    pub fn texts(&self, root: &Path, whole: bool) -> Result<Vec<(usize, String)>> {
        let entries = if whole {
            self.log(root, "%B", &["--patch", "--diff-merges=first-parent"])?
        } else {
            self.log(root, "%s", &[])?
        };
        Ok(entries.into_iter().map(|(position, text)| (position, text.to_str_lossy().into_owned())).collect())
    }
}
