//! What earlier releases stored and exported. Every later one must open it whole.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::Place;

const TEST: &str = "python3 check.py";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

/// The project, as release 0.2.0 left it.
fn project() -> Place {
    let place = Place::new();
    let mut archive =
        zip::ZipArchive::new(std::fs::File::open(fixture("format-1/project.zip")).unwrap()).unwrap();
    archive.extract(&place.root).unwrap();
    // The record that is still waiting names the folder that its call ran in.
    let inbox = ".agentcov/store/inbox/open.jsonl";
    place.write(inbox, place.read(inbox).replace("/home/dev/shop", place.root.to_str().unwrap()));
    place
}

/// A repository and its linked worktree `../rates`, each with a store of format 4.
fn two_worktrees() -> Place {
    let place = Place::new();
    let mut archive =
        zip::ZipArchive::new(std::fs::File::open(fixture("format-4/home.zip")).unwrap()).unwrap();
    archive.extract(&place.home).unwrap();
    for file in [".agentcov/store/inbox/open.jsonl", ".git/worktrees/rates/gitdir", "../rates/.git"] {
        place.write(file, place.read(file).replace("/home/dev", place.home.to_str().unwrap()));
    }
    place
}

/// A later release may say more, but nothing else.
#[track_caller]
fn assert_says(now: &Value, then: &Value, at: &str) {
    match then {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, then)| assert_says(&now[key], then, &format!("{at}.{key}")))
        }
        Value::Array(items) => {
            assert_eq!(now.as_array().map(Vec::len), Some(items.len()), "{at}");
            items
                .iter()
                .enumerate()
                .for_each(|(nth, then)| assert_says(&now[nth], then, &format!("{at}.{nth}")));
        }
        _ => assert_eq!(now, then, "{at}"),
    }
}

#[test]
fn the_first_store_gives_the_answers_that_its_release_gave_also_after_gc() {
    let place = project();
    let event_ids = || -> Vec<Value> {
        let id = |line| serde_json::from_str::<Value>(line).unwrap()["event_id"].take();
        place.read(".agentcov/events.jsonl").lines().map(id).collect()
    };
    let events = event_ids();
    for _ in 0..2 {
        for line in std::fs::read_to_string(fixture("format-1/answers.jsonl")).unwrap().lines() {
            let (command, then): (String, Value) = serde_json::from_str(line).unwrap();
            assert_says(&place.json(&Vec::from_iter(command.split(' ').chain(["--json"]))), &then, &command);
        }
        assert_eq!(
            place.json(&["agentbisect", "gc", "--keep-days", "50000", "--json"])["warnings"],
            json!([])
        );
    }
    assert!(events.len() == 4 && events.iter().all(|id| event_ids().contains(id)));
    place.sh("agentcov report --format lcov; agentcov html; agentbisect diff 0 2 --session past");
    assert!(place.read("agentcov.info").contains("SF:calc.py\nDA:1,1\nDA:2,0\n"));
}

#[test]
fn the_first_stores_search_and_rewind_can_still_be_acted_on() {
    let place = project();
    place.ok(&["agentbisect", "revert", "--undo"]);
    assert_eq!(place.read("TODO"), "later\n");
    // A file has changed since that search.
    place.ok(&["agentbisect", "revert", "--force"]);
    place.sh(TEST);
}

#[test]
fn the_first_store_can_be_searched_recorded_in_and_exported() {
    let place = project();
    place.shell_call("new", "echo 2 > VERSION");
    assert_eq!(place.changes(), ["new: VERSION"]);
    let found = place.json(&["agentbisect", "find", TEST, "--session", "live", "--json"]);
    assert_eq!(found["culprit"]["step"]["tool_use_id"], "break");
    assert_eq!(
        place.json(&["agentbisect", "bundle", "export", "--session", "live", "--json"])["searches"],
        2
    );
}

#[test]
fn the_first_bundle_can_be_imported_reported_on_and_searched() {
    let (place, sender) = (Place::new(), project());
    let told = place.json(&[
        "agentbisect",
        "bundle",
        "import",
        fixture("format-1/live.bisect.zip").to_str().unwrap(),
        "--json",
    ]);
    assert_eq!([&told["last_search"]["culprit"], &told["left_out"][1]["path"]], [&json!(4), &json!(".env")]);
    let moved = "move: GUIDE README.md check.py docs/README.md";
    assert_eq!(place.changes(), ["note: TODO", "break: calc.py", moved, "rewind: TODO", "waiting: VERSION"]);
    assert_eq!(place.steps()[1]["prompt"], "tidy the sums");
    let listing = "cat calc.py check.py GUIDE VERSION; test -x check.py; readlink GUIDE";
    assert_eq!(place.sh(listing), sender.sh(listing));
    let summary = place.json(&["agentcov", "summary", "--json"]);
    assert_says(&summary, &json!({"read_lines": 3, "search_hit_lines": 1, "written_lines": 2}), "summary");
    assert_eq!(
        place.json(&["agentbisect", "find", TEST, "--json"])["culprit"]["step"]["tool_use_id"],
        "break"
    );
}

