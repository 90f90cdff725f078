//! Reads and prepares the next part of a transcript. It needs no store, so sessions can run in parallel.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::folders::{Checkouts, Folder, SessionFolders};
use crate::agents::{self, Agent, ParsedBatch, Transcript};
use crate::hook::Writes;
use crate::ingest::background::{SCRIPT_SECONDS, job_name};
use crate::ingest::call::TranscriptCall;
use crate::ingest::label::command_of;
use crate::model::{Activity, Call, Event, SessionId, Timestamp, WorktreeId, path};
use crate::sys::parallel;

/// A call that ended this recently may have a hook that has yet to report it.
const HOOK_SECONDS: i64 = 10;

pub(super) fn agent_of(transcript: &Transcript) -> &'static dyn Agent {
    agents::named(transcript.agent).expect("a transcript comes from a known agent")
}

/// A transcript's first reading, made while the project was being captured.
pub struct EarlyReading {
    pub(super) session: SessionId,
    began: Timestamp,
    reading: ParsedBatch,
}

impl EarlyReading {
    /// `None` on any error. The transcript is then read again, and the error reported.
    pub fn of(transcript: &Transcript) -> Option<Self> {
        let (session, began) = (transcript.session.clone(), Timestamp::now());
        Some(Self { session, began, reading: agent_of(transcript).read(transcript, None).ok()? })
    }

    /// The reading, if nothing has been written to its files since it began.
    pub(super) fn if_current(self) -> Option<ParsedBatch> {
        let is_older = |file: &PathBuf| agents::stamp(file).is_some_and(|(_, time)| time < self.began.0);
        self.reading.files.iter().all(is_older).then_some(self.reading)
    }
}

/// What the store knows of a session before its transcript is read on.
#[derive(Default)]
pub(super) struct Progress {
    /// Where the agent's reader goes on from.
    pub offset: Option<String>,
    /// The top folder that the session began in.
    pub root: Option<String>,
    /// The worktree of its first step, if it has steps.
    pub worktree: Option<WorktreeId>,
    /// When `gc` dropped it.
    pub dropped_at: Option<Timestamp>,
    /// The calls that hooks have seen begin and not end, with the times when they began.
    pub open_calls: Vec<(String, Timestamp)>,
    pub last_step_at: Option<Timestamp>,
}

pub(super) struct TranscriptBatch {
    pub calls: Vec<TranscriptCall>,
    /// Prompts and usage, each with the number of calls before it.
    pub other_events: Vec<(usize, Activity)>,
    pub folders: Vec<Folder>,
    /// Without its activity. `None` when some of that must wait, so the same part is read again next time.
    pub reading: Option<ParsedBatch>,
}

impl TranscriptBatch {
    /// `captured_at` is when the inbox was taken and the worktree captured.
    pub fn read(
        checkouts: &Checkouts<'_>,
        transcript: &Transcript,
        progress: &Progress,
        early: Option<ParsedBatch>,
        captured_at: Timestamp,
    ) -> Result<Self> {
        let mut reading = read_on(transcript, progress, early)?;
        let mut activity = std::mem::take(&mut reading.activity);
        let first = match &progress.worktree {
            Some(worktree) => checkouts.stored(worktree.clone(), progress.root.as_deref()),
            None => {
                checkouts.first_folder(transcript, &Vec::from_iter(activity.iter().filter_map(call_in)))?
            }
        };
        let too_new = first_too_new(transcript, progress, &activity, captured_at);
        activity.truncate(too_new.unwrap_or(usize::MAX));
        // Of a session that was dropped and then resumed, only the new part is imported.
        activity.retain(|activity| progress.dropped_at < Some(activity.at));

        let cwd = transcript.cwd.as_ref().unwrap_or(&first.root);
        let (mut calls, other_events) = split(activity, cwd);
        let writes = parallel::map(&calls, 128, |call| Writes::of(&call.call));
        calls.iter_mut().zip(writes).for_each(|(call, writes)| call.writes = writes);
        note_job_ends(&mut calls, &other_events);
        if let Some(first) = calls.first_mut()
            && progress.offset.is_none()
        {
            first.commit.clone_from(&transcript.commit);
        }
        let (folders, mut calls) = SessionFolders::new(checkouts, first).assign(calls)?;
        let commands =
            parallel::map(&calls, 128, |call| command_of(&call.call, &folders[call.folder].mapper));
        calls.iter_mut().zip(commands).for_each(|(call, command)| call.command = command);
        let other_events = renumbered(other_events, &calls);
        Ok(Self { calls, other_events, folders, reading: too_new.is_none().then_some(reading) })
    }
}

pub(super) fn call_in(activity: &Activity) -> Option<&Call> {
    if let Event::Call(call) = &activity.event { Some(call) } else { None }
}

