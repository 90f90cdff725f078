//! The payloads that reach the generic hook program.

use serde_json::json;

use super::*;
use crate::agents::{AgentName, common_payload, hook_event};
use crate::model::{HookEvent, Output};

fn sent(hooked: &str, payload: &Value) -> (AgentName, HookEvent) {
    let common = common_payload(hooked, payload.to_string().into_bytes());
    hook_event(hooked, &serde_json::from_slice(&common).unwrap()).unwrap()
}

fn ended(event: HookEvent) -> Call {
    let HookKind::CallEnded(call) = event.kind else { panic!("{event:?}") };
    call
}

#[test]
fn gemini_is_credited_with_no_more_than_it_sends_on() {
    let after = |output: &str| {
        let response =
            json!({"llmContent": format!("Output: {output}\nExit Code: 1\nProcess Group PGID: 7")});
        let payload = json!({"hook_event_name": "AfterTool", "cwd": "/shop", "tool_name": "run_shell_command",
            "tool_input": {"command": "cat a.py", "dir_path": "lib"}, "tool_response": response});
        ended(sent("gemini", &payload).1)
    };
    let short = after("one");
    assert_eq!((describe(&short), &*short.cwd), ("-: $ cat a.py (failed) => one".into(), "/shop/lib"));
    let Output::Unconfirmed(long) = after(&"line\n".repeat(20_000)).output else { panic!() };
    assert!(long.len() < 40_100 && long.contains("[truncated]"));
    let prompt = sent("gemini", &json!({"hook_event_name": "BeforeAgent", "prompt": "Go"})).1;
    assert_eq!(prompt.kind, HookKind::Prompt("Go".into()));
}

#[test]
fn a_batch_of_clines_is_one_call_of_the_top_level_session() {
    let output = json!([{"query": "a.py:1-1", "result": "1 | a", "success": true}, {"query": "b.py", "result": "1 | b", "success": true}]);
    let payload = json!({"hookName": "tool_result", "taskId": "t", "sessionContext": {"rootSessionId": "root"},
        "workspaceRoots": ["/shop"], "agent_id": "child", "parent_agent_id": "lead",
        "tool_result": {"id": "c", "name": "read_files", "input": {}, "output": output}});
    let (_, event) = sent("cline", &payload);
    assert_eq!((&*event.session, &*event.cwd, event.thread.as_deref()), ("root", "/shop", Some("child")));
    assert_eq!(describe(&ended(event)), "c: read a.py b.py => 1 | a\n1 | b");
    assert_eq!(hook_event("cline", &json!({"hookName": "novel", "tool_name": "read_files"})), None);
}

#[test]
fn copilot_is_itself_whichever_hook_it_runs() {
    let payload = json!({"hook_event_name": "PostToolUse", "session_id": "child", "agent_id": "child", "parent_agent_id": "root",
        "timestamp": time(1), "cwd": "/shop", "tool_name": "Read", "tool_input": {"path": "a.py"},
        "tool_result": {"text_result_for_llm": "one"}});
    let (agent, event) = sent("claude", &payload);
    assert_eq!((agent, &*event.session), (AgentName::Copilot, "root"));
    assert_eq!(sent("copilot", &payload).1, event);
    let call = ended(event);
    assert_eq!((&*call.tool, describe(&call)), ("view", "-: read a.py => one".into()));

    let claudes = json!({"hook_event_name": "Stop", "timestamp": time(1), "transcript_path": "/s.jsonl"});
    assert_eq!(sent("claude", &claudes).0, AgentName::Claude);
}
