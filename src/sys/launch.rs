//! Lets a small launcher hand its process over to another program of the package.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::process::programs_folder;

/// Replaces this process with `program`, which gets our arguments and sees `name` as its own name.
/// Returns only if that fails.
pub fn replace_with(program: &str, name: &str) -> io::Error {
    match programs_folder() {
        Ok(folder) => Command::new(folder.join(program)).arg0(name).args(std::env::args_os().skip(1)).exec(),
        Err(error) => error,
    }
}
