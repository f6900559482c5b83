-- Sessions whose text went to the archive, with their revision then. One that has changed since is looked at again.

CREATE TABLE pruned (session_id TEXT PRIMARY KEY, revision INTEGER NOT NULL) WITHOUT ROWID;
