//! Shows a page in the user's browser.

use std::path::Path;
use std::process::{Command, Stdio};

use super::output;
use crate::sys::process::{OPENER, in_own_group};

/// With `$BROWSER`, else the desktop's opener. The browser outlives the command, and its Ctrl-C.
pub fn open(page: &Path) {
    let chosen = std::env::var("BROWSER").ok().and_then(|words| shell_words::split(&words).ok());
    let words = chosen.filter(|words| !words.is_empty()).unwrap_or_else(|| vec![OPENER.into()]);
    let mut command = Command::new(&words[0]);
    in_own_group(command.args(&words[1..]).arg(page));
    if let Err(error) = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        output::warn(&format!("cannot start {} to open a browser: {error}", words[0]));
    }
}
