//! How freely a call or a job can change files.

use serde::{Deserialize, Serialize};

/// Which files a call can write. Ordered from fewest to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Freedom {
    /// Only those that it names.
    Named,
    /// Others too, though it seldom does: a test run, or a command with a glob.
    Incidental,
    /// Any: a script, a formatter, a checkout.
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobKind {
    /// Other hooks may rewrite the files of an edit just after ours has captured them.
    Formatter,
    /// A background command that writes only the files that it names.
    Command,
    /// A background command that can write any file.
    Script,
}
