//! Adds a checked bundle to a store, whole or not at all.

use std::rc::Rc;

use anyhow::Result;
use serde::Deserialize;
use serde::de::IntoDeserializer;

use super::check::{self, MAX_SEARCHES, ValidBundle, named};
use super::contents::{Bases, LARGE_BYTES, each_content};
use super::format::{self, CONTENTS, MAX_RECORDS, PROMPTS, REQUESTS, SEARCHES, STATES, STEPS};
use super::searches;
use crate::diagnose::find::Finding;
use crate::ingest::{Causes, Destination, Ingest, TimelineWriter, guest_timeline};
use crate::model::{
    BlobId, Cause, Entry, FileMode, FrameworkId, LineAccess, LineSet, RelPath, SessionId, StepId, TestId,
    TestRun, Timestamp, Tokens, TreeId, Unresolved,
};
use crate::snapshot::{LargeWriter, Move, SnapshotStore, WorkingCopy};
use crate::store::{CallSpan, Import, NewStep, PromptKey, PromptRow, SessionKey, States, Store, WholeCall};
use crate::sys::parallel;

/// Contents are hashed on every core, this many bytes at a time.
const BATCH_BYTES: usize = 8 << 20;

/// Stores the bundle as the new session `session`. `stored` gives the form in which a search is kept.
///
/// The members are hashed again as they are read, so what is committed is what was checked.
pub fn import<T: serde::Serialize>(
    ingest: &Ingest<'_>,
    bundle: &mut ValidBundle,
    session: &SessionId,
    is_guest: bool,
    stored: impl Fn(Finding) -> T,
) -> Result<()> {
    let Ingest { store, snapshots, .. } = *ingest;
    let left_out = bundle.manifest().left_out.iter().map(|file| file.path.clone()).collect();
    let import = Import { bundle: bundle.identity()?, is_guest, left_out };
    let archive = &mut bundle.archive;

    let mut contents = Vec::new();
    archive.part(CONTENTS, |part| store_contents(snapshots, part, &mut contents))?;
    let mut states = Vec::new();
    archive.records(STATES, MAX_RECORDS, |state: format::State| {
        let change =
            |change: &format::Change| Ok((check::path(&change.path)?, entry(snapshots, &contents, change)?));
        let changes = state.changes.iter().map(change).collect::<Result<Vec<_>>>()?;
        states.push(snapshots.edit_tree(states.last().copied().unwrap_or(TreeId::empty()), &changes)?);
        Ok(())
    })?;

    store.transaction(|| {
        let key = store.session_key(session, &archive.manifest.agent)?;
        if let Some(parent) = &archive.manifest.forked_from {
            store.note_fork(key, &SessionId(parent.clone()))?;
        }
        let working_copy = WorkingCopy::new(snapshots, ingest.worktree);
        let worktree = if is_guest { guest_timeline(session) } else { ingest.worktree.id.clone() };
        let mut timeline = TimelineWriter::new(store, snapshots);
        let mut rows = Rows { store, session: key, contents, prompts: Vec::new() };
        archive.records(PROMPTS, MAX_RECORDS, |prompt| rows.add_prompt(prompt))?;
        archive.records(STEPS, MAX_RECORDS, |step: format::Step| {
            let after = step.state.map(|state| named(&states, state, "state")).transpose()?.copied();
            let around = timeline.tree(&worktree)?.zip(after).map(|(before, after)| States { before, after });
            let new = NewStep {
                kind: step.kind.into(),
                at: Timestamp(step.at),
                summary: step.summary,
                tree: after,
                state: step.quality.into(),
            };
            // Other sessions' work is not a person's, and who did it is not known here.
            let mut causes =
                if step.by_other_sessions { Causes::all(Cause::Guess) } else { Causes::presumed(&new) };
            for change in step.changes {
                causes.set(&check::path(&change.path)?, change.cause.into(), change.since.map(Timestamp));
            }
            // These logs belong to the worktree, so a guest's entries would apply to the project's own sessions.
            if !is_guest {
                for (direction, paths) in
                    [(Move::Left, step.no_longer_captured), (Move::Entered, step.newly_captured)]
                {
                    let paths = paths.iter().map(|path| check::path(path)).collect::<Result<Vec<_>>>()?;
                    working_copy.log_move_at(new.at, direction, &paths)?;
                }
            }
            let span = CallSpan { began: step.began.map(Timestamp), writes_unnamed: step.writes_unnamed };
            let id = timeline.push(Destination { session: key, worktree: &worktree }, new, span, &causes)?;
            step.calls.into_iter().try_for_each(|call| rows.add_call(id, call, around))
        })?;
        let mut numbers = 0_u32..;
        archive.records(REQUESTS, MAX_RECORDS, |format::Request { at, input, output, cached, model }| {
            let id = format!("{}/{}", import.bundle, numbers.next().unwrap_or_default());
            store.add_request(
                rows.session,
                &id,
                Timestamp(at),
                Tokens { input, output, cached },
                model.as_deref(),
            )
        })?;
        let mut steps = Vec::new();
        archive.records(SEARCHES, MAX_SEARCHES, |search: format::Search| {
            if steps.is_empty() {
                steps = store.steps(session)?;
            }
            let (at, mut finding) =
                (Timestamp(search.at), searches::unpack(search, session, &steps, &states)?);
            let since = finding.culprit.as_ref().map(|culprit| store.tokens_since(session, culprit.step.at));
            finding.tokens_since = since.transpose()?.filter(|tokens| *tokens != Tokens::default());
            store.add_search_at(session, at, &stored(finding))
        })?;
        store.note_import(rows.session, &import)?;
        timeline.finish()
    })
}

