//! Answers the dashboard's questions about a record that is still growing.
//!
//! Nothing is held between questions that would keep a hook, a command or `gc` waiting. The project is
//! scanned only after an agent has acted, or a file that a search blamed has changed.

mod cache;
mod review;
mod rewind;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use self::cache::Cached;
pub use self::review::{ReviewView, review};
pub use self::rewind::{RewindRequest, RewindView, rewind};
use super::Workspace;
use super::find::Found;
use super::running::{self, RunningSearch};
use crate::agents::stamp;
use crate::coverage::{Coverage, EventLog, Filter, Recording, SeenLines};
use crate::diagnose::find::Finding;
use crate::diagnose::{Undone, undo};
use crate::history::{Attribution, History};
use crate::hook::inbox;
use crate::model::{LineSet, RelPath, SessionId, StepKind, Timestamp, TreeId, count_lines, hinted};
use crate::repo::Worktree;
use crate::report::coverage_view::CoverageView;
use crate::report::diff::{DiffScope, source_text};
use crate::report::session::{Outline, Overview, SearchView, StepView, step_row};
use crate::secrets::{self, is_secret_file};
use crate::snapshot::{Capture, SnapshotStore};
use crate::store::{StepRow, Store};

const MAX_ROWS: u32 = 5000;
/// How long a secret filter is kept, since a secret file may be written while the store stays the same.
const FILTER_SECONDS: i64 = 20;

/// The size and time of change of some files.
type Stamps = Vec<Option<(u64, i64)>>;
type EventsVersion = Vec<(i64, Option<i64>)>;

#[derive(Default)]
pub struct Viewer {
    start: PathBuf,
    /// What could not be imported, by the stamps of the transcripts.
    problems: Cached<Stamps, Vec<String>>,
    log: Cached<EventsVersion, Arc<EventLog>>,
    /// By the store's version and the period of time.
    filter: Cached<(Option<String>, i64), Arc<secrets::Filter>>,
    /// By the search, the store's version and the stamps of the guilty files.
    culprit: Cached<(i64, String, Stamps), CulpritState>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Pulse {
    /// Changes whenever any other answer may have.
    version: String,
    problems: Vec<String>,
    pub running: Vec<RunningSearch>,
}

/// What has become of the lines that a search blamed.
#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CulpritState {
    /// They are in today's files, and can be reverted.
    Present,
    Undone,
    /// Later work changed the same lines.
    Rewritten,
    /// The search has no undo.
    Unknown,
}

impl Viewer {
    /// For the project that the folder `start` belongs to.
    pub fn new(start: &Path) -> Result<Self> {
        Ok(Self { start: std::path::absolute(start)?, ..Self::default() })
    }

    pub fn start(&self) -> &Path {
        &self.start
    }

    /// The project's secret filter, which is too costly to build for every request.
    pub fn filter(&self) -> Result<Arc<secrets::Filter>> {
        // If the store cannot be read, the filter is needed for the error that says so.
        let version = self.open().and_then(|(_, store)| store.version()).ok();
        let period = Timestamp::now().seconds() / FILTER_SECONDS;
        self.filter.get((version, period), || Ok(Arc::new(super::secrets::filter(&self.start))))
    }

    fn open(&self) -> Result<(Worktree, Store)> {
        let worktree = Worktree::discover(&self.start)?;
        worktree.create_store()?;
        let store = Store::open(&worktree.repository.database_file())?;
        Ok((worktree, store))
    }

