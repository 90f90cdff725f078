//! The MCP server, on standard input and output. This file alone knows the protocol's library.

mod call;
mod fit;
mod tools;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{RwLock, watch};

use self::call::{ServerState, ToolCall};
use self::tools::{Effect, TOOLS, ToolSpec};
use crate::app::caller::Caller;
use crate::runner::Cancel;

const INSTRUCTIONS: &str = "A record of this project's agent sessions: the files after every tool call, and \
    the lines that were read. When a test that used to pass fails, call agentbisect_bisect before you guess at \
    the cause, then agentbisect_revert to undo only those lines. Before you say that you have reviewed \
    code, call agentbisect_unread.";

/// Clients give up on a call that is silent for long, and one run of a test can be.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct Server {
    state: Arc<ServerState>,
    /// Each call at work holds it for reading, so that the server can wait for them all.
    work: Arc<RwLock<()>>,
    closing: watch::Receiver<bool>,
}

/// Serves until the client goes away or a signal comes. Searches are then stopped, and other work is
/// finished. `workspace` is the project of the calls that name none; by default, the current folder's.
pub fn serve(workspace: Option<PathBuf>) -> Result<()> {
    let (close, closing) = watch::channel(false);
    let server = Server { state: Arc::new(ServerState::new(workspace)), work: Arc::default(), closing };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let [terminate, interrupt, hangup] =
            [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
        let (mut terminate, mut interrupt, mut hangup) = (terminate?, interrupt?, hangup?);
        let outcome = tokio::select! {
            outcome = converse(server.clone()) => outcome,
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            _ = hangup.recv() => Ok(()),
        };
        close.send_replace(true);
        drop(server.work.write().await);
        outcome
    });
    // A read of standard input cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn converse(server: Server) -> Result<()> {
    match server.serve(rmcp::transport::stdio()).await {
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        running => Ok(running?.waiting().await.map(drop)?),
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("agentbisect", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(TOOLS.iter().map(described).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = TOOLS.iter().find(|tool| tool.name == request.name);
        let tool = tool
            .ok_or_else(|| ErrorData::invalid_params(format!("no tool is called {}", request.name), None))?;
        let (cancel, (progress, latest)) = (Cancel::default(), watch::channel(String::new()));
        let report_progress = Box::new(move |text| drop(progress.send_replace(text)));
        let call = ToolCall::new(self.state.clone(), caller(&context), cancel.clone(), report_progress);
        let at_work = self.work.clone().read_owned().await;
        let mut working = tokio::task::spawn_blocking(move || {
            let _at_work = at_work;
            call.answer(|call| tool.call(call, request.arguments.unwrap_or_default()))
        });
        let mut closing = self.closing.clone();
        let stopped = async {
            tokio::select! {
                () = context.ct.cancelled() => {}
                _ = closing.wait_for(|closing| *closing) => {}
                () = relay(latest, &context) => {}
            }
            cancel.cancel();
        };
        let answer = tokio::select! {
            answer = &mut working => answer,
            () = stopped => working.await,
        };
        Ok(result(answer.unwrap_or_else(|panic| Err(format!("error: {panic}")))).into())
    }
}

/// Sends each progress message as it comes, and repeats it while there is no new one. Ends only if the client is gone.
async fn relay(mut latest: watch::Receiver<String>, context: &RequestContext<RoleServer>) {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    for count in 1u32.. {
        if let Ok(Err(_)) = tokio::time::timeout(HEARTBEAT, latest.changed()).await {
            return std::future::pending().await;
        }
        let mut notice = ProgressNotificationParam::new(token.clone(), count.into());
        notice.message = Some(latest.borrow_and_update().clone()).filter(|text| !text.is_empty());
        if context.peer.notify_progress(notice).await.is_err() {
            return;
        }
    }
}

fn described(tool: &ToolSpec) -> Tool {
    let hints = ToolAnnotations::new()
        .read_only(tool.effect == Effect::Reads)
        .destructive(matches!(tool.effect, Effect::ChangesFiles | Effect::RunsCommand))
        .open_world(tool.effect == Effect::RunsCommand);
    Tool::new(tool.name, tool.description, tool.input_schema()).with_title(tool.title).with_annotations(hints)
}

fn caller(context: &RequestContext<RoleServer>) -> Caller {
    fn texts(value: &Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text.clone()],
            Value::Object(fields) => fields.values().flat_map(texts).collect(),
            _ => Vec::new(),
        }
    }
    let program = context.client_info().map(|client| client.name).unwrap_or_default();
    Caller { program, labels: context.meta.values().flat_map(texts).collect() }
}

/// A failure goes to the model as a result, which it can act on.
fn result(answer: Result<Value, String>) -> CallToolResult {
    match answer {
        Ok(value) if value["conflicts"].get(0).is_some() => CallToolResult::structured_error(value),
        Ok(value) => CallToolResult::structured(value),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error)]),
    }
}
