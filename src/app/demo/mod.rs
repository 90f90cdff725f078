//! A made-up session in a temporary folder, recorded as an agent's hooks would record it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Workspace;
use super::find::Request;
use crate::hook;
use crate::model::{SessionId, Tokens, hinted};
use crate::repo::Worktree;

const AGENT: &str = "claude";
const SESSION: &str = "demo";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Python,
    Node,
}

#[derive(Deserialize)]
struct Script {
    program: String,
    test: String,
    files: BTreeMap<String, String>,
    steps: Vec<Call>,
}

#[derive(Deserialize)]
struct Call {
    prompt: Option<String>,
    file: String,
    #[serde(flatten)]
    action: Action,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Action {
    Read { lines: [usize; 2] },
    Edit { old: String, new: String },
}

/// Makes the project, which is left there to be explored. Gives its folder, and the search to run.
pub fn prepare(language: Language) -> Result<(PathBuf, Request)> {
    let script: Script = toml_edit::de::from_str(match language {
        Language::Python => include_str!("python.toml"),
        Language::Node => include_str!("node.toml"),
    })?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    if !std::env::split_paths(&path).any(|folder| folder.join(&script.program).is_file()) {
        return Err(hinted(
            format!("this demo needs {}", script.program),
            "install it, or choose the other --lang",
        ));
    }
    let folder = tempfile::Builder::new().prefix("agentcov-demo-").tempdir()?;
    let top = folder.path().canonicalize()?;
    let root = top.join("shop");
    fs::create_dir(&root)?;
    if Worktree::discover(&root)?.root != root {
        return Err(hinted("the temporary folder is inside a project", "set TMPDIR to a folder that is not"));
    }
    for (name, content) in &script.files {
        fs::write(root.join(name), content)?;
    }
    // Outside a repository, hooks record only in a folder that has a store.
    Worktree::discover(&root)?.create_store()?;
    play(&root, &script.steps)?;
    spend_tokens(&root)?;
    drop(folder.keep());
    let request =
        Request { command: script.test, sandbox_dir: Some(top.join("sandboxes")), ..Request::default() };
    Ok((root, request))
}

/// Hooks tell of no tokens, so each step is given a request in which the conversation has grown.
fn spend_tokens(root: &Path) -> Result<()> {
    let (Workspace { store, .. }, session) = (Workspace::open(root)?, SessionId(SESSION.into()));
    let (key, mut input) = (store.session_key(&session, AGENT)?, 9_000);
    store.transaction(|| {
        for step in store.steps(&session)?.iter().skip(1) {
            let (cached, output) = (input, 12 * step.summary.len() as u64);
            input += output + if step.files.is_empty() { 900 } else { 150 };
            store.add_request(
                key,
                &step.number.to_string(),
                step.at,
                Tokens { input, output, cached },
                None,
            )?;
        }
        Ok(())
    })
}

fn play(root: &Path, calls: &[Call]) -> Result<()> {
    let fire = |event: &str, mut payload: Value| {
        (payload["hook_event_name"], payload["session_id"], payload["cwd"]) =
            (event.into(), SESSION.into(), root.to_string_lossy().into());
        hook::record(AGENT, payload.to_string().into_bytes());
    };
    fire("SessionStart", json!({}));
    for (number, Call { prompt, file, action }) in calls.iter().enumerate() {
        if let Some(prompt) = prompt {
            fire("UserPromptSubmit", json!({ "prompt": prompt }));
        }
        let path = root.join(file);
        let text = fs::read_to_string(&path)?;
        let (tool, input) = match action {
            Action::Read { lines: [first, last] } => {
                ("Bash", json!({ "command": format!("sed -n {first},{last}p {file}") }))
            }
            Action::Edit { old, new } => {
                ("Edit", json!({ "file_path": path.to_string_lossy(), "old_string": old, "new_string": new }))
            }
        };
        let mut call =
            json!({ "tool_name": tool, "tool_input": input, "tool_use_id": format!("call-{}", number + 1) });
        fire("PreToolUse", call.clone());
        call["tool_response"] = match action {
            Action::Read { lines: [first, last] } => {
                json!({ "stdout": text.split_inclusive('\n').take(*last).skip(first - 1).collect::<String>() })
            }
            Action::Edit { old, new } => {
                fs::write(&path, text.replacen(old, new, 1))?;
                json!({})
            }
        };
        fire("PostToolUse", call);
    }
    Ok(())
}
