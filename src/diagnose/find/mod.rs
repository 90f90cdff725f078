//! Finds the change that broke a test, reduces it to lines, and checks that undoing them fixes the
//! last state. It runs tests only in sandboxes. `docs/guides/find.md` gives the rules.

mod answer;
mod arrival;
mod authors;
mod baseline;
mod bisect;
mod carried;
mod change;
mod check;
mod commits;
mod confirmation;
mod context;
mod culprit;
mod doubts;
mod finding;
mod first_run;
mod generated;
mod later_work;
mod lock_files;
mod options;
mod origin;
mod past;
mod pins;
mod priors;
mod search;
mod tester;
mod timeline;
mod today;
mod weakened;

pub use finding::{
    Cause, Classification, FailureRates, Finding, Generated, LaterWork, LinesRead, Purpose, RunRecord,
    SourceChange, StepRange, Suspect, TracedFile, Undo, UndoExtent,
};
pub use options::{FindOptions, Progress, Stability};
pub use past::{Commits, Past, starts_from};
pub use search::find;
pub use weakened::hold_original_tests;
