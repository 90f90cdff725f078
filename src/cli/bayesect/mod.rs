//! The `git bayesect` program.

mod text;

use std::num::NonZeroUsize;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use clap::{ArgGroup, Parser, Subcommand};

use super::{output, testing};
use crate::app::standalone;
use crate::diagnose::bayesect::{Bisection, Observation, Rule, RunRequest, Standing};
use crate::runner::Interrupted;
use crate::search::DEFAULT_CONFIDENCE;

/// An error, or a run that named no commit.
const FAILURE: u8 = 1;

/// Find the commit where a test began to fail more or less often, even if the test is flaky.
#[derive(Debug, Parser)]
#[command(name = "git-bayesect", bin_name = "git bayesect", version, infer_long_args = true)]
pub struct Cli {
    /// Print the state of the bisection as JSON.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Begin a bisection, and check out the first commit to test.
    Start {
        /// A commit from before the change.
        #[arg(long, value_name = "REV")]
        old: String,
        /// A commit from after it.
        #[arg(long, value_name = "REV", default_value = "HEAD")]
        new: String,
    },
    /// Record one failure.
    #[command(visible_alias = "failure")]
    Fail(At),
    /// Record one pass.
    #[command(visible_alias = "success")]
    Pass(At),
    /// Record that a commit cannot be tested.
    Skip(At),
    /// Drop the last observation.
    Undo,
    /// Check out the best commit to test next.
    Checkout,
    /// Say how likely one commit is to be the change.
    Prior {
        /// The commit to weigh.
        #[arg(long, value_name = "REV")]
        commit: String,
        /// Its weight. Other commits start with 1.
        #[arg(
            long,
            required_unless_present = "alpha",
            conflicts_with = "alpha",
            allow_negative_numbers = true
        )]
        weight: Option<f64>,
        /// With --beta: the odds that it is this commit and no other are ALPHA to BETA.
        #[arg(long, requires = "beta")]
        alpha: Option<f64>,
        /// See --alpha.
        #[arg(long, requires = "alpha")]
        beta: Option<f64>,
    },
    /// Weigh commits by the files that they change.
    #[command(name = "priors_from_filenames", visible_alias = "priors-from-filenames")]
    #[command(alias = "prior_from_filenames", group = ArgGroup::new("rule").required(true))]
    PriorsFromFilenames {
        /// The body of a Python function of `filenames`. It returns a weight, or None to leave the weight
        /// unchanged.
        #[arg(long, value_name = "PY", group = "rule")]
        filenames_callback: Option<String>,
        /// Give --weight to commits that change this path, folder, file name or glob.
        #[arg(long, group = "rule")]
        glob: Vec<String>,
        /// The weight of a commit that matches. Other commits start with 1.
        #[arg(long, default_value_t = 10.0)]
        weight: f64,
    },
    /// Weigh commits by their messages and patches.
    #[command(name = "priors_from_text", visible_alias = "priors-from-text", group = ArgGroup::new("rule").required(true))]
    PriorsFromText {
        /// The body of a Python function of `text`. It returns a weight, or None to leave the weight
        /// unchanged.
        #[arg(long, value_name = "PY", group = "rule")]
        text_callback: Option<String>,
        /// Give --weight to commits that match this regular expression.
        #[arg(long, value_name = "REGEX", group = "rule")]
        pattern: Vec<String>,
        /// The weight of a commit that matches. Other commits start with 1.
        #[arg(long, default_value_t = 10.0)]
        weight: f64,
    },
    /// Set what you expect of the two failure rates. Alpha counts failures, and beta counts passes.
    ///
    /// All start at 0.5. `--alpha-new 1 --beta-new 0 --alpha-old 0 --beta-old 1` is plain bisection.
    #[command(name = "beta_priors", visible_alias = "beta-priors", allow_negative_numbers = true)]
    BetaPriors {
        /// Failures after the change.
        #[arg(long)]
        alpha_new: Option<f64>,
        /// Passes after the change.
        #[arg(long)]
        beta_new: Option<f64>,
        /// Failures before it.
        #[arg(long)]
        alpha_old: Option<f64>,
        /// Passes before it.
        #[arg(long)]
        beta_old: Option<f64>,
    },
    /// Run a test on commit after commit, in a sandbox, until the answer is clear.
    Run(RunArgs),
    /// Show how likely each commit is.
    Status,
    /// Print the commands that rebuild this bisection.
    Log,
    /// Forget the bisection, and return to your branch.
    Reset,
}

#[derive(Debug, clap::Args)]
struct At {
    /// The commit that was tested.
    #[arg(long, value_name = "REV", default_value = "HEAD")]
    commit: String,
}

#[derive(Debug, clap::Args)]
struct RunArgs {
    /// Stop when one commit is this likely.
    #[arg(long, value_name = "P", default_value_t = DEFAULT_CONFIDENCE, value_parser = testing::probability)]
    confidence: f64,
    /// Stop after this many runs. Another `run` continues from there.
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroUsize>,
    /// After the first failure, run only the tests that failed, if they also fail alone.
    #[arg(long)]
    narrow: bool,
    /// The time limit for one run, or 0 for none.
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = testing::time_limit)]
    timeout: Duration,
    #[command(flatten)]
    testing: testing::Args,
}

