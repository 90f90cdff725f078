//! Checks replay against what the agent read, and repairs a file that a read contradicts: from a
//! nearby commit, else from a later state or the file's history, else by splicing the read in.

use std::sync::Arc;

use anyhow::Result;

use super::Replay;
use super::history::Slot;
use super::repair::Source;
use crate::evidence::{self, Evidence, Files, Testimony};
use crate::model::{AccessKind, Action, Entry, FileMode, RelPath};
use crate::shell::Reach;
use crate::sys::parallel;

type Content = Option<Arc<[u8]>>;

/// How well a file's content explains a call's output. Greater is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    pub agrees: bool,
    lines: u32,
}

/// The files as replay has them so far, or with one of them otherwise.
struct Supposed<'r> {
    replay: &'r Replay<'r>,
    instead: Option<(&'r RelPath, &'r Content)>,
}

/// A snapshot store that fails here fails again, and is reported, when the call's accesses are taken.
impl Files for Supposed<'_> {
    fn locate(&self, path: &str) -> Option<RelPath> {
        self.replay.locate_file(path).ok()?
    }

    fn content(&self, path: &RelPath) -> Content {
        match self.instead {
            Some((supposed, content)) if supposed == path => content.clone(),
            _ => self.replay.content(self.replay.history.latest(path).ok()?).ok()?,
        }
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        let files = self.replay.history.latest_at(folder).unwrap_or_default();
        files.into_iter().map(|(path, _)| path).filter(|path| path != folder).collect()
    }
}

fn fit_in(evidence: &Evidence, path: &RelPath) -> Fit {
    let accesses = evidence.accesses.iter().filter(|access| access.path == *path);
    Fit {
        agrees: evidence.unresolved.iter().all(|unresolved| unresolved.path.as_ref() != Some(path)),
        lines: accesses.map(|access| access.lines.count()).sum(),
    }
}

