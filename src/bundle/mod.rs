//! One session as a file to hand to someone else. `docs/reference/formats.md` describes the format.
//!
//! Writing leaves secrets out. Reading trusts nothing: `ValidBundle` checks all of a bundle before any of
//! it is stored, and no name in an archive is ever used as a path.

mod archive;
mod check;
mod choices;
mod contents;
mod error;
mod export;
pub mod format;
mod import;
mod paths;
mod searches;
mod secrets;
mod withheld;

pub use check::ValidBundle;
pub use choices::FileChoices;
pub use export::export;
pub use import::import;
pub use withheld::Withheld;
