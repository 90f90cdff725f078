//! Takes the inbox and transcripts into the store.
//!
//! Ingest is idempotent, and each batch or transcript goes in whole or not at all. A call seen by
//! both a hook and a transcript is one step: the hook gives its files, the transcript what the model
//! saw.

mod accesses;
mod live;
mod merge;
mod places;
mod replay;
mod telling;
#[cfg(test)]
mod tests;
mod timeline;
mod transcript;

use anyhow::Result;

pub use replay::commit_at;
pub(crate) use timeline::Timeline;
pub use transcript::{EarlyReading, Imported};

use self::replay::{Recalled, Scene};
use crate::hook::inbox::{self, Captured};
use crate::model::{SessionId, StepKind, Timestamp, TreeId};
use crate::repo::{Lock, Worktree, redact};
use crate::snapshot::{Capture, NoStates, PRESENT_BRANCH, SnapshotStore};
use crate::store::Store;

/// The right to add to the store, which is then up to date. One process has it at a time.
pub struct Ingest<'a> {
    pub worktree: &'a Worktree,
    pub store: &'a Store,
    pub snapshots: &'a SnapshotStore,
    /// The project's files when the inbox was taken.
    pub present: Result<Capture, NoStates>,
    /// Just before they were captured.
    began: Timestamp,
    /// What could not be taken in, and is tried again next time.
    problems: Vec<String>,
    recalled: Recalled,
    _lock: Lock,
}

impl<'a> Ingest<'a> {
    /// Captures the project, then takes in the inbox and the new bytes of the known transcripts.
    pub fn catch_up(worktree: &'a Worktree, store: &'a Store, snapshots: &'a SnapshotStore) -> Result<Self> {
        let lock = Lock::wait(&worktree.repository.store_dir().join("ingest.lock"))?;
        // Under one lock, so that the records taken are older than this state and all others newer.
        let recorder = crate::snapshot::WorkingCopy::new(snapshots, worktree).lock()?;
        let (began, before) = (Timestamp::now(), recorder.last_reported()?);
        let present = match recorder.capture() {
            Ok(capture) => Ok(capture),
            Err(error) => Err(error.downcast::<NoStates>()?),
        };
        let batches = inbox::take(worktree)?;
        let latest = present.as_ref().ok().filter(|_| !batches.is_empty());
        let latest = latest.map(|present| Captured::new(&recorder, before, present.tree)).transpose()?;
        if let Some(first) = latest.as_ref().filter(|latest| latest.before.is_none()) {
            // The hooks left their first capture to us, and go on from it.
            recorder.set_reported(first.tree)?;
        }
        drop(recorder);

        let mut ingest = Self {
            worktree,
            store,
            snapshots,
            present,
            began,
            problems: Vec::new(),
            recalled: Recalled::default(),
            _lock: lock,
        };
        if let Ok(present) = &ingest.present {
            snapshots
                .extend_branch(PRESENT_BRANCH, &[(present.tree, began, "The project's files".into())])?;
        }
        for batch in &batches {
            live::take_in(&ingest, batch, latest.as_ref())?;
        }
        ingest.problems = transcript::follow_all(&ingest)?;
        Ok(ingest)
    }

    /// Ends a session with the project's present files, as a step of `kind`. An outside step is
    /// added only if they differ from the last step's. Gives the number of the last step.
    pub fn add_present(
        &self,
        session: &SessionId,
        agent: &str,
        kind: StepKind,
        summary: &str,
    ) -> Result<u32> {
        let tree = self.present.as_ref().map_err(|no_states| *no_states)?.tree;
        // Only these steps hold changes whose maker is not known.
        if matches!(kind, StepKind::Outside | StepKind::Snapshot) {
            transcript::await_late_calls(self, session, tree)?;
        }
        self.store.transaction(|| {
            let mut timeline = Timeline::open(self, session, agent)?;
            if kind == StepKind::Outside {
                timeline.reach(tree, self.began)?;
            } else {
                timeline.push_captured(kind, self.began, redact(summary).into_owned(), Some(tree))?;
            }
            let number = timeline.last().map_or(0, |last| last.number);
            timeline.finish()?;
            Ok(number)
        })
    }

    /// Lets go of the lock. Gives the project's files, and what could not be taken in.
    pub fn finish(self) -> (Result<Capture, NoStates>, Vec<String>) {
        (self.present, self.problems)
    }

    fn scene(&self) -> Scene<'_> {
        let Self { worktree, snapshots, recalled, .. } = self;
        Scene { worktree, snapshots, present: self.present.as_ref().ok(), recalled }
    }

    fn present_tree(&self) -> Option<TreeId> {
        self.present.as_ref().ok().map(|present| present.tree)
    }
}
