CREATE SCHEMA IF NOT EXISTS terrace;

-- One row.
CREATE TABLE terrace.cluster (
    one    boolean PRIMARY KEY DEFAULT true CHECK (one),
    format integer NOT NULL,
    -- A migration brings metadata here as 'arriving', and leaves it 'moved'. Neither is served.
    state  text NOT NULL CHECK (state IN ('live', 'arriving', 'moved')),
    heir   text NOT NULL DEFAULT '', -- names the one copy that took the place of 'moved' metadata
    token  text NOT NULL DEFAULT ''
);

-- A seat is a log and the shares that are written through it. One mds holds it at a time.
-- Seat 1 has the cluster's own records, and every share that those assign to no other.
CREATE TABLE terrace.seats (
    seat         integer PRIMARY KEY,
    epoch        bigint NOT NULL DEFAULT 0, -- rises with each holder
    holder       text NOT NULL DEFAULT '',  -- empty once it is given up
    lease_ms     bigint NOT NULL DEFAULT 0, -- how long the holder counts on a beat
    beats        bigint NOT NULL DEFAULT 0,
    committed    bigint NOT NULL DEFAULT 0, -- the number of the last commit
    checkpointed bigint NOT NULL DEFAULT 0  -- and of the last that is in the records
) WITH (fillfactor = 10);

CREATE TABLE terrace.log (
    seat    integer,
    number  bigint,
    changes bytea NOT NULL,
    PRIMARY KEY (seat, number)
) WITH (vacuum_truncate = false, toast.vacuum_truncate = false);
ALTER TABLE terrace.log ALTER changes SET STORAGE EXTERNAL;

-- Space 0 is the cluster's. In every other, a key starts with its share, so a share is one range of each.
CREATE TABLE terrace.records (
    space smallint,
    key   bytea,
    value bytea NOT NULL,
    PRIMARY KEY (space, key)
);

INSERT INTO terrace.cluster (format, state) VALUES (1, 'live');
INSERT INTO terrace.seats (seat) VALUES (1);
