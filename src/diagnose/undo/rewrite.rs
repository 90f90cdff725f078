//! Undoes a hunk at the place that it has today, token by token.
//!
//! Only what the hunk itself changed is touched. Restored code takes the indentation, line endings,
//! quotes and renamed identifiers of the code around it.

use std::ops::Range;

use gix::bstr::ByteSlice;

use super::merge::line_ending;
use super::tokens::{Alignment, Text, indentation, is_word_byte};
use crate::model::diff::changes_between;

/// How much the changed lines may have been edited since, and still be undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tolerance {
    /// They may only have been moved or reformatted.
    Formatting,
    /// Other parts of the same lines may have been edited too.
    Edits,
}

/// Tokens of today's text with the gaps on both sides, and what takes their place.
type Edit = (Range<usize>, Vec<u8>);

pub(super) struct Rewrite<'a> {
    pub before: &'a Text,
    pub after: &'a Text,
    pub today: &'a Text,
    /// From the tokens of `after` to those of `today`.
    pub alignment: &'a Alignment,
    /// The tokens of `after` that the place was recognised by.
    pub focus: Range<usize>,
    pub tolerance: Tolerance,
}

impl Rewrite<'_> {
    /// Today's content with the tokens `added` turned back into the tokens `removed`. `None` if
    /// later work changed the very tokens that the hunk did.
    pub fn undo(&self, added: Range<usize>, removed: Range<usize>) -> Option<Vec<u8>> {
        let shifted = |range: Range<u32>, by: usize| range.start as usize + by..range.end as usize + by;
        let changes =
            changes_between(self.after.spellings(added.clone()), self.before.spellings(removed.clone()));
        let (mut edits, mut next) = (Vec::new(), (added.start, removed.start));
        for change in changes {
            let (new, old) = (shifted(change.before, added.start), shifted(change.after, removed.start));
            edits.extend(
                (next.0..new.start).zip(next.1..).filter_map(|(new, old)| self.restore_gap(new, old)),
            );
            next = (new.end + 1, old.end + 1);
            edits.push(if new.is_empty() { self.insert(new.start, old)? } else { self.replace(new, old)? });
        }
        edits.extend((next.0..=added.end).zip(next.1..).filter_map(|(new, old)| self.restore_gap(new, old)));
        self.today.replacing(&edits)
    }

    /// Undoes a change of nothing but the gap before a token, such as its indentation.
    fn restore_gap(&self, new: usize, old: usize) -> Option<Edit> {
        let (was, became) = (self.before.gap(old), self.after.gap(new));
        if was == became {
            return None;
        }
        let at = self.counterpart(new)?;
        let today = self.today.gap(at);
        let restored = match [was, became, today].map(indentation) {
            [Some(was), Some(became), Some(now)] if was != became => {
                [&today[..today.len() - now.len()], &self.indented(was)].concat()
            }
            _ if today == became => self.styled_gap(was),
            // A formatter has decided this gap since.
            _ => return None,
        };
        Some((at..at, restored))
    }

    fn replace(&self, new: Range<usize>, old: Range<usize>) -> Option<Edit> {
        let here = self.counterpart(new.start)?..self.counterpart(new.end - 1)? + 1;
        let counterparts: Vec<usize> = new.clone().map(|at| self.counterpart(at)).collect::<Option<_>>()?;
        let mut extras = self.today.spellings(here.clone()).zip(here.clone());
        let mut depth = 0;
        let only_parentheses_are_new = extras.all(|(token, at)| {
            let is_new = counterparts.binary_search(&at).is_err();
            depth += i32::from(is_new && token == b"(") - i32::from(is_new && token == b")");
            !is_new || matches!(token, b"(" | b")")
        });
        if !only_parentheses_are_new || depth != 0 {
            return None;
        }

        let (left, right) = (self.today.gap(here.start), self.today.gap(here.end));
        let is_same = |old: usize, new: usize| self.before.gap(old) == self.after.gap(new);
        if old.is_empty() {
            let gap = match (left.find_byte(b'\n'), right.find_byte(b'\n')) {
                // The line above keeps its own end, and the line below its own start.
                (Some(end), Some(start)) if is_same(old.end, new.end) => {
                    [&left[..end], &right[start..]].concat()
                }
                _ if is_same(old.start, new.start) => left.to_vec(),
                _ if is_same(old.end, new.end) => right.to_vec(),
                _ => self.styled_gap(self.before.gap(old.start)),
            };
            return Some(self.edit(here, [gap, Vec::new()], old));
        }
        let gaps = [(left, old.start, new.start), (right, old.end, new.end)].map(|(today, old, new)| {
            if is_same(old, new) { today.to_vec() } else { self.styled_gap(self.before.gap(old)) }
        });
        Some(self.edit(here, gaps, old))
    }

    /// Puts the tokens `old` back before the token `new`.
    fn insert(&self, new: usize, old: Range<usize>) -> Option<Edit> {
        let (left, right, became) =
            (self.before.gap(old.start), self.before.gap(old.end), self.after.gap(new));
        let after_previous =
            new.checked_sub(1).and_then(|previous| self.counterpart(previous)).map(|at| at + 1);
        let before_next = self.counterpart(new);
        let styled = |gap| self.styled_gap(gap);
        if let Some(at) = after_previous.filter(|&at| Some(at) == before_next) {
            let today = self.today.gap(at).to_vec();
            let gaps = match (left == became, right == became) {
                (true, true) if !became.is_empty() && today.is_empty() => [today, styled(right)],
                (true, true) if !became.is_empty() => [today.clone(), today],
                (_, true) => [styled(left), today],
                (true, false) => [today, styled(right)],
                (false, false) => [styled(left), styled(right)],
            };
            return Some(self.edit(at..at, gaps, old));
        }
        if let (Some(start), Some(end), Tolerance::Formatting) = (after_previous, before_next, self.tolerance)
            && (start..end).any(|at| self.today.is_word(at))
        {
            return None;
        }

        // The neighbours have been parted, so the tokens go with the one that they belong to.
        let [begins_line, ends_line] = [left, right].map(|gap| gap.contains(&b'\n'));
        let goes_with_previous = if begins_line == ends_line { self.focus.start < new } else { ends_line };
        if goes_with_previous {
            let at = after_previous?;
            let at = if begins_line { self.today.line_around(at - 1).end } else { at };
            Some(self.edit(at..at, [styled(left), self.today.gap(at).to_vec()], old))
        } else {
            let at = if ends_line { self.today.line_around(before_next?).start } else { before_next? };
            Some(self.edit(at..at, [self.today.gap(at).to_vec(), styled(right)], old))
        }
    }

    /// Replaces today's tokens `here` by the tokens `old`, between two gaps.
    fn edit(&self, here: Range<usize>, [left, right]: [Vec<u8>; 2], old: Range<usize>) -> Edit {
        let mut text = left;
        // Two words with no gap between them would become one.
        let previous = here.start.checked_sub(1).and_then(|at| self.today.token(at).last().copied());
        let part_words = |text: &mut Vec<u8>, next: &[u8]| {
            if text.last().copied().or(previous).is_some_and(is_word_byte) && is_word_byte(next[0]) {
                text.push(b' ');
            }
        };
        for at in old.clone() {
            if at > old.start {
                text.extend(self.styled_gap(self.before.gap(at)));
            }
            let token = self.requoted(at).unwrap_or_else(|| self.renamed(self.before.token(at)));
            part_words(&mut text, token);
            text.extend_from_slice(token);
        }
        text.extend(right);
        if here.end < self.today.len() {
            part_words(&mut text, self.today.token(here.end));
        }
        (here, text)
    }

    /// The token of today that a token of `after` has become, unless later work replaced it.
    fn counterpart(&self, at: usize) -> Option<usize> {
        self.alignment.equal.get(&at).copied().or_else(|| {
            let now = *self.alignment.replaced.get(&at)?;
            (self.renamed(self.after.token(at)) == self.today.token(now)).then_some(now)
        })
    }

    /// An identifier under the name that the code around the hunk gives it today.
    fn renamed<'t>(&'t self, token: &'t [u8]) -> &'t [u8] {
        let uses = || self.after.window(&self.focus).filter(|&at| self.after.token(at) == token);
        let is_identifier = token[0].is_ascii_alphabetic() || token[0] == b'_';
        if !is_identifier || uses().any(|at| self.alignment.equal.contains_key(&at)) {
            return token;
        }
        // Only a rename that reaches beyond the hunk is known to be one.
        let mut outside = uses().filter(|at| !self.focus.contains(at));
        let now =
            outside.find_map(|at| self.alignment.replaced.get(&at)).filter(|&&now| self.today.is_word(now));
        now.map_or(token, |&now| self.today.token(now))
    }

    /// The other kind of quote, if the token `old` is a quote and today's file has changed over to that.
    fn requoted(&self, old: usize) -> Option<&'static [u8]> {
        let (quote, other): (&[u8], &[u8]) = match self.before.token(old) {
            b"'" => (b"'", b"\""),
            b"\"" => (b"\"", b"'"),
            _ => return None,
        };
        let count = |text: &Text, tokens: Range<usize>, quote: &[u8]| {
            tokens.filter(|&at| text.token(at) == quote).count()
        };
        let line = self.before.line_around(old);
        // An apostrophe, or a quote within a string, must stay as it is.
        let is_plain =
            count(self.before, line.clone(), quote) % 2 == 0 && count(self.before, line, other) == 0;
        let prefers =
            |text: &Text, one, another| count(text, 0..text.len(), one) > count(text, 0..text.len(), another);
        let has_changed_over = prefers(self.before, quote, other) && prefers(self.today, other, quote);
        // In many languages the two differ in meaning, so the formatter must be seen at work.
        let was_converted = |(&then, &now): (&usize, &usize)| {
            self.after.token(then) == quote && self.today.token(now) == other
        };
        let is_seen = self.alignment.equal.iter().any(was_converted)
            || count(self.today, 0..self.today.len(), quote) == 0;
        (is_plain && has_changed_over && is_seen).then_some(other)
    }

    fn distance(&self, at: usize) -> usize {
        self.focus.start.saturating_sub(at) + at.saturating_sub(self.focus.end)
    }

    /// A gap of the earlier text, with today's line endings and indentation.
    fn styled_gap(&self, gap: &[u8]) -> Vec<u8> {
        let Some(indent) = indentation(gap) else { return gap.to_vec() };
        let breaks = &gap[..gap.len() - indent.len()];
        let breaks = match line_ending(self.today.content()) {
            Some(ending) => breaks.replace("\r\n", "\n").replace("\n", ending),
            None => breaks.to_vec(),
        };
        [breaks, self.indented(indent)].concat()
    }

    /// What an indentation has become, judged by the nearest lines that are in both texts.
    fn indented(&self, indent: &[u8]) -> Vec<u8> {
        let level = |(&then, &now): (&usize, &usize)| {
            Some((then, indentation(self.after.gap(then))?, indentation(self.today.gap(now))?))
        };
        let mut levels: Vec<_> = self.alignment.equal.iter().filter_map(level).collect();
        levels.sort_by_key(|&(at, ..)| (self.distance(at), at));
        if let Some((.., now)) = levels.iter().find(|(_, then, _)| *then == indent) {
            return now.to_vec();
        }
        let Some(&(_, then, now)) = levels.first() else { return indent.to_vec() };
        let width = |text: &[u8]| text.len() as isize;
        let other = levels.iter().find(|other| other.1.len() != then.len());
        let (old_step, new_step) =
            other.map_or((1, 1), |other| (width(other.1) - width(then), width(other.2) - width(now)));
        let wanted = width(now) + (width(indent) - width(then)) * new_step / old_step;
        let filler = levels.iter().find_map(|level| level.2.first()).or(indent.first());
        vec![filler.copied().unwrap_or(b' '); wanted.max(0) as usize]
    }
}
