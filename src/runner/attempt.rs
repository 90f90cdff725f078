//! Carries out one job in a sandbox that already holds its files.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::chain::Chain;
use super::environment::Environment;
use super::executor::Job;
use super::preparation::SetupFailure;
use super::process::{self, Cancel, Ending};
use super::run::Run;
use super::setup::{Setup, TestCommand};
use super::{disk, launcher};
use crate::frameworks::{self, Failure, Output, Report, Selection};
use crate::model::Timestamp;

/// The exit code of a state that cannot be tested.
const UNTESTABLE: i32 = 125;

pub(super) struct Attempt {
    pub job: Job,
    pub setup: Arc<Setup>,
    pub environment: Arc<Environment>,
    pub chain: Option<Arc<Chain>>,
    /// If there is one, the test is not run.
    pub setup_failure: Option<SetupFailure>,
    pub timeout: Duration,
    pub cancel: Cancel,
}

/// One start of the shell. A chain takes another after each link that fails.
struct Part {
    ending: Ending,
    output: String,
    duration: Duration,
    report: Report,
}

impl Attempt {
    pub fn run(mut self) -> Result<Run> {
        let started_at = Timestamp::now();
        let (whole, links) = match (&self.setup_failure, &self.chain) {
            (Some(SetupFailure { script, output }), _) => {
                let output =
                    format!("{output}\nThe setup command {script} failed, so the test was not run.\n");
                let (ending, report) = (Ending::Exited(UNTESTABLE), Report::of(Failure::Exit(UNTESTABLE)));
                (
                    Part { ending, output, duration: Duration::ZERO, report },
                    vec![vec![Failure::Exit(UNTESTABLE)]],
                )
            }
            (None, Some(chain)) => {
                let narrowed = self.job.selection.as_ref().and_then(|_| chain.only_tests());
                self.run_chain(narrowed.as_ref().unwrap_or(chain))?
            }
            (None, None) => {
                let part = self.run_part(&self.setup.command)?;
                let links = vec![part.report.failures.clone()];
                (part, links)
            }
        };
        let Part { ending, output, duration, report } = whole;
        // This state may run the selected tests with another framework, which was told to run none.
        let is_for_another = |selection: &mut Arc<Selection>| {
            !report.narrowed.is_empty()
                && !selection.tests.iter().any(|test| report.narrowed.contains(&test.framework))
        };
        if ending == Ending::Exited(0) && self.job.selection.take_if(is_for_another).is_some() {
            tracing::debug!(?report.narrowed, "running the whole command, since the selected tests' framework did not run");
            return self.run().map(|run| Run { started_at, duration: duration + run.duration, ..run });
        }
        // Tests that ran with no word from a plugin were not narrowed: the environment did not reach them.
        let is_whole = report.narrowed.is_empty() && !report.suites.is_empty();
        let selection = if is_whole { None } else { self.job.selection };
        Ok(Run {
            subject: self.job.subject,
            selection,
            ending,
            output,
            started_at,
            duration,
            report: Arc::new(report),
            links,
        })
    }

    fn run_chain(&self, chain: &Chain) -> Result<(Part, Vec<Vec<Failure>>)> {
        let progress = self.environment.scratch_file("progress");
        let mut whole = Part {
            ending: Ending::Exited(0),
            output: String::new(),
            duration: Duration::ZERO,
            report: Report::default(),
        };
        let mut links: Vec<Vec<Failure>> = Vec::new();
        loop {
            disk::remove(&progress)?;
            let passed: Vec<bool> = links.iter().map(Vec::is_empty).collect();
            let part = self.run_part(&TestCommand::Shell(chain.script(&passed, &progress)))?;
            let failures = part.report.failures.clone();
            let reached =
                if failures.is_empty() { chain.len() } else { links.len() + read_if_there(&progress)?.len() };
            links.resize(reached, Vec::new());

            if whole.ending == Ending::Exited(0) {
                whole.ending = part.ending;
            }
            whole.output.push_str(&part.output);
            whole.duration += part.duration;
            whole.report.extend(part.report);
            if failures.is_empty() {
                return Ok((whole, links));
            }
            let goes_on = failures.iter().all(Failure::allows_going_on) && chain.can_go_on_after(links.len());
            links.push(failures);
            if !goes_on {
                return Ok((whole, links));
            }
        }
    }

    fn run_part(&self, test: &TestCommand) -> Result<Part> {
        let Self { setup, environment, timeout, cancel, .. } = self;
        let events = environment.scratch_file("events");
        disk::remove(&events)?;
        let command = environment.command(test, setup, &events, self.job.selection.as_deref());
        let finished = match &setup.launcher {
            Some(launcher) => launcher::run(
                launcher,
                &command,
                &environment.scratch_file("run"),
                setup,
                (*timeout, cancel),
            )?,
            None => process::run(command, *timeout, None, cancel)
                .with_context(|| format!("cannot run `{}`", setup.command))?,
        };
        cancel.check()?;
        let output = environment.relocation.undo(frameworks::plain(&finished.output));
        let report = match finished.ending {
            Ending::Exited(code @ 125..=127) => Report::of(Failure::Exit(code)),
            Ending::Exited(exit_code) => Report::read(Output {
                text: &output,
                events: &environment.relocation.undo(read_if_there(&events)?),
                exit_code,
                root: &setup.root().to_string_lossy(),
            }),
            Ending::TimedOut | Ending::Cancelled => Report::of(Failure::Timeout),
        };
        Ok(Part { ending: finished.ending, output, duration: finished.duration, report })
    }
}

fn read_if_there(file: &Path) -> Result<String> {
    match fs::read(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(String::new()),
        read => {
            Ok(String::from_utf8_lossy(&read.with_context(|| format!("cannot read {}", file.display()))?)
                .into_owned())
        }
    }
}
