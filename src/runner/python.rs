//! Finds the Python virtual environments that a test uses.
//!
//! Poetry and Pipenv choose an environment by the project's path, so in a sandbox they would make an
//! empty one. Both use `VIRTUAL_ENV` if it is set, so it is set to the one that they choose at home.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::relocate::Relocation;
use super::setup::Setup;
use super::setup_command::SetupMode;
use crate::shell;
use crate::sys::home::expand_in;
use crate::sys::os;

/// Each tool, the file that marks its projects, and the arguments that print its environment's path.
const PATH_KEYED_TOOLS: [(&str, &str, &[&str]); 2] =
    [("poetry", "poetry.lock", &["env", "info", "--path"]), ("pipenv", "Pipfile", &["--venv"])];
/// Programs that may start such a tool without the command showing it.
const TASK_RUNNERS: [&str; 6] = ["make", "just", "task", "sh", "bash", "npm"];

/// Sets `VIRTUAL_ENV` to the environment of Poetry or Pipenv, if the test may use one.
pub(super) fn activate_project_environment(setup: &mut Setup) {
    if setup.variable("VIRTUAL_ENV").is_some() {
        return;
    }
    let cwd = setup.cwd.on_disk(&setup.root);
    for command in shell::commands(&setup.command.to_string(), &cwd.to_string_lossy()) {
        let folder = command.cwd.as_ref().map_or(cwd.clone(), PathBuf::from);
        let first = command.words[0].as_str();
        let name = first.rsplit('/').next().unwrap_or(first);
        let is_script = TASK_RUNNERS.contains(&name) || first.starts_with("./") || first.ends_with(".sh");
        for (tool, marker, arguments) in PATH_KEYED_TOOLS {
            let mut above = folder.ancestors().take_while(|above| above.starts_with(&setup.root));
            let program = if name == tool {
                expand_in(first, setup.variable("HOME").unwrap_or_default().as_ref())
            } else if is_script && above.any(|above| above.join(marker).exists()) {
                tool.into()
            } else {
                continue;
            };
            if let Some(environment) = ask(setup, &program, arguments, &folder) {
                tracing::debug!(tool, environment = %environment.display(), "using the project's environment");
                setup.variables.insert("VIRTUAL_ENV".into(), environment.into());
                // Pipenv would otherwise print a notice about it in every run.
                setup.variables.entry("PIPENV_VERBOSITY".into()).or_insert("-1".into());
                return;
            }
        }
    }
}

/// `None` if the tool is missing or has no environment here, which the test's own output will show.
fn ask(setup: &Setup, program: &Path, arguments: &[&str], folder: &Path) -> Option<PathBuf> {
    let mut tool = Command::new(program);
    tool.args(arguments).env_clear().envs(&setup.variables).current_dir(folder).stdin(Stdio::null());
    let printed = tool.output().ok()?.stdout;
    let environment = os::path_of(printed.trim_ascii());
    (environment.is_absolute() && is_environment(environment)).then(|| environment.into())
}

fn is_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").is_file()
}

/// The environment that `VIRTUAL_ENV` names, if a sandbox can have its own copy of it.
pub(super) fn active_environment(setup: &Setup) -> Option<PathBuf> {
    let folder = Path::new(setup.variable("VIRTUAL_ENV")?).canonicalize().ok()?;
    (is_environment(&folder) && !setup.root.starts_with(&folder)).then_some(folder)
}

/// Whether the test runs in the environment that `uv sync` in `project` installs into, and a sandbox
/// can have its own copy of that.
pub(super) fn uses_uv_environment(setup: &Setup, project: &Path) -> bool {
    let named = project.join(setup.variable("UV_PROJECT_ENVIRONMENT").unwrap_or(".venv".as_ref()));
    let Ok(environment) = named.canonicalize() else { return false };
    let is_it = |folder: &Path| folder.canonicalize().is_ok_and(|folder| folder == environment);
    let cwd = setup.cwd.on_disk(&setup.root);
    let commands = shell::commands(&setup.command.to_string(), &cwd.to_string_lossy());
    is_environment(&environment)
        && !setup.root.starts_with(&environment)
        && (commands.iter().any(|command| command.words[0] == "uv")
            || named_in_command(setup).iter().chain(&on_search_path(setup)).any(|folder| is_it(folder)))
}

fn named_in_command(setup: &Setup) -> Vec<PathBuf> {
    let home = Path::new(setup.variable("HOME").unwrap_or_default());
    let mut text = setup.command.to_string();
    if let SetupMode::Command(command) = &setup.mode {
        text = format!("({})\n{text}", command.script.text);
    }
    let mentions = shell::mentions(&text, &setup.cwd.on_disk(&setup.root).to_string_lossy());
    let programs =
        mentions.iter().filter(|word| word.word.contains("/bin/")).map(|word| expand_in(word.path(), home));
    programs.filter_map(|program| Some(program.parent()?.parent()?.to_owned())).collect()
}

fn on_search_path(setup: &Setup) -> Vec<PathBuf> {
    let folders = std::env::split_paths(setup.variable("PATH").unwrap_or_default());
    folders.filter_map(|bin| Some(bin.parent()?.to_owned())).collect()
}

/// The environments outside the project that a sandbox needs its own copy of: those that have the
/// project installed, and those that a setup command may install into. Each comes as it is spelled,
/// and with links resolved.
pub(super) fn environments_to_copy(setup: &Setup, relocation: &Relocation) -> Vec<(PathBuf, PathBuf)> {
    let named = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"].into_iter().filter_map(|name| setup.variable(name));
    let named = named
        .map(|folder| setup.root.join(folder))
        .chain([".venv", "venv"].map(|name| setup.root.join(name)));
    let others = [named_in_command(setup), on_search_path(setup)].concat();
    let is_given = matches!(setup.mode, SetupMode::Command(_));
    let candidates = named.map(|folder| (folder, setup.mode.is_active()));
    let candidates = candidates.chain(others.into_iter().map(|folder| (folder, is_given)));
    let mut found = Vec::new();
    for (spelled, may_be_installed_into) in candidates.filter(|(folder, _)| is_environment(folder)) {
        let Ok(real) = spelled.canonicalize() else { continue };
        let is_outside = !real.starts_with(&setup.root) && !setup.root.starts_with(&real);
        let is_known = found.iter().any(|(_, known)| *known == real);
        if is_outside && (is_known || may_be_installed_into || has_project_installed(&real, relocation)) {
            found.push((spelled, real));
        }
    }
    found
}

fn has_project_installed(environment: &Path, relocation: &Relocation) -> bool {
    let packages =
        walkdir::WalkDir::new(environment.join("lib")).min_depth(3).max_depth(3).into_iter().flatten();
    let pointers =
        packages.filter(|entry| entry.path().extension().is_some_and(|kind| kind == "pth" || kind == "py"));
    pointers.filter_map(|entry| fs::read(entry.path()).ok()).any(|text| *relocation.text(&text) != *text)
}
