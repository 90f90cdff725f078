//! Tries a call's claims against its output, from the most precise to the least: diffs, search hits
//! that name their files, claimed files, and then files that the call does not name.

use super::accept::{ClaimedLines, LONG_RUN, OutputContext};
use super::candidate::{MatchBy, tokens};
use super::credits::{Credits, MOST_FILES, Named};
use super::line::without_colour;
use super::output::{Row, rows, take_tracebacks};
use super::target::{ClaimedFile, CompiledClaim};
use super::unexplained::{Unexplained, is_not_file_text};
use super::{hits, hunks};
use crate::model::{Action, Call, Confidence, RelPath, path};
use crate::shell::{Claim, Claims, Fidelity, Manner, glob_matches};

/// A row can be a heading if it is no longer than this, in bytes and in words.
const HEADING_BYTES: usize = 200;
const HEADING_WORDS: usize = 4;
/// The most files searched for the output of a program that we do not know. Such calls are many,
/// and few of them print a file.
const MOST_FILES_FOR_UNKNOWN_PROGRAM: usize = 500;

pub fn place(credits: &mut Credits<'_>, call: &Call, claims: Claims, text: &str) {
    let requests: Vec<_> = claims.claims.into_iter().map(CompiledClaim::new).collect();
    let select = |wanted: fn(&Claim) -> bool| {
        requests.iter().filter(|request| wanted(&request.claim)).collect::<Vec<_>>()
    };
    let searches = select(|claim| claim.search.is_some() && claim.manner != Manner::Diff);
    let programs = select(|claim| matches!(claim.manner, Manner::Script | Manner::Unknown));
    let noisy = claims.noisy || requests.iter().any(|request| request.claim.manner == Manner::Unknown);
    credits.context = OutputContext {
        alone: requests.len() == 1 && !noisy && programs.is_empty() && claims.echoed.is_empty(),
        noisy,
        several: requests.len() > 1,
        searches: !searches.is_empty(),
        quotes: call.failed && matches!(call.action, Action::Edit(_)),
        ..OutputContext::default()
    };
    let mut listing = Listing {
        credits,
        targets: Vec::new(),
        absent: Vec::new(),
        outside: false,
        is_read_tool: matches!(call.action, Action::Read { .. }),
    };
    for request in select(|claim| claim.search.is_none() && claim.manner != Manner::Diff) {
        listing.add_claimed_files(request);
    }

    let text = without_colour(text);
    let mut rows = rows(&text, &listing.targets.iter().map(|target| &*target.source).collect::<Vec<_>>());
    if noisy || !programs.is_empty() {
        take_tracebacks(&mut rows);
    }
    let diffs = select(|claim| claim.manner == Manner::Diff);
    hunks::place(listing.credits, &mut rows, &diffs);
    if !searches.is_empty() {
        hits::place(listing.credits, &mut rows, &searches, matches!(call.action, Action::Search { .. }));
        // A search opens no file that its output does not name, unless rows are left that name none.
        if rows.iter().any(|row| !row.taken && !row.is_blank() && row.text != "--") {
            searches.iter().for_each(|request| listing.add_claimed_files(request));
        }
    }
    let is_truncated = rows.iter().any(|row| row.near_truncation);
    if is_truncated && listing.targets.len() > 1 {
        listing.credits.claimed =
            ClaimedLines::new(listing.targets.iter().map(|target| target.source.clone()).collect());
    }
    listing.place_named(&mut rows, &call.action);
    if !programs.is_empty() && rows.iter().any(Row::is_left_over) {
        if diffs.is_empty() {
            hunks::place(listing.credits, &mut rows, &programs);
        }
        hits::place(listing.credits, &mut rows, &programs, false);
    }
    if let Some(request) = select(|claim| claim.is_blind() || claim.manner == Manner::Unknown).first() {
        listing.place_unnamed(&mut rows, request);
    }
    let left: Vec<_> =
        rows.iter().filter(|row| row.is_left_over() && !is_not_file_text(row, &claims.echoed)).collect();
    if !left.is_empty() && !matches!(call.action, Action::Edit(_)) {
        let (targets, absent, outside) = (&listing.targets[..], &listing.absent[..], listing.outside);
        Unexplained {
            call,
            claims: &requests,
            targets,
            absent,
            outside,
            rows: &rows,
            left: &left,
            is_truncated,
        }
        .report(listing.credits);
        listing.place_shifted(&mut rows);
    }
}

struct Listing<'r, 'f, 'a> {
    credits: &'r mut Credits<'f>,
    targets: Vec<ClaimedFile<'a>>,
    /// Printed by name, but not among the project's files.
    absent: Vec<(RelPath, &'a Claim)>,
    /// The call names a file outside the project.
    outside: bool,
    is_read_tool: bool,
}

impl<'a> Listing<'_, '_, 'a> {
    fn note_foreign(&mut self) {
        self.credits.context.foreign = true;
        self.credits.context.foreign_first |= self.targets.is_empty();
    }

