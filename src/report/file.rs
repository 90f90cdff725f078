//! Puts a report on disk.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Replaces the file at `path` whole, so that a reader sees the old report or the new one. A link
/// there is replaced, not followed, since a repository may have planted it. A pipe or a device,
/// such as `/dev/stdout`, is written to.
pub fn replace(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
    let fill = |file: &File| -> Result<()> {
        let mut out = BufWriter::with_capacity(1 << 18, file);
        write(&mut out)?;
        Ok(out.flush()?)
    };
    let replace = || {
        let old = path.symlink_metadata().ok().filter(|old| !old.is_symlink() || path.starts_with("/dev"));
        match &old {
            Some(old) if old.is_dir() => bail!("it is a folder"),
            Some(old) if !old.is_file() => {
                return fill(&File::options().append(true).open(path)?);
            }
            _ => {}
        }
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let file = tempfile::Builder::new()
            .prefix(crate::ledger::UNFINISHED_PREFIX)
            .permissions(permissions)
            .tempfile_in(folder)?;
        fill(file.as_file())?;
        Ok(file.persist(path).map(drop).map_err(|failed| failed.error)?)
    };
    replace().with_context(|| format!("cannot write {}", path.display()))
}
