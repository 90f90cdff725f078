//! How a command ends: its error message, its exit code, and Ctrl-C.

use std::process::ExitCode;

use anyhow::Result;

use super::output;
use crate::model::Hinted;
use crate::runner::Interrupted;

pub(super) const ERROR: u8 = 2;
pub(super) const INTERRUPTED: u8 = 130;

/// Makes Ctrl-C, TERM and HUP cancel the work, so that the program can still clean up and answer.
/// A second signal exits at once.
pub(super) fn cancel_on_interrupt() -> Result<crate::runner::Cancel> {
    let cancel = crate::runner::Cancel::default();
    let handle = cancel.clone();
    ctrlc::set_handler(move || {
        if handle.is_cancelled() { std::process::exit(INTERRUPTED.into()) } else { handle.cancel() }
    })?;
    Ok(cancel)
}

/// Prints a command's error, if any, as one line and a hint.
pub(super) fn conclude(program: &str, outcome: Result<ExitCode>) -> ExitCode {
    conclude_as(&format!("{program}: error"), ERROR, outcome)
}

/// As `conclude`, for a program whose errors have a `label` and an exit `code` of their own.
pub(super) fn conclude_as(label: &str, code: u8, outcome: Result<ExitCode>) -> ExitCode {
    let error = match outcome {
        Ok(code) => return code,
        Err(error) => error,
    };
    let is_closed_pipe = |io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe;
    if error.downcast_ref().is_some_and(is_closed_pipe) {
        return ExitCode::SUCCESS;
    }
    output::note(format_args!("{label}: {}", output::one_line(&format!("{error:#}"))));
    if let Some(hinted) = error.chain().find_map(|cause| cause.downcast_ref::<Hinted>()) {
        output::note(format_args!("hint: {}", hinted.hint));
    }
    if std::env::var_os("AGENTCOV_DEBUG").is_some_and(|value| !value.is_empty()) {
        output::note(format_args!("{error:?}"));
    }
    ExitCode::from(if error.is::<Interrupted>() { INTERRUPTED } else { code })
}
