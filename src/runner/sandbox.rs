//! One lasting copy of the project, moved from state to state by writing only what differs.
//!
//! It knows the `stat` of every file and folder as it left them, so a move also finds and undoes
//! whatever the last run changed. Each is given a time of our own choosing, finer than the file
//! system's clock: no later write can leave that time as it was, and no earlier build can equal it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::Environment;
use super::ignored::{IgnoredFiles, Kind};
use super::mirror::Mirror;
use super::neighbours::StandIns;
use super::outside::is_log;
use super::pool::Lease;
use super::setup::Setup;
use super::{disk, git};
use crate::model::{Entry, FileMode, RelPath, TreeId, hinted};
use crate::snapshot::{Signature, SnapshotStore};
use crate::sys::names::Folding;
use crate::sys::os;
use crate::sys::parallel;
use crate::sys::stat::Top;

/// The parts of a repository of which one changes with any commit, stash, checkout, branch or tag.
const GIT_PARTS: [&str; 3] = [".git", ".git/refs/heads", ".git/refs/tags"];

/// What a sandbox holds. It is on disk only between leases, so its absence marks a crash.
#[derive(Default, Serialize, Deserialize)]
struct Contents {
    files: BTreeMap<RelPath, (Entry, Signature)>,
    /// Every folder above a file or an ignored entry. All are known to be folders, and not links.
    folders: BTreeMap<RelPath, Signature>,
    /// The version of each ignored entry that was copied.
    ignored: BTreeMap<Vec<u8>, u64>,
}

pub(super) struct Sandbox {
    lease: Lease,
    pub environment: Arc<Environment>,
    folding: Folding,
    contents: Contents,
    /// `None` until the first move, since the last lease may have had another snapshot store.
    tree: Option<TreeId>,
    repositories: BTreeMap<RelPath, [Signature; 3]>,
    /// False while a move is under way, and so after one that failed.
    is_consistent: bool,
}

impl Sandbox {
    pub fn lease(setup: &Setup, stand_ins: &StandIns) -> Result<Self> {
        let lease = setup.pool.lease(&setup.root)?;
        let contents = fs::read(lease.record()).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        disk::remove(&if contents.is_some() { lease.record() } else { lease.folder.clone() })?;
        disk::make_folder(&lease.folder)?;
        let environment = Environment::prepare(&lease.folder, setup, stand_ins)
            .with_context(|| format!("cannot prepare the sandbox {}", lease.folder.display()))?;
        let (mut contents, folding): (Contents, _) =
            (contents.unwrap_or_default(), Folding::at(&lease.folder));
        if stand_ins.has_copies() {
            // Every file is written again, so that it is younger than the build output in those copies.
            contents.files.values_mut().for_each(|(_, signature)| *signature = Signature::default());
        }
        Ok(Self {
            lease,
            environment: Arc::new(environment),
            folding,
            contents,
            tree: None,
            repositories: BTreeMap::new(),
            is_consistent: true,
        })
    }

    pub fn move_to(
        &mut self,
        tree: TreeId,
        snapshots: &SnapshotStore,
        setup: &Setup,
        ignored: &IgnoredFiles,
    ) -> Result<()> {
        let (at_home, (tree, twins)) =
            (Folding::at(&setup.root), snapshots.without_twins(tree, self.folding)?);
        // On a disk like the project's own, the state is as git would have left it there.
        if let Some(twins) = twins.first().filter(|_| at_home < self.folding) {
            let hint = "name a folder on the project's disk with --sandbox-dir";
            return Err(hinted(
                format!("{twins} in {}, but not in the project", setup.pool.folder().display()),
                hint,
            ));
        }
        // The project's own paths may have been spelled otherwise in that state.
        let spell = |path: &RelPath| snapshots.spelled(tree, path, self.folding.min(at_home));
        let (ignored, cwd) = (&ignored.respelled(spell)?, spell(&setup.cwd)?);
        self.is_consistent = false;
        let root = &self.environment.root;
        let mirror = Mirror { relocation: &self.environment.relocation, cancel: &setup.cancel };
        disk::make_folder(root)?;
        let mut work = Move {
            contents: &mut self.contents,
            top: Top::open(root)?,
            root,
            setup,
            ignored,
            mirror: &mirror,
            first: self.tree.is_none(),
            to_write: BTreeSet::new(),
            touched: BTreeSet::new(),
        };
        let changes = match self.tree {
            Some(from) => {
                snapshots.diff(from, tree)?.into_iter().map(|change| (change.path, change.after)).collect()
            }
            None => work.contents.changes_to(snapshots.files(tree)?),
        };
        let moved = work.run(changes, &cwd, snapshots, &mut self.repositories);
        if moved.is_err() && !setup.cancel.is_cancelled() {
            // It would be made afresh anyway, and may be what has filled the disk.
            let _ = disk::remove(&self.lease.folder);
        }
        moved.with_context(|| format!("cannot prepare the sandbox {}", root.display()))?;
        (self.tree, self.is_consistent) = (Some(tree), true);
        Ok(())
    }

