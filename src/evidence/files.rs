//! The files that output is matched against. The caller does the I/O.

use std::rc::Rc;
use std::sync::Arc;

use super::source::TextFile;
use crate::model::RelPath;

/// The project as it was at one step.
pub trait Files {
    /// Where a path made by `model::path::join` lies in the project; `None` when it lies outside.
    /// It need not exist. A link to another project file gives that file.
    fn locate(&self, path: &str) -> Option<RelPath>;

    /// `None` unless `path` is a regular file.
    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>>;

    /// `None` unless `path` is a text file. A caller that asks about one call many times can keep these.
    fn text(&self, path: &RelPath) -> Option<Rc<TextFile>> {
        TextFile::new(path.clone(), self.content(path)?).map(Rc::new)
    }

    /// The files at any depth below `folder`, sorted. Costs as much as it returns.
    fn list(&self, folder: &RelPath) -> Vec<RelPath>;
}
