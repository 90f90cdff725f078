//! Makes a first guess at the files before the first call. Repairs correct it for files that were dirty.

use anyhow::Result;

use super::files::{Basis, FileVersions};
use super::head::Head;
use super::inputs::{Inputs, StartState};
use super::slot::{Slot, within};
use crate::ingest::timeline::State;
use crate::model::{Action, Change, Entry, RelPath, StateQuality, TreeId};

/// The files at the start, and the most that can be known of any state that follows from them.
pub(super) fn first_files<'a>(
    inputs: &'a Inputs<'a>,
    start: &StartState,
    head: Option<Head>,
) -> Result<(FileVersions<'a>, StateQuality)> {
    Ok(match (start.stored, head) {
        (Some(State { tree: Some(tree), quality }), _) => {
            (FileVersions::new(inputs, tree), quality.clamp(StateQuality::Inferred, StateQuality::Replayed))
        }
        (None, Some(head)) => {
            let mut files = FileVersions::new(inputs, head.tree);
            add_old_files(&mut files)?;
            (files, StateQuality::Replayed)
        }
        _ => (FileVersions::new(inputs, end_without_edits(inputs)?), StateQuality::Inferred),
    })
}

/// Files that have not been written since before the first call were as they are at the end.
fn add_old_files(files: &mut FileVersions<'_>) -> Result<()> {
    let inputs = files.inputs;
    if inputs.end.tree.is_none() {
        return Ok(());
    }
    let may_write = inputs.calls.iter().any(|call| call.writes.is_possible());
    for change in inputs.snapshots.diff(files.base(), inputs.end_tree)? {
        // Moving a file keeps its time.
        let is_named = || {
            inputs
                .mentions()
                .calls_naming(&change.path)
                .iter()
                .any(|index| !inputs.calls[*index].writes.edits.is_empty())
        };
        let is_changed_in_place = change.before.is_some() || !may_write;
        if is_changed_in_place
            && inputs.modified(&change.path)?.is_some_and(|modified| modified < inputs.began)
            && !is_named()
        {
            files.push(&change.path, Slot::START, change.after, Basis::Known);
        }
    }
    Ok(())
}

/// With no commit to go by: the files at the end, with the calls' edits undone.
fn end_without_edits(inputs: &Inputs<'_>) -> Result<TreeId> {
    let (snapshots, at_end, mut tree) =
        (inputs.snapshots, FileVersions::new(inputs, inputs.end_tree), inputs.end_tree);
    // An edit that keeps nothing of what it replaced is taken to have made its file, unless the agent
    // had read that file.
    let was_read = |index: usize, path: &RelPath| {
        let mut earlier = within(inputs.mentions().calls_naming(path), 0..index)
            .iter()
            .map(|index| &inputs.calls[*index].call);
        earlier.any(|call| matches!(call.action, Action::Read { .. }) && !call.failed)
    };
    for (index, call) in inputs.calls.iter().enumerate().rev().filter(|(_, call)| !call.call.failed) {
        for edit in call.writes.edits.iter().rev() {
            let Some(path) = at_end.file_to_edit(&edit.path)? else { continue };
            let now = snapshots.entry(tree, &path)?;
            let changes = match (at_end.recorded(&edit.before, now)?, &edit.change) {
                (_, Change::Move { to }) => moved_back(inputs, tree, &path, to)?,
                (Some(before), _) => vec![(path, before)],
                (None, Change::Write(_)) if !was_read(index, &path) => vec![(path, None)],
                (None, change) => match change.unapply(&snapshots.content_or_empty(now)?) {
                    Some(old) => vec![(path, Some(inputs.with_content(now, &old)?))],
                    None => continue,
                },
            };
            tree = snapshots.edit_tree(tree, &changes)?;
        }
    }
    Ok(tree)
}

/// The changes to `tree` that undo a move of the file or folder `from`.
fn moved_back(
    inputs: &Inputs<'_>,
    tree: TreeId,
    from: &RelPath,
    to: &str,
) -> Result<Vec<(RelPath, Option<Entry>)>> {
    let Some(to) = inputs.mapper.locate(to) else { return Ok(Vec::new()) };
    let top = match to.join(from.name()) {
        Some(inside) if inputs.snapshots.is_folder(tree, &to)? => inside,
        _ => to,
    };
    let moved = inputs.snapshots.files_at(tree, &top)?;
    let back = |file: &RelPath| from.join(file.below(&top)?).or(Some(from.clone()));
    let restored = moved.iter().filter_map(|(file, entry)| Some((back(file)?, Some(*entry))));
    Ok(moved.iter().map(|(file, _)| (file.clone(), None)).chain(restored).collect())
}
