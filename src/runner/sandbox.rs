//! One lasting copy of the project, moved from state to state by writing only what differs.
//!
//! It knows the `stat` of every file and folder as it left them, so a move also finds and undoes
//! whatever the last run changed. Each is given a time of our own choosing, finer than the file
//! system's clock: no later write can leave that time as it was, and no earlier build can equal it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::environment::{ENVIRONMENT_COPIES, Environment};
use super::ignored::{IgnoredFiles, Kind};
use super::mirror::Mirror;
use super::neighbours::StandIns;
use super::outside::is_log;
use super::pool::Lease;
use super::setup::Setup;
use super::{disk, git};
use crate::model::{Entry, FileMode, RelPath, Timestamp, TreeId, hinted};
use crate::snapshot::{Signature, SnapshotStore};
use crate::sys::disk::touch;
use crate::sys::names::Folding;
use crate::sys::os;
use crate::sys::parallel;
use crate::sys::stat::Top;
use crate::sys::watch::Watcher;

/// The parts of a repository of which one changes with any commit, stash, checkout, branch or tag.
const GIT_PARTS: [&str; 3] = [".git", ".git/refs/heads", ".git/refs/tags"];

const CLOCK_TICK: Duration = Duration::from_millis(12);

/// With fewer files than this, a `stat` of each takes less time than a test takes to start.
pub(super) const FEWEST_WATCHED: usize = 5_000;

/// What a sandbox holds. It is on disk only between leases, so its absence marks a crash.
#[derive(Default, Serialize, Deserialize)]
struct Contents {
    files: BTreeMap<RelPath, (Entry, Signature)>,
    /// Every folder above a file or an ignored entry. All are known to be folders, and not links.
    folders: BTreeMap<RelPath, Signature>,
    /// The version of each ignored entry that was copied.
    ignored: BTreeMap<Vec<u8>, u64>,
    /// What a setup command made or changed, beside the state's files. It is kept until the lease ends.
    /// `None` if no such command has run.
    setup_outputs: Option<BTreeSet<Vec<u8>>>,
}

pub(super) struct Sandbox {
    lease: Lease,
    pub environment: Arc<Environment>,
    folding: Folding,
    contents: Contents,
    /// `None` until the first move, since the last lease may have had another snapshot store.
    tree: Option<TreeId>,
    repositories: BTreeMap<RelPath, [Signature; 3]>,
    /// Spares a large project a `stat` of every file before each run. It covers every folder, or is `None`.
    watcher: Option<Watcher>,
    /// False while a move is under way, and so after one that failed.
    is_consistent: bool,
}

impl Sandbox {
    pub fn lease(setup: &Setup, stand_ins: &StandIns) -> Result<Self> {
        let lease = setup.pool.lease(&setup.root)?;
        let contents = fs::read(lease.record()).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok());
        disk::remove(&if contents.is_some() { lease.record() } else { lease.folder.clone() })?;
        disk::make_folder(&lease.folder)?;
        if contents.as_ref().is_some_and(|contents: &Contents| contents.setup_outputs.is_some()) {
            disk::remove(&lease.folder.join(ENVIRONMENT_COPIES))?;
        }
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
            watcher: None,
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
        if let Some(twins) = twins.first()
            && at_home < self.folding
        {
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
            written_in: self.watcher.as_mut().and_then(Watcher::take_written),
        };
        let changes = match self.tree {
            Some(from) => {
                snapshots.diff(from, tree)?.into_iter().map(|change| (change.path, change.after)).collect()
            }
            None => work.contents.changes_to(snapshots.files(tree)?),
        };
        let moved = work.run(changes, &cwd, snapshots, &mut self.repositories);
        let Move { touched, first, .. } = work;
        let Contents { files, folders, .. } = &self.contents;
        // A launcher may run the test on another machine.
        if first && files.len() >= FEWEST_WATCHED && setup.launcher.is_none() {
            self.watcher = Watcher::new(folders.len());
        }
        let mut unwatched = folders.keys().filter(|&folder| first || touched.contains(folder));
        self.watcher.take_if(|watcher| moved.is_err() || !unwatched.all(|folder| watcher.add(root, folder)));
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

