//! Files that are not work: other version control systems' folders, and whatever git ignores.

use std::path::Path;

use agentcov::model::{Entry, FileMode, RelPath};
use agentcov::snapshot::SnapshotStore;

use crate::support::Place;

fn started() -> Place {
    let place = Place::with(&[("a", "one\n")]);
    place.ok(&["agentbisect", "snapshot"]);
    place
}

#[test]
fn other_version_control_folders_are_in_no_state_and_survive_a_fork() {
    let place = Place::with(&[("a", "one\n"), (".svn/tracked", "old")]);
    let files = [".jj/repo/op", ".hg/store/log", "lib/.sl/state", ".svn/tracked"];
    place.ok(&["agentbisect", "snapshot"]);
    files.iter().for_each(|file| place.write(file, "history"));
    place.write("a", "two\n");
    place.ok(&["agentbisect", "snapshot"]);
    assert_eq!(place.changes(), ["snapshot: a"]);
    place.ok(&["agentbisect", "fork", "0"]);
    assert_eq!(place.read("a"), "one\n");
    assert_eq!(files.map(|file| place.read(file)), ["history"; 4]);
}

#[test]
fn the_excludes_file_counts_wherever_git_finds_its_name() {
    let include = "git config -f ~/included core.excludesFile ~/rules";
    for setting in [
        "git config core.excludesFile ~/rules".to_owned(),
        "git config core.excludesFile ../rules".into(),
        "git config --global core.excludesFile '~/rules'".into(),
        "mkdir -p ~/.config/git; cp ~/rules ~/.config/git/ignore".into(),
        "git config extensions.worktreeConfig true; git config --worktree core.excludesFile ~/rules".into(),
        format!("{include}; git config --global include.path included"),
        format!("{include}; git config --global includeIf.gitdir:~/shop/.path '~/included'"),
        format!("{include}; git config includeIf.onbranch:main.path ~/included"),
        format!(
            "{include}; git remote add origin https://example.com/shop
             git config --global 'includeIf.hasconfig:remote.*.url:https://example.com/**.path' included"
        ),
        format!("{include}; unset GIT_CONFIG_NOSYSTEM; export GIT_CONFIG_SYSTEM=~/included"),
        "export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.excludesFile GIT_CONFIG_VALUE_0=~/rules".into(),
    ] {
        let place = started();
        place.sh(&format!(
            "echo local.cfg > ~/rules; {setting}
             echo mine > local.cfg; echo two > a; git check-ignore local.cfg
             agentbisect snapshot; agentbisect fork 0"
        ));
        assert_eq!(place.changes()[0], "snapshot: a", "{setting}");
        assert_eq!([place.read("a"), place.read("local.cfg")], ["one\n", "mine\n"], "{setting}");
    }
}

#[test]
fn a_nested_repository_has_its_own_excludes() {
    let place = started();
    place.sh("git init -q lib; echo local.cfg > lib/.git/info/exclude; touch lib/local.cfg lib/b local.cfg");
    place.ok(&["agentbisect", "snapshot"]);
    assert_eq!(place.changes(), ["snapshot: lib/b local.cfg"]);
}

#[test]
fn a_fork_leaves_them_alone_even_if_an_old_state_holds_them() {
    let place = started();
    place.sh("printf 'local.cfg\\ngone.cfg\\n' > ~/rules; git config core.excludesFile ~/rules
              mkdir .jj; echo new | tee .jj/op local.cfg a; agentbisect snapshot");
    let snapshots = SnapshotStore::open(&place.root.join(".agentcov/store/shadow_git")).unwrap();
    let old = Entry { mode: FileMode::Regular, blob: snapshots.put_blob(b"old\n").unwrap() };
    let files =
        [".jj/op", ".jj/gone", "local.cfg", "gone.cfg"].map(|path| (RelPath::new(path).unwrap(), Some(old)));
    let start = place.steps()[0]["tree"].as_str().unwrap().parse().unwrap();
    let tree = snapshots.edit_tree(start, &files).unwrap();
    snapshots.flush().unwrap();
    place.sql(&format!("UPDATE steps SET tree = '{tree}' WHERE number = 0"));

    let mut expected = place.contents();
    expected.get_mut(Path::new("a")).unwrap().1 = b"one\n".into();
    place.ok(&["agentbisect", "fork", "0"]);
    assert_eq!(place.contents(), expected);
}

#[test]
fn a_file_that_becomes_too_large_or_ignored_is_not_shown_as_deleted() {
    let place = Place::with(&[("grows", "1\n"), ("goes", "2\n")]);
    place.write("hidden", "3\n");
    place.start_session();
    place.shell_call("all", "truncate -s 65M grows; echo hidden >> .git/info/exclude; rm goes");
    let diff = place.run(&["agentbisect", "diff", "1"]);
    insta::assert_snapshot!(diff.stderr + &diff.stdout, @r"
    warning: grows is left out: it was there, but ignored or too large to be captured
    warning: hidden is left out: it was there, but ignored or too large to be captured
    diff --git a/goes b/goes
    deleted file mode 100644
    index 0cfbf08..0000000
    --- a/goes
    +++ /dev/null
    @@ -1,1 +0,0 @@
    -2
    ");

    place.shell_call("shrink", "echo 1 > grows");
    place.shell_call("delete", "rm grows");
    assert_eq!(place.ok(&["agentbisect", "diff", "2", "1"]), "");
    assert!(place.ok(&["agentbisect", "diff", "3"]).starts_with("diff --git a/grows b/grows\ndeleted"));
}

#[test]
fn a_fork_stops_if_it_cannot_tell_which_files_were_not_captured() {
    let place = started();
    place.sh("echo x > new; agentbisect snapshot
              mkdir \"$(dirname \"$(find .agentcov -name last-capture)\")/surfaced\"");
    insta::assert_snapshot!(place.shown(&["agentbisect", "fork", "0"]), @r"
    --- stderr
    agentbisect: error: cannot read ~/shop/.agentcov/store/worktrees/main/surfaced: Is a directory (os error 21)
    --- exit 2
    ");
    assert_eq!(place.read("new"), "x\n");
}
