//! Which files the user asked to put in a bundle, or to leave out.

use crate::coverage::PathPattern;
use crate::model::RelPath;

#[derive(Clone, Debug, Default)]
pub struct FileChoices {
    /// These go in though they look like secrets.
    pub include: Vec<PathPattern>,
    pub exclude: Vec<PathPattern>,
}

impl FileChoices {
    pub(super) fn includes(&self, path: &RelPath) -> bool {
        self.include.iter().any(|pattern| pattern.matches(path))
    }

    pub(super) fn excludes(&self, path: &RelPath) -> bool {
        self.exclude.iter().any(|pattern| pattern.matches(path))
    }
}
