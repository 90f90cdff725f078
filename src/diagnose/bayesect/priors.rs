//! How likely each commit is to be the change, before any run.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::Serialize;

use super::{BetaPriors, Bisection};
use crate::diagnose::standalone::PathPatterns;
use crate::model::hinted;

/// Gives weights to some commits, and leaves the others alone.
#[derive(Clone, Debug)]
pub enum Rule {
    /// The body of a Python function that returns a weight or `None`.
    Callback(String),
    /// This weight for a commit that fits any of the patterns.
    Matching(Vec<String>, f64),
}

fn ensure_weight(weight: f64) -> Result<()> {
    ensure!(weight >= 0.0 && weight.is_finite(), "a weight must be a non-negative number, not {weight}");
    Ok(())
}

impl Bisection {
    /// Says which commit it was.
    pub fn set_weight(&mut self, revision: &str, weight: f64) -> Result<String> {
        ensure_weight(weight)?;
        let commit = self.commit_in_range(revision)?;
        self.state.priors.insert(commit.clone(), weight);
        self.save().map(|()| commit)
    }

    /// The weight that makes the odds on one commit, against all the others, `alpha` to `beta`.
    pub fn weight_for_odds(&self, revision: &str, alpha: f64, beta: f64) -> Result<f64> {
        ensure!(alpha >= 0.0 && beta > 0.0, "--alpha must not be negative, and --beta must be positive");
        let commit = self.checkout.commit(revision)?.to_string();
        let others =
            self.range.commits.iter().zip(self.weights()).skip(1).filter(|(other, _)| **other != commit);
        Ok(alpha / beta * others.map(|(_, weight)| weight).sum::<f64>())
    }

    pub fn set_beta_priors(&mut self, priors: BetaPriors) -> Result<()> {
        let BetaPriors { alpha_new, beta_new, alpha_old, beta_old } = priors;
        for (alpha, beta) in [(alpha_new, beta_new), (alpha_old, beta_old)] {
            let is_valid = alpha >= 0.0 && beta >= 0.0 && alpha + beta > 0.0 && alpha + beta < 1e12;
            ensure!(
                is_valid,
                "Beta({alpha}, {beta}) is not valid: the values cannot be negative, or both zero"
            );
        }
        self.state.beta_priors = priors;
        self.save()
    }

    /// Weighs commits by the files that they change, and says how many it weighed.
    pub fn weigh_by_filenames(&mut self, rule: &Rule) -> Result<usize> {
        let commits = self.range.filenames(self.root())?;
        let patterns = PathPatterns::new(rule.patterns(), &self.checkout)?;
        self.weigh(&commits, rule, "filenames", |names| names.iter().any(|name| patterns.matches(name)))
    }

    /// Weighs commits by their messages and patches, and says how many it weighed.
    pub fn weigh_by_text(&mut self, rule: &Rule) -> Result<usize> {
        let patterns: Vec<Regex> =
            rule.patterns().iter().map(|text| Regex::new(text)).collect::<Result<_, _>>()?;
        let commits = self.range.texts(self.root(), true)?;
        self.weigh(&commits, rule, "text", |text| patterns.iter().any(|pattern| pattern.is_match(text)))
    }

    fn weigh<T: Serialize>(
        &mut self,
        commits: &[(usize, T)],
        rule: &Rule,
        parameter: &str,
        fits: impl Fn(&T) -> bool,
    ) -> Result<usize> {
        let values = commits.iter().map(|(_, value)| value);
        let weights = match rule {
            Rule::Callback(body) => call_python(parameter, body, &Vec::from_iter(values))?,
            Rule::Matching(_, weight) => values.map(|value| fits(value).then_some(*weight)).collect(),
        };
        for (&(position, _), weight) in
            commits.iter().zip(&weights).filter_map(|(commit, weight)| Some((commit, (*weight)?)))
        {
            ensure_weight(weight)?;
            self.state.priors.insert(self.range.commits[position].clone(), weight);
        }
        self.save().map(|()| weights.iter().flatten().count())
    }
}

impl Rule {
    fn patterns(&self) -> &[String] {
        if let Self::Matching(patterns, _) = self { patterns } else { &[] }
    }
}

fn call_python(parameter: &str, body: &str, values: &impl Serialize) -> Result<Vec<Option<f64>>> {
    ensure!(body.contains("return"), "the {parameter} callback must have a return statement");
    let mut input = tempfile::tempfile()?;
    input.write_all(&serde_json::to_vec(values)?)?;
    input.rewind()?;
    let done = Command::new("python3")
        .args(["-c", include_str!("callback.py"), parameter, body])
        .stdin(input)
        .output();
    let done = done.map_err(|error| {
        hinted(format!("cannot run python3: {error}"), "--glob and --pattern need no Python")
    })?;
    let said = String::from_utf8_lossy(&done.stderr);
    ensure!(
        done.status.success(),
        "the {parameter} callback failed: {}",
        said.lines().last().unwrap_or_default()
    );
    serde_json::from_slice(&done.stdout)
        .with_context(|| format!("the {parameter} callback must return a number or None"))
}
