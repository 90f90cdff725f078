//! All that differs between Linux and macOS, or between their file systems, and every system call
//! that the standard library lacks. Other modules use only what every Unix does alike.

pub mod disk;
pub mod launch;
pub mod names;
pub mod process;
pub mod stat;

/// The folder, below the home, in which desktop programs keep their settings; `None` where they
/// follow the XDG rules.
pub const APPLICATION_SETTINGS: Option<&str> =
    if cfg!(target_os = "macos") { Some("Library/Application Support") } else { None };
