//! Tests snapshots against the disk, and has git check what they write.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Command;

use proptest::prelude::*;

use super::samples::assert_git_finds_no_fault;
use super::store::PACK_FROM;
use super::*;
use crate::model::{FileMode, RelPath, Timestamp, TreeId};
use crate::repo::{Config, Git, Worktree};

type Files = BTreeMap<String, (FileMode, Vec<u8>)>;

struct Scratch {
    top: tempfile::TempDir,
    worktree: Worktree,
    snapshots: SnapshotStore,
}

impl Scratch {
    fn new() -> Self {
        let top = tempfile::tempdir().unwrap();
        let root = top.path().canonicalize().unwrap().join("shop");
        fs::create_dir(&root).unwrap();
        let snapshots = SnapshotStore::open(&top.path().join("snapshots")).unwrap();
        Self { top, worktree: Worktree::new(root, Config::default()), snapshots }
    }

    fn with_git() -> Self {
        let mut scratch = Self::new();
        scratch.git(&["init", "-q"]);
        scratch.worktree = Worktree::new(scratch.worktree.root, Config::default());
        scratch
    }

    fn git(&self, words: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.top.path());
        git.args(["-c", "user.name=dev", "-c", "user.email=dev@example.com"]).args(words);
        let done = git.current_dir(&self.worktree.root).output().unwrap();
        assert!(done.status.success(), "git {words:?}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8_lossy(&done.stdout).into_owned()
    }

