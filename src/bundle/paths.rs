//! The paths and links that a bundle may hold. Export leaves the others out, and import refuses them.

use gix::validate::path::component::Options;

use crate::model::{RelPath, path};
use crate::repo::CONFIG_FILE;
use crate::snapshot::is_unfinished;

const MAX_NAME_BYTES: usize = 255;

/// The error is a phrase to print after the path.
pub(super) fn safe_path(path: &str) -> Result<RelPath, &'static str> {
    if !path::is_within_limits(path) || path.split('/').any(|name| name.len() > MAX_NAME_BYTES) {
        return Err("is too long, or nested too deeply");
    }
    path.split('/').try_for_each(safe_name)?;
    RelPath::new(path).ok_or("is not a path in the project")
}

/// A name that means the same on every file system, and nothing special to git or to us.
pub(super) fn safe_name(name: &str) -> Result<(), &'static str> {
    if matches!(name, "" | "." | "..") {
        return Err("leads outside the project");
    }
    let as_git_checks = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    if gix::validate::path::component(name.into(), None, as_git_checks).is_err() {
        return Err("is inside .git");
    }
    if name.starts_with(|first: char| first == '.' || !first.is_ascii()) {
        let name = folded(name);
        if name == CONFIG_FILE || name == ".agentcov" || is_unfinished(&name) {
            return Err("would set agentcov's own settings or store");
        }
    }
    Ok(())
}

/// A name as the most lenient file system compares it.
pub(super) fn folded(name: &str) -> String {
    path::folded(name.trim_end_matches(['.', ' ']))
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase)
        .collect()
}

/// Where the link at `path` leads, if that is sure to be in the project.
///
/// A `..` may stand only at the start. There it climbs real folders, while after a name it could
/// climb out of whatever another link leads to.
pub(super) fn link_target(path: &RelPath, target: &str) -> Result<RelPath, &'static str> {
    const OUTSIDE: &str = "is a link that may lead outside the project";
    if target.is_empty()
        || target.starts_with('/')
        || !path::is_within_limits(target)
        || target.contains('\0')
    {
        return Err(OUTSIDE);
    }
    let mut names = target.split('/').filter(|name| !matches!(*name, "" | ".")).peekable();
    let mut reached = path.parent().ok_or(OUTSIDE)?;
    while names.next_if_eq(&"..").is_some() {
        reached = reached.parent().ok_or(OUTSIDE)?;
    }
    names.try_fold(reached, |folder, name| {
        safe_name(name).ok().and_then(|()| folder.join(name)).ok_or(OUTSIDE)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_reaches_git_our_settings_or_the_outside() {
        for path in [
            "",
            "../a",
            "/etc/passwd",
            "a/./b",
            "a\0b",
            ".git/config",
            "a/.GiT/hooks/x",
            ".g\u{200c}it/config",
            "git~1/config",
            ".git./config",
            ".agentcov.toml",
            "sub/.AgentCov.TOML",
            "\u{feff}.agentcov\u{200d}.toml",
            ".AGENTCOV/store/store.db",
            ".agentcov-unfinished-x/a",
        ] {
            assert!(safe_path(path).is_err(), "{path:?}");
        }
        for path in [".gitignore", ".github/ci.yml", "a b/é.txt", r"odd\name", "agentcov.toml", "..a"] {
            assert!(safe_path(path).is_ok(), "{path:?}");
        }
    }

    #[test]
    fn a_link_climbs_only_real_folders_of_the_project() {
        let from = RelPath::new("a/link").unwrap();
        assert_eq!(link_target(&from, ".././b//c").unwrap().as_str(), "b/c");
        for target in ["", "/etc", "../..", "up/..", "../.git/config", "../.agentcov"] {
            assert!(link_target(&from, target).is_err(), "{target}");
        }
    }
}
