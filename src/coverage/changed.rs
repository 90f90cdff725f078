//! Narrows coverage to the lines that are new since an earlier state.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::{FileCoverage, LeftOut, carry};
use crate::ledger::Ledger;
use crate::model::{LineSet, TreeId, parallel};

/// Keeps the files that have such lines, and counts only those. A rename makes no line new.
pub(super) fn narrow(
    ledger: &Ledger,
    base: TreeId,
    state: TreeId,
    files: &mut Vec<FileCoverage>,
    left_out: &mut Vec<LeftOut>,
) -> Result<()> {
    let changes = ledger.diff(base, state)?;
    let mut earlier: FxHashMap<_, _> =
        changes.iter().map(|change| (change.path.clone(), change.before)).collect();
    for rename in ledger.renames(&changes)? {
        earlier.insert(rename.to, ledger.entry(base, &rename.from)?);
    }
    left_out.retain(|file| earlier.contains_key(file.path.as_str()) || !file.reason.is_captured());
    files.retain(|file| earlier.contains_key(&file.path));
    let new_lines = parallel::map(files, 8, |file| -> Result<LineSet> {
        let mut lines = LineSet::default();
        for change in carry::changes(&ledger.content_or_empty(earlier[&file.path])?, &ledger.blob(file.blob)?)
        {
            lines.add(change.after.start + 1, change.after.end);
        }
        Ok(lines)
    });
    for (file, lines) in files.iter_mut().zip(new_lines) {
        file.counted = lines?;
    }
    files.retain(|file| !file.counted.is_empty());
    Ok(())
}
