//! Reasons to doubt that a failure in every state was really there at the start.
//!
//! Old states are tested with today's dependencies, ignored files and neighbours. If one of those is
//! the cause, every state fails alike. Each reason is a note for the user, with what to try.

use super::context::SearchContext;
use super::finding::Finding;
use super::tester::{Tester, named};
use crate::frameworks::{Failure, pattern};
use crate::model::dependencies::LockFile;
use crate::model::{RelPath, Step, Timestamp};

/// How many steps or paths a note names.
const MOST_NAMED: usize = 3;

/// Why the last state's failure may not be that of a check at all.
pub(super) fn check_did_not_run(context: &SearchContext<'_>, finding: &Finding) -> Option<String> {
    let (output, failures) = (&context.failed.output, &context.failed.report.failures);
    let is_check = |failure: &Failure| matches!(failure, Failure::Test { .. } | Failure::Finding(_));
    // What tests print is theirs to print. Only the errors that they fail with are looked at.
    let errors = if failures.iter().all(is_check) { finding.failures.join("\n") } else { output.clone() };
    let missing = pattern!(
        r"(?i-u:No module named|ModuleNotFoundError|Cannot find (?:module|package)|not found|can't open file|No rule to make|Missing script|no tests? (?:ran|found|files)|unrecognized|unknown (?:option|command|flag)|unexpected EOF|usage:)|No such file or directory"
    );
    let reason = if pattern!(r"(?i-u:address already in use)|EADDRINUSE").is_match(output) {
        "A port that the test needs is taken, so it fails in every snapshot. Stop what uses the port, such \
         as a development server, and search again."
    } else if pattern!(r"(?i-u:connection ?refused)|ECONNREFUSED").is_match(output) {
        "The test cannot reach a service, so it fails in every snapshot. Start the service, and search again."
    } else if pattern!(r"Read-only file system|No space left on device|Permission ?(?:denied|Error)")
        .is_match(&errors)
    {
        "The test cannot access a file in any snapshot. If it works in your own folder, try another \
         `--sandbox-dir`."
    } else if missing.is_match(&errors) {
        "No test ran: something that the command needs is missing in every snapshot. Check its spelling \
         against the output above, and that its environment is active and its dependencies are installed."
    } else {
        // A program that cannot do its job says so, while a check such as `grep -q` may fail in silence.
        let is_in_project = finding.trace.iter().any(|file| !file.lines.is_empty());
        let is_own_script = !context.in_command.is_empty() && failures == &[Failure::Exit(1)];
        let is_verdict = |failure: &Failure| {
            is_check(failure) || failure.is_assertion() || failure.to_string().starts_with("FAIL")
        };
        if failures == &[Failure::Timeout] {
            "It times out in every snapshot, which proves nothing about any of them. Try a longer \
             `--timeout`, and turn off any watch mode."
        } else if output.trim().is_empty()
            || is_in_project
            || is_own_script
            || failures.iter().all(is_verdict)
        {
            return None;
        } else {
            "It fails in every snapshot, but nothing shows that a test ran. Run the command yourself, and \
             compare what you see with the output above."
        }
    };
    Some(reason.to_owned())
}

/// An exception outside any test, unless it is of a kind that only the code itself can cause.
pub(super) fn stopped_before_the_tests(failures: &[Failure]) -> Option<String> {
    let is_doubtful = |failure: &&Failure| {
        let Failure::Error(error) = failure else { return false };
        let is_exception = pattern!(r"^\w*(?:Error|Exception|Exit)\b| does not load$").is_match(error);
        is_exception
            && !pattern!(r"^(?:Assertion|Syntax|Indentation|Name|Reference|ZeroDivision)Error")
                .is_match(error)
    };
    let error = named(failures.iter().find(is_doubtful)).pop()?;
    Some(format!(
        "In every snapshot, it stops outside any test, with: {error}. That may come from a missing \
         package, setting or variable, and not from the code. Run the command yourself, and compare."
    ))
}

/// What has changed since the first of `steps` that no snapshot holds.
pub(super) fn outside_the_snapshots(tester: &Tester<'_>, steps: &[Step]) -> Vec<String> {
    let mut reasons = Vec::from_iter(changed_dependencies(tester, steps));
    let began = steps.first().map(|step| step.at).filter(|&at| at != Timestamp::default());
    let changed = began.map(|at| tester.sandboxes().changed_since(at)).unwrap_or_default();
    if !changed.is_empty() {
        let names = Vec::from_iter(changed.iter().take(MOST_NAMED).map(|path| path.display().to_string()));
        reasons.push(format!(
            "Every run used the current {}, which no snapshot holds and which changed after the start. If \
             that is built or installed, say how, as in `agentcov find --setup make --setup-input src \
             CMD`.",
            names.join(", ")
        ));
    }
    reasons
}

/// Names the steps that changed a lock file or ran an installer. Cargo and Go fetch each state's own,
/// and so does a setup command.
fn changed_dependencies(tester: &Tester<'_>, steps: &[Step]) -> Option<String> {
    let is_installed_from = |file: &&RelPath| {
        LockFile::of(file).is_some_and(|lock| lock.install.is_some())
            || pattern!(r"^requirements.*\.txt$").is_match(file.name())
    };
    let installer = pattern!(
        r"\b(?:npm|pnpm|yarn|bun|pip3?|uv|poetry|pipenv|conda|bundle|gem|composer|brew|apt|apt-get) (?:i|ci|install|uninstall|add|remove|up|update|upgrade|sync)\b"
    );
    let described = |step: &Step| match step.files.iter().find(is_installed_from) {
        Some(file) if tester.sandboxes().installs(file) => None,
        Some(file) => Some(format!("step {} changed {file}", step.number)),
        None => installer
            .find(&step.summary)
            .map(|found| format!("step {} ran `{}`", step.number, found.as_str())),
    };
    let suspects: Vec<String> = steps.iter().skip(1).filter_map(described).take(MOST_NAMED).collect();
    (!suspects.is_empty()).then(|| {
        format!(
            "Every snapshot was tested with your current dependencies, but {}. Give the command that \
             installs them, as in `agentcov find --setup \"npm ci\" CMD`.",
            suspects.join(", ")
        )
    })
}
