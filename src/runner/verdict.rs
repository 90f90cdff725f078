//! Whether a run shows the failure that is being looked for.
//!
//! A failure that a run does not show has not necessarily passed: the run may have stopped before
//! it. So a pass needs evidence, and each rule that accepts one is named in the debug log.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::process::Ending;
use super::run::Run;
use crate::frameworks::{Checker, Completion, Failure, Finding, Report, Suite};
use crate::model::TestId;
use crate::search::Outcome;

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

/// What a run says about a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judgement {
    Passed,
    Failed,
    /// The suite ran to its end without the test: it is skipped there, or not yet written.
    Absent,
    Unknown,
    CannotRun,
}

impl Judgement {
    /// For the user, to whom a test that did not run has not passed.
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Passed => Verdict::Pass,
            Self::Failed => Verdict::Fail,
            Self::Absent | Self::Unknown => Verdict::Inconclusive,
            Self::CannotRun => Verdict::Error,
        }
    }

    /// For a search, which looks for where the failure began. It began after a state without the test.
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Passed | Self::Absent => Outcome::Pass,
            Self::Failed => Outcome::Fail,
            Self::Unknown | Self::CannotRun => Outcome::Unresolved,
        }
    }
}

/// The endings that the search programs read differently.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Exit codes 126 and 127 are failures like any other. Once a state is known to pass, they come
    /// from a lost mode or a deleted script, and not from a mistake in the command.
    pub cannot_run_is_failure: bool,
    /// A timeout is a failure even when it is not the target.
    pub timeout_is_failure: bool,
}

/// The failures that a search looks for. A run that shows any of them fails.
#[derive(Clone, Debug, Default)]
pub struct Target {
    failures: Vec<Failure>,
    /// The run that showed them. Without one, every failing exit code is the target.
    model: Option<Arc<Run>>,
}

impl Target {
    pub fn any() -> Self {
        Self::default()
    }

    /// All the failures of `run`, which may be a timeout.
    pub fn like(run: &Run) -> Self {
        Self::among(run, run.report.failures.clone())
    }

    /// Some of the failures of `run`, whatever becomes of the others.
    pub fn among(run: &Run, failures: Vec<Failure>) -> Self {
        let model = Run { output: String::new(), ..run.clone() };
        Self { model: (!failures.is_empty()).then(|| Arc::new(model)), failures }
    }

    pub fn failures(&self) -> &[Failure] {
        &self.failures
    }

    /// Each failure as a target of its own.
    pub(super) fn each(&self) -> impl Iterator<Item = Self> {
        self.failures
            .iter()
            .map(|failure| Self { failures: vec![failure.clone()], model: self.model.clone() })
    }

    pub(super) fn model(&self) -> Option<&Run> {
        self.model.as_deref()
    }

    /// Whether `run` shows that the failures are not in its state.
    pub fn is_gone_in(&self, run: &Run) -> bool {
        self.judge(run, Policy::default()).outcome() == Outcome::Pass
    }

    pub fn judge(&self, run: &Run, policy: Policy) -> Judgement {
        self.judge_by_rule(run, policy).0
    }

    /// The judgement, and the rule that gave it.
    pub(super) fn judge_by_rule(&self, run: &Run, policy: Policy) -> Ruling {
        match (run.ending, &self.model) {
            (Ending::Exited(125) | Ending::Cancelled, _) => {
                (Judgement::Unknown, "the state cannot be tested")
            }
            (Ending::Exited(126 | 127), _) if !policy.cannot_run_is_failure => {
                (Judgement::CannotRun, "the command did not start")
            }
            (Ending::TimedOut, _) if policy.timeout_is_failure => {
                (Judgement::Failed, "timeouts are failures")
            }
            (Ending::TimedOut, None) => (Judgement::Unknown, "it timed out"),
            (Ending::Exited(0), None) => (Judgement::Passed, "exit code 0"),
            (Ending::Exited(_), None) => (Judgement::Failed, "any failure counts"),
            _ if self.failures.iter().any(|failure| run.shows(failure)) => {
                (Judgement::Failed, "it shows the target")
            }
            (_, Some(model)) => {
                let covered = self.failures.iter().filter(|failure| run.covers(failure));
                let weakest =
                    covered.map(|failure| ruling(failure, model, run)).min_by_key(|ruling| match ruling.0 {
                        Judgement::Passed => 1,
                        Judgement::Absent => 2,
                        _ => 0,
                    });
                weakest.unwrap_or((Judgement::Unknown, "other tests were selected"))
            }
        }
    }
}

