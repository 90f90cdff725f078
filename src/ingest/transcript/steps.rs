//! Replays runs of calls, and adds their steps to the timelines.
//!
//! The steps of all timelines are written in one time order, so that a session that spans worktrees is
//! numbered in the order in which it worked.

use std::collections::VecDeque;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::folders::Checkouts;
use super::runs::{Plan, Run, follows_on, plan, start_time};
use super::session::SessionImport;
use crate::ingest::accesses::CallAccesses;
use crate::ingest::background::add_late_step;
use crate::ingest::call::TranscriptCall;
use crate::ingest::context::IngestContext;
use crate::ingest::label::summary_of;
use crate::ingest::paths::PathMapper;
use crate::ingest::replay::{self, EndState, Rebuilt, RebuiltCall, ReplayContext, SlotState, StartState};
use crate::ingest::timeline::{Causes, Destination, State, TimelineWriter};
use crate::model::{Cause, StateQuality, StepId, StepKind, TreeId, WorktreeId};
use crate::repo::{Git, Worktree};
use crate::snapshot::{NoStates, SnapshotStore, WorkingCopy};
use crate::store::{CallSpan, NewStep, States, StoredStep};
use crate::sys::parallel;

/// The states around the calls of a run, and the lines that each call showed or wrote.
struct Replayed {
    start: StartState,
    rebuilt: Rebuilt,
    accesses: Vec<CallAccesses>,
}

/// One timeline, with the runs that have yet to go in.
struct Lane {
    id: WorktreeId,
    worktree: Worktree,
    /// The worktree's files now, if it still exists.
    on_disk: Option<TreeId>,
    runs: VecDeque<(Run, Option<Replayed>)>,
    /// The steps of the first run's calls so far.
    steps: Vec<StepId>,
    /// The gap step that steps are being inserted before.
    next: Option<StoredStep>,
    /// No run has gone in at this place yet.
    is_at_stored_step: bool,
}

