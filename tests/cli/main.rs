//! The installed programs, run as a user would, each test in a home of its own.

mod backfill;
mod bayesect;
mod bundle;
mod commit_delta;
mod coverage;
mod dashboard;
mod find;
mod formats;
mod hook_failures;
mod hooks;
mod ignored;
mod limits;
mod maintenance;
mod manual;
mod mcp;
mod recording;
mod released;
mod replay;
mod rewind;
mod schemas;
mod setup;
mod spelling;
mod stress;
mod support;
mod transcript;
