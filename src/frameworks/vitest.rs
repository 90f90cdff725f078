//! Vitest. `plugins/preload.cjs` selects its tests and converts its JSON report.

use super::failure::Failure;
use super::framework::Framework;
use super::results::{Completion, Results, Suite};
use super::text::{exception, pattern, runs, sections};
use crate::model::FrameworkId;

pub(super) struct Vitest;

fn summary() -> &'static regex::Regex {
    pattern!(r"^ +Tests  (?:\d+ |no tests)")
}

impl Framework for Vitest {
    fn id(&self) -> FrameworkId {
        FrameworkId::Vitest
    }

    fn recognises(&self, line: &str) -> bool {
        line.starts_with(" FAIL  ") || line.starts_with(" RUN  v") || line.starts_with(" Test Files  ")
    }

    fn needs_plugin(&self) -> bool {
        true
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        for (lines, summary) in runs(lines, summary()) {
            let completion = if summary.is_some() { Completion::Unclear } else { Completion::Stopped };
            let mut suite = Suite::new(self.id(), "", completion);
            let failed =
                sections(lines, pattern!(r"^ FAIL  (?:\|\S+\| | \S+  )?(?:(.+?) > (.+)|(.+) \[ .+ \])$"));
            for (at, (heading, _)) in failed.iter().enumerate() {
                // Tests that fail with one error are listed together above it.
                let raised =
                    failed[at..].iter().find_map(|(_, body)| body.first()).and_then(|line| exception(line));
                results.failures.push(match heading.get(3) {
                    Some(file) => Failure::in_loading(file.as_str(), raised),
                    None => suite.fail(&heading[1], &heading[2], raised),
                });
            }
            results.add(suite);
        }
    }
}
