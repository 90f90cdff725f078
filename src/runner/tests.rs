//! Sandboxes against the disk.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::rc::Rc;

use proptest::prelude::*;

use super::*;
use crate::model::{Entry, FileMode, RelPath, TreeId};
use crate::repo::Config;
use crate::repo::Worktree;
use crate::snapshot::SnapshotStore;

struct Scratch {
    _top: tempfile::TempDir,
    home: PathBuf,
    root: PathBuf,
    snapshots: SnapshotStore,
}

impl Scratch {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        let home = top.path().canonicalize().unwrap();
        fs::create_dir(home.join("shop")).unwrap();
        Self {
            _top: top,
            root: home.join("shop"),
            snapshots: SnapshotStore::open(&home.join("ledger")).unwrap(),
            home,
        }
    }

    fn variables(&self) -> BTreeMap<OsString, OsString> {
        let who = ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "EMAIL"].map(|name| (name, "dev".into()));
        let inherited =
            ["PATH", "PYENV_ROOT"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
        inherited
            .chain(who)
            .chain([("HOME", self.home.clone().into())])
            .map(|(name, value)| (name.into(), value))
            .collect()
    }

    /// Runs a script in the real project.
    fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let done = shell
            .args(["-ec", script])
            .env_clear()
            .envs(self.variables())
            .current_dir(&self.root)
            .output()
            .unwrap();
        assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8(done.stdout).unwrap()
    }

    /// A state that is not on disk. Content that starts with `->` is a link's target.
    fn tree(&self, files: &[(&str, &str)]) -> TreeId {
        let entry = |content: &str| {
            let (mode, content) =
                content.strip_prefix("->").map_or((FileMode::Regular, content), |to| (FileMode::Link, to));
            Some(Entry { mode, blob: self.snapshots.put_blob(content.as_bytes()).unwrap() })
        };
        let files: Vec<_> =
            files.iter().map(|(path, content)| (RelPath::new(*path).unwrap(), entry(content))).collect();
        self.snapshots.edit_tree(TreeId::empty(), &files).unwrap()
    }

    /// A state that is also written into the real project.
    fn present(&self, files: &[(&str, &str)]) -> TreeId {
        let tree = self.tree(files);
        self.snapshots.lay_out(&self.root, &self.snapshots.diff(TreeId::empty(), tree).unwrap()).unwrap();
        tree
    }

    fn setup(&self, script: &str) -> Setup {
        let worktree = Worktree::new(self.root.clone(), Config::default());
        let setup =
            Setup::new(&worktree, TestCommand::Shell(script.into()), Some(&self.home.join("pool"))).unwrap();
        Setup { variables: self.variables(), ..setup }
    }

    fn log(&self, setup: Setup, present: TreeId) -> RunLog<Sandboxes<'_>> {
        RunLog::new(Sandboxes::new(&self.snapshots, present, setup).unwrap(), Policy::default(), false)
    }

    fn outputs(&self, setup: Setup, present: TreeId, trees: &[TreeId]) -> Vec<String> {
        outputs(&mut self.log(setup, present), trees).unwrap()
    }

    /// Every file of the real project, `.git` included.
    fn bytes(&self) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
        let entries = walkdir::WalkDir::new(&self.root).into_iter().flatten();
        entries.map(|entry| (entry.path().to_owned(), fs::read(entry.path()).ok())).collect()
    }
}

fn outputs(log: &mut RunLog<Sandboxes<'_>>, trees: &[TreeId]) -> anyhow::Result<Vec<String>> {
    let subjects: Vec<_> = trees.iter().copied().map(Subject::tree).collect();
    Ok(log.run_all(&subjects, &Target::any())?.iter().map(|run: &Rc<Run>| run.output.clone()).collect())
}

