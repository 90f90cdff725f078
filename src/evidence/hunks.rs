//! Unified diffs. A hunk shows the lines of its new side.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::accept::{LONG_RUN, OutputContext, Rule};
use super::candidate::MatchBy;
use super::credits::{Credits, MOST_FILES, NOT_RECORDED, Named};
use super::hits::place_bare;
use super::output::{Row, leading_number};
use super::source::TextFile;
use super::target::{ClaimedFile, CompiledClaim};
use crate::model::{AccessKind, Confidence, RelPath};
use crate::shell::{Claim, Fidelity, Manner};

struct Header {
    /// How many signs begin each row: one for each parent.
    columns: usize,
    old_count: u32,
    new_start: u32,
    new_count: u32,
}

fn header(text: &str) -> Option<Header> {
    let ranges = text.strip_prefix("@@")?.trim_start_matches('@');
    let range = |sign: &str| {
        let (start, rest) = leading_number(ranges.split_once(sign)?.1)?;
        Some((start, rest.strip_prefix(',').and_then(leading_number).map_or(1, |(count, _)| count)))
    };
    let ((_, old_count), (new_start, new_count)) = (range(" -")?, range(" +")?);
    Some(Header { columns: text.len() - ranges.len() - 1, old_count, new_start, new_count })
}

/// The row without its signs, and whether it is in the new file.
fn signed<'a>(row: &Row<'a>, columns: usize) -> Option<(Row<'a>, bool)> {
    // An empty line of context may have lost its space.
    let (signs, text) = row.text.split_at_checked(columns.min(row.text.len()))?;
    let line = Row { near_truncation: row.near_truncation, ..Row::bare(text) };
    (!row.taken && signs.bytes().all(|sign| b" +-".contains(&sign))).then(|| (line, !signs.contains('-')))
}

/// A path as git writes it: in quotes with octal escapes if it is odd, and before a tab if it has spaces.
fn unquote(text: &str) -> String {
    let text = text.split('\t').next().unwrap_or(text);
    let Some(mut rest) = text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
        return text.to_owned();
    };
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let octal = escape.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        bytes.extend(octal.or(escape.bytes().next()));
        rest = escape.get(if octal.is_some() { 3 } else { 1 }..).unwrap_or_default();
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}

struct Diff<'r, 'f, 'a, 't> {
    credits: &'r mut Credits<'f>,
    requests: &'a [&'a CompiledClaim],
    /// Stands for the requests where a hunk is not where its header puts it.
    moved: &'a CompiledClaim,
    /// The files that the call or the output names.
    known: Vec<Rc<TextFile>>,
    /// Hunks of old revisions that are not where their headers put them, by file.
    displaced: BTreeMap<Option<RelPath>, Vec<Row<'t>>>,
}

/// Takes the diffs in `rows`. A claim of another manner may have printed one too.
pub fn place(credits: &mut Credits<'_>, rows: &mut [Row<'_>], requests: &[&CompiledClaim]) {
    let Some(first) = requests.first() else { return };
    let search = if requests.len() == 1 { first.claim.search.clone() } else { None };
    let moved =
        CompiledClaim::new(Claim { old: true, fidelity: Fidelity::Selected, search, ..Claim::default() });
    let mut diff = Diff { credits, requests, moved: &moved, known: Vec::new(), displaced: BTreeMap::new() };
    for request in requests.iter().filter(|request| request.claim.manner == Manner::Diff) {
        for name in &request.claim.names {
            if let Named::Files(paths) = diff.credits.named(name, &request.claim) {
                diff.known.extend(paths.iter().take(MOST_FILES).filter_map(|path| diff.credits.source(path)));
            }
        }
    }
    // The files that the last `+++` can mean; `None` when that row was cut off.
    let mut current: Option<Vec<Rc<TextFile>>> = None;
    let mut strays = Vec::new();
    let is_partial = requests
        .iter()
        .any(|request| request.claim.manner == Manner::Diff && request.claim.fidelity != Fidelity::Whole);
    let is_numbered = requests.len() == 1 && first.claim.renumbered;
    let mut at = 0;
    while at < rows.len() {
        // A filter may have numbered the diff's own lines.
        let row = if is_numbered { Row { text: rows[at].body, ..rows[at] } } else { rows[at] };
        let begun = at;
        at += 1;
        if let Some(name) = row.text.strip_prefix("+++ ") {
            current = (!row.near_truncation).then(|| diff.files(&unquote(name)));
        } else if let Some(header) = header(row.text) {
            let (length, lines) = hunk(&rows[at..], &header);
            at += length;
            match moved.claim.search {
                _ if is_numbered => {}
                Some(_) => {
                    strays.extend(lines.into_iter().map(|line| (None, line)).chain([(None, Row::barrier())]))
                }
                None => {
                    // As with `--word-diff`.
                    let unreadable =
                        length == 0 && !is_partial && rows.get(at).is_some_and(|row| !row.near_truncation);
                    diff.hunk(&header, lines, current.as_deref(), unreadable);
                }
            }
        } else if !["diff --", "index ", "--- ", "new file mode", "\\ No newline"]
            .iter()
            .any(|start| row.text.starts_with(start))
        {
            // What follows a cut may be another file's.
            if row.near_truncation {
                current = None;
            }
            match signed(&row, 1) {
                Some((line, true)) => strays.push((Some(begun), line)),
                Some((_, false)) => {}
                None => strays.push((None, Row { near_truncation: row.near_truncation, ..Row::barrier() })),
            }
            continue;
        }
        strays.push((None, Row::barrier()));
        rows[begun..at].iter_mut().for_each(|row| row.taken = true);
    }
    diff.place_displaced();
    let was_cut = requests.iter().any(|request| request.claim.manner == Manner::Diff)
        && rows.iter().any(|row| row.near_truncation);
    if was_cut || is_partial {
        diff.strays(rows, strays);
    }
}

