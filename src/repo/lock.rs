//! File locks. The operating system releases them when their holder dies, so none is ever stale.

use std::fs::{File, TryLockError};
use std::path::Path;

use anyhow::{Context, Result};

use crate::sys::disk::not_through_link;

/// Held until dropped. The file is never removed, so every holder locks the same one.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    pub fn wait(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// A shared lock: others can `share` it too, but nobody gets it through `wait` or `attempt` meanwhile.
    pub fn share(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock_shared().with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self(file))
    }

    /// `None` when another holds it.
    pub fn attempt(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }

    pub fn file(&self) -> &File {
        &self.0
    }

    /// The current time by the file system's clock. That clock is coarse and may be another
    /// machine's, so the times of files can be compared only with this.
    pub fn file_system_time(&self) -> Result<crate::model::Timestamp> {
        Ok(crate::sys::disk::touch(&self.0)?)
    }
}

fn open(path: &Path) -> Result<File> {
    let file = not_through_link().read(true).write(true).create(true).truncate(false).open(path);
    file.with_context(|| format!("cannot open {}", path.display()))
}
