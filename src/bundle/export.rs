//! Writes a session as a bundle, a part at a time.

use std::fs::File;
use std::io::Write;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::archive::{MAX_RECORD_BYTES, Writer, write_record};
use super::check::{MAX_SEARCHES, plain_name};
use super::choices::FileChoices;
use super::contents::ContentWriter;
use super::format::{self, CONTENTS, PROMPTS, REQUESTS, SEARCHES, STATES, STEPS};
use super::paths;
use super::searches::Packing;
use super::secrets::{Secrets, Versions};
use crate::coverage::Recording;
use crate::diagnose::find::Finding;
use crate::ingest::Causes;
use crate::model::{
    BlobId, Entry, FileMode, LineAccess, RelPath, Session, StepId, StepKind, TestId, Timestamp, TreeId,
};
use crate::snapshot::{FileChange, LargeReader, Move, SnapshotStore, WorkingCopy};
use crate::store::{NewStep, PromptKey, Store, WholeCall};

/// A larger change is spread over several states, so that no line is long.
const CHANGES_PER_STATE: usize = 2000;
const MAX_PROMPT_BYTES: usize = 1 << 20;

/// Writes `session` to `file`, and gives how many of its searches went in.
pub fn export(record: Recording<'_>, session: &Session, choices: &FileChoices, file: &File) -> Result<usize> {
    let Recording { worktree, store, snapshots } = record;
    // Damage that went into a bundle would get a hash of its own, and look sound.
    snapshots.check_reads();
    store.at_one_moment(|| {
        let steps = store.step_rows(&session.id)?;
        let searches = store.latest_searches::<Finding>(&session.id, MAX_SEARCHES)?;
        let causes = searches.iter().flat_map(|(_, finding)| finding.causes());
        let blamed = causes.filter(|cause| cause.step.session == session.id).map(|cause| cause.before);
        let list = StateList::of(snapshots, &steps, blamed)?;

        let mut versions = Versions::new();
        for FileChange { path, after, .. } in list.states.iter().flat_map(|(_, changes)| changes) {
            versions.entry(path.clone()).or_default().extend(*after);
        }
        let shown = store.contents_shown(&session.id)?;
        for (path, blob) in &shown {
            versions.entry(path.clone()).or_default().insert(Entry { mode: FileMode::Regular, blob: *blob });
        }
        let renames = Vec::from_iter(store.renames(&session.id)?.into_iter().map(|(_, rename)| rename));
        let secrets = Secrets::find(worktree, snapshots, &versions, &renames, choices)?;
        drop(versions);

        let mut out = Writer::new(file);
        let mut export =
            Exporter { snapshots, secrets, contents: FxHashMap::default(), prompts: FxHashMap::default() };
        let has_differences = out.part(CONTENTS, |out| export.write_contents(out, &list, &shown))?;
        let states = out.part(STATES, |out| export.write_states(out, &list))?;
        out.part(PROMPTS, |out| {
            store.prompt_rows(&session.id)?.into_iter().zip(0..).try_for_each(|((key, prompt), place)| {
                export.prompts.insert(key, place);
                let mut text = export.secrets.scrub(&prompt.text);
                text.truncate(text.floor_char_boundary(MAX_PROMPT_BYTES));
                let (first_at, last_at) = (prompt.first_at.0, prompt.last_at.0);
                write_record(out, &format::Prompt { subagent: prompt.thread, text, first_at, last_at })
            })
        })?;
        out.part(STEPS, |out| {
            let working_copy = WorkingCopy::new(snapshots, worktree);
            let (left, entered) = (working_copy.moves(Move::Left)?, working_copy.moves(Move::Entered)?);
            let mut last = None;
            steps.iter().zip(&list.of_step).try_for_each(|((id, step), state)| {
                let mut record = export.step(store, *id, step, state.map(|state| states[state]))?;
                if let Some(now) = step.tree.map(|tree| (tree, step.at))
                    && let Some(before) = last.replace(now)
                {
                    record.no_longer_captured = export.admitted(left.between(before, now)?);
                    record.newly_captured = export.admitted(entered.between(now, before)?);
                }
                write_record(out, &record)
            })
        })?;
        out.part(REQUESTS, |out| {
            store.requests(&session.id)?.into_iter().try_for_each(|(Timestamp(at), tokens, model)| {
                let (input, output, cached) = (tokens.input, tokens.output, tokens.cached);
                write_record(out, &format::Request { at, input, output, cached, model })
            })
        })?;
        let searches = out.part(SEARCHES, |out| {
            let numbers: FxHashMap<StepId, u32> = steps.iter().map(|(id, _)| *id).zip(0..).collect();
            let packing = Packing {
                session: &session.id,
                secrets: &export.secrets,
                number: &|step| numbers.get(&step.id).copied(),
                state: &|tree| list.place_of(tree).map(|state| states[state]),
                admits: &|path| export.admits(path),
            };
            let mut written = 0;
            for (at, finding) in &searches {
                let mut line = Vec::new();
                write_record(&mut line, &packing.pack(*at, finding))?;
                if line.len() as u64 <= MAX_RECORD_BYTES {
                    out.write_all(&line)?;
                    written += 1;
                }
            }
            Ok(written)
        })?;

        let mut left_out = export.secrets.left_out;
        // A session that came in a bundle still lacks what that one lacked.
        for path in store.import_of(&session.id)?.into_iter().flat_map(|import| import.left_out) {
            if let Some(path) = RelPath::new(path) {
                left_out.entry(path).or_insert("was left out of an earlier bundle");
            }
        }
        let listed = |(path, reason): (RelPath, &str)| format::LeftOut {
            path: path.to_string(),
            reason: reason.into(),
        };
        out.finish(format::Manifest {
            format: format::FORMAT.into(),
            version: if has_differences { format::VERSION } else { 1 },
            written_by: concat!("agentcov ", env!("CARGO_PKG_VERSION")).into(),
            session: plain_name(&session.id.0),
            agent: session.agent.clone(),
            forked_from: session.forked_from.as_ref().map(|parent| plain_name(&parent.0)),
            left_out: left_out.into_iter().map(listed).collect(),
            parts: Default::default(),
        })?;
        Ok(searches)
    })
}

