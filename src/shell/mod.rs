//! Works out from a command's text which programs it runs, which files it prints, and what it can
//! write. This is the only code that splits commands.
//!
//! Invariants: nothing is run and there is no I/O; work is bounded whatever the text; and when the
//! text is not understood, the command is taken to be able to write anything.

mod builtins;
mod chain;
mod claim;
mod command;
mod effects;
mod footprint;
mod git;
mod glob;
mod languages;
mod parsed;
mod prints;
mod programs;
mod script;
mod split;
mod syntax;
#[cfg(test)]
mod tests;
mod word;
mod writes;

pub use chain::and_links;
pub use claim::{Claim, Claims, Cut, Fidelity, Manner, Search, Syntax};
pub use effects::{Effects, Reach};
pub use footprint::{Footprint, footprint};
pub use git::{GitCommand, git_commands};
pub use glob::{glob_matches, is_glob};
pub use parsed::Parsed;
pub use prints::claims;
pub use split::{Mention, SimpleCommand, commands, mentions, value_offsets, without_leading_cd};
pub use word::UNKNOWN;
pub use writes::effects;
