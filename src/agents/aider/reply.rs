//! The edits that a reply proposes, in any of Aider's edit formats.

use crate::agents::shared::blocks;
use crate::model::{Change, FileEdit, Hunk, HunkLine, Replacement, patch};

/// Fences that Aider picks when a file holds backticks.
const TAGS: [&str; 5] = ["<source>", "<code>", "<pre>", "<codeblock>", "<sourcecode>"];

/// `files` are those in the chat, which tell a name from prose.
pub fn edits(reply: &str, files: &[&str]) -> Vec<FileEdit> {
    let lines: Vec<&str> = reply.lines().collect();
    let mut edits = search_replace(&lines, files);
    if edits.is_empty() {
        edits = reply
            .find("*** Begin Patch")
            .and_then(|at| patch::parse_envelope(&reply[at..]))
            .unwrap_or_default();
    }
    if edits.is_empty() {
        edits = unified(&lines);
    }
    if edits.is_empty() && !lines.iter().any(|line| blocks::opens(line)) {
        edits = whole_files(&lines, files);
    }
    edits
}

/// The line that closes the fence which `line` opens.
fn fence(line: &str) -> Option<String> {
    let ticks = line.bytes().take_while(|&byte| byte == b'`').count();
    let tag = TAGS.iter().find(|tag| line.starts_with(**tag)).map(|tag| tag.replace('<', "</"));
    (ticks >= 3).then(|| "`".repeat(ticks)).or(tag)
}

/// The file that a line names, without the Markdown around it.
fn name(line: &str, files: &[&str]) -> Option<String> {
    let bare = line.trim().trim_start_matches('#').trim_end_matches(':').trim_matches([' ', '`', '*']);
    let bare = bare.replace("\\_", "_").replace('\\', "/");
    let same = files.iter().find(|file| **file == bare);
    let known = same.or_else(|| files.iter().find(|file| file.ends_with(&format!("/{bare}"))));
    let is_plain = !bare.is_empty() && !bare.contains(' ') && !bare.ends_with('.') && !blocks::closes(line);
    known.map(|file| (*file).to_owned()).or(is_plain.then_some(bare))
}

fn search_replace(lines: &[&str], files: &[&str]) -> Vec<FileEdit> {
    let (mut edits, mut path) = (Vec::new(), None);
    for block in blocks::parse(lines) {
        // The name is before the fence or inside it. A block with none is for the same file as the last.
        let mut above = lines[..block.line].iter().rev().take(3);
        let named = above.find(|line| fence(line).is_none()).and_then(|line| name(line, files));
        path = named.or(path);
        edits.extend(path.as_ref().map(|path| FileEdit::new(path, change(block.replacement))));
    }
    edits
}

/// A line of `...` stands for text that stays as it is, if both sides have it.
fn change(block: Replacement) -> Change {
    if block.old.trim().is_empty() {
        return Change::Append(block.new);
    }
    let pieces = |text: &str| {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        lines.split(|line| line.trim() == "...").map(<[&str]>::concat).collect::<Vec<_>>()
    };
    let (old, new) = (pieces(&block.old), pieces(&block.new));
    // Code may also have such a line of its own, which a piece on its own would not be tied to.
    let is_elided =
        old.len() > 1 && old.len() == new.len() && old.iter().all(|piece| !piece.trim().is_empty());
    if !is_elided {
        return Change::Replace(vec![block]);
    }
    Change::Replace(old.into_iter().zip(new).map(|(old, new)| Replacement { old, new, all: false }).collect())
}

/// Hunks have no usable numbers, and each is placed on its own.
fn unified(lines: &[&str]) -> Vec<FileEdit> {
    let (mut edits, mut path, mut at) = (Vec::new(), None, 0);
    let is_header = |at: usize| {
        lines[at].starts_with("--- ") && lines.get(at + 1).is_some_and(|next| next.starts_with("+++ "))
    };
    while at < lines.len() {
        if is_header(at) {
            let (old, new) = (lines[at][4..].trim(), lines[at + 1][4..].trim());
            let has_prefix = old.starts_with("a/") || old == "/dev/null";
            path = Some(if has_prefix { new.strip_prefix("b/").unwrap_or(new) } else { new });
            at += 1;
        } else if lines[at].starts_with("@@")
            && let Some(path) = path
        {
            let body = (at + 1..lines.len()).take_while(|&at| !is_header(at));
            let body: Vec<HunkLine> = body.map_while(|at| patch::hunk_line(lines[at])).collect();
            at += body.len();
            if body.iter().any(|line| !matches!(line, HunkLine::Context(_))) {
                edits.push(FileEdit::new(path, Change::Patch(vec![Hunk { lines: body, ..Hunk::default() }])));
            }
        }
        at += 1;
    }
    edits
}

fn whole_files(lines: &[&str], files: &[&str]) -> Vec<FileEdit> {
    let (mut edits, mut at) = (Vec::new(), 0);
    while at < lines.len() {
        if let Some(close) = fence(lines[at]) {
            let Some(end) = (at + 1..lines.len()).find(|&end| lines[end].starts_with(&close)) else { break };
            let content: String = lines[at + 1..end].iter().flat_map(|line| [line, "\n"]).collect();
            let path = lines[..at].last().and_then(|line| name(line, files));
            edits.extend(path.map(|path| FileEdit::new(path, Change::Write(content))));
            at = end;
        }
        at += 1;
    }
    edits
}
