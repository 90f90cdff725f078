//! `commit-delta`: which of the uncommitted changes make a command fail?

mod ends;
mod report;
mod request;
mod resume_state;
mod search;
mod trials;

pub use report::{DeltaReport, Hunk, Stats, Trial, TrialOutcome, Witness};
pub use request::Request;
pub use search::{Delta, reduce};
pub use trials::Refusal;
