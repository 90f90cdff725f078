//! The user's home folder, `~`, and the XDG base folders.
//!
//! The XDG rules are used on macOS too, as the agents and git use them there.

use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;
use etcetera::base_strategy::Xdg;

pub fn home() -> Option<PathBuf> {
    etcetera::home_dir().ok()
}

/// `path` with a leading `~` replaced by the user's home folder, if there is one.
pub fn expand(path: impl AsRef<Path>) -> PathBuf {
    let path = path.as_ref();
    match path.starts_with("~").then(home).flatten() {
        Some(home) => expand_in(path, &home),
        None => path.into(),
    }
}

/// `path` with a leading `~` replaced by `home`. Another user's `~name` is left as it is.
pub fn expand_in(path: impl AsRef<Path>, home: &Path) -> PathBuf {
    match path.as_ref().strip_prefix("~") {
        Ok(rest) if rest.as_os_str().is_empty() => home.into(),
        Ok(rest) => home.join(rest),
        Err(_) => path.as_ref().into(),
    }
}

/// Our own folder in the user's cache: `~/.cache/agentcov` by default.
pub fn cache_folder() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.cache_dir().join("agentcov"))
}

/// The folder of all programs' settings: `~/.config` by default.
pub fn config_folder() -> Option<PathBuf> {
    Some(Xdg::new().ok()?.config_dir())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_that_stands_alone_is_the_home() {
        for (given, expanded) in [("~", "/h"), ("~/a/b", "/h/a/b"), ("~ann/a", "~ann/a"), ("a/~/b", "a/~/b")]
        {
            assert_eq!(expand_in(given, "/h".as_ref()).to_str(), Some(expanded));
        }
    }
}
