-- What was read from transcripts. Columns are the fields of the records in model.py.

CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

CREATE TABLE sessions (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    cwd TEXT NOT NULL,
    host TEXT NOT NULL,
    title TEXT NOT NULL,
    branch TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    changed_ms INTEGER NOT NULL,
    activity TEXT NOT NULL,
    running_tool TEXT NOT NULL,
    running_since_ms INTEGER NOT NULL,
    opted_out INTEGER NOT NULL,
    masking TEXT NOT NULL,
    revision INTEGER NOT NULL
);
CREATE INDEX sessions_by_revision ON sessions (revision);

CREATE TABLE turns (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    number INTEGER NOT NULL,
    name TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    root_id TEXT NOT NULL,
    trace_id TEXT NOT NULL,
    parent_id TEXT NOT NULL,
    link TEXT NOT NULL,
    closed INTEGER NOT NULL,
    branch TEXT NOT NULL,
    cli_version TEXT NOT NULL,
    labels TEXT NOT NULL,
    -- Grows when the turn, its link or one of its observations changes.
    revision INTEGER NOT NULL
);
CREATE INDEX turns_by_session ON turns (session_id, agent_id, start_ms);
CREATE INDEX turns_by_revision ON turns (revision);
CREATE INDEX turns_by_parent ON turns (parent_id) WHERE parent_id != '';

-- Kept narrow, so that a report can scan it: bulky text is in `payloads`.
CREATE TABLE observations (
    n INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    session_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    -- Every write of an observation takes a revision of its own.
    revision INTEGER NOT NULL,
    -- The revision at which it became final, or 0 while it is open. It never changes afterwards.
    ready INTEGER NOT NULL,
    kind TEXT NOT NULL,
    name TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    level TEXT NOT NULL,
    tool TEXT NOT NULL DEFAULT '',
    generation_id TEXT NOT NULL DEFAULT '',
    model TEXT NOT NULL DEFAULT '',
    fast INTEGER NOT NULL DEFAULT 0,
    -- All NULL where usage is unknown.
    input_tokens INTEGER,
    output_tokens INTEGER,
    cache_read INTEGER,
    cache_write_5m INTEGER,
    cache_write_1h INTEGER,
    cache_write_other INTEGER,
    web_searches INTEGER,
    -- USD, and the same by bucket as a JSON array. NULL where unknown; rewritten when the price table changes.
    cost REAL,
    cost_parts TEXT,
    status TEXT NOT NULL,
    subject TEXT NOT NULL
);
CREATE INDEX observations_by_turn ON observations (turn_id, ready);

-- No column is ever NULL. Declaring that would make SQLite journal each upsert to a temporary file.
CREATE TABLE payloads (
    n INTEGER PRIMARY KEY,
    metadata TEXT,
    -- Observation ids, separated by spaces.
    calls TEXT,
    results TEXT,
    thinking TEXT,
    input TEXT,
    output TEXT
);

CREATE TABLE launches (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    turn_id TEXT NOT NULL,
    tool_use_id TEXT NOT NULL,
    tool TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    prompt_digest TEXT NOT NULL,
    agent_type TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    run_id TEXT NOT NULL,
    continues INTEGER NOT NULL,
    background INTEGER NOT NULL
);
CREATE INDEX launches_by_time ON launches (session_id, start_ms);
CREATE INDEX launches_by_call ON launches (session_id, tool_use_id);
CREATE INDEX launches_by_agent ON launches (session_id, agent_id);
CREATE INDEX launches_by_run ON launches (session_id, run_id);

-- A row stays after its file is deleted: the path still says which runs may send the session.
CREATE TABLE files (
    -- Absolute, with the watched folder's symlinks resolved; `-:<random token>` for standard input.
    path TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    -- 'main', 'agent', 'side' (model calls outside any thread) or 'stream' (what `claude -p` printed).
    role TEXT NOT NULL,
    offset INTEGER NOT NULL,
    -- A checksum of the bytes before `offset`, which shows a rewrite in place.
    checksum INTEGER NOT NULL,
    in_long_line INTEGER NOT NULL,
    size INTEGER NOT NULL,
    mtime_ns INTEGER NOT NULL,
    damaged_lines INTEGER NOT NULL,
    unknown_rows INTEGER NOT NULL,
    -- Whether `state` holds something that time alone may finish.
    unsettled INTEGER NOT NULL,
    state BLOB NOT NULL
);
CREATE INDEX files_by_session ON files (session_id, role, unsettled);

-- One run of Claude Code in a session, as the hook saw it.
CREATE TABLE runs (
    session_id TEXT NOT NULL,
    start_ms INTEGER NOT NULL,
    end_ms INTEGER NOT NULL,
    task_id TEXT NOT NULL,
    transcript TEXT NOT NULL,
    last_event TEXT NOT NULL,
    last_event_ms INTEGER NOT NULL,
    tool TEXT NOT NULL,
    PRIMARY KEY (session_id, start_ms)
) WITHOUT ROWID;

-- Sessions that must never be imported again.
CREATE TABLE forgotten (session_id TEXT PRIMARY KEY) WITHOUT ROWID;
