//! The rows of one run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::gold::{Gold, Patch};
use super::schema::{EDITS, READS, RUNS, STEPS};
use super::table::Cell;
use crate::agents::{self, Outcome, ParsedBatch, Transcript};
use crate::evidence::{Basis, UncheckedAccess, unchecked_accesses};
use crate::frameworks::CommandKind;
use crate::model::text::{cut, digest};
use crate::model::{
    AccessKind, Action, Activity, Call, Change, Event, FileEdit, LineSet, Timestamp, Tokens, path,
};
use crate::secrets::redact;
use crate::shell::{Parsed, Reach, SimpleCommand};

const COMMAND_COLUMNS: usize = 500;

/// What a run adds to each table.
pub struct Rows {
    run: [Cell; RUNS.len()],
    steps: Vec<[Cell; STEPS.len()]>,
    reads: Vec<[Cell; READS.len()]>,
    edits: Vec<[Cell; EDITS.len()]>,
    pub has_failed: bool,
    pub has_gold: bool,
    /// It read or edited a file of its reference patch.
    pub meets_gold: bool,
}

impl Rows {
    /// In the order of `TABLES`.
    pub fn by_table(&self) -> [Vec<&[Cell]>; 4] {
        fn slices<const N: usize>(rows: &[[Cell; N]]) -> Vec<&[Cell]> {
            rows.iter().map(|row| &row[..]).collect()
        }
        [vec![&self.run[..]], slices(&self.steps), slices(&self.reads), slices(&self.edits)]
    }
}

/// `file` is the transcript's path as the user gave it, and `first` its first batch if that has been read.
pub fn rows_of_run(
    file: &Path,
    transcript: &Transcript,
    first: Option<ParsedBatch>,
    gold: Option<&Gold>,
) -> Rows {
    read(file, transcript, first, gold).unwrap_or_else(|error| failure(file, &transcript.session.0, &error))
}

/// For a file in which no run was found.
pub fn rows_of_failure(file: &Path, error: &anyhow::Error) -> Rows {
    failure(file, "", error)
}

fn failure(file: &Path, session: &str, error: &anyhow::Error) -> Rows {
    let mut run = [const { Cell::Null }; RUNS.len()];
    let (id, error) = (run_id(file, session), format!("{error:#}"));
    for (cell, text) in run.iter_mut().zip([&*id, &*file.to_string_lossy(), &*redact(&error)]) {
        *cell = text.into();
    }
    Rows {
        run,
        steps: Vec::new(),
        reads: Vec::new(),
        edits: Vec::new(),
        has_failed: true,
        has_gold: false,
        meets_gold: false,
    }
}

/// Many runs of one task may share a session's name, but not a file as well.
fn run_id(file: &Path, session: &str) -> String {
    let mut id = digest(format!("{}\0{session}", file.display()).as_bytes()).unwrap_or_default();
    id.truncate(16);
    id
}

fn read(
    file: &Path,
    transcript: &Transcript,
    first: Option<ParsedBatch>,
    gold: Option<&Gold>,
) -> Result<Rows> {
    let agent = agents::named(transcript.agent.as_str()).context("no reader for this agent")?;
    let mut batch = first.map_or_else(|| agent.read(transcript, None), Ok)?;
    let outcome = std::mem::take(&mut batch.outcome);
    let (task, patch) = gold.and_then(|gold| gold.of(outcome.task.as_deref(), file)).unzip();
    let outcome = Outcome { task: outcome.task.or(task.flatten().map(str::to_owned)), ..outcome };
    let id = run_id(file, &transcript.session.0);
    let root = transcript.cwd.as_deref().map(|cwd| path::join(cwd, ""));
    let mut run = Run { id, root, gold: patch.map(GoldProgress::new), ..Run::default() };
    loop {
        let is_final = |reason: &String| !batch.more || !ParsedBatch::is_provisional(reason);
        run.skipped +=
            batch.skipped.iter().filter(|(reason, _)| is_final(reason)).map(|(_, count)| count).sum::<u64>();
        batch.activity.iter().for_each(|activity| run.take(activity));
        if !batch.more {
            return Ok(run.into_rows(file, transcript, &outcome));
        }
        batch = agent.read(transcript, Some(&batch.cursor))?;
    }
}

