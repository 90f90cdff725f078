use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use super::{browser, output};
use crate::serve::dashboard::Dashboard;

/// Open a dashboard to browse sessions, search, revert and fork.
///
/// It runs until Ctrl-C. The address that it prints includes a token, which is new at every launch.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port, or 0 for any [default: 8765, or any when that is in use].
    #[arg(short, long)]
    port: Option<u16>,
    /// A loopback address.
    #[arg(long, value_parser = address, default_value = "127.0.0.1")]
    host: IpAddr,
    /// Open it in a browser (the default on a terminal).
    #[arg(long, overrides_with = "no_open")]
    open: bool,
    /// Only print its address.
    #[arg(long)]
    no_open: bool,
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

pub fn run(start: &Path, args: Args) -> Result<ExitCode> {
    let dashboard = Dashboard::bind(start, args.host, args.port)?;
    let (stop, url) = (super::exit::cancel_on_interrupt()?, dashboard.url()?);
    let on_terminal = std::io::stdout().is_terminal();
    output::print_exact(format!("{url}\n").as_bytes())?;
    if on_terminal {
        output::note(format_args!(
            "Anyone with this address can run commands as you. Ctrl-C stops the dashboard."
        ));
    }
    let redirect_page =
        (args.open || on_terminal && !args.no_open).then(|| dashboard.redirect_page()).transpose()?;
    redirect_page.iter().for_each(|page| browser::open(page.path()));
    dashboard.serve(&stop)?;
    Ok(ExitCode::SUCCESS)
}
