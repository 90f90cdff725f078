//! Where sandboxes live, and who may use one.
//!
//! A sandbox is `POOL/PROJECT/N/`, and is leased by the operating system's lock on `POOL/PROJECT/N.lock`,
//! which holds the project's path and is never removed while the folder stands.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;

use super::disk;
use crate::model::{Timestamp, hinted};
use crate::repo::{Lock, unique_name};
use crate::sys::disk::{bytes_in, is_own};
use crate::sys::home::{cache_folder, home};
use crate::sys::os;

const ELSEWHERE: &str = "name a folder outside the project with --sandbox-dir";

/// The folder that holds every project's sandboxes.
#[derive(Clone, Debug)]
pub struct Pool(PathBuf);

/// A sandbox that no search is using.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct IdleSandbox {
    pub folder: PathBuf,
    /// The project that it copies, which may be gone.
    #[serde(rename = "project")]
    pub worktree: PathBuf,
    pub last_used: Timestamp,
    pub bytes: u64,
}

/// The sole use of one sandbox's folder.
pub(super) struct Lease {
    pub folder: PathBuf,
    lock: Lock,
}

impl Drop for Lease {
    fn drop(&mut self) {
        // Closing is not enough while another thread is between fork and exec.
        let _ = self.lock.file().unlock();
    }
}

impl Pool {
    /// The pool in `folder`, or else the user's usual one.
    pub fn new(folder: Option<&Path>) -> Result<Self> {
        let cache = || Some(cache_folder()?.join("sandboxes"));
        let folder = folder.map(Path::to_owned).or_else(cache);
        Ok(Self(std::path::absolute(
            folder.ok_or_else(|| hinted("there is no home folder for sandboxes", ELSEWHERE))?,
        )?))
    }

    /// As `new`, but in the temporary folder if the usual one cannot be written, as inside an agent's own
    /// sandbox. Only trying shows that, since such limits are not in the folder's permissions.
    pub(super) fn for_search(folder: Option<&Path>) -> Result<Self> {
        let is_writable = |folder: &Path| {
            os::private_folders().recursive(true).create(folder).is_ok()
                && tempfile::tempfile_in(folder).is_ok()
        };
        match Self::new(folder) {
            Ok(pool) if folder.is_some() || is_writable(&pool.0) => return Ok(pool),
            Err(error) if folder.is_some() => return Err(error),
            _ => {}
        }
        let name = format!("agentcov-sandboxes-{}", unique_name(&home().unwrap_or_default()));
        let pool = Self::new(Some(&std::env::temp_dir().join(name)))?;
        tracing::debug!(folder = %pool.0.display(), "the cache folder cannot be written");
        // Other users can make folders here too.
        if is_writable(&pool.0)
            && fs::symlink_metadata(&pool.0).is_ok_and(|found| found.is_dir() && is_own(&found))
        {
            return Ok(pool);
        }
        Err(hinted(
            format!("cannot keep sandboxes in the cache folder or in {}", pool.0.display()),
            ELSEWHERE,
        ))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// A file whose time says when the pool was last tidied. The first lease makes it.
    pub fn stamp(&self) -> PathBuf {
        self.0.join(".agentcov-tidied")
    }

    pub(super) fn lease(&self, worktree: &Path) -> Result<Lease> {
        if self
            .0
            .ancestors()
            .find_map(|folder| folder.canonicalize().ok())
            .is_some_and(|at| at.starts_with(worktree))
        {
            return Err(hinted(
                format!("the sandbox folder {} is inside the project", self.0.display()),
                ELSEWHERE,
            ));
        }
        let project_folder = self.0.join(unique_name(worktree));
        let unusable = |cause: String| {
            hinted(format!("cannot keep sandboxes in {}: {cause}", self.0.display()), ELSEWHERE)
        };
        os::private_folders()
            .recursive(true)
            .create(&project_folder)
            .map_err(|error| unusable(error.to_string()))?;
        // Sandboxes hold secrets and are run from, so nobody else may have made this folder.
        let found = fs::symlink_metadata(&project_folder)?;
        if !found.is_dir() || !is_own(&found) {
            return Err(unusable(format!("{} is not a folder of yours", project_folder.display())));
        }
        os::set_mode(&project_folder, 0o700)?;
        let project_folder = project_folder.canonicalize()?;
        // It fails when the stamp is there already, and without one the pool is merely tidied sooner.
        let _ = fs::File::create_new(self.stamp());
        for number in 0u32.. {
            if let Some(lease) = Lease::try_take(project_folder.join(number.to_string()))? {
                lease.lock.file().set_len(0)?;
                lease.lock.file().write_all(os::bytes_of(worktree))?;
                disk::make_folder(&lease.folder)?;
                return Ok(lease);
            }
        }
        Err(unusable("all are in use".to_owned()))
    }

    /// The sandboxes of every project that are not in use.
    pub fn idle(&self) -> Result<Vec<IdleSandbox>> {
        let mut idle = Vec::new();
        let entries = walkdir::WalkDir::new(&self.0)
            .min_depth(2)
            .max_depth(2)
            .sort_by_file_name()
            .into_iter()
            .flatten();
        for folder in entries.filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path) {
            // `--sandbox-dir` may name a folder that holds other things too.
            let Ok(worktree) = fs::read(folder.with_extension("lock")) else { continue };
            let worktree = os::into_path(worktree);
            if !folder.parent().is_some_and(|project_folder| project_folder.ends_with(unique_name(&worktree)))
            {
                continue;
            }
            let Some(lease) = Lease::try_take(folder.clone())? else { continue };
            let last_used = lease.lock.file().metadata()?.modified()?.into();
            drop(lease);
            idle.push(IdleSandbox { bytes: bytes_in(&folder), folder, worktree, last_used });
        }
        Ok(idle)
    }
}

impl IdleSandbox {
    /// Deletes it, unless a search has taken it since it was listed. Says whether it did.
    pub fn remove(&self) -> Result<bool> {
        let Some(lease) = Lease::try_take(self.folder.clone())? else { return Ok(false) };
        // Without its record, whatever an interruption leaves of it is not trusted.
        disk::remove(&lease.record())?;
        disk::remove_large(&lease.folder)
            .with_context(|| format!("cannot remove {}", self.folder.display()))?;
        Ok(true)
    }
}

impl Lease {
    fn try_take(folder: PathBuf) -> Result<Option<Self>> {
        Ok(Lock::attempt(&folder.with_extension("lock"))?.map(|lock| Self { folder, lock }))
    }

    /// The file that says what the sandbox holds.
    pub fn record(&self) -> PathBuf {
        self.folder.join("contents")
    }
}
