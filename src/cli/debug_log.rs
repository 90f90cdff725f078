//! The debug log, which `AGENTCOV_LOG` turns on. Every line passes through the secret filter.

use std::io::{self, Write};
use std::path::Path;

use tracing_subscriber::EnvFilter;

use crate::hook::log;
use crate::repo::Worktree;

#[derive(Clone, Copy)]
pub(super) enum Destination {
    StandardError,
    /// For hooks and background work, which have no terminal.
    HookLog,
}

/// Starts the log if it is asked for. `start` is a folder of the project.
pub(super) fn start(start: &Path, destination: Destination) {
    let Some(wanted) = log::debug_filter() else { return };
    // Built first, because building it logs too.
    let secrets = crate::app::secrets::filter(start);
    let worktree = Worktree::discover(start).ok();
    let write = move |line: &str| {
        let line = super::output::one_line(&secrets.text(line.trim_end()));
        match (destination, &worktree) {
            // With standard error closed there is nobody to tell.
            (Destination::StandardError, _) => drop(writeln!(io::stderr(), "{line}")),
            (Destination::HookLog, Some(worktree)) => log::append_debug(worktree, &line),
            (Destination::HookLog, None) => {}
        }
    };
    let filter = EnvFilter::try_new(&wanted).unwrap_or_else(|error| {
        write(&format!("warning: {} is not a filter such as `debug`: {error}", log::DEBUG_VARIABLE));
        EnvFilter::new("off")
    });
    let write = std::sync::Arc::new(Lines(write));
    tracing_subscriber::fmt().with_env_filter(filter).without_time().with_writer(write).init();
}

/// The subscriber writes each event whole, in one call.
struct Lines<F>(F);

impl<F: Fn(&str)> Write for &Lines<F> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        self.0(&String::from_utf8_lossy(event));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
