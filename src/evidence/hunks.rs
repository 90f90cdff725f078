//! Unified diffs. A hunk shows the lines of its new side.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::hits::place_bare;
use super::output::{Row, leading_number};
use super::reading::{MOST_FILES, NOT_RECORDED, Named, Reading};
use super::runs::{By, Company, LONG_RUN};
use super::source::Source;
use super::target::{Request, Target};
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

/// The row less its signs, and whether it is in the new file.
fn signed<'a>(row: &Row<'a>, columns: usize) -> Option<(Row<'a>, bool)> {
    // An empty line of context may have lost its space.
    let (signs, text) = row.text.split_at_checked(columns.min(row.text.len()))?;
    let line = Row { frayed: row.frayed, ..Row::bare(text) };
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
    reading: &'r mut Reading<'f>,
    requests: &'a [&'a Request],
    /// Stands for the requests where a hunk is not where its header puts it.
    moved: &'a Request,
    /// The files that the call or the output names.
    known: Vec<Rc<Source>>,
    /// Hunks of old revisions that are not where their headers put them, by file.
    displaced: BTreeMap<Option<RelPath>, Vec<Row<'t>>>,
}

/// Takes the diffs in `rows`. A claim of another manner may have printed one too.
pub fn place(reading: &mut Reading<'_>, rows: &mut [Row<'_>], requests: &[&Request]) {
    let Some(first) = requests.first() else { return };
    let search = first.claim.search.clone().filter(|_| requests.len() == 1);
    let moved = Request::new(Claim { old: true, fidelity: Fidelity::Selected, search, ..Claim::default() });
    let mut diff = Diff { reading, requests, moved: &moved, known: Vec::new(), displaced: BTreeMap::new() };
    for request in requests.iter().filter(|request| request.claim.manner == Manner::Diff) {
        for name in &request.claim.names {
            if let Named::Files(paths) = diff.reading.named(name, &request.claim) {
                diff.known.extend(paths.iter().take(MOST_FILES).filter_map(|path| diff.reading.source(path)));
            }
        }
    }
    // The files that the last `+++` can mean; `None` when that row was cut off.
    let mut current: Option<Vec<Rc<Source>>> = None;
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
            current = (!row.frayed).then(|| diff.files(&unquote(name)));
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
                        length == 0 && !is_partial && rows.get(at).is_some_and(|row| !row.frayed);
                    diff.hunk(&header, lines, current.as_deref(), unreadable);
                }
            }
        } else if !["diff --", "index ", "--- ", "new file mode", "\\ No newline"]
            .iter()
            .any(|start| row.text.starts_with(start))
        {
            // What follows a cut may be another file's.
            if row.frayed {
                current = None;
            }
            match signed(&row, 1) {
                Some((line, true)) => strays.push((Some(begun), line)),
                Some((_, false)) => {}
                None => strays.push((None, Row { frayed: row.frayed, ..Row::barrier() })),
            }
            continue;
        }
        strays.push((None, Row::barrier()));
        rows[begun..at].iter_mut().for_each(|row| row.taken = true);
    }
    diff.place_displaced();
    let was_cut = requests.iter().any(|request| request.claim.manner == Manner::Diff)
        && rows.iter().any(|row| row.frayed);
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
    fn files(&mut self, name: &str) -> Vec<Rc<Source>> {
        let unprefixed = name.split_once('/').filter(|(prefix, _)| prefix.len() == 1).map(|(_, rest)| rest);
        let mut found = Vec::new();
        for name in unprefixed.into_iter().chain([name]) {
            for request in self.requests.iter().take(8) {
                found.extend(self.reading.in_repository(name, &request.claim));
            }
        }
        let is_current = |request: &&Request| {
            let inside =
                request.claim.cwd.as_ref().is_some_and(|cwd| self.reading.files.locate(cwd).is_some());
            inside && request.claim.manner == Manner::Diff && !request.claim.old
        };
        if found.is_empty()
            && self.requests.iter().all(is_current)
            && let Some(path) = unprefixed.and_then(RelPath::new)
        {
            self.reading.doubt(Some(&path), NOT_RECORDED);
        }
        self.known.extend(found.first().cloned());
        found
    }

    fn hunk(
        &mut self,
        header: &Header,
        mut lines: Vec<Row<'t>>,
        files: Option<&[Rc<Source>]>,
        unreadable: bool,
    ) {
        let is_complete = lines.len() == header.new_count as usize;
        // Of a hunk that was cut short, the last rows may be part of a line, or not the diff's at all.
        while lines.last().is_some_and(|row| row.frayed || (!is_complete && row.is_blank())) {
            lines.pop();
        }
        // After `| head`, the next command's output can look like more context.
        if let Some([source, ..]) = files
            && !is_complete
            && self.reading.company.noisy
        {
            let numbered = lines.iter().zip(header.new_start..=u32::MAX);
            lines.truncate(numbered.take_while(|(row, line)| source.holds(*line, row.text)).count());
        }
        let fits = |source: &&Rc<Source>| {
            lines.iter().zip(header.new_start..=u32::MAX).all(|(row, line)| source.holds(line, row.text))
        };
        let is_current = |request: &&Request| request.claim.manner == Manner::Diff && !request.claim.old;
        let current = self.requests.iter().all(is_current);
        let mut candidates = files.map_or_else(|| self.distinct_known(), <[_]>::to_vec);
        if files.is_none() && !candidates.iter().any(|source| fits(&source)) {
            candidates = self.reading.resembling(&lines, 2, MOST_FILES);
            self.known.extend(candidates.iter().filter(fits).cloned());
        }
        let mut fitting = candidates.iter().filter(fits);
        match fitting.next().filter(|_| files.is_some() || fitting.next().is_none()) {
            Some(source) if !lines.is_empty() => {
                let confidence = if current { Confidence::Exact } else { Confidence::Inferred };
                let last = header.new_start + lines.len() as u32 - 1;
                self.reading.credit(&source.path, AccessKind::Read, confidence, header.new_start, last);
            }
            _ if files.is_some_and(<[_]>::is_empty) || (lines.is_empty() && !unreadable) => {}
            _ if current || unreadable => {
                let path = files.and_then(<[_]>::first).map(|source| &source.path);
                self.reading.doubt(path, "a hunk of the diff does not match the file");
            }
            _ => {
                let path = files.and_then(<[_]>::first).map(|source| source.path.clone());
                self.displaced.entry(path).or_default().extend(lines.into_iter().chain([Row::barrier()]));
            }
        }
    }

    /// Credits the lines of old revisions that are still there.
    fn place_displaced(&mut self) {
        let company = std::mem::take(&mut self.reading.company);
        for (path, mut lines) in std::mem::take(&mut self.displaced) {
            self.reading.company.noisy = path.is_none();
            let sources = match path {
                Some(path) => Vec::from_iter(self.reading.source(&path)),
                None => self.distinct_known(),
            };
            let targets: Vec<_> = sources.into_iter().map(|source| Target::new(source, self.moved)).collect();
            self.reading.place(&mut lines, &targets, By::Text, Confidence::Inferred);
        }
        self.reading.company = company;
    }

    fn distinct_known(&mut self) -> Vec<Rc<Source>> {
        self.known.sort_by(|a, b| a.path.cmp(&b.path));
        self.known.dedup_by(|a, b| a.path == b.path);
        self.known.clone()
    }

    /// Places rows that a filter or a cut has parted from their hunk's header.
    fn strays(&mut self, rows: &mut [Row<'_>], strays: Vec<(Option<usize>, Row<'_>)>) {
        let (origins, mut lines): (Vec<_>, Vec<_>) = strays.into_iter().unzip();
        let company = self.reading.company;
        // With no header to vouch for them, single lines are not believed.
        self.reading.company = Company { alone: false, noisy: true, ..company };
        let targets: Vec<_> =
            self.distinct_known().into_iter().map(|source| Target::new(source, self.moved)).collect();
        if self.moved.claim.search.is_some() {
            self.reading.company.noisy = false;
            let selected =
                Request::new(Claim { search: Some(Default::default()), ..self.moved.claim.clone() });
            let targets: Vec<_> =
                targets.iter().map(|target| Target::new(target.source.clone(), &selected)).collect();
            place_bare(self.reading, &mut lines, &targets, Confidence::Inferred);
        } else {
            self.reading.place(&mut lines, &targets, By::Text, Confidence::Inferred);
        }
        let is_added = |line: &Row<'_>, origin: &Option<usize>| {
            line.is_left_over() && origin.is_some_and(|at| rows[at].text.starts_with('+'))
        };
        let any_added =
            |lines: &[Row<'_>]| lines.iter().zip(&origins).any(|(line, origin)| is_added(line, origin));
        if any_added(&lines) {
            let others = self.reading.resembling(&lines, LONG_RUN, MOST_FILES);
            let targets: Vec<_> =
                others.into_iter().map(|source| Target::unnamed(source, self.moved)).collect();
            self.reading.place(&mut lines, &targets, By::Text, Confidence::Inferred);
        }
        if any_added(&lines) && self.requests.iter().all(|request| !request.claim.old) {
            self.reading.doubt(None, "part of a diff was shown without the header that places it");
        }
        self.reading.company = company;
        for (line, origin) in lines.iter().zip(&origins) {
            if let Some(at) = origin.filter(|_| line.taken) {
                rows[at].taken = true;
            }
        }
    }
}
