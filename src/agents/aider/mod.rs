//! Aider: one Markdown file at the project's root holds every session, one after another. It has
//! the model's replies and Aider's own messages, but no file content and no command output.

mod chat;
mod entries;
mod reply;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::agent::sessions_in;
use super::shared::jsonl::Lines;
use super::shared::{clock, document, folders};
use super::{Agent, AgentName, Catalog, ParsedBatch, Transcript, Wanted};
use crate::model::Timestamp;
use entries::{Entry, HEADER};

const CHAT_FILE: &str = ".aider.chat.history.md";
const INPUT_FILE: &str = ".aider.input.history";

pub struct Aider;

impl Agent for Aider {
    fn name(&self) -> AgentName {
        AgentName::Aider
    }

    fn caveat(&self) -> Option<&'static str> {
        Some(
            "Aider keeps no file content or command output, so reads are inferred and its token counts are rounded",
        )
    }

    fn has_loose_times(&self) -> bool {
        true
    }

    fn discover(&self, home: &Path, wanted: Wanted<'_>, catalog: &Catalog) -> Vec<Transcript> {
        let here = std::env::current_dir().unwrap_or_default();
        let root = match wanted {
            Wanted::Project(root) => root,
            Wanted::Id(_) => {
                here.ancestors().find(|folder| folder.join(CHAT_FILE).is_file()).unwrap_or(&here)
            }
        };
        let moved =
            folders::from_environment("AIDER_CHAT_HISTORY_FILE", home).into_iter().chain(configured(root));
        let files = [root.join(CHAT_FILE)].into_iter().chain(moved.map(|file| root.join(file)));
        // A file that is shared between projects does not say which sessions are whose.
        let sessions = sessions_in(self, catalog, files, wanted).into_iter();
        sessions
            .map(|session| Transcript { cwd: Some(root.to_string_lossy().into_owned()), ..session })
            .collect()
    }

    fn identify(&self, path: &Path) -> Result<Vec<Transcript>> {
        if !document::opening(path)?.starts_with(HEADER) {
            return Ok(Vec::new());
        }
        let (mut lines, mut sessions) = (Lines::open(path, 0)?, Vec::<(Transcript, bool)>::new());
        let mut twins = rustc_hash::FxHashMap::default();
        loop {
            let offset = lines.offset;
            let Some(line) = lines.next_line()? else { break };
            let line = String::from_utf8_lossy(line.bytes.unwrap_or_default());
            if let Some((stamp, started)) = entries::header(&line) {
                let mut id = format!("aider-{}", stamp.replace(['-', ':'], "").replace(' ', "-"));
                let count = twins.entry(started).and_modify(|count| *count += 1).or_insert(1);
                if *count > 1 {
                    id += &format!("-{count}");
                }
                if let Some((previous, _)) = sessions.last_mut() {
                    previous.updated = Some(started);
                }
                let cwd = Some(folders::parent(path).to_string_lossy().into_owned());
                sessions.push((
                    Transcript { cwd, started, offset, ..Transcript::new(AgentName::Aider, id, path) },
                    false,
                ));
            } else if let Some((session, is_used)) = sessions.last_mut() {
                *is_used |= line.starts_with("#### ") || line.starts_with("> Applied edit to ");
                if let (None, Some(commit)) =
                    (&session.commit, line.strip_prefix("> ").and_then(entries::commit))
                {
                    session.commit = Some(format!("{commit}^"));
                }
            }
        }
        // Aider writes a header whenever it starts, if only to print its settings.
        let any_used = sessions.iter().any(|(_, is_used)| *is_used);
        Ok(sessions
            .into_iter()
            .filter(|(_, is_used)| *is_used || !any_used)
            .map(|(session, _)| session)
            .collect())
    }

    fn read(&self, transcript: &Transcript, cursor: Option<&str>) -> Result<ParsedBatch> {
        let path = &transcript.path;
        let (text, next) = entries::session_text(path, transcript.offset)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let ended = next.unwrap_or_else(|| clock::modified(path));
        let inputs = inputs(&path.with_file_name(INPUT_FILE), transcript.started, ended);
        let entries: Vec<Entry> = entries::parse(&text);
        document::reading(chat::follow(transcript, &entries, &inputs, ended), vec![path.clone()], cursor)
    }
}

/// The history file that the project's own settings name.
fn configured(root: &Path) -> Option<PathBuf> {
    let settings = std::fs::read_to_string(root.join(".aider.conf.yml")).ok()?;
    let value = settings.lines().find_map(|line| line.strip_prefix("chat-history-file:"))?;
    Some(value.split(" #").next()?.trim().trim_matches(['"', '\'']).into())
}

/// The time and first line of all that was typed in a session, which the chat itself has no times for.
fn inputs(path: &Path, started: Timestamp, ended: Timestamp) -> Vec<(Timestamp, String)> {
    let bytes = document::bytes(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let mut entries: Vec<&str> = text.split("\n# ").skip(1).collect();
    let time = |entry: &str| clock::parse(entry.lines().next()?);
    let first = entries.partition_point(|entry| time(entry).is_none_or(|time| time < started));
    let typed = entries
        .drain(first..)
        .filter_map(|entry| Some((time(entry)?, entry.lines().nth(1)?.strip_prefix('+')?.trim().to_owned())));
    typed.take_while(|(time, _)| *time <= ended.plus_seconds(1)).collect()
}
