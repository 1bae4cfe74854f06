"""Chromium loads a guest's page through each kind of link, and the page's WebSocket echoes."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from harness import wait_until

FLAGS = [
    "--headless",
    "--no-sandbox",  # It refuses to start as root otherwise.
    "--no-first-run",
    "--no-proxy-server",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--remote-debugging-port=0",  # Keeps it running once the page has loaded.
]


def test_page_and_websocket(site, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    share = site.share()

    def reports():
        return [json.loads(note) for note in site.notes() if note.startswith("{")]

    for count, link in enumerate((share["host_url"], share["path_url"]), 1):
        command = ["chromium", *FLAGS, f"--user-data-dir={tmp_path / str(count)}", link]
        environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
        with subprocess.Popen(command, env=environment, start_new_session=True) as browser:
            try:
                wait_until(lambda n=count: len(reports()) == n, "the page's report", 80, 0.3)
            finally:
                os.killpg(browser.pid, signal.SIGKILL)

    loaded = {"echo": "ping", "title": "Guest", "query": ""}
    by_host, by_path = reports()
    assert by_host == loaded | {"origin": f"http://{site.host()}", "storage": True}
    assert by_path == loaded | {"origin": "null", "storage": False}