fn store_contents(
    snapshots: &SnapshotStore,
    part: &mut dyn std::io::BufRead,
    stored: &mut Vec<BlobId>,
) -> Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    let store = |batch: Vec<Vec<u8>>| -> Result<Vec<_>> {
        parallel::map(&batch, 32, |content| snapshots.put_blob(content)).into_iter().collect()
    };
    // A difference is stored as one, so it takes no more of the disk than it takes in the member.
    let (mut large, mut bases) = (LargeWriter::new(snapshots), Bases::<(BlobId, Rc<Vec<u8>>)>::new());
    each_content(part, |mut content| {
        let base = content.base.and_then(|base| bases.get(base));
        let whole = content.rebuild(base.map_or(&[], |(_, base)| base));
        if bytes > BATCH_BYTES || whole.len() >= LARGE_BYTES {
            bytes = 0;
            stored.extend(store(std::mem::take(&mut batch))?);
        }
        if whole.len() < LARGE_BYTES {
            bytes += whole.len();
            batch.push(whole);
            return Ok(());
        }
        let blob = match base {
            Some((blob, base)) => large.put_version(&whole, (*blob, base.len()), &content.copied)?,
            None => large.put(&whole)?,
        };
        bases.push(Some((blob, Rc::new(whole))), content.base);
        stored.push(blob);
        Ok(())
    })?;
    stored.extend(store(batch)?);
    large.finish().map(drop)
}

fn failing_test(format::FailingTest { framework, unit, name }: format::FailingTest) -> Option<TestId> {
    let framework: Result<_, serde::de::value::Error> =
        FrameworkId::deserialize(framework.into_deserializer());
    Some(TestId { framework: framework.ok()?, unit, name })
}

fn entry(snapshots: &SnapshotStore, contents: &[BlobId], change: &format::Change) -> Result<Option<Entry>> {
    if let Some(target) = &change.link {
        return Ok(Some(Entry { mode: FileMode::Link, blob: snapshots.put_blob(target.as_bytes())? }));
    }
    let mode = if change.executable { FileMode::Executable } else { FileMode::Regular };
    change.content.map(|content| Ok(Entry { mode, blob: *named(contents, content, "content")? })).transpose()
}

struct Rows<'a> {
    store: &'a Store,
    session: SessionKey,
    contents: Vec<BlobId>,
    prompts: Vec<PromptKey>,
}

impl Rows<'_> {
    fn add_prompt(
        &mut self,
        format::Prompt { subagent, text, first_at, last_at }: format::Prompt,
    ) -> Result<()> {
        let row =
            PromptRow { thread: subagent, text, first_at: Timestamp(first_at), last_at: Timestamp(last_at) };
        self.prompts.push(self.store.add_prompt_row(self.session, &row)?);
        Ok(())
    }

    fn add_call(&self, step: StepId, call: format::Call, states: Option<States>) -> Result<()> {
        let prompt =
            |place: Option<u32>| place.map(|at| named(&self.prompts, at, "prompt").copied()).transpose();
        let access = |read: format::Read| {
            let mut lines = LineSet::default();
            read.lines.into_iter().for_each(|(first, last)| lines.add(first, last));
            let (kind, confidence) = (read.kind.into(), read.confidence.into());
            let access = LineAccess { path: check::path(&read.path)?, kind, confidence, lines };
            Ok((access, *named(&self.contents, read.content, "content")?))
        };
        let unresolved = |read: format::Unresolved| {
            Ok(Unresolved { path: read.path.as_deref().map(check::path).transpose()?, reason: read.reason })
        };
        let whole = WholeCall {
            id: call.id,
            tool: call.tool,
            command: call.command,
            cwd: call.cwd,
            turn: call.turn,
            thread: call.subagent,
            prompt: prompt(call.prompt)?,
            task: prompt(call.task)?,
            hook_at: call.hook_at.map(Timestamp),
            transcript_at: call.transcript_at.map(Timestamp),
            tests: call.tests.map(|format::Tests { command, status, passed, failed, failing }| TestRun {
                command,
                folder: RelPath::root(),
                // A command from a bundle is never run.
                can_rerun: false,
                status: status.into(),
                exit_code: None,
                passed,
                failed,
                failing: failing.into_iter().filter_map(failing_test).collect(),
            }),
            accesses: call.reads.into_iter().map(access).collect::<Result<_>>()?,
            unresolved: call.unresolved.into_iter().map(unresolved).collect::<Result<_>>()?,
        };
        self.store.add_whole_call(self.session, step, &whole, states)
    }
}