    /// The folder that holds all of it, and lasts as long as it does.
    pub fn folder(&self) -> &Path {
        &self.lease.folder
    }

    /// Puts git's `HEAD` and index at `commit`, until the next move.
    pub fn set_head(&mut self, commit: gix::ObjectId) -> Result<()> {
        git::detach(&self.environment.root, commit)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Should this fail, the next search merely starts afresh.
        if self.is_consistent
            && let Ok(bytes) = postcard::to_stdvec(&self.contents)
        {
            let _ = fs::write(self.lease.record(), bytes);
        }
    }
}

impl Contents {
    fn changes_to(&self, files: Vec<(RelPath, Entry)>) -> Vec<(RelPath, Option<Entry>)> {
        let wanted: BTreeMap<_, _> = files.into_iter().collect();
        let gone =
            self.files.keys().filter(|path| !wanted.contains_key(*path)).map(|path| (path.clone(), None));
        let new =
            wanted.iter().filter(|&(path, entry)| self.files.get(path).is_none_or(|(held, _)| held != entry));
        gone.chain(new.map(|(path, &entry)| (path.clone(), Some(entry)))).collect()
    }

    fn files_below<'a>(&'a self, folder: &str) -> impl Iterator<Item = &'a RelPath> + use<'a> {
        below(&self.files, folder)
    }
}

fn below<'a, V>(
    paths: &'a BTreeMap<RelPath, V>,
    folder: &str,
) -> impl Iterator<Item = &'a RelPath> + use<'a, V> {
    use std::ops::Bound::{Excluded, Included};
    // `0` is the character after `/`.
    let (first, past) = (format!("{folder}/"), format!("{folder}0"));
    paths.range::<str, _>((Included(first.as_str()), Excluded(past.as_str()))).map(|(path, _)| path)
}

/// One move in progress.
struct Move<'a> {
    contents: &'a mut Contents,
    top: Top,
    root: &'a Path,
    setup: &'a Setup,
    ignored: &'a IgnoredFiles,
    mirror: &'a Mirror<'a>,
    /// The first of this lease, which also catches up with the real project.
    first: bool,
    to_write: BTreeSet<RelPath>,
    /// The folders whose `stat` must be taken again.
    touched: BTreeSet<RelPath>,
}

