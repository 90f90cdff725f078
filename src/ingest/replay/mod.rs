//! Rebuilds file states from transcripts alone. Nothing in a transcript is ever run.
//!
//! The calls of all sessions in one worktree are replayed together, in time order, starting from the
//! commit that was checked out. Edits and git's moves are applied as they come. When a read, a commit,
//! the transcript or the files at the end show that replay has a file wrong, a change was missed:
//! `stretch` finds when it can have been made, `placement` chooses the moment, and `repair` applies it.

mod commits;
mod edits;
mod end;
mod files;
mod fit;
mod git_calls;
mod head;
mod inputs;
mod mentions;
mod moves;
mod placement;
mod reads;
mod repair;
mod slot;
mod start;
mod stretch;
mod versions;

use anyhow::Result;

pub use self::commits::RepoCache;
use self::edits::CallWrites;
pub(super) use self::files::SlotState;
pub(super) use self::git_calls::announced_commits;
use self::head::HeadTracker;
use self::inputs::Inputs;
pub(super) use self::inputs::{EndState, ReplayContext, StartState};
use self::reads::ReadChecker;
pub use self::reads::ReadsChecked;
use super::call::TranscriptCall;
use super::paths::PathMapper;
use super::timeline::State;
use crate::model::{Timestamp, TreeId};
use crate::repo::{Git, Worktree};
use crate::snapshot::SnapshotStore;

pub(super) struct RebuiltCall {
    /// The files just before the call, with what changed them since the call before.
    pub before: SlotState,
    pub after: SlotState,
    pub reads: ReadsChecked,
}

pub(super) struct Rebuilt {
    pub start: State,
    pub calls: Vec<RebuiltCall>,
}

pub(super) fn rebuild(
    context: ReplayContext<'_>,
    mapper: &PathMapper,
    calls: &[TranscriptCall],
    start: &StartState,
    end: EndState,
) -> Result<Rebuilt> {
    let inputs = Inputs::new(context, mapper, calls, start, end)?;
    let mut git = HeadTracker::new(&inputs, start.commit.as_deref());
    let (mut files, best) = start::first_files(&inputs, start, git.head)?;
    let (mut checker, mut reads, mut copied) = (ReadChecker::new(&inputs), Vec::new(), 0);
    for index in 0..calls.len() {
        git.follow_others(&mut files, index)?;
        reads.push(checker.check(&mut files, &mut git, index)?);
        CallWrites { files: &mut files, git: &mut git, copied: &mut copied }.apply(index)?;
        git.follow_git(&mut files, index)?;
        versions::foresee_writes(&mut files, &git, index)?;
    }
    end::reconcile(&mut files, &git)?;
    moves::join_moves(&mut files)?;

    let mut states = files.states(best)?.into_iter();
    let start = states.next().expect("there is a state for the start").state;
    let rebuilt = |reads| Some(RebuiltCall { before: states.next()?, after: states.next()?, reads });
    Ok(Rebuilt { start, calls: reads.into_iter().map_while(rebuilt).collect() })
}

/// The files of the commit that is `named`, else of the one that was checked out at `time`. `None` when
/// there is no such commit, or it cannot be read. Callers use it only as a last resort.
pub fn commit_at(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    named: Option<&str>,
    time: Timestamp,
    present: TreeId,
) -> Option<TreeId> {
    let git = Git::open(worktree).ok()??;
    let commit = named.and_then(|named| git.commit(named)).or_else(|| git.checked_out_at(time))?;
    snapshots.import_commit(worktree, &git, commit, present).ok()
}
