//! The flight recorder for AI coding agents: which lines they read, and which step broke the tests.
//!
//! The modules below are in dependency order: each imports only those above it, and only `cli`
//! prints. `docs/internals/architecture.md` gives the reasons.

#![forbid(unsafe_code)]

pub mod model;

pub mod sys;

pub mod shell;

pub mod evidence;

pub mod search;

pub mod secrets;

pub mod repo;

pub mod agents;

pub mod snapshot;

pub mod hook;

pub mod store;

pub mod frameworks;

mod analyze;

mod ingest;

mod history;

pub mod coverage;

pub mod review;

mod runner;

pub mod diagnose;

mod rewind;

mod web;

pub mod report;

pub mod bundle;

mod exchange;

pub mod app;

pub mod serve;

pub mod cli;

/// Settings under which a property test sees the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
