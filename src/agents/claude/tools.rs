//! Claude Code's tools: what each does, and what its result says.

use std::fmt::Write;

use serde_json::Value;

use super::saved::SavedOutputs;
use crate::agents::shared::tools::{self, field, number, string};
use crate::model::{Action, Before, Call, Change, Output, Replacement};

const OLD: &[&str] = &["old_string", "oldString"];
const NEW: &[&str] = &["new_string", "newString"];

pub fn action(tool: &str, input: &Value) -> Action {
    match tool {
        "Read" | "NotebookRead" => tools::read(input),
        "Bash" | "PowerShell" | "Monitor" => tools::shell(input),
        "Grep" if string(input, &["output_mode"]) == Some("content") => tools::search(input),
        "Edit" | "MultiEdit" => tools::edit(input, tools::replacements(input, OLD, NEW)),
        "Write" => tools::write(input),
        "NotebookEdit" => tools::edit(input, None),
        "Grep"
        | "Glob"
        | "LS"
        | "Agent"
        | "Task"
        | "TodoRead"
        | "TodoWrite"
        | "TaskCreate"
        | "TaskUpdate"
        | "TaskGet"
        | "TaskList"
        | "TaskStop"
        | "TaskOutput"
        | "BashOutput"
        | "EnterWorktree"
        | "ExitWorktree"
        | "CronCreate"
        | "CronDelete"
        | "CronList"
        | "PushNotification"
        | "KillShell"
        | "KillBash"
        | "WebFetch"
        | "WebSearch"
        | "ToolSearch"
        | "Skill"
        | "SlashCommand"
        | "AskUserQuestion"
        | "EnterPlanMode"
        | "ExitPlanMode"
        | "exit_plan_mode"
        | "SendMessage"
        | "ScheduleWakeup"
        | "StructuredOutput"
        | "ListMcpResourcesTool" => Action::Inert,
        _ => tools::unfamiliar(tool, input),
    }
}

/// What a call's input says of background jobs.
#[derive(Default)]
pub struct JobRequest {
    starts: bool,
    /// The job that it asks about or stops.
    pub job: Option<String>,
}

impl JobRequest {
    pub fn of(tool: &str, input: &Value) -> Self {
        let asks = matches!(tool, "TaskOutput" | "BashOutput" | "TaskStop" | "KillShell" | "KillBash");
        Self {
            starts: matches!(tool, "Monitor" | "Workflow") || input["run_in_background"] == true,
            job: if asks {
                string(input, &["task_id", "bash_id", "shell_id"]).map(str::to_owned)
            } else {
                None
            },
        }
    }

    /// Notes in `call` the job that it left running or saw end. `text` is what the model was sent,
    /// and `structured` gives the tool's own result, which is costly to parse.
    pub fn settle(&self, call: &mut Call, text: &str, structured: impl FnOnce() -> Value) {
        if call.failed {
            return;
        }
        if let Some(job) = &self.job {
            let stops = !call.tool.ends_with("Output");
            call.ended_job = (stops || has_ended(text)).then(|| job.clone());
            return;
        }
        // The user, or a timeout, can also send a command to the background.
        let notice =
            text.lines().next().filter(|line| line.starts_with("Command ") && line.contains("background"));
        let named = notice.and_then(|line| line.split_once("ID: ")?.1.split(['.', ')', ' ']).next());
        if (self.starts || named.is_some()) && call.action != Action::Inert {
            let structured = structured();
            let job = string(&structured, &["backgroundTaskId", "taskId"]).or(named).or(call.id.as_deref());
            call.left_running = Some(job.unwrap_or_default().to_owned());
        }
    }
}

fn has_ended(report: &str) -> bool {
    first_tagged(report, "status").is_some_and(|status| !matches!(status, "running" | "pending"))
}

/// The job whose end `text` tells the model of.
pub fn ended_task(text: &str) -> Option<&str> {
    if text.trim_start().starts_with("<task-notification>") && has_ended(text) {
        first_tagged(text, "task-id")
    } else {
        None
    }
}

fn first_tagged<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0)
}

/// Completes a call from the text that the model was sent.
pub fn end(call: &mut Call, mut text: String) {
    const REFUSALS: &[&str] =
        &["<tool_use_error>", "The user doesn't want to", "Permission to use", "Permission for"];
    if call.failed
        && REFUSALS.iter().any(|start| text.starts_with(start))
        && !matches!(call.action, Action::Edit(_))
    {
        call.action = Action::Inert;
    }
    while text.trim_end().ends_with("</system-reminder>")
        && let Some(start) = text.rfind("\n<system-reminder>")
    {
        text.truncate(start);
    }
    if let Some(persisted) = text.strip_prefix("<persisted-output>") {
        let preview = persisted.split_once("\nPreview (").and_then(|(_, rest)| rest.split_once('\n'));
        let shown = preview.map_or("", |(_, rest)| rest.trim_end_matches("</persisted-output>"));
        // The dots alone would pass for a last line, and the preview for the whole file.
        text =
            shown.strip_suffix("...\n").map_or_else(|| shown.to_owned(), |head| format!("{head}[truncated]"));
    }
    if call.tool == "Bash" {
        tools::strip_footer(&mut text, &["Shell cwd was reset to ", "(Bash completed with no output)"]);
        if call.failed && text.starts_with("Exit code ") {
            let heading: String = text.drain(..text.find('\n').map_or(text.len(), |end| end + 1)).collect();
            call.exit_code = heading.split_whitespace().nth(2).and_then(|code| code.parse().ok());
        }
    }
    call.output = Output::Seen(text);
}

