-- Times are Unix milliseconds, and 0 is none. So is a thread or job of 0.
-- Numbers are never reused, as people and snapshot files refer to them.

-- Where intake has got to in each mailbox.
CREATE TABLE cursors (
    mailbox      TEXT PRIMARY KEY,
    uid_validity INTEGER NOT NULL,
    uid          INTEGER NOT NULL,
    arrived      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE threads (id INTEGER PRIMARY KEY AUTOINCREMENT) STRICT;

-- Every mail received, with the decision about it.
CREATE TABLE messages (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    thread     INTEGER NOT NULL,
    job        INTEGER NOT NULL,
    digest     BLOB,
    message_id TEXT NOT NULL,
    sender     TEXT NOT NULL,
    subject    TEXT NOT NULL,
    audience   TEXT NOT NULL, -- JSON array of addresses
    received   INTEGER NOT NULL,
    action     TEXT NOT NULL,
    reason     TEXT NOT NULL
) STRICT;
CREATE INDEX messages_by_digest ON messages (digest);
CREATE INDEX messages_by_id ON messages (message_id);
CREATE INDEX messages_by_thread ON messages (thread, action, received);
CREATE INDEX messages_by_sender ON messages (sender, action, received);
CREATE INDEX messages_by_job ON messages (job);

CREATE TABLE bodies (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    details BLOB, -- the gateway's reading of the mail
    raw     BLOB
) STRICT;

-- A row is rewritten with every token, so anything large is kept elsewhere.
CREATE TABLE jobs (
    id             INTEGER PRIMARY KEY AUTOINCREMENT,
    thread         INTEGER NOT NULL,
    sender         TEXT NOT NULL,
    subject        TEXT NOT NULL,
    backend        TEXT NOT NULL,
    effort         TEXT NOT NULL,
    direct         INTEGER NOT NULL,           -- a caller waits for it, and no mail goes out
    max_tokens     INTEGER NOT NULL,
    prompt_tokens  INTEGER NOT NULL,
    deadline       INTEGER NOT NULL,
    created        INTEGER NOT NULL,
    started        INTEGER NOT NULL DEFAULT 0,
    finished       INTEGER NOT NULL DEFAULT 0,
    state          TEXT NOT NULL DEFAULT 'queued',
    epoch          INTEGER NOT NULL DEFAULT 0, -- raised to void the worker's hold on the job
    urgency        INTEGER NOT NULL DEFAULT 0,
    crashes        INTEGER NOT NULL DEFAULT 0, -- since its last new token
    prefill_left   INTEGER NOT NULL,
    tokens         INTEGER NOT NULL DEFAULT 0,
    thought_tokens INTEGER NOT NULL DEFAULT 0,
    inherited      INTEGER NOT NULL DEFAULT 0, -- tokens taken over from the job that it continues
    responding     INTEGER NOT NULL DEFAULT 0,
    cut            TEXT NOT NULL DEFAULT '',   -- why its thought was closed
    cut_at         INTEGER NOT NULL DEFAULT 0, -- after how many tokens
    seconds        REAL NOT NULL DEFAULT 0,
    note           TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX jobs_by_finish ON jobs (finished);
CREATE INDEX jobs_by_thread ON jobs (thread);
CREATE INDEX jobs_by_sender ON jobs (sender, started);

-- What a job was asked, frozen when it started.
CREATE TABLE prompts (
    job         INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    fingerprint TEXT NOT NULL,
    continues   INTEGER NOT NULL,
    audience    TEXT NOT NULL, -- JSON array of addresses
    details     BLOB,
    request     BLOB           -- JSON; dropped once the answer is complete
) STRICT;

-- The messages that a job drew on, through earlier answers too.
CREATE TABLE sources (
    job     INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    message INTEGER NOT NULL,
    PRIMARY KEY (job, message)
) STRICT, WITHOUT ROWID;

-- An unfinished job's output, a row for each pass.
CREATE TABLE journal (
    job      INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    position INTEGER NOT NULL,
    ids      BLOB NOT NULL, -- little-endian int32
    thought  TEXT NOT NULL,
    response TEXT NOT NULL,
    PRIMARY KEY (job, position)
) STRICT, WITHOUT ROWID;

CREATE TABLE answers (
    job       INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    model     TEXT NOT NULL,
    finish    TEXT NOT NULL,
    ids       BLOB NOT NULL,
    reasoning TEXT NOT NULL,
    content   TEXT NOT NULL
) STRICT;

CREATE TABLE outbox (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    kind       TEXT NOT NULL,
    thread     INTEGER NOT NULL,
    job        INTEGER NOT NULL,
    message_id TEXT NOT NULL,
    recipients TEXT NOT NULL,              -- JSON array: everyone it is for
    remaining  TEXT NOT NULL,              -- JSON array: those who have not had it
    created    INTEGER NOT NULL,
    state      TEXT NOT NULL DEFAULT 'pending',
    due        INTEGER NOT NULL,           -- the next attempt to send it or, once sent, to file it
    attempts   INTEGER NOT NULL DEFAULT 0,
    failing    INTEGER NOT NULL DEFAULT 0, -- since when
    uncertain  INTEGER NOT NULL DEFAULT 0, -- the server may have taken it
    note       TEXT NOT NULL DEFAULT ''
) STRICT;
CREATE INDEX outbox_by_due ON outbox (state, kind, due);
CREATE INDEX outbox_by_id ON outbox (message_id);
CREATE INDEX outbox_by_job ON outbox (job);

CREATE TABLE outbox_bodies (
    mail INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    raw  BLOB NOT NULL
) STRICT;

-- Small JSON values: the queue's revision, and what the worker has measured and has to say.
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT, WITHOUT ROWID;
INSERT INTO facts VALUES ('revision', '0');
