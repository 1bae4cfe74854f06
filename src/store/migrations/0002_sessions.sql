CREATE TABLE sessions (
    id              TEXT PRIMARY KEY,
    sandbox_id      TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    kind            TEXT NOT NULL,
    state           TEXT NOT NULL,
    request         TEXT, -- what the first attach needs
    target_port     BIGINT,
    target_protocol TEXT,
    target_path     TEXT,
    attach_count    BIGINT NOT NULL,
    created_at      BIGINT NOT NULL,
    updated_at      BIGINT NOT NULL,
    expires_at      BIGINT NOT NULL
);
CREATE INDEX sessions_by_sandbox ON sessions (sandbox_id, created_at);
CREATE INDEX sessions_pending ON sessions (sandbox_id) WHERE state = 'pending';
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE attach_tokens (
    token_hash TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions (id) ON DELETE CASCADE,
    expires_at BIGINT NOT NULL
);
CREATE INDEX attach_tokens_by_session ON attach_tokens (session_id);
CREATE INDEX attach_tokens_by_expiry ON attach_tokens (expires_at);

CREATE TABLE idempotency_records (
    key_hash     TEXT PRIMARY KEY, -- of the tenant, the route and the client's key
    request_hash TEXT NOT NULL,
    status       BIGINT NOT NULL,
    reply        TEXT,
    expires_at   BIGINT NOT NULL
);
CREATE INDEX idempotency_records_by_expiry ON idempotency_records (expires_at);
