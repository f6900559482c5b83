-- Where sessions worked, and what those projects allow.

-- The fields of `Folder` in model.py. A path that was reused for another repository has a row for each.
CREATE TABLE folders (
    n INTEGER PRIMARY KEY,
    path TEXT NOT NULL,
    root TEXT NOT NULL,
    main_path TEXT NOT NULL,
    remote TEXT NOT NULL,
    found INTEGER NOT NULL,
    in_git INTEGER NOT NULL,
    project TEXT NOT NULL
);
CREATE INDEX folders_by_path ON folders (path);

-- Every folder that any row of a session named.
CREATE TABLE session_folders (
    session_id TEXT NOT NULL,
    folder INTEGER NOT NULL,
    PRIMARY KEY (session_id, folder)
) WITHOUT ROWID;

-- The fields of `OptOut` in store/projects.py. The user's own state has the same table.
CREATE TABLE opt_outs (
    folder TEXT PRIMARY KEY,
    root TEXT NOT NULL,
    remote TEXT NOT NULL,
    lifted_ms INTEGER NOT NULL,
    noted_ms INTEGER NOT NULL
) WITHOUT ROWID;

-- The next writer finds the folder of each session that has none.
ALTER TABLE sessions ADD folder INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD root TEXT NOT NULL DEFAULT '';

-- What an alert says if it may no longer quote when its turn comes, the sessions that it quotes, and their masking.
ALTER TABLE alerts ADD bare_text TEXT NOT NULL DEFAULT '';
ALTER TABLE alerts ADD quotes TEXT NOT NULL DEFAULT '';
ALTER TABLE alerts ADD masking TEXT NOT NULL DEFAULT '';
UPDATE alerts SET bare_text = title, quotes = iif(session_id = '', 'unknown', session_id) WHERE kind NOT LIKE 'daily%';
