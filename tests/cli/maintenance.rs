//! `doctor` and `gc`, and the store under kills and growth.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, SystemTime};

use agentcov::repo::Lock;
use serde_json::{Value, json};

use crate::support::{Place, eventually};

const LEDGER: &str = ".agentcov/store/shadow_git";

fn check(place: &Place, name: &str) -> Value {
    let diagnosis: Value =
        serde_json::from_str(&place.run(&["agentbisect", "doctor", "--json"]).stdout).unwrap();
    let found = diagnosis["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {diagnosis}")).clone()
}

/// What `doctor` prints for one check.
fn shown_check(place: &Place, name: &str) -> String {
    let text = place.run(&["agentbisect", "doctor"]).stdout;
    let mut lines = text.split_inclusive('\n').skip_while(|line| !line[9..].starts_with(&format!("{name}:")));
    let first = lines.next().into_iter();
    place.stable(&first.chain(lines.take_while(|line| line.starts_with(' '))).collect::<String>())
}

pub fn line_of<'a>(text: &'a str, start: &str) -> &'a str {
    text.lines().find(|line| line.starts_with(start)).unwrap_or_else(|| panic!("no {start} in {text}"))
}

#[track_caller]
pub fn assert_sound(place: &Place) {
    assert_eq!([&check(place, "ledger")["level"], &check(place, "database")["level"]], ["ok", "ok"]);
    assert_eq!(place.ok(&["git", "--git-dir", LEDGER, "fsck", "--strict", "--no-dangling"]), "");
}

fn gc(place: &Place, words: &[&str]) -> Value {
    place.json(&[&["agentbisect", "gc", "--json"], words].concat())
}

fn ids(result: &Value) -> Vec<&str> {
    result["sessions"].as_array().unwrap().iter().map(|session| session["id"].as_str().unwrap()).collect()
}

fn sessions(place: &Place) -> Value {
    place.json(&["agentbisect", "sessions", "--json"])
}

/// One call of `session`, which writes a file.
fn write_in(place: &Place, session: &str, name: &str, content: impl AsRef<[u8]>) {
    let call = json!({"session_id": session, "tool_name": "Bash", "tool_input": {"command": "./make"}, "tool_response": ""});
    place.fire("codex", "PreToolUse", call.clone());
    place.write(name, content);
    place.fire("codex", "PostToolUse", call);
}

fn age(place: &Place, session: &str, days: u32) {
    sessions(place);
    place.sql(&format!("UPDATE steps SET at = at - {days} * 86400000000000 WHERE session = (SELECT key FROM sessions WHERE id = '{session}')"));
}

fn spawn(place: &Place, words: &[&str]) -> Child {
    place.command(words).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Kills the command as soon as `has_begun` holds, unless it ends first.
fn kill_when(mut child: Child, has_begun: impl Fn() -> bool) {
    while !has_begun() && child.try_wait().unwrap().is_none() {
        std::thread::yield_now();
    }
    child.kill().unwrap();
    child.wait().unwrap();
}

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder).into_iter().flatten();
    all.filter(|found| found.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

pub fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}

