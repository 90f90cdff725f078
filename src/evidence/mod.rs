//! A call, its output and the files as they were, to the lines that the model was shown. No I/O.

mod excerpt;
mod hits;
mod hunks;
mod listing;
mod notebook;
mod output;
mod reading;
mod runs;
mod source;
mod target;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::sync::Arc;

pub use self::excerpt::{Excerpt, Testimony, testimony};
use self::reading::{Named, Reading};
use self::target::{Request, Target};
use crate::model::{AccessKind, Action, Call, Confidence, LineAccess, Output, RelPath, Unresolved, path};
use crate::shell::{self, Claim, Claims, Cut, Fidelity, Manner, Search};

/// The project as it was at one step.
pub trait Files {
    /// Where a path made by `model::path::join` lies in the project; `None` when it lies outside.
    /// It need not exist. A link to another project file gives that file.
    fn locate(&self, path: &str) -> Option<RelPath>;

    /// `None` unless `path` is a regular file.
    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>>;

    /// The files at any depth below `folder`, sorted. Costs as much as it returns.
    fn list(&self, folder: &RelPath) -> Vec<RelPath>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// At most one for each file, kind and confidence.
    pub accesses: Vec<LineAccess>,
    pub unresolved: Vec<Unresolved>,
}

/// The lines of `files` that `call` showed to the model.
pub fn shown(call: &Call, files: &dyn Files) -> Evidence {
    let ceiling =
        if matches!(call.output, Output::Seen(_)) { Confidence::Exact } else { Confidence::Inferred };
    let mut reading = Reading::new(files, ceiling);
    match call.output.text() {
        Some(text) if text.trim_ascii().is_empty() => {}
        Some(text) if notebook::credit_cells(&mut reading, call, text) => {}
        Some(text) => {
            let call = &*with_earlier_action(call);
            let claims = claims(call);
            if !claims.claims.is_empty() {
                listing::place(&mut reading, call, claims, text);
            }
        }
        None if call.failed => {}
        None => presume(&mut reading, call),
    }
    reading.finish()
}

/// The call to judge the output by: the earlier one, when the output is that one's.
fn with_earlier_action(call: &Call) -> Cow<'_, Call> {
    match &call.output_of {
        Some(action) => Cow::Owned(Call {
            action: (**action).clone(),
            cwd: call.cwd.clone(),
            failed: call.failed,
            ..Call::default()
        }),
        None => Cow::Borrowed(call),
    }
}

fn claims(call: &Call) -> Claims {
    let naming = |names: Vec<&String>| Claim {
        cwd: Some(path::join(&call.cwd, "")),
        names: names.into_iter().map(|name| path::join(&call.cwd, name)).collect(),
        certain: true,
        ..Claim::default()
    };
    let claim = match &call.action {
        Action::Shell { command } => return shell::claims(command, &call.cwd),
        Action::Inert => return Claims::default(),
        Action::Read { .. } | Action::Search { .. } if call.failed => return Claims::default(),
        Action::Read { paths, first_line, line_count } => {
            let first = first_line.unwrap_or(1).max(1);
            let last = line_count.map_or(u32::MAX, |count| (first - 1).saturating_add(count));
            Claim { cuts: vec![Cut::Ranges(vec![(first, last)])], ..naming(paths.iter().collect()) }
        }
        Action::Search { pattern, paths } => {
            // The call does not tell us whether it ignores case or shows context.
            let search = Search {
                patterns: vec![pattern.clone()],
                ignore_case: true,
                context: true,
                ..Search::default()
            };
            let names = if paths.is_empty() { vec![&call.cwd] } else { paths.iter().collect() };
            Claim { search: Some(search), fidelity: Fidelity::Selected, ..naming(names) }
        }
        Action::Edit(edits) => {
            let mut names: Vec<_> = edits.iter().map(|edit| &edit.path).collect();
            names.dedup();
            let claim = Claim { fidelity: Fidelity::Selected, ..naming(names) };
            return Claims { claims: vec![claim], noisy: true, ..Claims::default() };
        }
        Action::Opaque => {
            Claim { manner: Manner::Unknown, fidelity: Fidelity::Altered, ..naming(Vec::new()) }
        }
    };
    Claims { claims: vec![claim], ..Claims::default() }
}

/// With no output to go by, a read tool is taken to have shown what it was asked for. What a command
/// showed cannot be told from its text.
fn presume(reading: &mut Reading<'_>, call: &Call) {
    if !matches!(call.action, Action::Read { .. } | Action::Shell { .. }) {
        return;
    }
    for claim in claims(call).claims.into_iter().filter(|claim| claim.manner == Manner::Print) {
        let request = Request::new(claim);
        for name in &request.claim.names {
            let Named::Files(paths) = reading.named(name, &request.claim) else { continue };
            for path in paths {
                if matches!(call.action, Action::Shell { .. }) {
                    reading.doubt(Some(&path), "the command's output was not recorded");
                } else if let Some(source) = reading.source(&path) {
                    for range in Target::new(source, &request).window.ranges() {
                        reading.credit(&path, AccessKind::Read, Confidence::Inferred, range.start, range.end);
                    }
                }
            }
        }
    }
}
