//! The versions that each file went through. A repair can still revise them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::inputs::Inputs;
use super::slot::{Slot, Window};
use crate::evidence::TextFile;
use crate::ingest::timeline::{Causes, State};
use crate::model::{Before, Cause, Change, Entry, RelPath, StateQuality, Timestamp, TreeId};
use crate::snapshot::FileChange;
use crate::sys::names::Folding;

#[derive(Clone)]
pub(super) struct Version<'a> {
    pub slot: Slot,
    pub entry: Option<Entry>,
    pub basis: Basis<'a>,
    pub maker: Maker,
}

/// How the content of a version came to be known.
#[derive(Clone)]
pub(super) enum Basis<'a> {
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

/// What made a version.
#[derive(Clone, Copy, Debug)]
pub(super) struct Maker {
    pub cause: Cause,
    /// For a guess, the earliest time at which the change can have been made.
    pub since: Option<Timestamp>,
    /// For a change in a gap, the earlier call whose background job made it.
    pub job: Option<usize>,
}

impl Maker {
    pub const EDIT: Self = Self { cause: Cause::Edit, since: None, job: None };

    /// Whatever was going on at `slot`.
    pub fn at(slot: Slot) -> Self {
        Self { cause: if slot.is_call() { Cause::Command } else { Cause::Outside }, ..Self::EDIT }
    }

    pub fn guess(since: Timestamp) -> Self {
        Self { cause: Cause::Guess, since: Some(since), job: None }
    }
}

/// A missed change, with the slots that it can be in and the one that it was put in.
pub(super) struct Unexplained {
    pub change: FileChange,
    pub window: Window,
    pub slot: Slot,
}

/// The files after one slot, and what changed them.
pub struct SlotState {
    pub state: State,
    pub causes: Causes,
    /// The changes that background jobs made, each with the index of its job's call.
    pub by_jobs: Vec<(usize, RelPath)>,
}

/// What one call's output has asked about the files. That output is matched again for each version of a
/// file that might explain it, and the other files stay the same meanwhile.
#[derive(Default)]
pub(super) struct Lookups {
    pub located: FxHashMap<Box<str>, Option<RelPath>>,
    pub texts: FxHashMap<RelPath, Option<Rc<TextFile>>>,
}

pub(super) struct FileVersions<'a> {
    pub inputs: &'a Inputs<'a>,
    base: TreeId,
    /// In order. A file with none is as in `base`.
    versions: BTreeMap<RelPath, Vec<Version<'a>>>,
    /// The files that have become suspect since `take_suspects`.
    suspects: BTreeSet<RelPath>,
    /// Stretches whose states are a guess.
    doubts: Vec<Range<Slot>>,
    /// Files whose content is a guess, and since when.
    pub guessed: FxHashMap<RelPath, Slot>,
    /// The calls so far that had git change files without moving `HEAD`, as `git merge --squash` does.
    pub unlogged_moves: Vec<usize>,
    /// Where the reflog has a reset or a stash, which may have put these files in place.
    pub resets: Vec<(Slot, TreeId)>,
    /// The missed changes that created or deleted a file. Two of them may be one move.
    pub appeared_or_gone: Vec<Unexplained>,
    /// Emptied whenever a version changes, and before each call.
    pub lookups: RefCell<Lookups>,
}

impl<'a> FileVersions<'a> {
    pub fn new(inputs: &'a Inputs<'a>, base: TreeId) -> Self {
        let (versions, suspects, doubts, guessed, unlogged_moves, resets, appeared_or_gone, lookups) =
            Default::default();
        Self {
            inputs,
            base,
            versions,
            suspects,
            doubts,
            guessed,
            unlogged_moves,
            resets,
            appeared_or_gone,
            lookups,
        }
    }

    pub fn base(&self) -> TreeId {
        self.base
    }

    pub fn versions(&self, path: &RelPath) -> &[Version<'a>] {
        self.versions.get(path).map_or(&[], Vec::as_slice)
    }

