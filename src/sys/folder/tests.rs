use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::XattrFlags;

use super::attributes::{if_permitted, read_sized};
use super::*;
use crate::sys::os;

/// A folder with links to a folder and to a file outside it.
fn planted() -> (tempfile::TempDir, Folder) {
    let scratch = tempfile::tempdir().unwrap();
    let top = Folder::open(scratch.path()).unwrap();
    top.write("outside/thesis", b"mine").unwrap();
    let worktree = top.create_folder("project").unwrap();
    worktree.replace_with_link("folder", "../outside".as_ref()).unwrap();
    worktree.replace_with_link("deep/file", "../../outside/thesis".as_ref()).unwrap();
    (scratch, worktree)
}

#[test]
fn nothing_is_reached_through_a_link() {
    let (scratch, worktree) = planted();
    for path in ["folder/thesis", "folder/new/file", "../outside/thesis", "/outside"] {
        assert!(worktree.write(path, b"x").is_err(), "{path}");
        assert!(worktree.remove_file(path).is_err(), "{path}");
        assert!(worktree.create_folder(path).is_err(), "{path}");
        assert!(worktree.rename(path, "here").is_err(), "{path}");
    }
    for access in [Access::Read, Access::Update, Access::Append] {
        for path in ["folder/thesis", "deep/file"] {
            let message = worktree.open_file(path, access).unwrap_err().to_string();
            assert!(message.ends_with("is a link, which is not followed"), "{message}");
        }
    }
    worktree.write("deep/file", b"new").unwrap();
    assert_eq!(worktree.kind_of("deep/file").unwrap(), Some(EntryKind::File));
    assert_eq!(fs::read(scratch.path().join("outside/thesis")).unwrap(), b"mine");
    assert_eq!(fs::read_dir(scratch.path().join("outside")).unwrap().count(), 1);
}

#[test]
fn a_replaced_file_keeps_its_owner_and_mode() {
    let (_scratch, worktree) = planted();
    let path = worktree.path().join("script");
    worktree.write("script", b"old").unwrap();
    os::set_mode(&path, 0o772).unwrap();
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&path, Some(1234), Some(4321)).unwrap();
    }
    let identity = || path.metadata().map(|file| (file.uid(), file.gid(), file.mode())).unwrap();
    let before = identity();
    for how in [Replace::default(), Replace::default().durable().private(), Replace::default().disposable()] {
        worktree.replace("script", how, |file| file.write_all(b"new")).unwrap();
        assert_eq!(identity(), before);
    }
    worktree.replace("script", Replace::default().mode(0o640), |file| file.write_all(b"last")).unwrap();
    assert_eq!(identity(), (before.0, before.1, 0o100640));
    assert_eq!(worktree.read("script").unwrap().unwrap(), b"last");
    assert_eq!(worktree.entries().unwrap().len(), 3);
}

#[test]
fn a_replaced_file_keeps_its_extended_attributes_where_the_disk_has_them() {
    let (_scratch, worktree) = planted();
    let path = worktree.path().join("tagged");
    worktree.write("tagged", b"old").unwrap();
    let set = if_permitted(rustix::fs::setxattr(&path, "user.tag", b"red", XattrFlags::empty())).unwrap();
    worktree.write("tagged", b"new").unwrap();
    let kept = read_sized(|buffer| rustix::fs::getxattr(&path, "user.tag", buffer)).unwrap();
    assert_eq!(kept, set.map(|()| b"red".to_vec()));
}

#[test]
fn a_swap_keeps_a_file_that_is_not_the_expected_one() {
    let (_scratch, worktree) = planted();
    let folder = worktree.create_folder("only").unwrap();
    let holds = |text: &'static str| move |file: &Path| fs::read(file).unwrap() == text.as_bytes();
    let new = Content::File(b"new", Replace::default());
    assert!(!folder.swap("file", new, Some(&holds("old"))).unwrap());
    folder.write("file", b"just saved").unwrap();
    assert!(!folder.swap("file", new, None).unwrap());
    for new in [new, Content::Link("elsewhere".as_ref()), Content::Nothing] {
        assert!(!folder.swap("file", new, Some(&holds("old"))).unwrap());
        assert_eq!(folder.read("file").unwrap().unwrap(), b"just saved");
        assert_eq!(folder.entries().unwrap().len(), 1);
    }
    assert!(folder.swap("file", new, Some(&holds("just saved"))).unwrap());
    assert!(folder.swap("file", Content::Nothing, Some(&holds("new"))).unwrap());
    assert_eq!(folder.entries().unwrap(), []);
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let (_scratch, worktree) = planted();
    worktree.write("only/file", b"old").unwrap();
    let fail = |file: &mut File| file.write_all(b"half").and(Err::<(), _>(io::Error::other("full")));
    assert!(worktree.replace("only/file", Replace::default(), fail).is_err());
    assert_eq!(worktree.read("only/file").unwrap().unwrap(), b"old");
    assert_eq!(worktree.folder("only").unwrap().entries().unwrap(), [("file".into(), EntryKind::File)]);
}
