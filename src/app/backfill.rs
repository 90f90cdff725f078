//! Takes in sessions from the agents' own transcripts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::Workspace;
use super::workspace::only_match;
use crate::agents::{self, AGENTS, Agent, Catalog, Transcript, Wanted};
use crate::ingest::{EarlyReading, Imported, Ingest};
use crate::model::{SCHEMA_VERSION, hinted};
use crate::repo::Worktree;
use crate::sys::parallel;

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `None` for every agent.
    pub agent: Option<String>,
    /// A transcript, or a folder of them.
    pub path: Option<PathBuf>,
    /// A session's id, or the start of it.
    pub session_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Backfilled {
    pub schema_version: u32,
    pub sessions: Vec<Imported>,
    /// Transcripts that could not be taken in, with the cause. The others went in.
    pub failures: Vec<String>,
}

/// `progress` is told how many transcripts are done, and of how many.
pub fn backfill(
    start: &Path,
    selection: &Selection,
    progress: impl Fn(usize, usize),
) -> Result<(Workspace, Backfilled)> {
    let worktree = Worktree::discover(start)?;
    let catalog = Catalog::load(&catalog_file(&worktree));
    let (selected, mut failures) = select(&worktree, selection, &catalog)?;
    // The first capture reads every file, and leaves a core idle for much of that time.
    let first = selected.first().filter(|_| !worktree.repository.has_store()).cloned();
    let early = first.map(|first| std::thread::spawn(move || EarlyReading::of(&first)));
    let (mut workspace, backfilled) = Workspace::open_and(start, |ingest| {
        let is_named =
            selection.session_id.is_some() || selection.path.as_ref().is_some_and(|path| path.is_file());
        let mut transcripts = Vec::new();
        for transcript in selected {
            if is_named {
                ingest.store.allow_again(&transcript.session)?;
            } else if stays_dropped(ingest, &transcript)? {
                continue;
            }
            transcripts.push(transcript);
        }
        let (mut sessions, mut errors) = (Vec::new(), Vec::new());
        progress(0, transcripts.len());
        let early = early.and_then(|thread| thread.join().ok()?);
        ingest.backfill_each(&transcripts, early, |transcript, outcome| {
            match outcome {
                Ok(imported) => sessions.push(imported),
                Err(error) => errors.push((transcript.path.clone(), error)),
            }
            progress(sessions.len() + errors.len(), transcripts.len());
        })?;
        if let Some((_, error)) = errors.pop_if(|_| transcripts.len() == 1) {
            return Err(error);
        }
        failures.extend(errors.iter().map(|(path, error)| format!("{}: {error:#}", path.display())));
        // Without it the next search is only slower.
        catalog.save(&catalog_file(&worktree)).ok();
        Ok(Backfilled { schema_version: SCHEMA_VERSION, sessions, failures })
    })?;
    workspace.problems.extend(super::events::sync(&workspace)?);
    Ok((workspace, backfilled))
}

fn catalog_file(worktree: &Worktree) -> PathBuf {
    worktree.repository.store_dir().join("transcripts")
}

/// Takes in the project's latest transcripts, back to the first in which files were changed.
pub fn backfill_latest(ingest: &Ingest<'_>) -> Result<()> {
    let mut transcripts = of_project(ingest.worktree, AGENTS, &Catalog::load(&catalog_file(ingest.worktree)));
    transcripts.sort_by_cached_key(Transcript::last_written);
    for transcript in transcripts.iter().rev() {
        if stays_dropped(ingest, transcript)? {
            continue;
        }
        ingest.backfill(transcript)?;
        if ingest.store.sessions()?.iter().any(|session| session.worked_here()) {
            break;
        }
    }
    Ok(())
}

/// Whether `gc` dropped the session, and nothing has been added to it since.
fn stays_dropped(ingest: &Ingest<'_>, transcript: &Transcript) -> Result<bool> {
    Ok(ingest
        .store
        .dropped_at(&transcript.session)?
        .is_some_and(|dropped| transcript.last_written() <= dropped))
}

