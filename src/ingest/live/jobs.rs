//! Changes that a call makes after it has returned.
//!
//! What a formatter hook does is added to the step of its edit. What a background command does is
//! another step of the same call, at the time when it was noticed.

use anyhow::Result;

use crate::hook::Writes;
use crate::ingest::background::{SCRIPT_SECONDS, add_late_step, job_name};
use crate::ingest::context::IngestContext;
use crate::ingest::timeline::{Causes, Destination, State, TimelineWriter};
use crate::model::{Call, Cause, Entry, RelPath, StepId, Timestamp, WorktreeId};
use crate::store::{Freedom, Job, JobKind, OpenCall};

/// A change that comes later than this after an edit is not taken for its formatter's.
const FORMATTER_SECONDS: i64 = 5;
const BACKGROUND_COMMAND_SECONDS: i64 = 24 * 3600;

/// The job that a call leaves behind when it ends `at` some time, having changed the files `changed`.
pub(super) fn job_of(
    call: &Call,
    writes: &Writes,
    open: &OpenCall,
    changed: &[RelPath],
    step: StepId,
    at: Timestamp,
) -> Option<Job> {
    let name = job_name(call, writes);
    let unwritten = || open.paths.iter().filter(|path| !changed.contains(path)).cloned().collect::<Vec<_>>();
    let (kind, paths, seconds) = match name {
        Some(_) if open.freedom == Freedom::Any => (JobKind::Script, unwritten(), SCRIPT_SECONDS),
        Some(_) => (JobKind::Command, unwritten(), BACKGROUND_COMMAND_SECONDS),
        None if writes.by_shell => return None,
        None => (JobKind::Formatter, changed.to_vec(), FORMATTER_SECONDS),
    };
    if paths.is_empty() && kind != JobKind::Script {
        return None;
    }
    let (session, thread, name) = (open.session, open.thread.clone(), name.map(str::to_owned));
    Some(Job {
        step,
        session,
        thread,
        kind,
        name,
        paths,
        since: open.at,
        until: at.plus_seconds(seconds),
        turn_ended: None,
    })
}

/// The jobs that can have changed a file at `earliest` or later.
pub(super) fn jobs_since(
    context: IngestContext<'_>,
    worktree: &WorktreeId,
    earliest: Option<Timestamp>,
) -> Result<Vec<Job>> {
    let Some(earliest) = earliest else { return Ok(Vec::new()) };
    let mut jobs = context.store.jobs_since(worktree, earliest)?;
    for job in jobs.iter_mut().filter(|job| job.kind == JobKind::Formatter) {
        let Some(step) = context.store.stored_step(job.step)? else { continue };
        for path in std::mem::take(&mut job.paths) {
            if context.store.next_change(worktree, step.position, &path)?.is_none() {
                job.paths.push(path);
            }
        }
    }
    Ok(jobs)
}

/// A change that belongs to the job at some index.
pub(super) struct LateChange {
    pub job: usize,
    pub path: RelPath,
    pub entry: Option<Entry>,
    pub cause: Cause,
    pub time: Option<Timestamp>,
}

pub(super) fn add_late_changes(
    context: IngestContext<'_>,
    writer: &mut TimelineWriter<'_>,
    worktree: &WorktreeId,
    jobs: &[Job],
    mut changes: Vec<LateChange>,
    at: Timestamp,
) -> Result<()> {
    let IngestContext { store, snapshots, .. } = context;
    changes.sort_by_key(|change| change.job);
    for changes in changes.chunk_by(|one, other| one.job == other.job) {
        let job = &jobs[changes[0].job];
        let files: Vec<_> = changes.iter().map(|change| (change.path.clone(), change.entry)).collect();
        if job.kind == JobKind::Formatter {
            writer.amend(worktree, job.step, files)?;
            continue;
        }
        let Some(before) = writer.tree(worktree)? else { continue };
        let mut causes = Causes::all(Cause::Command);
        changes.iter().for_each(|change| causes.set(&change.path, change.cause, change.time));
        let (to, after) =
            (Destination { session: job.session, worktree }, snapshots.edit_tree(before, &files)?);
        add_late_step(context, writer, to, job.step, at, State::captured(after), &causes)?;
        let paths = job.paths.iter().filter(|path| files.iter().all(|(written, _)| written != *path));
        store.save_job(&Job { paths: paths.cloned().collect(), ..job.clone() })?;
    }
    Ok(())
}
