//! The tables and their columns, which `docs/reference/formats.md` explains.

use super::table::Column;
use super::table::Type::{Flag, Integer, Real, Text};

pub const TABLES: [(&str, &[Column]); 4] =
    [("runs", &RUNS), ("steps", &STEPS), ("reads", &READS), ("edits", &EDITS)];

pub const RUNS: [Column; 23] = [
    ("run_id", Text),
    ("file", Text),
    ("error", Text),
    ("agent", Text),
    ("session", Text),
    ("task", Text),
    ("model", Text),
    ("outcome", Text),
    ("cost_usd", Real),
    ("input_tokens", Integer),
    ("output_tokens", Integer),
    ("cached_tokens", Integer),
    ("prompts", Integer),
    ("steps", Integer),
    ("test_runs", Integer),
    ("files_read", Integer),
    ("files_edited", Integer),
    ("skipped_records", Integer),
    ("gold_lines", Integer),
    ("gold_lines_seen", Integer),
    ("gold_first_step", Integer),
    ("gold_all_step", Integer),
    ("gold_file_step", Integer),
];

pub const STEPS: [Column; 10] = [
    ("run_id", Text),
    ("step", Integer),
    ("call_id", Text),
    ("time", Text),
    ("subagent", Text),
    ("tool", Text),
    ("action", Text),
    ("command", Text),
    ("failed", Flag),
    ("runs_tests", Flag),
];

pub const READS: [Column; 8] = [
    ("run_id", Text),
    ("step", Integer),
    ("path", Text),
    ("start", Integer),
    ("end", Integer),
    ("kind", Text),
    ("basis", Text),
    ("gold", Flag),
];

pub const EDITS: [Column; 5] =
    [("run_id", Text), ("step", Integer), ("path", Text), ("change", Text), ("gold", Flag)];
