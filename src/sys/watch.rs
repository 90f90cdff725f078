//! Learns from the kernel which folders have had a file written, on the systems that tell.

pub use system::Watcher;

#[cfg(target_os = "linux")]
mod system {
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::path::Path;

    use rustc_hash::{FxHashMap, FxHashSet};
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
    use rustix::io::Errno;

    use crate::model::RelPath;

    /// It does not see writes from another machine, or through a hard link in a folder that it does not watch.
    pub struct Watcher {
        queue: OwnedFd,
        folders: FxHashMap<i32, RelPath>,
    }

    impl Watcher {
        /// `None` if that many `folders` would take more than a quarter of the user's watches, which
        /// their editor and their tests need too.
        pub fn new(folders: usize) -> Option<Self> {
            let limit = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok()?;
            if folders > limit.trim().parse::<usize>().ok()? / 4 {
                return None;
            }
            let queue = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
            Some(Self { queue, folders: FxHashMap::default() })
        }

        /// Watches the files directly in `folder`. Says whether it could.
        pub fn add(&mut self, root: &Path, folder: &RelPath) -> bool {
            // A write through a memory map shows only as the close of a file that was open for writing.
            let writes = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
            let added =
                inotify::add_watch(&self.queue, folder.on_disk(root), writes | WatchFlags::DONT_FOLLOW);
            added.map(|id| self.folders.insert(id, folder.clone())).is_ok()
        }

        /// The folders in which a file's content or mode was written since the last call. `None` if
        /// there were more writes than the kernel keeps.
        pub fn take_written(&mut self) -> Option<FxHashSet<RelPath>> {
            let mut buffer = [MaybeUninit::uninit(); 1 << 14];
            let mut events = inotify::Reader::new(&self.queue, &mut buffer);
            let (mut ids, mut is_complete) = (FxHashSet::default(), true);
            loop {
                match events.next() {
                    Ok(event) => {
                        is_complete &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
                        ids.insert(event.wd());
                    }
                    Err(Errno::AGAIN) if is_complete => break,
                    Err(_) => return None,
                }
            }
            Some(ids.iter().filter_map(|id| self.folders.get(id)).cloned().collect())
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::path::Path;

    use rustc_hash::FxHashSet;

    use crate::model::RelPath;

    /// macOS reports writes some time after they happen, so a list of them is never known to be complete.
    pub enum Watcher {}

    impl Watcher {
        pub fn new(_folders: usize) -> Option<Self> {
            None
        }

        pub fn add(&mut self, _root: &Path, _folder: &RelPath) -> bool {
            match *self {}
        }

        pub fn take_written(&mut self) -> Option<FxHashSet<RelPath>> {
            match *self {}
        }
    }
}
