//! What each test runner prints about a test that failed.

use super::failure::{Fault, exception, pattern};

/// The faults that test runners name in `lines`. One command may run several runners.
pub(super) fn faults(lines: &[&str]) -> Vec<Fault> {
    [pytest, unittest, libtest, go_test, jest, vitest, tap, node_spec]
        .iter()
        .flat_map(|read| read(lines))
        .collect()
}

/// How many times a runner came to the end of its tests.
pub(super) fn finished_suites(lines: &[&str]) -> usize {
    let summary = pattern!(
        r"(?x)^(?: =*\ ?\d+\ (?:failed|passed).*\ in\ [\d.]+s | Ran\ \d+\ tests?\ in\  | \s*test\ result:\ 
           | (?:ok|FAIL)\s+\S+\s+(?:[\d.]+s|\(cached\)) | \s*Tests:?\s+\d+\ (?:failed|passed) | [\#ℹ]\ fail\ \d+ )"
    );
    lines.iter().filter(|line| summary.is_match(line)).count()
}

/// Whether a runner gave up before it had tried every test.
pub(super) fn stopped_early(lines: &[&str]) -> bool {
    let sign = pattern!(
        r"^(?:!+ (?:stopping after|Interrupted)|panic: |Bail out!|warning: \d+/\d+ tests? w\w+ not run)"
    );
    lines.iter().any(|line| sign.is_match(line))
}

/// Each line that `heading` matches, with the lines from there to the next such line.
fn sections<'a>(lines: &'a [&'a str], heading: &regex::Regex) -> Vec<(regex::Captures<'a>, &'a [&'a str])> {
    let starts: Vec<usize> = (0..lines.len()).filter(|&at| heading.is_match(lines[at])).collect();
    let ends = starts.iter().skip(1).copied().chain([lines.len()]);
    starts
        .iter()
        .zip(ends)
        .filter_map(|(&at, end)| Some((heading.captures(lines[at])?, &lines[at + 1..end])))
        .collect()
}

fn until<'a>(lines: &'a [&'a str], ends: impl Fn(&str) -> bool) -> &'a [&'a str] {
    &lines[..lines.iter().position(|line| ends(line)).unwrap_or(lines.len())]
}

fn first_exception<'a>(lines: &[&'a str]) -> Option<(&'a str, &'a str)> {
    lines.iter().find_map(|line| exception(line.trim_start()))
}

