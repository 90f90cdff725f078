//! What is needed to read a finished run of a benchmark in one pass, and what its harness says of it.

use std::path::Path;

use serde_json::Value;

use super::format::{is_reply, owned};
use crate::agents::Outcome;
use crate::agents::shared::pruned::Keep::{self, After, All, Fields};
use crate::agents::shared::tools::unwrapped;
use crate::agents::shared::{document, folders};

const USAGE: Keep = Fields(&[
    ("prompt_tokens", All),
    ("completion_tokens", All),
    ("cached_tokens", All),
    ("cache_read_tokens", All),
    ("prompt_tokens_details", Fields(&[("cached_tokens", All)])),
]);
const MESSAGE: Keep = Fields(&[
    ("role", All),
    ("content", All),
    ("timestamp", All),
    (
        "extra",
        Fields(&[
            ("actions", All),
            ("timestamp", All),
            ("response", Fields(&[("model", All), ("usage", USAGE)])),
        ]),
    ),
]);
const CONFIG: Keep =
    Fields(&[("environment", Fields(&[("cwd", All)])), ("model", Fields(&[("model_name", All)]))]);

/// What the readers of the three formats use. The steps up to the first reply name the session.
pub const USED: Keep = Fields(&[
    ("instance_id", All),
    ("info", Fields(&[("exit_status", All), ("model_stats", All), ("config", CONFIG)])),
    // mini-swe-agent
    ("trajectory_format", All),
    ("messages", After(is_reply, &MESSAGE)),
    // SWE-agent
    ("trajectory", After(is_reply, &Fields(&[("action", All), ("observation", All), ("state", All)]))),
    ("history", Fields(&[("role", All), ("is_demo", All), ("content", All)])),
    ("replay_config", All),
    // ATIF
    ("schema_version", All),
    ("session_id", All),
    ("trajectory_id", All),
    ("agent", Fields(&[("model_name", All)])),
    ("steps", All),
    ("subagent_trajectories", All),
    ("final_metrics", All),
]);

pub fn outcome(file: &Value, path: &Path) -> Outcome {
    let (info, config) = (&file["info"], unwrapped(&file["replay_config"]));
    let result = harbor_trial(path).and_then(|trial| document::json(&trial.join("result.json")).ok());
    let result = result.unwrap_or_default();
    let reward = result["verifier_result"]["rewards"]["reward"].as_f64();
    let models = [&info["config"]["model"], &file["agent"]];
    let dollars = info["model_stats"]["instance_cost"].as_f64();
    Outcome {
        task: owned(file, &["instance_id"])
            .or_else(|| owned(&config["problem_statement"], &["id"]))
            .or_else(|| owned(&result, &["task_name"])),
        model: models
            .into_iter()
            .find_map(|holder| owned(holder, &["model_name"]))
            .or_else(|| owned(&config["agent"]["model"], &["name"])),
        status: reward
            .map(|reward| format!("reward {reward}"))
            .or_else(|| owned(&result["exception_info"], &["exception_type"]))
            .or_else(|| owned(info, &["exit_status"])),
        dollars: dollars.or_else(|| file["final_metrics"]["total_cost_usd"].as_f64()),
    }
}

/// The folder of the Harbor trial whose trajectory this is.
pub fn harbor_trial(path: &Path) -> Option<&Path> {
    let beside = folders::parent(path);
    let trial = folders::parent(beside);
    (folders::name(path).starts_with("trajectory.")
        && folders::name(beside) == "agent"
        && trial.join("config.json").is_file())
    .then_some(trial)
}
