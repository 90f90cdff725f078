//! `go test`. Tests are selected through `GOFLAGS` and packages by `plugins/go.sh`. Each package is a suite.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::failure::Failure;
use super::framework::Framework;
use super::plugins::{Plugins, Variables, append, intercept};
use super::results::{Completion, Results, Suite};
use super::selection::{Granularity, Selection};
use super::text::{pattern, runs, sections};
use crate::model::{FrameworkId, TestId};

pub(super) struct Go;

/// A line of `go test -json`.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    package: String,
    output: String,
}

fn summary() -> &'static regex::Regex {
    pattern!(r"^(?:ok|FAIL)\s+(\S+)\s+(?:[\d.]+s|\(cached\)|\[(?:build|setup) failed\])")
}

impl Framework for Go {
    fn id(&self) -> FrameworkId {
        FrameworkId::Go
    }

    /// A package that does not build is not counted, so that the compiler's errors are read as findings.
    fn recognises(&self, line: &str) -> bool {
        line.trim_start().starts_with("--- FAIL: ")
            || line.starts_with("{\"Time\":")
            || (line.starts_with("ok ") || line.starts_with("FAIL\t"))
                && !line.ends_with(" failed]")
                && summary().is_match(line)
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        let mut by_package = BTreeMap::<String, String>::new();
        for line in lines.iter().filter(|line| line.starts_with("{\"Time\":")) {
            if let Ok(event) = serde_json::from_str::<Event>(line) {
                by_package.entry(event.package).or_default().push_str(&event.output);
            }
        }
        let unwrapped: Vec<&str> = by_package.values().flat_map(|text| text.lines()).collect();
        for (lines, end) in runs(if unwrapped.is_empty() { lines } else { &unwrapped }, summary()) {
            read_package(lines, end, results);
        }
    }

    fn can_select(&self, _test: &TestId, granularity: Granularity) -> bool {
        granularity == Granularity::Tests
    }

    /// A subtest runs with its whole parent. `-v` makes the tests that pass say so.
    fn select(&self, selection: &Selection, plugins: Plugins<'_>, variables: &mut Variables) {
        let names: BTreeSet<&str> =
            selection.names(self.id()).filter_map(|name| name.split('/').next()).collect();
        if names.is_empty() {
            return;
        }
        append(
            variables,
            "GOFLAGS",
            " ",
            format!("-v -vet=off -run=^({})$", Vec::from_iter(names).join("|")),
        );
        let packages: BTreeSet<&str> = selection.of(self.id()).map(|test| test.unit.as_str()).collect();
        if !packages.contains("") {
            variables.insert("AGENTCOV_GO_PACKAGES".into(), Vec::from_iter(packages).join("\n").into());
            intercept("go", plugins, variables);
        }
    }
}

fn read_package(lines: &[&str], end: Option<&str>, results: &mut Results) {
    let package = end.and_then(|line| summary().captures(line)?.get(1)).map_or("", |name| name.as_str());
    if end.is_some_and(|line| line.ends_with(" failed]")) {
        return results.failures.push(Failure::in_loading(package, None));
    }
    let panicked = lines.iter().any(|line| line.starts_with("panic: "));
    let completion = match end {
        Some(line) if line.starts_with("ok") => Completion::Complete,
        // `-failfast` leaves no sign.
        Some(_) if !panicked && lines.iter().any(|line| line.starts_with("--- FAIL")) => Completion::Unclear,
        _ => Completion::Stopped,
    };
    let mut suite = Suite::new(FrameworkId::Go, package, completion);
    suite.lists_passes =
        lines.iter().any(|line| line.starts_with("=== RUN") || line.contains("no tests to run"));
    if suite.lists_passes {
        results.narrowed.insert(FrameworkId::Go);
    }
    let rows = sections(lines, pattern!(r"^\s*--- (PASS|FAIL): (\S+) \("));
    for (row, body) in &rows {
        let below = format!("{}/", &row[2]);
        let mut subtests = rows.iter().filter(|(other, _)| other[2].starts_with(&below));
        if &row[1] == "PASS" {
            suite.pass(package, &row[2]);
        } else if !subtests.any(|(other, _)| &other[1] == "FAIL") {
            let raised = body.iter().any(|line| line.starts_with("panic: ")).then_some(("panic", ""));
            results.failures.push(suite.fail(package, &row[2], raised));
        }
    }
    results.add(suite);
}
