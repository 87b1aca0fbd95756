-- Each group has these tables, in a schema of its own.

-- One row.
CREATE TABLE cluster (
    one    boolean PRIMARY KEY DEFAULT true CHECK (one),
    format integer NOT NULL,
    -- A migration brings metadata here as 'arriving', and leaves it 'moved'. Neither is served.
    state  text NOT NULL CHECK (state IN ('live', 'arriving', 'moved')),
    heir   text NOT NULL DEFAULT '', -- names the one copy that took the place of 'moved' metadata
    id     text NOT NULL DEFAULT '', -- the cluster's, once the metadata has been served
    token  text NOT NULL DEFAULT ''
);

-- One row: the right to write the log, which one mds holds at a time. It changes with every commit, and
-- its key lets a lookup pass over the dead rows that a long read has left behind.
CREATE TABLE seats (
    seat         integer PRIMARY KEY CHECK (seat = 1),
    epoch        bigint NOT NULL DEFAULT 0, -- rises with each holder
    holder       text NOT NULL DEFAULT '',  -- empty once it is given up
    lease_ms     bigint NOT NULL DEFAULT 0, -- how long the holder counts on a beat
    beats        bigint NOT NULL DEFAULT 0,
    committed    bigint NOT NULL DEFAULT 0, -- the number of the last commit
    checkpointed bigint NOT NULL DEFAULT 0  -- and of the last that is in the records
) WITH (fillfactor = 10);

-- Those who wait for the seat say so again and again, so this need not last.
CREATE UNLOGGED TABLE standbys (
    holder      text PRIMARY KEY,
    application text NOT NULL, -- the name of its connections
    until       timestamptz NOT NULL
);

CREATE TABLE log (
    number  bigint PRIMARY KEY,
    changes bytea NOT NULL
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE log ALTER changes SET STORAGE EXTERNAL;

-- Space 0 is the group's. In every other, a key starts with its share, so a share is one range of each.
CREATE TABLE records (
    space smallint,
    key   bytea,
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
);

INSERT INTO cluster (format, state) VALUES (1, 'live'); -- kv.Format
INSERT INTO seats (seat) VALUES (1);
