//! The tools. Each takes its arguments to `ops`, and gives the result that the CLI prints as JSON.
//!
//! The comments on arguments are what the model reads.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json, to_value};

use super::call::ToolCall;
use super::fit::MAX_BYTES;
use crate::app::coverage::{self, Query};
use crate::app::rewind::{self, Options, RewindKind, Rewound};
use crate::app::{Workspace, blame, blind_edits, find, history, manual_steps};
use crate::diagnose::find::FindOptions;
use crate::model::{LineRange, SCHEMA_VERSION, hinted};

type Object = Map<String, Value>;

pub struct ToolSpec {
    pub name: &'static str,
    pub title: &'static str,
    pub description: &'static str,
    pub effect: Effect,
    arguments: fn() -> Object,
    run: fn(&mut ToolCall, Value) -> Result<Value>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// Beyond bringing the record up to date.
    Reads,
    AddsToRecord,
    RunsCommand,
    ChangesFiles,
}

trait Arguments: DeserializeOwned + JsonSchema {
    fn run(self, call: &mut ToolCall) -> Result<Value>;
}

const fn tool<A: Arguments>(
    name: &'static str,
    title: &'static str,
    effect: Effect,
    description: &'static str,
) -> ToolSpec {
    let run = |call: &mut ToolCall, arguments| parse::<A>(arguments)?.run(call);
    ToolSpec { name, title, description, effect, arguments: schema::<A>, run }
}

pub static TOOLS: [ToolSpec; 11] = [
    tool::<Bisect>(
        "agentbisect_bisect",
        "Find what broke a test",
        Effect::RunsCommand,
        "Find the step, and the lines, that made a test fail. Runs the command many times on copies of the \
         project's earlier snapshots, and leaves the project's files alone. `culprit.hunks` are the lines \
         to blame; if `culprit.undo_fixes` is true, the test was seen to pass with `undo_patch`. With no \
         culprit, `classification` and `notes` say why.",
    ),
    tool::<Revert>(
        "agentbisect_revert",
        "Undo the blamed lines or a step",
        Effect::ChangesFiles,
        "CHANGES FILES. Undo the lines that the last agentbisect_bisect blamed, or one whole step, and keep all \
         later work. With `conflicts` or `refusals`, nothing is changed.",
    ),
    tool::<Rewind>(
        "agentbisect_rewind",
        "Go back to a step",
        Effect::ChangesFiles,
        "CHANGES FILES. Restore all the files to how they were after a step, which removes all later work, \
         and write AGENT_FORK_PROMPT.md. Files are saved before they are replaced. To remove one bug, \
         prefer agentbisect_revert.",
    ),
    tool::<Snapshot>(
        "agentbisect_snapshot",
        "Record a step",
        Effect::AddsToRecord,
        "Record the project's files as a step. If no hooks record your calls, do this before your first \
         edit and after each change.",
    ),
    tool::<Status>(
        "agentbisect_status",
        "Summarise the session",
        Effect::Reads,
        "The project, the session that the other tools work on, its last step, and what is not being recorded.",
    ),
    tool::<Steps>(
        "agentbisect_steps",
        "List steps",
        Effect::Reads,
        "The session's latest steps, oldest first, with the files that each changed. Step 0 is the start.",
    ),
    tool::<Diff>(
        "agentbisect_get_diff",
        "Show a step's changes",
        Effect::Reads,
        "What a step changed, as a patch.",
    ),
    tool::<Coverage>(
        "agentbisect_coverage",
        "How much was read",
        Effect::Reads,
        "How many of the project's lines your own session has read. `session` may also be \"all\".",
    ),
    tool::<Unread>(
        "agentbisect_unread",
        "List unread lines",
        Effect::Reads,
        "The lines that your own session has not read, by file. Truncated output, search hits and lines \
         that you wrote do not count as read. Use it before you say that a review is complete. `session` \
         may also be \"all\".",
    ),
    tool::<Blame>(
        "agentbisect_blame",
        "Who wrote these lines",
        Effect::Reads,
        "The origin of each line of a file: the step that wrote it, with its session and prompt, or the \
         commit. Merges, checkouts and formatters do not count as authors. Use it to learn why some code \
         was written.",
    ),
    tool::<BlindEdits>(
        "agentbisect_blind_edits",
        "List blind edits",
        Effect::Reads,
        "The lines that your own session changed or deleted without having been shown them. `session` may also \
         be \"all\".",
    ),
];

