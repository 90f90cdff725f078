//! The order in which a call's claims are tried against its output, and what is left unexplained.

use super::output::{Mark, Row, rows, take_tracebacks, without_colour};
use super::reading::{MOST_FILES, NOT_RECORDED, Named, Reading};
use super::runs::{By, Company, LONG_RUN, tokens};
use super::target::{Request, Target};
use super::{hits, hunks};
use crate::model::{Action, Call, Confidence, RelPath, path};
use crate::shell::{Claim, Claims, Fidelity, Manner, glob_matches};

/// The most files searched for the output of a program that we do not know. Such calls are many,
/// and few of them print a file.
const MOST_FILES_ON_SPEC: usize = 500;

pub fn place(reading: &mut Reading<'_>, call: &Call, claims: Claims, text: &str) {
    let requests: Vec<_> = claims.claims.into_iter().map(Request::new).collect();
    let select = |wanted: fn(&Claim) -> bool| {
        requests.iter().filter(|request| wanted(&request.claim)).collect::<Vec<_>>()
    };
    let searches = select(|claim| claim.search.is_some() && claim.manner != Manner::Diff);
    let programs = select(|claim| matches!(claim.manner, Manner::Script | Manner::Unknown));
    let noisy = claims.noisy || requests.iter().any(|request| request.claim.manner == Manner::Unknown);
    reading.company = Company {
        alone: requests.len() == 1 && !noisy && programs.is_empty() && claims.echoed.is_empty(),
        noisy,
        several: requests.len() > 1,
        searches: !searches.is_empty(),
        quotes: call.failed && matches!(call.action, Action::Edit(_)),
        ..Company::default()
    };
    let mut listing = Listing { reading, targets: Vec::new(), absent: Vec::new(), outside: false };
    for request in select(|claim| claim.search.is_none() && claim.manner != Manner::Diff) {
        listing.aim(request);
    }

    let text = without_colour(text);
    let mut rows = rows(&text, &listing.targets.iter().map(|target| &*target.source).collect::<Vec<_>>());
    if noisy || !programs.is_empty() {
        take_tracebacks(&mut rows);
    }
    let diffs = select(|claim| claim.manner == Manner::Diff);
    hunks::place(listing.reading, &mut rows, &diffs);
    if !searches.is_empty() {
        hits::place(listing.reading, &mut rows, &searches, matches!(call.action, Action::Search { .. }));
        // A search opens no file that its output does not name, unless rows are left that name none.
        if rows.iter().any(|row| !row.taken && !row.is_blank() && row.text != "--") {
            searches.iter().for_each(|request| listing.aim(request));
        }
    }
    listing.place_named(&mut rows, &call.action);
    if !programs.is_empty() && rows.iter().any(Row::is_left_over) {
        if diffs.is_empty() {
            hunks::place(listing.reading, &mut rows, &programs);
        }
        hits::place(listing.reading, &mut rows, &programs, false);
    }
    if let Some(request) = select(|claim| claim.is_blind() || claim.manner == Manner::Unknown).first() {
        listing.place_unnamed(&mut rows, request);
    }
    let left: Vec<_> =
        rows.iter().filter(|row| row.is_left_over() && !is_chatter(row, &claims.echoed)).collect();
    if !left.is_empty() && !matches!(call.action, Action::Edit(_)) {
        listing.explain(&left, rows.iter().any(|row| row.frayed), &requests, call);
        listing.place_shifted(&mut rows);
    }
}

/// Whether the row was echoed, is a heading, or is a viewer's complaint.
fn is_chatter(row: &Row<'_>, echoed: &str) -> bool {
    let text = row.text.trim_ascii();
    let speaker =
        text.split_once(": ").map_or("", |(speaker, _)| speaker.rsplit('/').next().unwrap_or(speaker));
    let speakers =
        ["cat", "sed", "head", "tail", "nl", "grep", "rg", "awk", "bash", "sh", "fatal", "error", "warning"];
    speakers.contains(&speaker)
        || ["==> ", "zsh:", "(eval):", "Binary file ", "Exit code "]
            .iter()
            .any(|start| text.starts_with(start))
        || echoed.contains(text)
}

struct Listing<'r, 'f, 'a> {
    reading: &'r mut Reading<'f>,
    targets: Vec<Target<'a>>,
    /// Printed by name, but not among the project's files.
    absent: Vec<RelPath>,
    /// The call names a file outside the project.
    outside: bool,
}

impl<'a> Listing<'_, '_, 'a> {
    fn note_foreign(&mut self) {
        self.reading.company.foreign = true;
        self.reading.company.foreign_first |= self.targets.is_empty();
    }

