//! Brings the stat cache up to date with the disk: one parallel `stat` of all that it knows, then a
//! listing of only those folders in which something changed.

use std::borrow::Cow;
use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use rustc_hash::{FxHashMap, FxHashSet};

use super::object::MAX_FILE_BYTES;
use super::rules::Rules;
use super::stat_cache::{Item, ItemKind, Listing, Signature, SkipReason, StatCache, digest};
use crate::model::{RelPath, Timestamp};
use crate::repo::Worktree;
use crate::sys::parallel;
use crate::sys::stat::{Stat, Top};

/// More new content than this in one scan means data, not a project's sources.
const MAX_NEW_BYTES: u64 = 4 << 30;

/// How many new folders are listed in parallel, before the budget is checked again.
const FOLDERS_AT_ONCE: usize = 256;
/// A larger folder may be full of ignored files, so the rules are checked before each `stat`.
const MAX_NAMES_AHEAD: usize = 1000;

/// A folder as it was read from the disk.
struct Contents {
    stat: Option<Stat>,
    /// Sorted.
    names: Vec<Name>,
}

struct Name {
    name: OsString,
    is_folder: bool,
    /// If it was read along with the listing.
    stat: Option<Stat>,
}

impl Top {
    fn read_folder(&self, root: &Path, folder: &RelPath, with_stats: bool) -> Contents {
        // Taken first, so that a file added meanwhile makes the next scan list the folder again.
        let stat = self.stat(folder.as_str());
        let entries = std::fs::read_dir(folder.on_disk(root)).into_iter().flatten().flatten();
        let is_folder = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
        let mut names: Vec<_> = entries
            .map(|entry| Name { name: entry.file_name(), is_folder: is_folder(&entry), stat: None })
            .collect();
        names.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        if with_stats
            && names.len() <= MAX_NAMES_AHEAD
            && let Ok(inside) = Self::open(&folder.on_disk(root))
        {
            for file in names.iter_mut().filter(|name| !name.is_folder) {
                file.stat = file.name.to_str().and_then(|name| inside.stat(name));
            }
        }
        Contents { stat, names }
    }

    fn is_unchanged(&self, listing: &Listing<'_>) -> bool {
        let matches =
            |path: &str, signature| self.stat(path).is_some_and(|stat| Signature::of(&stat) == signature);
        let mut path = String::with_capacity(256);
        path.extend([&*listing.path, if listing.path.is_empty() { "" } else { "/" }]);
        let folder = path.len();
        let mut inner_matches = |name: &str, signature| {
            path.truncate(folder);
            path.push_str(name);
            matches(&path, signature)
        };
        matches(&listing.path, listing.signature)
            && (listing.rules == Signature::ABSENT || inner_matches(".gitignore", listing.rules))
            && listing.items.iter().all(|item| match item.kind {
                ItemKind::File { signature, .. } => inner_matches(&item.name, signature),
                ItemKind::Skipped { reason: SkipReason::Name, .. } => true,
                ItemKind::Skipped { signature, .. } => inner_matches(&item.name, signature),
                ItemKind::Folder | ItemKind::Excluded { .. } => true,
            })
    }
}

/// A file to be read. Until it is, its item says that it is unreadable.
pub(super) struct Unread {
    pub path: RelPath,
    pub signature: Signature,
    pub changed: Timestamp,
    pub listing: usize,
    /// The last scan skipped or excluded it, or excluded a folder above it.
    pub was_uncaptured: bool,
}

pub(super) struct Scan<'a> {
    /// Its `tree` is still the old one.
    pub cache: StatCache<'a>,
    pub unread: Vec<Unread>,
    /// Files of the old tree that are gone, or may be changed.
    pub dropped: Vec<RelPath>,
    pub cache_changed: bool,
}