/// The arguments that every tool takes.
#[derive(Deserialize, JsonSchema)]
struct CommonArguments {
    /// The project's folder, as an absolute path. By default, where the server was started.
    workspace: Option<PathBuf>,
    /// A session's id, or a unique prefix. Leave it out for your own or the latest.
    session: Option<String>,
}

impl ToolSpec {
    pub fn input_schema(&self) -> Object {
        let mut whole = (self.arguments)();
        let shared = schema::<CommonArguments>().remove("properties");
        if let (Some(Value::Object(own)), Some(Value::Object(shared))) = (whole.get_mut("properties"), shared)
        {
            own.extend(shared);
        }
        whole
    }

    /// Runs the tool. Unknown arguments are refused, so that a misspelt `dry_run` cannot change files.
    /// Null and empty ones are dropped, since some models send those for what they mean to leave out.
    pub fn call(&self, call: &mut ToolCall, mut arguments: Object) -> Result<Value> {
        arguments.retain(|_, value| !value.is_null() && value != "");
        let schema = self.input_schema();
        let known: Vec<_> =
            schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect();
        if let Some(unknown) = arguments.keys().find(|name| !known.contains(name)) {
            let message = format!("{} has no argument `{unknown}`", self.name);
            return Err(hinted(message, format!("it takes {}", known.join(", "))));
        }
        let CommonArguments { workspace, session } = parse(arguments.clone().into())?;
        call.select(workspace, session)?;
        (self.run)(call, arguments.into())
    }
}

fn parse<A: DeserializeOwned>(arguments: Value) -> Result<A> {
    serde_json::from_value(arguments).context("the arguments do not fit the tool's schema")
}

/// In the few keywords that every model's provider accepts.
fn schema<A: JsonSchema>() -> Object {
    let generated = schemars::schema_for!(A).to_value();
    let plain = |(name, property): (&String, &Value)| {
        let mut plain = json!({
            "type": property["type"].get(0).unwrap_or(&property["type"]),
            "description": property["description"].as_str().unwrap_or_default().replace('\n', " "),
        });
        if let Some(items) = property.get("items") {
            plain["items"] = items.clone();
        }
        (name.clone(), plain)
    };
    let properties: Object = generated["properties"].as_object().into_iter().flatten().map(plain).collect();
    let required = generated.get("required").map(|names| ("required".to_owned(), names.clone()));
    [("type".to_owned(), "object".into()), ("properties".to_owned(), properties.into())]
        .into_iter()
        .chain(required)
        .collect()
}

#[derive(Deserialize, JsonSchema)]
struct Bisect {
    /// A shell command that exits with 0 when the test passes. Make it as narrow as you can. It runs without
    /// your shell's variables, so name the project's own interpreter, as in `.venv/bin/pytest
    /// tests/test_tax.py`.
    test_command: String,
    /// The time limit for one run. Defaults to five times the longest run so far.
    timeout_seconds: Option<f64>,
    /// Search from this step instead of the start.
    good_step: Option<u32>,
    /// Search for the failure at this step instead of the current one.
    bad_step: Option<u32>,
    /// Files or folders whose latest version is used in every run, such as a new test.
    #[serde(default)]
    pin: Vec<PathBuf>,
    /// Count every failing exit code as the failure, whatever the output.
    #[serde(default)]
    any_failure: bool,
    /// Use the test files from the start in every run, to catch a test that was weakened.
    #[serde(default)]
    original_tests: bool,
    /// Stop after this many runs.
    max_runs: Option<std::num::NonZeroUsize>,
}

