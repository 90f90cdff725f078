//! The output formats of coverage and searches, for people and for other tools.
//!
//! Large reports are streamed. Every text in one has passed through the secret filter.

pub mod agent_trace;
pub mod audit;
mod counts;
pub mod coverage_view;
pub mod diff;
pub mod events;
mod file;
pub mod fork_prompt;
pub mod gcov;
mod git;
pub mod html;
pub mod json;
pub mod lcov;
pub mod review;
pub mod search_page;
pub mod secrets;
pub mod session;

pub use counts::Counts;
pub use file::{STANDARD_OUTPUT, replace};
pub use git::GitState;
