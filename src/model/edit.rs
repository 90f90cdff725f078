//! Changes to one file, as a tool or a command describes them, and how to replay and undo them.
//!
//! Agents describe changes in LF text without a byte-order mark, whatever the file holds. Matching
//! looks past both, and every byte outside a change stays as it was.

use std::borrow::Cow;

use memchr::memmem;

use super::hunk::{Hunk, HunkLine, uses_crlf};
use super::patch::{apply_hunks, unapply_hunks};

#[derive(Clone, Debug, PartialEq)]
pub struct FileEdit {
    pub path: String,
    pub change: Change,
    pub before: Before,
}

impl FileEdit {
    pub fn new(path: impl Into<String>, change: Change) -> Self {
        Self { path: path.into(), change, before: Before::NotRecorded }
    }
}

/// What the transcript says the file held just before an edit.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Before {
    #[default]
    NotRecorded,
    Absent,
    /// The whole file, though its CRLFs may have become LFs.
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// Creates or replaces the whole file.
    Write(String),
    Append(String),
    /// Each replacement applies to the result of the one before.
    Replace(Vec<Replacement>),
    Patch(Vec<Hunk>),
    /// Puts the lines of `text` in place of `count` lines from line `first` on, whatever those hold.
    Lines {
        first: u32,
        count: u32,
        text: String,
    },
    /// Of a file or, from a shell, of a folder.
    Delete,
    /// Of a file or a folder. As with `mv`, an existing folder at `to` receives it.
    Move {
        to: String,
    },
    /// As `Move`, but the source stays.
    Copy {
        to: String,
    },
    /// `git restore` or `git checkout --` of a file or a folder; no revision means the index.
    Restore {
        revision: Option<String>,
    },
    /// The file was changed in a way that cannot be replayed.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    pub old: String,
    pub new: String,
    pub all: bool,
}

impl Change {
    /// The file after this change, keeping its line endings. `None` when the change does not fit
    /// `content`, or is not a change of content (`Delete`, `Move`, `Copy`, `Restore`, `Unknown`).
    pub fn apply(&self, content: &[u8]) -> Option<Vec<u8>> {
        match self {
            Self::Write(text) => Some(text.clone().into_bytes()),
            Self::Append(text) => Some([content, text.as_bytes()].concat()),
            Self::Replace(replacements) => replacements.iter().try_fold(content.to_vec(), |content, one| {
                replace(&content, &one.old, &one.new, if one.all { Places::All } else { Places::First })
            }),
            Self::Patch(hunks) => apply_hunks(hunks, content),
            Self::Lines { first, count, text } => {
                apply_hunks(&[numbered_hunk(content, *first, *count, text)?], content)
            }
            _ => None,
        }
    }

    /// The file before this change, given the file after it. `None` when the change does not fit,
    /// fits in several places, or kept nothing of what it replaced.
    pub fn unapply(&self, content: &[u8]) -> Option<Vec<u8>> {
        let before = match self {
            Self::Append(text) => content.strip_suffix(text.as_bytes())?.to_vec(),
            Self::Replace(replacements) => {
                replacements.iter().try_rfold(content.to_vec(), |content, one| {
                    replace(&content, &one.new, &one.old, Places::Only)
                })?
            }
            Self::Patch(hunks) => unapply_hunks(hunks, content)?,
            _ => return None,
        };
        (self.apply(&before)? == content).then_some(before)
    }
}

/// A [`Change::Lines`] as a hunk of `content`. A range that runs past the end stops there.
fn numbered_hunk(content: &[u8], first: u32, count: u32, text: &str) -> Option<Hunk> {
    let content = str::from_utf8(content).ok()?;
    let replaced = content.lines().skip(first.checked_sub(1)? as usize).take(count as usize);
    let removed = replaced.map(|line| HunkLine::Removed(line.to_owned()));
    let added = text.lines().map(|line| HunkLine::Added(line.to_owned()));
    Some(Hunk { old_start: Some(first), lines: removed.chain(added).collect(), ..Hunk::default() })
}

/// No state holds a larger file, and replacing every match again and again soon makes one.
const MAX_GROWN_BYTES: usize = 64 << 20;

#[derive(Clone, Copy)]
enum Places {
    First,
    All,
    /// The one place, and nowhere when there are several.
    Only,
}

