//! Imports the hooks' inbox and the agents' transcripts into the store.
//!
//! Every step goes on the timeline of one worktree, which all sessions in that worktree share. Importing
//! anything twice adds nothing, and each batch or group of transcripts goes in whole or not at all.

mod accesses;
mod background;
mod call;
mod context;
mod label;
mod live;
mod paths;
mod replay;
#[cfg(test)]
mod tests;
mod timeline;
mod transcript;

use anyhow::{Context, Result};

pub use self::replay::commit_at;
pub(crate) use self::timeline::{Causes, Destination, TimelineWriter, guest_timeline};
pub use self::transcript::{EarlyReading, ImportOptions, Imported, Recognised};

use self::context::IngestContext;
use self::replay::RepoCache;
use crate::agents::Transcript;
use crate::hook::inbox::{self, Captured};
use crate::model::{SessionId, StepKind, Timestamp};
use crate::repo::{Lock, Programs, Worktree};
use crate::secrets::redact;
use crate::snapshot::{Capture, NoStates, PRESENT_BRANCH, SnapshotStore, WorkingCopy};
use crate::store::Store;
use crate::sys::parallel;

/// The right to add to the store, which is then up to date. One process has it at a time.
pub struct Ingest<'a> {
    /// The worktree that the command runs in.
    pub worktree: &'a Worktree,
    pub store: &'a Store,
    pub snapshots: &'a SnapshotStore,
    /// Its files when the inbox was taken.
    pub present: Result<Capture, NoStates>,
    /// The time just before they were captured.
    began: Timestamp,
    /// What could not be imported, and is tried again next time.
    problems: Vec<String>,
    repo_cache: RepoCache,
    _lock: Lock,
}

impl<'a> Ingest<'a> {
    /// Captures the worktree, then imports the inbox and what is new in the known transcripts.
    pub fn catch_up(worktree: &'a Worktree, store: &'a Store, snapshots: &'a SnapshotStore) -> Result<Self> {
        let lock = Lock::wait(&worktree.repository.store_dir().join("ingest.lock"))?;
        // Under one lock, so that the records taken are older than this state and all others newer.
        let working_copy = WorkingCopy::new(snapshots, worktree).lock()?;
        let (began, before) = (Timestamp::now(), working_copy.last_reported()?);
        let present = match working_copy.capture() {
            Ok(capture) => Ok(capture),
            Err(error) => Err(error.downcast::<NoStates>()?),
        };
        let batches = inbox::take(worktree)?;
        let latest = match &present {
            Ok(present) if !batches.is_empty() => Some(Captured::new(&working_copy, before, present.tree)?),
            _ => None,
        };
        if let Some(first) = latest.as_ref().filter(|latest| latest.before.is_none()) {
            // The hooks left their first capture to us, and go on from it.
            working_copy.set_reported(first.tree)?;
        }
        drop(working_copy);

        let (problems, repo_cache) = Default::default();
        let mut ingest =
            Self { worktree, store, snapshots, present, began, problems, repo_cache, _lock: lock };
        if let Ok(present) = &ingest.present {
            snapshots
                .extend_branch(PRESENT_BRANCH, &[(present.tree, began, "The project's files".into())])?;
        }
        if store.has_unplaced_steps()? {
            store.transaction(|| TimelineWriter::new(store, snapshots).repair())?;
        }
        for batch in &batches {
            live::import_batch(ingest.context(), batch, latest.as_ref())?;
        }
        ingest.problems = transcript::follow_all(ingest.context())?;
        Ok(ingest)
    }

    /// Imports a transcript, and follows it from now on.
    pub fn backfill(&self, transcript: &Transcript) -> Result<Imported> {
        let mut outcome = None;
        self.backfill_each(std::slice::from_ref(transcript), ImportOptions::default(), |_, done| {
            outcome = Some(done)
        })?;
        outcome.context("the transcript was not imported")?
    }

    /// Imports transcripts together, and tells `done` of each. They should be oldest first.
    pub fn backfill_each(
        &self,
        transcripts: &[Transcript],
        options: ImportOptions,
        done: impl FnMut(&Transcript, Result<Imported>),
    ) -> Result<()> {
        // The user asked for this, unlike the catching up that every command and refresh does.
        let context = IngestContext { programs: Programs::IfPossible, ..self.context() };
        transcript::import(context, transcripts, options, done)
    }

    /// For each group of sessions, the checkout of this project that one of them worked in. `min_files`
    /// is how many of the project's files it must have read, if nothing else shows that.
    pub fn recognise(&self, groups: &[Vec<Transcript>], min_files: usize) -> Vec<Option<Recognised>> {
        let (worktree, snapshots, present) = (self.worktree, self.snapshots, self.context().present_tree());
        // A transcript that cannot be read shows nothing, and may well be another project's.
        let recognise =
            |transcript| transcript::recognise(worktree, snapshots, present?, transcript, min_files).ok()?;
        parallel::map(&Vec::from_iter(groups), 1, |group| group.iter().find_map(recognise))
    }

    /// Ends a session with the worktree's present files, as a step of `kind`. An outside step is added
    /// only if they differ from the session's last step's. Gives the number of the last step.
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
            transcript::await_late_calls(self.context(), session, tree)?;
        }
        self.store.transaction(|| {
            let session = self.store.session_key(session, agent)?;
            live::add_present(self.context(), session, kind, redact(summary).into_owned(), tree)
        })
    }

    /// Says that a command is about to run, whose changes will be the session's next wrap step.
    pub fn begin_wrap(&self, session: &SessionId, agent: &str) -> Result<()> {
        live::begin_wrap(self.context(), self.store.session_key(session, agent)?)
    }

    /// Releases the lock. Gives the worktree's files, and what could not be imported.
    pub fn finish(self) -> (Result<Capture, NoStates>, Vec<String>) {
        (self.present, self.problems)
    }

    fn context(&self) -> IngestContext<'_> {
        let Self { worktree, store, snapshots, began, ref repo_cache, .. } = *self;
        IngestContext {
            worktree,
            store,
            snapshots,
            present: self.present.as_ref().ok(),
            began,
            repo_cache,
            programs: Programs::Never,
        }
    }
}
