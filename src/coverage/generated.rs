//! Finds the files that a snapshot's `.gitattributes` files mark as generated.

use anyhow::Result;
use gix::glob::pattern::Case;
use gix::glob::wildmatch::Mode;
use gix_attributes::parse::Kind;

use crate::model::{Entry, RelPath};
use crate::snapshot::SnapshotStore;

/// GitHub's name for it, and GitLab's.
const ATTRIBUTES: &[&str] = &["linguist-generated", "gitlab-generated"];

/// The lines that set or unset one of the attributes. As in git, the last match decides, and a
/// deeper file comes after those above it.
pub(super) struct GeneratedFiles(Vec<Rule>);

struct Rule {
    folder: RelPath,
    pattern: gix::glob::Pattern,
    is_generated: bool,
}

impl GeneratedFiles {
    /// `files` are all those of one snapshot.
    pub fn among(snapshots: &SnapshotStore, files: &[(RelPath, Entry)]) -> Result<Self> {
        let mut sources: Vec<_> = files.iter().filter(|(path, _)| path.name() == ".gitattributes").collect();
        sources.sort_by_key(|(path, _)| path.as_str().len());
        let mut rules = Vec::new();
        for (path, entry) in sources {
            let (folder, text) = (path.parent().unwrap_or_else(RelPath::root), snapshots.blob(entry.blob)?);
            // Git skips lines that it cannot parse, too.
            for (kind, assignments, _) in gix_attributes::parse(&text).flatten() {
                let Kind::Pattern(pattern) = kind else { continue };
                for assignment in assignments.flatten().filter(|one| ATTRIBUTES.contains(&one.name.as_str()))
                {
                    let is_generated = assignment.state.is_set()
                        && assignment.state.as_bstr().is_none_or(|value| value != "false");
                    rules.push(Rule { folder: folder.clone(), pattern: pattern.clone(), is_generated });
                }
            }
        }
        Ok(Self(rules))
    }

    pub fn contains(&self, path: &RelPath) -> bool {
        let matches = |rule: &&Rule| {
            path.below(&rule.folder).is_some_and(|below| {
                let name_start = below.rfind('/').map(|slash| slash + 1);
                let mode = Mode::NO_MATCH_SLASH_LITERAL;
                rule.pattern.matches_repo_relative_path(
                    below.into(),
                    name_start,
                    Some(false),
                    Case::Sensitive,
                    mode,
                )
            })
        };
        self.0.iter().rev().find(matches).is_some_and(|rule| rule.is_generated)
    }
}
