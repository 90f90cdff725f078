//! The folders above and beside a sandbox's copy of the project.
//!
//! A sandbox repeats the project's whole path, and what else those folders hold is linked to, so
//! that `../sibling` works. A link will not do for two kinds of folder, which get a stand-in:
//!
//! - One that the test uses and that refers back to the project. Through a link, the test would
//!   run, and write to, the real files.
//! - One that builds write to. The user's next build would take another state's output for its own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ignored::Kind;
use super::mirror::{Mirror, Rewrite};
use super::references::{Budget, References};
use super::relocate::resolved;
use super::setup::Setup;
use super::{disk, git};
use crate::sys::home::expand_in;

/// A folder far above the project with more entries than this, such as `/tmp`, is left empty.
const MOST_DISTANT_NEIGHBOURS: usize = 500;
/// The project is read for every search, so only its top is. Siblings are read when they are used.
const PROJECT_BUDGET: Budget = Budget { entries: 3_000, files_read: 150 };
const SIBLING_BUDGET: Budget = Budget { entries: 30_000, files_read: 2_000 };
const MOST_SIBLINGS_READ: usize = 30;

/// The real folders outside the project that a sandbox has its own version of.
#[derive(Debug, Default)]
pub(super) struct StandIns {
    /// Made equal to the real ones at the start of each search.
    copied: BTreeSet<PathBuf>,
    /// Output that its tool can make again. These start empty, and are kept between searches.
    rebuilt: BTreeSet<PathBuf>,
    /// Other spellings of those folders, through links.
    aliases: Vec<(PathBuf, PathBuf)>,
    /// Every sibling that the test uses, be it copied or linked to.
    siblings: Vec<PathBuf>,
}

impl StandIns {
    pub fn survey(setup: &Setup) -> Self {
        let (root, home) = (&setup.root, Path::new(setup.variable("HOME").unwrap_or_default()));
        let mut references = references_of_test(setup, home);
        let mut stand_ins = Self::default();

        let mut siblings = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
        let mut open: Vec<PathBuf> = references.paths.iter().flat_map(|path| spellings(path)).collect();
        while let Some(path) = open.pop() {
            if let Some(sibling) = sibling_holding(&path, root)
                && !siblings.contains_key(&sibling)
                && siblings.len() < MOST_SIBLINGS_READ
                && !setup.pool.folder().starts_with(&sibling)
            {
                let mut found = References::default();
                found.add_folder(&sibling, home, SIBLING_BUDGET);
                found.paths.retain(|path| !path.starts_with(&sibling));
                let paths: Vec<PathBuf> = found.paths.iter().flat_map(|path| spellings(path)).collect();
                open.extend(paths.iter().cloned());
                siblings.insert(sibling, paths);
            }
        }
        // A sibling may lead back through another.
        while let Some(sibling) = siblings.iter().find_map(|(sibling, paths)| {
            let leads_back = paths.iter().any(|path| path.starts_with(root) || stand_ins.covers(path));
            (leads_back && !stand_ins.covers(sibling)).then_some(sibling)
        }) {
            tracing::debug!(sibling = %sibling.display(), "copied, since it refers back to the project");
            stand_ins.copied.insert(sibling.clone());
        }

        stand_ins.siblings = siblings.into_keys().collect();

        references.outputs.retain(|path| !path.starts_with(root));
        for written in references.outputs {
            let Some(real) = resolved(&written) else { continue };
            let holds_more = [root, home, setup.pool.folder()].iter().any(|other| other.starts_with(&real));
            if holds_more || real.starts_with(root) || stand_ins.covers(&real) {
                continue;
            }
            tracing::debug!(folder = %real.display(), "replaced, since builds write to it");
            if written != real {
                stand_ins.aliases.push((written, real.clone()));
            }
            if real.exists() && Kind::of(&real, &real) != Kind::Cache {
                stand_ins.copied.insert(real);
            } else {
                stand_ins.rebuilt.insert(real);
            }
        }
        stand_ins
    }

    pub fn siblings(&self) -> impl Iterator<Item = &PathBuf> {
        self.siblings.iter()
    }

    /// Whether a copy may hold output that was built from the real project's files.
    pub fn has_copies(&self) -> bool {
        !self.copied.is_empty()
    }

