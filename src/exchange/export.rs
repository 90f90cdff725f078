//! Describes recorded sessions without their source text.
//!
//! Only the text files that a session's calls read or wrote are described. A command can hold source,
//! as a heredoc or a `sed` script does, so only the names of its programs are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::format::{self, Export, MAX_LINES_IN_A_FILE, MAX_TEXT_COLUMNS};
use super::lines;
use crate::coverage::Recording;
use crate::history::text::{Comparison, Tolerance, align};
use crate::history::{History, Writer};
use crate::model::text::cut;
use crate::model::{
    BlobId, Cause, Entry, FileMode, RelPath, Session, StateQuality, StepId, StepKind, TestRun, Tokens,
    TreeId, count_lines,
};
use crate::secrets::{Filter, is_secret_file};
use crate::shell;
use crate::snapshot::FileChange;
use crate::store::{NewStep, PromptKey, WholeCall};

/// A label names at most this many programs or files.
const NAMES_IN_A_LABEL: usize = 4;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub filter: &'a Filter,
    pub with_prompts: bool,
}

pub fn export(
    record: Recording<'_>,
    sessions: &[Session],
    options: Options<'_>,
    out: impl Write,
) -> Result<()> {
    let history = History::new(record.worktree, record.store, record.snapshots)?;
    let mut exporter =
        Exporter { record, history, options, files: Vec::new(), indices: FxHashMap::default() };
    let describe = || sessions.iter().map(|session| exporter.session(session)).collect::<Result<Vec<_>>>();
    let sessions = record.store.at_one_moment(describe)?;
    Export::new(exporter.files.into_iter().map(|file| file.described).collect(), sessions).write(out)
}

struct Exporter<'a> {
    record: Recording<'a>,
    history: History<'a>,
    options: Options<'a>,
    files: Vec<FileVersions>,
    indices: FxHashMap<RelPath, u32>,
}

struct FileVersions {
    described: format::File,
    /// `None` for a content that is left out.
    indices: FxHashMap<BlobId, Option<u32>>,
    last: Option<BlobId>,
}

