//! Reads an agent's own run of the tests from its command and what that printed.
//!
//! Every shell call of a transcript passes through here, so most are turned away before any parsing.

use super::commands::CommandKind;
use super::report::Report;
use super::results::Completion;
use super::text::{pattern, plain};
use crate::model::{RelPath, TestId, TestRun, TestStatus, path};
use crate::secrets::redact;
use crate::shell::{self, SimpleCommand};

const MOST_NAMES: usize = 50;

/// A shell call, as the agent made it.
#[derive(Clone, Copy, Debug)]
pub struct ShellCall<'a> {
    pub command: &'a str,
    pub cwd: &'a str,
    pub output: &'a str,
    /// The agent reported an error. Not every agent does.
    pub failed: bool,
    pub exit_code: Option<i64>,
}

/// `None` unless the call ran tests in a folder that `locate` finds in the project.
pub fn test_run(call: ShellCall<'_>, locate: impl Fn(&str) -> Option<RelPath>) -> Option<TestRun> {
    if !pattern!(r"\b(?:py\.?test|unittest|[tn]ox|jest|vitest|mocha|ava|rspec|phpunit|ctest|nextest|runtests\.py|tests?|t)(?:[\s:;&|)]|$)").is_match(call.command) {
        return None;
    }
    let programs = shell::commands(call.command, call.cwd);
    let tests = programs.iter().rfind(|program| CommandKind::of_program(program) == CommandKind::Tests)?;
    let (command, cwd) = whole_command(call, &programs)
        .unwrap_or_else(|| (shell_words::join(&tests.words), tests.cwd.clone()));
    let cwd = cwd?;
    let folder = locate(&cwd)?;
    let root = std::iter::once(cwd.as_str())
        .chain(path::ancestors(&cwd))
        .find(|above| locate(above).is_some_and(|at| at.is_root()));

    let output = plain(call.output.as_bytes());
    let report = Report::of_tests(&output, root.unwrap_or_default());
    let (passed, failed) = counts(&output);
    let has = |names: &[&str]| programs.iter().any(|program| names.contains(&program.program()));
    let has_summary =
        passed > 0 || report.suites.iter().any(|suite| suite.completion == Completion::Complete);
    let has_failed = call.failed || call.exit_code.is_some_and(|code| code != 0);
    let has_succeeded = call.exit_code == Some(0) && !call.command.contains(['|', ';', '\n']);
    // `grep` fails when it finds nothing, and it and `head` may have hidden the failures.
    let status = if failed > 0 || !report.failures.is_empty() || has_failed && !has(&["grep"]) {
        TestStatus::Failed
    } else if has_succeeded || has_summary && !has(&["grep", "head"]) {
        TestStatus::Passed
    } else {
        TestStatus::Unknown
    };

    let failing = report.failures.iter().filter_map(|failure| failure.test()).take(MOST_NAMES);
    let failing =
        failing.map(|test| TestId { name: redact(&test.name).into_owned(), ..test.clone() }).collect();
    let shown = redact(&command).replace(shell::UNKNOWN, "…");
    Some(TestRun {
        can_rerun: shown == command,
        command: shown,
        folder,
        status,
        exit_code: call.exit_code,
        passed,
        failed,
        failing,
    })
}

/// The call's own text and its folder, if it does nothing but set up and run checks. That keeps its
/// variables. A `cd` at its start becomes the folder, and a filter at its end is dropped.
fn whole_command(call: ShellCall<'_>, programs: &[SimpleCommand]) -> Option<(String, Option<String>)> {
    let filter = pattern!(r"(?:\s+2>&1)?(?:\s*\|\s*(?:tail|head|cat|grep)\b[^|;&\n]*)*\s*$");
    let text = filter.replace(call.command, "");
    if text.contains(['|', ';', '\n']) || CommandKind::of(&text) != CommandKind::Tests {
        return None;
    }
    let links = shell::and_links(&text);
    let moves = links.iter().take_while(|link| link.starts_with("cd ")).count();
    Some((links[moves..].join(" && "), programs.get(moves)?.cwd.clone()))
}