#[derive(Default)]
struct Run<'a> {
    id: String,
    /// The folder from which paths are named.
    root: Option<String>,
    gold: Option<GoldProgress<'a>>,
    /// One batch may repeat the end of the one before.
    known_calls: FxHashSet<(Option<String>, Timestamp)>,
    prompts: FxHashSet<(Timestamp, String)>,
    requests: FxHashMap<String, Tokens>,
    models: BTreeSet<String>,
    edits_gold: bool,
    test_runs: u32,
    skipped: u64,
    files_read: FxHashSet<String>,
    files_edited: FxHashSet<String>,
    steps: Vec<[Cell; STEPS.len()]>,
    reads: Vec<[Cell; READS.len()]>,
    edits: Vec<[Cell; EDITS.len()]>,
}

impl Run<'_> {
    fn take(&mut self, activity: &Activity) {
        match &activity.event {
            Event::Prompt(text) if activity.thread.is_none() => {
                self.prompts.insert((activity.at, text.clone()));
            }
            Event::Call(call) if self.known_calls.insert((call.id.clone(), activity.at)) => {
                self.take_call(activity, call)
            }
            Event::Usage { request, tokens, model } => {
                let most = self.requests.entry(request.clone()).or_default();
                most.input = most.input.max(tokens.input);
                most.output = most.output.max(tokens.output);
                most.cached = most.cached.max(tokens.cached);
                self.models.extend(model.clone());
            }
            Event::Prompt(_) | Event::Call(_) | Event::JobEnded(_) => {}
        }
    }

    fn take_call(&mut self, activity: &Activity, call: &Call) {
        let step = self.steps.len() + 1;
        self.root.get_or_insert_with(|| path::join(&call.cwd, ""));
        let command = if let Action::Shell { command } = &call.action { Some(command) } else { None };
        let parsed = command.map(|command| Parsed::new(command, &call.cwd));
        unchecked_accesses(call, parsed.as_ref()).iter().for_each(|access| self.take_read(step, access));
        let mut runs_tests = false;
        if let Some(parsed) = parsed {
            let effects = parsed.effects();
            self.take_edits(step, call, &effects.edits);
            let is_runner = |program: &SimpleCommand| CommandKind::of_program(program) == CommandKind::Tests;
            runs_tests = effects.reach != Reach::Nothing && parsed.commands().iter().any(is_runner);
        } else if let Action::Edit(edits) = &call.action
            && !call.failed
        {
            self.take_edits(step, call, edits);
        }
        self.test_runs += u32::from(runs_tests);
        self.steps.push([
            self.id.as_str().into(),
            step.into(),
            call.id.as_deref().into(),
            activity.at.is_known().then(|| activity.at.to_string()).as_deref().into(),
            activity.thread.as_deref().into(),
            call.tool.as_str().into(),
            action_name(&call.action).into(),
            command.map_or(Cell::Null, |command| Cell::Text(shown_command(command))),
            call.failed.into(),
            runs_tests.into(),
        ]);
    }

    fn take_read(&mut self, step: usize, access: &UncheckedAccess) {
        let path = self.named(&access.path);
        let ranges = access.lines.ranges().iter().map(Some).chain(access.lines.is_empty().then_some(None));
        for range in ranges {
            let lines = range.map_or_else(LineSet::default, |range| LineSet::span(range.start, range.end));
            let is_gold = self.gold.as_mut().map(|gold| gold.see(step, &path, &lines));
            self.reads.push([
                self.id.as_str().into(),
                step.into(),
                path.as_str().into(),
                range.map(|range| range.start).into(),
                range.map(|range| range.end).into(),
                kind_name(access.kind).into(),
                basis_name(access.basis).into(),
                is_gold.into(),
            ]);
        }
        if access.kind == AccessKind::Read {
            self.files_read.insert(path);
        }
    }

    fn take_edits(&mut self, step: usize, call: &Call, edits: &[FileEdit]) {
        for edit in edits {
            let name = if let Change::Copy { to } = &edit.change { to } else { &edit.path };
            let path = self.named(&path::join(&call.cwd, name));
            let is_gold = self.gold.as_ref().map(|gold| gold.patch.file(&path).is_some());
            self.edits_gold |= is_gold == Some(true);
            let change = change_name(&edit.change);
            self.edits.push([
                self.id.as_str().into(),
                step.into(),
                path.as_str().into(),
                change.into(),
                is_gold.into(),
            ]);
            self.files_edited.insert(path);
        }
    }

    fn named(&self, path: &str) -> String {
        self.root.as_deref().and_then(|root| path::below(path, root)).unwrap_or(path).to_owned()
    }

    fn into_rows(self, file: &Path, transcript: &Transcript, outcome: &Outcome) -> Rows {
        let tokens = self.requests.into_values().reduce(|mut sum, more| {
            sum += more;
            sum
        });
        let (models, gold) = (Vec::from_iter(self.models).join(","), self.gold.as_ref());
        let run = [
            self.id.as_str().into(),
            (&*file.to_string_lossy()).into(),
            Cell::Null,
            transcript.agent.as_str().into(),
            transcript.session.0.as_str().into(),
            outcome.task.as_deref().into(),
            (!models.is_empty()).then_some(models.as_str()).or(outcome.model.as_deref()).into(),
            outcome.status.as_deref().into(),
            outcome.dollars.into(),
            tokens.map(|tokens| tokens.input).into(),
            tokens.map(|tokens| tokens.output).into(),
            tokens.map(|tokens| tokens.cached).into(),
            self.prompts.len().into(),
            self.steps.len().into(),
            self.test_runs.into(),
            self.files_read.len().into(),
            self.files_edited.len().into(),
            self.skipped.into(),
            gold.map(|gold| gold.total).into(),
            gold.map(|gold| gold.seen_count).into(),
            gold.and_then(|gold| gold.first_step).into(),
            gold.and_then(|gold| gold.all_step).into(),
            gold.and_then(|gold| gold.file_step).into(),
        ];
        let (has_gold, meets_gold) =
            (gold.is_some(), self.edits_gold || gold.is_some_and(|gold| gold.file_step.is_some()));
        Rows {
            run,
            steps: self.steps,
            reads: self.reads,
            edits: self.edits,
            has_failed: false,
            has_gold,
            meets_gold,
        }
    }
}

