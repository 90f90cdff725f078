//! `AGENTCOV_REQUIRE_READ`.

use insta::assert_snapshot;
use serde_json::json;

use super::{call_in, calls, shop};
use crate::support::{Place, numbered};

fn fire(place: &Place, event: &str, revision: &str, was_sent_back: bool) -> String {
    let payload = json!({"session_id": "s1", "cwd": place.root, "hook_event_name": event, "stop_hook_active": was_sent_back});
    let mut hook = place.command(&["agentcov-codex-hook"]);
    place.show(Place::finish(hook.env("AGENTCOV_REQUIRE_READ", revision), payload.to_string().as_bytes()))
}

#[test]
fn the_agent_is_sent_back_until_it_has_read_the_change_itself() {
    let place = shop();
    place.write("new.py", numbered("new", 9));
    call_in(&place, "claude", "other", "cat new.py");
    calls(&place, &["sed -n 3,4p new.py"]);
    assert_eq!(fire(&place, "SessionEnd", "main", false), "");
    assert_snapshot!(fire(&place, "Stop", "main", false), @r#"
    {
      "decision": "block",
      "reason": "You have not read all the lines that changed since main. Read these lines of the files in ~/shop before you finish. A search result does not count as a read.\n\n\"new.py\": 1-2, 5-9"
    }
    "#);
    calls(&place, &["head -2 new.py"]);
    assert_snapshot!(fire(&place, "Stop", "main", true), @r#"
    {
      "decision": "block",
      "reason": "You have not read all the lines that changed since main. Read these lines of the files in ~/shop before you finish. A search result does not count as a read.\n\n\"new.py\": 5-9"
    }
    "#);
    calls(&place, &["tail -5 new.py"]);
    assert_eq!(fire(&place, "Stop", "main", true), "");
}

#[test]
fn the_gate_gives_up_on_a_round_without_progress_and_starts_again_next_turn() {
    let place = shop();
    place.write("new.py", numbered("new", 9));
    let first = fire(&place, "Stop", "main", false);
    assert_snapshot!(fire(&place, "Stop", "main", true), @r#"
    {
      "systemMessage": "agentcov's read gate: the agent made no progress, and stopped. Changed lines still unread: 9. See `agentcov unread --session s1 --diff main`."
    }
    "#);
    assert_eq!(fire(&place, "Stop", "main", false), first);
}

#[test]
fn a_gate_that_cannot_check_says_so_and_one_that_is_off_prints_nothing() {
    let place = shop();
    place.write("new.py", numbered("new", 9));
    assert_snapshot!(fire(&place, "Stop", "mian", false), @r#"
    {
      "systemMessage": "agentcov's read gate: nothing was checked: mian is not a commit"
    }
    "#);
    assert_eq!(fire(&place, "Stop", "", false), "");
}
