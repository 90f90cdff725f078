//! Recognises sessions that worked on this project in a folder that is not on this machine: a worktree
//! that has been removed, or a colleague's clone. Git keeps no trace of either, so the content decides.

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::batch::{agent_of, call_in};
use super::fit::{NamedPaths, edited_our_files};
use super::folders::names_our_commit;
use crate::agents::Transcript;
use crate::evidence::{ReadContent, read_content};
use crate::ingest::paths::PathMapper;
use crate::ingest::replay::{announced_commits, commit_at};
use crate::model::{Call, TreeId, path};
use crate::repo::{CheckoutKind, Git, Worktree};
use crate::snapshot::SnapshotStore;

const READS_SAMPLED: usize = 200;

/// A checkout of the project that a session worked in.
#[derive(Clone, Debug)]
pub struct Recognised {
    /// Its top folder.
    pub root: String,
    /// It is the current worktree, which has been renamed since.
    pub is_renamed: bool,
}

/// The session must name one of the repository's commits, have edited files whose exact contents the
/// repository holds, or have read the project's own lines in at least `min_files` files.
pub fn recognise(
    worktree: &Worktree,
    snapshots: &SnapshotStore,
    present: TreeId,
    transcript: &Transcript,
    min_files: usize,
) -> Result<Option<Recognised>> {
    let reading = agent_of(transcript).read(transcript, None)?;
    let calls: Vec<_> = reading.activity.iter().filter_map(call_in).collect();
    let (cwd, git) = (path::join(transcript.cwd.as_deref().unwrap_or_default(), "."), Git::open(worktree)?);
    let named = NamedPaths::of(&cwd, calls.iter().copied());
    let mut root = named.best_root(&cwd, snapshots, present)?;
    let rule = if names_our_commit(worktree, transcript, &calls)? {
        root.get_or_insert(cwd);
        Some("it names one of our commits")
    } else if root.is_some() && git.as_ref().is_some_and(|git| edited_our_files(git, &calls)) {
        Some("it edited our files")
    } else if let Some(root) = &root {
        let then = commit_at(worktree, snapshots, None, transcript.started, present);
        let trees: Vec<_> = [present].into_iter().chain(then).collect();
        read_our_files(snapshots, &trees, root, &calls, min_files)?.then_some("it read our files")
    } else {
        None
    };
    tracing::debug!(session = %transcript.session, ?root, rule, "looked for this project in a session");
    let is_renamed = || git.as_ref().is_some_and(|git| committed_here(git, &calls));
    Ok(rule.and(root).map(|root| Recognised { root, is_renamed: is_renamed() }))
}

/// Whether the first reads of at least `min_files` files, and of half of all, fit one of `trees`.
fn read_our_files(
    snapshots: &SnapshotStore,
    trees: &[TreeId],
    root: &str,
    calls: &[&Call],
    min_files: usize,
) -> Result<bool> {
    let (mapper, mut fits) = (PathMapper::foreign(root), FxHashMap::default());
    for call in calls.iter().take(READS_SAMPLED) {
        if let ReadContent::Excerpt(excerpt) = read_content(call)
            && let Some(file) = mapper.locate(&path::join(root, &excerpt.path))
            && !fits.contains_key(&file)
        {
            let contents =
                trees.iter().map(|tree| snapshots.content(*tree, &file)).collect::<Result<Vec<_>>>()?;
            fits.insert(file, contents.iter().any(|content| excerpt.fits(content.as_ref())));
        }
    }
    let ours = fits.values().filter(|fits| **fits).count();
    Ok(ours >= min_files && ours * 2 >= fits.len())
}

/// Whether this worktree's reflog has a commit that the calls made.
fn committed_here(git: &Git, calls: &[&Call]) -> bool {
    let made: FxHashSet<_> =
        calls.iter().flat_map(|call| announced_commits(call)).filter_map(|(id, _)| git.commit(&id)).collect();
    git.checkouts()
        .iter()
        .any(|checkout| checkout.kind == CheckoutKind::Commit && made.contains(&checkout.commit))
}