impl Exporter<'_> {
    fn session(&mut self, session: &Session) -> Result<format::Session> {
        let store = self.record.store;
        let (mut prompts, mut prompt_indices) = (Vec::new(), FxHashMap::default());
        let rows = if self.options.with_prompts { store.prompt_rows(&session.id)? } else { Vec::new() };
        for ((key, row), index) in rows.into_iter().zip(0..) {
            prompt_indices.insert(key, index);
            let (text, first_at, last_at) = (self.text(&row.text), row.first_at.0, row.last_at.0);
            prompts.push(format::Prompt { subagent: row.thread, text, first_at, last_at });
        }
        let mut by_model = BTreeMap::<_, Tokens>::new();
        for (_, tokens, model) in store.requests(&session.id)? {
            *by_model.entry(model).or_default() += tokens;
        }
        let usage =
            |(model, Tokens { input, output, cached })| format::Usage { model, input, output, cached };
        Ok(format::Session {
            id: session.id.0.clone(),
            agent: session.agent.clone(),
            prompts,
            usage: by_model.into_iter().map(usage).collect(),
            steps: self.steps(session, &prompt_indices)?,
        })
    }

    fn steps(&mut self, session: &Session, prompts: &FxHashMap<PromptKey, u32>) -> Result<Vec<format::Step>> {
        let Recording { store, snapshots, .. } = self.record;
        let rows = store.step_rows(&session.id)?;
        let mut paths =
            BTreeSet::from_iter(store.contents_shown(&session.id)?.into_iter().map(|(path, _)| path));
        for (id, _) in rows.iter().filter(|(_, step)| !step.kind.is_gap()) {
            for (path, _) in store.causes_of(*id)? {
                if self.history.writer(*id, &path)? != Some(Writer::Carrier) {
                    paths.insert(path);
                }
            }
        }
        let (mut steps, mut last_tree) = (Vec::new(), None::<TreeId>);
        for (id, step) in rows {
            let mut changed = Vec::new();
            match (last_tree, step.tree) {
                (Some(before), Some(after)) => changed = snapshots.diff(before, after)?,
                (None, Some(first)) => {
                    for path in &paths {
                        changed.push(FileChange {
                            path: path.clone(),
                            before: None,
                            after: snapshots.entry(first, path)?,
                        });
                    }
                }
                (_, None) => {}
            }
            last_tree = step.tree.or(last_tree);
            changed.retain(|change| paths.contains(&change.path));
            let changes = self.changes(id, &step, &changed)?;
            let calls = store.whole_calls(id)?.into_iter().map(|call| self.call(call, &changed, prompts));
            let calls = calls.collect::<Result<Vec<_>>>()?;
            let summary = match (calls.first(), step.kind) {
                (Some(call), StepKind::Call) => format!("{} {}", call.tool, call.label),
                (_, StepKind::Wrap) => programs(&step.summary),
                (_, StepKind::Snapshot) if !self.options.with_prompts => "snapshot".into(),
                _ => step.summary,
            };
            let span = store.call_span(id)?;
            steps.push(format::Step {
                kind: step.kind,
                at: step.at.0,
                began: span.began.map(|began| began.0),
                writes_unnamed: span.writes_unnamed,
                state: step.state,
                summary: self.text(summary.trim_end()),
                changes,
                calls,
            });
        }
        Ok(steps)
    }

    fn changes(&mut self, id: StepId, step: &NewStep, changed: &[FileChange]) -> Result<Vec<format::Change>> {
        if changed.is_empty() {
            return Ok(Vec::new());
        }
        let causes = FxHashMap::from_iter(self.record.store.causes_of(id)?);
        let mut changes = Vec::new();
        for change in changed.iter().filter(|change| !is_secret_file(change.path.as_str())) {
            let version = match change.after {
                Some(Entry { mode, blob }) if mode != FileMode::Link => self.version(&change.path, blob)?,
                _ => None,
            };
            let writer = self.history.writer(id, &change.path)?;
            let reformats = version.is_some() && writer != Some(Writer::Edit) && self.reformats(change)?;
            // The importer will not have the command, so the cause must say what kind of writer it was.
            let cause = match writer {
                Some(Writer::Edit) => Cause::Edit,
                Some(Writer::NamedCommand) if !reformats => Cause::Edit,
                Some(Writer::NamedCommand | Writer::Command) => Cause::Command,
                Some(Writer::Outside) if step.state == StateQuality::Captured => Cause::Outside,
                // In a replayed state these may be lines that git brought, which the importer cannot always tell.
                Some(Writer::Outside) => Cause::Guess,
                // `None` is another session's change, and that session need not be in the export.
                Some(Writer::Carrier | Writer::Guess) | None => Cause::Guess,
            };
            let since = causes.get(&change.path).and_then(|(_, since)| *since).unwrap_or(step.at);
            let (file, since) = (self.file(&change.path), (cause == Cause::Guess).then_some(since.0));
            changes.push(format::Change { file, version, cause, since, reformats });
        }
        Ok(changes)
    }

    fn reformats(&self, change: &FileChange) -> Result<bool> {
        let snapshots = self.record.snapshots;
        let Some(before) = change.before else { return Ok(false) };
        if snapshots.was_dropped(before.blob)? {
            return Ok(false);
        }
        let (old, new) = (snapshots.blob(before.blob)?, snapshots.content_or_empty(change.after)?);
        let comparison = Comparison::new(&old, &new);
        Ok(align(&old, &new, Tolerance::Formatter)
            .iter()
            .any(|found| comparison.unchanged(found.new).is_none()))
    }

    fn call(
        &mut self,
        call: WholeCall,
        changed: &[FileChange],
        prompts: &FxHashMap<PromptKey, u32>,
    ) -> Result<format::Call> {
        let mut accesses = Vec::new();
        for (access, blob) in call.accesses.iter().filter(|(access, _)| !is_secret_file(access.path.as_str()))
        {
            if let Some(version) = self.version(&access.path, *blob)? {
                let lines = access.lines.ranges().iter().map(|range| (range.start, range.end)).collect();
                let (file, kind, confidence) = (self.file(&access.path), access.kind, access.confidence);
                accesses.push(format::Access { file, version, kind, confidence, lines });
            }
        }
        // Any call but a shell's is stored as its tool's name and its arguments.
        let label = if format!("{} ", call.command).starts_with(&format!("{} ", call.tool)) {
            let read = call.accesses.iter().map(|(access, _)| &access.path);
            listed(read.chain(changed.iter().map(|change| &change.path)).map(ToString::to_string))
        } else {
            programs(&call.command)
        };
        let unplaced = call.unresolved.into_iter().map(|unresolved| unresolved.path);
        let index = |key: Option<PromptKey>| prompts.get(&key?).copied();
        Ok(format::Call {
            id: call.id,
            tool: call.tool,
            label: self.text(&label),
            subagent: call.thread,
            prompt: index(call.prompt),
            task: index(call.task),
            tests: call.tests.map(|run| self.test_run(run)).transpose()?,
            accesses,
            unplaced: unplaced
                .filter(|path| !path.as_ref().is_some_and(|path| is_secret_file(path.as_str())))
                .collect(),
        })
    }

    fn test_run(&self, run: TestRun) -> Result<TestRun> {
        let is_plain = !run.command.contains(['\n', '\'', '"']);
        let command = if is_plain { run.command.clone() } else { programs(&run.command) };
        let run = TestRun { command, can_rerun: false, ..run };
        Ok(serde_json::from_str(&self.options.filter.to_json(&run)?)?)
    }

    fn file(&mut self, path: &RelPath) -> u32 {
        *self.indices.entry(path.clone()).or_insert_with(|| {
            let described = format::File { path: path.clone(), versions: Vec::new() };
            self.files.push(FileVersions { described, indices: FxHashMap::default(), last: None });
            self.files.len() as u32 - 1
        })
    }

    /// `None` for a content that is not text, is too long, or is no longer stored.
    fn version(&mut self, path: &RelPath, blob: BlobId) -> Result<Option<u32>> {
        let (snapshots, index) = (self.record.snapshots, self.file(path));
        let file = &mut self.files[index as usize];
        if let Some(known) = file.indices.get(&blob) {
            return Ok(*known);
        }
        let text = if snapshots.was_dropped(blob)? { None } else { Some(snapshots.blob(blob)?) };
        let fits = |text: &[u8]| count_lines(text).is_some_and(|count| count as usize <= MAX_LINES_IN_A_FILE);
        let mut version = None;
        if let Some(text) = text.filter(|text| fits(text)) {
            let last = file.last.replace(blob).map(|last| snapshots.blob(last)).transpose()?;
            version = Some(file.described.versions.len() as u32);
            file.described.versions.push(lines::hunks(
                last.as_deref().unwrap_or(b""),
                &text,
                self.options.filter,
            )?);
        }
        file.indices.insert(blob, version);
        Ok(version)
    }

    fn text(&self, text: &str) -> String {
        cut(&self.options.filter.text(text), MAX_TEXT_COLUMNS).into_owned()
    }
}

/// The programs that a command runs, each git with its verb.
fn programs(command: &str) -> String {
    let is_name = |word: &str| {
        word.len() <= 40 && word.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
    };
    let others = shell::commands(command, "/").into_iter().map(|command| command.program().to_owned());
    let others = others.filter(|program| is_name(program) && !matches!(program.as_str(), "git" | "cd"));
    let git = shell::git_commands(command, "/").into_iter().filter(|git| is_name(&git.verb));
    listed(others.chain(git.map(|git| format!("git {}", git.verb))))
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let mut listed = Vec::new();
    for name in names {
        if listed.len() == NAMES_IN_A_LABEL {
            break;
        }
        if !listed.contains(&name) {
            listed.push(name);
        }
    }
    listed.join(", ")
}
