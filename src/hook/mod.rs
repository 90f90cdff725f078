//! The hook side: appends a payload to the inbox, with a capture of the files that it may have changed.
//!
//! A hook must not hurt the agent. It prints nothing, exits with 0, has one deadline for all of its
//! waiting, never opens the database, and sends its failures to a log.

pub mod access;
mod entry;
pub mod inbox;
pub mod log;
mod payload;
pub mod program;
mod route;
mod session_notes;
mod watchdog;
mod writes;

use std::io::Read;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Child;
use std::sync::Arc;

pub use session_notes::sweep_session_notes;
pub use writes::Writes;

use self::entry::{Entry, Input};
use self::route::{Route, route};
use self::watchdog::Watchdog;
use crate::agents::{common_payload, hook_event};
use crate::repo::Worktree;

/// Records standard input, after `complete` has filled in what it lacks. Returns the background
/// refresh that this started, if any. At the deadline it exits the process.
pub fn record_input(agent: &str, complete: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> Option<Child> {
    std::panic::set_hook(Box::new(|_| {}));
    let watchdog = Watchdog::start();
    let mut payload = Vec::new();
    std::io::stdin().read_to_end(&mut payload).ok()?;
    catch_unwind(AssertUnwindSafe(|| record_watched(agent, complete(payload)?, &watchdog))).ok()?
}

/// Records one payload in the worktrees that it touches, however long that takes.
pub fn record(agent: &str, payload: Vec<u8>) -> Option<Child> {
    record_watched(agent, payload, &Watchdog::default())
}

fn record_watched(agent: &str, payload: Vec<u8>, watchdog: &Watchdog) -> Option<Child> {
    let payload = common_payload(agent, payload);
    let json = inbox::json_of(&payload);
    let event = hook_event(agent, &json);
    let problem = payload::problem(&json, event.as_ref().map(|(_, event)| event));
    let Some((event_agent, event)) = event else {
        let problem = problem?;
        let worktree = Worktree::discover_for_hook(json["cwd"].as_str().unwrap_or(".").as_ref()).ok()?;
        if worktree.is_recorded() {
            open_store(&worktree, agent, Some(&problem));
        }
        return None;
    };
    let Route { targets, writes } = route(&event, json["source"] != "compact");
    let input = Arc::new(Input { agent: event_agent.as_str(), session: event.session, payload });
    let mut entries = Vec::new();
    for target in targets {
        if open_store(&target.worktree, agent, problem.as_deref()) {
            entries.extend(Entry::plan(&input, &event.kind, &writes, target, &entries));
        }
    }
    let entries = Arc::new(entries);
    let late = entries.clone();
    watchdog.on_timeout(move || late.iter().for_each(Entry::rescue));
    Vec::from_iter(entries.iter().filter_map(Entry::write)).into_iter().next()
}

/// False if nothing can be recorded there. That, and a `problem` with the payload, go to the log.
fn open_store(worktree: &Worktree, agent: &str, problem: Option<&str>) -> bool {
    let failure = worktree.create_store_for_hook().err().map(|error| format!("{error:#}"));
    if let Some(message) = failure.as_deref().or(problem) {
        log::append(worktree, &format!("{agent} hook: {message}"));
    }
    failure.is_none()
}
