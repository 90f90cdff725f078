//! Code mode: the model sends a script that calls tools, and sees only what the script prints.
//!
//! Recent rollouts record each inner call as an item, under the id that hooks give it. Older ones
//! record only patches, and their commands are recovered from the script's text.

use serde_json::Value;

use super::javascript::{self, ToolCall};
use super::patches;
use super::tools::{self, Chunk};
use crate::agents::shared::printed;
use crate::model::{Action, Call, Output, Timestamp, path};
use crate::shell;

pub struct Script {
    pub outer: Call,
    /// Set once it has yielded; the model then goes on with `wait`.
    pub cell: Option<String>,
    pub parts: Vec<String>,
    items: Vec<Inner>,
    spelled: Vec<ToolCall>,
    /// How many of `spelled` come before the next patch to be recorded.
    passed: usize,
}

/// A call that a script made.
pub struct Inner {
    /// Its output is what it returned to the script, until the script ends.
    pub call: Call,
    pub ended: Timestamp,
    /// For a call recovered from the text: its input, and the result that was printed.
    pub recovered: Option<(Value, Chunk)>,
}

impl Script {
    pub fn new(outer: Call, source: &str) -> Self {
        Self {
            outer,
            cell: None,
            parts: Vec::new(),
            items: Vec::new(),
            spelled: javascript::tool_calls(source),
            passed: 0,
        }
    }

    /// Takes an inner call that was recorded as an item.
    pub fn add_item(&mut self, mut call: Call, ended: Timestamp) {
        if let Action::Edit(edits) = &mut call.action
            && let Some((asked, cwd)) = self.next_patch()
        {
            *edits = patches::completed(std::mem::take(edits), &asked, &cwd);
        }
        self.items.push(Inner { call, ended, recovered: None });
    }

    /// The next patch in the script's text, and its folder. One that the script computes is opaque.
    fn next_patch(&mut self) -> Option<(Action, String)> {
        self.spelled[self.passed..].iter().find_map(|ToolCall { tool, input }| {
            self.passed += 1;
            let input = input.as_ref().unwrap_or(&Value::Null);
            let action = tools::action(tool, input);
            (tool == "apply_patch" || matches!(action, Action::Edit(_)))
                .then(|| (action, path::join(&self.outer.cwd, input["workdir"].as_str().unwrap_or_default())))
        })
    }

    /// Takes one result of the script, and tells whether it was the last.
    pub fn receive(&mut self, mut parts: Vec<String>) -> bool {
        let status = printed::take_header(&mut parts);
        self.parts.append(&mut parts);
        // A notification has no header.
        let Some(status) = status else { return false };
        self.cell = status.strip_prefix("Script running with cell ID ").map(str::to_owned);
        self.outer.failed = self.cell.is_none() && status != "Script completed";
        self.cell.is_none()
    }

    /// The calls of a script whose commands are recorded as items. A command that outlives the
    /// script is recorded when it exits, so text that no call here owns is left in `unowned`.
    pub fn recorded_calls(mut self, unowned: &mut Vec<String>, now: Timestamp) -> Vec<Inner> {
        let is_command = |tool: &str| tool == "exec_command";
        let begun = self.spelled.iter().filter(|spelled| is_command(&spelled.tool)).count();
        let ended = self.items.iter().filter(|item| is_command(&item.call.tool)).count();
        let polls = self.spelled.iter().any(|spelled| spelled.tool == "write_stdin");
        let mut parts = if polls { std::mem::take(unowned) } else { Vec::new() };
        parts.extend(self.shown_parts().map(|part| printed::decoded(part)));

        let mut showing: Vec<&mut Call> =
            self.items.iter_mut().map(|item| &mut item.call).filter(|call| shows(call)).collect();
        let mut returned: Vec<&str> =
            showing.iter().map(|call| call.output.text().unwrap_or_default()).collect();
        // The command that is still running may own any of the text, so a lone call is not given all.
        let unfinished = begun > ended || (polls && ended == 0);
        returned.extend(unfinished.then_some(""));
        let shares = printed::by_content(&parts, &returned);
        if unfinished {
            unowned.extend(parts.into_iter().filter(|part| !shares[..showing.len()].contains(part)));
        }
        for (call, share) in showing.iter_mut().zip(shares) {
            call.output = Output::Seen(tools::without_warning(share));
        }
        if self.items.is_empty() {
            let failed_patch = self.spelled.iter().any(|spelled| spelled.tool == "apply_patch");
            let call = Call {
                failed: self.outer.failed || failed_patch,
                output: Output::Seen(String::new()),
                ..self.outer
            };
            return vec![Inner { call: Call { action: Action::Inert, ..call }, ended: now, recovered: None }];
        }
        self.items
    }