#[test]
fn a_run_sees_ignored_files_and_whatever_it_damages_is_put_back() {
    let here = Scratch::new();
    let present = here.present(&[("a", "1\n"), ("lib/b", "2\n")]);
    here.shell("echo key > .env; mkdir data node_modules; echo 3 > data/c; echo 4 > node_modules/d");
    let before = here.bytes();
    let script = "cat a lib/b .env data/c node_modules/d; ls -A . data; echo 9 > a; echo bad > .env; \
                  rm -r lib node_modules data/c; ln -s $AGENTCOV_SANDBOX_OF/lib lib; touch left data/left";
    let outputs = here.outputs(here.setup(script), present, &[present; 3]);
    assert!(outputs[0].starts_with("1\n2\nkey\n3\n4\n"), "{outputs:?}");
    assert_eq!(outputs, [outputs[0].as_str(); 3]);
    assert_eq!(here.bytes(), before);
}

#[test]
fn damage_is_put_back_in_a_project_so_large_that_its_folders_are_watched() {
    let here = Scratch::new();
    let names = Vec::from_iter((0..sandbox::FEWEST_WATCHED).map(|n| format!("many/{}/{n}", n % 50)));
    let mut files = Vec::from_iter(names.iter().map(|name| (name.as_str(), "")));
    files.extend([("top", "1\n"), ("a/in/f", "2\n"), ("b/in/f", "3\n")]);
    let present = here.tree(&files);
    files.push(("new/f", "4\n"));
    let later = here.tree(&files);
    here.present(&files[files.len() - 4..files.len() - 1]);
    let script = "cat top a/in/f b/in/f new/f; test -x a/in/f && echo mode; . ~/damage";
    let mut log = here.log(here.setup(script), present);
    outputs(&mut log, &[present]).unwrap();
    for damage in [
        "echo 9 > new/f; echo 9 > top",
        "chmod +x a/in/f",
        "python3 -c \"import mmap; f = open('b/in/f', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 57\"",
        "mv a c; mv b a; mv c b",
        "echo 9 > a/in/f",
        "rm -r b/in; echo 9 > other; mv other a/in/f",
        "echo 9 > b/in/f",
        // More writes than the kernel keeps.
        "for n in $(seq 9000); do echo > x; echo > y; done; echo 9 > new/f",
        "",
    ] {
        fs::write(here.home.join("damage"), damage).unwrap();
        assert_eq!(outputs(&mut log, &[later]).unwrap(), ["1\n2\n3\n4\n"], "before {damage}");
    }
}

#[test]
fn a_later_search_rewrites_nothing_but_what_changed() {
    let here = Scratch::new();
    let present = here.present(&[("a", "1\n")]);
    here.shell("mkdir node_modules; echo 1 > node_modules/same; echo old > node_modules/new; touch node_modules/gone; sleep 0.05");
    let search = || {
        let script = "cat node_modules/*; ls node_modules; mkdir -p out; echo x >> out/n; cat out/n";
        let mut log = here.log(here.setup(script), present);
        let output = outputs(&mut log, &[present]).unwrap().remove(0);
        let changed =
            |name| log.executor().sandbox_folder().unwrap().join(name).metadata().unwrap().ctime_nsec();
        (output, ["a", "node_modules/same"].map(changed))
    };
    let (_, times) = search();
    here.shell("cd node_modules; rm gone; echo NEW > next; touch -r new next; mv next new");
    assert_eq!(search(), ("NEW\n1\nnew\nsame\nx\nx\n".to_owned(), times));
}

#[test]
fn sources_are_younger_than_any_output_built_from_another_state() {
    let here = Scratch::new();
    let (present, earlier) = (here.present(&[("value", "new\n")]), here.tree(&[("value", "old\n")]));
    let build =
        || here.setup("[ -z \"$(find value -newer out/value)\" ] || cp value out/value; cat out/value");
    here.shell("mkdir out; echo stale > out/value");
    assert_eq!(here.outputs(build(), present, &[present, earlier, present]), ["new\n", "old\n", "new\n"]);
    here.shell("echo staler > out/value");
    assert_eq!(here.outputs(build(), present, &[present]), ["new\n"]);
}

