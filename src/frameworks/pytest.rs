//! pytest. Its plugin is `plugins/agentcov_pytest.py`.

use std::collections::{BTreeMap, VecDeque};

use super::failure::Failure;
use super::framework::Framework;
use super::plugins::{Plugins, Variables, intercept};
use super::results::{Completion, Results, Suite};
use super::selection::Selection;
use super::text::{Raised, exception, pattern, runs, sections, until};
use crate::model::FrameworkId;

pub(super) struct Pytest;

fn summary() -> &'static regex::Regex {
    pattern!(r"^=* ?(?:\d+ (?:failed|passed|error|skipped|subtests)|no tests ran).* in [\d.]+s")
}

fn is_heading(line: &str) -> bool {
    line.starts_with('=') && pattern!(r"^=+ (?:FAILURES|ERRORS|short test summary)").is_match(line)
}

impl Framework for Pytest {
    fn id(&self) -> FrameworkId {
        FrameworkId::Pytest
    }

    fn recognises(&self, line: &str) -> bool {
        is_heading(line) || line.contains(" in ") && summary().is_match(line)
    }

    fn select(&self, selection: &Selection, plugins: Plugins<'_>, variables: &mut Variables) {
        if selection.names(self.id()).next().is_some() {
            intercept("python", plugins, variables);
        }
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        for (lines, summary) in runs(lines, summary()) {
            let gave_up = lines.iter().any(|line| line.starts_with("!!!") && line.ends_with("!!!"));
            let completion =
                if summary.is_none() || gave_up { Completion::Stopped } else { Completion::Complete };
            let mut suite = Suite::new(self.id(), "", completion);
            if let Some(start) = lines.iter().position(|line| is_heading(line)) {
                results.failures.extend(failures(&lines[start..], &mut suite));
            }
            results.add(suite);
        }
    }
}

fn failures<'a>(lines: &'a [&'a str], suite: &mut Suite) -> Vec<Failure> {
    let mut traces = traces(lines);
    // A subtest's message and parameters come before the test's name.
    let row = pattern!(
        r"^(?:FAILED|ERROR|SUBFAIL(?:ED)?(?:\[.*?\])?(?: ?\(.*?\))?) ([^\s\[(]+(?:\[.*?\])?)(?: - (.*))?$"
    );
    let mut failures = Vec::new();
    for row in lines.iter().filter_map(|line| row.captures(line)) {
        let test = row[1].split_once("::");
        let heading = test.map_or_else(|| row[1].to_owned(), |(_, name)| name.replace("::", "."));
        // The row's message is cut to the terminal's width, so the trace is the better source.
        let traced = traces.get_mut(&heading).and_then(VecDeque::pop_front).flatten();
        let raised = traced.or_else(|| exception(row.get(2)?.as_str()));
        failures.push(match test {
            Some((file, name)) => suite.fail(file, name, raised),
            None => Failure::in_loading(&row[1], raised),
        });
    }
    if failures.is_empty() {
        for (name, raised) in traces {
            if name.ends_with(".py") {
                failures.push(Failure::in_loading(&name, raised[0]));
            } else {
                failures.push(suite.fail("", &name, raised[0]));
            }
        }
    }
    failures
}

/// The last exception of each trace, by its heading.
fn traces<'a>(lines: &'a [&'a str]) -> BTreeMap<String, VecDeque<Option<Raised<'a>>>> {
    let mut traces = BTreeMap::<_, VecDeque<_>>::new();
    let heading =
        pattern!(r"^_+ (?:ERROR (?:at \w+ of|collecting) )?([^_].*?|_\S.*?)(?: \[.*\])?(?: \(.*\))? _+$");
    for (heading, body) in sections(lines, heading) {
        let body = until(body, |line| line.starts_with("-----") || line.starts_with("====="));
        let raised = body.iter().rev().find_map(|line| exception(line.strip_prefix("E ")?.trim_start()));
        traces.entry(heading[1].to_owned()).or_default().push_back(raised);
    }
    traces
}
