//! Takes a change back on a later state, keeping the work done since: a three-way merge by lines.
//! Unlike git's, it lets edits on neighbouring lines pass, and stops only where they share a line.

use std::borrow::Cow;
use std::fmt;

use anyhow::Result;
use gix::bstr::ByteSlice;
use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::model::diff::{LineChange, line_changes};
use crate::model::{Entry, FileMode, LineSet, RelPath, TreeId, count_lines, split_lines};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Undone {
    /// The later state without the change. It is the later state itself if the change was gone.
    Clean(TreeId),
    Conflicts(Vec<Conflict>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    /// As the later state names it.
    pub path: RelPath,
    pub kind: ConflictKind,
}

/// What later work did to the file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConflictKind {
    /// It changed the same lines, which are now these.
    Lines(LineSet),
    /// It changed a file that can only be put back or removed whole.
    Changed,
    Deleted,
    Renamed,
    /// It put something else where the file belongs.
    Occupied,
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = &self.path;
        match &self.kind {
            ConflictKind::Lines(lines) => write!(f, "{path}:{lines} changed again since"),
            ConflictKind::Changed => write!(f, "{path} changed again since"),
            ConflictKind::Deleted => write!(f, "{path} was deleted since"),
            ConflictKind::Renamed => write!(f, "{path} was renamed again since"),
            ConflictKind::Occupied => write!(f, "something else is now at {path}"),
        }
    }
}

/// Undoes, on `later`, the change that led from `before` to `after`. Renames are followed.
pub fn undo(ledger: &Ledger, before: TreeId, after: TreeId, later: TreeId) -> Result<Undone> {
    let changes = ledger.diff(before, after)?;
    let renames = ledger.renames(&changes)?;
    let sources: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
    let targets: FxHashMap<_, _> = renames.iter().map(|rename| (&rename.from, &rename.to)).collect();
    let since = ledger.renames(&ledger.diff(after, later)?)?;
    let moved_since: FxHashMap<_, _> = since.iter().map(|rename| (&rename.from, &rename.to)).collect();

    let (mut removals, mut files, mut conflicts) = (Vec::new(), Vec::new(), Vec::new());
    for change in changes.iter().filter(|change| !targets.contains_key(&change.path)) {
        let old_path = sources.get(&change.path).copied().unwrap_or(&change.path);
        let path = moved_since.get(&change.path).copied().unwrap_or(&change.path);
        let was_renamed = *old_path != change.path;
        let merged = if was_renamed && *path != change.path && path != old_path {
            Err(ConflictKind::Renamed)
        } else {
            merge_entries(ledger, ledger.entry(before, old_path)?, change.after, ledger.entry(later, path)?)?
        };
        match merged {
            Ok(entry) => {
                removals.push((path.clone(), None));
                files.extend(
                    entry.map(|entry| (if was_renamed { old_path } else { path }.clone(), Some(entry))),
                );
            }
            Err(kind) => conflicts.push(Conflict { path: path.clone(), kind }),
        }
    }

    let cleared = ledger.edit_tree(later, &removals)?;
    for (path, _) in &files {
        let mut occupied = ledger.is_folder(cleared, path)?;
        for place in std::iter::successors(Some(path.clone()), RelPath::parent) {
            occupied |= ledger.entry(cleared, &place)?.is_some();
        }
        conflicts.extend(occupied.then(|| Conflict { path: path.clone(), kind: ConflictKind::Occupied }));
    }
    Ok(match conflicts.is_empty() {
        true => Undone::Clean(ledger.edit_tree(cleared, &files)?),
        false => Undone::Conflicts(conflicts),
    })
}

/// The side that changed, unless both did, in different ways.
fn changed_side<T: PartialEq>(before: T, after: T, later: T) -> Option<T> {
    if later == after { Some(before) } else { (before == after || before == later).then_some(later) }
}

