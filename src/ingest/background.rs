//! Commands that go on running after their call has returned.

use anyhow::Result;

use super::accesses::CallAccesses;
use super::context::IngestContext;
use super::timeline::{Causes, Destination, State, TimelineWriter};
use crate::hook::Writes;
use crate::model::{Call, StepId, StepKind, Timestamp};
use crate::store::{CallSpan, NewStep, States};

/// A background script that is not known to have ended is taken for a server after this long, and a
/// server writes no source file.
pub(super) const SCRIPT_SECONDS: i64 = 600;

/// The id of the work that a call left running, which is empty when the agent has none for it.
pub(super) fn job_name<'c>(call: &'c Call, writes: &Writes) -> Option<&'c str> {
    call.left_running.as_deref().or(writes.detaches.then_some(""))
}

/// Adds a second step for the call of the step `first`, with what it changed after it returned.
pub(super) fn add_late_step(
    context: IngestContext<'_>,
    writer: &mut TimelineWriter<'_>,
    to: Destination<'_>,
    first: StepId,
    at: Timestamp,
    state: State,
    causes: &Causes,
) -> Result<()> {
    let IngestContext { store, snapshots, .. } = context;
    let (Some(before), Some(after), Some(first)) =
        (writer.tree(to.worktree)?, state.tree, store.step_by_id(first)?)
    else {
        return Ok(());
    };
    writer.catch_up(to, at)?;
    let step =
        NewStep { kind: StepKind::Call, at, summary: first.summary, tree: state.tree, state: state.quality };
    let step = writer.push(to, step, CallSpan { began: Some(first.at), writes_unnamed: false }, causes)?;
    let states = States { before, after };
    CallAccesses::written(states, causes, snapshots)?.save(store, store.repeat_call(first.id, step, states)?)
}
