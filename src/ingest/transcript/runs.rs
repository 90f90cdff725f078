//! Cuts the new calls of some sessions into runs. A run is replayed as a whole, and goes into one
//! timeline at one place.
//!
//! The calls of one checkout make one run, whatever their sessions. A run ends where a stored step comes
//! between two calls, and where no reflog says how one session's commit led to the next session's.

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::folders::Checkouts;
use super::session::SessionImport;
use crate::ingest::call::TranscriptCall;
use crate::ingest::paths::PathMapper;
use crate::model::{StepId, Timestamp, WorktreeId};
use crate::repo::{Checkout, CheckoutKind, Git, Worktree};
use crate::store::{Store, StoredStep};

/// From this many calls on, a run is cut where little is lost by that.
const LONG_RUN: usize = 2000;

pub(super) struct Run {
    pub calls: Vec<TranscriptCall>,
    /// For each call, its place in time among the calls of all runs.
    pub order: Vec<usize>,
    pub mapper: PathMapper,
    /// The gap step that it goes just before. `None` for the end of the timeline.
    pub next: Option<StepId>,
}

/// The runs of one timeline, in the order in which they go in.
pub(super) struct Plan {
    pub id: WorktreeId,
    pub worktree: Worktree,
    pub runs: Vec<Run>,
}

/// The files that calls worked on, for calls on one timeline.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Files {
    Worktree,
    /// A copy or a clone, at this folder.
    Foreign(String),
    /// Those of one session alone.
    Session(usize),
}

