//! What one replay is given, and what can be worked out from that alone. None of it changes.

use std::cell::OnceCell;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::commits::{Commit, Commits, RepoCache};
use super::git_calls::{GitEvent, git_events};
use super::mentions::Mentions;
use super::slot::{Slot, Window, within};
use crate::evidence::{ReadContent, read_content};
use crate::ingest::call::TranscriptCall;
use crate::ingest::paths::PathMapper;
use crate::ingest::timeline::State;
use crate::model::{Entry, FileEdit, FileMode, RelPath, Timestamp, TreeId};
use crate::repo::{Git, Worktree};
use crate::shell::Reach;
use crate::snapshot::{Capture, Rules, SnapshotStore};
use crate::sys::parallel;

pub(super) type Content = Option<Arc<[u8]>>;

/// What replay works from, besides the calls.
#[derive(Clone, Copy)]
pub struct ReplayContext<'a> {
    /// The worktree that the command runs in, and its files.
    pub current: &'a Worktree,
    pub present: &'a Capture,
    /// The worktree that the calls ran in.
    pub worktree: &'a Worktree,
    pub snapshots: &'a SnapshotStore,
    pub cache: &'a RepoCache,
    pub programs: crate::repo::Programs,
}

/// What is known of the files before the first call.
#[derive(Clone, Debug)]
pub struct StartState {
    pub at: Timestamp,
    /// The stored state that the calls follow on from. Without one, the start is worked out.
    pub stored: Option<State>,
    /// The commit that the transcript says was checked out.
    pub commit: Option<String>,
}

/// What is known of the files at some time after the last call.
#[derive(Clone, Copy, Debug, Default)]
pub struct EndState {
    pub tree: Option<TreeId>,
    /// When the files were so. `None` for now.
    pub at: Option<Timestamp>,
    /// Nothing is known of the files that `tree` has as they were at the start.
    pub is_partial: bool,
    /// The worktree's files now, whose times tell more.
    pub on_disk: Option<TreeId>,
}

pub(super) struct Inputs<'a> {
    pub context: ReplayContext<'a>,
    pub snapshots: &'a SnapshotStore,
    pub mapper: &'a PathMapper,
    pub rules: Rules<'a>,
    pub commits: Option<Commits<'a>>,
    pub began: Timestamp,
    /// The start is stored already, so a missed change cannot be put there.
    pub is_start_fixed: bool,
    pub end: EndState,
    /// The first files known after the last call or, failing that, the current worktree's.
    pub end_tree: TreeId,
    /// The commit that was checked out then.
    pub head_at_end: Option<Commit>,
    pub calls: &'a [TranscriptCall],
    /// These have an item for each call.
    pub read_contents: Vec<ReadContent<'a>>,
    pub git_events: Vec<Vec<GitEvent>>,
    /// These are indexes of calls, in order: those that can write new content to any file, those that
    /// can but seldom do, those that left work running, and those that begin a turn or a session.
    pub scripts: Vec<usize>,
    pub incidental_writers: Vec<usize>,
    pub jobs: Vec<usize>,
    pub turns: Vec<usize>,
    pub sessions: Vec<usize>,
    mentions: OnceCell<Mentions>,
    /// For each file, the index of each call that writes it and of the edit in that call.
    edits: OnceCell<FxHashMap<RelPath, Vec<(usize, usize)>>>,
}

impl<'a> Inputs<'a> {
    pub fn new(
        context: ReplayContext<'a>,
        mapper: &'a PathMapper,
        calls: &'a [TranscriptCall],
        start: &StartState,
        end: EndState,
    ) -> Result<Self> {
        let (read_contents, git_events) =
            parallel::map(calls, 128, |call| (read_content(&call.call), git_events(&call.call, mapper)))
                .into_iter()
                .unzip();
        let mut commits = Git::open(context.worktree)?
            .map(|git| Commits::new(git.with_programs(context.programs), start.at, context.cache));
        if let Some(commits) = &mut commits
            && !mapper.is_local()
        {
            commits
                .forget_reflog_unless_it_fits(start.commit.as_deref(), calls.iter().map(|call| &call.call));
        }
        let head_at_end = commits.as_ref().and_then(|commits| {
            commits
                .get(end.at.map_or_else(|| commits.git.commit("HEAD"), |at| commits.git.checked_out_at(at))?)
        });
        let those = |is_one: &dyn Fn(&TranscriptCall) -> bool| {
            (0..calls.len()).filter(|index| is_one(&calls[*index])).collect()
        };
        let mut seen = rustc_hash::FxHashSet::default();
        Ok(Self {
            context,
            snapshots: context.snapshots,
            mapper,
            rules: Rules::new(context.current),
            commits,
            began: start.at,
            is_start_fixed: start.stored.is_some(),
            end,
            end_tree: end.tree.unwrap_or(context.present.tree),
            head_at_end,
            calls,
            read_contents,
            git_events,
            scripts: those(&|call| call.writes.reach == Reach::Anything && call.writes.creates),
            incidental_writers: those(&|call| call.writes.reach == Reach::Unlikely && call.writes.creates),
            jobs: those(&|call| call.runs_until.is_some() && call.writes.is_possible()),
            turns: those(&|call| call.begins_turn),
            sessions: (0..calls.len()).filter(|index| seen.insert(calls[*index].session)).collect(),
            mentions: OnceCell::new(),
            edits: OnceCell::new(),
        })
    }

