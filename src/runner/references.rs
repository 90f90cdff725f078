//! Finds the paths that a command or a folder refers to, through links or in text.
//!
//! Folders are read breadth first and within a budget, so the cost does not grow with their size.
//! Whatever cannot be read is passed over, since a test could not follow it either.

use std::collections::{BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::ignored::Kind;
use crate::frameworks::pattern;
use crate::model::path;

const LARGEST_READ_BYTES: u64 = 128 << 10;

/// How much of a folder is looked at.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub entries: usize,
    pub files_read: usize,
}

/// Absolute paths, as they were written: links in them are not resolved.
#[derive(Debug, Default)]
pub(super) struct References {
    pub paths: BTreeSet<PathBuf>,
    /// The paths that a build is told to write its output to.
    pub outputs: BTreeSet<PathBuf>,
}

impl References {
    /// Adds the paths in `text`. A relative one may be meant from any of `bases`.
    pub fn add_text(&mut self, text: &str, bases: &[&Path], home: &Path) {
        let resolve = |written: &str| -> Vec<PathBuf> {
            let below_home = ["~/", "$HOME/", "${HOME}/", "$(HOME)/"].map(|home| written.strip_prefix(home));
            let whole = |base: &Path, below| path::join(&base.to_string_lossy(), below).into();
            match below_home.into_iter().flatten().next() {
                Some(below) => vec![whole(home, below)],
                None => bases.iter().map(|base| whole(base, written)).collect(),
            }
        };
        let outside =
            pattern!(r#"(\.\./[\w.@+/-]+)|(?:^|[\s"'=:(])((?:~|\$[{(]?HOME[})]?|/[\w.-]+)/[\w.@+/-]+)"#);
        for found in outside.captures_iter(text) {
            self.paths.extend(found.iter().skip(1).flatten().flat_map(|written| resolve(written.as_str())));
        }
        let output = pattern!(
            r#"(?x) (?: (?i-u: (?:target|build|obj|out)[-_]?dir | MIX_BUILD_(?:PATH|ROOT) | [MR][a-z]+_CACHE_DIR ) | tsBuildInfoFile )
               ["']? \s* [:?]? [=:\ ] \s* ["']? ( (?: \.\. | ~ | \$[{(]?HOME[})]? | /[\w.-]+ ) / [\w.@+/-]+ )"#
        );
        if text.contains('/') {
            self.outputs.extend(output.captures_iter(text).flat_map(|found| resolve(&found[1])));
        }
    }

    pub fn add_file(&mut self, file: &Path, top: &Path, home: &Path) {
        if file.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_READ_BYTES)
            && let Ok(text) = fs::read_to_string(file)
        {
            self.add_text(&text, &[file.parent().unwrap_or(top), top], home);
        }
    }

    /// Adds the targets of the links in `top`, and the paths in its files.
    pub fn add_folder(&mut self, top: &Path, home: &Path, mut budget: Budget) {
        let mut queue = VecDeque::from([(top.to_owned(), false)]);
        while let Some((folder, is_installed)) = queue.pop_front() {
            for entry in folder.read_dir().into_iter().flatten().flatten() {
                let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
                let Ok(kind) = entry.file_type() else { continue };
                if budget.entries == 0 {
                    return;
                }
                budget.entries -= 1;
                if [".git", ".agentcov", "__pycache__"].contains(&name.as_str()) {
                    continue;
                } else if kind.is_symlink() {
                    self.add_link(&path);
                } else if kind.is_dir() && is_installed {
                    // Installers put links and `.pth` files beside packages, never inside them.
                    if pattern!(r"^(?:@.*|lib|python.*|site-packages)$").is_match(&name) {
                        queue.push_front((path, true));
                    }
                } else if kind.is_dir() {
                    queue.push_back((path, matches!(name.as_str(), "node_modules" | ".venv" | "venv")));
                } else if is_installed {
                    if name.ends_with(".pth") || name.starts_with("__editable__") {
                        self.add_file(&path, top, home);
                    }
                } else if budget.files_read > 0 && !pattern!(r"\.(?:md|rst|log)$").is_match(&name) {
                    budget.files_read -= 1;
                    self.add_file(&path, top, home);
                }
            }
        }
    }

    fn add_link(&mut self, link: &Path) {
        let (Ok(written), Ok(target)) = (link.read_link(), link.canonicalize()) else { return };
        let folder = link.parent().unwrap_or(link).to_string_lossy();
        self.paths.insert(path::join(&folder, &written.to_string_lossy()).into());
        if target.is_dir() && matches!(Kind::of(link, &target), Kind::Built | Kind::Cache) {
            self.outputs.insert(target.clone());
        }
        self.paths.insert(target);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_text(text: &str) -> [Vec<String>; 2] {
        let mut found = References::default();
        found.add_text(text, &["/me/w/shop".as_ref()], "/me".as_ref());
        [found.paths, found.outputs].map(|set| set.iter().map(|path| path.display().to_string()).collect())
    }

    #[test]
    fn paths_that_may_lead_outside_are_found_in_any_syntax() {
        let [paths, outputs] =
            in_text("cd ../app; \"file:../../lib\" $(ROOT)/../tool ~/x/y a/b https://h/p/q");
        assert_eq!(paths, ["/me/lib", "/me/w/app", "/me/w/tool", "/me/x/y"]);
        assert!(outputs.is_empty());
    }

    #[test]
    fn output_folders_are_known_by_the_setting_that_names_them() {
        for text in [
            "cargo test --target-dir ~/w/t",
            "CARGO_TARGET_DIR=$HOME/w/t cargo test",
            "build-dir = \"../t\"",
            "BUILD_DIR ?= /me/w/t",
            "\"outDir\": \"../t\"",
            "MYPY_CACHE_DIR=/me/w/t",
        ] {
            assert_eq!(in_text(text)[1], ["/me/w/t"], "{text}");
        }
    }
}
