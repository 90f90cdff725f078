//! Which files count, for the whole project and for a review gate on a branch.

use serde_json::{Value, json};

use super::{calls, shop, summary};
use crate::support::Place;

fn unread_paths(place: &Place, filters: &[&str]) -> Vec<String> {
    let unread = place.json(&[&["agentcov", "unread", "--json"], filters].concat());
    let path = |file: &Value| file["path"].as_str().unwrap().to_owned();
    unread["files"].as_array().unwrap().iter().map(path).collect()
}

fn gate(place: &Place) -> i32 {
    place.run(&["agentcov", "summary", "--diff", "main...", "--fail-under", "100"]).code
}

#[test]
fn nested_folders_named_like_build_output_count_when_git_tracks_them() {
    let tracked = ["src/coverage/a.py", "src/build/a.py", "lib/dist/a.py", "dist/a.js", "web/vendor/a.js"];
    let place = Place::with(&tracked.map(|path| (path, "x\n")));
    place.write("src/build/new.py", "x\n");
    place.write("web/dist/made.js", "x\n");
    assert_eq!(
        unread_paths(&place, &[]),
        ["lib/dist/a.py", "src/build/a.py", "src/build/new.py", "src/coverage/a.py"]
    );
}

#[test]
fn code_that_is_not_text_is_named_as_left_out() {
    let place = Place::with(&[("run.js", "// \0\nrun()\n"), ("logo.png", "PNG\0")]);
    assert_eq!(summary(&place, &[])["left_out"], json!([{"path": "run.js", "reason": "unreadable"}]));
}

#[test]
fn a_branch_cannot_pass_the_gate_with_code_that_nobody_read() {
    for (path, script) in [
        ("build/deploy.py", "mkdir build; echo x > build/deploy.py"),
        ("vendor/x/x.go", "mkdir -p vendor/x; echo x > vendor/x/x.go"),
        ("deploy.ps1", r"printf '\377\376r\0m\0\n\0' > deploy.ps1"),
        ("run", r"printf '#!/bin/sh\n# \0\nrm x\n' > run"),
        ("agentcov.info", r"printf 'TN:agentcov\nrm x\n' > agentcov.info"),
        (".agentcov/run.py", "echo x > .agentcov/run.py; git add -f .agentcov/run.py"),
    ] {
        let place = shop();
        place.sh(&format!("git switch -qc topic; {script}; git add -A; git commit -qm change"));
        assert_eq!((gate(&place), unread_paths(&place, &["--diff", "main..."])), (1, vec![path.into()]));
        place.sh("for format in lcov gcov json; do agentcov report --diff main... --format $format; done");
        // Once it is merged, it is not part of the next branch.
        place.sh(
            "git checkout -q .; git clean -fdq; git switch -q main; git merge -q topic; git switch -qc next",
        );
        assert_eq!(gate(&place), 0, "{path}");
    }
}

#[test]
fn a_new_file_that_is_too_large_to_capture_fails_the_gate_unless_it_is_data() {
    let place = Place::with(&[(".agentcov.toml", "max_new_file_bytes = 10\n")]);
    place.write("logo.png", "PNG\0");
    place.write("film.mp4", "more than ten bytes\0");
    assert_eq!(gate(&place), 0);
    place.write("run.py", "print('more than ten bytes')\n");
    assert_eq!(gate(&place), 1);
    assert_eq!(summary(&place, &["--diff", "main..."])["not_text"], json!(["run.py"]));
}

#[test]
fn only_exclusions_that_the_base_has_too_apply_to_a_diff() {
    let place = Place::with(&[(".agentcov.toml", "exclude = ['docs', 'old']\n")]);
    place.start_session();
    for path in ["docs/a.md", "old/a.py", "new/a.py", "Cargo.lock"] {
        place.write(path, "x\n");
    }
    assert_eq!(unread_paths(&place, &["--diff", "main"]), ["Cargo.lock", "new/a.py"]);
    place.write(".agentcov.toml", "exclude = ['docs', 'new', '*.toml']\ninclude_lockfiles = false\n");
    assert_eq!(
        unread_paths(&place, &["--diff", "main"]),
        [".agentcov.toml", "Cargo.lock", "new/a.py", "old/a.py"]
    );
    calls(&place, &["cat .agentcov.toml", "cat Cargo.lock", "cat new/a.py", "cat old/a.py"]);
    assert_eq!(gate(&place), 0);
}

#[test]
fn reads_that_a_branch_commits_do_not_count_for_its_diff() {
    let place = Place::with(&[("a.py", "x\n")]);
    place.write("new.py", "x\n");
    place.write(
        ".agentcov/events.jsonl",
        "{\"file\": \"new.py\", \"ranges\": [{\"start\": 1, \"end\": 1}]}\n",
    );
    assert_eq!(gate(&place), 0);
    place.sh("git switch -qc topic; git add -f new.py .agentcov/events.jsonl; git commit -qm change");
    assert_eq!(unread_paths(&place, &["--diff", "main..."]), [".agentcov/events.jsonl", "new.py"]);
}
