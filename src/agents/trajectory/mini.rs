//! mini-swe-agent: a list of messages, in which everything is a command in a fresh shell.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::sync::LazyLock;

use memchr::memmem::{self, Finder};
use serde_json::Value;

use super::format::{About, Format, owned};
use crate::agents::shared::clock;
use crate::agents::shared::results::{between, completion_tokens};
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{items, result_text, string, text};
use crate::agents::{ParsedBatch, Transcript};
use crate::model::{Action, Call, Output, Timestamp};

pub const FORMAT: Format = Format { fits, about, read };

static FENCES: LazyLock<[Finder<'static>; 2]> =
    LazyLock::new(|| ["```bash\n", "```mswea_bash_command\n"].map(Finder::new));

fn messages(file: &Value) -> &[Value] {
    items(file.get("messages").unwrap_or(file))
}

fn fits(file: &Value) -> bool {
    let is_result = |message: &Value| result_text(&message["content"]).starts_with("<returncode>");
    text(&file["trajectory_format"]).starts_with("mini-swe-agent") || messages(file).iter().any(is_result)
}

fn time(message: &Value) -> Option<Timestamp> {
    clock::of(&message["extra"]["timestamp"]).or_else(|| clock::of(&message["timestamp"]))
}

fn about(file: &Value) -> About {
    let cwd = owned(&file["info"]["config"]["environment"], &["cwd"]);
    About { cwd, started: messages(file).iter().find_map(time), ..About::default() }
}

fn read(file: &Value, transcript: &Transcript, out: &mut Sink) {
    let configured = text(&file["info"]["config"]["model"]["model_name"]);
    let (mut waiting, mut has_task) = (VecDeque::<Call>::new(), false);
    for (index, message) in messages(file).iter().enumerate() {
        out.at = time(message).unwrap_or(out.at);
        let content =
            message["content"].as_str().map_or_else(|| result_text(&message["content"]).into(), Cow::from);
        match text(&message["role"]) {
            "system" => {}
            "assistant" => {
                let id = format!("{}:{index}", transcript.session);
                waiting.drain(..).for_each(|call| out.call(call));
                out.set_model(string(&message["extra"]["response"], &["model"]).unwrap_or(configured));
                out.usage(id.clone(), completion_tokens(&message["extra"]["response"]["usage"]));
                for (nth, command) in commands(message, &content).into_iter().enumerate() {
                    waiting.push_back(out.begin(
                        format!("{id}.{nth}"),
                        "bash",
                        "",
                        Action::Shell { command },
                    ));
                }
            }
            // The last command's output is the submission, which the model is not sent.
            _ => match waiting.pop_front() {
                Some(call) => {
                    let (shown, failed) = unwrap(&content).unwrap_or_else(|| (content.into_owned(), false));
                    let is_last = index + 1 == messages(file).len();
                    out.call(Call {
                        output: Output::Seen(if is_last { String::new() } else { shown }),
                        failed,
                        ..call
                    });
                }
                None if !std::mem::replace(&mut has_task, true) => out.prompt(&content),
                None => {}
            },
        }
    }
    waiting.iter().for_each(|_| out.skip(ParsedBatch::NO_RESULT_YET));
}

/// A reply with several fenced commands is refused.
fn commands(message: &Value, content: &str) -> Vec<String> {
    if let Some(actions) = message["extra"]["actions"].as_array() {
        return actions.iter().filter_map(|action| owned(action, &["command"])).collect();
    }
    let mut found = Vec::new();
    for fence in &*FENCES {
        let mut starts = fence.find_iter(content.as_bytes()).peekable();
        while let Some(start) = starts.next() {
            let rest =
                &content[start + fence.needle().len()..starts.peek().copied().unwrap_or(content.len())];
            found.extend(memmem::find(rest.as_bytes(), b"\n```").map(|end| rest[..end].trim().to_owned()));
        }
    }
    if found.len() == 1 { found } else { Vec::new() }
}

/// The output in a result of the usual template, and whether the command failed.
pub fn unwrap(result: &str) -> Option<(String, bool)> {
    let code = between(result.lines().next()?, "<returncode>", "</returncode>")?;
    let ends = || {
        let head = between(result, "<output_head>\n", "</output_head>")?;
        Some(format!("{head}[truncated]\n{}", between(result, "<output_tail>\n", "</output_tail>")?))
    };
    let is_cut = result.lines().nth(1) == Some("<warning>");
    let whole = || between(result, "<output>\n", "</output>").unwrap_or_default().to_owned();
    let shown = is_cut.then(ends).flatten().unwrap_or_else(whole);
    Some((shown, code != "0"))
}
