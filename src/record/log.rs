//! Where hooks and the refresh, which have no terminal, say what went wrong.

use std::fs::{self, OpenOptions};
use std::io::Write;

use crate::model::Timestamp;
use crate::project::Project;

/// A log that has grown past this starts afresh.
const MAX_BYTES: u64 = 256 << 10;

/// A failure to log has nowhere to go, and is dropped.
pub fn append(project: &Project, message: &str) {
    let path = project.hook_log_file();
    if path.metadata().is_ok_and(|log| log.len() > MAX_BYTES) {
        fs::remove_file(&path).ok();
    }
    let line = format!("{} {}\n", Timestamp::now(), message.replace('\n', " "));
    OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut log| log.write_all(line.as_bytes()))
        .ok();
}

/// The lines of the log, oldest first.
pub fn read(project: &Project) -> Vec<String> {
    let log = fs::read(project.hook_log_file()).unwrap_or_default();
    String::from_utf8_lossy(&log).lines().map(String::from).collect()
}
