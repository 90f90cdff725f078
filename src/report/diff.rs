//! Changed files as a page shows them. Secrets are redacted, after the lines have been compared.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::coverage::SeenLines;
use crate::diagnose::ChangeKind;
use crate::model::diff::{LineChange, line_changes};
use crate::model::{Entry, FileMode, LineSet, RelPath, count_lines};
use crate::secrets::{is_secret_file, redact_by_line};
use crate::snapshot::{FileChange, Rename, SnapshotStore};

const CONTEXT: u32 = 5;
/// A line is sent whole or not at all. A long one counts as a line for every so many bytes.
const BYTES_PER_LINE: usize = 256;
/// The limits for all the files of one change.
const MAX_FILES: usize = 60;
const MAX_LINES: usize = 3000;
/// The limit for a file that is asked for alone.
const MAX_LINES_ALONE: usize = 30_000;

/// The default is the changes of every file, as far as a page can hold them.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct DiffScope {
    /// Only this file, at any length.
    pub path: Option<RelPath>,
    /// With all of its unchanged lines.
    #[serde(default)]
    pub whole: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FileDiff {
    pub path: RelPath,
    pub moved_from: Option<RelPath>,
    pub change: ChangeKind,
    /// What the lines do not show.
    pub notes: Vec<&'static str>,
    pub removed: u32,
    pub added: u32,
    pub old_lines: u32,
    pub blocks: Vec<Block>,
    /// Some or all of the blocks were left out for their length.
    pub is_cut: bool,
    /// The old lines of the blocks that the session had never been shown. Absent when no agent made the change.
    pub unread: Option<LineSet>,
    /// Those lines may have been shown after all.
    pub is_in_doubt: bool,
}

/// Adjacent lines that all changed, or all did not.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct Block {
    /// The numbers of its first line on each side.
    pub starts: [u32; 2],
    pub old: Vec<String>,
    /// Absent when the lines did not change.
    pub new: Option<Vec<String>>,
}

impl FileDiff {
    /// For a file that is missing from a snapshot although it was there.
    pub fn not_captured(path: RelPath) -> Self {
        let notes = vec!["It was there, but ignored or too large to be captured."];
        Self { notes, ..Self::blank(path, ChangeKind::Modify) }
    }

    pub fn line_count(&self) -> usize {
        self.blocks.iter().map(|block| block.old.len() + block.new.as_ref().map_or(0, Vec::len)).sum()
    }
}

/// `seen_lines` stands at the step that made the changes, if an agent did.
pub fn file_diffs(
    snapshots: &SnapshotStore,
    changes: &[FileChange],
    renames: &[Rename],
    seen_lines: Option<&SeenLines<'_>>,
    scope: &DiffScope,
) -> Result<Vec<FileDiff>> {
    let by_path: FxHashMap<_, _> = changes.iter().map(|change| (&change.path, change)).collect();
    let sources: FxHashMap<_, _> =
        renames.iter().filter_map(|rename| Some((&rename.to, *by_path.get(&rename.from)?))).collect();
    let moved: FxHashSet<_> = sources.values().map(|change| &change.path).collect();
    let wanted = changes.iter().filter(|change| {
        !moved.contains(&change.path) && scope.path.as_ref().is_none_or(|path| *path == change.path)
    });
    let mut room = if scope.path.is_some() { MAX_LINES_ALONE } else { MAX_LINES };
    let was_dropped =
        |entry: Option<Entry>| entry.map_or(Ok(false), |entry| snapshots.was_dropped(entry.blob));
    let mut diffs = Vec::new();
    for change in wanted {
        let source = sources.get(&change.path).copied().unwrap_or(change);
        let mut diff = FileDiff {
            moved_from: (source.path != change.path).then(|| source.path.clone()),
            notes: Vec::from_iter(mode_note(source.before, change.after)),
            ..FileDiff::blank(
                change.path.clone(),
                ChangeKind::between(source.before.is_some(), change.after.is_some()),
            )
        };
        if [&source.path, &change.path].iter().any(|path| is_secret_file(path.as_str())) {
            diff.notes.push("It is named like a secret file, so its text is left out.");
        } else if was_dropped(source.before)? || was_dropped(change.after)? {
            diff.notes.push("Its old content was dropped to save space.");
        } else if diffs.len() >= MAX_FILES || room == 0 {
            diff.is_cut = true;
        } else {
            let (old, new) =
                (snapshots.content_or_empty(source.before)?, snapshots.content_or_empty(change.after)?);
            diff.compare(&old, &new, if scope.whole { u32::MAX } else { CONTEXT }, &mut room);
            if let Some(seen_lines) = seen_lines
                && source.before.is_some_and(|old| old.mode != FileMode::Link)
            {
                let shown = diff.blocks.iter().flat_map(|block| (block.starts[0]..).take(block.old.len()));
                diff.unread = Some(seen_lines.unseen(&source.path, &old, &shown.collect())?);
                diff.is_in_doubt = seen_lines.is_in_doubt(&source.path);
            }
        }
        diffs.push(diff);
    }
    Ok(diffs)
}

