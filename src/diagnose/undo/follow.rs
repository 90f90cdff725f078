//! Finds where the code of a hunk is in a later snapshot, after it was moved or reformatted.
//!
//! A place is accepted only if the match is mutual: no other place in the later snapshot is as like
//! the hunk, and no other place in the earlier one is as like it. So similar code is never taken for
//! the hunk's own.

use std::ops::Range;
use std::rc::Rc;

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashMap;

use super::rewrite::{Rewrite, Tolerance};
use super::tokens::{Alignment, Text, indentation, newlines};
use crate::model::diff::LineChange;
use crate::model::{BlobId, Entry, FileMode, RelPath, TreeId, count_lines};
use crate::snapshot::{FileChange, SnapshotStore};

/// Aligning takes time in the square of a hunk's length, so longer ones are not followed.
const MOST_TOKENS: usize = 1500;
/// How many tokens must match in the hunk's own file, and in another.
const LEAST_MATCHES_IN_FILE: usize = 4;
const LEAST_MATCHES_ELSEWHERE: usize = 8;
/// A hunk with fewer tokens than this could be anywhere, so some of its context must match too.
const DISTINCTIVE_TOKENS: usize = 12;
const LEAST_CONTEXT_MATCHES: usize = 3;

/// One hunk of the change that is being undone.
pub(super) struct Hunk {
    pub before: BlobId,
    pub after: BlobId,
    /// From the lines of `after` back to those of `before`.
    pub back: LineChange,
}

struct Place {
    path: RelPath,
    entry: Entry,
    text: Rc<Text>,
    alignment: Alignment,
    /// The tokens that the focus became.
    tokens: Range<usize>,
}

pub(super) struct Follower<'a> {
    snapshots: &'a SnapshotStore,
    /// The snapshot that the hunks are in, and what has changed since. Code can have moved only
    /// into a file that changed.
    then: TreeId,
    since: &'a [FileChange],
    tolerance: Tolerance,
    texts: FxHashMap<BlobId, Rc<Text>>,
}

impl<'a> Follower<'a> {
    pub fn new(
        snapshots: &'a SnapshotStore,
        then: TreeId,
        since: &'a [FileChange],
        tolerance: Tolerance,
    ) -> Self {
        Self { snapshots, then, since, tolerance, texts: FxHashMap::default() }
    }

    /// The file of `now` that holds the hunk, with the hunk undone. `home` is the present name of the
    /// file that it was made in.
    pub fn undo_hunk(
        &mut self,
        hunk: &Hunk,
        home: &RelPath,
        now: TreeId,
    ) -> Result<Option<(RelPath, Entry)>> {
        let (before, after) = (self.text(hunk.before)?, self.text(hunk.after)?);
        let (added, removed) =
            (after.on_lines(hunk.back.before.clone()), before.on_lines(hunk.back.after.clone()));
        let focus = if added.is_empty() {
            owning_line(&after, added.start, &before, &removed)
        } else {
            added.clone()
        };
        let Some(place) = self.find(&after, &focus, home, now)? else { return Ok(None) };
        let rewrite = Rewrite {
            before: &before,
            after: &after,
            today: &place.text,
            alignment: &place.alignment,
            focus,
            tolerance: self.tolerance,
        };
        let Some(content) = rewrite.undo(added, removed) else { return Ok(None) };
        tracing::debug!(from = %home, to = %place.path, "followed a moved or reformatted hunk");
        Ok(Some((place.path, Entry { blob: self.snapshots.put_blob(&content)?, ..place.entry })))
    }

    /// The file and line, counted from 1, that the line `index` of `blob` has become.
    pub fn locate_line(
        &mut self,
        blob: BlobId,
        index: u32,
        home: &RelPath,
        now: TreeId,
    ) -> Result<Option<(RelPath, u32)>> {
        let text = self.text(blob)?;
        let place = self.find(&text, &text.on_lines(index..index + 1), home, now)?;
        Ok(place.map(|place| (place.path, place.text.line(place.tokens.start) + 1)))
    }

    fn text(&mut self, blob: BlobId) -> Result<Rc<Text>> {
        if !self.texts.contains_key(&blob) {
            self.texts.insert(blob, Rc::new(Text::new(&self.snapshots.blob(blob)?)));
        }
        Ok(self.texts[&blob].clone())
    }

