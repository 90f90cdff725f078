-- Every step is on the timeline of one worktree. Ingest places the steps whose `position` is NULL.
ALTER TABLE steps ADD COLUMN worktree TEXT NOT NULL DEFAULT 'main';
ALTER TABLE steps ADD COLUMN position INTEGER;
ALTER TABLE steps ADD COLUMN tree_before TEXT;   -- the tree of the step before it on the timeline
ALTER TABLE steps ADD COLUMN began INTEGER;      -- when its call began
ALTER TABLE steps ADD COLUMN writes_unnamed INTEGER NOT NULL DEFAULT 0;  -- it can write files that it does not name
ALTER TABLE steps ADD COLUMN is_stale INTEGER NOT NULL DEFAULT 0;        -- `gc` dropped the step before it
CREATE INDEX steps_on_timeline ON steps (worktree, position);
CREATE INDEX steps_unplaced ON steps (session) WHERE position IS NULL OR is_stale;

ALTER TABLE changes ADD COLUMN cause TEXT NOT NULL DEFAULT 'outside';
ALTER TABLE changes ADD COLUMN since INTEGER;    -- for a guess, the earliest time at which it can have been made
CREATE INDEX changes_by_path ON changes (path);
UPDATE changes SET cause = (
    SELECT CASE
        WHEN kind IN ('start', 'outside', 'snapshot') THEN 'outside'
        WHEN (SELECT substr(command, 1, length(tool) + 1) = tool || ' ' FROM calls WHERE step = id ORDER BY key LIMIT 1) THEN 'edit'
        WHEN state IN ('captured', 'replayed') THEN 'command'
        ELSE 'guess'
    END FROM steps WHERE id = changes.step
);

ALTER TABLE open_calls ADD COLUMN worktree TEXT NOT NULL DEFAULT 'main';
ALTER TABLE open_calls ADD COLUMN freedom TEXT NOT NULL DEFAULT 'named';  -- which other files it can write
ALTER TABLE open_calls ADD COLUMN held TEXT NOT NULL DEFAULT '[]';        -- JSON: changes that wait for its end
ALTER TABLE open_calls ADD COLUMN spans_turn INTEGER NOT NULL DEFAULT 0;  -- the turn in which it began is over

-- Calls that have returned, but can still change files: background commands, and the formatter hooks of edits.
CREATE TABLE jobs (
    step INTEGER PRIMARY KEY REFERENCES steps ON DELETE CASCADE,
    session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
    thread TEXT,
    kind TEXT NOT NULL,
    name TEXT,                           -- the agent's id for it
    paths TEXT NOT NULL,                 -- JSON: the files that it names as written
    since INTEGER NOT NULL,
    until INTEGER NOT NULL,
    turn_ended INTEGER
) STRICT;
CREATE INDEX jobs_by_end ON jobs (until);

ALTER TABLE sessions ADD COLUMN forked_from TEXT;  -- the id of the session whose conversation it began with
ALTER TABLE requests ADD COLUMN model TEXT;
