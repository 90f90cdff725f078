//! Tests that were removed, skipped or changed since the start. They may be why the command passes.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::arrival::unspaced;
use super::past::Past;
use crate::frameworks::is_test_file;
use crate::frameworks::pattern;
use crate::model::{Entry, RelPath, TreeId, split_lines};
use crate::snapshot::SnapshotStore;

const MOST_NAMED: usize = 3;

/// A note that names the weakened test files, if there are any.
pub(super) fn note(snapshots: &SnapshotStore, past: &Past<'_>) -> Result<Option<String>> {
    let steps = &past.steps[past.starts[0]..];
    let mut trees = steps.iter().filter_map(|step| step.tree);
    let (Some(start), Some(last)) = (trees.next(), trees.next_back()) else { return Ok(None) };
    let changes = snapshots.diff(start, last)?;
    let renames = snapshots.renames(&changes)?;
    let mut weakened = Vec::new();
    for file in changes.iter().filter(|file| is_test_file(&file.path)) {
        let renamed = renames.iter().find(|rename| rename.from == file.path && is_test_file(&rename.to));
        let now = renamed.map_or(Ok(file.after), |rename| snapshots.entry(last, &rename.to))?;
        if let Some(how) = weakening(snapshots, &file.path, file.before, now)? {
            let step = steps.iter().rfind(|step| step.files.contains(&file.path));
            let when = step.map(|step| format!(" in step {}", step.number)).unwrap_or_default();
            weakened.push(format!("{} {how}{when}", file.path));
        }
    }
    if weakened.is_empty() {
        return Ok(None);
    }
    let more = weakened.len().saturating_sub(MOST_NAMED);
    weakened.truncate(MOST_NAMED);
    weakened.extend((more > 0).then(|| format!("and {more} more")));
    Ok(Some(format!(
        "The tests themselves have changed: {}. That may be why they pass. To search with the tests as they \
         were, add `--original-tests`.",
        weakened.join("; ")
    )))
}

fn weakening(
    snapshots: &SnapshotStore,
    path: &RelPath,
    old: Option<Entry>,
    new: Option<Entry>,
) -> Result<Option<&'static str>> {
    if old.is_none() && !changes_other_tests(path) {
        return Ok(None);
    } else if new.is_none() {
        return Ok(Some("was removed"));
    }
    let (old, new) = (snapshots.content_or_empty(old)?, snapshots.content_or_empty(new)?);
    let skip = pattern!(
        r"(?:\.|@|\b)(?:skip(?:if|If|Unless|Test)?|Skip(?:f|Now|Test)?|xfail|expectedFailure|Disabled|Ignore|collect_ignore\w*|xit|xtest|xdescribe)\b|\.(?:only|todo)\b|#\[ignore"
    );
    let skips = |text: &[u8]| skip.find_iter(&String::from_utf8_lossy(text)).count();
    let kept: FxHashSet<Vec<u8>> = split_lines(&new).map(unspaced).collect();
    let is_import = |line: &[u8]| [&b"import"[..], b"from", b"use"].iter().any(|word| line.starts_with(word));
    let is_gone = |line: Vec<u8>| !line.is_empty() && !is_import(&line) && !kept.contains(&line);
    Ok(if skips(&new) > skips(&old) {
        Some("got a skip")
    } else {
        split_lines(&old).map(unspaced).any(is_gone).then_some("had lines changed or removed")
    })
}

/// pytest applies this file to all the tests beside and below it.
fn changes_other_tests(path: &RelPath) -> bool {
    path.name() == "conftest.py"
}

/// Gives every state from the start on the test files of the start. Tests added since are kept.
pub fn hold_original_tests(snapshots: &SnapshotStore, past: &mut Past<'_>) -> Result<()> {
    past.steps.drain(..past.starts[0]);
    past.starts = vec![0];
    let start = past.steps.iter().find_map(|step| step.tree).unwrap_or_else(TreeId::empty);
    let changed: FxHashSet<&RelPath> = past.steps.iter().flat_map(|step| &step.files).collect();
    let mut originals = Vec::new();
    for path in changed.into_iter().filter(|path| is_test_file(path)) {
        let entry = snapshots.entry(start, path)?;
        if entry.is_some() || changes_other_tests(path) {
            originals.push((path.clone(), entry));
        }
    }
    for tree in past.steps.iter_mut().flat_map(|step| &mut step.tree) {
        *tree = snapshots.edit_tree(*tree, &originals)?;
    }
    Ok(())
}
