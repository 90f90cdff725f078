//! What a command can do to files.

use crate::model::FileEdit;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Effects {
    /// Writes to the files that it names, in order, with absolute paths that may be globs. One whose
    /// result is not plain from the text (`sed -i`, a redirect, a formatter given a file, a write
    /// that may not have run) is a `Change::Unknown`. A glob is moved or copied into a folder.
    pub edits: Vec<FileEdit>,
    /// What it can write beyond those.
    pub reach: Reach,
    /// It leaves a command running after it returns, as `cmd &` does, so it may write later too.
    pub detaches: bool,
    /// It can write new content. False when it writes nothing, or only carries content that already
    /// existed: `git checkout`, `merge`, `stash` and the like, `mv` and `cp`.
    pub creates: bool,
}

/// How likely a command is to write files that it does not name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Every program in it is known to write nothing more.
    #[default]
    Nothing,
    /// It runs tests, a build or a linter: these can write anything, but seldom change sources.
    Unlikely,
    /// It runs a script, a formatter, a git move or a program that we do not know.
    Anything,
}

impl Effects {
    pub fn can_write(&self) -> bool {
        !self.edits.is_empty() || self.reach != Reach::Nothing
    }
}
