//! A call's output as rows, each of which may be a line of a file.

use memchr::memmem;
use rustc_hash::FxHashSet;

use super::line::{is_substantial, key};
use super::source::TextFile;

#[derive(Clone, Copy, Debug, Default)]
pub struct Row<'a> {
    pub text: &'a str,
    /// What follows the row's line number; all of `text` when it has none.
    pub body: &'a str,
    pub number: Option<u32>,
    pub mark: Mark,
    /// It is accounted for, as a line of a file or as something that is none.
    pub taken: bool,
    /// A marker of truncation, or the text next to one, which may be part of a line.
    pub near_truncation: bool,
}

/// What separates a row's number or path from its text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mark {
    #[default]
    Other,
    /// As in a search's hit.
    Colon,
    /// As in a search's context.
    Dash,
}

impl<'a> Row<'a> {
    pub fn bare(text: &'a str) -> Self {
        Self { text, body: text, ..Self::default() }
    }

    /// Separates rows that were not adjacent.
    pub fn barrier() -> Self {
        Self { taken: true, ..Self::bare("--") }
    }

    pub fn new(text: &'a str) -> Self {
        match label(text).or_else(|| blame_label(text)) {
            Some((number, mark, body)) => Self { text, body, number: Some(number), mark, ..Self::default() },
            None => Self::bare(text),
        }
    }

    pub fn is_blank(&self) -> bool {
        self.text.trim_ascii().is_empty()
    }

    /// It could be a substantial line of a file, and nothing has explained it.
    pub fn is_left_over(&self) -> bool {
        !self.taken && !self.near_truncation && is_substantial(key(self.body.as_bytes()))
    }
}

pub fn leading_number(text: &str) -> Option<(u32, &str)> {
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    Some((text[..digits].parse().ok()?, &text[digits..]))
}

fn label(text: &str) -> Option<(u32, Mark, &str)> {
    let start = text.trim_ascii_start();
    let start = start.strip_prefix("Line ").or_else(|| start.strip_prefix('L')).unwrap_or(start);
    let (number, rest) = leading_number(start)?;
    let spaced = rest.trim_start_matches(' ');
    let (mark, body) = match (rest.strip_prefix('-'), spaced.strip_prefix(':')) {
        (Some(body), _) => (Mark::Dash, body),
        (_, Some(body)) => (Mark::Colon, body),
        _ => {
            let by_space = (rest.is_empty() || rest.starts_with(' ')).then_some(rest);
            (
                Mark::Other,
                rest.strip_prefix(['\t', '→']).or_else(|| spaced.strip_prefix(['|', '│'])).or(by_space)?,
            )
        }
    };
    Some((number, mark, body))
}

/// `git blame`: a commit id, perhaps a path, an author and a date, then `N) `.
fn blame_label(text: &str) -> Option<(u32, Mark, &str)> {
    let id = text.strip_prefix('^').unwrap_or(text).as_bytes().get(..7)?;
    if !id.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    text.match_indices(')').find_map(|(at, _)| {
        let number = text[..at].rsplit([' ', '\t']).next()?.parse().ok()?;
        Some((number, Mark::Other, &text[at + 1..]))
    })
}

/// The rows of `text`, which may show `sources`.
pub fn rows<'a>(text: &'a str, sources: &[&TextFile]) -> Vec<Row<'a>> {
    let mut rows = Vec::with_capacity(memchr::memchr_iter(b'\n', text.as_bytes()).count() + 1);
    let open_ended: Vec<_> =
        sources.iter().filter_map(|source| Some((source.open_end()?, *source))).collect();
    for mut line in text.lines() {
        while let Some((end, rest)) =
            open_ended.iter().find_map(|&end| split_after_last_line(line, rows.last(), end, sources))
        {
            rows.push(Row::new(end));
            line = rest;
        }
        rows.push(Row::new(line));
    }
    if mentions_cut(text.as_bytes()) { mark_truncations(rows, sources) } else { rows }
}

