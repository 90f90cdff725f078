//! Every call that is specific to an operating system or file system. Other modules use only the
//! portable part of the standard library.

pub mod disk;
pub mod folder;
pub mod home;
pub mod launch;
pub mod memo;
pub mod names;
pub mod os;
pub mod parallel;
pub mod process;
pub mod stat;
pub mod watch;

/// The folder, below the home, in which desktop programs keep their settings; `None` where they
/// follow the XDG rules.
pub const APPLICATION_SETTINGS: Option<&str> =
    if cfg!(target_os = "macos") { Some("Library/Application Support") } else { None };
