//! Checks replay against what the agent read, and repairs a file that a read contradicts. The repair
//! comes from a nearby commit, else from a later state or the file's history, else from the read itself.

use std::collections::BTreeSet;
use std::ops::AddAssign;
use std::sync::Arc;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

use super::files::FileVersions;
use super::fit::{Fit, Supposed};
use super::head::{Head, HeadTracker};
use super::inputs::Inputs;
use super::repair::{Proof, learn};
use super::slot::Slot;
use super::versions::{find_version, later_versions, next_commit_of, without_edits};
use crate::evidence::{self, Files, ReadContent};
use crate::model::{AccessKind, Action, RelPath, count_lines};
use crate::shell::Reach;
use crate::sys::parallel;

/// How replay fared against what the agent read.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct ReadsChecked {
    /// Each file that a call read counts once.
    pub checked: usize,
    /// Those that matched the rebuilt file before any repair was made from them.
    pub matched: usize,
}

impl AddAssign for ReadsChecked {
    fn add_assign(&mut self, other: Self) {
        self.checked += other.checked;
        self.matched += other.matched;
    }
}

/// A file whose lines a call's output holds, or should hold.
struct Shown {
    path: RelPath,
    agrees: bool,
    /// It was read, and not only searched.
    is_read: bool,
}

pub(super) struct ReadChecker {
    /// For each call, whether its excerpt fits the file at the end.
    fits_end: Vec<bool>,
    /// For a later commit, its files that were found changed before it.
    signs_of_commit: FxHashMap<ObjectId, FxHashSet<RelPath>>,
}

impl ReadChecker {
    /// Most files never change, so all calls are first checked against the end, in parallel.
    pub fn new(inputs: &Inputs<'_>) -> Self {
        let Inputs { snapshots, mapper, end_tree, .. } = *inputs;
        let fits_end = parallel::map(&inputs.read_contents, 128, |read_content| {
            let ReadContent::Excerpt(excerpt) = read_content else { return false };
            // A file that cannot be read here is read again, and reported, in the call's turn.
            let content =
                mapper.locate(&excerpt.path).and_then(|path| snapshots.content(end_tree, &path).ok()?);
            excerpt.fits(content.as_ref())
        });
        Self { fits_end, signs_of_commit: FxHashMap::default() }
    }