#[test]
fn stores_of_format_4_give_the_answers_that_their_release_gave_also_after_gc() {
    let place = two_worktrees();
    for _ in 0..2 {
        for line in std::fs::read_to_string(fixture("format-4/answers.jsonl")).unwrap().lines() {
            let (folder, command, mut then): (String, String, Value) = serde_json::from_str(line).unwrap();
            for step in then.get_mut("steps").and_then(Value::as_array_mut).into_iter().flatten() {
                // A step's id is unique in its store, so it cannot survive a merge of two stores. The
                // call that is still in the inbox has no id yet.
                if folder == "rates" || step["tool_use_id"] == "waiting" {
                    step.as_object_mut().unwrap().remove("id");
                }
            }
            let now = place.sh(&format!("cd ../{folder}; {command} --json"));
            assert_says(&serde_json::from_str(&now).unwrap(), &then, &command);
        }
        assert_eq!(place.json(&["agentcov", "gc", "--keep-days", "50000", "--json"])["warnings"], json!([]));
    }
}

#[test]
fn searches_and_rewinds_in_stores_of_format_4_can_still_be_acted_on() {
    let place = two_worktrees();
    place.sh("agentbisect revert --undo; cd ../rates; agentbisect revert --undo");
    assert_eq!([place.read("TODO"), place.read("../rates/RATES")], ["later\n", "lower\n"]);
    let exported = place.json(&["agentbisect", "bundle", "export", "--session", "live", "--json"]);
    assert_eq!(exported["searches"], 1);
    let found = place.json(&["agentbisect", "find", TEST, "--json"]);
    assert_eq!(found["culprit"]["step"]["tool_use_id"], "break");
    place.ok(&["agentbisect", "revert"]);
    place.sh(TEST);
}

#[test]
fn a_bundle_from_the_release_of_store_4_opens_whole() {
    let (place, sender) = (Place::new(), two_worktrees());
    let bundle = fixture("format-4/live.bisect.zip");
    let told = place.json(&["agentbisect", "bundle", "import", bundle.to_str().unwrap(), "--json"]);
    assert_eq!(told["last_search"]["culprit"], 5);
    let changes = [
        "note: TODO",
        "outside: README.md",
        "break: calc.py",
        "move: README.md check.py docs/README.md",
        "rewind: TODO",
        "waiting: VERSION",
    ];
    assert_eq!(place.changes(), changes);
    let listing = "cat calc.py check.py docs/README.md VERSION; test -x check.py";
    assert_eq!(place.sh(listing), sender.sh(listing));
    let summary = place.json(&["agentcov", "summary", "--json"]);
    assert_says(&summary, &json!({"read_lines": 4, "search_hit_lines": 1, "written_lines": 2}), "summary");
    let found = place.json(&["agentbisect", "find", TEST, "--json"]);
    assert_eq!(found["culprit"]["step"]["tool_use_id"], "break");
}

#[test]
fn a_worktrees_store_of_format_4_is_merged_once_however_often_that_is_begun() {
    let place = two_worktrees();
    // The events that its release exported, and a record that is still waiting.
    let prefix: String = rusqlite::Connection::open(place.home.join("rates/.agentcov/store/store.db"))
        .and_then(|old| {
            old.query_row("SELECT value ->> '$' FROM facts WHERE name = 'event-prefix'", [], |row| row.get(0))
        })
        .unwrap();
    let exported = place.read(".agentcov/events.jsonl");
    let mut event: Value = serde_json::from_str(exported.lines().next().unwrap()).unwrap();
    event["event_id"] = format!("{prefix}00000001").into();
    place.write("../rates/.agentcov/events.jsonl", format!("{event}\n"));
    let payload = json!({"session_id": "side", "cwd": place.home.join("rates"), "hook_event_name": "PostToolUse",
        "tool_name": "Bash", "tool_use_id": "side-waiting", "tool_input": {"command": "true"}});
    let record = format!(r#"{{"at":{},"agent":"codex","captured":null,"payload":{payload}}}"#, i64::MAX / 5);
    place.sh("cp -R ../rates/.agentcov/store ../kept");
    place.write("../rates/.agentcov/store/inbox/open.jsonl", record);

    let calls =
        || place.sh("agentcov steps --session side --json | grep -o 'side-[a-z]*\"' | tr -d '\"' | xargs");
    let events = || place.sh("cd ../rates; agentcov summary | grep ^Events");
    assert_eq!(calls(), "side-read side-edit side-note side-waiting\n");
    assert!(!place.home.join("rates/.agentcov/store").exists());
    let counted = place.sh("agentcov summary | grep ^Events");
    assert_eq!(events(), counted);

    // As after a kill between the merge and the removal.
    place.sh("mv ../kept ../rates/.agentcov/store");
    assert_eq!(calls(), "side-read side-edit side-note side-waiting\n");
    assert_eq!(events(), counted);
    place.sh("git worktree remove --force ../rates; agentcov gc --keep-days 50000; agentcov doctor");
    assert!(
        place.ok(&["agentcov", "diff", "2", "--session", "side"]).ends_with("+    return amount // 10\n")
    );
}

#[test]
fn a_session_in_two_stores_of_format_4_keeps_both_of_its_parts() {
    let place = two_worktrees();
    let old = rusqlite::Connection::open(place.home.join("rates/.agentcov/store/store.db")).unwrap();
    old.execute("UPDATE sessions SET id = 'live'", []).unwrap();
    drop(old);
    let listed = place.json(&["agentcov", "sessions", "--json"]);
    let mut ids = Vec::from_iter(
        listed["sessions"].as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap()),
    );
    ids.sort_unstable();
    assert!(matches!(ids[..], ["live", twin, "past"] if twin.starts_with("live+rates-")), "{ids:?}");
    let steps = place.json(&["agentcov", "steps", "--session", ids[1], "--json"]);
    assert_eq!(
        [&steps["steps"][2]["tool_use_id"], &steps["steps"][2]["prompt"]],
        ["side-edit", "lower the tax"]
    );
}