    fn write(&self, name: &str, content: &str) {
        let path = self.worktree.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn fill(&self, files: &Files) {
        fs::remove_dir_all(&self.worktree.root).unwrap();
        fs::create_dir(&self.worktree.root).unwrap();
        for (name, (mode, content)) in files {
            let path = self.worktree.root.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            if *mode == FileMode::Link {
                symlink(str::from_utf8(content).unwrap(), path).unwrap();
            } else {
                fs::write(&path, content).unwrap();
                let bits = if *mode == FileMode::Executable { 0o755 } else { 0o644 };
                fs::set_permissions(path, fs::Permissions::from_mode(bits)).unwrap();
            }
        }
    }

    fn on_disk(&self) -> Files {
        let all = walkdir::WalkDir::new(&self.worktree.root).into_iter().flatten();
        all.filter(|found| !found.file_type().is_dir())
            .map(|found| {
                let name = self.worktree.relative(found.path()).unwrap().to_string();
                if let Ok(target) = fs::read_link(found.path()) {
                    return (name, (FileMode::Link, target.into_os_string().into_encoded_bytes()));
                }
                let executable = found.metadata().unwrap().permissions().mode() & 0o100 != 0;
                (
                    name,
                    (
                        if executable { FileMode::Executable } else { FileMode::Regular },
                        fs::read(found.path()).unwrap(),
                    ),
                )
            })
            .collect()
    }

    fn capture(&self) -> Capture {
        WorkingCopy::new(&self.snapshots, &self.worktree).lock().unwrap().capture().unwrap()
    }

    /// Twice, a clock tick apart, so that the second trusts the cache.
    fn names(&self) -> Vec<String> {
        let tree = self.capture().tree;
        std::thread::sleep(std::time::Duration::from_millis(15));
        assert_eq!(self.capture().tree, tree);
        self.snapshots.files(tree).unwrap().into_iter().map(|(path, _)| path.to_string()).collect()
    }
}

fn any_files() -> impl Strategy<Value = Files> {
    let name = prop::sample::select(&["a", "a.b", "b", "-n", " é x", "q\"\n\\"][..]);
    let path = prop::collection::vec(name, 1..3).prop_map(|names| names.join("/"));
    let piece = prop::sample::select(vec![
        &b"one\n"[..],
        b"two\r\n",
        b"-- three\n",
        b"\n",
        b"caf\xe9",
        b"x\n\n\n\n\n\n\n\n",
    ]);
    let text = prop::collection::vec(piece, 0..9).prop_map(|pieces| pieces.concat());
    let file = prop_oneof![
        4 => text.clone().prop_map(|text| (FileMode::Regular, text)),
        1 => text.prop_map(|text| (FileMode::Executable, text)),
        1 => prop::collection::vec(any::<u8>(), 0..90).prop_map(|bytes| (FileMode::Regular, [&[0], &*bytes].concat())),
        1 => prop::sample::select(&["a", "b/b", "nowhere"][..]).prop_map(|target| (FileMode::Link, target.into())),
    ];
    prop::collection::btree_map(path, file, 0..7).prop_map(|all: Files| {
        let is_folder = |name: &str| all.keys().any(|other| other.starts_with(&format!("{name}/")));
        all.clone().into_iter().filter(|(name, _)| !is_folder(name)).collect()
    })
}

proptest! {
    #![proptest_config(crate::seeded(96))]

    #[test]
    fn any_captured_state_is_restored_exactly(old in any_files(), new in any_files()) {
        let scratch = Scratch::new();
        let [old_tree, new_tree] = [&old, &new].map(|files| {
            scratch.fill(files);
            scratch.capture().tree
        });
        scratch.snapshots.lay_out(&scratch.worktree.root, &scratch.snapshots.diff(new_tree, old_tree).unwrap()).unwrap();
        prop_assert_eq!(scratch.on_disk(), old);
        prop_assert_eq!(scratch.capture().tree, old_tree);
    }

    #[test]
    fn git_applies_the_patch_between_any_two_states(old in any_files(), new in any_files()) {
        // Git cannot put a file in the place of a folder, or the reverse, in one patch that also renames.
        let swaps = |a: &Files, b: &Files| a.keys().any(|name| b.keys().any(|other| other.starts_with(&format!("{name}/"))));
        prop_assume!(old != new && !swaps(&old, &new) && !swaps(&new, &old));
        let scratch = Scratch::new();
        let [new_tree, old_tree] = [&new, &old].map(|files| {
            scratch.fill(files);
            scratch.capture().tree
        });
        fs::write(scratch.top.path().join("patch"), scratch.snapshots.patch(old_tree, new_tree).unwrap()).unwrap();
        scratch.git(&["apply", "../patch"]);
        prop_assert_eq!(scratch.on_disk(), new);
    }
}

#[test]
fn git_reads_loose_and_packed_states_and_finds_no_fault() {
    let scratch = Scratch::with_git();
    for number in 0..300 {
        scratch.write(&format!("f{}/{number}.txt", number % 7), &"line\n".repeat(number));
    }
    scratch.write("f1.txt", "sorts between f1 and f1/");
    let packed = scratch.capture().tree;
    scratch.write("f2/new.txt", "loose");
    let loose = scratch.capture().tree;
    let states = [packed, loose].map(|tree| (tree, Timestamp::now(), "step".to_owned()));
    scratch.snapshots.extend_branch("present", &states).unwrap();
    assert_eq!(scratch.git(&["--git-dir=../snapshots", "fsck", "--strict", "--full"]), "");
    scratch.git(&["add", "-A"]);
    assert_eq!(scratch.git(&["write-tree"]).trim(), loose.to_string());
}

#[test]
fn a_state_holds_tracked_and_unignored_files_as_the_rules_change() {
    let scratch = Scratch::with_git();
    for name in
        ["a.log", "out/kept", "out/junk", "src/a.py", "src/b.tmp", "src/__pycache__/a.pyc", "env/pyvenv.cfg"]
    {
        scratch.write(name, "x");
    }
    scratch.write(".gitignore", "*.log\nout/\n");
    assert_eq!(scratch.names(), [".gitignore", "src/a.py", "src/b.tmp"]);
    scratch.git(&["add", "-f", "out/kept"]);
    assert_eq!(scratch.names(), [".gitignore", "out/kept", "src/a.py", "src/b.tmp"]);
    scratch.write(".gitignore", "*.tmp\nout/\n");
    assert_eq!(scratch.names(), [".gitignore", "a.log", "out/kept", "src/a.py"]);
    scratch.write("src/.gitignore", "!b.tmp\n.gitignore\n");
    assert_eq!(scratch.names(), [".gitignore", "a.log", "out/kept", "src/a.py", "src/b.tmp"]);
    scratch.write("src/.gitignore", "*\n");
    assert_eq!(scratch.names(), [".gitignore", "a.log", "out/kept"]);
}

/// A scan keeps a listing of each folder that it opens.
#[test]
fn no_ignored_folder_is_opened_however_much_it_holds() {
    let scratch = Scratch::new();
    scratch.write(".gitignore", "out/\n");
    scratch.write("src/a.py", "x");
    for number in 0..1000 {
        scratch.write(&format!("{}/{}/{number}", ["out", "src/node_modules"][number % 2], number / 10), "x");
    }
    scratch.capture();
    let bytes = fs::read(scratch.snapshots.dir.join(stat_cache::FILE_NAME)).unwrap();
    let cache: stat_cache::StatCache<'_> = postcard::from_bytes(&bytes).unwrap();
    assert_eq!(Vec::from_iter(cache.listings.iter().map(|listing| &*listing.path)), ["", "src"]);
}

#[test]
fn a_state_that_a_power_cut_emptied_is_written_again() {
    let mut scratch = Scratch::new();
    scratch.write("a", "one");
    let tree = scratch.capture().tree;
    let file = scratch.snapshots.loose_file(&tree.0);
    fs::remove_file(&file).unwrap();
    fs::write(file, "").unwrap();
    scratch.snapshots = SnapshotStore::open(&scratch.snapshots.dir).unwrap();
    scratch.capture();
    assert_eq!(SnapshotStore::open(&scratch.snapshots.dir).unwrap().files(tree).unwrap().len(), 1);
}

#[test]
fn a_rewrite_that_keeps_size_and_time_is_seen() {
    let scratch = Scratch::new();
    scratch.write("a", "one");
    scratch.names();
    let (before, path) = (scratch.capture().tree, scratch.worktree.root.join("a"));
    let modified = path.metadata().unwrap().modified().unwrap();
    scratch.write("a", "two");
    fs::File::open(&path).unwrap().set_modified(modified).unwrap();
    assert_ne!(scratch.capture().tree, before);
}

#[test]
fn what_cannot_be_stored_is_named_and_the_rest_is_captured() {
    let mut scratch = Scratch::new();
    scratch.worktree.config.max_new_file_bytes = 4;
    scratch.write("big", "12345");
    scratch.write("grows", "1");
    scratch.write("nested/.git/HEAD", "");
    scratch.write("nested/a", "1");
    std::os::unix::net::UnixListener::bind(scratch.worktree.root.join("socket")).unwrap();
    scratch.capture();
    scratch.write("grows", "12345");
    assert_eq!(scratch.names(), ["grows", "nested/a"]);
    assert_eq!(
        scratch.capture().skipped,
        [("big".into(), SkipReason::TooLarge), ("socket".into(), SkipReason::Special)]
    );
}

#[test]
fn a_project_over_its_budget_gets_no_state() {
    let mut scratch = Scratch::new();
    scratch.worktree.config.max_files = 1;
    scratch.write("a", "");
    scratch.write("b", "");
    let working_copy = WorkingCopy::new(&scratch.snapshots, &scratch.worktree).lock().unwrap();
    assert_eq!(working_copy.capture().unwrap_err().downcast_ref(), Some(&NoStates::OverBudget));
    assert!(working_copy.was_over_budget() && working_copy.last().unwrap().is_none());
}

#[test]
fn capturing_named_files_agrees_with_a_scan() {
    let scratch = Scratch::new();
    scratch.write(".gitignore", "out/\n");
    scratch.write("gone", "x");
    let last = scratch.capture().tree;
    fs::remove_file(scratch.worktree.root.join("gone")).unwrap();
    scratch.write("out/deep/ignored", "x");
    scratch.write("src/new", "x");
    let paths = ["gone", "out/deep/ignored", "src/new", "src"].map(|path| RelPath::new(path).unwrap());
    let tree = WorkingCopy::new(&scratch.snapshots, &scratch.worktree)
        .lock()
        .unwrap()
        .capture_files(last, &paths)
        .unwrap();
    assert_eq!(tree, scratch.capture().tree);
}

#[test]
fn nothing_is_written_or_removed_through_a_link() {
    let scratch = Scratch::new();
    scratch.write("lib/a", "ours");
    let tree = scratch.capture().tree;
    fs::rename(scratch.worktree.root.join("lib"), scratch.top.path().join("elsewhere")).unwrap();
    symlink("../elsewhere", scratch.worktree.root.join("lib")).unwrap();
    fs::write(scratch.top.path().join("elsewhere/a"), "theirs").unwrap();
    let lay_out = |from, to| {
        scratch.snapshots.lay_out(&scratch.worktree.root, &scratch.snapshots.diff(from, to).unwrap())
    };
    assert!(lay_out(TreeId::empty(), tree).is_err());
    lay_out(tree, TreeId::empty()).unwrap();
    assert_eq!(fs::read(scratch.top.path().join("elsewhere/a")).unwrap(), b"theirs");
}

#[test]
fn a_commit_is_imported_as_it_would_be_checked_out() {
    let scratch = Scratch::with_git();
    scratch.write(".gitattributes", "*.bat text eol=crlf\n");
    scratch.write("same.bat", "one\r\n");
    scratch.write("edited.bat", "one\r\n");
    scratch.write("src/gone.py", "one\n");
    scratch.git(&["add", "-A"]);
    scratch.git(&["commit", "-qm", "start"]);
    let committed = scratch.capture().tree;
    scratch.write("edited.bat", "two\r\n");
    fs::remove_dir_all(scratch.worktree.root.join("src")).unwrap();
    let fresh = SnapshotStore::open(&scratch.top.path().join("fresh")).unwrap();
    let present = WorkingCopy::new(&fresh, &scratch.worktree).lock().unwrap().capture().unwrap().tree;
    let repository = Git::open(&scratch.worktree).unwrap().unwrap();
    let commit = repository.commit("HEAD").unwrap();
    assert_eq!(fresh.import_commit(&scratch.worktree, &repository, commit, present).unwrap(), committed);
}

#[test]
fn objects_that_were_just_packed_are_known_to_be_here() {
    let scratch = Scratch::new();
    let blobs: Vec<_> =
        (0..=PACK_FROM).map(|number| scratch.snapshots.put_blob(&number.to_le_bytes()).unwrap()).collect();
    scratch.snapshots.flush().unwrap();
    assert!(blobs.iter().all(|blob| scratch.snapshots.existence_check()(&blob.0)));
}

#[test]
fn a_moved_file_is_a_rename_while_half_of_it_is_the_same() {
    let scratch = Scratch::new();
    scratch.write("a", "first line\nsecond line\nthird line\n");
    scratch.write("b", "something else\n");
    let before = scratch.capture().tree;
    scratch.fill(&Files::new());
    scratch.write("c", "first line\nsecond line\nlast\n");
    scratch.write("d", "nothing alike\n");
    let renames =
        scratch.snapshots.renames(&scratch.snapshots.diff(before, scratch.capture().tree).unwrap()).unwrap();
    assert_eq!(renames.iter().map(|r| (r.from.as_str(), r.to.as_str())).collect::<Vec<_>>(), [("a", "c")]);
}

#[test]
fn many_files_at_once_are_each_stored_once_and_can_be_read_straight_away() {
    let scratch = Scratch::with_git();
    for number in 0..700 {
        scratch.write(&format!("f{}/{number}.txt", number % 7), &"line\n".repeat(number % 650));
    }
    scratch.write("large", &"row\n".repeat(100_000));
    symlink("large", scratch.worktree.root.join("link")).unwrap();
    scratch.snapshots.put_blob(b"line\n").unwrap();
    scratch.snapshots.flush().unwrap();
    let tree = scratch.capture().tree;
    scratch.snapshots.check_reads();
    for (path, entry) in scratch.snapshots.files(tree).unwrap() {
        scratch.snapshots.blob(entry.blob).unwrap_or_else(|error| panic!("{path}: {error}"));
    }
    assert_git_finds_no_fault(scratch.snapshots.dir());
    // The first content, the large one and eight folders are loose.
    assert!(scratch.git(&["--git-dir=../snapshots", "count-objects", "-v"]).contains("in-pack: 650\n"));
    scratch.git(&["add", "-A"]);
    assert_eq!(scratch.git(&["write-tree"]).trim(), tree.to_string());
}

#[test]
fn secret_files_are_found_whether_or_not_the_last_capture_listed_their_folder() {
    let mut scratch = Scratch::with_git();
    scratch.worktree.create_store().unwrap();
    scratch.snapshots = SnapshotStore::open(&scratch.worktree.repository.snapshots_dir()).unwrap();
    let found = || {
        let mut names =
            Vec::from_iter(secret_files(&scratch.worktree).unwrap().iter().map(|(path, _)| path.to_string()));
        names.sort();
        names
    };
    scratch.write(".gitignore", ".env\nbuild\n");
    for name in ["a/.env", "a/b/code", "build/.env", "build/deep/.env"] {
        scratch.write(name, "KEY=value");
    }
    assert_eq!(found(), ["a/.env", "build/.env"]);
    scratch.names();
    assert_eq!(found(), ["a/.env", "build/.env"]);
    scratch.write("a/b/id_rsa", "key");
    scratch.write(".gitignore", ".env\n");
    assert_eq!(found(), ["a/.env", "a/b/id_rsa", "build/.env", "build/deep/.env"]);
}
