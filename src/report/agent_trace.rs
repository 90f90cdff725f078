//! Agent Trace 0.1.0: which lines of today's files each session wrote.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use crate::coverage::Recording;
use crate::history::{History, OriginKind};
use crate::model::{BlobId, FileMode, LineSet, RelPath, Session, Timestamp, TreeId, count_lines};
use crate::repo::Git;

/// The start of a model's name, and who provides it.
const PROVIDERS: [(&str, &str); 3] = [("claude", "anthropic"), ("gpt", "openai"), ("gemini", "google")];
const MAX_MODEL_BYTES: usize = 250;

pub fn write(out: impl Write, record: Recording<'_>, present: TreeId, sessions: &[Session]) -> Result<()> {
    let Recording { worktree, store, snapshots } = record;
    let history = History::new(worktree, store, snapshots)?;
    let mut paths = BTreeSet::new();
    for session in store.sessions()? {
        paths.extend(store.steps(&session.id)?.into_iter().flat_map(|step| step.files));
    }
    let (mut files, mut contents) = (Vec::new(), Vec::new());
    for path in paths {
        let Some(entry) = snapshots.entry(present, &path)?.filter(|entry| entry.mode != FileMode::Link)
        else {
            continue;
        };
        let Some(count @ 1..) = count_lines(&snapshots.blob(entry.blob)?) else { continue };
        let mut written = BTreeMap::<usize, LineSet>::new();
        for found in history.lines(&path, present, &LineSet::span(1, count), None)? {
            if let (OriginKind::Step, Some(step)) = (found.origin.kind, &found.origin.step)
                && let Some(index) = sessions.iter().position(|session| session.id == step.session)
            {
                written.entry(index).or_default().add_all(&found.lines);
            }
        }
        if !written.is_empty() {
            let conversations = written.iter().map(|(index, lines)| conversation(&sessions[*index], lines));
            files.push(json!({"path": path, "conversations": Vec::from_iter(conversations)}));
            contents.push((path, entry.blob));
        }
    }
    let mut trace = json!({
        "version": "0.1.0",
        "id": random_uuid()?,
        "timestamp": Timestamp::now(),
        "tool": {"name": "agentcov", "version": env!("CARGO_PKG_VERSION")},
        "files": files,
    });
    if let Some(revision) = Git::open(worktree)?.and_then(|git| head_if_it_has(&git, &contents)) {
        trace["vcs"] = json!({"type": "git", "revision": revision});
    }
    Ok(serde_json::to_writer_pretty(out, &trace)?)
}

fn conversation(session: &Session, lines: &LineSet) -> Value {
    let ranges = lines.ranges().iter().map(|range| json!({"start_line": range.start, "end_line": range.end}));
    // Steps that were recorded by hand do not say who made them.
    let mut contributor = json!({"type": if session.agent == "manual" { "unknown" } else { "ai" }});
    if let [model] = &session.models[..]
        && let Some(id) = model_id(model)
    {
        contributor["model_id"] = id.into();
    }
    let escape = |byte: u8| {
        if byte.is_ascii_alphanumeric() || byte == b'-' {
            char::from(byte).into()
        } else {
            format!("%{byte:02X}")
        }
    };
    let url = format!("agentcov:session/{}", String::from_iter(session.id.0.bytes().map(escape)));
    json!({"url": url, "contributor": contributor, "ranges": Vec::from_iter(ranges)})
}

/// As `provider/model`. `None` when the provider is not known.
fn model_id(model: &str) -> Option<String> {
    let provider = || PROVIDERS.iter().find(|(start, _)| model.starts_with(start));
    let id = if model.contains('/') { model.to_owned() } else { format!("{}/{model}", provider()?.1) };
    (id.len() <= MAX_MODEL_BYTES).then_some(id)
}

/// Line numbers are taken to be those of the revision, so none is named while they would be wrong for it.
fn head_if_it_has(git: &Git, contents: &[(RelPath, BlobId)]) -> Option<String> {
    let head = git.commit("HEAD")?;
    let tree = git.0.find_commit(head).ok()?.tree().ok()?;
    let is_committed = |(path, blob): &(RelPath, BlobId)| matches!(tree.lookup_entry_by_path(path.as_str()), Ok(Some(entry)) if entry.object_id() == blob.0);
    contents.iter().all(is_committed).then(|| head.to_string())
}

fn random_uuid() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| anyhow::anyhow!("cannot get random bytes: {error}"))?;
    // Version 4, of the usual variant.
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    Ok([&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
}