fn read_on(transcript: &Transcript, progress: &Progress, early: Option<ParsedBatch>) -> Result<ParsedBatch> {
    let agent = agent_of(transcript);
    let mut reading = match early {
        Some(reading) if progress.offset.is_none() => reading,
        _ => agent.read(transcript, progress.offset.as_deref())?,
    };
    // Calls from before the hooks are inserted in one renumbering, so the whole transcript is read first.
    while reading.more && progress.offset.is_none() && progress.worktree.is_some() {
        let mut rest = agent.read(transcript, Some(&reading.cursor))?;
        reading.activity.append(&mut rest.activity);
        add_counts(&mut reading.skipped, rest.skipped);
        reading = ParsedBatch {
            activity: reading.activity,
            skipped: reading.skipped,
            with_invalid_text: reading.with_invalid_text + rest.with_invalid_text,
            ..rest
        };
    }
    Ok(reading)
}

pub(super) fn add_counts(counts: &mut BTreeMap<String, u64>, more: BTreeMap<String, u64>) {
    counts.retain(|reason, _| !ParsedBatch::is_provisional(reason));
    for (reason, count) in more {
        *counts.entry(reason).or_default() += count;
    }
}

/// The first call that the capture or the inbox may be too old to know of. It waits for the next command.
fn first_too_new(
    transcript: &Transcript,
    progress: &Progress,
    activity: &[Activity],
    captured_at: Timestamp,
) -> Option<usize> {
    // With no times or ids to go by, any call may be the one that hooks have yet to see end.
    let is_under_way =
        |(_, began): &(String, Timestamp)| progress.last_step_at.is_some_and(|last| *began >= last);
    if agent_of(transcript).has_loose_times() && progress.open_calls.iter().any(is_under_way) {
        return Some(0);
    }
    let recent = captured_at.plus_seconds(-HOOK_SECONDS)..=Timestamp::now();
    activity.iter().position(|activity| {
        let Some(Call { id: Some(id), failed, .. }) = call_in(activity) else { return false };
        let is_open = || !failed && progress.open_calls.iter().any(|(name, _)| name == id);
        recent.contains(&activity.at) && (activity.at >= captured_at || is_open())
    })
}

/// Separates the calls from the other events. `cwd` is the folder of the calls that name none.
fn split(activity: Vec<Activity>, cwd: &str) -> (Vec<TranscriptCall>, Vec<(usize, Activity)>) {
    let (mut calls, mut others) = (Vec::new(), Vec::new());
    let (mut seen, mut has_spoken) = (FxHashSet::default(), false);
    for Activity { at, thread, event } in activity {
        let Event::Call(mut call) = event else {
            has_spoken |= thread.is_none() && matches!(event, Event::Prompt(_));
            others.push((calls.len(), Activity { at, thread, event }));
            continue;
        };
        if !seen.insert((call.id.clone(), at)) {
            continue;
        }
        call.cwd = path::join(cwd, &call.cwd);
        calls.push(TranscriptCall {
            call,
            at,
            writes: Writes::default(),
            command: String::new(),
            thread,
            session: 0,
            folder: 0,
            begins_turn: std::mem::take(&mut has_spoken),
            runs_until: None,
            commit: None,
            prompt: None,
            task: None,
        });
    }
    (calls, others)
}

/// Counts the calls before each event anew, since some calls are now repeated for a second worktree.
fn renumbered(mut events: Vec<(usize, Activity)>, calls: &[TranscriptCall]) -> Vec<(usize, Activity)> {
    let is_repeat = |index: usize| {
        index > 0
            && (&calls[index].call.id, calls[index].at) == (&calls[index - 1].call.id, calls[index - 1].at)
    };
    let firsts: Vec<_> = (0..calls.len()).filter(|index| !is_repeat(*index)).collect();
    events.iter_mut().for_each(|(before, _)| *before = firsts.get(*before).copied().unwrap_or(calls.len()));
    events
}

fn note_job_ends(calls: &mut [TranscriptCall], other_events: &[(usize, Activity)]) {
    let mut ends: FxHashMap<String, Vec<Timestamp>> = FxHashMap::default();
    for (_, activity) in other_events {
        if let Event::JobEnded(name) = &activity.event {
            ends.entry(name.clone()).or_default().push(activity.at);
        }
    }
    for call in calls.iter() {
        if let Some(name) = &call.call.ended_job {
            ends.entry(name.clone()).or_default().push(call.at);
        }
    }
    for call in calls {
        call.runs_until = job_name(&call.call, &call.writes).map(|name| {
            let end = ends.get(name).into_iter().flatten().filter(|end| **end >= call.at).min();
            end.copied().unwrap_or(call.at.plus_seconds(SCRIPT_SECONDS))
        });
    }
}
