//! Creates the store's folders, and checks that they can be trusted.
//!
//! SQLite and gix open their files by path, so the store as a whole is checked before it is used:
//! agentcov made it, git tracks nothing in it, and it holds only plain files and folders. A clone
//! or a later pull that puts anything there makes every writer stop.

use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::git_dirs::GitDirs;
use super::lock::Lock;
use super::repository::{INBOX, Repository, SNAPSHOTS, WORKTREES};
use super::storage::{self, IGNORE_FILE, STORE, STORE_MARKER};
use super::tracked::Tracked;
use super::worktree::{ROOTS_FILE, Worktree};
use super::worktrees::parse_roots;
use super::{former, identity};
use crate::model::{RelPath, hinted};
use crate::sys::folder::{self, Access, EntryKind, Folder, Replace, UNFINISHED_PREFIX, if_present};
use crate::sys::{disk, os};

/// In a worktree's state folder: what `fingerprint` gave when the store was last checked.
const CHECKED_FILE: &str = "checked";

impl Worktree {
    /// Makes the store ready for this worktree: checks it, and creates whatever is missing.
    pub fn create_store(&self) -> Result<()> {
        if !self.is_store_checked() {
            return self.set_up_store();
        }
        match self.repository.open_store()? {
            Some(store) => check_entries(&store),
            None => self.set_up_store(),
        }
    }

    /// As `create_store`, at the cost of a few system calls while git has checked nothing out.
    pub fn create_store_for_hook(&self) -> Result<()> {
        if self.is_store_checked() { Ok(()) } else { self.set_up_store() }
    }

    /// Creates the folder for a linked worktree's reports. Work in the background must not call this:
    /// `git worktree remove` fails if anything appears in the folder that it is emptying.
    pub fn create_storage(&self) -> Result<()> {
        if self.storage != self.repository.storage {
            storage::create(&self.root, &self.storage)?;
        }
        Ok(())
    }

    /// Whether the folder for this worktree's reports is there, and is reached through no link.
    pub fn has_storage(&self) -> bool {
        storage::check(&self.root, &self.storage).is_ok() && stamp(&self.storage.join(IGNORE_FILE)).is_some()
    }

    fn is_store_checked(&self) -> bool {
        let checked = disk::open_file(&self.state_dir().join(CHECKED_FILE)).and_then(std::io::read_to_string);
        checked.is_ok_and(|checked| checked == self.fingerprint(self.index_stamps()))
    }

    /// Changes when the worktree is renamed, when git checks files out, and when a part of the store
    /// is deleted. It holds times to the nanosecond, so a repository cannot bring a matching one.
    fn fingerprint(&self, index_stamps: [Option<i64>; 2]) -> String {
        let marker = stamp(&self.repository.storage.join(STORE_MARKER));
        let has_inbox = self.repository.inbox_dir().symlink_metadata().is_ok_and(|inbox| inbox.is_dir());
        let ignore_file = stamp(&self.repository.storage.join(IGNORE_FILE));
        format!("{:?}\n", (&self.root, marker, ignore_file, index_stamps, has_inbox))
    }

    /// Of the main worktree's index and of this one's.
    fn index_stamps(&self) -> [Option<i64>; 2] {
        let main = self.repository.git_dir().map(|common| common.join("index"));
        let own = self.git.as_ref().filter(|git| git.is_linked_work_tree()).map(GitDirs::index_file);
        [main, own].map(|index| stamp(&index?))
    }

    fn set_up_store(&self) -> Result<()> {
        let repository = &self.repository;
        // Taken first, so that a checkout during the check has the store checked again.
        let checkouts = self.index_stamps();
        repository.check_store()?;
        let storage = storage::create(&repository.root, &repository.storage)?;
        let set_up = || -> Result<()> {
            let store = storage.create_private_folder(STORE)?;
            // `git clean -fdx` spares a folder that is a repository, and the exclusion keeps `git add`
            // from taking it for a submodule once the `.gitignore` has been cleaned away.
            if storage.kind_of(STORE_MARKER)?.is_none() {
                storage.write(STORE_MARKER, format!("gitdir: {SNAPSHOTS}\n").as_bytes())?;
            }
            let _alone = Lock::wait(&store.path().join("setup.lock"))?;
            repository.exclude_store_from_git();
            store.create_folder(INBOX)?;
            former::move_main_state(&store)?;
            let state = self.register(&store)?;
            let fingerprint = self.fingerprint(checkouts);
            let write = |file: &mut fs::File| file.write_all(fingerprint.as_bytes());
            Ok(state.replace(CHECKED_FILE, Replace::default().disposable(), write)?)
        };
        set_up().with_context(|| format!("cannot create {}", repository.store_dir().display()))
    }

