//! A model on loopback that makes scripted tool calls, and remembers what it was sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

pub const PROMPT: &str = "Tidy the tax code.";
pub const SUBAGENT_PROMPT: &str = "Look over the extras.";
pub const OUTPUT_TOKENS: u64 = 7;
/// In a call's input, stands for the session of the command that yielded.
pub const RUNNING: u64 = 987_654_321;
/// How the read gate's message begins. In place of a tool, it makes the script stop until that comes.
pub const SENT_BACK: &str = "You have not read all the lines";

/// A tool, with its namespace before a dot, and its input: an object, or free text.
pub type ToolCall = (&'static str, Value);

pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Model {
    pub fn start(main: Vec<ToolCall>, subagent: Vec<ToolCall>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, scripts) = (model.requests.clone(), Arc::new([main, subagent]));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (requests, scripts) = (requests.clone(), scripts.clone());
                std::thread::spawn(move || answer(&stream, &scripts, &requests));
            }
        });
        model
    }

    pub fn was_asked_to_run(&self, command: &str) -> bool {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .any(|request| request.contains(&command.replace('>', "\\u003e")) || request.contains(command))
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn answer(mut stream: &TcpStream, scripts: &[Vec<ToolCall>; 2], requests: &Mutex<Vec<String>>) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<String> = lines.map(|line| line.to_lowercase()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
    let mut body = String::new();
    reader.take(header("content-length: ").unwrap_or("0").parse().ok()?).read_to_string(&mut body).ok()?;
    let reply = match head.first()?.split([' ', '?']).nth(1)? {
        "/v1/responses" => responses,
        "/v1/messages" => messages,
        "/v1/chat/completions" => chat,
        path if path.ends_with(":streamgeneratecontent") => contents,
        _ => {
            return stream
                .write_all(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
                .ok();
        }
    };
    // Each request holds the whole conversation, so its call ids tell how far the script has come.
    let thread = usize::from(header("x-openai-subagent").is_some() || !body.contains(PROMPT));
    let ids = (0..).map(|step| format!("call_{thread}_{step:02}"));
    let is_to_come = |id: &str, tool| !body.contains(if tool == SENT_BACK { SENT_BACK } else { id });
    let next = ids.zip(&scripts[thread]).find(|(id, (tool, _))| is_to_come(id, *tool));
    let next = next.filter(|(_, (tool, _))| *tool != SENT_BACK);
    let after = ["running with session ID ", "\\\"session_id\\\":"]
        .into_iter()
        .flat_map(|start| body.split(start).skip(1));
    let mut numbers = after.filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    let session = numbers.find(|number| !number.is_empty()).unwrap_or_default().to_owned();
    let next = next.map(|(id, (tool, input))| {
        let input = serde_json::from_str(&input.to_string().replace(&RUNNING.to_string(), &session)).unwrap();
        (id, (*tool, input))
    });
    // A request that offers no tools, as for a title, is no part of the session.
    let is_aside = !body.contains("tools\":");
    let mut requests = requests.lock().unwrap();
    requests.extend((!is_aside).then_some(body));
    let events = reply(&format!("reply_{}", requests.len()), if is_aside { None } else { next });
    drop(requests);
    let mut text =
        "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n".to_owned();
    for event in events {
        text.extend(event["type"].as_str().map(|name| format!("event: {name}\n")));
        text += &format!("data: {}\n\n", event.as_str().map_or_else(|| event.to_string(), str::to_owned));
    }
    stream.write_all(text.as_bytes()).ok()
}

type Next = Option<(String, ToolCall)>;

fn responses(reply: &str, next: Next) -> Vec<Value> {
    let item = match next {
        None => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]})
        }
        Some((id, (name, Value::String(input)))) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
        }
        Some((id, (tool, input))) => {
            let (namespace, name) =
                tool.split_once('.').map_or((None, tool), |(space, name)| (Some(space), name));
            json!({"type": "function_call", "call_id": id, "name": name, "namespace": namespace, "arguments": input.to_string()})
        }
    };
    let usage =
        json!({"input_tokens": 100, "output_tokens": OUTPUT_TOKENS, "total_tokens": 100 + OUTPUT_TOKENS});
    vec![
        json!({"type": "response.created", "response": {"id": reply}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": reply, "usage": usage}}),
    ]
}

fn messages(reply: &str, next: Next) -> Vec<Value> {
    let (block, delta, reason) = match next {
        None => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Done."}), "end_turn")
        }
        Some((id, (name, input))) => (
            json!({"type": "tool_use", "id": id, "name": name.replace('.', "__"), "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
    };
    let usage = json!({"input_tokens": 100, "output_tokens": 1});
    let message = json!({"id": reply, "type": "message", "role": "assistant", "model": "scripted", "content": [], "usage": usage});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": OUTPUT_TOKENS}}),
        json!({"type": "message_stop"}),
    ]
}

fn chat(reply: &str, next: Next) -> Vec<Value> {
    let (delta, reason) = match next {
        None => (json!({"content": "Done."}), "stop"),
        Some((id, (name, input))) => {
            let function = json!({"name": name, "arguments": input.to_string()});
            (
                json!({"tool_calls": [{"index": 0, "id": id, "type": "function", "function": function}]}),
                "tool_calls",
            )
        }
    };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": OUTPUT_TOKENS});
    let choice = json!({"index": 0, "delta": delta, "finish_reason": reason});
    vec![json!({"id": reply, "choices": [choice], "usage": usage}), json!("[DONE]")]
}

/// Gemini's form.
fn contents(reply: &str, next: Next) -> Vec<Value> {
    let part = match next {
        None => json!({"text": "Done."}),
        Some((id, (name, input))) => json!({"functionCall": {"id": id, "name": name, "args": input}}),
    };
    let usage = json!({"promptTokenCount": 100, "candidatesTokenCount": OUTPUT_TOKENS, "totalTokenCount": 100 + OUTPUT_TOKENS});
    let candidate = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    vec![json!({"responseId": reply, "candidates": [candidate], "usageMetadata": usage})]
}
