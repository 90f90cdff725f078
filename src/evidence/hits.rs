//! The output of a search that names its files, in each row or in headings.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::accept::{OutputContext, Rule};
use super::candidate::MatchBy;
use super::credits::{Credits, NOT_RECORDED};
use super::line::key;
use super::output::{Mark, Row, leading_number};
use super::source::TextFile;
use super::target::{ClaimedFile, CompiledClaim};
use crate::model::{AccessKind, Confidence, RelPath, path};
use crate::shell::{Fidelity, Manner, glob_matches};

const LONGEST_PATH: usize = 400;
/// Search tools shorten lines longer than the first of these, and keep at least the second of each.
const LONG_LINE: usize = 150;
const KEPT_OF_CUT_LINE: usize = 40;
/// How many colons and dashes of a row are tried as the end of its path.
const MOST_PATH_ENDS: usize = 24;

#[derive(Clone)]
enum File<'a> {
    Outside,
    None,
    /// A search covers it, and it is not among the recorded files.
    Missing(RelPath),
    Found(Rc<TextFile>, &'a CompiledClaim, Confidence),
}

struct Hits<'r, 'f, 'a> {
    credits: &'r mut Credits<'f>,
    requests: Vec<(&'a CompiledClaim, Vec<Scope<'a>>)>,
    files: FxHashMap<&'a str, File<'a>>,
    /// Rows with no number to trust, by file, each with its place in the output.
    unnumbered: Vec<(File<'a>, Vec<(usize, Row<'a>)>)>,
}

/// A file or folder that a search covers, or a glob below a folder.
struct Scope<'a> {
    name: &'a str,
    path: RelPath,
    pattern: Option<&'a str>,
}

impl Scope<'_> {
    fn covers(&self, file: &RelPath) -> bool {
        let Some(rest) = file.below(&self.path) else { return false };
        let mut folders = rest.match_indices('/').map(|(at, _)| &rest[..at]);
        self.pattern.is_none_or(|pattern| {
            glob_matches(pattern, rest) || folders.any(|folder| glob_matches(pattern, folder))
        })
    }
}

/// `from_folders` is for search tools, some of which give paths from the folder that they searched.
pub fn place<'a>(
    credits: &mut Credits<'_>,
    rows: &mut [Row<'a>],
    requests: &[&'a CompiledClaim],
    from_folders: bool,
) {
    let scopes = |request: &'a CompiledClaim| {
        let mut scopes = Vec::new();
        for name in &request.claim.names {
            scopes.extend(credits.files.locate(name).map(|path| Scope { name, path, pattern: None }));
            scopes.extend(credits.glob(name).map(|(path, pattern)| Scope {
                name,
                path,
                pattern: Some(pattern),
            }));
        }
        (request, scopes)
    };
    let requests = requests.iter().copied().map(scopes).collect();
    let mut hits = Hits { credits, requests, files: FxHashMap::default(), unnumbered: Vec::new() };
    let (mut heading, mut only_context) = (File::None, false);
    let headings = hits
        .requests
        .iter()
        .filter_map(|(request, _)| request.claim.search.as_ref())
        .any(|search| search.headings);
    for at in 0..rows.len() {
        let row = rows[at];
        if headings && row.is_blank() {
            heading = File::None;
        }
        if row.taken || row.is_blank() || row.text == "--" {
            continue;
        }
        let opens = headings
            || rows.get(at + 1).is_some_and(|next| next.mark != Mark::Other || next.text.starts_with('│'));
        if opens && row.mark == Mark::Other && !row.text.starts_with('│') && row.text.len() < LONGEST_PATH {
            let name = row.text.strip_prefix("File: ").unwrap_or(row.text).trim_end_matches(':');
            // A heading of `path:line:column` stands for the hit, whose text is then not shown.
            let bare = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
            let is_hit = from_folders && name[bare.len()..].starts_with(':');
            if let file @ File::Found(..) = hits.file(if is_hit { bare } else { name }, from_folders) {
                (heading, only_context, rows[at].taken) = (file, is_hit, true);
                continue;
            }
        }
        let under_heading = match (&heading, row.text.strip_prefix('│')) {
            (File::None, _) => None,
            (_, Some("----")) => Some(Row::barrier()),
            (_, Some(text)) => Some(Row::bare(text)),
            (_, None) if only_context => row.number.map(|_| Row { mark: Mark::Dash, ..row }),
            (_, None) => (headings || row.mark != Mark::Other).then_some(row),
        };
        if under_heading.is_some_and(|row| hits.take(at, row, &heading))
            || hits.take_named(at, row, from_folders)
        {
            rows[at].taken = true;
        } else if under_heading.is_none() {
            heading = File::None;
        }
    }
    hits.place_unnumbered(rows);
}

