//! Finds the place of a change that replay missed.
//!
//! The true content is carried back through the edits before it, which gives every stretch of the
//! file's history a second candidate. Reads of the file say which candidate held when. Within the
//! window that is left, the change goes to the step that can have made it.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Replay;
use super::history::{Origin, Slot, Version};
use crate::ingest::sightings::Findings;
use crate::model::{Action, Entry, RelPath, Timestamp};
use crate::shell::Reach;

/// File times and transcript times may differ by this much.
const SLACK_SECONDS: i64 = 1;
/// How many reads of one file are weighed for one repair.
const MAX_WITNESSES: usize = 40;

/// A stretch in which a file had one version.
struct Stretch {
    path: RelPath,
    /// Which of the path's versions; `None` for the file as at the start.
    version: Option<usize>,
    from: Slot,
    ours: Option<Entry>,
    /// What it was, if the missed change had been made by then.
    mended: Option<Entry>,
}

/// The slots from `first` to `last`, in one of which the change was made.
#[derive(Clone, Copy)]
struct Window {
    first: Slot,
    last: Slot,
}

impl Window {
    fn holds(self, slot: Slot) -> bool {
        (self.first..=self.last).contains(&slot)
    }
}

impl Replay<'_> {
    /// Repairs every file that differs from the state `end`, which came after the last call.
    pub(super) fn reconcile(&mut self, end: crate::model::TreeId, is_on_disk: bool) -> Result<()> {
        let mut paths: BTreeSet<_> = self.history.touched().cloned().collect();
        paths.extend(self.ledger.diff(self.history.base(), end)?.into_iter().map(|change| change.path));
        for path in paths {
            // For a file that is gone, the nearest folder tells the latest time at which it went.
            let mut nearest =
                std::iter::successors(Some(path.clone()), RelPath::parent).filter(|_| is_on_disk);
            let modified = nearest.find_map(|path| {
                path.on_disk(&self.ingest.project.root).symlink_metadata().ok()?.modified().ok()
            });
            self.learn(&path, self.end(), self.ledger.entry(end, &path)?, modified.map(Timestamp::from))?;
        }
        Ok(())
    }

    /// With no later state to check against, any writer whose result is not shown may have done anything.
    pub(super) fn doubt_unchecked_writers(&mut self) {
        let is_unseen = |told: &crate::ingest::transcript::Told| {
            told.writes.reach == Reach::Anything
                || told.writes.edits.iter().any(|edit| edit.change == crate::model::Change::Unknown)
        };
        if let Some(first) = self.calls.iter().position(is_unseen) {
            self.history.doubt(Slot::of_call(first)..self.end());
        }
    }

    /// Takes in that the file at `path` was `truth` at the slot `at`, last modified at `modified`.
    pub(super) fn learn(
        &mut self,
        path: &RelPath,
        at: Slot,
        truth: Option<Entry>,
        modified: Option<Timestamp>,
    ) -> Result<()> {
        if self.history.latest(path)? != truth {
            let stretches = self.carry_back(path, truth)?;
            let window = self.window(&stretches, at)?;
            let slot = self.place(&stretches, window, modified, truth.is_none());
            self.mend(&stretches, slot);
            // Had another writer made it, the states from that one on would differ.
            let suspects =
                stretches.iter().filter(|stretch| self.is_suspect(stretch)).map(|stretch| stretch.from);
            let scripts = self.writers(window, Reach::Anything).map(Slot::of_call).take(1);
            let is_sure = slot == Slot::START && modified.is_some_and(|modified| modified < self.began);
            let earliest = suspects
                .filter(|slot| window.holds(*slot))
                .chain(scripts)
                .chain((slot != Slot::START).then_some(slot))
                .min();
            if let Some(earliest) = earliest.filter(|_| !is_sure) {
                self.history.doubt(earliest.min(slot)..at);
            }
        }
        self.history.push(path, at, truth, Origin::Known);
        Ok(())
    }

    fn origin(&self, stretch: &Stretch) -> Option<&Origin<'_>> {
        Some(&self.history.versions(&stretch.path)[stretch.version?].origin)
    }

    fn is_suspect(&self, stretch: &Stretch) -> bool {
        matches!(self.origin(stretch), Some(Origin::Suspect))
    }

    /// The stretches through which `truth` can be carried back, latest first.
    fn carry_back(&self, path: &RelPath, truth: Option<Entry>) -> Result<Vec<Stretch>> {
        let (mut path, mut mended, mut stretches) = (path.clone(), truth, Vec::new());
        let mut count = self.history.versions(&path).len();
        while let Some(index) = count.checked_sub(1) {
            let version = &self.history.versions(&path)[index];
            stretches.push(Stretch {
                path: path.clone(),
                version: Some(index),
                from: version.slot,
                ours: version.entry,
                mended,
            });
            count = index;
            match (&version.origin, mended) {
                (Origin::Suspect, _) => {}
                (Origin::Edit(change) | Origin::Misfit(change), Some(after)) => {
                    match change.unapply(&self.ledger.blob(after.blob)?) {
                        Some(before) => mended = Some(self.with_content(mended, &before)?),
                        None => return Ok(stretches),
                    }
                }
                (Origin::MovedFrom(source), Some(_)) => {
                    count =
                        self.history.versions(source).partition_point(|earlier| earlier.slot < version.slot);
                    path = source.clone();
                }
                _ => return Ok(stretches),
            }
        }
        let ours = self.ledger.entry(self.history.base(), &path)?;
        stretches.push(Stretch { path, version: None, from: Slot::START, ours, mended });
        Ok(stretches)
    }

    fn window(&self, stretches: &[Stretch], at: Slot) -> Result<Window> {
        let earliest = &stretches[stretches.len() - 1];
        // A call may both write a file and change it further, as `cat > f && chmod +x f` does.
        let first = if earliest.version.is_none() && self.is_start_fixed {
            Slot::START.next()
        } else {
            earliest.from
        };
        let mut window = Window { first, last: at };
        // An edit that did not fit shows that the change came before it.
        let misfit =
            stretches.iter().rev().find(|stretch| matches!(self.origin(stretch), Some(Origin::Misfit(_))));
        if let Some(misfit) = misfit {
            window.last = misfit.from.previous().max(first);
        }
        let mut weighed = 0;
        for index in Slot::calls(window.first, window.last).rev() {
            let (told, slot) = (&self.calls[index], Slot::of_call(index));
            let Some(stretch) =
                stretches.iter().find(|stretch| stretch.from < slot || stretch.version.is_none())
            else {
                break;
            };
            if matches!(told.call.action, Action::Edit(_)) || !told.mentions(&stretch.path) {
                continue;
            }
            let lines = |entry| {
                let tree = self.ledger.edit_tree(self.history.base(), &[(stretch.path.clone(), entry)])?;
                Findings::lines_shown(&told.call, &stretch.path, tree, self.ledger, self.places)
            };
            match lines(stretch.mended)?.cmp(&lines(stretch.ours)?) {
                std::cmp::Ordering::Greater => {
                    window.last = if told.writes.is_possible() { slot } else { slot.previous() }
                }
                std::cmp::Ordering::Less => return Ok(Window { first: slot, ..window }),
                std::cmp::Ordering::Equal => {}
            }
            weighed += 1;
            if weighed == MAX_WITNESSES {
                break;
            }
        }
        Ok(window)
    }

    /// The calls in the window that can write files that they do not name.
    fn writers(&self, window: Window, reach: Reach) -> impl DoubleEndedIterator<Item = usize> {
        Slot::calls(window.first, window.last).filter(move |index| self.calls[*index].writes.reach >= reach)
    }

    fn place(
        &self,
        stretches: &[Stretch],
        window: Window,
        modified: Option<Timestamp>,
        is_gone: bool,
    ) -> Slot {
        if window.holds(Slot::START) && modified.is_some_and(|modified| modified < self.began) {
            return Slot::START;
        }
        if let Some(suspect) =
            stretches.iter().find(|stretch| self.is_suspect(stretch) && window.holds(stretch.from))
        {
            return suspect.from;
        }
        // The time tells of the missed change only if no replayed edit came after it.
        let by_time = modified.map(|modified| self.slot_at(modified));
        if let Some(slot) = by_time.filter(|slot| {
            window.holds(*slot) && (*slot > stretches[0].from) && (!is_gone || *slot == self.end())
        }) {
            return slot;
        }
        if let Some(script) = self.writers(window, Reach::Anything).next_back() {
            return Slot::of_call(script);
        }
        if window.holds(Slot::START) {
            return Slot::START;
        }
        self.writers(window, Reach::Unlikely).next_back().map_or(window.last, Slot::of_call)
    }

    /// The call that can write and was running at `time`, else the gap in which `time` falls.
    fn slot_at(&self, time: Timestamp) -> Slot {
        let next = self.calls.iter().position(|told| told.at >= time).unwrap_or(self.calls.len());
        let was_writing = |index: &usize, slack: i64| {
            let told = &self.calls[*index];
            let began = if told.call.started.is_known() {
                told.call.started
            } else {
                self.calls[index.saturating_sub(1)].at
            };
            told.writes.is_possible()
                && (began.plus_seconds(-slack)..=told.at.plus_seconds(slack)).contains(&time)
        };
        let running = (next..self.calls.len()).find(|index| was_writing(index, 0));
        let near = || {
            (next.saturating_sub(1)..self.calls.len().min(next + 1))
                .find(|index| was_writing(index, SLACK_SECONDS))
        };
        running.or_else(near).map_or(Slot::before_call(next), Slot::of_call)
    }

    /// Puts the change at `slot`, and the mended content in every version from there on.
    fn mend(&mut self, stretches: &[Stretch], slot: Slot) {
        for stretch in stretches {
            let versions = self.history.versions_mut(&stretch.path);
            match stretch.version {
                Some(index) if stretch.from >= slot => {
                    let version = &mut versions[index];
                    version.entry = stretch.mended;
                    if stretch.from == slot {
                        version.origin = Origin::Known;
                        return;
                    }
                    if let Origin::Misfit(change) = version.origin {
                        version.origin = Origin::Edit(change);
                    }
                }
                _ => {
                    let version = Version { slot, entry: stretch.mended, origin: Origin::Known };
                    return versions.insert(stretch.version.map_or(0, |index| index + 1), version);
                }
            }
        }
    }
}
