//! Searches a worktree's history for the change that broke a test.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Workspace;
use super::backfill::{self, Selection};
use super::history::{numbered, tree_of};
use super::running::ProgressFile;
use crate::bundle::Withheld;
use crate::coverage::{Coverage, EventLog, Filter, PathPattern};
use crate::diagnose::find::{
    self as search, Commits, FindOptions, Finding, LinesRead, Past, Progress, TracedFile,
};
use crate::history::History;
use crate::model::{
    AccessKind, RelPath, SCHEMA_VERSION, Session, SessionId, Source, Step, StepKind, WorktreeId, hinted,
};
use crate::runner::{Cancel, Sandboxes, Setup, SetupMode, SetupOptions, TestCommand};
use crate::snapshot::Capture;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Shell text.
    pub command: String,
    pub session: Option<String>,
    /// A transcript to import and search.
    pub transcript: Option<PathBuf>,
    /// The steps to search from and to, in place of the start and the present.
    pub good: Option<u32>,
    pub bad: Option<u32>,
    /// Added to the options' own. Relative to the folder that the search starts in.
    pub pins: Vec<PathBuf>,
    pub timeout: Option<Duration>,
    pub jobs: usize,
    /// Shell text that starts each run, such as `srun -n1`.
    pub launcher: Option<String>,
    pub setup: SetupOptions,
    pub sandbox_dir: Option<PathBuf>,
    pub options: FindOptions,
    /// Ends the search from any thread, with what is known by then.
    pub cancel: Cancel,
}

/// The result of `find`, which is also what the store keeps of it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Found {
    pub schema_version: u32,
    pub session: SessionId,
    /// The worktree whose files were searched. Absent in a search from a bundle or from an older version.
    #[serde(default)]
    pub worktree: Option<WorktreeId>,
    /// Whether other commands take that session without `--session`.
    #[serde(skip)]
    pub is_default_session: bool,
    #[serde(flatten)]
    pub finding: Finding,
}

/// The command runs in the sandbox's copy of `start`. `watch` is called before each round of runs.
pub fn find(
    start: &Path,
    request: &Request,
    mut watch: impl FnMut(Progress<'_>),
) -> Result<(Workspace, Found)> {
    if request.command.trim().is_empty() {
        return Err(hinted("the test command is empty", "give one, as in `agentcov find \"pytest -q\"`"));
    }
    let (mut workspace, session) = open(start, request)?;
    workspace.present_tree()?;
    let own = workspace.steps_to_present(&session)?;
    let past = past(&workspace, &session, own, request)?;
    let (worktree, snapshots) = (&workspace.worktree, &workspace.snapshots);
    let cwd = worktree.relative(&start.canonicalize()?).unwrap_or_default();
    let mut options =
        FindOptions { agent_runs: super::test_runs::by_state(&workspace)?, ..request.options.clone() };
    for pin in &request.pins {
        options.pins.push(pinned(&workspace, &past, &cwd, pin)?);
    }
    let mut setup =
        Setup::new(worktree, TestCommand::Shell(request.command.clone()), request.sandbox_dir.as_deref())?;
    (setup.cwd, setup.timeout, setup.jobs, setup.cancel) =
        (cwd, request.timeout, request.jobs, request.cancel.clone());
    setup.launcher = request.launcher.clone();
    setup.mode = SetupMode::new(&request.setup, &worktree.config, &setup.cwd)?;

    super::upkeep::schedule::start_for_pool_if_due(&setup.pool);
    let sandboxes = Sandboxes::new(snapshots, workspace.present_tree()?, setup)?;
    let mut published = ProgressFile::create(worktree, &session.id, &request.command, &request.cancel);
    let mut watch = |progress: Progress<'_>| {
        published.update(&progress);
        watch(progress);
    };
    let mut finding = search::find(snapshots, sandboxes, &past, &options, &mut watch)?;
    drop(past);
    if let Some(culprit) = &finding.culprit {
        let tokens = workspace.store.tokens_since(&culprit.step.session, culprit.step.at)?;
        finding.tokens_since = (tokens != Default::default()).then_some(tokens);
    }
    note_what_was_read(&workspace, &mut finding)?;
    finding.notes.extend(notes_on_import(&workspace, &session)?);
    let is_default_session = workspace.store.latest_session(&workspace.worktree.id)?.as_ref()
        == Some(&session.id)
        && session.source != Source::ImportedForeign;
    let finding = finding.redacted();
    let found = Found {
        schema_version: SCHEMA_VERSION,
        session: session.id,
        worktree: Some(worktree.id.clone()),
        is_default_session,
        finding,
    };
    // The test may have run for long, and a `git clean` may have come meanwhile.
    worktree.create_store()?;
    snapshots.flush()?;
    workspace.store.add_search(&found.session, &found)?;
    Ok((workspace, found))
}

