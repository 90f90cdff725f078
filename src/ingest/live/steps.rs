//! Adds the steps that a chunk of hook records describes.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attribution::{Claimants, Ended, Owner, Running};
use super::disk::Disk;
use super::jobs::{LateChange, add_late_changes, job_of, jobs_since};
use super::record::HookRecord;
use crate::hook::Writes;
use crate::hook::inbox::Captured;
use crate::ingest::accesses::CallAccesses;
use crate::ingest::context::IngestContext;
use crate::ingest::label::{command_of, summary_of};
use crate::ingest::paths::PathMapper;
use crate::ingest::timeline::{Causes, Destination, State, TimelineWriter};
use crate::model::{
    Call, Cause, HookKind, RelPath, SessionId, StateQuality, StepId, StepKind, Timestamp, TreeId, WorktreeId,
};
use crate::shell::Reach;
use crate::store::{CallSpan, Freedom, NewCall, NewStep, OpenCall, SessionKey, States, Store};

/// Hooks installed both for the user and for the repository report a call twice within this time.
const ECHO_SECONDS: i64 = 30;
/// Some calls fire no hook when they fail. They are forgotten after this long.
const OPEN_CALL_SECONDS: i64 = 24 * 3600;

/// `latest` is a capture of the current worktree that was made after all the records.
pub(super) fn add_steps(
    context: IngestContext<'_>,
    records: &[HookRecord],
    latest: Option<&Captured>,
) -> Result<()> {
    let IngestContext { worktree, store, snapshots, .. } = context;
    let Some(first) = records.first() else { return Ok(()) };
    let mut writer = TimelineWriter::new(store, snapshots);
    let mut worktrees: FxHashMap<&WorktreeId, (PathMapper, Disk)> = FxHashMap::default();
    let (mut sessions, mut endings) = (Vec::new(), FxHashSet::default());
    for record in records {
        let id = &record.worktree;
        if !worktrees.contains_key(id) {
            let (latest, fallback) =
                if *id == worktree.id { (latest, context.present_tree()) } else { (None, writer.tree(id)?) };
            let mapper = if *id == worktree.id {
                PathMapper::local(worktree)
            } else {
                let unknown =
                    || worktree.repository.worktree_at(record.root.as_deref().unwrap_or_default().as_ref());
                PathMapper::local(&worktree.repository.worktree(id)?.unwrap_or_else(unknown))
            };
            worktrees.insert(id, (mapper, Disk::new(snapshots, id, records, latest, fallback)?));
        }
        let (mapper, _) = worktrees.get_mut(id).expect("it was just inserted");
        if let Some(root) = &record.root {
            mapper.add_root(root);
        }
        let session = store.session_key(&SessionId(record.event.session.clone()), record.agent)?;
        sessions.push(session);
        if let HookKind::CallEnded(call) = &record.event.kind {
            endings.insert((session, name_of(record, call, mapper)));
        }
    }

    let forgotten = first.at.plus_seconds(-OPEN_CALL_SECONDS);
    let resume =
        |call: OpenCall| Running { will_end: endings.contains(&(call.session, call.name.clone())), call };
    let mut running: Vec<_> = store.open_calls_since(forgotten)?.into_iter().map(resume).collect();
    for (index, (record, session)) in records.iter().zip(sessions).enumerate() {
        let (mapper, disk) = worktrees.get_mut(&record.worktree).expect("every worktree was added above");
        disk.advance(snapshots, index, record.captured.as_ref())?;
        if record.repeats_one_of(&records[..index]) {
            continue;
        }
        let to = Destination { session, worktree: &record.worktree };
        Moment { context, record, to, mapper, disk, writer: &mut writer, running: &mut running }
            .apply(&endings)?;
    }

    store.clear_open_calls()?;
    running.iter().try_for_each(|running| store.save_open_call(&running.call))?;
    store.forget_formatters_before(forgotten)?;
    let last_fired: FxHashMap<_, _> = records.iter().map(|record| (record.agent, record.at)).collect();
    last_fired.into_iter().try_for_each(|(agent, at)| store.note_hook_fired(agent, at))?;
    writer.finish()
}

/// What joins the start of a call to its end.
fn name_of(record: &HookRecord, call: &Call, mapper: &PathMapper) -> String {
    let name = call.id.clone().unwrap_or_else(|| command_of(call, mapper));
    if record.is_extra { format!("{name} in {}", record.worktree) } else { name }
}