fn merge_entries(
    ledger: &Ledger,
    before: Option<Entry>,
    after: Option<Entry>,
    later: Option<Entry>,
) -> Result<Result<Option<Entry>, ConflictKind>> {
    if let Some(entry) = changed_side(before, after, later) {
        return Ok(Ok(entry));
    }
    let (before, after, later) = match (before, after, later) {
        (Some(before), Some(after), Some(later)) => (before, after, later),
        (_, None, _) => return Ok(Err(ConflictKind::Occupied)),
        (_, _, None) => return Ok(Err(ConflictKind::Deleted)),
        (None, ..) => return Ok(Err(ConflictKind::Changed)),
    };
    let has_link = [before, after, later].iter().any(|entry| entry.mode == FileMode::Link);
    let Some(mode) = changed_side(before.mode, after.mode, later.mode).filter(|_| !has_link) else {
        return Ok(Err(ConflictKind::Changed));
    };
    if let Some(blob) = changed_side(before.blob, after.blob, later.blob) {
        return Ok(Ok(Some(Entry { mode, blob })));
    }
    let texts = [ledger.blob(before.blob)?, ledger.blob(after.blob)?, ledger.blob(later.blob)?];
    if texts.iter().any(|text| count_lines(text).is_none()) {
        return Ok(Err(ConflictKind::Changed));
    }
    Ok(match merge_texts(&texts[0], &texts[1], &texts[2]) {
        Ok(text) => Ok(Some(Entry { mode, blob: ledger.put_blob(&text)? })),
        Err(lines) => Err(ConflictKind::Lines(lines)),
    })
}

/// The line ending of a text that uses only one.
fn ending(text: &[u8]) -> Option<&'static str> {
    let (all, long) = (text.find_iter("\n").count(), text.find_iter("\r\n").count());
    if all == 0 || (1..all).contains(&long) { None } else { Some(if long == 0 { "\n" } else { "\r\n" }) }
}

/// Line endings and the final newline are merged apart from the lines, so that converting a file
/// or appending to it conflicts with nothing.
fn merge_texts(before: &[u8], after: &[u8], later: &[u8]) -> Result<Vec<u8>, LineSet> {
    let texts = [before, after, later];
    let endings = texts.map(ending);
    let common = changed_side(endings[0], endings[1], endings[2]).flatten();
    let [before, after, later] = std::array::from_fn(|side| {
        let mut text = match (endings[side], common) {
            (Some(own), Some(common)) if own != common => Cow::Owned(texts[side].replace(own, common)),
            _ => Cow::Borrowed(texts[side]),
        };
        let is_open = text.last().is_some_and(|&byte| byte != b'\n');
        if is_open {
            text.to_mut().extend(common.unwrap_or("\n").bytes());
        }
        (text, is_open)
    });
    let mut merged = merge_lines(&before.0, &after.0, &later.0)?;
    if changed_side(before.1, after.1, later.1) == Some(true) {
        let closed = merged.strip_suffix(common.unwrap_or("\n").as_bytes());
        merged.truncate(closed.map_or(merged.len(), <[u8]>::len));
    }
    Ok(merged)
}

