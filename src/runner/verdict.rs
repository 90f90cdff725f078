//! Whether a run shows the failure that is being looked for.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Ending, Failure, Fault};
use crate::model::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Verdict {
    Pass,
    Fail,
    /// It timed out, exited with 125, or failed in a way that hides whether the failure is there.
    Inconclusive,
    /// The command could not be run. Never taken for a regression.
    Error,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Pass => "PASS",
            Self::Fail => "FAIL",
            Self::Inconclusive => "INCONCLUSIVE",
            Self::Error => "ERROR",
        })
    }
}

/// One execution of the test command.
#[derive(Clone, Debug)]
pub struct Run {
    pub ending: Ending,
    /// Both streams as plain text, with the project's path in place of the sandbox's. Not redacted.
    pub output: String,
    pub started_at: Timestamp,
    pub duration: Duration,
    pub failure: Failure,
}

impl Run {
    pub(super) fn new(ending: Ending, output: String, started_at: Timestamp, duration: Duration) -> Self {
        let failure = match ending {
            Ending::Exited(0 | 125..=127) | Ending::Cancelled => Failure::default(),
            Ending::Exited(code) => Failure::read(&output, code),
            Ending::TimedOut => Failure { faults: vec![Fault::hang()], ..Failure::default() },
        };
        Self { ending, output, started_at, duration, failure }
    }

    pub fn exit_code(&self) -> Option<i32> {
        match self.ending {
            Ending::Exited(code) => Some(code),
            Ending::TimedOut | Ending::Cancelled => None,
        }
    }

    pub fn shows(&self, fault: &Fault) -> bool {
        self.failure.faults.contains(fault)
    }
}

/// The failure that a search looks for.
#[derive(Clone, Debug, Default)]
pub struct Target {
    /// Any one of these makes a run a failure. With none, so does any failing exit code.
    faults: Vec<Fault>,
    /// How many suites a run must finish to have reached the target's tests.
    suites: usize,
}

impl Target {
    /// Takes every failing exit code for the failure.
    pub fn any() -> Self {
        Self::default()
    }

    /// Any of the faults of `run`, which may be a hang.
    pub fn like(run: &Run) -> Self {
        Self::among(run, run.failure.faults.clone())
    }

    /// Some of the faults of `run`, whatever becomes of the others.
    pub fn among(run: &Run, faults: Vec<Fault>) -> Self {
        // A fault outside any test, such as a build error, is behind us only once a later suite ran.
        let beyond = faults.iter().any(|fault| fault.test.is_none());
        Self { faults, suites: run.failure.finished_suites + usize::from(beyond) }
    }

    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    pub fn judge(&self, run: &Run) -> Verdict {
        match run.ending {
            Ending::Exited(0) => Verdict::Pass,
            Ending::Exited(126 | 127) => Verdict::Error,
            Ending::Exited(125) | Ending::Cancelled => Verdict::Inconclusive,
            Ending::Exited(_) if self.faults.is_empty() => Verdict::Fail,
            _ if self.faults.iter().any(|fault| run.shows(fault)) => Verdict::Fail,
            _ if self.only_others_fail(&run.failure) => Verdict::Pass,
            _ => Verdict::Inconclusive,
        }
    }

    /// Every test was loaded and run, and ours are not among those that failed. Without this, one
    /// test that was red all along would leave no state to count as good.
    fn only_others_fail(&self, failure: &Failure) -> bool {
        let is_another = |fault: &Fault| self.faults.iter().all(|ours| ours.test != fault.test);
        failure.ran_every_test()
            && failure.finished_suites >= self.suites
            && failure.faults.iter().all(is_another)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ended(ending: Ending, output: &str) -> Run {
        Run::new(ending, output.to_owned(), Timestamp::default(), Duration::ZERO)
    }

    fn pytest(rows: &str) -> Run {
        ended(Ending::Exited(1), &format!("=== short test summary info ===\n{rows}\n1 failed in 0.1s\n"))
    }

    #[test]
    fn only_the_same_failure_is_a_failure() {
        let target = Target::like(&pytest("FAILED t.py::tax - assert 1 == 3"));
        for (run, verdict) in [
            (pytest("FAILED t.py::ship - assert 0\nFAILED t.py::tax - assert 2 == 3"), Verdict::Fail),
            (pytest("FAILED t.py::tax - TypeError: no"), Verdict::Inconclusive),
            (pytest("FAILED t.py::ship - assert 0"), Verdict::Pass),
            (
                pytest("FAILED t.py::ship - assert 0\n!!! stopping after 1 failures !!!"),
                Verdict::Inconclusive,
            ),
            (pytest("FAILED t.py::ship - assert 0\nERROR u.py"), Verdict::Inconclusive),
            (ended(Ending::Exited(0), ""), Verdict::Pass),
            (ended(Ending::Exited(125), ""), Verdict::Inconclusive),
            (ended(Ending::Exited(127), ""), Verdict::Error),
            (ended(Ending::TimedOut, ""), Verdict::Inconclusive),
        ] {
            assert_eq!(target.judge(&run), verdict, "{run:?}");
        }
    }

    #[test]
    fn a_suite_that_was_never_reached_has_not_passed() {
        let second = "test result: ok.\ntest tax ... FAILED\ntest result: FAILED.\n";
        let first = ended(Ending::Exited(101), "test ship ... FAILED\ntest result: FAILED.\n");
        assert_eq!(Target::like(&ended(Ending::Exited(101), second)).judge(&first), Verdict::Inconclusive);
    }

    #[test]
    fn a_hang_is_a_failure_only_when_it_is_the_target() {
        let (hang, crash) = (ended(Ending::TimedOut, ""), ended(Ending::Exited(1), ""));
        assert_eq!(
            [&hang, &crash].map(|run| Target::like(&hang).judge(run)),
            [Verdict::Fail, Verdict::Inconclusive]
        );
        assert_eq!(
            [&hang, &crash].map(|run| Target::any().judge(run)),
            [Verdict::Inconclusive, Verdict::Fail]
        );
    }
}