/// One record, and all that it can change.
struct Moment<'m, 'a> {
    context: IngestContext<'a>,
    record: &'m HookRecord,
    to: Destination<'m>,
    mapper: &'m PathMapper,
    disk: &'m Disk,
    writer: &'m mut TimelineWriter<'a>,
    /// Of every session and worktree.
    running: &'m mut Vec<Running>,
}

/// What the call that has just ended did.
struct OwnChanges {
    after: Option<TreeId>,
    paths: Vec<RelPath>,
    causes: Causes,
}

impl Moment<'_, '_> {
    fn apply(&mut self, endings: &FxHashSet<(SessionKey, String)>) -> Result<()> {
        let (store, session, HookRecord { event, at, .. }) =
            (self.context.store, self.to.session, self.record);
        if let Some(transcript) = &event.transcript {
            store.follow(session, transcript)?;
        }
        self.start_session()?;
        if !matches!(event.kind, HookKind::CallEnded(_)) {
            store.end_formatters(session, event.thread.as_deref(), *at)?;
        }
        match &event.kind {
            HookKind::CallEnded(call) => return self.end_call(call),
            HookKind::CallStarted(call) => {
                let name = name_of(self.record, call, self.mapper);
                let will_end = endings.contains(&(session, name.clone()));
                return self.start_call(call, name, will_end);
            }
            HookKind::Prompt(text) => {
                store.add_prompt(session, event.thread.as_deref(), text, *at)?;
                self.end_turn()?;
            }
            HookKind::JobEnded(name) => store.end_job(session, name, *at)?,
            HookKind::SessionStarted | HookKind::TurnEnded => self.end_turn()?,
        }
        self.attribute_changes(None, &[]).map(drop)
    }

    /// Gives a new session its start, unless the record's capture will.
    fn start_session(&mut self) -> Result<()> {
        let HookRecord { at, captured, event, .. } = self.record;
        let last = self.writer.last(self.to.worktree)?.filter(|last| last.tree.is_some());
        let is_started = self.writer.last_of_session(self.to.session)?.is_some();
        if let Some(last) = last {
            let is_rebuilt = matches!(last.state, StateQuality::Replayed | StateQuality::Inferred);
            if is_started || !is_rebuilt && captured.is_some() {
                return Ok(());
            }
            if !is_rebuilt {
                return self.writer.catch_up(self.to, *at);
            }
        }
        // Hooks installed midway may first see the end of a call, whose changes are no part of the start.
        let tree = match (&event.kind, captured) {
            (HookKind::CallEnded(_), Some(Captured { before: Some(before), .. })) => Some(*before),
            _ => self.disk.captured,
        };
        let is_late = captured.is_none() && self.disk.missed_until > Some(*at);
        let quality = if tree.is_none() || is_late { StateQuality::Unknown } else { StateQuality::Captured };
        self.writer.reach(self.to, *at, State { tree, quality }, &Causes::all(Cause::Outside))
    }

    fn end_turn(&mut self) -> Result<()> {
        if self.record.event.thread.is_some() {
            return Ok(());
        }
        for running in self.running.iter_mut().filter(|running| running.call.session == self.to.session) {
            running.call.spans_turn = true;
        }
        self.context.store.end_turn_of_jobs(self.to.session, self.record.at)
    }

    fn position_of(&self, name: &str) -> Option<usize> {
        self.running
            .iter()
            .position(|running| running.call.session == self.to.session && running.call.name == name)
    }

    fn start_call(&mut self, call: &Call, name: String, will_end: bool) -> Result<()> {
        if let Some(index) = self.position_of(&name) {
            let earlier = &self.running[index].call;
            if !earlier.spans_turn && self.record.at <= earlier.at.plus_seconds(ECHO_SECONDS) {
                return Ok(());
            }
            // Some models use one id again and again, and the earlier call never ended.
            self.running.remove(index);
        }
        let call = self.open(call, &Writes::of(call), name, self.record.at)?;
        self.attribute_changes(None, &call.paths)?;
        self.running.push(Running { call, will_end });
        Ok(())
    }

