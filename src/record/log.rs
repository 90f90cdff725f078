//! The log of failures in hooks and background work, which have no terminal. `doctor` shows it.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::model::Timestamp;
use crate::platform::disk::touch;
use crate::platform::folder::Access;
use crate::project::Project;

/// A larger log is renamed, replacing the one renamed before, and a new one is started.
const MAX_BYTES: u64 = 256 << 10;
/// An empty file, which fits even on a full disk. Its time is that of the last line that was lost.
const LOST: &str = "hooks.lost";

/// Never fails, since there is nowhere left to report that. The message may be that the store cannot
/// be trusted, so no link is followed.
pub fn append(project: &Project, message: &str) {
    let Ok(Some(store)) = project.repository.open_store() else { return };
    let [previous, current] = files(project).map(|file| PathBuf::from(file.file_name().unwrap_or_default()));
    let open = || store.open_file(&current, Access::Append);
    if open().and_then(|log| log.metadata()).is_ok_and(|log| log.len() > MAX_BYTES) {
        store.rename(&current, previous).ok();
    }
    let line = format!("{} {}\n", Timestamp::now(), message.replace('\n', " "));
    if open().and_then(|mut log| log.write_all(line.as_bytes())).is_err() {
        store.open_file(LOST, Access::Update).and_then(|lost| touch(&lost)).ok();
    }
}

/// The lines of the log, oldest first. A file that cannot be read gives a line that says so.
pub fn read(project: &Project) -> Vec<String> {
    let mut lines = Vec::new();
    for file in files(project) {
        match fs::read(&file) {
            Ok(text) => lines.extend(String::from_utf8_lossy(&text).lines().map(String::from)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => lines.push(format!("cannot read {}: {error}", file.display())),
        }
    }
    if let Ok(at) = project.store_dir().join(LOST).metadata().and_then(|lost| lost.modified()) {
        let line = format!("{} events may be missing: a failure could not be logged", Timestamp::from(at));
        lines.insert(lines.partition_point(|earlier| *earlier < line), line);
    }
    lines
}

/// A glob that matches every file of the log.
pub fn glob(project: &Project) -> PathBuf {
    project.hook_log_file().with_extension("*")
}

/// The rotated log, then the current one.
fn files(project: &Project) -> [PathBuf; 2] {
    let current = project.hook_log_file();
    [current.with_extension("log.1"), current]
}
