//! Rebuilds file states from a transcript alone. Nothing in it is ever run.
//!
//! Edits and git's moves are replayed forward from the commit that was checked out. Wherever a
//! read, a commit, the transcript or the files at the end show that replay has a file wrong, a change
//! was missed: `repair` finds the likeliest place for it.

mod commits;
mod edits;
mod end;
mod git_calls;
mod head;
mod history;
mod mentions;
mod reads;
mod repair;
mod start;
mod versions;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;

pub(super) use self::commits::Recalled;
use self::commits::{Commit, Commits};
use self::git_calls::{GitEvent, git_events};
use self::head::Head;
use self::history::{History, Slot};
use self::mentions::Mentions;
use super::places::Places;
use super::telling::Told;
use crate::agents::Transcript;
use crate::evidence::{Testimony, testimony};
use crate::model::{Entry, RelPath, StateQuality, Timestamp, TreeId};
use crate::repo::{Git, Worktree};
use crate::snapshot::{Capture, Rules, SnapshotStore};
use crate::store::{LastStep, States};
use crate::sys::parallel;

/// How replay fared against what the agent read.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct ReadsChecked {
    /// Each file that a call read counts once.
    pub checked: usize,
    /// Those that matched the rebuilt file before any repair was made from them.
    pub matched: usize,
}

/// What replay works from, besides the transcript.
#[derive(Clone, Copy)]
pub(super) struct Scene<'a> {
    pub worktree: &'a Worktree,
    pub snapshots: &'a SnapshotStore,
    pub present: Option<&'a Capture>,
    pub recalled: &'a Recalled,
}

/// What is known of the files before the first call.
#[derive(Clone, Copy)]
pub(super) enum Opening<'a> {
    Unknown(&'a Transcript),
    After(LastStep),
}

/// What is known of the files at some time after the last call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ending {
    Unknown,
    At(TreeId),
    /// The files on disk, whose times tell more.
    Present,
}

#[derive(Clone, Copy)]
pub(super) struct State {
    pub tree: Option<TreeId>,
    pub quality: StateQuality,
}

#[derive(Clone)]
pub(super) struct RebuiltCall {
    /// The files after a change from outside that came before the call.
    pub outside: Option<State>,
    pub after: State,
    pub states: Option<States>,
}

pub(super) struct Rebuilt {
    pub start: State,
    pub calls: Vec<RebuiltCall>,
    pub reads: ReadsChecked,
}

struct Replay<'a> {
    scene: Scene<'a>,
    snapshots: &'a SnapshotStore,
    places: &'a Places<'a>,
    rules: Rules<'a>,
    commits: Option<Commits<'a>>,
    head_today: Option<Commit>,
    calls: &'a [Told],
    mentions: Mentions,
    /// These have an item for each call.
    testimonies: Vec<Testimony>,
    fits_end: Vec<bool>,
    git_events: Vec<Vec<GitEvent>>,
    began: Timestamp,
    /// The start is stored already, so a missed change cannot be put there.
    is_start_fixed: bool,
    /// The first state known after the last call.
    end_tree: TreeId,

    history: History<'a>,
    head: Option<Head>,
    /// How many lines of the reflog have been applied.
    checkouts_done: usize,
    /// How many files its copies have made.
    copied: usize,
    /// The session made a commit that the repository lacks, so today's files may lack its work too.
    has_lost_commit: bool,
    stashes: Vec<Vec<(RelPath, Option<Entry>)>>,
    /// Files whose content is a guess, and since when.
    guessed: FxHashMap<RelPath, Slot>,
    /// For a later commit, its files that were found changed before it.
    signs_of_commit: FxHashMap<gix::ObjectId, FxHashSet<RelPath>>,
    reads: ReadsChecked,
}

/// The files of the commit that is `named`, else of the one that was checked out at `time`.
pub fn commit_at(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    named: Option<&str>,
    time: Timestamp,
    present: TreeId,
) -> Option<TreeId> {
    let recalled = Recalled::default();
    let commits = Commits::new(Git::open(worktree).ok()??, time, &recalled);
    snapshots.import_commit(worktree, &commits.repository, commits.at_start(named, || None)?.id, present).ok()
}

pub(super) fn start_time(transcript: &Transcript, calls: &[Told]) -> Timestamp {
    let times = [transcript.started].into_iter().chain(calls.first().map(|first| first.at));
    times.filter(|time| time.is_known()).min().unwrap_or_default()
}

