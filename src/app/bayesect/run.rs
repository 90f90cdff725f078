//! `git bayesect run`: tests commits in sandboxes, and saves each result as it comes.

use std::time::Duration;

use anyhow::Result;
use gix::ObjectId;
use rustc_hash::FxHashSet;

use super::{Bisection, Observation};
use crate::app::standalone::{Scratch, Testing};
use crate::model::{Entry, RelPath, TreeId, hinted};
use crate::runner::{Ending, Prober, Run};

#[derive(Clone, Debug)]
pub struct RunRequest {
    pub testing: Testing,
    pub timeout: Duration,
    pub max_runs: Option<usize>,
}

impl Bisection {
    /// Runs the test until the search concludes or the runs are spent, telling `watch` of each.
    pub fn run(
        &mut self,
        request: &RunRequest,
        watch: &mut dyn FnMut(&str, Observation, &Run),
    ) -> Result<()> {
        // The user's files then supply what no commit has, and a kill leaves them where they belong.
        if let Err(error) = super::go_back(&self.checkout, Some(&self.range)) {
            self.warnings.push(format!("{error:#}"));
        }
        let scratch = Scratch::new(&self.checkout, "git-bayesect")?;
        let (local, left_out) = self.local_changes(&scratch)?;
        if !left_out.is_empty() {
            let names = Vec::from_iter(left_out.iter().map(RelPath::as_str)).join(", ");
            self.warnings.push(format!(
                "uncommitted changes to files that these commits change were left out: {names}"
            ));
        }
        let mut setup = self.checkout.setup(&request.testing)?;
        setup.timeout = Some(request.timeout);
        let mut prober = Prober::new(&scratch.snapshots, scratch.present.tree, setup)?;
        let mut run_all = |positions: &[usize]| -> Result<Vec<Run>> {
            let commits: Vec<ObjectId> =
                positions.iter().map(|&at| self.range.commits[at].parse()).collect::<Result<_, _>>()?;
            let tree = |&commit: &ObjectId| scratch.snapshots.edit_tree(scratch.tree_of(commit)?, &local);
            prober.run_as_commits(&commits.iter().map(tree).collect::<Result<Vec<TreeId>>>()?, &commits)
        };

        let (mut search, newest) = (self.search(), self.range.last());
        let (mut left, mut at_newest) = (request.max_runs.unwrap_or(usize::MAX), None);
        loop {
            let mut positions = search.next(request.testing.jobs.min(left));
            let mut runs = run_all(&positions)?;
            // What a timeout or a command that cannot run means depends on how the new commit ends.
            if at_newest.is_none()
                && !positions.contains(&newest)
                && runs.iter().any(|run| is_odd(run.ending))
            {
                positions.push(newest);
                runs.extend(run_all(&[newest])?);
            }
            if let Some((_, run)) =
                positions.iter().zip(&runs).find(|(at, _)| **at == newest && at_newest.is_none())
            {
                if let Ending::Exited(code @ (126 | 127)) = run.ending {
                    let said = run.output.lines().last().unwrap_or_default();
                    let message = format!(
                        "cannot run `{}` on the new commit (exit {code}): {said}",
                        request.testing.command
                    );
                    return Err(hinted(
                        message,
                        "check the command; if that is the failure you are after, add `|| exit 1` in a shell",
                    ));
                }
                at_newest = Some(run.ending);
            }
            for (&at, run) in positions.iter().zip(&runs) {
                let observation = observation(run.ending, at_newest);
                search.record(at, observation.outcome());
                self.state.results.push((self.range.commits[at].clone(), observation));
                self.save()?;
                watch(&self.range.commits[at], observation, run);
            }
            left = left.saturating_sub(runs.len());
            if left == 0 || runs.is_empty() || search.conclusion().is_some() {
                return Ok(());
            }
        }
    }

    /// The uncommitted changes that join every commit, such as a new test script, and those that
    /// cannot: one that fitted only some commits would look like the change being searched for.
    fn local_changes(&self, scratch: &Scratch) -> Result<(Edits, Vec<RelPath>)> {
        let changes =
            scratch.snapshots.diff(scratch.tree_of(self.checkout.commit("HEAD")?)?, scratch.present.tree)?;
        if changes.is_empty() {
            return Ok(Default::default());
        }
        let varying: FxHashSet<String> =
            self.range.filenames(self.root())?.into_iter().flat_map(|(_, names)| names).collect();
        let edits = changes.into_iter().map(|change| (change.path, change.after));
        let (left_out, local): (Edits, Edits) = edits.partition(|(path, _)| varying.contains(path.as_str()));
        Ok((local, left_out.into_iter().map(|(path, _)| path).collect()))
    }
}

type Edits = Vec<(RelPath, Option<Entry>)>;

fn is_odd(ending: Ending) -> bool {
    matches!(ending, Ending::Exited(126 | 127) | Ending::TimedOut)
}

fn observation(ending: Ending, at_newest: Option<Ending>) -> Observation {
    match ending {
        Ending::Exited(0) => Observation::Pass,
        Ending::Exited(125..=127) | Ending::Cancelled => Observation::Skip,
        // Where the new commit fails outright, a hang is some other fault.
        Ending::TimedOut if matches!(at_newest, Some(Ending::Exited(1..))) => Observation::Skip,
        Ending::Exited(_) | Ending::TimedOut => Observation::Fail,
    }
}