    /// Adds the files that `request` can have printed without their names.
    fn add_claimed_files(&mut self, request: &'a CompiledClaim) {
        let claim = &request.claim;
        let nameless = claim.search.as_ref().map(|search| search.nameless);
        let mut paths = Vec::new();
        for name in &claim.names {
            match self.credits.named(name, claim) {
                Named::Files(files) => paths.extend(files),
                Named::Outside if nameless == Some(false) && claim.names.len() > 1 => {}
                Named::Outside => {
                    self.outside = true;
                    self.credits.context.foreign = true;
                    self.credits.context.foreign_first |= self.targets.is_empty() && paths.is_empty();
                }
                Named::Other(path)
                    if self.is_read_tool
                        && let Some(file) = self.credits.look_alike(&path) =>
                {
                    paths.push(file)
                }
                Named::Other(folder) if nameless == Some(true) => {
                    paths.extend(self.credits.files.list(&folder))
                }
                Named::Other(path)
                    if claim.manner == Manner::Print && (nameless.is_none() || claim.names.len() == 1) =>
                {
                    if nameless.is_some() && !path.name().contains('.') {
                        continue;
                    }
                    self.credits.context.foreign = true;
                    self.absent.push((path, claim));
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
            return self
                .credits
                .note_unknown(None, "the command covers too many files to look for its output in");
        }
        let sources = paths.iter().filter_map(|path| self.credits.source(path));
        self.targets.extend(sources.map(|source| ClaimedFile::new(source, request)));
    }

    fn place_named(&mut self, rows: &mut [Row<'_>], action: &Action) {
        // A read tool's own numbers outrank the range that it was asked for.
        let is_listed = || rows.iter().filter(|row| row.number.is_some()).count() * 2 > rows.len();
        if matches!(action, Action::Read { .. }) && is_listed() {
            let uncut: Vec<_> = self.copies(|_| true).into_iter().map(ClaimedFile::uncut).collect();
            self.credits.place(rows, &uncut, MatchBy::Number, Confidence::Exact);
            self.targets.iter().zip(&uncut).for_each(|(target, uncut)| target.shown.set(uncut.shown.get()));
        } else {
            self.credits.place(rows, &self.targets, MatchBy::Number, Confidence::Exact);
        }
        // Claims that say exactly which lines they print go first, so that vaguer ones cannot take those.
        let is_vague =
            |target: &ClaimedFile<'_>| target.claim().fidelity != Fidelity::Whole || target.claim().old;
        self.targets.sort_by_key(|target| (target.claim().search.is_some(), is_vague(target)));
        let (prints, searches) =
            self.targets.split_at(self.targets.partition_point(|target| target.claim().search.is_none()));
        for alike in prints.chunk_by(|a, b| is_vague(a) == is_vague(b)) {
            self.credits.place(rows, alike, MatchBy::Text, Confidence::Exact);
        }
        if rows.iter().all(|row| row.taken) {
            return;
        }
        if rows.iter().any(|row| !row.taken && row.number.is_some()) {
            let misnumbers = |target: &ClaimedFile<'_>| {
                let claim = target.claim();
                claim.renumbered || claim.old || claim.fidelity == Fidelity::Altered
            };
            let loose = self.copies(misnumbers);
            self.credits.place(rows, &loose, MatchBy::Body, Confidence::Exact);
            for (target, loose) in self.targets.iter().filter(|target| misnumbers(target)).zip(&loose) {
                target.shown.set(target.shown.get() + loose.shown.get());
            }
            // Some tools number what is left after they have cut the middle out.
            if let (Action::Read { .. }, Some(cut)) =
                (action, rows.iter().position(|row| row.near_truncation))
            {
                self.credits.place(&mut rows[cut..], prints, MatchBy::Body, Confidence::Inferred);
            }
        }
        hits::place_bare(self.credits, rows, searches, Confidence::Exact);
    }

    fn copies(&self, wanted: impl Fn(&ClaimedFile<'_>) -> bool) -> Vec<ClaimedFile<'a>> {
        let copy = |target: &ClaimedFile<'a>| ClaimedFile::new(target.source.clone(), target.request);
        self.targets.iter().filter(|target| wanted(target)).map(copy).collect()
    }

    /// Looks for output that the call gives no file for: in those that its headings name, then in all.
    fn place_unnamed(&mut self, rows: &mut [Row<'_>], request: &CompiledClaim) {
        let (files, cwd) = (self.credits.files, request.claim.cwd.as_deref());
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
        let headings = rows.iter().filter(|row| {
            !row.taken && row.text.len() < HEADING_BYTES && tokens(row.text).nth(HEADING_WORDS).is_none()
        });
        let names = headings.flat_map(|row| tokens(row.text)).filter(|token| token.contains(['.', '/']));
        let mut paths: Vec<_> =
            names.take(MOST_FILES).filter_map(|name| files.locate(&path::join(cwd?, name))).collect();
        paths.sort();
        paths.dedup();
        let mut sources: Vec<_> = paths.iter().filter_map(|path| self.credits.source(path)).collect();
        for searches_all in [false, true] {
            if searches_all {
                let most = if request.claim.manner == Manner::Unknown {
                    MOST_FILES_FOR_UNKNOWN_PROGRAM
                } else {
                    MOST_FILES
                };
                sources = self.credits.resembling(rows, LONG_RUN, most);
            }
            let targets: Vec<_> =
                sources.drain(..).map(|source| ClaimedFile::unnamed(source, request)).collect();
            for by in [MatchBy::Number, MatchBy::Text] {
                self.credits.place(rows, &targets, by, Confidence::Inferred);
            }
        }
    }

    /// When the recorded file is out of date, the text shown may be elsewhere in it than was asked.
    fn place_shifted(&mut self, rows: &mut [Row<'_>]) {
        let context = self.credits.context;
        if !context.noisy && !context.foreign && !context.searches {
            let is_short = |target: &ClaimedFile<'_>| {
                target.claim().fidelity == Fidelity::Whole
                    && target.claim().certain
                    && target.shown.get() < target.window.count()
            };
            let uncut: Vec<_> = self.copies(is_short).into_iter().map(ClaimedFile::uncut).collect();
            self.credits.context.alone = false;
            self.credits.place(rows, &uncut, MatchBy::Text, Confidence::Inferred);
        }
    }
}
