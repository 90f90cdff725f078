//! Chooses the slot for a change that replay missed, within the window that the evidence leaves.
//!
//! Each rule either places the change or passes, and they are tried from the strongest evidence to the
//! weakest. No rule chooses a call that cannot write the file. A choice among rivals is marked as a guess.

use anyhow::Result;
use rustc_hash::FxHashSet;

use super::files::{Basis, FileVersions, Maker};
use super::inputs::Inputs;
use super::slot::{Slot, Window, within};
use super::stretch::Stretch;
use crate::evidence::is_masked;
use crate::ingest::call::TranscriptCall;
use crate::model::{Action, Cause, Entry, Timestamp, split_lines};
use crate::shell::Reach;

/// File times and transcript times may differ by this much.
const SLACK_SECONDS: i64 = 1;
/// How many calls that ended after some time are asked whether they were running then.
const MAX_OVERLAPPING: usize = 500;

/// When a file on disk was last written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct FileTime {
    pub at: Timestamp,
    /// Files that did not change have the same time, so it is that of a copy, a stash or a `touch`.
    pub is_disturbed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Placement {
    pub slot: Slot,
    pub maker: Maker,
}

pub(super) struct MissedChange<'m, 'a> {
    pub files: &'m FileVersions<'a>,
    /// Latest first.
    pub stretches: &'m [Stretch<'a>],
    pub window: Window,
    pub time: Option<FileTime>,
}

type Rule<'m, 'a> = fn(&MissedChange<'m, 'a>) -> Result<Option<Placement>>;

impl<'m, 'a> MissedChange<'m, 'a> {
    pub fn place(&self) -> Result<Placement> {
        let rules: [(&str, Rule<'m, 'a>); 11] = [
            ("the file is older than the first call", Self::before_start),
            ("only lines that the transcript masks differ", Self::by_masked_edit),
            ("git brought it in without moving HEAD", Self::by_unlogged_move),
            ("a reset or a stash put the committed version back", Self::by_reset),
            ("a command named the file as written", Self::by_suspect),
            ("a background command named the file", Self::by_job),
            ("the file's time of modification", Self::by_time),
            ("it is more of a change that was guessed before", Self::with_earlier_guess),
            ("a script was the last that can have made it", Self::by_script),
            ("only the layout changed, after an edit tool", Self::by_formatter_hook),
            ("the agent was waiting for a person", Self::in_pause),
        ];
        let mut chosen = ("nothing else explains it", self.last_resort());
        for (name, rule) in rules {
            if let Some(placement) = rule(self)? {
                chosen = (name, placement);
                break;
            }
        }
        let (path, (rule, mut placement)) = (&self.stretches[0].path, chosen);
        if let Some(script) = self.earlier_contributor(placement)? {
            tracing::debug!(%path, script, "an earlier script may have made a part of the change");
            placement.maker =
                Maker::guess(self.inputs().time_of(Slot::of_call(script).previous().previous()));
        }
        tracing::debug!(%path, window = ?self.window, ?placement, rule, "placed a missed change");
        Ok(placement)
    }

    /// A script from before the window that names the file, and has new words which the chosen command
    /// lacks. The read that opens the window may have shown only a part of the file.
    fn earlier_contributor(&self, Placement { slot, maker }: Placement) -> Result<Option<usize>> {
        let inputs = self.inputs();
        let then = self.stretches.iter().find(|stretch| stretch.from <= slot);
        let (true, Some(then), Some(chosen)) =
            (slot.is_call() && maker.cause != Cause::Edit, then, slot.call())
        else {
            return Ok(None);
        };
        let known_at = self.stretches[self.stretches.len() - 1].from;
        let before = Window { first: known_at.next(), last: self.window.first }.calls();
        let mut scripts =
            inputs.scripts_naming(&then.path, before).filter(|script| *script != chosen).peekable();
        let (Some(_), Some(old), Some(new)) =
            (scripts.peek(), inputs.content(then.ours)?, inputs.content(then.repaired)?)
        else {
            return Ok(None);
        };
        let has_word = |index: usize, word: &str| matches!(&inputs.calls[index].call.action, Action::Shell { command } if command.contains(word));
        let mut unexplained = new_words(&old, &new);
        unexplained.retain(|word| !has_word(chosen, word));
        Ok(scripts.find(|script| unexplained.iter().any(|word| has_word(*script, word))))
    }

