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
    -- The value of the score: a count, such as the rounds of a loop.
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