fn mode_note(before: Option<Entry>, after: Option<Entry>) -> Option<&'static str> {
    match [before, after].map(|entry| entry.map(|entry| entry.mode)) {
        [_, Some(FileMode::Link)] => Some("It is a symbolic link."),
        [Some(FileMode::Link), _] => Some("It was a symbolic link."),
        [Some(FileMode::Regular), Some(FileMode::Executable)] => Some("It became executable."),
        [Some(FileMode::Executable), Some(FileMode::Regular)] => Some("It is no longer executable."),
        _ => None,
    }
}

impl FileDiff {
    fn blank(path: RelPath, change: ChangeKind) -> Self {
        let (moved_from, notes, removed, added, old_lines, blocks, is_cut, unread, is_in_doubt) =
            Default::default();
        Self {
            path,
            moved_from,
            change,
            notes,
            removed,
            added,
            old_lines,
            blocks,
            is_cut,
            unread,
            is_in_doubt,
        }
    }

    fn compare(&mut self, old: &[u8], new: &[u8], context: u32, room: &mut usize) {
        let (Some(old_count), Some(_)) = (count_lines(old), count_lines(new)) else {
            return self.notes.push("It is not text.");
        };
        let has_returns = |text| memchr::memmem::find(text, b"\r\n").is_some();
        if !old.is_empty() && !new.is_empty() {
            let ends = old.ends_with(b"\n") != new.ends_with(b"\n");
            self.notes.extend(ends.then_some("Its final line break was added or removed."));
            self.notes.extend((has_returns(old) != has_returns(new)).then_some("Its line endings changed."));
        }
        let changes = line_changes(old, new);
        self.old_lines = old_count;
        self.removed = changes.iter().map(|change| change.before.end - change.before.start).sum();
        self.added = changes.iter().map(|change| change.after.end - change.after.start).sum();

        let texts = [old, new].map(source_text);
        let [old, new] = texts.each_ref().map(|text| text.lines().collect::<Vec<_>>());
        let cost = |line: &&str| 1 + line.len() / BYTES_PER_LINE;
        for (is_change, LineChange { before, after }) in with_context(&changes, old_count, context) {
            let mut block = Block {
                starts: [before.start + 1, after.start + 1],
                old: Vec::new(),
                new: is_change.then(Vec::new),
            };
            let mut old = old.iter().skip(before.start as usize).take(before.len());
            let mut new = new.iter().skip(after.start as usize).take(if is_change { after.len() } else { 0 });
            // Both sides are taken in step, so that a long change is never cut to its removed lines alone.
            while let pair @ ([Some(_), _] | [_, Some(_)]) = [old.next(), new.next()] {
                let Some(left) = room.checked_sub(pair.into_iter().flatten().map(cost).sum()) else {
                    self.is_cut = true;
                    break;
                };
                *room = left;
                block.old.extend(pair[0].map(|line| line.to_string()));
                block.new.iter_mut().for_each(|lines| lines.extend(pair[1].map(|line| line.to_string())));
            }
            if !block.old.is_empty() || block.new.as_ref().is_some_and(|new| !new.is_empty()) {
                self.blocks.push(block);
            }
            if self.is_cut {
                return;
            }
        }
    }
}