    /// Adds the files that `request` can have printed without their names.
    fn aim(&mut self, request: &'a Request) {
        let claim = &request.claim;
        let nameless = claim.search.as_ref().map(|search| search.nameless);
        let mut paths = Vec::new();
        for name in &claim.names {
            match self.reading.named(name, claim) {
                Named::Files(files) => paths.extend(files),
                Named::Outside if nameless == Some(false) && claim.names.len() > 1 => {}
                Named::Outside => {
                    self.outside = true;
                    self.reading.company.foreign = true;
                    self.reading.company.foreign_first |= self.targets.is_empty() && paths.is_empty();
                }
                Named::Other(folder) if nameless == Some(true) => {
                    paths.extend(self.reading.files.list(&folder))
                }
                Named::Other(path)
                    if claim.manner == Manner::Print && (nameless.is_none() || claim.names.len() == 1) =>
                {
                    if nameless.is_some() && !path.name().contains('.') {
                        continue;
                    }
                    self.reading.company.foreign = true;
                    self.absent.push(path);
                }
                Named::Other(_) => {}
            }
        }
        if claim.is_blind() && claim.manner == Manner::Print && nameless != Some(false) {
            self.note_foreign();
        }
        if nameless == Some(false) && paths.len() > 1 {
            return;
        }
        if paths.len() + self.targets.len() > MOST_FILES {
            return self.reading.doubt(None, "the command covers too many files to look for its output in");
        }
        let sources = paths.iter().filter_map(|path| self.reading.source(path));
        self.targets.extend(sources.map(|source| Target::new(source, request)));
    }

    fn place_named(&mut self, rows: &mut [Row<'_>], action: &Action) {
        // A read tool's own numbers outrank the range that it was asked for.
        let is_listed = || rows.iter().filter(|row| row.number.is_some()).count() * 2 > rows.len();
        if matches!(action, Action::Read { .. }) && is_listed() {
            let uncut: Vec<_> = self.copies(|_| true).into_iter().map(Target::uncut).collect();
            self.reading.place(rows, &uncut, By::Number, Confidence::Exact);
            self.targets.iter().zip(&uncut).for_each(|(target, uncut)| target.shown.set(uncut.shown.get()));
        } else {
            self.reading.place(rows, &self.targets, By::Number, Confidence::Exact);
        }
        // Claims that say exactly which lines they print go first, so that vaguer ones cannot take those.
        let is_vague = |target: &Target<'_>| target.claim().fidelity != Fidelity::Whole || target.claim().old;
        self.targets.sort_by_key(|target| (target.claim().search.is_some(), is_vague(target)));
        let (prints, searches) =
            self.targets.split_at(self.targets.partition_point(|target| target.claim().search.is_none()));
        for alike in prints.chunk_by(|a, b| is_vague(a) == is_vague(b)) {
            self.reading.place(rows, alike, By::Text, Confidence::Exact);
        }
        if rows.iter().all(|row| row.taken) {
            return;
        }
        if rows.iter().any(|row| !row.taken && row.number.is_some()) {
            let misnumbers = |target: &Target<'_>| {
                let claim = target.claim();
                claim.renumbered || claim.old || claim.fidelity == Fidelity::Altered
            };
            let loose = self.copies(misnumbers);
            self.reading.place(rows, &loose, By::Body, Confidence::Exact);
            for (target, loose) in self.targets.iter().filter(|target| misnumbers(target)).zip(&loose) {
                target.shown.set(target.shown.get() + loose.shown.get());
            }
            // Some tools number what is left after they have cut the middle out.
            if let (Action::Read { .. }, Some(cut)) = (action, rows.iter().position(|row| row.frayed)) {
                self.reading.place(&mut rows[cut..], prints, By::Body, Confidence::Inferred);
            }
        }
        hits::place_bare(self.reading, rows, searches, Confidence::Exact);
    }

