//! Steps that a person or a script records by hand.

use std::path::Path;

use anyhow::Result;

use super::Workspace;
use crate::ingest::Ingest;
use crate::model::{SessionId, Source, StepKind, Timestamp};

const MANUAL: &str = "manual";
/// An agent's session counts as active for this long after its last step.
const ACTIVE_SECONDS: i64 = 30 * 60;

#[derive(Clone, Debug)]
pub struct Recorded {
    pub session: SessionId,
    pub number: u32,
}

/// Records the project's files as a step.
pub fn snapshot(start: &Path, session: Option<&str>, summary: &str) -> Result<(Workspace, Recorded)> {
    record(start, session, StepKind::Snapshot, summary)
}

/// Records what `run` changes as a step, apart from what had changed before it. The result of `run` is
/// returned even if that step cannot be recorded.
pub fn wrap<T>(
    start: &Path,
    session: Option<&str>,
    command: &str,
    run: impl FnOnce() -> Result<T>,
) -> Result<(T, Result<Recorded>)> {
    let (_, before) = record(start, session, StepKind::Outside, "")?;
    let outcome = run()?;
    Ok((
        outcome,
        record(start, Some(&before.session.0), StepKind::Wrap, command).map(|(_, recorded)| recorded),
    ))
}

fn record(
    start: &Path,
    session: Option<&str>,
    kind: StepKind,
    summary: &str,
) -> Result<(Workspace, Recorded)> {
    Workspace::open_and(start, |ingest| {
        let session = match session {
            Some(id) => super::workspace::session_in(ingest.store, id)?.id,
            None => active_session(ingest)?,
        };
        let number = ingest.add_present(&session, MANUAL, kind, summary)?;
        // Only `wrap` records an outside step, just before it runs its command.
        if kind == StepKind::Outside {
            ingest.begin_wrap(&session, MANUAL)?;
        }
        Ok(Recorded { number, session })
    })
}

/// The latest session in this worktree if it is active or manual, else a new manual one.
fn active_session(ingest: &Ingest<'_>) -> Result<SessionId> {
    let now = Timestamp::now();
    let mut here = Vec::new();
    for session in ingest.store.sessions()?.into_iter().filter(|session| session.source == Source::Recorded) {
        if ingest.store.last_worktree_of(&session.id)?.as_ref() == Some(&ingest.worktree.id) {
            here.push(session);
        }
    }
    let latest = here.into_iter().max_by_key(|session| session.updated_at);
    let active = latest
        .filter(|latest| latest.agent == MANUAL || now <= latest.updated_at.plus_seconds(ACTIVE_SECONDS));
    let time = chrono::DateTime::from_timestamp_nanos(now.0).format("%Y%m%d-%H%M%S");
    let worktree = &ingest.worktree.id;
    let name =
        if worktree.is_main() { format!("{MANUAL}-{time}") } else { format!("{MANUAL}-{time}-{worktree}") };
    Ok(active.map_or(SessionId(name), |active| active.id))
}
