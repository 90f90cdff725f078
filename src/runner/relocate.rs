//! Pointing paths that lead to the real project at a sandbox instead.

use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use memchr::memmem;

use crate::sys::os;

#[derive(Clone, Debug)]
pub(super) struct Relocation {
    /// Real folders, each with its stand-in. The first is the project.
    moves: Vec<(PathBuf, PathBuf)>,
    /// How shell text may spell them: `~/shop`, `$HOME/shop`.
    shell_spellings: Vec<(PathBuf, PathBuf)>,
    home: Option<PathBuf>,
}

impl Relocation {
    pub fn new(worktree: &Path, sandbox: &Path, home: Option<&OsStr>) -> Self {
        let mut all = Self { moves: Vec::new(), shell_spellings: Vec::new(), home: home.map(PathBuf::from) };
        all.add(worktree, sandbox);
        all
    }

    pub fn add(&mut self, real: &Path, stand_in: &Path) {
        self.moves.push((real.to_owned(), stand_in.to_owned()));
        if let Some(below) = self.home.as_ref().and_then(|home| real.strip_prefix(home).ok()) {
            let spellings =
                ["~", "$HOME", "${HOME}"].map(|home| (Path::new(home).join(below), stand_in.to_owned()));
            self.shell_spellings.extend(spellings);
        }
    }

    /// For text in which the project's path can mean nothing else.
    pub fn text<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.moves.iter().fold(text.into(), replace)
    }

    pub fn word(&self, word: &OsStr) -> OsString {
        os::into_path(self.text(os::bytes_of(word)).into_owned()).into()
    }

    pub fn script<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.shell_spellings.iter().fold(self.text(text), replace)
    }

    /// For a file of any kind. A path of one name, such as `/app`, could as well be a URL's.
    pub fn file<'a>(&self, content: &'a [u8]) -> Cow<'a, [u8]> {
        if content.starts_with(b"#!") {
            self.script(content)
        } else if self.moves[0].0.components().count() > 2 && memchr::memchr(0, content).is_none() {
            self.text(content)
        } else {
            content.into()
        }
    }

    /// A link's target. It may reach the project through other links.
    pub fn link(&self, target: &Path) -> PathBuf {
        if target.is_relative() {
            return target.to_owned();
        }
        let moved = |path: &Path| {
            self.moves.iter().find_map(|(real, stand_in)| Some(stand_in.join(path.strip_prefix(real).ok()?)))
        };
        let moved = moved(target).or_else(|| moved(&resolved(target)?));
        moved.map_or_else(|| target.to_owned(), |path| path.components().collect())
    }

    /// Output as it would read from the real project.
    pub fn undo(&self, output: String) -> String {
        let back = |text: String, (real, stand_in): &(PathBuf, PathBuf)| {
            text.replace(&*stand_in.to_string_lossy(), &real.to_string_lossy())
        };
        self.moves.iter().fold(output, back)
    }
}

/// `path` with the links in it resolved, as far as it exists.
pub(super) fn resolved(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|folder| {
        let below = path.strip_prefix(folder).ok()?;
        Some(folder.canonicalize().ok()?.join(below).components().collect())
    })
}

fn replace<'a>(text: Cow<'a, [u8]>, (from, to): &(PathBuf, PathBuf)) -> Cow<'a, [u8]> {
    let (from, to) = (os::bytes_of(from), os::bytes_of(to));
    let (mut moved, mut done) = (Vec::new(), 0);
    for at in memmem::find_iter(&text, from) {
        if begins_path(&text[..at]) && ends_name(&text[at + from.len()..]) {
            moved.extend_from_slice(&text[done..at]);
            moved.extend_from_slice(to);
            done = at + from.len();
        }
    }
    if done == 0 {
        return text;
    }
    moved.extend_from_slice(&text[done..]);
    moved.into()
}

fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"_-".contains(&byte) || !byte.is_ascii()
}

/// Whether a path can start after `before`: not inside a longer one, but after `-I` or `file://`.
fn begins_path(before: &[u8]) -> bool {
    let word = before.rsplit(|&byte| !is_in_name(byte) && !b"./".contains(&byte)).next().unwrap_or(before);
    word.iter().all(|&byte| byte == b'/') || word.starts_with(b"-") && !word.contains(&b'/')
}

fn ends_name(after: &[u8]) -> bool {
    !after.strip_prefix(b".").unwrap_or(after).first().is_some_and(|&byte| is_in_name(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_paths_move() {
        let relocation = Relocation::new("/me/shop".as_ref(), "/0/me/shop".as_ref(), Some("/me".as_ref()));
        let moved = |text: &str| String::from_utf8(relocation.script(text.as_bytes()).into_owned()).unwrap();
        for text in ["/me/shop", "a:/me/shop/b:c", "-I/me/shop/x", "'file:///me/shop'", "in /me/shop."] {
            assert_eq!(moved(text), text.replace("/me/shop", "/0/me/shop"));
        }
        for text in ["/me/shop2", "/me/shop.git", "/me/shop-old/a", "/x/me/shop", "/0/me/shop"] {
            assert_eq!(moved(text), text);
        }
        assert_eq!(moved("cd ~/shop; ls \"$HOME/shop/a\""), "cd /0/me/shop; ls \"/0/me/shop/a\"");
    }

    #[test]
    fn a_short_path_moves_in_scripts_but_not_in_code() {
        let relocation = Relocation::new("/app".as_ref(), "/0/app".as_ref(), None);
        assert_eq!(*relocation.file(b"route('/app/login')"), *b"route('/app/login')");
        assert_eq!(*relocation.file(b"#!/app/.venv/bin/python"), *b"#!/0/app/.venv/bin/python");
    }
}