type Ruling = (Judgement, &'static str);

/// What became, in `run`, of a `failure` that `model` shows and `run` does not.
fn ruling(failure: &Failure, model: &Run, run: &Run) -> Ruling {
    let link = model.links.iter().position(|failures| failures.contains(failure)).unwrap_or(0);
    let Some(others) = run.links.get(link) else {
        return (Judgement::Unknown, "an earlier link of the chain failed");
    };
    let new: Vec<&Failure> = others.iter().filter(|other| !model.shows(other)).collect();
    let is_blocked = new.iter().any(|other| other.may_hide_others());
    let may_have_moved = new.iter().any(|other| other.is_like_in_another_file(failure));
    match failure {
        Failure::Test { id, .. } => match test_ruling(id, model, run, others, is_blocked) {
            (Judgement::Absent, _) if may_have_moved => {
                (Judgement::Unknown, "it may be failing in another file")
            }
            ruling => ruling,
        },
        _ if may_have_moved => (Judgement::Unknown, "it may be there in another file"),
        _ if others.is_empty() => (Judgement::Passed, "exit code 0"),
        _ if new.is_empty() => (Judgement::Passed, "the remaining failures were seen beside it"),
        Failure::Finding(finding) if checker_went_on(finding, &model.links[link], others) => {
            (Judgement::Passed, "the checker reported only other findings")
        }
        _ if !is_blocked && went_further(&model.report, &run.report) => {
            (Judgement::Passed, "later tests ran")
        }
        _ => (Judgement::Unknown, "it fails in another way"),
    }
}

fn test_ruling(test: &TestId, model: &Run, run: &Run, others: &[Failure], is_blocked: bool) -> Ruling {
    let in_run = run.report.id_of(test);
    let suites = || run.report.suites.iter().filter(|suite| suite.framework == in_run.framework);
    let passed_in = |unit: &str| {
        let id = TestId { unit: unit.to_owned(), ..in_run.clone() };
        suites().any(|suite| suite.passed.contains(&id))
    };
    if others.iter().any(|other| other.test() == Some(in_run)) {
        return (Judgement::Unknown, "the test fails with another error");
    }
    if !in_run.unit.is_empty() && passed_in(&in_run.unit) {
        return (Judgement::Passed, "the test is reported as passed");
    }
    if !is_blocked && passed_in("") {
        return (Judgement::Passed, "a test of that name is reported as passed");
    }
    let home = model.report.suites.iter().position(|suite| suite.failed.contains(test));
    let home =
        home.and_then(|at| Some((&model.report.suites[at], counterpart(&model.report, at, &run.report)?)));
    if others.is_empty() {
        let is_listed = home.is_some_and(|(_, suite)| suite.lists_passes);
        let is_replaced =
            suites().next().is_none() && run.report.suites.iter().any(|suite| suite.lists_passes);
        return if is_listed || is_replaced || run.is_narrowed() {
            (Judgement::Absent, "the test did not run")
        } else {
            (Judgement::Passed, "exit code 0")
        };
    }
    let Some((earlier, suite)) = home else { return (Judgement::Unknown, "the test's suite did not run") };
    let is_complete = match suite.completion {
        Completion::Complete => true,
        // Two failures in one run prove that this command does not stop at the first.
        Completion::Unclear => earlier.failed.len() > 1 || suite.failed.len() > 1,
        Completion::Stopped => false,
    };
    // Another file's error cannot have stopped a suite that is only the test's own file or package.
    let is_own_unit = !test.unit.is_empty() && suite.name == test.unit;
    if !is_complete || is_blocked && !is_own_unit {
        (Judgement::Unknown, "the suite may have stopped before the test")
    } else if suite.lists_passes {
        (Judgement::Absent, "the test did not run")
    } else {
        (Judgement::Passed, "the suite ran to its end, and only other tests failed")
    }
}

/// The suite of `other` that has the place of suite `at` of `report`. Those of one name go by their order.
fn counterpart<'a>(report: &Report, at: usize, other: &'a Report) -> Option<&'a Suite> {
    let ours = &report.suites[at];
    let is_namesake = |suite: &&Suite| suite.framework == ours.framework && suite.name == ours.name;
    other.suites.iter().filter(is_namesake).nth(report.suites[..at].iter().filter(is_namesake).count())
}

