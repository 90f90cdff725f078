//! Which paths a state covers: those that git tracks, and those that it would not ignore.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use gix::glob::pattern::Case;
use gix::glob::{Pattern, wildmatch};
use rustc_hash::FxHashMap;

use super::store::SnapshotStore;
use crate::model::{RelPath, TreeId};
use crate::repo::{Excludes, GitDirs, Tracked, Worktree};

pub(crate) use crate::sys::folder::UNFINISHED_PREFIX;

/// Where `fork` tells the next agent how to go on.
pub const FORK_PROMPT: &str = "AGENT_FORK_PROMPT.md";

/// The end of a bundle's name. If bundles were captured, each would contain all earlier ones.
pub const BUNDLE_ENDING: &str = ".bisect.zip";

/// The folders in which other version control systems keep their history. Like `.git`, they are
/// never captured or rewound, even if git tracks them.
const VERSION_CONTROL: &[&str] =
    &[".jj", ".hg", ".sl", ".svn", ".bzr", ".pijul", "_darcs", ".fslckout", "_FOSSIL_"];

/// Left out even where no `.gitignore` says so: dependencies, caches and our own outputs.
const ALWAYS_IGNORED: &[&str] = &["node_modules", "__pycache__", ".venv", ".DS_Store", ".agentcov"];
const OWN_OUTPUTS: &[&str] = &[FORK_PROMPT, "agentcov.info", "agentcov-html", "coverage-gcov"];

/// Each rules file is read when it is first needed.
pub struct Rules<'a> {
    worktree: &'a Worktree,
    /// The state whose `.gitignore` files count, instead of the disk's.
    state: Option<(&'a SnapshotStore, TreeId)>,
    storage: Option<RelPath>,
    by_folder: RefCell<FxHashMap<RelPath, Rc<[Pattern]>>>,
    repository_wide: OnceCell<Vec<Pattern>>,
    excludes: OnceCell<Excludes>,
    tracked: OnceCell<Option<Tracked>>,
}

impl<'a> Rules<'a> {
    pub fn new(worktree: &'a Worktree) -> Self {
        Self {
            worktree,
            state: None,
            storage: worktree.relative(&worktree.storage),
            by_folder: RefCell::default(),
            repository_wide: OnceCell::new(),
            excludes: OnceCell::new(),
            tracked: OnceCell::new(),
        }
    }

    /// The rules as they stood in an earlier state, as far as it holds them.
    pub fn in_state(worktree: &'a Worktree, snapshots: &'a SnapshotStore, tree: TreeId) -> Self {
        Self { state: Some((snapshots, tree)), ..Self::new(worktree) }
    }

    pub fn tracked(&self) -> Option<&Tracked> {
        self.tracked.get_or_init(|| Tracked::of(self.worktree)).as_ref()
    }

    pub fn is_tracked(&self, path: &RelPath) -> bool {
        self.tracked().is_some_and(|tracked| tracked.holds(path))
    }

    /// Whether `path` belongs to our store or to a version control system. Tracking it makes no difference.
    pub fn is_never_captured(&self, path: &RelPath) -> bool {
        self.storage.as_ref().is_some_and(|storage| path.below(storage).is_some())
            || path.as_str().split('/').any(is_version_control)
    }

    pub(super) fn excludes(&self) -> &Excludes {
        self.excludes.get_or_init(|| Excludes::read(&self.worktree.root, self.worktree.git.as_ref()))
    }

