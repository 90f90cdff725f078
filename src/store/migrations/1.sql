-- Times are nanoseconds since the Unix epoch. Trees and blobs are object ids in the ledger, and
-- `gc` keeps those in every column whose name begins with `tree` or `blob`.

CREATE TABLE sessions (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    agent TEXT NOT NULL
) STRICT;

-- Sessions that `gc` dropped, so that their transcripts do not bring them back.
CREATE TABLE dropped_sessions (
    id TEXT PRIMARY KEY,
    at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE transcripts (
    session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
    path TEXT NOT NULL,
    root TEXT,                           -- the project's folder on the machine where the session ran
    cursor TEXT,
    files TEXT NOT NULL DEFAULT '[]',    -- each file read, with its size and time then
    skipped TEXT NOT NULL DEFAULT '{}'   -- how many records were passed over, by reason
) STRICT;

CREATE TABLE prompts (
    key INTEGER PRIMARY KEY,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    thread TEXT NOT NULL,                -- empty for the main thread
    text TEXT NOT NULL,
    first_at INTEGER NOT NULL,
    last_at INTEGER NOT NULL
) STRICT;
CREATE INDEX prompts_by_thread ON prompts (session, thread, last_at);

CREATE TABLE steps (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    number INTEGER NOT NULL,
    kind TEXT NOT NULL,
    at INTEGER NOT NULL,
    summary TEXT NOT NULL,
    tree TEXT,
    state TEXT NOT NULL
) STRICT;
CREATE INDEX steps_in_order ON steps (session, number);

CREATE TABLE changes (
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    path TEXT NOT NULL,
    moved_from TEXT,
    PRIMARY KEY (step, path)
) STRICT, WITHOUT ROWID;

-- A step's first call is its own. Others were learned of later, changed no file, and joined it.
CREATE TABLE calls (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    step INTEGER NOT NULL REFERENCES steps ON DELETE CASCADE,
    tool_use_id TEXT,
    tool TEXT NOT NULL,
    command TEXT NOT NULL,               -- redacted; for other tools, their name and what they were given
    cwd TEXT NOT NULL,
    turn TEXT,
    thread TEXT,
    prompt INTEGER,                      -- of the main thread
    task INTEGER,                        -- the subagent's own prompt
    hook_at INTEGER,                     -- when a hook saw it end
    transcript_at INTEGER,               -- when the transcript says it ended
    is_copy INTEGER NOT NULL DEFAULT 0,  -- another session holds it too, as a fork and its origin do
    tree_before TEXT,                    -- the states that its output is aligned with
    tree_after TEXT
) STRICT;
CREATE INDEX calls_by_id ON calls (tool_use_id);
CREATE INDEX calls_by_step ON calls (step);
CREATE INDEX calls_by_time ON calls (session, transcript_at);

-- Calls that a hook saw begin, and none has yet seen end.
CREATE TABLE open_calls (
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    name TEXT NOT NULL,
    cwd TEXT NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (session, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE sightings (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    path TEXT NOT NULL,
    blob TEXT NOT NULL,                  -- the content that `lines` are numbered in
    kind TEXT NOT NULL,
    confidence TEXT NOT NULL,
    lines TEXT NOT NULL
) STRICT;
CREATE INDEX sightings_by_call ON sightings (call);

CREATE TABLE unresolved (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    call INTEGER NOT NULL REFERENCES calls ON DELETE CASCADE,
    path TEXT,
    reason TEXT NOT NULL
) STRICT;
CREATE INDEX unresolved_by_call ON unresolved (call);

-- A request belongs to the first session that told of it.
CREATE TABLE requests (
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    at INTEGER NOT NULL,
    input INTEGER NOT NULL,
    output INTEGER NOT NULL,
    cached INTEGER NOT NULL,
    PRIMARY KEY (agent, id)
) STRICT, WITHOUT ROWID;
CREATE INDEX requests_by_time ON requests (session, at);

CREATE TABLE searches (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    at INTEGER NOT NULL,
    result TEXT NOT NULL                 -- JSON
) STRICT;

-- Single values, as JSON.
CREATE TABLE facts (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Sets the ids of this store's events apart from those of any other.
INSERT INTO facts VALUES ('event-prefix', json_quote(lower(hex(randomblob(8)))));

-- Events that we did not witness: another tool's lines in `events.jsonl`, and imports.
CREATE TABLE foreign_events (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    identity TEXT NOT NULL UNIQUE,       -- the same whenever the event is given again
    event TEXT NOT NULL,                 -- JSON, redacted
    tree TEXT NOT NULL,                  -- the project's files then, as far as they are known
    blob TEXT                            -- the content that its lines are taken to be numbered in
) STRICT;
