//! A three-way merge by lines, which takes a change back out of a later version of a text.
//!
//! Unlike git's merge, it accepts edits on neighbouring lines, and stops only where they share a line.

use std::borrow::Cow;
use std::ops::Range;

use gix::bstr::ByteSlice;

use crate::model::diff::{LineChange, line_changes};
use crate::model::{LineSet, split_lines};

/// Why a hunk cannot be placed by lines alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    /// Later work changed the same lines. This is a conflict, unless the hunk is followed.
    Overlap,
    /// Later work added lines just where the undo puts some back. This is a conflict too.
    RivalInsertion,
    /// The merge is clean, but the lines that the hunk belongs with may have been moved away.
    MaybeMoved,
}

/// The side that changed, unless both did, in different ways.
pub(super) fn changed_side<T: PartialEq>(before: T, after: T, later: T) -> Option<T> {
    if later == after {
        Some(before)
    } else if before == after || before == later {
        Some(later)
    } else {
        None
    }
}

/// The line ending of a text that uses only one kind.
pub(super) fn line_ending(text: &[u8]) -> Option<&'static str> {
    match (text.find_iter("\n").count(), text.find_iter("\r\n").count()) {
        (0, _) => None,
        (_, 0) => Some("\n"),
        (all, long) if all == long => Some("\r\n"),
        _ => None,
    }
}

/// Takes the change from `texts[0]` to `texts[1]` out of `texts[2]`, or gives the lines that conflict.
/// A hunk for which `is_followed` says yes is left as it is.
///
/// Line endings and the final newline are merged apart from the lines, so that converting a file
/// or appending to it conflicts with nothing.
pub(super) fn merge_texts(
    texts: [&[u8]; 3],
    is_followed: impl FnMut(&LineChange, Doubt) -> bool,
) -> Result<Vec<u8>, LineSet> {
    let endings = texts.map(line_ending);
    let common = changed_side(endings[0], endings[1], endings[2]).flatten();
    let [before, after, later] = std::array::from_fn(|side| {
        let mut text = match (endings[side], common) {
            (Some(own), Some(common)) if own != common => Cow::Owned(texts[side].replace(own, common)),
            _ => Cow::Borrowed(texts[side]),
        };
        let lacks_newline = text.last().is_some_and(|&byte| byte != b'\n');
        if lacks_newline {
            text.to_mut().extend(common.unwrap_or("\n").bytes());
        }
        (text, lacks_newline)
    });
    let mut merged = merge_lines([&before.0, &after.0, &later.0], is_followed)?;
    if changed_side(before.1, after.1, later.1) == Some(true) {
        let closed = merged.strip_suffix(common.unwrap_or("\n").as_bytes());
        merged.truncate(closed.map_or(merged.len(), <[u8]>::len));
    }
    Ok(merged)
}

fn merge_lines(
    [before, after, later]: [&[u8]; 3],
    mut is_followed: impl FnMut(&LineChange, Doubt) -> bool,
) -> Result<Vec<u8>, LineSet> {
    let (undoing, kept) = (line_changes(after, before), line_changes(after, later));
    let [before, after, later] = [before, after, later].map(|text| Vec::from_iter(split_lines(text)));
    let range = |lines: &Range<u32>| lines.start as usize..lines.end as usize;

    let mut edits: Vec<_> =
        kept.iter().map(|edit| (range(&edit.before), &later[range(&edit.after)])).collect();
    let mut conflicts = LineSet::default();
    for back in &undoing {
        let restored = &before[range(&back.after)];
        let from = kept.partition_point(|edit| edit.before.end < back.before.start);
        let touching: Vec<&LineChange> =
            kept[from..].iter().take_while(|edit| edit.before.start <= back.before.end).collect();
        let does_the_same = |edit: &&LineChange| {
            let written = &later[range(&edit.after)];
            let (starts, ends) = (edit.before.start == back.before.start, edit.before.end == back.before.end);
            let puts_back = starts && written.starts_with(restored) || ends && written.ends_with(restored);
            starts && ends && written == restored || back.before.is_empty() && puts_back
        };
        if touching.iter().any(does_the_same) {
            // Added lines that are gone from here were either deleted or moved.
            if restored.is_empty() {
                is_followed(back, Doubt::MaybeMoved);
            }
            continue;
        }
        let overlaps = |edit: &&&LineChange| {
            edit.before == back.before
                || edit.before.start < back.before.end && back.before.start < edit.before.end
        };
        let doubt = match touching.iter().find(overlaps) {
            Some(edit) if edit.before.is_empty() && back.before.is_empty() => Some(Doubt::RivalInsertion),
            Some(_) => Some(Doubt::Overlap),
            // Lines with both neighbours changed may only look like the hunk's.
            None if touching.len() > usize::from(!back.before.is_empty()) => Some(Doubt::MaybeMoved),
            None => None,
        };
        if doubt.is_some_and(|doubt| is_followed(back, doubt)) {
            continue;
        }
        for edit in touching.iter().filter(overlaps) {
            conflicts.add(edit.after.start + 1, edit.after.end.max(edit.after.start + 1));
        }
        edits.push((range(&back.before), restored));
    }
    if !conflicts.is_empty() {
        return Err(conflicts);
    }

    edits.sort_by_key(|(lines, _)| (lines.start, lines.end));
    let (mut merged, mut done) = (Vec::new(), 0);
    for (lines, replacement) in edits {
        merged.extend_from_slice(&after[done..lines.start]);
        merged.extend_from_slice(replacement);
        done = lines.end;
    }
    merged.extend_from_slice(&after[done..]);
    Ok(merged.concat())
}