    fn find(
        &mut self,
        source: &Text,
        focus: &Range<usize>,
        home: &RelPath,
        now: TreeId,
    ) -> Result<Option<Place>> {
        if focus.is_empty() || focus.len() > MOST_TOKENS {
            return Ok(None);
        }
        let words: Vec<&[u8]> =
            focus.clone().filter(|&at| source.is_word(at)).map(|at| source.token(at)).collect();
        let others = self.since.iter().map(|change| &change.path).filter(|&path| path != home);
        let mut places = Vec::new();
        for path in std::iter::once(home).chain(others) {
            let Some(entry) = self.snapshots.entry(now, path)? else { continue };
            let content = self.snapshots.blob(entry.blob)?;
            let shared_words = words.iter().filter(|word| content.contains_str(word)).count();
            if entry.mode == FileMode::Link
                || 2 * shared_words < words.len()
                || count_lines(&content).is_none()
            {
                continue;
            }
            let text = self.text(entry.blob)?;
            for alignment in source.align(focus, &text) {
                let Some(tokens) = alignment.image(focus) else { continue };
                let place = Place { path: path.clone(), entry, text: text.clone(), alignment, tokens };
                if self.is_convincing(source, focus, &place, path == home)
                    && self.is_mutual(source, focus, &place)?
                {
                    places.push(place);
                }
            }
            // Nothing elsewhere can beat the whole window, found in its own file.
            let window = source.window(focus);
            if path == home && places.iter().any(|place| place.alignment.equal.len() == window.len()) {
                break;
            }
        }
        places.sort_by_key(|place| place.alignment.score);
        let Some(best) = places.pop() else { return Ok(None) };
        let is_rival = |other: &Place| {
            other.alignment.score == best.alignment.score
                && (other.path != best.path || !overlap(&other.tokens, &best.tokens))
        };
        Ok(if places.iter().any(is_rival) { None } else { Some(best) })
    }

    fn is_convincing(&self, source: &Text, focus: &Range<usize>, place: &Place, is_home: bool) -> bool {
        let (matches, in_focus) = (place.alignment.equal.len(), place.alignment.equal_in(focus));
        let window = source.window(focus).len();
        let least = if is_home { LEAST_MATCHES_IN_FILE.min(window) } else { LEAST_MATCHES_ELSEWHERE };
        let has_context = matches - in_focus >= LEAST_CONTEXT_MATCHES.min(window - focus.len());
        let is_intact = match self.tolerance {
            // Formatters add and remove parentheses.
            Tolerance::Formatting => {
                let is_kept = |token: &&[u8]| !matches!(*token, b"(" | b")");
                let today = place.text.spellings(place.tokens.clone()).filter(is_kept);
                source.spellings(focus.clone()).filter(is_kept).eq(today)
            }
            Tolerance::Edits => 2 * in_focus >= focus.len(),
        };
        is_intact && matches >= least && (has_context || in_focus >= DISTINCTIVE_TOKENS)
    }

    /// Whether `place` came from the focus, and not from other code of the same file or of its own.
    fn is_mutual(&mut self, source: &Text, focus: &Range<usize>, place: &Place) -> Result<bool> {
        let (mut ours, mut theirs) = (0, 0);
        for origin in place.text.align(&place.tokens, source) {
            let is_ours = origin.image(&place.tokens).is_some_and(|tokens| overlap(&tokens, focus));
            let best = if is_ours { &mut ours } else { &mut theirs };
            *best = origin.score.max(*best);
        }
        if let Some(entry) = self.snapshots.entry(self.then, &place.path)? {
            let earlier = self.text(entry.blob)?;
            if earlier.content() != source.content() {
                let origins = place.text.align(&place.tokens, &earlier);
                theirs = origins.iter().map(|origin| origin.score).fold(theirs, i32::max);
            }
        }
        Ok(ours > theirs)
    }
}

/// The line of `after` that deleted lines belonged with: the one above or the one below. They go
/// with the neighbour that no blank line parts them from, else with the one above.
fn owning_line(after: &Text, at: usize, before: &Text, deleted: &Range<usize>) -> Range<usize> {
    let (above, below) = (before.gap(deleted.start), before.gap(deleted.end));
    let depth = |gap| indentation(gap).map_or(0, <[u8]>::len);
    let goes_with_next = newlines(above) > newlines(below) && depth(above) <= depth(below);
    if at < after.len() && (at == 0 || goes_with_next) {
        after.line_around(at)
    } else {
        at.checked_sub(1).map_or(0..0, |previous| after.line_around(previous))
    }
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}