/// Whether `later` ran tests that `earlier` did not reach, and every suite that `earlier` began.
fn went_further(earlier: &Report, later: &Report) -> bool {
    let has_ended = |suite: &Suite| suite.completion != Completion::Stopped;
    let is_new = |at| has_ended(&later.suites[at]) && !counterpart(later, at, earlier).is_some_and(has_ended);
    (0..later.suites.len()).any(is_new)
        && (0..earlier.suites.len()).all(|at| counterpart(earlier, at, later).is_some_and(has_ended))
}

/// Whether the checker of `finding` ran, and would have reported it beside the `others`.
fn checker_went_on(finding: &Finding, earlier: &[Failure], others: &[Failure]) -> bool {
    let of_checker = |failures: &[Failure]| -> Vec<bool> {
        let is_fatal = |failure: &Failure| match failure {
            Failure::Finding(other) if other.checker == finding.checker => Some(other.is_fatal),
            _ => None,
        };
        failures.iter().filter_map(is_fatal).collect()
    };
    let (before, now) = (of_checker(earlier), of_checker(others));
    if finding.checker == Checker::Other {
        !now.is_empty() && (before.len() > 1 || now.len() > 1)
    } else {
        !now.is_empty() && !now.contains(&true)
    }
}

#[cfg(test)]
mod tests {
    use super::Judgement::{Absent, CannotRun, Failed, Passed, Unknown};
    use super::*;
    use crate::frameworks::Output;
    use crate::model::{Timestamp, TreeId};
    use crate::runner::Subject;

    fn ended(ending: Ending, text: &str) -> Run {
        let report = match ending {
            Ending::Exited(exit_code) => Report::read(Output { text, exit_code, ..Output::default() }),
            _ => Report::of(Failure::Timeout),
        };
        Run {
            subject: Subject::tree(TreeId::empty()),
            selection: None,
            ending,
            output: text.to_owned(),
            started_at: Timestamp::default(),
            duration: std::time::Duration::ZERO,
            links: vec![report.failures.clone()],
            report: Arc::new(report),
        }
    }

    fn failed(text: &str) -> Run {
        ended(Ending::Exited(1), text)
    }

    /// The target is the last failure of `model`.
    fn judged(model: &str, run: &Run) -> Judgement {
        let model = failed(model);
        Target::among(&model, Vec::from_iter(model.report.failures.last().cloned()))
            .judge(run, Policy::default())
    }

    fn pytest(rows: &str) -> String {
        format!("=== short test summary info ===\n{rows}\n1 failed in 0.1s\n")
    }

    #[test]
    fn only_the_same_failure_is_a_failure() {
        for (run, expected) in [
            (failed(&pytest("FAILED t.py::ship - assert 0\nFAILED t.py::tax - assert 2 == 3")), Failed),
            (failed(&pytest("SUBFAILED[one case] (i=1) t.py::tax - assert 0")), Failed),
            (failed(&pytest("FAILED t.py::tax - TypeError: no")), Unknown),
            (failed(&pytest("FAILED t.py::ship - assert 0")), Passed),
            (failed(&pytest("FAILED t.py::ship - assert 0\n!!! stopping after 1 failures !!!")), Unknown),
            (failed(&pytest("FAILED t.py::ship - assert 0\nERROR u.py")), Unknown),
            (ended(Ending::Exited(0), ""), Passed),
            (ended(Ending::Exited(125), ""), Unknown),
            (ended(Ending::Exited(127), ""), CannotRun),
            (ended(Ending::TimedOut, ""), Unknown),
        ] {
            assert_eq!(judged(&pytest("FAILED t.py::tax - assert 1 == 3"), &run), expected, "{run:?}");
        }
    }

