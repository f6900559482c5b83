-- What was sent where. Nothing is kept for a delivered span: a cursor covers it, and no parcel names it.

CREATE TABLE destinations (
    n INTEGER PRIMARY KEY,
    host TEXT NOT NULL,
    -- Empty for a collector.
    project_id TEXT NOT NULL,
    -- Sessions that last changed before this are sent only on request.
    since_ms INTEGER NOT NULL,
    -- The project may already hold the spans of a session that began before this.
    probe_before_ms INTEGER NOT NULL,
    last_delivery_ms INTEGER NOT NULL DEFAULT 0,
    UNIQUE (host, project_id)
);

-- Which destination a host and public key lead to, so that it is known offline.
CREATE TABLE routes (digest TEXT PRIMARY KEY, destination INTEGER NOT NULL) WITHOUT ROWID;

-- Sessions whose delivery has begun. They need no further probe, and are finished however old they are.
CREATE TABLE begun_sessions (
    destination INTEGER NOT NULL,
    session_id TEXT NOT NULL,
    PRIMARY KEY (destination, session_id)
) WITHOUT ROWID;

-- A turn's observations with `ready` up to `through` were delivered, unless a parcel names them.
CREATE TABLE cursors (
    destination INTEGER NOT NULL,
    turn_id TEXT NOT NULL,
    through INTEGER NOT NULL,
    -- When part of the turn last went out.
    sent_ms INTEGER NOT NULL,
    PRIMARY KEY (destination, turn_id)
) WITHOUT ROWID;

-- Spans of one turn that are behind its cursor but not known to be delivered. A row is never updated, and its
-- number never used again: whoever deletes it owns its spans.
CREATE TABLE parcels (
    n INTEGER PRIMARY KEY AUTOINCREMENT,
    destination INTEGER NOT NULL,
    turn_id TEXT NOT NULL,
    -- 'unsure' (in flight, or sent with an unknown outcome), 'queued' (certainly not stored) or 'set_aside'.
    state TEXT NOT NULL,
    at_ms INTEGER NOT NULL,
    reason TEXT NOT NULL,
    -- Separated by spaces.
    span_ids TEXT NOT NULL,
    -- How many requests with these spans have ended with an unknown outcome.
    failures INTEGER NOT NULL DEFAULT 0
);

-- Spans that a probe found at the destination before this store had sent them.
CREATE TABLE found_spans (
    destination INTEGER NOT NULL,
    trace_id TEXT NOT NULL,
    span_ids TEXT NOT NULL,
    PRIMARY KEY (destination, trace_id)
) WITHOUT ROWID;

-- The findings that were sent as scores, and at which revision.
CREATE TABLE sent_scores (
    destination INTEGER NOT NULL,
    id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    revision INTEGER NOT NULL,
    PRIMARY KEY (destination, id)
) WITHOUT ROWID;
