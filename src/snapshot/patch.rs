//! The difference between two states as a patch that plain `git apply` takes.

use std::io::Write;
use std::ops::Range;

use anyhow::Result;
use gix::zlib::Compression;
use gix::zlib::stream::deflate::Compress;

use super::folder::octal;
use super::object::HASH;
use super::pack;
use super::store::SnapshotStore;
use crate::model::diff::line_changes;
use crate::model::{Entry, FileMode, RelPath, TreeId, count_lines, split_lines};

const CONTEXT: u32 = 3;
const BASE_85: &[u8; 85] =
    b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

type Side<'a> = (&'a RelPath, Option<Entry>);

impl SnapshotStore {
    /// Bytes, since files need not be UTF-8.
    pub fn patch(&self, before: TreeId, after: TreeId) -> Result<Vec<u8>> {
        let changes = self.diff(before, after)?;
        let is_link = |entry: Option<Entry>| entry.is_some_and(|entry| entry.mode == FileMode::Link);
        let plain: Vec<_> =
            changes.iter().filter(|c| !is_link(c.before) && !is_link(c.after)).cloned().collect();
        let renames = self.renames(&plain)?;
        let sources: rustc_hash::FxHashMap<_, _> =
            renames.iter().map(|rename| (&rename.to, &rename.from)).collect();
        let moved: rustc_hash::FxHashSet<_> = sources.values().copied().collect();
        let mut out = Vec::new();
        for change in changes.iter().filter(|change| !moved.contains(&change.path)) {
            let (old, new) = ((&change.path, change.before), (&change.path, change.after));
            if let Some(from) = sources.get(&change.path) {
                self.write_file(&mut out, (from, self.entry(before, from)?), new)?;
            } else if change.before.is_some() && change.after.is_some() && is_link(old.1) != is_link(new.1) {
                self.write_file(&mut out, old, (&change.path, None))?;
                self.write_file(&mut out, (&change.path, None), new)?;
            } else {
                self.write_file(&mut out, old, new)?;
            }
        }
        Ok(out)
    }

    fn write_file(&self, out: &mut Vec<u8>, (from, before): Side<'_>, (to, after): Side<'_>) -> Result<()> {
        let (old_name, new_name) = (quoted("a/", from), quoted("b/", to));
        writeln!(out, "diff --git {old_name} {new_name}")?;
        let mut same_mode = String::new();
        match [before, after].map(|entry| entry.map(|entry| octal(entry.mode))) {
            [None, Some(new)] => writeln!(out, "new file mode {new}")?,
            [Some(old), None] => writeln!(out, "deleted file mode {old}")?,
            [Some(old), Some(new)] if old != new => writeln!(out, "old mode {old}\nnew mode {new}")?,
            [old, _] => same_mode = format!(" {}", old.unwrap_or_default()),
        }
        if from != to {
            writeln!(out, "rename from {}\nrename to {}", quoted("", from), quoted("", to))?;
        }
        let [old_id, new_id] = [before, after].map(|entry| entry.map_or(HASH.null(), |entry| entry.blob.0));
        if old_id == new_id {
            return Ok(());
        }
        let (old, new) = (self.content_or_empty(before)?, self.content_or_empty(after)?);
        if count_lines(&old).is_none() || count_lines(&new).is_none() {
            writeln!(out, "index {old_id}..{new_id}{same_mode}\nGIT binary patch")?;
            write_literal(out, &new)?;
            return write_literal(out, &old);
        }
        writeln!(out, "index {}..{}{same_mode}", old_id.to_hex_with_len(7), new_id.to_hex_with_len(7))?;
        if old != new {
            for (marks, name, entry) in [("---", old_name, before), ("+++", new_name, after)] {
                let name = if entry.is_some() { &name } else { "/dev/null" };
                writeln!(out, "{marks} {name}{}", if name.contains(' ') { "\t" } else { "" })?;
            }
            write_hunks(out, &old, &new)?;
        }
        Ok(())
    }
}

fn quoted(prefix: &str, path: &RelPath) -> String {
    let name = format!("{prefix}{path}");
    if !name.contains(|c: char| c.is_ascii_control() || c == '"' || c == '\\') {
        return name;
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_ascii_control() => format!("\\{:03o}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

/// The hunks of a unified diff of two texts.
pub fn write_hunks(out: &mut Vec<u8>, old: &[u8], new: &[u8]) -> Result<()> {
    let changes = line_changes(old, new);
    let [old, new] = [old, new].map(|text| split_lines(text).collect::<Vec<_>>());
    let write_lines = |out: &mut Vec<u8>, mark: u8, lines: &[&[u8]], range: Range<u32>| {
        for line in &lines[range.start as usize..range.end as usize] {
            out.push(mark);
            out.extend_from_slice(line);
            if !line.ends_with(b"\n") {
                out.extend_from_slice(b"\n\\ No newline at end of file\n");
            }
        }
    };
    for hunk in changes.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let (lead, trail) =
            (first.before.start.min(CONTEXT), (u32::try_from(old.len())? - last.before.end).min(CONTEXT));
        let span = |start: u32, end: u32| {
            let count = end + trail + lead - start;
            format!("{},{count}", start - lead + u32::from(count > 0))
        };
        let spans = (span(first.before.start, last.before.end), span(first.after.start, last.after.end));
        writeln!(out, "@@ -{} +{} @@", spans.0, spans.1)?;
        let mut written = first.before.start - lead;
        for change in hunk {
            write_lines(out, b' ', &old, written..change.before.start);
            write_lines(out, b'-', &old, change.before.clone());
            write_lines(out, b'+', &new, change.after.clone());
            written = change.before.end;
        }
        write_lines(out, b' ', &old, written..written + trail);
    }
    Ok(())
}

/// Rows of up to 52 compressed bytes in base 85, each led by a letter that gives its length.
fn write_literal(out: &mut Vec<u8>, content: &[u8]) -> Result<()> {
    let mut packed = Vec::new();
    pack::deflate(&mut Compress::new(Compression::DEFAULT), content, &mut packed)?;
    writeln!(out, "literal {}", content.len())?;
    for row in packed.chunks(52) {
        out.extend((b'A'..=b'Z').chain(b'a'..=b'z').nth(row.len() - 1));
        for group in row.chunks(4) {
            let value = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            out.extend((0..5).rev().map(|place| BASE_85[(value / 85u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    Ok(writeln!(out)?)
}
