-- What lets sessions be read again, and a path be reused.

CREATE TABLE files_2 (
    -- Absolute, with the watched folder's symlinks resolved; `-:<random token>` for standard input.
    -- A path that is not valid text is held as its bytes.
    path TEXT NOT NULL,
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
    -- Whether the path now holds another session. The row stays: it says which runs may send this one.
    replaced INTEGER NOT NULL,
    reader_version INTEGER NOT NULL,
    state_version INTEGER NOT NULL,
    state BLOB NOT NULL,
    PRIMARY KEY (path, session_id)
);
INSERT INTO files_2
SELECT path, session_id, role, offset, checksum, in_long_line, size, mtime_ns, damaged_lines, unknown_rows, unsettled,
    0, 1, 1, state
FROM files;
DROP TABLE files;
ALTER TABLE files_2 RENAME TO files;
CREATE INDEX files_by_session ON files (session_id, role, unsettled);

ALTER TABLE sessions ADD copied_from TEXT NOT NULL DEFAULT '';
ALTER TABLE sessions ADD host_unconfirmed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD unread INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD edition INTEGER NOT NULL DEFAULT 0;
UPDATE sessions SET unread = 1 WHERE id IN (SELECT session_id FROM files WHERE substr(path, 1, 2) != '-:');

-- Faults that cost one file or session, for `status`.
CREATE TABLE problems (
    -- 'reading', 'analysis' or 'sending'.
    stage TEXT NOT NULL,
    -- A path or a session's id.
    subject TEXT NOT NULL,
    message TEXT NOT NULL,
    PRIMARY KEY (stage, subject)
) WITHOUT ROWID;
