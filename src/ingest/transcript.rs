//! Which transcripts have news, and taking each in whole or not at all.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Ingest;
use super::merge::Merge;
use super::replay::ReadsChecked;
use super::telling::NewSession;
use super::timeline::Timeline;
use crate::agents::{self, Agent, Reading, Transcript};
use crate::model::{SessionId, Timestamp, TreeId};
use crate::store::{FileStamp, TranscriptCursor};
use crate::sys::parallel;

/// The largest transcript that is worked on ahead of the store, to bound memory.
const AHEAD_BYTES: u64 = 16 << 20;
/// How long after an edit an agent may write it down. Claude Code saves its rows in batches.
const WRITE_LAG_NANOS: i64 = 300_000_000;

/// What one transcript added.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Imported {
    pub session: SessionId,
    pub agent: String,
    /// Calls that the store did not have.
    pub new_calls: usize,
    /// Earlier work went in ahead of steps that had numbers, and these rose by so many.
    pub renumbered_by: u32,
    pub reads: ReadsChecked,
    /// The records of the whole transcript that could not be read, by reason.
    pub skipped: BTreeMap<String, u64>,
    /// New records that were read with U+FFFD in place of invalid text.
    pub mended: u64,
    /// What this agent's transcripts do not keep, and what follows from that.
    pub caveat: Option<String>,
}

/// A transcript's first reading, made while the project was being captured.
pub struct EarlyReading {
    session: SessionId,
    began: Timestamp,
    reading: Reading,
}

impl EarlyReading {
    pub fn of(transcript: &Transcript) -> Option<Self> {
        let (session, began) = (transcript.session.clone(), Timestamp::now());
        Some(Self { session, began, reading: agent_of(transcript).read(transcript, None).ok()? })
    }

    /// Whether nothing has been written to its files since it began.
    fn is_current(&self) -> bool {
        let is_older = |file: &PathBuf| agents::stamp(file).is_some_and(|(_, time)| time < self.began.0);
        self.reading.files.iter().all(is_older)
    }
}

/// Reads on in every known transcript that has changed. Gives what went wrong.
pub(super) fn follow_all(ingest: &Ingest<'_>) -> Result<Vec<String>> {
    let (mut problems, mut identified) = (Vec::new(), FxHashMap::default());
    for followed in ingest.store.followed(None)? {
        let Some(agent) = agents::named(&followed.agent).filter(|_| has_changed(&followed)) else { continue };
        // One file may hold many sessions.
        let mut read_on = || {
            let moved;
            let found = match identified.entry(followed.path.clone()) {
                _ if !followed.path.exists() => {
                    moved = look_for_moved(ingest, agent, &followed)?;
                    &moved
                }
                Entry::Occupied(known) => &*known.into_mut(),
                Entry::Vacant(new) => &*new.insert(agent.identify(&followed.path)?),
            };
            let found = found.iter().find(|found| found.session == followed.session);
            found.map_or(Ok(()), |transcript| ingest.backfill(transcript).map(drop))
        };
        problems.extend(read_on().err().map(|error| format!("{}: {error:#}", followed.path.display())));
    }
    Ok(problems)
}

/// Takes in the calls that led to `present` but had not reached the session's transcript when it was
/// read. An agent that calls us right after an edit would otherwise lose it to an outside step.
pub(super) fn await_late_calls(ingest: &Ingest<'_>, session: &SessionId, present: TreeId) -> Result<()> {
    let followed = ingest.store.followed(None)?.into_iter().find(|followed| followed.session == *session);
    let Some(followed) = followed else { return Ok(()) };
    let Some(known) = Timeline::open(ingest, session, &followed.agent)?.tree() else { return Ok(()) };
    let changes = ingest.snapshots.diff(known, present)?;
    if let Some(latest) = crate::snapshot::WorkingCopy::new(ingest.snapshots, ingest.worktree)
        .change_times(known, &changes)?
        .into_iter()
        .max()
    {
        let left = latest.0.saturating_sub(Timestamp::now().0 - WRITE_LAG_NANOS);
        std::thread::sleep(Duration::from_nanos(left.clamp(0, WRITE_LAG_NANOS).unsigned_abs()));
        // What fails here is tried again, and told of, by the next command.
        follow_all(ingest)?;
    }
    Ok(())
}

