//! The log of failures in hooks and background work, which have no terminal. `doctor` shows it.

use std::fs::{self, OpenOptions};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use crate::model::Timestamp;
use crate::project::Project;

/// A larger log is renamed, replacing the one renamed before, and a new one is started.
const MAX_BYTES: u64 = 256 << 10;
/// An empty file, which fits even on a full disk. Its time is that of the last line that was lost.
const LOST: &str = "hooks.lost";

/// Never fails, since there is nowhere left to report that.
pub fn append(project: &Project, message: &str) {
    let [previous, current] = files(project);
    if current.metadata().is_ok_and(|log| log.len() > MAX_BYTES) {
        fs::rename(&current, previous).ok();
    }
    let line = format!("{} {}\n", Timestamp::now(), message.replace('\n', " "));
    let log = OpenOptions::new().create(true).append(true).open(current);
    if log.and_then(|mut log| log.write_all(line.as_bytes())).is_err() {
        fs::write(project.store_dir().join(LOST), "").ok();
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
