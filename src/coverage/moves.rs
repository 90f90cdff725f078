//! Finds the present name of each file that was read, so that a rename does not lose its reads.
//!
//! A path is followed through its session's later renames, and then from the session's last snapshot
//! to the one that is reported on.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::log::EventLog;
use super::record::Recording;
use crate::model::{Entry, FileMode, RelPath, SessionId, TreeId};
use crate::snapshot::{FileChange, Rename, SnapshotStore};

/// One session's renames by old path: the number of each step and the new path, in order.
#[derive(Default)]
struct Renames(FxHashMap<RelPath, Vec<(u32, RelPath)>>);

impl Renames {
    /// The last name of the file that was at `path` during the step `number`.
    fn follow<'a>(&'a self, mut path: &'a RelPath, mut number: u32) -> &'a RelPath {
        while let Some((step, to)) =
            self.0.get(path).and_then(|all| all.iter().find(|(step, _)| *step >= number))
        {
            (path, number) = (to, step + 1);
        }
        path
    }
}

/// For each event, the path that its file has in `state`, where that is not the event's own.
pub(super) fn follow(
    record: Recording<'_>,
    log: &EventLog,
    state: TreeId,
    last_step: Option<u32>,
) -> Result<Vec<Option<RelPath>>> {
    let mut by_session: FxHashMap<&SessionId, Vec<usize>> = FxHashMap::default();
    let mut by_tree: FxHashMap<TreeId, Vec<(usize, &RelPath)>> = FxHashMap::default();
    for (index, event) in log.events.iter().enumerate() {
        let (origin, Some(path)) = (log.origin(event), &event.path) else { continue };
        match (origin.tree, &origin.session) {
            (Some(tree), _) if record.snapshots.entry(state, path)?.is_none() => {
                by_tree.entry(tree).or_default().push((index, path))
            }
            (None, Some(session)) => by_session.entry(session).or_default().push(index),
            _ => {}
        }
    }
    let mut new_paths = vec![None; log.events.len()];
    for (tree, missing) in by_tree {
        let moved = moved_between(record.snapshots, tree, state)?;
        missing.into_iter().for_each(|(index, path)| new_paths[index] = moved.get(path).cloned());
    }
    for (session, events) in by_session {
        SessionMoves { record, log, state, session }.follow(
            &events,
            last_step.unwrap_or(u32::MAX),
            &mut new_paths,
        )?;
    }
    Ok(new_paths)
}

struct SessionMoves<'a> {
    record: Recording<'a>,
    log: &'a EventLog,
    state: TreeId,
    session: &'a SessionId,
}

impl SessionMoves<'_> {
    fn follow(&self, events: &[usize], last_step: u32, new_paths: &mut [Option<RelPath>]) -> Result<()> {
        let Recording { store, snapshots, .. } = self.record;
        let mut renames = Renames::default();
        for (step, Rename { from, to }) in store.renames(self.session)? {
            if step <= last_step {
                renames.0.entry(from).or_default().push((step, to));
            }
        }
        let mut missing = Vec::new();
        for &index in events {
            let event = &self.log.events[index];
            let (Some(seen), Some(step)) = (&event.path, self.log.origin(event).step) else { continue };
            let path = renames.follow(seen, step);
            if snapshots.entry(self.state, path)?.is_some() {
                new_paths[index] = (path != seen).then(|| path.clone());
            } else {
                missing.push((index, step, path));
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let Some(last) = store.tree_up_to(self.session, last_step)? else { return Ok(()) };
        let later = moved_between(snapshots, last, self.state)?;
        missing.retain(|(index, _, path)| {
            new_paths[*index] = later.get(*path).cloned();
            new_paths[*index].is_none()
        });
        let taken = later.values().chain(renames.0.values().flatten().map(|(_, to)| to)).collect();
        self.find_copies(&missing, &taken, new_paths)
    }

    /// Agents often move a file in two steps: one writes it elsewhere, and another deletes it.
    fn find_copies(
        &self,
        missing: &[(usize, u32, &RelPath)],
        taken: &FxHashSet<&RelPath>,
        new_paths: &mut [Option<RelPath>],
    ) -> Result<()> {
        let Recording { store, snapshots, .. } = self.record;
        if missing.is_empty() {
            return Ok(());
        }
        let Some(start) = store.tree_up_to(self.session, 0)? else { return Ok(()) };
        let mut changes = snapshots.diff(start, self.state)?;
        changes.retain(|change| change.before.is_none() && !taken.contains(&change.path));
        let last_seen: std::collections::BTreeMap<_, _> = missing
            .iter()
            .filter_map(|(index, _, path)| Some((*path, self.log.events[*index].blob()?)))
            .collect();
        changes.extend(last_seen.into_iter().map(|(path, blob)| FileChange {
            path: path.clone(),
            before: Some(Entry { mode: FileMode::Regular, blob }),
            after: None,
        }));
        let copies = by_source(snapshots.renames(&changes)?);
        for (index, step, path) in missing {
            let Some(copy) = copies.get(*path) else { continue };
            // A file that already existed at the time of the read is not its copy, however similar.
            let then = store.tree_up_to(self.session, step.saturating_sub(1))?.unwrap_or(start);
            if snapshots.entry(then, copy)?.is_none() {
                new_paths[*index] = Some(copy.clone());
            }
        }
        Ok(())
    }
}

fn moved_between(
    snapshots: &SnapshotStore,
    earlier: TreeId,
    later: TreeId,
) -> Result<FxHashMap<RelPath, RelPath>> {
    Ok(by_source(snapshots.renames(&snapshots.diff(earlier, later)?)?))
}

fn by_source(renames: Vec<Rename>) -> FxHashMap<RelPath, RelPath> {
    renames.into_iter().map(|rename| (rename.from, rename.to)).collect()
}
