//! What the commands that run a user's test have in common.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::diagnose::standalone::Testing;
use crate::runner::{SetupOptions, TestCommand};

#[derive(Debug, clap::Args)]
pub struct SetupArgs {
    /// A shell command that prepares the sandbox, such as `npm ci`. It runs first, and again whenever its
    /// inputs change.
    #[arg(long, value_name = "CMD")]
    setup: Option<String>,
    /// A file, folder or glob that the setup command reads. Defaults to manifests and lock files. May be
    /// repeated.
    #[arg(long, value_name = "GLOB")]
    setup_input: Vec<String>,
    /// Do not run a setup command or install dependencies.
    #[arg(long, conflicts_with_all = ["setup", "setup_input"])]
    no_setup: bool,
}

impl From<SetupArgs> for SetupOptions {
    fn from(args: SetupArgs) -> Self {
        Self { command: args.setup, inputs: args.setup_input, is_disabled: args.no_setup }
    }
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Run this many tests at once. They must not share ports or databases.
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Start each run through this command, such as `srun -n1`. The runs must be able to reach --sandbox-dir.
    #[arg(long, value_name = "CMD")]
    launcher: Option<String>,
    #[command(flatten)]
    setup: SetupArgs,
    /// Keep sandboxes here instead of in the cache folder.
    #[arg(long, value_name = "DIR")]
    sandbox_dir: Option<PathBuf>,
    /// The test, run without a shell. Exit code 0 is a pass, and 125 means that it cannot be tested.
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Args {
    pub fn begin(self) -> Result<Testing> {
        let command = TestCommand::Words(self.command);
        Ok(Testing {
            command,
            jobs: self.jobs.get(),
            launcher: self.launcher,
            setup: self.setup.into(),
            sandbox_dir: self.sandbox_dir,
            cancel: super::exit::cancel_on_interrupt()?,
        })
    }
}

/// Shows only on a terminal.
pub fn spinner() -> Result<ProgressBar> {
    let spinner = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")?);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(100));
    }
    Ok(spinner.with_finish(ProgressFinish::AndClear))
}

/// A time limit such as `90`, `1.5m` or `200 ms`. Zero means none.
pub fn time_limit(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit {
        "ms" | "msec" => 0.001,
        "" | "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
        "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
        _ => f64::NAN,
    };
    let limit =
        number.trim().parse().ok().and_then(|number: f64| Duration::try_from_secs_f64(number * unit).ok());
    let limit = limit.ok_or("expected a time such as 500ms, 90s, 5m or 1h")?;
    Ok(if limit.is_zero() { Duration::MAX } else { limit })
}

pub fn probability(text: &str) -> Result<f64, String> {
    text.parse().ok().filter(|&p| p > 0.0 && p < 1.0).ok_or("expected a number between 0 and 1".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_limits_take_units() {
        let limits = ["90", "1.5m", "200 ms", "2 Hours"].map(|text| time_limit(text).unwrap().as_millis());
        assert_eq!(limits, [90_000, 90_000, 200, 7_200_000]);
        assert_eq!(time_limit("0"), Ok(Duration::MAX));
        assert!(["", "-1", "5 days", "inf", "m"].iter().all(|text| time_limit(text).is_err()));
    }
}