    pub fn mentions(&self) -> &Mentions {
        self.mentions.get_or_init(|| Mentions::of(self.calls.iter().map(|call| &call.call)))
    }

    /// The scripts among `calls` whose text names the file, in order.
    pub fn scripts_naming(&self, path: &RelPath, calls: Range<usize>) -> impl Iterator<Item = usize> {
        let naming = within(self.mentions().calls_naming(path), calls).iter().copied();
        naming.filter(|call| self.scripts.binary_search(call).is_ok())
    }

    /// The writes to a file from a call on, each with the index of its call.
    pub fn edits_from(
        &self,
        index: usize,
        path: &RelPath,
    ) -> impl DoubleEndedIterator<Item = (usize, &'a FileEdit)> {
        let by_path = self.edits.get_or_init(|| {
            let mut by_path: FxHashMap<_, Vec<_>> = FxHashMap::default();
            for (index, call) in self.calls.iter().enumerate().filter(|(_, call)| !call.call.failed) {
                for (nth, edit) in call.writes.edits.iter().enumerate() {
                    if let Some(path) = self.mapper.locate(&edit.path) {
                        by_path.entry(path).or_default().push((index, nth));
                    }
                }
            }
            by_path
        });
        let edits = by_path.get(path).map_or(&[][..], Vec::as_slice);
        let (calls, first) = (self.calls, edits.partition_point(|(call, _)| *call < index));
        edits[first..].iter().map(move |&(call, nth)| (call, &calls[call].writes.edits[nth]))
    }

    /// The gap after the last call.
    pub fn last_slot(&self) -> Slot {
        Slot::before_call(self.calls.len())
    }

    /// The time by which a slot had passed.
    pub fn time_of(&self, slot: Slot) -> Timestamp {
        slot.call()
            .and_then(|index| self.calls.get(index).or(self.calls.last()))
            .map_or(self.began, |call| call.at)
    }

    /// When a call ran. Git keeps whole seconds, so a call begins with its second.
    pub fn span(&self, index: usize) -> RangeInclusive<Timestamp> {
        let call = &self.calls[index];
        let began = if call.call.started.is_known() {
            call.call.started
        } else {
            self.time_of(Slot::before_call(index).previous())
        };
        Timestamp::from_parts(began.seconds(), 0)..=call.at
    }

    /// The last gap in the window in which the agent was waiting for a person.
    pub fn last_pause(&self, window: Window) -> Option<Slot> {
        let last = |starts: &[usize]| within(starts, window.gaps()).last().copied();
        let pause = last(&self.turns).max(last(&self.sessions))?;
        (pause > 0 || self.is_start_fixed).then_some(Slot::before_call(pause))
    }

    pub fn is_logged(&self) -> bool {
        self.commits.as_ref().is_some_and(Commits::is_logged)
    }

    pub fn content(&self, entry: Option<Entry>) -> Result<Content> {
        entry
            .filter(|entry| entry.mode != FileMode::Link)
            .map(|entry| self.snapshots.blob(entry.blob))
            .transpose()
    }

    /// An entry with the mode of `old` and a new content.
    pub fn with_content(&self, old: Option<Entry>, content: &[u8]) -> Result<Entry> {
        Ok(Entry {
            mode: old.map_or(FileMode::Regular, |old| old.mode),
            blob: self.snapshots.put_blob(content)?,
        })
    }

    /// When the file was last written, if it is still as at the end. For one that is gone, the latest
    /// time at which it went.
    pub fn modified(&self, path: &RelPath) -> Result<Option<Timestamp>> {
        let Some(on_disk) = self.end.on_disk else { return Ok(None) };
        if on_disk != self.end_tree
            && self.snapshots.entry(on_disk, path)? != self.snapshots.entry(self.end_tree, path)?
        {
            return Ok(None);
        }
        let (file, times) = (path.on_disk(&self.context.worktree.root), &self.context.cache.times);
        Ok(times.get(&file).unwrap_or_else(|| {
            let nearest = file.ancestors().find_map(|above| above.symlink_metadata().ok()?.modified().ok());
            times.keep(file.clone(), nearest.map(Timestamp::from), file.as_os_str().len())
        }))
    }
}
