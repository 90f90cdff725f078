//! What a bisection knows, for people and as JSON.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use super::git::git_line;
use super::{BetaPriors, Bisection};
use crate::model::SCHEMA_VERSION;
use crate::search::{Conclusion, Tally};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Searching,
    /// One commit is the change.
    Converged,
    /// One of several is, and skipped commits keep them from being told apart.
    Ambiguous,
    NoChange,
    /// Fewer than two commits can be tested.
    Untestable,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BayesectStatus {
    pub schema_version: u32,
    pub standing: Standing,
    pub old: String,
    pub new: String,
    pub beta_priors: BetaPriors,
    /// The passes and failures recorded within the range.
    pub observations: u32,
    /// What is still unknown about where the change is, in bits.
    pub entropy: f64,
    /// The probability that the failure rate is the same everywhere.
    pub no_change: f64,
    /// The likeliest change; the answer, once converged.
    pub likeliest: Option<Change>,
    /// The oldest and the newest commit of a span that holds the change, if there is one, with 90%.
    pub span: [String; 2],
    pub span_commits: usize,
    /// The commit that was checked out to be tested next.
    pub next: Option<String>,
    /// Newest first.
    pub commits: Vec<Commit>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Change {
    /// The first commit with the new rate is one of these, oldest first.
    pub commits: Vec<String>,
    pub probability: f64,
    pub direction: Direction,
    /// Estimates, given that the change is here.
    pub rate_before: f64,
    pub rate_after: f64,
    pub before: Runs,
    pub after: Runs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Rise,
    Fall,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Commit {
    pub commit: String,
    pub subject: String,
    pub weight: f64,
    /// That it is the first commit with the new rate.
    pub probability: f64,
    pub skipped: bool,
    pub own: Runs,
    /// Of the commits that lack it.
    pub before: Runs,
    /// Of itself and its descendants.
    pub after: Runs,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Runs {
    pub failures: u32,
    pub runs: u32,
}

impl From<Tally> for Runs {
    fn from(tally: Tally) -> Self {
        Self { failures: tally.failures, runs: tally.verdicts() }
    }
}

impl Bisection {
    pub fn status(&self) -> Result<BayesectStatus> {
        let search = self.search();
        let (belief, evidence, ids) = (search.belief(), search.evidence(), &self.range.commits);
        let (standing, no_change) = match &belief.conclusion {
            None => (Standing::Searching, belief.no_change),
            Some(Conclusion::Change(shift)) if shift.positions.len() == 1 => {
                (Standing::Converged, belief.no_change)
            }
            Some(Conclusion::Change(_)) => (Standing::Ambiguous, belief.no_change),
            Some(Conclusion::NoChange { probability, .. }) => (Standing::NoChange, *probability),
            Some(Conclusion::Untestable) => (Standing::Untestable, belief.no_change),
        };
        let likeliest = belief.likeliest.as_ref().map(|shift| Change {
            commits: shift.positions.iter().map(|&at| ids[at].clone()).collect(),
            probability: shift.probability,
            direction: if shift.rate_after < shift.rate_before { Direction::Fall } else { Direction::Rise },
            rate_before: shift.rate_before,
            rate_after: shift.rate_after,
            before: evidence[shift.positions[0]].good.into(),
            after: evidence[shift.positions[0]].bad.into(),
        });
        let quantile = |share: f64| {
            let mut left = share * (1.0 - belief.no_change);
            let reaches = |&at: &usize| {
                left -= belief.at[at];
                left <= 0.0
            };
            (1..ids.len()).find(reaches).unwrap_or(self.range.last())
        };
        let span = [quantile(0.05), quantile(0.95)];

        let mut subjects = vec![String::new(); ids.len()];
        subjects[0] = self.describe(&ids[0], "%s")?;
        for (at, subject) in self.range.texts(self.root(), false)? {
            subjects[at] = subject.trim_end().into();
        }
        let row = |(at, (subject, weight)): (usize, (String, f64))| Commit {
            commit: ids[at].clone(),
            subject,
            weight,
            probability: belief.at[at],
            skipped: search.tallies()[at].unresolved > 0,
            own: search.tallies()[at].into(),
            before: evidence[at].good.into(),
            after: evidence[at].bad.into(),
        };
        Ok(BayesectStatus {
            schema_version: SCHEMA_VERSION,
            standing,
            old: self.state.old_sha.clone(),
            new: self.state.new_sha.clone(),
            beta_priors: self.state.beta_priors,
            observations: search.tallies().iter().map(|tally| tally.verdicts()).sum(),
            entropy: belief.entropy(),
            no_change,
            likeliest,
            span: span.map(|at| ids[at].clone()),
            span_commits: span[1] - span[0] + 1,
            next: self.checked_out.clone(),
            commits: subjects.into_iter().zip(self.weights()).enumerate().map(row).rev().collect(),
        })
    }

    /// A commit in one of git's formats.
    pub fn describe(&self, commit: &str, format: &str) -> Result<String> {
        let format = format!("--pretty={format}");
        git_line(
            self.root(),
            &["show", "--no-patch", "--no-color", "--no-show-signature", &format, commit, "--"],
        )
    }
}
