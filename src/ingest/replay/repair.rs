//! Corrects the history of a file, when its true content turns out to differ from replay's.

use anyhow::Result;

use super::files::{Basis, FileVersions, Maker, Unexplained, Version};
use super::git_calls::GitEvent;
use super::placement::{FileTime, MissedChange, Placement, slot_at};
use super::slot::{Slot, Window, within};
use super::stretch::{Stretch, carry_back, window_of};
use crate::model::{Entry, RelPath, Timestamp};
use crate::shell::Reach;
use crate::snapshot::FileChange;

/// How the content of a file came to be known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Proof {
    /// The transcript, a commit or a later state holds it whole.
    Record,
    /// It is on disk.
    Disk(FileTime),
    /// It is the best explanation of a read.
    Guess,
}

/// Records that the file at `path` was `truth` at the slot `at`.
pub(super) fn learn(
    files: &mut FileVersions<'_>,
    path: &RelPath,
    at: Slot,
    truth: Option<Entry>,
    proof: Proof,
) -> Result<()> {
    let is_news = files.latest(path)? != truth;
    if is_news || proof == Proof::Guess {
        let stretches = carry_back(files, path, truth)?;
        let window = window_of(files, &stretches, at)?;
        let time = if let Proof::Disk(time) = proof { Some(time) } else { None };
        let placement = MissedChange { files, stretches: &stretches, window, time }.place()?;
        if let Some(first) = first_in_doubt(files, &stretches, window, placement.slot, time) {
            files.doubt(first..at);
        }
        if is_news {
            apply_repair(files, &stretches, placement, proof == Proof::Guess);
            let then = stretches.iter().find(|stretch| stretch.from <= placement.slot);
            if let Some(then) = then.filter(|then| then.ours.is_some() != then.repaired.is_some()) {
                let change = FileChange { path: then.path.clone(), before: then.ours, after: then.repaired };
                files.appeared_or_gone.push(Unexplained { change, window, slot: placement.slot });
            }
        }
        if proof == Proof::Guess {
            let since = files.guessed.entry(path.clone()).or_insert(placement.slot);
            *since = placement.slot.min(*since);
            return Ok(());
        }
    }
    // A guess that a record confirms was right.
    if let Some(since) = files.guessed.remove(path)
        && is_news
    {
        files.doubt(since..at);
    }
    files.push(path, at, truth, Basis::Known);
    Ok(())
}

/// The first slot whose state would differ, had another writer than the one at `slot` made the change.
fn first_in_doubt(
    files: &FileVersions<'_>,
    stretches: &[Stretch<'_>],
    window: Window,
    slot: Slot,
    time: Option<FileTime>,
) -> Option<Slot> {
    let suspects = stretches.iter().filter(|stretch| stretch.is_suspect() && window.holds(stretch.from));
    let scripts =
        [&files.inputs.scripts, &files.unlogged_moves].map(|calls| within(calls, window.calls()).first());
    let scripts = scripts.into_iter().flatten().map(|index| Slot::of_call(*index));
    let rival = suspects.map(|stretch| stretch.from).chain(scripts).min();
    if slot == Slot::START {
        let is_older = time.is_some_and(|time| time.at < files.inputs.began);
        return (rival.is_some() && !is_older).then_some(slot);
    }
    // Without a time, a person can have made it in any gap.
    let anyone = (time.is_none() && !slot.is_call()).then_some(window.first);
    rival.into_iter().chain(anyone).chain([slot]).min()
}

/// Records that files changed at one moment before a call, when another commit was checked out. That
/// commit was `made` at the given time. Unless the move `is_certain`, it is believed only if there was
/// a likely moment for it. Says whether it was believed.
pub(super) fn learn_together(
    files: &mut FileVersions<'_>,
    truths: &[(RelPath, Option<Entry>)],
    index: usize,
    made: Timestamp,
    is_certain: bool,
) -> Result<bool> {
    let (inputs, at) = (files.inputs, Slot::before_call(index));
    let exists_from = if made <= inputs.began && !inputs.is_start_fixed {
        Slot::START
    } else {
        slot_at(inputs, made, |index| inputs.calls[index].writes.reach > Reach::Nothing).min(at)
    };
    let (mut window, mut all) = (Window { first: exists_from, last: at }, Vec::new());
    for (path, truth) in truths {
        let stretches = carry_back(files, path, *truth)?;
        let own = window_of(files, &stretches, at)?;
        window = Window { first: window.first.max(own.first), last: window.last.min(own.last) };
        all.push(stretches);
    }
    window.last = window.last.max(window.first).min(at);
    let own_move = window
        .calls()
        .rfind(|call| inputs.git_events[*call].iter().any(|event| matches!(event, GitEvent::Move(_))));
    let session = within(&inputs.sessions, window.gaps()).last().filter(|start| **start > 0);
    let likely = (own_move.map(Slot::of_call).max(session.map(|start| Slot::before_call(*start))))
        .or((window.first == exists_from).then_some(exists_from))
        .or(inputs.last_pause(window));
    let last_gap = if window.last.is_call() { window.last.next().min(at) } else { window.last };
    let Some(slot) = likely.or(is_certain.then_some(last_gap)) else { return Ok(false) };
    tracing::debug!(files = truths.len(), ?window, ?slot, "placed a move to another commit");
    let maker = if slot.is_call() && own_move != slot.call() { Maker::guess(made) } else { Maker::at(slot) };
    for stretches in &all {
        apply_repair(files, stretches, Placement { slot, maker }, true);
    }
    if !truths.is_empty() && (slot != Slot::START || !is_certain) {
        files.doubt(window.first..if is_certain { at } else { inputs.last_slot() });
    }
    Ok(true)
}

/// Puts the change at its slot, and the repaired content in every version from there on.
fn apply_repair(
    files: &mut FileVersions<'_>,
    stretches: &[Stretch<'_>],
    Placement { slot, maker }: Placement,
    is_guess: bool,
) {
    for stretch in stretches {
        let versions = files.versions_mut(&stretch.path);
        match stretch.version {
            Some((index, _)) if stretch.from >= slot => {
                let version = &mut versions[index];
                version.entry = stretch.repaired;
                if stretch.from == slot {
                    version.maker = maker;
                    // A command whose result is unknown may have done more than we guess.
                    if !(is_guess && matches!(version.basis, Basis::Suspect | Basis::Guess)) {
                        version.basis = Basis::Known;
                    }
                    return;
                }
                if let Basis::Misfit(change) = version.basis {
                    version.basis = Basis::Edit(change);
                }
            }
            _ => {
                let basis = if is_guess { Basis::Guess } else { Basis::Known };
                let index = stretch.version.as_ref().map_or(0, |(index, _)| index + 1);
                return versions.insert(index, Version { slot, entry: stretch.repaired, basis, maker });
            }
        }
    }
}
