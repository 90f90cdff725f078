//! Finds the change that broke a test, reduces it to lines, and checks that undoing them fixes the
//! last state. It runs tests only in sandboxes. `docs/find.md` gives the rules.

mod answer;
mod baseline;
mod bisect;
mod change;
mod check;
mod context;
mod culprit;
mod doubts;
mod finding;
mod first_run;
mod lab;
mod later_work;
mod options;
mod pins;
mod priors;
mod search;
#[cfg(test)]
mod tests;
mod timeline;

pub use finding::{
    Cause, Classification, FailureRates, Finding, LaterWork, LinesRead, Purpose, RunRecord, StepRange,
    Suspect, TracedFile, Undo, UndoExtent,
};
pub use options::{FindOptions, Past, Progress, Stability};
pub use search::find;
