//! The read gate: the model stops at once, and reads the change only after it is sent back.

use serde_json::json;

use crate::model::{Model, SENT_BACK, ToolCall};
use crate::trial::Trial;

const READ: &str = "cat change.py";

fn sent_back_and_let_go(agent: &'static str, read: ToolCall, run: impl Fn(&Trial, &Model)) {
    let mut trial = Trial::new(agent, true);
    trial.write("shop/change.py", "FIRST = 1\nSECOND = 2\n");
    trial.required_read = Some("HEAD");
    let model = Model::start(vec![(SENT_BACK, json!(null)), read], Vec::new());
    run(&trial, &model);
    let was_sent_back: Vec<_> = model.requests().iter().map(|request| request.contains(SENT_BACK)).collect();
    assert_eq!(was_sent_back, [false, true, true]);
    assert_eq!(trial.json(&["summary", "--diff", "HEAD", "--fail-under", "100"])["read_lines"], 2);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn codex() {
    sent_back_and_let_go("codex", ("exec_command", json!({"cmd": READ})), |trial, model| {
        crate::run_codex(trial, model, crate::CODEX_DIRECT);
    });
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn claude() {
    sent_back_and_let_go("claude", ("Bash", json!({"command": READ})), crate::run_claude);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn pi() {
    sent_back_and_let_go("pi", ("bash", json!({"command": READ})), |trial, model| {
        crate::run_pi(trial, model, &[])
    });
}
