-- A port with no row here is open and private.
CREATE TABLE port_exposures (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    port       BIGINT NOT NULL,
    visibility TEXT NOT NULL, -- 'private' or 'public'
    state      TEXT NOT NULL, -- 'open' or 'closed'
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, port)
);

CREATE TABLE port_shares (
    id         TEXT PRIMARY KEY,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    port       BIGINT NOT NULL,
    token_hash TEXT NOT NULL UNIQUE, -- SHA-256
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX port_shares_by_sandbox ON port_shares (sandbox_id, port);
