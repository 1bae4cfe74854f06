-- The key that signs a sandbox's file URLs. Deleting it voids them all.
CREATE TABLE file_url_keys (
    sandbox_id TEXT PRIMARY KEY REFERENCES sandboxes (id) ON DELETE CASCADE,
    secret     TEXT NOT NULL
);