    /// Does `work`, which runs a setup command, and has later moves keep whatever that makes.
    pub fn keeping_outputs<T>(
        &mut self,
        setup: &Setup,
        ignored: &IgnoredFiles,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.is_consistent = false;
        self.copy_linked_dependencies(setup, ignored)?;
        let began = touch(&File::create(self.environment.scratch_file("clock"))?)?;
        // File times can be coarse, and the command's writes must be later than the move's.
        setup.cancel.sleep(CLOCK_TICK)?;
        let done = work()?;

        let root = &self.environment.root;
        let Contents { files, folders, setup_outputs, .. } = &mut self.contents;
        let outputs = setup_outputs.get_or_insert_default();
        for (inside, entry) in &ignored.entries {
            if entry.kind != Kind::Cache && is_missing_or_changed(&root.join(inside), began) {
                outputs.insert(os::bytes_of(inside).into());
            }
        }
        let top = Top::open(root)?;
        for (folder, _) in folders.iter().filter(|(folder, kept)| signature(&top, folder.as_str()) != **kept)
        {
            // The command may have removed the folder, which the next move restores.
            for entry in folder.on_disk(root).read_dir().into_iter().flatten() {
                let inside = Path::new(folder.as_str()).join(entry?.file_name());
                let is_known = inside
                    .to_str()
                    .is_some_and(|path| files.contains_key(path) || folders.contains_key(path));
                if !is_known && !ignored.entries.contains_key(&inside) && !inside.ends_with(".git") {
                    outputs.insert(os::bytes_of(&inside).into());
                }
            }
        }
        self.is_consistent = true;
        Ok(done)
    }

    /// An installer would follow a link such as `node_modules -> ../main/node_modules` to the user's files.
    fn copy_linked_dependencies(&self, setup: &Setup, ignored: &IgnoredFiles) -> Result<()> {
        let mirror = Mirror { relocation: &self.environment.relocation, cancel: &setup.cancel };
        for (inside, entry) in ignored.entries.iter().filter(|(_, entry)| entry.kind == Kind::Dependencies) {
            let copy = self.environment.root.join(inside);
            if copy.is_symlink()
                && let Ok(target) = copy.canonicalize()
                && !target.starts_with(&self.lease.folder)
            {
                mirror.update(&target, &copy, entry.kind.rewrite())?;
            }
        }
        Ok(())
    }

    pub fn is_setup_output(&self, inside: &Path) -> bool {
        self.contents.is_setup_output(inside)
    }

    /// Whether any of the state's own files has changed since the last move.
    pub fn has_changed_files(&self) -> Result<bool> {
        let top = Top::open(&self.environment.root)?;
        Ok(self.contents.files.iter().any(|(path, (_, kept))| signature(&top, path.as_str()) != *kept))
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
    fn is_setup_output(&self, inside: &Path) -> bool {
        self.setup_outputs.as_ref().is_some_and(|outputs| outputs.contains(os::bytes_of(inside)))
    }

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
    /// The folders whose files may have been written since the last move. `None` for all.
    written_in: Option<FxHashSet<RelPath>>,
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
        if self.first {
            self.remove_setup_outputs()?;
        }
        // Any other change to a file, such as its removal, shows in its folder's `stat`.
        let suspects: Option<FxHashSet<&str>> = self
            .written_in
            .as_ref()
            .map(|written| written.iter().chain(&self.touched).map(RelPath::as_str).collect());
        let is_suspect = |path: &RelPath| {
            let folder = path.as_str().rsplit_once('/').map_or("", |(folder, _)| folder);
            suspects.as_ref().is_none_or(|suspects| suspects.contains(folder))
        };
        let held: Vec<_> = self.contents.files.iter().filter(|(path, _)| is_suspect(path)).collect();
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

    /// Those of an earlier search are for some other state, and their times cannot show that.
    fn remove_setup_outputs(&mut self) -> Result<()> {
        for output in self.contents.setup_outputs.take().unwrap_or_default() {
            let inside = os::path_of(&output);
            let parent = inside.parent().and_then(Path::to_str).and_then(RelPath::new);
            if let Some(parent) = parent.filter(|parent| self.contents.folders.contains_key(parent)) {
                disk::remove(&self.root.join(inside))?;
                self.forget_folders(&inside.to_string_lossy());
                self.touched.insert(parent);
            }
            self.contents.ignored.remove(&output);
        }
        Ok(())
    }

    fn belongs(&self, inside: &Path, folder: &RelPath) -> bool {
        let Contents { files, folders, ignored: copied, .. } = &*self.contents;
        inside.to_str().is_some_and(|path| files.contains_key(path) || folders.contains_key(path))
            || self.ignored.entries.contains_key(inside)
            || self.contents.is_setup_output(inside)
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
            let Some(parent) = parent else { continue };
            if self.contents.files.contains_key(&*name) || !self.ensure_folder(&parent)? {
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
            if !is_due || self.contents.is_setup_output(inside) {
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

fn is_missing_or_changed(path: &Path, since: Timestamp) -> bool {
    let mut entries = walkdir::WalkDir::new(path).follow_root_links(false).into_iter();
    entries.any(|entry| {
        entry.and_then(|entry| entry.metadata()).map_or(true, |found| os::changed_at(&found) > since)
    })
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
