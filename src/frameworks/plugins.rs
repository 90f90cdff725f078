//! The files that frameworks load to report results and select tests.
//!
//! They are reached through the environment, so they work behind `make`, `npm test` or a script. If
//! the environment is dropped on the way, the run is simply a whole one with printed results. Only
//! the outermost framework acts on them: a test that starts another framework is left alone.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

const PYTHON_STAND_IN: &str = include_str!("plugins/python.sh");

/// By name. All must be executable, and the folder must be on Python's search path.
pub const PLUGIN_FILES: [(&str, &str); 11] = [
    ("agentcov_results.py", include_str!("plugins/agentcov_results.py")),
    ("agentcov_pytest.py", include_str!("plugins/agentcov_pytest.py")),
    ("agentcov_unittest.py", include_str!("plugins/agentcov_unittest.py")),
    ("python", PYTHON_STAND_IN),
    ("python3", PYTHON_STAND_IN),
    ("pytest", PYTHON_STAND_IN),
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

/// Makes Python load the plugins even under a script that replaces its search path.
pub(super) fn intercept_python(plugins: Plugins<'_>, variables: &mut Variables) {
    if let Some(path) = variables.get_mut(OsStr::new("PATH")) {
        *path = [plugins.folder.as_os_str(), OsStr::new(":"), path].into_iter().collect();
    }
}