    /// The calls of a script whose commands are not recorded. If they do not account for all that
    /// it did and printed, the script itself comes last, with all its output.
    pub fn recovered_calls(mut self, now: Timestamp) -> Vec<Inner> {
        let parts: Vec<String> = self.shown_parts().cloned().collect();
        let mut computed = false;
        let mut calls = Vec::new();
        for (index, ToolCall { tool, input }) in std::mem::take(&mut self.spelled).into_iter().enumerate() {
            let action = input.as_ref().map(|input| tools::action(&tool, input));
            if (tool == "apply_patch" || matches!(action, Some(Action::Edit(_)))) && !self.items.is_empty() {
                calls.push(self.items.remove(0));
                continue;
            }
            let Some((input, action)) = input.zip(action) else {
                computed = true;
                continue;
            };
            let call = Call {
                id: self.outer.id.as_ref().map(|id| format!("{id}/{}", index + 1)),
                cwd: path::join(&self.outer.cwd, input["workdir"].as_str().unwrap_or_default()),
                failed: self.outer.failed
                    || (tool == "apply_patch" && parts.iter().any(|part| part.contains(REJECTED))),
                tool,
                action,
                ..self.outer.clone()
            };
            calls.push(Inner { call, ended: now, recovered: Some((input, Chunk::default())) });
        }
        calls.append(&mut self.items);

        let mut showing: Vec<&mut Chunk> = calls
            .iter_mut()
            .filter(|inner| shows(&inner.call))
            .filter_map(|inner| inner.recovered.as_mut().map(|(_, chunk)| chunk))
            .collect();
        let shares = if computed { None } else { printed::in_order(&parts, showing.len()) };
        let accounted = !computed && (shares.is_some() || showing.is_empty());
        for (chunk, share) in showing.iter_mut().zip(shares.into_iter().flatten()) {
            let printed_whole = share.starts_with("{\"chunk_id\"").then(|| Chunk::parse(&share)).flatten();
            **chunk =
                printed_whole.unwrap_or_else(|| Chunk { text: printed::decoded(&share), ..Chunk::default() });
        }
        if !accounted || calls.is_empty() {
            let text = parts.iter().map(|part| printed::decoded(part)).collect::<Vec<_>>().join("\n");
            let action = if accounted { Action::Inert } else { Action::Opaque };
            let reader = if computed { None } else { as_one_reader(&calls) };
            let (action, cwd) = reader.unwrap_or((action, self.outer.cwd.clone()));
            calls.push(Inner {
                call: Call { action, cwd, output: Output::Seen(text), ..self.outer },
                ended: now,
                recovered: None,
            });
        }
        calls
    }

    /// All but the empty objects that patches return.
    fn shown_parts(&self) -> impl Iterator<Item = &String> {
        self.parts.iter().filter(|part| *part != "{}")
    }
}

/// The script's commands as one, if they name no file to write. Printed text that cannot be divided between
/// them, as after a truncation, can then still be matched against the files that they name.
fn as_one_reader(calls: &[Inner]) -> Option<(Action, String)> {
    let cwd = &calls.first()?.call.cwd;
    let subshells = calls.iter().map(|inner| match &inner.call.action {
        Action::Shell { command } if inner.call.cwd == *cwd => Some(format!("(\n{command}\n)")),
        _ => None,
    });
    let command = subshells.collect::<Option<Vec<_>>>()?.join("\n");
    shell::effects(&command, cwd).edits.is_empty().then(|| (Action::Shell { command }, cwd.clone()))
}

const REJECTED: &str = "apply_patch verification failed";

fn shows(call: &Call) -> bool {
    call.tool == "write_stdin" || !matches!(call.action, Action::Edit(_) | Action::Inert)
}