#[test]
fn bytecode_does_not_outlive_its_source() {
    let here = Scratch::new();
    let (present, earlier) =
        (here.present(&[("m.py", "print(1)"), ("p/a.py", "")]), here.tree(&[("m.py", "print(2)")]));
    let outputs = here.outputs(
        here.setup("python3 -uc 'import m, p.a' 2>&1 | grep -o '^[12M]'"),
        present,
        &[present, earlier, present],
    );
    assert_eq!(outputs, ["1\n", "2\nM\n", "1\n"]);
}

#[test]
fn nothing_leads_back_to_the_project() {
    let here = Scratch::new();
    let real = here.root.display();
    let script = format!("#!/bin/sh\ncd {real}/sub && cat ../value");
    let link = format!("->{real}/value");
    let files = |value| [("value", value), ("sub/run.sh", script.as_str()), ("sub/link", link.as_str())];
    let (present, earlier) = (here.present(&files("new ")), here.tree(&files("old ")));
    here.shell(
        "mkdir ../beside; printf near > ../beside/x; ln -s shop ../alias; ln -s $HOME/alias/value ignored",
    );
    let mut setup = here.setup(&format!("sh run.sh; cat link ../ignored {real}/value ~/shop/value $AT/value ../../shop/value ../../beside/x; pwd"));
    setup.cwd = RelPath::new("sub").unwrap();
    setup.variables.insert("AT".into(), here.root.clone().into());
    assert_eq!(here.outputs(setup, present, &[earlier]), [format!("{}near{real}/sub\n", "old ".repeat(7))]);
}

#[test]
fn git_works_in_a_sandbox_and_its_submodules_and_writes_nothing_real() {
    let here = Scratch::new();
    here.shell(
        "git init -q ../lib; echo 1 > ../lib/b; git -C ../lib add b; git -C ../lib commit -qm inner; git init -q; \
         echo 1 > a; git -c protocol.file.allow=always submodule -q add ../lib; git add a; git commit -qm outer",
    );
    let modules = fs::read_to_string(here.root.join(".gitmodules")).unwrap();
    let present = here.present(&[("a", "2\n"), ("lib/b", "1\n"), (".gitmodules", &modules)]);
    let before = here.bytes();
    let mut setup = here.setup(
        "git log --format=%s; git status --short; git tag; git commit -qam mine; git tag v1; \
         cd lib; git log --format=%s; git rm -q b; git commit -qm mine",
    );
    setup.variables.insert("GIT_DIR".into(), here.root.join(".git").into());
    assert_eq!(here.outputs(setup, present, &[present; 2]), ["outer\n M a\ninner\n"; 2]);
    assert_eq!(here.bytes(), before);
}

#[test]
fn a_linked_work_tree_can_be_searched_but_is_not_copied_with_the_main_one() {
    let mut here = Scratch::new();
    let present = here.present(&[("a", "1")]);
    here.shell("git init -q; git add a; git commit -qm first; git worktree add -qb side .trees/side");
    assert_eq!(here.outputs(here.setup("ls -A .trees/side"), present, &[present]), [""]);
    let (before, main) = (here.bytes(), here.root.clone());
    here.root = main.join(".trees/side");
    let script = "git branch --show-current; git commit -qm mine --allow-empty; git -C ../.. tag v1";
    assert_eq!(here.outputs(here.setup(script), present, &[present]), ["side\n"]);
    here.root = main;
    assert_eq!(here.bytes(), before);
}

