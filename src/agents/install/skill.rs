//! The skill that tells an agent when to use the tools.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Rewrite;

const SKILL: &str = include_str!("../../../plugin/skills/agentbisect/SKILL.md");
/// In every version of it.
const MARK: &str = "<!-- Written by `agentbisect setup`";

pub fn path(skills: &Path) -> PathBuf {
    skills.join("agentbisect/SKILL.md")
}

/// `None` if the user has a skill of their own by that name.
pub fn change(skills: &Path, remove: bool) -> Result<Option<Rewrite>> {
    let rewrite = Rewrite::of(path(skills))?;
    let is_ours = rewrite.before.as_ref().is_none_or(|text| text.contains(MARK));
    let needs_backup = rewrite.before.as_deref() != Some(SKILL);
    Ok(is_ours.then(|| Rewrite { after: (!remove).then(|| SKILL.to_owned()), needs_backup, ..rewrite }))
}
