//! A message is logged again each time that it grows. Later updates remove or mask what the model
//! has already seen and done, so they are ignored.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::tools;
use crate::agents::ParsedBatch;
use crate::agents::shared::results::count;
use crate::agents::shared::stream::{Parser, Sink};
use crate::agents::shared::tools::{items, read, result_text, text};
use crate::model::{Call, Output, Tokens};

const INJECTED: [&str; 2] = ["<session_context>", "<state_snapshot>"];
const UPDATES: [&str; 4] = ["$set", "$patch", "$rewindTo", "projectHash"];

/// The latest reply, and those of its calls that have ended.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Latest {
    message: String,
    ended: Vec<usize>,
    /// How many calls it has in all.
    #[serde(default)]
    calls: usize,
}

pub struct Messages {
    thread: Option<String>,
    latest: Latest,
}

impl Parser for Messages {
    type Context = Latest;

    fn context(&mut self) -> &mut Latest {
        &mut self.latest
    }

    fn is_waiting(&self) -> bool {
        false
    }

    fn count_waiting(&self, out: &mut Sink) {
        self.count_unended(ParsedBatch::NO_RESULT_YET, out);
    }

    fn record(&mut self, line: &str, out: &mut Sink) -> serde_json::Result<()> {
        let record: Value = serde_json::from_str(line)?;
        if UPDATES.iter().all(|key| record[key].is_null()) {
            self.take(&record, out);
        } else if self.latest.message.is_empty() {
            items(&record["$set"]["messages"]).iter().for_each(|message| self.take(message, out));
        }
        Ok(())
    }
}

impl Messages {
    pub fn new(thread: Option<String>) -> Self {
        Self { thread, latest: Latest::default() }
    }

    pub fn take(&mut self, message: &Value, out: &mut Sink) {
        out.thread.clone_from(&self.thread);
        out.set_time(text(&message["timestamp"]));
        match text(&message["type"]) {
            "user" => prompt(message, out),
            "gemini" => self.reply(message, out),
            "info" | "warning" | "error" => {}
            other => out.unknown_type(other),
        }
    }

    fn count_unended(&self, reason: &str, out: &mut Sink) {
        (self.latest.ended.len()..self.latest.calls).for_each(|_| out.skip(reason));
    }

    fn reply(&mut self, message: &Value, out: &mut Sink) {
        let (id, began) = (text(&message["id"]), out.at);
        if self.latest.message != id {
            self.count_unended("call with no result", out);
            self.latest = Latest { message: id.to_owned(), ..Latest::default() };
        }
        self.latest.calls = items(&message["toolCalls"]).len();
        out.set_model(text(&message["model"]));
        let [input, output, cached, thoughts] =
            ["input", "output", "cached", "thoughts"].map(|key| count(&message["tokens"][key]));
        out.usage(id.to_owned(), Tokens { input, output: output.saturating_add(thoughts), cached });
        for (index, given) in items(&message["toolCalls"]).iter().enumerate() {
            if !matches!(text(&given["status"]), "success" | "error" | "cancelled")
                || self.latest.ended.contains(&index)
            {
                continue;
            }
            self.latest.ended.push(index);
            let (tool, input) = (text(&given["name"]), &given["args"]);
            let own = given["id"].as_str().map_or_else(|| format!("{id}:{index}"), str::to_owned);
            let cwd = tools::folder(tool, input);
            let mut call = Call { started: began, ..out.begin(own, tool, &cwd, tools::action(tool, input)) };
            tools::end(&mut call, given);
            out.set_time(text(&given["timestamp"]));
            out.call(call);
        }
    }
}

/// Files that a prompt mentions follow it, each under a heading.
fn prompt(message: &Value, out: &mut Sink) {
    let content = &message["content"];
    let parts: Vec<&str> =
        content.as_str().into_iter().chain(items(content).iter().map(|part| text(&part["text"]))).collect();
    let typed = Some(result_text(&message["displayContent"])).filter(|typed| !typed.is_empty());
    let typed = typed
        .unwrap_or_else(|| parts.concat().split("\n--- Content from referenced files").take(1).collect());
    if !INJECTED.iter().any(|tag| typed.starts_with(tag)) {
        out.prompt(&typed);
    }
    for (index, pair) in parts.windows(2).enumerate() {
        if let Some(path) = pair[0].strip_prefix("\nContent from @").and_then(|rest| rest.strip_suffix(":\n"))
        {
            let call = out.begin(
                format!("{}@{index}", text(&message["id"])),
                "mention",
                "",
                read(&json!({"path": path})),
            );
            out.call(Call { output: Output::Seen(tools::file_text(pair[1]).to_owned()), ..call });
        }
    }
}
