CREATE TABLE tenants (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    tenant_id  TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
    key_hash   TEXT NOT NULL UNIQUE, -- SHA-256, which is enough for 160 random bits
    role       TEXT NOT NULL,        -- 'operator' or 'member'
    created_at BIGINT NOT NULL
);

CREATE TABLE sandboxes (
    id               TEXT PRIMARY KEY,
    tenant_id        TEXT NOT NULL REFERENCES tenants (id),
    name             TEXT,
    state            TEXT NOT NULL,
    failure_reason   TEXT,
    failure_message  TEXT,
    node_id          TEXT NOT NULL,
    template         TEXT NOT NULL, -- as the client wrote it
    template_name    TEXT NOT NULL,
    template_digest  TEXT,
    vcpu             BIGINT,        -- null: the template's
    memory_mib       BIGINT,
    disk_mib         BIGINT,
    metadata         TEXT NOT NULL,
    environment      TEXT NOT NULL,
    lifetime_ms      BIGINT,
    leased           BIGINT NOT NULL,
    expires_at       BIGINT,
    lease_expires_at BIGINT,
    ready_at         BIGINT,
    created_at       BIGINT NOT NULL,
    updated_at       BIGINT NOT NULL
);
CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant_id, id);
CREATE INDEX sandboxes_by_state ON sandboxes (state);
CREATE INDEX sandboxes_by_expiry ON sandboxes (expires_at) WHERE expires_at IS NOT NULL;
CREATE INDEX sandboxes_by_lease ON sandboxes (lease_expires_at) WHERE lease_expires_at IS NOT NULL;

-- An operation outlives its sandbox, so sandbox_id is no foreign key.
CREATE TABLE operations (
    id           TEXT PRIMARY KEY,
    tenant_id    TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
    sandbox_id   TEXT NOT NULL,
    kind         TEXT NOT NULL,
    state        TEXT NOT NULL,
    result_state TEXT,
    error        TEXT,
    created_at   BIGINT NOT NULL,
    completed_at BIGINT
);
CREATE INDEX operations_unfinished ON operations (sandbox_id) WHERE completed_at IS NULL;
CREATE INDEX operations_by_completion ON operations (completed_at);