/// `calls` must have each session's calls in order.
pub(super) fn plan(
    store: &Store,
    checkouts: &Checkouts<'_>,
    sessions: &[SessionImport<'_>],
    calls: Vec<TranscriptCall>,
) -> Result<Vec<Plan>> {
    let mut by_timeline: Vec<(&WorktreeId, &str, Vec<_>)> = Vec::new();
    for (order, call) in in_time_order(calls).into_iter().enumerate() {
        let folder = &sessions[call.session].folders[call.folder];
        match by_timeline.iter_mut().find(|(id, ..)| **id == folder.worktree) {
            Some((.., calls)) => calls.push((order, call)),
            None => by_timeline.push((&folder.worktree, &folder.root, vec![(order, call)])),
        }
    }
    let plan = |(id, root, calls): (&WorktreeId, &str, _)| {
        let worktree = checkouts.worktree(id, root);
        let mut runs = by_gap_and_checkout(store, id, sessions, calls)?;
        if sessions.len() > 1
            && let Some(git) = Git::open(&worktree)?
        {
            runs = runs.into_iter().flat_map(|run| cut_between_sessions(&git, sessions, run)).collect();
        }
        Ok(Plan { id: id.clone(), worktree, runs })
    };
    by_timeline.into_iter().map(plan).collect()
}

/// A session's own order holds, even where its times go backward. Sessions without times come last.
fn in_time_order(calls: Vec<TranscriptCall>) -> Vec<TranscriptCall> {
    let mut latest = FxHashMap::default();
    let mut timed: Vec<_> = calls
        .into_iter()
        .map(|call| {
            let time: &mut Timestamp = latest.entry(call.session).or_insert(if call.at.is_known() {
                call.at
            } else {
                Timestamp(i64::MAX)
            });
            *time = call.at.max(*time);
            (*time, call)
        })
        .collect();
    timed.sort_by_key(|(time, _)| *time);
    timed.into_iter().map(|(_, call)| call).collect()
}

fn files_of(sessions: &[SessionImport<'_>], call: &TranscriptCall) -> Files {
    let folders = &sessions[call.session].folders;
    let own = &folders[call.folder];
    if !call.at.is_known() {
        return Files::Session(call.session);
    }
    if own.mapper.is_local() {
        return Files::Worktree;
    }
    // A session that was resumed in a copy of its folder went on with the same files.
    let first = folders
        .iter()
        .find(|folder| folder.worktree == own.worktree && !folder.mapper.is_local())
        .unwrap_or(own);
    // Sessions in a folder such as `/workspace` each had a container of their own.
    if first.root.matches('/').count() > 2 {
        Files::Foreign(first.root.clone())
    } else {
        Files::Session(call.session)
    }
}

/// Each call goes just before the first gap step after it, which is where the timeline can have noticed
/// what it changed.
fn by_gap_and_checkout(
    store: &Store,
    worktree: &WorktreeId,
    sessions: &[SessionImport<'_>],
    calls: Vec<(usize, TranscriptCall)>,
) -> Result<Vec<Run>> {
    let gaps: Vec<StoredStep> = match calls.iter().map(|(_, call)| call.at).find(|at| at.is_known()) {
        Some(first) => store.gap_steps_since(worktree, first)?,
        None => Vec::new(),
    };
    let (mut earliest_gaps, mut foreign_gaps, mut gap_by_time) =
        (FxHashMap::default(), FxHashMap::default(), 0);
    let (mut runs, mut indexes) = (Vec::<(usize, Run)>::new(), FxHashMap::default());
    for (order, call) in calls {
        let (session, checkout) = (&sessions[call.session], files_of(sessions, &call));
        gap_by_time +=
            gaps[gap_by_time..].iter().take_while(|gap| !call.at.is_known() || gap.at < call.at).count();
        let earliest = match earliest_gaps.get(&call.session) {
            Some(gap) => *gap,
            None => store
                .last_position(session.key, worktree)?
                .map_or(0, |last| gaps.partition_point(|gap| gap.position <= last)),
        };
        let gap = match checkout {
            Files::Worktree => gap_by_time,
            _ => *foreign_gaps.entry(checkout.clone()).or_insert(gap_by_time),
        };
        let gap = gap.max(earliest);
        earliest_gaps.insert(call.session, gap);
        let folder = &session.folders[call.folder];
        let index = *indexes.entry((gap, checkout)).or_insert_with(|| {
            let next = gaps.get(gap).map(|gap| gap.id);
            runs.push((
                gap,
                Run { calls: Vec::new(), order: Vec::new(), mapper: folder.mapper.clone(), next },
            ));
            runs.len() - 1
        });
        let run = &mut runs[index].1;
        run.mapper.add_root(&folder.root);
        run.calls.push(call);
        run.order.push(order);
    }
    runs.sort_by_key(|(gap, _)| *gap);
    Ok(runs.into_iter().map(|(_, run)| run).collect())
}

/// Cuts before a session that overlaps no earlier one, if it does not follow on from the last. A long run
/// is also cut where all its edits have been committed, so that the parts are replayed in parallel.
fn cut_between_sessions(git: &Git, sessions: &[SessionImport<'_>], mut run: Run) -> Vec<Run> {
    let last_calls: FxHashMap<_, _> =
        run.calls.iter().enumerate().map(|(index, call)| (call.session, index)).collect();
    let checkouts = if run.mapper.is_local() { git.checkouts() } else { Vec::new() };
    let began = |call: &TranscriptCall| start_time(&sessions[call.session], call);
    let (mut cuts, mut first, mut busy_until, mut last_edit) = (Vec::new(), 0, 0, None);
    for (index, call) in run.calls.iter().enumerate() {
        if index > busy_until {
            let earlier = &run.calls[first];
            let is_committed = |edit: Timestamp| {
                let mut commits = checkouts.iter().filter(|checkout| checkout.kind == CheckoutKind::Commit);
                commits.any(|commit| (edit..=began(call)).contains(&commit.at))
            };
            let [from, to] = [earlier, call].map(|call| (began(call), call.commit.as_deref()));
            if index - first >= LONG_RUN && last_edit.is_none_or(is_committed)
                || !follows_on(git, &checkouts, from, to)
            {
                cuts.push(index);
                (first, last_edit) = (index, None);
            }
        }
        busy_until = busy_until.max(last_calls[&call.session]);
        if !call.writes.edits.is_empty() {
            last_edit = Some(call.at);
        }
    }
    let mut runs = Vec::new();
    for cut in cuts.into_iter().rev() {
        runs.push(Run {
            calls: run.calls.split_off(cut),
            order: run.order.split_off(cut),
            mapper: run.mapper.clone(),
            next: run.next,
        });
    }
    runs.push(run);
    runs.reverse();
    runs
}

/// When a session began, given its first call.
pub(super) fn start_time(session: &SessionImport<'_>, first: &TranscriptCall) -> Timestamp {
    [session.transcript.started, first.at]
        .into_iter()
        .filter(|time| time.is_known())
        .min()
        .unwrap_or_default()
}

/// Whether replay can get from one moment in a checkout to a later one. Each is a time, and the commit
/// that a transcript says was checked out then.
pub(super) fn follows_on(
    git: &Git,
    reflog: &[Checkout],
    from: (Timestamp, Option<&str>),
    to: (Timestamp, Option<&str>),
) -> bool {
    let commit = |(time, named): (Timestamp, Option<&str>)| {
        named.and_then(|named| git.commit(named)).or_else(|| git.checked_out_at(time))
    };
    reflog.first().is_some_and(|first| first.at <= from.0) || commit(from) == commit(to)
}
