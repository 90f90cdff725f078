//! Reads the structured results that the plugins write, one JSON object to a line.

use serde::Deserialize;

use super::failure::Failure;
use super::registry::framework;
use super::results::{Completion, Results, Suite};
use super::text::{first_exception, plain};
use crate::model::{FrameworkId, path};

#[derive(Deserialize)]
struct Event {
    framework: FrameworkId,
    /// The folder that the framework started in, which tells the packages of a workspace apart.
    #[serde(default)]
    folder: String,
    kind: Kind,
    #[serde(default)]
    file: String,
    #[serde(default)]
    name: String,
    /// The start of the exception, as the framework prints it.
    #[serde(default)]
    error: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// The framework is running only the selected tests.
    Narrowed,
    Passed,
    Failed,
    Unloadable,
    /// The framework ended, having tried every test.
    Completed,
    Stopped,
}

/// Paths below `root` are made relative to it. A line that a killed process left unfinished is skipped.
pub(super) fn read(events: &str, root: &str, results: &mut Results) {
    let mut open: Vec<Suite> = Vec::new();
    for event in events.lines().filter_map(|line| serde_json::from_str::<Event>(line).ok()) {
        if event.kind == Kind::Narrowed {
            results.narrowed.insert(event.framework);
            continue;
        }
        let [folder, file] = [&event.folder, &event.file].map(|path| path::below(path, root).unwrap_or(path));
        let known = open.iter().position(|suite| suite.framework == event.framework && suite.name == folder);
        let at = known.unwrap_or_else(|| {
            open.push(Suite {
                lists_passes: true,
                is_from_plugin: true,
                ..Suite::new(event.framework, folder, Completion::Stopped)
            });
            open.len() - 1
        });
        let (unit, name) = framework(event.framework).unit_and_name(file, &event.name);
        let error = plain(event.error.as_bytes());
        let lines: Vec<&str> = error.lines().collect();
        match event.kind {
            Kind::Passed => open[at].pass(unit, name),
            Kind::Failed => {
                results.failures.push(open[at].fail(
                    unit,
                    name,
                    first_exception(&lines[..lines.len().min(1)]),
                ));
            }
            Kind::Unloadable => results.failures.push(Failure::in_loading(file, first_exception(&lines))),
            Kind::Completed => {
                results.suites.push(Suite { completion: Completion::Complete, ..open.remove(at) })
            }
            Kind::Stopped => results.suites.push(open.remove(at)),
            Kind::Narrowed => {}
        }
    }
    results.suites.extend(open);
}
