//! What a command finds around it in a sandbox: its variables, the Python environments that refer to
//! the project, and the neighbouring folders. All are pointed at the sandbox, away from the user's files.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use toml_edit::DocumentMut;

use super::mirror::{Mirror, Rewrite};
use super::neighbours::{StandIns, repeated};
use super::relocate::Relocation;
use super::setup::{Setup, TestCommand};
use super::setup_command::Script;
use super::{disk, git, python};
use crate::frameworks::{self, PLUGIN_FILES, Plugins, Selection, Variables};
use crate::model::Timestamp;
use crate::repo::{REPOSITORY_VARIABLES, unique_name};
use crate::shell;
use crate::sys::names::through_links_in;
use crate::sys::os;

/// The folder, in a sandbox's slot, for the Python environments that are not in the project.
pub(super) const ENVIRONMENT_COPIES: &str = "venvs";

/// Cargo's output folders: the key in its settings, and the variables that override it, strongest first.
const CARGO_FOLDERS: [(&str, &[&str]); 2] = [
    ("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

/// Task runners replay a test's earlier result, which would hide a flaky test. Their daemons outlive a run.
const NO_REPLAYS: [(&str, &str); 4] = [
    ("TURBO_FORCE", "true"),
    ("TURBO_DAEMON", "false"),
    ("NX_SKIP_NX_CACHE", "true"),
    ("NX_DAEMON", "false"),
];

pub(super) struct Environment {
    /// The sandbox's copy of the project.
    pub root: PathBuf,
    pub relocation: Relocation,
    variables: Variables,
    /// Holds `sitecustomize.py`, the frameworks' plugins and the files that they write.
    plugins: PathBuf,
}

impl Environment {
    /// Builds them in `slot`, or brings them up to date.
    pub fn prepare(slot: &Path, setup: &Setup, stand_ins: &StandIns) -> Result<Self> {
        // The whole path is repeated, so that `../..` means what it does in the real project.
        let top = slot.join("fs");
        let root = repeated(&setup.root, &top);
        let mut relocation = Relocation::new(&setup.root, &root, setup.variable("HOME"));
        let logical = setup.variable("PWD").map(Path::new).into_iter().flat_map(Path::ancestors);
        let linked = through_links_in("/".as_ref(), &setup.root);
        for alias in logical
            .chain(linked.iter().map(PathBuf::as_path))
            .filter(|&path| path != setup.root && path.canonicalize().is_ok_and(|real| real == setup.root))
        {
            relocation.add(alias, &root);
        }

        for (real, stand_in) in stand_ins.moves(&top) {
            relocation.add(real, &stand_in);
        }

        let environments = python::environments_to_copy(setup, &relocation);
        let copies = slot.join(ENVIRONMENT_COPIES);
        disk::make_folder(&copies)?;
        let real_environments = BTreeSet::from_iter(environments.iter().map(|(_, real)| real));
        for real in &real_environments {
            relocation.add(real, &copies.join(unique_name(real)));
        }
        for (spelled, real) in &environments {
            if spelled != real && !spelled.starts_with(&setup.root) {
                relocation.add(spelled, &copies.join(unique_name(real)));
            }
        }
        let mirror = Mirror { relocation: &relocation, cancel: &setup.cancel };
        for real in real_environments {
            mirror.update(real, &copies.join(unique_name(real)), Rewrite::Launchers)?;
        }
        stand_ins.lay_out(setup, &top, &mirror)?;

        let plugins = slot.join("plugins");
        disk::make_folder(&plugins)?;
        for (name, text) in
            PLUGIN_FILES.into_iter().chain([("sitecustomize.py", include_str!("sitecustomize.py"))])
        {
            if let Some((folder, _)) = name.split_once('/') {
                disk::make_folder(&plugins.join(folder))?;
            }
            disk::write(&plugins.join(name), text.as_bytes(), 0o755, SystemTime::now())?;
        }

        let mut variables: Variables =
            setup.variables.iter().map(|(name, value)| (name.clone(), relocation.word(value))).collect();
        // The last two would hide bytecode from us, and fill a CI job's summary with every run.
        for name in REPOSITORY_VARIABLES.into_iter().chain(["PYTHONPYCACHEPREFIX", "GITHUB_STEP_SUMMARY"]) {
            variables.remove(OsStr::new(name));
        }
        let mut search_path = plugins.clone().into_os_string();
        if let Some(given) = variables.get(OsStr::new("PYTHONPATH")).filter(|given| !given.is_empty()) {
            search_path.extend([OsStr::new(":"), given]);
        }
        let ours = [
            ("PYTHONPATH", search_path.into()),
            ("AGENTCOV_SANDBOX", root.clone()),
            ("AGENTCOV_SANDBOX_OF", setup.root.clone()),
            ("GIT_CEILING_DIRECTORIES", slot.to_owned()),
            ("PWD", setup.cwd.on_disk(&root).components().collect()),
        ];
        let cargo = CARGO_FOLDERS.into_iter().filter(|(key, names)| shares_cargo_folder(setup, key, names));
        let cargo = cargo.map(|(key, names)| (names[0], slot.join(format!("cargo-{key}"))));
        variables.extend(NO_REPLAYS.map(|(name, value)| (name.into(), value.into())));
        if setup.mode.is_active() {
            // An environment that an installer creates must not go among the user's.
            for name in ["POETRY_VIRTUALENVS_PATH", "WORKON_HOME"] {
                variables.insert(name.into(), copies.join("created").into());
            }
        }
        git::confine(slot, &mut variables)?;
        variables.extend(ours.into_iter().chain(cargo).map(|(name, value)| (name.into(), value.into())));
        Ok(Self { root, relocation, variables, plugins })
    }

    /// A file for one run's use.
    pub fn scratch_file(&self, name: &str) -> PathBuf {
        self.plugins.join(name)
    }

    /// A setup command as it runs here.
    pub fn setup_command(&self, script: &Script, setup: &Setup) -> Command {
        let shell = TestCommand::Shell(script.text.clone());
        let mut command = self.command(&shell, setup, &self.scratch_file("setup-events"), None);
        let folder: PathBuf = script.folder.on_disk(&self.root).components().collect();
        // Without a virtual environment, pip would install into the system's Python or the user's.
        command.env("PIP_REQUIRE_VIRTUALENV", "1").env("PWD", &folder).current_dir(folder);
        command
    }

    /// `test` as it runs here. Frameworks write their results to `events`.
    pub fn command(
        &self,
        test: &TestCommand,
        setup: &Setup,
        events: &Path,
        selection: Option<&Selection>,
    ) -> Command {
        let relocated = |text: &OsStr| os::into_path(self.relocation.script(os::bytes_of(text)).into_owned());
        let mut command = match test {
            TestCommand::Shell(text) => {
                // A search path set by the command itself must still lead to `sitecustomize.py`.
                let ours = format!("{}:", shell_words::quote(&self.plugins.to_string_lossy()));
                let mut text = text.clone();
                for at in shell::value_offsets(&text, "PYTHONPATH").into_iter().rev() {
                    text.insert_str(at, &ours);
                }
                // People write `source` and `[[`, which Debian's `sh` lacks.
                let has_bash = std::env::split_paths(setup.variable("PATH").unwrap_or_default())
                    .any(|folder| folder.join("bash").is_file());
                let mut shell = Command::new(if has_bash { "bash" } else { "/bin/sh" });
                shell.arg("-c").arg(relocated(text.as_ref()));
                shell
            }
            TestCommand::Words(words) => {
                let mut words = words.iter().map(|word| relocated(word));
                let mut program = Command::new(words.next().unwrap_or_default());
                program.args(words);
                program
            }
        };
        let mut variables = self.variables.clone();
        frameworks::instrument(Plugins { folder: &self.plugins, events }, selection, &mut variables);
        command.env_clear().envs(variables).current_dir(setup.cwd.on_disk(&self.root));
        // `go test` would replay a flaky test's lucky pass for ever. This variable is in its cache's key.
        let mut settings = self.variables.get(OsStr::new("GODEBUG")).cloned().unwrap_or_default();
        settings.push(format!(
            "{}agentcov={}",
            if settings.is_empty() { "" } else { "," },
            Timestamp::now().0
        ));
        command.env("GODEBUG", settings);
        command
    }
}

/// Whether Cargo's settings put the folder `key` outside the project. Cargo would take a sandbox's
/// output there for the real project's, since it goes by relative paths and times.
fn shares_cargo_folder(setup: &Setup, key: &str, variables: &[&str]) -> bool {
    let is_outside = |folder: &Path| {
        let is_elsewhere = folder.is_absolute() && !folder.starts_with(&setup.root);
        is_elsewhere || folder.starts_with("{cargo-cache-home}") || folder.iter().any(|name| name == "..")
    };
    if let Some(folder) = variables.iter().find_map(|name| setup.variable(name)) {
        return is_outside(folder.as_ref());
    }
    let usual_home = setup.variable("HOME").map(|home| Path::new(home).join(".cargo"));
    let home = setup.variable("CARGO_HOME").map(PathBuf::from).or(usual_home);
    let cwd = setup.cwd.on_disk(&setup.root);
    let folders = cwd.ancestors().map(|folder| folder.join(".cargo")).chain(home);
    folders.flat_map(|folder| [folder.join("config.toml"), folder.join("config")]).any(|file| {
        let settings = fs::read_to_string(&file).ok().and_then(|text| text.parse::<DocumentMut>().ok());
        let folder = settings.as_ref().and_then(|settings| settings.get("build")?.get(key)?.as_str());
        folder.is_some_and(|folder| is_outside(folder.as_ref()) || !file.starts_with(&setup.root))
    })
}