/// `None` when the project is over its budget of files or bytes.
pub(super) fn scan<'a>(
    worktree: &Worktree,
    old: StatCache<'a>,
    began: Timestamp,
) -> Result<Option<Scan<'a>>> {
    let (top, rules) = (Top::open(&worktree.root)?, Rules::new(worktree));
    let unchanged = parallel::map_batches(&old.listings, 48, |listings| {
        let top = top.for_thread();
        listings.iter().map(|listing| top.is_unchanged(listing)).collect::<Vec<_>>()
    });
    let index = worktree.git.as_ref().and_then(|git| Stat::of(&git.index_file()));
    let index = index.map_or(Signature::ABSENT, |stat| Signature::of(&stat));
    let tracked = if index == old.index {
        old.tracked
    } else {
        rules.tracked().map_or(0, |tracked| digest(tracked.paths().collect::<Vec<_>>()))
    };
    let settings = digest((rules.excludes(), &worktree.storage, worktree.config.max_new_file_bytes));
    let cache = StatCache {
        tree: old.tree,
        rules: settings,
        index,
        tracked,
        listings: Vec::with_capacity(old.listings.len()),
    };
    let mut walk = Walk {
        worktree,
        top,
        rules,
        began,
        tracked_changed: tracked != old.tracked,
        files: 0,
        new_bytes: 0,
        newly_entered: FxHashSet::default(),
        scan: Scan { cache, unread: Vec::new(), dropped: Vec::new(), cache_changed: index != old.index },
    };
    let mut known: FxHashMap<_, _> =
        old.listings.into_iter().zip(unchanged.concat()).map(|known| (known.0.path.clone(), known)).collect();
    let mut waiting = vec![Visit {
        path: RelPath::root(),
        ignored: false,
        rules_changed: settings != old.rules,
        was_excluded: false,
    }];
    let mut ready = Vec::new();
    loop {
        if ready.is_empty() {
            let visits = waiting.split_off(waiting.len().saturating_sub(FOLDERS_AT_ONCE));
            let olds: Vec<_> = visits.iter().map(|visit| known.remove(visit.path.as_str())).collect();
            let new: Vec<_> =
                visits.iter().zip(&olds).filter(|(_, old)| old.is_none()).map(|(visit, _)| visit).collect();
            let top = &walk.top;
            let mut looks =
                parallel::map(&new, 8, |visit| top.read_folder(&worktree.root, &visit.path, !visit.ignored))
                    .into_iter();
            ready.extend(visits.into_iter().zip(olds).map(|(visit, old)| {
                let look = if old.is_none() { looks.next() } else { None };
                (visit, old, look)
            }));
        }
        let Some((mut visit, old, look)) = ready.pop() else { break };
        let listing = match old {
            Some((listing, true)) if walk.is_still_valid(&listing, &visit) => listing,
            old => {
                let look = look.unwrap_or_else(|| walk.top.read_folder(&worktree.root, &visit.path, false));
                walk.list(&mut visit, look, old.map(|(listing, _)| listing))
            }
        };
        for item in &listing.items {
            match item.kind {
                ItemKind::Folder => {
                    let (ignored, rules_changed) = (item.ignored, visit.rules_changed);
                    waiting.extend(visit.path.join(&item.name).map(|path| Visit {
                        was_excluded: visit.was_excluded || walk.newly_entered.contains(&path),
                        path,
                        ignored,
                        rules_changed,
                    }));
                }
                ItemKind::Excluded { .. } => {}
                ItemKind::File { .. } | ItemKind::Skipped { .. } => walk.files += 1,
            }
        }
        if walk.files > worktree.config.max_files || walk.new_bytes > MAX_NEW_BYTES {
            return Ok(None);
        }
        walk.scan.cache.listings.push(listing);
    }
    for (gone, _) in known.values() {
        walk.drop_files(gone, |_| true);
    }
    Ok(Some(walk.scan))
}

struct Visit {
    path: RelPath,
    ignored: bool,
    /// Rules above the folder changed, so its cached decisions are out of date.
    rules_changed: bool,
    /// The last scan did not enter it, though it or a folder above it was there.
    was_excluded: bool,
}

struct Walk<'a, 'p> {
    worktree: &'p Worktree,
    top: Top,
    rules: Rules<'p>,
    began: Timestamp,
    tracked_changed: bool,
    files: usize,
    new_bytes: u64,
    /// Folders that the last scan excluded, and this one enters.
    newly_entered: FxHashSet<RelPath>,
    scan: Scan<'a>,
}

