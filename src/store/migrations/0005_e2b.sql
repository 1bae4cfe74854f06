-- What a sandbox made through the E2B API has besides its ordinary record.
CREATE TABLE e2b_sandboxes (
    sandbox_id       TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
    tenant_id        TEXT NOT NULL,
    options          TEXT NOT NULL, -- JSON with a "version": see control/e2b_sandbox.h
    idempotency_key  TEXT,
    request_digest   TEXT,
    UNIQUE (tenant_id, idempotency_key)
);

CREATE TABLE e2b_history (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL, -- 'log' or 'metric'
    sequence   BIGINT NOT NULL,
    at         BIGINT NOT NULL,
    body       TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, kind, sequence)
);
