//! The `summary` and `unread` commands, and the filters that all coverage commands share.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::breakdown::{Rows, Unit};
use super::workspace::only_match;
use super::{Workspace, history};
use crate::coverage::{Coverage, DiffBase, EventLog, Filter, LeftOut, PathPattern, Totals, percent};
use crate::model::{
    Confidence, LineRange, LineSet, RelPath, SCHEMA_VERSION, SessionId, Timestamp, hinted, path,
};
use crate::repo::Git;
use crate::snapshot::Capture;

/// A `Filter` as a user gives it. The default asks about everything.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Ids, or the starts of them.
    pub sessions: Vec<String>,
    /// The files and the reads as they were after this step of one session.
    pub step: Option<u32>,
    /// Only this subagent's reads.
    pub subagent: Option<String>,
    pub agents: Vec<String>,
    pub since: Option<Timestamp>,
    pub min_confidence: Option<Confidence>,
    /// As in `Filter`.
    pub keep_copies: bool,
    /// Files, folders or globs: absolute, or from the project's root. `FILE:10-20` names lines.
    pub paths: Vec<String>,
    /// Patterns of files to leave out, as in the `exclude` setting.
    pub exclude: Vec<String>,
    pub skip_tests: bool,
    pub include_generated: bool,
    /// A revision or, with `...` after it, the commit where `HEAD` parted from it.
    pub diff: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Summary {
    pub schema_version: u32,
    #[serde(flatten)]
    pub totals: Totals,
    pub left_out: Vec<LeftOut>,
    /// With `--diff`, the changed files that cannot be read as text. They count as unread.
    pub not_text: Vec<RelPath>,
    /// With `--by`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Rows>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Unread {
    pub schema_version: u32,
    /// Sorted by path.
    pub files: Vec<UnreadFile>,
    /// How many more files have unread lines than the limit let through.
    pub more_files: usize,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UnreadFile {
    pub path: RelPath,
    pub line_count: u32,
    pub unread_lines: u32,
    pub read_percent: f64,
    pub unread_ranges: LineSet,
}

/// The result of `unread --by`.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct UnreadBy {
    pub schema_version: u32,
    /// Those with the most unread lines come first.
    #[serde(flatten)]
    pub rows: Rows,
    /// How many more have unread lines than the limit let through.
    pub more: usize,
}

pub fn unread_by(workspace: &Workspace, query: &Query, unit: Unit, limit: Option<usize>) -> Result<UnreadBy> {
    let mut rows = Rows::of(workspace.recording(), &coverage(workspace, query)?, unit)?;
    let more = rows.keep_most_unread(limit.unwrap_or(usize::MAX));
    Ok(UnreadBy { schema_version: SCHEMA_VERSION, rows, more })
}

pub fn summary(workspace: &Workspace, query: &Query, by: Option<Unit>) -> Result<Summary> {
    let coverage = coverage(workspace, query)?;
    let not_text = coverage.files.iter().filter(|file| !file.is_text).map(|file| file.path.clone()).collect();
    Ok(Summary {
        schema_version: SCHEMA_VERSION,
        totals: coverage.totals(),
        by: by.map(|unit| Rows::of(workspace.recording(), &coverage, unit)).transpose()?,
        left_out: coverage.left_out,
        not_text,
    })
}

pub fn unread(workspace: &Workspace, query: &Query, limit: Option<usize>) -> Result<Unread> {
    let coverage = coverage(workspace, query)?;
    let mut files = coverage.files.into_iter().filter_map(|file| {
        let (unread_ranges, line_count) = (file.unread(), file.counted.count());
        let unread_lines = unread_ranges.count();
        let read_percent = percent((line_count - unread_lines).into(), line_count.into());
        (unread_lines > 0).then_some(UnreadFile {
            path: file.path,
            line_count,
            unread_lines,
            read_percent,
            unread_ranges,
        })
    });
    let listed = files.by_ref().take(limit.unwrap_or(usize::MAX)).collect();
    Ok(Unread { schema_version: SCHEMA_VERSION, files: listed, more_files: files.count() })
}

