//! The error for a bundle that cannot be imported.

use crate::model::hinted;

/// For a bundle that is damaged, or was not written by this program.
pub(super) fn invalid_bundle(fault: impl Into<String>) -> anyhow::Error {
    hinted(fault, "nothing was imported; ask for a new one, made by `agentcov bundle export`")
}