    #[test]
    fn suites_are_known_by_name_and_not_by_count() {
        let package = |name: &str, tests: &[&str]| {
            let rows: String = tests.iter().map(|test| format!("--- FAIL: {test} (0.00s)\n")).collect();
            format!("{rows}{}\t{name}\t0.1s\n", if tests.is_empty() { "ok  " } else { "FAIL" })
        };
        let (old, model) =
            (package("a", &["Old"]), package("a", &["Old"]) + &package("b", &["New"]) + &package("c", &[]));
        assert_eq!(judged(&model, &failed(&(old.clone() + &package("b", &[])))), Passed);
        assert_eq!(
            judged(&model, &failed(&(old.clone() + &package("c", &[]) + &package("d", &[])))),
            Unknown
        );
        // With -failfast, this is all that a run prints. Two failures at once show that it is not in use.
        assert_eq!(judged(&package("a", &["New"]), &failed(&old)), Unknown);
        assert_eq!(judged(&package("a", &["Old", "New"]), &failed(&old)), Passed);
    }

    #[test]
    fn a_suite_that_was_never_reached_has_not_passed() {
        let binary = |name: &str, row: &str| {
            format!(
                "     Running tests/{name}.rs (target/debug/deps/{name}-0f)\n\nrunning 1 test\n{row}\ntest result: x\n"
            )
        };
        let model = binary("a", "test ship ... ok") + &binary("b", "test tax ... FAILED");
        assert_eq!(judged(&model, &failed(&binary("a", "test ship ... FAILED"))), Unknown);
        let jest = |file: &str| {
            format!("FAIL ./{file}.test.js\n  ● {file}\n\nTest Suites: 1 failed, 1 of 2 total\n")
        };
        assert_eq!(judged(&jest("z"), &failed(&jest("a"))), Unknown);
    }

    #[test]
    fn a_test_that_did_not_run_has_not_passed() {
        let tap = |row: &str| format!("TAP version 13\n{row}\n# fail 0\n");
        let passing = |row| ended(Ending::Exited(0), &tap(row));
        let rows = ["ok 1 - tax", "ok 1 - tax # SKIP", "ok 1 - ship"];
        assert_eq!(rows.map(|row| judged(&tap("not ok 1 - tax"), &passing(row))), [Passed, Absent, Absent]);
    }

    #[test]
    fn an_old_finding_does_not_hide_a_new_one() {
        let (old, other) = ("a.py:1: error: Bad type  [misc]\n", "b.py:7: error: Other  [misc]\n");
        let model = format!("{old}a.py:9: error: Bad type  [misc]\n");
        for (output, expected) in [
            (old.replace(":1:", ":4:"), Passed),
            (other.to_owned(), Passed),
            (model.replace("a.py", "renamed.py"), Unknown),
            (model.replace(":9:", ":12:"), Failed),
            ("b.py:1: error: invalid syntax  [syntax]\n".to_owned(), Unknown),
            ("b.py:1:1: F401 `os` imported but unused\n".to_owned(), Unknown),
        ] {
            assert_eq!(judged(&model, &failed(&output)), expected, "{output}");
        }
        let (first, second) = ("a.c:1:1: error: one\n", "a.c:2:1: error: two\n");
        assert_eq!(judged(&format!("{first}{second}"), &failed(first)), Passed);
        assert_eq!(judged(second, &failed(first)), Unknown);
        assert_eq!(judged(second, &failed(&pytest("FAILED t.py::ship - assert 0"))), Passed);
    }

    #[test]
    fn the_policy_decides_on_timeouts_and_commands_that_cannot_run() {
        let runs = [ended(Ending::TimedOut, ""), failed(""), ended(Ending::Exited(127), "")];
        let judge = |target: Target, policy| runs.each_ref().map(|run| target.judge(run, policy));
        assert_eq!(judge(Target::like(&runs[0]), Policy::default()), [Failed, Unknown, CannotRun]);
        assert_eq!(judge(Target::any(), Policy::default()), [Unknown, Failed, CannotRun]);
        let strict = Policy { cannot_run_is_failure: true, timeout_is_failure: true };
        assert_eq!(judge(Target::any(), strict), [Failed; 3]);
    }
}
