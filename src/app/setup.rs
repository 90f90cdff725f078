//! Gives agents the MCP server, the skill and the hooks, or takes them away.

use std::path::Path;

use anyhow::Result;

use super::install_hooks::{Outcome, home};
use crate::agents::install::clients::{CLIENTS, Client};
use crate::agents::install::{Hooks, Rewrite, Scope, server, skill, stable_path};
use crate::agents::named;
use crate::model::hinted;
use crate::repo::Worktree;

/// What a file that `setup` writes holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Server,
    Skill,
    Hooks,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// None means those that have settings on this machine.
    pub clients: &'a [String],
    /// A folder of the project whose settings to change; `None` for the user's.
    pub worktree: Option<&'a Path>,
    pub remove: bool,
    pub write: bool,
}

pub struct SetUp {
    pub title: &'static str,
    pub files: Vec<(Part, Outcome)>,
    pub advice: Vec<String>,
}

/// Every change is planned before the first is made, so a file that cannot be used stops them all.
pub fn setup(request: Request<'_>) -> Result<Vec<SetUp>> {
    let home = home()?;
    let worktree = request.worktree.map(Worktree::discover).transpose()?;
    if let Some(worktree) = worktree.as_ref().filter(|worktree| worktree.is_home()) {
        let message = format!("{} is not a project's folder", worktree.root.display());
        return Err(hinted(message, "run this in the project, or leave out --repo"));
    }
    let scope = worktree.as_ref().map_or(Scope::User, |worktree| Scope::Repo(&worktree.root));
    let plans = chosen(request, &home, scope)?.into_iter().map(|client| plan(client, &home, scope, request));
    let mut plans = plans.collect::<Result<Vec<_>>>()?;
    if let Some(worktree) = &worktree {
        let mut files = plans.iter().flat_map(|plan| &plan.files);
        files.try_for_each(|(_, outcome)| worktree.check_stays_inside(&outcome.rewrite.path))?;
    }
    if !request.write {
        return Ok(plans);
    }
    for (_, outcome) in plans.iter_mut().flat_map(|plan| &mut plan.files) {
        // Some clients read the same skill.
        if Rewrite::of(outcome.rewrite.path.clone())?.before != outcome.rewrite.after {
            outcome.backup = outcome.rewrite.write()?;
        }
    }
    Ok(plans)
}

fn chosen(request: Request<'_>, home: &Path, scope: Scope<'_>) -> Result<Vec<&'static Client>> {
    if !request.clients.is_empty() {
        return Ok(CLIENTS
            .iter()
            .filter(|client| request.clients.iter().any(|name| name == client.name))
            .collect());
    }
    let possible = CLIENTS.iter().filter(|client| !client.places(home, scope).is_empty());
    let present: Vec<_> = possible.clone().filter(|client| client.is_installed(home)).collect();
    match (present.is_empty(), request.write) {
        (false, _) => Ok(present),
        (true, false) => Ok(possible.collect()),
        (true, true) => {
            let names: Vec<_> = possible.map(|client| client.name).collect();
            Err(hinted(
                "no agent has settings here yet",
                format!("name one with --agent: {}", names.join(", ")),
            ))
        }
    }
}

fn plan(client: &Client, home: &Path, scope: Scope<'_>, request: Request<'_>) -> Result<SetUp> {
    let Request { remove, write, .. } = request;
    let places = client.places(home, scope);
    if places.is_empty() {
        return Err(hinted(format!("{} has no settings for one project", client.title), "leave out --repo"));
    }
    let programs = crate::sys::process::programs_folder()?;
    let command = match scope {
        Scope::User => stable_path(&programs, server::PROGRAM, home)?,
        Scope::Repo(_) => server::PROGRAM.to_owned(),
    };
    let (mut files, mut advice) = (Vec::<(Part, Rewrite)>::new(), Vec::new());
    for place in places {
        let change = if remove { server::uninstall } else { server::install };
        files.push((Part::Server, change(client, place.settings, &command)?));
        let Some(folder) = place.skills else { continue };
        match skill::change(&folder, remove)? {
            Some(rewrite) => files.push((Part::Skill, rewrite)),
            None => advice
                .push(format!("{} is not agentcov's, and is left alone.", skill::path(&folder).display())),
        }
    }
    let hooks = client.agent.and_then(named).and_then(|agent| Hooks::of(agent, home, scope));
    if let Some(hooks) = &hooks {
        // A client may keep its servers and its hooks in one file.
        if let Some((_, planned)) = files.iter_mut().find(|(_, planned)| planned.path == hooks.path()) {
            hooks.add_to(planned, (!remove).then_some(programs.as_path()))?;
        } else {
            let rewrites = if remove { hooks.uninstall()? } else { hooks.install(&programs, false)? };
            files.extend(rewrites.into_iter().map(|rewrite| (Part::Hooks, rewrite)));
        }
    }
    if write && !remove {
        advice.push(format!("Restart {} to load the server.", client.title));
        let unhooked = "It has no hooks, so its steps come from its transcript or from agentbisect_snapshot.";
        advice.extend(hooks.map_or_else(|| vec![unhooked.to_owned()], |hooks| hooks.advice()));
    }
    let outcome = |(part, rewrite)| (part, Outcome { rewrite, backup: None });
    Ok(SetUp { title: client.title, files: files.into_iter().map(outcome).collect(), advice })
}
