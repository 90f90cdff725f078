//! Finds the transcripts that a backfill is asked for.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents::{self, AGENTS, Agent, Catalog, Transcript, Wanted};
use crate::app::workspace::only_match;
use crate::model::{hinted, path};
use crate::repo::{Git, Worktree, WorktreeMap};
use crate::sys::{home, parallel};

#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `None` for every agent.
    pub agent: Option<String>,
    /// Transcripts, or folders of them.
    pub paths: Vec<PathBuf>,
    /// A session's id, or a unique prefix.
    pub session_id: Option<String>,
}

#[derive(Default)]
pub(super) struct Selected {
    /// Asked for one by one, so they are imported wherever they ran, and even if `gc` dropped them.
    pub named: Vec<Transcript>,
    /// They began in one of the repository's worktrees.
    pub ours: Vec<Transcript>,
    /// They began in a folder that is not on this machine, and are imported if they are of this project.
    pub unplaced: Vec<Transcript>,
    /// How many sessions in the given folders are of other projects on this machine.
    pub others: usize,
    /// The files that could not be read.
    pub failures: Vec<String>,
}

/// The folders of a repository's worktrees, past and present.
pub(super) struct Folders<'a> {
    worktree: &'a Worktree,
    worktrees: Vec<Worktree>,
    map: WorktreeMap,
}

impl<'a> Folders<'a> {
    pub fn of(worktree: &'a Worktree) -> Result<Self> {
        let repository = &worktree.repository;
        Ok(Self { worktree, worktrees: repository.existing_worktrees()?, map: repository.worktree_map()? })
    }

    /// Whether the session began in one of them, and not in another repository inside it.
    fn has_start_of(&self, transcript: &Transcript) -> bool {
        let Some(cwd) = transcript.cwd.as_deref() else { return false };
        let mut existing = [self.worktree].into_iter().chain(&self.worktrees);
        existing.any(|worktree| worktree.owns_folder(cwd.as_ref()))
            || self.map.root_of(cwd).is_some() && !Path::new(cwd).exists()
    }

    /// The transcripts of the sessions that began in them.
    pub fn transcripts(&self, agents: &[&dyn Agent], catalog: &Catalog) -> Vec<Transcript> {
        // Some agents keep their transcripts in the folder itself, so each is asked for by name.
        let roots = self.map.roots().map(|(root, _)| Path::new(root));
        let mut found: Vec<_> =
            roots.flat_map(|root| discover(agents, Wanted::Project(root), catalog)).collect();
        found.retain(|transcript| self.has_start_of(transcript));
        found
    }

    /// The sessions that may have run in a worktree that has been removed: their folders are gone, and
    /// they are no older than the repository.
    fn in_lost_folders(&self, agents: &[&dyn Agent], catalog: &Catalog) -> Result<Vec<Transcript>> {
        let main = self.worktrees.first().unwrap_or(self.worktree);
        let Some(created) = Git::open(main)?.and_then(|git| Some(git.checkouts().first()?.at)) else {
            return Ok(Vec::new());
        };
        let mut found = discover(agents, Wanted::Id(""), catalog);
        let is_lost =
            |cwd: &str| path::is_absolute(cwd) && self.map.root_of(cwd).is_none() && !Path::new(cwd).exists();
        found.retain(|transcript| {
            transcript.started >= created && transcript.cwd.as_deref().is_some_and(is_lost)
        });
        Ok(found)
    }
}

pub(super) fn select(worktree: &Worktree, selection: &Selection, catalog: &Catalog) -> Result<Selected> {
    let agents = match selection.agent.as_deref() {
        None => AGENTS.to_vec(),
        Some(name) => vec![
            agents::named(name)
                .ok_or_else(|| hinted(format!("no agent is called {name}"), known_agents()))?,
        ],
    };
    let (folders, mut selected) = (Folders::of(worktree)?, Selected::default());
    let mut in_folders = Vec::new();
    for path in &selection.paths {
        if path.is_dir() {
            let found = in_folder(&agents, path, &mut selected.failures)?;
            let is_one_session = found.iter().all(|transcript| transcript.session == found[0].session);
            if is_one_session { &mut selected.named } else { &mut in_folders }.extend(found);
        } else {
            selected.named.extend(in_file(&folders, &agents, path)?);
        }
    }
    // A file of one session is that session, whatever id comes with it.
    let is_one_file = selected.named.len() == 1 && matches!(&selection.paths[..], [path] if path.is_file());
    match selection.session_id.as_deref() {
        Some(_) if is_one_file => {}
        Some(id) => {
            let found = if selection.paths.is_empty() {
                discover(&agents, Wanted::Id(id), catalog)
            } else {
                [selected.named, in_folders].concat()
            };
            let found = only_match(found, id, |found| &found.session.0, "give a longer prefix of the id")?;
            let missing = || {
                hinted(
                    format!("no transcript has the session id {id}"),
                    "give its file with --path, or use --all",
                )
            };
            selected.named = vec![found.ok_or_else(missing)?];
        }
        None if selection.paths.is_empty() => {
            selected.ours = folders.transcripts(&agents, catalog);
            selected.unplaced = folders.in_lost_folders(&agents, catalog)?;
        }
        None => {
            for transcript in in_folders {
                if folders.has_start_of(&transcript) {
                    selected.ours.push(transcript);
                } else if transcript.cwd.as_deref().is_some_and(|cwd| Path::new(cwd).join(".git").exists()) {
                    selected.others += 1;
                } else {
                    selected.unplaced.push(transcript);
                }
            }
        }
    }
    let related = selected.named.iter().filter_map(|named| Some(agents::named(named.agent)?.related(named)));
    let related: Vec<_> = related.flatten().collect();
    selected.named.extend(related);
    Ok(selected)
}

fn known_agents() -> String {
    format!(
        "the known agents are {}",
        AGENTS.iter().map(|agent| agent.name().as_str()).collect::<Vec<_>>().join(", ")
    )
}

fn discover(agents: &[&dyn Agent], wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
    let Some(home) = home::home() else { return Vec::new() };
    parallel::map(agents, 1, |agent| agent.discover(&home, wanted, catalog)).into_iter().flatten().collect()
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

/// Of a file that holds several projects' sessions, only this project's are taken.
fn in_file(folders: &Folders<'_>, agents: &[&dyn Agent], path: &Path) -> Result<Vec<Transcript>> {
    let size = path.metadata().with_context(|| format!("cannot read {}", path.display()))?.len();
    let mut found = identify(agents, path)?;
    if found.iter().any(|transcript| folders.has_start_of(transcript)) {
        found.retain(|transcript| folders.has_start_of(transcript));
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

/// Gives at least one transcript.
fn in_folder(agents: &[&dyn Agent], folder: &Path, failures: &mut Vec<String>) -> Result<Vec<Transcript>> {
    let (mut files, mut found) = (Vec::new(), Vec::new());
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) => failures.push(error.to_string()),
        }
    }
    for identified in parallel::map(&files, 8, |file| identify(agents, file)) {
        match identified {
            Ok(transcripts) => found.extend(transcripts),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    if found.is_empty() {
        return Err(hinted(
            format!("{} holds no transcript in a known format", folder.display()),
            known_agents(),
        ));
    }
    Ok(found)
}
