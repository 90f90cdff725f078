//! The copies that Claude Code takes of a file just before its first edit. They keep exact bytes,
//! and exist for files too large for the transcript to quote.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;

use crate::agents::Transcript;
use crate::agents::shared::{folders, jsonl};
use crate::model::{Before, Timestamp};

pub struct Backups {
    folder: Option<PathBuf>,
    /// By path, which is absolute or relative to the folder in which the session began.
    known: BTreeMap<String, Backup>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Backup {
    /// None when the file did not exist.
    backup_file_name: Option<String>,
    backup_time: Timestamp,
}

/// Old versions list every backup again in a snapshot; new ones add each in a delta.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Row {
    snapshot: Option<Box<Row>>,
    tracked_file_backups: BTreeMap<String, Backup>,
    tracking_path: Option<String>,
    backup: Option<Backup>,
}

impl Backups {
    pub fn new(transcript: &Transcript) -> Self {
        let projects =
            transcript.path.ancestors().nth(2).filter(|folder| folders::name(folder) == "projects");
        let session = transcript.path.file_stem().zip(projects);
        let folder = session.map(|(session, projects)| projects.with_file_name("file-history").join(session));
        Self { folder, known: BTreeMap::new() }
    }

    pub fn note(&mut self, text: &str) -> serde_json::Result<()> {
        let row: Row = serde_json::from_str(text)?;
        self.known.extend(row.snapshot.into_iter().flat_map(|snapshot| snapshot.tracked_file_backups));
        self.known.extend(row.tracking_path.zip(row.backup));
        Ok(())
    }

    /// Only a backup taken during the call counts: a command may have changed the file since an
    /// earlier one. Each is given out once, to the first of several parallel edits.
    pub fn take(&mut self, path: &str, started: Timestamp, ended: Timestamp) -> Option<Before> {
        let names = |tracked: &str| {
            path.strip_suffix(tracked).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
        };
        let fits = |tracked: &String, backup: &Backup| {
            names(tracked) && (started..=ended).contains(&backup.backup_time)
        };
        let tracked =
            self.known.iter().filter(|(tracked, backup)| fits(tracked, backup)).map(|(tracked, _)| tracked);
        let tracked = tracked.max_by_key(|tracked| tracked.len())?.clone();
        let Some(name) = self.known.remove(&tracked)?.backup_file_name else { return Some(Before::Absent) };
        if !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'@') {
            return None;
        }
        let copy = self.folder.as_ref()?.join(name);
        let found = copy.symlink_metadata().ok()?;
        if !found.is_file() || found.len() > jsonl::MAX_RECORD_BYTES as u64 {
            return None;
        }
        std::fs::read_to_string(copy).ok().map(Before::Text)
    }
}
