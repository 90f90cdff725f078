//! The `*** Begin Patch` format of `apply_patch`, whose hunks have anchors in place of numbers.

use super::hunk_line;
use crate::model::{Change, FileEdit, Hunk};

/// Reads a `*** Begin Patch` envelope. A file that is changed and moved gives two edits.
pub fn parse_envelope(text: &str) -> Option<Vec<FileEdit>> {
    let mut lines = text.lines().skip_while(|line| line.trim() != "*** Begin Patch").skip(1).peekable();
    let mut edits = Vec::new();
    loop {
        let header = lines.next()?.trim();
        if header == "*** End Patch" {
            return Some(edits);
        } else if let Some(path) = header.strip_prefix("*** Delete File: ") {
            edits.push(FileEdit::new(path, Change::Delete));
        } else if let Some(path) = header.strip_prefix("*** Add File: ") {
            let added = std::iter::from_fn(|| lines.next_if(|line| line.starts_with('+')));
            edits.push(FileEdit::new(
                path,
                Change::Write(added.flat_map(|line| [&line[1..], "\n"]).collect()),
            ));
        } else if let Some(path) = header.strip_prefix("*** Update File: ") {
            const MOVE: &str = "*** Move to: ";
            let to = lines.next_if(|line| line.starts_with(MOVE)).map(|line| line[MOVE.len()..].trim());
            let body = std::iter::from_fn(|| lines.next_if(|line| !is_header(line)));
            let hunks = hunks(body)?;
            if !hunks.is_empty() {
                edits.push(FileEdit::new(path, Change::Patch(hunks)));
            }
            edits.extend(to.map(|to| FileEdit::new(path, Change::Move { to: to.to_owned() })));
        } else if !header.is_empty() {
            return None;
        }
    }
}

const END_OF_FILE: &str = "*** End of File";

fn is_header(line: &str) -> bool {
    line.starts_with("*** ") && line.trim_end() != END_OF_FILE
}

fn hunks<'a>(body: impl Iterator<Item = &'a str>) -> Option<Vec<Hunk>> {
    let (mut hunks, mut hunk) = (Vec::new(), Hunk::default());
    for line in body.skip_while(|line| line.is_empty()) {
        if let Some(anchor) = line.strip_prefix("@@") {
            if !hunk.lines.is_empty() {
                hunks.push(std::mem::take(&mut hunk));
            }
            if !anchor.trim().is_empty() {
                hunk.anchors.push(anchor.strip_prefix(' ').unwrap_or(anchor).to_owned());
            }
        } else if line.trim_end() == END_OF_FILE {
            hunk.at_end = true;
        } else if !(hunk.at_end && line.is_empty()) {
            hunk.lines.push(hunk_line(line)?);
        }
    }
    hunks.extend((!hunk.lines.is_empty()).then_some(hunk));
    Some(hunks)
}
