//! `agentbisect mcp`, spoken to as clients old and new do.

mod protocol;
mod tools;

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::Place;

const TEST: &str = "grep -q 'rate = 1' tax.py";

/// A session whose second step of three breaks `TEST`.
fn broken_shop() -> Place {
    let place = Place::with(&[("tax.py", "rate = 1\n")]);
    place.start_session();
    place.shell_call("one", "echo 1 > one.txt");
    place.shell_call("bug", "echo 'rate = 2' > tax.py");
    place.shell_call("two", "echo 2 > two.txt");
    place
}

pub struct Client {
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    /// Sent with each request.
    meta: Value,
    requests: u32,
    notices: Vec<Value>,
}

impl Client {
    fn start(mut command: Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap()).lines();
        Self { server, replies, meta: json!({}), requests: 0, notices: Vec::new() }
    }

    /// One that speaks the newest protocol, in which there is no handshake.
    fn with(command: Command, name: &str) -> Self {
        let mut client = Self::start(command);
        client.meta = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {},
            "io.modelcontextprotocol/clientInfo": {"name": name, "version": "1"},
        });
        client
    }

    pub fn new(place: &Place) -> Self {
        Self::with(place.command(&["agentbisect", "mcp"]), "test")
    }

    fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        writeln!(self.server.stdin.as_ref().unwrap(), "{message}").unwrap();
    }

    fn begin(&mut self, method: &str, mut params: Value) -> u32 {
        self.requests += 1;
        params["_meta"] = self.meta.clone();
        self.send(json!({"id": self.requests, "method": method, "params": params}));
        self.requests
    }

    /// The next reply must be this request's, and every line must be JSON.
    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        loop {
            let message: Value = serde_json::from_str(&self.replies.next().unwrap().unwrap()).unwrap();
            if message["id"].is_null() {
                self.notices.push(message);
            } else {
                assert_eq!(message["id"], id);
                return message;
            }
        }
    }

    pub fn result(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": format!("agentbisect_{tool}"), "arguments": arguments}))["result"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.result(tool, arguments);
        assert_eq!(result["isError"], false, "{result}");
        let text = result["content"][0]["text"].as_str().unwrap();
        assert!(text.len() <= 16_000);
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), result["structuredContent"]);
        result["structuredContent"].take()
    }

    #[track_caller]
    fn error(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.result(tool, arguments);
        assert_eq!(result["isError"], true, "{result}");
        result["content"][0]["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.server.kill().ok();
        self.server.wait().ok();
    }
}
