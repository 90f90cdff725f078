//! Names that differ only in case or in Unicode normal form. Each test holds on any file system,
//! and `tests/disks/run folding` gives them one that takes such names for one, as macOS does.

use serde_json::{Value, json};

use crate::support::{Place, numbered};
use crate::transcript::Transcript;

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

fn takes_for_one(place: &Place, name: &str, other: &str) -> bool {
    place.write(format!("../probe/{name}"), "");
    place.home.join("probe").join(other).exists()
}

fn folds_case(place: &Place) -> bool {
    takes_for_one(place, "a", "A")
}

/// `given` where the disk treats it as the same name as `real`, so that an agent's mistake would pass.
fn misspelled<'a>(place: &Place, real: &'a str, given: &'a str) -> &'a str {
    if takes_for_one(place, real, given) { given } else { real }
}

/// By way of a third name, which works on every file system.
fn rename(from: &str, to: &str) -> String {
    format!("mv {from} between; mv between {to}")
}

fn step(place: &Place, script: &str) {
    place.sh(&format!("{script}\nagentbisect snapshot"));
}

fn lines_read(place: &Place) -> Vec<String> {
    let report = place.ok(&["agentcov", "report", "--format", "lcov", "--out", "../read.info"]);
    let lcov = std::fs::read_to_string(place.home.join("read.info")).unwrap_or(report);
    let file = |record: &str| {
        let field = |name| record.lines().find_map(|line| line.strip_prefix(name));
        field("LH:").filter(|&read| read != "0").map(|read| format!("{} {read}", field("SF:").unwrap()))
    };
    lcov.split("end_of_record").filter_map(file).collect()
}

#[test]
fn a_change_of_spelling_is_forked_reverted_and_undone_exactly() {
    for script in [
        rename("Foo.py", "foo.py"),
        rename("Foo.py", "foo.py") + "; echo more >> foo.py",
        rename(COMPOSED, DECOMPOSED) + &format!("; echo more >> {DECOMPOSED}"),
        rename("Lib", "lib") + "; echo more >> lib/Deep/a",
        rename("Lib/Deep", "Lib/deep") + "; " + &rename("Lib", "LIB"),
        "rm Foo.py; mkdir foo.py; echo inner > foo.py/x".into(),
        "rm -r Lib; echo flat > lib".into(),
    ] {
        let files = [("Foo.py", "one\n"), (COMPOSED, "two\n"), ("Lib/Deep/a", "three\n")];
        let place = Place::with(&files);
        step(&place, "");
        let before = place.contents();
        step(&place, &script);
        let after = place.contents();
        for words in [["fork", "0"], ["revert", "1"]] {
            place.ok(&["agentbisect", words[0], words[1]]);
            assert_eq!(place.contents(), before, "{words:?} after {script}");
            place.ok(&["agentbisect", words[0], "--undo"]);
            assert_eq!(place.contents(), after, "{words:?} undone after {script}");
        }
    }
}

#[test]
fn a_folder_with_ignored_files_takes_its_old_spelling_and_loses_none() {
    let place = Place::with(&[("Lib/a", "one\n"), (".gitignore", "*.env\n")]);
    step(&place, "echo key > Lib/my.env");
    step(&place, &(rename("Lib", "lib") + "; echo two > lib/a"));
    let after = place.contents();
    place.ok(&["agentbisect", "fork", "0"]);
    assert_eq!([place.read("Lib/a"), place.read("lib/my.env")], ["one\n", "key\n"]);
    assert!(place.contents().contains_key(std::path::Path::new("Lib/a")));
    place.ok(&["agentbisect", "fork", "--undo"]);
    assert_eq!(place.contents(), after);
}

#[test]
fn a_file_in_no_state_is_not_overwritten_under_another_spelling() {
    let place = Place::with(&[("NOTES", "old\n")]);
    // Otherwise the ignore rule would cover both spellings, and that alone would protect the file.
    step(&place, "git config core.ignorecase false");
    step(&place, "git rm -q NOTES; echo /notes > .gitignore; echo mine > notes");
    let forked = place.json(&["agentbisect", "fork", "0", "--json"]);
    assert_eq!(place.read("notes"), "mine\n");
    assert_eq!(
        forked["left_alone"].to_string().contains("treats it as the same name as notes"),
        folds_case(&place)
    );
}

/// Commits files without the disk having to hold them.
fn commit(place: &Place, files: &[(&str, &str)]) {
    for (name, content) in files {
        let blob = format!("$(printf '{content}' | git hash-object -w --stdin)");
        place
            .sh(&format!("git -c core.ignorecase=false update-index --add --cacheinfo 100644,{blob},{name}"));
    }
    place.sh("GIT_COMMITTER_DATE=2020-01-02T00:00:00Z git commit -q --allow-empty -m next");
}

#[test]
fn of_two_names_that_the_disk_takes_for_one_a_fork_writes_one_and_says_so() {
    let place = Place::with(&[("a", "one\n")]);
    commit(&place, &[("MARK.h", "upper\n"), ("mark.h", "lower\n")]);
    place.sh("git checkout -q .");
    let session = Transcript::new(&place, "s1");
    session.prompt("go").edit("edit", "a", "one", "two");
    session.bash("commit", "git rm -qf MARK.h mark.h; git commit -qam gone");
    session.backfill();
    let into = place.run(&["agentbisect", "fork", "0", "--into", "../copy"]);
    let forked = place.json(&["agentbisect", "fork", "0", "--json"]);
    if folds_case(&place) {
        assert!(into.error().contains("MARK.h and mark.h are one name") && !place.home.join("copy").exists());
        assert_eq!(
            forked["left_alone"][0]["message"],
            "mark.h cannot be written, since this disk treats it as the same name as MARK.h"
        );
    } else {
        assert_eq!([place.read("mark.h"), place.read("../copy/mark.h")], ["lower\n"; 2]);
    }
    assert_eq!([place.read("MARK.h"), place.read("a")], ["upper\n", "one\n"]);
}

