//! Reduces the uncommitted changes to those that make the command fail.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ends::Ends;
use super::report::{DeltaReport, Trial};
use super::request::Request;
use super::resume_state::ResumeState;
use super::trials::Trials;
use crate::diagnose::reduce::{self, ReduceOptions, Reduced};
use crate::diagnose::standalone::{Checkout, Scratch};
use crate::diagnose::undo::{Undone, undo};
use crate::model::{RelPath, TreeId, hinted};
use crate::repo::Worktree;
use crate::runner::{self, Sandboxes};
use crate::search::Outcome;
use crate::snapshot::{FileChange, SnapshotStore, WorkingCopy};

/// However quickly the test passes, a run is not taken for a hang before this.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);

/// Makes changes to the user's files, which nothing in `diagnose` does itself.
type Apply<'a> = &'a dyn Fn(&Worktree, &SnapshotStore, &[FileChange]) -> Result<()>;

pub struct Delta {
    pub report: DeltaReport,
    /// Exact, where the report's is text.
    pub patch: Vec<u8>,
    /// What ended the work early. The report then holds the best so far.
    pub stopped: Option<anyhow::Error>,
}

/// Reduces the changes in the project around `start`, telling `watch` of each trial.
pub fn reduce(
    start: &Path,
    request: &Request,
    watch: &mut dyn FnMut(&Trial),
    apply: Apply<'_>,
) -> Result<Delta> {
    let started = Instant::now();
    let checkout = Checkout::open(start)?;
    let commit = checkout.commit(&request.base)?;
    let scratch = Scratch::new(&checkout, "commit-delta")?;
    let (snapshots, root) = (&scratch.snapshots, &checkout.worktree.root);
    let ends = Ends::choose(&scratch, &checkout, request, scratch.tree_of(commit)?)?;

    let mut setup = checkout.setup(&request.testing)?;
    (setup.timeout, setup.shortest_timeout) = (request.timeout, SHORTEST_TIMEOUT);
    let resume_state = ResumeState::new(&checkout.worktree, &setup);
    let mut trials =
        Trials::new(Sandboxes::new(snapshots, scratch.present.tree, setup)?, request, ends.after, watch);
    let (start, mut notes) = trials.check_ends(&ends.starts)?;
    let (before, pinned) = &ends.starts[start];
    trials.narrow(*before)?;
    if !pinned.is_empty() {
        let names = Vec::from_iter(pinned.iter().map(RelPath::as_str)).join(", ");
        notes.push(format!("kept as they are now in every trial: {names}"));
    }
    for (path, reason) in &scratch.present.skipped {
        notes.push(format!("{path} is as it is now in every trial: {reason}"));
    }

    let changes = snapshots.diff(*before, ends.after)?;
    let search = [*before, ends.after];
    trials.resume(resume_state.take(search)?);
    let mut reduced = loop {
        let files = changes.iter().map(|change| &change.path);
        let options = ReduceOptions {
            jobs: request.testing.jobs,
            evidence: trials.evidence(*before),
            named: runner::files_in_failure(trials.failure(), root, &checkout.cwd, files)
                .into_keys()
                .collect(),
            least_runs: request.confirm,
            deterministic: false,
            hunks_only: request.hunks_only,
        };
        let test = |trees: &[TreeId], stage| trials.test(trees, stage);
        let reduced = reduce::reduce(snapshots, *before, ends.after, &options, test)?;
        if !trials.retarget() {
            break reduced;
        }
    };

    let mut stopped = reduced.stopped.take();
    if stopped.as_ref().is_some_and(|error| error.is::<runner::Interrupted>()) {
        notes.push(match resume_state.keep(search, trials.progress()) {
            Ok(()) => "interrupted: this is the best so far, and the same command resumes from here".into(),
            Err(error) => format!("interrupted: this is the best so far ({error:#})"),
        });
    } else if let Some(error) = stopped.take_if(|_| reduced.output == reduced.input) {
        return Err(error);
    } else if request.revert && stopped.is_none() {
        match revert(&scratch, &checkout, &mut trials, &reduced, ends.after, apply) {
            Ok(done) => notes.extend(done),
            Err(error) => stopped = Some(error),
        }
    }
    notes.extend(trials.setup_notes());
    let patch = snapshots.patch(*before, reduced.lines.only)?;
    let report =
        DeltaReport::new(&reduced, trials.into_log(), notes, &patch, commit, root, started.elapsed());
    Ok(Delta { report, patch, stopped })
}

/// Checks the undo with the whole command, and hands it to `apply`.
fn revert(
    scratch: &Scratch,
    checkout: &Checkout,
    trials: &mut Trials,
    reduced: &Reduced,
    after: TreeId,
    apply: Apply<'_>,
) -> Result<Vec<String>> {
    let mut choices = vec![reduced.lines.without, reduced.hunks.without];
    choices.dedup();
    let mut tried = Vec::new();
    for without in choices {
        tried.push((trials.once(without, "reverted")?, without));
        if tried.iter().any(|&(outcome, _)| outcome == Outcome::Pass) {
            break;
        }
    }
    let first = |wanted| tried.iter().find(|&&(outcome, _)| outcome == wanted);
    let Some(&(outcome, without)) = first(Outcome::Pass).or(first(Outcome::Fail)) else {
        let message = "nothing was reverted: without the blamed lines, the other changes fail in a new way";
        return Err(hinted(message, "fix the lines shown by hand"));
    };

    // The user may have gone on working during the search.
    let snapshots = &scratch.snapshots;
    let now = WorkingCopy::new(snapshots, &checkout.worktree).lock()?.capture()?.tree;
    let undone = match undo(snapshots, without, after, now)? {
        Undone::Clean(tree) => tree,
        Undone::Conflicts(conflicts) => {
            let places = Vec::from_iter(conflicts.iter().map(ToString::to_string)).join("; ");
            return Err(hinted(format!("nothing was reverted: {places}"), "run commit-delta again"));
        }
    };
    apply(&checkout.worktree, snapshots, &snapshots.diff(now, undone)?)?;
    let mut notes = vec!["reverted in the working tree; to bring it back: agentcov revert --undo".into()];
    notes.extend(
        (outcome == Outcome::Fail).then(|| "the command still fails: run again for the next cause".into()),
    );
    Ok(notes)
}