    fn inputs(&self) -> &'a Inputs<'a> {
        self.files.inputs
    }

    fn at(&self, slot: Slot, is_certain: bool) -> Placement {
        let since = self.inputs().time_of(self.window.first.previous());
        Placement { slot, maker: if is_certain { Maker::at(slot) } else { Maker::guess(since) } }
    }

    fn suspects(&self) -> impl Iterator<Item = &Stretch<'a>> {
        self.stretches.iter().filter(|stretch| stretch.is_suspect() && self.window.holds(stretch.from))
    }

    fn scripts(&self) -> &[usize] {
        within(&self.inputs().scripts, self.window.calls())
    }

    fn unlogged_moves(&self) -> &[usize] {
        within(&self.files.unlogged_moves, self.window.calls())
    }

    /// The calls whose background jobs were running at some time in the window, latest first.
    fn jobs(&self) -> impl Iterator<Item = usize> {
        let (inputs, since) = (self.inputs(), self.inputs().time_of(self.window.first));
        let begun = within(&inputs.jobs, 0..self.window.gaps().end.saturating_sub(1));
        begun.iter().rev().copied().filter(move |index| inputs.calls[*index].runs_until >= Some(since))
    }

    /// Whether any call in the window, or any job, can have made the change.
    fn has_writer(&self) -> bool {
        let incidental = within(&self.inputs().incidental_writers, self.window.calls());
        [self.scripts(), self.unlogged_moves(), incidental].iter().any(|calls| !calls.is_empty())
            || self.suspects().next().is_some()
            || self.jobs().any(|job| self.inputs().calls[job].writes.reach == Reach::Anything)
    }

    /// The last gap in the window in which a person can have been at work, after the last call too.
    fn last_pause(&self) -> Option<Slot> {
        let (inputs, end) = (self.inputs(), self.inputs().last_slot());
        let is_later = self.time.is_some_and(|time| !time.is_disturbed && time.at > inputs.time_of(end));
        if is_later && self.window.holds(end) { Some(end) } else { inputs.last_pause(self.window) }
    }

    fn before_start(&self) -> Result<Option<Placement>> {
        let is_older = self.time.is_some_and(|time| time.at < self.inputs().began);
        Ok((is_older && self.window.holds(Slot::START)).then(|| self.at(Slot::START, true)))
    }

    /// The edit wrote the true lines, and whoever published the transcript blanked out parts of them.
    fn by_masked_edit(&self) -> Result<Option<Placement>> {
        let (inputs, edit) = (self.inputs(), &self.stretches[self.stretches.len() - 1]);
        if !matches!(edit.basis(), Some(Basis::Edit(_))) || !self.window.holds(edit.from) {
            return Ok(None);
        }
        let (Some(ours), Some(repaired)) = (inputs.content(edit.ours)?, inputs.content(edit.repaired)?)
        else {
            return Ok(None);
        };
        let may_be = |(ours, repaired): (&[u8], &[u8])| ours == repaired || is_masked(ours);
        let is_same = ours != repaired
            && split_lines(&ours).count() == split_lines(&repaired).count()
            && split_lines(&ours).zip(split_lines(&repaired)).all(may_be);
        Ok(is_same.then_some(Placement { slot: edit.from, maker: Maker::EDIT }))
    }

    fn by_unlogged_move(&self) -> Result<Option<Placement>> {
        let last = self.unlogged_moves().last().map(|index| Slot::of_call(*index));
        Ok(last.filter(|slot| *slot == self.window.last).map(|slot| self.at(slot, true)))
    }

    fn by_reset(&self) -> Result<Option<Placement>> {
        for &(slot, tree) in self.files.resets.iter().rev().filter(|(slot, _)| self.window.holds(*slot)) {
            let Some(then) = self.stretches.iter().find(|stretch| stretch.from <= slot) else { continue };
            if self.inputs().snapshots.entry(tree, &then.path)? == then.repaired {
                return Ok(Some(self.at(slot, true)));
            }
        }
        Ok(None)
    }

    fn by_suspect(&self) -> Result<Option<Placement>> {
        let has_pause = self.last_pause().is_some();
        let has_rival = self.inputs().last_pause(self.window).is_some() || self.suspects().count() > 1;
        for suspect in self.suspects() {
            let Some(index) = suspect.from.call() else { continue };
            let has_rival = has_rival || self.scripts().iter().any(|script| *script != index);
            match plausibility(self.inputs(), index, suspect.ours, suspect.repaired)? {
                Plausibility::Contradicted if has_pause => {}
                Plausibility::Contradicted => {
                    return Ok(Some(self.at(suspect.from, !self.window.holds(Slot::START) && !has_rival)));
                }
                Plausibility::Possible => return Ok(Some(self.at(suspect.from, !has_rival))),
                Plausibility::Explained => return Ok(Some(self.at(suspect.from, true))),
            }
        }
        Ok(None)
    }

    /// For a job whose own call is too early, since a read after that call showed the file unchanged.
    fn by_job(&self) -> Result<Option<Placement>> {
        let inputs = self.inputs();
        let names_file = |job: &usize| {
            let first = inputs.edits_from(*job, &self.stretches[0].path).next();
            first.is_some_and(|(index, _)| index == *job) && !self.window.holds(Slot::of_call(*job))
        };
        let job = self.jobs().find(names_file);
        Ok(job
            .zip(self.last_gap())
            .map(|(job, gap)| self.by_job_at(job, gap, inputs.last_pause(self.window).is_none())))
    }

    fn by_job_at(&self, job: usize, gap: Slot, is_certain: bool) -> Placement {
        let maker = self.at(Slot::of_call(job), is_certain).maker;
        Placement { slot: gap, maker: Maker { job: Some(job), ..maker } }
    }

    /// The last gap of the window that comes before a call.
    fn last_gap(&self) -> Option<Slot> {
        self.window.gaps().rfind(|index| *index < self.inputs().calls.len()).map(Slot::before_call)
    }

    fn by_time(&self) -> Result<Option<Placement>> {
        let (inputs, latest) = (self.inputs(), &self.stretches[0]);
        let Some(time) = self.time else { return Ok(None) };
        // An edit tool writes only the files that it names, however close in time another one changed.
        let can_write = |index: usize| {
            let writes = &inputs.calls[index].writes;
            writes.reach > Reach::Nothing || writes.is_possible() && inputs.mentions().by(index, &latest.path)
        };
        let slot = slot_at(inputs, time.at, can_write);
        let is_end = slot == inputs.last_slot();
        // The time is that of the missed change only if nothing that was replayed wrote the file since.
        // A folder's time says little of when a file in it was deleted.
        if !self.window.holds(slot) || slot <= latest.from || latest.repaired.is_none() && !is_end {
            return Ok(None);
        }
        let running = slot.call().filter(|index| slot == Slot::of_call(*index));
        // Git rewrites files without changing them, as a stash and its pop do.
        let is_rewritten = running.is_some_and(|index| {
            !inputs.calls[index].writes.creates && !self.unlogged_moves().contains(&index)
        });
        if is_rewritten
            || time.is_disturbed && running.is_none() && (!self.scripts().is_empty() || self.was_listed(slot))
        {
            return Ok(None);
        }
        let is_in_job = |job: &usize| {
            let call = &inputs.calls[*job];
            call.writes.reach == Reach::Anything && call.at <= time.at && Some(time.at) <= call.runs_until
        };
        Ok(Some(match (running, self.jobs().find(is_in_job)) {
            (None, Some(job)) if !is_end => self.by_job_at(job, slot, false),
            (None, Some(job)) if self.window.holds(Slot::of_call(job)) => self.at(Slot::of_call(job), false),
            (_, job) => self.at(slot, job.is_none() && self.suspects().next().is_none()),
        }))
    }

    /// Whether a call before `slot` shows that a file which replay has never written had changed already:
    /// `git status` listed it, or a command that succeeded named it although replay lacks it.
    fn was_listed(&self, slot: Slot) -> bool {
        let (inputs, calls) = (self.inputs(), Window { last: slot, ..self.window }.calls());
        let [Stretch { path, ours, version: None, .. }] = self.stretches else { return false };
        let is_listed = |index: &usize| {
            let output = inputs.calls[*index].call.output.text().unwrap_or_default();
            output.split_whitespace().any(|word| word == path.as_str())
        };
        let is_named = |index: &usize| ours.is_none() && !inputs.calls[*index].call.failed;
        within(inputs.mentions().calls_with_word("status"), calls.clone()).iter().any(is_listed)
            || within(inputs.mentions().calls_naming(path), calls).iter().any(is_named)
    }

    fn with_earlier_guess(&self) -> Result<Option<Placement>> {
        let guess = self.stretches.iter().find(|stretch| matches!(stretch.basis(), Some(Basis::Guess)));
        let Some(guess) = guess.filter(|guess| self.window.holds(guess.from)) else { return Ok(None) };
        // What a person did days later is no part of it.
        if within(&self.inputs().sessions, Window { first: guess.from.next(), ..self.window }.gaps())
            .iter()
            .any(|start| *start > 0)
        {
            return Ok(None);
        }
        Ok(Some(self.at(guess.from, !guess.from.is_call() && !self.has_writer())))
    }

    /// Only a script of the window's last session counts, since so much can happen between sessions.
    fn by_script(&self) -> Result<Option<Placement>> {
        let inputs = self.inputs();
        let session = within(&inputs.sessions, self.window.calls()).last().copied().unwrap_or(0);
        let last = self.scripts().last().max(self.unlogged_moves().last()).filter(|last| **last >= session);
        let is_alone = self.scripts().len() + self.unlogged_moves().len() == 1
            && self.last_pause().is_none()
            && !self.window.holds(Slot::START);
        Ok(last.map(|last| self.at(Slot::of_call(*last), is_alone)))
    }

    fn by_formatter_hook(&self) -> Result<Option<Placement>> {
        let inputs = self.inputs();
        // Once a person has had a turn, the new layout may be theirs.
        if self.last_pause().is_some() {
            return Ok(None);
        }
        let is_by_tool = |stretch: &&Stretch<'_>| {
            let call = stretch.from.call().and_then(|index| inputs.calls.get(index));
            stretch.from.is_call()
                && call.is_some_and(|call| !call.writes.by_shell)
                && stretch.version.as_ref().is_some_and(|(index, _)| {
                    self.files.versions(&stretch.path)[*index].maker.cause == Maker::EDIT.cause
                })
        };
        let Some(edit) = self.stretches.iter().filter(is_by_tool).find(|edit| self.window.holds(edit.from))
        else {
            return Ok(None);
        };
        let (Some(ours), Some(repaired)) = (inputs.content(edit.ours)?, inputs.content(edit.repaired)?)
        else {
            return Ok(None);
        };
        Ok(is_same_but_for_layout(&ours, &repaired)
            .then_some(Placement { slot: edit.from, maker: Maker::EDIT }))
    }

    /// Most changes that nobody recorded were there before the session that noticed them.
    fn in_pause(&self) -> Result<Option<Placement>> {
        let inputs = self.inputs();
        // A command that cannot have made all of the change may have made a part, so it stays in view.
        if let (Some(pause), Some(_)) = (self.last_pause(), self.suspects().next()) {
            return Ok(Some(self.at(pause, false)));
        }
        let session = within(&inputs.sessions, self.window.gaps()).last().map(|start| match start {
            0 if self.window.holds(Slot::START) => Slot::START,
            _ => Slot::before_call(*start),
        });
        let slot = session
            .or(inputs.last_pause(self.window))
            .or(self.window.holds(Slot::START).then_some(Slot::START));
        Ok(slot.map(|slot| self.at(slot, !self.has_writer())))
    }

    fn last_resort(&self) -> Placement {
        let inputs = self.inputs();
        if let Some(&writer) = within(&inputs.incidental_writers, self.window.calls()).last() {
            return self.at(Slot::of_call(writer), false);
        }
        let script = self.jobs().find(|job| inputs.calls[*job].writes.reach == Reach::Anything);
        if let Some((job, gap)) = script.zip(self.last_gap()) {
            return self.by_job_at(job, gap, false);
        }
        // In the middle of a turn it may be a hook, or an agent whose transcript we lack.
        let gap = self.window.gaps().next_back().map_or(self.window.last, Slot::before_call);
        self.at(gap, gap == inputs.last_slot())
    }
}

