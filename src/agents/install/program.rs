//! The program that an agent's hooks run, and the shell command that starts it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::agents::AgentName;
use crate::model::hinted;

/// Agents that are started from a desktop often have a bare `PATH`.
const WIDER_PATH: &str = r#"PATH="$PATH:$HOME/.cargo/bin:$HOME/.local/bin"; "#;

#[derive(Clone, Copy)]
pub enum HookProgram {
    /// `agentcov-AGENT-hook`.
    Own(AgentName),
    /// `agentcov-hook AGENT`.
    Generic(AgentName),
}

impl HookProgram {
    pub fn file_name(self) -> String {
        match self {
            Self::Own(agent) => format!("agentcov-{agent}-hook"),
            Self::Generic(_) => "agentcov-hook".to_owned(),
        }
    }

    /// The command that runs the program at `location`: a path, or its bare name for a file that a team
    /// shares. That one does nothing for someone without the program.
    pub(super) fn command(self, location: &str) -> String {
        let (is_shared, quoted) = (!location.contains('/'), shell_words::quote(location));
        match self {
            Self::Own(_) if is_shared => {
                format!("{WIDER_PATH}command -v {location} >/dev/null && exec {location}; cat >/dev/null")
            }
            Self::Own(_) => quoted.into_owned(),
            // Gemini CLI and Copilot refuse the tool call when its hook is missing or crashes.
            Self::Generic(agent) => {
                format!(
                    "{}{quoted} {agent} 2>/dev/null || cat >/dev/null",
                    if is_shared { WIDER_PATH } else { "" }
                )
            }
        }
    }

    /// Where `command` finds the program, if that is what it runs.
    pub(super) fn location_in(self, command: &str) -> Option<String> {
        let name = self.file_name();
        if command == self.command(&name) {
            return Some(name);
        }
        let mut words = shell_words::split(command).ok()?.into_iter();
        let location = words.next().filter(|word| word.rsplit('/').next() == Some(&name))?;
        let argument = if let Self::Generic(agent) = self { Some(agent.as_str()) } else { None };
        (words.next().as_deref() == argument).then_some(location)
    }
}

/// Where a project's hooks would find the program.
pub(super) fn on_path(program: &str, home: &Path) -> impl Iterator<Item = PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let usual = [".cargo/bin", ".local/bin"].map(|folder| home.join(folder));
    let folders: Vec<PathBuf> = std::env::split_paths(&path).chain(usual).collect();
    folders
        .into_iter()
        .map(move |folder| folder.join(program))
        .filter(|file| file.is_absolute() && file.is_file())
}

/// The path to give agents for the `program` that lies in `programs`. Package managers put a link on
/// the `PATH` to a folder named for the version. The link outlives an upgrade, and a command that
/// changed would cost the user's trust in it.
pub fn stable_path(programs: &Path, program: &str, home: &Path) -> Result<String> {
    let beside = programs.join(program);
    let Ok(real) = beside.canonicalize() else {
        let message = format!("{} is missing", beside.display());
        return Err(hinted(message, "install the package again, and keep its programs in one folder"));
    };
    let link = on_path(program, home).find(|file| file.canonicalize().is_ok_and(|file| file == real));
    let path = link.unwrap_or(beside);
    path.to_str().map(str::to_owned).with_context(|| format!("{} is not a UTF-8 path", path.display()))
}
