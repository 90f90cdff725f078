//! `schemas/` describes the types that are really printed.

use std::fs;
use std::path::Path;

use agentcov::{agents, app, coverage, report};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

fn text_of<T: JsonSchema>(settings: SchemaSettings) -> String {
    serde_json::to_string_pretty(&settings.into_generator().into_root_schema_for::<T>()).unwrap() + "\n"
}

fn schema<T: JsonSchema>() -> String {
    text_of::<T>(SchemaSettings::draft2020_12().for_serialize())
}

#[test]
fn the_schemas_are_those_of_the_types() {
    let wanted = [
        ("backfill", schema::<app::backfill::Backfilled>()),
        ("bayesect-status", schema::<agentcov::diagnose::bayesect::BayesectStatus>()),
        ("blame", schema::<app::blame::Blame>()),
        ("blind-edits", schema::<app::blind_edits::BlindEdits>()),
        ("bundle", text_of::<agentcov::bundle::format::Bundle>(SchemaSettings::draft2020_12())),
        ("bundle-export", schema::<app::bundle::Exported>()),
        ("bundle-import", schema::<app::bundle::Imported>()),
        ("commit-delta", schema::<agentcov::diagnose::delta::DeltaReport>()),
        ("coverage", schema::<report::json::CoverageReport<'_>>()),
        ("doctor", schema::<app::doctor::Diagnosis>()),
        ("event", schema::<coverage::EventLine>()),
        ("find", schema::<app::find::Found>()),
        ("fork-and-revert", schema::<app::rewind::Rewound>()),
        ("gc", schema::<app::gc::Collected>()),
        ("review", schema::<agentcov::review::Review>()),
        ("sessions", schema::<app::sessions::Sessions>()),
        ("show", schema::<app::show::ShownStep>()),
        ("status", schema::<app::history::Status>()),
        ("steps", schema::<app::history::Steps>()),
        ("summary", schema::<app::coverage::Summary>()),
        ("trajectory", text_of::<agents::trajectory::Trajectory>(SchemaSettings::draft2020_12())),
        ("unread", schema::<app::coverage::Unread>()),
        ("unread-by", schema::<app::coverage::UnreadBy>()),
        ("why", schema::<app::why::Why>()),
    ];
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("schemas");
    for (name, text) in &wanted {
        let file = folder.join(format!("{name}.schema.json"));
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            fs::write(&file, text).unwrap();
        }
        assert!(
            fs::read_to_string(&file).is_ok_and(|kept| kept == *text),
            "{name} is out of date: run with UPDATE_SCHEMAS=1"
        );
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), wanted.len());
}
