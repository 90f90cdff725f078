//! Works out which lines of which files a tool call showed to the model. No I/O.
//!
//! A call's *claim* is the files that it names, and its output is the *evidence*. Invariants:
//!
//! - A line is credited only if the output holds it whole, and it matches the file at that step.
//! - A call that seems to have shown project lines ends as credit or as an unknown event.

mod accept;
mod candidate;
mod claims;
mod credits;
mod excerpt;
mod files;
mod hits;
mod hunks;
mod line;
mod listing;
mod notebook;
mod output;
mod runs;
mod source;
mod target;
#[cfg(test)]
mod tests;
mod unchecked;
mod unexplained;

use self::accept::Rule;
use self::claims::{claims, with_earlier_action};
pub use self::credits::Evidence;
use self::credits::{Credits, Named};
pub use self::excerpt::{Excerpt, ReadContent, is_masked, read_content};
pub use self::files::Files;
pub use self::source::TextFile;
use self::target::{ClaimedFile, CompiledClaim};
pub use self::unchecked::{Basis, UncheckedAccess, unchecked_accesses};
use crate::model::{AccessKind, Action, Call, Confidence, Output};
use crate::shell::Manner;

/// The lines of `files` that `call` showed to the model.
pub fn shown(call: &Call, files: &dyn Files) -> Evidence {
    let _span = tracing::debug_span!("evidence", call = call.id.as_deref(), tool = call.tool).entered();
    let ceiling =
        if matches!(call.output, Output::Seen(_)) { Confidence::Exact } else { Confidence::Inferred };
    let mut credits = Credits::new(files, ceiling);
    match call.output.text() {
        Some(text) if text.trim_ascii().is_empty() => {}
        Some(text) if notebook::credit_cells(&mut credits, call, text) => {}
        Some(text) => {
            let call = &*with_earlier_action(call);
            let claims = claims(call);
            if !claims.claims.is_empty() {
                listing::place(&mut credits, call, claims, text);
            }
        }
        None if call.failed => {}
        None => credit_without_output(&mut credits, call),
    }
    credits.finish()
}

/// With no output to go by, a read tool is taken to have shown what it was asked for. What a command
/// showed cannot be told from its text.
fn credit_without_output(credits: &mut Credits<'_>, call: &Call) {
    if !matches!(call.action, Action::Read { .. } | Action::Shell { .. }) {
        return;
    }
    for claim in claims(call).claims.into_iter().filter(|claim| claim.manner == Manner::Print) {
        let request = CompiledClaim::new(claim);
        for name in &request.claim.names {
            let Named::Files(paths) = credits.named(name, &request.claim) else { continue };
            for path in paths {
                if matches!(call.action, Action::Shell { .. }) {
                    credits.note_unknown(Some(&path), "the command's output was not recorded");
                } else if let Some(source) = credits.source(&path) {
                    for range in ClaimedFile::new(source, &request).window.ranges() {
                        credits.credit(
                            &path,
                            AccessKind::Read,
                            Confidence::Inferred,
                            range.start..=range.end,
                            Rule::RangeAskedFor,
                        );
                    }
                }
            }
        }
    }
}