    /// Whether a rule ignores `path` itself. The folders above it are not checked.
    pub fn ignores(&self, path: &RelPath, is_folder: bool) -> bool {
        if ALWAYS_IGNORED.contains(&path.name())
            || OWN_OUTPUTS.contains(&path.as_str())
            || is_unfinished(path.name())
            || path.name().ends_with(BUNDLE_ENDING)
        {
            return true;
        }
        let verdict = |rules: &[Pattern], folder: &RelPath| {
            let inside = path.below(folder)?;
            let name_at = inside.rfind('/').map(|slash| slash + 1);
            let mode = wildmatch::Mode::NO_MATCH_SLASH_LITERAL;
            let matches = |rule: &&Pattern| {
                rule.matches_repo_relative_path(inside.into(), name_at, Some(is_folder), self.case(), mode)
            };
            rules.iter().rfind(matches).map(|rule| !rule.is_negative())
        };
        std::iter::successors(path.parent(), RelPath::parent)
            .find_map(|folder| verdict(&self.rules_in(&folder), &folder))
            .or_else(|| verdict(self.repository_wide(), &RelPath::root()))
            .unwrap_or(false)
    }

    /// Whether the names in a folder show it to be a cache, a virtual environment or a linked
    /// worktree. `has` says whether it holds a name.
    pub fn is_generated(&self, folder: &RelPath, has: impl Fn(&str) -> bool) -> bool {
        let work_tree =
            || GitDirs::at(&folder.on_disk(&self.worktree.root)).is_some_and(|git| git.is_linked_work_tree());
        !folder.is_root() && (has("CACHEDIR.TAG") || has("pyvenv.cfg") || has(".git") && work_tree())
    }

    /// Whether a scan would capture a file at `path`, size aside.
    pub fn covers(&self, path: &RelPath) -> bool {
        !self.is_never_captured(path) && (!self.leaves_out(path) || self.is_tracked(path))
    }

    /// Whether a file at `path` counts only while it is tracked.
    pub fn leaves_out(&self, path: &RelPath) -> bool {
        let mut folders =
            std::iter::successors(path.parent(), RelPath::parent).filter(|folder| !folder.is_root());
        self.ignores(path, false)
            || folders.any(|folder| {
                let on_disk = folder.on_disk(&self.worktree.root);
                self.ignores(&folder, true) || self.is_generated(&folder, |name| on_disk.join(name).exists())
            })
    }

    /// Records that a listing showed no rules in the folder, which saves trying to read them.
    pub(super) fn note_none_in(&self, folder: &RelPath) {
        self.by_folder.borrow_mut().insert(folder.clone(), Rc::default());
    }

    fn rules_in(&self, folder: &RelPath) -> Rc<[Pattern]> {
        let mut by_folder = self.by_folder.borrow_mut();
        by_folder.entry(folder.clone()).or_insert_with(|| self.read_rules_in(folder).into()).clone()
    }

    /// The folder's `.gitignore` and, if it is the top of a nested repository, that repository's
    /// excludes. As in git, a `.gitignore` that cannot be read has no rules.
    fn read_rules_in(&self, folder: &RelPath) -> Vec<Pattern> {
        let on_disk = folder.on_disk(&self.worktree.root);
        let mut files = Vec::new();
        if !folder.is_root()
            && let Some(nested) = GitDirs::at(&on_disk)
        {
            files = Excludes::read(&on_disk, Some(&nested)).files;
        }
        files.extend(folder.join(".gitignore").and_then(|file| match self.state {
            Some((snapshots, tree)) => Some(snapshots.content(tree, &file).ok()??.to_vec()),
            None => std::fs::read(on_disk.join(".gitignore")).ok(),
        }));
        patterns(&files)
    }

    fn repository_wide(&self) -> &[Pattern] {
        self.repository_wide.get_or_init(|| patterns(&self.excludes().files))
    }

    fn case(&self) -> Case {
        if self.excludes().ignore_case { Case::Fold } else { Case::Sensitive }
    }
}

/// If two patterns match, the later one counts.
fn patterns(files: &[Vec<u8>]) -> Vec<Pattern> {
    files.iter().flat_map(|bytes| gix_ignore::parse(bytes, false)).map(|(pattern, ..)| pattern).collect()
}

pub(super) fn is_version_control(name: &str) -> bool {
    VERSION_CONTROL.iter().any(|reserved| name.eq_ignore_ascii_case(reserved))
}

pub(crate) fn is_unfinished(name: &str) -> bool {
    name.starts_with(UNFINISHED_PREFIX)
}
