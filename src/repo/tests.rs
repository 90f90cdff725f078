//! Discovery, identity and storage, on real folders and real git repositories.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Config, Worktree};
use crate::model::{RelPath, WorktreeId};

struct Scratch {
    _folder: tempfile::TempDir,
    top: PathBuf,
}

impl Scratch {
    /// After running `script` in an empty folder.
    fn after(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Self { top: folder.path().canonicalize().unwrap(), _folder: folder };
        scratch.sh(script);
        scratch
    }

    /// With a repository in `shop`, after running `script` there.
    fn with_repository(script: &str) -> Self {
        Self::after(&format!("git init -q shop; cd shop; touch a; git add a; git commit -qm start; {script}"))
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.top).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "dev")
                .env(format!("GIT_{role}_EMAIL"), "dev@example.com");
        }
        let done = command.output().unwrap();
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    }

    fn worktree(&self, folder: &str) -> Worktree {
        Worktree::discover(&self.top.join(folder)).unwrap()
    }

    /// As `worktree`, once the store knows it.
    fn recorded(&self, folder: &str) -> Worktree {
        let worktree = self.worktree(folder);
        worktree.create_store().unwrap();
        worktree
    }

    fn path(&self, below: &str) -> String {
        self.top.join(below).to_str().unwrap().into()
    }
}

#[test]
fn the_root_is_found_from_a_subfolder_and_only_some_folders_are_projects() {
    let scratch =
        Scratch::after("mkdir -p a/.git a/src/deep b/.agentcov b/src c/src d/.hg d/src; touch a/.git/HEAD");
    for (start, root, is_project) in
        [("a/src/deep", "a", true), ("b/src", "b", true), ("c/src", "c/src", false), ("d/src", "d", true)]
    {
        let worktree = scratch.worktree(start);
        assert_eq!((worktree.is_project(), worktree.root), (is_project, scratch.top.join(root)));
    }
}

#[test]
fn projects_that_share_a_storage_folder_do_not_mix() {
    let config = Config { storage_dir: "../../records".into(), ..Config::default() };
    let [one, two] = ["/work/a/shop", "/work/b/shop"].map(|root| Worktree::new(root.into(), config.clone()));
    assert_ne!(one.storage, two.storage);
    assert_eq!([one.storage.parent(), two.storage.parent()], [Some(Path::new("/work/records")); 2]);
}

#[test]
fn a_path_is_located_through_a_link_to_the_project() {
    let scratch = Scratch::after("mkdir -p shop/src; ln -s shop alias");
    let (top, worktree) = (&scratch.top, scratch.worktree("shop"));
    assert_eq!(worktree.locate(&top.join("alias/src/new/a.py")), RelPath::new("src/new/a.py"));
    assert_eq!(worktree.locate(&top.join("alias")), Some(RelPath::root()));
    assert_eq!(worktree.locate(&top.join("other/a.py")), None);
}

#[test]
fn worktrees_share_the_store_of_the_main_one_or_of_the_bare_repository() {
    let scratch = Scratch::with_repository(
        "git worktree add -q ../linked; cd ..; git clone -q --bare shop bare.git; cd bare.git
         git worktree add -q ../one; git worktree add -q ../two",
    );
    for (folder, store) in [
        ("shop", "shop/.agentcov/store"),
        ("linked", "shop/.agentcov/store"),
        ("one", "bare.git/agentcov/store"),
        ("two", "bare.git/agentcov/store"),
    ] {
        let worktree = scratch.recorded(folder);
        assert_eq!(worktree.repository.store_dir(), scratch.top.join(store));
        assert_eq!(worktree.storage, scratch.top.join(folder).join(".agentcov"));
        assert_eq!(worktree.repository.worktrees().unwrap().len(), 2);
    }
}

#[test]
fn a_linked_worktree_obeys_the_main_ones_opt_out() {
    let scratch = Scratch::with_repository("git worktree add -q ../linked; touch ../linked/.agentcov.toml");
    for (settings, is_recorded) in [("", true), ("record = false", false), ("record = [", false)] {
        fs::write(scratch.top.join("shop/.agentcov.toml"), settings).unwrap();
        let linked = Worktree::discover_for_hook(&scratch.top.join("linked")).unwrap();
        assert_eq!(linked.is_recorded(), is_recorded, "{settings}");
    }
}

#[test]
fn an_id_follows_its_worktree_and_is_never_shared() {
    let scratch = Scratch::with_repository("git worktree add -q ../first");
    let id = scratch.recorded("first").id;
    scratch.sh("cd shop; git worktree move ../first ../moved; git worktree add -qb b ../first; cp -R ../moved ../copy");
    let ids = ["moved", "first", "copy"].map(|folder| scratch.recorded(folder).id);
    assert_eq!(ids[0], id);
    assert!(ids[1] != id && ids[2] != id && ids[1] != ids[2]);
    assert_eq!(["moved", "first", "copy"].map(|folder| scratch.worktree(folder).id), ids);
}

#[test]
fn paths_are_still_understood_after_a_removal_and_a_rename() {
    let scratch =
        Scratch::with_repository("git worktree add -q ../linked; git worktree add -q .claude/worktrees/fix");
    let (linked, unrecorded) =
        (scratch.recorded("linked").id, scratch.worktree("shop/.claude/worktrees/fix").id);
    scratch.recorded("shop");
    scratch.sh("cd shop; git worktree remove ../linked; git worktree remove .claude/worktrees/fix; mv ../shop ../store");
    let repository = scratch.recorded("store").repository;
    let map = repository.worktree_map().unwrap();
    for (folder, id) in [
        ("shop", &WorktreeId::main()),
        ("store", &WorktreeId::main()),
        ("linked", &linked),
        ("shop/.claude/worktrees/fix", &unrecorded),
    ] {
        let found = map.locate(&scratch.path(&format!("{folder}/src/a.py")));
        assert_eq!(found, Some((id.clone(), RelPath::new("src/a.py").unwrap())));
    }
    assert!(!repository.worktree(&linked).unwrap().unwrap().exists());

    scratch.sh("git init -q shop");
    assert_eq!(repository.worktree_map().unwrap().locate(&scratch.path("shop/a.py")), None);
}

#[test]
fn storage_outside_the_project_follows_a_rename_but_not_a_copy() {
    let scratch = Scratch::after("mkdir shop; echo 'storage_dir = \"../records\"' > shop/.agentcov.toml");
    scratch.recorded("shop");
    scratch.sh("mv shop renamed; cp -R renamed copy");
    assert!(!scratch.worktree("copy").repository.has_store());
    assert!(scratch.worktree("renamed").repository.has_store());
}

#[test]
fn storage_dir_takes_over_no_folder_that_holds_other_files() {
    let scratch = Scratch::with_repository(
        "mkdir -p src empty old app/reports app2/store ../documents; ln -s ../documents link
         touch src/a.py old/events.jsonl app/reports/sales.py app2/store/cart.py ../documents/thesis",
    );
    let create = |setting: &str| {
        let config = Config { storage_dir: setting.into(), ..Config::default() };
        Worktree::new(scratch.top.join("shop"), config).create_store()
    };
    let listing = || walkdir::WalkDir::new(&scratch.top).into_iter().count();
    let before = listing();
    for setting in ["src", "app", "app2", "../documents", "..", "link", "link/new", ".git", ".git/index.lock"]
    {
        assert!(create(setting).is_err(), "{setting}");
        assert_eq!(listing(), before, "{setting}");
    }
    for setting in ["empty", "old", "src/new", "../records", ".git/agentcov"] {
        create(setting).unwrap();
    }
}
