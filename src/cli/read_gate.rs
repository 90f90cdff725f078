use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::output;
use crate::app::Workspace;
use crate::app::read_gate::{Reply, check};

/// With the hook's own deadline, this fits in the 30 seconds that agents give the hook.
const DEADLINE: Duration = Duration::from_secs(22);

/// Run by a Stop hook when AGENTCOV_REQUIRE_READ is set. Always exits with 0.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(long)]
    session: String,
    #[arg(long)]
    revision: String,
    #[arg(long)]
    was_sent_back: bool,
}

pub fn run(start: &Path, args: Args) -> ExitCode {
    let (start, (done, finished)) = (start.to_owned(), mpsc::channel());
    let work = move || -> Result<_> {
        check(&Workspace::open(&start)?, &args.session, &args.revision, args.was_sent_back)
    };
    std::thread::spawn(move || done.send(work()));
    let reply = finished.recv_timeout(DEADLINE).unwrap_or_else(|error| Err(anyhow!(error)));
    let reply =
        reply.unwrap_or_else(|error| Some(Reply::warning(&format!("nothing was checked: {error:#}"))));
    if let Some(reply) = reply {
        // An agent that has closed the pipe is not waiting for a reply.
        output::result(&reply, true, |_, _| Ok(())).ok();
    }
    ExitCode::SUCCESS
}
