//! Changing a file that belongs to the user: planned first, backed up, then replaced at once.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::agents::shared::folders;
use crate::model::{Timestamp, hinted};
use crate::sys::folder::{self, Replace};

/// Whose settings are changed.
#[derive(Clone, Copy, Debug)]
pub enum Scope<'a> {
    User,
    /// The project with this root, whose settings may be committed and shared.
    Repo(&'a Path),
}

/// The error for a file that we will not change, because we cannot tell what it means.
pub(super) fn refusal(path: &Path, error: &anyhow::Error) -> anyhow::Error {
    hinted(format!("cannot use {}: {error}", path.display()), "it is unchanged; correct it, and try again")
}

/// A file as it is and as it should be; `None` is no file.
#[derive(Clone, Debug)]
pub struct Rewrite {
    pub path: PathBuf,
    pub before: Option<String>,
    pub after: Option<String>,
    /// A new file is for its owner alone.
    pub is_private: bool,
    pub is_executable: bool,
    pub needs_backup: bool,
}

impl Rewrite {
    /// One that changes nothing yet.
    pub fn of(path: PathBuf) -> Result<Self> {
        let before = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                return Err(hinted(
                    format!("{} is not UTF-8 text", path.display()),
                    "save it as UTF-8, and try again",
                ));
            }
            text => Some(text.with_context(|| format!("cannot read {}", path.display()))?),
        };
        Ok(Self {
            path,
            after: before.clone(),
            before,
            is_private: false,
            is_executable: false,
            needs_backup: true,
        })
    }

    pub fn changes(&self) -> bool {
        self.before != self.after
    }

    /// Makes the change, and returns where the old content was copied. A link stays a link, and a
    /// file keeps its mode.
    pub fn write(&self) -> Result<Option<PathBuf>> {
        if !self.changes() {
            return Ok(None);
        }
        self.replace().with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn replace(&self) -> Result<Option<PathBuf>> {
        ensure!(Self::of(self.path.clone())?.before == self.before, "another program has just changed it");
        let folder = folders::parent(&self.path);
        // A link may lead to a file that does not exist yet.
        let target = fs::canonicalize(&self.path)
            .or_else(|_| fs::read_link(&self.path).map(|link| folder.join(link)))
            .unwrap_or_else(|_| self.path.clone());
        let permissions = fs::metadata(&target).map(|found| found.permissions()).ok();
        ensure!(permissions.as_ref().is_none_or(|permissions| !permissions.readonly()), "it is read-only");
        let backup = (self.before.is_some() && self.needs_backup).then(|| self.back_up()).transpose()?;
        let Some(text) = &self.after else {
            fs::remove_file(&self.path)?;
            return Ok(backup);
        };
        fs::create_dir_all(folders::parent(&target))?;
        let how = if self.is_private { Replace::default().private() } else { Replace::default() };
        let how = if self.is_executable { how.executable() } else { how };
        folder::replace(&target, how.durable(), |file| file.write_all(text.as_bytes()))?;
        Ok(backup)
    }

    fn back_up(&self) -> Result<PathBuf> {
        let named = |time: Timestamp| {
            let digits: String = time.to_string().chars().filter(char::is_ascii_digit).take(14).collect();
            self.path.with_file_name(backup_prefix(&self.path) + &digits)
        };
        let mut time = Timestamp::now();
        while named(time).symlink_metadata().is_ok() {
            time = time.plus_seconds(1);
        }
        fs::copy(&self.path, named(time))?;
        Ok(named(time))
    }

    /// What the file held before the last change that we made to it.
    pub fn last_backup(&self) -> Option<String> {
        let prefix = backup_prefix(&self.path);
        fs::read_to_string(
            folders::files(folders::parent(&self.path), 1, |name| name.starts_with(&prefix)).last()?,
        )
        .ok()
    }
}

fn backup_prefix(path: &Path) -> String {
    format!("{}.bak.", folders::name(path))
}
