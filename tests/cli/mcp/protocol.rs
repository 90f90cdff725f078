//! Handshakes, progress, cancellation and endings.

use serde_json::json;

use super::{Client, TEST, broken_shop};
use crate::support::Place;
use crate::support::eventually;

#[track_caller]
/// Starts a search whose test never ends, and gives its id and a check that the test has been ended.
fn hang<'a>(place: &'a Place, client: &mut Client) -> (u32, impl Fn() -> bool + use<'a>) {
    let command = "sleep 600 & echo $! > ~/writing; mv ~/writing ~/pid; wait";
    let call = json!({"name": "agentbisect_bisect", "arguments": {"test_command": command}});
    let id = client.begin("tools/call", call);
    eventually("the test begins", || place.home.join("pid").exists());
    let pid = place.read("../pid");
    let has_ended = move || {
        let state = place.run(&["ps", "-o", "stat=", "-p", pid.trim()]).stdout;
        state.trim().chars().next().is_none_or(|letter| letter == 'Z')
    };
    assert!(!has_ended());
    (id, has_ended)
}

#[test]
fn a_client_of_any_older_revision_begins_with_initialize() {
    let place = broken_shop();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"] {
        let mut client = Client::start(place.command(&["agentbisect", "mcp"]));
        let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}});
        assert_eq!(client.ask("initialize", hello)["result"]["protocolVersion"], version);
        client.send(json!({"method": "notifications/initialized"}));
        assert_eq!(client.call("status", json!({}))["session"]["steps"], 3);
    }
}

#[test]
fn a_new_client_needs_no_handshake_and_is_told_which_tools_change_files() {
    let place = broken_shop();
    let mut client = Client::new(&place);
    let found = client.ask("server/discover", json!({}));
    assert!(found["result"]["supportedVersions"].as_array().unwrap().contains(&json!("2026-07-28")));
    let listed = client.ask("tools/list", json!({}))["result"].take();
    assert!(listed["resultType"] == "complete" && listed["ttlMs"].is_number());
    let with = |hint: &str, value: bool| {
        let tools =
            listed["tools"].as_array().unwrap().iter().filter(|tool| tool["annotations"][hint] == value);
        tools.map(|tool| &tool["name"].as_str().unwrap()["agentbisect_".len()..]).collect::<Vec<_>>()
    };
    assert_eq!(with("destructiveHint", true), ["bisect", "revert", "rewind"]);
    assert_eq!(
        with("readOnlyHint", true),
        ["status", "steps", "get_diff", "coverage", "unread", "blame", "blind_edits"]
    );
    for tool in listed["tools"].as_array().unwrap() {
        for (name, argument) in tool["inputSchema"]["properties"].as_object().unwrap() {
            assert!(argument["type"].is_string() && argument["description"] != "", "{name}");
        }
    }
    assert_eq!(client.ask("tools/call", json!({"name": "other"}))["error"]["code"], -32602);
}

#[test]
fn a_search_sends_rising_progress_to_a_client_that_asks() {
    let place = broken_shop();
    let mut client = Client::new(&place);
    client.call("bisect", json!({"test_command": TEST}));
    assert!(client.notices.is_empty());
    client.meta["progressToken"] = "mine".into();
    client.call("bisect", json!({"test_command": format!("sleep 0.1; {TEST}")}));
    let notices: Vec<_> = client.notices.iter().map(|notice| &notice["params"]).collect();
    assert!(notices.iter().all(|notice| notice["progressToken"] == "mine"));
    assert!(notices.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));
    assert!(notices.iter().any(|notice| notice["message"].as_str().unwrap().contains("testing step")));
}

#[test]
fn a_test_neither_reads_the_clients_requests_nor_writes_among_the_replies() {
    let place = broken_shop();
    let command = format!("cat; echo noise; echo noise > /dev/stdout; echo noise >&2; {TEST}");
    assert_eq!(
        Client::new(&place).call("bisect", json!({"test_command": command}))["culprit"]["step"]["number"],
        2
    );
}

#[test]
fn cancelling_ends_the_test_and_the_server_goes_on() {
    let place = broken_shop();
    let mut client = Client::new(&place);
    let (id, has_ended) = hang(&place, &mut client);
    assert_eq!(client.call("status", json!({}))["sessions"], 1);
    client.send(json!({"method": "notifications/cancelled", "params": {"requestId": id}}));
    eventually("it ends", has_ended);
    assert_eq!(client.call("bisect", json!({"test_command": TEST}))["culprit"]["step"]["number"], 2);
}

#[test]
fn the_test_ends_however_the_client_goes_away() {
    for signal in [None, Some("TERM"), Some("KILL")] {
        let place = broken_shop();
        let mut client = Client::new(&place);
        let (_, has_ended) = hang(&place, &mut client);
        let input = client.server.stdin.take();
        match signal {
            Some(signal) => drop(place.sh(&format!("kill -s {signal} {}", client.server.id()))),
            None => drop(input),
        }
        assert_eq!(client.server.wait().unwrap().success(), signal != Some("KILL"));
        eventually("it ends", has_ended);
    }
}

#[test]
fn a_client_that_says_nothing_is_no_error_and_leaves_no_record() {
    let place = Place::with(&[]);
    assert_eq!(place.ok(&["agentbisect", "mcp"]), "");
    assert!(!place.root.join(".agentcov").exists());
}

#[test]
fn an_idle_server_does_not_hold_gc_up() {
    let place = broken_shop();
    let mut client = Client::new(&place);
    client.call("bisect", json!({"test_command": TEST}));
    let in_use = std::fs::File::open(place.root.join(".agentcov/store/shadow_git/in-use")).unwrap();
    in_use.try_lock().unwrap();
}
