//! Reviews a branch: who wrote each part of it, and what a reviewer should look at.
//!
//! A finding is stated only when the record or the diff shows it. A noisy finding is worse than none,
//! so each check leaves out what it cannot tell from ordinary work.

mod findings;
mod result;
mod weakened;

pub use findings::review;
pub use result::{Contribution, Finding, FindingKind, ModelTokens, Review, ReviewHunk, ReviewSession};
