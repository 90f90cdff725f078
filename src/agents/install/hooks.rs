//! Plans the installation and removal of one agent's hooks, and says whether they are installed.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::file::{Rewrite, Scope, refusal};
use super::handlers::Handlers;
use super::program::{on_path, stable_path};
use super::setup::{Form, HookSetup, Layout};
use crate::agents::Agent;
use crate::model::hinted;

const PROGRAM_LINE: &str = "const AGENTCOV_HOOK = ";
const SCRIPT_START: &str =
    "#!/bin/sh\n# Written by `agentcov hooks install`, and removed by `agentcov hooks uninstall`.\n";

/// An agent's hooks in one scope.
pub struct Hooks<'a> {
    setup: HookSetup,
    scope: Scope<'a>,
    home: &'a Path,
}

/// What the settings say of our hooks.
#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    Absent,
    Installed,
    /// Events are missing, or the entries are an older version's or the Python agentcov's.
    Outdated,
    /// They run this program, which is not there.
    ProgramMissing(String),
}

impl<'a> Hooks<'a> {
    /// `None` for an agent that is only read from its transcripts.
    pub fn of(agent: &dyn Agent, home: &'a Path, scope: Scope<'a>) -> Option<Self> {
        Some(Self { setup: agent.hook_setup(home)?, scope, home })
    }

    /// The file that holds them, or the folder where each event has its own.
    pub fn path(&self) -> PathBuf {
        match self.scope {
            Scope::User => self.setup.user_path.clone(),
            Scope::Repo(root) => root.join(self.setup.repo_path),
        }
    }

    fn files(&self) -> Vec<PathBuf> {
        match self.setup.form {
            Form::Scripts(events) => {
                events.iter().map(|event| self.path().join(format!("{event}.sh"))).collect()
            }
            Form::Handlers(..) | Form::Extension(_) => vec![self.path()],
        }
    }

    /// What the user must do or know before installed hooks run.
    pub fn advice(&self) -> Vec<String> {
        let mut advice: Vec<String> = self.setup.advice.iter().map(|&line| line.to_owned()).collect();
        if let Scope::Repo(_) = self.scope {
            advice.push(self.setup.repo_advice.to_owned());
            let name = self.setup.program.file_name();
            if on_path(&name, self.home).next().is_none() {
                advice.push(format!("Put {name} on your PATH: a project's hooks look for it there."));
            }
        }
        advice
    }

    /// Plans an installation of the hook program that lies in `programs`. Only with `force` does it
    /// replace an extension or a script that is not ours.
    pub fn install(&self, programs: &Path, force: bool) -> Result<Vec<Rewrite>> {
        let location = self.location(programs)?;
        self.files().into_iter().map(|file| self.install_in(Rewrite::of(file)?, &location, force)).collect()
    }

    /// Adds the installation, or with no `programs` the removal, to a change already planned for the
    /// file that holds the hooks.
    pub fn add_to(&self, planned: &mut Rewrite, programs: Option<&Path>) -> Result<()> {
        let start = Rewrite { before: planned.after.clone(), ..planned.clone() };
        planned.after = match programs {
            Some(programs) => self.install_in(start, &self.location(programs)?, false)?.after,
            None => self.uninstall_from(start)?.after,
        };
        Ok(())
    }

    fn location(&self, programs: &Path) -> Result<String> {
        match self.scope {
            Scope::User => stable_path(programs, &self.setup.program.file_name(), self.home),
            Scope::Repo(_) => Ok(self.setup.program.file_name()),
        }
    }

    fn install_in(&self, rewrite: Rewrite, location: &str, force: bool) -> Result<Rewrite> {
        let before = rewrite.before.as_deref().unwrap_or_default();
        let is_shared = matches!(self.setup.form, Form::Handlers(..));
        if !is_shared && !force && !before.is_empty() && self.locations_in(before)?.is_empty() {
            let kind = if matches!(self.setup.form, Form::Extension(_)) { "extension" } else { "script" };
            let message = format!("{} is not agentcov's {kind}", rewrite.path.display());
            return Err(hinted(message, "move it away, or replace it with --force"));
        }
        let (after, is_executable) =
            (Some(self.installed(before, location)?), matches!(self.setup.form, Form::Scripts(_)));
        Ok(Rewrite { after, is_executable, needs_backup: !self.is_only_our_script(before), ..rewrite })
    }

    pub fn uninstall(&self) -> Result<Vec<Rewrite>> {
        self.files().into_iter().map(|file| self.uninstall_from(Rewrite::of(file)?)).collect()
    }

