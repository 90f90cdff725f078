//! Imports a list of transcripts, as many together as fit in memory. Each group goes in whole or not at all.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{EarlyReading, Progress, TranscriptBatch, add_counts, agent_of};
use super::folders::Checkouts;
use super::matching::{attach_copies, match_calls};
use super::overlap::overlapping;
use super::session::{Imported, SessionImport};
use super::steps::{add_bare_start, add_calls};
use crate::agents::{self, ParsedBatch, Transcript};
use crate::ingest::call::TranscriptCall;
use crate::ingest::context::IngestContext;
use crate::ingest::timeline::TimelineWriter;
use crate::model::{Activity, Event, SessionId, Timestamp};
use crate::store::{FileStamp, PromptKey, SessionKey, Store, TranscriptCursor};
use crate::sys::parallel;

/// How many bytes of transcripts are replayed together, to bound memory.
const GROUP_BYTES: u64 = 192 << 20;

#[derive(Default)]
pub struct ImportOptions {
    pub early: Option<EarlyReading>,
    /// Sessions from other checkouts that get timelines of their own, and stay off the current worktree's.
    pub apart: FxHashSet<SessionId>,
}

/// A transcript that has something new, and what it has added so far.
#[derive(Clone)]
struct Pending<'t> {
    transcript: &'t Transcript,
    imported: Imported,
}

/// Tells `done` of each transcript. One that fails does not stop the others.
pub fn import(
    context: IngestContext<'_>,
    transcripts: &[Transcript],
    ImportOptions { mut early, apart }: ImportOptions,
    mut done: impl FnMut(&Transcript, Result<Imported>),
) -> Result<()> {
    let IngestContext { worktree, store, snapshots, .. } = context;
    let (worktrees, map) = (worktree.repository.worktrees()?, worktree.repository.worktree_map()?);
    let checkouts = Checkouts { worktree, present: context.present_tree(), snapshots, worktrees, map, apart };
    let mut queue = VecDeque::new();
    for transcript in transcripts {
        let cursor = cursor_of(store, transcript)?;
        let imported = nothing_imported(transcript);
        match cursor {
            Some(cursor) if !has_changed(&cursor) => {
                done(transcript, Ok(Imported { skipped: cursor.skipped, ..imported }))
            }
            _ => queue.push_back(Pending { transcript, imported }),
        }
    }

    // How many of the next transcripts are imported one by one.
    let mut alone = 0;
    while !queue.is_empty() {
        let group: Vec<_> = queue.drain(..if alone > 0 { 1 } else { group_size(&queue) }).collect();
        alone -= usize::from(alone > 0);
        let (mut readable, mut batches) = (Vec::new(), Vec::new());
        for (pending, batch) in group.iter().zip(read_group(context, &checkouts, &group, &mut early)?) {
            match batch {
                Ok(batch) => {
                    readable.push(pending.clone());
                    batches.push(batch);
                }
                Err(error) => done(pending.transcript, Err(error)),
            }
        }
        let mut unfinished = Vec::new();
        match store.transaction(|| store_with_overlapping(context, &checkouts, &readable, batches)) {
            Ok(outcomes) => {
                for (Pending { transcript, .. }, (imported, has_more)) in readable.into_iter().zip(outcomes) {
                    if has_more {
                        unfinished.push(Pending { transcript, imported });
                    } else {
                        done(transcript, Ok(imported));
                    }
                }
            }
            Err(error) if readable.len() == 1 => done(readable[0].transcript, Err(error)),
            // Each is tried by itself, to find which is at fault.
            Err(_) => (alone, unfinished) = (readable.len(), readable),
        }
        unfinished.into_iter().rev().for_each(|pending| queue.push_front(pending));
    }
    Ok(())
}

fn nothing_imported(transcript: &Transcript) -> Imported {
    Imported {
        session: transcript.session.clone(),
        agent: transcript.agent.to_string(),
        new_calls: 0,
        renumbered_by: 0,
        reads: Default::default(),
        skipped: Default::default(),
        with_invalid_text: 0,
        caveat: agent_of(transcript).caveat().map(str::to_owned),
    }
}

fn group_size(queue: &VecDeque<Pending<'_>>) -> usize {
    let mut bytes = 0;
    let fits = |pending: &&Pending<'_>| {
        let has_room = bytes < GROUP_BYTES;
        bytes += agents::stamp(&pending.transcript.path).map_or(0, |(size, _)| size.min(GROUP_BYTES / 8));
        has_room
    };
    queue.iter().take_while(fits).count()
}