    fn open(&self, call: &Call, writes: &Writes, name: String, at: Timestamp) -> Result<OpenCall> {
        let freedom = match writes.reach {
            Reach::Anything => Freedom::Any,
            _ if writes.needs_scan() => Freedom::Incidental,
            _ => Freedom::Named,
        };
        Ok(OpenCall {
            session: self.to.session,
            name,
            worktree: self.to.worktree.clone(),
            cwd: call.cwd.clone(),
            at,
            thread: self.record.event.thread.clone(),
            paths: self.locate(writes.paths())?,
            freedom,
            held: Vec::new(),
            spans_turn: false,
        })
    }

    /// A write to a link may replace the link, or change the file that it leads to.
    fn locate(&self, named: impl Iterator<Item = String>) -> Result<Vec<RelPath>> {
        let mut paths = Vec::new();
        for path in named.filter_map(|path| self.mapper.locate(&path)) {
            if let Some(tree) = self.disk.captured {
                paths.extend(self.mapper.follow_links(self.context.snapshots, tree, path.clone())?);
            }
            paths.push(path);
        }
        paths.dedup();
        Ok(paths)
    }

    /// Adds the steps for what the record's capture shows others to have changed, and gives what the call
    /// that has `ended` changed. `starting` are the files of a call that is about to write them.
    fn attribute_changes(&mut self, ended: Option<Ended<'_>>, starting: &[RelPath]) -> Result<OwnChanges> {
        let (snapshots, worktree, now) = (self.context.snapshots, self.to.worktree, self.record.at);
        let last = self.writer.last(worktree)?;
        let mut own = OwnChanges {
            after: last.and_then(|last| last.tree),
            paths: Vec::new(),
            causes: Causes::all(Cause::Command),
        };
        let Some(captured) = &self.record.captured else { return Ok(own) };
        let changes = snapshots.diff(own.after.unwrap_or(captured.tree), captured.tree)?;
        let time_of = |path: &RelPath| self.disk.change_times.get(path).copied();
        let contested = changes
            .iter()
            .filter(|change| ended.as_ref().is_none_or(|ended| !ended.call.paths.contains(&change.path)));
        let jobs =
            jobs_since(self.context, worktree, contested.filter_map(|change| time_of(&change.path)).min())?;
        let here: Vec<_> =
            (0..self.running.len()).filter(|index| self.running[*index].call.worktree == *worktree).collect();
        let claimants = Claimants {
            now,
            ended,
            running: &Vec::from_iter(here.iter().map(|index| &self.running[*index])),
            jobs: &jobs,
        };
        let owners: Vec<_> =
            changes.iter().map(|change| claimants.owner(&change.path, time_of(&change.path))).collect();

        // A call whose hook ran out of time can have made any of these changes.
        let missed = last.filter(|last| last.state == StateQuality::Unknown).map(|last| last.at);
        let (mut owned, mut late, mut outside) = (Vec::new(), Vec::new(), Vec::new());
        let mut outside_causes = Causes::all(Cause::Outside);
        for (change, owner) in changes.into_iter().zip(owners) {
            let (time, path, entry) = (time_of(&change.path), change.path, change.after);
            let (cause, since) = match owner {
                Owner::Outside(Cause::Outside) if missed.is_some() => (Cause::Guess, missed),
                Owner::Outside(cause) => (cause, time),
                // If it waited any longer, it would pass for the work of the call that is starting.
                Owner::Held(..) if starting.contains(&path) => (Cause::Guess, time),
                Owner::Held(index, cause) => {
                    let held = &mut self.running[here[index]].call.held;
                    if held.iter().all(|(held, _)| *held != path) {
                        held.push((path, cause));
                    }
                    continue;
                }
                Owner::Named => continue,
                Owner::Job(job, cause) => {
                    late.push(LateChange { job, path, entry, cause, time });
                    continue;
                }
                Owner::Ended(cause) => {
                    own.causes.set(&path, cause, time);
                    owned.push((path, entry));
                    continue;
                }
            };
            outside_causes.set(&path, cause, since);
            outside.push((path, entry));
        }
        add_late_changes(self.context, self.writer, worktree, &jobs, late, now)?;
        let before = snapshots.edit_tree(self.writer.tree(worktree)?.unwrap_or(captured.tree), &outside)?;
        self.writer.reach(self.to, now, State::captured(before), &outside_causes)?;
        own.after = Some(snapshots.edit_tree(before, &owned)?);
        own.paths = owned.into_iter().map(|(path, _)| path).collect();
        Ok(own)
    }

