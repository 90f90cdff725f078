//! One store for a repository and all its worktrees, and which worktrees a call is recorded in.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::Place;

const CALC: &str = "def tax(n):\n    return n + 1\n";

fn shop() -> Place {
    // No report is written in the background, where it could get in the way of removing a worktree.
    Place::with(&[("calc.py", CALC), (".agentcov.toml", "auto_reports = []\n"), (".gitignore", ".claude/\n")])
}

/// A second repository beside the project.
fn add_library(place: &Place) {
    place.sh("git init -q ../lib; cd ../lib; echo 'x = 1' > x.py; git add -A; git commit -qm start");
}

/// Fires a Claude Code hook while the shell is in `folder`, which is relative to the home.
fn fire(place: &Place, folder: &str, event: &str, mut payload: Value) {
    payload["cwd"] = json!(place.home.join(folder));
    place.fire("claude", event, payload);
}

/// Runs `command` between its hooks. The shell is in `from` before it, and in `to` afterwards.
fn run_moving(place: &Place, [from, to]: [&str; 2], id: &str, command: &str) {
    let mut call = json!({"tool_name": "Bash", "tool_use_id": id, "tool_input": {"command": command}});
    fire(place, from, "PreToolUse", call.clone());
    call["tool_response"] = json!({"stdout": place.sh(&format!("cd ~/{from}; {command}"))});
    fire(place, to, "PostToolUse", call);
}

fn run(place: &Place, folder: &str, id: &str, command: &str) {
    run_moving(place, [folder, folder], id, command);
}

/// Appends a line to `file` with the edit tool, by its absolute path.
fn edit(place: &Place, folder: &str, id: &str, file: &str) {
    let (file, line) = (place.home.join(file), format!("{id} = True\n"));
    let content = place.read(&file) + &line;
    let call = json!({"tool_name": "Write", "tool_use_id": id, "tool_input": {"file_path": file, "content": content}});
    fire(place, folder, "PreToolUse", call.clone());
    place.write(&file, content);
    fire(place, folder, "PostToolUse", call);
}

/// The records that wait in a repository's inbox, less the starts of calls: what each is, and the
/// folder of its worktree. A `+` marks a call's second worktree.
fn waiting(place: &Place, repository: &str) -> Vec<String> {
    let inbox = place.read(place.home.join(repository).join(".agentcov/store/inbox/open.jsonl"));
    let records = inbox.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let describe = |record: Value| {
        let payload = &record["payload"];
        let what = payload["tool_use_id"].as_str().or(payload["hook_event_name"].as_str()).unwrap();
        let folder = Path::new(record["root"].as_str().unwrap()).strip_prefix(&place.home).unwrap();
        format!("{what} {}{}", if record["is_extra"] == true { "+" } else { "" }, folder.display())
    };
    records.filter(|record| record["payload"]["hook_event_name"] != "PreToolUse").map(describe).collect()
}

/// The calls of session `s1` that changed files, as a command in `folder` lists them.
fn changing_calls(place: &Place, folder: &str) -> Vec<String> {
    let root = place.home.join(folder);
    let listed =
        place.json(&["agentcov", "--root", root.to_str().unwrap(), "steps", "--session", "s1", "--json"]);
    let steps = listed["steps"].as_array().unwrap().iter().filter(|step| step["files"] != json!([]));
    steps.filter_map(|step| Some(format!("{} {}", step["tool_use_id"].as_str()?, step["files"]))).collect()
}

fn lines_read(place: &Place, folder: &str) -> Value {
    let root = place.home.join(folder);
    place.json(&["agentcov", "--root", root.to_str().unwrap(), "summary", "--json"])["read_lines"].take()
}

