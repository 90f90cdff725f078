//! Collects the credit and the unknown events of one call, and caches the files opened for it.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use gix_ignore::glob::pattern::Case;
use gix_ignore::glob::wildmatch::Mode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::accept::{ClaimedLines, OutputContext, Rule};
use super::candidate::{MatchBy, Matcher};
use super::files::Files;
use super::line::key;
use super::output::Row;
use super::runs::align;
use super::source::TextFile;
use super::target::ClaimedFile;
use crate::model::{AccessKind, Confidence, LineAccess, LineSet, RelPath, Unresolved, path, split_lines};
use crate::shell::{Claim, glob_matches, is_glob};

/// The most files that are opened because a glob or a folder covers them, or in search of output
/// that names none.
pub const MOST_FILES: usize = 2000;
/// How often one call may look through them all.
const MOST_SCANS: usize = 4;

pub const MISMATCH: &str = "the output does not match the file as it was recorded";
pub const NOT_RECORDED: &str = "the file is not among those recorded";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// At most one for each file, kind and confidence.
    pub accesses: Vec<LineAccess>,
    pub unresolved: Vec<Unresolved>,
}

pub struct Credits<'a> {
    pub files: &'a dyn Files,
    pub context: OutputContext,
    pub claimed: ClaimedLines,
    /// The most that this output can prove.
    pub ceiling: Confidence,
    sources: FxHashMap<RelPath, Option<Rc<TextFile>>>,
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

impl<'a> Credits<'a> {
    pub fn new(files: &'a dyn Files, ceiling: Confidence) -> Self {
        let (claimed, sources, credits, unresolved) = Default::default();
        Self {
            files,
            context: OutputContext::default(),
            claimed,
            ceiling,
            sources,
            credits,
            unresolved,
            scans: 0,
        }
    }

    pub fn finish(self) -> Evidence {
        let access = |((path, kind, confidence), lines)| LineAccess { path, kind, confidence, lines };
        Evidence { accesses: self.credits.into_iter().map(access).collect(), unresolved: self.unresolved }
    }

    /// `None` unless `path` is a text file.
    pub fn source(&mut self, path: &RelPath) -> Option<Rc<TextFile>> {
        if let Some(known) = self.sources.get(path) {
            return known.clone();
        }
        let source = self.files.text(path);
        self.sources.insert(path.clone(), source.clone());
        source
    }

    /// Whether `path` is a file that the recorded state should have and lacks, as opposed to a folder or
    /// a file that is never recorded.
    pub fn is_missing(&self, path: &RelPath) -> bool {
        self.files.content(path).is_none() && self.files.list(path).is_empty() && !self.is_ignored(path)
    }

    /// By the state's own ignore files, or as one of the folders that users ignore everywhere.
    fn is_ignored(&self, path: &RelPath) -> bool {
        const USUALLY_IGNORED: [&str; 6] =
            [".git", ".agentcov", "node_modules", "__pycache__", ".venv", "site-packages"];
        let ignores = |folder: RelPath| {
            let (rules, rest) = (self.files.content(&folder.join(".gitignore")?)?, path.below(&folder)?);
            let mut parts = rest.match_indices('/').map(|(at, _)| (&rest[..at], true)).chain([(rest, false)]);
            let patterns: Vec<_> = gix_ignore::parse(&rules, false).map(|(pattern, ..)| pattern).collect();
            Some(parts.any(|(part, is_folder)| {
                let name_at = part.rfind('/').map(|at| at + 1);
                let last = patterns.iter().rev().find(|pattern| {
                    pattern.matches_repo_relative_path(
                        part.into(),
                        name_at,
                        Some(is_folder),
                        Case::Sensitive,
                        Mode::NO_MATCH_SLASH_LITERAL,
                    )
                });
                last.is_some_and(|pattern| !pattern.is_negative())
            }))
        };
        path.as_str().split('/').any(|name| USUALLY_IGNORED.contains(&name))
            || std::iter::successors(path.parent(), RelPath::parent)
                .any(|folder| ignores(folder) == Some(true))
    }

