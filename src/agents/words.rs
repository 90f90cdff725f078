//! Reads one call, and what the agent said around it, from a transcript. None of this is stored.

use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::agent::Agent;
use super::shared::jsonl::{Lines, lossy_json};
use super::transcript::Transcript;
use crate::model::{Call, Event};

/// The agent's messages next to a call, in the same turn and the same thread.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Words {
    /// The last one before the call.
    pub before: Option<String>,
    /// The first one after it.
    pub after: Option<String>,
}

/// The call with this id. The words are `None` for a format in which we cannot find them.
pub fn call_with_words(
    agent: &dyn Agent,
    transcript: &Transcript,
    id: &str,
) -> Result<Option<(Call, Option<Words>)>> {
    let mut cursor = None;
    loop {
        let batch = agent.read(transcript, cursor.as_deref())?;
        let found = batch.activity.into_iter().rev().find_map(|activity| match activity.event {
            Event::Call(call) if call.id.as_deref() == Some(id) => Some(call),
            _ => None,
        });
        if let Some(call) = found {
            return Ok(Some((call, words_around(&batch.files, id)?)));
        }
        if !batch.more {
            return Ok(None);
        }
        cursor = Some(batch.cursor);
    }
}

fn words_around(files: &[PathBuf], id: &str) -> Result<Option<Words>> {
    let quoted_id = serde_json::to_string(id)?;
    let is_json_lines =
        |file: &&PathBuf| file.extension().is_some_and(|ending| ending == "jsonl" || ending == "zst");
    for file in files.iter().filter(is_json_lines) {
        let read = || -> std::io::Result<_> {
            let (mut lines, mut search) = (Lines::open(file, 0)?, Search::default());
            while let Some(line) = lines.next_line()? {
                let text = lossy_json(line.bytes.unwrap_or_default());
                let record = serde_json::from_str(&text).unwrap_or_default();
                if search.is_done_after(message(&record), text.contains(&quoted_id)) {
                    break;
                }
            }
            Ok((search.has_met_call && search.has_met_message).then_some(search.words))
        };
        match read() {
            // The list includes files that a subagent may write later.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Ok(None) => {}
            found => return found.with_context(|| format!("cannot read {}", file.display())),
        }
    }
    Ok(None)
}

enum Message {
    FromUser,
    FromAgent(String),
}

#[derive(Default)]
struct Search {
    words: Words,
    has_met_call: bool,
    /// False for a format whose messages we do not recognise.
    has_met_message: bool,
}

impl Search {
    fn is_done_after(&mut self, message: Option<Message>, names_call: bool) -> bool {
        self.has_met_message |= message.is_some();
        // A record that holds both text and the call has the text first.
        let is_before = !self.has_met_call || names_call;
        match message {
            Some(Message::FromUser) if !self.has_met_call => self.words.before = None,
            Some(Message::FromUser) => return true,
            Some(Message::FromAgent(text)) if is_before => self.words.before = Some(text),
            Some(Message::FromAgent(text)) => {
                self.words.after = Some(text);
                return true;
            }
            None => {}
        }
        self.has_met_call |= names_call;
        false
    }
}

/// Agents wrap a chat message in different ways, but all give it a role and text content.
fn message(record: &Value) -> Option<Message> {
    let inner = ["message", "payload", "data"].into_iter().find_map(|key| record.get(key)).unwrap_or(record);
    let text = match &inner["content"] {
        Value::String(text) => text.clone(),
        Value::Array(parts) => {
            let is_text = |part: &&Value| part["type"].as_str().is_none_or(|kind| kind.ends_with("text"));
            parts
                .iter()
                .filter(is_text)
                .filter_map(|part| part["text"].as_str())
                .collect::<Vec<_>>()
                .join("\n")
        }
        _ => return None,
    };
    if text.trim().is_empty() || record["isMeta"] == true {
        return None;
    }
    match inner["role"].as_str().or(record["type"].as_str())? {
        "user" | "user.message" => Some(Message::FromUser),
        "assistant" | "assistant.message" | "gemini" => Some(Message::FromAgent(text.trim().into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_words_are_those_next_to_the_call_in_its_own_turn() {
        let said = |role: &str, text: &str| json!({"payload": {"role": role, "content": [{"type": "output_text", "text": text}]}});
        let call = |id: &str| json!({"payload": {"type": "function_call", "call_id": id}});
        let records = [
            said("user", "fix it"),
            said("assistant", "one"),
            said("assistant", "two"),
            call("a"),
            call("a"),
            said("assistant", "three"),
            said("user", "more"),
            call("b"),
            said("user", "stop"),
            said("assistant", "four"),
        ];
        let folder = tempfile::tempdir().unwrap();
        let files = ["absent.jsonl", "t.jsonl"].map(|name| folder.path().join(name));
        std::fs::write(&files[1], records.map(|record| record.to_string()).join("\n")).unwrap();
        assert_eq!(
            ["a", "b", "c"].map(|id| words_around(&files, id).unwrap()),
            [
                Some(Words { before: Some("two".into()), after: Some("three".into()) }),
                Some(Words::default()),
                None
            ]
        );
    }
}