    /// Notes where the worktree is, so that its paths can be understood after it has moved or gone.
    fn register(&self, store: &Folder) -> Result<Folder> {
        let state = store.create_folder(Path::new(WORKTREES).join(self.id.as_str()))?;
        let mut roots = state.read(ROOTS_FILE)?.as_deref().map(parse_roots).unwrap_or_default();
        if roots.last() != Some(&self.root) {
            roots.retain(|root| *root != self.root);
            roots.push(self.root.clone());
            let ended = roots.iter().flat_map(|root| os::bytes_of(root).iter().chain(&[0]).copied());
            state.write(ROOTS_FILE, &Vec::from_iter(ended))?;
        }
        if let Some(git) = self.git.as_ref().filter(|git| git.is_linked_work_tree()) {
            identity::pin(&self.id, &self.root, git);
        }
        Ok(state)
    }
}

impl Repository {
    /// Notes a worktree that no hook or command has run in, such as a removed one that a transcript
    /// tells of. The store must exist.
    pub fn remember(&self, worktree: &Worktree) -> Result<()> {
        let store =
            self.open_store()?.with_context(|| format!("{} is missing", self.store_dir().display()))?;
        worktree
            .register(&store)
            .map(drop)
            .with_context(|| format!("cannot write in {}", store.path().display()))
    }

    /// Fails if the store, or the place for it, cannot be trusted. Writes nothing.
    pub fn check_store(&self) -> Result<()> {
        storage::check(&self.root, &self.storage)?;
        let Some(storage) = storage::open(&self.root, &self.storage)? else { return Ok(()) };
        let store = if_present(storage.folder(STORE)).map_err(|error| {
            let message = format!("cannot use {}: {error}", self.store_dir().display());
            hinted(message, "make it a folder that you own, or move it away")
        })?;
        let Some(store) = store else { return Ok(()) };
        // Listed first, since another process may be creating the store just now.
        let is_begun = store.entries()?.iter().any(|(name, _)| !is_unfinished(name));
        if is_begun && storage.kind_of(STORE_MARKER)? != Some(EntryKind::File) {
            let message = format!(
                "{} was not made by agentcov here, and may have come with the repository",
                store.path().display()
            );
            let hint =
                format!("move it away; if it is your own copy, put `gitdir: {SNAPSHOTS}` in its .git file");
            return Err(hinted(message, hint));
        }
        check_entries(&store)?;
        if is_begun && let Some(inside) = self.store_in_worktree() {
            let tracked = GitDirs::at(&self.root).as_ref().and_then(Tracked::read);
            if tracked.is_some_and(|tracked| tracked.holds_below(&inside)) {
                let message =
                    format!("git tracks files in {}, so they are not trusted", store.path().display());
                return Err(hinted(message, format!("run `git rm -r {inside}` in {}", self.root.display())));
            }
        }
        Ok(())
    }

    fn store_in_worktree(&self) -> Option<RelPath> {
        if self.is_bare {
            return None;
        }
        RelPath::new(self.store_dir().strip_prefix(&self.root).ok()?.to_str()?)
    }

    /// The storage folder ignores itself, so recording can go on if git's folder cannot be written.
    fn exclude_store_from_git(&self) {
        let (Some(common), Some(store)) = (self.git_dir(), self.store_in_worktree()) else { return };
        let exclude = || -> std::io::Result<()> {
            let (info, line) = (Folder::open(common)?.create_folder("info")?, format!("/{store}/"));
            let Some(text) = info.read("exclude")? else {
                return folder::write(&info.path().join("exclude"), format!("{line}\n").as_bytes());
            };
            if String::from_utf8_lossy(&text).lines().any(|present| present == line) {
                return Ok(());
            }
            let gap = if text.is_empty() || text.ends_with(b"\n") { "" } else { "\n" };
            info.open_file("exclude", Access::Append)?.write_all(format!("{gap}{line}\n").as_bytes())
        };
        if let Err(error) = exclude() {
            tracing::debug!(%error, "the store was not added to info/exclude");
        }
    }
}

/// Fails on a link or a special file, and on a list of other object folders for git to read.
fn check_entries(folder: &Folder) -> Result<()> {
    for (name, kind) in
        folder.entries().with_context(|| format!("cannot read {}", folder.path().display()))?
    {
        let fault = match kind {
            EntryKind::Link => "is a link",
            EntryKind::Special => "is not a plain file",
            EntryKind::File if name == "alternates" => "leads to another repository",
            EntryKind::File => continue,
            // Loose objects are many, and are only ever renamed into place or removed.
            EntryKind::Folder if name.len() == 2 => continue,
            EntryKind::Folder => {
                let inner = if_present(folder.folder(&name));
                let inner =
                    inner.with_context(|| format!("cannot read {}", folder.path().join(&name).display()))?;
                inner.as_ref().map_or(Ok(()), check_entries)?;
                continue;
            }
        };
        let message =
            format!("{} {fault}, which agentcov did not put there", folder.path().join(name).display());
        return Err(hinted(message, "remove it; nothing is recorded until then"));
    }
    Ok(())
}

fn stamp(path: &Path) -> Option<i64> {
    path.symlink_metadata().ok().map(|file| os::changed_at(&file).0)
}

fn is_unfinished(name: &OsStr) -> bool {
    name.to_string_lossy().starts_with(UNFINISHED_PREFIX)
}
