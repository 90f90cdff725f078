//! The dashboard's server. It runs commands and writes files, so it answers only on loopback, and
//! only to whoever was given its token.

mod api;
mod error;
mod guard;
mod search;

use std::io::Write;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub use self::api::PageTypes;
use self::guard::Token;
use self::search::Searches;
use crate::app::browse::Viewer;
use crate::model::hinted;
use crate::repo::Worktree;
use crate::runner::Cancel;

const USUAL_PORT: u16 = 8765;

pub struct Dashboard {
    listener: TcpListener,
    token: Token,
    viewer: Viewer,
}

impl Dashboard {
    /// Without a `port` it takes the usual one or, if that is in use, any.
    pub fn bind(start: &Path, host: IpAddr, port: Option<u16>) -> Result<Self> {
        if !host.is_loopback() {
            return Err(hinted(
                format!("the dashboard runs commands, so it listens only on loopback, and not on {host}"),
                format!(
                    "to reach it from another machine, run `ssh -L {USUAL_PORT}:127.0.0.1:{USUAL_PORT} HOST`"
                ),
            ));
        }
        let viewer = Viewer::new(start)?;
        viewer.pulse()?;
        let listener = match port {
            Some(port) => TcpListener::bind((host, port)),
            None => TcpListener::bind((host, USUAL_PORT)).or_else(|_| TcpListener::bind((host, 0))),
        };
        let listener = listener.map_err(|error| {
            let address = SocketAddr::new(host, port.unwrap_or(0));
            hinted(
                format!("cannot listen on {address}: {error}"),
                "leave out --port, and a free one is chosen",
            )
        })?;
        Ok(Self { listener, token: Token::new()?, viewer })
    }

    /// The token stands after the `#`, which a browser sends to nobody.
    pub fn url(&self) -> Result<String> {
        Ok(format!("http://{}/#token={}", self.listener.local_addr()?, self.token.as_str()))
    }

    /// A page that leads to `url`, which only its owner can read. A browser is started on this, since
    /// every user of the machine can see a command line.
    pub fn redirect_page(&self) -> Result<NamedTempFile> {
        let folder = Worktree::discover(self.viewer.start())?.repository.store_dir();
        let mut file = tempfile::Builder::new().prefix("dashboard-").suffix(".html").tempfile_in(folder)?;
        let url = self.url()?;
        writeln!(
            file,
            r#"<!doctype html><meta http-equiv="refresh" content="0; url={url}"><a href="{url}">agentcov</a>"#
        )?;
        Ok(file)
    }

    /// Until `stop` is cancelled. A search is then stopped, and a fork or revert finished.
    pub fn serve(self, stop: &Cancel) -> Result<()> {
        let searches = Arc::new(Searches::default());
        let routes = api::routes(self.viewer, searches.clone(), self.token)?;
        self.listener.set_nonblocking(true)?;
        let stopped = async {
            while !stop.is_cancelled() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let served = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            tokio::select! {
                served = axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes) => served,
                () = stopped => Ok(()),
            }
        });
        searches.finish();
        served.context("the dashboard stopped")
    }
}
