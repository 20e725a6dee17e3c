-- Ids are never used twice, so a session that outlives its user or folder cannot reach another's.

CREATE TABLE users (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    address  TEXT NOT NULL UNIQUE, -- lower case
    password TEXT NOT NULL         -- an Argon2id hash in PHC form; empty for the bot
) STRICT;

CREATE TABLE folders (
    id         INTEGER PRIMARY KEY AUTOINCREMENT, -- also the UIDVALIDITY
    user       INTEGER NOT NULL REFERENCES users ON DELETE CASCADE,
    name       TEXT NOT NULL,
    use        TEXT NOT NULL DEFAULT '',  -- an attribute of RFC 6154, such as \Sent
    subscribed INTEGER NOT NULL DEFAULT 1,
    next_uid   INTEGER NOT NULL DEFAULT 1,
    version    INTEGER NOT NULL DEFAULT 0, -- rises with every change to the messages
    shrunk     INTEGER NOT NULL DEFAULT 0, -- the version that last removed one
    UNIQUE (user, name)
) STRICT;

-- One body serves all of a mail's recipients and copies.
CREATE TABLE bodies (
    id  INTEGER PRIMARY KEY,
    raw BLOB NOT NULL
) STRICT;

CREATE TABLE messages (
    folder   INTEGER NOT NULL REFERENCES folders ON DELETE CASCADE,
    uid      INTEGER NOT NULL,
    body     INTEGER NOT NULL REFERENCES bodies,
    size     INTEGER NOT NULL,
    received INTEGER NOT NULL, -- Unix seconds
    flags    TEXT NOT NULL,    -- separated by spaces
    version  INTEGER NOT NULL, -- the folder's, at the last change
    PRIMARY KEY (folder, uid)
) STRICT, WITHOUT ROWID;

CREATE INDEX messages_by_version ON messages (folder, version);
CREATE INDEX messages_by_body ON messages (body);

CREATE TRIGGER drop_unused_body AFTER DELETE ON messages BEGIN
    DELETE FROM bodies WHERE id = old.body AND NOT EXISTS (SELECT 1 FROM messages WHERE body = old.body);
END;
