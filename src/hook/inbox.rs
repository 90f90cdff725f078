//! The file that hooks append to, and that ingest reads and removes.
//!
//! Each line is one `Record`. Payloads are raw, so they are kept only until ingest has committed them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::agents::{hook_event, lossy_json};
use crate::model::{HookEvent, RelPath, Timestamp, TreeId, WorktreeId};
use crate::repo::{Lock, Repository, Worktree};
use crate::snapshot::LockedWorkingCopy;
use crate::sys::disk::not_through_link;
use crate::sys::folder::{self, Replace, if_present};

const OPEN_FILE: &str = "open.jsonl";
const TAKEN_PREFIX: &str = "taken-";
const PAYLOAD_KEY: &[u8] = br#","payload":"#;

/// A line without its last field, `payload`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    /// Nanoseconds by the file system's clock.
    pub at: i64,
    pub agent: String,
    /// The payload may leave it to the hook's environment, which ingest does not share.
    pub session: Option<String>,
    #[serde(default)]
    pub worktree: WorktreeId,
    /// The worktree's folder when the hook ran. It may since have been renamed or removed.
    pub root: Option<String>,
    /// The call touched several worktrees of this repository, and an earlier line holds it too.
    #[serde(default)]
    pub is_extra: bool,
    /// Of that worktree. Absent when the event can change no file, or the capture failed.
    pub captured: Option<Captured>,
}

impl Record {
    /// Without its time and its capture.
    pub(super) fn new(agent: &str, session: &str, worktree: &Worktree) -> Self {
        Self {
            at: 0,
            agent: agent.into(),
            session: Some(session.into()),
            worktree: worktree.id.clone(),
            root: worktree.root.to_str().map(str::to_owned),
            is_extra: false,
            captured: None,
        }
    }

    /// The whole line. Its leading line break separates it from one that a kill left unfinished.
    pub fn line_with(&self, payload: &[u8]) -> Result<Vec<u8>> {
        let mut line = vec![b'\n'];
        serde_json::to_writer(&mut line, self)?;
        line.pop();
        line.extend_from_slice(PAYLOAD_KEY);
        line.extend(payload.iter().map(|&byte| if byte == b'\n' { b' ' } else { byte }));
        line.extend_from_slice(b"}\n");
        Ok(line)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Captured {
    /// The state of the previous record that has one, from any session.
    pub before: Option<TreeId>,
    pub tree: TreeId,
    /// The files that differ between the two, each with the latest time at which it can have changed.
    /// For the very first capture, those that changed while it was being made.
    pub changed: Vec<(RelPath, i64)>,
}

impl Captured {
    pub fn new(working_copy: &LockedWorkingCopy<'_>, before: Option<TreeId>, tree: TreeId) -> Result<Self> {
        let Some(base) = before else {
            let changed =
                working_copy.late_changes().into_iter().map(|(path, time)| (path, time.0)).collect();
            return Ok(Self { before, tree, changed });
        };
        let changes = working_copy.snapshots.diff(base, tree)?;
        let times = working_copy.change_times(base, &changes)?;
        let changed = changes.into_iter().zip(times).map(|(change, time)| (change.path, time.0)).collect();
        Ok(Self { before, tree, changed })
    }
}

pub fn event_of(hooked: &str, payload: &[u8]) -> Option<(&'static str, HookEvent)> {
    hook_event(hooked, &json_of(payload)).map(|(agent, event)| (agent.as_str(), event))
}

/// Null if the payload is not JSON.
pub(super) fn json_of(payload: &[u8]) -> Value {
    serde_json::from_str(&lossy_json(payload)).unwrap_or(Value::Null)
}

/// The inbox, ready to be appended to.
pub(super) struct Inbox<'a> {
    worktree: &'a Worktree,
    lock: Option<Lock>,
}

impl<'a> Inbox<'a> {
    pub fn lock(worktree: &'a Worktree) -> Result<Self> {
        Ok(Self { worktree, lock: Some(Lock::wait(&lock_file(worktree))?) })
    }

    /// Goes without the lock if another process holds it. A line is one write in append mode, so it
    /// still arrives whole, though perhaps out of order.
    pub fn without_waiting(worktree: &'a Worktree) -> Result<Self> {
        Ok(Self { worktree, lock: Lock::attempt(&lock_file(worktree))? })
    }

