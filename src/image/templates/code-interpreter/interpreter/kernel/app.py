"""Starts an IPython kernel, and keeps its environment and random generators its sandbox's own."""

import contextlib
import importlib
import multiprocessing
import os
import random
import ssl
import sys
import tempfile
import time
from typing import Any

# The debugger is slow to import, and nothing here can attach to it.
sys.modules["debugpy"] = None  # type: ignore[assignment]
kernelapp = importlib.import_module("ipykernel.kernelapp")
del sys.modules["debugpy"]

# A kernel must start even if the user has broken these libraries.
try:
    from .formats import add_formats
except Exception:

    def add_formats(shell: Any) -> None:
        pass


def reseed() -> None:
    """Every clone of a snapshot starts with the same state in each of these."""
    random.seed()
    ssl.RAND_add(os.urandom(48), 48)
    multiprocessing.current_process().authkey = os.urandom(32)
    tempfile._name_sequence = None  # type: ignore[attr-defined]
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


class Variables:
    """Applies what the server sends in each request's metadata."""

    def __init__(self, kernel: Any) -> None:
        self.kernel = kernel
        self.request_id = ""
        self.hidden: dict[str, str | None] = {}

    def restore(self) -> None:
        for name, value in self.hidden.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        self.hidden = {}
        time.tzset()

    def apply(self) -> None:
        request = self.kernel.get_parent("shell")
        if request["msg_id"] == self.request_id:
            return  # A cell is running another, as %%time and %%capture do.
        self.request_id = request["msg_id"]
        # Done now rather than after the last cell, where an interrupt could have skipped it.
        self.restore()
        if (sandbox := request["metadata"].get("sandbox")) is not None:
            os.environ.update(sandbox)
            reseed()
        variables = request["metadata"].get("variables", {})
        self.hidden = {name: os.environ.get(name) for name in variables}
        os.environ.update(variables)
        time.tzset()
        importlib.invalidate_caches()  # for what was installed or uploaded since


def run_kernel(folder: str, cwd: str) -> None:
    os.chdir(cwd)
    with contextlib.suppress(ValueError):
        sys.path.remove(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
    sys.argv = ["ipykernel"]
    app = kernelapp.IPKernelApp.instance()
    ports = enumerate(("shell", "iopub", "stdin", "control", "hb"), start=1)
    app.initialize(
        [
            *(f"--IPKernelApp.{name}_port={number}" for number, name in ports),
            "--IPKernelApp.transport=ipc",
            f"--IPKernelApp.ip={folder}/kernel",
            f"--IPKernelApp.connection_file={folder}/connection.json",
            f"--IPKernelApp.ipython_dir={folder}",
            "--Session.key=",
            "--IPKernelApp.log_level=ERROR",
            "--HistoryManager.enabled=False",
            "--InteractiveShell.colors=NoColor",
            "--PlainTextFormatter.max_seq_length=0",
        ]
    )
    app.shell.events.register("pre_execute", Variables(app.kernel).apply)
    add_formats(app.shell)
    app.start()
