//! `BAYESECT_STATE` in the git folder. The Python git-bayesect reads and writes the same file, and
//! takes no other keys, so the branch to return to has a file of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::hinted;
use crate::search::{Beta, Outcome, RatePrior};
use crate::sys::folder;

pub(super) const STATE_FILE: &str = "BAYESECT_STATE";
pub(super) const BRANCH_FILE: &str = "BAYESECT_START";
const VERSION: u32 = 2;
const START_AGAIN: &str = "begin with `git bayesect start --old REV`";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct State {
    version: u32,
    pub old_sha: String,
    pub new_sha: String,
    pub beta_priors: BetaPriors,
    /// The weight of each commit that does not have the usual 1.
    pub priors: BTreeMap<String, f64>,
    pub results: Vec<(String, Observation)>,
}

/// What is believed of the failure rates after the change and before it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct BetaPriors {
    pub alpha_new: f64,
    pub beta_new: f64,
    pub alpha_old: f64,
    pub beta_old: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Observation {
    Pass,
    Fail,
    Skip,
}

impl Observation {
    /// The subcommand that records it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Skip => "skip",
        }
    }

    pub(super) fn outcome(self) -> Outcome {
        match self {
            Self::Pass => Outcome::Pass,
            Self::Fail => Outcome::Fail,
            Self::Skip => Outcome::Unresolved,
        }
    }
}

impl From<Outcome> for Observation {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Pass => Self::Pass,
            Outcome::Fail => Self::Fail,
            Outcome::Unresolved => Self::Skip,
        }
    }
}

impl BetaPriors {
    pub(super) fn rates(self) -> RatePrior {
        let old = Beta { alpha: self.alpha_old, beta: self.beta_old };
        RatePrior::either_way(old, Beta { alpha: self.alpha_new, beta: self.beta_new })
    }
}

impl State {
    pub(super) fn new(old_sha: String, new_sha: String) -> Self {
        let Beta { alpha, beta } = Beta::JEFFREYS;
        let beta_priors = BetaPriors { alpha_new: alpha, beta_new: beta, alpha_old: alpha, beta_old: beta };
        Self { version: VERSION, old_sha, new_sha, beta_priors, priors: BTreeMap::new(), results: Vec::new() }
    }

    pub(super) fn load(git_dir: &Path) -> Result<Self> {
        let file = git_dir.join(STATE_FILE);
        let bytes = match fs::read(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(hinted("no bisection is in progress", START_AGAIN));
            }
            read => read.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let invalid = |why: String| {
            hinted(format!("{} is not a valid bisection state: {why}", file.display()), START_AGAIN)
        };
        let state: Self = serde_json::from_slice(&bytes).map_err(|error| invalid(error.to_string()))?;
        if state.version != VERSION {
            return Err(invalid(format!("its version is {}", state.version)));
        }
        // These go into git's arguments and into the script that `log` prints.
        let observed = state.results.iter().map(|result| &result.0);
        for commit in [&state.old_sha, &state.new_sha].into_iter().chain(state.priors.keys()).chain(observed)
        {
            gix::ObjectId::from_hex(commit.as_bytes())
                .map_err(|_| invalid(format!("{commit:?} is not a commit id")))?;
        }
        Ok(state)
    }

    /// Replaces the file whole, so that a kill leaves the old state or the new one.
    pub(super) fn save(&self, git_dir: &Path) -> Result<()> {
        folder::write(&git_dir.join(STATE_FILE), &serde_json::to_vec_pretty(self)?)
            .with_context(|| format!("cannot save the bisection in {}", git_dir.display()))
    }
}
