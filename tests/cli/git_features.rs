//! Commits are read as a checkout would write them: with filters, submodules, sparse checkouts,
//! partial clones and reftables.

use serde_json::json;

use crate::support::Place;

const ROT13: &str = "git config filter.rot.required true
    git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'touch ~/smudged; tr a-z n-za-m'";

/// Commits `good` (tagged so), 1, 2, `bad` (tagged so), 4 and 5. `changes` has a script for each.
fn history(place: &Place, changes: [&str; 6]) {
    for (number, change) in changes.iter().enumerate() {
        place.sh(&format!("{change}\necho {number} > count; git add -A; git commit -qm {number}"));
    }
    place.sh("git tag good HEAD~5; git tag bad HEAD~2");
}

fn repository(setup: &str) -> Place {
    let place = Place::new();
    place.sh(&format!("git config --global protocol.file.allow always; {setup}"));
    place
}

#[track_caller]
fn assert_bayesect_finds_bad(place: &Place, test: &str) {
    let refs = || place.sh("git for-each-ref refs/heads refs/tags refs/remotes");
    let before = refs();
    place.ok(&["git", "bayesect", "start", "--old", "good"]);
    place.ok(&["git", "bayesect", "run", "sh", "-c", test]);
    let status = place.json(&["git", "bayesect", "status", "--json"]);
    assert_eq!(status["likeliest"]["commits"], json!([place.sh("git rev-parse bad").trim()]), "{status}");
    place.ok(&["git", "bayesect", "reset"]);
    assert_eq!((place.sh("git branch --show-current"), refs()), ("main\n".into(), before));
}

/// The files that `commit-delta` saw as changed, and those that it blames.
#[track_caller]
fn delta(place: &Place, test: &str) -> (u64, Vec<String>) {
    place.ok(&["commit-delta", "--json", "../delta.json", "--", "sh", "-c", test]);
    let report: serde_json::Value = serde_json::from_str(&place.read("../delta.json")).unwrap();
    let hunks = report["minimal"].as_array().unwrap().iter();
    (
        report["stats"]["input_files"].as_u64().unwrap(),
        hunks.map(|hunk| hunk["path"].as_str().unwrap().into()).collect(),
    )
}

fn filtered_history(place: &Place, attribute: &str) {
    let start = format!("echo '*.dat {attribute}' > .gitattributes; echo model one > m.dat; echo 2 > rate");
    history(place, [&start, "echo model two > m.dat", "", "echo 3 > rate", "echo model three > m.dat", ""]);
}

#[test]
fn old_versions_of_a_filtered_file_are_smudged() {
    let place = repository(&format!("git init -q; {ROT13}"));
    filtered_history(&place, "filter=rot");
    assert_bayesect_finds_bad(&place, "grep -q model m.dat && grep -q 2 rate");

    place.sh("echo other >> m.dat; echo 4 > rate");
    assert_eq!(delta(&place, "grep -q model m.dat && grep -q 3 rate"), (2, vec!["rate".into()]));
    place.sh("git checkout rate; agentbisect snapshot");
    assert_eq!(place.json(&["agentcov", "summary", "--json", "--diff", "HEAD"])["total_lines"], 1);
}

#[test]
#[ignore = "needs git-lfs"]
fn real_git_lfs_gives_each_commit_its_own_files() {
    let place = repository("git init -q; git lfs install");
    filtered_history(&place, "filter=lfs diff=lfs merge=lfs -text");
    assert!(place.sh("git show HEAD:m.dat").starts_with("version "));
    assert_bayesect_finds_bad(&place, "grep -q model m.dat && grep -q 2 rate");
    place.sh("echo other >> m.dat; echo 4 > rate");
    assert_eq!(delta(&place, "grep -q model m.dat && grep -q 3 rate"), (2, vec!["rate".into()]));
}

#[test]
fn a_search_stops_when_a_required_filter_fails() {
    let place = repository(&format!("git init -q; {ROT13}"));
    filtered_history(&place, "filter=rot");
    place.sh("echo other >> m.dat; git config filter.rot.smudge false");
    let ran = place.run(&["commit-delta", "--", "false"]);
    assert!(ran.code != 0 && ran.stderr.contains("smudge filter rot failed"), "{ran:?}");
}

