//! Builds the secret filter of a project, and applies it to the coverage log.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::coverage::{EventLog, Recording};
use crate::repo::Worktree;
use crate::secrets::{Filter, is_secret_file};
use crate::snapshot::secret_files;
use crate::sys::parallel;

/// A filter that knows the secret files in every worktree, since they share one store, and every version
/// of one that a step wrote or replaced.
pub fn filter(record: Recording<'_>) -> Result<Filter> {
    with_recorded_versions(record, secret_files_on_disk(record.worktree)?)
}

/// As `filter`, with the worktrees searched on another core while this one does `work`.
pub fn filter_during<T>(record: Recording<'_>, work: impl FnOnce() -> Result<T>) -> Result<(Filter, T)> {
    let worktree = record.worktree;
    let (on_disk, done) = parallel::both(|| secret_files_on_disk(worktree), work);
    let done = done?;
    Ok((with_recorded_versions(record, on_disk?)?, done))
}

fn secret_files_on_disk(worktree: &Worktree) -> Result<Vec<Arc<[u8]>>> {
    let (others, mut contents) = (worktree.repository.existing_worktrees()?, Vec::new());
    for worktree in others.iter().filter(|other| other.root != worktree.root).chain([worktree]) {
        contents.extend(secret_files(worktree)?.into_iter().map(|(_, content)| content.into()));
    }
    Ok(contents)
}

fn with_recorded_versions(record: Recording<'_>, mut contents: Vec<Arc<[u8]>>) -> Result<Filter> {
    let Recording { store, snapshots, .. } = record;
    let mut seen = FxHashSet::default();
    for (path, tree) in store.trees_around_changes(is_secret_file)? {
        // `gc` may have dropped an old version, and then no output can show it as a file either.
        let Ok(Some(entry)) = snapshots.entry(tree, &path) else { continue };
        if seen.insert(entry.blob) {
            contents.extend(snapshots.blob(entry.blob).ok());
        }
    }
    Filter::new(&contents)
}

/// Filters the commands and prompts of `log` once, for the reports that repeat them on many lines.
pub fn filter_log(log: &mut EventLog, filter: &Filter) {
    let mut task_paths: FxHashMap<Arc<[String]>, Arc<[String]>> = FxHashMap::default();
    for origin in &mut log.origins {
        if let Some(Cow::Owned(filtered)) =
            origin.command.as_deref().map(|command| filter.stored_text(command))
        {
            origin.command = Some(filtered);
        }
        let filtered = task_paths.entry(origin.task_path.clone()).or_insert_with_key(|tasks| {
            tasks.iter().map(|task| filter.stored_text(task).into_owned()).collect()
        });
        origin.task_path = filtered.clone();
    }
}
