//! The versions that each file went through, which a repair can still revise.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;

use crate::model::{Change, Entry, RelPath, StateQuality, TreeId};
use crate::snapshot::SnapshotStore;
use crate::sys::names::Folding;

/// A place in the session where a change can go: the start, a call, or the time before a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot(usize);

impl Slot {
    pub const START: Self = Self(0);

    pub fn before_call(index: usize) -> Self {
        Self(2 * index + 1)
    }

    pub fn of_call(index: usize) -> Self {
        Self(2 * index + 2)
    }

    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }

    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// The call that the slot is, or comes just before; `None` for the start.
    pub fn call(self) -> Option<usize> {
        Some(self.0.checked_sub(1)? / 2)
    }

    /// The calls whose slots lie from `first` to `last`.
    pub fn calls(first: Self, last: Self) -> Range<usize> {
        first.0.saturating_sub(1) / 2..last.0 / 2
    }
}

#[derive(Clone)]
pub(super) struct Version<'a> {
    pub slot: Slot,
    pub entry: Option<Entry>,
    pub origin: Origin<'a>,
}

#[derive(Clone)]
pub(super) enum Origin<'a> {
    /// An edit of the version before.
    Edit(&'a Change),
    /// An edit that the agent made, but that does not fit the version before, which is thus wrong.
    Misfit(&'a Change),
    /// A command named the file as written, with a result that the transcript does not show.
    Suspect,
    /// A change put here to explain a later read, and perhaps only a part of it.
    Guess,
    MovedFrom(RelPath),
    /// Known without regard to the version before.
    Known,
}

pub(super) struct History<'a> {
    snapshots: &'a SnapshotStore,
    base: TreeId,
    /// In order. A file with none is as in `base`.
    versions: BTreeMap<RelPath, Vec<Version<'a>>>,
    /// The files that have become suspect since `take_suspects`.
    suspects: BTreeSet<RelPath>,
    /// Stretches whose states are a guess.
    doubts: Vec<Range<Slot>>,
}

impl<'a> History<'a> {
    pub fn new(snapshots: &'a SnapshotStore, base: TreeId) -> Self {
        Self { snapshots, base, versions: BTreeMap::new(), suspects: BTreeSet::new(), doubts: Vec::new() }
    }

    pub fn base(&self) -> TreeId {
        self.base
    }

    pub fn versions(&self, path: &RelPath) -> &[Version<'a>] {
        self.versions.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn versions_mut(&mut self, path: &RelPath) -> &mut Vec<Version<'a>> {
        self.versions.entry(path.clone()).or_default()
    }

    /// Every file that may be otherwise in `tree` than replay has it.
    pub fn differing_from(&self, tree: TreeId) -> Result<BTreeSet<RelPath>> {
        let changed = self.snapshots.diff(self.base, tree)?.into_iter().map(|change| change.path);
        Ok(changed.chain(self.versions.keys().cloned()).collect())
    }

    /// The files that the call at `slot` was the last to write, unseen.
    pub fn take_suspects(&mut self, slot: Slot) -> BTreeSet<RelPath> {
        let is_there = |last: &Version<'_>| last.slot == slot && matches!(last.origin, Origin::Suspect);
        let mut suspects = std::mem::take(&mut self.suspects);
        suspects.retain(|path| self.versions(path).last().is_some_and(is_there));
        suspects
    }

    /// The versions since the file was last known.
    fn unconfirmed(&self, path: &RelPath) -> &[Version<'a>] {
        let is_known = |version: &Version<'_>| matches!(version.origin, Origin::Known | Origin::MovedFrom(_));
        self.versions(path).rsplit(is_known).next().unwrap_or_default()
    }

    /// The calls that have written the file unseen since it was last known.
    pub fn unseen_writers(&self, path: &RelPath) -> impl Iterator<Item = usize> {
        let unseen =
            self.unconfirmed(path).iter().filter(|version| matches!(version.origin, Origin::Suspect));
        unseen.filter_map(|version| version.slot.call())
    }

    pub fn is_suspect(&self, path: &RelPath) -> bool {
        self.unseen_writers(path).next().is_some()
    }