    pub fn append(&self, record: Record, payload: &[u8]) -> Result<()> {
        let at = match &self.lock {
            Some(lock) => lock.file_system_time()?,
            None => Timestamp::now(),
        };
        let line = Record { at: at.0, ..record }.line_with(payload)?;
        let file = not_through_link()
            .create(true)
            .append(true)
            .open(self.worktree.repository.inbox_dir().join(OPEN_FILE));
        file.and_then(|mut file| file.write_all(&line)).context("cannot append to the inbox")
    }
}

/// A line's record and payload. `None` if a kill left the line unfinished.
pub fn parse(line: &[u8]) -> Option<(Record, &[u8])> {
    let (head, rest) = line.split_at(memchr::memmem::find(line, PAYLOAD_KEY)?);
    let record = serde_json::from_slice(&[head, b"}"].concat()).ok()?;
    Some((record, rest[PAYLOAD_KEY.len()..].strip_suffix(b"}")?))
}

/// The states named by records that have not been ingested yet.
pub fn named_trees(worktree: &Worktree) -> Result<Vec<TreeId>> {
    let mut trees = Vec::new();
    for entry in fs::read_dir(worktree.repository.inbox_dir())? {
        let file = match fs::File::open(entry?.path()) {
            // Another command has just ingested it.
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => continue,
            file => file?,
        };
        for line in BufReader::new(file).split(b'\n') {
            let captured = parse(&line?).and_then(|(record, _)| record.captured);
            trees.extend(
                captured.into_iter().flat_map(|captured| captured.before.into_iter().chain([captured.tree])),
            );
        }
    }
    Ok(trees)
}

/// Whether a hook has fired since the inbox was last taken.
pub fn has_news(worktree: &Worktree) -> bool {
    worktree.repository.inbox_dir().join(OPEN_FILE).exists()
}

/// Closes the open file, and returns all closed ones, oldest first. No name is ever used twice. The
/// caller removes each file once it is ingested.
pub fn take(worktree: &Worktree) -> Result<Vec<PathBuf>> {
    let folder = worktree.repository.inbox_dir();
    let _lock = Inbox::lock(worktree)?;
    let mut taken = Vec::new();
    for entry in fs::read_dir(&folder)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(TAKEN_PREFIX) {
            taken.push(entry.path());
        }
    }
    taken.sort();
    if folder.join(OPEN_FILE).exists() {
        let closed = folder.join(format!("{TAKEN_PREFIX}{:020}.jsonl", Timestamp::now().0));
        fs::rename(folder.join(OPEN_FILE), &closed).context("cannot take the inbox")?;
        taken.push(closed);
    }
    Ok(taken)
}

/// Moves the records that wait in the former store of a linked worktree to the repository's inbox.
/// `committed` names a file that was ingested there, and was left behind by a kill.
pub fn adopt(former: &Repository, worktree: &Worktree, committed: Option<&str>) -> Result<()> {
    for entry in if_present(fs::read_dir(former.inbox_dir()))?.into_iter().flatten() {
        let source = entry?.path();
        if committed.is_some_and(|name| source.ends_with(name)) {
            continue;
        }
        let (mut first_at, mut lines) = (None, Vec::new());
        for (record, payload) in fs::read(&source)?.split(|&byte| byte == b'\n').filter_map(parse) {
            first_at.get_or_insert(record.at);
            let root = record.root.or_else(|| worktree.root.to_str().map(str::to_owned));
            lines.extend(Record { worktree: worktree.id.clone(), root, ..record }.line_with(payload)?);
        }
        if let Some(at) = first_at {
            // The name depends only on the records, so doing this again replaces the same file.
            let name = format!("{TAKEN_PREFIX}{at:020}-{}.jsonl", worktree.id);
            let how = Replace::default().private().durable();
            folder::replace(&worktree.repository.inbox_dir().join(name), how, |file| file.write_all(&lines))?;
            fs::remove_file(source)?;
        }
    }
    Ok(())
}

fn lock_file(worktree: &Worktree) -> PathBuf {
    worktree.repository.inbox_dir().join("lock")
}
