//! The plugin and the Pi package, installed with each agent's own commands. Where the hooks are in the
//! settings too, each call must still be recorded once.

use crate::model::Model;
use crate::trial::{Trial, run};
use crate::{CHANGED, CODEX_DIRECT, claude_trial, codex_direct_calls, pi_trial, run_codex};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

fn with_plugin(agent: &'static str, install: &str, in_settings_too: bool) -> Trial {
    let trial = Trial::new(agent, true);
    if !in_settings_too {
        run(trial.command("agentcov").args(["hooks", "uninstall", agent, "--user"]));
    }
    run(trial.command(agent).args(["plugin", "marketplace", "add", REPOSITORY]));
    run(trial.command(agent).args(["plugin", install, "agentcov@agentcov"]));
    trial
}

/// The plugin's server and skill reached the model.
fn assert_offered(model: &Model) {
    let first = &model.requests()[0];
    assert!(first.contains("agentcov:agentbisect"), "the skill was not offered");
    assert!(model.requests().concat().contains("mcp__"), "the server's tools were not offered");
}

fn codex(in_settings_too: bool) {
    let (trial, model) =
        (with_plugin("codex", "add", in_settings_too), Model::start(codex_direct_calls(), Vec::new()));
    run_codex(&trial, &model, CODEX_DIRECT);
    trial.check(&model, &CHANGED);
    assert_offered(&model);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn codex_alone() {
    codex(false);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn codex_with_settings_too() {
    codex(true);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn claude_alone() {
    assert_offered(&claude_trial(&with_plugin("claude", "install", false)));
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn claude_with_settings_too() {
    claude_trial(&with_plugin("claude", "install", true));
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn pi_alone() {
    let trial = Trial::new("pi", true);
    run(trial.command("agentcov").args(["hooks", "uninstall", "pi", "--user"]));
    pi_trial(&trial, &[REPOSITORY]);
}

#[test]
#[ignore = "needs the real agent: see tests/real_agents/run"]
fn pi_with_its_extension_too() {
    pi_trial(&Trial::new("pi", true), &[REPOSITORY]);
}
