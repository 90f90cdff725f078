//! Test frameworks, compilers and linters: what a run of one showed, and how to run only some tests.
//!
//! Each test framework is one module that implements `Framework`. Results come from a small plugin
//! where the framework takes one, and from the printed text otherwise. Nothing here does I/O: the
//! caller writes [`PLUGIN_FILES`] to a folder and hands back what the run wrote.

mod agent_run;
mod commands;
mod events;
mod failure;
mod fallback;
mod files;
mod findings;
mod framework;
mod go;
mod jest;
mod libtest;
mod mocha;
mod node;
mod plugins;
mod pytest;
mod registry;
mod report;
mod results;
mod selection;
#[cfg(test)]
mod tests;
mod text;
mod unittest;
mod vitest;

pub use agent_run::{ShellCall, test_run};
pub use commands::CommandKind;
pub use failure::{Checker, Failure, Finding};
pub use files::is_test_file;
pub use plugins::{PLUGIN_FILES, Plugins, Variables};
pub use registry::{can_select, instrument};
pub use report::{Output, Report};
pub use results::{Completion, Suite};
pub use selection::{Granularity, Selection};
pub use text::plain;
pub(crate) use text::{compile, pattern};
