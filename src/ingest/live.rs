//! Turns the hooks' records into steps.
//!
//! A capture shows all that changed since the one before, whoever did it. A call owns the changes to
//! files that it names, and those made after it began. The rest are an outside step before it, unless
//! another call, still running, has the better claim. That call may be another session's, and may
//! end in a later batch.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Ingest;
use super::accesses::{Findings, command_of, follow_links, summary_of};
use super::places::Places;
use super::timeline::{START, Timeline};
use crate::hook::inbox::{self, Captured};
use crate::hook::{Writes, log};
use crate::model::{
    Call, Entry, HookEvent, HookKind, RelPath, SessionId, StateQuality, StepKind, Timestamp, TreeId,
};
use crate::shell::Reach;
use crate::store::{NewCall, NewStep, OpenCall, States};

/// Records are held in memory this many bytes at a time.
const CHUNK_BYTES: usize = 32 << 20;
/// The fact that names the last batch committed.
const LAST_BATCH: &str = "last_batch";
/// Hooks installed both for the user and for the repository tell of a call twice within this time.
const ECHO_SECONDS: i64 = 30;
/// A call that was refused never ends, so one whose end is not in sight claims its files only this long.
const CLAIM_SECONDS: i64 = 60;
const OPEN_CALL_SECONDS: i64 = 24 * 3600;

struct Told {
    at: Timestamp,
    agent: &'static str,
    event: HookEvent,
    captured: Option<Captured>,
}

/// Commits one file of the inbox, and removes it. `latest` is a capture made after all of it.
pub(super) fn take_in(ingest: &Ingest<'_>, batch: &Path, latest: Option<&Captured>) -> Result<()> {
    let name = batch.file_name().unwrap_or_default().to_string_lossy();
    // A kill between the commit and the removal leaves a batch that is already in.
    if ingest.store.fact::<String>(LAST_BATCH)?.as_deref() != Some(&name) {
        // A power cut can keep a record and lose the state that it names. Looking costs, so it comes second.
        let torn = commit(ingest, batch, latest, |_| true).or_else(|error| {
            let lost = Cell::new(false);
            let is_kept = |captured: &Captured| {
                let is_whole = read_back(ingest, captured).is_ok();
                lost.set(lost.get() || !is_whole);
                is_whole
            };
            let torn = commit(ingest, batch, latest, is_kept)?;
            if lost.get() {
                log::append(
                    ingest.worktree,
                    &format!("some calls were taken in without their states: {error:#}"),
                );
            }
            anyhow::Ok(torn)
        })?;
        if torn > 0 {
            log::append(ingest.worktree, &format!("{torn} unfinished record(s) of the inbox were skipped"));
        }
    }
    Ok(fs::remove_file(batch)?)
}

/// Gives how many records were torn.
fn commit(
    ingest: &Ingest<'_>,
    batch: &Path,
    latest: Option<&Captured>,
    is_kept: impl Fn(&Captured) -> bool,
) -> Result<usize> {
    let mut torn = 0;
    ingest.store.transaction(|| {
        let mut lines = BufReader::new(File::open(batch)?).split(b'\n').peekable();
        while lines.peek().is_some() {
            let (mut chunk, mut bytes) = (Vec::new(), 0);
            while let Some(line) = lines.next_if(|_| bytes < CHUNK_BYTES).transpose()? {
                bytes += line.len();
                match parse(&line) {
                    Some(told) => chunk.push(Told { captured: told.captured.filter(&is_kept), ..told }),
                    None => torn += usize::from(!line.is_empty()),
                }
            }
            Chunk::apply(ingest, &chunk, latest.filter(|latest| lines.peek().is_none() && is_kept(latest)))?;
        }
        ingest.store.forget_calls_open_since(ingest.began.plus_seconds(-OPEN_CALL_SECONDS))?;
        ingest.store.set_fact(LAST_BATCH, &batch.file_name().unwrap_or_default().to_string_lossy())
    })?;
    Ok(torn)
}