/// How many tests passed and failed, by the summaries in `output`.
fn counts(output: &str) -> (u32, u32) {
    let (mut passed, mut failed) = (0u32, 0u32);
    let summary = pattern!(
        r"(?m)^(?:=* ?\d+ (?:failed|passed).* in [\d.]+s|test result: | *Tests:? +\d| +\d+ (?:passing|failing)|[#ℹ] (?:pass|fail) |Ran \d+ test|FAILED \(\w+=).*"
    );
    let count = pattern!(r"(\d+) (pass|fail)|(pass|fail|Ran|failures|errors)[ =](\d+)");
    for line in summary.find_iter(output) {
        for found in count.captures_iter(line.as_str()) {
            let (_, [first, second]) = found.extract();
            let (number, word) = if found.get(1).is_some() { (first, second) } else { (second, first) };
            let number: u32 = number.parse().unwrap_or(u32::MAX);
            if matches!(word, "pass" | "Ran") {
                passed = passed.saturating_add(number);
            } else {
                failed = failed.saturating_add(number);
            }
            // unittest gives the total, and then the failures among it.
            if matches!(word, "failures" | "errors") {
                passed = passed.saturating_sub(number);
            }
        }
    }
    (passed, failed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(command: &str, output: &str) -> Option<TestRun> {
        let locate = |folder: &str| RelPath::new(path::below(folder, "/shop")?);
        test_run(ShellCall { command, cwd: "/shop", output, failed: false, exit_code: None }, locate)
    }

    #[test]
    fn the_command_is_kept_without_what_else_the_call_did() {
        for (call, expected) in [
            ("cd /shop/app && CI=1 pytest -q 2>&1 | tail -n 20", Some(("app", "CI=1 pytest -q"))),
            ("mypy . && npm test", Some(("", "mypy . && npm test"))),
            (
                "sed -i s/a/b/ x.py; cd app; pytest -k 'a or b' > log; git push",
                Some(("app", "pytest -k 'a or b'")),
            ),
            ("cd /elsewhere && pytest", None),
            ("grep -r pytest tests", None),
        ] {
            let run = read(call, "");
            assert_eq!(
                run.as_ref().map(|run| (run.folder.as_str(), run.command.as_str())),
                expected,
                "{call}"
            );
        }
        assert!(!read("for f in $(ls); do pytest $f; done", "").unwrap().can_rerun);
    }

    #[test]
    fn an_exit_code_counts_only_if_it_is_the_tests_own() {
        let status = |(command, code)| {
            let call = ShellCall { command, cwd: "/", output: "", failed: false, exit_code: Some(code) };
            test_run(call, |_| Some(RelPath::root())).unwrap().status
        };
        assert_eq!(
            [("make test", 0), ("make test", 2), ("make test | tail", 0)].map(status),
            [TestStatus::Passed, TestStatus::Failed, TestStatus::Unknown]
        );
    }

    #[test]
    fn the_status_and_counts_come_from_the_output() {
        use TestStatus::{Failed, Passed, Unknown};
        for (command, output, expected) in [
            (
                "pytest | tail",
                "=== FAILURES ===\nFAILED t.py::a\n1 failed, 7 passed in 0.1s\n",
                (Failed, 7, 1, 1),
            ),
            (
                "python3 -m unittest",
                "Ran 9 tests in 1s\n\nFAILED (failures=1, errors=2)\n",
                (Failed, 6, 3, 0),
            ),
            (
                "cargo test",
                "test result: ok. 3 passed; 0 failed;\ntest result: ok. 2 passed; 0 failed;\n",
                (Passed, 5, 0, 0),
            ),
            ("cargo test | head", "test result: ok. 3 passed; 0 failed;\n", (Unknown, 3, 0, 0)),
            ("go test ./...", "ok  \tshop\t0.1s\n", (Passed, 0, 0, 0)),
            ("npm test", "", (Unknown, 0, 0, 0)),
        ] {
            let run = read(command, output).unwrap();
            assert_eq!((run.status, run.passed, run.failed, run.failing.len()), expected, "{command}");
        }
    }
}