/// Separates the unterminated last line of a file from whatever was printed next.
fn split_after_last_line<'a>(
    line: &'a str,
    previous: Option<&Row<'_>>,
    (end, source): (&[u8], &TextFile),
    sources: &[&TextFile],
) -> Option<(&'a str, &'a str)> {
    if line.len() <= end.len() || !line.as_bytes().starts_with(end) {
        return None;
    }
    let before = source.line_count() - 1;
    let follows = before == 0 || previous.is_some_and(|row| source.holds(before, row.text));
    let is_a_line = || sources.iter().any(|source| source.has_line(line));
    line.split_at_checked(end.len())
        .filter(|(_, rest)| follows && !rest.trim_ascii().is_empty() && !is_a_line())
}

fn mentions_cut(text: &[u8]) -> bool {
    ["runcated", "clipped", "mitted", "elided"]
        .iter()
        .any(|word| memmem::find(text, word.as_bytes()).is_some())
}

/// Marks the places where output was cut, and frees the text that shares a row with a marker.
fn mark_truncations<'a>(rows: Vec<Row<'a>>, sources: &[&TextFile]) -> Vec<Row<'a>> {
    let lines = sources.iter().flat_map(|source| (1..=source.line_count()).map(|number| source.key(number)));
    let mut own: Option<FxHashSet<_>> = None;
    let (mut out, mut after_marker) = (Vec::<Row<'a>>::with_capacity(rows.len()), false);
    for row in rows {
        // A file may have a line of its own that looks like a marker.
        let mut is_in_a_file = || {
            let own = own.get_or_insert_with(|| lines.clone().collect());
            own.contains(key(row.text.as_bytes())) || own.contains(key(row.body.as_bytes()))
        };
        let mut pieces = split_at_marker(row.text);
        if pieces.is_some() && is_in_a_file() {
            pieces = None;
        }
        let Some([before, marker, after]) = pieces else {
            out.push(Row { near_truncation: after_marker, ..row });
            after_marker &= row.is_blank();
            continue;
        };
        if !before.is_empty() {
            out.push(Row::new(before));
        }
        // A marker that brings its own line breaks hides whether the cut fell inside a line.
        let is_inline =
            marker.starts_with(['…', '<']) && (marker.ends_with('…') || marker.ends_with("</NOTE>"));
        let partial = if is_inline {
            usize::from(!before.is_empty())
        } else {
            1 + out.iter().rev().take_while(|row| row.is_blank() && !row.near_truncation).count()
        };
        out.iter_mut().rev().take(partial).for_each(|row| row.near_truncation = true);
        out.push(Row { near_truncation: true, ..Row::new(marker) });
        out.extend((!after.is_empty()).then(|| Row { near_truncation: true, ..Row::new(after) }));
        after_marker = !is_inline && after.is_empty();
    }
    out
}

fn split_at_marker(text: &str) -> Option<[&str; 3]> {
    if !mentions_cut(text.as_bytes()) {
        return None;
    }
    let between = |start: usize, closing: &str| {
        let end = text[start..].find(closing).map_or(text.len(), |at| start + at + closing.len());
        [&text[..start], &text[start..end], &text[end..]]
    };
    if let Some(start) = text.find(" truncated…").and_then(|at| text[..at].rfind('…')) {
        return Some(between(start, "truncated…"));
    }
    if let Some(start) = text.find("<response clipped>") {
        return Some(between(start, "</NOTE>"));
    }
    let start = text.trim_ascii_start();
    let set_apart = start.starts_with(['[', '<', '(', '.', '…']) || start.starts_with("Warning: truncated");
    (set_apart || text.ends_with(']')).then_some(["", text, ""])
}

/// Takes the rows in which an interpreter quotes the source of an error.
pub fn take_tracebacks(rows: &mut [Row<'_>]) {
    for at in 1..rows.len() {
        let (before, text) = (rows[at - 1].text, rows[at].text);
        rows[at].taken |=
            before.starts_with("  File \"") && before.contains("\", line ") && text.starts_with("    ");
        rows[at - 1].taken |= text.contains('^') && text.bytes().all(|byte| b" \t^~|".contains(&byte));
    }
}
