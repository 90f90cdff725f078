//! Finds where the file of each event has gone: through its session's later renames, and from the
//! session's last state to the one that is reported on.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::log::EventLog;
use super::record::Recording;
use crate::model::{Entry, FileMode, RelPath, SessionId, TreeId};
use crate::snapshot::{FileChange, Rename, SnapshotStore};

/// One session's renames, by the path that went, with the numbers of their steps in order.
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
    let mut places = vec![None; log.events.len()];
    for (tree, lost) in by_tree {
        let moved = moved_between(record.snapshots, tree, state)?;
        lost.into_iter().for_each(|(index, path)| places[index] = moved.get(path).cloned());
    }
    for (session, events) in by_session {
        Trail { record, log, state, session }.follow(&events, last_step.unwrap_or(u32::MAX), &mut places)?;
    }
    Ok(places)
}

struct Trail<'a> {
    record: Recording<'a>,
    log: &'a EventLog,
    state: TreeId,
    session: &'a SessionId,
}

impl Trail<'_> {
    fn follow(&self, events: &[usize], last_step: u32, places: &mut [Option<RelPath>]) -> Result<()> {
        let Recording { store, snapshots, .. } = self.record;
        let mut renames = Renames::default();
        for (step, Rename { from, to }) in store.renames(self.session)? {
            if step <= last_step {
                renames.0.entry(from).or_default().push((step, to));
            }
        }
        let mut lost = Vec::new();
        for &index in events {
            let event = &self.log.events[index];
            let (Some(seen), Some(step)) = (&event.path, self.log.origin(event).step) else { continue };
            let path = renames.follow(seen, step);
            if snapshots.entry(self.state, path)?.is_some() {
                places[index] = (path != seen).then(|| path.clone());
            } else {
                lost.push((index, step, path));
            }
        }
        let Some(last) = store.tree_up_to(self.session, last_step)?.filter(|_| !lost.is_empty()) else {
            return Ok(());
        };
        let later = moved_between(snapshots, last, self.state)?;
        lost.retain(|(index, _, path)| {
            places[*index] = later.get(*path).cloned();
            places[*index].is_none()
        });
        let taken = later.values().chain(renames.0.values().flatten().map(|(_, to)| to)).collect();
        self.find_copies(&lost, &taken, places)
    }

    /// Agents often move a file in two steps: one writes it elsewhere, and another deletes it.
    fn find_copies(
        &self,
        lost: &[(usize, u32, &RelPath)],
        taken: &FxHashSet<&RelPath>,
        places: &mut [Option<RelPath>],
    ) -> Result<()> {
        let Recording { store, snapshots, .. } = self.record;
        let Some(start) = store.tree_up_to(self.session, 0)?.filter(|_| !lost.is_empty()) else {
            return Ok(());
        };
        let mut changes = snapshots.diff(start, self.state)?;
        changes.retain(|change| change.before.is_none() && !taken.contains(&change.path));
        let last_seen: std::collections::BTreeMap<_, _> = lost
            .iter()
            .filter_map(|(index, _, path)| Some((*path, self.log.events[*index].blob()?)))
            .collect();
        changes.extend(last_seen.into_iter().map(|(path, blob)| FileChange {
            path: path.clone(),
            before: Some(Entry { mode: FileMode::Regular, blob }),
            after: None,
        }));
        let copies = by_source(snapshots.renames(&changes)?);
        for (index, step, path) in lost {
            let Some(copy) = copies.get(*path) else { continue };
            // A file that was there beside the one that was read is another file, however alike.
            let then = store.tree_up_to(self.session, step.saturating_sub(1))?.unwrap_or(start);
            if snapshots.entry(then, copy)?.is_none() {
                places[*index] = Some(copy.clone());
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