/// The call that can write and was running at `time`, else the gap in which `time` falls.
pub(super) fn slot_at(inputs: &Inputs<'_>, time: Timestamp, can_write: impl Fn(usize) -> bool) -> Slot {
    let (calls, next) = (inputs.calls, inputs.calls.partition_point(|call| call.at < time));
    let was_writing = |index: &usize, slack: i64| {
        let span = inputs.span(*index);
        (span.start().plus_seconds(-slack)..=span.end().plus_seconds(slack)).contains(&time)
            && can_write(*index)
    };
    let running = (next..calls.len()).take(MAX_OVERLAPPING).find(|index| was_writing(index, 0));
    let near = || {
        (next.saturating_sub(1)..calls.len().min(next + 1)).find(|index| was_writing(index, SLACK_SECONDS))
    };
    running.or_else(near).map_or(Slot::before_call(next), Slot::of_call)
}

/// Whether a command that names a file can account for a change to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Plausibility {
    /// Only the layout changed, or the command holds every new word.
    Explained,
    Possible,
    /// The file gained words that are neither in the command nor in the file, and the command has
    /// nowhere else to take them from.
    Contradicted,
}

pub(super) fn plausibility(
    inputs: &Inputs<'_>,
    index: usize,
    old: Option<Entry>,
    new: Option<Entry>,
) -> Result<Plausibility> {
    let TranscriptCall { call, writes, .. } = &inputs.calls[index];
    let (Action::Shell { command }, Some(old), Some(new)) =
        (&call.action, inputs.content(old)?, inputs.content(new)?)
    else {
        return Ok(Plausibility::Possible);
    };
    if is_same_but_for_layout(&old, &new) {
        return Ok(Plausibility::Explained);
    }
    let new_words = new_words(&old, &new);
    // A substitution may replace a part of a word.
    let is_put_together = |word: &str| words(command).any(|part| part.len() > 2 && word.contains(part));
    let only_rewrites = writes.creates && writes.reach < Reach::Anything && !command.contains(['>', '|']);
    Ok(if !new_words.is_empty() && new_words.iter().all(|word| command.contains(word)) {
        Plausibility::Explained
    } else if only_rewrites && new_words.iter().any(|word| !command.contains(word) && !is_put_together(word))
    {
        Plausibility::Contradicted
    } else {
        Plausibility::Possible
    })
}

/// The words of `new` that are nowhere in `old`.
fn new_words(old: &[u8], new: &[u8]) -> FxHashSet<String> {
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let known: FxHashSet<_> = words(&old).collect();
    words(&new).filter(|word| !known.contains(word)).map(String::from).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// Formatters change white space, quotes, commas, semicolons and parentheses.
fn is_same_but_for_layout(one: &[u8], other: &[u8]) -> bool {
    let is_substance = |byte: &&u8| !byte.is_ascii_whitespace() && !b"'\",;()".contains(byte);
    one.iter().filter(is_substance).eq(other.iter().filter(is_substance))
}