/// The states in the order in which they are written, each with its changes to the one before.
#[derive(Default)]
struct StateList {
    states: Vec<(TreeId, Vec<FileChange>)>,
    of_step: Vec<Option<usize>>,
}

impl StateList {
    fn of(
        snapshots: &SnapshotStore,
        steps: &[(StepId, NewStep)],
        others: impl Iterator<Item = TreeId>,
    ) -> Result<Self> {
        let mut list = Self::default();
        for (_, step) in steps {
            let state = step.tree.map(|tree| list.reach(snapshots, tree)).transpose()?;
            list.of_step.push(state);
        }
        for tree in others {
            if list.place_of(tree).is_none() {
                list.reach(snapshots, tree)?;
            }
        }
        Ok(list)
    }

    fn reach(&mut self, snapshots: &SnapshotStore, tree: TreeId) -> Result<usize> {
        let last = self.states.last().map(|(last, _)| *last);
        if last != Some(tree) {
            self.states.push((tree, snapshots.diff(last.unwrap_or(TreeId::empty()), tree)?));
        }
        Ok(self.states.len() - 1)
    }

    fn place_of(&self, tree: TreeId) -> Option<usize> {
        self.states.iter().position(|(known, _)| *known == tree)
    }
}

struct Exporter<'a> {
    snapshots: &'a SnapshotStore,
    secrets: Secrets,
    /// The place of each in its part.
    contents: FxHashMap<BlobId, u32>,
    prompts: FxHashMap<PromptKey, u32>,
}

