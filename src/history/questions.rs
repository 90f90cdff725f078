//! The questions that other modules ask of the history.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::changes::{Change, Changes};
use super::commits::Commits;
use super::origin::{Attribution, CommitInfo, Origin, OriginKind, Provenance};
use super::removal;
use super::sources::{Author, Sources, Version};
use super::task::earlier_task;
use super::text::Comparison;
use super::trace::{self, Finding};
use super::writer::Writer;
use crate::model::{LineSet, RelPath, Step, StepId, TreeId};
use crate::repo::{Git, Worktree};
use crate::snapshot::SnapshotStore;
use crate::store::{Moment, Store};

/// Caches what it reads, so make a new one once the record has changed.
pub struct History<'a> {
    store: &'a Store,
    sources: Sources<'a>,
    now: Moment,
}

impl<'a> History<'a> {
    pub fn new(worktree: &Worktree, store: &'a Store, snapshots: &'a SnapshotStore) -> Result<Self> {
        let commits = Git::open(worktree)?.map(Commits::new);
        let sources = Sources { store, changes: Changes::new(store, snapshots), commits };
        Ok(Self { store, sources, now: Moment::latest(worktree.id.clone()) })
    }

    /// Who wrote `lines`, numbered as `path` is in `tree`. That is the state after `step` or, with no
    /// step, today's. Each line that the file has is in exactly one attribution.
    pub fn lines(
        &self,
        path: &RelPath,
        tree: TreeId,
        lines: &LineSet,
        step: Option<StepId>,
    ) -> Result<Vec<Attribution>> {
        let changes = &self.sources.changes;
        let Some(blob) = changes.blob_at(tree, path)? else { return Ok(Vec::new()) };
        let moment = match step {
            Some(step) => {
                self.store.moment_of(step)?.context("the step is no longer in the store")?.just_after()
            }
            None => {
                changes.today.set(Some(tree));
                self.now.clone()
            }
        };
        let traced = trace::with_neighbours_of_blanks(&changes.text(Some(blob))?, lines);
        let mut findings = trace::trace(&self.sources, self.sources.locate(path, blob, &moment)?, &traced)?;
        findings.retain(|line, _| lines.contains(*line));
        self.attributions(findings)
    }

    /// Who made part of a step's change to `path`, most lines first. `removed` is numbered as the file
    /// was before the step, and `added` as it was after. An attribution's lines are of `added` when
    /// those hold anything new, and else of `removed`.
    ///
    /// Unlike `lines`, this names the maker of a deletion, a move or a change of spacing.
    pub fn change(
        &self,
        step: StepId,
        path: &RelPath,
        removed: &LineSet,
        added: &LineSet,
    ) -> Result<Vec<Attribution>> {
        let changes = &self.sources.changes;
        let change = changes.at(step, path)?.with_context(|| format!("the step did not change {path}"))?;
        let writer = changes.writer(&change)?;
        let whole = |author: Author| {
            let arrived_by = if author.step() == Some(step) { None } else { Some(step) };
            let lines = if added.is_empty() { removed } else { added };
            Ok(vec![self.attribution(lines.clone(), &author, arrived_by)?])
        };
        if writer == Writer::Edit {
            return whole(Author::Step(step));
        }
        let [old, new] = changes.texts(&change)?;
        let mut fresh = writer.rearranged(&Comparison::new(&old, &new)).added;
        self.sources.take_moved(&change, &mut fresh)?;
        let fresh = fresh.lines().filter(|line| added.contains(line.number) && !line.is_blank());
        let fresh: LineSet = fresh.map(|line| line.number).collect();
        match Version::after(changes, &change)? {
            Some(version) if !fresh.is_empty() => {
                let mut found = self.attributions(trace::trace(&self.sources, version, &fresh)?)?;
                found.sort_by_key(|found| std::cmp::Reverse(found.lines.count()));
                Ok(found)
            }
            _ => whole(removal::author(&self.sources, &change, removed, added)?),
        }
    }

    pub fn commit(&self, id: gix::ObjectId) -> Result<CommitInfo> {
        self.sources.commits.as_ref().context("there is no git repository")?.describe(id)
    }

    /// Who removed `lines` of `old`, an earlier content of the file that is `new` today.
    pub fn removal(&self, path: &RelPath, old: &[u8], new: &[u8], lines: &LineSet) -> Result<Attribution> {
        let author = removal::since(&self.sources, path, [old, new], lines, &self.now)?;
        self.attribution(lines.clone(), &author, None)
    }