/// How many of `rows` belong to the hunk, and the lines of its new side.
fn hunk<'a>(rows: &[Row<'a>], header: &Header) -> (usize, Vec<Row<'a>>) {
    let (mut lines, mut old) = (Vec::new(), 0);
    let is_part = |row: &&Row<'a>| {
        let is_open = lines.len() < header.new_count as usize;
        match signed(row, header.columns) {
            _ if row.text.starts_with("\\ ") => {}
            Some((line, true)) if is_open => lines.push(line),
            Some((_, false)) if is_open || old < header.old_count => {}
            _ => return false,
        }
        old += u32::from(!row.text.starts_with(['+', '\\']));
        true
    };
    (rows.iter().take_while(is_part).count(), lines)
}

impl<'t> Diff<'_, '_, '_, 't> {
    fn files(&mut self, name: &str) -> Vec<Rc<TextFile>> {
        let unprefixed = name.split_once('/').filter(|(prefix, _)| prefix.len() == 1).map(|(_, rest)| rest);
        let mut found = Vec::new();
        for name in unprefixed.into_iter().chain([name]) {
            for request in self.requests.iter().take(8) {
                found.extend(self.credits.in_repository(name, &request.claim));
            }
        }
        let is_current = |request: &&CompiledClaim| {
            let inside =
                request.claim.cwd.as_ref().is_some_and(|cwd| self.credits.files.locate(cwd).is_some());
            inside && request.claim.manner == Manner::Diff && !request.claim.old
        };
        if found.is_empty()
            && self.requests.iter().all(is_current)
            && let Some(path) = unprefixed.and_then(RelPath::new)
        {
            self.credits.note_unknown(Some(&path), NOT_RECORDED);
        }
        self.known.extend(found.first().cloned());
        found
    }

    fn hunk(
        &mut self,
        header: &Header,
        mut lines: Vec<Row<'t>>,
        files: Option<&[Rc<TextFile>]>,
        unreadable: bool,
    ) {
        let is_complete = lines.len() == header.new_count as usize;
        // Of a hunk that was cut short, the last rows may be part of a line, or not the diff's at all.
        while lines.last().is_some_and(|row| row.near_truncation || (!is_complete && row.is_blank())) {
            lines.pop();
        }
        // After `| head`, the next command's output can look like more context.
        if let Some([source, ..]) = files
            && !is_complete
            && self.credits.context.noisy
        {
            let numbered = lines.iter().zip(header.new_start..=u32::MAX);
            lines.truncate(numbered.take_while(|(row, line)| source.holds(*line, row.text)).count());
        }
        let fits = |source: &&Rc<TextFile>| {
            lines.iter().zip(header.new_start..=u32::MAX).all(|(row, line)| source.holds(line, row.text))
        };
        let is_current =
            |request: &&CompiledClaim| request.claim.manner == Manner::Diff && !request.claim.old;
        let current = self.requests.iter().all(is_current);
        let mut candidates = files.map_or_else(|| self.distinct_known(), <[_]>::to_vec);
        if files.is_none() && !candidates.iter().any(|source| fits(&source)) {
            candidates = self.credits.resembling(&lines, 2, MOST_FILES);
            self.known.extend(candidates.iter().filter(fits).cloned());
        }
        let mut fitting = candidates.iter().filter(fits);
        let (first, is_only) = (fitting.next(), files.is_some() || fitting.next().is_none());
        match first {
            Some(source) if is_only && !lines.is_empty() => {
                let confidence = if current { Confidence::Exact } else { Confidence::Inferred };
                let last = header.new_start + lines.len() as u32 - 1;
                self.credits.credit(
                    &source.path,
                    AccessKind::Read,
                    confidence,
                    header.new_start..=last,
                    Rule::HunkAtItsHeader,
                );
            }
            _ if files.is_some_and(<[_]>::is_empty) || (lines.is_empty() && !unreadable) => {}
            _ if current || unreadable => {
                let path = files.and_then(<[_]>::first).map(|source| &source.path);
                self.credits.note_unknown(path, "a hunk of the diff does not match the file");
            }
            _ => {
                let path = files.and_then(<[_]>::first).map(|source| source.path.clone());
                self.displaced.entry(path).or_default().extend(lines.into_iter().chain([Row::barrier()]));
            }
        }
    }

    /// Credits the lines of old revisions that are still there.
    fn place_displaced(&mut self) {
        let context = std::mem::take(&mut self.credits.context);
        for (path, mut lines) in std::mem::take(&mut self.displaced) {
            self.credits.context.noisy = path.is_none();
            let sources = match path {
                Some(path) => Vec::from_iter(self.credits.source(&path)),
                None => self.distinct_known(),
            };
            let targets: Vec<_> =
                sources.into_iter().map(|source| ClaimedFile::new(source, self.moved)).collect();
            self.credits.place(&mut lines, &targets, MatchBy::Text, Confidence::Inferred);
        }
        self.credits.context = context;
    }

    fn distinct_known(&mut self) -> Vec<Rc<TextFile>> {
        self.known.sort_by(|a, b| a.path.cmp(&b.path));
        self.known.dedup_by(|a, b| a.path == b.path);
        self.known.clone()
    }

    /// Places rows that a filter or a cut has separated from their hunk's header.
    fn strays(&mut self, rows: &mut [Row<'_>], strays: Vec<(Option<usize>, Row<'_>)>) {
        let (origins, mut lines): (Vec<_>, Vec<_>) = strays.into_iter().unzip();
        let context = self.credits.context;
        // Without a header, a single line is not enough to be accepted.
        self.credits.context = OutputContext { alone: false, noisy: true, ..context };
        let targets: Vec<_> =
            self.distinct_known().into_iter().map(|source| ClaimedFile::new(source, self.moved)).collect();
        if self.moved.claim.search.is_some() {
            self.credits.context.noisy = false;
            let selected =
                CompiledClaim::new(Claim { search: Some(Default::default()), ..self.moved.claim.clone() });
            let targets: Vec<_> =
                targets.iter().map(|target| ClaimedFile::new(target.source.clone(), &selected)).collect();
            place_bare(self.credits, &mut lines, &targets, Confidence::Inferred);
        } else {
            self.credits.place(&mut lines, &targets, MatchBy::Text, Confidence::Inferred);
        }
        let is_added = |line: &Row<'_>, origin: &Option<usize>| {
            line.is_left_over() && origin.is_some_and(|at| rows[at].text.starts_with('+'))
        };
        let any_added =
            |lines: &[Row<'_>]| lines.iter().zip(&origins).any(|(line, origin)| is_added(line, origin));
        if any_added(&lines) {
            let others = self.credits.resembling(&lines, LONG_RUN, MOST_FILES);
            let targets: Vec<_> =
                others.into_iter().map(|source| ClaimedFile::unnamed(source, self.moved)).collect();
            self.credits.place(&mut lines, &targets, MatchBy::Text, Confidence::Inferred);
        }
        if any_added(&lines) && self.requests.iter().all(|request| !request.claim.old) {
            self.credits.note_unknown(None, "part of a diff was shown without the header that places it");
        }
        self.credits.context = context;
        for (line, origin) in lines.iter().zip(&origins) {
            if line.taken
                && let &Some(at) = origin
            {
                rows[at].taken = true;
            }
        }
    }
}