    pub fn check<'a>(
        &mut self,
        files: &mut FileVersions<'a>,
        git: &mut HeadTracker<'a>,
        index: usize,
    ) -> Result<ReadsChecked> {
        let (writes, mut reads) = (&files.inputs.calls[index].writes, ReadsChecked::default());
        // Whether such a call read before it wrote, or after, is not known.
        if writes.reach == Reach::Anything || !writes.edits.is_empty() {
            return Ok(reads);
        }
        files.lookups.take();
        for Shown { path, agrees, is_read } in self.shown_by(files, index)? {
            if files.latest(&path)?.is_none() && !files.inputs.rules.covers(&path) {
                continue;
            }
            let agrees = agrees || !self.repair(files, git, index, &path)?;
            if is_read {
                reads += ReadsChecked { checked: 1, matched: agrees.into() };
            }
        }
        Ok(reads)
    }

    fn shown_by(&self, files: &FileVersions<'_>, index: usize) -> Result<Vec<Shown>> {
        let (inputs, call) = (files.inputs, &files.inputs.calls[index].call);
        let supposed = Supposed { files, instead: None };
        Ok(match &inputs.read_contents[index] {
            ReadContent::None => Vec::new(),
            ReadContent::Excerpt(excerpt) => {
                let Some(path) = files.locate_file(&excerpt.path)? else { return Ok(Vec::new()) };
                let content = supposed.content(&path);
                if content.as_ref().is_some_and(|content| count_lines(content).is_none()) {
                    return Ok(Vec::new());
                }
                let is_as_at_end = inputs.snapshots.entry(inputs.end_tree, &path)? == files.latest(&path)?;
                let agrees = self.fits_end[index] && is_as_at_end || excerpt.fits(content.as_ref());
                vec![Shown { path, agrees, is_read: true }]
            }
            ReadContent::Mixed => {
                let evidence = evidence::shown(call, &supposed);
                let doubted = evidence.unresolved.iter().flat_map(|doubt| &doubt.path);
                let paths: BTreeSet<_> =
                    evidence.accesses.iter().map(|access| &access.path).chain(doubted).collect();
                let is_read = |path: &RelPath| {
                    !matches!(call.action, Action::Search { .. })
                        && evidence
                            .accesses
                            .iter()
                            .any(|access| access.path == *path && access.kind == AccessKind::Read)
                };
                let shown = |path: &RelPath| Shown {
                    path: path.clone(),
                    agrees: Fit::within(&evidence, path).agrees,
                    is_read: is_read(path),
                };
                paths.into_iter().map(shown).collect()
            }
        })
    }

    /// False when the read turns out not to contradict the file.
    fn repair<'a>(
        &mut self,
        files: &mut FileVersions<'a>,
        git: &mut HeadTracker<'a>,
        index: usize,
        path: &RelPath,
    ) -> Result<bool> {
        let (inputs, ours) = (files.inputs, files.latest(path)?);
        let old = inputs.content(ours)?;
        // An earlier repair for this call may have corrected this file too.
        let Some(poor) = Fit::of(files, index, path, &old).filter(|fit| !fit.agrees) else { return Ok(true) };
        let explains = |files: &FileVersions<'a>, content: &Arc<[u8]>| {
            Fit::of(files, index, path, &Some(content.clone()))
                .is_some_and(|fit| fit.agrees && fit.lines > poor.lines)
        };
        let mut truth = find_version(files, git, index, path, explains)?;
        tracing::debug!(%path, call = index, is_explained = truth.is_some(), "a read contradicts replay");
        if files.latest(path)? != ours {
            return Ok(true);
        }
        if let (None, ReadContent::Excerpt(excerpt)) = (&truth, &inputs.read_contents[index]) {
            if excerpt.may_be_cut_from(old.as_ref()) {
                return Ok(false);
            }
            // The best file to splice into is one that then has the read at its own line numbers.
            let later =
                later_versions(files, git, index, path)?.into_iter().map(|content| Some(content.into()));
            let spliced: Vec<_> = [old]
                .into_iter()
                .chain(later)
                .filter_map(|base| excerpt.spliced_into(base.as_ref()).map(Arc::from))
                .collect();
            truth = spliced.iter().find(|content| explains(files, content)).or(spliced.first()).cloned();
        }
        let truth = truth.map(|content| inputs.with_content(ours, &content)).transpose()?;
        let is_suspect = files.is_suspect(path);
        learn(files, path, Slot::before_call(index), truth.or(ours), Proof::Guess)?;
        if !is_suspect {
            self.expect_rest_of_commit(files, git, index, path)?;
        }
        Ok(true)
    }

    /// When two files that a later commit changed are found to have been changed already, the work was
    /// lying there uncommitted, and most likely all of it.
    fn expect_rest_of_commit(
        &mut self,
        files: &mut FileVersions<'_>,
        git: &HeadTracker<'_>,
        index: usize,
        path: &RelPath,
    ) -> Result<()> {
        let inputs = files.inputs;
        let Some((commit, _)) = next_commit_of(inputs, git, path, inputs.calls[index].at) else {
            return Ok(());
        };
        let signs = self.signs_of_commit.entry(commit.id).or_default();
        if !signs.insert(path.clone()) || signs.len() != 2 {
            return Ok(());
        }
        let parent = commit.parent.and_then(|parent| Head::of(inputs, inputs.commits.as_ref()?.get(parent)?));
        let (Some(parent), Some(new)) = (parent, Head::of(inputs, commit)) else { return Ok(()) };
        for change in inputs.snapshots.diff(parent.tree, new.tree)? {
            if signs.contains(&change.path) || files.latest(&change.path)? != change.before {
                continue;
            }
            let truth = match inputs.content(change.after)? {
                Some(content) => {
                    match without_edits(inputs, index, &change.path, commit.authored, content.to_vec()) {
                        Some(content) => Some(inputs.with_content(change.after, &content)?),
                        None => continue,
                    }
                }
                None => change.after,
            };
            if truth != change.before {
                learn(files, &change.path, Slot::before_call(index), truth, Proof::Guess)?;
            }
        }
        Ok(())
    }
}
