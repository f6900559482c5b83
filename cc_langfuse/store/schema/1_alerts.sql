-- Every alert that was raised. A row is what keeps its alert from being raised again.

CREATE TABLE alerts (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    title TEXT NOT NULL,
    -- Emptied once no attempt is left to make.
    text TEXT NOT NULL,
    session_id TEXT NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    -- When to try next. NULL during an attempt and after the last, so that a crash cannot send it twice.
    due_ms INTEGER,
    -- Why the latest attempt failed; empty if it did not.
    error TEXT NOT NULL DEFAULT ''
);
CREATE INDEX alerts_waiting ON alerts (due_ms) WHERE due_ms IS NOT NULL;
