use std::path::Path;
use std::process::ExitCode;

use super::debug_log::{self, Destination};
use super::output;
use crate::app::hook;

/// Record the hook payload on standard input. Always exits with 0.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// pre-tool-use, post-tool-use or stop.
    event: Option<String>,
    /// The agent that sent the payload.
    #[arg(long, value_name = "NAME", default_value = "codex")]
    agent: String,
    /// A usage error would exit with 2, which agents take for a refusal.
    #[arg(hide = true, allow_hyphen_values = true)]
    ignored: Vec<String>,
}

pub fn run(start: &Path, args: &Args) -> ExitCode {
    let event = match args.event.as_deref() {
        Some("pre-tool-use") => "PreToolUse",
        Some("post-tool-use") => "PostToolUse",
        Some("stop") => "Stop",
        _ => {
            output::warn("nothing is recorded: the event must be pre-tool-use, post-tool-use or stop");
            return ExitCode::SUCCESS;
        }
    };
    let outcome = hook::run(start, &args.agent, event);
    outcome.warnings.iter().for_each(|warning| output::warn(warning));
    outcome.written.iter().for_each(|path| output::note(format_args!("wrote {}", path.display())));
    ExitCode::SUCCESS
}

/// Does the work of a hook program that was started with the debug log on.
pub fn with_debug_log() -> ExitCode {
    let agent = std::env::args().nth(1).unwrap_or_default();
    crate::hook::program::run(&agent, |payload| {
        let payload: serde_json::Value = serde_json::from_slice(payload).unwrap_or_default();
        debug_log::start(payload["cwd"].as_str().unwrap_or(".").as_ref(), Destination::HookLog);
    });
    ExitCode::SUCCESS
}