    /// What made the step's change to `path`. `None` if it made none.
    pub fn writer(&self, step: StepId, path: &RelPath) -> Result<Option<Writer>> {
        let changes = &self.sources.changes;
        changes.at(step, path)?.map(|change| changes.writer(&change)).transpose()
    }

    /// The lines of `path`, numbered as before `step`, that the step itself rewrote or deleted, of those in
    /// `among`. Lines that it reformatted or moved, and changes that it only carried in, are left out.
    pub fn rewritten_by(
        &self,
        step: StepId,
        path: &RelPath,
        among: &LineSet,
    ) -> Result<Option<(LineSet, Writer)>> {
        let changes = &self.sources.changes;
        let Some(change) = changes.at(step, path)? else { return Ok(None) };
        let writer = changes.writer(&change)?;
        if matches!(writer, Writer::Carrier | Writer::Outside | Writer::Guess) {
            return Ok(None);
        }
        let [old, new] = changes.texts(&change)?;
        let comparison = Comparison::new(&old, &new);
        let mut removed = writer.rearranged(&comparison).removed;
        if removed.narrow(among) {
            self.sources.drop_moved_away(&change, &mut removed)?;
        }
        let mut lines = removed.lines().map(|line| line.number).collect::<LineSet>().within(among);
        for hunk in &comparison.hunks {
            let [removed, added] = [&hunk.removed, &hunk.added]
                .map(|lines| lines.iter().map(|line| line.number).collect::<LineSet>());
            if !removed.within(&lines).is_empty() && !self.is_own(&change, &removed, &added)? {
                lines = lines.without(&removed);
            }
        }
        Ok(Some((lines, writer)))
    }

    fn is_own(&self, change: &Change, removed: &LineSet, added: &LineSet) -> Result<bool> {
        let found = self.change(change.row.moment.step, &change.row.path, removed, added)?;
        Ok(found.iter().any(|found| found.arrived_by.is_none()))
    }

    /// Adds the last prompt that stated a task, where the author's own prompt does not.
    pub fn provenance(&self, origin: Origin, arrived_by: Option<Step>) -> Result<Provenance> {
        let mut provenance = Provenance { origin, arrived_by, earlier_prompt: None };
        if let Some(Step { session, at, prompt: Some(prompt), .. }) = provenance.author() {
            provenance.earlier_prompt = earlier_task(self.store, session, *at, prompt)?;
        }
        Ok(provenance)
    }

    /// In the order of their first lines.
    fn attributions(&self, findings: BTreeMap<u32, Finding>) -> Result<Vec<Attribution>> {
        let mut groups: BTreeMap<_, LineSet> = BTreeMap::new();
        for (line, Finding { author, arrived_by, .. }) in findings {
            groups.entry((author, arrived_by)).or_default().add(line, line);
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by_key(|(_, lines)| lines.ranges().first().copied());
        let describe = |((author, arrived_by), lines)| self.attribution(lines, &author, arrived_by);
        groups.into_iter().map(describe).collect()
    }

    fn attribution(
        &self,
        lines: LineSet,
        author: &Author,
        arrived_by: Option<StepId>,
    ) -> Result<Attribution> {
        let origin = |kind| Origin { kind, step: None, commit: None, candidates: Vec::new(), exact: true };
        let commits = || self.sources.commits.as_ref().context("a commit was found without a repository");
        let origin = match author {
            Author::Step(step) => Origin { step: self.step(Some(*step))?, ..origin(OriginKind::Step) },
            Author::Outside(step) => Origin { step: self.step(*step)?, ..origin(OriginKind::Outside) },
            Author::Commit(id) => {
                let (commit, exact) = (Some(commits()?.describe(*id)?), !commits()?.is_boundary(*id)?);
                Origin { commit, exact, ..origin(OriginKind::Commit) }
            }
            Author::Unknown(step, path, commit) => Origin {
                candidates: self.store.candidates(*step, path)?,
                commit: commit.map(|id| commits()?.describe(id)).transpose()?,
                exact: false,
                ..origin(OriginKind::Unknown)
            },
        };
        Ok(Attribution { lines, origin, arrived_by: self.step(arrived_by)? })
    }

    fn step(&self, id: Option<StepId>) -> Result<Option<Step>> {
        id.map_or(Ok(None), |id| self.store.step_by_id(id))
    }
}
