//! Lists the lines that are new since a commit, for `--diff`.
//!
//! Review gates depend on this list, so it errs on the side of counting. Changed code that cannot be
//! read as text counts as unread, and a change to the settings or to `.gitattributes` cannot leave
//! anything out.

use std::collections::BTreeMap;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::{FxHashMap, FxHashSet};

use super::event_line::EVENTS_FILE;
use super::exclusions::Exclusions;
use super::file::FileCoverage;
use super::filter::{DiffBase, Filter};
use super::generated::GeneratedFiles;
use super::inventory::{Inventory, LeftOutReason, is_asset, skipped_files};
use super::own_reports::OwnReports;
use super::{Recording, carry};
use crate::model::{Entry, FileMode, LineSet, RelPath, count_lines, split_lines};
use crate::repo::{CONFIG_FILE, Config, Git};
use crate::snapshot::{Capture, SnapshotStore};
use crate::sys::parallel;

/// Stands in for the content of a changed file that no snapshot holds. Its one line is unread.
const NOT_CAPTURED: &[u8] = b"(agentcov cannot read this file, so it counts as unread)\n";

/// The files that have new lines, with only those lines counted. A rename makes no line new.
pub(super) fn since(
    record: Recording<'_>,
    base: DiffBase,
    state: &Capture,
    filter: &Filter,
) -> Result<Inventory> {
    let snapshots = record.snapshots;
    let changes = snapshots.diff(base.tree, state.tree)?;
    let mut renamed_from = FxHashMap::default();
    for rename in snapshots.renames(&changes)? {
        renamed_from.insert(rename.to, snapshots.entry(base.tree, &rename.from)?);
    }

    let today = Exclusions::new(record.worktree)?;
    let mut at_base = None;
    if let Some(change) = changes.iter().find(|change| change.path.as_str() == CONFIG_FILE) {
        let text = snapshots.content_or_empty(change.before)?;
        // Settings that cannot be understood exclude nothing.
        let settings = Config::parse(&String::from_utf8_lossy(&text)).unwrap_or_default();
        at_base = Some(Exclusions::with_settings(record.worktree, &settings)?);
    }
    let is_excluded = |path: &RelPath| {
        today.cover_change(path) && at_base.as_ref().is_none_or(|at_base| at_base.cover_change(path))
    };

    let files = snapshots.files(state.tree)?;
    let generated = [
        GeneratedFiles::among(snapshots, &files)?,
        GeneratedFiles::among(snapshots, &snapshots.files(base.tree)?)?,
    ];
    let reports = OwnReports::load(record.store)?;
    let (mut inventory, mut changed) = (Inventory::default(), Vec::new());
    for change in changes {
        let Some(after) = change.after.filter(|entry| entry.mode != FileMode::Link) else { continue };
        if reports.is_report(snapshots, &change.path, after.blob)? && !today.is_tracked(&change.path) {
            continue;
        }
        if is_excluded(&change.path) {
            inventory.leave_out(&change.path, LeftOutReason::Excluded);
        } else if !filter.include_generated && generated.iter().all(|marked| marked.contains(&change.path)) {
            inventory.leave_out(&change.path, LeftOutReason::Generated);
        } else {
            let before = renamed_from.get(&change.path).copied().unwrap_or(change.before);
            changed.push((change.path, before, after));
        }
    }
    for file in
        parallel::map(&changed, 8, |(path, before, after)| new_lines(snapshots, path, *before, *after))
    {
        inventory.files.extend(file?);
    }

    // The disk says nothing about an earlier step.
    if filter.up_to_step.is_none() {
        for (path, reason) in changed_but_not_captured(record, base.commit, state, &files, &today)? {
            if is_excluded(&path) || reports.holds(&path) && !today.is_tracked(&path) {
                continue;
            }
            if is_asset(&path) {
                inventory.leave_out(&path, reason);
            } else {
                let file = FileCoverage::new(path, snapshots.put_blob(NOT_CAPTURED)?, 1, LineSet::span(1, 1));
                inventory.files.push(FileCoverage { is_text: false, ..file });
            }
        }
    }
    Ok(inventory.sorted())
}

/// Whether the diff commits an `events.jsonl`. Its events could claim any read, so then none that
/// came from another tool counts.
pub(super) fn brings_own_events(record: Recording<'_>, changed: &Inventory) -> bool {
    let file = record.worktree.relative(&record.worktree.storage.join(EVENTS_FILE));
    changed.files.iter().any(|changed| Some(&changed.path) == file.as_ref())
}

fn new_lines(
    snapshots: &SnapshotStore,
    path: &RelPath,
    before: Option<Entry>,
    after: Entry,
) -> Result<Option<FileCoverage>> {
    let content = snapshots.blob(after.blob)?;
    let is_text = count_lines(&content).is_some();
    if !is_text && is_asset(path) {
        return Ok(None);
    }
    let mut lines = LineSet::default();
    for change in carry::changes(&snapshots.content_or_empty(before)?, &content) {
        lines.add(change.after.start + 1, change.after.end);
    }
    if lines.is_empty() {
        return Ok(None);
    }
    let line_count = split_lines(&content).count().try_into()?;
    Ok(Some(FileCoverage { is_text, ..FileCoverage::new(path.clone(), after.blob, line_count, lines) }))
}

/// Files that the capture skipped, and tracked files in places that it never looks at, unless git
/// knows that they are the same as in `commit`.
fn changed_but_not_captured(
    record: Recording<'_>,
    commit: ObjectId,
    state: &Capture,
    captured: &[(RelPath, Entry)],
    exclusions: &Exclusions<'_>,
) -> Result<BTreeMap<RelPath, LeftOutReason>> {
    let skipped = skipped_files(state).filter_map(|(path, reason)| Some((RelPath::new(path)?, reason)));
    let mut files: BTreeMap<_, _> = skipped.collect();
    let (Some(tracked), Some(repository)) = (exclusions.tracked(), Git::open(record.worktree)?) else {
        return Ok(files);
    };
    let captured: FxHashSet<_> = captured.iter().map(|(path, _)| path).collect();
    let committed = repository.0.find_commit(commit)?.tree()?;
    for path in tracked.paths().filter_map(|path| str::from_utf8(path).ok()) {
        let Some(path) = RelPath::new(path).filter(|path| !captured.contains(path)) else { continue };
        let on_disk = path.on_disk(&record.worktree.root).symlink_metadata();
        let Some(on_disk) = on_disk.ok().filter(std::fs::Metadata::is_file) else { continue };
        let at_base = committed.lookup_entry_by_path(path.as_str())?.map(|entry| entry.object_id());
        if at_base.is_some() && at_base == tracked.clean_blob(&path, &on_disk) {
            files.remove(&path);
        } else {
            files.entry(path).or_insert(LeftOutReason::Unreadable);
        }
    }
    Ok(files)
}
