//! `summary --by` and `unread --by`.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::coverage::breakdown::{self, FunctionRow, PathRow, most_unread_first};
use crate::coverage::{Coverage, Recording, functions};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
pub enum Unit {
    Folder,
    File,
    Function,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Rows {
    Folders {
        folders: Vec<PathRow>,
    },
    Files {
        files: Vec<PathRow>,
    },
    Functions {
        functions: Vec<FunctionRow>,
        /// Unread lines that are in no function: code at a file's top level, and files in other languages.
        other_unread_lines: u64,
    },
}

impl Rows {
    /// Sorted by path.
    pub fn of(recording: Recording<'_>, coverage: &Coverage, unit: Unit) -> Result<Self> {
        Ok(match unit {
            Unit::Folder => Self::Folders { folders: breakdown::by_folder(coverage) },
            Unit::File => Self::Files { files: breakdown::by_file(coverage) },
            Unit::Function => {
                let found = breakdown::by_function(coverage, functions::of(recording, &coverage.files)?);
                Self::Functions { functions: found.rows, other_unread_lines: found.other_unread_lines }
            }
        })
    }

    /// Keeps the `limit` rows that have the most unread lines. Returns how many more have some.
    pub fn keep_most_unread(&mut self, limit: usize) -> usize {
        fn keep<Row>(rows: &mut Vec<Row>, limit: usize, unread_lines: fn(&Row) -> u64) -> usize {
            *rows = most_unread_first(std::mem::take(rows), unread_lines);
            rows.split_off(limit.min(rows.len())).len()
        }
        match self {
            Self::Folders { folders: rows } | Self::Files { files: rows } => {
                keep(rows, limit, |row| row.counts.unread_lines)
            }
            Self::Functions { functions, .. } => keep(functions, limit, |row| row.counts.unread_lines),
        }
    }
}