fn merge_lines(before: &[u8], after: &[u8], later: &[u8]) -> Result<Vec<u8>, LineSet> {
    let (undoing, kept) = (line_changes(after, before), line_changes(after, later));
    let [before, after, later] = [before, after, later].map(|text| Vec::from_iter(split_lines(text)));
    let range = |lines: &std::ops::Range<u32>| lines.start as usize..lines.end as usize;

    let mut edits: Vec<_> =
        kept.iter().map(|edit| (range(&edit.before), &later[range(&edit.after)])).collect();
    let mut conflicts = LineSet::default();
    for back in &undoing {
        let restored = &before[range(&back.after)];
        let from = kept.partition_point(|edit| edit.before.end < back.before.start);
        let touching = kept[from..].iter().take_while(|edit| edit.before.start <= back.before.end);
        let does_the_same = |edit: &LineChange| {
            let written = &later[range(&edit.after)];
            let (starts, ends) = (edit.before.start == back.before.start, edit.before.end == back.before.end);
            let puts_back = starts && written.starts_with(restored) || ends && written.ends_with(restored);
            starts && ends && written == restored || back.before.is_empty() && puts_back
        };
        if touching.clone().any(does_the_same) {
            continue;
        }
        // Two insertions at one place have no right order.
        let overlaps = |edit: &&LineChange| {
            edit.before == back.before
                || edit.before.start < back.before.end && back.before.start < edit.before.end
        };
        for edit in touching.filter(overlaps) {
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::reduce::tests::Scratch;
    use super::*;

    fn merged(before: &str, after: &str, later: &str) -> Result<String, String> {
        let merged = merge_texts(before.as_bytes(), after.as_bytes(), later.as_bytes());
        merged.map(|text| String::from_utf8(text).unwrap()).map_err(|lines| lines.to_string())
    }

    #[test]
    fn later_work_beside_the_change_is_kept() {
        for (before, after, later, undone) in [
            ("a\nb\nc\n", "a\nBUG\nc\n", "A\nBUG\nC\n", "A\nb\nC\n"),
            ("a\nb\n", "a\nBUG\n", "a\nx\nBUG\ny\n", "a\nx\nb\ny\n"),
            ("a\nb\nc\n", "a\nc\n", "A\nc\n", "A\nb\nc\n"),
            ("a\nb", "a\nBUG", "a\nBUG\nmore\n", "a\nb\nmore\n"),
            ("a\nb\n", "a\nb", "A\nb", "A\nb\n"),
            ("a\nb\n", "a\nBUG\n", "a\r\nBUG\r\nc\r\n", "a\r\nb\r\nc\r\n"),
            ("a\nb\n", "a\r\nb\r\n", "a\r\nb\r\nc\r\n", "a\nb\nc\n"),
            ("a\r\nb\nc", "a\r\nBUG\nc", "x\na\r\nBUG\nc", "x\na\r\nb\nc"),
        ] {
            assert_eq!(merged(before, after, later).as_deref(), Ok(undone), "{later:?}");
        }
    }

    #[test]
    fn what_was_already_put_back_is_not_put_back_twice() {
        assert_eq!(merged("a\nb\nc\n", "a\nc\n", "a\nb\nC\n").as_deref(), Ok("a\nb\nC\n"));
        assert_eq!(merged("a\nb\nc\n", "a\nBUG\nc\n", "a\nb\nc\nd\n").as_deref(), Ok("a\nb\nc\nd\n"));
    }

    #[test]
    fn a_conflict_names_the_lines_as_they_are_now() {
        assert_eq!(merged("a\nb\n", "a\nBUG\n", "x\ny\na\nOTHER\n"), Err("4".into()));
        assert_eq!(merged("a\nb\nc\n", "a\nc\n", "a\nx\ny\nc\n"), Err("2-3".into()));
        assert_eq!(merged("a\n", "a\nf\ng\n", "a\nf\nx\ng\n"), Err("3".into()));
    }

    #[test]
    fn renames_modes_and_whole_files_are_undone() {
        let scratch = Scratch::new();
        let (good, bad) = ("one\ntwo\nthree\nfour\n", "one\ntwo\nthree\nBUG\n");
        let before =
            scratch.tree(&[("a", good), ("old", "moved\nby\nthe step\n"), ("gone", "x"), ("run*", "r\n")]);
        let after =
            scratch.tree(&[("a", bad), ("new", "moved\nby\nthe step\n"), ("made", "\0"), ("run", "r\n")]);
        let later =
            [("dir/b", bad), ("new", "moved\nby\nthe step\n+\n"), ("made", "\0"), ("run", "s\n"), ("z", "")];
        let undone =
            [("dir/b", good), ("old", "moved\nby\nthe step\n+\n"), ("gone", "x"), ("run*", "s\n"), ("z", "")];
        let found = undo(&scratch.ledger, before, after, scratch.tree(&later)).unwrap();
        assert_eq!(found, Undone::Clean(scratch.tree(&undone)));
    }

    #[test]
    fn later_files_are_never_overwritten_or_dropped() {
        let scratch = Scratch::new();
        let before = scratch.tree(&[("a", "1"), ("b", "2"), ("c/d", "3"), ("e", "4"), ("image", "\0a")]);
        let after = scratch.tree(&[("e", "44"), ("image", "\0b"), ("made", "5\n")]);
        let later =
            scratch.tree(&[("a", "x"), ("b/x", "y"), ("c", "z"), ("image", "\0c"), ("made", "5\n6\n")]);
        let Undone::Conflicts(conflicts) = undo(&scratch.ledger, before, after, later).unwrap() else {
            panic!()
        };
        let mut paths: Vec<_> = conflicts.iter().map(|conflict| conflict.path.as_str()).collect();
        paths.sort_unstable();
        assert_eq!(paths, ["a", "b", "c/d", "e", "image", "made"]);
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        /// Each line is rewritten by the change, by later work, or by neither.
        #[test]
        fn edits_to_different_lines_never_conflict(lines in prop::collection::vec((0..3u8, 1..3usize), 1..20)) {
            let text = |by: &[u8]| -> String {
                let line = |(at, (editor, count)): (usize, &(u8, usize))| match by.contains(editor) {
                    true => format!("{at} by {editor}\n").repeat(*count),
                    false => format!("{at}\n"),
                };
                lines.iter().enumerate().map(line).collect()
            };
            prop_assert_eq!(merged(&text(&[]), &text(&[1]), &text(&[1, 2])), Ok(text(&[2])));
        }

        #[test]
        fn any_texts_merge_without_losing_a_side(texts in prop::array::uniform3("(a|b|c|\n|\n|\r\n){0,12}")) {
            let [before, after, later] = &texts;
            prop_assert_eq!(&merged(before, after, after).unwrap(), before);
            prop_assert_eq!(&merged(after, after, later).unwrap(), later);
            drop(merged(before, after, later));
        }
    }
}
