-- What `insights` found in the sessions.

CREATE TABLE findings (
    -- Stable: the same transcript gives the same id, which is also the id of the score in Langfuse.
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL,
    -- The turn and the observation that it points at; empty for a finding about the whole session.
    turn_id TEXT NOT NULL,
    observation_id TEXT NOT NULL,
    -- In snake case; the name of the score.
    kind TEXT NOT NULL,
    -- Never changes for an id.
    at_ms INTEGER NOT NULL,
    -- The value of the score: a count, such as the rounds of a loop. Zero once the finding no longer applies.
    value REAL NOT NULL,
    -- One English sentence. It can quote masked transcript text.
    summary TEXT NOT NULL,
    -- JSON: the evidence, and the figures behind the summary.
    detail TEXT NOT NULL,
    -- Taken anew only when the finding changes.
    revision INTEGER NOT NULL
);
CREATE INDEX findings_by_session ON findings (session_id);
CREATE INDEX findings_by_revision ON findings (revision);

-- How far each session was analysed, and what is needed to go on from there.
CREATE TABLE analyses (
    session_id TEXT PRIMARY KEY,
    -- Observations that became final up to this revision of the store are counted.
    revision INTEGER NOT NULL,
    prompts INTEGER NOT NULL,
    tool_calls INTEGER NOT NULL,
    failed_calls INTEGER NOT NULL,
    edits INTEGER NOT NULL,
    state BLOB NOT NULL
);

-- What each shell call ran, by program and subcommand. `n` is the observation's.
CREATE TABLE command_names (n INTEGER NOT NULL, name TEXT NOT NULL, PRIMARY KEY (n, name)) WITHOUT ROWID;

-- What findings rest on in a payload, which pruning removes: a command's line that reports an error, a search's path.
CREATE TABLE excerpts (n INTEGER PRIMARY KEY, text TEXT NOT NULL);
