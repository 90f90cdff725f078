//! Finds the place of a change that replay missed.
//!
//! The true content is carried back through the edits before it, which gives every stretch of the
//! file's history a second candidate. Reads of the file say which candidate held when. Within the
//! window that is left, the change goes to the step that can have made it.

use anyhow::Result;

use super::Replay;
use super::git_calls::GitEvent;
use super::history::{Origin, Slot, Version};
use crate::model::{Entry, RelPath, Timestamp};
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

/// How the content of a file came to be known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// The transcript or a commit holds it whole.
    Record,
    /// It is on disk, last modified at this time.
    Disk(Timestamp),
    /// It is the best explanation of a read.
    Guess,
}

impl Replay<'_> {
    /// Takes in that the file at `path` was `truth` at the slot `at`.
    pub(super) fn learn(
        &mut self,
        path: &RelPath,
        at: Slot,
        truth: Option<Entry>,
        source: Source,
    ) -> Result<()> {
        let is_news = self.history.latest(path)? != truth;
        if is_news || source == Source::Guess {
            let stretches = self.carry_back(path, truth)?;
            let window = self.window(&stretches, at)?;
            let modified = if let Source::Disk(modified) = source { Some(modified) } else { None };
            let slot = self.place(&stretches, window, modified, truth.is_none());
            // Had another writer made it, the states from that one on would differ.
            let suspects =
                stretches.iter().filter(|stretch| self.is_suspect(stretch)).map(|stretch| stretch.from);
            let scripts = self.writers(window, Reach::Anything).map(Slot::of_call).take(1);
            let anyone = (modified.is_none() && slot == window.last).then_some(window.first);
            let earliest = suspects.filter(|slot| window.holds(*slot)).chain(scripts).chain(anyone).min();
            if slot != Slot::START
                || earliest.is_some() && modified.is_none_or(|modified| modified >= self.began)
            {
                self.history.doubt(earliest.map_or(slot, |earliest| earliest.min(slot))..at);
            }
            if is_news {
                self.mend(&stretches, slot, source == Source::Guess);
            }
            if source == Source::Guess {
                let since = self.guessed.entry(path.clone()).or_insert(slot);
                *since = slot.min(*since);
                return Ok(());
            }
        }
        // A guess that a record bears out was right.
        if let Some(since) = self.guessed.remove(path).filter(|_| is_news) {
            self.history.doubt(since..at);
        }
        self.history.push(path, at, truth, Origin::Known);
        Ok(())
    }

    /// Takes in that files changed at one moment before a call, as another commit, `made` then, was
    /// checked out. Unless that `is_certain`, it needs a likely moment. Says whether it had one.
    pub(super) fn learn_together(
        &mut self,
        truths: &[(RelPath, Option<Entry>)],
        index: usize,
        made: Timestamp,
        is_certain: bool,
    ) -> Result<bool> {
        let at = Slot::before_call(index);
        let mut window = Window {
            first: if made <= self.began && !self.is_start_fixed {
                Slot::START
            } else {
                self.slot_at(made, |index| self.calls[index].writes.is_possible()).min(at)
            },
            last: at,
        };
        let exists_from = window.first;
        let mut all = Vec::new();
        for (path, truth) in truths {
            let stretches = self.carry_back(path, *truth)?;
            let own = self.window(&stretches, at)?;
            window = Window { first: window.first.max(own.first), last: window.last.min(own.last) };
            all.push(stretches);
        }
        window.last = window.last.max(window.first).min(at);
        let calls = || Slot::calls(window.first, window.last).rev();
        let own_move = calls()
            .find(|call| self.git_events[*call].iter().any(|event| matches!(event, GitEvent::Move(_))));
        // People act while the agent waits for them.
        let mut gaps = Slot::calls(window.first, window.last.next())
            .rev()
            .filter(|call| window.holds(Slot::before_call(*call)));
        let turn = gaps.find(|call| *call > 0 && self.calls[*call].begins_turn);
        let likely = own_move
            .map(Slot::of_call)
            .or((window.first == exists_from).then_some(exists_from))
            .or(turn.map(Slot::before_call));
        let Some(slot) = likely.or(is_certain.then_some(window.last)) else { return Ok(false) };
        for stretches in &all {
            self.mend(stretches, slot, true);
        }
        if !truths.is_empty() && (slot != Slot::START || !is_certain) {
            self.history.doubt(window.first..if is_certain { at } else { self.end() });
        }
        Ok(true)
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
                (Origin::Suspect | Origin::Guess, _) => {}
                (Origin::Edit(change) | Origin::Misfit(change), Some(after)) => {
                    match change.unapply(&self.snapshots.blob(after.blob)?) {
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
        let ours = self.snapshots.entry(self.history.base(), &path)?;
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
        let (calls, mut weighed) = (Slot::calls(window.first, window.last), 0);
        let mut names = stretches.chunk_by(|one, other| one.path == other.path);
        if !names.any(|same| self.mentions.any(calls.clone(), &same[0].path)) {
            return Ok(window);
        }
        for index in calls.rev() {
            let (told, slot) = (&self.calls[index], Slot::of_call(index));
            let Some(stretch) =
                stretches.iter().find(|stretch| stretch.from < slot || stretch.version.is_none())
            else {
                break;
            };
            if !self.mentions.by(index, &stretch.path) || stretch.mended == stretch.ours {
                continue;
            }
            let [ours, mended] = [self.content(stretch.ours)?, self.content(stretch.mended)?];
            match self.fit(index, &stretch.path, &mended).cmp(&self.fit(index, &stretch.path, &ours)) {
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
        // An edit tool writes only the files that it names, however close in time another one changed.
        let can_write = |index: usize| {
            let writes = &self.calls[index].writes;
            writes.needs_scan() || writes.is_possible() && self.mentions.by(index, &stretches[0].path)
        };
        // The time tells of the missed change only if no replayed edit came after it.
        let by_time = modified.map(|modified| self.slot_at(modified, can_write));
        if let Some(slot) = by_time.filter(|slot| {
            window.holds(*slot) && (*slot > stretches[0].from) && (!is_gone || *slot == self.end())
        }) {
            return slot;
        }
        let guess = stretches.iter().find(|stretch| matches!(self.origin(stretch), Some(Origin::Guess)));
        if let Some(guess) = guess.filter(|guess| window.holds(guess.from)) {
            return guess.from;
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
    fn slot_at(&self, time: Timestamp, can_write: impl Fn(usize) -> bool) -> Slot {
        let next = self.calls.iter().position(|told| told.at >= time).unwrap_or(self.calls.len());
        let was_writing = |index: &usize, slack: i64| {
            let told = &self.calls[*index];
            let began = *self.span(*index).start();
            can_write(*index) && (began.plus_seconds(-slack)..=told.at.plus_seconds(slack)).contains(&time)
        };
        let running = (next..self.calls.len()).find(|index| was_writing(index, 0));
        let near = || {
            (next.saturating_sub(1)..self.calls.len().min(next + 1))
                .find(|index| was_writing(index, SLACK_SECONDS))
        };
        running.or_else(near).map_or(Slot::before_call(next), Slot::of_call)
    }

    /// Puts the change at `slot`, and the mended content in every version from there on.
    fn mend(&mut self, stretches: &[Stretch], slot: Slot, is_guess: bool) {
        let origin = if is_guess { Origin::Guess } else { Origin::Known };
        for stretch in stretches {
            let versions = self.history.versions_mut(&stretch.path);
            match stretch.version {
                Some(index) if stretch.from >= slot => {
                    let version = &mut versions[index];
                    version.entry = stretch.mended;
                    if stretch.from == slot {
                        // A command that wrote the file unseen may have done more than we guess.
                        if !(is_guess && matches!(version.origin, Origin::Suspect | Origin::Guess)) {
                            version.origin = Origin::Known;
                        }
                        return;
                    }
                    if let Origin::Misfit(change) = version.origin {
                        version.origin = Origin::Edit(change);
                    }
                }
                _ => {
                    let version = Version { slot, entry: stretch.mended, origin };
                    return versions.insert(stretch.version.map_or(0, |index| index + 1), version);
                }
            }
        }
    }
}
