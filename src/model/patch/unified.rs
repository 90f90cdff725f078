//! Unified diffs, plain or with git's headers.

use std::iter::Peekable;

use super::hunk_line;
use crate::model::{Before, Change, FileEdit, Hunk, HunkLine};

/// Reads a unified diff with file headers, as `git apply` and `patch -p1` take it.
pub fn parse_unified(text: &str) -> Option<Vec<FileEdit>> {
    let mut lines = text.split_terminator('\n').peekable();
    let (mut edits, mut file) = (Vec::new(), FileDiff::default());
    while let Some(line) = lines.next() {
        let header = line.trim_end_matches('\r');
        if let Some(names) = header.strip_prefix("diff --git ") {
            std::mem::take(&mut file).finish(&mut edits)?;
            file.name_both(names);
        } else if let Some(old) = header.strip_prefix("--- ")
            && let Some(new) = lines.next_if(|line| line.starts_with("+++ "))
        {
            if !file.hunks.is_empty() {
                std::mem::take(&mut file).finish(&mut edits)?;
            }
            (file.old, file.new) = (name(old), name(&new[4..]));
            (file.created, file.deleted) = (file.old.is_none(), file.new.is_none());
        } else if header.starts_with("@@ -") {
            file.hunks.push(hunk(header, &mut lines)?);
        } else {
            file.note(header);
        }
    }
    file.finish(&mut edits)?;
    (!edits.is_empty()).then_some(edits)
}

/// Reads the hunks of a diff of one file, with or without its headers.
pub fn parse_hunks(text: &str) -> Option<Vec<Hunk>> {
    let mut lines = text.split_terminator('\n').peekable();
    let mut hunks = Vec::new();
    while let Some(header) = lines.find(|line| line.starts_with("@@ -")) {
        hunks.push(hunk(header, &mut lines)?);
    }
    Some(hunks)
}

fn hunk<'a>(header: &str, lines: &mut Peekable<impl Iterator<Item = &'a str>>) -> Option<Hunk> {
    let mut ranges = header.split(' ').skip(1).map(|range| {
        let range = range.get(1..)?;
        let (start, count) = range.split_once(',').unwrap_or((range, "1"));
        Some((start.parse::<u32>().ok()?, count.parse::<u32>().ok()?))
    });
    let ((start, mut old_left), (_, mut new_left)) = (ranges.next()??, ranges.next()??);
    let mut hunk = Hunk { old_start: Some(start.checked_add(u32::from(old_left == 0))?), ..Hunk::default() };
    while old_left > 0 || new_left > 0 {
        let line = hunk_line(lines.next()?)?;
        let (old, new) = (!matches!(line, HunkLine::Added(_)), !matches!(line, HunkLine::Removed(_)));
        (old_left, new_left) = (old_left.checked_sub(old.into())?, new_left.checked_sub(new.into())?);
        hunk.lines.push(line);
        if lines.next_if(|line| line.starts_with('\\')).is_some() {
            hunk.at_end = true;
            hunk.old_unterminated |= old;
            hunk.new_unterminated |= new;
        }
    }
    Some(hunk)
}

#[derive(Default)]
struct FileDiff {
    old: Option<String>,
    new: Option<String>,
    hunks: Vec<Hunk>,
    created: bool,
    deleted: bool,
    renamed: bool,
    copied: bool,
    /// Binary content or a mode changed.
    opaque: bool,
}

impl FileDiff {
    /// Names may hold spaces, but are equal unless later headers give them again.
    fn name_both(&mut self, names: &str) {
        if let Some((old, new)) = names.split_at_checked(names.len() / 2) {
            (self.old, self.new) = (name(old), name(new.trim_start()));
        }
    }

    fn note(&mut self, header: &str) {
        match header.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["rename" | "copy", "from", path] => self.old = Some(unquote(path)),
            [how @ ("rename" | "copy"), "to", path] => {
                self.new = Some(unquote(path));
                (self.renamed, self.copied) = (how == "rename", how == "copy");
            }
            ["new", "file", _] => self.created = true,
            ["deleted", "file", _] => self.deleted = true,
            ["new", "mode", _] | ["Binary", "files", _] | ["GIT", "binary", "patch"] => self.opaque = true,
            _ => {}
        }
    }

    fn finish(self, edits: &mut Vec<FileEdit>) -> Option<()> {
        let Some(path) = self.new.as_ref().or(self.old.as_ref()) else {
            return self.hunks.is_empty().then_some(());
        };
        if self.renamed || self.copied {
            let to = path.clone();
            let change = if self.renamed { Change::Move { to } } else { Change::Copy { to } };
            edits.push(FileEdit::new(self.old.as_ref()?, change));
        }
        let change = if self.deleted {
            Change::Delete
        } else if self.opaque {
            Change::Unknown
        } else if self.created {
            Change::Write(String::from_utf8(Change::Patch(self.hunks).apply(b"")?).ok()?)
        } else if self.hunks.is_empty() {
            return Some(());
        } else {
            Change::Patch(self.hunks)
        };
        let before = if self.created { Before::Absent } else { Before::NotRecorded };
        edits.push(FileEdit { path: path.clone(), change, before });
        Some(())
    }
}

/// The path in a `---` or `+++` header, less its time and git's prefix; `None` for no file.
fn name(field: &str) -> Option<String> {
    // Git ends a name that has spaces with a tab, so without one they are no part of it.
    let path = unquote(field.split_once('\t').map_or(field.trim_end(), |(name, _)| name));
    let bare = path.strip_prefix("a/").or_else(|| path.strip_prefix("b/")).unwrap_or(&path);
    (path != "/dev/null").then(|| bare.to_owned())
}

/// Git puts an unusual name in quotes, with C's escapes.
fn unquote(text: &str) -> String {
    let Some(quoted) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return text.to_owned();
    };
    let (mut bytes, mut rest) = (Vec::new(), quoted.as_bytes());
    loop {
        let byte;
        (byte, rest) = match rest {
            [b'\\', a @ b'0'..=b'3', b, c, rest @ ..] => ((a & 7) << 6 | (b & 7) << 3 | (c & 7), rest),
            [b'\\', b'n', rest @ ..] => (b'\n', rest),
            [b'\\', b'r', rest @ ..] => (b'\r', rest),
            [b'\\', b't', rest @ ..] => (b'\t', rest),
            [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
        };
        bytes.push(byte);
    }
}