impl<'a> Hits<'_, '_, 'a> {
    fn file(&mut self, name: &'a str, from_folders: bool) -> File<'a> {
        if let Some(known) = self.files.get(name) {
            return known.clone();
        }
        let file = self.find(name, from_folders);
        self.files.insert(name, file.clone());
        file
    }

    fn find(&mut self, name: &str, from_folders: bool) -> File<'a> {
        let mut best = File::None;
        for &(request, ref scopes) in &self.requests {
            let claim = &request.claim;
            let name = match name.split_once(':') {
                Some((_revision, name)) if claim.old => name,
                _ => name,
            };
            let folders = if from_folders { &scopes[..] } else { &[] }
                .iter()
                .flat_map(|scope| [scope.name, scope.name.rsplit_once('/').map_or("", |(parent, _)| parent)]);
            let unmoved = claim.cwd.as_deref().or(path::is_absolute(name).then_some(""));
            for folder in unmoved.into_iter().chain(folders) {
                let Some(path) = self.credits.files.locate(&path::join(folder, name)) else {
                    best = if matches!(best, File::None) && name.contains(['/', '\\']) {
                        File::Outside
                    } else {
                        best
                    };
                    continue;
                };
                let covered = scopes.iter().any(|scope| scope.covers(&path));
                if (covered || claim.is_blind() || claim.manner != Manner::Print)
                    && let Some(source) = self.credits.source(&path)
                {
                    if covered && !claim.old {
                        return File::Found(source, request, Confidence::Exact);
                    }
                    best = File::Found(source, request, Confidence::Inferred);
                } else if covered
                    && matches!(best, File::None)
                    && claim.search.is_some()
                    && !claim.old
                    && looks_like_file(name)
                {
                    best = File::Missing(path);
                }
            }
        }
        best
    }

    /// Tries each way to read `row` as a path, a mark and the rest; the file's text decides.
    fn take_named(&mut self, at: usize, row: Row<'a>, from_folders: bool) -> bool {
        // PowerShell points at the hits among their context.
        let (text, pointed) = match (row.text.strip_prefix("> "), row.text.strip_prefix("  ")) {
            (Some(text), _) => (text, Some(Mark::Colon)),
            (_, Some(text)) => (text, Some(Mark::Dash)),
            _ => (row.text, None),
        };
        if text.starts_with([' ', '\t']) {
            return false;
        }
        let marks = || {
            memchr::memchr2_iter(b':', b'-', text.as_bytes())
                .take_while(|&end| end < LONGEST_PATH)
                .take(MOST_PATH_ENDS)
        };
        for numbered in [true, false] {
            for end in marks() {
                let (name, sign, rest) = (&text[..end], &text[end..=end], &text[end + 1..]);
                let mark = pointed.unwrap_or(if sign == ":" { Mark::Colon } else { Mark::Dash });
                let label =
                    leading_number(rest).and_then(|(number, body)| Some((number, body.strip_prefix(sign)?)));
                let hit = match label {
                    Some((number, body)) if numbered => Row {
                        number: Some(number),
                        mark,
                        near_truncation: row.near_truncation,
                        ..Row::bare(body)
                    },
                    _ if numbered || pointed.is_some() || (sign == "-" && name.contains([' ', ':'])) => {
                        continue;
                    }
                    _ => Row { mark, near_truncation: row.near_truncation, ..Row::bare(rest) },
                };
                let file = self.file(name, from_folders);
                if (numbered || matches!(file, File::Found(..))) && self.take(at, hit, &file) {
                    return true;
                }
            }
        }
        false
    }

