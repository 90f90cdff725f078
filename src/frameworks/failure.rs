//! One thing that went wrong in a run, without the values, times and line numbers that vary.
//! Two runs fail in the same way when they share a [`Failure`].

use std::fmt;

use super::text::{Raised, described};
use crate::model::TestId;

/// The kind of tool that reported a [`Finding`], as far as the format of its output tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Checker {
    /// A compiler or linker that leaves the last build in place when it fails, such as gcc or javac.
    Compiler,
    /// rustc and clippy.
    Rust,
    /// Go's compiler and `go vet`.
    Go,
    Mypy,
    Pyright,
    /// ruff and flake8.
    Ruff,
    TypeScript,
    Eslint,
    /// Any other tool that prints `file:line: message`.
    Other,
}

/// A problem that a compiler, type checker or linter reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Finding {
    pub checker: Checker,
    pub file: String,
    /// Includes the rule.
    pub message: String,
    /// How many equal findings came before it. Without this, an old one would hide a new one.
    pub repeat: usize,
    /// The tool may have stopped here, as it does at a syntax error.
    pub is_fatal: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Failure {
    /// A test ran and failed. `error` is the kind of error, or `None` for a failed assertion.
    Test {
        id: TestId,
        error: Option<String>,
    },
    Finding(Finding),
    /// An error outside any test, such as a file that does not load.
    Error(String),
    /// Nothing is known but the exit code.
    Exit(i32),
    Timeout,
}

impl Failure {
    pub(super) fn in_test(id: TestId, raised: Option<Raised<'_>>) -> Self {
        let error = match raised {
            None | Some(("AssertionError", _)) => None,
            // Which name is missing tells one half-done state from another.
            Some(
                raised @ (
                    "NameError" | "ReferenceError" | "ImportError" | "ModuleNotFoundError" | "AttributeError",
                    _,
                ),
            ) => Some(described(raised)),
            Some((class, _)) => Some(class.to_owned()),
        };
        Self::Test { id, error }
    }

    /// A file of tests did not load. It is named only when the error is not known, since one broken
    /// import fails every file that uses it.
    pub(super) fn in_loading(file: &str, raised: Option<Raised<'_>>) -> Self {
        Self::Error(raised.map_or_else(|| format!("{file} does not load"), described))
    }

    pub fn test(&self) -> Option<&TestId> {
        match self {
            Self::Test { id, .. } => Some(id),
            _ => None,
        }
    }

    /// Whether a check found a wrong value, in code that at least ran.
    pub fn is_assertion(&self) -> bool {
        match self {
            Self::Test { error, .. } => error.is_none(),
            Self::Error(error) => error.starts_with("AssertionError"),
            Self::Finding(_) | Self::Exit(_) | Self::Timeout => false,
        }
    }

    /// Whether one of the two could be the other after a file was renamed or its code was moved.
    pub fn is_like_in_another_file(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Test { id: one, .. }, Self::Test { id: other, .. }) => {
                one.name == other.name && one.unit != other.unit
            }
            (Self::Finding(one), Self::Finding(other)) => {
                one.message == other.message && one.file != other.file
            }
            _ => false,
        }
    }

    /// Whether it may have kept other tests or checks of the same tool from running.
    pub fn may_hide_others(&self) -> bool {
        match self {
            Self::Test { .. } => false,
            Self::Finding(finding) => finding.is_fatal,
            Self::Error(_) | Self::Exit(_) | Self::Timeout => true,
        }
    }

    /// Whether the checks after the failed one are still worth running. After a failed setup or
    /// build they would test the wrong thing, and might do harm.
    pub fn allows_going_on(&self) -> bool {
        match self {
            Self::Test { .. } => true,
            Self::Finding(finding) => !matches!(finding.checker, Checker::Compiler | Checker::Other),
            Self::Error(_) | Self::Exit(_) | Self::Timeout => false,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Test { id, error: None } => write!(f, "{id}"),
            Self::Test { id, error: Some(error) } => write!(f, "{id} ({error})"),
            Self::Finding(Finding { file, message, repeat: 0, .. }) => write!(f, "{file}: {message}"),
            Self::Finding(Finding { file, message, repeat, .. }) => {
                write!(f, "{file}: {message} (number {} in the file)", repeat + 1)
            }
            Self::Error(error) => f.write_str(error),
            Self::Exit(code) => write!(f, "exit code {code}"),
            Self::Timeout => f.write_str("timed out"),
        }
    }
}