    fn end_call(&mut self, call: &Call) -> Result<()> {
        let (store, HookRecord { at, captured, .. }) = (self.context.store, self.record);
        let name = name_of(self.record, call, self.mapper);
        let started = self.position_of(&name).map(|index| self.running.remove(index).call);
        // The end of a call may name the folder that it moved to.
        let call =
            &Call { cwd: started.as_ref().map_or(&call.cwd, |started| &started.cwd).clone(), ..call.clone() };
        let command = command_of(call, self.mapper);
        if self.is_known(call, &command)? {
            return self.attribute_changes(None, &[]).map(drop);
        }
        store.end_formatters(self.to.session, self.record.event.thread.as_deref(), *at)?;
        if let Some(job) = &call.ended_job {
            store.end_job(self.to.session, job, *at)?;
        }

        let writes = Writes::of(call);
        let mut open = self.open(call, &writes, name, Timestamp::default())?;
        if let Some(started) = started {
            (open.at, open.spans_turn) = (started.at, started.spans_turn);
            if started.worktree == open.worktree {
                open.held = started.held;
            }
        }
        let spelled_out = self.locate(writes.spelled_out())?;
        let own = self.attribute_changes(Some(Ended { call: &open, spelled_out: &spelled_out }), &[])?;
        self.writer.catch_up(self.to, *at)?;
        let last = self.writer.last(self.to.worktree)?;
        let was_missed = captured.is_none() && (open.freedom > Freedom::Named || !open.paths.is_empty());
        let state = match last {
            _ if own.after.is_none() || was_missed => StateQuality::Unknown,
            Some(last) if captured.is_none() => last.state,
            _ => StateQuality::Captured,
        };
        let step =
            NewStep { kind: StepKind::Call, at: *at, summary: summary_of(&command), tree: own.after, state };
        let span =
            CallSpan { began: Some(open.at).filter(|at| at.is_known()), writes_unnamed: writes.needs_scan() };
        let step = self.writer.push(self.to, step, span, &own.causes)?;
        if let Some(job) = job_of(call, &writes, &open, &own.paths, step, *at) {
            store.save_job(&job)?;
        }

        let before = last.and_then(|last| last.tree);
        let (before, after) =
            if before == own.after { (self.disk.readable, self.disk.readable) } else { (before, own.after) };
        let states = before.zip(after).map(|(before, after)| States { before, after });
        self.add_call(store, step, call, &command, states, &own.causes)
    }

    /// Whether the call is stored already, from its transcript or from a second set of hooks.
    fn is_known(&self, call: &Call, command: &str) -> Result<bool> {
        let (store, now) = (self.context.store, self.record.at);
        let Some(id) = &call.id else { return Ok(false) };
        let same_id = store.calls_with_id(self.to.session, id)?;
        let Some(known) = same_id.iter().rfind(|known| known.worktree == *self.to.worktree) else {
            return Ok(false);
        };
        let is_same =
            known.hook_at.is_none_or(|at| now <= at.plus_seconds(ECHO_SECONDS) && known.command == command);
        if is_same {
            store.note_hook(known.key, now)?;
        }
        Ok(is_same)
    }

    fn add_call(
        &self,
        store: &Store,
        step: StepId,
        call: &Call,
        command: &str,
        states: Option<States>,
        causes: &Causes,
    ) -> Result<()> {
        let (session, HookRecord { at, event, .. }) = (self.to.session, self.record);
        let (thread, [prompt, task]) = (event.thread.as_deref(), &event.task_path);
        let prompt = match prompt {
            Some(text) => Some(store.add_prompt(session, None, text, *at)?),
            None => store.last_prompt(session, None)?,
        };
        let task = match task {
            Some(text) => Some(store.add_prompt(session, thread.or(Some("task")), text, *at)?),
            None if thread.is_some() => store.last_prompt(session, thread)?,
            None => None,
        };
        let new = NewCall {
            call,
            command,
            thread,
            prompt,
            task,
            hook_at: Some(*at),
            transcript_at: None,
            is_copy: false,
            states,
        };
        let accesses = CallAccesses::of(call, states, causes, self.context.snapshots, self.mapper)?;
        accesses.save(store, store.add_call(session, step, &new)?)
    }
}
