//! The files that frameworks load to report results and select tests.
//!
//! They are reached through the environment, so they work behind `make`, `npm test` or a script. If
//! the environment is dropped on the way, the run is simply a whole one with printed results. Only
//! the outermost framework acts on them: a test that starts another framework is left alone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const PYTHON_STAND_IN: &str = include_str!("plugins/python.sh");

/// By path. All must be executable, and the folder must be on Python's search path.
pub const PLUGIN_FILES: [(&str, &str); 14] = [
    ("agentcov_results.py", include_str!("plugins/agentcov_results.py")),
    ("agentcov_pytest.py", include_str!("plugins/agentcov_pytest.py")),
    ("agentcov_unittest.py", include_str!("plugins/agentcov_unittest.py")),
    ("leave-path.sh", include_str!("plugins/leave-path.sh")),
    ("for-python/python", PYTHON_STAND_IN),
    ("for-python/python3", PYTHON_STAND_IN),
    ("for-python/pytest", PYTHON_STAND_IN),
    ("for-go/go", include_str!("plugins/go.sh")),
    ("for-cargo/cargo", include_str!("plugins/cargo.sh")),
    ("libtest.sh", include_str!("plugins/libtest.sh")),
    ("preload.cjs", include_str!("plugins/preload.cjs")),
    ("results.cjs", include_str!("plugins/results.cjs")),
    ("jest.cjs", include_str!("plugins/jest.cjs")),
    ("mocha.cjs", include_str!("plugins/mocha.cjs")),
];

pub type Variables = BTreeMap<OsString, OsString>;

#[derive(Clone, Copy, Debug)]
pub struct Plugins<'a> {
    /// Holds [`PLUGIN_FILES`].
    pub folder: &'a Path,
    /// The file that they append events to.
    pub events: &'a Path,
}

/// Adds to the user's value of a variable.
pub(super) fn append(variables: &mut Variables, name: &str, separator: &str, addition: impl AsRef<OsStr>) {
    let value = variables.entry(name.into()).or_default();
    if !value.is_empty() {
        value.push(separator);
    }
    value.push(addition);
}

/// Puts the stand-ins for a tool's programs first on `PATH`. Each tool has a folder of its own, so that a
/// script which looks for another does not find a stand-in.
pub(super) fn intercept(tool: &str, plugins: Plugins<'_>, variables: &mut Variables) {
    let folder = plugins.folder.join(format!("for-{tool}"));
    // A second entry would outlast the one that a stand-in removes, and it would start itself.
    if let Some(path) = variables.get_mut(OsStr::new("PATH"))
        && std::env::split_paths(path).all(|known| known != folder)
    {
        *path = [folder.as_os_str(), OsStr::new(":"), path].into_iter().collect();
    }
}