#[test]
fn editable_installs_import_the_state_under_test() {
    let finder = "import sys, importlib.util as u\nMAPPING = {'m': '$PWD/src/m.py'}\nclass F:\n    \
                  def find_spec(n, *_): return u.spec_from_file_location(n, MAPPING[n]) if n in MAPPING else None\n\
                  sys.meta_path.append(F)";
    let installs = [
        "echo $PWD/src > $site/m.pth".to_owned(),
        format!("echo import __editable___m > $site/m.pth; echo \"{finder}\" > $site/__editable___m.py"),
    ];
    let user_site = "site=$(python3 -c 'import site; print(site.getusersitepackages())'); mkdir -p $site";
    let venv = |at| format!("python3 -m venv --without-pip {at}; site=$(echo {at}/lib/*/site-packages)");
    for install in &installs {
        for (place, python) in [
            (venv(".venv"), ". .venv/bin/activate; python -I"),
            (venv("../env"), "~/env/bin/python -I"),
            (user_site.to_owned(), "PYTHONPATH=other python3"),
        ] {
            let here = Scratch::new();
            let (present, earlier) =
                (here.present(&[("src/m.py", "print(1)")]), here.tree(&[("src/m.py", "print(2)")]));
            here.shell(&format!("{place}; {install}"));
            let outputs = here.outputs(here.setup(&format!("{python} -c 'import m'")), present, &[earlier]);
            assert_eq!(outputs, ["2\n"], "{python}: {install}");
        }
    }
}

#[test]
fn cargo_does_not_build_into_a_folder_that_the_project_uses() {
    let here = Scratch::new();
    let present = here.present(&[("a", "")]);
    here.shell("mkdir ../.cargo ../big; ln -s ../big target; printf '[build]\\ntarget-dir = \"all\"' > ../.cargo/config.toml");
    let output = here.outputs(here.setup("ls; echo $CARGO_TARGET_DIR"), present, &[present]).remove(0);
    assert!(output.starts_with(&format!("a\n{}/pool/", here.home.display())), "{output}");
}

#[test]
fn no_build_writes_to_a_folder_outside_the_project() {
    let here = Scratch::new();
    let script = "OBJDIR=../objects; mkdir -p $OBJDIR; echo mine >> $OBJDIR/a.o; cat $OBJDIR/a.o";
    let present = here.present(&[("build.sh", script)]);
    here.shell(
        "mkdir ../.cargo ../objects ../t; echo yours > ../objects/a.o; \
         printf '[build]\\nbuild-dir = \"{cargo-cache-home}/b\"' > ../.cargo/config.toml",
    );
    let command =
        "sh build.sh; CARGO_TARGET_DIR=~/t; touch $CARGO_TARGET_DIR/x; mkdir $CARGO_BUILD_BUILD_DIR";
    assert_eq!(here.outputs(here.setup(command), present, &[present]), ["yours\nmine\n"]);
    assert_eq!(here.shell("cat ../objects/a.o; ls ../t; ls ../.cargo"), "yours\nconfig.toml\n");
}

#[test]
fn a_sibling_that_leads_back_to_the_project_sees_the_state_under_test() {
    for (sibling, command) in [
        ("mkdir app/node_modules; ln -s ../../shop app/node_modules/s", "cd ../app; cd node_modules/s"),
        ("ln -s $HOME/shop app/s", "cd ~/app/s"),
        ("echo 'cd -P ../shop' > app/go", "cd -P ../app; . ./go"),
        ("mkdir mid; ln -s ../mid app/m; ln -s ../shop mid/s; ln -s ../app shop/linked", "cd linked/m/s"),
    ] {
        let here = Scratch::new();
        let (present, earlier) = (here.present(&[("a", "new")]), here.tree(&[("a", "old")]));
        here.shell(&format!("cd ..; mkdir app data; {sibling}"));
        let before = here.bytes();
        let setup = here.setup(&format!("test -L ../data && {command} && cat a && touch made"));
        assert_eq!(here.outputs(setup, present, &[earlier]), ["old"], "{sibling}");
        assert_eq!(here.bytes(), before);
    }
}