    pub fn versions_mut(&mut self, path: &RelPath) -> &mut Vec<Version<'a>> {
        self.lookups.take();
        self.versions.entry(path.clone()).or_default()
    }

    /// Every file that may be different in `tree` from how replay has it.
    pub fn differing_from(&self, tree: TreeId) -> Result<BTreeSet<RelPath>> {
        let changed = self.inputs.snapshots.diff(self.base, tree)?.into_iter().map(|change| change.path);
        Ok(changed.chain(self.versions.keys().cloned()).collect())
    }

    /// The files that the call at `slot` was the last to write, with an unknown result.
    pub fn take_suspects(&mut self, slot: Slot) -> BTreeSet<RelPath> {
        let is_there = |last: &Version<'_>| last.slot == slot && matches!(last.basis, Basis::Suspect);
        let mut suspects = std::mem::take(&mut self.suspects);
        suspects.retain(|path| self.versions(path).last().is_some_and(is_there));
        suspects
    }

    /// The versions since the file was last known.
    fn unconfirmed(&self, path: &RelPath) -> &[Version<'a>] {
        let is_known = |version: &Version<'_>| matches!(version.basis, Basis::Known | Basis::MovedFrom(_));
        self.versions(path).rsplit(is_known).next().unwrap_or_default()
    }

    /// The calls that have written the file with an unknown result since it was last known.
    pub fn unseen_writers(&self, path: &RelPath) -> impl Iterator<Item = usize> {
        let unseen = self.unconfirmed(path).iter().filter(|version| matches!(version.basis, Basis::Suspect));
        unseen.filter_map(|version| version.slot.call())
    }

    pub fn is_suspect(&self, path: &RelPath) -> bool {
        self.unseen_writers(path).next().is_some()
    }

    /// `content` with the edits made since the file was last known; `None` if none was, or one does not fit.
    pub fn redo(&self, path: &RelPath, content: &[u8]) -> Option<Vec<u8>> {
        let mut edits = self.unconfirmed(path).iter().filter_map(|version| match version.basis {
            Basis::Edit(change) | Basis::Misfit(change) => Some(change),
            _ => None,
        });
        let first = edits.next()?.apply(content)?;
        edits.try_fold(first, |content, change| change.apply(&content))
    }

    pub fn push(&mut self, path: &RelPath, slot: Slot, entry: Option<Entry>, basis: Basis<'a>) {
        self.push_version(path, Version { slot, entry, basis, maker: Maker::at(slot) });
    }

    pub fn push_version(&mut self, path: &RelPath, version: Version<'a>) {
        if matches!(version.basis, Basis::Suspect) {
            self.suspects.insert(path.clone());
        }
        self.versions_mut(path).push(version);
    }

    pub fn doubt(&mut self, stretch: Range<Slot>) {
        self.doubts.push(stretch);
    }

    /// The file as replay has it so far.
    pub fn latest(&self, path: &RelPath) -> Result<Option<Entry>> {
        self.versions(path)
            .last()
            .map_or_else(|| self.inputs.snapshots.entry(self.base, path), |version| Ok(version.entry))
    }

    /// The file at `path`, or the files below it, as replay has them so far.
    pub fn latest_at(&self, path: &RelPath) -> Result<Vec<(RelPath, Entry)>> {
        let at_start = self.inputs.snapshots.files_at(self.base, path)?;
        let mut files: BTreeMap<_, _> =
            at_start.into_iter().map(|(file, entry)| (file, Some(entry))).collect();
        let touched = self
            .versions
            .range(path.clone()..)
            .take_while(|(file, _)| file.as_str().starts_with(path.as_str()));
        for (file, versions) in touched.filter(|(file, _)| file.below(path).is_some()) {
            files.extend(versions.last().map(|version| (file.clone(), version.entry)));
        }
        Ok(files.into_iter().filter_map(|(file, entry)| Some((file, entry?))).collect())
    }

    /// Where a path of the transcript leads, through links and whatever its spelling.
    pub fn locate_file(&self, named: &str) -> Result<Option<RelPath>> {
        let Inputs { mapper, snapshots, .. } = self.inputs;
        let Some(given) = mapper.locate(named) else { return Ok(None) };
        let Some(path) = mapper.follow_links(snapshots, self.base, given.clone())? else { return Ok(None) };
        // The spelling of the start may have gone with its file.
        let path = if mapper.folding.is_same(path.as_str(), given.as_str()) { given } else { path };
        self.spelled(&path).map(Some)
    }

    /// As `locate_file`, but a link is not followed.
    pub fn locate_name(&self, named: &str) -> Result<Option<RelPath>> {
        self.inputs.mapper.locate(named).map(|path| self.spelled(&path)).transpose()
    }

    /// The file that a write to `named` changes, if states cover it.
    pub fn file_to_edit(&self, named: &str) -> Result<Option<RelPath>> {
        let Some(path) = self.locate_file(named)? else { return Ok(None) };
        let is_folder = self.inputs.snapshots.is_folder(self.base, &path)?;
        Ok((!is_folder && (self.latest(&path)?.is_some() || self.inputs.rules.covers(&path))).then_some(path))
    }

    /// What `before` says that a file held, when we have it as `ours`. `None` when it says nothing.
    pub fn recorded(&self, before: &Before, ours: Option<Entry>) -> Result<Option<Option<Entry>>> {
        let text = match before {
            Before::NotRecorded => return Ok(None),
            Before::Absent => return Ok(Some(None)),
            Before::Text(text) => text,
        };
        let content = self.inputs.snapshots.content_or_empty(ours)?;
        let as_recorded = |text: &str| text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        if ours.is_some() && as_recorded(&String::from_utf8_lossy(&content)) == as_recorded(text) {
            return Ok(Some(ours));
        }
        let text =
            if content.contains_str("\r\n") { as_recorded(text).replace('\n', "\r\n") } else { text.clone() };
        Ok(Some(Some(self.inputs.with_content(ours, text.as_bytes())?)))
    }

    /// `path` with each name spelled as replay has it so far, as far as it has such a name.
    fn spelled(&self, path: &RelPath) -> Result<RelPath> {
        let folding = self.inputs.mapper.folding;
        if folding == Folding::Nothing || self.latest(path)?.is_some() {
            return Ok(path.clone());
        }
        let Some(parent) = path.parent() else { return Ok(path.clone()) };
        let given = self.spelled(&parent)?.join(path.name()).unwrap_or_else(|| path.clone());
        let depth = given.as_str().split('/').count();
        let twin_above = |file: &RelPath| {
            let end =
                file.as_str().match_indices('/').nth(depth - 1).map_or(file.as_str().len(), |(end, _)| end);
            Some(&file.as_str()[..end])
                .filter(|start| folding.is_same(start, given.as_str()))
                .and_then(RelPath::new)
        };
        let mut twins: BTreeSet<_> = self.versions.keys().filter_map(twin_above).collect();
        twins.insert(self.inputs.snapshots.spelled(self.base, &given, folding)?);
        twins.remove(&given);
        for twin in twins {
            if !self.latest_at(&twin)?.is_empty() && self.latest_at(&given)?.is_empty() {
                return Ok(twin);
            }
        }
        Ok(given)
    }

    /// The state after every slot up to the last call. None is known better than `best`.
    pub fn states(&self, best: StateQuality) -> Result<Vec<SlotState>> {
        let (snapshots, end) = (self.inputs.snapshots, self.inputs.last_slot());
        let mut changes = vec![Vec::new(); end.index()];
        let mut misfits = Vec::new();
        for (path, versions) in &self.versions {
            let mut previous = snapshots.entry(self.base, path)?;
            for (index, version) in versions.iter().enumerate().filter(|(_, version)| version.slot < end) {
                if std::mem::replace(&mut previous, version.entry) != version.entry {
                    changes[version.slot.index()].push((path, version));
                }
                if matches!(version.basis, Basis::Misfit(_)) {
                    let known_again =
                        versions[index..].iter().find(|later| matches!(later.basis, Basis::Known));
                    misfits.push(version.slot..known_again.map_or(end, |later| later.slot));
                }
            }
        }
        let (is_doubted, is_unknown) = (covered(&self.doubts, end), covered(&misfits, end));
        let (mut slot, mut tree, mut states) = (Slot::START, self.base, Vec::with_capacity(end.index()));
        for changes in changes {
            let (mut causes, mut by_jobs) = (Causes::all(Maker::at(slot).cause), Vec::new());
            for (path, Version { maker, .. }) in &changes {
                // Once a part of a change is a guess, so is the whole.
                if causes.of(path).0 != Cause::Guess {
                    causes.set(path, maker.cause, maker.since);
                }
                by_jobs.extend(maker.job.map(|job| (job, (*path).clone())));
            }
            if !changes.is_empty() {
                let entries: Vec<_> =
                    changes.iter().map(|(path, version)| ((*path).clone(), version.entry)).collect();
                tree = snapshots.edit_tree(tree, &entries)?;
            }
            let quality = if is_unknown[slot.index()] {
                StateQuality::Unknown
            } else if is_doubted[slot.index()] {
                StateQuality::Inferred
            } else {
                best
            };
            states.push(SlotState { state: State { tree: Some(tree), quality }, causes, by_jobs });
            slot = slot.next();
        }
        Ok(states)
    }
}

/// For each slot before `end`, whether one of `stretches` holds it.
fn covered(stretches: &[Range<Slot>], end: Slot) -> Vec<bool> {
    let mut ends = vec![0; end.index()];
    for stretch in stretches.iter().filter(|stretch| stretch.start < end) {
        ends[stretch.start.index()] = ends[stretch.start.index()].max(stretch.end.index());
    }
    let mut furthest = 0;
    let is_covered = |(index, end): (usize, usize)| {
        furthest = end.max(furthest);
        index < furthest
    };
    ends.into_iter().enumerate().map(is_covered).collect()
}
