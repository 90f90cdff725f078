//! Jest. Its plugin is `plugins/jest.cjs`. In printed results each file is a suite, since even
//! `--bail` stops only between files.

use super::failure::Failure;
use super::framework::Framework;
use super::results::{Completion, Results, Suite};
use super::text::{exception, first_exception, pattern, sections};
use crate::model::FrameworkId;

pub(super) struct Jest;

fn file_heading() -> &'static regex::Regex {
    pattern!(r"^ ?(PASS|FAIL) +(?:\S+ +)?(\S+\.[cm]?[jt]sx?)(?: \(.*\))?$")
}

impl Framework for Jest {
    fn id(&self) -> FrameworkId {
        FrameworkId::Jest
    }

    fn recognises(&self, line: &str) -> bool {
        line.starts_with("Test Suites: ") || line.starts_with("  ● ")
    }

    fn needs_plugin(&self) -> bool {
        true
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        for (heading, report) in sections(lines, file_heading()) {
            let file = &heading[2];
            let mut suite = Suite::new(self.id(), file, Completion::Complete);
            for (heading, body) in sections(report, pattern!(r"^  ● (.+)$")) {
                match &heading[1] {
                    "Console" => {}
                    "Test suite failed to run" => {
                        suite.completion = Completion::Stopped;
                        results.failures.push(Failure::in_loading(file, first_exception(body)));
                    }
                    name => {
                        let first = body.iter().find(|line| !line.is_empty());
                        results.failures.push(suite.fail(
                            file,
                            name,
                            first.and_then(|line| exception(line.trim())),
                        ));
                    }
                }
            }
            results.add(suite);
        }
    }
}
