//! Mocha. Its plugin is `plugins/mocha.cjs`. Its printed results do not name files.

use super::failure::Failure;
use super::framework::Framework;
use super::results::{Completion, Results, Suite};
use super::text::{first_exception, pattern, sections};
use crate::model::FrameworkId;

pub(super) struct Mocha;

impl Framework for Mocha {
    fn id(&self) -> FrameworkId {
        FrameworkId::Mocha
    }

    fn recognises(&self, line: &str) -> bool {
        line.contains(" passing (") && pattern!(r"^  \d+ passing \(\d+m?s?\)$").is_match(line)
    }

    /// Failures are listed after the summary, each with its groups on lines of their own.
    fn needs_plugin(&self) -> bool {
        true
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        for (_, lines) in sections(lines, pattern!(r"^  \d+ passing \(")) {
            let mut suite = Suite::new(self.id(), "", Completion::Unclear);
            for (heading, body) in sections(lines, pattern!(r"^  \d+\) (.+)$")) {
                let titles = std::iter::once(&heading[1]).chain(body.iter().map(|line| line.trim()));
                let Some(last) = titles.clone().position(|title| title.ends_with(':')) else { continue };
                let name = Vec::from_iter(titles.take(last + 1)).join(" › ");
                let (name, raised) = (&name[..name.len() - 1], first_exception(&body[last..]));
                if name.contains("\" hook") {
                    results.failures.push(Failure::in_loading(name, raised));
                } else {
                    results.failures.push(suite.fail("", name, raised));
                }
            }
            results.add(suite);
        }
    }
}