impl Arguments for Bisect {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let timeout = self.timeout_seconds.filter(|seconds| *seconds != 0.0).map(Duration::try_from_secs_f64);
        let usual = FindOptions::default();
        let max_runs = self.max_runs.map_or(usual.max_runs, usize::from);
        let request = find::Request {
            command: self.test_command,
            session: call.open().and_then(|workspace| call.session_of_steps(&workspace))?,
            good: self.good_step,
            bad: self.bad_step,
            pins: self.pin,
            timeout: timeout.transpose().context("`timeout_seconds` is not a length of time")?,
            jobs: 1,
            options: FindOptions {
                any_failure: self.any_failure,
                original_tests: self.original_tests,
                max_runs,
                ..usual
            },
            cancel: call.cancel.clone(),
            ..find::Request::default()
        };
        let (workspace, mut found) = find::find(&call.start, &request, |progress| {
            (call.progress)(format!("run {}: {}", progress.runs.len() + 1, progress.doing()));
        })?;
        call.searched().insert(workspace.worktree.root, found.session.clone());
        for run in &mut found.finding.runs {
            run.output.clear();
        }
        call.cut.push("runs[].output: left out; `output` is from the latest snapshot".into());
        if found.finding.undo_fixes() && found.finding.undo_removes.is_empty() {
            call.remarks.push("agentbisect_revert with no step applies `undo_patch`.".into());
        }
        Ok(to_value(found)?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Revert {
    /// Undo all of this step. By default, only the lines that the last search blamed.
    step_number: Option<u32>,
    /// Only report what would change.
    #[serde(default)]
    dry_run: bool,
    /// Undo the last revert instead.
    #[serde(default)]
    undo: bool,
    /// Apply the patch despite `refusals`. Ask the user first.
    #[serde(default)]
    force: bool,
}

impl Arguments for Revert {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let mut workspace = call.open()?;
        let session = match self.step_number {
            Some(_) => call.session_of_steps(&workspace)?,
            // Another agent may have searched since this one did.
            None => call
                .session
                .clone()
                .or_else(|| Some(call.searched().get(&workspace.worktree.root)?.0.clone())),
        };
        let options = Options { session, dry_run: self.dry_run, force: self.force, ..Options::default() };
        let rewound = match (self.undo, self.step_number) {
            (false, step) => rewind::revert(&mut workspace, step, &options)?,
            (true, None) => {
                rewind::undo(&mut workspace, RewindKind::Revert, &Options { session: None, ..options })?
            }
            (true, Some(_)) => return Err(hinted("`undo` takes no step", "it undoes the last revert")),
        };
        changed(call, rewound)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Rewind {
    /// The last step to keep. Required, except with `undo`.
    target_step: Option<u32>,
    /// Advice for the next agent, added to the prompt.
    hint: Option<String>,
    /// Only report what would change.
    #[serde(default)]
    dry_run: bool,
    /// Undo the last rewind instead.
    #[serde(default)]
    undo: bool,
}

impl Arguments for Rewind {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let mut workspace = call.open()?;
        let options = Options {
            session: call.session_of_steps(&workspace)?,
            dry_run: self.dry_run,
            ..Options::default()
        };
        let rewound = match (self.undo, self.target_step) {
            (false, Some(step)) => rewind::fork(&mut workspace, step, self.hint.as_deref(), None, &options)?,
            (true, None) => {
                rewind::undo(&mut workspace, RewindKind::Fork, &Options { session: None, ..options })?
            }
            _ => {
                return Err(hinted(
                    "give either `target_step` or `undo`",
                    "agentbisect_steps lists the steps",
                ));
            }
        };
        changed(call, rewound)
    }
}

fn changed(call: &mut ToolCall, rewound: Rewound) -> Result<Value> {
    if rewound.applied {
        call.remarks.push("The files listed have changed: read them again before you edit them.".into());
        call.remarks.extend(rewound.advice.iter().map(|advice| format!("Next, {advice}.")));
    } else if !rewound.conflicts.is_empty() {
        call.remarks
            .push("Nothing was changed, since other work is in the way. Make the change by hand.".into());
    } else if !rewound.refusals.is_empty() {
        call.remarks.push("Nothing was changed. `refusals` says why, and what to do.".into());
    }
    Ok(to_value(rewound)?)
}

#[derive(Deserialize, JsonSchema)]
struct Snapshot {
    /// What you have just changed, in a few words.
    summary: String,
    /// The files that you expect to have changed. Every change is recorded, listed or not.
    #[serde(default)]
    files: Vec<String>,
}

impl Arguments for Snapshot {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        call.open()?;
        let session = call.named_or_own();
        let (workspace, recorded) = manual_steps::snapshot(&call.start, session.as_deref(), &self.summary)?;
        let tree = workspace.present_tree()?;
        for file in self.files {
            let on_disk = call.start.canonicalize()?.join(&file);
            let entry =
                workspace.worktree.locate(&on_disk).map(|path| workspace.snapshots.entry(tree, &path));
            if on_disk.is_file() && entry.transpose()?.flatten().is_none() {
                call.remarks
                    .push(format!("{file} is not recorded: it is ignored, too large or not the project's."));
            }
        }
        let steps = Vec::from_iter(workspace.store.step(&recorded.session, recorded.number)?);
        Ok(to_value(history::Steps {
            schema_version: SCHEMA_VERSION,
            steps,
            long_prompts: Vec::new(),
            test_runs: Vec::new(),
        })?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Status {}

impl Arguments for Status {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let workspace = call.open()?;
        Ok(to_value(history::status(&workspace, call.session_of_steps(&workspace)?.as_deref())?)?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Steps {
    /// List the steps before this one, to page back.
    before_step: Option<u32>,
    /// Leave out the steps that changed no file.
    #[serde(default)]
    only_changes: bool,
}

impl Arguments for Steps {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        const PAGE: usize = 16;
        let workspace = call.open()?;
        let mut listed = history::steps(&workspace, call.session_of_steps(&workspace)?.as_deref())?;
        listed.long_prompts.clear();
        listed.steps.retain(|step| {
            self.before_step.is_none_or(|end| step.number < end)
                && !(self.only_changes && step.files.is_empty())
        });
        let earlier = listed.steps.drain(..listed.steps.len().saturating_sub(PAGE)).count();
        if let Some(first) = listed.steps.first()
            && earlier > 0
        {
            call.cut.push(format!("steps: {earlier} earlier; call again with before_step={}", first.number));
        }
        Ok(to_value(listed)?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Diff {
    /// The step whose changes to show.
    step_number: u32,
    /// Compare the files after `step_number` with the files after this step instead.
    other_step: Option<u32>,
    /// Begin at this line of the patch, to page through a long one.
    from_line: Option<usize>,
}

impl Arguments for Diff {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let workspace = call.open()?;
        let session = workspace.session(call.session_of_steps(&workspace)?.as_deref())?.id;
        let patch = history::diff(&workspace, Some(&session.0), self.step_number, self.other_step)?;
        // Filtered whole, since a later page does not say which file it is of.
        let patch = call.filter().text(&String::from_utf8_lossy(&patch.patch)).into_owned();
        let lines: Vec<&str> = patch.split_inclusive('\n').collect();
        let first = self.from_line.unwrap_or(1).saturating_sub(1).min(lines.len());
        let sizes = lines[first..].iter().scan(0, |size, line| {
            *size += json!(line).to_string().len();
            Some(*size)
        });
        // The rest of the result needs a little room.
        let fitting = sizes.take_while(|size| *size <= MAX_BYTES - 1000).count();
        let end = lines.len().min(first + fitting.max(1));
        if end < lines.len() {
            let shown = format!("lines {} to {end} of {}", first + 1, lines.len());
            call.cut.push(format!("patch: {shown}; call again with from_line={}", end + 1));
        }
        Ok(json!({"schema_version": SCHEMA_VERSION, "session": session, "patch": lines[first..end].concat()}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct Coverage {
    /// Only these files, folders or globs.
    #[serde(default)]
    paths: Vec<String>,
    /// Only the lines changed since this git revision. `main...` means since the branch left main.
    diff: Option<String>,
    /// A row for each folder, file or function.
    by: Option<crate::app::breakdown::Unit>,
    /// Leave out the files that match these patterns.
    #[serde(default)]
    exclude: Vec<String>,
    /// Leave out test files, recognised by their names.
    #[serde(default)]
    skip_tests: bool,
}

impl Coverage {
    fn query(self, call: &mut ToolCall) -> Result<(Workspace, Query)> {
        let workspace = call.open()?;
        call.remarks.extend(crate::app::events::sync(&workspace)?);
        let (session, subagent) = (call.named_or_own(), call.subagent());
        call.remarks.push(match session.as_deref() {
            Some("all") => "This counts what any recorded session read.".to_owned(),
            Some(id) if subagent.is_some() => {
                format!("This counts what you read, not the rest of session {id}.")
            }
            Some(id) => format!("This counts what session {id} and its subagents read."),
            None => "Your own session is not known, so this counts what any recorded session read. \
                     You may not have read those lines yourself."
                .to_owned(),
        });
        let start = call.start.canonicalize()?;
        let query = Query {
            sessions: session.into_iter().filter(|id| id != "all").collect(),
            paths: self.paths.iter().map(|path| start.join(path).to_string_lossy().into_owned()).collect(),
            subagent,
            diff: self.diff,
            exclude: self.exclude,
            skip_tests: self.skip_tests,
            ..Query::default()
        };
        Ok((workspace, query))
    }
}

impl Arguments for Coverage {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let by = self.by;
        let (workspace, query) = self.query(call)?;
        Ok(to_value(coverage::summary(&workspace, &query, by)?)?)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
struct Unread(Coverage);

impl Arguments for Unread {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        const PAGE: usize = 64;
        let by = self.0.by;
        let (workspace, query) = self.0.query(call)?;
        if let Some(unit) = by {
            let unread = coverage::unread_by(&workspace, &query, unit, Some(PAGE))?;
            if unread.more > 0 {
                call.cut.push(format!("{} more have unread lines; narrow with `paths`", unread.more));
            }
            return Ok(to_value(unread)?);
        }
        let unread = coverage::unread(&workspace, &query, Some(PAGE))?;
        if unread.more_files > 0 {
            call.cut
                .push(format!("files: {} more have unread lines; narrow with `paths`", unread.more_files));
        }
        Ok(to_value(unread)?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct Blame {
    /// The file.
    path: String,
    /// The first line to ask about. By default, 1.
    start_line: Option<u32>,
    /// The last line to ask about. By default, the end of the file.
    end_line: Option<u32>,
}

impl Arguments for Blame {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        const PAGE: usize = 10;
        let (workspace, file) = (call.open()?, call.start.canonicalize()?.join(&self.path));
        let range = LineRange { start: self.start_line.unwrap_or(1), end: self.end_line.unwrap_or(u32::MAX) };
        let lines = self.start_line.or(self.end_line).and(Some(range));
        let mut blame = blame::blame(&workspace, &file.to_string_lossy(), lines)?;
        if let Some(next) = blame.ranges.get(PAGE) {
            let more = blame.ranges.len() - PAGE;
            call.cut.push(format!("ranges: {more} more; call again with start_line={}", next.start));
        }
        blame.ranges.truncate(PAGE);
        Ok(to_value(blame)?)
    }
}

#[derive(Deserialize, JsonSchema)]
struct BlindEdits {
    /// Only these files, folders or globs.
    #[serde(default)]
    paths: Vec<String>,
    /// Only the edits behind the changes since this git revision. `main...` means since the branch left main.
    diff: Option<String>,
    /// Also list the edits that are not certain to be blind.
    #[serde(default)]
    all: bool,
}

impl Arguments for BlindEdits {
    fn run(self, call: &mut ToolCall) -> Result<Value> {
        let (workspace, start) = (call.open()?, call.start.canonicalize()?);
        let query = Query {
            sessions: call.named_or_own().into_iter().filter(|id| id != "all").collect(),
            paths: self.paths.iter().map(|path| start.join(path).to_string_lossy().into_owned()).collect(),
            diff: self.diff,
            ..Query::default()
        };
        Ok(to_value(blind_edits::blind_edits(&workspace, &query, self.all)?)?)
    }
}
