//! Harbor's Agent Trajectory Interchange Format, which keeps the inner agent's tools and results.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::format::{About, Format, owned};
use super::{mini, tools};
use crate::agents::Transcript;
use crate::agents::shared::results::completion_tokens;
use crate::agents::shared::stream::Sink;
use crate::agents::shared::tools::{items, result_text, text, unwrapped};
use crate::agents::shared::{clock, editor};
use crate::model::{Action, Call, Output};

pub const FORMAT: Format = Format { fits, about, read };

/// A shell's prompt in a capture of a terminal, with its folder and what was typed at it.
static PROMPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)[\w.-]+@[\w.-]+:([/~][^\n#$]*)[#$](?: (.*))?$").expect("the pattern is valid")
});

/// The width of Terminus's terminal.
const COLUMNS: usize = 160;

fn fits(file: &Value) -> bool {
    text(&file["schema_version"]).starts_with("ATIF-")
}

fn about(file: &Value) -> About {
    let steps = items(&file["steps"]);
    let started = steps.iter().find_map(|step| clock::of(&step["timestamp"]));
    let results = steps.iter().flat_map(|step| items(&step["observation"]["results"]));
    let prompted =
        results.take(5).find_map(|result| Some(PROMPT.captures(text(&result["content"]))?[1].to_owned()));
    About { id: owned(file, &["session_id", "trajectory_id"]), cwd: prompted, started, commit: None }
}

fn read(file: &Value, transcript: &Transcript, out: &mut Sink) {
    let name = out.thread.clone().unwrap_or_else(|| transcript.session.0.clone());
    let mut shell = String::new();
    for (index, step) in items(&file["steps"]).iter().enumerate() {
        out.at = clock::of(&step["timestamp"]).unwrap_or(out.at);
        if step["is_copied_context"] == true {
            continue;
        }
        if step["source"] == "user" {
            out.prompt(&result_text(&step["message"]));
        }
        out.set_model(step["model_name"].as_str().unwrap_or(text(&file["agent"]["model_name"])));
        out.usage(format!("{}:{name}:{index}", transcript.session), completion_tokens(&step["metrics"]));
        let (calls, results) = (items(&step["tool_calls"]), items(&step["observation"]["results"]));
        let is_terminal = calls.iter().any(|call| unwrapped(&call["arguments"])["keystrokes"].is_string());
        let screen =
            results.first().filter(|_| is_terminal).map(|result| unwrap_rows(text(&result["content"])));
        let mut screen = screen.as_deref().unwrap_or_default();
        for (nth, given) in calls.iter().enumerate() {
            let (id, tool, input) = (
                format!("{name}:{index}.{nth}"),
                text(&given["function_name"]),
                unwrapped(&given["arguments"]),
            );
            if let Some(keys) = input["keystrokes"].as_str() {
                let shown = typed(keys, &mut screen, &mut shell);
                // Keys that did not go to a prompt went to some program, or into an open quote or heredoc.
                let continues = || {
                    screen.contains(&format!("\n> {}", keys.lines().next().unwrap_or_default().trim_end()))
                };
                let action = if shown.is_some() || keys.contains(' ') && !continues() {
                    Action::Shell { command: keys.trim_end().to_owned() }
                } else {
                    Action::Opaque
                };
                let output = shown.map_or(Output::NotRecorded, |shown| Output::Seen(shown.to_owned()));
                out.call(Call { output, ..out.begin(id, tool, &shell, action) });
                continue;
            }
            let named = results.iter().find(|result| result["source_call_id"] == given["tool_call_id"]);
            let in_place = if results.len() == calls.len() { results.get(nth) } else { None };
            let result = named.or(in_place).map(result_text);
            let (shown, failed) =
                result.map(|result| mini::unwrap(&result).unwrap_or((result, false))).unzip();
            let action =
                editor::unless_listing(tools::action(tool, &input), shown.as_deref().unwrap_or_default());
            let call = out.begin(id, tool, "", action);
            out.call(Call {
                output: shown.map_or(Output::NotRecorded, Output::Seen),
                failed: failed == Some(true),
                ..call
            });
        }
    }
    for (index, child) in items(&file["subagent_trajectories"]).iter().enumerate() {
        out.thread = Some(owned(child, &["trajectory_id"]).unwrap_or_else(|| format!("{name}/{index}")));
        read(child, transcript, out);
    }
}

/// Joins each row that fills the terminal to the next, which holds the rest of its line.
fn unwrap_rows(screen: &str) -> String {
    let mut lines = String::with_capacity(screen.len());
    for row in screen.split_inclusive('\n') {
        let is_full = row.len() > COLUMNS && row.chars().count() == COLUMNS + 1;
        lines.push_str(if is_full { row.trim_end_matches('\n') } else { row });
    }
    lines
}

/// Takes from `screen` what followed the prompt at which `keys` were typed, and notes its folder.
fn typed<'a>(keys: &str, screen: &mut &'a str, shell: &mut String) -> Option<&'a str> {
    let first = keys.lines().next()?.trim();
    // A long command wraps.
    let is_own =
        |echo: &str| !echo.is_empty() && (first == echo || echo.len() > 40 && first.starts_with(echo));
    let prompt = PROMPT
        .captures_iter(screen)
        .find(|prompt| prompt.get(2).is_some_and(|echo| is_own(echo.as_str().trim())))?;
    prompt[1].clone_into(shell);
    let rest = &screen[prompt.get(0)?.end()..];
    let (shown, after) = rest.split_at(PROMPT.find(rest).map_or(rest.len(), |next| next.start()));
    *screen = after;
    Some(shown.strip_prefix('\n').unwrap_or(shown))
}