    /// Each real path, and the path of its stand-in below `top`.
    pub fn moves<'a>(&'a self, top: &'a Path) -> impl Iterator<Item = (&'a Path, PathBuf)> {
        let aliases = self.aliases.iter().map(|(alias, real)| (alias, real));
        let all = self.folders().map(|real| (real, real)).chain(aliases);
        all.map(|(from, real)| (from.as_path(), repeated(real, top)))
    }

    fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.copied.iter().chain(&self.rebuilt)
    }

    fn covers(&self, path: &Path) -> bool {
        self.folders().any(|folder| path.starts_with(folder))
    }

    /// Repeats under `top` each folder above the project or a stand-in, with links to what else it holds.
    /// The home folder is repeated too, since tools reach their caches there by relative paths.
    pub fn lay_out(&self, setup: &Setup, top: &Path, mirror: &Mirror) -> Result<()> {
        let worktree = setup.root.as_path();
        let home = setup.variable("HOME").and_then(|home| Path::new(home).canonicalize().ok());
        let home = home.filter(|home| !home.starts_with(worktree) && !self.covers(home));
        let own: BTreeSet<&Path> = self.folders().map(PathBuf::as_path).chain([worktree]).collect();
        let needed: BTreeSet<&Path> = own.iter().flat_map(|folder| folder.ancestors().skip(1)).collect();
        let above: BTreeSet<&Path> =
            needed.iter().copied().chain(home.iter().flat_map(|home| home.ancestors())).collect();
        // Parents sort first, so none is still a link when its children are made.
        for &real in above.iter().filter(|folder| !self.covers(folder)) {
            let copy = repeated(real, top);
            disk::make_folder(&copy)?;
            // What the user cannot list, their test cannot either.
            let mut neighbours: BTreeSet<PathBuf> =
                real.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
            let is_crowded = neighbours.len() > MOST_DISTANT_NEIGHBOURS || real.parent().is_none();
            let is_home = Some(real) == home.as_deref();
            if is_crowded && Some(real) != worktree.parent() && !is_home {
                neighbours.clear();
            }
            let is_ours = |path: &Path| own.contains(path) || above.contains(path);
            for entry in copy.read_dir()? {
                let entry = entry?;
                let original = real.join(entry.file_name());
                if !is_ours(&original) && !neighbours.contains(&original) {
                    disk::remove(&entry.path())?;
                }
            }
            for neighbour in neighbours.iter().filter(|path| !is_ours(path) && !top.starts_with(path)) {
                let name = neighbour.file_name().unwrap_or_default();
                if name == ".git" {
                    if needed.contains(real) {
                        git::borrow(real, &copy, mirror)?;
                    }
                } else if !(name == ".cargo" && top.starts_with(real)) {
                    // Cargo adds up the settings of every folder above it, and would count these twice.
                    disk::link(&copy.join(name), &mirror.relocation.link(neighbour))?;
                }
            }
        }
        disk::make_folder(&repeated(worktree, top))?;
        for real in &self.copied {
            mirror.update(real, &repeated(real, top), Rewrite::Text)?;
        }
        for real in self.rebuilt.iter().filter(|real| real.parent().is_some_and(|up| !self.covers(up))) {
            disk::make_folder(&repeated(real, top))?;
        }
        Ok(())
    }
}

/// Where the absolute path `real` is repeated under `top`.
pub(super) fn repeated(real: &Path, top: &Path) -> PathBuf {
    top.components().chain(real.components().skip(1)).collect()
}

fn references_of_test(setup: &Setup, home: &Path) -> References {
    let (root, cwd) = (setup.root.as_path(), setup.cwd.on_disk(&setup.root));
    let mut references = References::default();
    for (name, value) in &setup.variables {
        references.add_text(&format!("{}={}", name.display(), value.display()), &[&cwd], home);
    }
    // Most variables, such as `OLDPWD`, name folders that no test uses.
    references.paths.clear();
    for value in ["PYTHONPATH", "NODE_PATH"].into_iter().filter_map(|name| setup.variable(name)) {
        references.add_text(&value.to_string_lossy(), &[&cwd], home);
    }
    let command = setup.command.to_string();
    references.add_text(&command, &[&cwd], home);
    for script in crate::shell::mentions(&command, &cwd.to_string_lossy())
        .iter()
        .map(|word| expand_in(word.path(), home))
    {
        references.add_file(&script, &cwd, home);
        references.paths.insert(script);
    }
    references.add_folder(root, home, PROJECT_BUDGET);
    if cwd != root {
        references.add_folder(&cwd, home, PROJECT_BUDGET);
    }
    references.paths.retain(|path| !path.starts_with(root));
    // Node looks in these without being told to.
    let packages = root.ancestors().skip(1).map(|folder| folder.join("node_modules"));
    references.paths.extend(packages.filter(|folder| folder.is_dir()));
    references
}

/// A path may pass through one sibling on its way to another folder, so both spellings count.
fn spellings(path: &Path) -> impl Iterator<Item = PathBuf> {
    std::iter::once(path.to_owned()).chain(resolved(path))
}

/// The other project that `path` is in: the nearest repository, or else the folder where the two
/// paths part. Tools' own folders and Python environments are not projects.
fn sibling_holding(path: &Path, worktree: &Path) -> Option<PathBuf> {
    let apart: Vec<&Path> = path.ancestors().take_while(|folder| !worktree.starts_with(folder)).collect();
    let highest = *apart.last()?;
    let is_hidden = highest.file_name()?.as_encoded_bytes().starts_with(b".");
    if path.starts_with(worktree) || is_hidden {
        return None;
    }
    let sibling = match apart.iter().find(|folder| folder.join(".git").exists()) {
        Some(repository) => repository,
        None if highest.components().count() > 2 => highest,
        None => return None,
    };
    let is_python = ["pyvenv.cfg", "conda-meta"].iter().any(|name| sibling.join(name).exists());
    let sibling = sibling.canonicalize().ok()?;
    let is_apart = !sibling.starts_with(worktree) && !worktree.starts_with(&sibling);
    (sibling.is_dir() && is_apart && !is_python).then_some(sibling)
}