/// Reads all that a capture added to the snapshot store.
fn read_back(ingest: &Ingest<'_>, captured: &Captured) -> Result<()> {
    let (snapshots, present) = (ingest.snapshots, ingest.present_tree().unwrap_or(TreeId::empty()));
    // Comparing with today's files opens every folder of the state that they do not share.
    snapshots.diff(present, captured.tree)?;
    let changes = snapshots.diff(captured.before.unwrap_or(present), captured.tree)?;
    changes
        .iter()
        .flat_map(|change| [change.before, change.after])
        .flatten()
        .try_for_each(|entry| snapshots.blob(entry.blob).map(drop))
}

fn parse(line: &[u8]) -> Option<Told> {
    let (record, payload) = inbox::parse(line)?;
    let (agent, event) = inbox::event_of(&record.agent, payload)?;
    Some(Told { at: Timestamp(record.at), agent, event, captured: record.captured })
}

/// A call that has begun, and that ends later in this chunk.
struct Running {
    name: String,
    began: Timestamp,
    /// It can write files that it does not name.
    is_loose: bool,
    /// Nothing is known of which.
    is_opaque: bool,
    /// The files that it names, and the changes that were kept back for it.
    paths: Vec<RelPath>,
}

impl Running {
    fn names(&self, path: &RelPath) -> bool {
        self.paths.contains(path)
    }
}

struct Session<'a> {
    timeline: Timeline<'a>,
    running: Vec<Running>,
}

struct Chunk<'a, 'i> {
    ingest: &'i Ingest<'a>,
    places: Places<'a>,
    /// The last capture of any session.
    captured: Option<TreeId>,
    /// Changes that had been made by now, though only a later capture saw them.
    unseen: FxHashMap<RelPath, Option<Entry>>,
    /// `captured` with `unseen`: the files that a read can have shown.
    on_disk: Option<TreeId>,
    /// The time of the last change that the first capture of all may have come too late for.
    missed_until: Option<Timestamp>,
}

impl<'a, 'i> Chunk<'a, 'i> {
    fn apply(ingest: &'i Ingest<'a>, records: &[Told], latest: Option<&Captured>) -> Result<()> {
        let captures = || records.iter().map(|told| told.captured.as_ref()).chain([latest]);
        let first = captures().flatten().next().map(|first| first.before.unwrap_or(first.tree));
        let captured = ingest.present_tree().map(|present| first.unwrap_or(present));
        let mut made_before = vec![Vec::new(); records.len()];
        for (seen_at, capture) in
            captures().enumerate().filter_map(|(index, capture)| Some((index, capture?)))
        {
            for (path, time) in &capture.changed {
                let made_at = records[..seen_at].partition_point(|told| told.at.0 <= *time);
                if made_at < seen_at {
                    made_before[made_at].push((path.clone(), ingest.snapshots.entry(capture.tree, path)?));
                }
            }
        }
        let mut chunk = Self {
            ingest,
            places: Places::here(ingest.worktree),
            captured,
            unseen: FxHashMap::default(),
            on_disk: captured,
            missed_until: captures()
                .flatten()
                .find(|capture| capture.before.is_none())
                .and_then(|first| first.changed.iter().map(|(_, time)| Timestamp(*time)).max()),
        };
        let ending: FxHashSet<_> = records
            .iter()
            .filter_map(|told| match &told.event.kind {
                HookKind::CallEnded(call) => Some((&told.event.session, chunk.name_of(call))),
                _ => None,
            })
            .collect();

        let mut sessions: FxHashMap<&String, Session<'_>> = FxHashMap::default();
        for (told, made) in records.iter().zip(made_before) {
            chunk.move_on(told.captured.as_ref(), made)?;
            let id = &told.event.session;
            let mut session = match sessions.remove(id) {
                Some(session) => session,
                None => Session {
                    timeline: Timeline::open(ingest, &SessionId(id.clone()), told.agent)?,
                    running: Vec::new(),
                },
            };
            chunk.apply_one(&mut session, told, |name| ending.contains(&(id, name.to_owned())))?;
            sessions.insert(id, session);
        }
        let last_heard: FxHashMap<_, _> = records.iter().map(|told| (told.agent, told.at)).collect();
        last_heard.into_iter().try_for_each(|(agent, at)| ingest.store.note_hook_fired(agent, at))?;
        sessions.into_values().try_for_each(|session| session.timeline.finish())
    }

