//! Adds the current worktree's files, as they are now, to a session.

use anyhow::Result;

use super::attribution::{Claimants, Owner, Running};
use super::jobs::{LateChange, add_late_changes, jobs_since};
use crate::ingest::context::IngestContext;
use crate::ingest::timeline::{Causes, Destination, State, TimelineWriter};
use crate::model::{Cause, StateQuality, StepKind, Timestamp, TreeId};
use crate::snapshot::WorkingCopy;
use crate::store::{CallSpan, Freedom, NewStep, OpenCall, SessionKey};

/// The name under which a wrapped command is an open call.
const WRAP: &str = "agentcov wrap";

/// Keeps hooks from taking what a wrapped command is about to change for a change from outside.
pub fn begin_wrap(context: IngestContext<'_>, session: SessionKey) -> Result<()> {
    context.store.save_open_call(&OpenCall {
        session,
        name: WRAP.into(),
        worktree: context.worktree.id.clone(),
        cwd: String::new(),
        // File times may be a tick behind the clock, and all older changes have just been captured.
        at: context.began.plus_seconds(-1),
        thread: None,
        paths: Vec::new(),
        freedom: Freedom::Any,
        held: Vec::new(),
        spans_turn: false,
    })
}

/// Adds a step of `kind`; an outside step only if there is a gap to bridge. Gives the number of the
/// session's last step.
pub fn add_present(
    context: IngestContext<'_>,
    session: SessionKey,
    kind: StepKind,
    summary: String,
    tree: TreeId,
) -> Result<u32> {
    let (to, at) = (Destination { session, worktree: &context.worktree.id }, context.began);
    let mut writer = TimelineWriter::new(context.store, context.snapshots);
    let step = NewStep { kind, at, summary, tree: Some(tree), state: StateQuality::Captured };
    if kind == StepKind::Wrap {
        context.store.close_call(session, WRAP)?;
    }
    let is_new = writer.last_of_session(session)?.is_none();
    let causes = if is_new || matches!(kind, StepKind::Outside | StepKind::Snapshot) {
        attribute_unrecorded(context, &mut writer, tree)?
    } else {
        Causes::presumed(&step)
    };
    if kind == StepKind::Outside {
        writer.reach(to, at, State::captured(tree), &causes)?;
    } else {
        if !is_new {
            writer.catch_up(to, at)?;
        }
        writer.push(to, step, CallSpan::default(), &causes)?;
    }
    let number = writer.last_of_session(session)?.map_or(0, |last| last.number);
    writer.finish()?;
    Ok(number)
}

/// Gives jobs the changes since the timeline's last step that are theirs, and the causes of the rest.
fn attribute_unrecorded(
    context: IngestContext<'_>,
    writer: &mut TimelineWriter<'_>,
    present: TreeId,
) -> Result<Causes> {
    let IngestContext { worktree, store, snapshots, began, .. } = context;
    let mut causes = Causes::all(Cause::Outside);
    let Some((last, known)) = writer.last(&worktree.id)?.and_then(|last| Some((last, last.tree?))) else {
        return Ok(causes);
    };
    let changes = snapshots.diff(known, present)?;
    let times = WorkingCopy::new(snapshots, worktree).change_times(known, &changes)?;
    let jobs = jobs_since(context, &worktree.id, times.iter().copied().min())?;
    let open =
        store.open_calls_since(Timestamp::default())?.into_iter().filter(|call| call.worktree == worktree.id);
    let running: Vec<_> = open.map(|call| Running { call, will_end: false }).collect();
    let claimants = Claimants { now: began, ended: None, running: &Vec::from_iter(&running), jobs: &jobs };
    let mut late = Vec::new();
    for (change, time) in changes.into_iter().zip(times) {
        let (path, time) = (change.path, Some(time));
        match claimants.owner(&path, time) {
            Owner::Job(job, cause) => late.push(LateChange { job, path, entry: change.after, cause, time }),
            Owner::Outside(Cause::Outside) if last.state == StateQuality::Unknown => {
                causes.set(&path, Cause::Guess, Some(last.at));
            }
            Owner::Outside(cause) => causes.set(&path, cause, time),
            // The step must hold all of today's files, so nothing can wait for a running call.
            Owner::Ended(_) | Owner::Named | Owner::Held(..) => causes.set(&path, Cause::Guess, time),
        }
    }
    add_late_changes(context, writer, &worktree.id, &jobs, late, began)?;
    Ok(causes)
}
