//! Coverage and searches in the forms that people and other tools take it in. Large ones are streamed.

pub mod diff;
pub mod events;
mod file;
pub mod gcov;
mod git;
pub mod html;
pub mod json;
pub mod lcov;
pub mod page;
pub mod resume;
pub mod search_page;
pub mod secrets;
pub mod session;
pub mod view;

pub use file::replace;
pub use git::GitState;

/// What stands beside a line that was read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Counts {
    /// How often it was read.
    #[default]
    Full,
    /// 1.
    Binary,
}

impl Counts {
    fn of(self, reads: u32) -> u32 {
        if self == Self::Binary { reads.min(1) } else { reads }
    }
}