/// An agent may archive or compress a transcript, and deletes it in the end, so one that was there
/// is looked for, once.
fn look_for_moved(
    ingest: &Ingest<'_>,
    agent: &dyn Agent,
    followed: &TranscriptCursor,
) -> Result<Vec<Transcript>> {
    let Some(home) = std::env::home_dir().filter(|_| followed.cursor.is_some()) else {
        return Ok(Vec::new());
    };
    let gone = TranscriptCursor { files: vec![stamp(&followed.path)], ..followed.clone() };
    ingest.store.save_progress(ingest.store.session_key(&followed.session, agent.name())?, &gone)?;
    Ok(agent.discover(&home, agents::Wanted::Id(&followed.session.0), &agents::Catalog::default()))
}

pub(super) fn agent_of(transcript: &Transcript) -> &'static dyn Agent {
    agents::named(transcript.agent).expect("a transcript comes from a known agent")
}

fn has_changed(followed: &TranscriptCursor) -> bool {
    followed.files.is_empty() || followed.files.iter().any(|file| *file != stamp(&file.path))
}

pub(super) fn stamp(path: &Path) -> FileStamp {
    FileStamp { path: path.into(), size_and_time: agents::stamp(path) }
}

impl Ingest<'_> {
    /// Takes in a transcript, and follows it from now on.
    pub fn backfill(&self, transcript: &Transcript) -> Result<Imported> {
        self.take_in(transcript, None)
    }

    /// Takes in transcripts in order, and tells `done` of each. While some go into the store, the
    /// next are parsed and replayed on other threads.
    pub fn backfill_each(
        &self,
        transcripts: &[Transcript],
        early: Option<EarlyReading>,
        mut done: impl FnMut(&Transcript, Result<Imported>),
    ) -> Result<()> {
        let (known, scene, began) = (self.store.sessions_ever_seen()?, self.scene(), self.began);
        let early = Mutex::new(early.filter(EarlyReading::is_current));
        // Whatever fails or is out of the ordinary here is done again in its turn.
        let work_ahead = |transcript: &Transcript| {
            let early = early.lock().ok()?.take_if(|early| early.session == transcript.session);
            let is_small = agents::stamp(&transcript.path).is_some_and(|(size, _)| size <= AHEAD_BYTES);
            let mut reading = match early {
                _ if known.contains(&transcript.session) => return None,
                Some(early) => early.reading,
                None => is_small.then(|| agent_of(transcript).read(transcript, None).ok())??,
            };
            let activity = std::mem::take(&mut reading.activity);
            let is_over = !reading.more && activity.iter().all(|activity| activity.at < began);
            Some((is_over.then(|| NewSession::of(scene, transcript, activity).ok())??, reading))
        };
        parallel::ahead(transcripts, work_ahead, |transcript, ahead| {
            done(transcript, self.take_in(transcript, ahead))
        });
        Ok(())
    }

    fn take_in(&self, transcript: &Transcript, ahead: Option<(NewSession<'_>, Reading)>) -> Result<Imported> {
        let agent = agent_of(transcript);
        self.store.transaction(|| {
            let timeline = Timeline::open(self, &transcript.session, agent.name())?;
            self.store.follow(timeline.key, &transcript.path)?;
            let mut followed = self.store.followed(Some(timeline.key))?.remove(0);
            let imported = Imported {
                session: transcript.session.clone(),
                agent: agent.name().into(),
                new_calls: 0,
                renumbered_by: 0,
                reads: ReadsChecked::default(),
                skipped: BTreeMap::new(),
                mended: 0,
                caveat: agent.caveat().map(str::to_owned),
            };
            let mut merge = Merge::new(self, transcript, timeline, imported);
            if has_changed(&followed) {
                match ahead.filter(|_| merge.timeline.last().is_none()) {
                    Some((session, reading)) => merge.add_new(session, reading, &mut followed)?,
                    None => merge.read_on(agent, &mut followed)?,
                }
                self.store.save_progress(merge.timeline.key, &followed)?;
            }
            merge.timeline.finish()?;
            Ok(Imported { skipped: followed.skipped, ..merge.imported })
        })
    }
}