impl Move<'_> {
    fn run(
        &mut self,
        changes: Vec<(RelPath, Option<Entry>)>,
        cwd: &RelPath,
        snapshots: &SnapshotStore,
        repositories: &mut BTreeMap<RelPath, [Signature; 3]>,
    ) -> Result<()> {
        self.restore_folders()?;
        let held: Vec<_> = self.contents.files.iter().collect();
        let changed = parallel::map_batches(&held, 512, |batch| {
            let top = self.top.for_thread();
            let changed = batch.iter().filter(|(path, (_, kept))| signature(&top, path.as_str()) != *kept);
            changed.map(|&(path, _)| path.clone()).collect::<Vec<_>>()
        });
        self.to_write.extend(changed.into_iter().flatten());

        let mut removed = Vec::new();
        for (path, entry) in changes {
            if let Some(entry) = entry {
                self.contents.files.insert(path.clone(), (entry, Signature::default()));
                self.to_write.insert(path);
            } else {
                self.contents.files.remove(&path);
                self.to_write.remove(&path);
                removed.push(path);
            }
        }
        for path in &removed {
            self.remove(path)?;
        }
        self.restore_ignored(&removed)?;
        self.write_files(snapshots)?;
        self.ensure_folder(cwd)?;
        self.restore_repositories(repositories)?;

        for folder in &self.touched {
            if let Some(kept) = self.contents.folders.get_mut(folder) {
                File::open(folder.on_disk(self.root))?.set_modified(SystemTime::now())?;
                *kept = signature(&self.top, folder.as_str());
            }
        }
        Ok(())
    }

    /// Makes every folder a folder again, and clears out of it what a run left there.
    fn restore_folders(&mut self) -> Result<()> {
        // Parents come first, so none is a link by the time that its children are looked at.
        for (folder, &kept) in &self.contents.folders {
            if signature(&self.top, folder.as_str()) != kept {
                disk::make_folder(&folder.on_disk(self.root))?;
                self.touched.insert(folder.clone());
            } else if !self.first {
                continue;
            }
            if self.ignored.around(folder.as_str().as_ref()).is_some() {
                continue;
            }
            for entry in folder.on_disk(self.root).read_dir()? {
                let entry = entry?;
                let inside = Path::new(folder.as_str()).join(entry.file_name());
                if !self.belongs(&inside, folder) {
                    disk::remove(&entry.path())?;
                    self.touched.insert(folder.clone());
                }
            }
        }
        Ok(())
    }

    fn belongs(&self, inside: &Path, folder: &RelPath) -> bool {
        let Contents { files, folders, ignored: copied } = &*self.contents;
        inside.to_str().is_some_and(|path| files.contains_key(path) || folders.contains_key(path))
            || self.ignored.entries.contains_key(inside)
            || inside.ends_with(".git") && self.ignored.repositories.contains(folder)
            // What a build makes stays warm, but not a copy of something that the project has dropped.
            || !copied.contains_key(os::bytes_of(inside))
                && Kind::of(inside, &self.root.join(inside)) != Kind::Data
    }

    /// Removes a file, and each folder above it that nothing needs any more.
    fn remove(&mut self, file: &RelPath) -> Result<()> {
        let is_needed = |folder: &RelPath| {
            folder.is_root()
                || self.contents.files_below(folder.as_str()).next().is_some()
                || self.ignored.any_within(folder.as_str().as_ref())
                || self.ignored.around(folder.as_str().as_ref()).is_some()
        };
        let above = std::iter::successors(file.parent(), RelPath::parent);
        let highest = above.take_while(|folder| !is_needed(folder)).last().unwrap_or_else(|| file.clone());
        disk::remove(&highest.on_disk(self.root))?;
        forget_bytecode(&highest.on_disk(self.root))?;
        self.forget_folders(highest.as_str());
        self.touched.extend(highest.parent());
        Ok(())
    }

    /// For a path that is no longer known to be a folder.
    fn forget_folders(&mut self, path: &str) {
        if self.contents.folders.remove(path).is_some() {
            for inner in below(&self.contents.folders, path).cloned().collect::<Vec<_>>() {
                self.contents.folders.remove(&inner);
            }
        }
    }

    /// Says whether it could: the state may have a file in the way.
    fn ensure_folder(&mut self, folder: &RelPath) -> Result<bool> {
        if self.contents.files.contains_key(folder) {
            return Ok(false);
        }
        if let Some(parent) = folder.parent()
            && !self.ensure_folder(&parent)?
        {
            return Ok(false);
        }
        if !self.contents.folders.contains_key(folder) {
            disk::make_folder(&folder.on_disk(self.root))?;
            self.contents.folders.insert(folder.clone(), Signature::default());
            self.touched.extend(folder.parent().into_iter().chain([folder.clone()]));
        }
        Ok(true)
    }

    /// An earlier state may have files where the project now has ignored ones, and then the state wins.
    fn restore_ignored(&mut self, removed: &[RelPath]) -> Result<()> {
        let uncovered: BTreeSet<_> =
            removed.iter().filter_map(|path| self.ignored.around(path.as_str().as_ref())).collect();
        let mut build_is_stale = false;
        for (inside, entry) in &self.ignored.entries {
            let name = inside.to_string_lossy();
            let parent = inside.parent().and_then(Path::to_str).and_then(RelPath::new);
            let Some(parent) = parent.filter(|_| !self.contents.files.contains_key(&*name)) else { continue };
            if !self.ensure_folder(&parent)? {
                continue;
            }
            let copy = self.root.join(inside);
            let is_new = self.first
                && self.contents.ignored.insert(os::bytes_of(inside).into(), entry.version)
                    != Some(entry.version);
            let before = signature(&self.top, &name);
            let is_due = is_new
                || entry.checked_each_run
                || self.first && matches!(entry.kind, Kind::Dependencies | Kind::Data)
                || uncovered.contains(inside.as_path())
                || before == Signature::ABSENT && (entry.kind != Kind::Built || self.first);
            if !is_due {
                continue;
            }
            self.mirror.update(&self.setup.root.join(inside), &copy, entry.kind.rewrite())?;
            build_is_stale |= is_new && entry.kind != Kind::Dependencies && !is_log(inside);
            self.forget_folders(&name);
            self.to_write.extend(self.contents.files_below(&name).cloned());
            if signature(&self.top, &name) != before {
                forget_bytecode(&copy)?;
                self.touched.insert(parent);
            }
        }
        if self.first {
            self.contents.ignored.retain(|path, _| self.ignored.entries.contains_key(os::path_of(path)));
        }
        // The real project's output was built from other sources, in another place. Ours must be younger.
        if build_is_stale {
            self.to_write.extend(self.contents.files.keys().cloned());
        }
        Ok(())
    }

    fn write_files(&mut self, snapshots: &SnapshotStore) -> Result<()> {
        let paths = Vec::from_iter(std::mem::take(&mut self.to_write));
        for path in &paths {
            self.forget_folders(path.as_str());
            let parent = path.parent().unwrap_or_default();
            self.ensure_folder(&parent)?;
            self.touched.insert(parent);
        }
        // One time for all, so that no checked-in product of a build looks older than its source.
        let now = SystemTime::now();
        let written = parallel::map(&paths, 64, |path| {
            self.setup.cancel.check()?;
            self.write(path, snapshots, now).with_context(|| format!("cannot write {path}"))
        });
        for (path, written) in paths.iter().zip(written) {
            let written = written?;
            self.contents.files.entry(path.clone()).and_modify(|(_, kept)| *kept = written);
        }
        Ok(())
    }

    fn write(&self, path: &RelPath, snapshots: &SnapshotStore, now: SystemTime) -> Result<Signature> {
        let (entry, _) = self.contents.files[path];
        let (content, file) = (snapshots.blob(entry.blob)?, path.on_disk(self.root));
        if entry.mode == FileMode::Link {
            disk::link(&file, &self.mirror.relocation.link(os::path_of(&content)))?;
        } else {
            // A state knows only the executable bit, and `ssh` for one minds the others.
            let executable = entry.mode == FileMode::Executable;
            let real =
                fs::symlink_metadata(path.on_disk(&self.setup.root)).ok().filter(fs::Metadata::is_file);
            let mode =
                real.map(|real| os::mode(&real) & 0o777).filter(|mode| (mode & 0o100 != 0) == executable);
            let mode = mode.unwrap_or(if executable { 0o777 } else { 0o666 });
            disk::write(&file, &self.mirror.relocation.file(&content), mode, now)?;
        }
        forget_bytecode(&file)?;
        Ok(signature(&self.top, path.as_str()))
    }

    fn restore_repositories(&mut self, kept: &mut BTreeMap<RelPath, [Signature; 3]>) -> Result<()> {
        for folder in &self.ignored.repositories {
            let parts = GIT_PARTS.map(|part| Path::new(folder.as_str()).join(part));
            let signatures = |top: &Top| parts.each_ref().map(|part| signature(top, &part.to_string_lossy()));
            if !self.contents.folders.contains_key(folder) || kept.get(folder) == Some(&signatures(&self.top))
            {
                continue;
            }
            git::borrow(&folder.on_disk(&self.setup.root), &folder.on_disk(self.root), self.mirror)?;
            for part in parts.iter().filter_map(|part| File::open(self.root.join(part)).ok()) {
                part.set_modified(SystemTime::now())?;
            }
            kept.insert(folder.clone(), signatures(&self.top));
            self.touched.insert(folder.clone());
        }
        Ok(())
    }
}

fn signature(top: &Top, path: &str) -> Signature {
    top.stat(path).map_or(Signature::ABSENT, |stat| Signature::of(&stat))
}

/// Python trusts bytecode whose source has the same size and the same time in whole seconds.
fn forget_bytecode(source: &Path) -> Result<()> {
    let (Some(stem), Some(b"py")) = (source.file_stem(), source.extension().map(os::bytes_of)) else {
        return Ok(());
    };
    let cache = source.with_file_name("__pycache__");
    if cache.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        for entry in cache.read_dir()?.flatten() {
            if entry
                .file_name()
                .as_encoded_bytes()
                .strip_prefix(stem.as_encoded_bytes())
                .is_some_and(|rest| rest.starts_with(b"."))
            {
                disk::remove(&entry.path())?;
            }
        }
    }
    Ok(())
}
