//! Paths as text. A transcript may come from another machine, so nothing here asks the disk.

use std::borrow::Borrow;
use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A path inside the project, with `/` between names and no `.`, `..` or `.git` among them, so
/// joining it to a folder cannot name anything above that folder. The root is the empty path.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RelPath(String);

impl RelPath {
    pub fn root() -> Self {
        Self::default()
    }

    pub fn new(path: impl Into<String>) -> Option<Self> {
        let path = path.into();
        (path.is_empty() || path.split('/').all(is_plain_name)).then_some(Self(path))
    }

    /// `below` is one name or several.
    pub fn join(&self, below: &str) -> Option<Self> {
        if !below.split('/').all(is_plain_name) {
            return None;
        }
        Some(Self(if self.is_root() { below.to_owned() } else { [&self.0, "/", below].concat() }))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_root(&self) -> bool {
        self.0.is_empty()
    }

    pub fn name(&self) -> &str {
        self.0.rsplit_once('/').map_or(&self.0, |(_, name)| name)
    }

    pub fn parent(&self) -> Option<Self> {
        (!self.is_root()).then(|| Self(self.0.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned()))
    }

    /// What is left of this path below `folder`; empty when the two are the same.
    pub fn below(&self, folder: &Self) -> Option<&str> {
        below(&self.0, &folder.0)
    }

    pub fn on_disk(&self, root: &Path) -> PathBuf {
        root.join(&self.0)
    }
}

fn is_plain_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !is_git(name) && !name.contains('\0')
}

/// In any spelling that a file system takes for it.
fn is_git(name: &str) -> bool {
    folded(name).eq(".git".chars())
}

/// What the spellings of an ASCII name have in common. HFS+ overlooks these invisible characters.
pub fn folded(name: &str) -> impl Iterator<Item = char> {
    let is_overlooked = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    name.chars().filter(move |c| !is_overlooked(c)).map(|c| c.to_ascii_lowercase())
}

impl TryFrom<String> for RelPath {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        Self::new(path).ok_or("not a path inside the project")
    }
}

impl Borrow<str> for RelPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RelPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Whether a path from outside is worth working on. No system opens a longer one, and much work on a
/// path grows with the square of its depth.
pub fn is_within_limits(path: &str) -> bool {
    path.len() <= 4096 && memchr::memchr_iter(b'/', path.as_bytes()).count() < 100
}

/// What is left of `path` below `folder`; empty when the two are the same.
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder)?;
    if rest.is_empty() || folder.is_empty() || folder.ends_with('/') {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}

/// `path` as seen from the folder `cwd`, with `/` between names and `.` and `..` worked out.
/// Windows spellings become `c:/…`; a leading `~` is kept, since only the project knows the home.
pub fn join(cwd: &str, path: &str) -> String {
    if has_drive(cwd)
        && let Some(path) = with_drive(path)
    {
        return join("", &path);
    }
    let whole = if is_absolute(path) || cwd.is_empty() { path.to_owned() } else { [cwd, "/", path].concat() };
    let whole = if has_drive(&whole) {
        whole[..1].to_ascii_lowercase() + &whole[1..].replace('\\', "/")
    } else {
        whole
    };
    if is_normal(&whole) {
        return whole;
    }
    let anchored = usize::from(is_absolute(&whole) && !whole.starts_with('/'));
    let mut names: Vec<&str> = Vec::new();
    for name in whole.split('/') {
        match name {
            "" | "." => {}
            ".." if names.len() > anchored && names.last() != Some(&"..") => drop(names.pop()),
            ".." if whole.starts_with('/') => {}
            _ => names.push(name),
        }
    }
    [if whole.starts_with('/') { "/" } else { "" }, &names.join("/")].concat()
}

/// Whether `join` has nothing to remove: no name is empty or begins with a dot. Most paths are so.
fn is_normal(path: &str) -> bool {
    let starts_oddly =
        path.as_bytes().windows(2).fold(false, |odd, pair| odd | matches!(pair, [b'/', b'/' | b'.']));
    !starts_oddly && !path.starts_with('.') && !path.ends_with('/')
}

/// The folders above a path made by `join`, nearest first, less the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.rmatch_indices('/').map(|(at, _)| &path[..at]).filter(|folder| !folder.is_empty())
}

pub fn is_absolute(path: &str) -> bool {
    path.starts_with('/') || path == "~" || path.starts_with("~/") || has_drive(path)
}

/// `c:/src` for the spellings that shells and tools on Windows also accept: `/c/src`, `/mnt/c/src`,
/// `/cygdrive/c/src` and `\\?\C:\src`.
fn with_drive(path: &str) -> Option<String> {
    if let Some(rest) = path.strip_prefix(r"\\?\") {
        return has_drive(rest).then(|| rest.to_owned());
    }
    let rest = ["/mnt/", "/cygdrive/", "/"].iter().find_map(|start| path.strip_prefix(start))?;
    let (drive, below) = rest.split_once('/').unwrap_or((rest, ""));
    matches!(drive.as_bytes(), [letter] if letter.is_ascii_alphabetic()).then(|| format!("{drive}:/{below}"))
}

/// The path in a `file://` URL; any other text as it is.
pub fn from_url(url: &str) -> String {
    let Some(encoded) = url.strip_prefix("file://") else { return url.to_owned() };
    let mut pieces = encoded.split('%');
    let mut bytes: Vec<u8> = pieces.next().unwrap_or_default().into();
    for piece in pieces {
        match piece.split_at_checked(2).map(|(digits, rest)| (u8::from_str_radix(digits, 16), rest)) {
            Some((Ok(byte), rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            _ => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    let path = String::from_utf8_lossy(&bytes);
    path.strip_prefix('/').filter(|rest| has_drive(rest)).unwrap_or(&path).to_owned()
}

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':'] | [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_windows_path_gives_the_same_one() {
        for given in
            [r"C:\my code\a.py", "/c/my code/a.py", "/mnt/c/my code/a.py", r"\\?\C:\my code\a.py", "a.py"]
        {
            assert_eq!(join(r"C:\my code", given), "c:/my code/a.py");
        }
        assert_eq!(join("", &from_url("file:///C%3A/my%20code/a.py")), "c:/my code/a.py");
        assert_eq!(join("/home", "/c/a.py"), "/c/a.py");
        assert_eq!(from_url("file:///100%/a.py"), "/100%/a.py");
    }

    #[test]
    fn joining_works_out_dots_and_windows_spellings() {
        for (cwd, path, joined) in [
            ("/a/b", "../c/./d", "/a/c/d"),
            ("/a", "/x//y/", "/x/y"),
            ("/a", "../../..", "/"),
            ("/a", "~/x/../y", "~/y"),
            ("/a", "~/../y", "~/../y"),
            (r"C:\work\shop", r"src\a.py", "c:/work/shop/src/a.py"),
            ("/a", r"odd\name", r"/a/odd\name"),
            ("", "../a", "../a"),
        ] {
            assert_eq!(join(cwd, path), joined);
        }
    }

    #[test]
    fn a_project_path_cannot_lead_outside_or_into_git() {
        for path in ["../a", "a/../b", "/a", "a/", ".git/config", "a/.GIT/x", ".g\u{200c}it/config", "./a"] {
            assert_eq!(RelPath::new(path), None, "{path}");
        }
    }

    #[test]
    fn below_stops_at_whole_names() {
        assert_eq!(below("/a/shop/x", "/a/shop"), Some("x"));
        assert_eq!(below("/a/shop", "/a/shop"), Some(""));
        assert_eq!(below("/a/shop2/x", "/a/shop"), None);
    }
}
