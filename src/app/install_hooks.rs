//! Installing and removing an agent's hooks, for the user or for one project.

use std::path::Path;

use anyhow::{Context, Result};

use crate::agents::AgentName;
use crate::agents::install::{Hooks, Rewrite, Scope};
use crate::model::hinted;
use crate::repo::Worktree;
use crate::{agents, snapshot};

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub agent: AgentName,
    pub install: bool,
    /// A folder of the project whose settings to change; `None` for the user's.
    pub worktree: Option<&'a Path>,
    pub force: bool,
    pub dry_run: bool,
}

pub struct Outcome {
    pub rewrite: Rewrite,
    pub backup: Option<std::path::PathBuf>,
}

pub struct Changes {
    /// One for each file that holds the agent's hooks.
    pub files: Vec<Outcome>,
    /// What the user must do or know before the hooks run.
    pub advice: Vec<String>,
}

impl Outcome {
    /// The hunks of a unified diff.
    pub fn difference(&self) -> Result<String> {
        let [before, after] =
            [&self.rewrite.before, &self.rewrite.after].map(|text| text.as_deref().unwrap_or(""));
        let mut hunks = Vec::new();
        snapshot::write_hunks(&mut hunks, before.as_bytes(), after.as_bytes())?;
        Ok(String::from_utf8(hunks)?)
    }
}

pub fn change(request: Request<'_>) -> Result<Changes> {
    let home = home()?;
    let worktree = request.worktree.map(Worktree::discover).transpose()?;
    if let Some(worktree) =
        worktree.as_ref().filter(|worktree| worktree.git.is_none() && request.install && !request.force)
    {
        let message = format!("{} is not a git repository", worktree.root.display());
        return Err(hinted(message, "run this in the project, or add --force to install here anyway"));
    }
    let scope = worktree.as_ref().map_or(Scope::User, |worktree| Scope::Repo(&worktree.root));
    let hooks = agents::named(request.agent).and_then(|agent| Hooks::of(agent, &home, scope));
    let hooks = hooks.with_context(|| format!("{} has no hooks", request.agent))?;

    let (rewrites, advice) = if request.install {
        let programs = crate::sys::process::programs_folder()?;
        (hooks.install(&programs, request.force)?, hooks.advice())
    } else {
        (hooks.uninstall()?, Vec::new())
    };
    if let Some(worktree) = &worktree {
        rewrites.iter().try_for_each(|rewrite| worktree.check_stays_inside(&rewrite.path))?;
    }
    if let Some(worktree) = worktree.as_ref().filter(|worktree| request.install && !worktree.is_project())
        && !request.dry_run
    {
        // Hooks record only in a folder that is known to be a project.
        worktree.create_store()?;
    }
    let mut files = Vec::new();
    for rewrite in rewrites {
        let backup = if request.dry_run { None } else { rewrite.write()? };
        files.push(Outcome { rewrite, backup });
    }
    Ok(Changes { files, advice })
}

pub(super) fn home() -> Result<std::path::PathBuf> {
    crate::sys::home::home().context("cannot tell where the home folder is")
}
