//! The flags that narrow a question about coverage.

use std::path::Path;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};

use crate::app::coverage::Query;
use crate::model::{Confidence, Timestamp};

/// Which calls count.
#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct Calls {
    /// Only this session, by its id or a unique prefix. May be repeated.
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    session: Vec<String>,
    /// Only this agent's sessions. May be repeated.
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Only calls since a time (2027-01-31, 2027-01-31T09:00:00Z), or in the last 90m, 12h, 3d or 2w.
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only reads with at least this confidence.
    #[arg(long, value_name = "LEVEL", value_parser = confidence())]
    min_confidence: Option<Confidence>,
}

/// Which calls, and which lines.
#[derive(Debug, clap::Args)]
pub struct Filters {
    /// Only these files, folders or globs. FILE:10-20 selects lines.
    #[arg(value_name = "PATH")]
    paths: Vec<String>,
    #[command(flatten)]
    calls: Calls,
    /// Only lines changed since this commit. `main...` means since the branch left main.
    #[arg(long, value_name = "REV")]
    diff: Option<String>,
    /// Use the files and reads as they were after this step.
    #[arg(long, value_name = "NUMBER")]
    step: Option<u32>,
    /// Leave out what matches this pattern, as the `exclude` setting does. May be repeated.
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Leave out test files, recognised by their names.
    #[arg(long)]
    skip_tests: bool,
    /// Also count the files that .gitattributes marks as generated.
    #[arg(long)]
    include_generated: bool,
}

impl Calls {
    /// `paths` are as seen from the folder `start`.
    pub fn query(self, start: &Path, paths: &[String]) -> Query {
        Query {
            sessions: self.session,
            agents: self.agent,
            since: self.since,
            min_confidence: self.min_confidence,
            paths: paths.iter().map(|path| absolute(start, path)).collect(),
            ..Query::default()
        }
    }
}

impl Filters {
    pub fn query(self, start: &Path) -> Query {
        Query {
            diff: self.diff,
            step: self.step,
            exclude: self.exclude,
            skip_tests: self.skip_tests,
            include_generated: self.include_generated,
            ..self.calls.query(start, &self.paths)
        }
    }
}

pub fn absolute(start: &Path, path: &str) -> String {
    start.canonicalize().unwrap_or_default().join(path).to_string_lossy().into_owned()
}

fn confidence() -> impl TypedValueParser<Value = Confidence> {
    PossibleValuesParser::new(["exact", "inferred", "low", "unknown"])
        .try_map(|name| serde_json::from_value(name.into()))
}

/// A time without a zone is in UTC, as are all that we print.
pub(super) fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let units = [("s", 1), ("m", 60), ("h", 3600), ("d", 86_400), ("w", 604_800)];
    let ago = units
        .iter()
        .find_map(|(unit, seconds)| Some(i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?) * seconds));
    ago.map(|seconds| Timestamp::now().plus_seconds(-seconds))
        .or_else(|| {
            ["", "Z", ":00Z", "T00:00:00Z"].iter().find_map(|rest| Timestamp::parse(&[text, rest].concat()))
        })
        .ok_or("give a date such as 2027-01-31, an RFC 3339 time, or an age such as 12h")
}
