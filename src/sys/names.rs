//! Different paths that name the same file.
//!
//! macOS ignores case by default, and on every volume treats `é` written as one character or as two
//! as the same. It also keeps `/tmp` and `/var` behind links.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use unicode_normalization::UnicodeNormalization;

use crate::model::RelPath;

/// Which differences between names a file system ignores, from none to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Folding {
    Nothing,
    /// Differences of Unicode normal form.
    Form,
    CaseAndForm,
}

impl Folding {
    /// The folding of the file system where `folder` is, or would be. Nothing is written to find out.
    pub fn at(folder: &Path) -> Self {
        match folder.ancestors().find_map(ignores_case) {
            Some(true) => Self::CaseAndForm,
            _ if cfg!(target_vendor = "apple") => Self::Form,
            _ => Self::Nothing,
        }
    }

    /// The most likely folding on another machine, for a project at `root`.
    pub fn usual_at(root: &str) -> Self {
        let is_windows = crate::model::path::is_absolute(root) && !root.starts_with(['/', '~']);
        if is_windows || root.starts_with("/Users/") { Self::CaseAndForm } else { Self::Nothing }
    }

    /// What all spellings of a name or path have in common.
    pub fn key(self, name: &str) -> Cow<'_, str> {
        match self {
            Self::Nothing => name.into(),
            Self::Form if name.is_ascii() => name.into(),
            Self::Form => name.nfd().collect(),
            Self::CaseAndForm if name.is_ascii() => name.to_ascii_lowercase().into(),
            // By way of capitals, so that `ς` meets `σ`, and `ß` meets `ss`.
            Self::CaseAndForm => {
                let small = name.nfd().flat_map(char::to_lowercase);
                small.flat_map(char::to_uppercase).flat_map(char::to_lowercase).nfd().collect()
            }
        }
    }

    pub fn is_same(self, one: &str, other: &str) -> bool {
        match self {
            _ if !one.is_ascii() || !other.is_ascii() => self.key(one) == self.key(other),
            Self::CaseAndForm => one.eq_ignore_ascii_case(other),
            Self::Nothing | Self::Form => one == other,
        }
    }
}

/// `None` when the folder holds no name with a letter in it.
fn ignores_case(folder: &Path) -> Option<bool> {
    let names = || Some(folder.read_dir().ok()?.flatten().map(|entry| entry.file_name()));
    let name = names()?.find(|name| swap_case(name) != *name)?;
    let other = swap_case(&name);
    Some(folder.join(&other).symlink_metadata().is_ok() && !names()?.any(|listed| listed == other))
}

fn swap_case(name: &OsStr) -> OsString {
    let swap = |&byte: &u8| if byte.is_ascii_alphabetic() { byte ^ 0x20 } else { byte };
    OsString::from_vec(name.as_bytes().iter().map(swap).collect())
}

/// The part of `path` below `folder`, if `path` spells that folder differently.
pub fn below_in_another_spelling<'a>(path: &'a Path, folder: &Path) -> Option<&'a Path> {
    let start: PathBuf = path.components().take(folder.components().count()).collect();
    let (given, real) = (start.to_str()?, folder.to_str()?);
    let is_same = Folding::CaseAndForm.is_same(given, real)
        && Folding::at(folder.parent()?).is_same(given, real)
        && start.exists();
    if is_same { path.strip_prefix(start).ok() } else { None }
}

/// Finds how the disk spells paths below one folder. Each folder is listed once.
pub struct Spellings<'a> {
    top: &'a Path,
    listed: FxHashMap<PathBuf, FxHashSet<OsString>>,
}

impl<'a> Spellings<'a> {
    pub fn below(top: &'a Path) -> Self {
        Self { top, listed: FxHashMap::default() }
    }

    /// `path` with each name as the disk lists it, as far as the disk has such a name.
    pub fn of(&mut self, path: &RelPath) -> RelPath {
        let (mut folder, mut spelled) = (self.top.to_owned(), Vec::new());
        for name in path.as_str().split_terminator('/') {
            let list = |folder: &PathBuf| {
                folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
            };
            let names = self.listed.entry(folder.clone()).or_insert_with_key(list);
            let is_alias = !names.contains(OsStr::new(name)) && folder.join(name).symlink_metadata().is_ok();
            let twin = || {
                names
                    .iter()
                    .filter_map(|held| held.to_str())
                    .find(|held| Folding::CaseAndForm.is_same(held, name))
            };
            let name = is_alias.then(twin).flatten().unwrap_or(name);
            folder.push(name);
            spelled.push(name.to_owned());
        }
        RelPath::new(spelled.join("/")).unwrap_or_else(|| path.clone())
    }
}

/// The paths that lead to `real` through a link in `top`, as `/tmp/x` leads to `/private/tmp/x`.
pub fn through_links_in(top: &Path, real: &Path) -> Vec<PathBuf> {
    let entries = top.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    let alias = |link: PathBuf| {
        // Not followed, since it may lead to a server that is down.
        let below = real.strip_prefix(top.join(link.read_link().ok()?)).ok()?;
        Some(link.join(below).components().collect())
    };
    links.filter_map(|link| alias(link.path())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_meet_as_far_as_the_file_system_lets_them() {
        for (one, other, [nothing, form, both]) in [
            ("a.py", "a.py", [true; 3]),
            ("Foo.py", "foo.PY", [false, false, true]),
            ("caf\u{e9}", "cafe\u{301}", [false, true, true]),
            ("CAF\u{c9}", "cafe\u{301}", [false, false, true]),
            ("ΟΔΟΣ", "οδος", [false, false, true]),
            ("\u{212a}", "k", [false, false, true]),
            ("caf\u{e9}", "cafe", [false; 3]),
        ] {
            for (folding, same) in
                [(Folding::Nothing, nothing), (Folding::Form, form), (Folding::CaseAndForm, both)]
            {
                assert_eq!(folding.is_same(one, other), same, "{one} {other} {folding:?}");
                assert_eq!(folding.key(one) == folding.key(other), same, "{one} {other} {folding:?}");
            }
        }
    }

    #[test]
    fn looking_finds_what_writing_would() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "").unwrap();
        let is_folding = std::fs::File::create_new(folder.path().join("A")).is_err();
        assert_eq!(Folding::at(&folder.path().join("not/yet")) == Folding::CaseAndForm, is_folding);
    }

    #[test]
    fn a_link_at_the_top_gives_a_folder_a_second_path() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path();
        std::os::unix::fs::symlink("private/tmp", top.join("tmp")).unwrap();
        std::os::unix::fs::symlink("private/var", top.join("var")).unwrap();
        assert_eq!(through_links_in(top, &top.join("private/tmp/shop")), [top.join("tmp/shop")]);
    }
}
