//! Rust's test harness, under `cargo test` or nextest. Tests are selected by `plugins/libtest.sh`,
//! which Cargo starts in place of each test binary, and binaries by `plugins/cargo.sh`.

use std::collections::{BTreeMap, BTreeSet};

use super::framework::Framework;
use super::plugins::{Plugins, Variables, append, intercept};
use super::results::{Completion, Results, Suite};
use super::selection::{Granularity, Selection};
use super::text::{Raised, pattern, sections};
use crate::model::{FrameworkId, TestId};

pub(super) struct Libtest;

/// An assertion with a message of its own cannot be told from any other panic, so only these are named.
const PANICS: [&str; 6] = [
    "not yet implemented",
    "not implemented",
    "called `Option::unwrap",
    "called `Result::unwrap",
    "index out of bounds",
    "attempt to",
];

impl Framework for Libtest {
    fn id(&self) -> FrameworkId {
        FrameworkId::Libtest
    }

    fn recognises(&self, line: &str) -> bool {
        let line = line.trim_start();
        line.starts_with("test result: ")
            || line.starts_with("test ") && line.ends_with(" ... FAILED")
            || line.starts_with("running ") && (line.ends_with(" tests") || line.ends_with(" test"))
            || line.starts_with("Summary [")
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        if lines.iter().any(|line| line.trim_start().starts_with("Summary [")) {
            return read_nextest(lines, results);
        }
        let mut starts: Vec<usize> = (0..lines.len())
            .filter(|&at| pattern!(r"^running \d+ tests?$").is_match(lines[at]))
            .map(|at| {
                (at.saturating_sub(2)..at).find(|&above| binary_named(lines[above]).is_some()).unwrap_or(at)
            })
            .collect();
        if starts.is_empty() {
            starts.push(0);
        }
        let ends = starts.iter().skip(1).copied().chain([lines.len()]);
        for (&start, end) in starts.iter().zip(ends) {
            read_binary(&lines[start..end], results);
        }
    }

    fn can_select(&self, _test: &TestId, granularity: Granularity) -> bool {
        granularity == Granularity::Tests
    }

    fn select(&self, selection: &Selection, plugins: Plugins<'_>, variables: &mut Variables) {
        // Only documentation tests have spaces in their names, as in `src/lib.rs - Cart::total`.
        let (examples, names): (Vec<&str>, Vec<&str>) =
            selection.names(self.id()).partition(|name| name.contains(' '));
        let wrapper = plugins.folder.join("libtest.sh");
        // Cargo splits the runner's path at spaces.
        if names.is_empty() && examples.is_empty() || wrapper.to_string_lossy().contains(' ') {
            return;
        }
        for machine in ["X86_64", "AARCH64"] {
            for system in ["UNKNOWN_LINUX_GNU", "UNKNOWN_LINUX_MUSL", "APPLE_DARWIN"] {
                let runner = variables.entry(format!("CARGO_TARGET_{machine}_{system}_RUNNER").into());
                runner.or_insert_with(|| wrapper.clone().into());
            }
        }
        variables.insert("AGENTCOV_LIBTEST_NAMES".into(), filters(names).into());
        variables.insert("NEXTEST_NO_TESTS".into(), "pass".into());
        // rustdoc splits its filters at spaces, so one word of the name has to do.
        let items = examples.iter().filter_map(|name| name.split(' ').rfind(|word| *word != "-")).collect();
        append(
            variables,
            "RUSTDOCFLAGS",
            " ",
            format!("--test-args={}", filters(items).replace(' ', " --test-args=")),
        );
        let targets = selection.of(self.id()).map(|test| cargo_target(&test.unit));
        if let Some(targets) = targets.collect::<Option<BTreeSet<_>>>() {
            variables.insert("AGENTCOV_CARGO_TARGETS".into(), Vec::from_iter(targets).join(" ").into());
            intercept("cargo", plugins, variables);
        }
    }
}

/// With no filter at all, every test would run.
fn filters(names: Vec<&str>) -> String {
    if names.is_empty() { "agentcov-selects-no-test".into() } else { names.join(" ") }
}

