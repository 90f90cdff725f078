//! The list of frameworks, and setting up a run for all of them at once.

use super::framework::Framework;
use super::plugins::{Plugins, Variables, append};
use super::selection::{Granularity, Selection};
use super::{go, jest, libtest, mocha, node, pytest, unittest, vitest};
use crate::model::{FrameworkId, TestId};

pub(super) const FRAMEWORKS: [&dyn Framework; 8] = [
    &pytest::Pytest,
    &unittest::Unittest,
    &libtest::Libtest,
    &go::Go,
    &jest::Jest,
    &vitest::Vitest,
    &mocha::Mocha,
    &node::Node,
];

pub(super) fn framework(id: FrameworkId) -> &'static dyn Framework {
    FRAMEWORKS.into_iter().find(|framework| framework.id() == id).expect("every framework is listed")
}

pub fn can_select(test: &TestId, granularity: Granularity) -> bool {
    framework(test.framework).can_select(test, granularity)
}

/// Sets the variables that make frameworks report their results and, with a `selection`, run only that.
pub fn instrument(plugins: Plugins<'_>, selection: Option<&Selection>, variables: &mut Variables) {
    variables.insert("AGENTCOV_EVENTS".into(), plugins.events.into());
    variables.remove(std::ffi::OsStr::new("AGENTCOV_SELECTION"));
    // Node reads this value with the quoting of JSON.
    let preload = serde_json::Value::from(plugins.folder.join("preload.cjs").to_string_lossy());
    append(variables, "NODE_OPTIONS", " ", format!("--require={preload}"));
    append(variables, "TOX_OVERRIDE", ";", "testenv.pass_env+=PYTHONPATH,AGENTCOV_*");
    if let Some(selection) = selection {
        variables.insert("AGENTCOV_SELECTION".into(), serde_json::json!(selection).to_string().into());
        FRAMEWORKS.iter().for_each(|framework| framework.select(selection, plugins, variables));
    }
}