fn replace(content: &[u8], old: &str, new: &str, places: Places) -> Option<Vec<u8>> {
    if old.is_empty() {
        return content.is_empty().then(|| new.as_bytes().to_vec());
    }
    let (text, old) = (LfText::of(content), old.replace("\r\n", "\n"));
    let finder = memmem::Finder::new(old.as_bytes());
    let first = finder.find(&text.bytes)?;
    let starts: Vec<_> = match places {
        Places::All => finder.find_iter(&text.bytes).collect(),
        Places::Only if finder.find(&text.bytes[first + 1..]).is_some() => return None,
        Places::First | Places::Only => vec![first],
    };
    let new =
        if uses_crlf(content) { new.replace("\r\n", "\n").replace('\n', "\r\n") } else { new.to_owned() };
    if starts.len().saturating_mul(new.len().saturating_sub(old.len()))
        > MAX_GROWN_BYTES.saturating_sub(content.len())
    {
        return None;
    }
    let (mut result, mut copied) = (Vec::with_capacity(content.len() + new.len()), 0);
    for start in starts {
        result.extend_from_slice(&content[copied..text.original(start)]);
        result.extend_from_slice(new.as_bytes());
        copied = text.original(start + old.len());
    }
    result.extend_from_slice(&content[copied..]);
    Some(result)
}

/// A file with its CRLFs as LFs, and the way back to its own offsets.
struct LfText<'a> {
    bytes: Cow<'a, [u8]>,
    /// The offsets in `bytes` of the LFs that lost a CR.
    shortened: Vec<usize>,
}

impl<'a> LfText<'a> {
    fn of(content: &'a [u8]) -> Self {
        let (mut bytes, mut shortened, mut copied) = (Vec::new(), Vec::new(), 0);
        for at in memmem::find_iter(content, b"\r\n") {
            bytes.extend_from_slice(&content[copied..at]);
            shortened.push(bytes.len());
            copied = at + 1;
        }
        if shortened.is_empty() {
            return Self { bytes: content.into(), shortened };
        }
        bytes.extend_from_slice(&content[copied..]);
        Self { bytes: bytes.into(), shortened }
    }

    fn original(&self, offset: usize) -> usize {
        offset + self.shortened.partition_point(|&at| at < offset)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn change(old: &str, new: &str, all: bool) -> Change {
        Change::Replace(vec![Replacement { old: old.into(), new: new.into(), all }])
    }

    #[test]
    fn a_replacement_keeps_the_mark_the_endings_and_foreign_bytes() {
        let after = change("a\nb", "a\nx\ny", false).apply(b"\xef\xbb\xbfa\r\nb\r\ncaf\xe9\nc\r\nend");
        assert_eq!(after.unwrap(), b"\xef\xbb\xbfa\r\nx\r\ny\r\ncaf\xe9\nc\r\nend");
    }

    #[test]
    fn empty_old_text_fits_only_an_empty_file() {
        assert_eq!(change("", "new\n", false).apply(b"").unwrap(), b"new\n");
        assert_eq!(change("", "new\n", false).apply(b"old\n"), None);
    }

    #[test]
    fn undoing_refuses_to_guess() {
        assert_eq!(change("a", "b", false).unapply(b"b b"), None);
        assert_eq!(change("a", "b", true).unapply(b"b b"), None);
        assert_eq!(change("a", "bb", false).unapply(b"bbb"), None);
        assert_eq!(change("a", "", false).unapply(b"rest"), None);
        assert_eq!(Change::Write("b".into()).unapply(b"b"), None);
        assert_eq!(Change::Append("b".into()).unapply(b"ab").unwrap(), b"a");
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn replacing_agrees_with_the_standard_library_under_either_ending(
            text in "\n[ab\n]{0,20}", old in "[ab\n]{1,3}", new in "[abc\n]{0,3}", all: bool,
        ) {
            let expected = text.contains(&old).then(|| text.replacen(&old, &new, if all { usize::MAX } else { 1 }));
            for ending in ["\n", "\r\n"] {
                let saved = |text: &str| text.replace('\n', ending).into_bytes();
                prop_assert_eq!(change(&old, &new, all).apply(&saved(&text)), expected.as_deref().map(saved));
            }
        }

        #[test]
        fn undoing_gives_the_true_original_or_nothing(
            text in "[ab\n]{0,20}", old in "[ab\n]{1,3}", new in "[abc\n]{0,3}", all: bool,
        ) {
            let change = change(&old, &new, all);
            if let Some(before) = change.apply(text.as_bytes()).and_then(|after| change.unapply(&after)) {
                prop_assert_eq!(before, text.into_bytes());
            }
        }
    }
}
