//! Imports what has been added to the transcripts that the store knows.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::import::{ImportOptions, has_changed, import, stamp};
use crate::agents::{self, Agent, Transcript};
use crate::ingest::context::IngestContext;
use crate::model::{SessionId, Timestamp, TreeId};
use crate::snapshot::WorkingCopy;
use crate::store::TranscriptCursor;
use crate::sys::home;

/// How long after an edit an agent may write it down. Claude Code saves its rows in batches.
const WRITE_LAG_NANOS: i64 = 300_000_000;

/// Gives a message for each transcript that could not be imported. It is tried again next time.
pub fn follow_all(context: IngestContext<'_>) -> Result<Vec<String>> {
    let (mut problems, mut changed, mut identified) = (Vec::new(), Vec::new(), FxHashMap::default());
    for cursor in context.store.transcript_cursors(None)?.into_iter().filter(has_changed) {
        let Some(agent) = agents::named(&cursor.agent) else { continue };
        match locate(context, agent, &cursor, &mut identified) {
            Ok(transcript) => changed.extend(transcript),
            Err(error) => problems.push(format!("{}: {error:#}", cursor.path.display())),
        }
    }
    if !changed.is_empty() {
        import(context, &changed, ImportOptions::default(), |transcript, outcome| {
            problems.extend(outcome.err().map(|error| format!("{}: {error:#}", transcript.path.display())));
        })?;
    }
    Ok(problems)
}

/// One file may hold many sessions, so `identified` keeps those of each file.
fn locate(
    context: IngestContext<'_>,
    agent: &dyn Agent,
    cursor: &TranscriptCursor,
    identified: &mut FxHashMap<PathBuf, Vec<Transcript>>,
) -> Result<Option<Transcript>> {
    let own = |found: &[Transcript]| found.iter().find(|found| found.session == cursor.session).cloned();
    if !cursor.path.exists() {
        return Ok(own(&look_for_moved(context, agent, cursor)?));
    }
    Ok(own(match identified.entry(cursor.path.clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(new) => new.insert(agent.identify(&cursor.path)?),
    }))
}

/// An agent may archive or compress a transcript, and deletes it in the end. So one that was read before
/// is looked for, once.
fn look_for_moved(
    context: IngestContext<'_>,
    agent: &dyn Agent,
    cursor: &TranscriptCursor,
) -> Result<Vec<Transcript>> {
    let (Some(home), Some(_)) = (home::home(), &cursor.offset) else { return Ok(Vec::new()) };
    let gone = TranscriptCursor { files: vec![stamp(&cursor.path)], ..cursor.clone() };
    context.store.save_progress(context.store.session_key(&cursor.session, agent.name().as_str())?, &gone)?;
    Ok(agent.discover(&home, agents::Wanted::Id(&cursor.session.0), &agents::Catalog::default()))
}

/// Imports the calls that led to `present`, but had not reached the session's transcript when it was
/// read. An agent that calls us right after an edit would otherwise lose it to an outside step.
pub fn await_late_calls(context: IngestContext<'_>, session: &SessionId, present: TreeId) -> Result<()> {
    let IngestContext { worktree, store, snapshots, .. } = context;
    let Some(key) = store.find_session(session)? else { return Ok(()) };
    let known = store.step_before(&worktree.id, i64::MAX)?.and_then(|last| last.tree);
    let (Some(known), Some(_)) = (known, store.transcript_cursors(Some(key))?.pop()) else { return Ok(()) };
    let changes = snapshots.diff(known, present)?;
    if let Some(latest) =
        WorkingCopy::new(snapshots, worktree).change_times(known, &changes)?.into_iter().max()
    {
        let left = latest.0.saturating_sub(Timestamp::now().0 - WRITE_LAG_NANOS);
        std::thread::sleep(Duration::from_nanos(left.clamp(0, WRITE_LAG_NANOS).unsigned_abs()));
        // What fails here is tried again, and reported, by the next command.
        follow_all(context)?;
    }
    Ok(())
}
