//! `git bayesect`: at which commit did a test, steady or flaky, begin to fail more or less often?
//!
//! Only the observations and priors are stored. The belief is worked out from them by each command.

mod git;
mod priors;
mod run;
mod state;
mod status;

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};

pub use priors::Rule;
pub use run::RunRequest;
pub use state::{BetaPriors, Observation, State};
pub use status::{BayesectStatus, Change, Commit, Direction, Runs, Standing};

use self::git::{Range, git, git_line};
use self::state::{BRANCH_FILE, STATE_FILE};
use super::standalone::Checkout;
use crate::model::hinted;
use crate::search::{ChangePoint, DEFAULT_CONFIDENCE};

pub struct Bisection {
    checkout: Checkout,
    state: State,
    range: Range,
    checked_out: Option<String>,
    /// The probability at which a commit is named.
    pub confidence: f64,
    pub warnings: Vec<String>,
}

impl Bisection {
    pub fn open(start: &Path) -> Result<Self> {
        let checkout = Checkout::open(start)?;
        let state = State::load(git_dir(&checkout))?;
        Self::new(checkout, state)
    }

    fn new(checkout: Checkout, state: State) -> Result<Self> {
        let range = Range::read(&checkout.worktree.root, &state.old_sha, &state.new_sha)?;
        Ok(Self {
            checkout,
            state,
            range,
            checked_out: None,
            confidence: DEFAULT_CONFIDENCE,
            warnings: Vec::new(),
        })
    }

    /// Begins afresh, in place of any bisection in progress.
    pub fn start(start: &Path, old: &str, new: &str) -> Result<Self> {
        let checkout = Checkout::open(start)?;
        let root = &checkout.worktree.root;
        // As in `git bisect`, HEAD means the user's branch, not the last commit tested.
        go_back(&checkout, saved_range(&checkout).as_ref())?;
        let (old_sha, new_sha) = (checkout.commit(old)?.to_string(), checkout.commit(new)?.to_string());
        let Ok(base) = git_line(root, &["merge-base", &old_sha, &new_sha]) else {
            bail!("{old} and {new} have no history in common");
        };
        if base == new_sha {
            return Err(hinted(
                format!("{new} has no commit that {old} lacks"),
                "--old must be the earlier of the two",
            ));
        }
        let place = git_line(root, &["symbolic-ref", "--quiet", "HEAD"]);
        let place = place.or_else(|_| checkout.commit("HEAD").map(|commit| commit.to_string()))?;
        let moved = (base != old_sha)
            .then(|| format!("{old} is not an ancestor of {new}: starting at their merge base {base:.10}"));
        let mut bisection = Self::new(checkout, State::new(base, new_sha))?;
        bisection.warnings.extend(moved);
        bisection.save()?;
        fs::write(git_dir(&bisection.checkout).join(BRANCH_FILE), place + "\n")?;
        Ok(bisection)
    }

    /// Forgets the bisection. Says where it returned to, if it had left.
    pub fn reset(start: &Path) -> Result<Option<String>> {
        let checkout = Checkout::open(start)?;
        let returned = go_back(&checkout, saved_range(&checkout).as_ref())?;
        for file in [STATE_FILE, BRANCH_FILE].map(|name| git_dir(&checkout).join(name)) {
            match fs::remove_file(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                removed => removed.with_context(|| format!("cannot remove {}", file.display()))?,
            }
        }
        Ok(returned)
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Records one observation, and checks out the next commit.
    pub fn observe(&mut self, revision: &str, observation: Observation) -> Result<()> {
        let commit = self.commit_in_range(revision)?;
        self.state.results.push((commit, observation));
        self.advance_and_save()
    }

    /// Drops the last observation, and checks out the next commit.
    pub fn undo(&mut self) -> Result<(String, Observation)> {
        let last = self.state.results.pop().context("No observation to undo")?;
        self.advance_and_save().map(|()| last)
    }

    /// A command that failed will be given again, so it must not have counted.
    fn advance_and_save(&mut self) -> Result<()> {
        self.advance().context("nothing was recorded")?;
        self.save()
    }

    /// Checks out the most informative commit, in the user's own tree.
    pub fn advance(&mut self) -> Result<()> {
        let Some(commit) = self.search().next(1).first().map(|&at| self.range.commits[at].clone()) else {
            return Ok(());
        };
        git(self.root(), &["checkout", "--quiet", "--detach", &commit, "--"]).map_err(|error| {
            let hint = "commit or stash your changes; `git bayesect run` needs no checkout";
            hinted(format!("cannot check out {commit:.10}: {error}"), hint)
        })?;
        self.checked_out = Some(commit);
        Ok(())
    }

    fn commit_in_range(&mut self, revision: &str) -> Result<String> {
        let commit = self.checkout.commit(revision)?.to_string();
        if self.range.position(&commit).is_none() {
            let State { old_sha, new_sha, .. } = &self.state;
            self.warnings
                .push(format!("{commit:.10} is outside {old_sha:.10}..{new_sha:.10}, so it is ignored"));
        }
        Ok(commit)
    }

    fn root(&self) -> &Path {
        &self.checkout.worktree.root
    }

    fn save(&self) -> Result<()> {
        self.state.save(git_dir(&self.checkout))
    }

    fn weights(&self) -> Vec<f64> {
        self.range
            .commits
            .iter()
            .map(|commit| self.state.priors.get(commit).copied().unwrap_or(1.0))
            .collect()
    }

    fn search(&self) -> ChangePoint {
        let search = ChangePoint::new(self.range.history(), self.state.beta_priors.rates());
        let mut search = search.with_weights(&self.weights()).with_confidence(self.confidence);
        for (commit, observation) in &self.state.results {
            if let Some(position) = self.range.position(commit) {
                search.record(position, observation.outcome());
            }
        }
        search
    }
}

fn git_dir(checkout: &Checkout) -> &Path {
    checkout.repository.0.git_dir()
}

/// `None` when there is no state that can be used, which must not stop a fresh start.
fn saved_range(checkout: &Checkout) -> Option<Range> {
    let state = State::load(git_dir(checkout)).ok()?;
    Range::read(&checkout.worktree.root, &state.old_sha, &state.new_sha).ok()
}

/// Returns to where the user was at `start`, and names it, unless they have since left `range` or
/// gone to a branch by themselves.
fn go_back(checkout: &Checkout, range: Option<&Range>) -> Result<Option<String>> {
    let (root, head) = (&checkout.worktree.root, checkout.repository.commit("HEAD").map(|id| id.to_string()));
    let is_ours = head.is_some_and(|head| range.is_none_or(|range| range.position(&head).is_some()));
    let is_detached = checkout.repository.branch().is_none();
    let place = crate::sys::folder::if_present(fs::read_to_string(git_dir(checkout).join(BRANCH_FILE)))?
        .unwrap_or_default();
    let place = place.trim();
    if !is_ours || !is_detached || checkout.repository.commit(place).is_none() {
        return Ok(None);
    }
    let name = place.strip_prefix("refs/heads/").unwrap_or(place);
    git(root, &["checkout", "--quiet", name, "--"]).map_err(|error| {
        hinted(format!("cannot return to {name}: {error}"), "commit or stash your changes")
    })?;
    Ok(Some(name.into()))
}
