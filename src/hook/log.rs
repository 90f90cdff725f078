//! The log of failures in hooks and background work, which have no terminal. `doctor` shows it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::model::Timestamp;
use crate::repo::Worktree;
use crate::sys::disk::touch;
use crate::sys::folder::Access;

/// A larger log is renamed, replacing the one renamed before, and a new one is started.
const MAX_BYTES: u64 = 256 << 10;
/// An empty file, which fits even on a full disk. Its time is that of the last line that was lost.
const LOST: &str = "hooks.lost";

pub const DEBUG_VARIABLE: &str = "AGENTCOV_LOG";
/// Follows the time on lines of the debug log, which are not failures.
const DEBUG_MARK: &str = "debug: ";

/// Which events the debug log should hold. `None` when it is off.
pub fn debug_filter() -> Option<String> {
    std::env::var(DEBUG_VARIABLE).ok().filter(|filter| !filter.is_empty())
}

pub fn append_debug(worktree: &Worktree, line: &str) {
    append(worktree, &[DEBUG_MARK, line].concat());
}

/// Never fails, since there is nowhere left to report that. The message may be that the store cannot
/// be trusted, so no link is followed.
pub fn append(worktree: &Worktree, message: &str) {
    let Ok(Some(store)) = worktree.repository.open_store() else { return };
    let [previous, current] = files(worktree).map(|file| PathBuf::from(file.file_name().unwrap_or_default()));
    let open = || store.open_file(&current, Access::Append);
    if open().and_then(|log| log.metadata()).is_ok_and(|log| log.len() > MAX_BYTES) {
        store.rename(&current, previous).ok();
    }
    let line = format!("{} {}\n", Timestamp::now(), message.replace('\n', " "));
    if open().and_then(|mut log| log.write_all(line.as_bytes())).is_err() {
        store.open_file(LOST, Access::Update).and_then(|lost| touch(&lost)).ok();
    }
}

/// The failures in the log, oldest first. A file that cannot be read gives a line that says so.
pub fn read(worktree: &Worktree) -> Vec<String> {
    let mut lines = Vec::new();
    for file in files(worktree) {
        match read_in_store(worktree, &file) {
            Ok(text) => lines.extend(String::from_utf8_lossy(&text).lines().map(String::from)),
            Err(error) => lines.push(format!("cannot read {}: {error}", file.display())),
        }
    }
    lines.retain(|line| line.split_once(' ').is_none_or(|(_, message)| !message.starts_with(DEBUG_MARK)));
    if let Ok(at) = worktree.repository.store_dir().join(LOST).metadata().and_then(|lost| lost.modified()) {
        let line = format!("{} events may be missing: a failure could not be logged", Timestamp::from(at));
        lines.insert(lines.partition_point(|earlier| *earlier < line), line);
    }
    lines
}

/// Through no link, which would have `doctor` print some other file.
fn read_in_store(worktree: &Worktree, file: &Path) -> io::Result<Vec<u8>> {
    let Ok(Some(store)) = worktree.repository.open_store() else { return Ok(Vec::new()) };
    Ok(store.read(file.file_name().unwrap_or_default())?.unwrap_or_default())
}

/// A glob that matches every file of the log.
pub fn glob(worktree: &Worktree) -> PathBuf {
    worktree.repository.hook_log_file().with_extension("*")
}

/// The rotated log, then the current one.
fn files(worktree: &Worktree) -> [PathBuf; 2] {
    let current = worktree.repository.hook_log_file();
    [current.with_extension("log.1"), current]
}