/// The command of the agent's last failing test run, and the folder that it ran in.
pub fn last_failing_command(start: &Path, request: &Request) -> Result<(String, PathBuf)> {
    let (workspace, session) = open(start, request)?;
    let is_named = request.session.is_some() || request.transcript.is_some();
    let run = super::test_runs::last_failing(&workspace, is_named.then_some(&session.id))?;
    Ok((run.command, run.folder.on_disk(&workspace.worktree.root)))
}

/// Says how much of the guilty lines, and of the files in the trace, the agent had been shown or
/// had written itself before each cause.
fn note_what_was_read(workspace: &Workspace, finding: &mut Finding) -> Result<()> {
    use AccessKind::{Read, SearchContext, SearchHit, Written};
    let causes = finding.culprit.iter_mut().chain(&mut finding.other_causes).enumerate();
    for (nth, cause) in
        causes.filter(|(_, cause)| cause.step.kind == StepKind::Call && cause.arrived_by.is_none())
    {
        let paths =
            cause.hunks.iter().map(|hunk| &hunk.path).chain(finding.trace.iter().map(|file| &file.path));
        let filter = Filter {
            paths: paths.cloned().map(PathPattern::new).collect(),
            ..Filter::at_step(&cause.step.session, cause.step.number.saturating_sub(1))
        };
        let state = Capture { tree: cause.before, skipped: Vec::new() };
        let coverage =
            Coverage::of(workspace.recording(), &state, &filter, EventLog::load(&workspace.store)?)?;
        let known = |path| {
            coverage.file(path).map(|file| (file.lines(&[Read, SearchHit, SearchContext, Written]), file))
        };

        let mut changed = LinesRead::default();
        for hunk in &cause.hunks {
            let Some((lines, _)) = known(&hunk.path) else { continue };
            for &(line, _) in &hunk.removed {
                changed =
                    LinesRead { seen: changed.seen + u32::from(lines.contains(line)), of: changed.of + 1 };
            }
        }
        cause.had_read = (changed.of > 0).then_some(changed);
        if nth > 0 {
            continue;
        }
        for TracedFile { path, had_read, .. } in &mut finding.trace {
            *had_read =
                known(path).map(|(lines, file)| LinesRead { seen: lines.count(), of: file.counted.count() });
        }
    }
    Ok(())
}

fn open(start: &Path, request: &Request) -> Result<(Workspace, Session)> {
    let mut id = request.session.clone();
    let workspace = if request.transcript.is_some() {
        let selection = Selection {
            agent: None,
            paths: Vec::from_iter(request.transcript.clone()),
            session_id: id.take(),
        };
        let (workspace, taken) = backfill::backfill(start, &selection, |_, _| {})?;
        let sessions = workspace.store.sessions()?;
        let ours =
            sessions.iter().filter(|session| taken.sessions.iter().any(|taken| taken.session == session.id));
        id = ours
            .max_by_key(|session| (session.changing_steps > 0, session.updated_at))
            .map(|session| session.id.0.clone());
        if id.is_none() {
            return Err(hinted(
                "the transcript holds no step to search",
                "run `agentcov sessions` to list the others",
            ));
        }
        workspace
    } else {
        let (workspace, ()) = Workspace::open_and(start, |ingest| {
            let is_blank = ingest.store.sessions()?.iter().all(|session| !session.worked_here());
            if is_blank { backfill::backfill_latest(ingest) } else { Ok(()) }
        })?;
        workspace
    };
    let session = workspace.session(id.as_deref())?;
    Ok((workspace, session))
}

