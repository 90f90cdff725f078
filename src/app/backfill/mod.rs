//! Imports sessions from the agents' own transcripts.

mod select;
mod unplaced;

use std::path::{Path, PathBuf};

use anyhow::Result;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::select::Selection;
use self::select::{Folders, Selected, select};
use super::Workspace;
use crate::agents::{AGENTS, Agent, Catalog, Transcript};
use crate::ingest::{EarlyReading, ImportOptions, Imported, Ingest};
use crate::model::{SCHEMA_VERSION, hinted};
use crate::repo::Worktree;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Backfilled {
    pub schema_version: u32,
    pub sessions: Vec<Imported>,
    /// Transcripts that could not be imported, with the cause. The others were.
    pub failures: Vec<String>,
    /// How many sessions in the given folders were left out, since nothing shows them to be of this project.
    pub other_projects: usize,
    /// For each agent, files or folders of its own that could not be read. They may hold sessions of this project.
    pub not_understood: Vec<String>,
}

/// `progress` is told how many transcripts are done, and of how many.
pub fn backfill(
    start: &Path,
    selection: &Selection,
    progress: impl Fn(usize, usize),
) -> Result<(Workspace, Backfilled)> {
    let worktree = Worktree::discover(start)?;
    let catalog = Catalog::load(&catalog_file(&worktree));
    let Selected { named, ours, unplaced, others, mut failures } = select(&worktree, selection, &catalog)?;
    let not_understood = catalog.problems();
    let nothing_found = || {
        if !not_understood.is_empty() {
            let message =
                format!("no transcript of this project could be read; {}", not_understood.join("; "));
            return hinted(message, "if that agent is newer than this agentcov, upgrade agentcov");
        }
        let place = if selection.paths.is_empty() { "no agent has a" } else { "the given folders hold no" };
        let message = format!("{place} transcript of a session in {}", worktree.root.display());
        hinted(message, "name one that ran elsewhere with --session-id or --path")
    };
    if named.is_empty() && ours.is_empty() && unplaced.is_empty() {
        return Err(nothing_found());
    }
    // The first capture reads every file, and leaves a core idle for much of that time.
    let first = if worktree.repository.has_store() { None } else { named.first().or(ours.first()).cloned() };
    let early = first.map(|first| std::thread::spawn(move || EarlyReading::of(&first)));
    let (mut workspace, backfilled) = Workspace::open_and(start, |ingest| {
        let (candidates, is_given) = (unplaced.len(), !selection.paths.is_empty());
        let recognised = if is_given {
            unplaced::of_this_project(ingest, unplaced)
        } else {
            unplaced::of_removed_worktrees(ingest, unplaced)?
        };
        let other_projects = others + if is_given { candidates - recognised.len() } else { 0 };
        if named.is_empty() && ours.is_empty() && recognised.is_empty() {
            return Err(nothing_found());
        }
        // A colleague's files must not come between the user's own states.
        let mut apart = FxHashSet::default();
        if is_given
            && (!ours.is_empty()
                || !named.is_empty()
                || ingest.store.has_changes_by_sessions(&worktree.id)?)
        {
            apart.extend(recognised.iter().map(|transcript| transcript.session.clone()));
        }
        named.iter().try_for_each(|named| ingest.store.allow_again(&named.session))?;
        let transcripts =
            oldest_first([named, without_dropped(ingest, [ours, recognised].concat())?].concat());

        let (mut sessions, mut errors) = (Vec::new(), Vec::new());
        progress(0, transcripts.len());
        let early = early.and_then(|thread| thread.join().ok()?);
        ingest.backfill_each(&transcripts, ImportOptions { early, apart }, |transcript, outcome| {
            match outcome {
                Ok(imported) => sessions.push(imported),
                Err(error) => errors.push((transcript.path.clone(), error)),
            }
            progress(sessions.len() + errors.len(), transcripts.len());
        })?;
        if transcripts.len() == 1
            && let Some((_, error)) = errors.pop()
        {
            return Err(error);
        }
        sessions.sort_by_cached_key(|imported| {
            transcripts.iter().position(|transcript| transcript.session == imported.session)
        });
        failures.extend(errors.iter().map(|(path, error)| format!("{}: {error:#}", path.display())));
        // Without it the next search is only slower.
        catalog.save(&catalog_file(&worktree)).ok();
        Ok(Backfilled {
            schema_version: SCHEMA_VERSION,
            sessions,
            failures,
            other_projects,
            not_understood: not_understood.clone(),
        })
    })?;
    workspace.problems.extend(super::events::sync(&workspace)?);
    Ok((workspace, backfilled))
}

fn catalog_file(worktree: &Worktree) -> PathBuf {
    worktree.repository.store_dir().join("transcripts")
}

/// A fork's copies of calls count for the first session to be imported, which should be the original.
fn oldest_first(mut transcripts: Vec<Transcript>) -> Vec<Transcript> {
    transcripts.sort_by(|a, b| {
        (a.started, a.forked_from.is_some(), &a.path).cmp(&(b.started, b.forked_from.is_some(), &b.path))
    });
    let mut seen = FxHashSet::default();
    transcripts.retain(|transcript| seen.insert(transcript.session.clone()));
    transcripts
}

/// Leaves out the sessions that `gc` dropped, unless they have been resumed since.
fn without_dropped(ingest: &Ingest<'_>, transcripts: Vec<Transcript>) -> Result<Vec<Transcript>> {
    let mut kept = Vec::new();
    for transcript in transcripts {
        if ingest
            .store
            .dropped_at(&transcript.session)?
            .is_none_or(|dropped| transcript.last_written() > dropped)
        {
            kept.push(transcript);
        }
    }
    Ok(kept)
}

/// Imports the latest transcripts, back to the first in which files of this worktree were changed.
/// Sessions that ran at the same time are imported together.
pub fn backfill_latest(ingest: &Ingest<'_>) -> Result<()> {
    let catalog = Catalog::load(&catalog_file(ingest.worktree));
    let mut transcripts =
        without_dropped(ingest, Folders::of(ingest.worktree)?.transcripts(AGENTS, &catalog))?;
    transcripts.sort_by_cached_key(Transcript::last_written);
    while let Some(latest) = transcripts.pop() {
        let overlapping = transcripts
            .partition_point(|other| !latest.started.is_known() || other.last_written() < latest.started);
        let group = oldest_first([transcripts.split_off(overlapping), vec![latest.clone()]].concat());
        let mut outcome = Ok(());
        ingest.backfill_each(&group, ImportOptions::default(), |transcript, done| {
            if transcript.session == latest.session {
                outcome = done.map(drop);
            }
        })?;
        outcome?;
        if ingest.store.has_changes_by_sessions(&ingest.worktree.id)? {
            break;
        }
    }
    Ok(())
}

/// The transcripts that one agent keeps of this repository.
pub(super) fn transcripts_of(worktree: &Worktree, agent: &dyn Agent) -> Result<Vec<Transcript>> {
    Ok(Folders::of(worktree)?.transcripts(&[agent], &Catalog::load(&catalog_file(worktree))))
}
