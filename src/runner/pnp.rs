//! Points a copy of Yarn's Plug'n'Play map at the user's package cache.
//!
//! The map names each package by a path relative to the project, and looks packages up by their real
//! paths. A link to the cache would let a package load, but not the packages that it requires.

use std::borrow::Cow;
use std::path::Path;

use regex::bytes::{Captures, Regex};

use crate::model::path;

pub(super) fn is_map(file: &Path) -> bool {
    file.file_name().is_some_and(|name| name == ".pnp.cjs" || name == ".pnp.data.json")
}

/// The map of the folder `real`, as it must be in the folder `copy`.
pub(super) fn relocate<'a>(map: &'a [u8], real: &Path, copy: &Path) -> Cow<'a, [u8]> {
    let archive_outside =
        Regex::new(r#"("packageLocation": ?")(\.\./[^"]*?\.zip)/"#).expect("the pattern is valid");
    let to_root = "../".repeat(copy.components().count() - 1);
    archive_outside.replace_all(map, |found: &Captures<'_>| {
        let archive = path::join(&real.to_string_lossy(), &String::from_utf8_lossy(&found[2]));
        // The path from the copy must be the shortest one, since it is compared as text.
        let shared =
            Path::new(&archive).components().zip(copy.components()).take_while(|(a, b)| a == b).count();
        let rest: Vec<_> = archive.split('/').skip(shared).collect();
        [&found[1], &to_root.as_bytes()[3 * (shared - 1)..], rest.join("/").as_bytes(), b"/"].concat()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_archives_outside_the_project_are_redirected() {
        let map = |paths: [&str; 3]| paths.map(|path| format!(r#""packageLocation": "{path}","#)).concat();
        let before = map(["../../home/.yarn/a.zip/node_modules/a/", "./.yarn/b.zip/b/", "../lib/"]);
        let after = relocate(before.as_bytes(), "/work/shop".as_ref(), "/home/pool/work/shop".as_ref());
        assert_eq!(
            after,
            map(["../../../.yarn/a.zip/node_modules/a/", "./.yarn/b.zip/b/", "../lib/"]).as_bytes()
        );
    }
}