    fn copies(&self, wanted: impl Fn(&Target<'_>) -> bool) -> Vec<Target<'a>> {
        let copy = |target: &Target<'a>| Target::new(target.source.clone(), target.request);
        self.targets.iter().filter(|target| wanted(target)).map(copy).collect()
    }

    /// Looks for output that the call gives no file for: in those that its headings name, then in all.
    fn place_unnamed(&mut self, rows: &mut [Row<'_>], request: &Request) {
        let (files, cwd) = (self.reading.files, request.claim.cwd.as_deref());
        if self.outside
            || cwd.is_some_and(|cwd| files.locate(cwd).is_none())
            || request.claim.search.is_some()
        {
            return;
        }
        let endings = &request.claim.endings;
        if request.claim.manner == Manner::Print && endings.iter().all(|ending| ending != "**") {
            let is_named = |file: &RelPath| endings.iter().any(|ending| glob_matches(ending, file.as_str()));
            // As in `cat $(go env GOMODCACHE)/module/file.go`.
            self.outside = !files.list(&RelPath::root()).iter().any(is_named);
            if self.outside {
                return;
            }
        }
        let headings =
            rows.iter().filter(|row| !row.taken && row.text.len() < 200 && tokens(row.text).nth(4).is_none());
        let names = headings.flat_map(|row| tokens(row.text)).filter(|token| token.contains(['.', '/']));
        let mut paths: Vec<_> =
            names.take(MOST_FILES).filter_map(|name| files.locate(&path::join(cwd?, name))).collect();
        paths.sort();
        paths.dedup();
        let mut sources: Vec<_> = paths.iter().filter_map(|path| self.reading.source(path)).collect();
        for searches_all in [false, true] {
            if searches_all {
                let most =
                    if request.claim.manner == Manner::Unknown { MOST_FILES_ON_SPEC } else { MOST_FILES };
                sources = self.reading.resembling(rows, LONG_RUN, most);
            }
            let targets: Vec<_> = sources.drain(..).map(|source| Target::unnamed(source, request)).collect();
            for by in [By::Number, By::Text] {
                self.reading.place(rows, &targets, by, Confidence::Inferred);
            }
        }
    }

    /// Says which claims the rows `left` over seem to belong to.
    fn explain(&mut self, left: &[&Row<'_>], was_cut: bool, requests: &[Request], call: &Call) {
        let company = self.reading.company;
        let prints_lines =
            |claim: &Claim| claim.manner == Manner::Print && claim.fidelity != Fidelity::Altered;
        let quiet = !company.noisy && requests.iter().all(|request| prints_lines(&request.claim));
        // One row is more likely a tool's notice than a file; a few from a failed call are its error.
        let is_listing = left.len() > if call.failed { 3 } else { 1 };
        for target in self.targets.iter().filter(|target| prints_lines(target.claim())) {
            let (claim, shown) = (target.claim(), target.shown.get());
            let is_mine = |row: &&Row<'_>| row.number.is_some_and(|line| target.window.contains(line));
            let lacks_lines = match &claim.search {
                Some(_) => left.iter().any(|row| {
                    let could_be = if row.number.is_some() && row.mark != Mark::Other {
                        !company.foreign
                    } else {
                        quiet && !company.foreign
                    };
                    could_be
                        && !matches!(call.action, Action::Search { .. } if row.number.is_none())
                        && target.request.picks(row.body) != Some(false)
                }),
                None if company.foreign && claim.fidelity != Fidelity::Whole => {
                    shown == 0 && left.iter().rev().take(2).all(|row| target.source.has_line(row.body))
                }
                None if claim.old => shown == 0 && is_listing && quiet && !company.foreign,
                None if claim.fidelity != Fidelity::Whole => {
                    quiet
                        && !company.foreign
                        && !company.searches
                        && (company.alone || shown == 0)
                        && (is_listing || left.iter().any(is_mine))
                }
                None => {
                    let wanted =
                        target.window.lines().filter(|&line| !target.source.key(line).is_empty()).count();
                    let ran = shown > 0
                        || (claim.certain && is_listing && (quiet || !call.failed))
                        || (company.alone && wanted == 1 && !call.failed);
                    let is_past_end = |row: &&Row<'_>| match row.number {
                        Some(line) => line > target.source.line_count(),
                        None => matches!(call.action, Action::Shell { .. }),
                    };
                    let has_grown = company.alone
                        && !company.foreign
                        && is_listing
                        && left.last().is_some_and(is_past_end);
                    has_grown
                        || (shown as usize) < wanted
                            && ((ran && (!was_cut || (quiet && !company.foreign)))
                                || left.iter().any(is_mine))
                }
            };
            if lacks_lines {
                self.reading.doubt(
                    Some(&target.source.path),
                    "the output does not match the file as it was recorded",
                );
            }
        }
        if !quiet || !is_listing || self.outside {
            return;
        }
        // A folder with no recorded file at all is an ignored one, such as a dependency's.
        let files = self.reading.files;
        let is_missing = |path: &&RelPath| {
            files.content(path).is_none()
                && files.list(path).is_empty()
                && path.parent().is_some_and(|folder| folder.is_root() || !files.list(&folder).is_empty())
        };
        if let Some(path) = self.absent.iter().find(is_missing) {
            self.reading.doubt(Some(path), NOT_RECORDED);
        } else if requests.iter().any(|request| request.claim.is_blind() && request.claim.search.is_none()) {
            self.reading.doubt(None, "the command does not say which files it prints");
        }
    }

    /// When the recorded file is out of date, the text shown may be elsewhere in it than was asked.
    fn place_shifted(&mut self, rows: &mut [Row<'_>]) {
        let company = self.reading.company;
        if !company.noisy && !company.foreign && !company.searches {
            let is_short = |target: &Target<'_>| {
                target.claim().fidelity == Fidelity::Whole
                    && target.claim().certain
                    && target.shown.get() < target.window.count()
            };
            let uncut: Vec<_> = self.copies(is_short).into_iter().map(Target::uncut).collect();
            self.reading.company.alone = false;
            self.reading.place(rows, &uncut, By::Text, Confidence::Inferred);
        }
    }
}