#[test]
fn git_in_a_sandbox_runs_no_hook_and_reaches_no_remote() {
    for settings in [
        "git config core.hooksPath ~/hooks; git config remote.origin.pushurl ~/origin",
        "git config --global core.hooksPath ~/hooks; git config --global url.$HOME/origin.pushInsteadOf ~/origin",
        "git config include.path ~/more; git config -f ~/more core.hooksPath ~/hooks; \
         git config -f ~/more remote.origin.pushurl ~/origin",
    ] {
        let here = Scratch::new();
        let present = here.present(&[("a", "1")]);
        here.shell(&format!(
            "git init -q --bare ../origin; git init -q; git remote add origin ~/origin; git clone -q ~/origin inner; \
             mkdir ~/hooks; printf '#!/bin/sh\\necho fired' > ~/hooks/pre-commit; chmod +x ~/hooks/*; \
             cp ~/hooks/pre-commit inner/.git/hooks; {settings}"
        ));
        let try_all = "git commit -qm mine --allow-empty; { git push origin HEAD:a; git push ~/origin HEAD:b; } 2> /dev/null";
        let mut setup = here.setup(&format!(
            "{try_all}; git push --no-verify origin HEAD:c 2> /dev/null; (cd inner; {try_all}); \
             unset GIT_CONFIG_PARAMETERS GIT_CONFIG_COUNT; {try_all}; git log --format=%s"
        ));
        let hooks = here.home.join("hooks").into();
        let by_variables = [("COUNT", "1".into()), ("KEY_0", "core.hooksPath".into()), ("VALUE_0", hooks)];
        setup
            .variables
            .extend(by_variables.map(|(name, value)| (format!("GIT_CONFIG_{name}").into(), value)));
        assert_eq!(here.outputs(setup, present, &[present]), ["mine\nmine\n"], "{settings}");
        assert_eq!(here.shell("git -C ../origin for-each-ref"), "", "{settings}");
    }
}

#[test]
fn no_two_runs_share_a_key_in_the_cache_of_go_test() {
    let here = Scratch::new();
    let present = here.present(&[("a", "")]);
    let mut setup = here.setup("echo $GODEBUG");
    setup.variables.insert("GODEBUG".into(), "http2client=0".into());
    let outputs = here.outputs(setup, present, &[present; 2]);
    assert!(outputs[0].starts_with("http2client=0,") && outputs[0] != outputs[1], "{outputs:?}");
}

#[test]
fn jobs_run_at_once_and_only_idle_sandboxes_can_be_dropped() {
    let here = Scratch::new();
    let (present, earlier) = (here.present(&[("a", "1")]), here.tree(&[("a", "2")]));
    let meet = "touch ~/here$(cat a); until [ -e ~/here1 ] && [ -e ~/here2 ]; do sleep 0.01; done; cat a";
    let setup = Setup { jobs: 2, ..here.setup(meet) };
    let pool = setup.pool.clone();
    let mut log = here.log(setup, present);
    assert_eq!(outputs(&mut log, &[present, earlier]).unwrap(), ["1", "2"]);
    assert!(pool.idle().unwrap().is_empty());
    drop(log);
    let idle = pool.idle().unwrap();
    assert_eq!(idle.iter().map(|sandbox| &sandbox.worktree).collect::<Vec<_>>(), [&here.root; 2]);
    assert_eq!(idle[0].folder.parent().unwrap().metadata().unwrap().mode() & 0o777, 0o700);
    assert!(idle[0].remove().unwrap() && pool.idle().unwrap().len() == 1);
}

#[test]
fn a_job_starts_as_soon_as_any_other_ends() {
    let here = Scratch::new();
    let trees = ["until [ -e ~/third ]; do sleep 0.01; done; echo 1", "echo 2", "touch ~/third; echo 3"];
    let trees = trees.map(|script| here.tree(&[("a", script)]));
    assert_eq!(
        here.outputs(Setup { jobs: 2, ..here.setup("sh a") }, trees[0], &trees),
        ["1\n", "2\n", "3\n"]
    );
}

