//! Who wrote each line of the chat. Nothing is escaped, so a reply may hold lines that look like the
//! user's or Aider's; those two end theirs in two spaces.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use crate::agents::shared::{blocks, clock, jsonl};
use crate::model::Timestamp;

pub const HEADER: &str = "# aider chat started at ";

#[derive(Debug, PartialEq)]
pub enum Entry {
    Typed(String),
    /// A message from Aider itself.
    Note(String),
    Reply(String),
}

/// The time in a session's first line, as written and as meant.
pub fn header(line: &str) -> Option<(&str, Timestamp)> {
    let stamp = line.trim_start_matches('\u{feff}').strip_prefix(HEADER)?.trim();
    Some((stamp, clock::parse(stamp)?))
}

/// The commit that a note says was made.
pub fn commit(note: &str) -> Option<&str> {
    let id = note.strip_prefix("Commit ")?.split(' ').next()?;
    (id.len() >= 7 && id.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(id)
}

/// The lines of the session whose header is at `offset`, and when the next one began.
pub fn session_text(path: &Path, offset: u64) -> io::Result<(String, Option<Timestamp>)> {
    let mut reader = BufReader::with_capacity(64 << 10, jsonl::open_at(path, offset)?);
    let (mut text, mut bytes) = (String::new(), Vec::new());
    reader.skip_until(b'\n')?;
    while reader.by_ref().take(jsonl::MAX_RECORD_BYTES as u64).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&bytes);
        if let Some((_, next)) = header(&line) {
            return Ok((text, Some(next)));
        }
        text += &line;
        bytes.clear();
    }
    Ok((text, None))
}

pub fn parse(text: &str) -> Vec<Entry> {
    let lines: Vec<&str> = text.lines().collect();
    // An editor may have trimmed the file.
    let mark =
        if lines.iter().any(|line| line.starts_with("> ") && line.ends_with("  ")) { "  " } else { "" };
    let own = |line: &str, prefix: &str| {
        let rest = line.strip_suffix(mark)?.strip_prefix(prefix)?;
        (rest.is_empty() || rest.starts_with(' '))
            .then(|| rest.get(1..).unwrap_or_default().trim_end().to_owned())
    };
    let (mut entries, mut at, mut in_block) = (Vec::new(), 0, false);
    while let Some(&line) = lines.get(at) {
        let follows_on = at > 0 && !lines[at - 1].trim().is_empty();
        let in_reply = matches!(entries.last(), Some(Entry::Reply(_)));
        let interrupts =
            || ["> Tokens: ", "> ^C", "> The LLM did not"].iter().any(|start| line.starts_with(start));
        let may_be_own = !in_reply || interrupts() || !(in_block || follows_on);
        at += 1;
        if may_be_own && let Some(typed) = own(line, "####") {
            match entries.last_mut() {
                Some(Entry::Typed(earlier)) if follows_on => *earlier += &format!("\n{typed}"),
                _ => entries.push(Entry::Typed(typed)),
            }
            in_block = false;
        } else if follows_on
            && line.starts_with("Cost: ")
            && let Some(Entry::Note(note)) = entries.last_mut()
        {
            // With prompt caching, the cost is on a line of its own below the tokens.
            note.extend([" ", line.trim_end()]);
        } else if may_be_own && let Some(note) = own(line, ">") {
            entries.push(Entry::Note(note));
            in_block = false;
        } else if line.starts_with("> Tokens: ")
            && lines.get(at).is_some_and(|next| next.starts_with("Cost: "))
        {
            entries.push(Entry::Note(line[2..].to_owned()));
            in_block = false;
        } else if follows_on
            && !in_reply
            && let Some(first) = line.strip_prefix("> ")
        {
            let end = at + long_note(&lines[at..]);
            entries.push(Entry::Note([&[first], &lines[at..end]].concat().join("\n")));
            at = end;
        } else if let Some(Entry::Reply(reply)) = entries.last_mut() {
            reply.extend([line, "\n"]);
            in_block = is_in_block(in_block, &lines[at - 1..]);
        } else if !line.trim().is_empty() {
            entries.push(Entry::Reply(format!("{line}\n")));
        }
    }
    entries
}

/// Whether a block is open after the first of `lines`. A reply that was interrupted never closes its own.
fn is_in_block(was_open: bool, lines: &[&str]) -> bool {
    let next_marker = || lines[1..].iter().find(|line| blocks::opens(line) || blocks::closes(line));
    if blocks::opens(lines[0]) {
        return next_marker().is_some_and(|line| blocks::closes(line));
    }
    was_open && !blocks::closes(lines[0])
}

/// How many more lines belong to a note that has `> ` on its first line and the spaces on its last.
fn long_note(lines: &[&str]) -> usize {
    let mut in_block = false;
    let last = lines.iter().enumerate().position(|(at, line)| {
        in_block = is_in_block(in_block, &lines[at..]);
        let is_set_off = lines.get(at + 1).is_none_or(|next| next.is_empty() || next.starts_with("> "));
        !in_block && line.ends_with("  ") && is_set_off
    });
    last.map_or(lines.len(), |last| last + 1)
}
