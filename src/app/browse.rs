//! Looking through a record while it grows. Nothing here is held between questions that would keep
//! a hook, a command or `gc` waiting, and the project is scanned only when an agent has acted.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Workspace;
use super::find::Found;
use super::rewind::{self, Rewound, Verb};
use crate::coverage::{Coverage, EventLog, Filter, Recording, SeenLines};
use crate::hook::inbox;
use crate::model::{RelPath, SessionId, StepKind, TreeId, hinted};
use crate::repo::Worktree;
use crate::report::coverage_view::CoverageView;
use crate::report::diff::{DiffScope, FileDiff, file_diffs, source_text};
use crate::report::session::{Outline, Overview, SearchView, StepView, step_row};
use crate::secrets::{self, is_secret_file};
use crate::snapshot::{Capture, SnapshotStore};
use crate::store::{StepRow, Store};

const MAX_ROWS: u32 = 5000;
/// A secret file may be written while nothing is added to the store.
const FILTER_LIFETIME: Duration = Duration::from_secs(20);

type Stamps = Vec<Option<(u64, i64)>>;
type EventsVersion = Vec<(i64, Option<i64>)>;

pub struct Viewer {
    start: PathBuf,
    /// The transcripts as they were at the last catching up, and what that could not take in.
    caught_up: Mutex<Option<(Stamps, Vec<String>)>>,
    log: Mutex<Option<(EventsVersion, Arc<EventLog>)>>,
    /// With the version of the store that it was built for, and when.
    filter: Mutex<Option<(Option<String>, Instant, Arc<secrets::Filter>)>>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Pulse {
    /// Differs whenever any other answer may.
    pub version: String,
    pub problems: Vec<String>,
}

/// A way back, as a page asks for it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum RewindRequest {
    /// Without a step, of what the session's last search blamed.
    Revert {
        session: SessionId,
        step: Option<u32>,
    },
    Fork {
        session: SessionId,
        step: u32,
        hint: Option<String>,
    },
    Undo {
        verb: Verb,
    },
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct RewindView {
    /// Names exactly these changes.
    pub plan: String,
    pub label: String,
    pub applied: bool,
    pub files: Vec<FileDiff>,
    pub warnings: Vec<String>,
    pub left_alone: Vec<String>,
    pub conflicts: Vec<String>,
    /// What `force` overrides, each with its advice.
    pub refusals: Vec<String>,
}

impl Viewer {
    /// Of the project that the folder `start` belongs to.
    pub fn new(start: &Path) -> Result<Self> {
        Ok(Self {
            start: std::path::absolute(start)?,
            caught_up: Mutex::default(),
            log: Mutex::default(),
            filter: Mutex::default(),
        })
    }

    pub fn start(&self) -> &Path {
        &self.start
    }

    /// The project's secret filter, which is too costly to build for every request.
    pub fn filter(&self) -> Arc<secrets::Filter> {
        // If the store cannot be read, the filter is needed for the error that says so.
        let version = self.open().and_then(|(_, store)| store.version()).ok();
        let mut kept = self.filter.lock().unwrap_or_else(PoisonError::into_inner);
        kept.take_if(|(known, built, _)| *known != version || built.elapsed() > FILTER_LIFETIME);
        kept.get_or_insert_with(|| (version, Instant::now(), Arc::new(super::secrets::filter(&self.start))))
            .2
            .clone()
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
        let mut caught_up = self.caught_up.lock().unwrap_or_else(PoisonError::into_inner);
        let (worktree, store) = self.open()?;
        let followed = store.transcript_cursors(None)?;
        let files =
            followed.iter().flat_map(|known| known.files.iter().map(|file| &file.path).chain([&known.path]));
        let stamps: Stamps = files.map(|path| crate::agents::stamp(path)).collect();
        let problems = match caught_up.take() {
            Some((known, problems)) if known == stamps && !inbox::has_news(&worktree) => problems,
            _ => {
                let workspace = Workspace::open(&self.start)?;
                let no_states = workspace.present.err().map(|no_states| no_states.to_string());
                workspace.problems.into_iter().chain(no_states).collect()
            }
        };
        *caught_up = Some((stamps, problems.clone()));
        Ok(Pulse { version: store.version()?, problems })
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
        let mut kept = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        let version = store.events_version()?;
        let log = match kept.take() {
            Some((known, log)) if known == version => log,
            _ => Arc::new(EventLog::load(store)?),
        };
        Ok(kept.insert((version, log)).1.clone())
    }

    pub fn search(&self, id: i64) -> Result<SearchView> {
        let store = self.open()?.1;
        let found = store.search::<Found>(id)?;
        let found = found.ok_or_else(|| hinted(format!("there is no search {id}"), "start a new one"))?;
        SearchView::of(&store, found.finding)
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

    /// A file after a step. `None` for one that is named like a file of secrets.
    pub fn source(&self, session: &SessionId, step: u32, path: &RelPath) -> Result<Option<String>> {
        self.with_record(|Recording { store, snapshots, .. }| {
            let content = snapshots.content(tree_after(store, session, step)?, path)?;
            let content =
                content.ok_or_else(|| hinted(format!("step {step} has no file {path}"), "choose another"))?;
            Ok((!is_secret_file(path.as_str())).then(|| source_text(&content)))
        })
    }

    /// Without a `plan`, only says what would change. With that of such an answer, makes exactly
    /// those changes, or none.
    pub fn rewind(
        &self,
        rewind: &RewindRequest,
        force: bool,
        plan: Option<String>,
        scope: &DiffScope,
    ) -> Result<RewindView> {
        let workspace = &mut Workspace::open(&self.start)?;
        let options = |session: Option<&SessionId>| rewind::Options {
            session: session.map(|session| session.0.clone()),
            dry_run: plan.is_none(),
            force,
            only_plan: plan.clone(),
        };
        let Rewound {
            plan,
            changes,
            label,
            session,
            applied,
            mut warnings,
            left_alone,
            conflicts,
            refusals,
            ..
        } = match rewind {
            RewindRequest::Revert { session, step } => {
                rewind::revert(workspace, *step, &options(Some(session)))?
            }
            RewindRequest::Fork { session, step, hint } => {
                rewind::fork(workspace, *step, hint.as_deref(), None, &options(Some(session)))?
            }
            RewindRequest::Undo { verb } => rewind::undo(workspace, *verb, &options(None))?,
        };
        if workspace.store.guests()?.contains(&session) {
            warnings.push("the session was imported, and its files may not be this project's".into());
        }
        let [left_alone, conflicts] =
            [left_alone, conflicts].map(|all| all.into_iter().map(|obstacle| obstacle.message).collect());
        let files = file_diffs(&workspace.snapshots, &changes, &[], None, scope)?;
        let refusals =
            refusals.iter().map(|refusal| format!("{}. {}", refusal.message, refusal.advice)).collect();
        Ok(RewindView { plan, label, applied, files, warnings, left_alone, conflicts, refusals })
    }
}

fn tree_after(store: &Store, session: &SessionId, number: u32) -> Result<TreeId> {
    super::history::captured(step_row(store, session, number)?.tree, number)
}