    /// `content` with the edits made since the file was last known; `None` if none was, or one does not fit.
    pub fn redo(&self, path: &RelPath, content: &[u8]) -> Option<Vec<u8>> {
        let mut edits = self.unconfirmed(path).iter().filter_map(|version| match version.origin {
            Origin::Edit(change) | Origin::Misfit(change) => Some(change),
            _ => None,
        });
        let first = edits.next()?.apply(content)?;
        edits.try_fold(first, |content, change| change.apply(&content))
    }

    pub fn push(&mut self, path: &RelPath, slot: Slot, entry: Option<Entry>, origin: Origin<'a>) {
        self.suspects.extend(matches!(origin, Origin::Suspect).then(|| path.clone()));
        self.versions_mut(path).push(Version { slot, entry, origin });
    }

    pub fn doubt(&mut self, stretch: Range<Slot>) {
        self.doubts.push(stretch);
    }

    /// The file as replay has it so far.
    pub fn latest(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.versions(path)
            .last()
            .map_or_else(|| self.snapshots.entry(self.base, path), |version| Ok(version.entry))
    }

    /// The file at `path`, or the files below it, as replay has them so far.
    pub fn latest_at(&self, path: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        let mut files: BTreeMap<_, _> = self
            .snapshots
            .files_at(self.base, path)?
            .into_iter()
            .map(|(file, entry)| (file, Some(entry)))
            .collect();
        let touched = self
            .versions
            .range(path.clone()..)
            .take_while(|(file, _)| file.as_str().starts_with(path.as_str()));
        for (file, versions) in touched.filter(|(file, _)| file.below(path).is_some()) {
            files.extend(versions.last().map(|version| (file.clone(), version.entry)));
        }
        Ok(files.into_iter().filter_map(|(file, entry)| Some((file, entry?))).collect())
    }

    /// `path` with each name as replay has it so far, as far as it has such a name.
    pub fn spelled(&self, path: &RelPath, folding: Folding) -> Result<RelPath> {
        let Some(parent) = path.parent().filter(|_| folding != Folding::Nothing) else {
            return Ok(path.clone());
        };
        if self.latest(path)?.is_some() {
            return Ok(path.clone());
        }
        let given = self.spelled(&parent, folding)?.join(path.name()).unwrap_or_else(|| path.clone());
        let depth = given.as_str().split('/').count();
        let twin_above = |file: &RelPath| {
            let end =
                file.as_str().match_indices('/').nth(depth - 1).map_or(file.as_str().len(), |(end, _)| end);
            Some(&file.as_str()[..end])
                .filter(|start| folding.is_same(start, given.as_str()))
                .and_then(RelPath::new)
        };
        let mut twins: BTreeSet<_> = self.versions.keys().filter_map(twin_above).collect();
        twins.insert(self.snapshots.spelled(self.base, &given, folding)?);
        twins.remove(&given);
        for twin in twins {
            if !self.latest_at(&twin)?.is_empty() && self.latest_at(&given)?.is_empty() {
                return Ok(twin);
            }
        }
        Ok(given)
    }

    /// The state at every slot before `end`, and how well it is known.
    pub fn states(&self, end: Slot) -> Result<Vec<(TreeId, StateQuality)>> {
        let mut changes = vec![Vec::new(); end.0];
        let mut quality = vec![StateQuality::Replayed; end.0];
        let mut lower = |stretch: Range<Slot>, to: StateQuality| {
            for known in quality.iter_mut().take(stretch.end.0).skip(stretch.start.0) {
                *known = to.min(*known);
            }
        };
        for stretch in &self.doubts {
            lower(stretch.clone(), StateQuality::Inferred);
        }
        for (path, versions) in &self.versions {
            for (index, version) in versions.iter().enumerate().filter(|(_, version)| version.slot < end) {
                changes[version.slot.0].push((path.clone(), version.entry));
                if matches!(version.origin, Origin::Misfit(_)) {
                    let known_again =
                        versions[index..].iter().find(|later| matches!(later.origin, Origin::Known));
                    lower(version.slot..known_again.map_or(end, |later| later.slot), StateQuality::Unknown);
                }
            }
        }
        let (mut tree, mut states) = (self.base, Vec::with_capacity(end.0));
        for (changes, quality) in changes.iter().zip(quality) {
            if !changes.is_empty() {
                tree = self.snapshots.edit_tree(tree, changes)?;
            }
            states.push((tree, quality));
        }
        Ok(states)
    }
}
