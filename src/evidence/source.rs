//! A text file, cut into lines that can be compared with a tool's output.

use std::borrow::Cow;
use std::sync::Arc;

use super::line::{key, without_colour};
use crate::model::{RelPath, count_lines, split_lines};

pub struct TextFile {
    pub path: RelPath,
    /// Valid UTF-8, as any output is.
    content: Arc<[u8]>,
    /// Where each line starts, and where the last one ends.
    offsets: Vec<usize>,
    /// The last line of its opening comment, which other files are likely to share.
    pub header: u32,
}

impl TextFile {
    /// `None` for a binary file.
    pub fn new(path: RelPath, content: Arc<[u8]>) -> Option<Self> {
        let mut offsets = Vec::with_capacity(count_lines(&content)? as usize + 1);
        let content = match std::str::from_utf8(&content).map(without_colour) {
            Ok(Cow::Borrowed(_)) => content,
            _ => without_colour(&String::from_utf8_lossy(&content)).as_bytes().into(),
        };
        offsets.push(0);
        offsets.extend(split_lines(&content).scan(0, |end, line| {
            *end += line.len();
            Some(*end)
        }));
        let mut source = Self { path, content, offsets, header: 0 };
        source.header = source.measure_header();
        Some(source)
    }

    fn measure_header(&self) -> u32 {
        if ["LICEN", "COPYING"].iter().any(|start| self.path.name().starts_with(start)) {
            return self.line_count();
        }
        let mut in_block = false;
        let is_comment = |&number: &u32| {
            let line = self.key(number);
            let opens = line.starts_with(b"/*") || line.starts_with(b"<!--");
            let comment = in_block || opens;
            in_block = comment && !line.ends_with(b"*/") && !line.ends_with(b"-->");
            comment || matches!(line, [] | [b'#' | b';', ..] | [b'/', b'/', ..] | [b'-', b'-', ..])
        };
        (1..=self.line_count()).take_while(is_comment).last().unwrap_or(0)
    }

    pub fn line_count(&self) -> u32 {
        self.offsets.len() as u32 - 1
    }

    /// Line `number` with its ending; empty when there is none.
    pub fn line(&self, number: u32) -> &[u8] {
        match self.offsets.get((number as usize).wrapping_sub(1)..=number as usize) {
            Some(&[start, end]) if number > 0 => &self.content[start..end],
            _ => &[],
        }
    }

    pub fn key(&self, number: u32) -> &[u8] {
        key(self.line(number))
    }

    /// Whether `text` is line `number`, whole.
    pub fn holds(&self, number: u32, text: &str) -> bool {
        let (line, text) = (self.key(number), key(text.as_bytes()));
        (1..=self.line_count()).contains(&number) && (line == text || is_garbled_copy(line, text))
    }

    pub fn has_line(&self, text: &str) -> bool {
        (1..=self.line_count()).any(|number| self.key(number) == key(text.as_bytes()))
    }

    /// The last line, when no newline ends it and other text can be glued to it.
    pub fn open_end(&self) -> Option<&[u8]> {
        Some(self.line(self.line_count())).filter(|line| !line.ends_with(b"\n") && !key(line).is_empty())
    }
}

/// A terminal turns tabs into spaces, and agents guess differently at bytes that are not UTF-8.
fn is_garbled_copy(line: &[u8], text: &[u8]) -> bool {
    let ascii = |byte: &&u8| byte.is_ascii();
    let solid = |byte: &&u8| !byte.is_ascii_whitespace();
    if memchr::memchr2(b'\t', 0xef, line).is_none() {
        false
    } else if memchr::memmem::find(line, "\u{fffd}".as_bytes()).is_some() {
        !text.is_ascii() && line.iter().filter(ascii).eq(text.iter().filter(ascii))
    } else {
        line.contains(&b'\t') && line.iter().filter(solid).eq(text.iter().filter(solid))
    }
}
