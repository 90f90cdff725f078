//! One line of `doctor`'s report.

use schemars::JsonSchema;
use serde::Serialize;

use crate::model::Hinted;

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Check {
    pub name: String,
    pub level: Level,
    pub summary: String,
    pub details: Vec<String>,
    /// What to do about it.
    pub hints: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Ok,
    /// Answers may be less complete than they could be.
    Warning,
    /// Something is not recorded, or cannot be got back.
    Problem,
}

impl Check {
    pub(super) fn new(name: &str, level: Level, summary: impl Into<String>) -> Self {
        Self { name: name.into(), level, summary: summary.into(), details: Vec::new(), hints: Vec::new() }
    }

    /// A check that passes when there is nothing to list.
    pub(super) fn listing(
        name: &str,
        level: Level,
        [if_empty, otherwise]: [&str; 2],
        details: Vec<String>,
        hint: &str,
    ) -> Self {
        if details.is_empty() {
            Self::new(name, Level::Ok, if_empty)
        } else {
            Self { details, ..Self::new(name, level, otherwise).hint(hint) }
        }
    }

    pub(super) fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }

    pub(super) fn failed(name: &str, error: &anyhow::Error) -> Self {
        let hints = error.chain().filter_map(|cause| Some(cause.downcast_ref::<Hinted>()?.hint.clone()));
        let hints = hints.filter(|hint| !hint.contains(" doctor`")).collect();
        Self { hints, ..Self::new(name, Level::Problem, format!("{error:#}")) }
    }
}