fn pytest(lines: &[&str]) -> Vec<Fault> {
    let Some(start) =
        lines.iter().position(|line| pattern!(r"^=+ (FAILURES|ERRORS|short test summary)").is_match(line))
    else {
        return Vec::new();
    };
    let lines = &lines[start..];
    let mut traces = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (heading, body) in
        sections(lines, pattern!(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?([^_].*|_\S.*) _+$"))
    {
        let body = until(body, |line| line.starts_with("-----") || line.starts_with("====="));
        let raised = body.iter().rev().find_map(|line| exception(line.strip_prefix("E ")?.trim_start()));
        traces.entry(heading[1].to_owned()).or_default().push(raised);
    }
    let summary = pattern!(r"^(?:FAILED|ERROR|SUBFAILED\S*) ([^\s\[]+(?:\[.*?\])?)(?: - (.*))?$");
    let mut faults = Vec::new();
    for row in lines.iter().filter_map(|line| summary.captures(line)) {
        let name = row[1].split_once("::").map(|(_, name)| name.replace("::", "."));
        // The summary's message is cut to the terminal's width, so the trace is the better source.
        let traced = traces.get_mut(name.as_deref().unwrap_or(&row[1])).filter(|left| !left.is_empty());
        let raised = traced.and_then(|left| left.remove(0)).or_else(|| exception(row.get(2)?.as_str()));
        faults.push(if name.is_some() {
            Fault::in_test(&row[1], raised)
        } else {
            Fault::in_loading(&row[1], raised)
        });
    }
    if faults.is_empty() {
        for (name, raised) in traces {
            let fault = if name.ends_with(".py") { Fault::in_loading } else { Fault::in_test };
            faults.push(fault(&name, raised[0]));
        }
    }
    faults
}

fn unittest(lines: &[&str]) -> Vec<Fault> {
    let read = |(heading, body): (regex::Captures, &[&str])| {
        let body = until(body, |line| line.starts_with("=====") || line.starts_with("Ran "));
        let trace = body.iter().rposition(|line| line.starts_with("Traceback (")).unwrap_or(0);
        let raised = body[trace..].iter().find_map(|line| exception(line));
        let (method, place) = (&heading[1], &heading[2]);
        if place.contains("loader._FailedTest") || method.starts_with("setUp") {
            Fault::in_loading(method, raised)
        } else if place.ends_with(method) {
            Fault::in_test(place, raised)
        } else {
            Fault::in_test(&format!("{place}.{method}"), raised)
        }
    };
    sections(lines, pattern!(r"^(?:FAIL|ERROR): ([\w.]+) \(([\w.]+)\)")).into_iter().map(read).collect()
}

/// Rust's harness, under `cargo test` or nextest.
fn libtest(lines: &[&str]) -> Vec<Fault> {
    let mut panics = std::collections::BTreeMap::new();
    for (heading, body) in sections(lines, pattern!(r"^\s*thread '(.+?)'.* panicked at")) {
        panics.entry(heading[1].to_owned()).or_insert(body.first().map_or("", |line| line.trim()));
    }
    let failed = pattern!(
        r"^\s*(?:test (.+?)(?: \(line \d+\))?(?: - should panic)? \.\.\. FAILED|---- (\S+) stdout ----)$"
    );
    let read = |row: regex::Captures| {
        let name = row.get(1).or(row.get(2))?.as_str();
        // An assertion with a message of its own cannot be told from any other panic.
        let kind =
            ["not yet implemented", "not implemented", "called `Option::unwrap", "called `Result::unwrap"]
                .into_iter()
                .chain(["index out of bounds", "attempt to"])
                .find(|kind| panics.get(name).is_some_and(|message| message.starts_with(kind)));
        Some(Fault::in_test(name, kind.map(|kind| (kind, ""))))
    };
    lines.iter().filter_map(|line| read(failed.captures(line)?)).collect()
}

fn go_test(lines: &[&str]) -> Vec<Fault> {
    let failed = sections(lines, pattern!(r"^\s*--- FAIL: (\S+) \("));
    let is_parent = |at: usize| {
        failed.get(at + 1).is_some_and(|(next, _)| next[1].starts_with(&format!("{}/", &failed[at].0[1])))
    };
    let read = |at: usize| {
        let (heading, body) = &failed[at];
        let panicked =
            until(body, |line| line.starts_with("FAIL")).iter().any(|line| line.starts_with("panic: "));
        // The package is named after the last of its tests.
        let mut rest = failed[at..].iter().flat_map(|(_, body)| *body);
        let package = rest.find_map(|line| line.strip_prefix("FAIL\t")?.split_whitespace().next());
        let name =
            package.map_or_else(|| heading[1].to_owned(), |package| format!("{package}.{}", &heading[1]));
        Fault::in_test(&name, panicked.then_some(("panic", "")))
    };
    let mut faults: Vec<_> = (0..failed.len()).filter(|&at| !is_parent(at)).map(read).collect();
    // Other packages' tests run although one does not build.
    if !faults.is_empty() {
        let unbuilt = pattern!(r"^FAIL\s+(\S+) \[(?:build|setup) failed\]");
        faults.extend(
            lines.iter().filter_map(|line| Some(Fault::in_loading(&unbuilt.captures(line)?[1], None))),
        );
    }
    faults
}

fn jest(lines: &[&str]) -> Vec<Fault> {
    let mut faults = Vec::new();
    for (file, report) in sections(lines, pattern!(r"^ ?FAIL +(?:\S+ +)?(\S+\.\w+)(?: \(.*\))?$")) {
        for (heading, body) in sections(report, pattern!(r"^  ● (.+)$")) {
            match &heading[1] {
                "Console" => {}
                "Test suite failed to run" => faults.push(Fault::in_loading(&file[1], first_exception(body))),
                name => {
                    let raised =
                        body.iter().find(|line| !line.is_empty()).and_then(|line| exception(line.trim()));
                    faults.push(Fault::in_test(
                        &format!("{} › {name}", file[1].trim_start_matches("./")),
                        raised,
                    ));
                }
            }
        }
    }
    faults
}

fn vitest(lines: &[&str]) -> Vec<Fault> {
    let failed = sections(lines, pattern!(r"^ FAIL  (.+ > .+)$|^ FAIL  (.+) \[ .+ \]$"));
    // Tests that fail with one error are listed together above it.
    let raised =
        |at: usize| failed[at..].iter().find_map(|(_, body)| body.first()).and_then(|line| exception(line));
    let read = |(at, (heading, _)): (usize, &(regex::Captures, _))| match heading.get(1) {
        Some(name) => Fault::in_test(name.as_str(), raised(at)),
        None => Fault::in_loading(&heading[2], raised(at)),
    };
    failed.iter().enumerate().map(read).collect()
}

/// The Test Anything Protocol, which `node --test` writes to a pipe up to Node 22.
fn tap(lines: &[&str]) -> Vec<Fault> {
    let read = |(heading, body): (regex::Captures, &[&str])| {
        let body = until(body, |line| line.trim() == "..." || line.trim_start().starts_with("ok "));
        let field = |key: &str| {
            body.iter().find_map(|line| Some(line.trim().strip_prefix(key)?.trim_matches(['\'', '"'])))
        };
        let name = &heading[1];
        if name.contains("# TODO") || field("failureType: ") == Some("subtestsFailed") {
            None
        } else if field("exitCode: ").is_some() {
            let raised = lines.iter().find_map(|line| exception(line.strip_prefix("# ")?));
            Some(Fault::in_loading(name, raised))
        } else {
            Some(Fault::in_test(name, field("name: ").map(|kind| (kind, field("error: ").unwrap_or("")))))
        }
    };
    sections(lines, pattern!(r"^\s*not ok \d+ (?:- )?(.+)$")).into_iter().filter_map(read).collect()
}

/// The `spec` reporter of `node --test`, its default from Node 23.
fn node_spec(lines: &[&str]) -> Vec<Fault> {
    let start = lines.iter().position(|line| *line == "✖ failing tests:").unwrap_or(lines.len());
    let read = |(heading, body): (regex::Captures, &[&str])| match body.first().map(|line| line.trim()) {
        Some("'test failed'") => Fault::in_loading(&heading[1], first_exception(&lines[..start])),
        line => Fault::in_test(&heading[1], line.and_then(exception)),
    };
    sections(&lines[start..], pattern!(r"^✖ (.+) \([\d.]+m?s\)$")).into_iter().map(read).collect()
}
