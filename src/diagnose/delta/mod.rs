//! `commit-delta`: which of the uncommitted changes make a command fail?

mod keepsakes;
mod report;
mod trials;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

pub use report::{DeltaReport, Hunk, Stats, Trial, TrialOutcome, Witness};
pub use trials::Refusal;

use self::keepsakes::Keepsakes;
use self::trials::Trials;
use super::standalone::{Checkout, PathPatterns, Scratch, Testing};
use crate::diagnose::{self, ReduceOptions, Reduced, Undone};
use crate::model::{RelPath, TreeId, hinted};
use crate::runner::{self, Sandboxes};
use crate::search::Outcome;
use crate::snapshot::FileChange;

/// However quickly the test passes, a run is not taken for a hang before this.
const SHORTEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub struct Request {
    pub testing: Testing,
    /// The revision that is known to be good.
    pub base: String,
    /// By default, a minute or five times the longest run.
    pub timeout: Option<Duration>,
    /// Run every candidate at least this often.
    pub confirm: u32,
    pub include: Vec<String>,
    pub exclude: Vec<String>,
    pub pin: Vec<String>,
    pub any_failure: bool,
    pub hunks_only: bool,
    /// Run only the failing tests, once that is seen to reproduce them.
    pub narrow: bool,
    pub revert: bool,
}

pub struct Delta {
    pub report: DeltaReport,
    /// Exact, where the report's is text.
    pub patch: Vec<u8>,
    /// What ended the work early. The report then holds the best so far.
    pub stopped: Option<anyhow::Error>,
}

/// Reduces the changes in the project around `start`, telling `watch` of each trial.
pub fn reduce(start: &Path, request: &Request, watch: &mut dyn FnMut(&Trial)) -> Result<Delta> {
    let started = Instant::now();
    let checkout = Checkout::open(start)?;
    let commit = checkout.commit(&request.base)?;
    let scratch = Scratch::new(&checkout, "commit-delta")?;
    let (snapshots, root) = (&scratch.snapshots, &checkout.worktree.root);
    let ends = Ends::choose(&scratch, &checkout, request, scratch.tree_of(commit)?)?;

    let mut setup = checkout.setup(&request.testing)?;
    (setup.timeout, setup.shortest_timeout) = (request.timeout, SHORTEST_TIMEOUT);
    let keepsakes = Keepsakes::new(&checkout.worktree, &setup);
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
    trials.resume(keepsakes.take_progress(search));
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
        let reduced = diagnose::reduce(snapshots, *before, ends.after, &options, test)?;
        if !trials.retarget() {
            break reduced;
        }
    };

    let mut stopped = reduced.stopped.take();
    if stopped.as_ref().is_some_and(|error| error.is::<runner::Interrupted>()) {
        notes.push(match keepsakes.keep_progress(search, trials.progress()) {
            Ok(()) => "interrupted: this is the best so far, and the same command goes on from here".into(),
            Err(error) => format!("interrupted: this is the best so far ({error:#})"),
        });
    } else if let Some(error) = stopped.take_if(|_| reduced.output == reduced.input) {
        return Err(error);
    } else if request.revert && stopped.is_none() {
        match revert(&scratch, &checkout, &mut trials, &reduced, ends.after) {
            Ok(done) => notes.extend(done),
            Err(error) => stopped = Some(error),
        }
    }
    let patch = snapshots.patch(*before, reduced.lines.only)?;
    let report =
        DeltaReport::new(&reduced, trials.into_log(), notes, &patch, commit, root, started.elapsed());
    Ok(Delta { report, patch, stopped })
}

/// The states to search between.
struct Ends {
    /// The base with the pinned files as they are now, and those files. The first that passes is used.
    starts: Vec<(TreeId, Vec<RelPath>)>,
    after: TreeId,
}

impl Ends {
    fn choose(scratch: &Scratch, checkout: &Checkout, request: &Request, base: TreeId) -> Result<Self> {
        let patterns = |patterns| PathPatterns::new(patterns, checkout);
        let (include, exclude, pin) =
            (patterns(&request.include)?, patterns(&request.exclude)?, patterns(&request.pin)?);
        let mut changes = scratch.snapshots.diff(base, scratch.present.tree)?;
        let any_change = !changes.is_empty();
        changes.retain(|change| {
            let path = change.path.as_str();
            pin.matches(path)
                || !exclude.matches(path) && (request.include.is_empty() || include.matches(path))
        });
        let with = |wanted: &dyn Fn(&FileChange) -> bool| -> Result<(TreeId, Vec<RelPath>)> {
            let edits: Vec<_> =
                changes.iter().filter(|c| wanted(c)).map(|c| (c.path.clone(), c.after)).collect();
            Ok((
                scratch.snapshots.edit_tree(base, &edits)?,
                edits.into_iter().map(|(path, _)| path).collect(),
            ))
        };

        // The command cannot run without a new script or test that it names, filtered out or not.
        let new = scratch.snapshots.diff(base, scratch.present.tree)?;
        let new: Vec<_> = new.into_iter().filter(|change| change.before.is_none()).collect();
        let (command, root) = (request.testing.command.to_string(), &checkout.worktree.root);
        let named =
            runner::files_in_command(&command, root, &checkout.cwd, new.iter().map(|change| &change.path));
        let scripts: Vec<_> =
            new.into_iter().filter(|c| named.contains(&c.path)).map(|c| (c.path, c.after)).collect();
        let add_scripts = |tree| scratch.snapshots.edit_tree(tree, &scripts);

        let after = add_scripts(with(&|_| true)?.0)?;
        let (plain, pinned) = with(&|change| pin.matches(change.path.as_str()))?;
        let all_pinned =
            pinned.iter().chain(named.iter().filter(|path| !pinned.contains(path))).cloned().collect();
        let mut starts = vec![(add_scripts(plain)?, all_pinned), (plain, pinned)];
        starts.dedup_by_key(|start| start.0);
        starts.retain(|start| start.0 != after);
        if starts.is_empty() {
            let hint = match any_change {
                true => "--include, --exclude and --pin leave none; `git status` lists the changed files",
                false => "to search committed changes, name a good commit with --base",
            };
            return Err(hinted(format!("working tree has no reducible changes vs {}", request.base), hint));
        }
        Ok(Self { starts, after })
    }
}

/// Takes the culprit out of the user's files, through the same journal as `agentbisect revert`.
fn revert(
    scratch: &Scratch,
    checkout: &Checkout,
    trials: &mut Trials,
    reduced: &Reduced,
    after: TreeId,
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
        let message = "nothing was reverted: without the culprit, the other changes fail in a new way";
        return Err(hinted(message, "mend the lines shown by hand"));
    };

    // The user may have gone on working during the search.
    let snapshots = &scratch.snapshots;
    let now = crate::snapshot::WorkingCopy::new(snapshots, &checkout.worktree).lock()?.capture()?.tree;
    let undone = match diagnose::undo(snapshots, without, after, now)? {
        Undone::Clean(tree) => tree,
        Undone::Conflicts(conflicts) => {
            let places = Vec::from_iter(conflicts.iter().map(ToString::to_string)).join("; ");
            return Err(hinted(format!("nothing was reverted: {places}"), "run commit-delta again"));
        }
    };
    super::rewind::revert_unrecorded(&checkout.worktree, snapshots, &snapshots.diff(now, undone)?)?;
    let mut notes = vec!["reverted in the working tree; to bring it back: agentbisect revert --undo".into()];
    notes.extend(
        (outcome == Outcome::Fail).then(|| "the command still fails: run again for the next cause".into()),
    );
    Ok(notes)
}
