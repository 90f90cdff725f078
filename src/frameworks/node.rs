//! `node --test`, which prints TAP to a pipe up to Node 22 and its `spec` format after that.
//! `plugins/preload.cjs` selects its tests. Both formats give the file only for a test that failed.

use super::failure::Failure;
use super::framework::Framework;
use super::results::{Completion, Results, Suite};
use super::text::{exception, first_exception, pattern, runs, sections, until};
use crate::model::FrameworkId;

pub(super) struct Node;

const FAILING_TESTS: &str = "✖ failing tests:";

impl Framework for Node {
    fn id(&self) -> FrameworkId {
        FrameworkId::Node
    }

    fn recognises(&self, line: &str) -> bool {
        ["TAP version", "not ok ", "# fail ", "ℹ fail ", FAILING_TESTS]
            .iter()
            .any(|start| line.trim_start().starts_with(start))
    }

    fn read(&self, lines: &[&str], results: &mut Results) {
        if lines.iter().any(|line| line.starts_with("ℹ fail ")) {
            return read_spec(lines, results);
        }
        for (lines, summary) in runs(lines, pattern!(r"^# fail +\d+")) {
            read_tap(lines, summary.is_some(), results);
        }
    }
}

/// The groups that are open at a line, each with its indentation.
#[derive(Default)]
struct Groups<'a>(Vec<(usize, &'a str)>);

impl<'a> Groups<'a> {
    fn open(&mut self, indent: usize, name: &'a str) {
        self.0.retain(|&(outer, _)| outer < indent);
        self.0.push((indent, name));
    }

    /// Node 18 and 19 make a group of each file.
    fn full_name(&self, indent: usize, name: &str) -> String {
        let outer = self.0.iter().filter(|&&(outer, _)| outer < indent).map(|&(_, name)| name);
        let groups = outer.filter(|name| !pattern!(r"^\S+\.[cm]?[jt]s$").is_match(name));
        Vec::from_iter(groups.chain([name])).join(" › ")
    }
}

/// The file in `path:line:column`.
fn file_of(location: &str) -> &str {
    location.trim_start_matches("file://").rsplitn(3, ':').last().unwrap_or_default()
}

fn read_tap(lines: &[&str], has_summary: bool, results: &mut Results) {
    let has_plan = lines.iter().any(|line| line.starts_with("1.."));
    let completion = match (has_summary, has_plan) {
        _ if lines.iter().any(|line| line.starts_with("Bail out!")) => Completion::Stopped,
        (true, _) => Completion::Complete,
        (false, true) => Completion::Unclear,
        (false, false) => Completion::Stopped,
    };
    let mut suite = Suite { lists_passes: true, ..Suite::new(FrameworkId::Node, "", completion) };
    let mut groups = Groups::default();
    for (heading, body) in sections(lines, pattern!(r"^( *)(# Subtest:|ok \d+|not ok \d+) (?:- )?(.+)$")) {
        let (_, [indent, kind, name]) = heading.extract();
        let body = until(body, |line| line.trim() == "...");
        let field = |key: &str| {
            body.iter().find_map(|line| Some(line.trim().strip_prefix(key)?.trim_matches(['\'', '"'])))
        };
        let full_name = groups.full_name(indent.len(), name).replace("\\#", "#");
        if kind.starts_with('#') {
            groups.open(indent.len(), name);
        } else if name.contains(" # TODO")
            || name.contains(" # SKIP")
            || field("failureType: ") == Some("subtestsFailed")
        {
            continue;
        } else if kind.starts_with("ok") {
            suite.pass("", &full_name);
        } else if field("exitCode: ").is_some() {
            let raised = lines.iter().find_map(|line| exception(line.strip_prefix("# ")?));
            results.failures.push(Failure::in_loading(name, raised));
        } else {
            let raised = field("name: ").map(|class| (class, field("error: ").unwrap_or("")));
            results.failures.push(suite.fail(file_of(field("location: ").unwrap_or("")), &full_name, raised));
        }
    }
    results.add(suite);
}

/// The tree of results has the groups, and the list below it has the files and the errors.
fn read_spec(lines: &[&str], results: &mut Results) {
    let row = pattern!(r"^( *)([✔✖]) (.+) (\([\d.]+m?s\))$");
    let mut suite = Suite { lists_passes: true, ..Suite::new(FrameworkId::Node, "", Completion::Complete) };
    let (mut groups, mut failed) = (Groups::default(), Vec::new());
    for (at, &line) in lines.iter().enumerate() {
        if let Some(name) = line.trim_start().strip_prefix("▶ ") {
            groups.open(line.len() - line.trim_start().len(), name);
        }
        let Some((_, [indent, mark, name, duration])) = row.captures(line).map(|row| row.extract()) else {
            continue;
        };
        let location = at.checked_sub(1).and_then(|above| lines[above].strip_prefix("test at "));
        if let Some(location) = location {
            // The duration tells tests of one name apart.
            let in_tree = failed.iter().find(|(key, _)| *key == (name, duration));
            let full_name = in_tree.map_or(name, |(_, full_name): &(_, String)| full_name);
            results.failures.push(match lines.get(at + 1).map(|line| line.trim()) {
                Some("'test failed'") => Failure::in_loading(name, first_exception(&lines[..at])),
                line => suite.fail(file_of(location), full_name, line.and_then(exception)),
            });
        } else if mark == "✔" {
            suite.pass("", &groups.full_name(indent.len(), name));
        } else {
            failed.push(((name, duration), groups.full_name(indent.len(), name)));
        }
    }
    results.add(suite);
}