/// `own` are the session's steps, which `--good` and `--bad` number.
fn past<'a>(
    workspace: &'a Workspace,
    session: &Session,
    own: Vec<Step>,
    request: &Request,
) -> Result<Past<'a>> {
    let Workspace { worktree, store, snapshots, .. } = workspace;
    let Request { good, bad, .. } = *request;
    let first = numbered(&own, good.unwrap_or(0))?;
    let last = numbered(&own, bad.unwrap_or(own.len().saturating_sub(1) as u32))?;
    tree_of(last)?;
    if first.number >= last.number && (good.is_some() || bad.is_some()) {
        let message =
            format!("the good step, {}, does not come before the bad one, {}", first.number, last.number);
        return Err(hinted(message, "run `agentcov steps` to list them"));
    }

    let mut steps = store.timeline(&last.worktree)?;
    if bad.is_some() {
        steps.truncate(steps.iter().position(|step| step.id == last.id).map_or(0, |at| at + 1));
    }
    // A session may have begun in another worktree.
    let is_own = |step: &Step| step.session == session.id && step.number >= first.number;
    let mut first = steps.iter().position(is_own).unwrap_or(0);
    if good.is_some() {
        steps.drain(..std::mem::take(&mut first));
    }
    for imported in store.sessions()?.iter().filter(|session| session.source != Source::Recorded) {
        if steps.iter().any(|step| step.session == imported.id) {
            withheld(workspace, &imported.id)?.put_into_each(&mut steps)?;
        }
    }

    let (present, is_ours) = (workspace.present_tree()?, session.source != Source::ImportedForeign);
    let mut past = Past {
        starts: search::starts_from(&steps, first),
        steps,
        good,
        bad,
        today: is_ours.then_some(present),
        commits: if is_ours { Commits::open(worktree, snapshots, present)? } else { None },
        history: History::new(worktree, store, snapshots)?,
        store,
    };
    if request.options.original_tests {
        search::hold_original_tests(snapshots, &mut past)?;
    }
    Ok(past)
}

fn withheld<'a>(workspace: &'a Workspace, session: &SessionId) -> Result<Withheld<'a>> {
    Withheld::of(&workspace.store, &workspace.snapshots, session, workspace.present_tree()?)
}

/// What the answer rests on, for a session that came in a bundle.
fn notes_on_import(workspace: &Workspace, session: &Session) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    if session.source == Source::ImportedForeign {
        notes.push("This tested the imported session's own files, not the project's.".into());
    }
    if let [first, others @ ..] = &withheld(workspace, &session.id)?.missing[..] {
        let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
        notes.push(format!(
            "The bundle left out {first}{more}. Add what the test needs to the project, and search again."
        ));
    }
    Ok(notes)
}

fn pinned(workspace: &Workspace, past: &Past<'_>, cwd: &RelPath, pin: &Path) -> Result<RelPath> {
    let worktree = &workspace.worktree;
    let whole =
        crate::model::path::join(&cwd.on_disk(&worktree.root).to_string_lossy(), &pin.to_string_lossy());
    if let Some(path) = worktree.locate(whole.as_ref()) {
        let was_there =
            past.steps.iter().flat_map(|step| &step.files).any(|file| file.below(&path).is_some());
        if was_there || path.on_disk(&worktree.root).symlink_metadata().is_ok() {
            return Ok(path);
        }
    }
    Err(hinted(format!("the project has no {}", pin.display()), "give --pin a file or folder of the project"))
}