pub fn coverage(workspace: &Workspace, query: &Query) -> Result<Coverage> {
    let log = log(workspace)?;
    let (filter, state) = query.resolve(workspace, &log)?;
    Coverage::of(workspace.recording(), &state, &filter, log)
}

pub(super) fn log(workspace: &Workspace) -> Result<EventLog> {
    super::events::sync(workspace)?;
    EventLog::load(&workspace.store)
}

impl Query {
    /// Also returns the snapshot to report on. A name that matches nothing is an error, since a gate
    /// would otherwise pass on no lines.
    pub(super) fn resolve(&self, workspace: &Workspace, log: &EventLog) -> Result<(Filter, Capture)> {
        let mut sessions =
            self.sessions.iter().map(|id| session(workspace, log, id)).collect::<Result<Vec<_>>>()?;
        let state = match self.step {
            None => workspace.present.clone()?,
            Some(_) if sessions.len() > 1 => {
                return Err(hinted("a step belongs to one session", "give --session once"));
            }
            Some(number) => {
                let session = workspace.session(sessions.first().map(|id| id.0.as_str()))?;
                let tree = history::tree_of(&history::step(workspace, &session, number)?)?;
                sessions = vec![session.id];
                Capture { tree, skipped: Vec::new() }
            }
        };
        for name in &self.agents {
            if crate::agents::named(name).is_none() && !log.origins.iter().any(|origin| origin.agent == *name)
            {
                return Err(hinted(
                    format!("no agent is called {name}"),
                    "`agentcov sessions` shows each session's agent",
                ));
            }
        }
        let filter = Filter {
            sessions,
            up_to_step: self.step,
            subagent: self.subagent.clone(),
            agents: self.agents.clone(),
            since: self.since,
            min_confidence: self.min_confidence,
            keep_copies: self.keep_copies,
            paths: self.patterns(workspace, &state, log)?,
            exclude: self.exclude.clone(),
            skip_tests: self.skip_tests,
            include_generated: self.include_generated,
            changed_since: self.diff.as_ref().map(|revision| base(workspace, revision)).transpose()?,
        };
        Ok((filter, state))
    }

    /// Describes the filters, for the reader of a report.
    pub(super) fn in_words(&self, workspace: &Workspace) -> Vec<String> {
        let list = |noun: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("only {noun}{}", names.join(", ")))
        };
        let paths =
            self.paths.iter().filter_map(|path| Some(format!("./{}", project_path(workspace, path).ok()?)));
        let words = [
            list("session ", &self.sessions),
            self.step.map(|step| format!("as of step {step}")),
            list("agent ", &self.agents),
            self.since.map(|since| format!("since {since}")),
            self.min_confidence.map(|least| format!("confidence at least {least:?}").to_lowercase()),
            list("", &paths.collect::<Vec<_>>()),
            self.diff.as_ref().map(|revision| format!("only lines changed since {revision}")),
            (!self.exclude.is_empty()).then(|| format!("without {}", self.exclude.join(", "))),
            self.skip_tests.then(|| "without tests".into()),
            self.include_generated.then(|| "with generated files".into()),
        ];
        words.into_iter().flatten().collect()
    }

    fn patterns(&self, workspace: &Workspace, state: &Capture, log: &EventLog) -> Result<Vec<PathPattern>> {
        let files = if self.paths.is_empty() { Vec::new() } else { workspace.snapshots.files(state.tree)? };
        let pattern = |given: &String| {
            let (given, lines) = file_and_lines(&workspace.worktree.root, given);
            let path = project_path(workspace, given)?;
            let mut pattern = PathPattern::new(path.clone());
            pattern.lines = lines.map(|lines| existing_lines(workspace, state, &path, lines)).transpose()?;
            let mut known =
                files.iter().map(|(path, _)| path).chain(log.events.iter().flat_map(|event| &event.path));
            if path.is_root() || known.any(|path| pattern.matches(path)) {
                return Ok(pattern);
            }
            Err(hinted(
                format!("no file of the project matches {path}"),
                "check the path; files that git ignores are not covered",
            ))
        };
        self.paths.iter().map(pattern).collect()
    }
}