/// Corrects an edit from its structured result, which tells what was really replaced (quotes are
/// matched loosely, and the user may amend a change) and what the file held.
pub fn settle_edit(call: &mut Call, result: &Value) {
    let Action::Edit(edits) = &mut call.action else { return };
    let [edit] = &mut edits[..] else { return };
    if let Some(text) =
        string(result, &["originalFile", "originalFileContents"]).filter(|text| !text.is_empty())
    {
        edit.before = Before::Text(text.to_owned());
    } else if result["type"] == "create" {
        edit.before = Before::Absent;
    }
    match &mut edit.change {
        Change::Write(text) => {
            string(result, &["content"]).into_iter().for_each(|real| real.clone_into(text))
        }
        Change::Replace(asked) => {
            if let Some(Change::Replace(real)) = tools::replacements(result, OLD, NEW)
                && real.len() == asked.len()
            {
                let all = asked.iter().map(|one| one.all);
                *asked = real.into_iter().zip(all).map(|(real, all)| Replacement { all, ..real }).collect();
            }
            let single = matches!(&asked[..], [one] if !one.all);
            for one in asked.iter_mut().filter(|one| one.new.is_empty() && !one.old.is_empty()) {
                if !one.old.ends_with('\n') && took_newline(&one.old, &edit.before, single.then_some(result))
                {
                    one.old.push('\n');
                }
            }
        }
        _ => {}
    }
}

/// Deleting text also deletes a newline that follows it. With nothing to go by, assume one: if
/// there was none the change fails to fit, where the opposite guess would give wrong bytes.
fn took_newline(old: &str, before: &Before, result: Option<&Value>) -> bool {
    if let Some(hunks) = result.and_then(|result| result["structuredPatch"].as_array()) {
        let lines = |key| hunks.iter().filter_map(|hunk| hunk[key].as_u64()).sum::<u64>();
        return lines("oldLines") > lines("newLines") + old.matches('\n').count() as u64;
    }
    !matches!(before, Before::Text(text) if !text.contains(&format!("{old}\n")))
}

/// The lines of a structured Read result, as the model sees them.
pub fn numbered(file: &Value) -> Option<String> {
    let (content, first) = (file["content"].as_str()?, number(file, &["startLine"]).unwrap_or(1).max(1));
    let count = number(file, &["numLines"]).map_or(usize::MAX, |count| count as usize);
    let mut text = String::with_capacity(content.len() * 5 / 4);
    for (number, line) in (u64::from(first)..).zip(content.split('\n')).take(count) {
        let _ = writeln!(text, "{number}\t{line}");
    }
    text.pop();
    Some(text)
}

/// A hook is given the tool's structured result, from which the model's text is made later.
pub fn end_from_hook(call: &mut Call, input: &Value, response: &Value) {
    let mut request = JobRequest::of(&call.tool, input);
    request.starts |= response["backgroundTaskId"].is_string();
    let status = string(response, &["status"]).or(response["task"]["status"].as_str());
    let report = status.map(|status| format!("<status>{status}</status>")).unwrap_or_default();
    request.settle(call, &report, || response.clone());
    output_from_hook(call, response);
    SavedOutputs::default().resolve(call, None);
}

/// A notebook's cells, as the model sees them.
fn cells(file: &Value) -> Option<String> {
    let cell = |cell: &Value| {
        let id = tools::text(&cell["cell_id"]);
        format!("<cell id=\"{id}\">{}</cell id=\"{id}\">\n", tools::text(&cell["source"]))
    };
    Some(file["cells"].as_array()?.iter().map(cell).collect())
}

fn output_from_hook(call: &mut Call, response: &Value) {
    const PREVIEW_BYTES: usize = 2000;
    /// Longer results may be cut, or moved to a file, after the hook has run.
    const SAFE_BYTES: usize = 20_000;
    if !call.failed {
        settle_edit(call, response);
    }
    if let Some(text) = numbered(&response["file"]).or_else(|| cells(&response["file"])) {
        call.output = Output::Seen(text);
        return;
    }
    let mut text = match call.action {
        Action::Edit(_) | Action::Inert => String::new(),
        _ => tools::result_text(response),
    };
    let persisted = !field(response, &["persistedOutputPath"]).is_null();
    if persisted {
        let preview = &text[..text.floor_char_boundary(PREVIEW_BYTES)];
        text.truncate(preview.rfind('\n').map_or(0, |end| end + 1));
    }
    if persisted || text.len() > SAFE_BYTES {
        call.output = Output::Unconfirmed(text);
    } else {
        end(call, text);
    }
}
