//! Which sessions must stay whole, and which `gc` drops when the user asks it to.

use std::cmp::Reverse;

use anyhow::Result;
use gix::ObjectId;

use super::roots;
use crate::app::Workspace;
use crate::model::{Session, Source, Timestamp};
use crate::snapshot::{LargeReader, Reachable, Roots};
use crate::sys::disk::bytes_in;

pub(super) const DAY: i64 = 24 * 3600;

/// The recorded sessions, most recently used first.
pub(super) struct Sessions {
    /// The latest one, those used in the last day, and imported ones.
    pub protected: Vec<Session>,
    /// Each with the time of its last use.
    pub old: Vec<(Session, Timestamp)>,
}

impl Sessions {
    /// With `protect_manual`, sessions that have a snapshot or a rewind are protected too.
    pub fn of(Workspace { store, worktree, .. }: &Workspace, protect_manual: bool) -> Result<Self> {
        let (asked_for, manual) = (store.last_asked_for()?, store.sessions_made_by_hand()?);
        let last_used = |session: &Session| {
            session.updated_at.max(asked_for.get(&session.id).copied().unwrap_or_default())
        };
        let (latest, mut all) = (store.latest_session(&worktree.id)?, store.sessions()?);
        all.sort_by_key(|session| Reverse(last_used(session)));
        let mut sessions = Self { protected: Vec::new(), old: Vec::new() };
        for session in all {
            let used = last_used(&session);
            if Some(&session.id) == latest.as_ref()
                || Timestamp::now() < used.plus_seconds(DAY)
                || session.source != Source::Recorded
                || protect_manual && manual.contains(&session.id)
            {
                sessions.protected.push(session);
            } else {
                sessions.old.push((session, used));
            }
        }
        Ok(sessions)
    }

    /// Takes out the old sessions that were last used before `oldest` or do not fit in `max_bytes`.
    /// Returns them, oldest first, and about how many bytes the rest take.
    pub fn take_excess(
        &mut self,
        workspace: &Workspace,
        oldest: Timestamp,
        max_bytes: u64,
    ) -> Result<(Vec<Session>, u64)> {
        let snapshots = &workspace.snapshots;
        let (mut sizes, mut reachable) = (snapshots.sizes()?, Reachable::new(snapshots)?);
        // Any version of a large file costs a whole copy, if it is the first that is kept.
        let firsts = LargeReader::new(snapshots)?.first_versions();
        let mut size_of = |named| {
            let ids = reachable.add(&Roots::named(named));
            let with_firsts = ids.iter().chain(ids.iter().filter_map(|id| firsts.get(id)));
            with_firsts.filter_map(|id| sizes.remove(id)).sum::<u64>()
        };
        // The database's size is shared out by steps, which is close enough.
        let rows = |session: &Session| u64::from(session.steps) + 1;
        let all_rows: u64 =
            self.protected.iter().chain(self.old.iter().map(|(session, _)| session)).map(rows).sum();
        let row_bytes = bytes_in(&workspace.worktree.repository.database_file()) / all_rows.max(1);

        let mut bytes = size_of(roots::outside_the_database(workspace)?);
        for session in &self.protected {
            bytes += size_of(states_of(workspace, session)?) + row_bytes * rows(session);
        }
        let mut kept = 0;
        for (session, _) in self.old.iter().take_while(|(_, used)| *used >= oldest) {
            let with_it = bytes + size_of(states_of(workspace, session)?) + row_bytes * rows(session);
            if with_it > max_bytes {
                break;
            }
            (bytes, kept) = (with_it, kept + 1);
        }
        Ok((self.old.drain(kept..).rev().map(|(session, _)| session).collect(), bytes))
    }
}

pub(super) fn states_of(workspace: &Workspace, session: &Session) -> Result<Vec<ObjectId>> {
    Ok(workspace.store.steps(&session.id)?.iter().filter_map(|step| Some(step.tree?.0)).collect())
}
