//! Measures how well a file's content explains a call's output.

use std::rc::Rc;

use super::files::FileVersions;
use super::inputs::Content;
use crate::evidence::{self, Evidence, Files, ReadContent, TextFile};
use crate::model::RelPath;

/// Greater is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fit {
    pub agrees: bool,
    pub lines: u32,
}

impl Fit {
    /// If the file had `content` at the call `index`. `None` when the call says nothing of the file.
    pub fn of(files: &FileVersions<'_>, index: usize, path: &RelPath, content: &Content) -> Option<Self> {
        let supposed = Supposed { files, instead: Some((path, content)) };
        match &files.inputs.read_contents[index] {
            ReadContent::None => None,
            ReadContent::Mixed => {
                Some(Self::within(&evidence::shown(&files.inputs.calls[index].call, &supposed), path))
            }
            ReadContent::Excerpt(excerpt) if supposed.locate(&excerpt.path).as_ref() == Some(path) => {
                let agrees = excerpt.fits(content.as_ref());
                Some(Self { agrees, lines: agrees.into() })
            }
            ReadContent::Excerpt(_) => None,
        }
    }

    pub fn within(evidence: &Evidence, path: &RelPath) -> Self {
        let accesses = evidence.accesses.iter().filter(|access| access.path == *path);
        Self {
            agrees: evidence.unresolved.iter().all(|unresolved| unresolved.path.as_ref() != Some(path)),
            lines: accesses.map(|access| access.lines.count()).sum(),
        }
    }
}

/// The files as replay has them so far, perhaps with another content for one of them.
pub(super) struct Supposed<'r> {
    pub files: &'r FileVersions<'r>,
    pub instead: Option<(&'r RelPath, &'r Content)>,
}

/// A snapshot store that fails here fails again, and is reported, when the call's accesses are worked out.
impl Files for Supposed<'_> {
    fn locate(&self, path: &str) -> Option<RelPath> {
        if let Some(known) = self.files.lookups.borrow().located.get(path) {
            return known.clone();
        }
        let file = self.files.locate_file(path).ok()?;
        self.files.lookups.borrow_mut().located.insert(path.into(), file.clone());
        file
    }

    fn content(&self, path: &RelPath) -> Content {
        match self.instead {
            Some((supposed, content)) if supposed == path => content.clone(),
            _ => self.files.inputs.content(self.files.latest(path).ok()?).ok()?,
        }
    }

    fn text(&self, path: &RelPath) -> Option<Rc<TextFile>> {
        let cut_into_lines = || TextFile::new(path.clone(), self.content(path)?).map(Rc::new);
        if self.instead.is_some_and(|(supposed, _)| supposed == path) {
            return cut_into_lines();
        }
        self.files.lookups.borrow_mut().texts.entry(path.clone()).or_insert_with(cut_into_lines).clone()
    }

    fn list(&self, folder: &RelPath) -> Vec<RelPath> {
        let files = self.files.latest_at(folder).unwrap_or_default();
        files.into_iter().map(|(path, _)| path).filter(|path| path != folder).collect()
    }
}
