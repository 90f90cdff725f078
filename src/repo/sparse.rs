//! Which paths a sparse checkout holds.

use anyhow::{Context, Result};
use gix::glob::pattern::Case;
use gix::glob::{Pattern, wildmatch};

use super::git::Git;
use super::git_settings::GitSettings;
use crate::model::RelPath;
use crate::sys::folder::if_present;

pub struct SparsePatterns {
    /// Written like ignore rules, but a match includes the path.
    patterns: Vec<Pattern>,
    is_cone: bool,
}

impl Git {
    /// `None` unless the worktree is a sparse checkout.
    pub fn sparse_patterns(&self) -> Result<Option<SparsePatterns>> {
        let file = self.0.git_dir().join("info/sparse-checkout");
        let text =
            if_present(std::fs::read(&file)).with_context(|| format!("cannot read {}", file.display()))?;
        let Some(text) = text else { return Ok(None) };
        let settings = GitSettings::of(&self.0, &["sparsecheckout"]);
        let patterns = gix_ignore::parse(&text, false).map(|(pattern, ..)| pattern).collect();
        let is_cone = settings.is_on("core.sparseCheckoutCone");
        Ok(settings.is_on("core.sparseCheckout").then_some(SparsePatterns { patterns, is_cone }))
    }
}

impl SparsePatterns {
    /// Whether a checkout writes the file, or may write something in the folder.
    pub fn include(&self, path: &RelPath, is_folder: bool) -> bool {
        // Only a cone lists every folder that leads to an included one.
        if is_folder && !self.is_cone {
            return true;
        }
        let mut above =
            std::iter::successors(path.parent(), RelPath::parent).filter(|folder| !folder.is_root());
        let verdict =
            self.verdict(path, is_folder).or_else(|| above.find_map(|folder| self.verdict(&folder, true)));
        verdict.unwrap_or(false)
    }

    fn verdict(&self, path: &RelPath, is_folder: bool) -> Option<bool> {
        let (text, mode) = (path.as_str(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL);
        let name_at = text.rfind('/').map(|slash| slash + 1);
        let matches = |pattern: &&Pattern| {
            pattern.matches_repo_relative_path(text.into(), name_at, Some(is_folder), Case::Sensitive, mode)
        };
        self.patterns.iter().rfind(matches).map(|pattern| !pattern.is_negative())
    }
}
