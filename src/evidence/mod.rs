//! A call, its output and the files as they were, to the lines that the model was shown. No I/O.

use std::sync::Arc;

use crate::model::{Call, RelPath, Sighting, Unresolved};

/// The project as it was at one step.
pub trait Files {
    /// Where a path made by `model::path::join` lies in the project; `None` when it lies outside.
    /// It need not exist. A link to another project file gives that file.
    fn locate(&self, path: &str) -> Option<RelPath>;

    /// `None` unless `path` is a regular file.
    fn content(&self, path: &RelPath) -> Option<Arc<[u8]>>;

    /// The files at any depth below `folder`, sorted. Costs as much as it returns.
    fn list(&self, folder: &RelPath) -> Vec<RelPath>;
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Evidence {
    /// At most one for each file, kind and confidence.
    pub sightings: Vec<Sighting>,
    pub unresolved: Vec<Unresolved>,
}

/// The lines of `files` that `call` showed to the model.
pub fn shown(_call: &Call, _files: &dyn Files) -> Evidence {
    Evidence::default()
}