/// The transcripts to take in, oldest first, and the files that could not be read.
fn select(
    worktree: &Worktree,
    selection: &Selection,
    catalog: &Catalog,
) -> Result<(Vec<Transcript>, Vec<String>)> {
    let agents = match selection.agent.as_deref() {
        None => AGENTS.to_vec(),
        Some(name) => vec![
            agents::named(name)
                .ok_or_else(|| hinted(format!("no agent is called {name}"), known_agents()))?,
        ],
    };
    let id = selection.session_id.as_deref();
    let mut failures = Vec::new();
    let mut found = match (&selection.path, id) {
        (Some(path), _) if path.is_dir() => in_folder(worktree, &agents, path, id.is_some(), &mut failures)?,
        (Some(path), _) => in_file(worktree, &agents, path)?,
        (None, Some(id)) => discover(&agents, Wanted::Id(id), catalog),
        (None, None) => of_project(worktree, &agents, catalog),
    };
    // A file of one session is that session, whatever id comes with it.
    if let Some(id) =
        id.filter(|_| !(found.len() == 1 && selection.path.as_ref().is_some_and(|path| path.is_file())))
    {
        let transcript =
            only_match(found, id, |found| &found.session.0, "give more of the id")?.ok_or_else(|| {
                hinted(
                    format!("no transcript has the session id {id}"),
                    "give its file with --path, or use --all",
                )
            })?;
        found = vec![transcript];
    }
    if let [named] = &found[..]
        && (id.is_some() || selection.path.as_ref().is_some_and(|path| path.is_file()))
    {
        found.extend(agents::named(named.agent).map(|agent| agent.related(named)).unwrap_or_default());
    }
    if found.is_empty() {
        let message = format!("no agent has a transcript of a session in {}", worktree.root.display());
        return Err(hinted(message, "name one that ran elsewhere with --session-id or --path"));
    }
    // Copies of a session's rows count for the first to go in, which should be the original.
    found.sort_by(|a, b| (a.started, &a.path).cmp(&(b.started, &b.path)));
    let mut seen = rustc_hash::FxHashSet::default();
    found.retain(|transcript| seen.insert(transcript.session.clone()));
    Ok((found, failures))
}

fn known_agents() -> String {
    format!("the agents known are {}", AGENTS.iter().map(|agent| agent.name()).collect::<Vec<_>>().join(", "))
}

fn discover(agents: &[&dyn Agent], wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
    let Some(home) = std::env::home_dir() else { return Vec::new() };
    parallel::map(agents, 1, |agent| agent.discover(&home, wanted, catalog)).into_iter().flatten().collect()
}

fn of_project(worktree: &Worktree, agents: &[&dyn Agent], catalog: &Catalog) -> Vec<Transcript> {
    let mut found = discover(agents, Wanted::Project(&worktree.root), catalog);
    found.retain(|transcript| began_in(worktree, transcript));
    found
}

/// The transcripts that one agent keeps of this project.
pub(super) fn transcripts_of(worktree: &Worktree, agent: &dyn Agent) -> Vec<Transcript> {
    of_project(worktree, &[agent], &Catalog::load(&catalog_file(worktree)))
}

fn began_in(worktree: &Worktree, transcript: &Transcript) -> bool {
    transcript.cwd.as_ref().is_some_and(|cwd| worktree.owns_folder(Path::new(cwd)))
}

fn identify(agents: &[&dyn Agent], path: &Path) -> Result<Vec<Transcript>> {
    let path = std::path::absolute(path)?;
    for agent in agents {
        let found = agent.identify(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(Vec::new())
}

fn in_file(worktree: &Worktree, agents: &[&dyn Agent], path: &Path) -> Result<Vec<Transcript>> {
    let size = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.len();
    let mut found = identify(agents, path)?;
    if found.iter().any(|transcript| began_in(worktree, transcript)) {
        found.retain(|transcript| began_in(worktree, transcript));
    }
    if !found.is_empty() {
        return Ok(found);
    }
    Err(match identify(AGENTS, path)?.first() {
        Some(other) => {
            hinted(format!("{} is a transcript of {}", path.display(), other.agent), "leave out --agent")
        }
        None if size == 0 => hinted(format!("{} is empty", path.display()), known_agents()),
        None => hinted(format!("{} is not a transcript in a known format", path.display()), known_agents()),
    })
}

/// From a folder of sessions only this project's are taken, unless one is named or is alone there.
fn in_folder(
    worktree: &Worktree,
    agents: &[&dyn Agent],
    folder: &Path,
    is_named: bool,
    failures: &mut Vec<String>,
) -> Result<Vec<Transcript>> {
    let walk = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    let files: Vec<_> =
        walk.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect();
    let mut found = Vec::new();
    for identified in parallel::map(&files, 8, |file| identify(agents, file)) {
        match identified {
            Ok(transcripts) => found.extend(transcripts),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    let Some(first) = found.first().map(|first| first.session.clone()) else {
        return Err(hinted(
            format!("{} holds no transcript in a known format", folder.display()),
            known_agents(),
        ));
    };
    if !is_named && found.iter().any(|transcript| transcript.session != first) {
        found.retain(|transcript| began_in(worktree, transcript));
    }
    Ok(found)
}
