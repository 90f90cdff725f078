//! Matches a transcript's calls with those that its session has already, from hooks or an earlier reading.
//!
//! A call that both a hook and the transcript report is one step. The hook gives its files, and the
//! transcript what the model saw.

use anyhow::Result;

use super::batch::agent_of;
use super::session::SessionImport;
use crate::ingest::accesses::CallAccesses;
use crate::ingest::call::TranscriptCall;
use crate::ingest::context::IngestContext;
use crate::ingest::timeline::Causes;
use crate::model::{Cause, Output, StateQuality, StepId};
use crate::store::{KnownCall, NewCall, States, StoredStep};

/// The calls of a session that need steps of their own.
#[derive(Default)]
pub(super) struct NewCalls {
    /// From before the hooks began to record it.
    pub earlier: Vec<TranscriptCall>,
    /// From after its last step.
    pub later: Vec<TranscriptCall>,
    /// Copied from the session that it was forked from.
    pub copies: Vec<TranscriptCall>,
}

/// Confirms the calls that hooks reported, and attaches those that hooks missed to the step before
/// them, so that numbers stay the same. Gives the rest.
pub(super) fn match_calls(
    context: IngestContext<'_>,
    session: &mut SessionImport<'_>,
    calls: Vec<TranscriptCall>,
    mut is_copy: impl FnMut(&TranscriptCall) -> Result<bool>,
) -> Result<NewCalls> {
    let (store, mut new) = (context.store, NewCalls::default());
    let Some((start, last)) = store.first_step(session.key)?.zip(store.last_step(session.key)?) else {
        for call in calls {
            if is_copy(&call)? { &mut new.copies } else { &mut new.later }.push(call);
        }
        return Ok(new);
    };
    let mut unconfirmed = store.unconfirmed_calls(session.key)?;
    let mut previous = store.last_confirmed_call(session.key)?;
    for call in calls {
        let is_copy = is_copy(&call)?;
        match find_known(context, session, &call, &mut unconfirmed)? {
            Some(known) => {
                let missed = std::mem::take(&mut new.later);
                attach_missed(context, session, &missed, previous.as_ref(), &start)?;
                if known.transcript_at.is_none() {
                    confirm(context, session, &call, &known)?;
                }
                previous = Some(known);
            }
            None if is_copy => new.copies.push(call),
            None if previous.is_none() && start.state == StateQuality::Captured && call.at < start.at => {
                new.earlier.push(call)
            }
            None => new.later.push(call),
        }
    }
    if last.state == StateQuality::Captured {
        // A capture after a call already holds whatever that call changed.
        let is_covered =
            |call: &&TranscriptCall| call.at < last.at || !call.writes.is_possible() || call.call.failed;
        let later = new.later.split_off(new.later.iter().take_while(is_covered).count());
        let missed = std::mem::replace(&mut new.later, later);
        attach_missed(context, session, &missed, previous.as_ref(), &start)?;
    }
    Ok(new)
}

/// The stored call that `call` is.
fn find_known(
    context: IngestContext<'_>,
    session: &SessionImport<'_>,
    call: &TranscriptCall,
    unconfirmed: &mut Vec<KnownCall>,
) -> Result<Option<KnownCall>> {
    let same_id = context.store.calls_with_id(session.key, call.call.id.as_deref().unwrap_or_default())?;
    let has_loose_times = agent_of(session.transcript).has_loose_times();
    let read_before =
        same_id.iter().find(|known| known.transcript_at.is_some_and(|at| has_loose_times || at == call.at));
    if let Some(known) = read_before.or_else(|| same_id.iter().find(|known| known.transcript_at.is_none())) {
        unconfirmed.retain(|other| other.key != known.key);
        return Ok(Some(known.clone()));
    }
    let twin = unconfirmed.iter().position(|known| is_twin(session, call, known));
    Ok(twin.map(|twin| unconfirmed.remove(twin)))
}

/// Whether a hook's call is `call` under another id, or under none. Some hooks give no id, and old
/// transcripts lack the ids of the calls that a script made.
fn is_twin(session: &SessionImport<'_>, call: &TranscriptCall, known: &KnownCall) -> bool {
    let agent = agent_of(session.transcript);
    let tool_in_hooks = agent.tool_in_hooks(&call.call.tool);
    let arguments = call.command.strip_prefix(&call.call.tool);
    let is_same = known.command == call.command
        || arguments.is_some() && known.command.strip_prefix(tool_in_hooks) == arguments;
    // A hook may fire just after the transcript's time for the result.
    let latest = if known.has_id { call.at } else { call.at.plus_seconds(1) };
    let is_at_same_time = known.hook_at.is_some_and(|at| (call.call.started..=latest).contains(&at));
    // Many agents fire no hook for a call that fails, and then the hook's call is a later attempt.
    is_same && (is_at_same_time || if known.has_id { agent.has_loose_times() } else { !call.call.failed })
}

fn confirm(
    context: IngestContext<'_>,
    session: &SessionImport<'_>,
    call: &TranscriptCall,
    known: &KnownCall,
) -> Result<()> {
    context.store.confirm_call(known.key, &call.to_store(None))?;
    if call.call.output == Output::NotRecorded {
        return Ok(());
    }
    context.store.forget_evidence(known.key)?;
    accesses_of(context, session, call, known.states)?.without_written().save(context.store, known.key)
}

fn attach_missed(
    context: IngestContext<'_>,
    session: &mut SessionImport<'_>,
    calls: &[TranscriptCall],
    previous: Option<&KnownCall>,
    start: &StoredStep,
) -> Result<()> {
    let (step, tree) = previous
        .map_or((start.id, start.tree), |known| (known.step, known.states.map(|states| states.after)));
    let states = tree.map(|tree| States { before: tree, after: tree });
    calls.iter().try_for_each(|call| attach(context, session, step, call, call.to_store(states)))
}

/// Attaches a fork's copies of its parent's calls to its start, so that it knows what they showed.
pub(super) fn attach_copies(
    context: IngestContext<'_>,
    session: &mut SessionImport<'_>,
    copies: &[TranscriptCall],
) -> Result<()> {
    let Some(start) = context.store.first_step(session.key)? else { return Ok(()) };
    for call in copies {
        let original = context.store.original_call(session.key, &call.call, call.at)?;
        let states = original.as_ref().and_then(|original| original.states);
        let states = states.or(start.tree.map(|tree| States { before: tree, after: tree }));
        attach(
            context,
            session,
            start.id,
            call,
            NewCall { is_copy: original.is_some(), ..call.to_store(states) },
        )?;
    }
    Ok(())
}

fn attach(
    context: IngestContext<'_>,
    session: &mut SessionImport<'_>,
    step: StepId,
    call: &TranscriptCall,
    new: NewCall<'_>,
) -> Result<()> {
    session.imported.new_calls += 1;
    accesses_of(context, session, call, new.states)?
        .save(context.store, context.store.add_call(session.key, step, &new)?)
}

fn accesses_of(
    context: IngestContext<'_>,
    session: &SessionImport<'_>,
    call: &TranscriptCall,
    states: Option<States>,
) -> Result<CallAccesses> {
    CallAccesses::of(
        &call.call,
        states,
        &Causes::all(Cause::Command),
        context.snapshots,
        &session.folders[call.folder].mapper,
    )
}
