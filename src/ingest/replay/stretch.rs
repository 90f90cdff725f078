//! Carries a file's true content back through its history, to find when a missed change can have been made.
//!
//! Undoing the edits before it gives every stretch of the history a second candidate. Reads of the file
//! then say which candidate held when.

use std::cmp::Ordering;

use anyhow::Result;

use super::files::{Basis, FileVersions};
use super::fit::Fit;
use super::slot::{Slot, Window, within};
use crate::model::{Entry, RelPath};

/// How many reads of one file are weighed for one repair.
const MAX_WITNESSES: usize = 40;

/// A stretch of time in which a file had one version.
pub(super) struct Stretch<'a> {
    pub path: RelPath,
    /// Which of the path's versions, and its basis; `None` for the file as at the start.
    pub version: Option<(usize, Basis<'a>)>,
    pub from: Slot,
    pub ours: Option<Entry>,
    /// What it was, if the missed change had been made by then.
    pub repaired: Option<Entry>,
}

impl<'a> Stretch<'a> {
    pub fn basis(&self) -> Option<&Basis<'a>> {
        self.version.as_ref().map(|(_, basis)| basis)
    }

    pub fn is_suspect(&self) -> bool {
        matches!(self.basis(), Some(Basis::Suspect))
    }
}

/// The stretches through which `truth` can be carried back, latest first. There is at least one.
pub(super) fn carry_back<'a>(
    files: &FileVersions<'a>,
    path: &RelPath,
    truth: Option<Entry>,
) -> Result<Vec<Stretch<'a>>> {
    let inputs = files.inputs;
    let (mut path, mut repaired, mut stretches) = (path.clone(), truth, Vec::new());
    let mut count = files.versions(&path).len();
    while let Some(index) = count.checked_sub(1) {
        let version = &files.versions(&path)[index];
        let (from, ours) = (version.slot, version.entry);
        stretches.push(Stretch {
            path: path.clone(),
            version: Some((index, version.basis.clone())),
            from,
            ours,
            repaired,
        });
        count = index;
        match (&version.basis, repaired) {
            (Basis::Suspect | Basis::Guess, _) => {}
            (Basis::Edit(change) | Basis::Misfit(change), Some(after)) => {
                match change.unapply(&inputs.snapshots.blob(after.blob)?) {
                    Some(before) => repaired = Some(inputs.with_content(repaired, &before)?),
                    None => return Ok(stretches),
                }
            }
            (Basis::MovedFrom(source), Some(_)) => {
                count = files.versions(source).partition_point(|earlier| earlier.slot < version.slot);
                path = source.clone();
            }
            _ => return Ok(stretches),
        }
    }
    let ours = inputs.snapshots.entry(files.base(), &path)?;
    stretches.push(Stretch { path, version: None, from: Slot::START, ours, repaired });
    Ok(stretches)
}

/// The slots in which the change can have been made, given that it had been by `at`.
pub(super) fn window_of(files: &FileVersions<'_>, stretches: &[Stretch<'_>], at: Slot) -> Result<Window> {
    let (inputs, earliest) = (files.inputs, &stretches[stretches.len() - 1]);
    // A call may both write a file and change it further, as `cat > f && chmod +x f` does.
    let first =
        if earliest.version.is_none() && inputs.is_start_fixed { Slot::START.next() } else { earliest.from };
    let mut window = Window { first, last: at };
    // An edit that did not fit shows that the change came before it.
    if let Some(misfit) = stretches.iter().rfind(|stretch| matches!(stretch.basis(), Some(Basis::Misfit(_))))
    {
        window.last = misfit.from.previous().max(first);
    }
    let (mut calls, mut weighed) = (window.calls(), 0);
    for stretch in stretches {
        let own = Window { first: stretch.from.next(), ..window }.calls().start.max(calls.start)..calls.end;
        calls.end = calls.end.min(own.start);
        if stretch.repaired == stretch.ours {
            continue;
        }
        for &index in within(inputs.mentions().calls_naming(&stretch.path), own).iter().rev() {
            let fit = |entry| anyhow::Ok(Fit::of(files, index, &stretch.path, &inputs.content(entry)?));
            let slot = Slot::of_call(index);
            match fit(stretch.repaired)?.cmp(&fit(stretch.ours)?) {
                Ordering::Greater if inputs.calls[index].writes.is_possible() => window.last = slot,
                Ordering::Greater => window.last = slot.previous(),
                Ordering::Less => return Ok(Window { first: slot, ..window }),
                Ordering::Equal => {}
            }
            weighed += 1;
            if weighed == MAX_WITNESSES {
                return Ok(window);
            }
        }
    }
    Ok(window)
}
