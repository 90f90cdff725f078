//! A bisection in words.

use std::io::{self, Write};

use crate::cli::output::{clipped, count, one_line};
use crate::diagnose::bayesect::{BayesectStatus, BetaPriors, Change, Direction, Runs, Standing, State};

const RULE: usize = 80;
const BAR: usize = 20;

/// What a command prints around the short status.
#[derive(Default)]
pub struct View {
    /// What it did.
    pub done: Option<String>,
    /// Nothing more than that.
    pub quiet: bool,
    pub commits: bool,
    pub beta_priors: bool,
    /// The commit that was found, as git shows it.
    pub header: String,
}

impl View {
    pub fn write(&self, out: &mut dyn Write, status: &BayesectStatus) -> io::Result<()> {
        let rule = "=".repeat(RULE);
        self.done.iter().try_for_each(|done| writeln!(out, "{done}"))?;
        if self.quiet {
            return Ok(());
        }
        if self.commits {
            write_commits(out, status)?;
        }
        writeln!(out, "{rule}")?;
        write_standing(out, status)?;
        writeln!(out, "{rule}")?;
        if !self.header.is_empty() {
            self.header.lines().try_for_each(|line| writeln!(out, "{}", one_line(line)))?;
            writeln!(out, "{rule}")?;
        }
        if self.beta_priors {
            let BetaPriors { alpha_new, beta_new, alpha_old, beta_old } = status.beta_priors;
            for (end, alpha, beta) in [("new", alpha_new, beta_new), ("old", alpha_old, beta_old)] {
                let mean = 100.0 * alpha / (alpha + beta);
                writeln!(
                    out,
                    "Prior of failure at {end} commit is {mean:.0}% (α_{end} = {alpha:?}, β_{end} = {beta:?})"
                )?;
            }
            writeln!(out, "{rule}")?;
        }
        status.next.iter().try_for_each(|next| writeln!(out, "Checking out next commit to test: {next:.10}"))
    }
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

fn rate(Runs { failures, runs }: Runs) -> String {
    if runs == 0 { "unknown".into() } else { percent(f64::from(failures) / f64::from(runs)) }
}

fn write_rates(out: &mut dyn Write, change: &Change) -> io::Result<()> {
    writeln!(
        out,
        "Observed subsequent failure rate is {}, prior failure rate is {}",
        rate(change.after),
        rate(change.before)
    )
}

fn write_standing(out: &mut dyn Write, status: &BayesectStatus) -> io::Result<()> {
    let after = format!("after {}", count(status.observations, "observation"));
    let verb = |change: &Change| match change.direction {
        Direction::Rise => "The failure rate rose: broken by",
        Direction::Fall => "The failure rate fell: fixed by",
    };
    match (status.standing, &status.likeliest) {
        (Standing::Converged, Some(change)) => {
            let commit = &change.commits[0];
            writeln!(out, "Bisection converged to {commit:.10} ({}) {after}", percent(change.probability))?;
            write_rates(out, change)?;
            writeln!(out, "{} {commit:.10}", verb(change))?;
        }
        (Standing::Ambiguous, Some(change)) => {
            let (commits, sure) = (change.commits.len(), percent(change.probability));
            writeln!(
                out,
                "Bisection narrowed to {commits} commits ({sure}) {after}; skipped commits prevent \
                 narrowing it further"
            )?;
            write_rates(out, change)?;
            writeln!(out, "{} one of", verb(change))?;
            for row in status.commits.iter().filter(|row| change.commits.contains(&row.commit)) {
                writeln!(out, "  {:.10} {}", row.commit, clipped(&row.subject, RULE - 13))?;
            }
        }
        (Standing::NoChange, _) => {
            let failures: u32 = status.commits.iter().map(|row| row.own.failures).sum();
            writeln!(out, "No change found ({}) {after}", percent(status.no_change))?;
            writeln!(
                out,
                "The test failed {failures} of them, equally often on old and new commits; try an earlier --old"
            )?;
        }
        (Standing::Searching, Some(change)) => {
            let ([first, last], commits) = (&status.span, status.span_commits);
            writeln!(
                out,
                "Bisection narrowed to `{first:.10}^...{last:.10}` ({commits} commits) with 90% confidence {after}"
            )?;
            let [new, old] = [change.rate_after, change.rate_before].map(percent);
            writeln!(out, "New failure rate estimate: {new}, old failure rate estimate: {old}")?;
            if let [commit] = &change.commits[..]
                && change.probability >= (2.0 / status.commits.len() as f64).max(0.1)
            {
                writeln!(out, "\nMost likely commit: {commit:.10} ({})", percent(change.probability))?;
                write_rates(out, change)?;
            }
        }
        (Standing::Untestable, _) | (_, None) => {
            writeln!(out, "Too few commits can be tested: the others were skipped")?
        }
    }
    if status.standing == Standing::Searching {
        writeln!(out, "Chance of no change at all: {}", percent(status.no_change))?;
    }
    writeln!(out, "Entropy: {:.2} bits", status.entropy)
}

fn write_commits(out: &mut dyn Write, status: &BayesectStatus) -> io::Result<()> {
    let highest = status.commits.iter().map(|row| row.probability).fold(f64::MIN_POSITIVE, f64::max);
    let counts = |Runs { failures, runs }: Runs| format!("{failures}/{runs}");
    let own_width = (2 * status.observations.to_string().len() + 1).max("failed".len());
    let width = own_width + "unknown ".len();
    write!(out, "commit     likelihood {:BAR$} {:>own_width$} ", "", "failed")?;
    writeln!(out, "{:>width$} {:>width$}", "from here on", "before")?;
    for row in &status.commits {
        let eighths = (row.probability / highest * (8 * BAR) as f64).round() as usize;
        let bar = "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
        let own = if row.skipped && row.own.runs == 0 { "skip".into() } else { counts(row.own) };
        let [after, before] = [row.after, row.before].map(|runs| format!("{} {}", rate(runs), counts(runs)));
        write!(out, "{:.10} {:>10} {bar:BAR$} ", row.commit, percent(row.probability))?;
        writeln!(out, "{own:>own_width$} {after:>width$} {before:>width$}  {}", clipped(&row.subject, 50))?;
    }
    Ok(())
}

pub fn write_log(out: &mut dyn Write, state: &State) -> io::Result<()> {
    let BetaPriors { alpha_new, beta_new, alpha_old, beta_old } = state.beta_priors;
    writeln!(out, "git bayesect start --old {:.10} --new {:.10}", state.old_sha, state.new_sha)?;
    write!(out, "git bayesect beta_priors --alpha-new {alpha_new:?} --beta-new {beta_new:?} ")?;
    writeln!(out, "--alpha-old {alpha_old:?} --beta-old {beta_old:?}")?;
    for (commit, weight) in &state.priors {
        writeln!(out, "git bayesect prior --commit {commit:.10} --weight {weight:?}")?;
    }
    writeln!(out)?;
    let mut results = state.results.iter();
    results.try_for_each(|(commit, seen)| writeln!(out, "git bayesect {} --commit {commit:.10}", seen.word()))
}
