-- The calls that ran tests.
CREATE TABLE test_runs (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    call INTEGER NOT NULL UNIQUE REFERENCES calls ON DELETE CASCADE,
    run TEXT NOT NULL                    -- JSON, redacted
) STRICT;