/// The options of `cargo test` that build only the binary of `unit`.
fn cargo_target(unit: &str) -> Option<String> {
    if let Some(options) = pattern!(r"--(?:lib|(?:test|bin) [\w-]+)$").find(unit) {
        return Some(options.as_str().to_owned());
    }
    let (name, source) = unit.split_once(' ').filter(|(_, source)| source.ends_with(".rs"))?;
    // A binary's name has `_` for each `-` in its target's, and Cargo takes a glob.
    let name = name.replace('_', "?");
    Some(match source {
        _ if source.starts_with("tests/") => format!("--test {name}"),
        _ if source.ends_with("lib.rs") => "--lib".to_owned(),
        _ => format!("--bin {name}"),
    })
}

/// The crate and source file in the line that Cargo prints before it starts a binary.
fn binary_named(line: &str) -> Option<String> {
    let running = pattern!(r"^ +(?:Running (?:unittests )?(\S+) \(.*/(\w+)-[0-9a-f]+\)|Doc-tests (\S+))$");
    let found = running.captures(line)?;
    Some(found.get(3).map_or_else(|| format!("{} {}", &found[2], &found[1]), |name| name.as_str().to_owned()))
}

fn read_binary(lines: &[&str], results: &mut Results) {
    // With `--quiet`, Cargo names a binary only after it has failed.
    let rerun = || lines.iter().find_map(|line| line.split_once(", to rerun pass `")?.1.strip_suffix('`'));
    let named = lines.first().and_then(|line| binary_named(line));
    let binary = named.as_deref().or_else(rerun).unwrap_or_default();
    let summary = lines.iter().find(|line| line.starts_with("test result: "));
    let completion = if summary.is_some() { Completion::Complete } else { Completion::Stopped };
    let (mut suite, panics) = (Suite::new(FrameworkId::Libtest, binary, completion), panics(lines));
    let row = pattern!(
        r"^(?:test (.+?)(?: \(line \d+\))?(?: - should panic| - compile(?: fail)?)? \.\.\. (ok|FAILED)|---- (\S+) stdout ----|(\S+) --- FAILED)$"
    );
    let mut is_in_successes = false;
    for &line in lines {
        is_in_successes = line == "successes:" || is_in_successes && line != "failures:";
        let (Some(row), false) = (row.captures(line), is_in_successes) else { continue };
        let name = row.get(1).or(row.get(3)).or(row.get(4)).map_or("", |name| name.as_str());
        if row.get(2).is_some_and(|outcome| outcome.as_str() == "ok") {
            suite.pass(binary, name);
        } else {
            results.failures.push(suite.fail(binary, name, panics.get(name).copied().flatten()));
        }
    }
    // What tests print can break up the rows, so the list is checked against the count.
    suite.lists_passes =
        summary.is_some_and(|line| line.contains(&format!(". {} passed", suite.passed.len())));
    results.add(suite);
}

fn read_nextest(lines: &[&str], results: &mut Results) {
    let gave_up = lines.iter().any(|line| pattern!(r"^warning: \d+/\d+ tests? w\w+ not run").is_match(line));
    let completion = if gave_up { Completion::Stopped } else { Completion::Complete };
    let (mut suite, panics) = (Suite::new(FrameworkId::Libtest, "", completion), panics(lines));
    let row =
        pattern!(r"^ *(?:TRY \d+ )?(PASS|LEAK|FAIL|TIMEOUT|SIG[A-Z]+) \[.*?\] (?:\(.*?\) )?(\S+) +(\S+)$");
    for row in lines.iter().filter_map(|line| row.captures(line)) {
        let (_, [status, binary, name]) = row.extract();
        if matches!(status, "PASS" | "LEAK") {
            suite.pass(binary, name);
        } else {
            results.failures.push(suite.fail(binary, name, panics.get(name).copied().flatten()));
        }
    }
    let count = format!(" run: {} passed", suite.passed.len());
    suite.lists_passes = lines.iter().any(|line| line.contains(&count));
    results.add(suite);
}

/// The kind of each test's first panic.
fn panics<'a>(lines: &'a [&'a str]) -> BTreeMap<&'a str, Option<Raised<'static>>> {
    let mut panics = BTreeMap::new();
    for (heading, body) in sections(lines, pattern!(r"^\s*thread '(.+?)'.* panicked at")) {
        let (message, (_, [name])) = (body.first().map_or("", |line| line.trim()), heading.extract());
        panics
            .entry(name)
            .or_insert(PANICS.into_iter().find(|kind| message.starts_with(kind)).map(|kind| (kind, "")));
    }
    panics
}
