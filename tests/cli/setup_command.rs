//! `--setup`, the default install, and the places in which a sandbox must work. The package managers
//! here are stand-ins. `package_managers` has the real ones.

use std::os::unix::fs::MetadataExt;

use serde_json::Value;

use crate::support::Place;

/// Installs by copying the lock file, and logs each call in the home folder.
const NPM: &str = r#"echo "$1" >> ~/installs; [ ! -e ~/offline ] || { echo "npm error no network"; exit 1; }
mkdir -p node_modules; rm -f node_modules/*; cp package-lock.json node_modules/version; touch -d 2000-01-01 node_modules/version"#;
const CONFIRMED: &str = "CONFIRMED_FIRST_REGRESSION";
const NEEDS_ONE: &str = "grep -q one node_modules/version";

fn add_program(place: &Place, name: &str, script: &str) {
    place.write(format!("../bin/{name}"), format!("#!/bin/sh\n{script}\n"));
    place.sh(&format!("chmod +x ~/bin/{name}"));
}

/// Each script is a step.
fn record(place: &Place, steps: &[&str]) {
    for step in [""].iter().chain(steps) {
        place.sh(&format!("PATH=~/bin:$PATH; {step}\nagentbisect snapshot; rm -f ~/installs"));
    }
}

/// The output of a search, with the stand-ins on the path.
fn run(place: &Place, words: &[&str]) -> crate::support::Ran {
    place.run(&[&["sh", "-c", r#"PATH=~/bin:$PATH exec "$@""#, "sh"], words].concat())
}

fn find(place: &Place, words: &[&str]) -> Value {
    let ran =
        run(place, &[&["agentbisect", "find", "--json", "--deterministic", "--no-html"], words].concat());
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

/// The classification, and the culprit's step.
fn answer(found: &Value) -> (&str, Option<u64>) {
    (found["classification"].as_str().unwrap(), found["culprit"]["step"]["number"].as_u64())
}

fn last_note(found: &Value) -> &str {
    found["notes"].as_array().unwrap().last().unwrap().as_str().unwrap()
}

fn with_npm() -> Place {
    let place = Place::with(&[("package.json", "{}\n"), ("package-lock.json", "one\n"), ("code", "good\n")]);
    add_program(&place, "npm", NPM);
    place.sh("echo node_modules >> .git/info/exclude; ~/bin/npm ci");
    place
}

const UPGRADE: &str = "echo two > package-lock.json; npm ci";

#[test]
fn an_upgrade_is_named_and_is_installed_only_in_the_sandbox() {
    let place = with_npm();
    record(&place, &["touch a", UPGRADE, "touch b"]);
    let before = place.contents();
    let found = find(&place, &[NEEDS_ONE]);
    assert_eq!((answer(&found), &found["culprit"]["undo_fixes"]), ((CONFIRMED, Some(2)), &Value::Bool(true)));
    insta::assert_snapshot!(last_note(&found), @r"A lock file changed, so each snapshot's dependencies were installed in the sandbox with `npm ci --prefer-offline --no-audit --no-fund`. `--no-setup` turns that off.");
    assert_eq!(place.contents(), before);

    // The same sandbox must not keep the old version, although it has the same size and time.
    place.sh("rm ~/installs");
    assert_eq!(answer(&find(&place, &["--no-setup", NEEDS_ONE])), ("INCONCLUSIVE", None));
    assert!(!place.home.join("installs").exists());
}

#[test]
fn a_step_that_only_met_the_later_upgrade_is_not_blamed() {
    let place = with_npm();
    record(&place, &[&format!("echo '{NEEDS_ONE}' > code"), "touch a", UPGRADE]);
    assert_eq!(answer(&find(&place, &["grep -q good code || sh code"])), (CONFIRMED, Some(3)));
}

#[test]
fn nothing_is_installed_unless_a_state_with_another_lock_file_fails() {
    let place = with_npm();
    record(&place, &[UPGRADE, "echo bad > code"]);
    assert_eq!(answer(&find(&place, &["grep -q good code"])), (CONFIRMED, Some(2)));
    assert!(!place.home.join("installs").exists());
}

#[test]
fn without_a_network_the_search_goes_on_with_todays_dependencies() {
    let place = with_npm();
    record(&place, &["echo bad > code", UPGRADE]);
    place.write("../offline", "");
    let found = find(&place, &["grep -q good code"]);
    assert_eq!(answer(&found).1, Some(1));
    insta::assert_snapshot!(last_note(&found), @r"The setup command `npm ci --prefer-offline --no-audit --no-fund` failed (npm error no network), so every snapshot was tested with your current dependencies.");
    assert_eq!(answer(&find(&place, &[NEEDS_ONE])), ("INCONCLUSIVE", None));
}

#[test]
fn an_install_does_not_follow_a_link_to_shared_dependencies() {
    let place = with_npm();
    place.sh("mv node_modules ../shared; ln -s ../shared node_modules");
    record(&place, &[UPGRADE]);
    let changed = || {
        place.home.join("shared/version").metadata().map(|file| (file.ctime(), file.ctime_nsec())).unwrap()
    };
    let before = changed();
    assert_eq!(answer(&find(&place, &[NEEDS_ONE])), (CONFIRMED, Some(1)));
    assert_eq!(changed(), before);
}

#[test]
fn commit_delta_and_bayesect_install_too() {
    let place = with_npm();
    place.sh(&format!("PATH=~/bin:$PATH; git tag good; touch a; {UPGRADE}"));
    run(&place, &["commit-delta", "--json", "../delta.json", "--", "sh", "-c", NEEDS_ONE]).exits(0);
    let report: Value = serde_json::from_str(&place.read("../delta.json")).unwrap();
    assert_eq!(
        (&report["minimal"][0]["path"], &report["stats"]["output_files"]),
        (&"package-lock.json".into(), &1.into())
    );

    place.sh("git add a; git commit -qm a; git commit -qam upgrade; git commit -q --allow-empty -m later
              git bayesect start --old good");
    run(&place, &["git", "bayesect", "run", "sh", "-c", NEEDS_ONE]).exits(0);
    let status = place.json(&["git", "bayesect", "status", "--json"]);
    assert_eq!(status["likeliest"]["commits"][0], place.sh("git rev-parse main~").trim());
}

const GENERATE: &str = "echo ran >> ~/runs; mkdir -p made; cp schema made/code; cp schema made.txt";

fn with_generated_code() -> Place {
    let place = Place::with(&[(".gitignore", "made*\n"), ("schema", "good\n")]);
    place.sh("mkdir made; cp schema made/code");
    record(&place, &["touch a", "touch b", "echo bad | tee schema made/code", "touch c", "touch d"]);
    place
}

#[test]
fn a_setup_command_runs_when_its_inputs_differ_and_its_output_is_kept() {
    let place = with_generated_code();
    let test = "cat schema >> ~/tested; grep -q good made/code && grep -q good made.txt";
    let found = find(&place, &["--setup", GENERATE, "--setup-input", "schema", test]);
    assert_eq!(answer(&found), (CONFIRMED, Some(3)));
    assert_eq!(place.sh("uniq ~/tested | wc -l"), place.sh("wc -l < ~/runs"));
    assert_eq!((place.read("made/code"), place.root.join("made.txt").exists()), ("bad\n".into(), false));

    // The next search has the user's files again.
    assert_eq!(answer(&find(&place, &["grep -q bad made/code && test ! -e made.txt"])).0, "NO_REGRESSION");
}

#[test]
fn the_setting_is_used_unless_it_is_turned_off() {
    let place = with_generated_code();
    place.sh("echo .agentcov.toml >> .git/info/exclude");
    place.write(".agentcov.toml", format!("setup = '{GENERATE}'\nsetup_inputs = ['sch*']"));
    assert_eq!(answer(&find(&place, &["--no-setup", "grep -q good made/code"])), ("INCONCLUSIVE", None));
    assert!(!place.home.join("runs").exists());
    assert_eq!(answer(&find(&place, &["grep -q good made/code"])), (CONFIRMED, Some(3)));
}

#[test]
fn a_setup_command_that_rewrites_tracked_files_does_so_for_every_run() {
    let place = Place::with(&[("stamp", "stale\n"), ("code", "good\n")]);
    record(&place, &["touch a", "echo bad > code", "touch b"]);
    let found = find(&place, &["--setup", "echo fresh > stamp", "grep -q fresh stamp && grep -q good code"]);
    assert_eq!(answer(&found), (CONFIRMED, Some(2)));
}

#[test]
fn a_state_whose_setup_fails_is_not_tested() {
    let place = with_generated_code();
    let found = find(&place, &["--setup", "echo error: no compiler; false", "touch ~/tested; false"]);
    assert_eq!(answer(&found), ("INCONCLUSIVE", None));
    insta::assert_snapshot!(last_note(&found), @r"The setup command `echo error: no compiler; false` failed (error: no compiler), so 1 run(s) did not test their snapshot.");
    assert!(!place.home.join("tested").exists());
    insta::assert_snapshot!(place.shown(&["agentbisect", "find", "--setup-input", "schema", "false"]), @r"
    --- stderr
    agentbisect: error: --setup-input needs a setup command
    hint: give one with --setup
    --- exit 2
    ");
}

#[test]
fn a_tool_that_finds_its_environment_by_the_projects_path_gets_the_real_one() {
    let place = Place::with(&[("code", "good\n")]);
    place
        .sh("mkdir -p ~/envs/$(pwd | cksum | tr -d ' '); touch ~/envs/$(pwd | cksum | tr -d ' ')/pyvenv.cfg");
    let poetry = r#"environment=${VIRTUAL_ENV:-~/envs/$(pwd | cksum | tr -d ' ')}
        [ -d "$environment" ] || { echo "Command not found: $2"; exit 1; }
        if [ "$1" = env ]; then echo "$environment"; else shift; exec "$@"; fi"#;
    add_program(&place, "poetry", poetry);
    record(&place, &["touch a", "echo bad > code"]);
    assert_eq!(answer(&find(&place, &["poetry run grep -q good code"])), (CONFIRMED, Some(2)));
}

#[test]
fn a_relative_path_into_the_home_folder_works_from_a_project_outside_it() {
    let place = Place::with(&[("code", "good\n")]);
    place.write("../user/.tool/cache", "");
    record(&place, &["echo bad > code"]);
    let test = "cat ../user/.tool/cache && grep -q good code";
    let found = place.sh(&format!("HOME=~/user agentbisect find --json --deterministic '{test}'"));
    assert_eq!(answer(&serde_json::from_str(&found).unwrap()), (CONFIRMED, Some(1)));
}

#[test]
fn sandboxes_go_in_the_temporary_folder_when_the_cache_cannot_be_written() {
    let place = Place::with(&[("code", "good\n")]);
    record(&place, &["echo bad > code"]);
    place.sh("rm -rf ~/.cache; touch ~/.cache");
    let found = find(&place, &["grep -q good code"]);
    assert_eq!(answer(&found), (CONFIRMED, Some(1)));
    let sandbox = std::path::Path::new(found["sandbox"].as_str().unwrap()).strip_prefix(&place.home).unwrap();
    assert!(sandbox.to_str().unwrap().starts_with("agentcov-sandboxes-"), "{sandbox:?}");
    place.ok(&["commit-delta", "--", "grep", "-q", "good", "code"]);
}
