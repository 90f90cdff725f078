//! The list of commands. `agentcov` and `agentbisect` are two names for it.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::debug_log::{self, Destination};
use crate::app;

/// The flight recorder for AI coding agents: which lines they read, and which step broke the tests.
#[derive(Debug, Parser)]
#[command(version, infer_long_args = true)]
struct Cli {
    /// Any folder in the project.
    #[arg(short = 'w', long, visible_alias = "workspace", global = true)]
    #[arg(value_name = "DIR", default_value = ".")]
    root: PathBuf,
    #[command(subcommand)]
    command: Command,
}

/// `help.rs` sorts these into groups.
#[derive(Debug, Subcommand)]
enum Command {
    Find(super::find::Args),
    Revert(super::rewind::RevertArgs),
    Fork(super::rewind::ForkArgs),
    Demo(super::demo::Args),
    Summary(super::summary::Args),
    Unread(super::unread::Args),
    Html(super::html::Args),
    Report(super::report::Args),
    Blame(super::blame::Args),
    Why(super::why::Args),
    BlindEdits(super::blind_edits::Args),
    Review(super::review::Args),
    Ui(super::ui::Args),
    Sessions(super::sessions::Args),
    Steps(super::steps::Args),
    Show(super::show::Args),
    Diff(super::diff::Args),
    Analyze(super::analyze::Args),
    Backfill(super::backfill::Args),
    Snapshot(super::snapshot::Args),
    Wrap(super::wrap::Args),
    Export(super::export::Args),
    Import(super::import::Args),
    Bundle(super::bundle::Args),
    Setup(super::setup::Args),
    #[command(flatten)]
    Hooks(super::hooks::Command),
    Completions(super::completions::Args),
    Status(super::status::Args),
    Doctor(super::doctor::Args),
    Gc(super::gc::Args),
    Mcp(super::mcp::Args),
    Hook(super::hook::Args),
    #[command(hide = true)]
    ReadGate(super::read_gate::Args),
    /// Started by a hook when the agent stops.
    #[command(hide = true)]
    Refresh,
    /// Started by a command when the store, or the sandboxes in a folder, are due to be cleaned up.
    #[command(hide = true)]
    Upkeep {
        #[arg(long)]
        sandbox_dir: Option<PathBuf>,
    },
}

/// The command line of each program that a person runs.
pub fn programs() -> [clap::Command; 4] {
    [
        definition("agentcov"),
        definition("agentbisect"),
        super::commit_delta::Cli::command(),
        super::bayesect::Cli::command(),
    ]
}

/// The command line, under the name that the user typed.
fn definition(name: &'static str) -> clap::Command {
    Cli::command().name(name)
}

pub(super) fn main(name: &'static str) -> ExitCode {
    let cli = definition(name).try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    super::exit::conclude(name, run(cli.unwrap_or_else(|error| exit_with_usage(name, error))))
}

fn exit_with_usage(name: &'static str, mut error: clap::Error) -> ! {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, UnknownArgument};
    if matches!(error.kind(), DisplayHelp | DisplayHelpOnMissingArgumentOrSubcommand) {
        // The grouped help is built only when it is asked for.
        super::help::grouped(definition(name)).get_matches();
    }
    // For `find pytest -q`, clap's own tip is to add `--`, which does not help.
    let is_find = error.get(ContextKind::Usage).is_some_and(|usage| usage.to_string().contains(" find "));
    if is_find && error.kind() == UnknownArgument {
        let tip = format!("the test is one argument: put it in quotes, as in `{name} find \"pytest -q\"`");
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error.exit()
}

fn run(Cli { root, command }: Cli) -> Result<ExitCode> {
    super::output::set_project(&root);
    let has_no_terminal = matches!(
        command,
        Command::Hook(_) | Command::ReadGate(_) | Command::Refresh | Command::Upkeep { .. }
    );
    debug_log::start(&root, if has_no_terminal { Destination::HookLog } else { Destination::StandardError });
    match command {
        Command::Find(args) => super::find::run(&root, args),
        Command::Revert(args) => super::rewind::revert(&root, args),
        Command::Fork(args) => super::rewind::fork(&root, args),
        Command::Demo(args) => super::demo::run(args),
        Command::Summary(args) => super::summary::run(&root, args),
        Command::Unread(args) => super::unread::run(&root, args),
        Command::Html(args) => super::html::run(&root, args),
        Command::Report(args) => super::report::run(&root, args),
        Command::Blame(args) => super::blame::run(&root, args),
        Command::Why(args) => super::why::run(&root, args),
        Command::BlindEdits(args) => super::blind_edits::run(&root, args),
        Command::Review(args) => super::review::run(&root, args),
        Command::Ui(args) => super::ui::run(&root, args),
        Command::Sessions(args) => super::sessions::run(&root, args),
        Command::Steps(args) => super::steps::run(&root, args),
        Command::Show(args) => super::show::run(&root, args),
        Command::Diff(args) => super::diff::run(&root, args),
        Command::Analyze(args) => super::analyze::run(args),
        Command::Backfill(args) => super::backfill::run(&root, args),
        Command::Snapshot(args) => super::snapshot::run(&root, args),
        Command::Wrap(args) => super::wrap::run(&root, args),
        Command::Export(args) => super::export::run(&root, args),
        Command::Import(args) => super::import::run(&root, args),
        Command::Bundle(args) => super::bundle::run(&root, args),
        Command::Setup(args) => super::setup::run(&root, args),
        Command::Hooks(command) => super::hooks::run(&root, command),
        Command::Completions(args) => super::completions::run(args, programs()),
        Command::Status(args) => super::status::run(&root, args),
        Command::Doctor(args) => super::doctor::run(&root, args),
        Command::Gc(args) => super::gc::run(&root, args),
        Command::Mcp(args) => super::mcp::run(&root, args),
        Command::Hook(args) => Ok(super::hook::run(&root, &args)),
        Command::ReadGate(args) => Ok(super::read_gate::run(&root, args)),
        Command::Refresh => app::refresh::refresh(&root).map(|()| ExitCode::SUCCESS),
        Command::Upkeep { sandbox_dir } => {
            app::upkeep::run(&root, sandbox_dir.as_deref()).map(|()| ExitCode::SUCCESS)
        }
    }
}