impl Exporter<'_> {
    fn admits(&self, path: &RelPath) -> bool {
        !self.secrets.left_out.contains_key(path) && paths::safe_path(path.as_str()).is_ok()
    }

    fn admitted(&self, paths: Vec<RelPath>) -> Vec<String> {
        paths.iter().filter(|path| self.admits(path)).map(RelPath::to_string).collect()
    }

    /// Returns whether any content was written as a difference.
    fn write_contents(
        &mut self,
        out: &mut dyn Write,
        list: &StateList,
        shown: &[(RelPath, BlobId)],
    ) -> Result<bool> {
        let changes = list.states.iter().flat_map(|(_, changes)| changes);
        let files = changes.filter_map(|change| Some((&change.path, change.after?)));
        let files =
            files.filter(|(_, entry)| entry.mode != FileMode::Link).map(|(path, entry)| (path, entry.blob));
        let mut files: Vec<_> = files.chain(shown.iter().map(|(path, blob)| (path, *blob))).collect();
        files.retain(|(path, _)| self.admits(path));
        // The versions of one file compress well side by side.
        files.sort_by_key(|(path, _)| *path);
        let mut seen = FxHashSet::default();
        let ids = files.into_iter().map(|(_, blob)| blob.0).filter(|id| seen.insert(*id));
        let (large, small): (Vec<_>, Vec<_>) = ids.partition(|id| self.snapshots.is_large(*id));
        let (mut out, mut reader) = (ContentWriter::new(out), LargeReader::new(self.snapshots)?);
        let large = reader.group(&large);
        small.iter().try_for_each(|id| out.whole(&self.snapshots.blob(BlobId(*id))?))?;
        large.iter().try_for_each(|id| out.version(reader.read(*id)?))?;
        self.contents = small.into_iter().chain(large).map(BlobId).zip(0..).collect();
        Ok(out.has_differences)
    }

    /// Gives the place in the part of each state of `list`.
    fn write_states(&self, out: &mut dyn Write, list: &StateList) -> Result<Vec<u32>> {
        let (mut places, mut written) = (Vec::new(), 0);
        for (_, changes) in &list.states {
            let mut changes: Vec<_> = changes.iter().filter(|change| self.admits(&change.path)).collect();
            changes.sort_by_key(|change| change.after.is_some());
            let first = (written == 0 && changes.is_empty()).then_some(&[][..]);
            for some in changes.chunks(CHANGES_PER_STATE).chain(first) {
                let changes = some.iter().map(|change| self.change(change)).collect::<Result<_>>()?;
                write_record(out, &format::State { changes })?;
                written += 1;
            }
            places.push(written - 1);
        }
        Ok(places)
    }

    fn change(&self, FileChange { path, after, .. }: &FileChange) -> Result<format::Change> {
        let removal = format::Change { path: path.to_string(), ..Default::default() };
        Ok(match *after {
            None => removal,
            Some(Entry { mode: FileMode::Link, blob }) => {
                format::Change { link: Some(str::from_utf8(&self.snapshots.blob(blob)?)?.into()), ..removal }
            }
            Some(Entry { mode, blob }) => {
                let executable = mode == FileMode::Executable;
                format::Change { content: Some(self.contents[&blob]), executable, ..removal }
            }
        })
    }

    fn step(&self, store: &Store, id: StepId, step: &NewStep, state: Option<u32>) -> Result<format::Step> {
        let (span, presumed) = (store.call_span(id)?, Causes::presumed(step));
        let mut causes = store.causes_of(id)?;
        causes.retain(|(path, cause)| self.admits(path) && *cause != presumed.of(path));
        let changes = causes.into_iter().map(|(path, (cause, since))| format::CausedChange {
            path: path.to_string(),
            cause: cause.into(),
            since: since.map(|at| at.0),
        });
        Ok(format::Step {
            kind: step.kind.into(),
            at: step.at.0,
            summary: self.secrets.scrub(&step.summary),
            state,
            quality: step.state.into(),
            calls: store.whole_calls(id)?.into_iter().map(|call| self.call(call)).collect(),
            began: span.began.map(|at| at.0),
            writes_unnamed: span.writes_unnamed,
            by_other_sessions: step.kind == StepKind::OtherSession,
            changes: changes.collect(),
            no_longer_captured: Vec::new(),
            newly_captured: Vec::new(),
        })
    }

    fn call(&self, call: WholeCall) -> format::Call {
        let read = |(LineAccess { path, kind, confidence, lines }, blob): (LineAccess, BlobId)| {
            if !self.admits(&path) || lines.is_empty() {
                return None;
            }
            Some(format::Read {
                content: *self.contents.get(&blob)?,
                path: path.to_string(),
                kind: kind.into(),
                confidence: confidence.into(),
                lines: lines.ranges().iter().map(|range| (range.start, range.end)).collect(),
            })
        };
        let unresolved = call.unresolved.into_iter().map(|read| format::Unresolved {
            path: read.path.filter(|path| self.admits(path)).map(|path| path.to_string()),
            reason: read.reason,
        });
        let prompt = |key: Option<PromptKey>| self.prompts.get(&key?).copied();
        let failing = |test: &TestId| {
            Some(format::FailingTest {
                framework: serde_json::to_value(test.framework).ok()?.as_str()?.into(),
                unit: self.secrets.scrub(&test.unit),
                name: self.secrets.scrub(&test.name),
            })
        };
        format::Call {
            id: call.id,
            tool: call.tool,
            command: self.secrets.scrub(&call.command),
            cwd: call.cwd,
            turn: call.turn,
            subagent: call.thread,
            prompt: prompt(call.prompt),
            task: prompt(call.task),
            hook_at: call.hook_at.map(|at| at.0),
            transcript_at: call.transcript_at.map(|at| at.0),
            reads: call.accesses.into_iter().filter_map(read).collect(),
            unresolved: unresolved.collect(),
            tests: call.tests.map(|run| format::Tests {
                command: self.secrets.scrub(&run.command),
                status: run.status.into(),
                passed: run.passed,
                failed: run.failed,
                failing: run.failing.iter().filter_map(failing).collect(),
            }),
        }
    }
}