    /// Takes a row that says it is from `file`; false when it cannot be.
    fn take(&mut self, at: usize, row: Row<'a>, file: &File<'a>) -> bool {
        if let File::Missing(path) = file
            && row.number.is_some()
            && row.mark == Mark::Colon
            && self.credits.is_missing(path)
        {
            self.credits.note_unknown(Some(path), NOT_RECORDED);
            return true;
        }
        let File::Found(source, request, confidence) = file else { return matches!(file, File::Outside) };
        let claim = &request.claim;
        if let Some(line) = row.number {
            let past_column = leading_number(row.body).and_then(|(_, rest)| rest.strip_prefix(':'));
            if source.holds(line, row.body) || past_column.is_some_and(|body| source.holds(line, body)) {
                let kind = match request.kind(&row, source.line(line)) {
                    AccessKind::Read => AccessKind::SearchHit,
                    kind => kind,
                };
                self.credits.credit(&source.path, kind, *confidence, line..=line, Rule::HitWithPathAndNumber);
                return true;
            }
            if !claim.old {
                // Searches cut long lines short, and compilers write `path:N:` too.
                let shown = key(row.body.as_bytes());
                let is_cut = row.near_truncation
                    || (shown.len() > KEPT_OF_CUT_LINE
                        && source.key(line).starts_with(&shown[..KEPT_OF_CUT_LINE])
                        && source.key(line).len() > LONG_LINE);
                let is_hit = || !self.credits.context.noisy || request.picks(row.body) == Some(true);
                let is_search = claim.search.is_some() && claim.fidelity != Fidelity::Altered;
                if is_search && !is_cut && is_hit() {
                    self.credits.note_unknown(
                        Some(&source.path),
                        "a search showed lines that the file does not have there",
                    );
                }
                return is_search;
            }
        } else if claim.search.is_none() {
            return false;
        }
        let row = Row { text: row.body, number: None, ..row };
        match self.unnumbered.last_mut() {
            Some((File::Found(last, ..), rows)) if Rc::ptr_eq(last, source) => {
                if rows.last().is_some_and(|&(before, _)| before + 1 != at) {
                    rows.push((at, Row::barrier()));
                }
                rows.push((at, row));
            }
            _ => self.unnumbered.push((file.clone(), vec![(at, row)])),
        }
        true
    }

    fn place_unnumbered(self, output: &[Row<'_>]) {
        let (context, was_cut) = (self.credits.context, output.iter().any(|row| row.near_truncation));
        // The rows say whose they are, so nothing else in the output can be taken for them.
        self.credits.context = OutputContext { alone: true, ..Default::default() };
        for (file, rows) in self.unnumbered {
            let File::Found(source, request, confidence) = file else { continue };
            let mut rows: Vec<_> = rows.into_iter().map(|(_, row)| row).collect();
            if was_cut {
                rows.push(Row { near_truncation: true, ..Row::barrier() });
            }
            let targets = [ClaimedFile::new(source, request).uncut()];
            place_bare(self.credits, &mut rows, &targets, confidence);
            let is_plain = request.claim.fidelity != Fidelity::Altered && !request.claim.old;
            if is_plain && rows.iter().any(|row| row.is_left_over() && !context.noisy) {
                self.credits.note_unknown(
                    Some(&targets[0].source.path),
                    "a search showed lines that fit no one place in the file",
                );
            }
        }
        self.credits.context = context;
    }
}

fn looks_like_file(name: &str) -> bool {
    name.contains(['.', '/']) && name.contains(char::is_alphabetic) && !name.contains([' ', ':', '"', '('])
}

/// Places rows of searches that give neither number nor path.
pub fn place_bare(
    credits: &mut Credits<'_>,
    rows: &mut [Row<'_>],
    targets: &[ClaimedFile<'_>],
    at_most: Confidence,
) {
    let has_context = |target: &ClaimedFile<'_>| {
        let is_context =
            |row: &Row<'_>| target.request.kind(row, row.text.as_bytes()) != AccessKind::SearchHit;
        rows.iter().any(|row| !row.taken && is_context(row))
    };
    let by = if targets.iter().take(16).any(has_context) { MatchBy::Text } else { MatchBy::Line };
    credits.place(rows, targets, by, at_most);
}