#[test]
fn backfill_applies_filters_but_a_report_runs_none() {
    let place = repository(&format!(
        "git init -q; {ROT13}; echo '*.dat filter=rot' > .gitattributes; echo model > m.dat
        git add -A; GIT_COMMITTER_DATE=2020-01-01T00:00:00Z git commit -qm start; echo other > m.dat"
    ));
    place.ok(&["agentcov", "report", "--format", "json"]);
    place.ok(&["agentcov", "refresh"]);
    assert!(!place.home.join("smudged").exists());

    let used = json!({"type": "tool_use", "id": "write", "name": "Bash", "input": {"command": "echo other > m.dat"}});
    let result = json!({"type": "tool_result", "tool_use_id": "write", "content": ""});
    let rows = [("assistant", used), ("user", result)].map(|(kind, block)| {
        let row = json!({"type": kind, "uuid": kind, "sessionId": "past", "cwd": place.root,
            "timestamp": "2021-01-01T00:00:00Z", "message": {"role": kind, "content": [block]}});
        format!("{row}\n")
    });
    place.write("../past.jsonl", rows.concat());
    place.ok(&["agentbisect", "backfill", "--path", "../past.jsonl"]);
    place.ok(&["agentbisect", "fork", "0", "--session", "past", "--into", "../start"]);
    assert_eq!(place.read("../start/m.dat"), "model\n");
}

#[test]
fn files_outside_a_sparse_checkout_are_not_deletions() {
    for patterns in ["app/deep", "--sparse-index app/deep", "--no-cone '/app/deep/*'"] {
        let place = Place::with(&[
            ("app/deep/rate", "2\n"),
            ("app/deep/gone", "x\n"),
            ("app/b/x", ""),
            ("far/x", ""),
        ]);
        place.sh(&format!("git sparse-checkout set {patterns}; echo 3 > app/deep/rate; rm app/deep/gone"));
        assert_eq!(delta(&place, "grep -q 2 app/deep/rate"), (2, vec!["app/deep/rate".into()]), "{patterns}");
    }
}

#[test]
fn a_partial_clone_fetches_what_old_commits_need() {
    for filter in ["blob:none", "tree:0"] {
        let place = repository("git init -q; git config uploadpack.allowFilter true");
        history(&place, ["mkdir lib; echo 2 > lib/rate", "", "", "echo 3 > lib/rate", "", ""]);
        place.sh(&format!("mkdir ../origin; mv .git ../origin; rm -r *; git clone -q --filter={filter} file://$HOME/origin ."));
        assert_bayesect_finds_bad(&place, "grep -q 2 lib/rate");
    }
}

#[test]
fn a_submodule_is_at_the_commit_that_each_commit_records() {
    let place = repository(
        "git init -q ../lib; cd ../lib; echo 2 > rate; git add -A; git commit -qm good; cd ../shop; git init -q",
    );
    let bump = "(cd ../lib; echo 3 > rate; git commit -qam bad); git -C lib pull -q";
    history(&place, ["git submodule -q add ../lib lib", "", "", bump, "", ""]);
    assert_bayesect_finds_bad(&place, "grep -q 2 lib/rate");

    place.sh("git -C lib checkout -q HEAD~; echo note > notes");
    assert_eq!(delta(&place, "grep -q 3 lib/rate"), (2, vec!["lib/rate".into()]));
}

#[test]
fn a_reftable_is_read_through_git() {
    let place = repository("");
    if place.run(&["git", "init", "-q", "--ref-format=reftable"]).code != 0 {
        // Git before 2.45 cannot make one, so its users have none.
        return;
    }
    history(&place, ["echo 2 > rate", "", "", "echo 3 > rate", "", ""]);
    assert_bayesect_finds_bad(&place, "grep -q 2 rate");

    let git = agentcov::repo::Git::open(&agentcov::repo::Worktree::discover(&place.root).unwrap())
        .unwrap()
        .unwrap();
    let commits =
        Vec::from_iter(git.checkouts().iter().take(6).map(|checkout| format!("{}\n", checkout.commit)));
    assert_eq!(commits.concat(), place.sh("git rev-list --reverse main"));
    assert_eq!((git.branch(), git.tips(&["refs/tags/"]).len()), (Some("main".into()), 2));

    place.sh("echo 4 > rate; agentbisect snapshot");
    assert_eq!(delta(&place, "grep -q 3 rate"), (1, vec!["rate".into()]));
    assert_eq!(place.json(&["agentcov", "summary", "--json", "--diff", "HEAD"])["total_lines"], 1);
}
