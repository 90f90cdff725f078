//! What happens between two moments of one ingest, where no command can be made to stop.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::*;
use crate::agents::{self, Transcript};
use crate::repo::Config;

/// A project in which Claude Code has written `early.py`.
struct Scratch {
    _top: tempfile::TempDir,
    worktree: Worktree,
    store: Store,
    snapshots: SnapshotStore,
    path: PathBuf,
}

impl Scratch {
    fn new() -> (Self, Transcript) {
        let top = tempfile::tempdir().unwrap();
        let (root, path) = (top.path().canonicalize().unwrap().join("shop"), top.path().join("late.jsonl"));
        fs::create_dir(&root).unwrap();
        let worktree = Worktree::new(root, Config::default());
        worktree.create_store().unwrap();
        let (snapshots, store) = (
            SnapshotStore::open(&worktree.repository.snapshots_dir()).unwrap(),
            Store::open(&worktree.repository.database_file()).unwrap(),
        );
        let scratch = Self { _top: top, worktree, store, snapshots, path };
        scratch.append(&scratch.write("early.py"));
        let transcript = agents::named("claude").unwrap().identify(&scratch.path).unwrap().remove(0);
        (scratch, transcript)
    }

    /// Writes a file, and gives the rows that tell of it.
    fn write(&self, name: &str) -> String {
        let root = &self.worktree.root;
        fs::write(root.join(name), "new\n").unwrap();
        let row = |kind: &str, block: Value| {
            let message = json!({"role": kind, "content": [block]});
            json!({"type": kind, "sessionId": "late", "cwd": root, "timestamp": Timestamp::now(), "message": message})
        };
        let input = json!({"file_path": root.join(name), "content": "new\n"});
        let call = row("assistant", json!({"type": "tool_use", "id": name, "name": "Write", "input": input}));
        let result = row("user", json!({"type": "tool_result", "tool_use_id": name, "content": "done"}));
        format!("{call}\n{result}\n")
    }

    fn append(&self, rows: &str) {
        let mut file = fs::OpenOptions::new().create(true).append(true).open(&self.path).unwrap();
        file.write_all(rows.as_bytes()).unwrap();
        // The disk's own clock may be a tick behind.
        file.set_modified(SystemTime::now()).unwrap();
    }

    fn ingest(&self) -> Ingest<'_> {
        Ingest::catch_up(&self.worktree, &self.store, &self.snapshots).unwrap()
    }

    /// Sorted, since they are made too close together for the clock to order them.
    fn changes(&self, session: &SessionId) -> Value {
        let steps = self.store.steps(session).unwrap();
        let mut changes: Vec<_> = steps[1..].iter().map(|step| json!([step.kind, step.files])).collect();
        changes.sort_by_key(Value::to_string);
        changes.into()
    }
}

#[test]
fn an_edit_that_reaches_the_transcript_after_the_capture_keeps_its_change() {
    let (scratch, transcript) = Scratch::new();
    scratch.ingest().backfill(&transcript).unwrap();

    let late = scratch.write("late.py");
    fs::write(scratch.worktree.root.join("yours.py"), "by hand\n").unwrap();
    let ingest = scratch.ingest();
    scratch.append(&late);
    ingest.add_present(&transcript.session, "claude", StepKind::Outside, "").unwrap();

    let wanted = json!([["call", ["early.py"]], ["call", ["late.py"]], ["outside", ["yours.py"]]]);
    assert_eq!(scratch.changes(&transcript.session), wanted);
}

#[test]
fn a_transcript_that_grew_after_its_early_reading_is_read_again() {
    let (scratch, transcript) = Scratch::new();
    let early = EarlyReading::of(&transcript);
    assert!(early.is_some());
    scratch.append(&scratch.write("late.py"));

    let transcripts = [transcript];
    scratch
        .ingest()
        .backfill_each(&transcripts, ImportOptions { early, ..ImportOptions::default() }, |_, imported| {
            drop(imported.unwrap())
        })
        .unwrap();

    assert_eq!(
        scratch.changes(&transcripts[0].session),
        json!([["call", ["early.py"]], ["call", ["late.py"]]])
    );
}