/// A file's text as any page may hold it.
pub fn source_text(content: &[u8]) -> String {
    redact_by_line(&String::from_utf8_lossy(content)).into_owned()
}

/// The changes, marked `true`, among the unchanged lines around them.
fn with_context(changes: &[LineChange], old_count: u32, context: u32) -> Vec<(bool, LineChange)> {
    let same = |old: u32, new: u32, count: u32| {
        (false, LineChange { before: old..old + count, after: new..new + count })
    };
    let (mut stretches, mut old, mut new) = (Vec::new(), 0, 0);
    for change in changes {
        let gap = change.before.start - old;
        let trail = if stretches.is_empty() { 0 } else { gap.min(context) };
        let lead = (gap - trail).min(context);
        stretches.push(same(old, new, trail));
        stretches.push(same(change.before.start - lead, change.after.start - lead, lead));
        stretches.push((true, change.clone()));
        (old, new) = (change.before.end, change.after.end);
    }
    stretches.extend((!changes.is_empty()).then(|| same(old, new, (old_count - old).min(context))));
    stretches
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn compared(old: &str, new: &str, context: u32, mut room: usize) -> FileDiff {
        let mut diff = FileDiff::blank(RelPath::root(), ChangeKind::Modify);
        diff.compare(old.as_bytes(), new.as_bytes(), context, &mut room);
        diff
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn every_line_stands_at_its_number_and_the_whole_gives_both_texts(
            old in "([a-d]\n){0,30}", new in "([a-d]\n){0,30}", context in prop_oneof![0..4u32, Just(u32::MAX)],
        ) {
            let diff = compared(&old, &new, context, usize::MAX);
            for (side, text) in [&old, &new].into_iter().enumerate() {
                let (lines, mut next): (Vec<_>, _) = (text.lines().collect(), 0);
                for block in &diff.blocks {
                    let shown = if side == 1 { block.new.as_ref().unwrap_or(&block.old) } else { &block.old };
                    let start = block.starts[side] as usize - 1;
                    prop_assert!(start == next || start > next && context != u32::MAX);
                    next = start + shown.len();
                    prop_assert_eq!(&lines[start..next], &shown[..]);
                }
                prop_assert!(next == lines.len() || context != u32::MAX || old == new);
            }
        }
    }

    #[test]
    fn a_key_of_several_lines_is_redacted_and_later_lines_keep_their_numbers() {
        let key = "-----BEGIN PRIVATE KEY-----\nMIIE\nvQIB\n-----END PRIVATE KEY-----\n";
        let diff = compared(&format!("{key}a\n"), &format!("{key}b\n"), 5, usize::MAX);
        assert!(!format!("{diff:?}").contains("vQIB"));
        assert_eq!(
            diff.blocks[1],
            Block { starts: [5, 5], old: vec!["a".into()], new: Some(vec!["b".into()]) }
        );
    }

    #[test]
    fn a_change_that_is_cut_keeps_both_sides_and_only_whole_lines() {
        let diff = compared(&"x\n".repeat(50), &"y\n".repeat(50), 5, 5);
        assert_eq!(
            diff.blocks,
            [Block { starts: [1, 1], old: vec!["x".into(); 2], new: Some(vec!["y".into(); 2]) }]
        );
        let long = "z".repeat(10 * BYTES_PER_LINE);
        assert_eq!(compared("", &long, 5, 11).blocks[0].new, Some(vec![long.clone()]));
        assert!(compared("", &long, 5, 10).is_cut);
    }

    #[test]
    fn a_long_change_is_cut_and_still_counted() {
        let diff = compared("", &"x\n".repeat(50), 5, 10);
        assert_eq!((diff.is_cut, diff.line_count(), diff.added), (true, 10, 50));
    }
}