    fn move_on(&mut self, captured: Option<&Captured>, made: Vec<(RelPath, Option<Entry>)>) -> Result<()> {
        if captured.is_none() && made.is_empty() {
            return Ok(());
        }
        if let Some(captured) = captured {
            self.captured = Some(captured.tree);
            for (path, _) in &captured.changed {
                self.unseen.remove(path);
            }
        }
        self.unseen.extend(made);
        let unseen: Vec<_> = self.unseen.iter().map(|(path, entry)| (path.clone(), *entry)).collect();
        self.on_disk =
            self.captured.map(|tree| self.ingest.snapshots.edit_tree(tree, &unseen)).transpose()?;
        Ok(())
    }

    /// What joins the start of a call to its end.
    fn name_of(&self, call: &Call) -> String {
        call.id.clone().unwrap_or_else(|| command_of(call, &self.places))
    }

    fn apply_one(
        &self,
        session: &mut Session<'_>,
        told: &Told,
        ends_later: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let (store, key) = (self.ingest.store, session.timeline.key);
        if let Some(transcript) = &told.event.transcript {
            store.follow(key, transcript)?;
        }
        if session.timeline.last().is_none() {
            // Hooks installed midway may first see the end of a call, whose changes are no part of the start.
            let before = told.captured.as_ref().and_then(|captured| captured.before);
            let tree = before.filter(|_| matches!(told.event.kind, HookKind::CallEnded(_))).or(self.captured);
            let is_late = told.captured.is_none() && self.missed_until > Some(told.at);
            let state =
                if tree.is_none() || is_late { StateQuality::Unknown } else { StateQuality::Captured };
            let start = NewStep { kind: StepKind::Start, at: told.at, summary: START.into(), tree, state };
            session.timeline.push(start)?;
        }
        match &told.event.kind {
            HookKind::CallEnded(call) => return self.end_call(session, told, call),
            HookKind::CallStarted(call) => {
                let name = self.name_of(call);
                if !session.running.iter().any(|running| running.name == name) {
                    self.take_changes(session, told, None)?;
                    let running = self.running(name.clone(), call, told.at)?;
                    let (cwd, paths) = (call.cwd.clone(), running.paths.clone());
                    session.running.extend(ends_later(&name).then_some(running));
                    let (at, thread) = (told.at, told.event.thread.clone());
                    store.open_call(&OpenCall { session: key, name, cwd, at, paths, thread })?;
                }
                return Ok(());
            }
            HookKind::Prompt(text) => {
                store.add_prompt(key, told.event.thread.as_deref(), text, told.at)?;
            }
            HookKind::SessionStarted | HookKind::TurnEnded | HookKind::JobEnded(_) => {}
        }
        if told.event.thread.is_none() {
            store.release_paths(key)?;
        }
        self.take_changes(session, told, None).map(drop)
    }

    fn running(&self, name: String, call: &Call, began: Timestamp) -> Result<Running> {
        let writes = Writes::of(call);
        let mut paths: Vec<_> = writes.paths().filter_map(|path| self.places.locate(&path)).collect();
        for path in paths.clone() {
            paths.extend(
                self.captured
                    .map(|tree| follow_links(self.ingest.snapshots, &self.places, tree, path))
                    .transpose()?
                    .flatten(),
            );
        }
        Ok(Running {
            name,
            began,
            is_loose: writes.needs_scan(),
            is_opaque: writes.reach != Reach::Nothing,
            paths,
        })
    }