/// Gives each call a step. `calls` must have each session's calls in order.
pub(super) fn add_calls(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    writer: &mut TimelineWriter<'_>,
    sessions: &mut [SessionImport<'_>],
    calls: Vec<TranscriptCall>,
) -> Result<()> {
    let mut lanes = Vec::new();
    for Plan { id, worktree, runs } in plan(context.store, checkouts, sessions, calls)? {
        let (on_disk, runs) =
            (files_on_disk(context, &worktree)?, runs.into_iter().map(|run| (run, None)).collect());
        lanes.push(Lane {
            id,
            worktree,
            on_disk,
            runs,
            steps: Vec::new(),
            next: None,
            is_at_stored_step: true,
        });
    }
    replay_independent_runs(context, sessions, &mut lanes)?;
    loop {
        let next_call = |lane: &Lane| Some(lane.runs.front()?.0.order[lane.steps.len()]);
        let Some(lane) =
            lanes.iter_mut().filter(|lane| !lane.runs.is_empty()).min_by_key(|lane| next_call(lane))
        else {
            return Ok(());
        };
        if lane.steps.is_empty() {
            lane.begin_run(context, checkouts, writer, sessions)?;
        }
        lane.add_next_call(context, writer, sessions)?;
    }
}

/// Gives a session that has made no call its start.
pub(super) fn add_bare_start(
    context: IngestContext<'_>,
    checkouts: &Checkouts<'_>,
    writer: &mut TimelineWriter<'_>,
    session: &SessionImport<'_>,
) -> Result<()> {
    let (folder, at) = (&session.folders[0], session.transcript.started);
    let to = Destination { session: session.key, worktree: &folder.worktree };
    if writer.last(to.worktree)?.is_some() {
        return writer.catch_up(to, at);
    }
    let worktree = checkouts.worktree(&folder.worktree, &folder.root);
    let start = StartState { at, stored: None, commit: session.transcript.commit.clone() };
    let on_disk = files_on_disk(context, &worktree)?;
    let end = EndState { tree: on_disk, on_disk, ..EndState::default() };
    let replayed =
        replay(replay_context(context, &worktree), context.snapshots, &folder.mapper, &[], start, end)?;
    writer.reach(to, at, replayed.rebuilt.start, &Causes::all(Cause::Outside))
}

fn files_on_disk(context: IngestContext<'_>, worktree: &Worktree) -> Result<Option<TreeId>> {
    if worktree.id == context.worktree.id {
        return Ok(context.present_tree());
    }
    if !worktree.exists() || !worktree.config.record {
        return Ok(None);
    }
    worktree.repository.remember(worktree)?;
    match WorkingCopy::new(context.snapshots, worktree).lock()?.capture() {
        Err(error) if error.is::<NoStates>() => Ok(None),
        capture => Ok(Some(capture?.tree)),
    }
}

fn replay_context<'a>(context: IngestContext<'a>, worktree: &'a Worktree) -> Option<ReplayContext<'a>> {
    let IngestContext { worktree: current, snapshots, repo_cache, .. } = context;
    Some(ReplayContext {
        current,
        present: context.present?,
        worktree,
        snapshots,
        cache: repo_cache,
        programs: context.programs,
    })
}

/// Replays in parallel the runs that follow on from nothing that is stored.
fn replay_independent_runs(
    context: IngestContext<'_>,
    sessions: &[SessionImport<'_>],
    lanes: &mut [Lane],
) -> Result<()> {
    let mut work = Vec::new();
    for (lane_index, lane) in lanes.iter().enumerate() {
        let (mut seen, mut last_place) = (FxHashSet::default(), None);
        for (run_index, (run, _)) in lane.runs.iter().enumerate() {
            let own: FxHashSet<_> = run.calls.iter().map(|call| call.session).collect();
            let mut is_independent = last_place.replace(run.next) == Some(run.next) && own.is_disjoint(&seen);
            for session in &own {
                is_independent &= context.store.last_step(sessions[*session].key)?.is_none();
            }
            seen.extend(own);
            let next = run.next.map(|next| context.store.stored_step(next)).transpose()?.flatten();
            if is_independent
                || run_index == 0
                    && context
                        .store
                        .step_before(&lane.id, next.map_or(i64::MAX, |next| next.position))?
                        .is_none()
            {
                let (start, end) = (fresh_start(sessions, run), lane.end_state(sessions, run, next, false));
                work.push((lane_index, run_index, run, replay_context(context, &lane.worktree), start, end));
            }
        }
    }
    // The longest go first, so that no core is left alone with one at the end.
    work.sort_by_key(|(_, _, run, ..)| std::cmp::Reverse(run.calls.len()));
    let snapshots = context.snapshots;
    let done = parallel::map(&work, 1, |(lane, index, run, context, start, end)| {
        anyhow::Ok((
            *lane,
            *index,
            replay(*context, snapshots, &run.mapper, &run.calls, start.clone(), *end)?,
        ))
    });
    for done in done {
        let (lane, index, replayed) = done?;
        lanes[lane].runs[index].1 = Some(replayed);
    }
    Ok(())
}

fn fresh_start(sessions: &[SessionImport<'_>], run: &Run) -> StartState {
    let first = &run.calls[0];
    let session = &sessions[first.session];
    // A worktree that the session moved to may be younger than the session.
    let began = Some(first.call.started).filter(|began| began.is_known()).unwrap_or(first.at);
    let at = if first.folder == 0 { start_time(session, first) } else { began };
    StartState { at, stored: None, commit: first.commit.clone() }
}

fn replay(
    context: Option<ReplayContext<'_>>,
    snapshots: &SnapshotStore,
    mapper: &PathMapper,
    calls: &[TranscriptCall],
    start: StartState,
    end: EndState,
) -> Result<Replayed> {
    let rebuilt = match context {
        Some(context) => replay::rebuild(context, mapper, calls, &start, end)?,
        None => {
            let unknown = || SlotState {
                state: State::UNKNOWN,
                causes: Causes::all(Cause::Guess),
                by_jobs: Vec::new(),
            };
            let calls = calls.iter().map(|_| RebuiltCall {
                before: unknown(),
                after: unknown(),
                reads: Default::default(),
            });
            Rebuilt { start: State::UNKNOWN, calls: calls.collect() }
        }
    };
    let pairs: Vec<_> = calls.iter().zip(&rebuilt.calls).collect();
    let accesses = parallel::map(&pairs, 64, |(call, rebuilt)| {
        // In an inferred state we may know which command changed a file, but not exactly which lines.
        let SlotState { state, causes, .. } = &rebuilt.after;
        let causes = if state.quality < StateQuality::Replayed { &causes.only_edits_exact() } else { causes };
        CallAccesses::of(&call.call, states_of(rebuilt), causes, snapshots, mapper)
    });
    Ok(Replayed { accesses: accesses.into_iter().collect::<Result<_>>()?, rebuilt, start })
}

fn states_of(call: &RebuiltCall) -> Option<States> {
    Some(States { before: call.before.state.tree?, after: call.after.state.tree? })
}

impl Lane {
    fn end_state(
        &self,
        sessions: &[SessionImport<'_>],
        run: &Run,
        next: Option<StoredStep>,
        has_stored_start: bool,
    ) -> EndState {
        let unknown = EndState { on_disk: self.on_disk, ..EndState::default() };
        match next {
            _ if run.calls.iter().any(|call| sessions[call.session].has_more) => unknown,
            // Only a start is sure to have noticed every change.
            Some(next) => {
                let is_complete = next.kind == StepKind::Start && next.state == StateQuality::Captured;
                EndState {
                    tree: next.tree,
                    at: Some(next.at),
                    is_partial: has_stored_start && !is_complete,
                    ..unknown
                }
            }
            None => EndState { tree: self.on_disk, ..unknown },
        }
    }

    /// Moves to the place of the first run, and replays it unless that was done ahead.
    fn begin_run(
        &mut self,
        context: IngestContext<'_>,
        checkouts: &Checkouts<'_>,
        writer: &mut TimelineWriter<'_>,
        sessions: &[SessionImport<'_>],
    ) -> Result<()> {
        if let (Some(next), None) = (self.runs[0].0.next, self.next) {
            self.next = Some(writer.begin_insertion(&self.id, next)?);
        }
        let (run, None) = &self.runs[0] else { return Ok(()) };
        let mut start = fresh_start(sessions, run);
        if let Some(last) = writer.last(&self.id)?.filter(|last| last.tree.is_some())
            && self.continues(context, checkouts, sessions, &last, &start)?
        {
            start = StartState { at: last.at, stored: Some(State::after(&last)), commit: None };
        }
        let end = self.end_state(sessions, run, self.next, start.stored.is_some());
        let replayed = replay(
            replay_context(context, &self.worktree),
            context.snapshots,
            &run.mapper,
            &run.calls,
            start,
            end,
        )?;
        self.runs[0].1 = Some(replayed);
        Ok(())
    }

    /// Whether the first run went on with the files that the step `last` left.
    fn continues(
        &self,
        context: IngestContext<'_>,
        checkouts: &Checkouts<'_>,
        sessions: &[SessionImport<'_>],
        last: &StoredStep,
        start: &StartState,
    ) -> Result<bool> {
        let (run, store) = (&self.runs[0].0, context.store);
        if run.calls.iter().any(|call| sessions[call.session].key == last.session) {
            return Ok(true);
        }
        if !self.is_at_stored_step || !run.calls[0].at.is_known() {
            return Ok(false);
        }
        let last_root = store.transcript_cursors(Some(last.session))?.pop().and_then(|cursor| cursor.root);
        let was_local = last_root.is_none_or(|root| checkouts.map.root_of(&root).is_some());
        if !run.mapper.is_local() || !was_local {
            return Ok(false);
        }
        let has_steps = store.last_position(sessions[run.calls[0].session].key, &self.id)?.is_some();
        let (from, to) = ((last.at, None), (start.at, start.commit.as_deref()));
        Ok(has_steps
            || Git::open(&self.worktree)?.is_none_or(|git| follows_on(&git, &git.checkouts(), from, to)))
    }

    fn add_next_call(
        &mut self,
        context: IngestContext<'_>,
        writer: &mut TimelineWriter<'_>,
        sessions: &mut [SessionImport<'_>],
    ) -> Result<()> {
        let (index, (run, Some(replayed))) = (self.steps.len(), &self.runs[0]) else {
            unreachable!("the run has begun")
        };
        let (call, rebuilt) = (&run.calls[index], &replayed.rebuilt.calls[index]);
        let session = &sessions[call.session];
        let to = Destination { session: session.key, worktree: &self.id };
        let is_new = writer.last_of_session(session.key)?.is_none();
        let gap_time = if is_new { start_time(session, call) } else { call.at };
        if index == 0 && replayed.start.stored.is_none() {
            // Nothing says how the files got from the timeline's last step to this start.
            writer.reach(to, gap_time, replayed.rebuilt.start, &Causes::all(Cause::Guess))?;
        }
        if is_new && writer.last(&self.id)?.is_some_and(|last| last.at > gap_time) {
            // Changes must be in time order, so a start that is older than the last step holds none.
            writer.catch_up(to, gap_time)?;
        }
        self.add_late_steps(context, writer, sessions, call, &rebuilt.before)?;
        let gap_time = if writer.last_of_session(session.key)?.is_none() { gap_time } else { call.at };
        writer.reach(to, gap_time, rebuilt.before.state, &rebuilt.before.causes)?;

        let State { tree, quality } = rebuilt.after.state;
        let step = NewStep {
            kind: StepKind::Call,
            at: call.at,
            summary: summary_of(&call.command),
            tree,
            state: quality,
        };
        let span = CallSpan {
            began: Some(call.call.started).filter(|at| at.is_known()),
            writes_unnamed: call.writes.needs_scan(),
        };
        let step = writer.push(to, step, span, &rebuilt.after.causes)?;
        let key = context.store.add_call(session.key, step, &call.to_store(states_of(rebuilt)))?;
        replayed.accesses[index].save(context.store, key)?;
        let imported = &mut sessions[call.session].imported;
        imported.new_calls += 1;
        imported.reads += rebuilt.reads;

        self.steps.push(step);
        if self.steps.len() == run.calls.len() { self.end_run(writer) } else { Ok(()) }
    }

    /// Adds the steps for what background jobs changed in the gap before `call`.
    fn add_late_steps(
        &self,
        context: IngestContext<'_>,
        writer: &mut TimelineWriter<'_>,
        sessions: &[SessionImport<'_>],
        call: &TranscriptCall,
        gap: &SlotState,
    ) -> Result<()> {
        let (snapshots, mut by_job) = (context.snapshots, FxHashMap::<usize, Vec<_>>::default());
        let Some(after) = gap.state.tree else { return Ok(()) };
        for (job, path) in &gap.by_jobs {
            by_job.entry(*job).or_default().push((path.clone(), snapshots.entry(after, path)?));
        }
        for (job, files) in by_job {
            let (Some(before), Some(first)) = (writer.tree(&self.id)?, self.steps.get(job)) else { continue };
            let to =
                Destination { session: sessions[self.runs[0].0.calls[job].session].key, worktree: &self.id };
            let state = State { tree: Some(snapshots.edit_tree(before, &files)?), ..gap.state };
            add_late_step(context, writer, to, *first, call.at, state, &gap.causes)?;
        }
        Ok(())
    }

    fn end_run(&mut self, writer: &mut TimelineWriter<'_>) -> Result<()> {
        let done = self.runs.pop_front().and_then(|(run, _)| run.next);
        self.steps.clear();
        self.is_at_stored_step = self.runs.front().is_none_or(|(run, _)| run.next != done);
        if self.is_at_stored_step && self.next.take().is_some() {
            writer.end_insertion(&self.id, self.on_disk)?;
        }
        Ok(())
    }
}
