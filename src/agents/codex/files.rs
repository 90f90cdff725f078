//! Which rollout files make up a session. They are named `rollout-TIME-THREAD[_ROLLOUT].jsonl`, and
//! may be archived or compressed at any time.

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::record::{Payload, Record};
use crate::agents::shared::loose::parsed;
use crate::agents::shared::{folders, jsonl};
use crate::agents::{AgentName, Transcript};
use crate::model::{SessionId, Timestamp};

/// What a rollout's first record says.
pub struct Header {
    pub transcript: Transcript,
    /// The thread that began this one as a subagent.
    pub parent: Option<String>,
}

impl Header {
    pub fn of(path: &Path) -> Result<Option<Self>> {
        let mut bare: Option<Self> = None;
        let mut items = 0;
        let header = jsonl::head(path, 8, |text| {
            let Ok(record) = serde_json::from_str::<Record<'_>>(text) else { return Continue(()) };
            if let ("session_meta", Some(meta)) = (&*record.r#type, &record.payload) {
                return Break(Self::from_meta(path, meta));
            }
            // The oldest files begin with an untyped record, and name their folder only to the model.
            let Ok(item) = serde_json::from_str::<Payload<'_>>(text) else { return Continue(()) };
            match &mut bare {
                None if item.r#type.is_empty() && !item.timestamp.is_empty() => {
                    bare = Self::from_meta(path, &item)
                }
                Some(header) if &*item.r#type == "message" || !record.record_type.is_empty() => {
                    items += 1;
                    header.transcript.cwd = header.transcript.cwd.take().or_else(|| folder_in(&item.text()));
                }
                _ => {}
            }
            Continue(())
        })?;
        Ok(if items > 0 { header.or(bare) } else { header })
    }

    fn from_meta(path: &Path, meta: &Payload<'_>) -> Option<Self> {
        let (source, git): (serde_json::Value, serde_json::Value) = (parsed(meta.source), parsed(meta.git));
        let spawner = source["subagent"]["thread_spawn"]["parent_thread_id"].as_str().map(str::to_owned);
        let transcript = Transcript {
            cwd: meta.cwd.given(),
            started: Timestamp::parse(&meta.timestamp).unwrap_or_default(),
            commit: git["commit_hash"].as_str().map(str::to_owned),
            forked_from: meta.forked_from_id.given().map(SessionId),
            ..Transcript::new(AgentName::Codex, meta.id.given()?, path)
        };
        Some(Self { transcript, parent: meta.parent_thread_id.given().or(spawner) })
    }

    pub fn id(&self) -> &str {
        &self.transcript.session.0
    }
}

/// The working folder in an `<environment_context>` message.
pub fn folder_in(message: &str) -> Option<String> {
    let mut lines = message.strip_prefix("<environment_context>")?.lines().map(str::trim);
    let folder = lines
        .find_map(|line| line.strip_prefix("<cwd>").or(line.strip_prefix("Current working directory: ")));
    folder.map(|folder| folder.trim_end_matches("</cwd>").to_owned())
}

/// Rollout files by name, which is by time.
pub struct Rollouts(Vec<PathBuf>);

impl Rollouts {
    /// `list` gives the files at most so many levels below a folder whose names a test takes.
    pub fn under(codex_home: &Path, list: impl Fn(&Path, usize, fn(&str) -> bool) -> Vec<PathBuf>) -> Self {
        Self::of(
            ["sessions", "archived_sessions"]
                .map(|name| list(&codex_home.join(name), 4, is_rollout))
                .concat(),
        )
    }

    /// Those of the same installation as `path` or, for a file copied elsewhere, those beside it.
    pub fn around(path: &Path) -> Self {
        let mut above = path.ancestors().skip(1).take(4);
        match above.find(|folder| matches!(folders::name(folder), "sessions" | "archived_sessions")) {
            Some(sessions) => Self::under(folders::parent(sessions), folders::files),
            None => Self::of(folders::files(folders::parent(path), 1, is_rollout)),
        }
    }

    fn of(mut paths: Vec<PathBuf>) -> Self {
        paths.sort_by(|a, b| folders::name(a).cmp(folders::name(b)));
        // A plain file sorts before its compressed twin, and is the one that Codex writes to.
        paths.dedup_by(|a, b| plain_name(a) == plain_name(b));
        Self(paths)
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.iter()
    }

    fn of_thread<'a>(&'a self, id: &'a str) -> impl Iterator<Item = Header> + 'a {
        let named = self.paths().filter(move |path| folders::name(path).contains(id));
        named.filter_map(|path| Header::of(path).ok()?).filter(move |header| header.id() == id)
    }

    /// The first file of the top-level thread, as far as the files that remain lead.
    pub fn top_of(&self, mut header: Header) -> Header {
        const DEEPEST: usize = 32;
        for _ in 0..DEEPEST {
            let Some(parent) = header.parent.as_deref().and_then(|id| self.of_thread(id).next()) else {
                break;
            };
            header = parent;
        }
        let first = self.of_thread(header.id()).next();
        first.filter(|first| first.transcript.started < header.transcript.started).unwrap_or(header)
    }

    /// The session's files, its own first, each with the subagent that it belongs to.
    pub fn family(&self, transcript: &Transcript) -> Vec<(PathBuf, Option<String>)> {
        const DAY: i64 = 24 * 60 * 60;
        let mut own: Vec<PathBuf> =
            self.of_thread(&transcript.session.0).map(|header| header.transcript.path).collect();
        // A copy under another name stands for the whole thread, or everything would be read twice.
        if !own.iter().any(|path| plain_name(path) == plain_name(&transcript.path)) {
            own = vec![transcript.path.clone()];
        }
        // Only a file begun while the thread was being written can be a child. Names are in local time.
        let written =
            own.iter().filter_map(|path| path.metadata().ok()?.modified().ok()).map(Timestamp::from);
        let last = written.fold(transcript.started, Timestamp::max);
        let [from, to] = [transcript.started.plus_seconds(-DAY), last.plus_seconds(2 * DAY)]
            .map(|time| format!("rollout-{:.10}", time.to_string()));
        let candidates = self.paths().filter(|path| (&*from..&*to).contains(&folders::name(path)));
        let mut others: Vec<Header> = candidates.filter_map(|path| Header::of(path).ok()?).collect();
        others.retain(|header| header.id() != transcript.session.0);

        let mut family: Vec<_> = own.into_iter().map(|path| (path, None)).collect();
        let mut parents = vec![transcript.session.0.clone()];
        while let Some(parent) = parents.pop() {
            for child in others.extract_if(.., |header| header.parent.as_ref() == Some(&parent)) {
                parents.push(child.id().to_owned());
                family.push((child.transcript.path, Some(child.transcript.session.0)));
            }
        }
        family
    }
}

fn is_rollout(name: &str) -> bool {
    name.starts_with("rollout-") && name.trim_end_matches(".zst").ends_with(".jsonl")
}

fn plain_name(path: &Path) -> &str {
    folders::name(path).trim_end_matches(".zst")
}