#[test]
fn hooks_that_never_fired_are_reported_with_the_step_that_approves_them() {
    let place = Place::with(&[]);
    assert_eq!(check(&place, "hooks")["level"], "warning");
    place.ok(&["agentcov", "install-codex-hooks", "--user"]);
    insta::assert_snapshot!(shown_check(&place, "codex hooks"), @r"
    warning  codex hooks: installed, but never fired in this project
               ~/.codex/hooks.json
               hint: Codex skips a hook until you trust it: start `codex`, type /hooks, and trust agentcov's.
    ");
    assert!(!place.root.join(".agentcov").exists());
    assert_eq!(files_below(&place.home.join(".codex")), [place.home.join(".codex/hooks.json")]);
    place.start_session();
    assert_eq!(check(&place, "codex hooks")["level"], "ok");

    place.write(place.home.join(".codex/hooks.json"), "{broken");
    place.run(&["agentbisect", "doctor"]).exits(1);
    insta::assert_snapshot!(shown_check(&place, "codex hooks"), @r"
    PROBLEM  codex hooks: cannot use ~/.codex/hooks.json: Expected string for object property on line 1 column 2
               hint: it is unchanged; correct it, and try again
    ");
}

#[test]
fn a_project_over_its_budget_gets_events_and_doctor_says_why_it_has_no_states() {
    let place = Place::with(&[(".agentcov.toml", "max_files = 2"), ("a", ""), ("b", "")]);
    write_in(&place, "s1", "c", "x");
    assert_eq!((place.steps().len(), files_below(&place.root.join(LEDGER).join("objects"))), (2, vec![]));
    insta::assert_snapshot!(shown_check(&place, "files"), @r"PROBLEM  files: the project is too large for snapshots; ignore its data folders, or raise `max_files` in .agentcov.toml");
    assert_eq!(check(&place, "sessions")["details"], json!(["s1: 2 of 2 snapshots unknown, from step 0"]));
    insta::assert_snapshot!(line_of(&place.run(&["agentbisect", "-w", "..", "doctor"]).exits(1), "PROBLEM"), @r"PROBLEM  files: snapshots are not taken of a home folder; work in a project's own folder");
}

#[test]
fn no_child_outlives_a_hook_in_a_home_folder_or_a_project_over_its_budget() {
    let place = Place::with(&[(".agentcov.toml", "max_files = 2"), ("a", ""), ("b", "")]);
    // Every descendant inherits descriptor 9, wherever it sends its output, and with it a lock.
    let script = "import fcntl, os, sys; os.dup2(os.open(sys.argv[1], os.O_CREAT), 9); fcntl.flock(9, fcntl.LOCK_SH)\n\
                  os.execvp(sys.argv[2], sys.argv[2:])";
    place.write(place.home.join(".agentcov.toml"), "");
    let witness = place.home.join("witness");
    let has_children = || Lock::attempt(&witness).unwrap().is_none();
    let fire = |folder: &Path, event: &str| {
        let payload = json!({"session_id": "s1", "cwd": folder, "hook_event_name": event, "prompt": "go",
            "tool_name": "Bash", "tool_input": {"command": "./make"}, "tool_response": ""});
        let words = ["python3", "-c", script, witness.to_str().unwrap(), "agentcov-codex-hook"];
        Place::finish(&mut place.command(&words), payload.to_string().as_bytes()).exits(0);
    };
    for folder in [&place.root, &place.home] {
        fire(folder, "SessionStart");
        // A child that touches the store waits here, so it cannot end before it is looked for.
        let held = Lock::wait(&folder.join(".agentcov/store/ingest.lock")).unwrap();
        for event in ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"] {
            fire(folder, event);
            assert!(!has_children(), "{event}");
        }
        fire(folder, "Stop");
        assert!(has_children(), "the refresh is the one child, and shows that one would be seen");
        drop(held);
        eventually("the refresh ends", || !has_children());
    }
}

#[test]
fn doctor_names_uncaptured_files_and_hook_failures_and_gets_past_a_broken_store() {
    let place = Place::with(&[(".agentcov.toml", "max_new_file_bytes = 30")]);
    write_in(&place, "s1", "big", [b'x'; 31]);
    place.write(".agentcov/store/hooks.log", "the disk was full\n");
    insta::assert_snapshot!(shown_check(&place, "files") + &shown_check(&place, "hook log"), @r"
    warning  files: some are not in snapshots, and cannot be restored
               big: too large
               hint: ignore them; or, for large ones, track them in git or raise `max_new_file_bytes` in .agentcov.toml
    warning  hook log: 1 failure(s), of which these are the last
               the disk was full
               hint: after you have looked into them, remove ~/shop/.agentcov/store/hooks.*
    ");
    place.write(".agentcov/store/store.db", "not a database, though long enough to be taken for one");
    assert_eq!(check(&place, "store")["level"], "problem");
    place.write(".agentcov.toml", "max_files = 'many'");
    assert_eq!(check(&place, "settings")["level"], "problem");
}

#[test]
fn doctor_says_when_the_automatic_reports_have_grown_costly() {
    let place = Place::with(&[("a.py", "one\n")]);
    place.ok(&["agentbisect", "snapshot"]);
    place.write(".agentcov/coverage.json", vec![b' '; 101_000_000]);
    insta::assert_snapshot!(shown_check(&place, "size"), @r"
    warning  size: 101 MB of reports are rewritten whenever an agent stops
               hint: unless a script reads them, set `auto_reports = []` in .agentcov.toml
    ");
}

#[test]
fn a_project_that_opts_out_is_not_even_looked_at() {
    let place = Place::with(&[(".agentcov.toml", "record = false")]);
    write_in(&place, "s1", "a", "x");
    assert!(!place.root.join(".agentcov").exists());
    assert_eq!(check(&place, "settings")["level"], "warning");
}

#[test]
fn gc_mends_what_the_files_still_hold_and_gives_up_the_rest_only_when_told_to() {
    let place = Place::with(&[]);
    write_in(&place, "s1", "a", "gone for good");
    write_in(&place, "s1", "a", "still here");
    // Long enough for the next capture to trust what it knows of the file.
    std::thread::sleep(Duration::from_millis(25));
    sessions(&place);
    for (content, junk) in [("still here", ""), ("gone for good", "junk")] {
        let object = place.loose_object(content);
        fs::remove_file(&object).unwrap();
        fs::write(object, junk).unwrap();
    }
    assert_eq!(check(&place, "ledger")["details"].as_array().unwrap().len(), 2);
    insta::assert_snapshot!(place.shown(&["agentbisect", "gc"]), @r"
    --- stderr
    agentbisect: error: the snapshots were not repacked, since object ec6a0e7fc23ddbc726269e0b621bfaad5d78c473 cannot be read
    hint: run `agentcov gc --force` to discard the damaged objects
    --- exit 2
    ");
    gc(&place, &["--force"]);
    assert_eq!(check(&place, "ledger")["details"].as_array().unwrap().len(), 1);
    place.ok(&["agentbisect", "fork", "2", "--into", "../copy"]);
    assert_eq!(place.read("../copy/a"), "still here");
}

#[test]
fn a_killed_gc_loses_nothing_and_the_next_brings_the_store_within_its_budget() {
    const BUDGET: u64 = 1_500_000;
    let place = Place::with(&[(".agentcov.toml", &format!("max_store_bytes = {BUDGET}"))]);
    for rewrite in 0..100 {
        write_in(&place, &format!("s{}", rewrite / 10), "large", noise(rewrite, 40_000));
    }
    (0..10).for_each(|session| age(&place, &format!("s{session}"), 20 - session));
    let limit = format!("--max-bytes={BUDGET}");
    let dry = gc(&place, &["--dry-run", &limit]);
    assert_eq!((ids(&dry)[0], ids(&sessions(&place)).len()), ("s0", 10));

    let snapshots = place.root.join(LEDGER);
    place.write(snapshots.join("objects/pack/tmp_pack_left"), noise(0, 900_000));
    place.write(snapshots.join("refs/heads/.tmpleft.lock"), "");
    for sign in ["objects-next", "objects-old"] {
        kill_when(spawn(&place, &["agentbisect", "gc", &limit]), || snapshots.join(sign).exists());
        assert_sound(&place);
    }
    // As a kill between the two renames leaves it.
    place.sh(&format!("cd {LEDGER}; rm -rf objects-*; cp -R objects objects-next; mv objects objects-old"));
    let collected = gc(&place, &[&limit]);
    assert!(collected["bytes_after"].as_u64().unwrap() <= BUDGET, "{collected}");
    assert_eq!(place.sh(&format!("find {LEDGER} -name '*tmp*' -o -name 'objects-*'")), "");
    assert_sound(&place);
    assert!(ids(&sessions(&place)).ends_with(&["s8", "s9"]));
    place.ok(&["agentbisect", "fork", "3", "--session", "s8", "--into", "../copy"]);
    assert_eq!(fs::read(place.home.join("copy/large")).unwrap(), noise(82, 40_000));
}

#[test]
fn what_only_a_search_or_an_undo_point_names_outlives_gc() {
    let place = Place::with(&[("calc", "plus\n\n\n\n\n\n\n\n"), ("data", "old")]);
    write_in(&place, "s1", "calc", "minus\n\n\n\n\n\n\n\nkept\n");
    place.ok(&["agentbisect", "find", "grep -q plus calc"]);
    place.sh("git rm -q --cached data; echo data > .gitignore; echo precious > data");
    place.ok(&["agentbisect", "fork", "0", "--force"]);
    assert_eq!(gc(&place, &["--keep-days", "0"])["sandboxes"].as_array().unwrap().len(), 1);
    place.ok(&["agentbisect", "fork", "--undo"]);
    place.ok(&["agentbisect", "revert", "--force"]);
    assert_eq!([place.read("data"), place.read("calc")], ["precious\n", "plus\n\n\n\n\n\n\n\nkept\n"]);
    assert_sound(&place);
}

#[test]
fn gc_beside_hooks_loses_no_state() {
    let place = Place::with(&[]);
    place.start_session();
    std::thread::scope(|scope| {
        // Few contents, so that hooks often meet an object that is there already.
        let agent =
            scope.spawn(|| (0..30).for_each(|turn| write_in(&place, "s1", "a", format!("{}", turn % 4))));
        while !agent.is_finished() {
            gc(&place, &[]);
        }
    });
    assert_sound(&place);
    assert!(place.steps().iter().all(|step| step["state"] == "captured"));
}

#[test]
fn gc_leaves_a_running_search_its_objects_and_its_sandbox() {
    let place = Place::with(&[("calc", "plus\n")]);
    write_in(&place, "s1", "calc", "minus\n");
    let test = format!(
        "touch {0}/began; until [ -e {0}/go ]; do sleep 0.05; done; grep -q plus calc",
        place.home.display()
    );
    let mut search = spawn(&place, &["agentbisect", "find", &test]);
    while !place.home.join("began").exists() && search.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let collected = place.run(&["agentbisect", "gc"]);
    place.write("../go", "");
    assert!(search.wait().unwrap().success());
    insta::assert_snapshot!(collected.stderr, @r"warning: the snapshots were not repacked, since another command is using them; run this again later");
    assert!(!collected.stdout.contains("sandbox"));
}

/// A Claude Code transcript in which each of `calls` reads the file `a` at its time.
fn transcript(place: &Place, session: &str, calls: &[(&str, &str)]) -> PathBuf {
    let folder = place.root.to_str().unwrap().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let file = place.home.join(format!(".claude/projects/{folder}/{session}.jsonl"));
    let mut text = String::new();
    for (id, at) in calls {
        let used = json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "cat a"}});
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": "first line\n"});
        for (kind, block) in [("assistant", used), ("user", result)] {
            let row = json!({"type": kind, "uuid": format!("{kind}-{id}"), "sessionId": session, "cwd": place.root,
                "timestamp": at, "message": {"role": kind, "content": [block]}});
            text += &format!("{row}\n");
        }
    }
    place.write(&file, text);
    file
}

#[test]
fn a_dropped_session_stays_dropped_and_its_copied_calls_count_for_the_fork() {
    let place = Place::with(&[("a", "first line\n")]);
    let first = ("one", "2021-01-01T00:00:00Z");
    let file = transcript(&place, "origin", &[first]);
    place.ok(&["agentbisect", "backfill"]);
    transcript(&place, "fork", &[first, ("two", "2021-02-01T00:00:00Z")]);
    place.ok(&["agentbisect", "backfill"]);
    let reads = || {
        place.ok(&["agentcov", "report", "--format", "lcov"]);
        place.sh("grep ^DA: agentcov.info")
    };
    assert_eq!(reads(), "DA:1,2\n");
    assert_eq!(ids(&gc(&place, &[])), ["origin"]);
    place.ok(&["agentbisect", "backfill", "--all"]);
    assert_eq!((ids(&sessions(&place)), reads()), (vec!["fork"], "DA:1,2\n".into()));

    let calls = || {
        let steps = place.json(&["agentbisect", "steps", "--json", "--session", "origin"]);
        steps["steps"].as_array().unwrap().iter().filter(|step| step["kind"] == "call").count()
    };
    place.fire("claude", "SessionStart", json!({"session_id": "origin", "transcript_path": file}));
    assert_eq!(calls(), 0);
    place.ok(&["agentbisect", "backfill", "--session-id", "origin"]);
    assert_eq!((calls(), reads()), (1, "DA:1,2\n".into()));
}

#[test]
fn upkeep_drops_the_largest_old_contents_and_no_evidence() {
    let place = Place::with(&[(".agentcov.toml", "max_store_bytes = 1500000"), ("a", "first line\n")]);
    transcript(&place, "audit", &[("read", "2021-01-01T00:00:00Z")]);
    place.ok(&["agentbisect", "backfill"]);
    let source = crate::support::numbered("source", 9000);
    for (name, content) in
        [("small", noise(1, 100_000)), ("large", noise(2, 2_000_000)), ("b", source.into())]
    {
        write_in(&place, "old", name, content);
    }
    for name in ["large", "small", "b"] {
        write_in(&place, "old", name, "");
    }
    write_in(&place, "latest", "c", "3");
    age(&place, "old", 200);
    let evidence = || {
        (
            sessions(&place),
            place.json(&["agentcov", "summary", "--json"]),
            place.ok(&["agentcov", "blind-edits", "--all"]),
        )
    };
    let before = evidence();

    place.ok(&["agentcov", "refresh"]);
    assert_eq!(evidence(), before);
    let dropped = || place.json(&["agentbisect", "status", "--json"])["dropped_contents"]["files"].clone();
    assert_eq!(dropped(), 1);
    insta::assert_snapshot!(check(&place, "old contents")["summary"].as_str().unwrap(), @r"dropped 1 old version(s) of large files (2.01 MiB) to meet the budget, so some old snapshots cannot be restored");
    assert_eq!(check(&place, "ledger")["level"], "ok");
    place.ok(&["agentbisect", "fork", "4", "--session", "old", "--into", "../whole"]);
    assert_eq!(fs::read(place.home.join("whole/small")).unwrap(), noise(1, 100_000));
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "2", "--session", "old"]), @r"
    --- stderr
    agentbisect: error: an old version of a large file (4905692fd8c6af21a342af08541409004d175031) was dropped to keep the store within its budget
    hint: use a later step; raise `max_store_bytes` in .agentcov.toml to keep more
    --- exit 2
    ");

    // Once the same bytes are captured again, they are no longer dropped.
    place.write(".agentcov.toml", "");
    write_in(&place, "latest", "large", noise(2, 2_000_000));
    gc(&place, &["--keep-sessions"]);
    assert_eq!(dropped(), 0);
    assert_sound(&place);
}