impl Replay<'_> {
    pub(super) fn content(&self, entry: Option<Entry>) -> Result<Content> {
        entry
            .filter(|entry| entry.mode != FileMode::Link)
            .map(|entry| self.snapshots.blob(entry.blob))
            .transpose()
    }

    /// For each call, whether its excerpt fits the file at the end. Most files never change, and
    /// this can be asked of all calls at once.
    pub(super) fn fit_to_end(&self) -> Vec<bool> {
        let Self { snapshots, places, end_tree, .. } = *self;
        parallel::map(&self.testimonies, 128, |testimony| {
            let Testimony::Excerpt(excerpt) = testimony else { return false };
            let content =
                places.locate(&excerpt.path).and_then(|path| snapshots.content(end_tree, &path).ok()?);
            excerpt.fits(content.as_ref())
        })
    }

    /// `None` when the call says nothing of the file.
    pub(super) fn fit(&self, index: usize, path: &RelPath, content: &Content) -> Option<Fit> {
        let files = Supposed { replay: self, instead: Some((path, content)) };
        match &self.testimonies[index] {
            Testimony::None => None,
            Testimony::Mixed => Some(fit_in(&evidence::shown(&self.calls[index].call, &files), path)),
            Testimony::Excerpt(excerpt) => {
                let agrees = excerpt.fits(content.as_ref());
                (files.locate(&excerpt.path).as_ref() == Some(path))
                    .then_some(Fit { agrees, lines: agrees.into() })
            }
        }
    }

    pub(super) fn check_read(&mut self, index: usize) -> Result<()> {
        let (told, files) = (&self.calls[index], Supposed { replay: self, instead: None });
        // Whether such a call read before it wrote, or after, is not known.
        if told.writes.reach == Reach::Anything || !told.writes.edits.is_empty() {
            return Ok(());
        }
        let (mut named, mut read) = (Vec::new(), Vec::new());
        match &self.testimonies[index] {
            Testimony::None => {}
            Testimony::Excerpt(excerpt) => {
                let path = files.locate(&excerpt.path);
                let is_text = |content: &Content| {
                    content.as_ref().is_none_or(|content| crate::model::count_lines(content).is_some())
                };
                let path =
                    path.map(|path| (files.content(&path), path)).filter(|(content, _)| is_text(content));
                named.extend(path.map(|(content, path)| {
                    let is_as_at_end =
                        self.snapshots.entry(self.end_tree, &path).ok() == self.history.latest(&path).ok();
                    (path, self.fits_end[index] && is_as_at_end || excerpt.fits(content.as_ref()))
                }));
                read.extend(named.iter().map(|(path, _)| path.clone()));
            }
            Testimony::Mixed => {
                let shown = evidence::shown(&told.call, &files);
                let is_search = matches!(told.call.action, Action::Search { .. });
                let paths = shown.accesses.iter().map(|access| &access.path);
                let paths: std::collections::BTreeSet<_> =
                    paths.chain(shown.unresolved.iter().flat_map(|doubt| &doubt.path)).collect();
                named.extend(paths.into_iter().map(|path| (path.clone(), fit_in(&shown, path).agrees)));
                let reads =
                    shown.accesses.iter().filter(|access| access.kind == AccessKind::Read && !is_search);
                read.extend(reads.map(|access| access.path.clone()));
            }
        }
        for (path, agrees) in named {
            if self.history.latest(&path)?.is_none() && !self.rules.covers(&path) {
                continue;
            }
            let agrees = agrees || !self.repair_by_read(index, &path)?;
            if read.contains(&path) {
                self.reads.checked += 1;
                self.reads.matched += usize::from(agrees);
            }
        }
        Ok(())
    }

    /// False when the read turns out not to contradict the file.
    fn repair_by_read(&mut self, index: usize, path: &RelPath) -> Result<bool> {
        let (at, ours) = (Slot::before_call(index), self.history.latest(path)?);
        let old = self.content(ours)?;
        // An earlier repair for this call may have mended this file too.
        let Some(poor) = self.fit(index, path, &old).filter(|fit| !fit.agrees) else { return Ok(true) };
        let explains = |replay: &Self, content: &[u8]| {
            replay
                .fit(index, path, &Some(content.into()))
                .is_some_and(|fit| fit.agrees && fit.lines > poor.lines)
        };
        let mut truth = self.find_version(index, path, explains)?;
        if self.history.latest(path)? != ours {
            return Ok(true);
        }
        if let (None, Testimony::Excerpt(excerpt)) = (&truth, &self.testimonies[index]) {
            if excerpt.may_be_cut_from(old.as_ref()) {
                return Ok(false);
            }
            // The best file to splice into is one that then has the read at its own line numbers.
            let later = self.later_versions(index, path)?.into_iter().map(|content| Some(content.into()));
            let spliced: Vec<_> = [old]
                .into_iter()
                .chain(later)
                .filter_map(|base| excerpt.spliced_into(base.as_ref()))
                .collect();
            truth = spliced.iter().find(|content| explains(self, content)).or(spliced.first()).cloned();
        }
        let truth = truth.map(|content| self.with_content(ours, &content)).transpose()?;
        let is_suspect = self.history.is_suspect(path);
        self.learn(path, at, truth.or(ours), Source::Guess)?;
        if !is_suspect {
            self.expect_rest_of_commit(index, path)?;
        }
        Ok(true)
    }

    /// Before an edit that does not fit, looks for the version of the file that it was made to.
    pub(super) fn repair_for_edit(
        &mut self,
        index: usize,
        path: &RelPath,
        fits: impl Fn(&[u8]) -> bool,
    ) -> Result<()> {
        if let Some(content) = self.find_version(index, path, |_, content| fits(content))? {
            let truth = self.with_content(self.history.latest(path)?, &content)?;
            self.learn(path, Slot::before_call(index), Some(truth), Source::Guess)?;
        }
        Ok(())
    }
}
