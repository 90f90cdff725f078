//! Lets a small program hand its process over to another program of the package.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::process::programs_folder;

/// Replaces this process with `program`, which sees `name` as its own name.
/// Returns only if that fails.
pub fn replace_with(
    program: &str,
    name: &str,
    arguments: impl IntoIterator<Item: AsRef<OsStr>>,
) -> io::Error {
    match programs_folder() {
        Ok(folder) => Command::new(folder.join(program)).arg0(name).args(arguments).exec(),
        Err(error) => error,
    }
}