pub(super) fn rebuild(
    scene: Scene<'_>,
    places: &Places<'_>,
    calls: &[Told],
    opening: Opening<'_>,
    ending: Ending,
) -> Result<Rebuilt> {
    let Some(present) = scene.present.map(|present| present.tree) else {
        let unknown = State { tree: None, quality: StateQuality::Unknown };
        return Ok(Rebuilt {
            start: unknown,
            calls: vec![RebuiltCall { outside: None, after: unknown, states: None }; calls.len()],
            reads: ReadsChecked::default(),
        });
    };
    let began = match opening {
        Opening::Unknown(transcript) => start_time(transcript, calls),
        Opening::After(last) => last.at,
    };
    // A repository that cannot be opened leaves the files themselves to go by.
    let commits = Git::open(scene.worktree)
        .ok()
        .flatten()
        .map(|repository| Commits::new(repository, began, scene.recalled));
    let (testimonies, git_events) =
        parallel::map(calls, 128, |told| (testimony(&told.call), git_events(&told.call, places)))
            .into_iter()
            .unzip();
    let mut replay = Replay {
        scene,
        snapshots: scene.snapshots,
        places,
        rules: Rules::new(scene.worktree),
        head_today: commits.as_ref().and_then(|commits| commits.get(commits.repository.commit("HEAD")?)),
        checkouts_done: commits.as_ref().map_or(0, |commits| commits.checkouts_before().len()),
        commits,
        calls,
        mentions: Mentions::of(calls.iter().map(|told| told.command.as_str())),
        testimonies,
        fits_end: Vec::new(),
        copied: 0,
        git_events,
        began,
        is_start_fixed: matches!(opening, Opening::After(_)),
        end_tree: if let Ending::At(tree) = ending { tree } else { present },
        history: History::new(scene.snapshots, present),
        head: None,
        has_lost_commit: false,
        stashes: Vec::new(),
        guessed: FxHashMap::default(),
        signs_of_commit: FxHashMap::default(),
        reads: ReadsChecked::default(),
    };
    replay.fits_end = replay.fit_to_end();
    let best = replay.open(opening, ending)?;
    for index in 0..calls.len() {
        replay.follow_others(index)?;
        replay.check_read(index)?;
        replay.apply_call(index)?;
        replay.follow_git(index)?;
        replay.foresee_writes(index)?;
    }
    replay.reconcile(ending)?;
    replay.finish(best)
}

impl Replay<'_> {
    /// Sets the files before the first call, and gives the most that can be known of any state.
    fn open(&mut self, opening: Opening<'_>, ending: Ending) -> Result<StateQuality> {
        let named =
            if let Opening::Unknown(transcript) = opening { transcript.commit.as_deref() } else { None };
        self.head = self.first_head(named);
        let (start, best) = match (opening, self.head) {
            (Opening::After(LastStep { tree: Some(tree), state, .. }), _) => {
                (tree, state.clamp(StateQuality::Inferred, StateQuality::Replayed))
            }
            (Opening::Unknown(_), Some(head)) => (head.tree, StateQuality::Replayed),
            _ => (self.unwind()?, StateQuality::Inferred),
        };
        self.history = History::new(self.snapshots, start);
        if !self.is_start_fixed && self.head.is_some() && ending == Ending::Present {
            self.take_old_files(self.end_tree)?;
        }
        Ok(best)
    }

    fn end(&self) -> Slot {
        Slot::before_call(self.calls.len())
    }

    /// The time by which a slot had passed.
    fn time_of(&self, slot: Slot) -> Timestamp {
        slot.call()
            .and_then(|index| self.calls.get(index).or(self.calls.last()))
            .map_or(self.began, |told| told.at)
    }

    fn finish(&self, best: StateQuality) -> Result<Rebuilt> {
        let mut states = self
            .history
            .states(self.end())?
            .into_iter()
            .map(|(tree, quality)| State { tree: Some(tree), quality: quality.min(best) });
        let start = states.next().expect("there is a state for the start");
        let (mut previous, mut calls) = (start, Vec::new());
        while let (Some(before), Some(after)) = (states.next(), states.next()) {
            let outside = Some(before).filter(|before| before.tree != previous.tree);
            let states = before.tree.zip(after.tree).map(|(before, after)| States { before, after });
            calls.push(RebuiltCall { outside, after, states });
            previous = after;
        }
        Ok(Rebuilt { start, calls, reads: self.reads })
    }
}