/// A transcript that has moved is read from its start again.
fn cursor_of(store: &Store, transcript: &Transcript) -> Result<Option<TranscriptCursor>> {
    let Some(key) = store.find_session(&transcript.session)? else { return Ok(None) };
    let cursor = store.transcript_cursors(Some(key))?.pop();
    Ok(cursor.map(|cursor| {
        if cursor.path == transcript.path {
            cursor
        } else {
            TranscriptCursor { offset: None, files: Vec::new(), ..cursor }
        }
    }))
}

pub(super) fn has_changed(cursor: &TranscriptCursor) -> bool {
    cursor.files.is_empty() || cursor.files.iter().any(|file| *file != stamp(&file.path))
}

pub(super) fn stamp(path: &Path) -> FileStamp {
    FileStamp { path: path.into(), size_and_time: agents::stamp(path) }
}

fn read_group(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    group: &[Pending<'_>],
    early: &mut Option<EarlyReading>,
) -> Result<Vec<Result<TranscriptBatch>>> {
    let (store, began, mut work) = (context.store, context.began, Vec::new());
    let open_calls = store.open_calls_since(Timestamp::default())?;
    for Pending { transcript, .. } in group {
        let mut progress =
            Progress { dropped_at: store.dropped_at(&transcript.session)?, ..Progress::default() };
        if let Some(key) = store.find_session(&transcript.session)? {
            if let Some(cursor) = cursor_of(store, transcript)? {
                (progress.offset, progress.root) = (cursor.offset, cursor.root);
            }
            progress.worktree = store.first_worktree(key)?;
            progress.last_step_at = store.last_step(key)?.map(|last| last.at);
            progress.open_calls = open_calls
                .iter()
                .filter(|call| call.session == key)
                .map(|call| (call.name.clone(), call.at))
                .collect();
        }
        let early =
            early.take_if(|early| early.session == transcript.session).and_then(EarlyReading::if_current);
        work.push((*transcript, progress, Mutex::new(early)));
    }
    Ok(parallel::map(&work, 1, |(transcript, progress, early)| {
        let early = early.lock().unwrap_or_else(PoisonError::into_inner).take();
        TranscriptBatch::read(checkouts, transcript, progress, early, began)
    }))
}

/// Stores a group, and replays again the stored sessions that ran beside its new ones. For each of the
/// group, gives what it added and whether more of it is still to be read.
fn store_with_overlapping(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    group: &[Pending<'_>],
    batches: Vec<TranscriptBatch>,
) -> Result<Vec<(Imported, bool)>> {
    let (store, mut new) = (context.store, Vec::new());
    for (pending, batch) in group.iter().zip(&batches) {
        if store.find_session(&pending.transcript.session)?.is_none() {
            new.push(batch);
        }
    }
    let (mut again, mut batches_again) = (Vec::new(), Vec::new());
    for stored in overlapping(context, checkouts, new.into_iter())? {
        store.forget_session(stored.key)?;
        again.push((stored.transcript, stored.stored_calls));
        batches_again.push(stored.batch);
    }
    if !again.is_empty() {
        store.rejoin_timelines()?;
        TimelineWriter::new(store, context.snapshots).repair()?;
    }
    let calls_before = |session: &SessionId| {
        again.iter().find(|(again, _)| again.session == *session).map(|(_, calls)| *calls)
    };

    // The stored sessions come first, so that they keep any calls that a new fork has copied.
    let stored =
        again.iter().map(|(transcript, _)| Pending { transcript, imported: nothing_imported(transcript) });
    let others = group
        .iter()
        .cloned()
        .zip(batches)
        .filter(|(pending, _)| calls_before(&pending.transcript.session).is_none());
    let (all, batches): (Vec<_>, Vec<_>) = stored.zip(batches_again).chain(others).unzip();
    let sessions = store_group(context, checkouts, &all, batches)?;
    let by_id: FxHashMap<_, _> =
        sessions.iter().map(|session| (&session.transcript.session, session)).collect();
    let outcome = |Pending { transcript, .. }: &Pending<'_>| {
        let SessionImport { imported, has_more, .. } = by_id[&transcript.session];
        let new_calls = imported.new_calls.saturating_sub(calls_before(&transcript.session).unwrap_or(0));
        (Imported { new_calls, ..imported.clone() }, *has_more)
    };
    Ok(group.iter().map(outcome).collect())
}

fn store_group<'t>(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    group: &[Pending<'t>],
    batches: Vec<TranscriptBatch>,
) -> Result<Vec<SessionImport<'t>>> {
    let store = context.store;
    let mut writer = TimelineWriter::new(store, context.snapshots);
    let (mut sessions, mut first_holders) = (Vec::new(), FxHashMap::default());
    let (mut calls, mut after_rejoining, mut old_starts, mut copies) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (index, (Pending { transcript, imported }, mut batch)) in
        group.iter().cloned().zip(batches).enumerate()
    {
        let key = store.session_key(&transcript.session, transcript.agent.as_str())?;
        if let Some(parent) = &transcript.forked_from {
            store.note_fork(key, parent)?;
        }
        batch.calls.iter_mut().for_each(|call| call.session = index);
        store_other_events(store, key, &mut batch.calls, batch.other_events)?;
        let has_more = batch.reading.as_ref().is_some_and(|reading| reading.more);
        let mut session = SessionImport { transcript, key, folders: batch.folders, has_more, imported };
        save_progress(context, &mut session, batch.reading)?;

        let has_others = store.has_calls_besides(key)?;
        let is_copy = |call: &TranscriptCall| {
            let is_in_group = group.len() > 1
                && *first_holders.entry((call.call.id.clone(), call.at)).or_insert(index) != index;
            Ok(call.at.is_known()
                && (is_in_group || has_others && store.original_call(key, &call.call, call.at)?.is_some()))
        };
        let new = match_calls(context, &mut session, batch.calls, is_copy)?;
        if new.earlier.is_empty() {
            calls.extend(new.later);
        } else {
            old_starts.extend(store.first_step(key)?.map(|start| (index, start.id)));
            writer.restart(key)?;
            calls.extend(new.earlier);
            after_rejoining.extend(new.later);
        }
        copies.push(new.copies);
        sessions.push(session);
    }

    add_calls(context, checkouts, &mut writer, &mut sessions, calls)?;
    for (index, old_start) in old_starts {
        sessions[index].imported.renumbered_by += writer.rejoin(old_start)?;
    }
    add_calls(context, checkouts, &mut writer, &mut sessions, after_rejoining)?;
    for session in &sessions {
        if writer.last_of_session(session.key)?.is_none() {
            add_bare_start(context, checkouts, &mut writer, session)?;
        }
    }
    for (session, copies) in sessions.iter_mut().zip(copies) {
        attach_copies(context, session, &copies)?;
    }
    writer.finish()?;
    Ok(sessions)
}

