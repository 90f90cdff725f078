//! The work on one call: the files opened for it and the credit given so far.

use std::collections::BTreeMap;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::output::Row;
use super::runs::{By, Company, align};
use super::source::{Source, key};
use super::target::Target;
use super::{Evidence, Files};
use crate::model::{AccessKind, Confidence, LineAccess, LineSet, RelPath, Unresolved, path, split_lines};
use crate::shell::{Claim, glob_matches, is_glob};

/// The most files that are opened because a glob or a folder covers them, or in search of output
/// that names none.
pub const MOST_FILES: usize = 2000;
/// How often one call may look through them all.
const MOST_SCANS: usize = 4;

pub const MISMATCH: &str = "the output does not match the file as it was recorded";
pub const NOT_RECORDED: &str = "the file is not among those recorded";

pub struct Reading<'a> {
    pub files: &'a dyn Files,
    pub company: Company,
    /// The most that this output can prove.
    pub ceiling: Confidence,
    sources: FxHashMap<RelPath, Option<Rc<Source>>>,
    credits: BTreeMap<(RelPath, AccessKind, Confidence), LineSet>,
    unresolved: Vec<Unresolved>,
    scans: usize,
}

pub enum Named {
    Outside,
    /// Inside the project, with no file of that name: a folder, or one that is ignored or absent.
    Other(RelPath),
    Files(Vec<RelPath>),
}

impl<'a> Reading<'a> {
    pub fn new(files: &'a dyn Files, ceiling: Confidence) -> Self {
        let (sources, credits, unresolved) = Default::default();
        Self { files, company: Company::default(), ceiling, sources, credits, unresolved, scans: 0 }
    }

    pub fn finish(self) -> Evidence {
        let access = |((path, kind, confidence), lines)| LineAccess { path, kind, confidence, lines };
        Evidence { accesses: self.credits.into_iter().map(access).collect(), unresolved: self.unresolved }
    }

    /// `None` unless `path` is a text file.
    pub fn source(&mut self, path: &RelPath) -> Option<Rc<Source>> {
        if let Some(known) = self.sources.get(path) {
            return known.clone();
        }
        let source =
            self.files.content(path).and_then(|content| Source::new(path.clone(), content)).map(Rc::new);
        self.sources.insert(path.clone(), source.clone());
        source
    }

    /// What one of a claim's names stands for.
    pub fn named(&mut self, name: &str, claim: &Claim) -> Named {
        if !path::is_absolute(name) && claim.old {
            let found = self.in_repository(name, claim).into_iter().next();
            return found.map_or(Named::Outside, |source| Named::Files(vec![source.path.clone()]));
        }
        let literal = self.files.locate(name);
        if let Some(path) = &literal
            && self.source(path).is_some()
        {
            return Named::Files(vec![path.clone()]);
        }
        let Some((folder, pattern)) = self.glob(name) else {
            return literal.map_or(Named::Outside, Named::Other);
        };
        let mut matched = self.files.list(&folder);
        matched.retain(|file| file.below(&folder).is_some_and(|rest| glob_matches(pattern, rest)));
        Named::Files(matched)
    }

    /// The project's folder in which a glob begins, and the pattern below it.
    pub fn glob<'n>(&self, name: &'n str) -> Option<(RelPath, &'n str)> {
        // The project's own folder may have a bracket in its name.
        name.match_indices('/').find_map(|(at, _)| {
            let pattern = &name[at + 1..];
            is_glob(pattern.split('/').next()?).then(|| Some((self.files.locate(&name[..at])?, pattern)))?
        })
    }

    /// The files that git can mean by `name`, which it gives from the repository's root. That is the
    /// project's root or a folder above it, or the command's folder for a repository inside the project.
    pub fn in_repository(&mut self, name: &str, claim: &Claim) -> Vec<Rc<Source>> {
        let Some(cwd) = claim.cwd.as_deref() else { return Vec::new() };
        let inside = self.files.locate(cwd);
        let from_root = inside.as_ref().and_then(|_| RelPath::new(name));
        let above = cwd.rmatch_indices('/').map(|(at, _)| &cwd[..at]).filter(|_| inside.is_some());
        let located = std::iter::once(cwd)
            .chain(above)
            .filter_map(|folder| self.files.locate(&path::join(folder, name)));
        let mut paths: Vec<_> = from_root.into_iter().chain(located).collect();
        paths.dedup();
        paths.iter().filter_map(|path| self.source(path)).collect()
    }

    /// The files that hold `least` of the rows left over. None in a project of more than `most` files,
    /// since a run is only believed if no other file has it too.
    pub fn resembling(&mut self, rows: &[Row<'_>], least: usize, most: usize) -> Vec<Rc<Source>> {
        let wanted: FxHashSet<_> =
            rows.iter().filter(|row| row.is_left_over()).map(|row| key(row.body.as_bytes())).collect();
        if wanted.len() < least || self.scans == MOST_SCANS {
            return Vec::new();
        }
        self.scans += 1;
        let mut paths = self.files.list(&RelPath::root());
        if paths.len() > most {
            return Vec::new();
        }
        paths.retain(|path| {
            self.files.content(path).is_some_and(|content| {
                let held: FxHashSet<_> =
                    split_lines(&content).filter_map(|line| wanted.get(key(line))).collect();
                held.len() >= least
            })
        });
        paths.iter().filter_map(|path| self.source(path)).collect()
    }

    pub fn credit(
        &mut self,
        path: &RelPath,
        kind: AccessKind,
        confidence: Confidence,
        first: u32,
        last: u32,
    ) {
        self.credits.entry((path.clone(), kind, confidence.min(self.ceiling))).or_default().add(first, last);
    }

    /// Credits and takes the rows that are lines of `targets`, and says whether there were any.
    pub fn place(
        &mut self,
        rows: &mut [Row<'_>],
        targets: &[Target<'_>],
        by: By,
        at_most: Confidence,
    ) -> bool {
        let runs = align(rows, targets, by, self.company);
        for run in &runs {
            let (target, count) = (&targets[run.target], run.rows.len() as u32);
            let (source, confidence) = (&target.source, target.confidence().min(at_most));
            target.shown.set(target.shown.get() + count);
            if target.claim().search.is_some() {
                for (row, line) in rows[run.rows.clone()].iter().zip(run.first..) {
                    self.credit(
                        &source.path,
                        target.request.kind(row, source.line(line)),
                        confidence,
                        line,
                        line,
                    );
                }
            } else if count > 0 {
                self.credit(&source.path, AccessKind::Read, confidence, run.first, run.first + count - 1);
            }
            rows[run.rows.clone()].iter_mut().for_each(|row| row.taken = true);
        }
        !runs.is_empty()
    }

    /// Records that lines seem to have been shown, once for each file.
    pub fn doubt(&mut self, path: Option<&RelPath>, reason: &str) {
        const MOST: usize = 50;
        if self.unresolved.len() < MOST && self.unresolved.iter().all(|known| known.path.as_ref() != path) {
            self.unresolved.push(Unresolved { path: path.cloned(), reason: reason.to_owned() });
        }
    }
}