    /// Whether the call has earned credit or an unknown event for `path`.
    pub fn has_judged(&self, path: &RelPath) -> bool {
        self.credits.keys().any(|(own, ..)| own == path)
            || self.unresolved.iter().any(|own| own.path.as_ref() == Some(path))
    }

    /// The file that a read tool opens when no file has the name that it was given: one beside it whose
    /// name differs only in kinds of spaces and quotes, or the one without a mention's `@`.
    pub fn look_alike(&self, path: &RelPath) -> Option<RelPath> {
        let plain =
            |name: &str| name.replace(char::is_whitespace, " ").replace(['\u{2018}', '\u{2019}'], "'");
        let unmentioned = RelPath::new(&format!("/{path}").replacen("/@", "/", 1)[1..]);
        if let Some(file) = unmentioned.filter(|file| self.files.content(file).is_some()) {
            return Some(file);
        }
        let wanted = plain(path.as_str());
        if !wanted.contains([' ', '\'']) {
            return None;
        }
        self.files.list(&path.parent()?).into_iter().find(|file| plain(file.as_str()) == wanted)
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
    pub fn in_repository(&mut self, name: &str, claim: &Claim) -> Vec<Rc<TextFile>> {
        let Some(cwd) = claim.cwd.as_deref() else { return Vec::new() };
        let is_inside = self.files.locate(cwd).is_some();
        let from_root = if is_inside { RelPath::new(name) } else { None };
        let above = if is_inside { cwd } else { "" }.rmatch_indices('/').map(|(at, _)| &cwd[..at]);
        let located = std::iter::once(cwd)
            .chain(above)
            .filter_map(|folder| self.files.locate(&path::join(folder, name)));
        let mut paths: Vec<_> = from_root.into_iter().chain(located).collect();
        paths.dedup();
        paths.iter().filter_map(|path| self.source(path)).collect()
    }

    /// The files that hold `least` of the rows left over. None in a project of more than `most` files,
    /// since a run is only accepted if no other file has it too.
    pub fn resembling(&mut self, rows: &[Row<'_>], least: usize, most: usize) -> Vec<Rc<TextFile>> {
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
        lines: RangeInclusive<u32>,
        rule: Rule,
    ) {
        let (first, last) = lines.into_inner();
        tracing::debug!(%path, first, last, ?kind, ?confidence, ?rule, "lines credited");
        self.credits.entry((path.clone(), kind, confidence.min(self.ceiling))).or_default().add(first, last);
    }

    /// Credits and takes the rows that are lines of `targets`, and says whether there were any.
    pub fn place(
        &mut self,
        rows: &mut [Row<'_>],
        targets: &[ClaimedFile<'_>],
        by: MatchBy,
        at_most: Confidence,
    ) -> bool {
        let runs = align(&Matcher { rows, targets, by }, self.context, &self.claimed);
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
                        line..=line,
                        run.rule,
                    );
                }
            } else if count > 0 {
                self.credit(
                    &source.path,
                    AccessKind::Read,
                    confidence,
                    run.first..=run.first + count - 1,
                    run.rule,
                );
            }
            rows[run.rows.clone()].iter_mut().for_each(|row| row.taken = true);
        }
        !runs.is_empty()
    }

    /// Records that lines seem to have been shown, once for each file.
    pub fn note_unknown(&mut self, path: Option<&RelPath>, reason: &str) {
        const MOST: usize = 50;
        if self.unresolved.len() < MOST && self.unresolved.iter().all(|known| known.path.as_ref() != path) {
            tracing::debug!(path = path.map(RelPath::as_str), reason, "unknown event");
            self.unresolved.push(Unresolved { path: path.cloned(), reason: reason.to_owned() });
        }
    }
}