    fn uninstall_from(&self, rewrite: Rewrite) -> Result<Rewrite> {
        let Some(before) = &rewrite.before else { return Ok(rewrite) };
        let Some(location) = self.locations_in(before)?.into_iter().next() else { return Ok(rewrite) };
        // Removal cannot tell the empty containers that the user had from ours, but the backup can.
        let untouched_since = |backup: &String| {
            self.locations_in(backup).is_ok_and(|found| found.is_empty())
                && location.as_ref().is_some_and(|location| {
                    self.installed(backup, location).is_ok_and(|text| text == *before)
                })
        };
        let after = match (rewrite.last_backup().filter(untouched_since), &self.setup.form) {
            (Some(backup), _) => Some(backup),
            (None, Form::Extension(_) | Form::Scripts(_)) => None,
            (None, &Form::Handlers(layout, _)) => {
                let text = self
                    .handlers(layout)
                    .uninstall(before)
                    .map_err(|error| refusal(&rewrite.path, &error))?;
                let is_empty =
                    matches!(&*text.split_whitespace().collect::<String>(), "{}" | r#"{"version":1}"#);
                (!is_empty || rewrite.path.is_symlink()).then_some(text)
            }
        };
        Ok(Rewrite { after, needs_backup: !self.is_only_our_script(before), ..rewrite })
    }

    /// An error means that the settings cannot be read. Installed hooks may still await the user's trust.
    pub fn status(&self) -> Result<Status> {
        let statuses =
            self.files().into_iter().map(|file| self.status_of(file)).collect::<Result<Vec<_>>>()?;
        Ok(statuses
            .into_iter()
            .reduce(|all, one| if all == one { all } else { Status::Outdated })
            .unwrap_or(Status::Absent))
    }

    fn status_of(&self, file: PathBuf) -> Result<Status> {
        let text = Rewrite::of(file)?.before.unwrap_or_default();
        let exists = |location: &str| {
            if location.contains('/') {
                Path::new(location).is_file()
            } else {
                on_path(location, self.home).next().is_some()
            }
        };
        Ok(match self.locations_in(&text)?.into_iter().next() {
            None => Status::Absent,
            Some(Some(location)) if !exists(&location) => Status::ProgramMissing(location),
            Some(Some(location)) if self.installed(&text, &location)? == text => Status::Installed,
            Some(_) => Status::Outdated,
        })
    }

    fn handlers(&self, layout: Layout) -> Handlers {
        Handlers { program: self.setup.program, layout }
    }

    /// `text` with hooks that run the program at `location`, which is a path or a name to look up.
    fn installed(&self, text: &str, location: &str) -> Result<String> {
        let command = self.setup.program.command(location);
        match &self.setup.form {
            Form::Handlers(layout, events) => self
                .handlers(*layout)
                .install(text, &command, events)
                .map_err(|error| refusal(&self.path(), &error)),
            Form::Extension(source) => {
                let line = |location: &str| format!("{PROGRAM_LINE}{};", serde_json::json!(location));
                Ok(source.replacen(&line(&self.setup.program.file_name()), &line(location), 1))
            }
            Form::Scripts(_) => Ok(format!("{SCRIPT_START}{command}\n")),
        }
    }

    /// Where each of our entries in `text` finds the program; `None` for one of the Python tool's.
    fn locations_in(&self, text: &str) -> Result<Vec<Option<String>>> {
        let location = match self.setup.form {
            Form::Handlers(layout, _) => {
                return self.handlers(layout).locations(text).map_err(|error| refusal(&self.path(), &error));
            }
            Form::Extension(_) => extension_location(text),
            Form::Scripts(_) => self.script_location(text),
        };
        Ok(location.into_iter().map(Some).collect())
    }

    fn script_location(&self, text: &str) -> Option<String> {
        self.setup.program.location_in(text.strip_prefix(SCRIPT_START)?.lines().next()?)
    }

    /// Such a file is not worth a backup, and there would be one for every event.
    fn is_only_our_script(&self, text: &str) -> bool {
        self.script_location(text)
            .is_some_and(|location| self.installed("", &location).is_ok_and(|own| own == text))
    }
}

pub(super) fn extension_location(source: &str) -> Option<String> {
    let literal = source.lines().find_map(|line| line.strip_prefix(PROGRAM_LINE))?;
    serde_json::from_str(literal.trim_end().strip_suffix(';')?).ok()
}