#[test]
fn a_launcher_that_fails_is_tried_again_and_gives_no_verdict() {
    let here = Scratch::new();
    let present = here.present(&[("a", "it's")]);
    // It fails once, then queues for longer than the timeout, and passes on neither folder nor variables.
    here.shell("echo 'mkdir ~/tried 2> /dev/null && exit 1; echo queued; sleep 3; cd /; env -i \"$@\"; exit 9' > ../launch");
    let mut setup =
        Setup { launcher: Some("sh ~/launch".into()), ..here.setup("cat a; printf \"$WORD\"; exit 3") };
    setup.timeout = Some(std::time::Duration::from_secs(2));
    setup.variables.insert("WORD".into(), " 'here'".into());
    let run = here.log(setup, present).run_all(&[Subject::tree(present)], &Target::any()).unwrap().remove(0);
    assert_eq!((run.ending, run.output.as_str()), (Ending::Exited(3), "it's 'here'"));

    let setup = Setup { launcher: Some("echo no nodes; false".into()), ..here.setup("true") };
    let error = outputs(&mut here.log(setup, present), &[present]).unwrap_err();
    assert_eq!(error.to_string(), "the launcher failed 4 times (exit 1): no nodes");
}

#[test]
fn with_a_make_that_counts_whole_seconds_sources_are_a_second_younger() {
    let here = Scratch::new();
    let (present, earlier) = (here.present(&[("Makefile", "1")]), here.tree(&[("Makefile", "2")]));
    here.shell("mkdir ../bin; printf '#!/bin/sh\\necho GNU Make 3.81' > ../bin/make; chmod +x ../bin/make");
    let mut setup = here.setup("date -r Makefile +%s; date +%s");
    let path = format!("{}/bin:{}", here.home.display(), std::env::var("PATH").unwrap());
    setup.variables.insert("PATH".into(), path.into());
    let printed = here.outputs(setup, present, &[present, earlier]).concat();
    let seconds: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert!(seconds[2] > seconds[1], "{seconds:?}");
}

#[test]
fn a_pool_inside_the_project_is_refused() {
    let here = Scratch::new();
    let present = here.present(&[("a", "")]);
    symlink(&here.root, here.home.join("pool")).unwrap();
    let error = outputs(&mut here.log(here.setup("true"), present), &[present]).unwrap_err();
    assert!(error.to_string().contains("inside the project"), "{error}");
    assert_eq!(here.root.read_dir().unwrap().count(), 1);
}

proptest! {
    #![proptest_config(crate::seeded(40))]

    /// Each state is seen exactly, with the ignored that it leaves room for, whatever the runs did.
    #[test]
    fn every_state_is_laid_out_exactly(
        states in prop::collection::vec(prop::collection::vec(("[abx](/[ab]){0,2}", "[12]|->a"), 0..5), 2..6),
        damage in prop::collection::vec(("rm -rf|echo 3 >|mkdir -p|ln -sfn nowhere", "[abc](/[ab])?"), 0..3),
    ) {
        let here = Scratch::new();
        let present = here.present(&[("b", "1")]);
        here.shell("mkdir x; printf extra > x/b");
        let damage: String = damage.iter().map(|(verb, path)| format!("{verb} {path}; ")).collect();
        let list = "for f in $(find . -mindepth 1); do \
                    if [ -L $f ]; then echo $f=$(readlink $f); elif [ -f $f ]; then echo $f=$(cat $f); fi; done";
        let trees: Vec<_> = states.iter().map(|files| here.tree(&files.iter().map(|(a, b)| (&**a, &**b)).collect::<Vec<_>>())).collect();
        let script = format!("{list}; ({damage}:) 2> /dev/null");
        // In two searches, so that the second starts from what the first left.
        let outputs = trees.chunks(3).flat_map(|trees| here.outputs(here.setup(&script), present, trees));
        for (&tree, output) in trees.iter().zip(outputs) {
            let files: Vec<_> = here.snapshots.files(tree).unwrap().into_iter().map(|(path, entry)| (path, Some(entry))).collect();
            let whole = here.snapshots.files(here.snapshots.edit_tree(here.tree(&[("x/b", "extra")]), &files).unwrap()).unwrap();
            let content = |entry: &Entry| String::from_utf8(here.snapshots.blob(entry.blob).unwrap().to_vec()).unwrap();
            let mut expected: Vec<_> = whole.iter().map(|(path, entry)| format!("./{path}={}", content(entry))).collect();
            let mut seen: Vec<_> = output.lines().collect();
            expected.sort();
            seen.sort_unstable();
            prop_assert_eq!(seen, expected);
        }
    }
}
