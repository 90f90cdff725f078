//! Puts a report on disk.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::repo::Worktree;
use crate::sys::folder::{Replace, if_present};

/// The path that stands for the process's own standard output.
pub const STANDARD_OUTPUT: &str = "/dev/stdout";

/// Replaces the file at `path` whole, so that a reader sees the old report or the new one. No link in the
/// worktree is followed, since a repository may have planted it. A pipe or a device is written to.
pub fn replace(
    worktree: &Worktree,
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let fill = |file: &File| -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let replace = || {
        // Opening it by name would fail if it is a socket, as it is under Node.
        if path == Path::new(STANDARD_OUTPUT) {
            return fill(&crate::sys::os::standard_output()?);
        }
        if let Some(old) = if_present(path.symlink_metadata())? {
            if old.is_dir() {
                bail!("it is a folder");
            }
            let is_stream = if old.is_symlink() { path.starts_with("/dev") } else { !old.is_file() };
            if is_stream {
                worktree.check_stays_inside(path)?;
                return fill(&File::options().append(true).open(path)?);
            }
        }
        worktree.replace_file(path, Replace::default(), |file| fill(file))
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