#[test]
fn a_call_is_recorded_in_the_worktrees_whose_files_it_touches() {
    let place = shop();
    place.sh("git worktree add -q ../side; git worktree add -q .claude/worktrees/inner");
    fire(&place, "shop", "SessionStart", json!({}));
    edit(&place, "shop", "by_path", "side/calc.py");
    edit(&place, "side", "back", "shop/calc.py");
    run(&place, "shop", "nested", "cat .claude/worktrees/inner/calc.py | head -1");
    run(&place, "shop", "subshell", "(cd ../side && sh -c 'date > built; true')");
    run(&place, "shop", "git", "git -C ../side checkout -q .");
    run(&place, "shop", "both", "echo 1 > one; echo 2 > ../side/two");
    run(&place, "shop", "add", "git worktree add -q ../later");
    run(&place, "side", "nowhere", "cat /dev/null");
    insta::assert_snapshot!(waiting(&place, "shop").join("\n"), @"
    SessionStart shop
    by_path side
    back shop
    nested shop/.claude/worktrees/inner
    subshell side
    git side
    both shop
    both +side
    add shop
    nowhere side
    ");
    assert!(!place.home.join("side/.agentcov/store").exists());
}

#[test]
fn reading_another_repository_creates_nothing_there_even_after_the_shell_has_moved() {
    let place = shop();
    add_library(&place);
    fire(&place, "shop", "UserPromptSubmit", json!({"prompt": "look around"}));
    run(&place, "shop", "peek", "cat ../lib/x.py");
    run_moving(&place, ["shop", "lib"], "leave", "sh -c 'eval touch made'; cd ../lib");
    run(&place, "lib", "read", "cat x.py");
    fire(&place, "lib", "SessionStart", json!({"source": "compact"}));
    fire(&place, "lib", "UserPromptSubmit", json!({"prompt": "go on"}));
    edit(&place, "lib", "fix", "shop/calc.py");
    assert_eq!(place.sh("cd ../lib; ls -A; grep -c agentcov .git/info/exclude || true"), ".git\nx.py\n0\n");
    insta::assert_snapshot!(waiting(&place, "shop").join("\n"), @"
    UserPromptSubmit shop
    peek shop
    leave shop
    read shop
    SessionStart shop
    UserPromptSubmit shop
    fix shop
    ");
    assert_eq!(changing_calls(&place, "shop"), [r#"leave ["made"]"#, r#"fix ["calc.py"]"#]);
}

#[test]
fn an_edit_in_another_repository_is_recorded_there_with_the_later_prompts() {
    let place = shop();
    add_library(&place);
    fire(&place, "shop", "SessionStart", json!({}));
    edit(&place, "shop", "there", "lib/x.py");
    fire(&place, "shop", "UserPromptSubmit", json!({"prompt": "go on"}));
    assert_eq!(waiting(&place, "lib"), ["there lib", "UserPromptSubmit lib"]);
    assert_eq!(waiting(&place, "shop"), ["SessionStart shop", "UserPromptSubmit shop"]);
    assert_eq!(changing_calls(&place, "lib"), [r#"there ["x.py"]"#]);
}

#[test]
fn nothing_of_a_project_that_opted_out_is_recorded_in_another() {
    let place = shop();
    add_library(&place);
    place.write("../lib/.agentcov.toml", "record = false\n");
    fire(&place, "lib", "SessionStart", json!({}));
    edit(&place, "lib", "private", "lib/x.py");
    edit(&place, "lib", "open", "shop/calc.py");
    run(&place, "lib", "secret", "cat x.py");
    fire(&place, "shop", "UserPromptSubmit", json!({"prompt": "about the client"}));
    assert_eq!(waiting(&place, "shop"), ["open shop"]);
    assert!(!place.home.join("lib/.agentcov").exists());
}

#[test]
fn the_record_of_a_worktree_outlives_it() {
    let place = shop();
    place.sh("git worktree add -q ../side");
    fire(&place, "side", "SessionStart", json!({}));
    run(&place, "side", "read", "cat calc.py");
    edit(&place, "side", "feature", "side/calc.py");
    place.sh("git -C ../side commit -qam feature; git merge -q side; git worktree remove ../side");
    place.ok(&["agentcov", "gc"]);
    assert_eq!(changing_calls(&place, "shop"), [r#"feature ["calc.py"]"#]);
    assert_eq!(lines_read(&place, "shop"), 2);
}

#[test]
fn what_a_subagent_read_in_its_own_worktree_counts_after_that_is_gone() {
    let place = shop();
    fire(&place, "shop", "UserPromptSubmit", json!({"prompt": "look"}));
    place.sh("git worktree add -q .claude/worktrees/agent");
    let read = json!({"agent_id": "a1", "tool_name": "Bash", "tool_use_id": "read",
                      "tool_input": {"command": "cat calc.py"}, "tool_response": {"stdout": CALC}});
    fire(&place, "shop/.claude/worktrees/agent", "PostToolUse", read);
    place.sh("git worktree remove .claude/worktrees/agent");
    assert_eq!(lines_read(&place, "shop"), 2);
}

#[test]
fn renaming_the_project_loses_no_record_wherever_it_is_kept() {
    for settings in ["", "storage_dir = '~/records'"] {
        let place = Place::with(&[("calc.py", CALC), (".agentcov.toml", settings)]);
        fire(&place, "shop", "SessionStart", json!({}));
        run(&place, "shop", "read", "cat calc.py");
        edit(&place, "shop", "before", "shop/calc.py");
        place.sh("mv ~/shop ~/renamed; mkdir ~/shop");
        edit(&place, "renamed", "after", "renamed/calc.py");
        assert_eq!(changing_calls(&place, "renamed"), [r#"before ["calc.py"]"#, r#"after ["calc.py"]"#]);
        assert_eq!(lines_read(&place, "renamed"), 2, "{settings}");
    }
}

#[test]
fn a_snapshot_joins_no_session_of_another_worktree() {
    let place = shop();
    place.sh("git worktree add -q ../side");
    edit(&place, "side", "feature", "side/calc.py");
    place.sh("echo 1 > notes; agentcov snapshot; cd ../side; echo 2 > notes; agentcov snapshot");
    let steps = place.json(&["agentcov", "steps", "--session", "s1", "--json"]);
    let kinds = Vec::from_iter(steps["steps"].as_array().unwrap().iter().map(|step| &step["kind"]));
    assert_eq!(kinds, ["start", "call", "snapshot"]);
}

#[test]
fn work_in_the_background_creates_nothing_in_a_worktree_that_is_being_removed() {
    let place = Place::with(&[("calc.py", CALC)]);
    place.sh("git worktree add -q ../side");
    run(&place, "side", "read", "cat calc.py");
    place.sh("cd ../side; agentcov status; agentcov refresh; test -s .agentcov/coverage.json");
    for (removed, left) in [(".agentcov", ".git\ncalc.py\n"), (".git", "calc.py\n")] {
        assert_eq!(place.sh(&format!("cd ../side; rm -r {removed}; agentcov refresh; ls -A")), left);
    }
    assert!(!place.root.join(".agentcov/store/hooks.log").exists());
}
