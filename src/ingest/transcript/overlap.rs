//! Finds the stored sessions that must be replayed again, together with sessions that are being imported.
//!
//! A session that was replayed alone had to guess at what others did beside it. It is replayed again only
//! if that loses nothing: it holds nothing but what its transcript gives, and the transcript is still whole.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::batch::{Progress, TranscriptBatch};
use super::folders::Checkouts;
use crate::agents::{self, Transcript};
use crate::ingest::context::IngestContext;
use crate::store::SessionKey;

pub(super) struct Overlapping {
    pub key: SessionKey,
    pub transcript: Transcript,
    /// The whole transcript.
    pub batch: TranscriptBatch,
    pub stored_calls: usize,
}

/// `new` are the batches of the sessions that have no steps yet.
pub(super) fn overlapping<'b>(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    new: impl Iterator<Item = &'b TranscriptBatch>,
) -> Result<Vec<Overlapping>> {
    let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
    for batch in new {
        let writes = || batch.calls.iter().filter(|call| call.writes.is_possible() && call.at.is_known());
        let (Some(first), Some(last)) = (writes().next(), writes().next_back()) else { continue };
        let folder = &batch.folders[first.folder];
        for key in context.store.replayed_sessions_during(&folder.worktree, first.at..=last.at)? {
            if seen.insert(key) {
                found.extend(read_again(context, checkouts, key, &folder.root)?);
            }
        }
    }
    Ok(found)
}

fn read_again(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    key: SessionKey,
    root: &str,
) -> Result<Option<Overlapping>> {
    let store = context.store;
    let Some(cursor) = store.transcript_cursors(Some(key))?.pop() else { return Ok(None) };
    if cursor.root.as_deref() != Some(root) || store.dropped_at(&cursor.session)?.is_some() {
        return Ok(None);
    }
    // If the transcript can no longer be read, the stored steps stay as they are.
    let identified = agents::named(&cursor.agent).and_then(|agent| agent.identify(&cursor.path).ok());
    let Some(transcript) = identified.into_iter().flatten().find(|found| found.session == cursor.session)
    else {
        return Ok(None);
    };
    let progress =
        Progress { root: cursor.root, worktree: store.first_worktree(key)?, ..Progress::default() };
    let Ok(batch) = TranscriptBatch::read(checkouts, &transcript, &progress, None, context.began) else {
        return Ok(None);
    };
    let (stored, read) =
        (store.call_ids(key)?, FxHashSet::from_iter(batch.calls.iter().map(|call| &call.call.id)));
    let is_whole = stored.iter().all(|id| read.contains(id));
    tracing::debug!(session = %transcript.session, is_whole, "a stored session overlaps a new one");
    Ok(is_whole.then_some(Overlapping { key, transcript, batch, stored_calls: stored.len() }))
}
