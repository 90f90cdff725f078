use std::process::ExitCode;

use anyhow::Result;

use super::{find, output};
use crate::app::demo::{self, Language};
use crate::app::find::Request;

/// Create a sample session in a temporary folder, and search it.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The sample project's language.
    #[arg(short, long, value_parser = ["python", "node"], default_value = "python")]
    lang: String,
    /// Print the result as JSON.
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    page: find::Page,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let (root, request) = demo::prepare(if args.lang == "node" { Language::Node } else { Language::Python })?;
    if !args.json {
        output::print(|out| {
            writeln!(
                out,
                "In this sample session, an agent took 20 steps in a small project. Now a test fails.\n"
            )?;
            writeln!(out, "$ cd {}", shell_words::quote(&root.to_string_lossy()))?;
            writeln!(out, "$ agentcov find \"{}\"\n", request.command)
        })?;
    }
    let request = Request { cancel: super::exit::cancel_on_interrupt()?, ..request };
    let (found, page) = find::search(&root, &request, &args.page)?;
    find::show(&found, page.as_deref(), args.json)
}
