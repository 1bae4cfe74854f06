"""A sandbox that runs guest_servers.py, and ways to reach it."""

from pathlib import Path
from urllib.parse import urlsplit

from harness import wait_until

SOURCE = Path(__file__).with_name("guest_servers.py").read_text()


class Site:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.api = sandbox.api
        self.ports = f"{sandbox.path}/ports"
        self.proxy = f"{self.ports}/8000/proxy"
        sandbox.exec("sh", "-c", 'setsid python3 -c "$0" >/tmp/servers.log 2>&1 &', SOURCE)
        wait_until(lambda: self.api.request("GET", self.proxy).status == 200, "the guest's servers")

    def host(self, port=8000):
        digits = self.sandbox.id.removeprefix("sbx_").replace("-", "")
        return f"{port}-sbx-{digits}.sbx.localhost:{self.api.address[1]}"

    def notes(self):
        return self.api.get(f"{self.proxy}/notes")

    def share(self, port=8000, **fields):
        return self.api.post(f"{self.ports}/{port}/shares", fields)

    def _anonymous(self, url, headers):
        parts = urlsplit(url)
        target = parts.path + ("?" + parts.query if parts.query else "")
        return target, {"Host": parts.netloc, "Authorization": None} | (headers or {})

    def visit(self, url, headers=None, **options):
        """With no credential but what `url` and `headers` hold."""
        target, sent = self._anonymous(url, headers)
        return self.api.request("GET", target, headers=sent, **options)

    def open(self, url):
        target, sent = self._anonymous(url, None)
        return self.api.open("GET", target, headers=sent)
