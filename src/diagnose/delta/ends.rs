//! Chooses the two states to search between, from the base and the user's filters and pins.

use anyhow::Result;

use super::request::Request;
use crate::diagnose::standalone::{Checkout, PathPatterns, Scratch};
use crate::model::{RelPath, TreeId, hinted};
use crate::runner;
use crate::snapshot::FileChange;

/// The states to search between.
pub(super) struct Ends {
    /// The base with the pinned files as they are now, and those files. The first that passes is used.
    pub starts: Vec<(TreeId, Vec<RelPath>)>,
    pub after: TreeId,
}

impl Ends {
    pub fn choose(scratch: &Scratch, checkout: &Checkout, request: &Request, base: TreeId) -> Result<Self> {
        let patterns = |patterns| PathPatterns::new(patterns, checkout);
        let (include, exclude, pin) =
            (patterns(&request.include)?, patterns(&request.exclude)?, patterns(&request.pin)?);
        let mut changes = scratch.snapshots.diff(base, scratch.present.tree)?;
        let any_change = !changes.is_empty();
        changes.retain(|change| {
            let path = change.path.as_str();
            pin.matches(path)
                || !exclude.matches(path) && (request.include.is_empty() || include.matches(path))
        });
        let with = |wanted: &dyn Fn(&FileChange) -> bool| -> Result<(TreeId, Vec<RelPath>)> {
            let edits: Vec<_> =
                changes.iter().filter(|c| wanted(c)).map(|c| (c.path.clone(), c.after)).collect();
            Ok((
                scratch.snapshots.edit_tree(base, &edits)?,
                edits.into_iter().map(|(path, _)| path).collect(),
            ))
        };

        // The command cannot run without a new script or test that it names, filtered out or not.
        let new = scratch.snapshots.diff(base, scratch.present.tree)?;
        let new: Vec<_> = new.into_iter().filter(|change| change.before.is_none()).collect();
        let (command, root) = (request.testing.command.to_string(), &checkout.worktree.root);
        let named =
            runner::files_in_command(&command, root, &checkout.cwd, new.iter().map(|change| &change.path));
        let scripts: Vec<_> =
            new.into_iter().filter(|c| named.contains(&c.path)).map(|c| (c.path, c.after)).collect();
        let add_scripts = |tree| scratch.snapshots.edit_tree(tree, &scripts);

        let after = add_scripts(with(&|_| true)?.0)?;
        let (plain, pinned) = with(&|change| pin.matches(change.path.as_str()))?;
        let all_pinned =
            pinned.iter().chain(named.iter().filter(|path| !pinned.contains(path))).cloned().collect();
        let mut starts = vec![(add_scripts(plain)?, all_pinned), (plain, pinned)];
        starts.dedup_by_key(|start| start.0);
        starts.retain(|start| start.0 != after);
        if starts.is_empty() {
            let hint = if any_change {
                "--include, --exclude and --pin leave none; `git status` lists the changed files"
            } else {
                "to search committed changes, name a good commit with --base"
            };
            return Err(hinted(format!("working tree has no reducible changes vs {}", request.base), hint));
        }
        Ok(Self { starts, after })
    }
}
