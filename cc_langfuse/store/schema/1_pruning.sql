-- Sessions whose text went to the archive, with their revision then. One that has changed since is looked at again.

CREATE TABLE pruned (session_id TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;

-- The turns and observations of forgotten sessions, by which a fork's copy of them is known.
CREATE TABLE forgotten_ids (id TEXT PRIMARY KEY, session_id TEXT NOT NULL) WITHOUT ROWID;