#[test]
fn similar_versions_are_packed_before_any_is_dropped_and_then_go_only_together() {
    let place = Place::with(&[(".agentcov.toml", "max_store_bytes = 2000000")]);
    let version = |seed, number: u8| [noise(seed, 900_000), vec![number]].concat();
    for number in 0..4 {
        write_in(&place, "old", "kept", version(1, number));
    }
    write_in(&place, "latest", "c", "1");
    age(&place, "old", 20);
    assert_eq!(gc(&place, &[])["contents"]["files"], 0);

    for number in 0..3 {
        write_in(&place, "past", "gone", version(2, number));
    }
    write_in(&place, "past", "gone", "");
    write_in(&place, "latest", "c", "2");
    age(&place, "past", 10);
    // The first version of `kept` is as large and is not needed, but dropping it would free nothing.
    place.write(".agentcov.toml", "max_store_bytes = 1000");
    assert_eq!(gc(&place, &[])["contents"]["files"], 3);
    place.ok(&["agentbisect", "fork", "1", "--session", "old", "--into", "../first"]);
    assert!(fs::read(place.home.join("first/kept")).unwrap() == version(1, 0));
}

#[test]
fn a_budget_that_cannot_be_met_costs_no_session_and_no_recent_content() {
    let place = Place::with(&[(".agentcov.toml", "max_store_bytes = 1000")]);
    write_in(&place, "old", "a", "1");
    write_in(&place, "today", "a", noise(1, 100_000));
    write_in(&place, "latest", "a", "3");
    age(&place, "old", 2);
    place.ok(&["agentcov", "refresh"]);
    assert_eq!(gc(&place, &[])["contents"]["files"], 0);
    assert_eq!(ids(&sessions(&place)), ["old", "today", "latest"]);
    assert_eq!(check(&place, "size")["level"], "warning");
    assert_sound(&place);
}