    fn with_record<T>(&self, ask: impl FnOnce(Recording<'_>) -> Result<T>) -> Result<T> {
        let (worktree, store) = self.open()?;
        ask(Recording {
            snapshots: &SnapshotStore::open(&worktree.repository.snapshots_dir())?,
            worktree: &worktree,
            store: &store,
        })
    }

    /// Catches up, if a hook has fired or a transcript has changed since the last time.
    pub fn pulse(&self) -> Result<Pulse> {
        let (worktree, store) = self.open()?;
        // Before the version is read, so that a search that has ended is in that version.
        let running = running::searches(&worktree)?;
        let followed = store.transcript_cursors(None)?;
        let files =
            followed.iter().flat_map(|known| known.files.iter().map(|file| &file.path).chain([&known.path]));
        if inbox::has_news(&worktree) {
            self.problems.clear();
        }
        let problems = self.problems.get(files.map(|path| stamp(path)).collect(), || {
            let workspace = Workspace::open(&self.start)?;
            let no_states = workspace.present.err().map(|no_states| no_states.to_string());
            Ok(workspace.problems.into_iter().chain(no_states).collect())
        })?;
        Ok(Pulse { version: store.version()?, problems, running })
    }

    pub fn stop_search(&self, id: &str) -> Result<()> {
        running::stop(&self.open()?.0, id)
    }

    pub fn overview(&self) -> Result<Overview> {
        self.with_record(Overview::of)
    }

    pub fn outline(&self, session: &SessionId) -> Result<Outline> {
        Outline::of(&self.open()?.1, session)
    }

    pub fn rows(&self, session: &SessionId, from: u32, count: u32) -> Result<Vec<StepRow>> {
        self.open()?.1.listed_steps(session, from..from.saturating_add(count.min(MAX_ROWS)))
    }

    pub fn step_texts(&self, session: &SessionId, from: u32) -> Result<Vec<String>> {
        self.open()?.1.step_texts(session, from)
    }

    pub fn long_prompts(&self, session: &SessionId) -> Result<Vec<(u32, String)>> {
        self.open()?.1.long_prompts(session)
    }

    pub fn step(&self, session: &SessionId, number: u32, scope: &DiffScope) -> Result<StepView> {
        self.with_record(|record| {
            let step = step_row(record.store, session, number)?;
            let is_edit = step.kind == StepKind::Call && !step.files.is_empty();
            let log = is_edit.then(|| self.log(record.store)).transpose()?;
            let mut seen_lines =
                log.as_ref().map(|log| SeenLines::new(record, log, session, None)).transpose()?;
            StepView::of(record, session, step, seen_lines.as_mut(), scope)
        })
    }

    fn log(&self, store: &Store) -> Result<Arc<EventLog>> {
        self.log.get(store.events_version()?, || Ok(Arc::new(EventLog::load(store)?)))
    }

    pub fn search(&self, id: i64) -> Result<SearchView> {
        let store = self.open()?.1;
        SearchView::of(&store, finding(&store, id)?)
    }

    /// Tries the undo of the search `id` on today's files.
    pub fn culprit_state(&self, id: i64) -> Result<CulpritState> {
        let (worktree, store) = self.open()?;
        let finding = finding(&store, id)?;
        let Some(change) = finding.undo else { return Ok(CulpritState::Unknown) };
        let guilty = finding
            .causes()
            .flat_map(|cause| cause.hunks.iter().map(|hunk| &hunk.path).chain(&cause.step.files));
        let stamps = guilty.map(|path| stamp(&path.on_disk(&worktree.root))).collect();
        self.culprit.get((id, store.version()?, stamps), || {
            let workspace = Workspace::open(&self.start)?;
            let present = workspace.present_tree()?;
            Ok(match undo(&workspace.snapshots, change.without, change.with, present)? {
                Undone::Clean(tree) if tree == present => CulpritState::Undone,
                Undone::Clean(_) => CulpritState::Present,
                Undone::Conflicts(_) => CulpritState::Rewritten,
            })
        })
    }

    /// What the session had read of the files after a step, as `show` takes it.
    pub fn coverage<T>(
        &self,
        session: &SessionId,
        step: u32,
        show: impl FnOnce(&CoverageView<'_>) -> T,
    ) -> Result<T> {
        self.with_record(|record| {
            let (tree, log) =
                (tree_after(record.store, session, step)?, EventLog::clone(&*self.log(record.store)?));
            let coverage = Coverage::of(
                record,
                &Capture { tree, skipped: Vec::new() },
                &Filter::at_step(session, step),
                log,
            )?;
            Ok(show(&CoverageView::of(&coverage, record.worktree.name(), Vec::new())))
        })
    }

    /// Who wrote each line of a file, as it was after a step.
    pub fn origins(&self, session: &SessionId, step: u32, path: &RelPath) -> Result<Vec<Attribution>> {
        self.with_record(|Recording { worktree, store, snapshots }| {
            let (id, tree) = (step_row(store, session, step)?.id, tree_after(store, session, step)?);
            let count = snapshots.content(tree, path)?.and_then(|content| count_lines(&content));
            let all = LineSet::span(1, count.unwrap_or(0));
            History::new(worktree, store, snapshots)?.lines(path, tree, &all, Some(id))
        })
    }

    /// A file after a step. `None` for one that is named like a file of secrets.
    pub fn source(&self, session: &SessionId, step: u32, path: &RelPath) -> Result<Option<String>> {
        self.with_record(|Recording { store, snapshots, .. }| {
            let content = snapshots.content(tree_after(store, session, step)?, path)?;
            let content =
                content.ok_or_else(|| hinted(format!("step {step} has no file {path}"), "choose another"))?;
            Ok((!is_secret_file(path.as_str())).then(|| source_text(&content)))
        })
    }
}

fn finding(store: &Store, id: i64) -> Result<Finding> {
    let found = store.search::<Found>(id)?;
    Ok(found.ok_or_else(|| hinted(format!("there is no search {id}"), "start a new one"))?.finding)
}

fn tree_after(store: &Store, session: &SessionId, number: u32) -> Result<TreeId> {
    super::history::captured(step_row(store, session, number)?.tree, number)
}
