//! What a command finds around it in a sandbox: its variables, the Python environments that refer to
//! the project, and the neighbouring folders. All are pointed at the sandbox, away from the user's files.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use toml_edit::DocumentMut;

use super::failure::pattern;
use super::mirror::{Mirror, Rewrite};
use super::neighbours::{StandIns, repeated};
use super::relocate::Relocation;
use super::{Setup, TestCommand, disk, git};
use crate::model::Timestamp;
use crate::repo::unique_name;
use crate::sys::names::through_links_in;

/// Cargo's output folders: the key in its settings, and the variables that override it, strongest first.
const CARGO_FOLDERS: [(&str, &[&str]); 2] = [
    ("target-dir", &["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"]),
    ("build-dir", &["CARGO_BUILD_BUILD_DIR"]),
];

pub(super) struct Environment {
    /// The sandbox's copy of the project.
    pub root: PathBuf,
    pub relocation: Relocation,
    variables: BTreeMap<OsString, OsString>,
    /// Holds `sitecustomize.py`.
    python: PathBuf,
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

        let environments = python_environments(setup, &relocation);
        let copies = slot.join("venvs");
        disk::make_folder(&copies)?;
        for real in &environments {
            relocation.add(real, &copies.join(unique_name(real)));
        }
        let mirror = Mirror { relocation: &relocation, cancel: &setup.cancel };
        for real in &environments {
            mirror.update(real, &copies.join(unique_name(real)), Rewrite::Launchers)?;
        }
        stand_ins.lay_out(&setup.root, &top, &mirror)?;

        let python = slot.join("python");
        disk::make_folder(&python)?;
        disk::write(
            &python.join("sitecustomize.py"),
            include_bytes!("sitecustomize.py"),
            0o644,
            SystemTime::now(),
        )?;

        let mut variables: BTreeMap<_, _> =
            setup.variables.iter().map(|(name, value)| (name.clone(), relocation.word(value))).collect();
        // The last two would hide bytecode from us, and fill a CI job's summary with every run.
        for name in
            git::REPOSITORY_VARIABLES.into_iter().chain(["PYTHONPYCACHEPREFIX", "GITHUB_STEP_SUMMARY"])
        {
            variables.remove(OsStr::new(name));
        }
        let mut search_path = python.clone().into_os_string();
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
        git::confine(slot, &mut variables)?;
        variables.extend(ours.into_iter().chain(cargo).map(|(name, value)| (name.into(), value.into())));
        Ok(Self { root, relocation, variables, python })
    }

    pub fn command(&self, setup: &Setup) -> Command {
        let mut command = match &setup.command {
            TestCommand::Shell(text) => {
                // A search path set by the command itself must still lead to `sitecustomize.py`.
                let ours = shell_words::quote(&self.python.to_string_lossy()).into_owned();
                let prefix = |found: &regex::Captures| format!("{}{ours}:", &found[0]);
                let text = pattern!(r"^(?:export )?PYTHONPATH=|[;&] (?:export )?PYTHONPATH=")
                    .replace_all(text, prefix);
                // People write `source` and `[[`, which Debian's `sh` lacks.
                let has_bash = std::env::split_paths(setup.variable("PATH").unwrap_or_default())
                    .any(|folder| folder.join("bash").is_file());
                let mut shell = Command::new(if has_bash { "bash" } else { "/bin/sh" });
                shell.arg("-c").arg(OsString::from_vec(self.relocation.script(text.as_bytes()).into_owned()));
                shell
            }
            TestCommand::Words(words) => {
                let mut words = words
                    .iter()
                    .map(|word| OsString::from_vec(self.relocation.script(word.as_bytes()).into_owned()));
                let mut program = Command::new(words.next().unwrap_or_default());
                program.args(words);
                program
            }
        };
        command.env_clear().envs(&self.variables).current_dir(setup.cwd.on_disk(&self.root));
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

/// The virtual environments outside the project that the command may use and that have the
/// project installed. Each gets a copy, which a `pip install -e .` in the command is free to change.
fn python_environments(setup: &Setup, relocation: &Relocation) -> Vec<PathBuf> {
    let home = PathBuf::from(setup.variable("HOME").unwrap_or_default());
    let text = setup.command.to_string();
    let words = text
        .split_whitespace()
        .map(|word| word.trim_matches(['"', '\'', ';']))
        .filter(|word| word.contains("/bin/"));
    let programs = words.map(|word| match word.strip_prefix("~/").or(word.strip_prefix("$HOME/")) {
        Some(below) => home.join(below),
        None => setup.cwd.on_disk(&setup.root).join(word),
    });
    let folders = std::env::split_paths(setup.variable("PATH").unwrap_or_default());
    let named = ["VIRTUAL_ENV", "UV_PROJECT_ENVIRONMENT"]
        .into_iter()
        .filter_map(|name| setup.variable(name))
        .map(PathBuf::from);
    let mut found: Vec<PathBuf> =
        (programs.filter_map(|program| Some(program.parent()?.to_owned())).chain(folders))
            .filter_map(|bin| Some(bin.parent()?.to_owned()))
            .chain(named)
            .chain([".venv", "venv"].map(|name| setup.root.join(name)))
            .filter(|folder| folder.join("pyvenv.cfg").is_file())
            .filter_map(|folder| folder.canonicalize().ok())
            .filter(|folder| !folder.starts_with(&setup.root) && !setup.root.starts_with(folder))
            .collect();
    found.sort();
    found.dedup();
    found.retain(|folder| {
        let packages =
            walkdir::WalkDir::new(folder.join("lib")).min_depth(3).max_depth(3).into_iter().flatten();
        let pointers = packages
            .filter(|entry| entry.path().extension().is_some_and(|kind| kind == "pth" || kind == "py"));
        pointers.filter_map(|entry| fs::read(entry.path()).ok()).any(|text| *relocation.text(&text) != *text)
    });
    found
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
