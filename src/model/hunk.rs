//! One hunk of a patch, in any format.

use memchr::memmem;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hunk {
    /// The first line in the old file, in formats that give it; for a hunk with no old lines, the
    /// line that it goes before.
    pub old_start: Option<u32>,
    /// Lines to find, in order, before looking for the hunk (`@@ def total`).
    pub anchors: Vec<String>,
    pub lines: Vec<HunkLine>,
    /// It fits only at the end of the file.
    pub at_end: bool,
    /// Its last old line has no newline.
    pub old_unterminated: bool,
    /// Its last new line has no newline.
    pub new_unterminated: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HunkLine {
    Context(String),
    Removed(String),
    Added(String),
}

/// A line of a hunk's body. Editors and models drop the space before an empty line of context.
pub fn hunk_line(line: &str) -> Option<HunkLine> {
    match line.as_bytes() {
        [] | [b'\r'] => Some(HunkLine::Context(line.to_owned())),
        [b' ', ..] => Some(HunkLine::Context(line[1..].to_owned())),
        [b'-', ..] => Some(HunkLine::Removed(line[1..].to_owned())),
        [b'+', ..] => Some(HunkLine::Added(line[1..].to_owned())),
        _ => None,
    }
}

pub(super) const BOM: &str = "\u{feff}";

/// Whether most lines end in CRLF, so that new lines should.
pub(super) fn uses_crlf(content: &[u8]) -> bool {
    2 * memmem::find_iter(content, b"\r\n").count() > memchr::memchr_iter(b'\n', content).count()
}