/// Stores the prompts and the usage, and gives each call the prompt that it was made under.
fn store_other_events(
    store: &Store,
    key: SessionKey,
    calls: &mut [TranscriptCall],
    events: Vec<(usize, Activity)>,
) -> Result<()> {
    let mut prompts: FxHashMap<Option<String>, Option<PromptKey>> = FxHashMap::default();
    for thread in [&None].into_iter().chain(calls.iter().map(|call| &call.thread)) {
        if !prompts.contains_key(thread) {
            prompts.insert(thread.clone(), store.last_prompt(key, thread.as_deref())?);
        }
    }
    let mut events = events.into_iter().peekable();
    for index in 0..=calls.len() {
        while let Some((_, Activity { at, thread, event })) = events.next_if(|(before, _)| *before == index) {
            match event {
                Event::Usage { request, tokens, model } => {
                    store.add_request(key, &request, at, tokens, model.as_deref())?
                }
                Event::Prompt(text) => {
                    let prompt = store.add_prompt(key, thread.as_deref(), &text, at)?;
                    prompts.insert(thread, Some(prompt));
                }
                Event::JobEnded(name) => store.end_job(key, &name, at)?,
                Event::Call(_) => {}
            }
        }
        if let Some(call) = calls.get_mut(index) {
            call.prompt = prompts[&None];
            call.task = if call.thread.is_some() { prompts[&call.thread] } else { None };
        }
    }
    Ok(())
}

/// `reading` is `None` when the same part of the transcript must be read again.
fn save_progress(
    context: IngestContext<'_>,
    session: &mut SessionImport<'_>,
    reading: Option<ParsedBatch>,
) -> Result<()> {
    context.store.follow(session.key, &session.transcript.path)?;
    let mut cursor = context.store.transcript_cursors(Some(session.key))?.remove(0);
    cursor.root = Some(session.folders[0].root.clone());
    cursor.files.clear();
    if let Some(reading) = reading {
        let files: Vec<_> = reading.files.iter().map(|file| stamp(file)).collect();
        // What was written after the capture may not have been read, so the next command looks again.
        let began = context.began.plus_seconds(-1).0;
        if !reading.more && files.iter().all(|file| file.size_and_time.is_none_or(|(_, time)| time < began)) {
            cursor.files = files;
        }
        cursor.offset = Some(reading.cursor);
        add_counts(&mut cursor.skipped, reading.skipped);
        session.imported.with_invalid_text += reading.with_invalid_text;
    }
    session.imported.skipped.clone_from(&cursor.skipped);
    context.store.save_progress(session.key, &cursor)
}
