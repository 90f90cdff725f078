//! The fields of a rollout's records that we use. Bulky ones stay unparsed until they matter.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::agents::shared::loose::{Parts, Str, Whole, parsed};
use crate::agents::shared::tools::command;
use crate::model::{Action, Before, Change, FileEdit, Tokens, patch};

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Record<'a> {
    pub r#type: Str<'a>,
    pub timestamp: Str<'a>,
    pub ordinal: Whole,
    /// The oldest files have bare items, with no envelope around them.
    pub payload: Option<Payload<'a>>,
    pub record_type: Str<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Payload<'a> {
    pub r#type: Str<'a>,
    pub id: Str<'a>,
    pub cwd: Str<'a>,
    pub turn_id: Str<'a>,

    pub timestamp: Str<'a>,
    pub parent_thread_id: Str<'a>,
    pub forked_from_id: Str<'a>,
    pub history_mode: Str<'a>,
    pub subagent_history_start_ordinal: Whole,
    pub source: Option<&'a RawValue>,
    pub git: Option<&'a RawValue>,

    pub role: Str<'a>,
    pub content: Option<&'a RawValue>,
    pub message: Option<&'a RawValue>,

    pub call_id: Str<'a>,
    pub name: Str<'a>,
    pub namespace: Str<'a>,
    #[serde(alias = "input", alias = "action")]
    pub arguments: Value,
    pub output: Parts<'a>,

    pub item: Option<Box<Payload<'a>>>,
    pub started_at_ms: Whole,
    pub command: Option<&'a RawValue>,
    pub aggregated_output: Option<&'a RawValue>,
    pub exit_code: Whole,
    pub status: Str<'a>,
    pub success: Option<bool>,
    pub changes: Option<&'a RawValue>,
    pub server: Str<'a>,
    pub tool: Str<'a>,
    pub result: Option<&'a RawValue>,
    pub kind: Str<'a>,
    pub agent_thread_id: Str<'a>,

    pub response_id: Str<'a>,
    pub model: Str<'a>,
    pub usage: Option<&'a RawValue>,
    pub info: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: Whole,
    cached_input_tokens: Whole,
    output_tokens: Whole,
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        Self {
            input: usage.input_tokens.count(),
            output: usage.output_tokens.count(),
            cached: usage.cached_input_tokens.count(),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenCount {
    pub total_token_usage: Usage,
    pub last_token_usage: Usage,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum FileChange {
    Add { content: String },
    Delete { content: Option<String> },
    Update { unified_diff: String, move_path: Option<String> },
}

impl Payload<'_> {
    pub fn text(&self) -> String {
        parsed::<Parts<'_>>(self.content).joined()
    }

    pub fn shell_action(&self) -> Action {
        command(&parsed(self.command)).map_or(Action::Opaque, |command| Action::Shell { command })
    }

    /// What a patch really did, with line numbers and the files' own line endings.
    pub fn edits(&self) -> Option<Vec<FileEdit>> {
        let changes: BTreeMap<String, FileChange> = serde_json::from_str(self.changes?.get()).ok()?;
        let mut edits = Vec::new();
        for (path, change) in changes {
            match change {
                FileChange::Add { content } => edits.push(FileEdit::new(path, Change::Write(content))),
                FileChange::Delete { content } => {
                    let before = content.map_or(Before::NotRecorded, Before::Text);
                    edits.push(FileEdit { path, change: Change::Delete, before });
                }
                FileChange::Update { unified_diff, move_path } => {
                    let hunks = patch::parse_hunks(&unified_diff)?;
                    edits.extend((!hunks.is_empty()).then(|| FileEdit::new(&path, Change::Patch(hunks))));
                    edits.extend(move_path.map(|to| FileEdit::new(path, Change::Move { to })));
                }
            }
        }
        Some(edits)
    }
}