#[test]
fn commits_with_twin_names_can_be_bisected() {
    let place = Place::with(&[("state", "ok\n")]);
    commit(&place, &[("MARK.h", "upper\n"), ("mark.h", "lower\n"), ("Doc/a", "a\n"), ("doc/b", "b\n")]);
    let old = place.sh("git rev-parse HEAD");
    commit(&place, &[("MARK.h", "UPPER\n")]);
    commit(&place, &[("state", "bug\n")]);
    let guilty = place.sh("git rev-parse HEAD");
    commit(&place, &[("doc/b", "B\n")]);
    place.sh("git checkout -q .");
    place.ok(&["git", "bayesect", "start", "--old", old.trim()]);
    place.ok(&[
        "git",
        "bayesect",
        "run",
        "sh",
        "-c",
        "grep lower mark.h && cat Doc/a doc/b && grep ok state",
    ]);
    let status = place.json(&["git", "bayesect", "status", "--json"]);
    assert_eq!(status["likeliest"]["commits"], json!([guilty.trim()]));
}

#[test]
fn a_sandbox_has_each_states_spelling_and_the_projects_ignored_files() {
    for (old, new) in [("Lib/a", "Lib/A"), ("Lib", "lib")] {
        let place = Place::with(&[("Lib/a", "one\n"), (".gitignore", "/deps\n*.env\n")]);
        step(&place, "mkdir -p deps/Pkg; echo x > deps/Pkg/x; echo key > Lib/my.env");
        step(&place, "echo 1 > note");
        step(&place, &rename(old, new));
        step(&place, "echo 2 > note");
        let test = "cat */my.env deps/*/x || exit 125; ls | grep -x Lib && ls Lib | grep -x a";
        let test = if folds_case(&place) { test } else { &test.replace("*/my.env", "") };
        for package in ["pkg", "PKG"] {
            let found = place.json(&["agentbisect", "find", "--json", test]);
            assert_eq!(found["culprit"]["step"]["number"], 2, "{found}");
            let runs = found["runs"].as_array().unwrap();
            assert!(runs.iter().all(|run| run["exit_code"] != 125), "{found}");
            place.sh(&rename("deps/*", &format!("deps/{package}")));
        }
    }
}

#[test]
fn a_file_that_the_agent_spells_otherwise_is_still_that_file() {
    let accented = format!("src/{DECOMPOSED}.py");
    let place = Place::with(&[("src/Foo.py", &numbered("foo", 9)), (&accented, &numbered("cafe", 7))]);
    let foo = misspelled(&place, "src/Foo.py", "SRC/foo.py");
    place.start_session();
    place.shell_call("case", &format!("cat {foo}"));
    place
        .shell_call("form", &format!("cat {}", misspelled(&place, &accented, &format!("src/{COMPOSED}.py"))));
    assert_eq!(lines_read(&place), ["src/Foo.py 9".to_owned(), format!("{accented} 7")]);

    let shop = misspelled(&place, "shop", "Shop");
    for (id, file) in [("edit", foo), ("new", misspelled(&place, "src/new.py", "Src/new.py"))] {
        let input = json!({"file_path": place.home.join(shop).join(file), "content": "new\n"});
        let call = json!({"tool_name": "Write", "tool_use_id": id, "tool_input": input});
        place.fire("claude", "PreToolUse", call.clone());
        place.write(file, "new\n");
        place.fire("claude", "PostToolUse", call);
    }
    place.shell_call("after", "./nothing");
    assert_eq!(place.changes(), ["edit: src/Foo.py", "new: src/new.py"]);
}

#[test]
fn a_transcript_from_a_mac_is_replayed_whatever_its_spelling() {
    let place = Place::with(&[("src/Foo.py", &numbered("foo", 9)), ("Bar.py", &numbered("bar", 5))]);
    let mut session = Transcript::new(&place, "s1");
    session.cwd = "/Users/dev/shop".into();
    session.prompt("go").read("read", "src/Foo.py").edit("edit", "src/Foo.py", "foo_3 =", "three =");
    session.call("move", "Bash", json!({"command": "mv Bar.py bar.py"}), || {
        place.sh(&rename("Bar.py", "bar.py"))
    });
    session.edit("again", "bar.py", "bar_2 =", "two =");
    let text = place.read(&session.path).replace("src/Foo.py", "SRC/foo.py").replace("/bar.py", "/BAR.py");
    place.write(&session.path, text);
    session.backfill();
    assert_eq!(place.changes(), ["edit: src/Foo.py", "move: Bar.py bar.py", "again: bar.py"]);
    assert!(place.steps().iter().all(|step: &Value| step["state"] == "replayed"));
    assert_eq!(lines_read(&place), ["src/Foo.py 8"]);
}

#[test]
fn ignore_rules_overlook_case_where_git_does() {
    for (setting, changes) in [("true", "c: a"), ("false", "c: KEY.ENV a")] {
        let place = Place::with(&[(".gitignore", "*.env\n")]);
        place.ok(&["git", "config", "core.ignoreCase", setting]);
        place.start_session();
        place.shell_call("c", "echo key | tee KEY.ENV > a");
        assert_eq!(place.changes(), [changes]);
    }
}