/// How much of a reference patch's lines the run has seen so far.
struct GoldProgress<'a> {
    patch: &'a Patch,
    seen: BTreeMap<&'a String, LineSet>,
    total: u64,
    seen_count: u64,
    first_step: Option<usize>,
    all_step: Option<usize>,
    file_step: Option<usize>,
}

impl<'a> GoldProgress<'a> {
    fn new(patch: &'a Patch) -> Self {
        let total = patch.0.values().map(|lines| u64::from(lines.count())).sum();
        Self {
            patch,
            seen: BTreeMap::new(),
            total,
            seen_count: 0,
            first_step: None,
            all_step: None,
            file_step: None,
        }
    }

    /// Whether any of `lines` is one that the patch changes.
    fn see(&mut self, step: usize, path: &str, lines: &LineSet) -> bool {
        let Some((file, changed)) = self.patch.file(path) else { return false };
        self.file_step.get_or_insert(step);
        let (hit, seen) = (lines.within(changed), self.seen.entry(file).or_default());
        if hit.is_empty() {
            return false;
        }
        self.seen_count += u64::from(hit.without(seen).count());
        seen.add_all(&hit);
        self.first_step.get_or_insert(step);
        if self.seen_count == self.total {
            self.all_step.get_or_insert(step);
        }
        true
    }
}

/// Only the lines that can be shown are searched for secrets, since a command may hold a whole file.
fn shown_command(command: &str) -> String {
    let from = command.ceil_char_boundary(COMMAND_COLUMNS);
    let head = match command[from..].find('\n') {
        Some(end) => redact(&command[..from + end]) + "…",
        None => redact(command),
    };
    cut(&head, COMMAND_COLUMNS).into_owned()
}

fn action_name(action: &Action) -> &'static str {
    match action {
        Action::Read { .. } => "read",
        Action::Search { .. } => "search",
        Action::Shell { .. } => "shell",
        Action::Edit(_) => "edit",
        Action::Inert => "other",
        Action::Opaque => "unknown",
    }
}

fn kind_name(kind: AccessKind) -> &'static str {
    match kind {
        AccessKind::Read => "read",
        AccessKind::SearchHit => "search_hit",
        AccessKind::SearchContext => "search_context",
        AccessKind::Written => "written",
    }
}

fn basis_name(basis: Basis) -> &'static str {
    match basis {
        Basis::Numbered => "numbered",
        Basis::Counted => "counted",
        Basis::Asked => "asked",
        Basis::Named => "named",
    }
}

fn change_name(change: &Change) -> &'static str {
    match change {
        Change::Write(_) => "write",
        Change::Append(_) | Change::Replace(_) | Change::Patch(_) | Change::Lines { .. } => "modify",
        Change::Delete => "delete",
        Change::Move { .. } => "move",
        Change::Copy { .. } => "copy",
        Change::Restore { .. } => "restore",
        Change::Unknown => "unknown",
    }
}
