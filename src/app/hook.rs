//! Hooks that name their event on the command line, as those of the Python agentcov do.

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, SystemTime};

use serde_json::{Map, Value};

use super::reports;
use crate::agents::lossy_json;
use crate::hook::record_input;
use crate::repo::Worktree;

/// Within the 30 seconds that such a hook is given. A longer refresh goes on in the background.
const REPORTS_DEADLINE: Duration = Duration::from_secs(20);

#[derive(Debug, Default)]
pub struct Outcome {
    pub written: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

/// Records the payload on standard input, and never fails. `event` and `start` are used where the payload
/// names no event or folder. After a stop, it waits for the automatic reports.
pub fn run(start: &Path, agent: &str, event: &str) -> Outcome {
    // A second early, since a file system's clock is coarse.
    let (began, mut folder) = (SystemTime::now() - Duration::from_secs(1), start.to_owned());
    let refresh = record_input(agent, |payload| {
        let given = serde_json::from_str::<Map<String, Value>>(&lossy_json(&payload));
        let mut payload = match given {
            Ok(payload) => payload,
            Err(_) if event == "Stop" => Map::new(),
            // It is passed on as it is, to be logged.
            Err(_) => return Some(payload),
        };
        payload.entry("hook_event_name").or_insert(event.into());
        match payload.get("cwd").and_then(Value::as_str) {
            Some(cwd) => folder = cwd.into(),
            None if names_a_folder(&payload) => {}
            None => drop(payload.insert("cwd".into(), start.canonicalize().ok()?.to_str()?.into())),
        }
        serde_json::to_vec(&payload).ok()
    });
    let Some(mut refresh) = refresh else { return Outcome::default() };
    let worktree = match Worktree::discover(&folder) {
        Ok(worktree) => worktree,
        Err(error) => return Outcome { written: Vec::new(), warnings: vec![format!("{error:#}")] },
    };
    let (reports, warnings) = reports::automatic(&worktree);
    let (done, finished) = mpsc::channel();
    std::thread::Builder::new().spawn(move || done.send(refresh.wait())).ok();
    finished.recv_timeout(REPORTS_DEADLINE).ok();
    let is_fresh =
        |path: &PathBuf| path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time >= began);
    Outcome { written: reports.into_iter().map(|(_, path)| path).filter(is_fresh).collect(), warnings }
}

fn names_a_folder(payload: &Map<String, Value>) -> bool {
    let inputs = ["tool_input", "input", "arguments"].into_iter().filter_map(|key| payload.get(key));
    inputs
        .flat_map(|input| [&input["cwd"], &input["workdir"]])
        .filter_map(Value::as_str)
        .any(|folder| folder.starts_with('/'))
}