fn make_older(file: impl AsRef<Path>, days: u64) {
    let then = SystemTime::now() - Duration::from_secs(days * 24 * 3600);
    fs::File::open(file).unwrap().set_modified(then).unwrap();
}

#[test]
fn old_sessions_go_only_by_gc_and_those_that_the_user_marked_only_with_a_limit() {
    let place = Place::with(&[(".agentcov.toml", "max_store_bytes = 1000"), ("a", "first line\n")]);
    place.ok(&["agentbisect", "snapshot"]);
    let manual = ids(&sessions(&place))[0].to_owned();
    for (month, name) in (1..).zip(["plain", "marked", "forked", "named", "latest"]) {
        transcript(&place, name, &[(name, &format!("2021-0{month}-01T00:00:00Z"))]);
    }
    place.sh("agentbisect backfill; echo mine > a; agentbisect fork 0 --session forked
              agentcov snapshot --session marked; agentbisect backfill --session-id named
              echo new > b; agentbisect snapshot --session latest");
    [&manual, "marked", "forked"].iter().for_each(|session| age(&place, session, 200));
    let point = ".agentcov/store/worktrees/main/rewinds/1.json";
    let mut undo: Value = serde_json::from_str(&place.read(point)).unwrap();
    undo["at"] = "2021-06-01T00:00:00Z".into();
    place.write(point, undo.to_string());

    make_older(place.root.join(".agentcov/store/upkeep-started"), 1);
    sessions(&place);
    eventually("upkeep starts", || place.root.join(".agentcov/store/budget-checked").exists());
    assert_eq!(ids(&gc(&place, &[])), ["plain"]);
    assert_eq!(ids(&sessions(&place)).len(), 5);
    assert_eq!(
        place.json(&["agentbisect", "fork", "--undo", "--dry-run", "--json"])["files"][0]["path"],
        "a"
    );
    let told = gc(&place, &["--keep-days", "90"]);
    assert_eq!((ids(&told).len(), &told["undo_points"]), (3, &json!(["fork to step 0"])));
}

#[test]
fn a_search_with_no_store_clears_out_sandboxes_that_went_stale() {
    let place = Place::with(&[("a", "ok\n")]);
    place.sh("echo bug > a; cp -R . ../other; cd ../other; commit-delta -- grep -q ok a");
    let pool = place.home.join(".cache/agentcov/sandboxes");
    let stale = PathBuf::from(place.sh(&format!("ls -d {}/other-*/0", pool.display())).trim());
    make_older(stale.with_extension("lock"), 15);
    make_older(pool.join(".agentcov-tidied"), 2);
    place.ok(&["commit-delta", "--", "grep", "-q", "ok", "a"]);
    eventually("the stale sandbox goes", || !stale.exists());
    place.sh(&format!("ls -d {}/shop-*/0/fs", pool.display()));
}

#[test]
fn a_snapshot_killed_while_it_holds_the_lock_is_no_step_and_stops_nothing() {
    let place = Place::with(&[("a", "one\n")]);
    place.sh("git init -q ../lib; cd ../lib; echo x > inner; git add -A; git commit -qm lib; cd ../shop
              git -c protocol.file.allow=always submodule -q add ../lib module; git clone -q ../lib nested; agentbisect snapshot");
    (0..300).for_each(|number| place.write(format!("many/{number}"), noise(number, 9000)));
    let everything = "find . -type f ! -path './.agentcov/*' | sort | xargs cksum";
    let (before, packs) = (place.sh(everything), place.root.join(LEDGER).join("objects/pack"));
    kill_when(spawn(&place, &["agentbisect", "snapshot"]), || !files_below(&packs).is_empty());
    assert_eq!(place.sh(everything), before);

    place.ok(&["agentbisect", "snapshot"]);
    // Whether or not the kill came in time, no step holds a part of the new files.
    let counts: Vec<_> = place.steps().iter().map(|step| step["files"].as_array().unwrap().len()).collect();
    assert_eq!(counts[..2], [0, 300]);
    assert_sound(&place);
    place.ok(&["agentbisect", "fork", "0", "--into", "../copy"]);
    assert_eq!(
        place.sh("cd ../copy; cat module/inner nested/inner; find . -name .git -o -name many"),
        "x\nx\n"
    );
}

/// Only Linux counts the bytes that a process reads.
#[cfg(target_os = "linux")]
#[test]
fn call_5000_reads_no_more_than_call_5() {
    let place = Place::with(&[("a", "one\n")]);
    let file = transcript(&place, "s1", &[("one", "2021-01-01T00:00:00Z")]);
    let payload = json!({"session_id": "s1", "cwd": place.root, "hook_event_name": "PostToolUse", "transcript_path": file,
        "tool_name": "Bash", "tool_input": {"command": "./make"}, "tool_response": {"stdout": ""}});
    place.write("../payload", payload.to_string());
    let bytes_read = |calls: usize| -> u64 {
        std::thread::sleep(Duration::from_millis(25));
        let script = format!("for _ in $(seq {calls}); do agentcov-claude-hook < ../payload; done");
        place.sh(&script);
        let counted = place.sh("agentcov-claude-hook < ../payload; sed -n 's/^rchar: //p' /proc/$$/io");
        counted.trim().parse().unwrap()
    };
    let early = bytes_read(4);
    let inbox = ".agentcov/store/inbox/open.jsonl";
    let history = place.read(inbox).repeat(500);
    place.write(inbox, &history);
    assert!(place.steps().len() > 2500);
    place.write(inbox, &history);
    place.write(&file, place.read(&file).repeat(5000));
    // The process's own map, which the runtime reads, varies a little.
    assert!(bytes_read(1) <= early + 512);
}
