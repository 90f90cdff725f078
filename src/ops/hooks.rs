//! Installing and removing an agent's hooks, for the user or for one project.

use std::path::Path;

use anyhow::{Context, Result};

use crate::agents::install::{Hooks, Rewrite, Scope};
use crate::model::hinted;
use crate::project::Project;
use crate::{agents, ledger};

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub agent: &'a str,
    pub install: bool,
    /// A folder of the project whose settings to change; `None` for the user's.
    pub project: Option<&'a Path>,
    pub force: bool,
    pub dry_run: bool,
}

pub struct Outcome {
    pub rewrite: Rewrite,
    pub backup: Option<std::path::PathBuf>,
    /// What the user must do or know before the hooks run.
    pub advice: Vec<String>,
}

impl Outcome {
    /// The hunks of a unified diff.
    pub fn difference(&self) -> Result<String> {
        let [before, after] =
            [&self.rewrite.before, &self.rewrite.after].map(|text| text.as_deref().unwrap_or(""));
        let mut hunks = Vec::new();
        ledger::write_hunks(&mut hunks, before.as_bytes(), after.as_bytes())?;
        Ok(String::from_utf8(hunks)?)
    }
}

pub fn change(request: Request<'_>) -> Result<Outcome> {
    let home = home()?;
    let project = request.project.map(Project::discover).transpose()?;
    if let Some(project) =
        project.as_ref().filter(|project| project.git.is_none() && request.install && !request.force)
    {
        let message = format!("{} is not a git repository", project.root.display());
        return Err(hinted(message, "run this in the project, or add --force to install here anyway"));
    }
    let scope = project.as_ref().map_or(Scope::User, |project| Scope::Repo(&project.root));
    let hooks = agents::named(request.agent).and_then(|agent| Hooks::of(agent, &home, scope));
    let hooks = hooks.with_context(|| format!("{} has no hooks", request.agent))?;
    project.iter().try_for_each(|project| project.check_stays_inside(&hooks.path()))?;
    let (rewrite, advice) = if request.install {
        let programs = crate::platform::process::programs_folder()?;
        (hooks.install(&programs, request.force)?, hooks.advice())
    } else {
        (hooks.uninstall()?, Vec::new())
    };
    if let Some(project) = project.as_ref().filter(|project| request.install && !project.is_project())
        && !request.dry_run
    {
        // Hooks record only in a folder that is known to be a project.
        project.create_store()?;
    }
    let backup = if request.dry_run { None } else { rewrite.write()? };
    Ok(Outcome { rewrite, backup, advice })
}

pub(super) fn home() -> Result<std::path::PathBuf> {
    crate::platform::home::home().context("cannot tell where the home folder is")
}
