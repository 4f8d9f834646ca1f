-- Format 3. Work that has been sent to a cluster, and has not yet come back.
CREATE TABLE errands (
    name TEXT PRIMARY KEY,
    run INTEGER NOT NULL,
    json TEXT NOT NULL,
    billed INTEGER NOT NULL DEFAULT 0, -- how many lines of its journal are on the bill
    lease INTEGER -- the reservation that covers what it may still spend
);
-- Keeps this archive's records apart from those of others that share a store.
CREATE TABLE identity (id BLOB NOT NULL);
INSERT INTO identity VALUES (randomblob(16));