/// Splits `a.py:12-20`, unless a file has that very name. A relative path starts at `folder`.
pub fn file_and_lines<'a>(folder: &std::path::Path, given: &'a str) -> (&'a str, Option<LineRange>) {
    let split = || {
        let (file, lines) = given.rsplit_once(':')?;
        let (start, end) = lines.split_once('-').unwrap_or((lines, lines));
        Some((file, LineRange { start: start.parse().ok()?, end: end.parse().ok()? }))
    };
    match split() {
        Some((file, lines)) if !folder.join(given).exists() => (file, Some(lines)),
        _ => (given, None),
    }
}

/// A range with no line in it is an error, since a gate would pass on it.
fn existing_lines(
    workspace: &Workspace,
    state: &Capture,
    path: &RelPath,
    lines: LineRange,
) -> Result<LineSet> {
    let content = workspace.snapshots.content(state.tree, path)?;
    let count = content.and_then(|content| crate::model::count_lines(&content)).unwrap_or(0);
    if !(1..=count.min(lines.end)).contains(&lines.start) {
        let hint = format!("give a file, and a range within its {count} lines");
        return Err(hinted(format!("{path} has no lines {}-{}", lines.start, lines.end), hint));
    }
    Ok(LineSet::span(lines.start, lines.end.min(count)))
}

/// `given` is absolute, or from the project's root.
pub(super) fn project_path(workspace: &Workspace, given: &str) -> Result<RelPath> {
    let worktree = &workspace.worktree;
    worktree.locate(path::join(&worktree.root.to_string_lossy(), given).as_ref()).ok_or_else(|| {
        hinted(
            format!("{given} is outside the project {}", worktree.root.display()),
            "name another project with --root",
        )
    })
}

/// Imported events may name sessions that have no steps.
fn session(workspace: &Workspace, log: &EventLog, id: &str) -> Result<SessionId> {
    let hint = "run `agentcov sessions` to list them";
    let recorded = workspace.store.sessions()?;
    let named = log.origins.iter().flat_map(|origin| &origin.session);
    let all: std::collections::BTreeSet<_> =
        recorded.iter().map(|session| &session.id).chain(named).collect();
    let found = only_match(all.into_iter().collect(), id, |session| &session.0, hint)?;
    found.cloned().ok_or_else(|| hinted(format!("no recorded session has the id {id}"), hint))
}

pub(super) fn base(workspace: &Workspace, revision: &str) -> Result<DiffBase> {
    let repository = Git::open(&workspace.worktree)?
        .ok_or_else(|| {
            hinted(
                "comparing with a commit needs a git repository",
                "run `git init`, or leave out the revision",
            )
        })?
        .with_programs(crate::repo::Programs::IfPossible);
    let commit = match revision.strip_suffix("...HEAD").or(revision.strip_suffix("...")) {
        Some(branch) => Option::zip(repository.commit(branch), repository.commit("HEAD"))
            .and_then(|(branch, head)| repository.0.merge_base(branch, head).ok().flatten())
            .map(gix::Id::detach),
        None => repository.commit(revision),
    };
    let commit = commit.ok_or_else(|| {
        hinted(
            format!("{revision} is not a commit"),
            "check it with `git log`; a shallow clone may need `git fetch --unshallow`",
        )
    })?;
    let tree = workspace.snapshots.import_commit(
        &workspace.worktree,
        &repository,
        commit,
        workspace.present_tree()?,
    )?;
    Ok(DiffBase { commit, tree })
}
