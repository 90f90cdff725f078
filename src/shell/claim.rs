//! What a call says that it prints of which files. Only its output can tell whether it did.

use super::command::resolve;
use super::word::{UNKNOWN, Word};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claims {
    /// In the order of their output.
    pub claims: Vec<Claim>,
    /// Other programs print too.
    pub noisy: bool,
    /// What `echo` and `printf` print between the rest.
    pub echoed: String,
}

/// What one program prints of files, after the filters that its output is piped through.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    pub manner: Manner,
    /// What paths in its output are relative to; `None` after a `cd` that we could not follow.
    pub cwd: Option<String>,
    /// Absolute paths of files and folders, and globs. That of `REV:path` is relative, to the
    /// repository's root.
    pub names: Vec<String>,
    /// How the paths of its other files end, as globs: `**/a.py` for `$DIR/a.py`, `**` for `$FILE`.
    pub endings: Vec<String>,
    /// It shows a revision, which may differ from the file.
    pub old: bool,
    /// It ran, if the call succeeded.
    pub certain: bool,
    /// Applied in order to each file's lines, these leave all that it can have shown.
    pub cuts: Vec<Cut>,
    pub fidelity: Fidelity,
    /// Numbers in its output need not be those of the file.
    pub renumbered: bool,
    /// Numbers in the command that may be those of lines.
    pub integers: Vec<u32>,
    pub search: Option<Search>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manner {
    /// A program that prints the files it is given.
    #[default]
    Print,
    Diff,
    /// An inline script, which may print the files that it mentions.
    Script,
    /// A program that we do not know, which may print anything.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cut {
    /// First and last lines, both included.
    Ranges(Vec<(u32, u32)>),
    Last(u32),
}

/// Ordered from most to least faithful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fidelity {
    /// Every line that the cuts leave.
    #[default]
    Whole,
    /// Some of those lines.
    Selected,
    /// Text made from them, which may or may not be lines.
    Altered,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Search {
    /// Empty when they are not known.
    pub patterns: Vec<String>,
    pub syntax: Syntax,
    pub ignore_case: bool,
    pub inverted: bool,
    /// It prints lines around its hits.
    pub context: bool,
    /// It prints no file names, however many files it reads.
    pub nameless: bool,
    /// It names each file once, above its lines.
    pub headings: bool,
    /// What it prints begins with each file's first hit and skips none.
    pub from_top: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Syntax {
    #[default]
    Extended,
    Basic,
    Fixed,
}

impl Claim {
    pub(super) fn new(manner: Manner, cwd: &str) -> Self {
        let fidelity = if manner == Manner::Print || manner == Manner::Diff {
            Fidelity::Whole
        } else {
            Fidelity::Altered
        };
        Self { manner, cwd: (!cwd.contains(UNKNOWN)).then(|| cwd.to_owned()), fidelity, ..Self::default() }
    }

    pub(super) fn name(&mut self, text: &str) {
        match resolve(self.cwd.as_deref().unwrap_or("\0"), text) {
            _ if matches!(text, "" | "-" | "/dev/null") => {}
            Some(path) => self.names.push(path),
            None => {
                let known = text
                    .rsplit_once(UNKNOWN)
                    .map_or(text, |(_, rest)| rest.split_once('/').map_or("", |(_, names)| names));
                let names = known.split('/').filter(|name| !matches!(*name, "" | "." | ".."));
                self.endings.push(std::iter::once("**").chain(names).collect::<Vec<_>>().join("/"));
            }
        }
    }

    pub(super) fn naming(mut self, words: &[&Word]) -> Self {
        words.iter().for_each(|word| self.name(&word.text));
        self
    }

    pub(super) fn cut(mut self, cut: Option<Cut>) -> Self {
        match cut {
            Some(cut) => self.cuts.push(cut),
            None => self.fidelity = Fidelity::Selected,
        }
        self
    }

    /// It is given files whose names we cannot tell.
    pub fn is_blind(&self) -> bool {
        !self.endings.is_empty()
    }

    pub(super) fn is_one_file(&self) -> bool {
        matches!(&self.names[..], [only] if !only.contains(['*', '?'])) && !self.is_blind()
    }
}
