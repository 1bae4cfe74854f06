-- Sealed columns are in the form of secrets/keyring.h.
CREATE TABLE certificate_authorities (
    id           TEXT PRIMARY KEY,
    certificate  TEXT NOT NULL,
    sealed_value TEXT NOT NULL, -- the private key
    created_at   BIGINT NOT NULL
);

CREATE TABLE secrets (
    id           TEXT PRIMARY KEY,
    tenant_id    TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
    scope        TEXT NOT NULL,
    name         TEXT NOT NULL,
    sandbox_id   TEXT REFERENCES sandboxes (id) ON DELETE CASCADE, -- in a sandbox's own scope
    with_policy  BIGINT NOT NULL, -- it came with that sandbox's policy, and goes with it
    sealed_value TEXT,            -- either this
    source       TEXT,            -- or where to read it,
    confined_to  TEXT,            -- in this tenant's part of the store; null if an operator chose
    hosts        TEXT,
    metadata     TEXT,
    version      BIGINT NOT NULL,
    created_at   BIGINT NOT NULL,
    updated_at   BIGINT NOT NULL,
    UNIQUE (tenant_id, scope, name)
);
CREATE INDEX secrets_by_sandbox ON secrets (sandbox_id) WHERE sandbox_id IS NOT NULL;

-- The reference itself is the secret of that name. This row outlives it, to deduplicate requests.
CREATE TABLE credential_references (
    id         TEXT PRIMARY KEY,
    tenant_id  TEXT NOT NULL REFERENCES tenants (id) ON DELETE CASCADE,
    request_id TEXT NOT NULL,
    secret_arn TEXT NOT NULL,
    UNIQUE (tenant_id, request_id)
);

CREATE TABLE egress_documents (
    kind       TEXT NOT NULL, -- 'ceiling', 'profile' or 'scope'
    tenant_id  TEXT NOT NULL, -- '' for the installation's
    name       TEXT NOT NULL, -- '' for a ceiling
    document   TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    PRIMARY KEY (kind, tenant_id, name)
);

-- A sandbox that was created with none of these has no row.
CREATE TABLE egress_sandboxes (
    sandbox_id      TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
    scope           TEXT NOT NULL,
    profile_changes TEXT,
    document        TEXT
);

-- Entries outlive their sandbox, so sandbox_id is no foreign key.
CREATE TABLE egress_log (
    id             BIGINT PRIMARY KEY, -- rises; Unix microseconds or a little more
    tenant_id      TEXT NOT NULL,
    sandbox_id     TEXT NOT NULL,
    tenant_number  BIGINT NOT NULL,    -- these two count entries, to bound how many are kept
    sandbox_number BIGINT NOT NULL,
    entry          TEXT NOT NULL
);
CREATE INDEX egress_log_by_tenant ON egress_log (tenant_id, id);
CREATE INDEX egress_log_by_sandbox ON egress_log (sandbox_id, id);