impl<'a> Walk<'a, '_> {
    fn is_still_valid(&self, listing: &Listing<'_>, visit: &Visit) -> bool {
        let depends_on_index =
            |item: &Item<'_>| item.ignored || matches!(item.kind, ItemKind::Skipped { .. });
        !(visit.rules_changed || self.tracked_changed && listing.items.iter().any(depends_on_index))
    }

    fn list(
        &mut self,
        visit: &mut Visit,
        Contents { stat, names }: Contents,
        old: Option<Listing<'a>>,
    ) -> Listing<'a> {
        self.scan.cache_changed = true;
        let keep = |stat: Stat| Signature::to_keep(&stat, self.began);
        let signature = stat.map_or_else(Signature::default, keep);
        let has = |wanted: &str| {
            names.binary_search_by(|found| found.name.as_os_str().cmp(wanted.as_ref())).is_ok()
        };
        // The disk may ignore case.
        if !names.iter().any(|found| found.name.eq_ignore_ascii_case(".gitignore")) && !has(".git") {
            self.rules.note_none_in(&visit.path);
        }
        let rules_file = if has(".gitignore") { visit.path.join(".gitignore") } else { None };
        let rules = rules_file.and_then(|file| self.top.stat(file.as_str())).map_or(Signature::ABSENT, keep);
        let ignored = visit.ignored || self.rules.is_generated(&visit.path, has);
        visit.rules_changed |= old
            .as_ref()
            .is_none_or(|old| old.rules != rules || rules == Signature::default() || old.ignored != ignored);

        let mut listing =
            Listing { path: visit.path.to_string().into(), signature, rules, ignored, items: Vec::new() };
        for found in names.iter().filter(|found| found.name != ".git") {
            let name = &found.name;
            let item = match name.to_str().and_then(|name| visit.path.join(name)) {
                Some(path) if self.rules.is_never_captured(&path) => continue,
                Some(path) => {
                    let known = old.as_ref().and_then(|old| old.item(path.name()));
                    self.examine(path, found, &listing, known, visit)
                }
                None => Some((
                    false,
                    ItemKind::Skipped { signature: Signature::default(), reason: SkipReason::Name },
                )),
            };
            let name = Cow::Owned(name.to_string_lossy().into_owned());
            listing.items.extend(item.map(|(ignored, kind)| Item { name, ignored, kind }));
        }
        listing.items.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(old) = &old {
            self.drop_files(old, |name| {
                !listing.item(name).is_some_and(|new| matches!(new.kind, ItemKind::File { .. }))
            });
        }
        listing
    }

    /// Whether `path` is ignored, and what it is. `None` if it was removed meanwhile.
    fn examine(
        &mut self,
        path: RelPath,
        &Name { is_folder, stat, .. }: &Name,
        listing: &Listing<'_>,
        known: Option<&Item<'_>>,
        visit: &Visit,
    ) -> Option<(bool, ItemKind)> {
        let was_folder =
            |item: &Item<'_>| matches!(item.kind, ItemKind::Folder | ItemKind::Excluded { is_folder: true });
        let decided = known.filter(|known| !visit.rules_changed && was_folder(known) == is_folder);
        let ignored = decided
            .map_or_else(|| listing.ignored || self.rules.ignores(&path, is_folder), |item| item.ignored);
        let excluded = match decided {
            Some(item) if !self.tracked_changed => matches!(item.kind, ItemKind::Excluded { .. }),
            _ => ignored && !self.rules.is_tracked(&path),
        };
        let was_uncaptured = visit.was_excluded
            || known.is_some_and(|known| {
                matches!(known.kind, ItemKind::Excluded { .. } | ItemKind::Skipped { .. })
            });
        if is_folder && !excluded && was_uncaptured {
            self.newly_entered.insert(path.clone());
        }
        if excluded || is_folder {
            return Some((
                ignored,
                if excluded { ItemKind::Excluded { is_folder } } else { ItemKind::Folder },
            ));
        }
        let stat = stat.or_else(|| self.top.stat(path.as_str()))?;
        let was_captured = match known.map(|known| known.kind) {
            Some(kind @ ItemKind::File { signature, .. }) if signature == Signature::of(&stat) => {
                return Some((ignored, kind));
            }
            kind => matches!(kind, Some(ItemKind::File { .. })),
        };
        let signature = Signature::to_keep(&stat, self.began);
        if let Some(reason) = reason_to_skip(self.worktree, &self.rules, &path, &stat, was_captured) {
            return Some((ignored, ItemKind::Skipped { signature, reason }));
        }
        self.new_bytes += stat.size();
        self.scan.unread.push(Unread {
            path,
            signature,
            changed: stat.changed_by(),
            listing: self.scan.cache.listings.len(),
            was_uncaptured,
        });
        Some((ignored, ItemKind::Skipped { signature: Signature::default(), reason: SkipReason::Unreadable }))
    }

    fn drop_files(&mut self, old: &Listing<'_>, is_gone: impl Fn(&str) -> bool) {
        let Some(folder) = RelPath::new(&*old.path) else { return };
        let gone =
            old.items.iter().filter(|item| matches!(item.kind, ItemKind::File { .. }) && is_gone(&item.name));
        self.scan.dropped.extend(gone.filter_map(|item| folder.join(&item.name)));
    }
}

/// Why a file that the rules cover cannot be captured.
pub(super) fn reason_to_skip(
    worktree: &Worktree,
    rules: &Rules<'_>,
    path: &RelPath,
    stat: &Stat,
    was_captured: bool,
) -> Option<SkipReason> {
    let size = stat.size();
    if !stat.is_file_or_link() {
        Some(SkipReason::Special)
    } else if size > MAX_FILE_BYTES
        || size > worktree.config.max_new_file_bytes && !was_captured && !rules.is_tracked(path)
    {
        Some(SkipReason::TooLarge)
    } else {
        None
    }
}
