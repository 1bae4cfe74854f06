import uuid


class Secret:
    """A dummy secret in the built-in store. Its value changes under every encoding."""

    def __init__(self, api):
        self.api = api
        self.name = f"secret-{uuid.uuid4().hex[:12]}"
        self.set(f"sk-{uuid.uuid4().hex}/+=")

    def set(self, value):
        self.value = value
        self.api.call("PUT", f"/v1/secrets/{self.name}", {"value": value})

    def at(self, host, **fields):
        """An entry for a policy's `credentials`."""
        return {"secret": self.name, "host": host} | fields