pub fn main() -> ExitCode {
    super::debug_log::start(".".as_ref(), super::debug_log::Destination::StandardError);
    super::exit::conclude_as("ERROR", FAILURE, run(Cli::parse()))
}

fn run(Cli { json, command }: Cli) -> Result<ExitCode> {
    let here = Path::new(".");
    let mut bisection = match &command {
        Command::Start { old, new } => Bisection::start(here, old, new)?,
        Command::Reset => {
            let returned = Bisection::reset(here)?;
            if json {
                return Ok(ExitCode::SUCCESS);
            }
            return output::print(|out| {
                returned.iter().try_for_each(|place| writeln!(out, "Returned to {place}"))
            });
        }
        _ => Bisection::open(here)?,
    };
    let mut view = text::View::default();
    let mut outcome = Ok(ExitCode::SUCCESS);
    let rule = |callback: Option<String>, patterns, weight| {
        callback.map_or(Rule::Matching(patterns, weight), Rule::Callback)
    };
    let weighed = |count| Some(format!("Updated priors for {}", output::count(count, "commit")));
    // These have been saved by the time of the checkout, and `run` can do without it.
    let mut moves = false;
    match command {
        Command::Start { .. } => (view.beta_priors, moves) = (true, true),
        Command::Fail(at) => bisection.observe(&at.commit, Observation::Fail)?,
        Command::Pass(at) => bisection.observe(&at.commit, Observation::Pass)?,
        Command::Skip(at) => bisection.observe(&at.commit, Observation::Skip)?,
        Command::Undo => {
            let (commit, observation) = bisection.undo()?;
            view.done =
                Some(format!("Undid last observation: git bayesect {} {commit:.10}", observation.word()));
        }
        Command::Checkout => bisection.advance()?,
        Command::Prior { commit, weight, alpha, beta } => {
            let odds = || bisection.weight_for_odds(&commit, alpha.unwrap_or(1.0), beta.unwrap_or(1.0));
            let weight = weight.map_or_else(odds, Ok)?;
            let commit = bisection.set_weight(&commit, weight)?;
            (view.done, view.quiet) = (Some(format!("Updated prior for {commit:.10} to {weight:?}")), true);
        }
        Command::PriorsFromFilenames { filenames_callback, glob, weight } => {
            (view.done, moves) =
                (weighed(bisection.weigh_by_filenames(&rule(filenames_callback, glob, weight))?), true);
        }
        Command::PriorsFromText { text_callback, pattern, weight } => {
            (view.done, moves) =
                (weighed(bisection.weigh_by_text(&rule(text_callback, pattern, weight))?), true);
        }
        Command::BetaPriors { alpha_new, beta_new, alpha_old, beta_old } => {
            let mut priors = bisection.state().beta_priors;
            priors.alpha_new = alpha_new.unwrap_or(priors.alpha_new);
            priors.beta_new = beta_new.unwrap_or(priors.beta_new);
            priors.alpha_old = alpha_old.unwrap_or(priors.alpha_old);
            priors.beta_old = beta_old.unwrap_or(priors.beta_old);
            bisection.set_beta_priors(priors)?;
            (view.beta_priors, moves) = (true, true);
        }
        Command::Run(args) => {
            outcome = match run_test(&mut bisection, args, json) {
                Err(error) if !error.is::<Interrupted>() => return Err(error),
                ended => ended.map(|()| FAILURE.into()),
            };
        }
        Command::Status => view.commits = true,
        Command::Log | Command::Reset => return output::result(bisection.state(), json, text::write_log),
    }
    if moves && let Err(error) = bisection.advance() {
        bisection.warnings.push(format!("{error:#}"));
    }
    bisection.warnings.iter().for_each(|warning| output::warn(warning));

    let status = bisection.status()?;
    if let (Standing::Converged, Some(change)) = (status.standing, &status.likeliest) {
        view.header = bisection.describe(&change.commits[0], "medium")?;
    }
    output::result(&status, json, |out, status| view.write(out, status))?;
    let found = matches!(status.standing, Standing::Converged | Standing::Ambiguous);
    outcome.map(|code| if found { ExitCode::SUCCESS } else { code })
}

fn run_test(bisection: &mut Bisection, args: RunArgs, json: bool) -> Result<()> {
    bisection.confidence = args.confidence;
    let max_runs = args.max_runs.map(NonZeroUsize::get);
    let request =
        RunRequest { testing: args.testing.begin()?, timeout: args.timeout, max_runs, narrow: args.narrow };
    let spinner = testing::spinner()?.with_message("testing");
    standalone::run_bayesect(bisection, &request, &mut |commit, observation, run| {
        let said = run.output.trim_end();
        let line = format!(
            "{said}{}Tested {commit:.10}: {}",
            if said.is_empty() { "" } else { "\n" },
            observation.word()
        );
        spinner.suspend(|| {
            if json {
                output::note(format_args!("{line}"))
            } else {
                // The observation is saved, whoever is or is not reading.
                drop(output::print(|out| writeln!(out, "{line}")))
            }
        });
    })
}