    /// Adds the outside step that a capture calls for, and gives the state after `own`'s changes.
    fn take_changes(
        &self,
        session: &mut Session<'_>,
        told: &Told,
        own: Option<&Running>,
    ) -> Result<Option<TreeId>> {
        let snapshots = self.ingest.snapshots;
        let Some(captured) = &told.captured else { return Ok(session.timeline.tree()) };
        let base = session.timeline.tree().unwrap_or(captured.tree);
        let times: FxHashMap<_, _> =
            captured.changed.iter().map(|(path, time)| (path, Timestamp(*time))).collect();
        let (mut outside, mut owned) = (Vec::new(), Vec::new());
        let changes = snapshots.diff(base, captured.tree)?;
        let is_contested = changes.iter().any(|change| own.is_none_or(|own| !own.names(&change.path)));
        let writers = match is_contested {
            true => self.ingest.store.writers_open_since(told.at.plus_seconds(-CLAIM_SECONDS))?,
            false => Vec::new(),
        };
        for change in changes {
            let (time, path) = (times.get(&change.path).copied(), change.path);
            let was_running = |call: &Running| call.is_loose && time.is_some_and(|time| time >= call.began);
            let writer = writers
                .iter()
                .find(|writer| writer.paths.contains(&path) && time.is_none_or(|time| time >= writer.at));
            // Its call may have been refused, and a script have done the work instead.
            let is_doubted =
                || own.into_iter().chain(&session.running).any(|call| call.is_opaque && was_running(call));
            if own.is_some_and(|own| own.names(&path)) {
                owned.push((path, change.after));
            } else if session.running.iter().any(|other| other.names(&path)) {
                // It waits for the end of that call.
            } else if writer.is_some_and(|writer| writer.session != session.timeline.key) {
                outside.push((path, change.after));
            } else if writer.is_some() && !is_doubted() {
                // It waits for a later batch.
            } else if own.is_some_and(was_running) {
                owned.push((path, change.after));
            } else if let Some(other) = session.running.iter_mut().find(|other| was_running(other)) {
                other.paths.push(path);
            } else {
                outside.push((path, change.after));
            }
        }
        let before = snapshots.edit_tree(base, &outside)?;
        session.timeline.reach(before, told.at)?;
        snapshots.edit_tree(before, &owned).map(Some)
    }

    fn end_call(&self, session: &mut Session<'_>, told: &Told, call: &Call) -> Result<()> {
        let Ingest { store, snapshots, .. } = self.ingest;
        let (key, name) = (session.timeline.key, self.name_of(call));
        let open = store.close_call(key, &name)?;
        let call = &Call { cwd: open.as_ref().map_or(&call.cwd, |open| &open.cwd).clone(), ..call.clone() };
        let own = match session.running.iter().position(|running| running.name == name) {
            Some(index) => session.running.remove(index),
            None => self.running(name, call, open.map(|open| open.at).unwrap_or_default())?,
        };
        let command = command_of(call, &self.places);
        let same_id =
            call.id.as_ref().map(|id| store.calls_with_id(key, id)).transpose()?.unwrap_or_default();
        let is_recent = |at: Timestamp| told.at <= at.plus_seconds(ECHO_SECONDS);
        let known = same_id
            .last()
            .filter(|known| known.hook_at.is_none_or(|at| is_recent(at) && known.command == command));
        if let Some(known) = known {
            store.note_hook(known.key, told.at)?;
            return self.take_changes(session, told, None).map(drop);
        }

        let after = self.take_changes(session, told, Some(&own))?;
        let before = session.timeline.tree();
        let was_missed = told.captured.is_none() && (own.is_loose || !own.paths.is_empty());
        let state = match session.timeline.last() {
            _ if after.is_none() || was_missed => StateQuality::Unknown,
            Some(last) if told.captured.is_none() => last.state,
            _ => StateQuality::Captured,
        };
        let summary = summary_of(&command);
        let step = session.timeline.push(NewStep {
            kind: StepKind::Call,
            at: told.at,
            summary,
            tree: after,
            state,
        })?;
        let (before, after) = if before == after { (self.on_disk, self.on_disk) } else { (before, after) };
        let states = before.zip(after).map(|(before, after)| States { before, after });
        let thread = told.event.thread.as_deref();
        let [prompt, task] = &told.event.task_path;
        let new = NewCall {
            call,
            command: &command,
            thread,
            prompt: match prompt {
                Some(text) => Some(store.add_prompt(key, None, text, told.at)?),
                None => store.last_prompt(key, None)?,
            },
            task: match task {
                Some(text) => Some(store.add_prompt(key, thread.or(Some("task")), text, told.at)?),
                None => thread.map(|_| store.last_prompt(key, thread)).transpose()?.flatten(),
            },
            hook_at: Some(told.at),
            transcript_at: None,
            states,
        };
        Findings::of(call, states, snapshots, &self.places)?.save(store, store.add_call(key, step, &new)?)
    }
}
