//! Python's unittest, and Django's runner on top of it. Its plugin is `plugins/agentcov_unittest.py`.

use super::failure::Failure;
use super::framework::Framework;
use super::plugins::{Plugins, Variables, intercept};
use super::results::{Completion, Results, Suite};
use super::selection::Selection;
use super::text::{exception, pattern, runs, sections, until};
use crate::model::FrameworkId;

pub(super) struct Unittest;

fn summary() -> &'static regex::Regex {
    pattern!(r"^Ran \d+ tests? in ")
}

fn heading() -> &'static regex::Regex {
    pattern!(r"^(?:FAIL|ERROR): ([\w.]+) \(([\w.]+)\)")
}

impl Framework for Unittest {
    fn id(&self) -> FrameworkId {
        FrameworkId::Unittest
    }

    fn recognises(&self, line: &str) -> bool {
        line.starts_with("Ran ") && summary().is_match(line)
            || (line.starts_with("FAIL: ") || line.starts_with("ERROR: ")) && heading().is_match(line)
    }

    fn select(&self, selection: &Selection, plugins: Plugins<'_>, variables: &mut Variables) {
        if selection.names(self.id()).next().is_some() {
            intercept("python", plugins, variables);
        }
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        for (lines, summary) in runs(lines, summary()) {
            // Only the line of dots shows whether tests went on after a failure.
            let went_on = lines.iter().any(|line| pattern!(r"^[.sx]*[FE][.sxFE]*\.[.sxFE]*$").is_match(line));
            let completion = match summary {
                Some(_) if went_on => Completion::Complete,
                Some(_) => Completion::Unclear,
                None => Completion::Stopped,
            };
            let mut suite = Suite::new(self.id(), "", completion);
            for (heading, body) in sections(lines, heading()) {
                let body = until(body, |line| line.starts_with("====="));
                let trace = body.iter().rposition(|line| line.starts_with("Traceback (")).unwrap_or(0);
                let raised = body[trace..].iter().find_map(|line| exception(line));
                let (method, place) = (&heading[1], &heading[2]);
                if place.contains("loader._FailedTest") || method.starts_with("setUp") {
                    results.failures.push(Failure::in_loading(method, raised));
                    continue;
                }
                // Before Python 3.11 the place ends with the class.
                let id = if place.ends_with(method) { place.to_owned() } else { format!("{place}.{method}") };
                let (module, name) = self.unit_and_name("", &id);
                results.failures.push(suite.fail(module, name, raised));
            }
            results.add(suite);
        }
    }

    /// An id is `module.Class.method`.
    fn unit_and_name<'a>(&self, _file: &'a str, id: &'a str) -> (&'a str, &'a str) {
        id.rmatch_indices('.').nth(1).map_or(("", id), |(at, _)| (&id[..at], &id[at + 1..]))
    }
}
